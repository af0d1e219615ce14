//! What a tensor can hold, and which Rust numbers can meet it.

use crate::Complex;
use half::{bf16, f16};
use indicial_ir::{DType, Scalar};
use std::fmt::{Debug, Display};

/// A type that a tensor can hold: `f32`, `f64`, `f16`, `bf16`, a signed or unsigned integer of 8 to 64 bits, `bool`, or a
/// [`Complex`] of `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    note = "the element types are f32, f64, f16, bf16, i8 to i64, u8 to u64, bool and Complex"
)]
pub trait Element:
    Number<Alone = Self, Kind: Fits<Self>>
    + PartialOrd
    + Default
    + Debug
    + Display
    + Send
    + Sync
    + 'static
{
    /// This type as a run-time value.
    const DTYPE: DType;

    /// Converts as `as` does.
    #[doc(hidden)]
    fn from_scalar(value: Scalar) -> Self;
}

/// An element type with arithmetic: any but `bool`. `E::RealPart` is `T` for `Complex<T>`, and else `E`.
pub trait Arithmetic: Element + HasRealPart {}

/// A real number: an integer or a float.
pub trait Numeric: Arithmetic + HasRealPart<RealPart = Self> {}

/// A float or a complex number. These have gradients.
pub trait Inexact: Arithmetic {}

/// A floating-point element type.
pub trait Float: Numeric + Inexact {}

/// An integer element type.
pub trait Integer: Numeric + Bitwise {}

/// An integer or `bool`.
pub trait Bitwise: Element {}

/// `f32`, `f64` or a [`Complex`] of either, which Fourier transforms and factorisations take.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `f32`, `f64` or complex",
    note = "convert the tensor with `cast`"
)]
pub trait Field: Inexact + HasRealPart<RealPart: ComplexPart> {}

/// `f32` or `f64`: what a [`Complex`] is made of.
#[diagnostic::on_unimplemented(
    message = "a complex number is made of `f32` or `f64`, not of `{Self}`"
)]
pub trait ComplexPart: Float + Into<f64> {
    #[doc(hidden)]
    const ZERO: Self;
    #[doc(hidden)]
    const ONE: Self;
    #[doc(hidden)]
    fn rounded(value: f64) -> Self;
}

/// One impl serves all real types, so that the part of a float literal is known before its own type is.
#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number")]
pub trait HasRealPart {
    type RealPart: Numeric;
}

#[diagnostic::do_not_recommend]
impl<E: Numeric> HasRealPart for E {
    type RealPart = E;
}

#[diagnostic::do_not_recommend]
impl<T: ComplexPart> HasRealPart for Complex<T> {
    type RealPart = T;
}

/// A Rust integer of any type, as a position on an axis.
#[diagnostic::on_unimplemented(message = "a position is an integer, but this is `{Self}`")]
pub trait Position: Number {}

#[diagnostic::do_not_recommend]
impl<N: Number<Kind: Fits<i64>>> Position for N {}

mod sealed {
    pub trait Sealed {}
}

/// A Rust value that a formula can name without subscripts.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number",
    label = "a name without subscripts must be a Rust number",
    note = "a tensor needs its subscripts, even at rank 0: `x[]`"
)]
pub trait Number: sealed::Sealed + Copy {
    type Kind;
    /// The element type that it has when it meets no other.
    type Alone: Element;
    fn scalar(self) -> Scalar;
}

/// Says that numbers of this kind convert to `E` without losing their fraction or their meaning.
#[doc(hidden)]
pub trait Fits<E> {}
#[doc(hidden)]
pub struct IntegerKind;
#[doc(hidden)]
pub struct FloatKind;
#[doc(hidden)]
pub struct BoolKind;
#[doc(hidden)]
pub struct ComplexKind;

impl<E: Arithmetic> Fits<E> for IntegerKind {}
impl<E: Inexact> Fits<E> for FloatKind {}
impl<T> Fits<Complex<T>> for ComplexKind {}
impl Fits<bool> for BoolKind {}

macro_rules! numbers {
    ($($Type:ty: $Kind:ident, $Alone:ty, |$value:ident| $scalar:expr;)*) => {$(
        impl sealed::Sealed for $Type {}

        #[diagnostic::do_not_recommend]
        impl Number for $Type {
            type Kind = $Kind;
            type Alone = $Alone;

            #[inline(always)]
            fn scalar(self) -> Scalar {
                let $value = self;
                $scalar
            }
        }
    )*};
}

