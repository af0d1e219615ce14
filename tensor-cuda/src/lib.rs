//! The CUDA back end of the `indicial` crate. Nothing here is a stable interface.
//!
//! `steps` hands each step of a plan to a driver: `sweep` for maps, rows and scatters, `product` for contractions,
//! `matrix` for those that it leaves to our own tensor-core kernel, `tile` for other reductions over pairs, `walk` for streams, and `order` for sorting. A driver lays passes over threads with `binding`,
//! which gives a `nest`. `source/` prints that as CUDA C++, and `runtime/` compiles it. A `launch` then only fills in
//! addresses.

mod backend;
mod binding;
mod capture;
mod draws;
mod gemm;
mod launch;
mod matrix;
mod nest;
mod order;
mod product;
mod proof;
mod recurrence;
mod runtime;
mod sort;
mod source;
mod split;
mod steps;
mod sweep;
mod tile;
mod walk;

pub use backend::open;
pub use capture::Graph;
pub use draws::Seed;
pub use runtime::{Bundle, Gpu, SideStream, count};
