//! The methods and operators of `Tensor`. `fixtures.py` writes what NumPy and PyTorch give for them.

mod creation;
mod edges;
mod errors;
mod fixtures;
mod gradients;
mod layouts;
mod numerics;
mod table;
mod types;
mod views;

#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
