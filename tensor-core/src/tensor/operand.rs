//! What may stand on the other side of an operator or a two-sided method.

use super::Tensor;
use crate::{
    Element,
    element::{Fits, Number},
    error::or_panic,
    ops::elementwise::{Map, Value},
    site::Argument,
};
use indicial_ir::Op;
use indicial_shapes::{Broadcast, Shape, expression::Same};
use std::borrow::Cow;

mod sealed {
    use super::Value;

    pub trait IntoValue {
        fn into_value<'a>(self) -> Value<'a>
        where
            Self: 'a;
    }
}

pub(crate) use sealed::IntoValue;

/// A number, a tensor or a reference to one that can meet a `Tensor<S, E>`.
///
/// A tensor must hold `E` and [`Broadcast`] with `S`. A number is converted to `E`, but a float does not
/// meet integers. A tensor that is passed by value may lend its memory to the result.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` with a tensor of shape `{S}` and element `{E}`",
    label = "shapes or element types do not match"
)]
pub trait Operand<S, E>: IntoValue {
    /// The shape of the result.
    type Out: Shape;
}

/// An [`Operand`] that leaves the shape `S` as it is, and so can be written into a `Tensor<S, E>`.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` to the shape `{S}` and element `{E}`",
    label = "shapes or element types do not match"
)]
pub trait Fill<S, E>: IntoValue {}

#[diagnostic::do_not_recommend]
impl<S, E, R: Operand<S, E, Out: Same<S>>> Fill<S, E> for R {}

impl<N: Number> IntoValue for N {
    fn into_value<'a>(self) -> Value<'a> {
        Value::Number(Argument::new(self))
    }
}

#[diagnostic::do_not_recommend]
impl<S: Shape, E, N: Number<Kind: Fits<E>>> Operand<S, E> for N {
    type Out = S;
}

impl<R: Shape, E> IntoValue for Tensor<R, E> {
    fn into_value<'a>(self) -> Value<'a> {
        Value::Tensor(Cow::Owned(self.raw), R::DIMS)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Broadcast<R, Out = O>, R: Shape, O: Shape, E> Operand<S, E> for Tensor<R, E> {
    type Out = O;
}

impl<R: Shape, E> IntoValue for &Tensor<R, E> {
    fn into_value<'a>(self) -> Value<'a>
    where
        Self: 'a,
    {
        Value::Tensor(Cow::Borrowed(&self.raw), R::DIMS)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Broadcast<R, Out = O>, R: Shape, O: Shape, E> Operand<S, E> for &Tensor<R, E> {
    type Out = O;
}

#[track_caller]
pub(super) fn map<S: Shape, E: Element, const N: usize>(
    map: Map,
    mut values: [Value; N],
) -> Tensor<S, E> {
    Tensor::from_raw(or_panic(map.apply(&mut values, E::DTYPE)))
}

#[track_caller]
pub(super) fn binary<S: Shape, E: Element>(
    op: Op,
    left: impl IntoValue,
    right: impl IntoValue,
) -> Tensor<S, E> {
    map(Map::Op(op), [left.into_value(), right.into_value()])
}
