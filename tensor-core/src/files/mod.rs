//! Tensors in files.

mod atomic;
#[cfg(feature = "image")]
mod image;
mod safetensors;
mod source;

pub use safetensors::Safetensors;
