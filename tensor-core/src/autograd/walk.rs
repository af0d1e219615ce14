//! The walk back through the graph, from the newest node to the oldest.

use super::gradients::{Gradients, sum};
use crate::{
    Error, ErrorKind, Result,
    raw::{
        RawTensor,
        track::{Flows, Track, Walk, with_pause},
    },
};
use std::{cell::RefCell, collections::BTreeMap};

/// Adds to `gradients` those of `root`'s elements, weighted by `seed`.
#[track_caller]
pub fn backward(
    root: &RawTensor,
    seed: RawTensor,
    gradients: &mut Gradients,
    walk: Walk,
) -> Result<()> {
    let untracked = "`backward` needs a tracked value: call `requires_grad` on its inputs, and compute it outside `no_grad`";
    let root = root
        .track
        .clone()
        .ok_or_else(|| Error::new(ErrorKind::Gradient, untracked))?;
    let found = until(vec![(root, seed)], walk, |_| false)?;
    with_pause(walk != Walk::Tracking, || {
        found
            .into_iter()
            .try_for_each(|((leaf, _), flow)| gradients.add(leaf, flow))
    })
}

/// A gradient, after the node and the output that it belongs to.
pub type Arrival = ((u64, usize), RawTensor);

/// Takes the gradients of `roots` back to the leaves, or to the first nodes that `is_end` holds for.
#[track_caller]
pub fn until(
    roots: Vec<(Track, RawTensor)>,
    walk: Walk,
    is_end: impl Fn(&Track) -> bool,
) -> Result<Vec<Arrival>> {
    let site = std::panic::Location::caller();
    let add = |earlier, flow| indicial_runtime::trace::caused_by(site, || sum(earlier, flow));
    with_pause(walk != Walk::Tracking, || {
        let mut pending = BTreeMap::<u64, (Track, Flows)>::new();
        let mut found = Vec::new();
        let mut arriving = roots;
        loop {
            for (track, flow) in arriving.drain(..) {
                let output = track.output();
                let (track, flows) = pending
                    .entry(track.node_id())
                    .or_insert((track, Flows::new()));
                flows.resize(flows.len().max(output + 1), None);
                flows[output] = Some(add(flows[output].take(), flow)?);
                super::hooks::announce(track, flows[output].as_ref());
            }
            let Some((node, (track, flows))) = pending.pop_last() else {
                return Ok(found);
            };
            if track.leaf_id().is_some() || is_end(&track) {
                let flows = flows.into_iter().enumerate();
                found.extend(flows.filter_map(|(output, flow)| Some(((node, output), flow?))));
            } else {
                let pending = RefCell::new(&mut pending);
                let so_far = |input: &Track| {
                    let mut pending = pending.borrow_mut();
                    let flow = pending
                        .get_mut(&input.node_id())?
                        .1
                        .get_mut(input.output())?;
                    flow.take_if(|flow| flow.dense().is_some())
                };
                track.step_back(flows, walk, &so_far, |_, input, flow| {
                    arriving.push((input.clone(), flow))
                })?;
            }
        }
    })
}
