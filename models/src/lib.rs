//! Pretrained models written in `tensor!`, and what it takes to run them.

pub mod bert;
#[cfg(feature = "cli")]
pub mod command;
#[cfg(feature = "cli")]
pub mod corpus;
#[cfg(feature = "cli")]
pub mod curve;
pub mod decoder;
pub mod gpt2;
#[cfg(feature = "cli")]
pub mod hub;
pub mod llama;
pub mod lora;
pub mod picture;
pub mod resnet;
pub mod sampling;
pub mod stored;
