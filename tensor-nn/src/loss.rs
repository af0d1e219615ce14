//! Losses. Each is a mean, as is PyTorch's default.

use crate::prelude::*;

/// The negative log-likelihood of each label under the softmax of the last axis. The label -100 is ignored.
///
/// # Panics
/// If another label is out of range, or `Dyn` sizes differ.
#[track_caller]
pub fn cross_entropy<S: Last, E: Float>(
    logits: &Tensor<S, E>,
    labels: &Tensor<S::Lead, impl Integer>,
) -> Tensor<R0, E> {
    cross_entropy_ignoring(logits, labels, -100)
}

/// [`cross_entropy`] over the labels other than `ignored`. If there are none, it is NaN.
///
/// # Panics
/// If another label is out of range, or `Dyn` sizes differ.
#[track_caller]
pub fn cross_entropy_ignoring<S: Last, E: Float>(
    logits: &Tensor<S, E>,
    labels: &Tensor<S::Lead, impl Integer>,
    ignored: i64,
) -> Tensor<R0, E> {
    // `logsumexp` would add the greatest logit back, and round the loss to that one's precision.
    tensor! {
        top[..] = detach(max[c](logits[.., c]));
        each[..] = if labels[..] == ignored { 0.0 } else {
            ln(sum[c](exp(logits[.., c] - top[..]))) - (logits[.., labels[..]] - top[..])
        };
        loss[] = (sum[..](each[..] as f64) / sum[..]((labels[..] != ignored) as f64)) as E
    }
}

/// The cross-entropy between `sigmoid(logits)` and targets from 0 to 1. Large logits do not overflow.
///
/// # Panics
/// If `Dyn` sizes differ.
#[track_caller]
pub fn binary_cross_entropy_with_logits<S: Shape, E: Float>(
    logits: &Tensor<S, E>,
    targets: &Tensor<S, E>,
) -> Tensor<R0, E> {
    tensor!(loss[] = mean[..]((1.0 - targets[..]) * logits[..] + softplus(-logits[..])))
}

/// The mean squared difference.
///
/// # Panics
/// If `Dyn` sizes differ.
#[track_caller]
pub fn mse<S: Shape, E: Float>(
    predictions: &Tensor<S, E>,
    targets: &Tensor<S, E>,
) -> Tensor<R0, E> {
    tensor!(loss[] = mean[..](square(predictions[..] - targets[..])))
}
