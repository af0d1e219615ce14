//! Compiled register tiles over packed panels.

use super::{blocked::Method, geometry::Geometry, pack::Reader};
use crate::{
    blocks::Block,
    simd::{DEPTH, ROW_PITCH, Real, Tiler, prefetch},
    threads::LINE,
};
use indicial_runtime::launch::Location;
use smallvec::SmallVec;
use std::marker::PhantomData;

/// The rows packed at a time, which stay in the second-level cache. A multiple of every tile's rows.
const ROW_GROUP: usize = 120;

/// `T` is the type of the tiler's body.
pub struct Packed<T> {
    tiler: Tiler,
    constants: Vec<u64>,
    /// The operations in one step.
    cost: usize,
    lane: PhantomData<fn() -> T>,
}

impl<T: Real> Packed<T> {
    pub fn new(tiler: Tiler, constants: Vec<u64>, cost: usize) -> Self {
        Self {
            tiler,
            constants,
            cost,
            lane: PhantomData,
        }
    }

    fn panel_len(geometry: &Geometry, operand: usize, rows: usize, columns: usize) -> usize {
        if geometry.is_column(operand) {
            DEPTH * columns
        } else {
            ROW_PITCH * rows.min(ROW_GROUP)
        }
    }

    /// Computes a tile, of which only `extents` are within `out`.
    #[inline]
    unsafe fn tile_at(
        &self,
        panels: &[*const T],
        depth: usize,
        out: *mut T,
        pitch: usize,
        extents: (usize, usize),
        is_first: bool,
    ) {
        let Tiler { rows, columns, run } = self.tiler;
        let (panels, constants) = (panels.as_ptr().cast(), self.constants.as_ptr().cast());
        // SAFETY: the promise of `Tiler`, for the whole tile either in `out` or in the copy.
        unsafe {
            if extents == (rows, columns) {
                return run(panels, constants, depth, out.cast(), pitch, is_first);
            }
            let mut whole = SmallVec::<[T; 192]>::from_elem(T::ZERO, rows * columns);
            let whole = whole.as_mut_ptr();
            for row in (0..extents.0).filter(|_| !is_first) {
                whole
                    .add(row * columns)
                    .copy_from(out.add(row * pitch), extents.1);
            }
            run(panels, constants, depth, whole.cast(), columns, is_first);
            (0..extents.0).for_each(|row| {
                whole
                    .add(row * columns)
                    .copy_to(out.add(row * pitch), extents.1)
            });
        }
    }
}

impl<T: Real> Method for Packed<T> {
    fn tile(&self) -> (usize, usize) {
        (self.tiler.rows, self.tiler.columns)
    }

    fn limits(&self) -> (usize, usize) {
        (1024, 512)
    }

    fn work(&self, steps: usize) -> usize {
        steps.saturating_mul(self.cost) / 2
    }

    fn scratch_bytes(&self, geometry: &Geometry, rows: usize, columns: usize) -> usize {
        (0..geometry.operands.len())
            .map(|operand| size_of::<T>() * Self::panel_len(geometry, operand, rows, columns))
            .sum()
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
        let Tiler {
            rows: tile_rows,
            columns: tile_columns,
            ..
        } = self.tiler;
        let (rows, columns) = (
            geometry.len(&geometry.rows, block),
            geometry.len(&geometry.columns, block),
        );
        let mut free = scratch.cast::<T>();
        let reader = |operand| {
            let len = Self::panel_len(
                geometry,
                operand,
                rows.next_multiple_of(tile_rows),
                columns.next_multiple_of(tile_columns),
            );
            free = free.wrapping_add(len);
            (
                Reader::new(geometry, operand, block, origins),
                free.wrapping_sub(len),
            )
        };
        let mut readers: SmallVec<[_; 2]> = (0..geometry.operands.len()).map(reader).collect();
        let mut panels: SmallVec<[*const T; 8]> =
            SmallVec::from_elem(std::ptr::null(), readers.len());

        let total = geometry.volume(&geometry.depth);
        let step = total.div_ceil(total.div_ceil(geometry.settings.scaled(DEPTH)));
        // SAFETY: the promise of `Method`. Panels are padded to whole tiles, and so keep the scratch memory's alignment.
        unsafe {
            for first in (0..total).step_by(step) {
                let depth = step.min(total - first);
                for (operand, (reader, buffer)) in readers.iter_mut().enumerate() {
                    geometry.offsets(
                        operand,
                        &geometry.depth,
                        first..first + depth,
                        &mut reader.depth,
                    );
                    if geometry.is_column(operand) {
                        reader.pack_columns(*buffer, tile_columns);
                    }
                }
                for top in (0..rows).step_by(ROW_GROUP) {
                    let height = ROW_GROUP.min(rows - top);
                    for (_, (reader, buffer)) in readers
                        .iter()
                        .enumerate()
                        .filter(|&(n, _)| !geometry.is_column(n))
                    {
                        reader.pack_rows(top..top + height, *buffer, ROW_PITCH);
                        buffer.add(height * ROW_PITCH).write_bytes(
                            0,
                            (height.next_multiple_of(tile_rows) - height) * ROW_PITCH,
                        );
                    }
                    for column in (0..columns).step_by(tile_columns) {
                        for row in (0..height).step_by(tile_rows) {
                            // The next panel of columns has left the near caches; each tile fetches its share.
                            for (_, (_, buffer)) in readers
                                .iter()
                                .enumerate()
                                .filter(|&(n, _)| geometry.is_column(n))
                            {
                                let (next, share) = (
                                    buffer.wrapping_add((column + tile_columns) * depth),
                                    tile_columns * depth / ROW_GROUP + 1,
                                );
                                (row * share..(row + tile_rows) * share)
                                    .step_by(LINE / size_of::<T>())
                                    .for_each(|at| prefetch(next.wrapping_add(at)));
                            }
                            for (operand, (panel, (_, buffer))) in
                                panels.iter_mut().zip(&readers).enumerate()
                            {
                                *panel = buffer.add(if geometry.is_column(operand) {
                                    column * depth
                                } else {
                                    row * ROW_PITCH
                                });
                            }
                            let corner = out.cast::<T>().add((top + row) * pitch + column);
                            let extents = (
                                tile_rows.min(height - row),
                                tile_columns.min(columns - column),
                            );
                            self.tile_at(&panels, depth, corner, pitch, extents, first == 0);
                        }
                    }
                }
            }
        }
    }
}
