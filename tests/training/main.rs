//! Layers, losses, optimizers and checkpoints. `fixtures.py` writes what PyTorch gives for them.

mod checkpoints;
mod layers;
mod models;

#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
