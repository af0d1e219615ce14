//! Tensors in files.

mod atomic;
mod safetensors;

pub use safetensors::Safetensors;
