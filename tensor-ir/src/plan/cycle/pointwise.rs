//! The body that is one pass over all steps. It serves if each point needs only itself at other steps.

use super::{LoopBody, Surroundings, Timing};
use crate::{
    plan::{
        Carry, Combine, Input, Pass, Plan, Work, emit, lower, merge, schedule,
        stage::{Draft, Stage, StageKind, Write},
        value::{Value, ValueNode},
    },
    recurrence::Cycle,
    *,
};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// For each index of a statement, that of the pass.
type Renaming = BTreeMap<IndexId, IndexId>;

/// The body and its plan for some statements around a cycle, if they can be one pass.
pub fn pointwise(
    outer: Surroundings,
    cycle: &Cycle,
    range: std::ops::Range<usize>,
) -> Option<(LoopBody, Plan)> {
    let statements = &outer.statements[range.clone()];
    let first = &outer.statements[cycle.statements.start];
    let time = cycle.time;
    let timing = AllSteps {
        renamings: renamings(statements, first, time, cycle.is_reversed)?,
        statement: 0,
    };
    let mut body = outer.body(range, timing);
    for statement in &mut body.typed.program.statements {
        // A bare read would be a view, which is a step of its own.
        if let Expr::Read(read) = &statement.value {
            let dtype = body.typed.dtypes[read.tensor].compute();
            statement.value = statement.value.clone().cast(dtype);
        }
    }
    let mut draft = lower::lower(body.typed.clone(), crate::plan::Factors::Exact);
    fuse(&mut draft, &body.aliases)?;
    merge::drop_dead_writes(&mut draft);
    let groups = schedule::group(&mut draft);
    let mut plan = emit::emit(draft, groups);
    let step = plan.steps.last_mut()?;
    let Work::Kernel(kernel) = &mut step.work else {
        return None;
    };
    let mut pass = kernel.passes.pop()?;
    pass.serial = vec![time];
    let carries = carries(&pass, &body);
    if cycle.is_reversed {
        reverse(&mut pass, time);
    }
    step.work = Work::Recurrence(pass, carries);
    Some((body, plan))
}

fn carries(pass: &Pass, body: &LoopBody) -> Option<Vec<Carry>> {
    let mut carries = Vec::new();
    for (input, read) in pass.inputs.iter().enumerate() {
        let mut accesses = Vec::new();
        match read {
            Input::Load(access) => access.for_each_access(&mut |it| accesses.push(it)),
            Input::Position(subscript) => subscript.for_each_lookup(&mut |it| accesses.push(it)),
            Input::Uniform(_) => {}
        }
        for access in accesses
            .into_iter()
            .filter(|it| body.aliases.contains_key(&it.tensor))
        {
            let (place, dtype) = (
                body.aliases[&access.tensor],
                body.typed.dtypes[access.tensor],
            );
            let sink = pass.sinks.iter().position(|it| it.access.tensor == place)?;
            let mut lag = 0;
            for (read, written) in access
                .subscripts
                .iter()
                .zip(&pass.sinks[sink].access.subscripts)
            {
                let ((index, from), (same, to)) = (read.as_shifted()?, written.as_shifted()?);
                (index == same && (from == to || pass.serial.contains(&index))).then_some(())?;
                lag += usize::try_from(from.abs_diff(to)).ok()?;
            }
            let is_plain =
                matches!(read, Input::Load(whole) if whole == access) && dtype == dtype.compute();
            carries.push((is_plain && lag > 0).then_some(Carry { input, sink, lag })?);
        }
    }
    Some(carries)
}

/// Whether a statement computes each element of its target from single elements.
fn is_elementwise(statement: &Statement) -> bool {
    let subscripts = &statement.target.subscripts;
    let mut is_elementwise = subscripts
        .iter()
        .all(|it| matches!(it, Subscript::Whole(_)))
        && statement.target.indices().len() == subscripts.len();
    statement.value.walk(&mut |expr| {
        is_elementwise &= !matches!(
            expr,
            Expr::Reduce(..) | Expr::Along(..) | Expr::Primitive(..)
        );
    });
    is_elementwise
}

/// The index that each axis follows, and its offset, if the access has one axis for each of `count` indices.
fn followed(access: &Access, count: usize) -> Option<Vec<(IndexId, i64)>> {
    let axes = access.subscripts.iter().map(Subscript::as_shifted);
    axes.collect::<Option<Vec<_>>>()
        .filter(|axes| axes.len() == count && access.indices().len() == count)
}

