//! Tensors, their gradients, graphs, sparse matrices and files. Use them through the `indicial` crate.
#![warn(missing_docs)]

mod autograd;
mod capture;
mod device;
mod einsum;
mod element;
mod exchange;
mod fallible;
mod files;
mod graph;
#[allow(missing_docs)]
mod operand;
#[allow(missing_docs)]
mod ops;
mod print;
mod random;
#[allow(missing_docs)]
mod raw;
#[allow(missing_docs)]
mod site;
pub mod sparse;
mod tensor;

#[doc(hidden)]
pub mod private;

use indicial_runtime::{error, layout, storage};

pub use autograd::{Gradients, TensorRefs, gradcheck, hessian_vector_product, jacobian, recompute};
pub use capture::{Captured, Tensors};
pub use device::Device;
pub use einsum::einsum;
pub use element::{Element, Float, Integer, Numeric, Position};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "dlpack")]
pub use exchange::DlPack;
pub use files::{Npz, Safetensors};
pub use graph::{Graph, GraphOperand, GraphTensor};
pub use half::{bf16, f16};
pub use indicial_ir::{DType, ParseDTypeError};
pub use indicial_runtime::trace::{Kernel, KernelKind, Trace, trace};
pub use layout::{Layout, Order};
pub use ops::order::Side;
pub use random::Rng;
pub use raw::track::no_grad;
pub use storage::release_cached_memory;
pub use tensor::{AnyTensor, Concat, Fill, Operand, Slice, Stack, Tensor};
