//! Storage, tensors and the kernels that run on them. Use them through the `indicial` crate.
#![warn(missing_docs)]

mod any;
#[allow(missing_docs)]
mod autograd;
#[allow(missing_docs)]
mod cpu;
mod cuda;
mod device;
mod einsum;
mod element;
mod error;
mod exchange;
#[allow(missing_docs)]
mod execute;
mod fallible;
mod files;
mod graph;
mod layout;
mod memo;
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
mod storage;
mod tensor;
mod trace;

#[doc(hidden)]
pub mod private;

pub use any::AnyTensor;
pub use autograd::{Gradients, gradcheck, hessian_vector_product, jacobian, no_grad};
pub use device::{Captured, Device, Tensors};
pub use einsum::einsum;
pub use element::{Element, Float, Integer, Numeric, Position};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "dlpack")]
pub use exchange::DlPack;
pub use files::{Npz, Safetensors};
pub use graph::{Graph, GraphOperand, GraphTensor};
pub use half::{bf16, f16};
pub use indicial_ir::{DType, ParseDTypeError};
pub use layout::{Layout, Order};
pub use ops::order::Side;
pub use random::Rng;
pub use storage::release_cached_memory;
pub use tensor::{Concat, Fill, Operand, Slice, Stack, Tensor};
pub use trace::{Kernel, KernelKind, Trace, trace};
