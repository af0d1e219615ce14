//! Adam with decoupled weight decay.

use super::{Memory, Optimizer, Rule, State};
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
    state: State,
}

impl AdamW {
    /// The optimizer with this learning rate.
    pub fn new(rate: f64) -> Self {
        Self {
            rate,
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 0.01,
            state: State::default(),
        }
    }
}

impl Optimizer for AdamW {}

impl Rule for AdamW {
    const NAME: &'static str = "AdamW";
    const SLOTS: &'static [&'static str] = &["exp_avg", "exp_avg_sq"];

    fn state(&self) -> &State {
        &self.state
    }

    fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    fn update<S: Shape, E: Float, C: Float>(
        &self,
        w: &mut Tensor<S, E>,
        g: &Tensor<S, E>,
        memory: &mut Memory,
    ) {
        let ((b1, b2), steps) = (self.betas, memory.steps as f64);
        let (pace, unbias) = (
            self.rate / (1.0 - b1.powf(steps)),
            (1.0 - b2.powf(steps)).sqrt().recip(),
        );
        let [mut m, mut v] = memory.take::<S, C, 2>(w.shape(), &w.device());
        tensor! {
            mut m[..] = b1 * m[..] + (1.0 - b1) * g[..] as C;
            mut v[..] = b2 * v[..] + (1.0 - b2) * square(g[..] as C);
            mut w[..] = ((1.0 - self.rate * self.weight_decay) * w[..] as C - pace * m[..] / (sqrt(v[..]) * unbias + self.eps)) as E;
        }
        memory.slots.extend([m.into(), v.into()]);
    }
}
