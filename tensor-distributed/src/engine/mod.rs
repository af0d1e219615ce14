//! Moves arrays between ranks: those of the CPU through MPI, and those of a GPU through NCCL.

mod library;
mod nccl;
mod processes;

pub use nccl::{Nccl, gpu_behind};
pub use processes::Processes;

use indicial::{DType, Layout, Result};
use indicial_runtime::Array;

/// How [`World::all_reduce`](crate::World::all_reduce) combines the ranks' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum. Integers wrap.
    Sum,
    /// Their mean, for floats.
    Mean,
    /// The least. Whether a NaN wins is left to MPI or NCCL.
    Min,
    /// The greatest. Whether a NaN wins is left to MPI or NCCL.
    Max,
}

/// The element types that both engines reduce in the same way.
#[derive(Clone, Copy)]
enum WireType {
    F32,
    F64,
    I32,
    I64,
}

impl WireType {
    fn of(array: &Array) -> Self {
        match array.dtype() {
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            DType::I32 => Self::I32,
            DType::I64 => Self::I64,
            other => unreachable!("{other} is widened or refused before a reduction"),
        }
    }
}

/// The type in which elements are reduced, if they can be. Halves would round at each addition, and some releases of
/// Open MPI saturate sums of bytes.
pub fn reduced_as(dtype: DType) -> Option<DType> {
    match dtype {
        DType::F32 | DType::F16 | DType::BF16 => Some(DType::F32),
        DType::I32 | DType::I8 | DType::U8 | DType::I16 | DType::U16 => Some(DType::I32),
        DType::U32 => Some(DType::I64),
        DType::F64 | DType::I64 => Some(dtype),
        _ => None,
    }
}

/// Its methods are called only inside `World::together`, so every rank calls the same ones, on arrays of the same
/// sizes and type. Results are row-major, and have their values after [`finish`](Self::finish).
pub trait Engine {
    /// The root's array.
    fn broadcast(&self, array: &Array, root: usize) -> Result<Array>;

    /// Takes a type that [`reduced_as`] gives. Every rank gets the same bits.
    fn all_reduce(&self, array: Array, reduction: Reduction) -> Result<Array>;

    /// Every rank's elements, one rank after another.
    fn all_gather(&self, array: &Array) -> Result<Array>;

    /// Makes the device's later work wait for the exchanges so far.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// The engine of a job with one rank.
pub struct Alone;

impl Engine for Alone {
    fn broadcast(&self, array: &Array, _: usize) -> Result<Array> {
        array.row_major()
    }

    fn all_reduce(&self, array: Array, _: Reduction) -> Result<Array> {
        array.row_major()
    }

    fn all_gather(&self, array: &Array) -> Result<Array> {
        array.row_major()
    }
}

/// A view of a row-major array's elements from `start` on, under these sizes.
pub fn segment(array: &Array, start: usize, sizes: &[usize]) -> Result<Array> {
    let strides = Layout::row_major(sizes)?;
    let offset = array.layout().offset() + start;
    array.arranged(Layout::new(sizes, strides.strides(), offset)?)
}
