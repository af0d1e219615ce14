//! Contractions and tiles.
//!
//! `pair` takes a product of two factors, and `tile` any other reduction over pairs. A small one is done `whole`.
//! Otherwise `geometry` sees it as a batch of matrix products, and `blocked` gives each task one block of the result,
//! which `matrix`, `packed`, `direct`, `sliding`, `windows`, `rounded` or `portable` computes. A padded factor may get a
//! `margin` on the way.

mod blocked;
mod direct;
mod geometry;
mod margin;
mod matrix;
mod pack;
mod packed;
mod pair;
mod portable;
#[cfg(target_arch = "x86_64")]
mod rounded;
mod sliding;
mod tile;
mod whole;
mod windows;

pub use blocked::Epilogue;
pub use tile::tile;
