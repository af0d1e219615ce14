//! Products by the `matrixmultiply` crate, on a CPU with no fused multiply-add.

use super::{blocked::Method, geometry::Geometry, pack::Reader};
use crate::{blocks::Block, simd::lane::Lane};
use indicial_ir::Scalar;
use indicial_runtime::launch::Location;

const DEPTH: usize = 256;

type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

pub struct Portable<T> {
    gemm: Gemm<T>,
}

impl Portable<f32> {
    pub fn new() -> Self {
        Self {
            gemm: matrixmultiply::sgemm,
        }
    }
}

impl Portable<f64> {
    pub fn new() -> Self {
        Self {
            gemm: matrixmultiply::dgemm,
        }
    }
}

impl<T: Lane> Method for Portable<T> {
    fn tile(&self) -> (usize, usize) {
        (1, 8)
    }

    fn limits(&self) -> (usize, usize) {
        (512, 512)
    }

    fn work(&self, steps: usize) -> usize {
        steps
    }

    fn scratch_bytes(&self, _: &Geometry, rows: usize, columns: usize) -> usize {
        (rows + columns) * DEPTH * size_of::<T>()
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
        let (rows, columns) = (
            geometry.len(&geometry.rows, block),
            geometry.len(&geometry.columns, block),
        );
        let (total, mut readers) = (geometry.volume(&geometry.depth), [None, None]);
        // SAFETY: the promise of `Method`; the scratch memory holds a copy of each operand's lines.
        unsafe {
            for first in (0..total).step_by(DEPTH) {
                let depth = DEPTH.min(total - first);
                // An operand, with its strides along its lines and the depth. It is copied only if it has none.
                let mut matrix = |operand: usize, axes: &[usize], lines: usize, copy: *mut T| {
                    let strides = geometry
                        .even_stride(operand, axes)
                        .zip(geometry.even_stride(operand, &geometry.depth));
                    if let Some((across, deep)) =
                        strides.filter(|_| geometry.operands[operand].dtype == T::DTYPE)
                    {
                        return (
                            origins[operand]
                                .pointer()
                                .cast::<T>()
                                .offset(first as isize * deep)
                                .cast_const(),
                            across,
                            deep,
                        );
                    }
                    let reader = readers[operand]
                        .get_or_insert_with(|| Reader::new(geometry, operand, block, origins));
                    geometry.offsets(
                        operand,
                        &geometry.depth,
                        first..first + depth,
                        &mut reader.depth,
                    );
                    reader.pack_rows(0..lines, copy, DEPTH);
                    (copy.cast_const(), DEPTH as isize, 1)
                };
                let a = matrix(0, &geometry.rows, rows, scratch.cast());
                let b = matrix(
                    1,
                    &geometry.columns,
                    columns,
                    scratch.cast::<T>().add(rows * DEPTH),
                );
                let (one, carried) = (T::of(Scalar::Int(1)), T::of(Scalar::Bool(first > 0)));
                (self.gemm)(
                    rows,
                    depth,
                    columns,
                    one,
                    a.0,
                    a.1,
                    a.2,
                    b.0,
                    b.2,
                    b.1,
                    carried,
                    out.cast(),
                    pitch as isize,
                    1,
                );
            }
        }
    }
}
