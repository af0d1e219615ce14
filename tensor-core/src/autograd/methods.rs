//! The methods that start a walk back.

use super::{gradients::Gradients, walk};
use crate::{AnyTensor, Float, Inexact, Tensor, error::or_panic, raw::track::Walk};
use indicial_shapes::{R0, Shape};

/// # The backward pass
impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// The gradients of the sum of this tensor's elements, each times its element of `weights`.
    ///
    /// # Panics
    /// As [`backward`](Self::backward) does, and if `Dyn` sizes differ.
    #[track_caller]
    pub fn backward_with(&self, weights: &Self) -> Gradients {
        let mut gradients = Gradients::new();
        self.backward_with_into(weights, &mut gradients);
        gradients
    }

    /// [`backward_with`](Self::backward_with), adding to the gradients so far.
    ///
    /// # Panics
    /// As that does.
    #[track_caller]
    pub fn backward_with_into(&self, weights: &Self, gradients: &mut Gradients) {
        assert!(
            self.sizes() == weights.sizes(),
            "`backward_with`: the tensor is {:?}, but the weights are {:?}",
            self.sizes(),
            weights.sizes()
        );
        self.propagate(weights, gradients, Walk::Freeing);
    }

    #[track_caller]
    pub(crate) fn propagate(&self, weights: &Self, gradients: &mut Gradients, walk: Walk) {
        let seed = AnyTensor::from(weights.detach()).cast(E::DTYPE.compute());
        or_panic(walk::backward(self.raw(), seed.raw, gradients, walk));
    }
}

impl<E: Float> Tensor<R0, E> {
    /// The gradient of this number by every leaf that it depends on. It frees what was saved on the way.
    ///
    /// # Panics
    /// If the number is not tracked, or `backward` has been through a part of its graph before.
    #[track_caller]
    pub fn backward(&self) -> Gradients {
        self.backward_with(&Self::ones().to(&self.device()))
    }

    /// [`backward`](Self::backward), adding to the gradients so far.
    ///
    /// # Panics
    /// As that does.
    #[track_caller]
    pub fn backward_into(&self, gradients: &mut Gradients) {
        self.propagate(&Self::ones().to(&self.device()), gradients, Walk::Freeing);
    }

    /// [`backward`](Self::backward), but the gradients are tracked too, so they can be differentiated again, to
    /// any order. It frees nothing. A gradient that is constant is not tracked.
    ///
    /// # Panics
    /// As that does.
    #[track_caller]
    pub fn backward_tracked(&self) -> Gradients {
        let mut gradients = Gradients::new();
        self.propagate(
            &Self::ones().to(&self.device()),
            &mut gradients,
            Walk::Tracking,
        );
        gradients
    }
}
