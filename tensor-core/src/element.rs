//! What a tensor can hold, and which Rust numbers can meet it.

use half::{bf16, f16};
use indicial_ir::{DType, Scalar};
use std::fmt::{Debug, Display};

/// A type that a tensor can hold: `f32`, `f64`, `f16`, `bf16`, `i8`, `u8`, `i32`, `i64` or `bool`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    note = "the element types are f32, f64, f16, bf16, i8, u8, i32, i64 and bool"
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

/// An element type with arithmetic: any but `bool`.
pub trait Numeric: Element {}

/// A floating-point element type.
pub trait Float: Numeric {}

/// An integer element type.
pub trait Integer: Numeric {}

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

impl<E: Numeric> Fits<E> for IntegerKind {}
impl<E: Float> Fits<E> for FloatKind {}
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
    i16: IntegerKind, i32, |x| Scalar::Int(x.into());
    u16: IntegerKind, i32, |x| Scalar::Int(x.into());
    u32: IntegerKind, i64, |x| Scalar::Int(x.into());
    isize: IntegerKind, i64, |x| Scalar::Int(x as i64);
    // These saturate, so that a huge offset cannot wrap around into range.
    u64: IntegerKind, i64, |x| Scalar::Int(x.try_into().unwrap_or(i64::MAX));
    usize: IntegerKind, i64, |x| Scalar::Int(x.try_into().unwrap_or(i64::MAX));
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
    ([] $($Variant:ident $Type:ident $Family:ident;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Element for $Type {
            const DTYPE: DType = DType::$Variant;

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                <Self as indicial_ir::Native>::from_scalar(value)
            }
        }

        elements!(@ $Family $Type);
    )*};
    (@ Float $Type:ident) => { elements!(@ $Type: FloatKind, Numeric, Float); };
    (@ Half $Type:ident) => { elements!(@ Float $Type); };
    (@ Bool $Type:ident) => { elements!(@ $Type: BoolKind); };
    (@ $Integer:ident $Type:ident) => { elements!(@ $Type: IntegerKind, Numeric, Integer); };
    (@ $Type:ident: $Kind:ident $(, $Trait:ident)*) => {
        numbers! { $Type: $Kind, $Type, |x| indicial_ir::Native::to_scalar(x); }
        $(#[diagnostic::do_not_recommend] impl $Trait for $Type {})*
    };
}

indicial_ir::element_types!(elements);
