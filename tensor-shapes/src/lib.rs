//! Dims, shapes and their type-level rules. Use them through the `indicial` crate.
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arithmetic;
#[doc(hidden)]
pub mod axes;
mod axis;
mod broadcast;
mod combine;
mod dim;
#[doc(hidden)]
pub mod expression;
mod leading;
#[doc(hidden)]
pub mod message;
mod ranks;
#[doc(hidden)]
pub mod rules;
mod shape;
#[doc(hidden)]
pub mod slice;
#[allow(missing_docs)]
mod table;

pub use arithmetic::{DimAdd, DimDiv, DimMin, DimMul, DimOf, DimWindow};
pub use axes::{AllAxes, Ax, Axes, Diagonal, Permute};
pub use axis::{
    Axis, Flatten, Insert, Kept, Padded, Reduced, Reshape, Reverse, Squeeze, Transpose, WithAxis,
};
pub use broadcast::{Broadcast, BroadcastTo};
pub use combine::{Aligned, Joined, Matmul};
pub use dim::{Const, Dim, Dyn, One};
pub use leading::{Last, Last2, Lead, Lead2, Square, WithLast};
pub use shape::{ConstShape, R0, R1, R2, R3, R4, R5, R6, R7, R8, Shape};
pub use slice::Sliced;

mod sealed {
    pub trait Sealed {}

    /// Names a dim in a way that fails for any other type, so that inference stops at a mistake.
    pub trait IsDim {
        type Itself;
    }
}
