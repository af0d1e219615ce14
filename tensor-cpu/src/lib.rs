//! The CPU back end of the `indicial` crate. Nothing here is a stable interface.
//!
//! `code` hands each step of a plan to a driver, which adds its launches: `rows` for maps, rows and scatters,
//! `product/` for contractions and tiles, `small` for any of those with few points, and `primitive/` for the rest.
//! `pass/` runs one loop nest over one block, and `simd/` has the innermost loops.

mod backend;
mod code;
mod crew;
mod partial;
mod pass;
mod primitive;
mod product;
mod rows;
mod settings;
mod simd;
mod small;
pub mod threads;
mod transpose;

use indicial_runtime::blocks;

pub use backend::DEVICE;
pub use code::Hints;
pub use settings::Settings;
pub use simd::{Body, BodyNumber, Formula, Isa, Real};
