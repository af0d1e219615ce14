//! Normalisation layers.

use super::width::{HasWidth, SameWidth};
use crate::prelude::*;

/// Standardises the last axis, then scales and shifts it.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
#[non_exhaustive]
pub struct LayerNorm<C: Dim, E: Float = f32> {
    /// The scale, 1 at first.
    pub weight: Tensor<(C,), E>,
    /// The shift, 0 at first.
    pub bias: Tensor<(C,), E>,
    /// Added to the variance; 1e-5 at first.
    #[module(skip)]
    pub eps: f64,
}

impl<C: Dim, E: Float> LayerNorm<C, E> {
    /// The layer for a last axis of this width.
    pub fn new(width: C) -> Self {
        Self {
            weight: Tensor::ones_of((width,)).requires_grad(),
            bias: Tensor::zeros_of((width,)).requires_grad(),
            eps: 1e-5,
        }
    }

    /// Takes any leading axes.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<S: Last + HasWidth<-1, C>>(&self, x: &Tensor<S, E>) -> Tensor<S, E> {
        let [weight, bias] = [&self.weight, &self.bias].map(S::Proof::vector);
        tensor! {
            mu[..] = mean[c](x[.., c]);
            scale[..] = rsqrt(mean[c](square(x[.., c] - mu[..])) + self.eps);
            y[.., c] = (x[.., c] - mu[..]) * scale[..] * weight[c] + bias[c]
        }
    }
}

/// Divides the last axis by its root mean square, then scales it.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
#[non_exhaustive]
pub struct RmsNorm<C: Dim, E: Float = f32> {
    /// The scale, 1 at first.
    pub weight: Tensor<(C,), E>,
    /// Added to the mean square; 1e-6 at first.
    #[module(skip)]
    pub eps: f64,
}

impl<C: Dim, E: Float> RmsNorm<C, E> {
    /// The layer for a last axis of this width.
    pub fn new(width: C) -> Self {
        Self {
            weight: Tensor::ones_of((width,)).requires_grad(),
            eps: 1e-6,
        }
    }

    /// Takes any leading axes.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<S: Last + HasWidth<-1, C>>(&self, x: &Tensor<S, E>) -> Tensor<S, E> {
        let weight = S::Proof::vector(&self.weight);
        tensor! {
            scale[..] = rsqrt(mean[c](square(x[.., c])) + self.eps);
            y[.., c] = x[.., c] * scale[..] * weight[c]
        }
    }
}

/// Standardises each sample over groups of its channels, which are axis 1, and over all later axes.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct GroupNorm<C: Dim, E: Float = f32> {
    /// The scale of each channel, 1 at first.
    pub weight: Tensor<(C,), E>,
    /// The shift of each channel, 0 at first.
    pub bias: Tensor<(C,), E>,
    /// Added to the variance; 1e-5 at first.
    #[module(skip)]
    pub eps: f64,
    #[module(skip)]
    groups: usize,
}

impl<C: Dim, E: Float> GroupNorm<C, E> {
    /// The layer for this many groups and channels.
    ///
    /// # Panics
    /// If the groups do not divide the channels.
    #[track_caller]
    pub fn new(groups: usize, channels: C) -> Self {
        assert!(
            channels.size().checked_rem(groups) == Some(0),
            "{groups} groups do not divide {} channels",
            channels.size()
        );
        let LayerNorm { weight, bias, eps } = LayerNorm::new(channels);
        Self {
            weight,
            bias,
            eps,
            groups,
        }
    }

    /// Takes vectors, sequences or images.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<S: Shape + HasWidth<1, C>>(&self, x: &Tensor<S, E>) -> Tensor<S, E> {
        let flat = by_channel::<C, _, _>(x);
        let groups = self.groups;
        let (channels,) = self.weight.shape();
        let each = channels.size() / groups;
        let y = tensor! {
            mu[b, g < groups] = mean[c < each, n](flat[b, (g, c), n]);
            scale[b, g] = rsqrt(mean[c < each, n](square(flat[b, (g, c), n] - mu[b, g])) + self.eps);
            y[b, (g, c) < channels, n] =
                (flat[b, (g, c), n] - mu[b, g]) * scale[b, g] * self.weight[(g, c)] + self.bias[(g, c)]
                where c < each
        };
        y.reshape_to(x.shape())
    }
}

