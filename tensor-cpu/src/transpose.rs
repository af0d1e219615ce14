//! Copies whose two sides are contiguous along different axes.
//!
//! Copied run by run, one side would use a single element of each cache line. A square uses all of them.

use crate::{
    blocks::Blocks,
    pass::TaskMemory,
    settings::Settings,
    simd::{
        copy_past_caches,
        isa::{vectorised, with_target},
        lane::{Lane, with_lane},
        prefetch,
        vector::Target,
    },
    threads,
};
use indicial_ir::{
    DType,
    plan::{Combine, Input, Pass, Sink, Source},
};
use indicial_runtime::{
    Result,
    bind::{Frame, Strided},
    launch::{Arguments, Launch},
};

const SQUARE: usize = 16;
/// One task's block, along the source's runs and along the result's.
const BLOCK: [usize; 2] = [512, 128];
/// A result of this many bytes would not stay in cache. Its blocks are turned in scratch memory, and streamed out.
const STREAMED: usize = 16 << 20;

pub struct Transposition {
    from: Strided,
    to: Strided,
    /// The axes along which `from` and `to` are contiguous.
    axes: [usize; 2],
    blocks: Blocks,
    settings: Settings,
}

impl Transposition {
    /// The pass's output must have its memory.
    pub fn of(frame: &Frame, pass: &Pass, settings: Settings) -> Option<Self> {
        let (
            [Input::Load(source)],
            [
                Sink {
                    access,
                    combine: Combine::Store,
                    source: Source::Input(_),
                },
            ],
        ) = (&pass.inputs[..], &pass.sinks[..])
        else {
            return None;
        };
        if frame.volume(&pass.indices) < SQUARE * SQUARE || source.tensor == access.tensor {
            return None;
        }
        let (from, to) = (
            frame.strided(source, &pass.indices)?,
            frame.strided(access, &pass.indices)?,
        );
        let mut blocks = Blocks::points(
            pass.indices
                .iter()
                .map(|&index| frame.size(index))
                .collect(),
        );
        let contiguous = |side: &Strided| {
            (0..side.strides.len())
                .find(|&axis| side.strides[axis] == 1 && blocks.sizes[axis] >= SQUARE)
        };
        let axes = [contiguous(&from)?, contiguous(&to)?];
        axes.iter()
            .zip(BLOCK)
            .for_each(|(&axis, len)| blocks.grow([axis], settings.scaled(len), SQUARE));
        (from.dtype == to.dtype && from.strides[axes[1]].unsigned_abs() > 1).then_some(Self {
            from,
            to,
            axes,
            blocks,
            settings,
        })
    }
}

impl Launch for Transposition {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let Self {
            from,
            to,
            axes: [a, b],
            blocks,
            settings,
        } = self;
        let points: usize = blocks.sizes.iter().product();
        let size = from.dtype.size();
        let is_streamed = points >= settings.scaled(STREAMED) / size
            && blocks.extents[*b] * size >= settings.scaled(4 * threads::LINE);
        // The excess keeps the runs in different cache sets.
        let pitch = blocks.extents[*b] + SQUARE;
        let bytes = if is_streamed {
            blocks.extents[*a] * pitch * size
        } else {
            0
        };
        threads::for_each_task(
            blocks.count(),
            settings.weighed(points.saturating_mul(2)),
            bytes,
            &|number, scratch| {
                let block = blocks.get(number);
                let [source, target] = [from, to]
                    .map(|side| TaskMemory { arguments, scratch }.pointer(side.at(&block.origin)));
                let sizes = [block.extents[*a], block.extents[*b]];
                let (out, step) = if is_streamed {
                    (scratch, pitch as isize)
                } else {
                    (target, to.strides[*a])
                };
                let pitches = [from.strides[*b], step];
                // SAFETY: both accesses are proved to be in range and are of different tensors. A store hits each
                // element once, so blocks and their runs write different ones. The scratch memory holds a block.
                unsafe {
                    match from.dtype {
                        DType::F32 => {
                            with_target!(settings.isa, S => copy_singles::<S>(source.cast(), out.cast(), sizes, pitches))
                        }
                        dtype => {
                            with_lane!(dtype, T => copy_any::<T>(source.cast(), out.cast(), sizes, pitches))
                        }
                    }
                    if is_streamed {
                        let run = |n: usize| {
                            (
                                scratch.add(n * pitch * size).cast_const(),
                                target.offset((n * size) as isize * to.strides[*a]),
                            )
                        };
                        copy_past_caches((0..sizes[0]).map(run), sizes[1] * size);
                    }
                }
            },
        )
    }
}

/// Copies `from[a + b * pitches[0]]` to `to[a * pitches[1] + b]`, for `[a, b]` below `sizes`. `square` does so for
/// `side` by `side` elements.
///
/// # Safety
/// All those elements must be valid.
#[inline(always)]
unsafe fn copy<T>(
    from: *const T,
    to: *mut T,
    sizes: [usize; 2],
    pitches: [isize; 2],
    side: usize,
    square: impl Fn(*const T, *mut T),
) {
    let source = |a: usize, b: usize| {
        from.wrapping_add(a)
            .wrapping_offset(b as isize * pitches[0])
    };
    let target = |a: usize, b: usize| to.wrapping_add(b).wrapping_offset(a as isize * pitches[1]);
    let [whole_a, whole_b] = sizes.map(|size| size - size % side);
    for b in (0..whole_b).step_by(side) {
        for a in (0..whole_a).step_by(side) {
            (side..2 * side).for_each(|n| prefetch(source(a, b + n)));
            square(source(a, b), target(a, b));
        }
    }
    for a in 0..sizes[0] {
        for b in if a < whole_a { whole_b } else { 0 }..sizes[1] {
            // SAFETY: the caller's promise.
            unsafe { target(a, b).write(source(a, b).read()) };
        }
    }
}

/// See [`copy`].
#[expect(
    clippy::needless_range_loop,
    reason = "`n` picks a column of the square"
)]
unsafe fn copy_any<T: Lane>(from: *const T, to: *mut T, sizes: [usize; 2], pitches: [isize; 2]) {
    // SAFETY: the caller's promise.
    unsafe {
        copy(from, to, sizes, pitches, SQUARE, |from, to| {
            let square: [[T; SQUARE]; SQUARE] = std::array::from_fn(|n| {
                from.offset(n as isize * pitches[0])
                    .cast::<[T; SQUARE]>()
                    .read()
            });
            for n in 0..SQUARE {
                to.offset(n as isize * pitches[1])
                    .cast::<[T; SQUARE]>()
                    .write(std::array::from_fn(|line| square[line][n]));
            }
        });
    }
}

/// See [`copy`].
unsafe fn copy_singles<S: Target>(
    from: *const f32,
    to: *mut f32,
    sizes: [usize; 2],
    pitches: [isize; 2],
) {
    // SAFETY: the caller's promise.
    unsafe {
        vectorised!(S, {
            copy(
                from,
                to,
                sizes,
                pitches,
                S::LEN,
                #[inline(always)]
                |from, to| {
                    S::transpose(
                        #[inline(always)]
                        |n| S::load(from.offset(n as isize * pitches[0])),
                        to,
                        pitches[1],
                    );
                },
            );
        });
    }
}
