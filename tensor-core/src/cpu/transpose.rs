//! Copies whose two sides are contiguous along different axes.
//!
//! Copied run by run, one side would use a single element of each cache line. A square uses all of them.

use super::{
    blocks::Blocks,
    simd::{
        lane::{Lane, with_lane},
        prefetch,
    },
    threads,
};
use crate::Result;
use crate::execute::{Frame, Strided};
use indicial_ir::plan::{Combine, Input, Pass, Sink, Source};

const SQUARE: usize = 16;
/// The side of one task's block.
const BLOCK: usize = 256;

pub struct Transposition {
    from: Strided,
    to: Strided,
    /// The axes along which `from` and `to` are contiguous.
    axes: [usize; 2],
    blocks: Blocks,
}

impl Transposition {
    /// The pass's output must have its memory.
    pub fn of(frame: &Frame, pass: &Pass) -> Option<Self> {
        let ([Input::Load(source)], [Sink { access, combine: Combine::Store, source: Source::Input(_) }]) =
            (&pass.inputs[..], &pass.sinks[..])
        else {
            return None;
        };
        if frame.volume(&pass.indices) < SQUARE * SQUARE || source.tensor == access.tensor {
            return None;
        }
        let (from, to) = (frame.strided(source, &pass.indices)?, frame.strided(access, &pass.indices)?);
        let mut blocks = Blocks::points(pass.indices.iter().map(|&index| frame.size(index)).collect());
        let contiguous = |side: &Strided| {
            (0..side.strides.len()).find(|&axis| side.strides[axis] == 1 && blocks.sizes[axis] >= SQUARE)
        };
        let axes = [contiguous(&from)?, contiguous(&to)?];
        axes.iter().for_each(|&axis| blocks.grow([axis], BLOCK, SQUARE));
        (from.dtype == to.dtype && from.strides[axes[1]].unsigned_abs() > 1).then_some(Self {
            from,
            to,
            axes,
            blocks,
        })
    }

    pub fn run(&self) -> Result<()> {
        let Self { from, to, axes: [a, b], blocks } = self;
        threads::for_each_task(
            blocks.count(),
            blocks.sizes.iter().product::<usize>().saturating_mul(2),
            0,
            &|number, _| {
                let block = blocks.get(number);
                let [source, target] = [from, to].map(|side| side.at(&block.origin));
                let (sizes, pitches) =
                    ([block.extents[*a], block.extents[*b]], [from.strides[*b], to.strides[*a]]);
                // SAFETY: both accesses are proved to be in range and are of different tensors. A store hits each
                // element once, so blocks write different ones.
                with_lane!(from.dtype, T => unsafe { copy::<T>(source.cast(), target.cast_mut().cast(), sizes, pitches) });
            },
        )
    }
}

/// Copies `from[a + b * pitches[0]]` to `to[a * pitches[1] + b]`, for `[a, b]` below `sizes`.
///
/// # Safety
/// All those elements must be valid.
#[expect(clippy::needless_range_loop, reason = "`n` picks a column of the square")]
unsafe fn copy<T: Lane>(from: *const T, to: *mut T, sizes: [usize; 2], pitches: [isize; 2]) {
    let source = |a: usize, b: usize| from.wrapping_add(a).wrapping_offset(b as isize * pitches[0]);
    let target = |a: usize, b: usize| to.wrapping_add(b).wrapping_offset(a as isize * pitches[1]);
    let [whole_a, whole_b] = sizes.map(|size| size - size % SQUARE);
    // SAFETY: the caller's promise.
    unsafe {
        for a in (0..whole_a).step_by(SQUARE) {
            for b in (0..whole_b).step_by(SQUARE) {
                let square: [[T; SQUARE]; SQUARE] = std::array::from_fn(|n| {
                    prefetch(source(a + SQUARE, b + n));
                    source(a, b + n).cast::<[T; SQUARE]>().read_unaligned()
                });
                for n in 0..SQUARE {
                    target(a + n, b)
                        .cast::<[T; SQUARE]>()
                        .write_unaligned(std::array::from_fn(|line| square[line][n]));
                }
            }
        }
        for a in 0..sizes[0] {
            (if a < whole_a { whole_b } else { 0 }..sizes[1])
                .for_each(|b| target(a, b).write(source(a, b).read()));
        }
    }
}
