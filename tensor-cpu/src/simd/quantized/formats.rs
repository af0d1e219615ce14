//! The layout of each format's block. Every product here is exact in `f32`.

use crate::simd::{array, lane::widen, read, vector::Target};
use indicial_ir::Quantization;

/// The elements that are decoded together. Every block is a whole number of groups.
pub const GROUP: usize = 32;

/// # Safety
/// Its functions need a valid block, and a CPU that has `S`.
pub trait Format {
    const OF: Quantization;
    const LEN: usize = Self::OF.block_len();
    const BYTES: usize = Self::OF.block_bytes();

    /// What all groups of a block share.
    type Scales<S: Target>: Copy;

    unsafe fn scales<S: Target>(block: *const u8) -> Self::Scales<S>;

    /// The vector that starts at element `at` of a group.
    unsafe fn vector<S: Target>(
        block: *const u8,
        scales: &Self::Scales<S>,
        group: usize,
        at: usize,
    ) -> S;
}

/// A format in which each group is small integers times one scale, plus one offset. It has the promises of [`Format`].
#[cfg(target_arch = "x86_64")]
pub trait Affine: Format {
    const HAS_OFFSETS: bool;

    /// The scales with which [`Format::vector`] gives the integers.
    unsafe fn unit<S: Target>() -> Self::Scales<S>;

    fn scale_and_offset<S: Target>(scales: &Self::Scales<S>, group: usize) -> [f32; 2];
}

#[cfg(target_arch = "x86_64")]
macro_rules! affine {
    ($($Centred:ty),*; $($Shifted:ty),*) => {
        $(impl Affine for $Centred {
            const HAS_OFFSETS: bool = false;

            #[inline(always)]
            unsafe fn unit<S: Target>() -> S {
                // SAFETY: see the trait.
                unsafe { S::splat(1.0) }
            }

            #[inline(always)]
            fn scale_and_offset<S: Target>(scale: &S, _: usize) -> [f32; 2] {
                // SAFETY: a vector is just its lanes.
                [unsafe { std::mem::transmute_copy(scale) }, 0.0]
            }
        })*
        $(impl Affine for $Shifted {
            const HAS_OFFSETS: bool = true;

            #[inline(always)]
            unsafe fn unit<S: Target>() -> [f32; 16] {
                array(|n| if n < 8 { 1.0 } else { 0.0 })
            }

            #[inline(always)]
            fn scale_and_offset<S: Target>(scales: &[f32; 16], group: usize) -> [f32; 2] {
                [scales[group % 8], scales[8 + group % 8]]
            }
        })*
    };
}

#[cfg(target_arch = "x86_64")]
affine!(Q8, Q4, Q5; Q4K, Q5K);

/// Evaluates an expression with `$F` as the [`Format`] of a [`Quantization`].
macro_rules! with_format {
    ($format:expr, $F:ident => $value:expr) => {
        with_format!(@ $format, $F, $value, Q8_0 Q8, Q4_0 Q4, Q5_0 Q5, Q4_K Q4K, Q5_K Q5K, Q6_K Q6K)
    };
    (@ $format:expr, $F:ident, $value:expr, $($Variant:ident $Type:ident),*) => {
        match $format {
            $(Quantization::$Variant => {
                type $F = formats::$Type;
                $value
            })*
            other => unreachable!("the list lacks {other}"),
        }
    };
}
pub(super) use with_format;

#[inline(always)]
unsafe fn half<S: Target>(from: *const u8) -> S {
    // SAFETY: the promise of `Format`.
    unsafe { S::splat_half(u16::from_le(read(from.cast()))) }
}

/// An `f16` scale, and 32 signed bytes.
pub struct Q8;

impl Format for Q8 {
    const OF: Quantization = Quantization::Q8_0;
    type Scales<S: Target> = S;

    #[inline(always)]
    unsafe fn scales<S: Target>(block: *const u8) -> S {
        // SAFETY: see the trait.
        unsafe { half(block) }
    }

    #[inline(always)]
    unsafe fn vector<S: Target>(block: *const u8, scale: &S, _: usize, at: usize) -> S {
        // SAFETY: see the trait.
        unsafe { S::widen_bytes(block.add(2 + at).cast()).mul(*scale) }
    }
}

/// An `f16` scale, and 16 bytes. Their low halves come first, and 8 stands for zero.
pub struct Q4;

impl Format for Q4 {
    const OF: Quantization = Quantization::Q4_0;
    type Scales<S: Target> = S;

    #[inline(always)]
    unsafe fn scales<S: Target>(block: *const u8) -> S {
        // SAFETY: see the trait.
        unsafe { half(block) }
    }

    #[inline(always)]
    unsafe fn vector<S: Target>(block: *const u8, scale: &S, _: usize, at: usize) -> S {
        // SAFETY: see the trait.
        unsafe { S::centred_nibbles(block.add(2 + at % 16), at >= 16, 8.0, *scale) }
    }
}

/// As [`Q4`], with the 32 fifth bits after the scale. 16 stands for zero.
pub struct Q5;

impl Format for Q5 {
    const OF: Quantization = Quantization::Q5_0;
    type Scales<S: Target> = S;

    #[inline(always)]
    unsafe fn scales<S: Target>(block: *const u8) -> S {
        // SAFETY: see the trait.
        unsafe { half(block) }
    }

    #[inline(always)]
    unsafe fn vector<S: Target>(block: *const u8, scale: &S, _: usize, at: usize) -> S {
        // SAFETY: see the trait.
        unsafe {
            let fifths = u16::from_le(read(block.add(2 + at / 16 * 2).cast())) >> (at % 16);
            S::centred_nibbles(block.add(6 + at % 16), at >= 16, 16.0, *scale)
                .add_where(fifths.into(), scale.mul(S::splat(16.0)))
        }
    }
}

