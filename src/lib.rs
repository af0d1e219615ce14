//! Tensors in index notation. rustc proves the shapes, and the library derives the fused kernel.
//!
//! ```
//! use indicial::prelude::*;
//!
//! let x = Tensor::from([[1.0f32, -2.0, 3.0], [0.0, 1.0, 0.5]]);
//! let w = Tensor::<R2<3, 4>>::full(0.5);
//! let bias = Tensor::from([0.0f32, -1.0, 1.0, 2.0]);
//!
//! let y: Tensor<R2<2, 4>> = tensor!(y[b, o] = relu(x[b, i] * w[i, o] + bias[o]));
//! assert_eq!(y.to_vec(), [1.0, 0.0, 2.0, 3.0, 0.75, 0.0, 1.75, 2.75]);
//! ```
//!
//! Start with [`tensor!`] for the notation and [`Tensor`] for the values that it works on.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub use indicial_core::{
    DType, Element, Error, ErrorKind, Float, Integer, Kernel, KernelKind, Numeric, Result, Safetensors,
    Tensor, Trace, bf16, f16, release_cached_memory, trace,
};
pub use indicial_shapes::{
    Const, ConstShape, Dim, DimAdd, DimDiv, DimMul, DimOf, DimWindow, Dyn, Last, Last2, Lead, Lead2, One, R0,
    R1, R2, R3, R4, R5, R6, R7, R8, Shape, WithLast,
};

/// The names that most programs need. It leaves out [`Result`] and [`Error`], which would hide others.
pub mod prelude {
    pub use crate::{
        Const, ConstShape, DType, Dim, DimAdd, DimDiv, DimMul, DimOf, DimWindow, Dyn, Element, Float,
        Integer, Last, Last2, Lead, Lead2, Numeric, One, R0, R1, R2, R3, R4, R5, R6, R7, R8, Safetensors,
        Shape, Tensor, WithLast, bf16, f16, tensor, try_tensor,
    };
}

/// What the macros expand to. It is not a stable interface.
#[doc(hidden)]
pub mod __private {
    pub use indicial_core::private::*;
    pub use indicial_macros::expand;
}

/// Computes tensors from formulas in index notation.
///
#[doc = include_str!("../docs/notation.md")]
#[macro_export]
macro_rules! tensor {
    ($($notation:tt)*) => { $crate::__private::expand!($crate panic $($notation)*) };
}

/// [`tensor!`], but a mistake that shows only at run time is an [`Error`] and not a panic.
///
/// ```
/// use indicial::{ErrorKind, prelude::*};
///
/// let table = Tensor::from([10.0f32, 20.0, 30.0]);
/// let ids = Tensor::from([2i64, 3]);
/// let error = try_tensor!(y[n] = table[ids[n]]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::OutOfRange);
/// ```
#[macro_export]
macro_rules! try_tensor {
    ($($notation:tt)*) => { $crate::__private::expand!($crate try $($notation)*) };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
