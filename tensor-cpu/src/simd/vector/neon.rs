//! NEON, which every AArch64 CPU has.

use super::{Target, Vector, operations};
use std::arch::aarch64::*;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Neon(float32x4_t);

impl Vector for Neon {
    type Lane = f32;
    const LEN: usize = 4;
    const REGISTERS: usize = 32;
    const FMA: bool = true;

    #[inline]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the architecture has the instruction.
        Self(unsafe { vdupq_n_f32(value) })
    }

    operations! {
        fn add(a, b) -> Self { Self(vaddq_f32(a, b)) }
        fn mul(a, b) -> Self { Self(vmulq_f32(a, b)) }
        fn mul_add(a, b, c) -> Self { Self(vfmaq_f32(c, a, b)) }
        fn min(a, b) -> Self { Self(vminq_f32(a, b)) }
        fn max(a, b) -> Self { Self(vmaxq_f32(a, b)) }
        fn with_nans_of(a, b) -> Self { Self(vbslq_f32(vceqq_f32(b, b), a, b)) }
        fn sum(a) -> f32 { vaddvq_f32(a) }
    }
}

impl Target for Neon {
    type Modest = Self;
    type Double = NeonDouble;

    operations! {
        fn zip(a, b) -> [Self; 2] { [Self(vzip1q_f32(a, b)), Self(vzip2q_f32(a, b))] }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct NeonDouble(float64x2_t);

impl Vector for NeonDouble {
    type Lane = f64;
    const LEN: usize = 2;
    const REGISTERS: usize = 32;
    const FMA: bool = true;

    #[inline]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        // SAFETY: the architecture has the instruction.
        Self(unsafe { vdupq_n_f64(value) })
    }

    operations! {
        fn add(a, b) -> Self { Self(vaddq_f64(a, b)) }
        fn mul(a, b) -> Self { Self(vmulq_f64(a, b)) }
        fn mul_add(a, b, c) -> Self { Self(vfmaq_f64(c, a, b)) }
        fn min(a, b) -> Self { Self(vminq_f64(a, b)) }
        fn max(a, b) -> Self { Self(vmaxq_f64(a, b)) }
        fn with_nans_of(a, b) -> Self { Self(vbslq_f64(vceqq_f64(b, b), a, b)) }
        fn sum(a) -> f64 { vaddvq_f64(a) }
    }
}
