//! Data-parallel training for [`indicial`], on MPI and NCCL.
//!
//! Every process runs the same program on its share of each batch. Start with [`World`].
//!
//! ```no_run
#![doc = include_str!("../examples/regression.rs")]
//! ```
#![warn(missing_docs)]

mod agreement;
mod average;
mod batches;
mod checkpoint;
mod engine;
mod model;
mod tensors;
mod world;

pub use batches::Share;
pub use engine::Reduction;
pub use world::World;

#[cfg(doctest)]
#[doc = include_str!("../../docs/distributed.md")]
struct Manual;
