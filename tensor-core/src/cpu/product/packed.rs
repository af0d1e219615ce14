//! Register tiles over packed panels. Panels are packed straight from the operands, whatever their
//! strides, windows or element type.

use super::{Method, geometry::Geometry};
use crate::{
    DType,
    cpu::{
        blocks::Block,
        simd::{
            DEPTH, ROW_PITCH, Tiler,
            lane::{Lane, convert},
            prefetch,
        },
        threads::LINE,
    },
};
use half::{bf16, f16};
use smallvec::SmallVec;

/// The rows packed at a time, which stay in the second-level cache. A multiple of every tile's rows.
const ROW_GROUP: usize = 120;

pub struct Packed {
    pub tiler: Tiler,
    /// The operations in one step.
    pub cost: usize,
}

impl Packed {
    fn panel_len(geometry: &Geometry, operand: usize, rows: usize, columns: usize) -> usize {
        if geometry.is_column(operand) { DEPTH * columns } else { ROW_PITCH * rows.min(ROW_GROUP) }
    }
}

impl Method for Packed {
    fn tile(&self) -> (usize, usize) {
        (self.tiler.rows, self.tiler.columns)
    }

    fn limits(&self) -> (usize, usize) {
        (1024, 512)
    }

    fn work(&self, steps: usize) -> usize {
        steps.saturating_mul(self.cost) / 2
    }

    fn scratch_bytes(&self, geometry: &Geometry, rows: usize, columns: usize) -> usize {
        (0..geometry.operands.len())
            .map(|operand| size_of::<f32>() * Self::panel_len(geometry, operand, rows, columns))
            .sum()
    }

    unsafe fn compute(
        &self,
        geometry: &Geometry,
        block: &Block,
        out: *mut u8,
        pitch: usize,
        scratch: *mut u8,
    ) {
        let Tiler { rows: tile_rows, columns: tile_columns, run } = self.tiler;
        let (rows, columns) = (geometry.len(&geometry.rows, block), geometry.len(&geometry.columns, block));
        let mut free = scratch.cast::<f32>();
        let reader = |operand| {
            let len = Self::panel_len(
                geometry,
                operand,
                rows.next_multiple_of(tile_rows),
                columns.next_multiple_of(tile_columns),
            );
            free = free.wrapping_add(len);
            (Reader::new(geometry, operand, block), free.wrapping_sub(len))
        };
        let mut readers: SmallVec<[_; 2]> = (0..geometry.operands.len()).map(reader).collect();
        let mut panels: SmallVec<[*const f32; 8]> = SmallVec::from_elem(std::ptr::null(), readers.len());

        let total = geometry.volume(&geometry.depth);
        let step = total.div_ceil(total.div_ceil(DEPTH));
        // SAFETY: the promise of `Method`. Panels and `out` are padded to whole tiles.
        unsafe {
            for first in (0..total).step_by(step) {
                let depth = step.min(total - first);
                for (operand, (reader, buffer)) in readers.iter_mut().enumerate() {
                    geometry.offsets(operand, &geometry.depth, first..first + depth, &mut reader.depth);
                    if geometry.is_column(operand) {
                        reader.pack_columns(*buffer, tile_columns);
                    }
                }
                for top in (0..rows).step_by(ROW_GROUP) {
                    let height = ROW_GROUP.min(rows - top);
                    for (_, (reader, buffer)) in
                        readers.iter().enumerate().filter(|&(n, _)| !geometry.is_column(n))
                    {
                        reader.pack_rows(top..top + height, *buffer, ROW_PITCH);
                        buffer
                            .add(height * ROW_PITCH)
                            .write_bytes(0, (height.next_multiple_of(tile_rows) - height) * ROW_PITCH);
                    }
                    for column in (0..columns).step_by(tile_columns) {
                        for row in (0..height).step_by(tile_rows) {
                            // The next panel of columns has left the near caches; each tile fetches its share.
                            for (_, (_, buffer)) in
                                readers.iter().enumerate().filter(|&(n, _)| geometry.is_column(n))
                            {
                                let (next, share) = (
                                    buffer.wrapping_add((column + tile_columns) * depth),
                                    tile_columns * DEPTH / ROW_GROUP + 1,
                                );
                                (row * share..(row + tile_rows) * share)
                                    .step_by(LINE / size_of::<f32>())
                                    .for_each(|at| prefetch(next.wrapping_add(at)));
                            }
                            for (operand, (panel, (_, buffer))) in panels.iter_mut().zip(&readers).enumerate()
                            {
                                *panel = buffer.add(if geometry.is_column(operand) {
                                    column * depth
                                } else {
                                    row * ROW_PITCH
                                });
                            }
                            run(
                                panels.as_ptr(),
                                depth,
                                out.cast::<f32>().add((top + row) * pitch + column),
                                pitch,
                                first == 0,
                            );
                        }
                    }
                }
            }
        }
    }
}

