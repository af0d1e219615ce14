//! What the expansion of `tensor!` and this workspace's tests need. None of it is a stable interface.

pub use crate::{
    Complex, Tensor,
    autograd::hooks,
    element::Number,
    error::or_panic,
    gpu::{Bundle, CapturedStep, Carried, StepState, is_traced, moved, outline, zeros_on},
    ops::slice::Subscript,
    random::{skipping_draws, skips_draws},
    raw::RawTensor,
    site::{Argument, Bodies, Results, Site, no_bodies},
};
pub use core::{
    marker::PhantomData,
    primitive::{str as Text, usize as Count},
};
pub use indicial_cpu::{Body, BodyNumber, Formula, Isa, Real, Settings};
pub use indicial_ir::{function, types};
pub use indicial_shapes::{Const, expression, rules, slice};

use crate::{
    Arithmetic, Bitwise, DType, Element, Float, Inexact, Integer, Numeric,
    element::{Concrete, Fits, HasRealPart},
    operand::{Subscripted, Timings},
};
use indicial_shapes::{Shape, rules::Rule};

/// Unoptimised, a compiled body is far slower than the interpreter.
pub const BODIES_IN_DEBUG_BUILDS: bool = cfg!(feature = "__test-bodies");

/// The scalar formulas of one call of `tensor!`.
pub trait Formulas {
    const IS_WANTED: bool;

    fn bodies<T: Real>() -> &'static [Body];
}

/// A list of the operands' element types, nested to the right.
pub trait Elements {
    const HAS_DOUBLE: bool;
}

impl Elements for () {
    const HAS_DOUBLE: bool = false;
}

impl<E: Element, R: Elements> Elements for (PhantomData<E>, R) {
    const HAS_DOUBLE: bool = R::HAS_DOUBLE || matches!(E::DTYPE, DType::F64 | DType::ComplexF64);
}

/// The conditions are constant, so the other bodies are not compiled.
#[inline(always)]
pub fn bodies<F: Formulas, L: Elements>(_: F, _: L) -> Bodies {
    if const { !F::IS_WANTED } {
        no_bodies
    } else if const { L::HAS_DOUBLE } {
        F::bodies::<f64>
    } else {
        F::bodies::<f32>
    }
}

/// `(E,)`: the type is in the class.
pub struct IsFloat;
impl<E: Float> Rule<(E,)> for IsFloat {}
pub struct IsNumeric;
impl<E: Numeric> Rule<(E,)> for IsNumeric {}
pub struct IsInteger;
impl<E: Integer> Rule<(E,)> for IsInteger {}

pub struct IsArithmetic;
impl<E: Arithmetic> Rule<(E,)> for IsArithmetic {}
pub struct IsInexact;
impl<E: Inexact> Rule<(E,)> for IsInexact {}
pub struct IsComplex;
impl<T> Rule<(Complex<T>,)> for IsComplex {}
pub struct IsBitwise;
impl<E: Bitwise> Rule<(E,)> for IsBitwise {}
pub struct IsBool;
impl Rule<(bool,)> for IsBool {}

pub fn real_part<E: HasRealPart<RealPart = T>, T>(_: PhantomData<E>) -> PhantomData<T> {
    PhantomData
}

pub fn complex_of<E: HasRealPart<RealPart = T>, T>(_: PhantomData<E>) -> PhantomData<Complex<T>> {
    PhantomData
}

/// `(N, E)`: the number converts to the element type.
pub struct Meets;
impl<N: Number<Kind: Fits<E>>, E> Rule<(N, E)> for Meets {}

/// The traits whose methods an expansion calls.
pub mod methods {
    pub use super::{
        AnyNumber as _, Place as _,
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

/// Gives a number, and the element type that it has when it meets no other.
///
/// Method lookup prefers the inherent method, which a generic type lacks, and otherwise falls back to [`AnyNumber`].
pub struct Lone<'a, N>(pub &'a N);

impl<N: Concrete<Lone = E>, E: Element> Lone<'_, N> {
    #[inline(always)]
    pub fn __indicial_number(self) -> (Argument, PhantomData<E>) {
        (Argument::lone::<E>(self.0.scalar()), PhantomData)
    }
}

pub trait AnyNumber<N> {
    // On one line, since rustc quotes it in the error for a tensor without subscripts.
    #[rustfmt::skip]
    fn __indicial_number<E>(self) -> (Argument, PhantomData<E>) where N: Number<Alone = E>;
}

impl<N> AnyNumber<N> for Lone<'_, N> {
    fn __indicial_number<E>(self) -> (Argument, PhantomData<E>)
    where
        N: Number<Alone = E>,
    {
        (Argument::new(*self.0), PhantomData)
    }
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
    // Only a definition that meets no tensor can have another type: that of a huge `u64`, or a complex number's `abs`.
    let is_typed = raw.dtype() == E::DTYPE || raw.dense().is_none();
    T::typed(if is_typed {
        raw
    } else {
        or_panic(crate::site::copy(&raw, E::DTYPE))
    })
}
