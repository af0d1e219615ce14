//! Layers, losses, optimizers and checkpoints. `fixtures.py` and `fixtures_by_case.py` write what PyTorch gives for them.

mod checkpoints;
mod extremes;
mod layers;
mod layers_by_case;
mod loading;
mod mixed_precision;
mod models;
mod modules;
mod optimizers;
mod own_gradients;
mod recurrent;
mod sharing;

#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
