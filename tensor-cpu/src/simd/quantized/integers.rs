//! Multiplies quantised columns as the integers that they are, by rows that are rounded to 16 bits. An instruction does
//! twice as many such products as of `f32`.
//!
//! Every unsafe function here needs a CPU that [has those](crate::simd::Isa::has_integer_products). Element `n` of a
//! group shares a word with element `n + 16`.

use super::{
    Encoded,
    formats::{self, Affine, GROUP},
};
use crate::simd::{
    array, prefetch,
    vector::{Avx512, Target, Vector, Vnni},
};
use indicial_ir::Quantization;
use std::arch::x86_64::*;

/// The most groups along the depth of a panel, which then stays in the first-level cache.
const GROUPS: usize = 8;
pub const DEPTH: usize = GROUPS * GROUP;
pub const COLUMNS: usize = PARTS * LANES;
/// A tile keeps its integer sums and its totals in registers.
pub const TILE_ROWS: usize = 3;
const PARTS: usize = 4;
const LANES: usize = GROUP / 2;

/// A stretch of a row. Any bits are valid, as for a [`Panel`].
#[repr(C, align(64))]
pub struct Row {
    words: [[i32; LANES]; GROUPS],
    scales: [f32; GROUPS],
    /// Of each group, for the offsets.
    sums: [f32; GROUPS],
}

/// The same stretch of some columns.
#[repr(C, align(64))]
pub struct Panel {
    words: [[[i32; COLUMNS]; LANES]; GROUPS],
    scales: [[f32; COLUMNS]; GROUPS],
    offsets: [[f32; COLUMNS]; GROUPS],
    groups: usize,
    columns: usize,
    has_offsets: u8,
}

/// Fills a panel with so many columns, a stride apart, and so many elements of each.
///
/// # Safety
/// Those must be whole blocks of the tensor, and fit.
pub type Packer = unsafe fn(&mut Panel, Encoded, usize, isize, usize);

/// `None` for a format whose groups have several scales.
pub fn packer(format: Quantization) -> Option<Packer> {
    Some(match format {
        Quantization::Q8_0 => pack::<formats::Q8>,
        Quantization::Q4_0 => pack::<formats::Q4>,
        Quantization::Q5_0 => pack::<formats::Q5>,
        Quantization::Q4_K => pack::<formats::Q4K>,
        Quantization::Q5_K => pack::<formats::Q5K>,
        _ => return None,
    })
}

/// Rounds the two halves of a group, and joins them.
#[inline(always)]
unsafe fn words([low, high]: [Avx512; 2]) -> __m512i {
    // SAFETY: see the module.
    unsafe {
        let high = _mm512_slli_epi32::<16>(_mm512_cvtps_epi32(high.0));
        _mm512_mask_blend_epi16(0xAAAA_AAAA, _mm512_cvtps_epi32(low.0), high)
    }
}

unsafe fn pack<F: Affine>(
    panel: &mut Panel,
    first: Encoded,
    columns: usize,
    stride: isize,
    depth: usize,
) {
    (panel.groups, panel.columns, panel.has_offsets) =
        (depth / GROUP, columns, F::HAS_OFFSETS.into());
    let pitch = stride / F::LEN as isize * F::BYTES as isize;
    // SAFETY: the promise of `Packer`. Past the last column, that one is read again.
    unsafe {
        Vnni::enter(
            #[inline(always)]
            || {
                let unit = F::unit::<Avx512>();
                for left in (0..columns).step_by(LANES) {
                    for number in 0..depth / F::LEN {
                        let start = first.block::<F>().0.add(number * F::BYTES);
                        let blocks: [_; LANES] =
                            array(|n| start.offset((left + n).min(columns - 1) as isize * pitch));
                        let groups = number * F::LEN / GROUP..(number + 1) * F::LEN / GROUP;
                        for (n, &block) in blocks.iter().enumerate() {
                            let next = block.wrapping_offset(COLUMNS as isize * pitch);
                            (0..F::BYTES)
                                .step_by(64)
                                .for_each(|at| prefetch(next.wrapping_add(at)));
                            let scales = F::scales::<Avx512>(block);
                            for (own, group) in groups.clone().enumerate() {
                                [
                                    panel.scales[group][left + n],
                                    panel.offsets[group][left + n],
                                ] = F::scale_and_offset(&scales, own);
                            }
                        }
                        for (own, group) in groups.enumerate() {
                            let out = panel.words[group].as_flattened_mut()[left..].as_mut_ptr();
                            Avx512::transpose(
                                #[inline(always)]
                                |n| {
                                    let halves = [
                                        F::vector(blocks[n], &unit, own, 0),
                                        F::vector(blocks[n], &unit, own, LANES),
                                    ];
                                    Avx512(_mm512_castsi512_ps(words(halves)))
                                },
                                out.cast(),
                                COLUMNS as isize,
                            );
                        }
                    }
                }
            },
        );
    }
}

