//! Reverse-mode derivatives of a program, as another program.
//!
//! `record` marks what the forward program could keep, `adjoint` walks its statements backward, and
//! `rules` walks each expression. Whatever the backward program turns out not to read is not kept.
//! Reductions and named tensors are kept; elementwise work and the wide values of streams are done again.

mod adjoint;
mod in_place;
mod record;
mod reducers;
mod rules;
mod sparse;
mod steps;
mod terms;

pub use in_place::{InPlace, Start};

use crate::{stream::Streamed, *};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug)]
pub struct Derivative {
    /// The program, with what must be kept as further results.
    pub forward: Typed,
    /// Takes the kept tensors and then a gradient for each active output, in its compute type. Its numbers
    /// are those of `forward` and then `sizes`.
    pub backward: Typed,
    /// The same, with further gradients: one for each of [`Wiring::linked`]. Those arise when the work of
    /// `backward` is differentiated in turn.
    pub backward_from_kept: Typed,
    pub wiring: Wiring,
}

/// How the two programs connect.
#[derive(Clone, Debug, Default)]
pub struct Wiring {
    /// How many results the caller asked for.
    pub results: usize,
    /// Whether each of those results, and then each place, depends on a tracked operand.
    pub active: Vec<bool>,
    pub kept: Vec<Kept>,
    /// The results beyond the caller's that depend smoothly on a tracked operand.
    pub linked: Vec<usize>,
    /// To be evaluated on the sizes of the forward call.
    pub sizes: Vec<Int>,
    /// The operand that each result of `backward` is the gradient of. Those that are missing get zero.
    pub gradients: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kept {
    Input(usize),
    Result(usize),
}

/// `tracked` says which operands need a gradient.
pub fn differentiate(typed: &Typed, tracked: &[bool]) -> Derivative {
    derive(typed, tracked, &BTreeSet::new(), &BTreeMap::new())
}

/// The same, with the wide values computed again in the backward program, so that it is a stream too.
pub fn differentiate_streamed(streamed: &Streamed, tracked: &[bool]) -> Derivative {
    derive(&streamed.typed, tracked, &streamed.wide, &streamed.guards)
}

/// `guards` has, for some definitions, a condition outside which their gradients count as zero.
fn derive(
    typed: &Typed,
    tracked: &[bool],
    unkept: &BTreeSet<TensorId>,
    guards: &BTreeMap<TensorId, Expr>,
) -> Derivative {
    let mut arranged = typed.clone();
    recurrence::arrange(&mut arranged.program);
    let typed = &arranged;
    let cycles = recurrence::cycles(&typed.program).expect("elaboration has checked the cycles");
    let operands: Vec<_> = typed.program.operands().collect();
    let sources = operands
        .iter()
        .zip(tracked)
        .filter(|(_, is_tracked)| **is_tracked)
        .map(|(&tensor, _)| tensor);
    let active = activity(typed, sources.collect());
    let record = record::Record::new(typed);
    let places = operands
        .iter()
        .filter(|&&tensor| typed.program.tensors[tensor].role == Role::Place);
    let outputs: Vec<_> = typed
        .program
        .results
        .iter()
        .chain(places)
        .copied()
        .collect();
    let walk = |kept: &[TensorId], sizes: &[Int]| {
        let mut builder = adjoint::Builder::new(&record, &active, sizes);
        outputs
            .iter()
            .filter(|tensor| active.contains(tensor))
            .chain(kept)
            .for_each(|&tensor| builder.seed(tensor));
        for (number, statement) in record.typed.program.statements.iter().enumerate().rev() {
            let cycle = cycles.iter().find(|it| it.statements.contains(&number));
            if let Some(cycle) = cycle.filter(|it| it.statements.end == number + 1) {
                builder.open(cycle);
            }
            builder.statement(statement, guards.get(&statement.target.tensor));
            builder.snapshots(number);
            if cycle.is_some_and(|it| it.statements.start == number) {
                builder.close();
            }
        }
        let is_delivered =
            |&position: &usize| tracked[position] && builder.deliver(operands[position]);
        let gradients: Vec<_> = (0..operands.len()).filter(is_delivered).collect();
        let reached = std::mem::take(&mut builder.reached);
        let (mut backward, sizes) = builder.finish();
        (backward.program.statements).splice(..0, record.definitions(unkept));
        backward.unchecked.clear();
        let mut needed = drop_unused(&mut backward.program);
        if !recurrence::reads_early(&backward.program) {
            terms::gather(&mut backward.program);
        }
        needed.retain(|tensor| *tensor < record.typed.dtypes.len() && !unkept.contains(tensor));
        (backward, sizes, gradients, needed, reached)
    };
    let (mut backward, sizes, gradients, needed, reached) = walk(&[], &[]);
    let operand_positions = positions(&operands);
    let output_positions = positions(&outputs);
    // From a value that the first walk went through, the second needs nothing that the first did not.
    let is_linked = |tensor: &TensorId| {
        reached.contains(tensor)
            && !operand_positions.contains_key(tensor)
            && !output_positions.contains_key(tensor)
    };
    let linked: Vec<_> = needed.iter().copied().filter(is_linked).collect();
    let (mut backward_from_kept, sizes, ..) = walk(&linked, &sizes);
    (backward.program.numbers, backward.numbers) = (
        backward_from_kept.program.numbers,
        backward_from_kept.numbers.clone(),
    );

    let mut forward = record.forward(&needed);
    let mut result_positions = positions(&forward.program.results);
    let mut kept = Vec::new();
    for &tensor in &needed {
        let results = &mut forward.program.results;
        if !operand_positions.contains_key(&tensor) && !result_positions.contains_key(&tensor) {
            result_positions.insert(tensor, results.len());
            results.push(tensor);
            forward.dtypes[tensor] = forward.dtypes[tensor].compute();
        }
        let input = operand_positions.get(&tensor).copied().map(Kept::Input);
        kept.extend(input.or(result_positions.get(&tensor).copied().map(Kept::Result)));
        for backward in [&mut backward, &mut backward_from_kept] {
            (
                backward.program.tensors[tensor].role,
                backward.dtypes[tensor],
            ) = (Role::Input, forward.dtypes[tensor]);
        }
    }
    let linked = linked
        .iter()
        .flat_map(|tensor| result_positions.get(tensor).copied())
        .collect();
    let active = outputs
        .iter()
        .map(|tensor| active.contains(tensor))
        .collect();
    Derivative {
        forward,
        backward,
        backward_from_kept,
        wiring: Wiring {
            results: typed.program.results.len(),
            active,
            kept,
            linked,
            sizes,
            gradients,
        },
    }
}

/// Where each tensor first appears in a list.
fn positions(tensors: &[TensorId]) -> BTreeMap<TensorId, usize> {
    let mut positions = BTreeMap::new();
    for (position, &tensor) in tensors.iter().enumerate() {
        positions.entry(tensor).or_insert(position);
    }
    positions
}

/// The tensors that depend on the sources at any point of the program.
fn activity(typed: &Typed, mut active: BTreeSet<TensorId>) -> BTreeSet<TensorId> {
    let is_cyclic = recurrence::reads_early(&typed.program);
    loop {
        let before = active.len();
        for statement in &typed.program.statements {
            if is_active(typed, &statement.value, &|tensor| active.contains(&tensor)) {
                active.insert(statement.target.tensor);
            }
        }
        if !is_cyclic || active.len() == before {
            return active;
        }
    }
}

fn is_active(typed: &Typed, expr: &Expr, is_source: &dyn Fn(TensorId) -> bool) -> bool {
    match expr {
        _ if !typed.dtype(expr).is_float() => false,
        Expr::Call(Op::Detach, _) => false,
        Expr::Read(access) | Expr::Pad(access, _) if is_source(access.tensor) => true,
        _ => expr
            .children()
            .iter()
            .any(|child| is_active(typed, child, is_source)),
    }
}

/// Drops the statements that no result depends on, and returns the tensors that the rest use.
fn drop_unused(program: &mut Program) -> BTreeSet<TensorId> {
    let mut used: BTreeSet<_> = program.results.iter().copied().collect();
    let is_cyclic = recurrence::reads_early(program);
    let mut is_needed = vec![false; program.statements.len()];
    loop {
        let before = used.len();
        for (statement, is_needed) in program.statements.iter().zip(&mut is_needed).rev() {
            if used.contains(&statement.target.tensor) {
                statement.for_each_access(&mut |access| _ = used.insert(access.tensor));
                *is_needed = true;
            }
        }
        if !is_cyclic || used.len() == before {
            break;
        }
    }
    let mut is_needed = is_needed.into_iter();
    program
        .statements
        .retain(|_| is_needed.next() == Some(true));
    used
}
