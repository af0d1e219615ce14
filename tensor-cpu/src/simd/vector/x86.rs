//! AVX2 and AVX-512.

use super::{Lane, Target, Vector, operations, widen_each};
use indicial_ir::DType;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx2(pub(super) __m256);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx512(pub(in crate::simd) __m512);

/// One list serves both, so that nothing is enabled without being detected.
macro_rules! features {
    ($Type:ty, $enter:ident: $($feature:tt)*) => {
        impl $Type {
            pub fn is_detected() -> bool {
                $(is_x86_feature_detected!($feature))&&*
            }
        }

        #[inline]
        $(#[target_feature(enable = $feature)])*
        fn $enter<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
    };
}

features!(Avx2, with_avx2: "avx2" "fma" "f16c" "bmi1" "bmi2");
features!(Avx512, with_avx512: "avx2" "fma" "f16c" "bmi1" "bmi2" "avx512f" "avx512bw" "avx512dq" "avx512vl");

/// AVX-512 and one more feature.
macro_rules! extension {
    ($(#[$doc:meta])* $Type:ident, $enter:ident: $feature:tt) => {
        $(#[$doc])*
        pub struct $Type;

        features!($Type, $enter: "avx2" "fma" "f16c" "bmi1" "bmi2" "avx512f" "avx512bw" "avx512dq" "avx512vl" $feature);

        impl $Type {
            /// # Safety
            /// That of [`Vector::enter`].
            #[inline(always)]
            pub unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
                // SAFETY: the caller's promise.
                unsafe { $enter(work) }
            }
        }
    };
}

extension! {
    /// AVX-512 with sums of products of 16-bit integers.
    Vnni, with_vnni: "avx512vnni"
}

extension! {
    /// AVX-512 with permutations of bytes.
    Vbmi, with_vbmi: "avx512vbmi"
}

impl Vector for Avx2 {
    type Lane = f32;
    const LEN: usize = 8;
    const REGISTERS: usize = 16;
    const FMA: bool = true;

    #[inline(always)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the promise of `Vector`.
        unsafe { with_avx2(work) }
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the promise of `Vector`.
        Self(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, len: usize) -> Self {
        // SAFETY: the promise of `Vector`; lanes that are masked off are not read.
        Self(unsafe {
            let numbers = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            _mm256_maskload_ps(
                from,
                _mm256_cmpgt_epi32(_mm256_set1_epi32(len as i32), numbers),
            )
        })
    }

    operations! {
        fn add(a, b) -> Self { Self(_mm256_add_ps(a, b)) }
        fn mul(a, b) -> Self { Self(_mm256_mul_ps(a, b)) }
        fn mul_add(a, b, c) -> Self { Self(_mm256_fmadd_ps(a, b, c)) }
        fn min(a, b) -> Self { Self(_mm256_min_ps(a, b)) }
        fn max(a, b) -> Self { Self(_mm256_max_ps(a, b)) }
        // All bits set is a NaN.
        fn with_nans_of(a, b) -> Self { Self(_mm256_or_ps(a, _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b))) }
        fn sum(a) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
    }
}

impl Target for Avx2 {
    type Modest = Self;
    type Double = Avx2Double;

    #[inline(always)]
    unsafe fn widen<T: Lane>(from: *const T) -> Self {
        // SAFETY: the promise of `Vector`.
        unsafe {
            match T::DTYPE {
                DType::F16 => Self(_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))),
                _ => widen_each(from),
            }
        }
    }

    operations! {
        fn zip(a, b) -> [Self; 2] {
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            [Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high))]
        }
    }
}

#[inline(always)]
fn first_lanes(len: usize) -> __mmask16 {
    ((1u32 << len) - 1) as __mmask16
}

impl Vector for Avx512 {
    type Lane = f32;
    const LEN: usize = 16;
    const REGISTERS: usize = 32;
    const FMA: bool = true;

    #[inline(always)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the promise of `Vector`.
        unsafe { with_avx512(work) }
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the promise of `Vector`.
        Self(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, len: usize) -> Self {
        // SAFETY: the promise of `Vector`; lanes that are masked off are not read.
        Self(unsafe { _mm512_maskz_loadu_ps(first_lanes(len), from) })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, len: usize) {
        // SAFETY: the promise of `Vector`; lanes that are masked off are not written.
        unsafe { _mm512_mask_storeu_ps(to, first_lanes(len), self.0) }
    }

    operations! {
        fn add(a, b) -> Self { Self(_mm512_add_ps(a, b)) }
        fn mul(a, b) -> Self { Self(_mm512_mul_ps(a, b)) }
        fn mul_add(a, b, c) -> Self { Self(_mm512_fmadd_ps(a, b, c)) }
        fn min(a, b) -> Self { Self(_mm512_min_ps(a, b)) }
        fn max(a, b) -> Self { Self(_mm512_max_ps(a, b)) }
        fn with_nans_of(a, b) -> Self { Self(_mm512_mask_mov_ps(a, _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(b, b), b)) }
        fn sum(a) -> f32 { Avx2(_mm256_add_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps::<1>(a))).sum() }
    }
}

impl Target for Avx512 {
    type Modest = Avx2;
    type Double = Avx512Double;

