//! Deferred graphs.
//!
//! A node is a closure that calls the ordinary operation. To run a graph, `run` calls the closures on
//! symbols, which have sizes but no elements. Each program that they would have run lands in `fuse`, which
//! joins them into one for the planner.

mod fuse;
mod methods;
mod operators;
mod print;
mod run;
mod tables;
mod tensor;

pub use operators::GraphOperand;
pub use tensor::GraphTensor;

use crate::{
    DType, Device, Element, Error, ErrorKind, Layout, Result, Tensor,
    raw::{self, Deferred, Later, RawTensor, Results},
};
use indicial_shapes::Shape;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A computation that is written once and run many times. Unlike a series of eager calls, it is fused as a whole.
///
/// ```
/// # use indicial_core::{Graph, Tensor};
/// # use indicial_shapes::{Const, Dyn};
/// let mut graph = Graph::new();
/// let x = graph.input::<(Dyn<'n'>, Const<2>), f32>();
/// let y = (&x * 2.0).relu().retrieve();
///
/// x.set(&Tensor::from_vec(vec![1.0, -1.0, 2.0, 3.0], (Dyn(2), Const))?);
/// graph.execute()?;
/// assert_eq!(y.value().to_vec(), [2.0, 0.0, 4.0, 6.0]);
/// # Ok::<(), indicial_core::Error>(())
/// ```
///
/// The first run with given sizes on a given device plans the work: it drops what no result needs, does repeated
/// work once, and computes what depends on constants alone. The last eight plans are kept with their buffers, so
/// a further run makes no new tensor unless an old result is still in use. Graphs track no gradients.
///
/// It prints as a list of the operations that its results need.
#[derive(Default)]
pub struct Graph {
    nodes: Shared,
    plans: run::Plans,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Nodes>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Nodes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, Default)]
struct Nodes {
    /// Each uses only values that came before it.
    operations: Vec<Arc<Operation>>,
    values: Vec<GraphValue>,
}

struct Operation {
    name: String,
    inputs: Vec<usize>,
    outputs: std::ops::Range<usize>,
    /// Whether it looks at elements itself, and so cannot join a program.
    needs_values: bool,
    run: Box<Later>,
}

#[derive(Clone)]
struct GraphValue {
    origin: Producer,
    name: Option<String>,
    form: ValueType,
    is_retrieved: bool,
    /// What was set, or what the last run found.
    tensor: Option<RawTensor>,
}

#[derive(Clone, Copy, PartialEq)]
enum Producer {
    Input,
    Constant,
    Computed,
}

/// What a value's type says.
#[derive(Clone, Copy)]
struct ValueType {
    dims: &'static [Option<usize>],
    labels: &'static [Option<char>],
    dtype: DType,
}

impl ValueType {
    const UNKNOWN: Self = Self {
        dims: &[],
        labels: &[],
        dtype: DType::F32,
    };

    fn of<S: Shape, E: Element>() -> Self {
        Self {
            dims: S::DIMS,
            labels: S::LABELS,
            dtype: E::DTYPE,
        }
    }
}

/// A value as a deferred operand.
struct NodeHandle {
    nodes: Shared,
    value: usize,
}

impl Nodes {
    fn add(&mut self, origin: Producer, form: ValueType, tensor: Option<RawTensor>) -> usize {
        self.values.push(GraphValue {
            origin,
            name: None,
            form,
            is_retrieved: false,
            tensor,
        });
        self.values.len() - 1
    }

    /// Whether some result needs each value.
    fn live(&self) -> Vec<bool> {
        let mut live: Vec<_> = self.values.iter().map(|value| value.is_retrieved).collect();
        for operation in self.operations.iter().rev() {
            if live[operation.outputs.clone()].contains(&true) {
                operation
                    .inputs
                    .iter()
                    .copied()
                    .chain(operation.outputs.clone())
                    .for_each(|value| live[value] = true);
            }
        }
        live
    }
}

