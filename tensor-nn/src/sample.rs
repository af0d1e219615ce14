//! Drawing from a model's predictions.

use crate::prelude::*;

/// A position on the last axis for each row, drawn with the probabilities `softmax(logits)`, as by PyTorch's
/// `Categorical(logits=…).sample()`. It takes one draw per row.
///
/// A logit of minus infinity is never drawn. For a temperature, divide the logits by it; for probabilities, pass
/// their `ln`.
///
/// # Panics
/// If a row is empty, holds NaN or plus infinity, or holds nothing but minus infinity.
#[track_caller]
pub fn categorical<S: Last, E: Float>(
    logits: &Tensor<S, E>,
    rng: &mut Rng,
) -> Tensor<S::Lead, i64> {
    let logits = logits.detach();
    let top = tensor!(top[..] = max[c](logits[.., c] as f64));
    if let Some((row, top)) = top
        .to_vec()
        .iter()
        .enumerate()
        .find(|(_, top)| !top.is_finite())
    {
        panic!(
            "`categorical`: the greatest logit of row {row} is {top}, so it gives no probabilities"
        );
    }
    let draws = Tensor::uniform_of(top.shape(), 0.0f64, 1.0, rng).to(&logits.device());
    // A blocked running sum need not be level where a weight is zero, so those are ruled out first.
    tensor! {
        weight[.., c] = exp(logits[.., c] as f64 - top[..]);
        sums[.., c] = cumsum[c](weight[.., c]);
        running[.., c] = if weight[.., c] > 0.0 { sums[.., c] } else { 0.0 };
        target[..] = draws[..] * max[c](running[.., c]);
        drawn[..] = argmax[c]((running[.., c] > target[..]) as f64)
    }
}
