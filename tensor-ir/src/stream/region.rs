//! Gathers the statements of each stream, and moves the others out from between them.

use super::{Partition, Streamed, cuts::Cuts, reads};
use crate::*;
use std::collections::{BTreeSet, HashSet};

/// Adjacent statements that run tile by tile.
pub struct Region {
    pub(crate) statements: Vec<Statement>,
    /// The tensors that they define and that something else needs.
    pub(super) outputs: BTreeSet<TensorId>,
    pub(super) cuts: Cuts,
}

/// Reorders the program. Returns its regions, and the definitions that nothing needs.
pub fn regions(streamed: &mut Streamed) -> (Vec<Region>, HashSet<TensorId>) {
    let Streamed { typed, wide, .. } = streamed;
    let unused = unused(typed);
    let program = &mut typed.program;
    let (mut live, idle): (Vec<_>, Vec<_>) = std::mem::take(&mut program.statements)
        .into_iter()
        .partition(|it| !unused.contains(&it.target.tensor));
    program.statements.clone_from(&live);
    let mut partition = Partition::of_wide(program, wide);
    let cycles = recurrence::cycles(program).expect("elaboration has checked them");
    let mut readers = vec![0; program.tensors.len()];
    (live.iter().flat_map(reads)).for_each(|it| readers[it.tensor] += 1);
    program.results.iter().for_each(|&it| readers[it] += 1);

    let mut stream_of = |statement: &Statement| {
        let mut accesses = reads(statement).into_iter().chain([&statement.target]);
        let member = accesses.find(|it| wide.contains(&it.tensor))?;
        Some(partition.find(member.tensor))
    };
    let mut streams: Vec<_> = live.iter().map(&mut stream_of).collect();
    let mut found = Vec::new();
    // The statements before this one are settled.
    let mut next = 0;
    while let Some(first) = (next..live.len()).find(|&it| streams[it].is_some()) {
        let stream = streams[first];
        let last = streams
            .iter()
            .rposition(|it| *it == stream)
            .unwrap_or(first);
        let range = first..last + 1;
        let is_member: Vec<_> = streams[range.clone()]
            .iter()
            .map(|it| *it == stream)
            .collect();
        let sides = sides(&live[range.clone()], &is_member);
        let on_side = |side| {
            let all = range.clone().zip(&sides);
            all.filter(move |it| *it.1 == side).map(|it| it.0)
        };
        let inside: Vec<_> = on_side(Side::Inside).map(|it| live[it].clone()).collect();
        let meets_a_cycle =
            (cycles.iter()).any(|it| it.statements.start <= last && first < it.statements.end);
        let region = (!meets_a_cycle).then(|| Region::new(typed, wide, inside, &readers));
        next = first;
        let Some(region) = region.flatten() else {
            streams
                .iter_mut()
                .for_each(|it| _ = it.take_if(|it| Some(*it) == stream));
            continue;
        };
        // A stream that has lost a statement to this one stores its values.
        let taken: BTreeSet<_> = on_side(Side::Inside).map(|it| streams[it]).collect();
        (streams[first..].iter_mut())
            .for_each(|it| _ = it.take_if(|it| taken.contains(&Some(*it))));
        let order = [Side::Before, Side::Inside, Side::After];
        let order: Vec<_> = order.into_iter().flat_map(on_side).collect();
        let moved: Vec<_> = order
            .iter()
            .map(|&it| (live[it].clone(), streams[it]))
            .collect();
        for (at, (statement, stream)) in range.zip(moved) {
            (live[at], streams[at]) = (statement, stream);
        }
        found.push(region);
    }
    // The idle ones only give their indices and tensors sizes.
    live.extend(idle);
    typed.program.statements = live;
    (found, unused)
}

/// The definitions that neither a result nor a check depends on.
fn unused(typed: &Typed) -> HashSet<TensorId> {
    let mut unused: HashSet<_> = typed.unchecked.iter().copied().collect();
    typed
        .program
        .results
        .iter()
        .for_each(|it| _ = unused.remove(it));
    for statement in typed.program.statements.iter().rev() {
        if statement.mode != Mode::Define {
            unused.remove(&statement.target.tensor);
        }
        if !unused.contains(&statement.target.tensor) {
            reads(statement)
                .iter()
                .for_each(|it| _ = unused.remove(&it.tensor));
        }
    }
    unused
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Before,
    Inside,
    After,
}

/// A statement that must both follow a member and precede one is inside too.
fn sides(statements: &[Statement], is_member: &[bool]) -> Vec<Side> {
    let sweep = |order: &mut dyn Iterator<Item = usize>| {
        let (mut read, mut written) = (HashSet::new(), HashSet::new());
        let mut is_tied = is_member.to_vec();
        for at in order {
            let (target, reads) = (statements[at].target.tensor, reads(&statements[at]));
            is_tied[at] |= read.contains(&target)
                || written.contains(&target)
                || reads.iter().any(|it| written.contains(&it.tensor));
            if is_tied[at] {
                read.extend(reads.iter().map(|it| it.tensor));
                written.insert(target);
            }
        }
        is_tied
    };
    let follows = sweep(&mut (0..statements.len()));
    let precedes = sweep(&mut (0..statements.len()).rev());
    let side = |tied| match tied {
        (true, true) => Side::Inside,
        (true, false) => Side::After,
        (false, _) => Side::Before,
    };
    follows.into_iter().zip(precedes).map(side).collect()
}

impl Region {
    /// `readers` counts the reads of each tensor in the whole program.
    fn new(
        typed: &Typed,
        wide: &BTreeSet<TensorId>,
        statements: Vec<Statement>,
        readers: &[usize],
    ) -> Option<Self> {
        let all_reads: Vec<_> = statements.iter().flat_map(reads).collect();
        let reads_of = |tensor| all_reads.iter().filter(|it| it.tensor == tensor).count();
        let mut outputs = BTreeSet::new();
        for Statement { target, mode, .. } in &statements {
            let (tensor, dtype) = (target.tensor, typed.dtypes[target.tensor]);
            let writers = statements.iter().filter(|it| it.target.tensor == tensor);
            let suits = match mode {
                // Any other has checks of its own, or is not broken up.
                Mode::Define => typed.unchecked.contains(&tensor) && writers.count() == 1,
                _ => mode.accumulates() && dtype == dtype.compute() && reads_of(tensor) == 0,
            };
            suits.then_some(())?;
            let updates = |it: &Statement| it.mode != Mode::Define && it.target.tensor == tensor;
            let is_needed = readers[tensor] > reads_of(tensor)
                || !wide.contains(&tensor) && typed.program.statements.iter().any(updates);
            if *mode == Mode::Define && is_needed {
                outputs.insert(tensor);
            }
        }
        let cuts = Cuts::find(typed, wide, &statements, &outputs)?;
        Some(Self {
            statements,
            outputs,
            cuts,
        })
    }
}
