//! The typed handle of a value in a graph.

use super::{GraphValue, NodeHandle, Producer, ValueType, record};
use crate::{
    Element, Tensor,
    error::or_panic,
    operand::{Subscripted, Timings},
    raw::RawTensor,
};
use indicial_shapes::Shape;
use smallvec::smallvec;
use std::{fmt, marker::PhantomData};

/// A tensor that a [`Graph`](super::Graph) will compute. It has the operators and methods of [`Tensor`], and may
/// be an operand of `tensor!`, whose results are then deferred too.
///
/// Its `Dyn` sizes are not known yet, so it has no `shape`. Code that needs them, or that takes a [`Tensor`], as
/// a layer does, goes through [`apply`](Self::apply).
///
/// # Panics
/// Every operation panics if its operands belong to different graphs.
pub struct GraphTensor<S, E = f32> {
    /// It is deferred, to a [`Handle`].
    pub(super) raw: RawTensor,
    types: PhantomData<fn() -> (S, E)>,
}

impl<S, E> GraphTensor<S, E> {
    fn handle(&self) -> &NodeHandle {
        self.raw.value.downcast().expect("it is deferred")
    }

    fn with<T>(&self, work: impl FnOnce(&mut GraphValue) -> T) -> T {
        work(&mut self.handle().nodes.lock().values[self.handle().value])
    }
}

impl<S: Shape, E: Element> GraphTensor<S, E> {
    pub(super) fn typed(raw: RawTensor) -> Self {
        let tensor = Self {
            raw,
            types: PhantomData,
        };
        tensor.with(|value| value.form = ValueType::of::<S, E>());
        tensor
    }

    /// Gives it a name for error messages and printouts.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.with(|value| value.name = Some(name.into()));
        self
    }

    /// Marks it as a result, whose [`value`](Self::value) each run computes.
    #[must_use]
    pub fn retrieve(self) -> Self {
        self.with(|value| value.is_retrieved = true);
        self
    }

    /// Gives an input its values, for all runs until it is set again. It shares their storage.
    ///
    /// # Panics
    /// If this is not an input.
    #[track_caller]
    pub fn set(&self, tensor: &Tensor<S, E>) {
        assert!(
            self.with(|value| value.origin == Producer::Input),
            "only an input can be set, and {self:?} is none"
        );
        self.with(|value| value.tensor = Some(tensor.raw().detached()));
    }

    /// What the last run computed.
    ///
    /// # Panics
    /// If it was not retrieved, or the graph has not run since, or that run failed.
    #[track_caller]
    pub fn value(&self) -> Tensor<S, E> {
        match self.with(|value| {
            (
                value.tensor.clone(),
                value.is_retrieved || value.origin == Producer::Input,
            )
        }) {
            (Some(raw), _) => Tensor::from_raw(raw),
            (None, true) => panic!("{self:?} has no value yet: set the inputs and call `execute`"),
            (None, false) => {
                panic!("{self:?} has no value: call `retrieve` on it before `execute`")
            }
        }
    }

    /// Makes any function of a [`Tensor`] part of the graph, fused with the rest: `x.apply(move |x| layer.forward(x))`.
    ///
    /// The function is called once for each plan, on a tensor that has sizes but no values. It must not read
    /// elements, and the tensors that it captures become constants.
    #[track_caller]
    pub fn apply<T: Shape, O: Element>(
        &self,
        function: impl Fn(&Tensor<S, E>) -> Tensor<T, O> + Send + Sync + 'static,
    ) -> GraphTensor<T, O> {
        self.unary("apply", false, function)
    }

    /// [`apply`](Self::apply) for a function of two tensors.
    #[track_caller]
    pub fn apply_with<R: Shape, F: Element, T: Shape, O: Element>(
        &self,
        other: &GraphTensor<R, F>,
        function: impl Fn(&Tensor<S, E>, &Tensor<R, F>) -> Tensor<T, O> + Send + Sync + 'static,
    ) -> GraphTensor<T, O> {
        self.binary("apply", false, other, function)
    }

    #[track_caller]
    pub(crate) fn unary<T: Shape, O: Element>(
        &self,
        name: &str,
        needs_values: bool,
        function: impl Fn(&Tensor<S, E>) -> Tensor<T, O> + Send + Sync + 'static,
    ) -> GraphTensor<T, O> {
        let run = move |inputs: &[RawTensor]| {
            Ok(smallvec![
                function(&Tensor::from_raw(inputs[0].clone())).into_raw()
            ])
        };
        GraphTensor::typed(
            or_panic(record(name.into(), &[&self.raw], 1, needs_values, run)).remove(0),
        )
    }

    #[track_caller]
    pub(super) fn binary<R: Shape, F: Element, T: Shape, O: Element>(
        &self,
        name: &str,
        needs_values: bool,
        other: &impl Subscripted<Shape = R, Element = F>,
        function: impl Fn(&Tensor<S, E>, &Tensor<R, F>) -> Tensor<T, O> + Send + Sync + 'static,
    ) -> GraphTensor<T, O> {
        let run = move |inputs: &[RawTensor]| {
            Ok(smallvec![
                function(
                    &Tensor::from_raw(inputs[0].clone()),
                    &Tensor::from_raw(inputs[1].clone())
                )
                .into_raw()
            ])
        };
        GraphTensor::typed(
            or_panic(record(
                name.into(),
                &[&self.raw, other.raw()],
                1,
                needs_values,
                run,
            ))
            .remove(0),
        )
    }
}

impl<S, E> Clone for GraphTensor<S, E> {
    fn clone(&self) -> Self {
        Self {
            raw: self.raw.clone(),
            types: PhantomData,
        }
    }
}

impl<S, E> fmt::Debug for GraphTensor<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.handle().nodes.lock().describe(self.handle().value))
    }
}

pub struct InGraph;

#[diagnostic::do_not_recommend]
impl<S, E> Subscripted for GraphTensor<S, E> {
    type Shape = S;
    type Element = E;
    type Timing = InGraph;

    fn raw(&self) -> &RawTensor {
        &self.raw
    }
}

impl<Rest> Timings for (PhantomData<InGraph>, Rest) {
    type Tensor<S, E> = GraphTensor<S, E>;

    fn typed<S: Shape, E: Element>(raw: RawTensor) -> GraphTensor<S, E> {
        GraphTensor::typed(raw)
    }
}
