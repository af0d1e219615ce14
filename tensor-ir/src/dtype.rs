//! Element types, and single values of any of them.

use half::{bf16, f16};
use std::fmt;

/// The table of element types: each one's variant of [`DType`], its Rust type and its [`Family`]. A complex type has
/// the Rust type of its parts.
///
/// It hands its rows to a macro, after any further tokens in brackets. Everything else follows from them. Stored
/// tensors may name a type by its position, so a new row goes last.
#[macro_export]
macro_rules! element_types {
    ($($then:ident)::+ $(, $($more:tt)*)?) => {
        $($then)::+! {
            [$($($more)*)?]
            F32 f32 Float;
            F64 f64 Float;
            F16 f16 Half;
            BF16 bf16 Half;
            I8 i8 Signed;
            U8 u8 Unsigned;
            I32 i32 Signed;
            I64 i64 Signed;
            Bool bool Bool;
            I16 i16 Signed;
            U16 u16 Unsigned;
            U32 u32 Unsigned;
            U64 u64 Unsigned;
            ComplexF32 f32 Complex;
            ComplexF64 f64 Complex;
        }
    };
}

/// The Rust types of that table, under names that a caller cannot shadow.
pub mod types {
    pub use core::primitive::*;
    pub use half::{bf16, f16};
}

/// What kind of values an element type holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Float,
    /// Floats that are only stored so, and computed as `f32`.
    Half,
    /// The same, in [blocks](crate::Quantization). They are only read, and no typed tensor has them.
    Blocks,
    Signed,
    Unsigned,
    Bool,
    /// Pairs of floats. No kernel sees them: see [`complex`](crate::complex).
    Complex,
}

/// The Rust type of a [`DType`].
pub trait Native: Copy {
    const DTYPE: DType;

    /// Converts as `as` does. Anything but zero is `true`.
    fn from_scalar(value: Scalar) -> Self;

    fn to_scalar(self) -> Scalar;
}

macro_rules! define {
    ([] $($Variant:ident $Type:ident $Family:ident;)*) => {
        crate::quantization::quantizations!(define [$($Variant $Type $Family;)*]);
    };
    ([$($Variant:ident $Type:ident $Family:ident;)*] $($Format:ident $len:literal $bytes:literal $doc:literal)*) => {
        /// An element type, as a run-time value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", define!(@name $Family $Type), "`")] $Variant,)*
            $(#[doc(hidden)] #[allow(non_camel_case_types)] $Format,)*
        }

        impl DType {
            #[doc(hidden)]
            pub const ALL: [Self; [$(Self::$Variant),*].len()] = [$(Self::$Variant),*];

            /// The size of one element in bytes.
            #[inline]
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$Variant => size_of::<$Type>() << matches!(Family::$Family, Family::Complex) as u32,)*
                    $(Self::$Format)|* => 1,
                }
            }

            /// The name of the Rust type, such as `"bf16"`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$Variant => define!(@name $Family $Type),)* $(Self::$Format => stringify!($Format),)* }
            }

            #[doc(hidden)]
            #[inline]
            pub const fn family(self) -> Family {
                match self { $(Self::$Variant => Family::$Family,)* $(Self::$Format)|* => Family::Blocks }
            }
        }

        $(define!(@native $Family $Variant $Type);)*

        impl Scalar {
            /// The value after Rust's `as`. Anything but zero is `true`.
            #[inline(always)]
            pub fn cast(self, to: DType) -> Self {
                match to {
                    $(DType::$Variant => define!(@cast $Family $Type self),)*
                    $(DType::$Format)|* => f32::from_scalar(self).to_scalar(),
                }
            }

            /// A word that starts with the bytes of the value as `dtype`, which is not complex.
            #[inline(always)]
            pub fn to_word(self, dtype: DType) -> u64 {
                let mut word = [0; 8];
                match dtype {
                    $(DType::$Variant => {
                        let value = $Type::from_scalar(self);
                        word[..size_of::<$Type>()].copy_from_slice(&define!(@bytes $Family value));
                    })*
                    $(DType::$Format)|* => unreachable!("no number is quantised"),
                }
                u64::from_ne_bytes(word)
            }
        }
    };
    (@name Complex $Type:ident) => { concat!("Complex<", stringify!($Type), ">") };
    (@name $Family:ident $Type:ident) => { stringify!($Type) };
    (@native Complex $Variant:ident $Type:ident) => {};
    (@native $Family:ident $Variant:ident $Type:ident) => {
        #[allow(clippy::unnecessary_cast, reason = "one text serves every type")]
        impl Native for $Type {
            const DTYPE: DType = DType::$Variant;

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                define!(@from $Family value)
            }

            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                define!(@to $Family self)
            }
        }
    };
    (@cast Complex $Type:ident $value:ident) => {
        Scalar::Complex($Type::from_scalar($value).into(), ($value.imaginary() as $Type).into())
    };
    (@cast $Family:ident $Type:ident $value:ident) => { $Type::from_scalar($value).to_scalar() };
    (@from Half $value:ident) => { Self::from_f32(f32::from_scalar($value)) };
    (@from Bool $value:ident) => { $value.to_bool() };
    (@from $Family:ident $value:ident) => {
        match $value {
            Scalar::Float(float) | Scalar::Complex(float, _) => float as Self,
            Scalar::Unsigned(unsigned) => unsigned as Self,
            other => other.to_i64() as Self,
        }
    };
    (@to Float $value:ident) => { Scalar::Float($value.into()) };
    (@to Half $value:ident) => { Scalar::Float($value.to_f32().into()) };
    (@to Bool $value:ident) => { Scalar::Bool($value) };
    (@to Unsigned $value:ident) => {
        if Self::BITS == u64::BITS { Scalar::Unsigned($value as u64) } else { Scalar::Int($value as i64) }
    };
    (@to $Family:ident $value:ident) => { Scalar::Int($value.into()) };
    (@bytes Bool $value:ident) => { [u8::from($value)] };
    (@bytes $Family:ident $value:ident) => { $value.to_ne_bytes() };
}

