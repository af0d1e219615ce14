//! Layers, losses, optimizers and checkpoints. Use them as `indicial::nn`.
//!
//! Layers have PyTorch's initialisation, weight names and layouts. Their sizes are dims, so `Const` and
//! `Dyn` serve alike, and layers that do not chain fail under `cargo check`.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

macro_rules! tensor {
    ($($notation:tt)*) => { indicial_macros::expand!($crate panic $($notation)*) };
}

mod batches;
mod checkpoint;
mod layers;
mod leaf;
mod loss;
mod module;
mod names;
mod optim;
mod sample;
mod summary;

use indicial_core::private as __private;

pub use batches::shuffled_batches;
pub use checkpoint::{LoadReport, Loader, load, load_training, save, save_training};
pub use indicial_macros::Module;
pub use layers::{
    attention::MultiheadAttention,
    conv::{Conv1d, Conv2d},
    conv_transpose::{ConvTranspose1d, ConvTranspose2d},
    dense::{Dropout, Embedding, Linear},
    norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm},
    pad::{circular_pad1d, circular_pad2d, reflection_pad1d, reflection_pad2d},
    pool::{
        adaptive_avg_pool1d, adaptive_avg_pool2d, avg_pool1d, avg_pool2d, max_pool1d, max_pool2d,
    },
    recurrent::{Gru, Lstm},
    resize::{Interpolation, interpolate},
    window::Window,
};
pub use loss::{
    binary_cross_entropy_with_logits, cross_entropy, cross_entropy_ignoring,
    cross_entropy_smoothed, mse,
};
pub use module::{
    Module, Visitor, VisitorMut, deep_copy, field_name, freeze, parameter_count, skip_init, to,
    unfreeze,
};
pub use optim::{
    Optimizer, Step,
    adam::{Adam, AdamW},
    clip::clip_gradients,
    custom::{CustomOptimizer, UpdateRule},
    group::ParameterGroup,
    scaler::LossScaler,
    schedule::Schedule,
    sgd::Sgd,
    training::TrainingStep,
};
pub use sample::categorical;
pub use summary::summary;

/// What every file here needs.
mod prelude {
    pub use crate::Module;
    pub use indicial_core::*;
    pub use indicial_shapes::*;

    pub type Any = Dyn<'_'>;

    /// A parameter drawn evenly from `-bound..bound`.
    pub fn uniform<S: Shape, E: Float>(shape: S, bound: f64, rng: &mut Rng) -> Tensor<S, E> {
        // Scaling the stand-in would give it the memory of the whole tensor.
        if private::skips_draws() {
            return Tensor::normal_of(shape, 0.0, 1.0, rng).requires_grad();
        }
        (Tensor::<S, f32>::uniform_of(shape, -1.0, 1.0, rng) * bound)
            .cast()
            .requires_grad()
    }

    /// PyTorch's default for a layer that sums over `fan_in` inputs.
    pub fn by_fan_in<S: Shape, E: Float>(shape: S, fan_in: usize, rng: &mut Rng) -> Tensor<S, E> {
        uniform(shape, (fan_in.max(1) as f64).sqrt().recip(), rng)
    }
}
