//! Tracking and gradients.

use super::Tensor;
use crate::{Element, Inexact, raw::track::Track};
use indicial_shapes::Shape;

/// # Gradients
///
/// Whatever is computed from a tracked tensor is tracked too, unless that happens inside
/// [`no_grad`](crate::no_grad).
impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// Makes this tensor a leaf, whose gradient [`backward`](Self::backward) finds. A leaf stays the same
    /// leaf through `clone` and through writes, which are allowed only inside [`no_grad`](crate::no_grad).
    #[must_use]
    pub fn requires_grad(mut self) -> Self {
        if self.raw.leaf_id().is_none() {
            self.raw.track = Some(Track::leaf());
        }
        self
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
