//! What only a GPU does, for this crate and for `indicial::nn`. None of it is a stable interface.

#[cfg(not(all(feature = "cuda", any(unix, windows))))]
mod absent;
mod step;

#[cfg(not(all(feature = "cuda", any(unix, windows))))]
pub(crate) use absent::{Gpu, Graph, Seed, of};
#[cfg(all(feature = "cuda", any(unix, windows)))]
pub(crate) use indicial_cuda::{Gpu, Graph, Seed};
pub use step::{CapturedStep, Carried, StepState, moved, outline};

use crate::{Device, Element, Tensor, error::or_panic, raw::RawTensor};
#[cfg(not(all(feature = "cuda", any(unix, windows))))]
use absent::Bundle as Launches;
#[cfg(all(feature = "cuda", any(unix, windows)))]
use indicial_cuda::Bundle as Launches;
use indicial_shapes::Shape;

#[cfg(all(feature = "cuda", any(unix, windows)))]
pub(crate) fn of(device: &Device) -> Option<&'static Gpu> {
    device.0.downcast()
}

/// Lets the same kernel on the tensors of many tasks take one launch.
#[derive(Default)]
pub struct Bundle(Option<Launches>);

impl Bundle {
    /// Starts a task that needs no result of the earlier ones, and writes no element that they write.
    #[track_caller]
    pub fn next_task(&mut self, device: &Device) {
        match &mut self.0 {
            Some(launches) => or_panic(launches.next_task()),
            None => self.0 = of(device).and_then(Launches::open),
        }
    }

    /// Starts the launches that are still put off.
    #[track_caller]
    pub fn close(self) {
        or_panic(self.0.map_or(Ok(()), Launches::close));
    }
}

/// Whether this thread is inside `trace`.
pub fn is_traced() -> bool {
    indicial_runtime::trace::Stopwatch::is_wanted()
}

/// Zeros that never pass through the host.
#[track_caller]
pub fn zeros_on<S: Shape, E: Element>(shape: S, device: &Device) -> Tensor<S, E> {
    Tensor::from_raw(or_panic(RawTensor::zeros(
        device,
        E::DTYPE,
        shape.sizes().as_ref(),
    )))
}
