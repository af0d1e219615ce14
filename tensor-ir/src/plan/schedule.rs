//! Orders stages and groups them into kernels.

use super::{Combine, stage::*};
use crate::*;
use std::collections::{HashMap, HashSet};

/// Stages that can run block by block. Each has its own index for every slot of the group.
pub struct StageGroup {
    pub stages: Vec<Stage>,
    pub slots: Vec<Vec<IndexId>>,
}

/// Moves each check as early as what it reads allows. It then fails before anything is written, and
/// does not stand between stages that could fuse. What was hoisted moves too, for the second reason.
pub fn advance_checks(draft: &mut Draft) {
    // Each run but the first starts with a stage that is no check, and goes on with the checks that wait for it.
    let mut runs = vec![vec![]];
    let mut last_write = vec![0; draft.dtypes.len()];
    for stage in std::mem::take(&mut draft.stages) {
        let hoisted = (stage.writes.iter().map(|write| write.access.tensor))
            .find(|it| draft.hoisted.contains(it));
        if stage.is_check() || hoisted.is_some() {
            let needed = stage
                .reads(&draft.values)
                .iter()
                .map(|read| last_write[read.tensor])
                .max();
            if let Some(tensor) = hoisted {
                last_write[tensor] = needed.unwrap_or(0);
            }
            runs[needed.unwrap_or(0)].push(stage);
        } else {
            stage
                .writes
                .iter()
                .for_each(|write| last_write[write.access.tensor] = runs.len());
            runs.push(vec![stage]);
        }
    }
    draft.stages = runs.into_iter().flatten().collect();
}

/// Each stage joins the last group that it must follow, or starts one.
pub fn group(draft: &mut Draft) -> Vec<StageGroup> {
    let mut groups: Vec<OpenGroup> = Vec::new();
    let mut last_write = vec![None; draft.dtypes.len()];
    let mut last_use = vec![None; draft.dtypes.len()];
    let mut last_check = None;
    for stage in std::mem::take(&mut draft.stages) {
        let written: HashSet<_> = stage
            .writes
            .iter()
            .map(|write| write.access.tensor)
            .collect();
        let accesses = stage.accesses(&draft.values);
        let uses: Vec<_> = accesses
            .iter()
            .map(|&access| StageAccess {
                access,
                is_written: written.contains(&access.tensor),
            })
            .collect();

        let must_follow =
            |it: &StageAccess| if it.is_written { &last_use } else { &last_write }[it.access.tensor];
        let check = last_check.filter(|_| draft.follows_checks(&stage));
        let needed = uses.iter().filter_map(must_follow).chain(check).max();
        let joined = needed.and_then(|position: usize| {
            Some((position, groups[position].shared_slots(&stage, &uses)?))
        });
        let (position, slots) = joined.unwrap_or_else(|| {
            groups.push(OpenGroup::default());
            (
                groups.len() - 1,
                first_slots(&stage).into_iter().enumerate().collect(),
            )
        });

        for StageAccess { access, is_written } in &uses {
            last_use[access.tensor] = last_use[access.tensor].max(Some(position));
            if *is_written {
                last_write[access.tensor] = Some(position);
            }
        }
        if stage.may_fail() {
            last_check = Some(position);
        }
        groups[position].note_uses(&uses, &slots);
        groups[position].members.push((stage, slots));
    }
    groups.into_iter().map(OpenGroup::finish).collect()
}

fn first_slots(stage: &Stage) -> Vec<IndexId> {
    match stage.kind {
        StageKind::Contraction(_) | StageKind::Tile(_) => stage.writes[0]
            .access
            .subscripts
            .iter()
            .flat_map(bare)
            .collect(),
        _ => stage.kept().collect(),
    }
}

/// An access of a stage.
struct StageAccess<'a> {
    access: &'a Access,
    /// Whether the stage writes the tensor, here or elsewhere.
    is_written: bool,
}

