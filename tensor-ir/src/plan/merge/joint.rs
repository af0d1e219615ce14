//! A stage that later ones can join, at a cost that depends on their size and not on its own.

use crate::{
    plan::{Combine, stage::*, value::*},
    *,
};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, hash_map::Entry};

/// Up to this many values, a stage is searched for the read that suits a newcomer best.
const LARGEST_SEARCHED: usize = 1024;

/// For each index of a newcomer, that of the stage which it joins.
type Correspondence = BTreeMap<IndexId, IndexId>;

/// The indices of an access that has exactly one axis for each index of the stage.
fn covering(access: &Access, stage: &Stage) -> Option<Vec<IndexId>> {
    let indices: Vec<_> = access.subscripts.iter().map(bare).collect::<Option<_>>()?;
    let is_distinct = |(axis, index)| !indices[..axis].contains(index);
    (indices.len() == stage.indices.len() && indices.iter().enumerate().all(is_distinct))
        .then_some(indices)
}

/// A stage with one store or fold, which looks for another to join.
pub struct Newcomer<'a> {
    stage: &'a Stage,
    /// The indices of its first covering access to each tensor.
    covered: BTreeMap<TensorId, Vec<IndexId>>,
}

impl<'a> Newcomer<'a> {
    /// `None` for a stage that can neither join nor be joined.
    pub fn new(stage: &'a Stage, values: &Values) -> Option<Self> {
        let (
            StageKind::Pass,
            [
                Write {
                    combine: Combine::Store | Combine::Fold(_),
                    access,
                    ..
                },
            ],
        ) = (&stage.kind, &stage.writes[..])
        else {
            return None;
        };
        if !access.is_affine() {
            return None;
        }
        let mut covered = BTreeMap::new();
        for access in stage.accesses(values) {
            if let Some(indices) = covering(access, stage) {
                covered.entry(access.tensor).or_insert(indices);
            }
        }
        Some(Self { stage, covered })
    }

    pub fn covered_tensors(&self) -> impl Iterator<Item = TensorId> {
        self.covered.keys().copied()
    }
}

/// The reads of one tensor, each with the number of values that make it.
#[derive(Default)]
struct Reads {
    covering: HashMap<Access, usize>,
    others: HashMap<Access, usize>,
}

pub struct Joint {
    /// All but the writes.
    stage: Stage,
    /// `None` where a later write has replaced one.
    writes: Vec<Option<Write>>,
    /// The position in `writes` for each tensor.
    written: HashMap<TensorId, usize>,
    folds: bool,
    /// The values that the writes need, each with the number of writes and values that use it directly.
    live: HashMap<Value, usize>,
    reads: HashMap<TensorId, Reads>,
}

impl Joint {
    /// Takes a stage that could be a [`Newcomer`].
    pub fn new(mut stage: Stage, values: &Values) -> Self {
        let writes = std::mem::take(&mut stage.writes);
        let mut joint = Self {
            stage,
            writes: vec![],
            written: HashMap::new(),
            folds: false,
            live: HashMap::new(),
            reads: HashMap::new(),
        };
        writes
            .into_iter()
            .for_each(|write| joint.push(write, values));
        joint
    }

    pub fn finish(self) -> Stage {
        Stage {
            writes: self.writes.into_iter().flatten().collect(),
            ..self.stage
        }
    }

    pub fn uses(&self, tensor: TensorId) -> bool {
        self.written.contains_key(&tensor) || self.reads_of(tensor).next().is_some()
    }

    fn reads_of(&self, tensor: TensorId) -> impl Iterator<Item = &Access> {
        self.reads
            .get(&tensor)
            .into_iter()
            .flat_map(|reads| reads.covering.keys().chain(reads.others.keys()))
    }

    fn write_to(&self, tensor: TensorId) -> Option<&Write> {
        self.writes[*self.written.get(&tensor)?].as_ref()
    }

    /// Adds the newcomer's write, if every element that the two share stays within one point.
    pub fn try_to_take(&mut self, draft: &mut Draft, newcomer: &Newcomer) -> bool {
        let Some(correspondence) = self.correspondence(newcomer, &draft.values) else {
            return false;
        };
        let rename = |index| correspondence[&index];
        let Write {
            access,
            value,
            combine,
        } = &newcomer.stage.writes[0];
        let serial: Vec<_> = newcomer.stage.serial.iter().copied().map(rename).collect();
        let as_set = |indices: &[IndexId]| indices.iter().copied().collect::<BTreeSet<_>>();
        if self.folds && *combine != Combine::Store && as_set(&serial) != as_set(&self.stage.serial)
        {
            return false;
        }
        let access = access.rename(&rename);
        let value = draft.values.rename(*value, &rename);
        let reads = draft.values.accesses([value]);
        if *combine == Combine::Store && reads.iter().any(|it| self.cuts_across(draft, it)) {
            return false;
        }
        if !reads
            .into_iter()
            .chain([&access])
            .all(|theirs| self.stays_in_step(theirs, access.tensor))
        {
            return false;
        }
        let Some(value) = self.forwarded(draft, value) else {
            return false;
        };
        if !self.folds {
            self.stage.serial = serial;
        }
        self.push(
            Write {
                access,
                value,
                combine: *combine,
            },
            &draft.values,
        );
        true
    }

