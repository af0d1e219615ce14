//! The graph that tracked tensors leave behind, and the walk back through it.
//!
//! A node points only at the nodes of its inputs. What it keeps for its backward step has no node, so the
//! graph holds no cycles.

mod derivatives;
mod gradients;
mod program;

pub use derivatives::{gradcheck, hessian_vector_product, jacobian};
pub use gradients::Gradients;
pub use program::Reverse;

use crate::{Error, ErrorKind, Result, raw::RawTensor};
use smallvec::SmallVec;
use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

thread_local! {
    static IS_PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` without tracking gradients on this thread. Only then may a tracked leaf be written.
pub fn no_grad<T>(work: impl FnOnce() -> T) -> T {
    with_pause(true, work)
}

pub fn with_pause<T>(is_paused: bool, work: impl FnOnce() -> T) -> T {
    /// Also restores the state if `work` panics.
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_PAUSED.set(self.0);
        }
    }

    let _restore = Restore(IS_PAUSED.replace(is_paused));
    work()
}

pub fn is_paused() -> bool {
    IS_PAUSED.get()
}

/// Whether operations on this tensor are being recorded.
pub fn is_recorded(tensor: &RawTensor) -> bool {
    tensor.track.is_some() && !IS_PAUSED.get()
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
    step: Option<Mutex<Option<Arc<Step>>>>,
}

type Run = dyn Fn(Flows, Links) -> Result<Flows> + Send + Sync;

struct Step<R: ?Sized = Run> {
    inputs: SmallVec<[Option<Track>; 2]>,
    outputs: usize,
    run: R,
}

/// Lets a backward step track what it kept, so that its own work can be differentiated.
#[derive(Clone, Copy)]
pub struct Links<'a> {
    node: &'a Arc<Node>,
    pub inputs: &'a [Option<Track>],
}

impl Links<'_> {
    pub fn output(self, output: usize) -> Track {
        Track { node: self.node.clone(), output }
    }
}

impl Node {
    fn new(step: Option<Arc<Step>>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: NEXT_ID.fetch_add(1, Relaxed), step: step.map(|step| Mutex::new(Some(step))) })
    }

    fn step(&self, walk: Walk) -> Option<Arc<Step>> {
        let mut step = self.step.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        if walk == Walk::Freeing { step.take() } else { step.clone() }
    }
}

// Dropping a long chain link by link, each inside the last, would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending: SmallVec<[_; 1]> = self.step(Walk::Freeing).into_iter().collect();
        while let Some(mut step) = pending.pop() {
            let inputs = Arc::get_mut(&mut step).map(|step| std::mem::take(&mut step.inputs));
            drop(step);
            let orphans =
                inputs.into_iter().flatten().flatten().filter_map(|input| Arc::into_inner(input.node));
            pending.extend(orphans.filter_map(|node| node.step(Walk::Freeing)));
        }
    }
}

impl Track {
    pub fn leaf() -> Self {
        Self { node: Node::new(None), output: 0 }
    }

    /// What tells this leaf from all others, if it is one.
    pub fn leaf_id(&self) -> Option<u64> {
        self.node.step.is_none().then_some(self.node.id)
    }
}

/// Adds a node, and returns the track of each of its outputs.
pub fn record(
    inputs: impl IntoIterator<Item = Option<Track>>,
    outputs: usize,
    run: impl Fn(Flows, Links) -> Result<Flows> + Send + Sync + 'static,
) -> impl Iterator<Item = Track> {
    let node = Node::new(Some(Arc::new(Step { inputs: inputs.into_iter().collect(), outputs, run })));
    (0..outputs).map(move |output| Track { node: node.clone(), output })
}

/// Records that `result` was made of `inputs`, unless none of them is tracked.
pub fn derive<F>(mut result: RawTensor, inputs: &[&RawTensor], backward: impl FnOnce() -> F) -> RawTensor
where
    F: Fn(RawTensor) -> Result<Flows> + Send + Sync + 'static,
{
    if inputs.iter().any(|input| is_recorded(input)) {
        let backward = backward();
        let run = move |mut flows: Flows, _: Links| flows.remove(0).map_or(Ok(Flows::new()), &backward);
        result.track = record(inputs.iter().map(|input| input.track.clone()), 1, run).next();
    }
    result
}

/// Refuses a recorded write to a leaf.
pub fn allow_write(place: &RawTensor, name: &str) -> Result<()> {
    if is_recorded(place) && place.leaf_id().is_some() {
        let message = format!("`{name}` is a tracked leaf, so it can be written only inside `no_grad`");
        return Err(Error::new(ErrorKind::Gradient, message));
    }
    Ok(())
}

/// After a write that was not recorded, a leaf is still itself, but any other tensor is no longer what its
/// node computed.
pub fn forget_history(place: &mut RawTensor) {
    place.track.take_if(|track| track.leaf_id().is_none());
}

/// Runs the backward step of the node that made `output`, which is its first, and no other.
pub fn step_back(output: &RawTensor, flow: RawTensor) -> Result<Flows> {
    let Some(Track { node, .. }) = &output.track else { return Ok(Flows::new()) };
    let step = node.step(Walk::Keeping).expect("the node is new");
    let mut flows = Flows::from_elem(None, step.outputs);
    flows[0] = Some(flow);
    (step.run)(flows, Links { node, inputs: &step.inputs })
}

/// What a walk back does with the graph.
#[derive(Clone, Copy, PartialEq)]
pub enum Walk {
    Freeing,
    Keeping,
    /// Keeps it, and adds its own work to it.
    Tracking,
}

/// Adds to `gradients` those of `root`'s elements, weighted by `seed`.
pub fn backward(root: &RawTensor, seed: RawTensor, gradients: &mut Gradients, walk: Walk) -> Result<()> {
    let refuse = |message| Error::new(ErrorKind::Gradient, message);
    let untracked = "`backward` needs a tracked value: call `requires_grad` on its inputs, and compute it outside `no_grad`";
    let root = root.track.clone().ok_or_else(|| refuse(untracked))?;
    with_pause(walk != Walk::Tracking, || {
        let (mut pending, mut found) = (BTreeMap::<u64, (Arc<Node>, Flows)>::new(), Vec::new());
        let mut arriving = vec![(root, seed)];
        loop {
            for (Track { node, output }, flow) in arriving.drain(..) {
                let (_, flows) = pending.entry(node.id).or_insert((node, Flows::new()));
                flows.resize(flows.len().max(output + 1), None);
                flows[output] = Some(gradients::sum(flows[output].take(), flow)?);
            }
            let Some((id, (node, mut flows))) = pending.pop_last() else { break };
            if node.step.is_none() {
                found.extend(flows.remove(0).map(|flow| (id, flow)));
                continue;
            }
            let used = "`backward` has been through this graph already, and freed its saved values; compute the value again";
            let step = node.step(walk).ok_or_else(|| refuse(used))?;
            flows.resize(step.outputs, None);
            let flows = (step.run)(flows, Links { node: &node, inputs: &step.inputs })?;
            arriving
                .extend(step.inputs.iter().zip(flows).filter_map(|(input, flow)| input.clone().zip(flow)));
        }
        found.into_iter().try_for_each(|(id, flow)| gradients.add(id, flow))
    })
}
