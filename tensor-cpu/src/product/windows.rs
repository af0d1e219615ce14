//! Products of a few vectors with a factor that has runs of adjacent elements but no even strides, as in a depthwise
//! convolution and its gradients. Packing that factor would cost as much as the product.

use super::{blocked::Method, geometry::Geometry, pack::Reader};
use crate::simd::lane::Lane;
use crate::{
    blocks::Block,
    simd::{Dots, Overlap, Real, Sums, TOTALS},
};
use indicial_runtime::launch::Location;
use std::marker::PhantomData;

const MOST_ROWS: usize = 3;
/// The terms that are summed before they are added to the result.
const SUMS_DEPTH: usize = 256;
const DOTS_DEPTH: usize = 4096;
/// A window that moves further than this between results is packed after all.
const MOST_STRIDE: isize = 2;
const LEAST_RUN: usize = 4;

pub struct Windows<T> {
    runs: Runs,
    lane: PhantomData<fn() -> T>,
}

#[derive(Clone, Copy)]
enum Runs {
    /// Along the last axis of the columns, with this stride. The results between are computed and dropped.
    Columns(usize),
    /// Along the last axis of the depth, in both factors.
    Depth,
}

impl<T: Real> Windows<T> {
    pub fn new(geometry: &mut Geometry) -> Option<Self> {
        let Geometry {
            operands, sizes, ..
        } = &*geometry;
        let (&column, &deep) = (geometry.columns.last()?, geometry.depth.last()?);
        let is_own = |operand: usize| operands[operand].dtype == T::DTYPE;
        let stride = operands[1].strides[column];
        let has_deep_runs = is_own(0)
            && operands.iter().all(|it| it.strides[deep] == 1)
            && sizes[deep] >= LEAST_RUN;
        // The elements between may be read only because other positions of the window read them too.
        let fills_gaps = geometry
            .depth
            .iter()
            .any(|&axis| operands[1].strides[axis].abs() == 1);
        let has_column_runs =
            (stride == 1 || stride == MOST_STRIDE && fills_gaps) && sizes[column] >= LEAST_RUN;
        let runs = match (has_column_runs, has_deep_runs) {
            (true, _) if !has_deep_runs || sizes[column] >= sizes[deep] => {
                Runs::Columns(stride as usize)
            }
            (_, true) => Runs::Depth,
            _ => return None,
        };
        // Tiles read a plain matrix in place too, and only once for all rows.
        let is_plain = geometry.even_stride(1, &geometry.columns) == Some(1)
            && geometry.even_stride(1, &geometry.depth).is_some();
        let suits = geometry.volume(&geometry.rows) <= if is_plain { 1 } else { MOST_ROWS };
        (suits && is_own(1) && geometry.settings.isa.has_fma()).then_some(())?;
        // The taps that move as the lines do go innermost, where the lines can share their elements.
        if let (Runs::Columns(_), [.., down, _]) = (runs, &geometry.columns[..]) {
            let strides = &geometry.operands[1].strides;
            geometry
                .depth
                .sort_by_key(|&axis| strides[axis] == strides[*down]);
        }
        Some(Self {
            runs,
            lane: PhantomData,
        })
    }

