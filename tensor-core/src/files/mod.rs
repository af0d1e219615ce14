//! Tensors in files.

mod atomic;
mod data;
mod elements;
mod gguf;
#[cfg(feature = "image")]
mod image;
mod matrix_market;
mod npy;
mod npz;
mod safetensors;
mod scipy;
mod source;
mod zip;

pub use gguf::{Gguf, GgufValue};
pub use npz::Npz;
pub use safetensors::Safetensors;
