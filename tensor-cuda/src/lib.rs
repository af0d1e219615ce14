//! The CUDA back end of the `indicial` crate. Nothing here is a stable interface.
//!
//! `steps` hands each step of a plan to a driver: `sweep` for maps, rows and scatters, `product` for contractions,
//! `tile` for other reductions over pairs, and `order` for sorting. A driver lays passes over threads with `binding`,
//! which gives a `nest`. `source/` prints that as CUDA C++, and `runtime/` compiles it. A `launch` then only fills in
//! addresses.

mod backend;
mod binding;
mod capture;
mod gemm;
mod launch;
mod nest;
mod order;
mod product;
mod recurrence;
mod runtime;
mod source;
mod split;
mod steps;
mod sweep;
mod tile;

pub use backend::open;
pub use capture::Graph;
pub use runtime::{Gpu, SideStream, count};