/// Slots, by their numbers in the group's first stage, each with one stage's index for it.
type Slots = Vec<(usize, IndexId)>;

/// What a [`StageAccess`] means to later stages. However many stages a group has, a tensor has few of these.
#[derive(PartialEq)]
struct Footprint {
    /// The slot whose index stands alone on each axis.
    slots: Vec<Option<usize>>,
    is_written: bool,
}

#[derive(Default)]
struct OpenGroup {
    /// Each stage has the slots that were left once it had joined.
    members: Vec<(Stage, Slots)>,
    footprints: HashMap<TensorId, Vec<Footprint>>,
}

impl OpenGroup {
    fn slots(&self) -> impl ExactSizeIterator<Item = usize> {
        self.members[self.members.len() - 1]
            .1
            .iter()
            .map(|&(slot, _)| slot)
    }

    fn note_uses(&mut self, uses: &[StageAccess], slots: &Slots) {
        let slot = |subscript| {
            slots
                .iter()
                .find(|it| Some(it.1) == bare(subscript))
                .map(|it| it.0)
        };
        for &StageAccess { access, is_written } in uses {
            let footprint = Footprint {
                slots: access.subscripts.iter().map(slot).collect(),
                is_written,
            };
            let known = self.footprints.entry(access.tensor).or_default();
            if !known.contains(&footprint) {
                known.push(footprint);
            }
        }
    }

    /// The slots that the group would keep if `stage` joined it.
    ///
    /// A slot survives if every dependence stays within one position of it: both accesses have the slot's
    /// index alone on the same axis.
    fn shared_slots(&self, stage: &Stage, uses: &[StageAccess]) -> Option<Slots> {
        let mut hazards = Vec::new();
        for theirs in uses {
            let ours = self
                .footprints
                .get(&theirs.access.tensor)
                .into_iter()
                .flatten();
            hazards.extend(
                ours.filter(|ours| ours.is_written || theirs.is_written)
                    .map(|ours| (ours, theirs.access)),
            );
        }
        let mut shared = Slots::new();
        for slot in self.slots() {
            let stays_within = |&index: &IndexId| {
                hazards.iter().all(|(ours, theirs)| {
                    let mut axes = ours.slots.iter().zip(&theirs.subscripts);
                    axes.any(|(&ours, theirs)| ours == Some(slot) && bare(theirs) == Some(index))
                })
            };
            let mut free = stage
                .kept()
                .filter(|index| shared.iter().all(|taken| taken.1 != *index));
            let index = free.find(stays_within);
            shared.extend(index.map(|index| (slot, index)));
        }

        let first = &self.members[0].0;
        let slots = self.slots().len();
        let joins = match first.kind {
            StageKind::View
            | StageKind::Check(_)
            | StageKind::Primitive(..)
            | StageKind::Loop(..) => false,
            StageKind::Contraction(_) | StageKind::Tile(_) => {
                shared.len() == slots && stage.indices.len() == slots
            }
            StageKind::Walk(..) => {
                let stores = stage.writes.iter().all(|it| it.combine == Combine::Store);
                stores && shared.len() == slots && stage.indices.len() <= slots + 1
            }
            // Without a reduction there is no row to keep in cache.
            StageKind::Pass if first.serial.is_empty() => false,
            StageKind::Pass if slots == 0 => {
                stage.serial.is_empty() || stage.kept().next().is_none()
            }
            StageKind::Pass => !shared.is_empty(),
        };
        (joins && stage.is_pass()).then_some(shared)
    }

    fn finish(self) -> StageGroup {
        let left: Vec<_> = self.slots().collect();
        let indices = |slots: Slots| {
            slots
                .into_iter()
                .filter(|it| left.contains(&it.0))
                .map(|it| it.1)
                .collect()
        };
        let (stages, slots) = self
            .members
            .into_iter()
            .map(|(stage, slots)| (stage, indices(slots)))
            .unzip();
        StageGroup { stages, slots }
    }
}
