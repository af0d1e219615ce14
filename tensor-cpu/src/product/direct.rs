//! Products with very few rows, such as each step of token decoding. Packing the large operand would
//! cost as much as the product, so it is read where it lies.

use super::{blocked::Method, geometry::Geometry, pack::Reader};
use crate::{
    blocks::Block,
    settings::Settings,
    simd::{Matvec, matvec},
};
use indicial_ir::DType;

const MOST_ROWS: usize = 4;
/// The depth summed before it is added to the result, when each column is one run and when each row is.
const DEPTH_BY_COLUMNS: usize = 4096;
const DEPTH_BY_ROWS: usize = 256;

pub struct Direct {
    /// The large operand's strides along the depth and the columns.
    strides: (isize, isize),
    rows: usize,
    settings: Settings,
}

impl Direct {
    pub fn new(geometry: &Geometry) -> Option<Self> {
        let strides = (
            geometry.even_stride(1, &geometry.depth)?,
            geometry.even_stride(1, &geometry.columns)?,
        );
        let (rows, dtype) = (geometry.volume(&geometry.rows), geometry.operands[1].dtype);
        // Tiles read adjacent columns of `f32` in place too, and only once for all rows.
        let most_rows = if strides.1 == 1 && dtype == DType::F32 {
            1
        } else {
            MOST_ROWS
        };
        let suits = rows <= most_rows && dtype.compute() == DType::F32;
        (suits && (strides.0 == 1 || strides.1 == 1)).then_some(Self {
            strides,
            rows,
            settings: geometry.settings,
        })
    }

    fn depth_step(&self) -> usize {
        self.settings.scaled(if self.strides.1 == 1 {
            DEPTH_BY_ROWS
        } else {
            DEPTH_BY_COLUMNS
        })
    }
}

impl Method for Direct {
    fn tile(&self) -> (usize, usize) {
        (1, 16)
    }

    fn limits(&self) -> (usize, usize) {
        // Further rows should find the block's part of the matrix in cache.
        let columns = if self.strides.1 == 1 { 4096 } else { 512 };
        (
            MOST_ROWS,
            if self.rows == 1 { columns } else { columns / 8 },
        )
    }

    fn work(&self, steps: usize) -> usize {
        steps
    }

    fn scratch_bytes(&self, _: &Geometry, rows: usize, columns: usize) -> usize {
        (rows * self.depth_step() + columns) * size_of::<f32>()
    }

    unsafe fn compute(
        &self,
        geometry: &Geometry,
        block: &Block,
        origins: &[*const u8],
        out: *mut u8,
        pitch: usize,
        scratch: *mut u8,
    ) {
        let (rows, width) = (
            geometry.len(&geometry.rows, block),
            geometry.len(&geometry.columns, block),
        );
        let (total, step) = (geometry.volume(&geometry.depth), self.depth_step());
        let (mut reader, vectors) = (
            Reader::new(geometry, 0, block, origins),
            scratch.cast::<f32>(),
        );
        // SAFETY: the promise of `Method`; the scratch memory holds the rows' vectors and one partial result.
        unsafe {
            let partial = vectors.add(rows * step);
            for first in (0..total).step_by(step) {
                let depth = step.min(total - first);
                geometry.offsets(0, &geometry.depth, first..first + depth, &mut reader.depth);
                reader.pack_rows(0..rows, vectors, step);
                for row in 0..rows {
                    let result = out.cast::<f32>().add(row * pitch);
                    let out = if first == 0 { result } else { partial };
                    out.write_bytes(0, width);
                    let (matrix, vector, strides) =
                        (origins[1], vectors.add(row * step), self.strides);
                    macro_rules! run {
                        ($T:ty) => {
                            matvec(
                                Matvec {
                                    vector,
                                    matrix: matrix.cast::<$T>().offset(first as isize * strides.0),
                                    depth,
                                    width,
                                    strides,
                                    out,
                                },
                                self.settings.isa,
                            )
                        };
                    }
                    match geometry.operands[1].dtype {
                        DType::F16 => run!(half::f16),
                        DType::BF16 => run!(half::bf16),
                        _ => run!(f32),
                    }
                    if first > 0 {
                        (0..width).for_each(|n| *result.add(n) += *partial.add(n));
                    }
                }
            }
        }
    }
}
