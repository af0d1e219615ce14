//! Losses. Each is a mean, as is PyTorch's default.

use crate::prelude::*;

/// PyTorch's label for a position that does not count.
const IGNORED: i64 = -100;

/// The negative log-likelihood of each label under the softmax of the last axis. The label -100 is ignored.
///
/// # Panics
/// If another label is out of range, or `Dyn` sizes differ.
#[track_caller]
pub fn cross_entropy<S: Last, E: Float>(
    logits: &Tensor<S, E>,
    labels: &Tensor<S::Lead, impl Integer>,
) -> Tensor<R0, E> {
    cross_entropy_ignoring(logits, labels, IGNORED)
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

/// [`cross_entropy`] against targets that spread the share `smoothing` evenly over all classes, as PyTorch's
/// `label_smoothing` does.
///
/// # Panics
/// As that does, and if `smoothing` is not from 0 to 1.
#[track_caller]
pub fn cross_entropy_smoothed<S: Last, E: Float>(
    logits: &Tensor<S, E>,
    labels: &Tensor<S::Lead, impl Integer>,
    smoothing: f64,
) -> Tensor<R0, E> {
    assert!(
        (0.0..=1.0).contains(&smoothing),
        "label smoothing is from 0 to 1, not {smoothing}"
    );
    // Zero times a logit of minus infinity would be NaN.
    if smoothing == 0.0 {
        return cross_entropy(logits, labels);
    }
    tensor! {
        top[..] = detach(max[c](logits[.., c]));
        each[..] = if labels[..] == IGNORED { 0.0 } else {
            ln(sum[c](exp(logits[.., c] - top[..])))
                - (1.0 - smoothing) * (logits[.., labels[..]] - top[..])
                - smoothing * mean[c](logits[.., c] - top[..])
        };
        loss[] = (sum[..](each[..] as f64) / sum[..]((labels[..] != IGNORED) as f64)) as E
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