// The integers that are no element types.
numbers! {
    isize: IntegerKind, i64, |x| Scalar::Int(x as i64);
    // It saturates, so that a huge offset cannot wrap around into range.
    usize: IntegerKind, i64, |x| Scalar::Int(x.try_into().unwrap_or(i64::MAX));
}

impl<T: ComplexPart> sealed::Sealed for Complex<T> {}

#[diagnostic::do_not_recommend]
impl<T: ComplexPart> Number for Complex<T> {
    type Kind = ComplexKind;
    type Alone = Self;

    fn scalar(self) -> Scalar {
        Scalar::Complex(self.re.into(), self.im.into())
    }
}

#[diagnostic::do_not_recommend]
impl<T: ComplexPart> Element for Complex<T> {
    const DTYPE: DType = T::DTYPE.complex();

    fn from_scalar(value: Scalar) -> Self {
        Self::new(T::from_scalar(value), T::rounded(value.imaginary()))
    }
}

#[diagnostic::do_not_recommend]
impl<T: ComplexPart> Arithmetic for Complex<T> {}
#[diagnostic::do_not_recommend]
impl<T: ComplexPart> Inexact for Complex<T> {}
#[diagnostic::do_not_recommend]
impl<T: ComplexPart> Field for Complex<T> {}

/// A number whose type is spelled out, and not a parameter.
///
/// Where it meets no tensor, an `i16` or `u16` counts as an `i32`, and a `u32` or `u64` as an `i64`. Released programs
/// rely on that, and generic code relies on [`Number::Alone`].
#[doc(hidden)]
pub trait Concrete: Number {
    type Lone: Element;
}

impl<N: Concrete> Concrete for &N {
    type Lone = N::Lone;
}

impl<T: ComplexPart> Concrete for Complex<T> {
    type Lone = Self;
}

macro_rules! concrete {
    ($($Type:ty: $Lone:ty),*) => {$(
        impl Concrete for $Type {
            type Lone = $Lone;
        }
    )*};
}

concrete! {
    f32: f32, f64: f64, f16: f16, bf16: bf16, bool: bool, i8: i8, u8: u8, i32: i32, i64: i64,
    i16: i32, u16: i32, u32: i64, u64: i64, isize: i64, usize: i64
}

impl<N: Number> sealed::Sealed for &N {}

#[diagnostic::do_not_recommend]
impl<N: Number> Number for &N {
    type Kind = N::Kind;
    type Alone = N::Alone;

    fn scalar(self) -> Scalar {
        N::scalar(*self)
    }
}

macro_rules! elements {
    ([] $($Variant:ident $Type:ident $Family:ident;)*) => { $(elements!(@ $Family $Variant $Type);)* };
    (@ Complex $Variant:ident $Type:ident) => {
        #[diagnostic::do_not_recommend]
        impl Field for $Type {}

        #[diagnostic::do_not_recommend]
        impl ComplexPart for $Type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn rounded(value: f64) -> Self {
                Self::from_scalar(Scalar::Float(value))
            }
        }
    };
    (@ Float $Variant:ident $Type:ident) => {
        elements!(@ $Variant $Type: FloatKind, Arithmetic, Numeric, Inexact, Float);
    };
    (@ Half $Variant:ident $Type:ident) => { elements!(@ Float $Variant $Type); };
    (@ Bool $Variant:ident $Type:ident) => { elements!(@ $Variant $Type: BoolKind, Bitwise); };
    (@ $Integer:ident $Variant:ident $Type:ident) => {
        elements!(@ $Variant $Type: IntegerKind, Arithmetic, Numeric, Bitwise, Integer);
    };
    (@ $Variant:ident $Type:ident: $Kind:ident $(, $Trait:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl Element for $Type {
            const DTYPE: DType = DType::$Variant;

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                <Self as indicial_ir::Native>::from_scalar(value)
            }
        }

        numbers! { $Type: $Kind, $Type, |x| indicial_ir::Native::to_scalar(x); }
        $(#[diagnostic::do_not_recommend] impl $Trait for $Type {})*
    };
}

indicial_ir::element_types!(elements);

/// The Rust type of a row of that table.
macro_rules! element_of {
    (Complex $Part:ident) => { crate::Complex<$Part> };
    ($Family:ident $Type:ident) => { indicial_ir::types::$Type };
}

pub(crate) use element_of;