impl Shared {
    fn operand(&self, value: usize) -> RawTensor {
        let layout = Layout::row_major(&[]).expect("one element can be addressed");
        let form = raw::Form {
            layout,
            dtype: DType::F32,
            device: Device::cpu(),
        };
        raw::Value::Deferred(
            form.into(),
            Arc::new(NodeHandle {
                nodes: self.clone(),
                value,
            }),
        )
        .into()
    }
}

impl Graph {
    /// A graph with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a tensor that is [`set`](GraphTensor::set) before a run.
    pub fn input<S: Shape, E: Element>(&self) -> GraphTensor<S, E> {
        self.source(Producer::Input, None)
    }

    /// Adds a tensor's present values. An ordinary tensor that meets a [`GraphTensor`] becomes one by itself.
    pub fn constant<S: Shape, E: Element>(&self, tensor: &Tensor<S, E>) -> GraphTensor<S, E> {
        self.source(Producer::Constant, Some(tensor.raw().detached()))
    }

    fn source<S: Shape, E: Element>(
        &self,
        origin: Producer,
        tensor: Option<RawTensor>,
    ) -> GraphTensor<S, E> {
        let value = self.nodes.lock().add(origin, ValueType::UNKNOWN, tensor);
        GraphTensor::typed(self.nodes.operand(value))
    }

    /// Computes every [retrieved](GraphTensor::retrieve) tensor, on the device that the inputs are on.
    ///
    /// # Errors
    /// If an input that is needed is not set, a letter has two sizes, the inputs are on different devices, or a
    /// position is out of range. The graph then has no results, and can run again.
    ///
    /// # Panics
    /// Where a method of [`Tensor`] would for these sizes.
    #[track_caller]
    pub fn execute(&mut self) -> Result<()> {
        let site = std::panic::Location::caller();
        indicial_runtime::trace::caused_by(site, || {
            crate::no_grad(|| self.plans.execute(&self.nodes))
        })
    }
}

/// Adds an operation to the graph that some of `inputs` belong to. The others become constants.
fn record(
    name: String,
    inputs: &[&RawTensor],
    outputs: usize,
    needs_values: bool,
    run: impl Fn(&[RawTensor]) -> Result<Results> + Send + Sync + 'static,
) -> Result<Results> {
    let mut graphs = inputs
        .iter()
        .filter_map(|input| input.value.downcast::<NodeHandle>())
        .map(|handle| &handle.nodes);
    let shared = graphs.next().expect("an operand is deferred");
    if graphs.any(|other| !Arc::ptr_eq(&other.0, &shared.0)) {
        return Err(Error::new(
            ErrorKind::Graph,
            format!("the operands of `{name}` belong to different graphs"),
        ));
    }
    if inputs
        .iter()
        .any(|input| matches!(input.value, raw::Value::Sparse(..)))
    {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("a graph takes no sparse operand, but `{name}` has one"),
        ));
    }
    let mut nodes = shared.lock();
    let value = |input: &&RawTensor| match input.value.downcast::<NodeHandle>() {
        Some(handle) => handle.value,
        None => nodes.add(
            Producer::Constant,
            ValueType::UNKNOWN,
            Some(input.detached()),
        ),
    };
    let inputs = inputs.iter().map(value).collect();
    let outputs = nodes.values.len()..nodes.values.len() + outputs;
    outputs
        .clone()
        .for_each(|_| _ = nodes.add(Producer::Computed, ValueType::UNKNOWN, None));
    nodes.operations.push(
        Operation {
            name,
            inputs,
            outputs: outputs.clone(),
            needs_values,
            run: Box::new(run),
        }
        .into(),
    );
    Ok(outputs.map(|value| shared.operand(value)).collect())
}

impl Deferred for NodeHandle {
    fn defer(
        &self,
        name: String,
        inputs: &[&RawTensor],
        outputs: usize,
        run: Box<Later>,
    ) -> Result<Results> {
        record(name, inputs, outputs, false, run)
    }
}
