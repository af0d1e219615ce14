//! Files against those of NumPy, SciPy, safetensors and Pillow, which `fixtures.py` writes.

mod allocations;
mod gguf;
#[cfg(feature = "image")]
mod images;
mod matrix_market;
mod mutations;
mod numbers;
mod numpy;
mod peers;
mod python;
mod shards;
mod support;
