//! Products with a quantised right factor, on integers. It rounds the left factor, so the user must have allowed that.

use super::{blocked::Method, geometry::Geometry, matrix::Matrix, pack::Reader};
use crate::{
    blocks::Block,
    simd::quantized::{
        Encoded,
        integers::{self, COLUMNS, DEPTH, Packer, Panel, Row, TILE_ROWS},
    },
};
use indicial_ir::Quantization;
use indicial_runtime::launch::Location;

/// The rows that are widened at a time, before they are rounded.
const ROW_GROUP: usize = 16;

pub struct Rounded {
    format: Quantization,
    pack: Packer,
    /// Between the quantised columns.
    stride: isize,
    /// For columns that start or end inside a block, which a number of the caller's may decide.
    exact: Matrix<f32>,
}

impl Rounded {
    pub fn new(geometry: &mut Geometry) -> Option<Self> {
        let format = geometry.operands[1].dtype.quantization()?;
        let suits = geometry.settings.isa.has_integer_products()
            && geometry.even_stride(1, &geometry.depth) == Some(1);
        Some(Self {
            format,
            pack: integers::packer(format).filter(|_| suits)?,
            stride: geometry.even_stride(1, &geometry.columns)?,
            exact: Matrix::new(geometry)?,
        })
    }
}

impl Method for Rounded {
    fn tile(&self) -> (usize, usize) {
        (TILE_ROWS, COLUMNS)
    }

    fn limits(&self) -> (usize, usize) {
        (288, 512)
    }

    fn work(&self, steps: usize) -> usize {
        steps / 2
    }

    fn scratch_bytes(&self, geometry: &Geometry, rows: usize, columns: usize) -> usize {
        let own =
            size_of::<Panel>() + rows * size_of::<Row>() + size_of::<[[f32; DEPTH]; ROW_GROUP]>();
        own.max(self.exact.scratch_bytes(geometry, rows, columns))
    }

    unsafe fn compute(
        &self,
        geometry: &Geometry,
        block: &Block,
        origins: &[Location],
        out: *mut u8,
        pitch: usize,
        scratch: *mut u8,
    ) {
        let (right, total) = (
            Encoded::new(self.format, origins[1], geometry.settings.isa),
            geometry.volume(&geometry.depth),
        );
        if !right.has_whole_blocks(total, self.stride) {
            // SAFETY: the caller's promise.
            return unsafe {
                self.exact
                    .compute(geometry, block, origins, out, pitch, scratch)
            };
        }
        let [height, width] =
            [&geometry.rows, &geometry.columns].map(|axes| geometry.len(axes, block));
        let step = total
            .div_ceil(total.div_ceil(DEPTH))
            .next_multiple_of(self.format.block_len());
        let mut reader = Reader::new(geometry, 0, block, origins);
        // SAFETY: the promise of `Method`, and `new` has seen the instructions. The scratch memory starts a cache line, and
        // holds these three parts.
        unsafe {
            let (panel, rest) = (
                &mut *scratch.cast::<Panel>(),
                scratch.add(size_of::<Panel>()).cast::<Row>(),
            );
            let (rows, wide) = (
                std::slice::from_raw_parts_mut(rest, height),
                rest.add(height).cast::<f32>(),
            );
            for first in (0..total).step_by(step) {
                let depth = step.min(total - first);
                geometry.offsets(0, &geometry.depth, first..first + depth, &mut reader.depth);
                for (top, rows) in (0..).step_by(ROW_GROUP).zip(rows.chunks_mut(ROW_GROUP)) {
                    reader.pack_rows(top..top + rows.len(), wide, DEPTH);
                    for (number, row) in rows.iter_mut().enumerate() {
                        row.round(std::slice::from_raw_parts(wide.add(number * DEPTH), depth));
                    }
                }
                for left in (0..width).step_by(COLUMNS) {
                    let corner = right.offset(left as isize * self.stride + first as isize);
                    (self.pack)(panel, corner, COLUMNS.min(width - left), self.stride, depth);
                    panel.multiply(rows, out.cast::<f32>().add(left), pitch, first > 0);
                }
            }
        }
    }
}
