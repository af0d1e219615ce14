//! Tensors in files.

mod safetensors;

pub use safetensors::Safetensors;
