//! Turns packed integers into vectors of `f32`.

use super::{MOST_LANES, Vector};
use crate::simd::lane::widen;

/// It has the promises of a [`Vector`]. A pointer must be valid for one byte for each lane, and a scale or an offset has
/// one value in all lanes.
pub trait Unpack: Vector<Lane = f32> {
    /// An `f16` in every lane.
    #[inline(always)]
    unsafe fn splat_half(bits: u16) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::splat(widen(half::f16::from_bits(bits))) }
    }

    #[inline(always)]
    unsafe fn widen_bytes(from: *const i8) -> Self {
        // SAFETY: the caller's promise.
        unsafe { each(|n| from.add(n).read().into()) }
    }

    /// The low or the high four bits of each byte, times `scale`, plus `offset`.
    #[inline(always)]
    unsafe fn nibbles(from: *const u8, is_high: bool, scale: Self, offset: Self) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            Self::joined_bits((from, 4 * u32::from(is_high)), (from, 0), 0).mul_add(scale, offset)
        }
    }

    /// The same bits less `zero`, times `scale`.
    #[inline(always)]
    unsafe fn centred_nibbles(from: *const u8, is_high: bool, zero: f32, scale: Self) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::nibbles(from, is_high, scale, scale.mul(Self::splat(-zero))) }
    }

    /// Four bits of one byte, and above them the bits `mask` of another. Each byte is first shifted down so far.
    #[inline(always)]
    unsafe fn joined_bits(low: (*const u8, u32), high: (*const u8, u32), mask: i32) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let bits = |(from, shift): (*const u8, u32), n| i32::from(from.add(n).read()) >> shift;
            each(|n| bits(low, n) & 15 | (bits(high, n) & mask) << 4)
        }
    }

    /// Adds `term` in the lanes whose bit is set.
    #[inline(always)]
    fn add_where(self, bits: u32, term: Self) -> Self {
        // SAFETY: a value of the type proves that the CPU has the set.
        term.mul_add(unsafe { each(|n| (bits >> n & 1) as i32) }, self)
    }
}

/// # Safety
/// That of [`Vector`].
#[inline(always)]
unsafe fn each<S: Unpack>(lane: impl Fn(usize) -> i32) -> S {
    let mut lanes = [0.0; MOST_LANES];
    for (n, value) in lanes[..S::LEN].iter_mut().enumerate() {
        *value = lane(n) as f32;
    }
    // SAFETY: the caller's promise; no vector is longer than the array.
    unsafe { S::load(lanes.as_ptr()) }
}

impl Unpack for super::Baseline {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{Unpack, Vector};
    use crate::simd::{
        read,
        vector::{Avx2, Avx512},
    };
    use std::arch::x86_64::*;

    impl Unpack for Avx2 {
        #[inline(always)]
        unsafe fn splat_half(bits: u16) -> Self {
            // SAFETY: see the trait.
            Self(unsafe { _mm256_cvtph_ps(_mm_set1_epi16(bits as i16)) })
        }

        #[inline(always)]
        unsafe fn widen_bytes(from: *const i8) -> Self {
            // SAFETY: see the trait.
            Self(unsafe {
                _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(read(from.cast()))))
            })
        }

        #[inline(always)]
        unsafe fn joined_bits(low: (*const u8, u32), high: (*const u8, u32), mask: i32) -> Self {
            // SAFETY: see the trait.
            unsafe {
                let low = _mm256_srlv_epi32(eight(low.0), _mm256_set1_epi32(low.1 as i32));
                let high = _mm256_srlv_epi32(eight(high.0), _mm256_set1_epi32(high.1 as i32));
                let low = _mm256_and_si256(low, _mm256_set1_epi32(15));
                let high = _mm256_slli_epi32::<4>(_mm256_and_si256(high, _mm256_set1_epi32(mask)));
                Self(_mm256_cvtepi32_ps(_mm256_or_si256(low, high)))
            }
        }

        #[inline(always)]
        fn add_where(self, bits: u32, term: Self) -> Self {
            // SAFETY: a value of the type proves that the CPU has the set.
            unsafe {
                let shifts = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
                let signs =
                    _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_set1_epi32(bits as i32), shifts));
                Self(_mm256_blendv_ps(self.0, self.add(term).0, signs))
            }
        }
    }

    #[inline(always)]
    unsafe fn eight(from: *const u8) -> __m256i {
        // SAFETY: the promise of `Unpack`.
        unsafe { _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn sixteen(from: *const u8, shift: u32) -> __m512i {
        // SAFETY: the promise of `Unpack`.
        unsafe {
            _mm512_srlv_epi32(
                _mm512_cvtepu8_epi32(read(from.cast())),
                _mm512_set1_epi32(shift as i32),
            )
        }
    }

    impl Avx512 {
        /// All that four bits can be.
        #[inline(always)]
        unsafe fn counting() -> Self {
            // SAFETY: the promise of `Unpack`.
            unsafe { super::each(|n| n as i32) }
        }

        /// The lane that four bits of each byte name.
        #[inline(always)]
        unsafe fn looked_up(self, from: *const u8, is_high: bool) -> Self {
            // SAFETY: the promise of `Unpack`.
            unsafe {
                // Were they extended with zeros, the compiler would shift the bytes and extend them twice.
                let bytes = _mm512_cvtepi8_epi32(read(from.cast()));
                let lanes = if is_high {
                    _mm512_srli_epi32::<4>(bytes)
                } else {
                    bytes
                };
                Self(_mm512_permutexvar_ps(lanes, self.0))
            }
        }
    }

    impl Unpack for Avx512 {
        #[inline(always)]
        unsafe fn splat_half(bits: u16) -> Self {
            // SAFETY: see the trait.
            Self(unsafe { _mm512_cvtph_ps(_mm256_set1_epi16(bits as i16)) })
        }

        #[inline(always)]
        unsafe fn widen_bytes(from: *const i8) -> Self {
            // SAFETY: see the trait.
            Self(unsafe { _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(read(from.cast()))) })
        }

        #[inline(always)]
        unsafe fn nibbles(from: *const u8, is_high: bool, scale: Self, offset: Self) -> Self {
            // SAFETY: see the trait.
            unsafe {
                Self::counting()
                    .mul_add(scale, offset)
                    .looked_up(from, is_high)
            }
        }

        #[inline(always)]
        unsafe fn centred_nibbles(from: *const u8, is_high: bool, zero: f32, scale: Self) -> Self {
            // SAFETY: see the trait.
            unsafe {
                Self::counting()
                    .add(Self::splat(-zero))
                    .mul(scale)
                    .looked_up(from, is_high)
            }
        }

        #[inline(always)]
        unsafe fn joined_bits(low: (*const u8, u32), high: (*const u8, u32), mask: i32) -> Self {
            // SAFETY: see the trait.
            unsafe {
                let low = _mm512_and_si512(sixteen(low.0, low.1), _mm512_set1_epi32(15));
                let high = _mm512_and_si512(sixteen(high.0, high.1), _mm512_set1_epi32(mask));
                Self(_mm512_cvtepi32_ps(_mm512_or_si512(
                    low,
                    _mm512_slli_epi32::<4>(high),
                )))
            }
        }

        #[inline(always)]
        fn add_where(self, bits: u32, term: Self) -> Self {
            // SAFETY: a value of the type proves that the CPU has the set.
            Self(unsafe { _mm512_mask_add_ps(self.0, bits as __mmask16, self.0, term.0) })
        }
    }
}
