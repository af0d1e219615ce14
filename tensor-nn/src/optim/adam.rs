//! Adam, with its weight decay in the gradient or apart from it.

use super::{Optimizer, Rule, Step, accessors, group::ParameterGroup, memory::State, table::Row};
use crate::prelude::*;

/// AdamW, with PyTorch's defaults. The fields may change between steps.
#[derive(Clone, Debug)]
pub struct AdamW {
    /// The learning rate.
    pub rate: f64,
    /// How much of the moving mean and of the moving square is kept; 0.9 and 0.999 at first.
    pub betas: (f64, f64),
    /// Added to the root of the moving square; 1e-8 at first.
    pub eps: f64,
    /// Each step shrinks the weights by this times the rate; 0.01 at first.
    pub weight_decay: f64,
    /// Parameters with a rate or a decay of their own.
    pub groups: Vec<ParameterGroup>,
    state: State,
}

/// Adam, with PyTorch's defaults. It differs from [`AdamW`] only in its weight decay.
#[derive(Clone, Debug)]
pub struct Adam {
    /// The learning rate.
    pub rate: f64,
    /// How much of the moving mean and of the moving square is kept; 0.9 and 0.999 at first.
    pub betas: (f64, f64),
    /// Added to the root of the moving square; 1e-8 at first.
    pub eps: f64,
    /// This times each weight is added to its gradient; 0 at first.
    pub weight_decay: f64,
    /// Parameters with a rate or a decay of their own.
    pub groups: Vec<ParameterGroup>,
    state: State,
}

macro_rules! adam {
    ($Optimizer:ident, $weight_decay:literal, $decay:expr) => {
        impl $Optimizer {
            /// The optimizer with this learning rate.
            pub fn new(rate: f64) -> Self {
                Self {
                    rate,
                    betas: (0.9, 0.999),
                    eps: 1e-8,
                    weight_decay: $weight_decay,
                    groups: Vec::new(),
                    state: State::default(),
                }
            }
        }

        impl Optimizer for $Optimizer {}

        impl Rule for $Optimizer {
            const NAME: &'static str = stringify!($Optimizer);
            const SLOTS: &'static [&'static str] = &["exp_avg", "exp_avg_sq"];

            accessors!();

            fn row(&self, step: Step) -> Option<Row> {
                Some(row(step, self.betas, self.eps, $decay))
            }

            fn update<S: Shape, C: Float>(
                &self,
                weights: &mut Tensor<S, C>,
                gradient: &Tensor<S, C>,
                slots: &mut [Tensor<S, C>],
                step: Step,
            ) {
                update(weights, gradient, slots, step, self.betas, self.eps, $decay);
            }
        }
    };
}

adam!(AdamW, 0.01, Decay::OfWeights);
adam!(Adam, 0.0, Decay::InGradient);

enum Decay {
    OfWeights,
    InGradient,
}

/// The rate and the factor of the root of the moving square, each without the bias of their start at zero.
fn unbiased(step: Step, (b1, b2): (f64, f64)) -> (f64, f64) {
    let count = step.count as f64;
    (
        step.rate / (1.0 - b1.powf(count)),
        (1.0 - b2.powf(count)).sqrt().recip(),
    )
}

fn row(step: Step, (b1, b2): (f64, f64), eps: f64, decay: Decay) -> Row {
    let (pace, unbias) = unbiased(step, (b1, b2));
    let (in_gradient, kept) = match decay {
        Decay::OfWeights => (0.0, 1.0 - step.rate * step.weight_decay),
        Decay::InGradient => (step.weight_decay, 1.0),
    };
    [
        in_gradient,
        pace,
        b1,
        1.0 - b1,
        b2,
        1.0 - b2,
        unbias,
        eps,
        kept,
        0.0,
    ]
}

fn update<S: Shape, C: Float>(
    w: &mut Tensor<S, C>,
    g: &Tensor<S, C>,
    slots: &mut [Tensor<S, C>],
    step: Step,
    (b1, b2): (f64, f64),
    eps: f64,
    decay: Decay,
) {
    let [m, v] = slots else {
        unreachable!("Adam has two slots")
    };
    let (pace, unbias) = unbiased(step, (b1, b2));
    match decay {
        Decay::OfWeights => tensor! {
            mut m[..] = b1 * m[..] + (1.0 - b1) * g[..];
            mut v[..] = b2 * v[..] + (1.0 - b2) * square(g[..]);
            mut w[..] = (1.0 - step.rate * step.weight_decay) * w[..] - pace * m[..] / (sqrt(v[..]) * unbias + eps);
        },
        Decay::InGradient => tensor! {
            mut m[..] = b1 * m[..] + (1.0 - b1) * (g[..] + step.weight_decay * w[..]);
            mut v[..] = b2 * v[..] + (1.0 - b2) * square(g[..] + step.weight_decay * w[..]);
            mut w[..] -= pace * m[..] / (sqrt(v[..]) * unbias + eps);
        },
    }
}