/// Multiplies the first eight small integers by one factor, and the rest by another.
#[inline(always)]
unsafe fn scaled<S: Target>(integers: [i8; 16], [first, second]: [f32; 2]) -> [f32; 16] {
    let (factors, mut all): ([f32; 16], _) =
        (array(|n| if n < 8 { first } else { second }), [0.0; 16]);
    for at in (0..16).step_by(S::LEN) {
        // SAFETY: the promise of `Format`; each array has whole vectors.
        unsafe {
            let product =
                S::widen_bytes(integers.as_ptr().add(at)).mul(S::load(factors.as_ptr().add(at)));
            product.store(all.as_mut_ptr().add(at));
        }
    }
    all
}

#[inline(always)]
unsafe fn scalar(from: *const u8) -> f32 {
    // SAFETY: the promise of `Format`.
    widen(half::f16::from_bits(u16::from_le(unsafe {
        read(from.cast())
    })))
}

/// Two `f16`, by which the eight scales and the eight negated offsets are multiplied. Those have six bits each, in twelve
/// bytes. Then each pair of groups shares 32 bytes.
pub struct Q4K;

impl Format for Q4K {
    const OF: Quantization = Quantization::Q4_K;
    type Scales<S: Target> = [f32; 16];

    #[inline(always)]
    unsafe fn scales<S: Target>(block: *const u8) -> [f32; 16] {
        const SIX: u32 = 0x3f3f_3f3f;
        const FOUR: u32 = 0x0f0f_0f0f;
        // SAFETY: see the trait.
        unsafe {
            let [scales, offsets, rest] = read::<[u32; 3]>(block.add(4).cast()).map(u32::from_le);
            // The last four of each kind take their top two bits from the bytes of the first four.
            let eight = |first: u32, low: u32| {
                u128::from(first & SIX) | u128::from(low & FOUR | (first & !SIX) >> 2) << 32
            };
            let bytes = (eight(scales, rest) | eight(offsets, rest >> 4) << 64).to_le_bytes();
            scaled::<S>(
                read(bytes.as_ptr().cast()),
                [scalar(block), -scalar(block.add(2))],
            )
        }
    }

    #[inline(always)]
    unsafe fn vector<S: Target>(
        block: *const u8,
        scales: &[f32; 16],
        group: usize,
        at: usize,
    ) -> S {
        // SAFETY: see the trait.
        unsafe {
            let (scale, offset) = (S::splat(scales[group % 8]), S::splat(scales[8 + group % 8]));
            S::nibbles(
                block.add(16 + group / 2 * GROUP + at),
                group % 2 == 1,
                scale,
                offset,
            )
        }
    }
}

/// As [`Q4K`], with 32 bytes after the scales, in which each group has one bit.
pub struct Q5K;

impl Format for Q5K {
    const OF: Quantization = Quantization::Q5_K;
    type Scales<S: Target> = [f32; 16];

    #[inline(always)]
    unsafe fn scales<S: Target>(block: *const u8) -> [f32; 16] {
        // SAFETY: see the trait.
        unsafe { Q4K::scales::<S>(block) }
    }

    #[inline(always)]
    unsafe fn vector<S: Target>(
        block: *const u8,
        scales: &[f32; 16],
        group: usize,
        at: usize,
    ) -> S {
        // SAFETY: see the trait.
        unsafe {
            let low = (
                block.add(48 + group / 2 * GROUP + at),
                4 * (group as u32 % 2),
            );
            let integers = S::joined_bits(low, (block.add(16 + at), group as u32), 1);
            integers.mul_add(S::splat(scales[group % 8]), S::splat(scales[8 + group % 8]))
        }
    }
}

/// 128 bytes of low four bits, 64 of high two bits, 16 signed scales, and the `f16` that multiplies those. Each half of
/// the block has half of the bits, and 32 stands for zero.
pub struct Q6K;

impl Format for Q6K {
    const OF: Quantization = Quantization::Q6_K;
    /// Joining the bits of whole halves takes the fewest instructions, so the integers come with the scales.
    type Scales<S: Target> = ([f32; 16], [[[i8; 64]; 2]; 2]);

    #[inline(always)]
    unsafe fn scales<S: Target>(block: *const u8) -> Self::Scales<S> {
        let mut integers = [[[0; 64]; 2]; 2];
        // SAFETY: see the trait.
        unsafe {
            for (half, [first, second]) in integers.iter_mut().enumerate() {
                let low: [u8; 64] = read(block.add(64 * half).cast());
                let high: [u8; 32] = read(block.add(128 + 32 * half).cast());
                for n in 0..32 {
                    let joined = |low: u8, high: u8| (low & 0x0f | high & 0x30) as i8 - 32;
                    first[n] = joined(low[n], high[n] << 4);
                    first[n + 32] = joined(low[n + 32], high[n] << 2);
                    second[n] = joined(low[n] >> 4, high[n]);
                    second[n + 32] = joined(low[n + 32] >> 4, high[n] >> 2);
                }
            }
            (
                scaled::<S>(read(block.add(192).cast()), [scalar(block.add(208)); 2]),
                integers,
            )
        }
    }

    #[inline(always)]
    unsafe fn vector<S: Target>(
        _: *const u8,
        (scales, integers): &Self::Scales<S>,
        group: usize,
        at: usize,
    ) -> S {
        let element = group * GROUP + at;
        // SAFETY: see the trait.
        unsafe {
            S::widen_bytes(integers.as_ptr().cast::<i8>().add(element))
                .mul(S::splat(scales[element / 16 % 16]))
        }
    }
}
