//! Matrix products by register tiles. A factor is read where it lies if its layout suits the tiles, and else packed.

use super::{
    blocked::{Batch, Method},
    geometry::Geometry,
    pack::Reader,
};
use crate::{
    blocks::Block,
    simd::{Isa, Matmul, Real, TILE_ROWS, pairs},
};
use indicial_ir::DType;
use indicial_runtime::launch::Location;
use std::{marker::PhantomData, sync::LazyLock};

/// The depth summed before it is added to the result.
const DEPTH: usize = 384;
/// A factor whose steps along the depth are no longer than this is as good as packed.
const DENSE_STRIDE: usize = 128;
/// With no more rows than this, packing the right factor would cost as much as the product. It is then read
/// a few of its rows at a time, as long as adding up so many parts is accurate.
const FEW_ROWS: usize = 3 * TILE_ROWS;
const FEW_ROWS_DEPTH: (usize, usize) = (16, 16_384);
/// The rows of the left factor that are packed at a time.
const ROW_GROUP: usize = 48;
/// About the most elements of a block of the result.
const BLOCK: usize = 144 << 10;

/// The bytes of the right factor that stay in the second-level cache, beside all that passes through it.
static CACHED: LazyLock<usize> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    let kibibytes = (std::arch::x86_64::__cpuid(0x8000_0006).ecx >> 16) as usize;
    #[cfg(not(target_arch = "x86_64"))]
    let kibibytes = 1024usize;
    kibibytes.clamp(512, 2048) * 1024 * 3 / 8
});

pub struct Matrix<T> {
    /// The strides of the factors that are not packed.
    left: Option<[isize; 2]>,
    right: Option<isize>,
    width: usize,
    step: usize,
    columns: usize,
    /// If both factors are `bf16`, and the CPU has an instruction that multiplies pairs of those.
    pairs: Option<Pairs>,
    lane: PhantomData<fn() -> T>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pairs {
    /// The pairs lie in both factors, and the geometry counts each as one `f32`.
    Adjacent,
    Packed,
}

impl<T: Real> Matrix<T> {
    /// What it chooses by is the same for all blocks, so they do not affect the result.
    pub fn new(geometry: &mut Geometry) -> Option<Self> {
        let width = Matmul::<T>::panel_width(geometry.settings.isa)?;
        let has_pairs = T::DTYPE == DType::F32
            && geometry.settings.isa.has_pairs()
            && geometry.operands.iter().all(|it| it.dtype == DType::BF16);
        let pairs = has_pairs.then(|| match geometry.join_pairs() {
            true => Pairs::Adjacent,
            false => Pairs::Packed,
        });
        let strides = |operand: usize, lines| {
            let is_own = geometry.operands[operand].dtype == T::DTYPE;
            geometry
                .even_stride(operand, lines)
                .zip(geometry.even_stride(operand, &geometry.depth))
                .filter(|_| is_own)
        };
        let is_dense = |deep: isize| deep.unsigned_abs() <= geometry.settings.scaled(DENSE_STRIDE);
        let depth = geometry.volume(&geometry.depth);
        let has_few_rows = geometry.volume(&geometry.rows) <= geometry.settings.scaled(FEW_ROWS)
            && depth <= FEW_ROWS_DEPTH.1;
        let left = strides(0, &geometry.rows)
            .filter(|&(_, deep)| is_dense(deep))
            .map(Into::into);
        let right = strides(1, &geometry.columns).and_then(|(across, deep)| {
            (across == 1 && (is_dense(deep) || has_few_rows)).then_some(deep)
        });
        let step = match right {
            Some(deep) if !is_dense(deep) => FEW_ROWS_DEPTH.0,
            _ => depth
                .div_ceil(depth.div_ceil(geometry.settings.scaled(DEPTH)))
                .next_multiple_of(16),
        };
        let columns = (*CACHED / size_of::<T>() / step / width * width)
            .min(2048)
            .min(geometry.volume(&geometry.columns).next_multiple_of(width));
        Some(Self {
            left,
            right,
            width,
            step,
            columns,
            pairs,
            lane: PhantomData,
        })
    }

    /// # Safety
    /// That of [`Matmul::run`].
    unsafe fn run(&self, product: &Matmul<T>, isa: Isa) {
        // SAFETY: the caller's promise. With pairs, `T` is `f32`.
        unsafe {
            match self.pairs {
                Some(_) => (*std::ptr::from_ref(product).cast::<Matmul>()).run_on_pairs(),
                None => product.run(isa),
            }
        }
    }

