//! Trading a second forward pass for the memory of the first.

use super::{
    expected::Expected,
    inputs::{TensorRefs, listed},
    walk,
};
use crate::{
    Error, ErrorKind, Result, Tensors,
    raw::{
        RawTensor,
        track::{Flows, Links, Track, Walk, is_paused, record, with_pause},
    },
};
use std::{
    collections::{BTreeMap, HashSet},
    panic::Location,
};

/// Gives `function(inputs)`, but keeps nothing of its work for the backward pass, which runs it again. It is
/// PyTorch's `checkpoint`.
///
/// The inputs and the result are each one tensor or a tuple. Tracked tensors that the closure captures get their
/// gradients too, and derivatives go to any order.
///
/// The closure lives as long as the graph, so it must own what it uses. A clone of a layer serves: it shares the
/// layer's memory and its leaves. The closure must give the same values each time, so for random draws it
/// captures a generator from [`Rng::split`](crate::Rng::split) and draws from a clone of that.
///
/// ```
/// # use indicial_core::{Tensor, recompute};
/// let x = Tensor::from([1.0f32, 2.0]).requires_grad();
/// let w = Tensor::from([3.0f32, 4.0]).requires_grad();
/// let captured = w.clone();
/// let y = recompute(&x, move |x| (x * &captured).square());
/// let gradients = y.sum_all().backward();
/// assert_eq!(gradients.of(&x).to_vec(), [18.0, 64.0]);
/// assert_eq!(gradients.of(&w).to_vec(), [6.0, 32.0]);
/// ```
///
/// # Panics
/// In the backward pass, if the second run gives other shapes than the first, or uses other tracked tensors.
#[track_caller]
pub fn recompute<I, O>(inputs: I, function: impl Fn(&I::Owned) -> O + Send + Sync + 'static) -> O
where
    I: TensorRefs<Owned: Send + Sync + 'static>,
    O: Tensors,
{
    let inputs = inputs.into_owned();
    // The first run is tracked too, since only its graph tells what the closure has captured.
    let start = Start::now();
    let mut results = function(&inputs);
    let outputs = listed(&results);
    if is_paused() || outputs.iter().all(|output| output.track.is_none()) {
        return results;
    }
    // With every input among the sources, a long chain of these nodes is dropped without recursion.
    let used = listed(&inputs).into_iter().chain(outputs.iter().cloned());
    let sources = start.sources(used.filter_map(|tensor| tensor.track));
    let rerun = Rerun {
        function: Box::new(move || listed(&function(&inputs))),
        expected: outputs.iter().map(Expected::like).collect(),
        site: Location::caller(),
    };
    let step = move |flows, links: Links| rerun.backward(flows, links);
    let mut tracks = record(sources.into_iter().map(Some), outputs.len(), step);
    results.walk(&mut |result| {
        let track = tracks.next();
        result.track = track.filter(|_| result.track.is_some());
    });
    results
}

/// The moment at which a run began, which parts its own graph from the one before.
#[derive(Clone, Copy)]
struct Start(u64);

impl Start {
    fn now() -> Self {
        Self(Track::leaf().node_id())
    }

    fn is_after(self, track: &Track) -> bool {
        track.node_id() < self.0
    }

    /// The leaves and earlier tensors that these are, or depend on through the run's own nodes. Each is there once.
    fn sources(self, tracks: impl Iterator<Item = Track>) -> Vec<Track> {
        let mut pending = Vec::from_iter(tracks);
        let mut visited = HashSet::new();
        let mut sources = BTreeMap::new();
        while let Some(track) = pending.pop() {
            if self.is_after(&track) || track.leaf_id().is_some() {
                sources.insert(identity(&track), track);
            } else if visited.insert(track.node_id()) {
                pending.extend(track.inputs());
            }
        }
        sources.into_values().collect()
    }
}

fn identity(track: &Track) -> (u64, usize) {
    (track.node_id(), track.output())
}

/// All that is kept of a call.
struct Rerun {
    function: Box<dyn Fn() -> Vec<RawTensor> + Send + Sync>,
    expected: Vec<Expected>,
    site: &'static Location<'static>,
}

impl Rerun {
    /// The node's inputs are sorted by [`identity`].
    fn backward(&self, flows: Flows, links: Links) -> Result<Flows> {
        let start = Start::now();
        let outputs = with_pause(false, &self.function);
        let subject = format!(
            "when it ran again, the closure of `recompute` at {}",
            self.site
        );
        let gave = format!("{subject} gave");
        Expected::check(&self.expected, &outputs, &gave, "earlier result")?;

        let roots = outputs
            .into_iter()
            .zip(flows)
            .filter_map(|(output, flow)| output.track.zip(flow))
            .collect();
        let walk = if is_paused() {
            Walk::Freeing
        } else {
            Walk::Tracking
        };
        let mut flows = Flows::from_elem(None, links.inputs.len());
        for (reached, flow) in walk::until(roots, walk, |track| start.is_after(track))? {
            let position = links
                .inputs
                .binary_search_by_key(&Some(reached), |input| input.as_ref().map(identity));
            match position {
                Ok(position) => flows[position] = Some(flow),
                // A leaf that the closure made for itself.
                Err(_) if reached.0 > start.0 => {}
                Err(_) => {
                    let message =
                        format!("{subject} used a tracked tensor that it had not used before");
                    return Err(Error::new(ErrorKind::Gradient, message));
                }
            }
        }
        Ok(flows)
    }
}
