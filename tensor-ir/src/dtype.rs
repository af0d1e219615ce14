//! Element types, and single values of any of them.

use half::{bf16, f16};
use std::fmt;

/// An element type, as a run-time value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `f16`
    F16,
    /// `bf16`
    BF16,
    /// `i8`
    I8,
    /// `u8`
    U8,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `bool`
    Bool,
}

impl DType {
    #[doc(hidden)]
    pub const ALL: [Self; 9] =
        [Self::F32, Self::F64, Self::F16, Self::BF16, Self::I8, Self::U8, Self::I32, Self::I64, Self::Bool];

    /// The size of one element in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::I8 | Self::U8 | Self::Bool => 1,
        }
    }

    /// The name of the Rust type, such as `"bf16"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::Bool => "bool",
        }
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    /// Whether this is an integer type.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::U8 | Self::I32 | Self::I64)
    }

    /// The type that arithmetic on these elements is done in.
    #[doc(hidden)]
    #[inline]
    pub const fn compute(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            other => other,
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
        let name = text.to_ascii_lowercase().replace("float", "f").replace("uint", "u").replace("int", "i");
        Self::ALL.into_iter().find(|dtype| dtype.name() == name).ok_or_else(|| ParseDTypeError(text.into()))
    }
}

/// A name that is not that of a [`DType`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseDTypeError(String);

impl fmt::Display for ParseDTypeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not an element type; those are {}", self.0, DType::ALL.map(DType::name).join(", "))
    }
}

impl std::error::Error for ParseDTypeError {}

/// One value, held in the widest type of its kind.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Float(f64),
    Int(i64),
    Bool(bool),
}

impl Scalar {
    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f64,
            Self::Bool(value) => f64::from(u8::from(value)),
        }
    }

    #[inline(always)]
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Float(value) => value as i64,
            Self::Int(value) => value,
            Self::Bool(value) => i64::from(value),
        }
    }

    #[inline(always)]
    pub fn to_bool(self) -> bool {
        match self {
            Self::Float(value) => value != 0.0,
            Self::Int(value) => value != 0,
            Self::Bool(value) => value,
        }
    }

    /// The value after Rust's `as`. Anything but zero is `true`.
    #[inline(always)]
    pub fn cast(self, to: DType) -> Self {
        macro_rules! through {
            ($type:ty) => {
                match self {
                    Self::Float(value) => value as $type,
                    _ => self.to_i64() as $type,
                }
            };
        }
        match to {
            DType::F32 => Self::Float(through!(f32).into()),
            DType::F64 => Self::Float(self.to_f64()),
            DType::F16 => Self::Float(f16::from_f32(through!(f32)).into()),
            DType::BF16 => Self::Float(bf16::from_f32(through!(f32)).into()),
            DType::I8 => Self::Int(through!(i8).into()),
            DType::U8 => Self::Int(through!(u8).into()),
            DType::I32 => Self::Int(through!(i32).into()),
            DType::I64 => Self::Int(self.to_i64()),
            DType::Bool => Self::Bool(self.to_bool()),
        }
    }

    /// The widest element type of this value's kind.
    pub fn dtype(self) -> DType {
        match self {
            Self::Float(_) => DType::F64,
            Self::Int(_) => DType::I64,
            Self::Bool(_) => DType::Bool,
        }
    }

    fn identity(self) -> (DType, u64) {
        match self {
            Self::Float(value) => (DType::F64, value.to_bits()),
            other => (other.dtype(), other.to_i64() as u64),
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
