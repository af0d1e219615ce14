//! Functions of each element, comparisons and masks.

use super::{
    Tensor,
    operand::{Fill, IntoValue, Operand, binary, map},
};
use crate::{
    Arithmetic, Element, Float, Inexact, Numeric,
    error::or_panic,
    ops::{self, elementwise::Map},
};
use indicial_ir::{Expr, Op};
use indicial_shapes::{BroadcastTo, Dyn, Last2, Matmul, Shape};

// Only methods that cannot fail to type-check come from a macro, which would lengthen the error.
macro_rules! functions {
    ($($Class:ident $Op:ident $name:ident $doc:literal;)*) => {$(
        impl<S: Shape, E: $Class> Tensor<S, E> {
            #[doc = $doc]
            #[track_caller]
            #[must_use]
            pub fn $name(&self) -> Self {
                map(Map::Op(Op::$Op), [self.into_value()])
            }
        }
    )*};
}

indicial_ir::function_methods!(functions);

fn parts<const N: usize>(operands: Vec<Expr>) -> [Expr; N] {
    operands
        .try_into()
        .expect("a formula gets as many operands as it was given")
}

/// # Functions of any number
impl<S: Shape, E: Arithmetic> Tensor<S, E> {
    /// Raises each element to a power.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn pow<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, E> {
        binary(Op::Pow, self, other)
    }

    /// The matrix product, as in NumPy: the last two axes multiply and the others broadcast. Either side may
    /// be a vector.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn matmul<R: Shape>(&self, other: &Tensor<R, E>) -> Tensor<<S as Matmul<R>>::Out, E>
    where
        S: Matmul<R>,
    {
        Tensor::from_raw(or_panic(ops::matmul::matmul([
            (&self.raw, S::DIMS),
            (&other.raw, R::DIMS),
        ])))
    }
}

/// # Functions of real numbers
impl<S: Shape, E: Numeric> Tensor<S, E> {
    /// The absolute value. [`ComplexAbs`](crate::ComplexAbs) has that of complex numbers.
    #[track_caller]
    #[must_use]
    pub fn abs(&self) -> Self {
        map(Map::Op(Op::Abs), [self.into_value()])
    }

    /// The lesser of each pair, or NaN if either is.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn minimum<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, E> {
        binary(Op::Minimum, self, other)
    }

    /// The greater of each pair, or NaN if either is.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn maximum<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, E> {
        binary(Op::Maximum, self, other)
    }

    /// Limits each element to `low..=high`. NaN stays NaN.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[must_use]
    pub fn clamp(&self, low: impl Fill<S, E>, high: impl Fill<S, E>) -> Self {
        map(
            Map::Op(Op::Clamp),
            [self.into_value(), low.into_value(), high.into_value()],
        )
    }
}

/// # Functions of floats
///
/// Those of `f32` are within 4 ULP.
impl<S: Shape, E: Float> Tensor<S, E> {
    /// The angle of the point whose `y` is this element and whose `x` is the other, from -π to π.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn atan2<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, E> {
        binary(Op::Atan2, self, other)
    }

    /// `sqrt(x * x + y * y)`, without its overflow.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn hypot<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, E> {
        binary(Op::Hypot, self, other)
    }

    /// Multiplies the negative elements by `slope`.
    #[track_caller]
    #[must_use]
    pub fn leaky_relu(&self, slope: f64) -> Self {
        binary(Op::LeakyRelu, self, slope)
    }

    /// `base` to the power of `-x`, as in the frequencies of a rotary embedding.
    #[track_caller]
    #[must_use]
    pub fn inv_pow(&self, base: f64) -> Self {
        let formula = |operands| {
            let [x, base] = parts(operands);
            Op::Pow.of([base, -x])
        };
        map(
            Map::Formula("inv_pow", formula),
            [self.into_value(), base.into_value()],
        )
    }
}

