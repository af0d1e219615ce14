//! Moving tensors between devices.

use super::Tensor;
use crate::{Device, Element, error::or_panic};
use indicial_shapes::Shape;

/// # Devices
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Where the elements are.
    pub fn device(&self) -> Device {
        self.raw.device()
    }

    /// The same values on a device. It copies only if they are elsewhere. Gradients flow back through it.
    #[track_caller]
    #[must_use]
    pub fn to(&self, device: &Device) -> Self {
        Self::from_raw(or_panic(self.raw.to(device)))
    }
}