/// One operand within one block. Its element at `(line, k)` lies at `lines[line] + depth[k]`, where a
/// line is a row or a column.
pub struct Reader {
    origin: *const u8,
    dtype: DType,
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
        with_float!(self.dtype, T => unsafe { gather::<T, C>(self.origin.cast(), &self.lines[lines], &self.depth, out, pitch) });
    }

    /// Writes panels of `width` lines each, in which the lines are adjacent. The last is padded with zeros.
    ///
    /// # Safety
    /// The operand must be alive, and `out` valid for all the panels.
    unsafe fn pack_columns(&self, out: *mut f32, width: usize) {
        // A few steps of depth at a time, so that a row-major operand is read in long runs.
        let group = if are_adjacent(&self.depth) { DEPTH } else { 16 };
        let (depth, padded) = (self.depth.len(), self.lines.len().next_multiple_of(width));
        // SAFETY: the caller's promise.
        with_float!(self.dtype, T => unsafe {
            if padded > self.lines.len() {
                out.add((padded - width) * depth).write_bytes(0, width * depth);
            }
            for (step, steps) in self.depth.chunks(group).enumerate() {
                for (panel, lines) in self.lines.chunks(width).enumerate() {
                    gather::<T, f32>(self.origin.cast(), steps, lines, out.add((panel * depth + step * group) * width), width);
                }
            }
        });
    }
}

/// Writes `from[outer[a] + inner[b]]` to `out[a * pitch + b]`.
///
/// # Safety
/// All those elements must be valid.
unsafe fn gather<T: Lane, C: Lane>(
    from: *const T,
    outer: &[isize],
    inner: &[isize],
    out: *mut C,
    pitch: usize,
) {
    const GROUP: usize = 8;
    // Each run is too short for the hardware to see it coming.
    const ROWS_AHEAD: usize = 2;
    // SAFETY: the caller's promise.
    unsafe {
        if are_adjacent(inner) {
            let whole = inner.len() - inner.len() % GROUP;
            for (a, offset) in outer.iter().enumerate() {
                let (from, out) = (from.offset(offset + inner[0]), out.add(a * pitch));
                if let Some(later) = outer.get(a + ROWS_AHEAD).filter(|_| inner.len() > 4 * GROUP) {
                    (0..inner.len())
                        .step_by(LINE / size_of::<T>())
                        .for_each(|b| prefetch(from.offset(later - offset).add(b)));
                }
                // Fixed groups compile to vector moves; a call to copy so few bytes would cost more.
                for b in (0..whole).step_by(GROUP) {
                    out.add(b)
                        .cast::<[C; GROUP]>()
                        .write_unaligned(from.add(b).cast::<[T; GROUP]>().read_unaligned().map(convert));
                }
                (whole..inner.len()).for_each(|b| out.add(b).write(convert(from.add(b).read())));
            }
            return;
        }
        // Squares of four transpose in registers.
        let squares = if are_adjacent(outer) { (outer.len() / 4 * 4, inner.len() / 4 * 4) } else { (0, 0) };
        for b in (0..squares.1).step_by(4) {
            let lines = [0, 1, 2, 3].map(|n| from.offset(outer[0] + inner[b + n]));
            for a in (0..squares.0).step_by(4) {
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