/// # Tests of floats and complex numbers
impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// Whether each element is neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(&self) -> Tensor<S, bool> {
        map(Map::Op(Op::IsFinite), [self.into_value()])
    }

    /// Whether each element is NaN.
    #[track_caller]
    pub fn is_nan(&self) -> Tensor<S, bool> {
        map(Map::Op(Op::IsNan), [self.into_value()])
    }

    /// Whether every element is within `absolute + relative * |other|` of `other`, as in NumPy. Equal
    /// infinities are close, and NaN never is.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn allclose<R: Operand<S, E>>(&self, other: R, relative: f64, absolute: f64) -> bool {
        let formula = |operands| {
            let [x, y, relative, absolute] = parts(operands);
            let distance =
                Op::Abs.of([x.clone().cast(E::DTYPE.widest()) - y.clone().cast(E::DTYPE.widest())]);
            let limit = absolute + relative * Op::Abs.of([y.clone().cast(E::DTYPE.widest())]);
            let is_near = Op::And.of([
                Op::Le.of([distance.clone(), limit]),
                Op::Lt.of([distance, f64::INFINITY.into()]),
            ]);
            Op::Or.of([is_near, Op::Eq.of([x, y])])
        };
        // The name identifies the formula, which depends on the type.
        let name = if E::DTYPE.is_complex() {
            "complex allclose"
        } else {
            "allclose"
        };
        let values = [
            self.into_value(),
            other.into_value(),
            relative.into_value(),
            absolute.into_value(),
        ];
        map::<R::Out, bool, 4>(Map::Formula(name, formula), values).all()
    }
}

/// # Comparisons and masks
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Where the elements are equal. `==` compares whole tensors.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn eq<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, bool> {
        binary(Op::Eq, self, other)
    }

    /// Where the elements differ.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn ne<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, bool> {
        binary(Op::Ne, self, other)
    }

    /// Where this tensor is less.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn lt<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, bool> {
        binary(Op::Lt, self, other)
    }

    /// Where this tensor is less or equal.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn le<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, bool> {
        binary(Op::Le, self, other)
    }

    /// Where this tensor is greater.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn gt<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, bool> {
        binary(Op::Gt, self, other)
    }

    /// Where this tensor is greater or equal.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn ge<R: Operand<S, E>>(&self, other: R) -> Tensor<R::Out, bool> {
        binary(Op::Ge, self, other)
    }

    /// This tensor, with `value` where `mask` is true.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[must_use]
    pub fn masked_fill<M: Shape + BroadcastTo<S>>(
        &self,
        mask: &Tensor<M, bool>,
        value: impl Fill<S, E>,
    ) -> Self {
        map(
            Map::Op(Op::Select),
            [mask.into_value(), value.into_value(), self.into_value()],
        )
    }

    /// The elements where `mask` is true, in row-major order.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn masked_select<M: Shape + BroadcastTo<S>>(
        &self,
        mask: &Tensor<M, bool>,
    ) -> Tensor<(Dyn<'_'>,), E> {
        Tensor::from_raw(or_panic(ops::index::masked_select(
            &self.raw,
            &mask.broadcast_to(self.shape()).raw,
        )))
    }
}

/// # Triangles
///
/// Diagonal 0 is the main one, and positive ones lie above it.
impl<S: Last2, E: Element> Tensor<S, E> {
    /// Each matrix with zeros above the given diagonal.
    #[track_caller]
    #[must_use]
    pub fn tril(&self, diagonal: isize) -> Self {
        Self::from_raw(or_panic(ops::index::triangle(&self.raw, diagonal, true)))
    }

    /// Each matrix with zeros below the given diagonal.
    #[track_caller]
    #[must_use]
    pub fn triu(&self, diagonal: isize) -> Self {
        Self::from_raw(or_panic(ops::index::triangle(&self.raw, diagonal, false)))
    }
}

impl<S: Shape> Tensor<S, bool> {
    /// `yes` where this is true and `no` elsewhere, as NumPy's `where`. All three broadcast together.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn select<E: Element, A: Operand<S, E>, B: Operand<A::Out, E>>(
        &self,
        yes: A,
        no: B,
    ) -> Tensor<B::Out, E> {
        map(
            Map::Op(Op::Select),
            [self.into_value(), yes.into_value(), no.into_value()],
        )
    }
}