impl Row {
    /// Each group's largest magnitude becomes the largest integer. A group that is not finite gets such a scale.
    ///
    /// # Safety
    /// See the module.
    pub unsafe fn round(&mut self, values: &[f32]) {
        /// Its reciprocal is still finite when it is scaled.
        const LEAST: f32 = 1e-33;
        // SAFETY: see the module. Each chunk is two vectors.
        unsafe {
            Vnni::enter(
                #[inline(always)]
                || {
                    for (group, values) in values.chunks_exact(GROUP).enumerate() {
                        let [low, high] = [
                            Avx512::load(values.as_ptr()),
                            Avx512::load(values[LANES..].as_ptr()),
                        ];
                        // As integers, magnitudes are in order, and NaN is the largest.
                        let magnitudes = _mm512_max_epi32(
                            _mm512_castps_si512(_mm512_abs_ps(low.0)),
                            _mm512_castps_si512(_mm512_abs_ps(high.0)),
                        );
                        let most = f32::from_bits(
                            (_mm512_reduce_max_epi32(magnitudes) as u32).max(LEAST.to_bits()),
                        );
                        let factor = Avx512::splat(f32::from(i16::MAX) / most);
                        _mm512_store_epi32(
                            self.words[group].as_mut_ptr(),
                            words([low.mul(factor), high.mul(factor)]),
                        );
                        self.scales[group] = most * f32::from(i16::MAX).recip();
                        self.sums[group] = low.add(high).sum();
                    }
                },
            );
        }
    }
}

impl Panel {
    /// Writes its product with each row to a row of `out`, or adds it.
    ///
    /// # Safety
    /// See the module. `out` must be valid for the columns of those rows, which are `pitch` apart.
    pub unsafe fn multiply(&self, rows: &[Row], out: *mut f32, pitch: usize, adds: bool) {
        type Tile = unsafe fn(&Panel, &[Row], *mut f32, usize, bool);
        macro_rules! tiles {
            ($($rows:literal)*) => { [$([Self::tile::<$rows, 2>, Self::tile::<$rows, PARTS>]),*] };
        }
        let tiles: [[Tile; 2]; TILE_ROWS] = tiles!(1 2 3);
        for (number, rows) in rows.chunks(TILE_ROWS).enumerate() {
            let tile = tiles[rows.len() - 1][usize::from(self.columns > 2 * LANES)];
            // SAFETY: the caller's promise.
            unsafe { tile(self, rows, out.add(number * TILE_ROWS * pitch), pitch, adds) };
        }
    }

    #[expect(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    unsafe fn tile<const ROWS: usize, const WIDE: usize>(
        &self,
        rows: &[Row],
        out: *mut f32,
        pitch: usize,
        adds: bool,
    ) {
        let rows = rows
            .first_chunk::<ROWS>()
            .expect("the tile was chosen for them");
        // SAFETY: the promise of `multiply`; only the lanes of its columns are touched in `out`.
        unsafe {
            Vnni::enter(
                #[inline(always)]
                || {
                    let mut totals = [[Avx512::splat(0.0); WIDE]; ROWS];
                    for group in 0..self.groups.min(GROUPS) {
                        let mut sums = [[_mm512_setzero_si512(); WIDE]; ROWS];
                        for word in 0..LANES {
                            let columns = self.words[group][word].as_ptr();
                            let parts: [_; WIDE] = array(
                                #[inline(always)]
                                |part| _mm512_load_epi32(columns.add(part * LANES)),
                            );
                            for row in 0..ROWS {
                                let pair = _mm512_set1_epi32(rows[row].words[group][word]);
                                for part in 0..WIDE {
                                    sums[row][part] =
                                        add_products(sums[row][part], parts[part], pair);
                                }
                            }
                        }
                        for part in 0..WIDE {
                            let scales = Avx512::load(self.scales[group][part * LANES..].as_ptr());
                            for row in 0..ROWS {
                                let sum = Avx512(_mm512_cvtepi32_ps(sums[row][part])).mul(scales);
                                totals[row][part] = sum.mul_add(
                                    Avx512::splat(rows[row].scales[group]),
                                    totals[row][part],
                                );
                            }
                        }
                    }
                    for row in 0..ROWS {
                        for part in 0..WIDE.min(self.columns.div_ceil(LANES)) {
                            let (left, mut total) = (part * LANES, totals[row][part]);
                            let (at, len) =
                                (out.add(row * pitch + left), LANES.min(self.columns - left));
                            for group in 0..self.groups * usize::from(self.has_offsets) {
                                let offsets = Avx512::load(self.offsets[group][left..].as_ptr());
                                total =
                                    offsets.mul_add(Avx512::splat(rows[row].sums[group]), total);
                            }
                            if adds {
                                total = total.add(Avx512::load_first(at, len));
                            }
                            total.store_first(at, len);
                        }
                    }
                },
            );
        }
    }
}

/// A group's 32 products of 8 and 16 bits cannot overflow.
#[inline(always)]
unsafe fn add_products(sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: see the module. The compiler would split the form that wraps into two instructions.
    unsafe { _mm512_dpwssds_epi32(sums, a, b) }
}
