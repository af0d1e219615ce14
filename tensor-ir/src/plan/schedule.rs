//! Orders stages and groups them into kernels.

use super::stage::*;
use crate::*;

/// Stages that can run block by block. Each has its own index for every slot of the group.
pub struct Group {
    pub stages: Vec<Stage>,
    pub slots: Vec<Vec<IndexId>>,
}

/// Moves each check as early as what it reads allows. It then fails before anything is written, and
/// does not stand between stages that could fuse.
pub fn advance_checks(draft: &mut Draft) {
    for stage in std::mem::take(&mut draft.stages) {
        let mut position = draft.stages.len();
        if let Kind::Check(_) = stage.kind {
            let last_needed = draft.stages.iter().rposition(|earlier| draft.must_follow(earlier, &stage));
            position = last_needed.map_or(0, |needed| needed + 1);
            position +=
                draft.stages[position..].iter().take_while(|s| matches!(s.kind, Kind::Check(_))).count();
        }
        draft.stages.insert(position, stage);
    }
}

pub fn group(draft: &mut Draft) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for stage in std::mem::take(&mut draft.stages) {
        let needed =
            groups.iter_mut().rfind(|group| group.stages.iter().any(|s| draft.must_follow(s, &stage)));
        match needed.and_then(|group| Some((shared_slots(draft, group, &stage)?, group))) {
            Some((shared, group)) => {
                for slots in &mut group.slots {
                    *slots = shared.iter().map(|&(slot, _)| slots[slot]).collect();
                }
                group.slots.push(shared.into_iter().map(|(_, index)| index).collect());
                group.stages.push(stage);
            }
            None => groups.push(Group { slots: vec![first_slots(&stage)], stages: vec![stage] }),
        }
    }
    groups
}

fn first_slots(stage: &Stage) -> Vec<IndexId> {
    match stage.kind {
        Kind::Contraction(_) | Kind::Tile(_) => {
            stage.writes[0].access.subscripts.iter().flat_map(bare).collect()
        }
        _ => stage.kept().collect(),
    }
}

fn bare(subscript: &Subscript) -> Option<IndexId> {
    if let Subscript::Whole(index) = subscript { Some(*index) } else { None }
}

/// The slots that `group` would keep if `stage` joined it, each with the stage's index for it.
///
/// A slot survives if every dependence stays within one position of it: both accesses have the slot's
/// index alone on the same axis.
fn shared_slots(draft: &Draft, group: &Group, stage: &Stage) -> Option<Vec<(usize, IndexId)>> {
    let mut shared: Vec<(usize, IndexId)> = Vec::new();
    let hazards: Vec<_> = group.stages.iter().map(|earlier| earlier.hazards(stage, &draft.values)).collect();
    for slot in 0..group.slots[0].len() {
        let stays_within = |index: &IndexId| {
            hazards.iter().zip(&group.slots).all(|(pairs, slots)| {
                let wanted = (Some(slots[slot]), Some(*index));
                pairs.iter().all(|(a, b)| {
                    a.subscripts.iter().zip(&b.subscripts).any(|(a, b)| (bare(a), bare(b)) == wanted)
                })
            })
        };
        let index =
            stage.kept().filter(|index| shared.iter().all(|taken| taken.1 != *index)).find(stays_within);
        shared.extend(index.map(|index| (slot, index)));
    }

    let (first, slots) = (&group.stages[0], group.slots[0].len());
    let joins = match first.kind {
        Kind::View | Kind::Check(_) => false,
        Kind::Contraction(_) | Kind::Tile(_) => shared.len() == slots && stage.indices.len() == slots,
        // Without a reduction there is no row to keep in cache.
        Kind::Pass if group.stages.iter().all(|stage| stage.serial.is_empty()) => false,
        Kind::Pass if slots == 0 => stage.serial.is_empty() || stage.kept().next().is_none(),
        Kind::Pass => !shared.is_empty(),
    };
    (joins && stage.is_pass()).then_some(shared)
}
