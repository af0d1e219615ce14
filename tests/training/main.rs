//! Layers, losses, optimizers and checkpoints. `fixtures.py` writes what PyTorch gives for them.

mod checkpoints;
mod extremes;
mod layers;
mod models;
mod recurrent;
mod sharing;

#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
