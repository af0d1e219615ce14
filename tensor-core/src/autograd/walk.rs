//! The walk back through the graph, from the newest node to the oldest.

use super::gradients::{Gradients, sum};
use crate::{
    Error, ErrorKind, Result,
    raw::{
        RawTensor,
        track::{Flows, Track, Walk, with_pause},
    },
};
use std::collections::BTreeMap;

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
    let site = std::panic::Location::caller();
    let add = |earlier, flow| indicial_runtime::trace::caused_by(site, || sum(earlier, flow));
    with_pause(walk != Walk::Tracking, || {
        let mut pending = BTreeMap::<u64, (Track, Flows)>::new();
        let mut found = Vec::new();
        let mut arriving = vec![(root, seed)];
        loop {
            for (track, flow) in arriving.drain(..) {
                let output = track.output();
                let (_, flows) = pending
                    .entry(track.node_id())
                    .or_insert((track, Flows::new()));
                flows.resize(flows.len().max(output + 1), None);
                flows[output] = Some(add(flows[output].take(), flow)?);
            }
            let Some((_, (track, mut flows))) = pending.pop_last() else {
                break;
            };
            match track.leaf_id() {
                Some(id) => found.extend(flows.remove(0).map(|flow| (id, flow))),
                None => track.step_back(flows, walk, |_, input, flow| {
                    arriving.push((input.clone(), flow))
                })?,
            }
        }
        found
            .into_iter()
            .try_for_each(|(id, flow)| gradients.add(id, flow))
    })
}
