//! Pretrained models written in `tensor!`, and what it takes to run them.

pub mod gpt2;
#[cfg(feature = "cli")]
pub mod hub;
pub mod sampling;
