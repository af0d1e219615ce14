//! The innermost loops, each compiled once per instruction set.

mod body;
mod chain;
mod divide;
mod double;
mod fold;
pub(crate) mod isa;
pub mod lane;
mod matmul;
mod matvec;
mod memory;
pub mod offsets;
mod ops;
pub mod pairs;
pub mod positions;
pub mod quantized;
pub mod sheet;
mod stepping;
mod taps;
mod uniform;
pub(crate) mod vector;
mod window;

pub use body::{Body, CompiledTile, DEPTH, Formula, ROW_PITCH, Tiler};
pub use chain::{ChainLoop, Link, chain_loop};
pub use fold::{FOLD_STATE_BYTES, Folder, SHORT_ROW, Segments};
pub use isa::Isa;
pub use matmul::{Matmul, TILE_ROWS};
pub use matvec::{Matvec, matvec};
use memory::write;
pub use memory::{copy_past_caches, prefetch, read};
pub use ops::{applies, cast_loop, op_loop};
pub use stepping::StepLoop;
pub use taps::{Tap, TapProduct};
pub use uniform::{UniformLoop, uniform_loop};
pub use vector::{BodyNumber, Real};
pub use window::{Dots, Overlap, Sums, TOTALS};

use std::mem::MaybeUninit;

/// Elementwise loops work on this many lanes at a time, or on [`WIDE`] ones of narrow types.
pub const WIDTH: usize = 16;
const WIDE: usize = 64;
/// The longest run that such a loop is given, but for a map of bytes or other narrow types.
pub const RUN: usize = 1024;
pub const LONGEST_RUN: usize = RUN * size_of::<f32>();

/// An operand of an elementwise loop.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub start: *const u8,
    /// 1, or 0 if every lane is the same; [`WIDTH`] copies of it are then at `start`.
    pub step: usize,
}

impl Lanes {
    pub const UNUSED: Self = Self {
        start: std::ptr::null(),
        step: 0,
    };

    /// A copy of one whose fields have just been written. Read in one piece, it would wait for all earlier stores.
    #[inline(always)]
    pub fn by_fields(&self) -> Self {
        // SAFETY: both come from a reference.
        unsafe {
            Self {
                start: (&raw const self.start).read_volatile(),
                step: (&raw const self.step).read_volatile(),
            }
        }
    }

    /// # Safety
    /// The `N` lanes from `at` on must be readable as `T`.
    #[inline(always)]
    unsafe fn read<T: Copy, const N: usize>(self, at: usize) -> [T; N] {
        // SAFETY: the caller's promise.
        unsafe {
            read(
                self.start
                    .cast::<T>()
                    .wrapping_add(at.wrapping_mul(self.step))
                    .cast(),
            )
        }
    }

    /// The same lanes, with [`WIDE`] copies in `spare` if all are the same.
    ///
    /// # Safety
    /// They must be readable as `T`.
    #[inline(always)]
    unsafe fn widened<T: Copy>(self, spare: &mut MaybeUninit<[T; WIDE]>) -> Self {
        if self.step != 0 {
            return self;
        }
        // SAFETY: the caller's promise.
        let copies = spare.write([unsafe { self.start.cast::<T>().read() }; WIDE]);
        Self {
            start: copies.as_ptr().cast(),
            step: 0,
        }
    }
}

/// `array::from_fn`, which an incremental build would leave as a call for each element.
#[inline(always)]
fn array<T: Copy, const N: usize>(element: impl Fn(usize) -> T) -> [T; N] {
    let (mut all, mut n) = ([element(0); N], 1);
    while n < N {
        all[n] = element(n);
        n += 1;
    }
    all
}

/// An elementwise loop over `len` lanes.
///
/// # Safety
/// There must be as many inputs and outputs as the loop has, of its types, each with room for `len`
/// lanes and at least [`WIDTH`]. An output may be one of the inputs only if `len` is a multiple of
/// [`WIDTH`] or below it, because the last group of lanes overlaps the one before.
pub type MapLoop =
    unsafe fn(inputs: *const Lanes, outputs: *const *mut u8, len: usize, pace: &Pace);

/// What an operation on `f32` prefetches while it computes: two addresses, which may be any, and the bytes that they move
/// for each group of lanes.
#[derive(Clone, Copy)]
pub struct Pace {
    pub ahead: Ahead,
    pub bytes: usize,
}