    /// # Safety
    /// That of [`Matmul::run`], for a product whose left factor has just been packed.
    unsafe fn run_packed(&self, mut product: Matmul<T>, isa: Isa) {
        // SAFETY: the caller's promise. The right factor has its pairs already.
        unsafe {
            if self.pairs == Some(Pairs::Packed) {
                let rows = product.left.cast_mut().cast();
                pairs::join_columns(isa, rows, self.row_pitch(), product.rows, product.depth);
                product.depth = product.depth.div_ceil(2);
            }
            self.run(&product, isa);
        }
    }

    /// The excess keeps packed rows in different cache sets.
    fn row_pitch(&self) -> usize {
        self.step + 16
    }
}

impl<T: Real> Method for Matrix<T> {
    fn tile(&self) -> (usize, usize) {
        (TILE_ROWS, self.width)
    }

    fn limits(&self) -> (usize, usize) {
        ((BLOCK / self.columns).max(2 * ROW_GROUP), self.columns)
    }

    fn work(&self, steps: usize) -> usize {
        steps / 2
    }

    fn scratch_bytes(&self, _: &Geometry, _: usize, columns: usize) -> usize {
        (ROW_GROUP * self.row_pitch()
            + if self.right.is_none() {
                self.step * columns
            } else {
                0
            })
            * size_of::<T>()
    }

    unsafe fn compute_batch(
        &self,
        geometry: &Geometry,
        batch: Batch,
        origins: &[Location],
        out: *mut u8,
        pitch: usize,
    ) -> bool {
        let depth = geometry.volume(&geometry.depth);
        let (Some(left_strides), Some(deep), true) = (self.left, self.right, depth <= self.step)
        else {
            return false;
        };
        let mut product = Matmul::<T> {
            left: origins[0].pointer().cast(),
            right: origins[1].pointer().cast(),
            out: out.cast(),
            rows: geometry.volume(&geometry.rows),
            columns: geometry.volume(&geometry.columns),
            depth,
            left_strides,
            right_strides: [deep, self.width as isize],
            pitch: pitch as isize,
            adds: false,
        };
        let [left, right] = [0, 1].map(|operand| geometry.operands[operand].strides[batch.axis]);
        for _ in 0..batch.len {
            // SAFETY: the promise of `Method`.
            unsafe { self.run(&product, geometry.settings.isa) };
            product.left = product.left.wrapping_offset(left);
            product.right = product.right.wrapping_offset(right);
            product.out = product.out.wrapping_offset(batch.out_stride);
        }
        true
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
        let [left, right] =
            [0, 1].map(|operand| origins[operand].pointer().cast::<T>().cast_const());
        let (packed_rows, panels) = (
            scratch.cast::<T>(),
            scratch
                .cast::<T>()
                .wrapping_add(ROW_GROUP * self.row_pitch()),
        );
        for first in (0..total).step_by(self.step) {
            let (depth, width) = (self.step.min(total - first), self.width as isize);
            for (operand, _) in [self.left.is_none(), self.right.is_none()]
                .into_iter()
                .enumerate()
                .filter(|it| it.1)
            {
                let reader = readers[operand]
                    .get_or_insert_with(|| Reader::new(geometry, operand, block, origins));
                geometry.offsets(
                    operand,
                    &geometry.depth,
                    first..first + depth,
                    &mut reader.depth,
                );
            }
            let mut product = Matmul {
                left: packed_rows,
                right: panels,
                out: out.cast(),
                rows,
                columns,
                depth,
                left_strides: [self.row_pitch() as isize, 1],
                right_strides: [width, width * depth as isize],
                pitch: pitch as isize,
                adds: first > 0,
            };
            if let Some(deep) = self.right {
                (product.right, product.right_strides) =
                    (right.wrapping_offset(first as isize * deep), [deep, width]);
            }
            if let Some(strides) = self.left {
                (product.left, product.left_strides) =
                    (left.wrapping_offset(first as isize * strides[1]), strides);
            }
            // SAFETY: the promise of `Method`; the scratch memory holds a group of rows and whole panels.
            unsafe {
                if let Some(reader) = &readers[1] {
                    reader.pack_columns(panels, self.width);
                    if self.pairs == Some(Pairs::Packed) {
                        (0..columns.div_ceil(self.width)).for_each(|panel| {
                            pairs::join_rows(
                                geometry.settings.isa,
                                panels.add(panel * depth * self.width).cast(),
                                self.width,
                                depth,
                            )
                        });
                    }
                }
                let Some(reader) = &readers[0] else {
                    self.run(&product, geometry.settings.isa);
                    continue;
                };
                for top in (0..rows).step_by(ROW_GROUP) {
                    let rows = ROW_GROUP.min(rows - top);
                    reader.pack_rows(top..top + rows, packed_rows, self.row_pitch());
                    self.run_packed(
                        Matmul {
                            rows,
                            out: product.out.add(top * pitch),
                            ..product
                        },
                        geometry.settings.isa,
                    );
                }
            }
        }
    }
}
