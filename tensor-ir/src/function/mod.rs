//! Scalar operations. `table.rs` defines each one; this file is what the rest of the library sees.

mod approx;
mod gamma;
mod inverse;
mod table;

pub use table::*;

use crate::{DType, Expr, Native, Scalar};

/// Which types an operation takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Numbers of one type, real or complex, to the same type.
    Arithmetic,
    /// Floats or integers of one type, to the same type.
    Numeric,
    /// Floats or complex numbers of one type, to the same type.
    Inexact,
    /// Integers of one type, to the same type.
    Integer,
    /// Integers or `bool`s of one type, to the same type.
    Bitwise,
    /// Floats of one type, to the same type.
    Float,
    /// Numbers of one type, to `bool`.
    Compare,
    /// `bool` to `bool`.
    Logic,
    /// A `bool` and two values of one type, to that type.
    Select,
}

/// An operation as a type, so that a loop can be compiled for it.
///
/// Arguments beyond the arity are ignored. A `bool` is 1 or 0 in the type at hand. Narrow integers
/// are passed as `i64`, and the caller wraps the result.
pub trait Function: 'static {
    const OP: Op;
    /// Free of branches and calls wherever the hardware allows, so that it vectorises.
    fn single<const FMA: bool>(arguments: [f32; 3]) -> f32;
    fn double(arguments: [f64; 3]) -> f64;
    /// Total: division by zero gives 0 here, and is reported by a check before the kernel runs.
    fn integer(arguments: [i64; 3]) -> i64;

    /// The same, for `u64`.
    fn unsigned(arguments: [u64; 3]) -> u64;
}

/// Something to do with the [`Function`] behind an [`Op`].
pub trait Visitor {
    type Output;
    fn visit<F: Function>(self) -> Self::Output;
}

impl Op {
    /// Whether the notation spells it as a call, not as an operator.
    pub fn is_named(self) -> bool {
        self != Self::Select && self.name().starts_with(char::is_alphabetic)
    }

    /// Whether it takes a polynomial or a loop on floats, and not just an instruction or two.
    pub fn is_costly(self) -> bool {
        match self {
            Self::Sqrt | Self::Rsqrt | Self::Recip | Self::LeakyRelu => false,
            Self::Pow | Self::Rem => true,
            _ => matches!(self.class(), Class::Float | Class::Inexact),
        }
    }

    /// The type of the result, given that of the last argument.
    pub fn result(self, argument: DType) -> DType {
        match self {
            _ if self.class() == Class::Compare => DType::Bool,
            Self::Complex => argument.complex(),
            _ if self.gives_real() => argument.real(),
            _ => argument,
        }
    }

    /// Whether it takes a complex number to a real one.
    pub const fn gives_real(self) -> bool {
        matches!(self, Self::Abs | Self::Re | Self::Im | Self::Angle)
    }

    /// Applies the operation to values of the compute type `dtype`. Floats are not rounded to it.
    pub fn apply(self, dtype: DType, arguments: &[Scalar]) -> Scalar {
        struct Apply<'a>(DType, &'a [Scalar]);

        impl Visitor for Apply<'_> {
            type Output = Scalar;

            fn visit<F: Function>(self) -> Scalar {
                let arguments: [Scalar; 3] =
                    std::array::from_fn(|n| *self.1.get(n).unwrap_or(&Scalar::Int(0)));
                if self.0.is_float() {
                    Scalar::Float(F::double(arguments.map(Scalar::to_f64)))
                } else if self.0 == DType::U64 {
                    Scalar::Unsigned(F::unsigned(arguments.map(u64::from_scalar)))
                } else {
                    Scalar::Int(F::integer(arguments.map(Scalar::to_i64)))
                }
            }
        }

        let (value, result) = (self.visit(Apply(dtype, arguments)), self.result(dtype));
        if result.is_float() {
            value
        } else {
            value.cast(result)
        }
    }

    pub fn of<const N: usize>(self, arguments: [Expr; N]) -> Expr {
        Expr::Call(self, arguments.into())
    }
}

macro_rules! expression_operators {
    ($($Trait:ident $method:ident),*) => {$(
        impl<R: Into<Expr>> std::ops::$Trait<R> for Expr {
            type Output = Self;

            fn $method(self, right: R) -> Self {
                Op::$Trait.of([self, right.into()])
            }
        }
    )*};
}

expression_operators!(Add add, Sub sub, Mul mul, Div div);

impl std::ops::Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        Op::Neg.of([self])
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self::float(value)
    }
}
