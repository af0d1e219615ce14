//! Products with very few rows, such as each step of token decoding. Packing the large operand would
//! cost as much as the product, so it is read where it lies.

use super::{blocked::Method, geometry::Geometry, pack::Reader};
use crate::{
    blocks::Block,
    settings::Settings,
    simd::{Matvec, matvec, quantized::Encoded},
};
use indicial_ir::{DType, Quantization};
use indicial_runtime::launch::Location;

const MOST_ROWS: usize = 4;
/// The depth summed before it is added to the result, when each column is one run and when each row is.
const DEPTH_BY_COLUMNS: usize = 4096;
const DEPTH_BY_ROWS: usize = 256;

pub struct Direct {
    /// The large operand's strides along the depth and the columns.
    strides: (isize, isize),
    /// The stride of the small operand's rows, if each is a run of `f32`.
    plain_rows: Option<isize>,
    rows: usize,
    format: Option<Quantization>,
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
        let most_rows = match dtype.quantization() {
            Some(_) if strides.0 != 1 => 0,
            None if strides.1 == 1 && dtype == DType::F32 => 1,
            _ => MOST_ROWS,
        };
        let suits = rows <= most_rows && dtype.compute() == DType::F32;
        (suits && (strides.0 == 1 || strides.1 == 1)).then_some(Self {
            strides,
            plain_rows: geometry.even_stride(0, &geometry.rows).filter(|_| {
                geometry.operands[0].dtype == DType::F32
                    && geometry.even_stride(0, &geometry.depth) == Some(1)
            }),
            rows,
            format: dtype.quantization(),
            settings: geometry.settings,
        })
    }

    fn depth_step(&self) -> usize {
        let step = self.settings.scaled(match self.strides {
            (_, 1) => DEPTH_BY_ROWS,
            _ => DEPTH_BY_COLUMNS,
        });
        step.next_multiple_of(self.format.map_or(1, Quantization::block_len))
    }

    /// [`matvec`] for a quantised matrix. `spare` has room for a column, which is needed if one starts or ends inside a block.
    unsafe fn decode(&self, task: Matvec<f32>, matrix: Encoded, spare: *mut f32) {
        let Matvec {
            vector,
            depth,
            width,
            strides,
            out,
            ..
        } = task;
        // SAFETY: the promise of `matvec`.
        unsafe {
            if matrix.has_whole_blocks(depth, strides.1) {
                return matrix.dots(vector, depth, strides.1, width, out);
            }
            for column in 0..width {
                matrix.runs(&[column as isize * strides.1], depth, spare, 0);
                let one = Matvec {
                    matrix: spare,
                    width: 1,
                    strides: (1, 0),
                    out: out.add(column),
                    ..task
                };
                matvec(one, self.settings.isa);
            }
        }
    }
}

impl Method for Direct {
    fn tile(&self) -> (usize, usize) {
        (1, 16)
    }

    fn limits(&self) -> (usize, usize) {
        // Further rows should find the block's part of the matrix in cache.
        let columns = if self.strides.1 == 1 { 4096 } else { 1024 };
        (
            MOST_ROWS,
            if self.rows == 1 { columns } else { columns / 8 },
        )
    }

    fn work(&self, steps: usize) -> usize {
        // A step waits for memory, and each thread brings more bandwidth.
        steps.saturating_mul(3)
    }

    fn scratch_bytes(&self, _: &Geometry, rows: usize, columns: usize) -> usize {
        ((rows + 1) * self.depth_step() + columns) * size_of::<f32>()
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
        let (rows, width) = (
            geometry.len(&geometry.rows, block),
            geometry.len(&geometry.columns, block),
        );
        let (total, step) = (geometry.volume(&geometry.depth), self.depth_step());
        let (mut reader, vectors) = (None, scratch.cast::<f32>());
        // SAFETY: the promise of `Method`; the scratch memory holds the rows' vectors, a spare one and a partial result.
        unsafe {
            let (spare, partial) = (vectors.add(rows * step), vectors.add((rows + 1) * step));
            for first in (0..total).step_by(step) {
                let depth = step.min(total - first);
                if let Some(stride) = self.plain_rows {
                    let start = origins[0].pointer().cast::<f32>().add(first);
                    (0..rows).for_each(|row| {
                        start
                            .offset(row as isize * stride)
                            .copy_to(vectors.add(row * step), depth)
                    });
                } else {
                    let reader =
                        reader.get_or_insert_with(|| Reader::new(geometry, 0, block, origins));
                    geometry.offsets(0, &geometry.depth, first..first + depth, &mut reader.depth);
                    reader.pack_rows(0..rows, vectors, step);
                }
                for row in 0..rows {
                    let result = out.cast::<f32>().add(row * pitch);
                    let out = if first == 0 { result } else { partial };
                    out.write_bytes(0, width);
                    let (vector, strides) = (vectors.add(row * step), self.strides);
                    let skipped = first as isize * strides.0;
                    macro_rules! task {
                        ($T:ty) => {
                            Matvec {
                                vector,
                                matrix: origins[1].pointer().cast::<$T>().wrapping_offset(skipped),
                                depth,
                                width,
                                strides,
                                out,
                            }
                        };
                    }
                    let isa = self.settings.isa;
                    match (geometry.operands[1].dtype, self.format) {
                        (_, Some(format)) => self.decode(
                            task!(f32),
                            Encoded::new(format, origins[1], isa).offset(skipped),
                            spare,
                        ),
                        (DType::F16, _) => matvec(task!(half::f16), isa),
                        (DType::BF16, _) => matvec(task!(half::bf16), isa),
                        _ => matvec(task!(f32), isa),
                    }
                    if first > 0 {
                        (0..width).for_each(|n| *result.add(n) += *partial.add(n));
                    }
                }
            }
        }
    }
}
