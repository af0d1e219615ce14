//! Reads quantised elements, as runs of `f32` or straight into dot products.

mod formats;
#[cfg(target_arch = "x86_64")]
pub mod integers;

use super::{
    Isa, array,
    isa::{vectorised, with_target},
    memory::prefetch_near,
    prefetch,
    vector::{Target, Vector},
};
use formats::{Format, GROUP, with_format};
use indicial_ir::Quantization;
use indicial_runtime::launch::Location;

/// How far ahead the blocks of a dot product are asked for.
const BYTES_AHEAD: usize = 512;

/// An element of a quantised tensor.
///
/// Its unsafe methods need every element that they read to lie in the tensor.
#[derive(Clone, Copy)]
pub struct Encoded {
    format: Quantization,
    isa: Isa,
    blocks: *const u8,
    element: isize,
}

impl Encoded {
    pub fn new(format: Quantization, at: Location, isa: Isa) -> Self {
        Self {
            format,
            isa,
            blocks: at.handle,
            element: at.offset,
        }
    }

    #[must_use]
    pub fn offset(self, elements: isize) -> Self {
        Self {
            element: self.element.wrapping_add(elements),
            ..self
        }
    }

    /// Whether so many elements from here, and from each multiple of `stride` further on, are whole blocks.
    pub fn has_whole_blocks(self, len: usize, stride: isize) -> bool {
        [self.element, len as isize, stride]
            .iter()
            .all(|it| it % self.format.block_len() as isize == 0)
    }

    /// For each of `starts`, writes the `len` elements from that far on. Those runs go `pitch` apart in `out`.
    ///
    /// # Safety
    /// See the type. `out` must be valid for the runs.
    pub unsafe fn runs(self, starts: &[isize], len: usize, out: *mut f32, pitch: usize) {
        // SAFETY: the caller's promise.
        with_target!(self.isa, S => with_format!(self.format, F => unsafe {
            vectorised!(S, self.runs_of::<S, F>(starts, len, out, pitch))
        }));
    }

    /// The block of this element, and the element's place in it.
    #[inline(always)]
    fn block<F: Format>(self) -> (*const u8, usize) {
        let element = self.element as usize;
        (
            self.blocks
                .wrapping_add((element / F::LEN).wrapping_mul(F::BYTES)),
            element % F::LEN,
        )
    }

    #[inline(always)]
    unsafe fn runs_of<S: Target, F: Format>(
        self,
        starts: &[isize],
        len: usize,
        out: *mut f32,
        pitch: usize,
    ) {
        // The runs that come next are as far on again.
        let ahead = starts.get(1).map_or(0, |second| {
            (second - starts[0]) / F::LEN as isize * (starts.len().min(16) * F::BYTES) as isize
        });
        for (run, &start) in starts.iter().enumerate() {
            let ((mut block, mut first), mut left) = (self.offset(start).block::<F>(), len);
            let mut out = out.wrapping_add(run * pitch);
            while left > 0 {
                let count = left.min(F::LEN - first);
                (0..F::BYTES)
                    .step_by(64)
                    .for_each(|at| prefetch(block.wrapping_offset(ahead).wrapping_add(at)));
                // SAFETY: the promise of `runs`; the block has one of the elements.
                unsafe { part::<S, F>(block, first, count, out) };
                (block, first, out, left) = (
                    block.wrapping_add(F::BYTES),
                    0,
                    out.wrapping_add(count),
                    left - count,
                );
            }
        }
    }

    /// Adds to `out[n]`, for `n < width`, the dot product of `vector` with the `depth` elements that start `n` strides on.
    /// It does not depend on which others are computed with it.
    ///
    /// # Safety
    /// See the type. The elements must be [whole blocks](Self::has_whole_blocks), and both pointers valid.
    pub unsafe fn dots(
        self,
        vector: *const f32,
        depth: usize,
        stride: isize,
        width: usize,
        out: *mut f32,
    ) {
        // SAFETY: the caller's promise.
        with_target!(self.isa, S => with_format!(self.format, F => unsafe {
            vectorised!(S, {
                const COLUMNS: usize = S::REGISTERS / 4;
                // Columns that are far apart make long streams, which the prefetcher follows best.
                let spacing = width / COLUMNS;
                for at in (0..BYTES_AHEAD).step_by(64) {
                    let start = |n: usize| self.offset((n * spacing) as isize * stride).block::<F>().0;
                    (0..COLUMNS).for_each(|n| prefetch_near(start(n).wrapping_add(at)));
                }
                for first in 0..spacing {
                    let columns = array::<_, COLUMNS>(|n| first + n * spacing);
                    self.dots_of::<S, F, COLUMNS>(vector, depth, stride, columns, out);
                }
                for column in spacing * COLUMNS..width {
                    self.dots_of::<S, F, 1>(vector, depth, stride, [column], out);
                }
            })
        }));
    }

