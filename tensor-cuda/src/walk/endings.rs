//! The passes that a walk's kernel runs on its totals.

use super::Shape;
use crate::{
    binding::{Binding, Space},
    launch::Words,
    source::walk::Ending,
    sweep,
};
use indicial_ir::{
    Access, IndexId, Subscript, TensorId,
    plan::{Fold, Input, Local, Pass, Walk},
    sizes::Dims,
};
use indicial_runtime::{
    Result,
    bind::{Frame, improvised},
};

/// A block takes all of a pass's further index, so that must be short.
const LONGEST: usize = 256;
const MOST_PASSES: usize = 8;

fn slots(walk: &Walk) -> Vec<IndexId> {
    [&walk.batch[..], &walk.own].concat()
}

fn further(pass: &Pass) -> Option<IndexId> {
    pass.indices
        .iter()
        .copied()
        .find(|it| !pass.slots.contains(it))
}

/// Whether each pass reads the totals only at its own point and changes none, and all fit after the walk's words.
pub fn can_follow(frame: &Frame, walk: &Walk, passes: &[&Pass], words: usize) -> bool {
    let slots = slots(walk);
    let totals = || walk.totals.iter().map(|it| &it.pass.sinks[0].access);
    let follows = |pass: &&Pass| {
        let own = |index| match slots.iter().position(|&it| it == index) {
            Some(slot) => Some(pass.slots[slot]),
            None => further(pass),
        };
        let is_in_step = |read: &Access| {
            totals()
                .find(|it| it.tensor == read.tensor)
                .is_none_or(|total| {
                    let axes = total
                        .ordered_indices()
                        .into_iter()
                        .map(|it| own(it).map(Subscript::Whole));
                    axes.eq(read.subscripts.iter().cloned().map(Some))
                })
        };
        let reads_in_step = pass.inputs.iter().all(|input| match input {
            Input::Load(read) => read.is_affine() && is_in_step(read),
            Input::Position(position) => position.is_affine(),
            Input::Uniform(_) => true,
        });
        reads_in_step
            && pass.sinks.iter().all(|it| {
                it.access.is_affine() && totals().all(|total| total.tensor != it.access.tensor)
            })
            && further(pass).is_none_or(|it| (1..=LONGEST).contains(&frame.size(it)))
    };
    let most_words =
        |pass: &&Pass| (pass.inputs.len() + pass.sinks.len() + 2) * (pass.indices.len() + 1);
    passes.len() <= MOST_PASSES
        && words + passes.iter().map(most_words).sum::<usize>() <= sweep::MOST_WORDS
        && passes.iter().all(follows)
}

/// The passes, each with the tensors that stand for the totals in it.
pub struct Passes(Vec<(Pass, Vec<TensorId>)>);

impl Passes {
    /// A store of each total that is needed outside, and then the passes that follow the walk, if it takes them.
    pub fn new(frame: &mut Frame, walk: &Walk, following: Option<(&[&Pass], &[Local])>) -> Self {
        let (passes, locals) = following.unwrap_or_default();
        let totals = Vec::from_iter(walk.totals.iter().map(|it| &it.pass.sinks[0].access));
        let tensors = Vec::from_iter(totals.iter().map(|it| it.tensor));
        let mut all = Vec::new();
        for (number, total) in totals.into_iter().enumerate() {
            if locals.iter().all(|it| it.tensor != total.tensor) {
                let laid = frame.add_tensor(frame.dtype(total.tensor), &total.ordered_indices());
                let mut store = improvised(frame, &[&laid], total, Fold::Sum);
                let mut tensors = vec![TensorId::MAX; tensors.len()];
                (store.slots, tensors[number]) = (slots(walk), laid.tensor);
                all.push((store, tensors));
            }
        }
        all.extend(passes.iter().map(|&it| (it.clone(), tensors.clone())));
        Self(all)
    }

    pub fn bind(
        &self,
        frame: &mut Frame,
        walk: &Walk,
        shape: &Shape,
        words: &mut Words,
    ) -> Result<Vec<Ending<'_>>> {
        let slots = slots(walk);
        let mut endings = Vec::new();
        for (pass, totals) in &self.0 {
            let own = |index: &IndexId| {
                pass.slots[slots.iter().position(|it| it == index).expect("a slot")]
            };
            let [rows, batch] =
                [&shape.rows, &shape.batch].map(|it| Dims::from_iter(it.iter().map(own)));
            let further = Dims::from_iter(further(pass));
            let space = Space::of(&[pass]);
            let binding = Binding::after(std::mem::take(words), frame, &[pass], &space, totals)?;
            let mut binding = binding.expect("no subscript reads a total");
            let groups = [&further, &rows, &batch].map(|it| binding.axes_in_order(frame, it));
            let groups = groups.each_ref().map(|it| &it[..]);
            let lanes = groups[0]
                .first()
                .map_or(1, |&it| sweep::lanes(&binding, it, &groups));
            binding.arrange(&groups, (lanes > 1).then_some((0, lanes)));
            let cells = totals.iter().enumerate();
            endings.push(Ending {
                totals: cells
                    .filter_map(|(total, &it)| Some((binding.cell_of(it)?, total)))
                    .collect(),
                nest: binding.nest,
            });
            *words = binding.words;
        }
        Ok(endings)
    }
}
