//! The few vector operations that the compiler cannot be trusted to find by itself.
//!
//! The portable SIMD crates lack partial loads on stable Rust, or keep AVX-512 from Skylake and Cascade Lake.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(target_arch = "aarch64"))]
mod plain;
mod unpack;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub use neon::Neon as Baseline;
#[cfg(not(target_arch = "aarch64"))]
pub use plain::Plain as Baseline;
#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Avx512, Pairs, Vbmi, Vnni};

use super::lane::{Lane, widen};
use indicial_ir::function::Function;

/// The lanes of the longest vector.
pub const MOST_LANES: usize = 16;

/// A type that a compiled body computes in.
pub trait BodyNumber: Lane {
    const ZERO: Self;
    const ONE: Self;

    /// Applies a function on a CPU with a fused multiply-add.
    fn call<F: Function>(arguments: [Self; 3]) -> Self;
}

macro_rules! body_numbers {
    ($($T:ty: |$arguments:ident| $call:expr;)*) => {$(
        impl BodyNumber for $T {
            const ZERO: Self = 0 as $T;
            const ONE: Self = 1 as $T;

            #[inline(always)]
            fn call<F: Function>($arguments: [Self; 3]) -> Self {
                $call
            }
        }
    )*};
}

body_numbers! {
    f32: |arguments| F::single::<true>(arguments);
    f64: |arguments| F::double(arguments);
    i32: |arguments| Self::apply::<F, true>(arguments);
    i64: |arguments| F::integer(arguments);
}

/// A type that vectors are made of.
pub trait Real: BodyNumber {
    /// Its vector in an instruction set.
    type In<S: Target>: Vector<Lane = Self>;
}

impl Real for f32 {
    type In<S: Target> = S;
}

impl Real for f64 {
    type In<S: Target> = S::Double;
}

/// A vector of some instruction set.
///
/// # Safety
/// Every unsafe function that is generic over a vector needs a CPU that has it, as one chosen by an `Isa` is. So a
/// value of the type proves that the CPU does. Pointers must be valid for the lanes that are moved.
pub trait Vector: Copy + 'static {
    type Lane: Real;
    const LEN: usize;
    const REGISTERS: usize;
    const FMA: bool;

    /// Runs code that is inlined into `work` with this set's instructions.
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R;

    unsafe fn splat(value: Self::Lane) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const Self::Lane) -> Self {
        // SAFETY: the caller's promise; a vector is just its lanes.
        unsafe { super::read(from.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Lane) {
        // SAFETY: as in `load`.
        unsafe { super::write(to.cast(), self) }
    }

    /// The first `len` lanes, at most all, and zeros.
    #[inline(always)]
    unsafe fn load_first(from: *const Self::Lane, len: usize) -> Self {
        let mut lanes = [Self::Lane::ZERO; MOST_LANES];
        // SAFETY: the caller's promise; no vector is longer than the array.
        unsafe {
            (0..Self::LEN)
                .filter(|&n| n < len)
                .for_each(|n| lanes[n] = from.add(n).read());
            Self::load(lanes.as_ptr())
        }
    }

    /// Writes the first `len` lanes, at most all. A masked store would be slow on Zen 3.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Lane, len: usize) {
        let lanes = (&raw const self).cast::<Self::Lane>();
        // SAFETY: the caller's promise. Both pieces lie in the first `len` lanes.
        unsafe {
            macro_rules! ends {
                ($piece:literal) => {{
                    to.copy_from_nonoverlapping(lanes, $piece);
                    to.add(len - $piece)
                        .copy_from_nonoverlapping(lanes.add(len - $piece), $piece);
                }};
            }
            match len {
                4.. => ends!(4),
                2.. => ends!(2),
                1 => ends!(1),
                0 => {}
            }
        }
    }

    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// Where a lane of either is NaN, the result is NaN or `other`.
    fn min(self, other: Self) -> Self;
    /// As [`Self::min`].
    fn max(self, other: Self) -> Self;
    /// NaN in the lanes where `other` is.
    fn with_nans_of(self, other: Self) -> Self;
    fn sum(self) -> Self::Lane;
}

/// An instruction set, as the type of its vector of `f32`. It has the promises of a [`Vector`].
pub trait Target: unpack::Unpack {
    /// The set for loops that matter too little to be compiled for the widest vectors as well.
    type Modest: Target;
    type Double: Vector<Lane = f64>;

    /// Loads floats of any type.
    #[inline(always)]
    unsafe fn widen<T: Lane>(from: *const T) -> Self {
        // SAFETY: the caller's promise.
        unsafe { widen_each(from) }
    }

    /// The lanes of the two in turn.
    fn zip(self, other: Self) -> [Self; 2];

    /// Writes the columns of a square of [`Self::LEN`] rows to `out`, `pitch` apart.
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "constant indices keep the square in registers"
    )]
    unsafe fn transpose(row: impl Fn(usize) -> Self, out: *mut f32, pitch: isize) {
        // SAFETY: the caller's promise.
        let mut rows = [unsafe { Self::splat(0.0) }; MOST_LANES];
        for n in 0..Self::LEN {
            rows[n] = row(n);
        }
        for _ in 0..Self::LEN.ilog2() {
            let old = rows;
            for n in 0..Self::LEN / 2 {
                [rows[2 * n], rows[2 * n + 1]] = old[n].zip(old[n + Self::LEN / 2]);
            }
        }
        for n in 0..Self::LEN {
            // SAFETY: the caller's promise.
            unsafe { rows[n].store(out.offset(n as isize * pitch)) };
        }
    }
}

/// # Safety
/// That of [`Target::widen`].
#[inline(always)]
unsafe fn widen_each<S: Target, T: Lane>(from: *const T) -> S {
    let mut lanes = [0.0; MOST_LANES];
    // SAFETY: the caller's promise; no vector is longer than the array.
    unsafe {
        if T::DTYPE == indicial_ir::DType::F32 {
            return S::load(from.cast());
        }
        for (n, lane) in lanes[..S::LEN].iter_mut().enumerate() {
            *lane = widen(from.add(n).read());
        }
        S::load(lanes.as_ptr())
    }
}

/// Defines safe operations by intrinsics that touch no memory.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operations {
    ($(fn $name:ident($this:ident $(, $other:ident)*) -> $Result:ty { $($body:tt)* })*) => {$(
        #[inline(always)]
        fn $name(self $(, Self($other): Self)*) -> $Result {
            let $this = self.0;
            // SAFETY: a value of the type proves that the CPU has the set.
            unsafe { $($body)* }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use operations;