    /// # Safety
    /// That of [`Method::compute`].
    unsafe fn sums(
        geometry: &Geometry,
        block: &Block,
        origins: &[Location],
        stride: usize,
        [out, scratch]: [*mut T; 2],
        pitch: usize,
    ) {
        let (outer, last) = geometry.columns.split_at(geometry.columns.len() - 1);
        let (len, count) = (block.extents[last[0]], geometry.len(outer, block));
        let (mut lines, mut depth) = (vec![], vec![]);
        geometry.offsets(1, outer, 0..count, &mut lines);
        let mut reader = Reader::new(geometry, 0, block, origins);
        let (total, step) = (
            geometry.volume(&geometry.depth),
            geometry.settings.scaled(SUMS_DEPTH),
        );
        let overlap = outer
            .last()
            .zip(geometry.depth.last())
            .and_then(|(&down, &tap)| {
                let (lines, strides) = (block.extents[down], &geometry.operands[1].strides);
                let overlap = Overlap {
                    lines,
                    taps: geometry.sizes[tap],
                    stride: strides[tap],
                };
                (lines >= TOTALS && total <= step && strides[down] == strides[tap])
                    .then_some(overlap)
            });
        let (span, spread) = ((len - 1) * stride + 1, scratch.wrapping_add(SUMS_DEPTH));
        // SAFETY: the caller's promise. The elements between those of a line belong to the window too.
        unsafe {
            for row in 0..geometry.len(&geometry.rows, block) {
                let out = out.add(row * pitch);
                for first in (0..total).step_by(step) {
                    let range = first..total.min(first + step);
                    geometry.offsets(0, &geometry.depth, range.clone(), &mut reader.depth);
                    geometry.offsets(1, &geometry.depth, range, &mut depth);
                    reader.pack_rows(row..row + 1, scratch, SUMS_DEPTH);
                    let sums = Sums {
                        weights: std::slice::from_raw_parts(scratch, depth.len()),
                        window: origins[1].pointer().cast(),
                        lines: &lines,
                        len: span,
                        depth: &depth,
                        out: if stride == 1 { out } else { spread },
                        adds: first > 0,
                        overlap,
                    };
                    sums.run(geometry.settings.isa);
                }
                for line in (0..count).filter(|_| stride > 1) {
                    (0..len).for_each(|n| {
                        out.add(line * len + n)
                            .write(spread.add(line * span + 2 * n).read())
                    });
                }
            }
        }
    }

    /// # Safety
    /// That of [`Method::compute`].
    unsafe fn dots(
        geometry: &Geometry,
        block: &Block,
        origins: &[Location],
        out: *mut T,
        pitch: usize,
    ) {
        let (outer, last) = geometry.depth.split_at(geometry.depth.len() - 1);
        let (run, count) = (geometry.sizes[last[0]], geometry.volume(outer));
        let (mut rows, mut columns, mut lines) = (vec![], vec![], [vec![], vec![]]);
        geometry.offsets(
            0,
            &geometry.rows,
            0..geometry.len(&geometry.rows, block),
            &mut rows,
        );
        geometry.offsets(
            1,
            &geometry.columns,
            0..geometry.len(&geometry.columns, block),
            &mut columns,
        );
        let step = geometry.settings.scaled(DOTS_DEPTH);
        let (mut totals, lines_at_once) = (vec![0.0; columns.len()], (step / run).max(1));
        for (number, row) in rows.into_iter().enumerate() {
            for first in (0..count).step_by(lines_at_once) {
                for (operand, lines) in lines.iter_mut().enumerate() {
                    geometry.offsets(
                        operand,
                        outer,
                        first..count.min(first + lines_at_once),
                        lines,
                    );
                }
                for start in (0..run).step_by(step) {
                    let dots = Dots {
                        vector: origins[0]
                            .pointer()
                            .cast::<T>()
                            .wrapping_offset(row)
                            .wrapping_add(start),
                        window: origins[1].pointer().cast::<T>().wrapping_add(start),
                        lines: [&lines[0], &lines[1]],
                        len: step.min(run - start),
                        columns: &columns,
                        out: &mut totals,
                    };
                    // SAFETY: the caller's promise.
                    unsafe { dots.run(geometry.settings.isa) };
                }
            }
            for (column, total) in totals.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                unsafe {
                    out.add(number * pitch + column)
                        .write(std::mem::take(total).to())
                };
            }
        }
    }
}

impl<T: Real> Method for Windows<T> {
    fn tile(&self) -> (usize, usize) {
        (
            1,
            if matches!(self.runs, Runs::Depth) {
                9
            } else {
                1
            },
        )
    }

    fn limits(&self) -> (usize, usize) {
        (
            MOST_ROWS,
            if matches!(self.runs, Runs::Depth) {
                512
            } else {
                4096
            },
        )
    }

    fn work(&self, steps: usize) -> usize {
        steps
    }

    fn scratch_bytes(&self, _: &Geometry, _: usize, columns: usize) -> usize {
        (SUMS_DEPTH + MOST_STRIDE as usize * columns) * size_of::<T>()
    }

    unsafe fn compute(
        &self,
        geometry: &Geometry,
        block: &Block,
        origins: &[Location],
        out: *mut u8,
        pitch: usize,
        scratch: *mut u8,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.runs {
                Runs::Columns(stride) => Self::sums(
                    geometry,
                    block,
                    origins,
                    stride,
                    [out.cast(), scratch.cast()],
                    pitch,
                ),
                Runs::Depth => Self::dots(geometry, block, origins, out.cast(), pitch),
            }
        }
    }
}
