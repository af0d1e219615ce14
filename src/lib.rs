//! Tensors in index notation. rustc proves the shapes, and the library derives the fused kernel and its gradient.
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
//! Start with [`tensor!`] for the notation and [`Tensor`] for the values that it works on. [`nn`] has
//! layers and optimizers.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "dlpack")]
pub use indicial_core::DlPack;
#[cfg(feature = "linalg")]
pub use indicial_core::RightSide;
pub use indicial_core::{
    AnyTensor, Arithmetic, Bitwise, Captured, Complex, ComplexAbs, ComplexPart, Concat, DType,
    Device, Element, Error, ErrorKind, Field, Fill, Float, Gguf, GgufValue, Gradients, Graph,
    GraphOperand, GraphTensor, Inexact, Integer, Iter, Kernel, KernelKind, Layout, Npz, Numeric,
    Operand, Order, ParseDTypeError, Position, Quantization, Quantized, Result, Rng, Safetensors,
    Side, Slice, Stack, Tensor, TensorRefs, Tensors, Trace, bf16, einsum, f16, gradcheck,
    hessian_vector_product, jacobian, no_grad, recompute, release_cached_memory, sparse, trace,
};
#[doc(inline)]
pub use indicial_nn as nn;
pub use indicial_shapes::{
    Aligned, AllAxes, Ax, Axes, Axis, Broadcast, BroadcastTo, Const, ConstShape, Diagonal, Dim,
    DimAdd, DimDiv, DimMin, DimMul, DimOf, DimWindow, Dyn, Flatten, Insert, Joined, Kept, Last,
    Last2, Lead, Lead2, Matmul, One, Padded, Permute, R0, R1, R2, R3, R4, R5, R6, R7, R8, Reduced,
    Reshape, Reverse, Shape, Sliced, Square, Squeeze, Transpose, WithAxis, WithLast,
};

/// The names that most programs need. It leaves out [`Result`] and [`Error`], which would hide others.
pub mod prelude {
    pub use crate::{
        AllAxes, AnyTensor, Ax, Axis, Broadcast, ComplexAbs as _, Concat, Const, ConstShape, DType,
        Device, Dim, DimAdd, DimDiv, DimMul, DimOf, DimWindow, Dyn, Element, Float, Gradients,
        Graph, GraphTensor, Integer, Kept, Last, Last2, Layout, Lead, Lead2, Npz, Numeric, One,
        Order, R0, R1, R2, R3, R4, R5, R6, R7, R8, Reduced, Rng, Safetensors, Shape, Side, Stack,
        Tensor, WithAxis, WithLast, bf16, f16,
        nn::{self, Module, Optimizer},
        no_grad, s,
        sparse::{self, Coo, Csr, RowSparse},
        tensor, try_tensor,
    };
}

/// What the macros expand to. It is not a stable interface.
#[doc(hidden)]
pub mod __private {
    pub use indicial_core::private::*;
    pub use indicial_macros::{define_function, expand, functions, subscripts};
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

/// Defines scalar functions for [`tensor!`], which calls them as `{name}(…)`.
///
/// ```
/// use indicial::prelude::*;
///
/// indicial::function! {
///     pub fn mish(x) { x * tanh(softplus(x)) }
///     fn huber(e, delta) {
///         let a = abs(e);
///         if a < delta { 0.5 * e * e } else { delta * (a - 0.5 * delta) }
///     }
/// }
///
/// let x = Tensor::from([0.0f32, 3.0]);
/// let y = tensor!(y[i] = {huber}({mish}(0.0) + x[i] - 1.0, 0.5));
/// assert_eq!(y.to_vec(), [0.375, 0.875]);
/// ```
///
/// A call is inlined, so it is fused, differentiated and run on every device like the formula around it, and it takes
/// every element type that its body does.
///
/// - A body has `let`s and then an expression of the notation, without subscripts or reducers. So may each branch of an
///   `if`. To keep a NaN out of a gradient, compute the value that may give it inside its branch.
/// - It may call other functions, but not itself.
/// - Any other name in it is a Rust constant, which counts as an `f64` number.
/// - Visibility, `use` and paths work as for any item, across crates too: `{activations::mish}(x[i])`. The function is a
///   macro, so it clashes with a macro of its name, and if it has constants, with a Rust function.
#[macro_export]
macro_rules! function {
    ($($items:tt)*) => { $crate::__private::functions! { $crate $($items)* } };
}

/// NumPy's subscripts, for [`Tensor::slice`] and [`Tensor::assign`].
///
/// | item | NumPy | the axis becomes |
/// |---|---|---|
/// | `2`, `-1`, `i` | the same | removed |
/// | `..`, `..;-1` | `:`, `::-1` | as it was |
/// | `1..4`, `1..=3`, `-3..`, `0..6;2`, `5..2;-1` | `1:4`, `-3:`, `0:6:2`, `5:2:-1` | a `Const` |
/// | `1..`, `..-1`, `..;2` | `1:`, `:-1`, `::2` | a `Const` if it was one in the size table; `Dyn<'_'>` if it was a `Dyn` |
/// | `a..b;step`, with any expression | `a:b:step` | `Dyn<'_'>` |
/// | `None` or `NewAxis` | `None` | a new [`One`] |
/// | `...` | `...` | as many axes as are left |
///
/// Axes after the last item stay whole. Unlike in NumPy, a range is never clipped: one that leaves its axis,
/// or runs against its step, is an error. With literals on a `Const` axis, that stops the build.
///
/// ```
/// use indicial::prelude::*;
///
/// let mut x = Tensor::<R2<3, 4>, i32>::from_fn(|[row, column]| (10 * row + column) as i32);
/// let corner: Tensor<R2<2, 2>, i32> = x.slice(s![1.., ..;-2]);
/// assert_eq!(corner.to_vec(), [13, 11, 23, 21]);
///
/// x.assign(s![..., -1], 0);
/// assert_eq!(x.slice(s![2]).to_vec(), [20, 21, 22, 0]);
/// ```
#[macro_export]
macro_rules! s {
    ($($items:tt)*) => { $crate::__private::subscripts!($crate $($items)*) };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/start.md")]
#[doc = include_str!("../docs/shapes.md")]
#[doc = include_str!("../docs/training.md")]
#[doc = include_str!("../docs/graphs.md")]
#[doc = include_str!("../docs/gpu.md")]
#[doc = include_str!("../docs/sparse.md")]
#[doc = include_str!("../docs/quantization.md")]
#[cfg_attr(all(feature = "dlpack", feature = "image", feature = "ndarray", feature = "serde"), doc = include_str!("../docs/files.md"))]
#[cfg_attr(all(feature = "fft", feature = "linalg"), doc = include_str!("../docs/numerical.md"))]
struct Manual;
