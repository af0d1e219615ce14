//! Turns a program with sparse operands into one over their dense parts.
//!
//! Each sum with a sparse factor moves to statements of its own. One that contracts an axis of the matrix with
//! something that does not depend on the other axis is a matrix product. Any other runs over the stored entries,
//! with the matrix's indices looked up for each, as gathers and a scatter.

mod expand;
mod substitute;
mod sum;

pub use expand::{Expanded, Format, Part, Stored, expand};
