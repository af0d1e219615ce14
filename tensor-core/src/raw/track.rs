//! The graph that tracked tensors leave behind.
//!
//! A node points only at the nodes of its inputs. What it keeps for its backward step has no node, so the
//! graph holds no cycles.

use super::RawTensor;
use crate::{Error, ErrorKind, Result};
use indicial_runtime::{
    ambient,
    trace::{self, CallSite},
};
use smallvec::SmallVec;
use std::{
    panic::Location,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// The bit of the thread's mode that is set while no gradients are tracked.
const PAUSED: u8 = 1;

/// Runs `work` without tracking gradients on this thread. Only then may a tracked leaf be written.
pub fn no_grad<T>(work: impl FnOnce() -> T) -> T {
    with_pause(true, work)
}

pub fn with_pause<T>(is_paused: bool, work: impl FnOnce() -> T) -> T {
    let others = ambient::mode() & !PAUSED;
    ambient::with_mode(if is_paused { others | PAUSED } else { others }, work)
}

#[inline]
pub fn is_paused() -> bool {
    ambient::mode() & PAUSED != 0
}

/// Whether operations on this tensor are being recorded.
#[inline]
pub fn is_recorded(tensor: &RawTensor) -> bool {
    tensor.track.is_some() && !is_paused()
}

/// One gradient for each input or output of a node, in the compute type. `None` is zero.
pub type Flows = SmallVec<[Option<RawTensor>; 2]>;

/// Where a tensor came from: which output of which node.
#[derive(Clone)]
pub struct Track {
    node: Arc<Node>,
    output: usize,
}

struct Node {
    /// Greater than that of every node which this one depends on.
    id: u64,
    /// `None` for a leaf. The step is taken out when it runs for the last time.
    step: Option<Mutex<Option<Arc<BackwardStep>>>>,
}

type Propagate = dyn Fn(Flows, Links) -> Result<Flows> + Send + Sync;

struct BackwardStep<R: ?Sized = Propagate> {
    inputs: SmallVec<[Option<Track>; 2]>,
    outputs: usize,
    /// The call that it differentiates.
    site: CallSite,
    run: R,
}

/// Lets a backward step track what it kept, so that its own work can be differentiated.
#[derive(Clone, Copy)]
pub struct Links<'a> {
    node: &'a Arc<Node>,
    pub inputs: &'a [Option<Track>],
    so_far: SoFar<'a>,
}

/// Takes from a walk the dense gradient that it has gathered for a tensor, if there is one.
pub type SoFar<'a> = &'a dyn Fn(&Track) -> Option<RawTensor>;

impl Links<'_> {
    /// An input's gradient so far, for a step that adds to it in place. The step must then hand back the sum.
    pub fn take_so_far(self, input: usize) -> Option<RawTensor> {
        self.inputs[input]
            .as_ref()
            .filter(|_| is_paused())
            .and_then(self.so_far)
    }

    pub fn output(self, output: usize) -> Track {
        Track {
            node: self.node.clone(),
            output,
        }
    }
}

impl Node {
    fn new(step: Option<Arc<BackwardStep>>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            step: step.map(|step| Mutex::new(Some(step))),
        })
    }

    fn step(&self, walk: Walk) -> Option<Arc<BackwardStep>> {
        let mut step = self
            .step
            .as_ref()?
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if walk == Walk::Freeing {
            step.take()
        } else {
            step.clone()
        }
    }
}

// Dropping a long chain link by link, each inside the last, would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending: SmallVec<[_; 1]> = self.step(Walk::Freeing).into_iter().collect();
        while let Some(mut step) = pending.pop() {
            let inputs = Arc::get_mut(&mut step).map(|step| std::mem::take(&mut step.inputs));
            drop(step);
            let orphans = inputs
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|input| Arc::into_inner(input.node));
            pending.extend(orphans.filter_map(|node| node.step(Walk::Freeing)));
        }
    }
}

impl Track {
    pub fn leaf() -> Self {
        Self {
            node: Node::new(None),
            output: 0,
        }
    }