/// Gives all statements the indices of `first`, so that they use each of their tensors at one point per step.
fn renamings(
    statements: &[Statement],
    first: &Statement,
    time: IndexId,
    is_reversed: bool,
) -> Option<Vec<Renaming>> {
    statements.iter().all(is_elementwise).then_some(())?;
    let rank = first.target.subscripts.len();
    let written: BTreeSet<_> = statements.iter().map(|it| it.target.tensor).collect();
    let mut axes = BTreeMap::from([(first.target.tensor, first.target.ordered_indices())]);
    let mut renamings = vec![None; statements.len()];
    // An operand ties statements together too, but an offset on it says nothing of their sizes.
    let ties = |access: &Access| {
        let followed = followed(access, rank)?;
        let is_whole = access.subscripts.iter().all(|it| it.terms().is_empty());
        (is_whole || written.contains(&access.tensor)).then_some(followed)
    };
    while renamings.contains(&None) {
        let mut open = (0..statements.len()).filter(|&number| renamings[number].is_none());
        let (number, renaming) = open.find_map(|number| {
            let renaming = accesses(&statements[number])
                .into_iter()
                .find_map(|access| {
                    let own = ties(access)?.into_iter().map(|(index, _)| index);
                    Some(Renaming::from_iter(
                        own.zip(axes.get(&access.tensor)?.clone()),
                    ))
                });
            Some((number, renaming?))
        })?;
        (statements[number].target.subscripts.len() == rank).then_some(())?;
        for access in accesses(&statements[number]) {
            let is_own = written.contains(&access.tensor);
            let Some(followed) = ties(access) else {
                (!is_own).then_some(())?;
                continue;
            };
            let renamed: Vec<_> = followed.iter().map(|(index, _)| renaming[index]).collect();
            let looks_back = |&(index, offset): &(IndexId, i64)| {
                offset == 0 || (renaming[&index] == time && (offset > 0) == is_reversed)
            };
            let agrees = *axes.entry(access.tensor).or_insert(renamed.clone()) == renamed;
            // Another step of a tensor that is updated may not be complete.
            let is_other_step = followed.iter().any(|&(_, offset)| offset != 0);
            let is_updated =
                |it: &Statement| it.target.tensor == access.tensor && it.mode != Mode::Define;
            let is_complete = !is_other_step || !statements.iter().any(is_updated);
            (!is_own || (agrees && is_complete && followed.iter().all(looks_back))).then_some(())?;
        }
        renamings[number] = Some(renaming);
    }
    renamings.into_iter().collect()
}

fn accesses(statement: &Statement) -> Vec<&Access> {
    let mut accesses = Vec::new();
    statement.for_each_access(&mut |access| accesses.push(access));
    accesses.reverse();
    accesses
}

struct AllSteps {
    renamings: Vec<Renaming>,
    statement: usize,
}

impl Timing for AllSteps {
    fn local(&self, subscripts: &[Subscript]) -> Vec<Subscript> {
        let whole = |it: &Subscript| it.as_shifted().map(|(index, _)| Subscript::Whole(index));
        subscripts.iter().flat_map(whole).collect()
    }

    fn subscript(&self, subscript: Subscript) -> Subscript {
        subscript
    }

    fn index(&self, index: IndexId) -> IndexId {
        self.renamings[self.statement][&index]
    }

    fn axes(&self, _: &[IndexId]) -> Vec<IndexId> {
        unreachable!("an elementwise statement has no primitive")
    }

    fn value(&self, index: IndexId) -> Expr {
        Expr::Index(self.index(index))
    }

    fn is_other_step(&self, access: &Access) -> bool {
        let mut axes = access.subscripts.iter().flat_map(Subscript::as_shifted);
        axes.any(|(_, offset)| offset != 0)
    }

    fn enter(&mut self, statement: usize) {
        self.statement = statement;
    }
}

/// Makes one stage of all but the checks. `None` if a check or a subscript needs what that stage computes.
fn fuse(draft: &mut Draft, aliases: &BTreeMap<TensorId, TensorId>) -> Option<()> {
    let (checks, stages): (Vec<_>, Vec<_>) = draft.stages.drain(..).partition(Stage::is_check);
    let is_given = |access: &&Access| {
        draft.program.tensors[access.tensor].role == Role::Input
            && !aliases.contains_key(&access.tensor)
    };
    let mut checked = checks.iter().flat_map(|check| check.reads(&draft.values));
    checked.all(|read| is_given(&read)).then_some(())?;

    // What was hoisted has fewer, and comes back in.
    let fullest = stages.iter().rev().max_by_key(|it| it.indices.len())?;
    let indices = fullest.indices.clone();
    let mut writes: BTreeMap<TensorId, Write> = BTreeMap::new();
    for write in stages.into_iter().flat_map(|stage| stage.writes) {
        let mut stored: HashMap<Value, Value> = HashMap::new();
        for leaf in draft.values.leaves([write.value]) {
            if let ValueNode::Load(access) = &draft.values[leaf].node
                && let Some(earlier) = writes.get(&access.tensor)
            {
                stored.insert(leaf, earlier.value);
            } else if (draft.values.accesses([leaf]).iter())
                .any(|it| writes.contains_key(&it.tensor))
            {
                return None;
            }
        }
        (write.combine == Combine::Store).then_some(())?;
        let value = draft.values.substitute(write.value, &mut stored);
        writes.insert(write.access.tensor, Write { value, ..write });
    }
    draft.stages = checks;
    draft.stages.push(Stage {
        kind: StageKind::Pass,
        indices,
        serial: vec![],
        writes: writes.into_values().collect(),
    });
    Some(())
}

/// Makes the index count from the other end.
fn reverse(pass: &mut Pass, time: IndexId) {
    let term = |factor, atom| Term { factor, atom };
    let mirror = [
        term(Int::Size(time), Atom::One),
        term(Int::Literal(-1), Atom::One),
        term(Int::Literal(-1), Atom::Index(time)),
    ];
    let turn = |subscript: &mut Subscript| *subscript = subscript.substituted(time, &mirror);
    for input in &mut pass.inputs {
        match input {
            Input::Load(access) => access.subscripts.iter_mut().for_each(turn),
            Input::Position(subscript) => turn(subscript),
            Input::Uniform(_) => {}
        }
    }
    for sink in &mut pass.sinks {
        sink.access.subscripts.iter_mut().for_each(turn);
    }
}
