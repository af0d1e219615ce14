//! What the expansion of `tensor!` and this workspace's tests need. None of it is a stable interface.

pub use crate::{
    Tensor,
    autograd::hooks,
    element::Number,
    error::or_panic,
    ops::slice::Subscript,
    random::{skipping_draws, skips_draws},
    raw::RawTensor,
    site::{Argument, Results, Site},
};
pub use core::{
    marker::PhantomData,
    primitive::{f32 as Single, str as Text, usize as Count},
};
pub use indicial_cpu::{Body, Formula, Isa, Settings};
pub use indicial_ir::{function, types};
pub use indicial_shapes::{Const, expression, rules, slice};

use crate::{
    Element, Float, Integer, Numeric,
    element::Fits,
    operand::{Subscripted, Timings},
};
use indicial_shapes::{Shape, rules::Rule};

/// Unoptimised, a compiled body is far slower than the interpreter.
pub const BODIES_IN_DEBUG_BUILDS: bool = cfg!(feature = "__test-bodies");

/// `(E,)`: the type is in the class.
pub struct IsFloat;
impl<E: Float> Rule<(E,)> for IsFloat {}
pub struct IsNumeric;
impl<E: Numeric> Rule<(E,)> for IsNumeric {}
pub struct IsInteger;
impl<E: Integer> Rule<(E,)> for IsInteger {}

pub struct IsBool;
impl Rule<(bool,)> for IsBool {}

/// `(N, E)`: the number converts to the element type.
pub struct Meets;
impl<N: Number<Kind: Fits<E>>, E> Rule<(N, E)> for Meets {}

/// The traits whose methods an expansion calls.
pub mod methods {
    pub use super::{
        Place as _,
        rules::{Undecided as _, Unranked as _},
    };
}

pub fn error(kind: crate::ErrorKind, message: String) -> crate::Error {
    crate::Error::new(kind, message)
}

pub fn into_any(raw: RawTensor) -> crate::AnyTensor {
    crate::AnyTensor { raw }
}

pub fn from_any(any: crate::AnyTensor) -> RawTensor {
    any.raw
}

pub fn position(position: impl crate::Position) -> i64 {
    position.scalar().to_i64()
}

pub fn range<R: rules::Range<Dim = D>, D>(range: R) -> (Argument, PhantomData<D>) {
    (Argument::new(range.count()), PhantomData)
}

/// A number, and the element type that it has when it meets no other.
pub fn number<N: Number<Alone = E>, E>(number: &N) -> (Argument, PhantomData<E>) {
    (Argument::new(*number), PhantomData)
}

/// Passes an element type, as a number of that type.
pub fn element_type<E: Element>() -> (Argument, PhantomData<E::Alone>) {
    (Argument::new(E::default()), PhantomData)
}

type Types<T> = (
    PhantomData<<T as Subscripted>::Shape>,
    PhantomData<<T as Subscripted>::Element>,
    PhantomData<<T as Subscripted>::Timing>,
);

pub fn operand<T: Subscripted>(tensor: &T) -> (&RawTensor, Types<T>) {
    (tensor.raw(), Default::default())
}

/// Like [`operand`], but ends the borrow, for a read from the same variable as a write.
pub fn detached_operand<T: Subscripted>(tensor: &T) -> (RawTensor, Types<T>) {
    (tensor.raw().clone(), Default::default())
}

/// A method, so that a `&mut Tensor` is reborrowed even from a binding that is not `mut`.
pub trait Place<S, E> {
    fn __indicial_place(&mut self) -> (&mut RawTensor, PhantomData<S>, PhantomData<E>);
}

impl<S, E> Place<S, E> for Tensor<S, E> {
    fn __indicial_place(&mut self) -> (&mut RawTensor, PhantomData<S>, PhantomData<E>) {
        (self.raw_mut(), PhantomData, PhantomData)
    }
}

/// Gives a result its type.
#[inline]
pub fn result<T: Timings, S: Shape, E: Element>(
    raw: RawTensor,
    _: T,
    _: PhantomData<S>,
    _: PhantomData<E>,
) -> T::Tensor<S, E> {
    T::typed(raw)
}