    /// If this is a leaf, a handle on it that does not keep it alive.
    pub fn weak_leaf(&self) -> Option<std::sync::Weak<dyn Send + Sync>> {
        self.leaf_id().map(|_| Arc::downgrade(&self.node) as _)
    }

    /// Nodes that are made later have greater ones.
    pub fn node_id(&self) -> u64 {
        self.node.id
    }

    /// Which of its node's outputs it is.
    pub fn output(&self) -> usize {
        self.output
    }

    /// The tracked inputs of its node. A leaf has none, nor has a node that a walk has freed.
    pub fn inputs(&self) -> Vec<Self> {
        let step = self.node.step(Walk::Keeping);
        let inputs = step.iter().flat_map(|step| &step.inputs);
        inputs.flatten().cloned().collect()
    }

    /// Runs the backward step of its node on the gradients of the outputs, and hands over those of the tracked inputs.
    pub fn step_back(
        &self,
        mut flows: Flows,
        walk: Walk,
        so_far: SoFar,
        mut arrive: impl FnMut(usize, &Self, RawTensor),
    ) -> Result<()> {
        let used = "`backward` has been through this graph already, and freed its saved values; compute the value again";
        let step = self
            .node
            .step(walk)
            .ok_or_else(|| Error::new(ErrorKind::Gradient, used))?;
        flows.resize(step.outputs, None);
        let links = Links {
            node: &self.node,
            inputs: &step.inputs,
            so_far,
        };
        let flows = trace::caused_by(step.site, || (step.run)(flows, links))?;
        for (position, (input, flow)) in step.inputs.iter().zip(flows).enumerate() {
            input
                .as_ref()
                .zip(flow)
                .into_iter()
                .for_each(|(input, flow)| arrive(position, input, flow));
        }
        Ok(())
    }

    /// What tells this leaf from all others, if it is one.
    pub fn leaf_id(&self) -> Option<u64> {
        self.node.step.is_none().then_some(self.node.id)
    }
}

/// Adds a node, and returns the track of each of its outputs.
#[track_caller]
pub fn record(
    inputs: impl IntoIterator<Item = Option<Track>>,
    outputs: usize,
    run: impl Fn(Flows, Links) -> Result<Flows> + Send + Sync + 'static,
) -> impl Iterator<Item = Track> {
    let node = Node::new(Some(Arc::new(BackwardStep {
        inputs: inputs.into_iter().collect(),
        outputs,
        site: Location::caller(),
        run,
    })));
    (0..outputs).map(move |output| Track {
        node: node.clone(),
        output,
    })
}

/// Records that `result` was made of `inputs`, unless none of them is tracked.
#[track_caller]
pub fn derive<F>(
    mut result: RawTensor,
    inputs: &[&RawTensor],
    backward: impl FnOnce() -> F,
) -> RawTensor
where
    F: Fn(RawTensor) -> Result<Flows> + Send + Sync + 'static,
{
    if inputs.iter().any(|input| is_recorded(input)) {
        let backward = backward();
        let run =
            move |mut flows: Flows, _: Links| flows.remove(0).map_or(Ok(Flows::new()), &backward);
        result.track = record(inputs.iter().map(|input| input.track.clone()), 1, run).next();
    }
    result
}

/// Refuses a recorded write to a leaf.
pub fn allow_write(place: &RawTensor, name: &str) -> Result<()> {
    if is_recorded(place) && place.leaf_id().is_some() {
        let message =
            format!("`{name}` is a tracked leaf, so it can be written only inside `no_grad`");
        return Err(Error::new(ErrorKind::Gradient, message));
    }
    Ok(())
}

/// After a write that was not recorded, a leaf is still itself, but any other tensor is no longer what its
/// node computed.
#[inline]
pub fn forget_history(place: &mut RawTensor) {
    place.track.take_if(|track| track.leaf_id().is_none());
}

/// What a walk back does with the graph.
#[derive(Clone, Copy, PartialEq)]
pub enum Walk {
    Freeing,
    Keeping,
    /// Keeps it, and adds its own work to it.
    Tracking,
}
