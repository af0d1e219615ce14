//! Products of matrices that are small enough to be read where they lie.

use super::{
    Isa,
    isa::{Target, vectorised, with_target},
    matmul::load,
};
use fearless_simd::prelude::*;

/// The rows of a tile.
pub const SMALL_ROWS: usize = 6;

/// Writes `out[r, c]`, the sum over `k` of `left[r, k] * right[k, c]`. Columns are adjacent in `right` and `out`.
#[derive(Clone, Copy)]
pub struct Small {
    pub left: *const f32,
    pub right: *const f32,
    pub out: *mut f32,
    pub rows: usize,
    /// At least one vector's worth.
    pub columns: usize,
    pub depth: usize,
    /// The strides of `left` along the rows and the depth, of `right` along the depth, and of `out` along the rows.
    pub strides: [isize; 4],
}

impl Small {
    /// The fewest columns, where there is a fused multiply-add.
    pub fn least_columns(isa: Isa) -> Option<usize> {
        with_target!(isa, S => S::FMA.then_some(<<S as Target>::Modest as Simd>::f32s::LEN))
    }

    /// An element's result does not depend on which others are computed with it.
    ///
    /// # Safety
    /// The pointers must be valid for their extents.
    #[inline]
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: the caller's promise, and either set gets enough columns.
        with_target!(isa, S => unsafe {
            if self.columns >= <S as Simd>::f32s::LEN { self.run_on::<S>() } else { self.run_on::<<S as Target>::Modest>() }
        });
    }

    unsafe fn run_on<S: Target>(&self) {
        let (lanes, this) = (S::f32s::LEN, *self);
        // SAFETY: the promise of `run`. The last vector of a row overlaps the one before, and so stays inside.
        vectorised!(S, simd => unsafe {
            let (last, mut row) = (this.columns - lanes, 0);
            while row < this.rows {
                // A tile of very few rows would wait on its own additions, so the last two are made even.
                let left = this.rows - row;
                let height = if left > SMALL_ROWS && left < 2 * SMALL_ROWS { left.div_ceil(2) } else { left.min(SMALL_ROWS) };
                for column in (0..this.columns).step_by(2 * lanes) {
                    macro_rules! tiles {
                        ($($rows:literal)*) => {
                            match (height, column >= last) {
                                $(
                                    ($rows, true) => this.tile::<S, $rows, 1>(simd, row, [last]),
                                    ($rows, false) => this.tile::<S, $rows, 2>(simd, row, [column, last.min(column + lanes)]),
                                )*
                                _ => unreachable!(),
                            }
                        };
                    }
                    tiles!(1 2 3 4 5 6);
                }
                row += height;
            }
        });
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the totals in registers")]
    unsafe fn tile<S: Target, const ROWS: usize, const PARTS: usize>(
        &self,
        simd: S,
        top: usize,
        columns: [usize; PARTS],
    ) {
        let [down, across, deep, pitch] = self.strides;
        // SAFETY: the rows from `top` on and the vectors at `columns` are within the matrices.
        unsafe {
            let mut totals = [[S::f32s::splat(simd, 0.0); PARTS]; ROWS];
            let (mut left, mut right) = (self.left.offset(top as isize * down), self.right);
            for _ in 0..self.depth {
                let mut parts = totals[0];
                for part in 0..PARTS {
                    parts[part] = load(simd, right.add(columns[part]));
                }
                for row in 0..ROWS {
                    let scale = S::f32s::splat(simd, *left.offset(row as isize * down));
                    for part in 0..PARTS {
                        totals[row][part] = scale.mul_add(parts[part], totals[row][part]);
                    }
                }
                (left, right) = (left.wrapping_offset(across), right.wrapping_offset(deep));
            }
            for row in 0..ROWS {
                for part in 0..PARTS {
                    let out = self.out.offset((top + row) as isize * pitch).add(columns[part]);
                    out.copy_from_nonoverlapping(totals[row][part].as_slice().as_ptr(), S::f32s::LEN);
                }
            }
        }
    }
}