/// Standardises each channel, which is axis 1, over all other axes. It serves vectors, sequences and images.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
#[non_exhaustive]
pub struct BatchNorm<C: Dim, E: Float = f32> {
    /// The scale, 1 at first.
    pub weight: Tensor<(C,), E>,
    /// The shift, 0 at first.
    pub bias: Tensor<(C,), E>,
    /// The moving mean of the batches so far.
    #[module(buffer)]
    pub running_mean: Tensor<(C,), E>,
    /// Their moving variance.
    #[module(buffer)]
    pub running_var: Tensor<(C,), E>,
    /// How many there were.
    #[module(buffer)]
    pub num_batches_tracked: Tensor<R0, i64>,
    /// The share of each new batch in the moving statistics; 0.1 at first.
    #[module(skip)]
    pub momentum: f64,
    /// Added to the variance; 1e-5 at first.
    #[module(skip)]
    pub eps: f64,
}

impl<C: Dim, E: Float> BatchNorm<C, E> {
    /// The layer for this many channels.
    pub fn new(channels: C) -> Self {
        let LayerNorm { weight, bias, eps } = LayerNorm::new(channels);
        let (running_mean, running_var) = (bias.detach(), weight.detach());
        Self {
            weight,
            bias,
            running_mean,
            running_var,
            num_batches_tracked: Tensor::zeros(),
            momentum: 0.1,
            eps,
        }
    }

    /// Uses the moving statistics, as after training.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<S: Shape + HasWidth<1, C>>(&self, x: &Tensor<S, E>) -> Tensor<S, E> {
        let flat = by_channel::<C, _, _>(x);
        let y = tensor! {
            scale[c] = self.weight[c] * rsqrt(self.running_var[c] + self.eps);
            y[b, c, n] = (flat[b, c, n] - self.running_mean[c]) * scale[c] + self.bias[c]
        };
        y.reshape_to(x.shape())
    }

    /// Uses this batch's statistics, and adds them to the moving ones.
    ///
    /// # Panics
    /// If `Dyn` sizes differ, or a channel has fewer than two values.
    #[track_caller]
    pub fn forward_train<S: Shape + HasWidth<1, C>>(&mut self, x: &Tensor<S, E>) -> Tensor<S, E> {
        let flat = by_channel::<C, _, _>(x);
        let count = flat.sizes()[0] * flat.sizes()[2];
        assert!(
            count > 1,
            "batch normalisation needs two values per channel, but the shape is {:?}",
            x.sizes()
        );
        let y = tensor! {
            mu[c] = mean[b, n](flat[b, c, n]);
            var[c] = mean[b, n](square(flat[b, c, n] - mu[c]));
            scale[c] = self.weight[c] * rsqrt(var[c] + self.eps);
            mut self.running_mean[c] += self.momentum * (detach(mu[c]) - self.running_mean[c]);
            mut self.running_var[c] += self.momentum * (detach(var[c]) * (count / (count - 1.0)) - self.running_var[c]);
            y[b, c, n] = (flat[b, c, n] - mu[c]) * scale[c] + self.bias[c]
        };
        self.num_batches_tracked += 1;
        y.reshape_to(x.shape())
    }
}

/// Merges the axes after the channels.
fn by_channel<C: Dim, S: Shape, E: Float>(x: &Tensor<S, E>) -> Tensor<(Dyn<'b'>, C, Dyn<'n'>), E> {
    let sizes = x.sizes();
    let (leading, rest) = sizes.as_ref().split_at(2);
    let channels = C::from_size(leading[1]).expect("axis 1 has this dim");
    x.reshape_to((Dyn(leading[0]), channels, Dyn(rest.iter().product())))
}
