//! The parts of complex numbers.

use super::{
    Tensor,
    operand::{IntoValue, Operand, binary, map},
};
use crate::{
    Arithmetic, Complex, ComplexPart, Inexact, error::or_panic, ops::elementwise::Map, site,
};
use indicial_ir::Op;
use indicial_shapes::Shape;

/// # Complex numbers
///
/// A real number counts as one whose imaginary part is zero.
impl<S: Shape, E: Arithmetic> Tensor<S, E> {
    #[track_caller]
    fn part(&self, op: Op) -> Tensor<S, E::RealPart> {
        if !E::DTYPE.is_complex() || self.raw.dense().is_none() {
            return map(Map::Op(op), [self.into_value()]);
        }
        let [re, im] = or_panic(site::parts(&self.raw));
        Tensor::from_raw(if op == Op::Re { re } else { im })
    }

    /// The real parts. Those of complex numbers are a view.
    #[doc(alias = "real")]
    #[track_caller]
    pub fn re(&self) -> Tensor<S, E::RealPart> {
        self.part(Op::Re)
    }

    /// The imaginary parts. Those of complex numbers are a view.
    #[doc(alias = "imag")]
    #[track_caller]
    pub fn im(&self) -> Tensor<S, E::RealPart> {
        self.part(Op::Im)
    }
}

impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// The angle of each element from the positive real axis, from -π to π.
    #[doc(alias = "arg")]
    #[track_caller]
    pub fn angle(&self) -> Tensor<S, E::RealPart> {
        map(Map::Op(Op::Angle), [self.into_value()])
    }
}

impl<S: Shape, T: ComplexPart> Tensor<S, T> {
    /// The complex numbers with these real parts and the imaginary parts `im`.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn complex<R: Operand<S, T>>(&self, im: R) -> Tensor<R::Out, Complex<T>> {
        binary(Op::Complex, self, im)
    }
}

/// `abs` for complex tensors, whose result is real. The prelude brings it into scope.
///
/// [`Tensor::abs`] keeps the element type, and programs rely on that to infer it.
pub trait ComplexAbs: IntoValue {
    /// A tensor of the same shape, with the type of the parts.
    type Real;

    /// The distance of each element from zero.
    fn abs(&self) -> Self::Real;
}

impl<S: Shape, T: ComplexPart> ComplexAbs for Tensor<S, Complex<T>> {
    type Real = Tensor<S, T>;

    #[track_caller]
    fn abs(&self) -> Self::Real {
        map(Map::Op(Op::Abs), [self.into_value()])
    }
}