    #[inline(always)]
    unsafe fn dots_of<S: Target, F: Format, const COLUMNS: usize>(
        self,
        vector: *const f32,
        depth: usize,
        stride: isize,
        columns: [usize; COLUMNS],
        out: *mut f32,
    ) {
        let starts: [_; COLUMNS] =
            array(|n| self.offset(columns[n] as isize * stride).block::<F>().0);
        // SAFETY: the promise of `dots`.
        unsafe {
            // With two totals, an addition need not wait for the one before.
            let mut totals = [[S::splat(0.0); 2]; COLUMNS];
            for number in 0..depth / F::LEN {
                let vector = vector.add(number * F::LEN);
                let blocks: [_; COLUMNS] = array(|n| starts[n].add(number * F::BYTES));
                let mut scales = [F::scales::<S>(blocks[0]); COLUMNS];
                for (n, block) in blocks.iter().enumerate() {
                    (0..F::BYTES)
                        .step_by(64)
                        .for_each(|at| prefetch_near(block.wrapping_add(BYTES_AHEAD + at)));
                    scales[n] = F::scales::<S>(*block);
                }
                if F::LEN > GROUP {
                    // From memory, a scale is spread over a vector for free. From a register, that takes a shuffle.
                    std::hint::black_box(&mut scales);
                }
                each_group::<F>(
                    #[inline(always)]
                    |group| {
                        for n in 0..COLUMNS {
                            for part in 0..GROUP / S::LEN {
                                let factor = S::load(vector.add(group * GROUP + part * S::LEN));
                                let weights =
                                    F::vector::<S>(blocks[n], &scales[n], group, part * S::LEN);
                                totals[n][part % 2] = weights.mul_add(factor, totals[n][part % 2]);
                            }
                        }
                    },
                );
            }
            for (column, [even, odd]) in columns.into_iter().zip(totals) {
                *out.add(column) += even.add(odd).sum();
            }
        }
    }
}

/// A loop over the groups of a block that is sure to be unrolled, so that their shifts and places are constants.
#[inline(always)]
fn each_group<F: Format>(mut visit: impl FnMut(usize)) {
    macro_rules! unrolled {
        ($($group:literal)*) => { $(if $group * GROUP < F::LEN { visit($group) })* };
    }
    const { assert!(F::LEN <= 8 * GROUP) };
    unrolled!(0 1 2 3 4 5 6 7);
}

/// Writes `count` elements of a block, from element `first` on.
///
/// # Safety
/// That of [`Format`], and `out` must be valid for them.
#[inline(always)]
unsafe fn part<S: Target, F: Format>(block: *const u8, first: usize, count: usize, out: *mut f32) {
    let mut spare = std::mem::MaybeUninit::<[f32; GROUP]>::uninit();
    // SAFETY: the caller's promise. A group that is not wanted whole goes through the spare one.
    unsafe {
        let scales = F::scales::<S>(block);
        if count == F::LEN {
            return each_group::<F>(
                #[inline(always)]
                |group| {
                    for at in (0..GROUP).step_by(S::LEN) {
                        F::vector::<S>(block, &scales, group, at)
                            .store(out.add(group * GROUP + at));
                    }
                },
            );
        }
        for group in first / GROUP..(first + count).div_ceil(GROUP) {
            let (start, end) = (
                (group * GROUP).max(first),
                (group * GROUP + GROUP).min(first + count),
            );
            let (wanted, is_whole) = (out.add(start - first), end - start == GROUP);
            let to = if is_whole {
                wanted
            } else {
                spare.as_mut_ptr().cast()
            };
            for part in 0..GROUP / S::LEN {
                F::vector::<S>(block, &scales, group, part * S::LEN).store(to.add(part * S::LEN));
            }
            if !is_whole {
                to.add(start % GROUP)
                    .copy_to_nonoverlapping(wanted, end - start);
            }
        }
    }
}
