//! Tensors, their gradients, graphs, sparse matrices and files. Use them through the `indicial` crate.
#![warn(missing_docs)]

mod autograd;
mod capture;
mod complex;
mod device;
mod einsum;
mod element;
mod exchange;
mod fallible;
#[cfg(feature = "fft")]
mod fft;
mod files;
mod gpu;
mod graph;
#[cfg(any(feature = "fft", feature = "linalg"))]
mod host;
#[cfg(feature = "linalg")]
mod linalg;
#[allow(missing_docs)]
mod operand;
#[allow(missing_docs)]
mod ops;
mod print;
mod quantized;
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
pub use complex::Complex;
pub use device::Device;
pub use einsum::einsum;
pub use element::{
    Arithmetic, Bitwise, ComplexPart, Element, Field, Float, Inexact, Integer, Numeric, Position,
};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "dlpack")]
pub use exchange::DlPack;
pub use files::{Gguf, GgufValue, Npz, Safetensors};
pub use graph::{Graph, GraphOperand, GraphTensor};
pub use half::{bf16, f16};
pub use indicial_ir::{DType, ParseDTypeError, Quantization};
pub use indicial_runtime::trace::{Kernel, KernelKind, Trace, trace};
pub use layout::{Layout, Order};
#[cfg(feature = "linalg")]
pub use linalg::RightSide;
pub use ops::order::Side;
pub use quantized::Quantized;
pub use random::Rng;
pub use raw::track::no_grad;
pub use storage::release_cached_memory;
pub use tensor::{AnyTensor, ComplexAbs, Concat, Fill, Iter, Operand, Slice, Stack, Tensor};
