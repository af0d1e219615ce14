//! Recording a step once, to run it many times with one launch.

use crate::gpu::{self, Gpu, Graph};
use crate::{
    AnyTensor, Device, Element, Error, ErrorKind, Result, Tensor, error::or_panic, raw::RawTensor,
};
use indicial_runtime::Array;
use indicial_shapes::Shape;
use sealed::TensorVisit;
use std::{cell::RefCell, fmt};

mod sealed {
    pub trait TensorVisit: Clone {
        fn walk(&mut self, visit: &mut dyn FnMut(&mut super::RawTensor));
    }
}

/// A tensor, or a tuple, array or `Vec` of such, as [`Device::capture`] takes them. `()` holds none.
pub trait Tensors: TensorVisit {}

impl<T: TensorVisit> Tensors for T {}

impl<S: Shape, E: Element> TensorVisit for Tensor<S, E> {
    fn walk(&mut self, visit: &mut dyn FnMut(&mut RawTensor)) {
        visit(self.raw_mut());
    }
}

impl TensorVisit for AnyTensor {
    fn walk(&mut self, visit: &mut dyn FnMut(&mut RawTensor)) {
        visit(&mut self.raw);
    }
}

impl<T: TensorVisit> TensorVisit for Vec<T> {
    fn walk(&mut self, visit: &mut dyn FnMut(&mut RawTensor)) {
        self.iter_mut().for_each(|item| item.walk(visit));
    }
}

impl<T: TensorVisit, const N: usize> TensorVisit for [T; N] {
    fn walk(&mut self, visit: &mut dyn FnMut(&mut RawTensor)) {
        self.iter_mut().for_each(|item| item.walk(visit));
    }
}

macro_rules! tuples {
    ($(($($T:ident $field:tt),*))*) => {$(
        impl<$($T: TensorVisit),*> TensorVisit for ($($T,)*) {
            fn walk(&mut self, _visit: &mut dyn FnMut(&mut RawTensor)) {
                $(self.$field.walk(_visit);)*
            }
        }
    )*};
}

tuples! { () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }

pub(crate) fn gpu_for_capture(device: &Device) -> Result<&'static Gpu> {
    let refusal = || {
        Error::new(
            ErrorKind::Unsupported,
            "only a GPU can `capture`, not the cpu",
        )
    };
    gpu::of(device).ok_or_else(refusal)
}

pub(crate) fn flattened(tensors: &impl Tensors) -> Vec<Array> {
    let mut all = Vec::new();
    tensors
        .clone()
        .walk(&mut |tensor| all.push(or_panic(tensor.array()).clone()));
    all
}

/// The arrangement of some tensors, without their memory.
pub(crate) struct Outline<T>(T);

impl<T: Tensors> Outline<T> {
    pub(crate) fn of(tensors: &T) -> Self {
        let (mut hollow, nothing) = (
            tensors.clone(),
            or_panic(RawTensor::from_vec(Vec::<u8>::new(), &[0])),
        );
        hollow.walk(&mut |tensor| *tensor = nothing.clone());
        Self(hollow)
    }

    /// Takes tensors with the shapes and types of the original ones.
    pub(crate) fn filled(&self, tensors: Vec<Array>) -> T {
        let (mut filled, mut tensors) = (self.0.clone(), tensors.into_iter());
        filled.walk(&mut |tensor| {
            *tensor = tensors.next().expect("as many as were flattened").into()
        });
        filled
    }
}

/// A step that [`Device::capture`] has recorded, and its state.
pub struct Captured<S, I, O> {
    graph: Graph,
    state: Outline<S>,
    outputs: Outline<O>,
    inputs: std::marker::PhantomData<fn(&I)>,
}

impl Device {
    /// Records the GPU work of `step` as a CUDA graph, for tensors with the shapes of `state` and `inputs`.
    ///
    /// A replay starts all of its kernels with one launch, which pays where they are small. `step` is called
    /// once, with untracked copies, and nothing that it starts runs until a replay. What it does to the state
    /// carries over from one replay to the next. Everything else is fixed as it is now: other tensors that it
    /// reads, numbers, random draws and control flow. It cannot read a tensor's values.
    ///
    /// ```no_run
    /// # use indicial_core::*;
    /// let (total, x) = (Tensor::from([0.0f32, 0.0]), Tensor::from([1.0f32, 2.0]));
    /// let mut step = Device::cuda(0)?.capture(&total, &x, |total, x| {
    ///     *total += x.square();
    ///     total.sum_all()
    /// })?;
    /// assert_eq!([step.replay(&x)?.item(), step.replay(&x)?.item()], [5.0, 10.0]);
    /// assert_eq!(step.state()?.to_vec(), [2.0, 8.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// On the CPU, inside another capture, if `step` changes a shape in the state, or if a tensor that it makes
    /// outlives it other than as a result or in the state.
    pub fn capture<S: Tensors, I: Tensors, O: Tensors>(
        &self,
        state: &S,
        inputs: &I,
        step: impl Fn(&mut S, &I) -> O,
    ) -> Result<Captured<S, I, O>> {
        let gpu = gpu_for_capture(self)?;
        let (state_outline, outputs) = (Outline::of(state), RefCell::new(None));
        let graph = Graph::capture(
            gpu,
            &flattened(state),
            &flattened(inputs),
            &mut |state, given| {
                let mut typed = state_outline.filled(std::mem::take(state));
                let results = step(&mut typed, &Outline::of(inputs).filled(given));
                *state = flattened(&typed);
                outputs.replace(Some(Outline::of(&results)));
                flattened(&results)
            },
        )?;
        let outputs = outputs.into_inner().expect("a capture calls its step");
        Ok(Captured {
            graph,
            state: state_outline,
            outputs,
            inputs: Default::default(),
        })
    }
}

impl<S: Tensors, I: Tensors, O: Tensors> Captured<S, I, O> {
    /// Runs the step on new inputs, which may be on any device. The results are copies, and untracked.
    ///
    /// # Errors
    /// If a shape is not the recorded one, or if the step meets a position out of range or an integer division
    /// by zero. The whole step has then run, taking such values as zero.
    pub fn replay(&mut self, inputs: &I) -> Result<O> {
        Ok(self.outputs.filled(self.graph.replay(&flattened(inputs))?))
    }

    /// A copy of the state, as the replays so far have left it.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn state(&self) -> Result<S> {
        Ok(self.state.filled(self.graph.state()?))
    }
}

impl<S, I, O> fmt::Debug for Captured<S, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Captured").finish_non_exhaustive()
    }
}
