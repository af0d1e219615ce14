//! Loss scaling.

use crate::prelude::*;

/// Multiplies the loss by a large power of two, so that small gradients survive being rounded to `f16`, and finds
/// the steps in which that overflows. It is PyTorch's `GradScaler`.
///
/// Its state is two buffers, so as a field of the model it is in every checkpoint.
///
/// ```
/// # use indicial_core::{Tensor, f16};
/// # use indicial_nn::{LossScaler, Optimizer, Sgd};
/// let mut w = Tensor::from([1.0f32, 2.0]).cast::<f16>().requires_grad();
/// let mut optimizer = Sgd::new(0.25, 0.0);
/// let mut scaler = LossScaler::new(65536.0);
///
/// let mut gradients = scaler.scale(&w.square().sum_all()).backward();
/// if scaler.unscale(&mut gradients) {
///     optimizer.step(&mut w, &gradients);
/// }
/// assert_eq!(w.cast::<f32>().to_vec(), [0.5, 1.0]);
/// ```
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct LossScaler {
    #[module(buffer)]
    scale: Tensor<R0>,
    /// The steps since the scale last changed.
    #[module(buffer)]
    growth_tracker: Tensor<R0, i64>,
    /// After this many steps in a row without an overflow, the factor doubles; 2000 at first.
    #[module(skip)]
    pub growth_interval: u32,
}

impl LossScaler {
    /// Takes the first factor. PyTorch starts from 65536.
    ///
    /// # Panics
    /// If it is not positive and finite.
    #[track_caller]
    pub fn new(factor: f32) -> Self {
        assert!(
            factor > 0.0 && factor.is_normal(),
            "a loss's scale must be positive and finite, not {factor}"
        );
        Self {
            scale: Tensor::from(factor),
            growth_tracker: Tensor::zeros(),
            growth_interval: 2000,
        }
    }

    /// The factor for this step.
    pub fn factor(&self) -> f32 {
        self.scale.item()
    }

    /// The loss times the factor, in `f32`, to call `backward` or `backward_into` on.
    #[track_caller]
    pub fn scale<E: Float>(&self, loss: &Tensor<R0, E>) -> Tensor<R0> {
        let factor = self.factor();
        tensor!(scaled[] = loss[] as f32 * factor)
    }

    /// Divides the gradients by the factor, and tells whether they are finite. If not, skip the step: the factor is
    /// halved for the next. Call it once per step, before clipping.
    #[must_use = "a step must be skipped if its gradients are not finite"]
    #[track_caller]
    pub fn unscale(&mut self, gradients: &mut Gradients) -> bool {
        let factor = self.factor();
        gradients.scale(f64::from(factor).recip());
        let is_finite = gradients.is_finite();
        let streak = self.growth_tracker.item() + 1;
        let (next, streak) = match is_finite {
            false => (factor / 2.0, 0),
            true if streak >= self.growth_interval.into() => (factor * 2.0, 0),
            true => (factor, streak),
        };
        // From zero or infinity it could never come back.
        if next.is_normal() {
            self.scale = Tensor::from(next);
        }
        self.growth_tracker = Tensor::from(streak);
        is_finite
    }
}
