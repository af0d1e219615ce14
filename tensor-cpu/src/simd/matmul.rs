//! The register tiles of a matrix product.
//!
//! A tile's rows of the left factor stay in the first-level cache while the whole right factor streams past
//! them from the second.

use super::{
    Isa,
    isa::{vectorised, with_target},
    prefetch, read,
    vector::{Real, Vector},
};

/// The rows of a whole tile.
pub const TILE_ROWS: usize = 6;

/// The steps between prefetches of the left factor: a cache line of `f32`.
const LINE: usize = 16;

/// Computes `out[r, c]`, the sum over `k` of `left[r, k] * right[k, c]`. Columns are adjacent in `out`, and in each
/// panel of `right`, which has [`Self::panel_width`] of them.
#[derive(Clone, Copy)]
pub struct Matmul<T = f32> {
    pub left: *const T,
    pub right: *const T,
    pub out: *mut T,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// Along the rows and the depth.
    pub left_strides: [isize; 2],
    /// Along the depth and the panels.
    pub right_strides: [isize; 2],
    pub pitch: isize,
    /// Whether the sums are added to what `out` holds.
    pub adds: bool,
}

/// The vectors in a row of a whole tile, which then nearly fills the registers.
pub(super) const fn parts<S: Vector>() -> usize {
    S::REGISTERS / 8
}

impl<T: Real> Matmul<T> {
    /// `None` where there is no fused multiply-add.
    pub fn panel_width(isa: Isa) -> Option<usize> {
        with_target!(isa, S => S::FMA.then_some(parts::<T::In<S>>() * <T::In<S>>::LEN))
    }

    /// An element's result does not depend on which others are computed with it.
    ///
    /// # Safety
    /// The pointers must be valid for their extents, and `isa` must have a panel width.
    #[inline]
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: the caller's promise.
        with_target!(isa, S => if const { S::FMA } { unsafe { self.run_on::<T::In<S>>() } });
    }

    unsafe fn run_on<S: Vector<Lane = T>>(&self) {
        let (width, down) = (parts::<S>() * S::LEN, self.left_strides[0]);
        let (panels, mut top) = (self.columns.div_ceil(width), 0);
        while top < self.rows {
            // A tile of very few rows would wait on its own additions, so the last two are made even.
            let rest = self.rows - top;
            let height = if rest > TILE_ROWS && rest < 2 * TILE_ROWS {
                rest.div_ceil(2)
            } else {
                rest.min(TILE_ROWS)
            };
            let (left, out) = (
                self.left.wrapping_offset(top as isize * down),
                self.out.wrapping_offset(top as isize * self.pitch),
            );
            top += height;
            for panel in 0..panels {
                let columns = width.min(self.columns - panel * width);
                let right = self
                    .right
                    .wrapping_offset(panel as isize * self.right_strides[1]);
                let tile = Tile {
                    left,
                    right,
                    out: out.wrapping_add(panel * width),
                    last: (columns - 1) % S::LEN + 1,
                };
                // SAFETY: the promise of `run`; the tile lies within the matrices.
                unsafe { Tile::loops::<S>(height, columns)(&tile, self) };
            }
        }
    }
}

impl Matmul {
    /// [`Self::run`] for factors in which each element is two `bf16` that follow each other along the depth.
    ///
    /// # Safety
    /// As there, on a CPU that [has such products](Isa::has_pairs).
    pub unsafe fn run_on_pairs(&self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the caller's promise.
        unsafe {
            self.run_on::<super::vector::Pairs>()
        }
    }
}

struct Tile<T> {
    left: *const T,
    right: *const T,
    out: *mut T,
    /// The lanes in use in the last vector of a row.
    last: usize,
}

type TileLoop<T> = unsafe fn(&Tile<T>, &Matmul<T>);

impl<T: Real> Tile<T> {
    #[inline(always)]
    fn loops<S: Vector<Lane = T>>(rows: usize, columns: usize) -> TileLoop<T> {
        macro_rules! table {
            ($($rows:literal)*) => { [$(table!(@ $rows, 1 2 3 4)),*] };
            (@ $rows:literal, $($parts:literal)*) => {
                [$([Self::run::<S, $rows, $parts, false>, Self::run::<S, $rows, $parts, true>]),*]
            };
        }
        let table: &[[[TileLoop<T>; 2]; 4]; TILE_ROWS] = const { &table!(1 2 3 4 5 6) };
        table[rows - 1][(columns - 1) / S::LEN][usize::from(!columns.is_multiple_of(S::LEN))]
    }

    #[expect(
        clippy::needless_range_loop,
        reason = "constant indices keep the totals in registers"
    )]
    unsafe fn run<
        S: Vector<Lane = T>,
        const ROWS: usize,
        const PARTS: usize,
        const IS_CUT: bool,
    >(
        &self,
        whole: &Matmul<T>,
    ) {
        if const { PARTS > parts::<S>() } {
            unreachable!("a tile is no wider than a panel");
        }
        // SAFETY: the promise of `Matmul::run`; only `last` lanes of a cut vector are touched.
        unsafe {
            vectorised!(S, {
                let (
                    &Self {
                        mut left,
                        mut right,
                        out,
                        last,
                    },
                    &Matmul {
                        depth, pitch, adds, ..
                    },
                ) = (self, whole);
                let ([down, across], deep) = (whole.left_strides, whole.right_strides[0]);
                macro_rules! load {
                    ($row:expr, $part:expr) => {{
                        let at = $row.wrapping_add($part * S::LEN);
                        if IS_CUT && $part == PARTS - 1 {
                            S::load_first(at, last)
                        } else {
                            S::load(at)
                        }
                    }};
                }
                let mut totals = [[S::splat(T::ZERO); PARTS]; ROWS];
                macro_rules! step {
                    () => {
                        let mut parts = totals[0];
                        for part in 0..PARTS {
                            parts[part] = load!(right, part);
                        }
                        for row in 0..ROWS {
                            let scale = S::splat(read(
                                left.wrapping_offset(down.wrapping_mul(row as isize)),
                            ));
                            for part in 0..PARTS {
                                totals[row][part] = scale.mul_add(parts[part], totals[row][part]);
                            }
                        }
                        (left, right) = (left.wrapping_offset(across), right.wrapping_offset(deep));
                    };
                }
                for row in 0..ROWS {
                    for line in (0..PARTS * S::LEN).step_by(64 / size_of::<T>()) {
                        prefetch(out.wrapping_offset(row as isize * pitch).wrapping_add(line));
                    }
                }
                for first in (0..depth).step_by(LINE) {
                    // The next tile's rows.
                    for row in ROWS..2 * ROWS {
                        prefetch(left.wrapping_offset(row as isize * down));
                    }
                    let count = LINE.min(depth - first);
                    for _ in 0..count / 2 {
                        step!();
                        step!();
                    }
                    if count % 2 == 1 {
                        step!();
                    }
                }
                for row in 0..ROWS {
                    let out = out.offset(row as isize * pitch);
                    for part in 0..PARTS {
                        let total = if adds {
                            totals[row][part].add(load!(out, part))
                        } else {
                            totals[row][part]
                        };
                        let at = out.add(part * S::LEN);
                        if IS_CUT && part == PARTS - 1 {
                            total.store_first(at, last)
                        } else {
                            total.store(at)
                        }
                    }
                }
            });
        }
    }
}
