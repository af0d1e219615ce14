//! Storage, tensors and the kernels that run on them. Use them through the `indicial` crate.
#![warn(missing_docs)]

#[allow(missing_docs)]
mod cpu;
mod element;
mod error;
mod files;
mod layout;
#[allow(missing_docs)]
mod raw;
#[allow(missing_docs)]
mod site;
mod storage;
mod tensor;
mod trace;

#[doc(hidden)]
pub mod private;

pub use element::{Element, Float, Integer, Numeric};
pub use error::{Error, ErrorKind, Result};
pub use files::Safetensors;
pub use half::{bf16, f16};
pub use indicial_ir::DType;
pub use storage::release_cached_memory;
pub use tensor::Tensor;
pub use trace::{Kernel, KernelKind, Trace, trace};
