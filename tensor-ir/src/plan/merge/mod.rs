//! Joins stages that run over the same points, and drops the stores that this leaves unread.
//!
//! Each stage joins the latest one that can take it, unless it must follow one in between. Both are found through the
//! tensors that it uses, so the cost does not grow with the stages before it.

mod joint;

use super::{Combine, stage::*};
use crate::*;
use joint::{Joint, Newcomer};
use std::collections::{BTreeSet, HashSet};

/// A stage gives up after so many others have refused it. Only folds along other axes do that and let it look further.
const MOST_REFUSALS: usize = 64;

pub fn merge(draft: &mut Draft) {
    let mut merger = Merger {
        placed: vec![],
        uses: vec![Uses::default(); draft.dtypes.len()],
        last_check: 0,
    };
    for stage in std::mem::take(&mut draft.stages) {
        merger.place(draft, stage);
    }
    draft.stages = merger.placed.into_iter().map(Placed::finish).collect();
    drop_dead_writes(draft);
}

enum Placed {
    Alone(Stage),
    Open(Joint),
}

impl Placed {
    fn finish(self) -> Stage {
        match self {
            Self::Alone(stage) => stage,
            Self::Open(joint) => joint.finish(),
        }
    }

    /// Takes a tensor that the stage once used. It stops when the store that needed it is overwritten.
    fn still_uses(&self, tensor: TensorId) -> bool {
        match self {
            Self::Alone(_) => true,
            Self::Open(joint) => joint.uses(tensor),
        }
    }
}

/// The positions of the stages that have used one tensor.
#[derive(Clone, Default)]
struct Uses {
    last_write: usize,
    all: BTreeSet<usize>,
    /// The open stages that have one index for each of its axes.
    covering: BTreeSet<usize>,
}

struct Merger {
    placed: Vec<Placed>,
    /// By tensor.
    uses: Vec<Uses>,
    last_check: usize,
}

impl Merger {
    fn place(&mut self, draft: &mut Draft, stage: Stage) {
        let used: Vec<_> = stage
            .accesses(&draft.values)
            .iter()
            .map(|access| access.tensor)
            .collect();
        let written: Vec<_> = stage
            .writes
            .iter()
            .map(|write| write.access.tensor)
            .collect();
        let mut position = self.placed.len();
        if let Some(newcomer) = Newcomer::new(&stage, &draft.values) {
            let earliest = self.last_to_follow(draft, &stage, &used);
            let host = self.join_latest(draft, &newcomer, earliest);
            position = host.unwrap_or(position);
            for tensor in newcomer.covered_tensors() {
                self.uses[tensor].covering.insert(position);
            }
            if host.is_none() {
                self.placed
                    .push(Placed::Open(Joint::new(stage, &draft.values)));
            }
        } else {
            if stage.may_fail() {
                self.last_check = position;
            }
            self.placed.push(Placed::Alone(stage));
        }
        for tensor in used {
            self.uses[tensor].all.insert(position);
        }
        for tensor in written {
            self.uses[tensor].last_write = position;
        }
    }

    /// The position of the last stage that this one may not overtake, or else of the first.
    fn last_to_follow(&mut self, draft: &Draft, stage: &Stage, used: &[TensorId]) -> usize {
        let mut last = if draft.follows_checks(stage) {
            self.last_check
        } else {
            0
        };
        for &tensor in used {
            last = last.max(self.uses[tensor].last_write);
        }
        for write in &stage.writes {
            let users = &mut self.uses[write.access.tensor].all;
            while users
                .last()
                .is_some_and(|&user| !self.placed[user].still_uses(write.access.tensor))
            {
                users.pop_last();
            }
            last = last.max(users.last().copied().unwrap_or(0));
        }
        last
    }

    /// Returns the position of the stage that took the newcomer, which is not before `earliest`.
    fn join_latest(
        &mut self,
        draft: &mut Draft,
        newcomer: &Newcomer,
        earliest: usize,
    ) -> Option<usize> {
        let mut position = self.placed.len();
        for _ in 0..MOST_REFUSALS {
            let latest = |tensor: TensorId| {
                self.uses[tensor]
                    .covering
                    .range(earliest..position)
                    .next_back()
            };
            position = *newcomer.covered_tensors().filter_map(latest).max()?;
            if let Placed::Open(joint) = &mut self.placed[position]
                && joint.try_to_take(draft, newcomer)
            {
                return Some(position);
            }
        }
        None
    }
}

pub fn drop_dead_writes(
    Draft {
        program,
        values,
        stages,
        ..
    }: &mut Draft,
) {
    let mut needed: HashSet<TensorId> = program
        .operands()
        .chain(program.results.iter().copied())
        .collect();
    for stage in stages.iter_mut().rev() {
        let is_needed = |write: &Write| needed.contains(&write.access.tensor);
        if matches!(stage.kind, StageKind::Walk(..)) {
            // Its totals depend on each other.
            if !stage.writes.iter().any(is_needed) {
                stage.writes.clear();
                continue;
            }
        } else if !stage.is_check() {
            stage.writes.retain(is_needed);
            if stage
                .writes
                .iter()
                .all(|write| write.combine == Combine::Store)
            {
                stage.serial.clear();
            }
        }
        needed.extend(stage.reads(values).iter().map(|access| access.tensor));
    }
    stages.retain(|stage| !stage.writes.is_empty() || stage.is_check());
}
