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
    Number<Alone = Self, Kind: Fits<Self>> + PartialOrd + Default + Debug + Display + Send + Sync + 'static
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

numbers! {
    f32: FloatKind, f32, |x| Scalar::Float(x.into());
    f64: FloatKind, f64, |x| Scalar::Float(x);
    f16: FloatKind, f16, |x| Scalar::Float(x.to_f32().into());
    bf16: FloatKind, bf16, |x| Scalar::Float(x.to_f32().into());
    i8: IntegerKind, i8, |x| Scalar::Int(x.into());
    u8: IntegerKind, u8, |x| Scalar::Int(x.into());
    i16: IntegerKind, i32, |x| Scalar::Int(x.into());
    u16: IntegerKind, i32, |x| Scalar::Int(x.into());
    i32: IntegerKind, i32, |x| Scalar::Int(x.into());
    u32: IntegerKind, i64, |x| Scalar::Int(x.into());
    i64: IntegerKind, i64, |x| Scalar::Int(x);
    isize: IntegerKind, i64, |x| Scalar::Int(x as i64);
    // These saturate, so that a huge offset cannot wrap around into range.
    u64: IntegerKind, i64, |x| Scalar::Int(x.try_into().unwrap_or(i64::MAX));
    usize: IntegerKind, i64, |x| Scalar::Int(x.try_into().unwrap_or(i64::MAX));
    bool: BoolKind, bool, |x| Scalar::Bool(x);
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
    ($($Type:ident $DTYPE:ident $([$($Trait:ident),*])? $(= $convert:expr)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Element for $Type {
            const DTYPE: DType = DType::$DTYPE;

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                elements!(@convert value $($convert)?)
            }
        }

        $($(#[diagnostic::do_not_recommend] impl $Trait for $Type {})*)?
    )*};
    (@convert $value:ident $convert:expr) => { $convert($value) };
    (@convert $value:ident) => {
        match $value {
            Scalar::Float(float) => float as Self,
            other => other.to_i64() as Self,
        }
    };
}

elements! {
    f32 F32 [Numeric, Float];
    f64 F64 [Numeric, Float];
    f16 F16 [Numeric, Float] = |value| f16::from_f32(f32::from_scalar(value));
    bf16 BF16 [Numeric, Float] = |value| bf16::from_f32(f32::from_scalar(value));
    i8 I8 [Numeric, Integer];
    u8 U8 [Numeric, Integer];
    i32 I32 [Numeric, Integer];
    i64 I64 [Numeric, Integer];
    bool Bool = Scalar::to_bool;
}
