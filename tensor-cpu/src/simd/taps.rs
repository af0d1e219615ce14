//! The register tile of a convolution. Its left factor is read where it lies, by a list of offsets.

use super::{
    Isa, TILE_ROWS,
    isa::{vectorised, with_target},
    matmul::parts,
    prefetch, read,
    vector::{Real, Vector},
};

/// How far ahead of the first row the left factor is asked for.
const BYTES_AHEAD: usize = 128;

/// One step of the depth, as an offset in each factor.
#[derive(Clone, Copy)]
pub struct Tap {
    pub left: isize,
    pub right: isize,
}

/// Computes `out[r, c]`, the sum over the taps of `left[rows[r] + tap.left] * right[tap.right + c]`. The right factor is
/// in panels of [`Matmul::panel_width`](super::Matmul::panel_width) columns.
#[derive(Clone, Copy)]
pub struct TapProduct<'a, T> {
    pub left: *const T,
    pub rows: &'a [isize],
    pub taps: &'a [Tap],
    pub right: *const T,
    pub panel_stride: usize,
    pub columns: usize,
    pub out: *mut T,
    pub pitch: usize,
    /// Whether the sums are added to what `out` holds.
    pub adds: bool,
}

impl<T: Real> TapProduct<'_, T> {
    /// # Safety
    /// All those elements must be valid, up to whole panels of columns, and `isa` must have a panel width.
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: the caller's promise.
        with_target!(isa, S => if const { S::FMA } { unsafe { self.run_on::<T::In<S>>() } });
    }

    unsafe fn run_on<S: Vector<Lane = T>>(&self) {
        let width = parts::<S>() * S::LEN;
        let tiles: [unsafe fn(&Self); 4] = [
            Self::tile::<S, 1>,
            Self::tile::<S, 2>,
            Self::tile::<S, 3>,
            Self::tile::<S, 4>,
        ];
        for (number, rows) in self.rows.chunks(TILE_ROWS).enumerate() {
            for panel in 0..self.columns.div_ceil(width) {
                let columns = width.min(self.columns - panel * width);
                let tile = Self {
                    rows,
                    right: self.right.wrapping_add(panel * self.panel_stride),
                    out: (self.out).wrapping_add(number * TILE_ROWS * self.pitch + panel * width),
                    ..*self
                };
                // SAFETY: the promise of `run`.
                unsafe { tiles[(columns - 1) / S::LEN](&tile) };
            }
        }
    }

    #[expect(
        clippy::needless_range_loop,
        reason = "constant indices keep the totals in registers"
    )]
    unsafe fn tile<S: Vector<Lane = T>, const PARTS: usize>(&self) {
        if const { PARTS > parts::<S>() } {
            unreachable!("a tile is no wider than a panel");
        }
        let Self {
            left,
            rows,
            taps,
            right,
            out,
            pitch,
            adds,
            ..
        } = *self;
        // SAFETY: the promise of `run`. A row that is missing repeats the last, and is not stored.
        unsafe {
            vectorised!(S, {
                let mut starts = [left; TILE_ROWS];
                for row in 0..TILE_ROWS {
                    starts[row] = left.wrapping_offset(rows[row.min(rows.len() - 1)]);
                    for part in 0..PARTS {
                        prefetch(out.wrapping_add(row * pitch + part * S::LEN));
                    }
                }
                let mut totals = [[S::splat(T::ZERO); PARTS]; TILE_ROWS];
                macro_rules! step {
                    ($tap:expr) => {
                        let mut parts = totals[0];
                        for part in 0..PARTS {
                            parts[part] = S::load(
                                right
                                    .wrapping_offset($tap.right)
                                    .wrapping_add(part * S::LEN),
                            );
                        }
                        for row in 0..TILE_ROWS {
                            let scale = S::splat(read(starts[row].wrapping_offset($tap.left)));
                            for part in 0..PARTS {
                                totals[row][part] = scale.mul_add(parts[part], totals[row][part]);
                            }
                        }
                    };
                }
                let (pairs, rest) = taps.as_chunks::<2>();
                for [first, second] in pairs {
                    prefetch(
                        starts[0]
                            .wrapping_offset(first.left)
                            .wrapping_byte_add(BYTES_AHEAD),
                    );
                    step!(first);
                    step!(second);
                }
                if let [last] = rest {
                    step!(last);
                }
                for row in 0..TILE_ROWS {
                    for part in 0..PARTS {
                        let (at, total) = (
                            out.wrapping_add(row * pitch + part * S::LEN),
                            totals[row][part],
                        );
                        if row < rows.len() {
                            (if adds { total.add(S::load(at)) } else { total }).store(at);
                        }
                    }
                }
            });
        }
    }
}
