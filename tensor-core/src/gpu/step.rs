//! A captured step that changes the caller's own tensors, such as a model's.

use super::Graph;
use crate::{
    AnyTensor, DType, Device, Result, Rng, Tensor, Tensors,
    capture::{Outline, flattened, gpu_for_capture},
    error::or_panic,
    raw::{RawTensor, Value},
};
use indicial_runtime::Array;

/// A tensor or a generator that a step may change.
pub struct Carried<'a>(Option<&'a mut Array>);

impl<'a> Carried<'a> {
    fn of(raw: &'a mut RawTensor) -> Self {
        Self(match &mut raw.value {
            Value::Dense(array) => Some(array),
            _ => None,
        })
    }

    /// It keeps its leaf.
    pub fn tensor<S, E>(tensor: &'a mut Tensor<S, E>) -> Self {
        Self::of(tensor.raw_mut())
    }

    /// The same for a tensor of any type.
    pub fn any(tensor: &'a mut AnyTensor) -> Self {
        Self::of(&mut tensor.raw)
    }

    /// It is moved to the device.
    #[track_caller]
    pub fn generator(rng: &'a mut Rng, device: &Device) -> Self {
        Self(Some(rng.state_on(device)))
    }
}

/// What a step carries from one replay to the next.
pub trait StepState {
    /// Shows all that the step may change, in a fixed order.
    fn each(&mut self, visit: &mut dyn FnMut(Carried));
}

/// Visits the arrays that are on the device. The others are constants of the step.
fn each_on(device: &Device, state: &mut impl StepState, mut visit: impl FnMut(&mut Array)) {
    state.each(&mut |Carried(array)| {
        array
            .filter(|it| it.device() == device.0)
            .into_iter()
            .for_each(&mut visit)
    });
}

/// The type and the sizes of each tensor.
pub fn outline(tensors: &impl Tensors) -> Vec<(DType, Vec<usize>)> {
    let all = flattened(tensors).into_iter();
    all.map(|it| (it.dtype(), it.layout().sizes().into()))
        .collect()
}

/// The tensors on a device.
#[track_caller]
pub fn moved<T: Tensors>(tensors: &T, device: &Device) -> T {
    let mut moved = tensors.clone();
    moved.walk(&mut |tensor| *tensor = or_panic(tensor.to(device)));
    moved
}

/// A recorded step, whose results are `O`.
pub struct CapturedStep<O> {
    device: Device,
    graph: Graph,
    outputs: Outline<O>,
}

/// Gives a state its own arrays back, also after a panic.
struct Restore<'a, T: StepState> {
    device: &'a Device,
    state: &'a mut T,
    own: Vec<Array>,
}

impl<T: StepState> Drop for Restore<'_, T> {
    fn drop(&mut self) {
        let mut own = self.own.drain(..);
        each_on(self.device, self.state, |array| {
            own.next().into_iter().for_each(|it| *array = it)
        });
    }
}

impl<O: Tensors> CapturedStep<O> {
    /// Nothing runs, and the state keeps its values.
    pub fn new<T: StepState, I: Tensors>(
        device: &Device,
        state: &mut T,
        inputs: &I,
        mut step: impl FnMut(&mut T, &I) -> O,
    ) -> Result<Self> {
        let gpu = gpu_for_capture(device)?;
        let (mut own, mut outputs) = (Vec::new(), None);
        let hollow = Array::zeros(device.0, DType::U8, &[0])?;
        let take_all = |state: &mut T, into: &mut Vec<Array>| {
            each_on(device, state, |array| {
                into.push(std::mem::replace(array, hollow.clone()))
            });
        };
        take_all(state, &mut own);
        let mut restore = Restore { device, state, own };
        let Restore { state, own, .. } = &mut restore;
        let graph = Graph::capture_in_place(gpu, own, &flattened(inputs), &mut |lent, given| {
            let mut loans = std::mem::take(lent).into_iter();
            each_on(device, *state, |array| {
                loans.next().into_iter().for_each(|it| *array = it)
            });
            let results = step(state, &Outline::of(inputs).filled(given));
            take_all(state, lent);
            outputs = Some(Outline::of(&results));
            flattened(&results)
        })?;
        Ok(Self {
            device: device.clone(),
            graph,
            outputs: outputs.expect("a capture calls its step"),
        })
    }

    /// Whether the step can go on with this state. It cannot while a clone of an old tensor lives.
    pub fn resumes(&self, state: &mut impl StepState) -> Result<bool> {
        let (mut count, mut outcome) = (0, Ok(true));
        each_on(&self.device, state, |array| {
            if matches!(outcome, Ok(true)) {
                outcome = self.graph.resume(count, array);
            }
            count += 1;
        });
        outcome.map(|resumes| resumes && count == self.graph.state_len())
    }

    /// [`Self::resumes`] must have held, with no use of the state since.
    pub fn replay(&mut self, inputs: &impl Tensors) -> Result<O> {
        Ok(self.outputs.filled(self.graph.replay(&flattened(inputs))?))
    }
}