element_types!(define);

impl DType {
    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.family(), Family::Float | Family::Half | Family::Blocks)
    }

    /// Whether this is an integer type.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.family(), Family::Signed | Family::Unsigned)
    }

    /// Whether this is a complex type.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self.family(), Family::Complex)
    }

    /// The type that a read of such an element has in the notation.
    #[doc(hidden)]
    #[inline]
    pub const fn as_read(self) -> Self {
        match self.family() {
            Family::Blocks => Self::F32,
            _ => self,
        }
    }

    /// The type of a real part. A type that is not complex is its own.
    #[doc(hidden)]
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Self::ComplexF32 => Self::F32,
            Self::ComplexF64 => Self::F64,
            _ => self,
        }
    }

    /// The narrowest complex type that holds values of this type.
    #[doc(hidden)]
    pub const fn complex(self) -> Self {
        match self.real().compute() {
            Self::F32 => Self::ComplexF32,
            _ => Self::ComplexF64,
        }
    }

    /// The widest type of this one's kind.
    #[doc(hidden)]
    pub fn widest(self) -> Self {
        Scalar::Int(0).cast(self).dtype()
    }

    /// The type that arithmetic on these elements is done in.
    #[doc(hidden)]
    #[inline]
    pub const fn compute(self) -> Self {
        match self.family() {
            Family::Half | Family::Blocks => Self::F32,
            _ => self,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Takes Rust's name of a type, such as `f32`, or that of NumPy and PyTorch, such as `float32`, in any case.
impl std::str::FromStr for DType {
    type Err = ParseDTypeError;

    fn from_str(text: &str) -> Result<Self, ParseDTypeError> {
        let name = text
            .to_ascii_lowercase()
            .replace("complex64", "complex<f32>")
            .replace("complex128", "complex<f64>")
            .replace("float", "f")
            .replace("uint", "u")
            .replace("int", "i");
        Self::ALL
            .into_iter()
            .find(|dtype| dtype.name().eq_ignore_ascii_case(&name))
            .ok_or_else(|| ParseDTypeError(text.into()))
    }
}

/// A name that is not that of a [`DType`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseDTypeError(String);

impl fmt::Display for ParseDTypeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` is not an element type; those are {}",
            self.0,
            DType::ALL.map(DType::name).join(", ")
        )
    }
}

impl std::error::Error for ParseDTypeError {}

/// One value, held in the widest type of its kind.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Float(f64),
    Int(i64),
    Bool(bool),
    /// Only `u64` has these.
    Unsigned(u64),
    Complex(f64, f64),
}

impl Scalar {
    /// Of a complex number, the real part.
    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) | Self::Complex(value, _) => value,
            Self::Int(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Bool(value) => f64::from(u8::from(value)),
        }
    }

    #[inline(always)]
    pub fn imaginary(self) -> f64 {
        if let Self::Complex(_, value) = self {
            value
        } else {
            0.0
        }
    }

    /// Saturates, so that a huge offset cannot wrap around into range.
    #[inline(always)]
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Float(value) | Self::Complex(value, _) => value as i64,
            Self::Int(value) => value,
            Self::Unsigned(value) => value.try_into().unwrap_or(i64::MAX),
            Self::Bool(value) => i64::from(value),
        }
    }

    /// Exact for every integer.
    pub fn to_i128(self) -> i128 {
        if let Self::Unsigned(value) = self {
            value.into()
        } else {
            self.to_i64().into()
        }
    }

    #[inline(always)]
    pub fn to_bool(self) -> bool {
        match self {
            Self::Float(value) => value != 0.0,
            Self::Int(value) => value != 0,
            Self::Unsigned(value) => value != 0,
            Self::Complex(re, im) => re != 0.0 || im != 0.0,
            Self::Bool(value) => value,
        }
    }

    /// The widest element type of this value's kind.
    pub fn dtype(self) -> DType {
        match self {
            Self::Float(_) => DType::F64,
            Self::Int(_) => DType::I64,
            Self::Unsigned(_) => DType::U64,
            Self::Complex(..) => DType::ComplexF64,
            Self::Bool(_) => DType::Bool,
        }
    }

    fn identity(self) -> (DType, u64, u64) {
        match self {
            Self::Float(re) | Self::Complex(re, _) => {
                (self.dtype(), re.to_bits(), self.imaginary().to_bits())
            }
            other => (other.dtype(), u64::from_scalar(other), 0),
        }
    }
}

/// Compares bits, so that equal constants in a program are found, NaN included.
impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Scalar {}

impl std::hash::Hash for Scalar {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
