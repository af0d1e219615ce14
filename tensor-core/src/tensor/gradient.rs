//! Tracking and gradients.

use super::Tensor;
use crate::{
    AnyTensor, Element, Float, Gradients,
    autograd::{self, Track, Walk},
    error::or_panic,
};
use indicial_shapes::{R0, Shape};

/// # Gradients
///
/// Whatever is computed from a tracked tensor is tracked too, unless that happens inside
/// [`no_grad`](crate::no_grad).
impl<S: Shape, E: Float> Tensor<S, E> {
    /// Makes this tensor a leaf, whose gradient [`backward`](Self::backward) finds. A leaf stays the same
    /// leaf through `clone` and through writes, which are allowed only inside [`no_grad`](crate::no_grad).
    #[must_use]
    pub fn requires_grad(mut self) -> Self {
        if self.raw.leaf_id().is_none() {
            self.raw.track = Some(Track::leaf());
        }
        self
    }

    /// The gradients of the sum of this tensor's elements, each times its element of `weights`.
    ///
    /// # Panics
    /// As [`backward`](Self::backward) does, and if `Dyn` sizes differ.
    #[track_caller]
    pub fn backward_with(&self, weights: &Self) -> Gradients {
        assert!(
            self.sizes() == weights.sizes(),
            "`backward_with`: the tensor is {:?}, but the weights are {:?}",
            self.sizes(),
            weights.sizes()
        );
        let mut gradients = Gradients::new();
        self.propagate(weights, &mut gradients, Walk::Freeing);
        gradients
    }

    #[track_caller]
    pub(crate) fn propagate(&self, weights: &Self, gradients: &mut Gradients, walk: Walk) {
        let seed = AnyTensor::from(weights.detach()).cast(E::DTYPE.compute());
        or_panic(autograd::backward(&self.raw, seed.raw, gradients, walk));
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
        self.propagate(&Self::ones().to(&self.device()), &mut gradients, Walk::Tracking);
        gradients
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The same values, untracked. No gradient passes through it.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::from_raw(self.raw.detached())
    }

    /// Whether this is a leaf, or was computed from one.
    pub fn is_tracked(&self) -> bool {
        self.raw.track.is_some()
    }
}
