//! Stochastic gradient descent.

use super::{Optimizer, Rule, Step, accessors, group::ParameterGroup, memory::State, table::Row};
use crate::prelude::*;

/// Stochastic gradient descent with momentum, as in PyTorch. The fields may change between steps.
#[derive(Clone, Debug)]
pub struct Sgd {
    /// The learning rate.
    pub rate: f64,
    /// The share of the last direction that is kept.
    pub momentum: f64,
    /// Whether to look one step of the momentum ahead; false at first.
    pub nesterov: bool,
    /// This times each weight is added to its gradient; 0 at first.
    pub weight_decay: f64,
    /// Parameters with a rate or a decay of their own.
    pub groups: Vec<ParameterGroup>,
    state: State,
}

impl Sgd {
    /// With a momentum of 0 it stores no moments.
    pub fn new(rate: f64, momentum: f64) -> Self {
        Self {
            rate,
            momentum,
            nesterov: false,
            weight_decay: 0.0,
            groups: Vec::new(),
            state: State::default(),
        }
    }
}

impl Optimizer for Sgd {}

impl Rule for Sgd {
    const NAME: &'static str = "SGD";
    const SLOTS: &'static [&'static str] = &["momentum_buffer"];

    accessors!();

    fn uses_slots(&self) -> bool {
        self.momentum != 0.0
    }

    fn row(&self, step: Step) -> Option<Row> {
        let (of_gradient, of_direction) = if self.nesterov {
            (1.0, self.momentum)
        } else {
            (0.0, 1.0)
        };
        Some([
            step.weight_decay,
            step.rate,
            self.momentum,
            of_gradient,
            of_direction,
            0.0,
            0.0,
            0.0,
            0.0,
            0.0,
        ])
    }

    fn update<S: Shape, C: Float>(
        &self,
        w: &mut Tensor<S, C>,
        g: &Tensor<S, C>,
        slots: &mut [Tensor<S, C>],
        step: Step,
    ) {
        match slots {
            [direction] if self.nesterov => tensor! {
                mut direction[..] = self.momentum * direction[..] + g[..] + step.weight_decay * w[..];
                mut w[..] -= step.rate * (g[..] + step.weight_decay * w[..] + self.momentum * direction[..]);
            },
            [direction] => tensor! {
                mut direction[..] = self.momentum * direction[..] + g[..] + step.weight_decay * w[..];
                mut w[..] = w[..] - step.rate * direction[..];
            },
            _ => tensor!(mut w[..] -= step.rate * (g[..] + step.weight_decay * w[..])),
        }
    }
}
