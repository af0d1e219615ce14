//! Copies a block of an operand into panels, whatever its strides, windows or element type.

use super::geometry::Geometry;
use crate::{
    blocks::Block,
    simd::Isa,
    simd::{
        isa::{vectorised, with_target},
        lane::{Lane, convert},
        prefetch,
        quantized::Encoded,
        read,
        vector::{Target, Vector},
    },
};
use half::{bf16, f16};
use indicial_ir::DType;
use indicial_runtime::launch::Location;
use std::mem::MaybeUninit;

/// How far ahead memory is asked for, since each run is too short for the hardware to see it coming.
const BYTES_AHEAD: usize = 4096;

/// One operand within one block. Its element at `(line, k)` lies at `lines[line] + depth[k]`, where a
/// line is a row or a column.
pub struct Reader {
    origin: Location,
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

/// Floats that start a cache line.
#[repr(C, align(64))]
struct Line<const LEN: usize>([f32; LEN]);

fn are_adjacent(offsets: &[isize]) -> bool {
    offsets.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

impl Reader {
    pub fn new(geometry: &Geometry, operand: usize, block: &Block, origins: &[Location]) -> Self {
        let (axes, mut lines) = (geometry.lines(operand), Vec::new());
        geometry.offsets(operand, axes, 0..geometry.len(axes, block), &mut lines);
        Self {
            origin: origins[operand],
            dtype: geometry.operands[operand].dtype,
            isa: geometry.settings.isa,
            lines,
            depth: vec![],
        }
    }

    /// A matrix of floats, with the offsets of its lines and of its depth.
    pub fn of_scratch<T: Lane>(start: *mut T, isa: Isa, [lines, depth]: [Vec<isize>; 2]) -> Self {
        Self {
            origin: Location {
                handle: start.cast(),
                offset: 0,
            },
            dtype: T::DTYPE,
            isa,
            lines,
            depth,
        }
    }

    /// Writes each of `lines` as a run over the depth, `pitch` apart.
    ///
    /// # Safety
    /// The operand must be alive, and `out` valid for all the runs.
    pub unsafe fn pack_rows<C: Lane>(
        &self,
        lines: std::ops::Range<usize>,
        out: *mut C,
        pitch: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.gather(&self.lines[lines], &Runs::of(&self.depth), out, pitch) };
    }

    /// Writes the element at `outer[a] + inner[b]` to `out[a * pitch + b]`.
    ///
    /// # Safety
    /// All those elements must be valid.
    unsafe fn gather<C: Lane>(&self, outer: &[isize], inner: &Runs, out: *mut C, pitch: usize) {
        if let Some(format) = self.dtype.quantization() {
            assert_eq!(C::DTYPE, DType::F32, "that is what blocks are read as");
            let from = Encoded::new(format, self.origin, self.isa);
            // SAFETY: the caller's promise.
            return unsafe { self.decode(from, outer, inner.offsets, out.cast(), pitch) };
        }
        // SAFETY: the caller's promise.
        with_float!(self.dtype, T => with_target!(self.isa, S => unsafe {
            vectorised!(S, gather::<S, T, C>(self.origin.pointer().cast(), outer, inner, out, pitch))
        }));
    }

    /// [`Self::gather`] for a quantised operand, which is quick to read only along its blocks.
    unsafe fn decode(
        &self,
        from: Encoded,
        outer: &[isize],
        inner: &[isize],
        out: *mut f32,
        pitch: usize,
    ) {
        const LINES: usize = 16;
        const LEN: usize = 256;
        // SAFETY: the promise of `gather`. Each piece is written before it is read.
        unsafe {
            if !are_adjacent(outer) || outer.len() == 1 {
                let mut done = 0;
                for run in inner.chunk_by(|a, b| a + 1 == *b) {
                    from.offset(run[0])
                        .runs(outer, run.len(), out.add(done), pitch);
                    done += run.len();
                }
                return;
            }
            let mut piece = MaybeUninit::<[Line<LEN>; LINES]>::uninit();
            let plain = Self::of_scratch(
                piece.as_mut_ptr().cast::<f32>(),
                self.isa,
                Default::default(),
            );
            let across: [isize; LEN] = std::array::from_fn(|n| n as isize);
            let down: [isize; LINES] = std::array::from_fn(|n| (n * LEN) as isize);
            for (b, lines) in inner.chunks(LINES).enumerate() {
                for (a, run) in outer.chunks(LEN).enumerate() {
                    from.offset(run[0])
                        .runs(lines, run.len(), plain.origin.handle.cast(), LEN);
                    let out = out.add(a * LEN * pitch + b * LINES);
                    plain.gather(
                        &across[..run.len()],
                        &Runs::of(&down[..lines.len()]),
                        out,
                        pitch,
                    );
                }
            }
        }
    }

    /// Writes panels of `width` lines each, in which the lines are adjacent. The last is padded with zeros.
    ///
    /// # Safety
    /// The operand must be alive, and `out` valid for all the panels.
    pub unsafe fn pack_columns<C: Lane>(&self, out: *mut C, width: usize) {
        let (depth, count) = (self.depth.len(), self.lines.len());
        // SAFETY: the caller's promise.
        unsafe {
            let whole = if C::DTYPE == DType::F32
                && self.dtype.quantization().is_none()
                && are_adjacent(&self.lines)
            {
                count / width
            } else {
                0
            };
            if whole > 0 {
                with_float!(self.dtype, T => with_target!(self.isa, S => self.deal::<S, T>(whole, out.cast(), width)));
            }
            for (panel, lines) in self.lines.chunks(width).enumerate().skip(whole) {
                let out = out.add(panel * depth * width);
                if lines.len() < width {
                    out.write_bytes(0, width * depth);
                }
                self.gather(&self.depth, &Runs::of(lines), out, width);
            }
        }
    }

    /// Fills whole panels from adjacent lines, which it reads in long runs. A panel's width is a multiple of a vector's.
    unsafe fn deal<S: Target, T: Lane>(&self, panels: usize, out: *mut f32, width: usize) {
        let (from, depth) = (
            self.origin
                .pointer()
                .cast::<T>()
                .wrapping_offset(self.lines[0]),
            &self.depth[..],
        );
        let steps_ahead = BYTES_AHEAD.div_ceil(panels * width * size_of::<T>());
        let ahead = depth
            .get(1)
            .map_or(0, |second| steps_ahead as isize * (second - depth[0]));
        // SAFETY: the promise of `pack_columns`.
        unsafe {
            vectorised!(
                S,
                for (k, &offset) in depth.iter().enumerate() {
                    for panel in 0..panels {
                        let (from, out) = (
                            from.wrapping_offset(offset).add(panel * width),
                            out.add((panel * depth.len() + k) * width),
                        );
                        for at in (0..width).step_by(S::LEN) {
                            prefetch(from.wrapping_offset(ahead).wrapping_add(at));
                            S::widen(from.add(at)).store(out.add(at));
                        }
                    }
                }
            );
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
        let stride = if strides().take(2).any(|stride| stride == 2) {
            2
        } else {
            1
        };
        let breaks = strides()
            .enumerate()
            .filter(|&(_, step)| step != stride)
            .map(|(at, _)| at + 1);
        // Stretches too short for a vector are not worth listing.
        let is_ragged = 4 * breaks.clone().count() > offsets.len();
        Self {
            offsets,
            stride,
            ends: if is_ragged {
                Default::default()
            } else {
                breaks.chain([offsets.len()]).collect()
            },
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
    let ahead = outer.get(1).map_or(0, |second| {
        (BYTES_AHEAD / (len * size_of::<T>()) + 1) as isize * (second - outer[0])
    });
    // SAFETY: the promise of `gather`. The last group overlaps the one before.
    unsafe {
        let group = |from: *const T, out: *mut C, at: usize| {
            let mut values = [C::default(); GROUP];
            for (n, value) in values.iter_mut().enumerate() {
                *value = convert(read(from.add((at + n) * STRIDE)));
            }
            out.add(at).cast::<[C; GROUP]>().write_unaligned(values);
        };
        for (a, &offset) in outer.iter().enumerate() {
            let (line, out) = (from.wrapping_offset(offset), out.add(a * pitch));
            let mut at = 0;
            while at < len - GROUP {
                prefetch(line.wrapping_offset(ahead).wrapping_add(at * STRIDE));
                group(line, out, at);
                at += GROUP;
            }
            prefetch(line.wrapping_offset(ahead).wrapping_add((len - 1) * STRIDE));
            group(line, out, len - GROUP);
        }
    }
}

/// See [`Reader::gather`].
#[inline(always)]
unsafe fn gather<S: Target, T: Lane, C: Lane>(
    from: *const T,
    outer: &[isize],
    runs: &Runs,
    out: *mut C,
    pitch: usize,
) {
    let (inner, mut start) = (runs.offsets, 0);
    // SAFETY: the caller's promise.
    unsafe {
        for &end in &runs.ends {
            let (from, len, out) = (
                from.wrapping_offset(inner[start]),
                end - start,
                out.add(start),
            );
            match (runs.stride, len) {
                (1, 16..) => copy::<T, C, 16, 1>(from, outer, len, out, pitch),
                (1, 8..) => copy::<T, C, 8, 1>(from, outer, len, out, pitch),
                (1, 4..) => copy::<T, C, 4, 1>(from, outer, len, out, pitch),
                (1, _) => copy::<T, C, 1, 1>(from, outer, len, out, pitch),
                (_, 8..) => copy::<T, C, 8, 2>(from, outer, len, out, pitch),
                (_, 4..) => copy::<T, C, 4, 2>(from, outer, len, out, pitch),
                _ => copy::<T, C, 1, 2>(from, outer, len, out, pitch),
            }
            start = end;
        }
        if start > 0 {
            return;
        }
        let mut out = out;
        for run in outer.chunk_by(|a, b| a + 1 == *b) {
            let (from, len) = (from.wrapping_offset(run[0]), run.len());
            match len.min(inner.len()) * usize::from(C::DTYPE == DType::F32) {
                side if side >= S::LEN => transpose::<S, T>(from, len, inner, out.cast(), pitch),
                side if side >= S::Modest::LEN => {
                    transpose::<S::Modest, T>(from, len, inner, out.cast(), pitch)
                }
                _ => (0..len).for_each(|a| {
                    for (b, &other) in inner.iter().enumerate() {
                        out.add(a * pitch + b)
                            .write(convert(read(from.wrapping_offset(other).add(a))));
                    }
                }),
            }
            out = out.wrapping_add(len * pitch);
        }
    }
}

/// Writes `from[lines[b] + a]` to `out[a * pitch + b]`, for `a` below `len`. Both sides span at least a vector.
#[inline(always)]
unsafe fn transpose<S: Target, T: Lane>(
    from: *const T,
    len: usize,
    lines: &[isize],
    out: *mut f32,
    pitch: usize,
) {
    // The last square overlaps the one before.
    let starts = |len: usize| (0..len).step_by(S::LEN).map(move |at| at.min(len - S::LEN));
    for b in starts(lines.len()) {
        let lines = &lines[b..b + S::LEN];
        // The lines that come next are as far on again.
        let ahead = S::LEN as isize * (lines[1] - lines[0]);
        for a in starts(len) {
            // SAFETY: the promise of `gather`; the square lies within both ranges.
            unsafe {
                S::transpose(
                    #[inline(always)]
                    |n| {
                        let line = from.wrapping_offset(lines[n]).wrapping_add(a);
                        prefetch(line.wrapping_offset(ahead));
                        S::widen(line)
                    },
                    out.add(a * pitch + b),
                    pitch as isize,
                );
            }
        }
    }
}
