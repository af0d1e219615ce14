//! Gradients that the caller writes.

use super::{
    expected::Expected,
    inputs::{TensorRefs, listed},
};
use crate::{
    AnyTensor, Inexact, Tensor,
    raw::{
        RawTensor,
        track::{self, is_paused},
    },
};
use indicial_shapes::Shape;

/// # Gradients of one's own
impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// The values of this tensor as a function of `inputs`, whose gradient `backward` gives.
    ///
    /// `backward` takes the gradient of the result and returns that of each input, arranged as they are. Whatever
    /// this tensor was computed from is forgotten, so only `inputs` get a gradient through it. What `backward`
    /// returns for an untracked input is dropped.
    ///
    /// Under [`backward_tracked`](Tensor::backward_tracked), the work of `backward` is tracked, and higher
    /// derivatives are those of its formula. They are right if the tensors that it captures are tracked.
    ///
    /// ```
    /// # use indicial_core::Tensor;
    /// let x = Tensor::from([0.4f32, 1.7]).requires_grad();
    /// let y = x.detach().round().with_gradient(&x, |dy| dy.clone());
    /// assert_eq!(y.to_vec(), [0.0, 2.0]);
    /// assert_eq!(y.square().sum_all().backward().of(&x).to_vec(), [0.0, 4.0]);
    /// ```
    ///
    /// # Panics
    /// In the backward pass, if a gradient has other sizes than its input, or is on another device.
    #[track_caller]
    #[must_use]
    pub fn with_gradient<I: TensorRefs>(
        &self,
        inputs: I,
        backward: impl Fn(&Self) -> I::Owned + Send + Sync + 'static,
    ) -> Self {
        let inputs = listed(&inputs.into_owned());
        let site = std::panic::Location::caller();
        let step = || {
            let expected: Vec<_> = inputs.iter().map(Expected::like).collect();
            move |flow: RawTensor| {
                let rounded = AnyTensor { raw: flow }.cast(E::DTYPE);
                let gradients = listed(&backward(&Self::from_raw(rounded.raw)));
                let subject = format!("the closure of `with_gradient` at {site} returned");
                Expected::check(&expected, &gradients, &subject, "input")?;
                Ok(gradients.into_iter().map(as_flow).collect())
            }
        };
        let inputs = Vec::from_iter(&inputs);
        Self::from_raw(track::derive(self.raw().detached(), &inputs, step))
    }
}

/// The closure may hand back a tracked tensor that it captured, even while nothing is being tracked.
fn as_flow(gradient: RawTensor) -> Option<RawTensor> {
    let dtype = gradient.dtype();
    let raw = if is_paused() {
        gradient.detached()
    } else {
        gradient
    };
    dtype
        .real()
        .is_float()
        .then(|| AnyTensor { raw }.cast(dtype.compute()).raw)
}
