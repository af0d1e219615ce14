//! Sorting and searching. They only find positions; a gather then moves the values.

use super::{
    reduce::{Reduction, reduce},
    shape_error,
    view::{self, View},
};
use crate::{Element, Error, ErrorKind, Result, cpu::isolated, raw::RawTensor};
use indicial_ir::{Reducer, Scalar};
use rayon::prelude::*;

/// Fewer elements than this are not worth another thread.
const GRAIN: usize = 4096;

/// Which end of a run of equal values a search lands at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

/// An integer that sorts as NumPy sorts the value: both zeros alike, and NaN last.
fn rank(value: impl Element) -> i64 {
    match value.scalar() {
        Scalar::Float(value) if value.is_nan() => i64::MAX,
        Scalar::Float(value) if value < 0.0 => -((-value).to_bits() as i64),
        Scalar::Float(value) => value.abs().to_bits() as i64,
        other => other.to_i64(),
    }
}

fn ranks<E: Element>(x: &RawTensor) -> Result<Vec<i64>> {
    Ok(x.to_vec::<E>()?.into_iter().map(rank).collect())
}

/// The positions of the first `count` elements of each line in sorted order. Ties keep their order.
pub fn argsort<E: Element>(
    x: &RawTensor,
    axis: usize,
    count: usize,
    is_descending: bool,
) -> Result<RawTensor> {
    let (last, len) = (x.sizes().len() - 1, x.sizes()[axis]);
    if count > len {
        return shape_error(format!(
            "`topk`: cannot take {count} elements from axis {axis} of {:?}",
            x.sizes()
        ));
    }
    let lines = view::transpose(x, axis, last)?;
    if let Some(gpu) = x.device().gpu() {
        let first = View::narrowed("topk", lines.sizes(), last, 0, count)?;
        return view::transpose(&first.of(&gpu.argsort(&lines, is_descending)?)?, axis, last);
    }
    let mut sizes = lines.sizes().to_vec();
    sizes[last] = count;
    let mut positions = vec![0; sizes.iter().product()];
    if !positions.is_empty() {
        let ranks = ranks::<E>(&lines)?;
        isolated(|| sort_lines(&ranks, len, &mut positions, count, is_descending));
    }
    view::transpose(&RawTensor::from_vec(positions, &sizes)?, axis, last)
}

fn sort_lines(ranks: &[i64], len: usize, positions: &mut [i64], count: usize, is_descending: bool) {
    let lines = ranks.par_chunks(len).zip(positions.par_chunks_mut(count)).with_min_len(GRAIN.div_ceil(len));
    lines.for_each_init(Vec::new, |pairs, (line, positions)| {
        pairs.clear();
        pairs.extend(line.iter().map(|&rank| if is_descending { !rank } else { rank }).zip(0i64..));
        if count < len {
            pairs.select_nth_unstable(count);
        }
        if count > 4 * GRAIN {
            pairs[..count].par_sort_unstable()
        } else {
            pairs[..count].sort_unstable()
        }
        positions.iter_mut().zip(pairs).for_each(|(position, pair)| *position = pair.1);
    });
}

/// For each value, the number of `edges` on its left. Falling edges are counted from the other end.
pub fn search<E: Element>(
    name: &str,
    edges: &RawTensor,
    values: &RawTensor,
    side: Side,
    may_fall: bool,
) -> Result<RawTensor> {
    let disorder =
        |at| shape_error(format!("`{name}`: the edges are out of order at positions {at} and {}", at + 1));
    if edges.device() != values.device() {
        let (one, other) = (edges.device(), values.device());
        let message =
            format!("`{name}`: the edges are on {one} but the values are on {other}; move one with `to`");
        return Err(Error::new(ErrorKind::Device, message));
    }
    if let Some(gpu) = edges.device().gpu() {
        let len = edges.layout().len();
        if len > 1 {
            let first = reduce(Reduction::Plain(Reducer::Min), &gpu.disorder(edges, may_fall)?, 1, false)?;
            if let Some(&at) = first.to_vec::<i64>()?.iter().find(|&&at| at < len as i64) {
                return disorder(at as usize);
            }
        }
        return gpu.search(edges, values, side == Side::Right, may_fall);
    }
    let (mut edges, mut found) = (ranks::<E>(edges)?, ranks::<E>(values)?);
    let falls = may_fall && edges.first() > edges.last();
    if falls {
        edges.reverse();
    }
    if let Some(at) = edges.windows(2).position(|pair| pair[0] > pair[1]) {
        return disorder(if falls { edges.len() - 2 - at } else { at });
    }
    isolated(|| {
        found.par_iter_mut().with_min_len(GRAIN).for_each(|value| {
            let below =
                edges.partition_point(|edge| if side == Side::Left { edge < value } else { edge <= value });
            *value = if falls { edges.len() - below } else { below } as i64;
        })
    });
    RawTensor::from_vec(found, values.sizes())
}
