//! Joins stages that run over the same points, and drops the stores that this leaves unread.

use super::{Combine, stage::*, value::*};
use crate::*;
use std::collections::{BTreeSet, HashMap, HashSet};

pub fn merge(draft: &mut Draft) {
    for stage in std::mem::take(&mut draft.stages) {
        if !merge_backward(draft, &stage) {
            draft.stages.push(stage);
        }
    }
    drop_dead_writes(draft);
}

fn merge_backward(draft: &mut Draft, stage: &Stage) -> bool {
    for position in (0..draft.stages.len()).rev() {
        let earlier = draft.stages[position].clone();
        if let Some(merged) = merged(draft, &earlier, stage) {
            draft.stages[position] = merged;
            return true;
        }
        if draft.must_follow(&earlier, stage) {
            break;
        }
    }
    false
}

/// The indices of an access that has exactly one axis for each index of the stage.
fn covering(access: &Access, stage: &Stage) -> Option<Vec<IndexId>> {
    let bare =
        |subscript: &Subscript| if let Subscript::Whole(index) = subscript { Some(*index) } else { None };
    let indices: Vec<_> = access.subscripts.iter().map(bare).collect::<Option<_>>()?;
    (indices.len() == stage.indices.len() && access.indices().len() == indices.len()).then_some(indices)
}

/// Maps the indices of `later` to those of `earlier`, through a tensor that both cover.
fn correspondence(earlier: &Stage, later: &Stage, values: &Values) -> Option<HashMap<IndexId, IndexId>> {
    let (ours, theirs) = (earlier.accesses(values), later.accesses(values));
    // Writes come last, and a dependence through one decides the map.
    let mut pairs =
        ours.iter().rev().flat_map(|a| theirs.iter().filter(|b| b.tensor == a.tensor).map(move |b| (a, b)));
    pairs.find_map(|(a, b)| Some(covering(b, later)?.into_iter().zip(covering(a, earlier)?).collect()))
}

fn merged(draft: &mut Draft, earlier: &Stage, later: &Stage) -> Option<Stage> {
    let is_simple = |write: &Write| {
        matches!(write.combine, Combine::Store | Combine::Fold(_)) && write.access.is_affine()
    };
    if ![earlier, later].iter().all(|stage| stage.is_pass() && stage.writes.iter().all(is_simple)) {
        return None;
    }
    let map = correspondence(earlier, later, &draft.values)?;
    let rename = |index| map[&index];
    let mut later = later.clone();
    later.serial.iter_mut().for_each(|index| *index = rename(*index));
    for write in &mut later.writes {
        (write.access, write.value) =
            (write.access.rename(&rename), draft.values.rename(write.value, &rename));
    }

    let folds = |stage: &Stage| stage.writes.iter().any(|write| write.combine != Combine::Store);
    let serial = |stage: &Stage| stage.serial.iter().copied().collect::<BTreeSet<_>>();
    let same_element = |(a, b): &(&Access, &Access)| {
        a == b && earlier.write_to(a.tensor).is_none_or(|write| write.combine == Combine::Store)
    };
    if (folds(earlier) && folds(&later) && serial(earlier) != serial(&later))
        || !earlier.hazards(&later, &draft.values).iter().all(same_element)
    {
        return None;
    }

    let mut forwarded = HashMap::new();
    for write in &earlier.writes {
        let stored = draft.values.cast(write.value, draft.dtypes[write.access.tensor]);
        forwarded.insert(draft.load(write.access.clone()), stored);
    }
    let mut result = earlier.clone();
    for mut write in later.writes {
        // A subscript reads memory, so a value cannot be forwarded into one.
        let is_forwarded = |leaf: &Value| forwarded.contains_key(leaf);
        let unforwarded = draft.values.leaves(write.value).into_iter().filter(|leaf| !is_forwarded(leaf));
        if unforwarded
            .flat_map(|leaf| draft.values.accesses(leaf))
            .any(|a| earlier.write_to(a.tensor).is_some())
        {
            return None;
        }
        write.value = draft.values.substitute(write.value, &mut forwarded.clone());
        result.writes.retain(|old| old.access.tensor != write.access.tensor);
        result.writes.push(write);
    }
    if !folds(earlier) {
        result.serial = later.serial;
    }
    Some(result)
}

fn drop_dead_writes(Draft { program, values, stages, .. }: &mut Draft) {
    let mut needed: HashSet<TensorId> = program.operands().chain(program.results.iter().copied()).collect();
    for stage in stages.iter_mut().rev() {
        if !matches!(stage.kind, Kind::Check(_)) {
            stage.writes.retain(|write| needed.contains(&write.access.tensor));
            if stage.writes.iter().all(|write| write.combine == Combine::Store) {
                stage.serial.clear();
            }
        }
        needed.extend(stage.reads(values).iter().map(|access| access.tensor));
    }
    stages.retain(|stage| !stage.writes.is_empty() || matches!(stage.kind, Kind::Check(_)));
}
