//! Copies a block of an operand into panels, whatever its strides, windows or element type.

use super::geometry::Geometry;
use crate::{
    DType,
    cpu::{
        Isa,
        blocks::Block,
        simd::{
            DEPTH,
            isa::{Target, vectorised, with_target},
            lane::{Lane, convert},
            prefetch,
        },
    },
};
use half::{bf16, f16};

/// One operand within one block. Its element at `(line, k)` lies at `lines[line] + depth[k]`, where a
/// line is a row or a column.
pub struct Reader {
    origin: *const u8,
    dtype: DType,
    isa: Isa,
    lines: Vec<isize>,
    pub depth: Vec<isize>,
}

/// Evaluates an expression with `$T` as the type of a floating-point operand.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $value:expr) => {
        match $dtype {
            DType::F32 => {
                type $T = f32;
                $value
            }
            DType::F64 => {
                type $T = f64;
                $value
            }
            DType::F16 => {
                type $T = f16;
                $value
            }
            DType::BF16 => {
                type $T = bf16;
                $value
            }
            other => unreachable!("a packed operand holds floats, not {other}"),
        }
    };
}

fn are_adjacent(offsets: &[isize]) -> bool {
    offsets.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

impl Reader {
    pub fn new(geometry: &Geometry, operand: usize, block: &Block) -> Self {
        let axes = if geometry.is_column(operand) { &geometry.columns } else { &geometry.rows };
        let mut lines = Vec::new();
        geometry.offsets(operand, axes, 0..geometry.len(axes, block), &mut lines);
        Self {
            origin: geometry.origin(operand, block),
            dtype: geometry.operands[operand].dtype,
            isa: geometry.isa,
            lines,
            depth: vec![],
        }
    }

    /// Writes each of `lines` as a run over the depth, `pitch` apart.
    ///
    /// # Safety
    /// The operand must be alive, and `out` valid for all the runs.
    pub unsafe fn pack_rows<C: Lane>(&self, lines: std::ops::Range<usize>, out: *mut C, pitch: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.gather(&self.lines[lines], &Runs::of(&self.depth), out, pitch) };
    }

    /// Writes the element at `outer[a] + inner[b]` to `out[a * pitch + b]`.
    ///
    /// # Safety
    /// All those elements must be valid.
    unsafe fn gather<C: Lane>(&self, outer: &[isize], inner: &Runs, out: *mut C, pitch: usize) {
        // SAFETY: the caller's promise.
        with_float!(self.dtype, T => with_target!(self.isa, S => unsafe {
            vectorised!(<S as Target>::Modest, _ => gather::<T, C>(self.origin.cast(), outer, inner, out, pitch))
        }));
    }

    /// Writes panels of `width` lines each, in which the lines are adjacent. The last is padded with zeros.
    ///
    /// # Safety
    /// The operand must be alive, and `out` valid for all the panels.
    pub unsafe fn pack_columns(&self, out: *mut f32, width: usize) {
        // A few steps of depth at a time, so that a row-major operand is read in long runs.
        let is_wide = self.lines.len() > 4 * width && are_adjacent(&self.lines);
        let (group, depth) = (if is_wide { 16 } else { DEPTH }, self.depth.len());
        let panels: Vec<_> = self.lines.chunks(width).map(Runs::of).collect();
        // SAFETY: the caller's promise.
        unsafe {
            if !self.lines.len().is_multiple_of(width) {
                out.add((panels.len() - 1) * width * depth).write_bytes(0, width * depth);
            }
            for (step, steps) in self.depth.chunks(group).enumerate() {
                for (panel, lines) in panels.iter().enumerate() {
                    self.gather(steps, lines, out.add((panel * depth + step * group) * width), width);
                }
            }
        }
    }
}

/// Offsets, and the stretches in which they have one small stride, as along the rows of an image.
struct Runs<'a> {
    offsets: &'a [isize],
    stride: isize,
    /// Where each stretch ends.
    ends: smallvec::SmallVec<[usize; 6]>,
}