    #[inline(always)]
    unsafe fn widen<T: Lane>(from: *const T) -> Self {
        // SAFETY: the promise of `Vector`.
        unsafe {
            match T::DTYPE {
                DType::F16 => Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))),
                _ => widen_each(from),
            }
        }
    }

    operations! {
        fn zip(a, b) -> [Self; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [Self(_mm512_permutex2var_ps(a, low, b)), Self(_mm512_permutex2var_ps(a, high, b))]
        }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx2Double(__m256d);

impl Vector for Avx2Double {
    type Lane = f64;
    const LEN: usize = 4;
    const REGISTERS: usize = 16;
    const FMA: bool = true;

    #[inline(always)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the promise of `Vector`.
        unsafe { Avx2::enter(work) }
    }

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        // SAFETY: the promise of `Vector`.
        Self(unsafe { _mm256_set1_pd(value) })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f64, len: usize) -> Self {
        // SAFETY: the promise of `Vector`. Each lane is as long as two of `f32`.
        Self(unsafe { _mm256_castps_pd(Avx2::load_first(from.cast(), 2 * len).0) })
    }

    operations! {
        fn add(a, b) -> Self { Self(_mm256_add_pd(a, b)) }
        fn mul(a, b) -> Self { Self(_mm256_mul_pd(a, b)) }
        fn mul_add(a, b, c) -> Self { Self(_mm256_fmadd_pd(a, b, c)) }
        fn min(a, b) -> Self { Self(_mm256_min_pd(a, b)) }
        fn max(a, b) -> Self { Self(_mm256_max_pd(a, b)) }
        fn with_nans_of(a, b) -> Self { Self(_mm256_or_pd(a, _mm256_cmp_pd::<_CMP_UNORD_Q>(b, b))) }
        fn sum(a) -> f64 {
            let two = _mm_add_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd::<1>(a));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx512Double(__m512d);

impl Vector for Avx512Double {
    type Lane = f64;
    const LEN: usize = 8;
    const REGISTERS: usize = 32;
    const FMA: bool = true;

    #[inline(always)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the promise of `Vector`.
        unsafe { Avx512::enter(work) }
    }

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        // SAFETY: the promise of `Vector`.
        Self(unsafe { _mm512_set1_pd(value) })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f64, len: usize) -> Self {
        // SAFETY: the promise of `Vector`. Each lane is as long as two of `f32`.
        Self(unsafe { _mm512_castps_pd(Avx512::load_first(from.cast(), 2 * len).0) })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, len: usize) {
        // SAFETY: as in `load_first`.
        unsafe { Avx512(_mm512_castpd_ps(self.0)).store_first(to.cast(), 2 * len) }
    }

    operations! {
        fn add(a, b) -> Self { Self(_mm512_add_pd(a, b)) }
        fn mul(a, b) -> Self { Self(_mm512_mul_pd(a, b)) }
        fn mul_add(a, b, c) -> Self { Self(_mm512_fmadd_pd(a, b, c)) }
        fn min(a, b) -> Self { Self(_mm512_min_pd(a, b)) }
        fn max(a, b) -> Self { Self(_mm512_max_pd(a, b)) }
        fn with_nans_of(a, b) -> Self { Self(_mm512_mask_mov_pd(a, _mm512_cmp_pd_mask::<_CMP_UNORD_Q>(b, b), b)) }
        fn sum(a) -> f64 { Avx2Double(_mm256_add_pd(_mm512_castpd512_pd256(a), _mm512_extractf64x4_pd::<1>(a))).sum() }
    }
}

/// A vector of AVX-512 in which each lane of a factor holds two `bf16`. Its `mul_add` adds both their products.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Pairs(__m512);

features!(Pairs, with_pairs: "avx2" "fma" "f16c" "bmi1" "bmi2" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512bf16");

impl Vector for Pairs {
    type Lane = f32;
    const LEN: usize = Avx512::LEN;
    const REGISTERS: usize = Avx512::REGISTERS;
    const FMA: bool = true;

    #[inline(always)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the promise of `Vector`.
        unsafe { with_pairs(work) }
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the promise of `Vector`.
        Self(unsafe { Avx512::splat(value) }.0)
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, len: usize) -> Self {
        // SAFETY: the promise of `Vector`.
        Self(unsafe { Avx512::load_first(from, len) }.0)
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, len: usize) {
        // SAFETY: the promise of `Vector`.
        unsafe { Avx512(self.0).store_first(to, len) }
    }

    operations! {
        fn add(a, b) -> Self { Self(_mm512_add_ps(a, b)) }
        fn mul(a, b) -> Self { Self(_mm512_mul_ps(a, b)) }
        fn mul_add(a, b, c) -> Self {
            let pairs = std::mem::transmute::<__m512, __m512bh>;
            Self(_mm512_dpbf16_ps(c, pairs(a), pairs(b)))
        }
        fn min(a, b) -> Self { Self(_mm512_min_ps(a, b)) }
        fn max(a, b) -> Self { Self(_mm512_max_ps(a, b)) }
        fn with_nans_of(a, b) -> Self { Self(_mm512_mask_mov_ps(a, _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(b, b), b)) }
        fn sum(a) -> f32 { _mm512_reduce_add_ps(a) }
    }
}
