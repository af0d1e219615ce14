//! Stochastic gradient descent.

use super::{Memory, Optimizer, Rule, State};
use crate::prelude::*;

/// Stochastic gradient descent with momentum, as in PyTorch. The fields may change between steps.
#[derive(Clone, Debug)]
pub struct Sgd {
    /// The learning rate.
    pub rate: f64,
    /// The share of the last direction that is kept.
    pub momentum: f64,
    /// This times each weight is added to its gradient; 0 at first.
    pub weight_decay: f64,
    state: State,
}

impl Sgd {
    /// With a momentum of 0 it stores nothing per weight.
    pub fn new(rate: f64, momentum: f64) -> Self {
        Self {
            rate,
            momentum,
            weight_decay: 0.0,
            state: State::default(),
        }
    }
}

impl Optimizer for Sgd {}

impl Rule for Sgd {
    const NAME: &'static str = "SGD";
    const SLOTS: &'static [&'static str] = &["momentum_buffer"];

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
        if self.momentum == 0.0 {
            return tensor!(mut w[..] -= self.rate * (g[..] + self.weight_decay * w[..]));
        }
        let [mut direction] = memory.take::<S, C, 1>(w.shape(), &w.device());
        tensor! {
            mut direction[..] = self.momentum * direction[..] + g[..] as C + self.weight_decay * w[..] as C;
            mut w[..] = (w[..] as C - self.rate * direction[..]) as E;
        }
        memory.slots.push(direction.into());
    }
}
