//! Tensors from an element or from nested arrays.
//!
//! There is one `From` for all ranks, since rustc explains a failure only when it had a single candidate.

use super::Tensor;
use crate::{Element, error::or_panic};
use indicial_shapes::*;

/// What may be a [`Literal`]. It has no parameters, so other crates remain free to implement `From` for their types.
pub trait Nested {}

impl<E: Element> Nested for E {}
impl<T, const N: usize> Nested for [T; N] {}

/// An element, or arrays of them with this shape.
#[diagnostic::on_unimplemented(
    message = "cannot make a tensor from `{Self}`",
    label = "not an element, or arrays of the tensor's shape and element type",
    note = "the element types are f32, f64, f16, bf16, i8 to i64, u8 to u64, bool and Complex; see also `from_vec` and `from_positions`"
)]
pub trait Literal<S, E>: Nested {
    fn tensor(self) -> Tensor<S, E>;
}

/// Takes an element, or up to five levels of arrays of them: `Tensor::from([[1, 2], [3, 4]])`.
impl<A: Literal<S, E>, S, E> From<A> for Tensor<S, E> {
    fn from(literal: A) -> Self {
        literal.tensor()
    }
}

macro_rules! literals {
    ($($Shape:ident<$($N:ident),*> from $Array:ty, |$array:ident| $elements:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<E: Element, $(const $N: usize),*> Literal<$Shape<$($N),*>, E> for $Array {
            fn tensor(self) -> Tensor<$Shape<$($N),*>, E> {
                let $array = self;
                or_panic(Tensor::from_vec($elements.to_vec(), Default::default()))
            }
        }
    )*};
}

literals! {
    R0<> from E, |element| [element];
    R1<A> from [E; A], |array| array;
    R2<A, B> from [[E; B]; A], |array| array.as_flattened();
    R3<A, B, C> from [[[E; C]; B]; A], |array| array.as_flattened().as_flattened();
    R4<A, B, C, D> from [[[[E; D]; C]; B]; A], |array| array.as_flattened().as_flattened().as_flattened();
    R5<A, B, C, D, F> from [[[[[E; F]; D]; C]; B]; A],
        |array| array.as_flattened().as_flattened().as_flattened().as_flattened();
}
