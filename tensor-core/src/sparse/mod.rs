//! Matrices that store only some of their elements: [`Csr`], [`Coo`] and [`RowSparse`].
//!
//! Their shapes are typed as those of tensors are. In `tensor!`, one may be a factor of a sum of products.

mod common;
mod create;
mod entries;
mod formats;
mod lookup;
mod multiply;
mod pattern;

pub(crate) use create::expand_pointers;
pub(crate) use entries::Entries;
pub use formats::{Coo, Csr, RowSparse};
pub use lookup::lookup;
