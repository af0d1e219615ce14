//! Layers that treat each position on its own.

use super::width::{HasWidth, SameWidth};
use crate::prelude::*;

/// `y = x · weightᵀ + bias` on the last axis.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct Linear<I: Dim, O: Dim, E: Float = f32> {
    /// Outputs by inputs.
    pub weight: Tensor<(O, I), E>,
    /// Added to each output.
    pub bias: Option<Tensor<(O,), E>>,
}

impl<I: Dim, O: Dim, E: Float> Linear<I, O, E> {
    /// Weights and biases drawn evenly from `±1 / sqrt(inputs)`.
    pub fn new(inputs: I, outputs: O, rng: &mut Rng) -> Self {
        Self {
            weight: by_fan_in((outputs, inputs), inputs.size(), rng),
            bias: Some(by_fan_in((outputs,), inputs.size(), rng)),
        }
    }

    /// The layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Takes any leading axes.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<S: Last + HasWidth<-1, I>>(
        &self,
        x: &Tensor<S, E>,
    ) -> Tensor<WithLast<S, O>, E> {
        let weight = S::Proof::matrix(&self.weight);
        match &self.bias {
            Some(bias) => tensor!(y[.., o] = x[.., i] * weight[o, i] + bias[o]),
            None => tensor!(y[.., o] = x[.., i] * weight[o, i]),
        }
    }
}

/// A table of `V` vectors of width `C`.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct Embedding<V: Dim, C: Dim, E: Float = f32> {
    /// One vector per row.
    pub weight: Tensor<(V, C), E>,
}

impl<V: Dim, C: Dim, E: Float> Embedding<V, C, E> {
    /// Vectors drawn from the standard normal distribution.
    pub fn new(count: V, width: C, rng: &mut Rng) -> Self {
        Self {
            weight: Tensor::normal_of((count, width), 0.0, 1.0, rng).requires_grad(),
        }
    }

    /// The vector of each id, on a new last axis.
    ///
    /// # Panics
    /// If an id is out of range.
    #[track_caller]
    pub fn forward<S: Lead>(&self, ids: &Tensor<S, impl Integer>) -> Tensor<S::Push<C>, E> {
        tensor!(y[.., c] = self.weight[ids[..], c])
    }

    /// [`forward`](Self::forward) with a row-sparse gradient, as PyTorch's `sparse=True` gives. The backward
    /// step and the optimizers then touch only the rows that were looked up.
    ///
    /// # Panics
    /// If an id is out of range.
    #[track_caller]
    pub fn forward_sparse<S: Lead>(&self, ids: &Tensor<S, impl Integer>) -> Tensor<S::Push<C>, E> {
        sparse::lookup(&self.weight, ids)
    }
}

/// Zeroes elements at random during training, and scales up the rest so that the mean stays.
#[derive(Clone, Copy, Debug, Module)]
#[module(nn = crate)]
pub struct Dropout {
    #[module(skip)]
    probability: f64,
}

impl Dropout {
    /// Takes the probability that an element is zeroed.
    ///
    /// # Panics
    /// If it is not from 0 to 1.
    #[track_caller]
    pub fn new(probability: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&probability),
            "a dropout probability is from 0 to 1, not {probability}"
        );
        Self { probability }
    }

    /// Drops elements if it is given a generator, as in training. Without one it changes nothing.
    pub fn forward<S: Shape, E: Float>(
        &self,
        x: &Tensor<S, E>,
        training: Option<&mut Rng>,
    ) -> Tensor<S, E> {
        let Some(rng) = training.filter(|_| self.probability > 0.0) else {
            return x.clone();
        };
        if let Some(is_dropped) = rng.__below_on(&x.device(), x.shape(), self.probability as f32) {
            return tensor!(
                y[..] = if is_dropped[..] {
                    0.0
                } else {
                    x[..] / (1.0 - self.probability)
                }
            );
        }
        let draws = Tensor::uniform_of(x.shape(), 0.0f32, 1.0, rng).to(&x.device());
        tensor!(
            y[..] = if draws[..] < self.probability {
                0.0
            } else {
                x[..] / (1.0 - self.probability)
            }
        )
    }
}
