//! Launches the kernels that sort and search.

use super::{Gpu, runtime::Grid, source::Ordering};
use crate::{DType, Result, raw::RawTensor, site};

/// The length of the runs that are sorted by counting.
const FIRST_RUN: usize = 32;
const THREADS: usize = 256;

fn address(tensor: &RawTensor) -> u64 {
    tensor.origin() as u64
}

/// A row-major copy as `f64` or `i64`, which order as the elements do.
fn widened(tensor: &RawTensor) -> Result<RawTensor> {
    site::copy(&tensor.detached(), if tensor.dtype().is_float() { DType::F64 } else { DType::I64 })
}

/// # Safety
/// That of [`RawTensor::uninitialised`].
unsafe fn positions(like: &RawTensor, sizes: &[usize]) -> Result<RawTensor> {
    // SAFETY: the caller's promise.
    unsafe { RawTensor::uninitialised_on(&like.device(), DType::I64, sizes) }
}

impl Gpu {
    /// # Safety
    /// The words must be what the function of `order.cu` takes. The first is the number of its points.
    unsafe fn order(&self, function: &'static str, dtype: DType, words: &[u64]) -> Result<()> {
        let grid = Grid { blocks: (words[0] as usize).div_ceil(THREADS), pieces: 1, threads: THREADS };
        // SAFETY: the caller's promise.
        unsafe { self.launch(&Ordering { function, is_float: dtype.is_float() }, words, grid) }
    }

    /// The positions that sort each line along the last axis. Ties keep their order.
    pub fn argsort(&self, lines: &RawTensor, is_descending: bool) -> Result<RawTensor> {
        let (values, sizes) = (widened(lines)?, lines.sizes());
        let (count, len) = (lines.layout().len() as u64, sizes[sizes.len() - 1] as u64);
        let (mut width, flip) = (FIRST_RUN as u64, if is_descending { u64::MAX } else { 0 });
        // SAFETY: every buffer has `count` elements, and each kernel permutes all of them into its outputs.
        unsafe {
            let pair = || -> Result<_> { Ok([positions(lines, sizes)?, positions(lines, sizes)?]) };
            let mut sorted = pair()?;
            let [keys, order] = sorted.each_ref().map(address);
            self.order("sort_runs", values.dtype(), &[count, len, width, flip, address(&values), keys, order])?;
            drop(values);
            while width < len {
                let merged = pair()?;
                let [[keys, order], [to_keys, to_order]] = [&sorted, &merged].map(|it| it.each_ref().map(address));
                self.order("merge_runs", DType::I64, &[count, len, width, keys, order, to_keys, to_order])?;
                (sorted, width) = (merged, 2 * width);
            }
            let [_, order] = sorted;
            Ok(order)
        }
    }

    /// For each pair of neighbouring edges, its position if it is out of order, and else the number of edges.
    pub fn disorder(&self, edges: &RawTensor, may_fall: bool) -> Result<RawTensor> {
        let (edges, len) = (widened(edges)?, edges.layout().len());
        let pairs = len.saturating_sub(1);
        // SAFETY: the kernel reads `len` edges and writes every pair's element.
        unsafe {
            let found = positions(&edges, &[pairs])?;
            let words = [pairs as u64, address(&edges), len as u64, may_fall.into(), address(&found)];
            self.order("find_disorder", edges.dtype(), &words).map(|()| found)
        }
    }

    /// For each value, the number of edges on its left. Both tensors are on this device, and have one type.
    pub fn search(&self, edges: &RawTensor, values: &RawTensor, is_right: bool, may_fall: bool) -> Result<RawTensor> {
        assert!(edges.dtype() == values.dtype() && edges.device() == values.device());
        let (edges, values) = (widened(edges)?, widened(values)?);
        let [len, count] = [&edges, &values].map(|tensor| tensor.layout().len() as u64);
        // SAFETY: the kernel reads `len` edges in any order, and writes an element for each value.
        unsafe {
            let found = positions(&values, values.sizes())?;
            let words = [count, address(&edges), len, may_fall.into(), is_right.into(), address(&values), address(&found)];
            self.order("search", values.dtype(), &words).map(|()| found)
        }
    }
}
