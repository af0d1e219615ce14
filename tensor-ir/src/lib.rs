//! The compiler inside `indicial`. Nothing here is a stable interface.
//!
//! A [`Program`] is what the user wrote, with names resolved. [`verify`] checks that it is well formed,
//! [`elaborate`] specialises it to ranks and element types, and [`plan::Plan`] turns the result into
//! fused kernels. [`evaluate`] runs an elaborated program naively in `f64`, as an oracle for tests.
#![forbid(unsafe_code)]

pub mod body;
pub mod complex;
mod dtype;
mod elaborate;
pub mod evaluate;
pub mod floats;
pub mod formula;
pub mod function;
pub mod gradient;
mod limit;
pub mod order;
pub mod plan;
mod primitive;
mod program;
mod quantization;
pub mod recurrence;
mod reducer;
pub mod rework;
pub mod rewrite;
pub mod sizes;
pub mod slice;
pub mod sparse;
pub mod stream;
mod subscript;
mod verify;
mod wire;

pub use dtype::{DType, Family, Native, ParseDTypeError, Scalar, types};
pub use elaborate::{Signature, Typed, elaborate};
pub use function::Op;
pub use limit::Limit;
pub use primitive::Primitive;
pub use program::{Expr, Index, Mode, Program, Range, Role, Statement, TensorDecl, Type};
pub use quantization::Quantization;
pub use reducer::{Along, Reducer};
pub use subscript::{Access, Atom, IndexId, Int, Subscript, TensorId, Term};
pub use verify::verify;