    /// Whether the read is of a result for each row, and this stage folds across the rows. A store that needs one is
    /// better left to follow it while the row is in the cache.
    fn cuts_across(&self, draft: &Draft, read: &Access) -> bool {
        let indices = read.indices();
        self.folds
            && draft.program.tensors[read.tensor].role == Role::Defined
            && !draft.hoisted.contains(&read.tensor)
            && indices.len() < self.stage.indices.len()
            && self.stage.serial.iter().any(|it| indices.contains(it))
    }

    /// Matches the indices through a tensor that both cover. The last write decides, or else the last read.
    fn correspondence(&self, newcomer: &Newcomer, values: &Values) -> Option<Correspondence> {
        let through = |ours: &Access| -> Option<Correspondence> {
            let theirs = newcomer.covered.get(&ours.tensor)?;
            Some(
                theirs
                    .iter()
                    .copied()
                    .zip(covering(ours, &self.stage)?)
                    .collect(),
            )
        };
        let mut positions: Vec<_> = newcomer
            .covered_tensors()
            .filter_map(|it| self.written.get(&it))
            .collect();
        positions.sort_unstable();
        let mut shared_writes = positions
            .into_iter()
            .rev()
            .flat_map(|&position| &self.writes[position]);
        if let Some(correspondence) = shared_writes.find_map(|write| through(&write.access)) {
            return Some(correspondence);
        }

        let shared_reads = newcomer
            .covered_tensors()
            .filter_map(|tensor| self.reads.get(&tensor));
        let mut choices: BTreeSet<_> = shared_reads
            .flat_map(|reads| reads.covering.keys())
            .filter_map(through)
            .collect();
        // They differ where a tensor is also read transposed. Any of them gives the right values.
        if choices.len() < 2 || self.live.len() > LARGEST_SEARCHED {
            return choices.pop_first();
        }
        let mut seen = HashSet::new();
        self.writes.iter().rev().flatten().find_map(|write| {
            let leaves = values.find_unseen([write.value], &mut seen, |value| {
                values[value].node.is_read()
            });
            values.accesses(leaves).into_iter().rev().find_map(through)
        })
    }

    /// Whether an access of a newcomer that writes `target` depends on no other point than its own.
    fn stays_in_step(&self, theirs: &Access, target: TensorId) -> bool {
        let are_reads_alike = || self.reads_of(theirs.tensor).all(|ours| ours == theirs);
        match self.write_to(theirs.tensor) {
            Some(write) => {
                write.combine == Combine::Store && write.access == *theirs && are_reads_alike()
            }
            None => theirs.tensor != target || are_reads_alike(),
        }
    }

    /// The value, with what this stage stores in place of each load of it. Takes a value that stays in step.
    fn forwarded(&self, draft: &mut Draft, value: Value) -> Option<Value> {
        let Draft { values, dtypes, .. } = draft;
        let mut stored = HashMap::new();
        for leaf in values.leaves([value]) {
            if let ValueNode::Load(access) = &values[leaf].node
                && let Some(write) = self.write_to(access.tensor)
            {
                stored.insert(leaf, values.cast(write.value, dtypes[write.access.tensor]));
            } else if values
                .accesses([leaf])
                .iter()
                .any(|access| self.written.contains_key(&access.tensor))
            {
                // A subscript reads memory, so a value cannot be forwarded into one.
                return None;
            }
        }
        Some(values.substitute(value, &mut stored))
    }

    fn push(&mut self, write: Write, values: &Values) {
        self.folds |= write.combine != Combine::Store;
        // This comes first, so that what the old and the new value share is not walked at all.
        self.count_use(write.value, Change::Gain, values);
        if let Some(position) = self.written.insert(write.access.tensor, self.writes.len())
            && let Some(old) = self.writes[position].take()
        {
            self.count_use(old.value, Change::Loss, values);
        }
        self.writes.push(Some(write));
    }

    /// Follows a value's first gain or last loss of a user down to its reads.
    fn count_use(&mut self, root: Value, change: Change, values: &Values) {
        let mut pending = vec![root];
        while let Some(value) = pending.pop() {
            if !change.apply(&mut self.live, value) {
                continue;
            }
            let node = &values[value].node;
            pending.extend(node.children());
            node.for_each_access(&mut |access| {
                let reads = self.reads.entry(access.tensor).or_default();
                let is_covering = covering(access, &self.stage).is_some();
                change.apply(
                    if is_covering {
                        &mut reads.covering
                    } else {
                        &mut reads.others
                    },
                    access.clone(),
                );
            });
        }
    }
}

#[derive(Clone, Copy)]
enum Change {
    Gain,
    Loss,
}

impl Change {
    /// Returns whether the key has come or gone.
    fn apply<K: std::hash::Hash + Eq>(self, counts: &mut HashMap<K, usize>, key: K) -> bool {
        let mut entry = match counts.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                entry.insert(1);
                return true;
            }
        };
        match self {
            Self::Gain => *entry.get_mut() += 1,
            Self::Loss if *entry.get() > 1 => *entry.get_mut() -= 1,
            Self::Loss => {
                entry.remove();
                return true;
            }
        }
        false
    }
}