impl Pace {
    pub const NONE: Self = Self {
        ahead: Ahead::NONE,
        bytes: 0,
    };

    /// For the group that starts at this lane.
    #[inline(always)]
    fn prefetch(self, at: usize) {
        if self.bytes > 0 {
            self.ahead
                .plus((at / WIDTH).wrapping_mul(self.bytes))
                .prefetch();
        }
    }
}

/// A [`MapLoop`] that takes constants, and prefetches one element per lane from each of two addresses, which may
/// be any.
pub type BodyLoop = unsafe fn(
    inputs: *const Lanes,
    constants: *const u8,
    outputs: *const *mut u8,
    len: usize,
    ahead: Ahead,
);

/// Two addresses to prefetch from. An array would be passed through memory, in a copy that waits for all earlier stores.
#[derive(Clone, Copy)]
pub struct Ahead(pub *const u8, pub *const u8);

impl Ahead {
    pub const NONE: Self = Self(std::ptr::null(), std::ptr::null());

    #[inline(always)]
    pub fn is_none(self) -> bool {
        self.0.is_null()
    }

    /// For a loop that prefetches in any case. An address that is not mapped would be slow.
    #[inline(always)]
    pub fn or(self, cached: *const u8) -> Self {
        if self.is_none() {
            Self(cached, cached)
        } else {
            self
        }
    }

    #[inline(always)]
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes), self.1.wrapping_add(bytes))
    }

    #[inline(always)]
    pub fn prefetch(self) {
        prefetch(self.0);
        prefetch(self.1);
    }
}

/// Covers a run with ranges of whole groups of lanes: as many as fit, then one that overlaps the last.
struct Sweep {
    done: usize,
    len: usize,
}

impl Sweep {
    #[inline(always)]
    fn new(len: usize) -> Self {
        Self {
            done: 0,
            len: len.max(WIDTH),
        }
    }
}

impl Iterator for Sweep {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, usize)> {
        let first = (self.done < self.len).then(|| self.done.min(self.len - WIDTH))?;
        self.done = first + (self.len - first) / WIDTH * WIDTH;
        Some((first, self.done))
    }
}

/// Calls `group` with the start of each group of lanes. The compiler cannot count this loop, which keeps
/// it from vectorising across groups, with a shuffle for every lane.
#[inline(always)]
fn sweep(len: usize, mut group: impl FnMut(usize)) {
    let (last, mut at) = (len.saturating_sub(WIDTH), 0);
    loop {
        group(at);
        at = at.wrapping_add(WIDTH);
        // As a branch, this does not hold up the next group.
        if at > last {
            std::hint::cold_path();
            if at == last.wrapping_add(WIDTH) {
                break;
            }
            at = last;
        }
    }
}

/// [`sweep`] for a loop of the interpreter, which is compiled for wider groups too if its lanes are all narrow. Each input
/// comes with its type, and the block sees their `$N` lanes from `$at` on.
macro_rules! sweep_groups {
    ($len:expr, $is_narrow:expr, |$N:ident, $at:ident, $($input:ident: $T:ty),*| $group:block) => {{
        use $crate::simd::{WIDE, WIDTH};
        let mut done = 0;
        if const { $is_narrow } && $len >= WIDE + WIDTH {
            const $N: usize = WIDE;
            $(
                let mut spare = std::mem::MaybeUninit::uninit();
                let $input = $input.widened::<$T>(&mut spare);
            )*
            // What is left must be a whole group, or nothing.
            let end = if $len % WIDE < WIDTH && $len % WIDE > 0 { $len - WIDTH } else { $len };
            while done + WIDE <= end {
                let $at = done;
                $(let $input = $input.read::<$T, WIDE>($at);)*
                $group
                done += WIDE;
                // This keeps the compiler from vectorising across groups.
                std::hint::black_box(());
            }
        }
        if done == 0 || done < $len {
            const $N: usize = WIDTH;
            $crate::simd::sweep($len - done, #[inline(always)] |at| {
                let $at = done + at;
                $(let $input = $input.read::<$T, WIDTH>($at);)*
                $group
            })
        }
    }};
}

pub(crate) use sweep_groups;