impl<'a> Runs<'a> {
    fn of(offsets: &'a [isize]) -> Self {
        let strides = || offsets.windows(2).map(|pair| pair[1] - pair[0]);
        let stride = if strides().take(2).any(|stride| stride == 2) { 2 } else { 1 };
        let breaks = strides().enumerate().filter(|&(_, step)| step != stride).map(|(at, _)| at + 1);
        // Stretches too short for a vector are not worth listing.
        let is_ragged = 4 * breaks.clone().count() > offsets.len();
        Self {
            offsets,
            stride,
            ends: if is_ragged { Default::default() } else { breaks.chain([offsets.len()]).collect() },
        }
    }
}

/// Copies `len` elements that are `STRIDE` apart from each of `outer`, in groups of `GROUP` or more. Fixed groups
/// compile to vector moves; a call to copy so few bytes would cost more.
#[inline(always)]
unsafe fn copy<T: Lane, C: Lane, const GROUP: usize, const STRIDE: usize>(
    from: *const T,
    outer: &[isize],
    len: usize,
    out: *mut C,
    pitch: usize,
) {
    // Each run is too short for the hardware to see it coming.
    const ROWS_AHEAD: usize = 2;
    // SAFETY: the promise of `gather`. The last group overlaps the one before.
    unsafe {
        let group = |from: *const T, out: *mut C, at: usize| {
            let mut values = [C::default(); GROUP];
            for (n, value) in values.iter_mut().enumerate() {
                *value = convert(from.add((at + n) * STRIDE).read());
            }
            out.add(at).cast::<[C; GROUP]>().write_unaligned(values);
        };
        for (a, &offset) in outer.iter().enumerate() {
            let (line, out) = (from.wrapping_offset(offset), out.add(a * pitch));
            group(line, out, 0);
            if len > 2 * GROUP {
                let later = from.wrapping_offset(*outer.get(a + ROWS_AHEAD).unwrap_or(&offset));
                for at in (GROUP..len - GROUP).step_by(GROUP) {
                    prefetch(later.wrapping_add(at * STRIDE));
                    group(line, out, at);
                }
            }
            group(line, out, len - GROUP);
        }
    }
}

/// See [`Reader::gather`].
#[inline(always)]
unsafe fn gather<T: Lane, C: Lane>(from: *const T, outer: &[isize], runs: &Runs, out: *mut C, pitch: usize) {
    let (inner, mut start) = (runs.offsets, 0);
    // SAFETY: the caller's promise.
    unsafe {
        for &end in &runs.ends {
            let (from, len, out) = (from.wrapping_offset(inner[start]), end - start, out.add(start));
            match (runs.stride, len) {
                (1, 8..) => copy::<T, C, 8, 1>(from, outer, len, out, pitch),
                (1, 4..) => copy::<T, C, 4, 1>(from, outer, len, out, pitch),
                (1, _) => copy::<T, C, 1, 1>(from, outer, len, out, pitch),
                (_, 4..) => copy::<T, C, 4, 2>(from, outer, len, out, pitch),
                _ => copy::<T, C, 1, 2>(from, outer, len, out, pitch),
            }
            start = end;
        }
        if start > 0 {
            return;
        }
        // Squares of four transpose in registers.
        let squares = if are_adjacent(outer) { (outer.len() / 4 * 4, inner.len() / 4 * 4) } else { (0, 0) };
        for b in (0..squares.1).step_by(4) {
            let lines = [0, 1, 2, 3].map(|n| from.offset(outer[0] + inner[b + n]));
            // The lines that come next are as far on again.
            let ahead = 4 * (inner[b + 1] - inner[b]);
            for a in (0..squares.0).step_by(4) {
                prefetch(lines[a / 4 % 4].wrapping_offset(ahead).wrapping_add(a));
                let square = lines.map(|line| line.add(a).cast::<[T; 4]>().read_unaligned());
                for n in 0..4 {
                    out.add((a + n) * pitch + b)
                        .cast::<[C; 4]>()
                        .write_unaligned(square.map(|line| convert(line[n])));
                }
            }
        }
        for (a, offset) in outer.iter().enumerate() {
            for (b, other) in inner.iter().enumerate().skip(if a < squares.0 { squares.1 } else { 0 }) {
                out.add(a * pitch + b).write(convert(from.offset(offset + other).read()));
            }
        }
    }
}
