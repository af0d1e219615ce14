//! The register tile of a matrix product.

use super::{
    Isa,
    isa::{Target, vectorised, with_target},
    prefetch,
};
use fearless_simd::prelude::*;

/// The depth of a packed panel. A panel of columns then stays in the first-level cache.
pub const DEPTH: usize = 256;
/// The distance between the rows of a packed panel of rows; the excess keeps them in different cache sets.
pub const ROW_PITCH: usize = DEPTH + 16;

/// Computes one tile of `rows` by `columns` results from packed panels, one per operand.
///
/// A panel of rows holds element `(row, k)` at `row * ROW_PITCH + k`, and a panel of columns holds
/// `(k, column)` at `k * columns + column`. Unless `is_first`, the tile is folded into what `out` holds.
///
/// # Safety
/// The panels must be initialised up to `depth`, and `out` valid for the tile with rows `pitch` apart.
#[derive(Clone, Copy)]
pub struct Tiler {
    pub rows: usize,
    pub columns: usize,
    pub run: unsafe fn(panels: *const *const f32, depth: usize, out: *mut f32, pitch: usize, is_first: bool),
}

impl Tiler {
    /// The tile for a panel of rows times a panel of columns, where there is a fused multiply-add.
    pub fn multiply(isa: Isa) -> Option<Self> {
        with_target!(isa, S => {
            // The tile fills the registers: AVX2 has 16, and the others 32.
            const LANES: usize = <S as Simd>::f32s::LEN;
            const ROWS: usize = if LANES == 8 { 6 } else { 12 };
            if const { S::FMA } { Some(Self { rows: ROWS, columns: 2 * LANES, run: multiply::<S, ROWS> }) } else { None }
        })
    }
}

/// # Safety
/// `from` must be readable for one vector.
#[inline(always)]
pub(crate) unsafe fn load<S: Simd>(simd: S, from: *const f32) -> S::f32s {
    // SAFETY: the caller's promise.
    S::f32s::from_slice(simd, unsafe { std::slice::from_raw_parts(from, S::f32s::LEN) })
}

/// # Safety
/// `to` must be initialised and writable for one vector.
#[inline(always)]
pub(crate) unsafe fn store<S: Simd>(vector: S::f32s, to: *mut f32) {
    // SAFETY: the caller's promise.
    vector.store_slice(unsafe { std::slice::from_raw_parts_mut(to, S::f32s::LEN) });
}

#[expect(clippy::needless_range_loop, reason = "constant indices keep the totals in registers")]
unsafe fn multiply<S: Target, const ROWS: usize>(
    panels: *const *const f32,
    depth: usize,
    out: *mut f32,
    pitch: usize,
    is_first: bool,
) {
    // SAFETY: the promise of `Tiler`.
    unsafe {
        let (rows, columns) = (*panels, *panels.add(1));
        vectorised!(S, simd => {
            let lanes = S::f32s::LEN;
            let mut totals = [[S::f32s::splat(simd, 0.0); 2]; ROWS];
            macro_rules! step {
                ($k:expr) => {
                    let right = [load(simd, columns.add(2 * $k * lanes)), load(simd, columns.add((2 * $k + 1) * lanes))];
                    for row in 0..ROWS {
                        let left = S::f32s::splat(simd, *rows.add(row * ROW_PITCH + $k));
                        totals[row] = [left.mul_add(right[0], totals[row][0]), left.mul_add(right[1], totals[row][1])];
                    }
                };
            }
            for row in 0..ROWS {
                prefetch(out.add(row * pitch));
                prefetch(out.add(row * pitch + 2 * lanes - 1));
            }
            for quad in 0..depth / 4 {
                step!(4 * quad);
                step!(4 * quad + 1);
                step!(4 * quad + 2);
                step!(4 * quad + 3);
            }
            for k in depth - depth % 4..depth {
                step!(k);
            }
            for row in 0..ROWS {
                for half in 0..2 {
                    let at = out.add(row * pitch + half * lanes);
                    store::<S>(if is_first { totals[row][half] } else { totals[row][half] + load(simd, at) }, at);
                }
            }
        });
    }
}
