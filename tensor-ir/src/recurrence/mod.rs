//! Recurrences.
//!
//! A program has no loops. A statement may instead read a tensor *early*: one that it or a later statement defines. The
//! program is then a system of equations. Statements that need each other form a [`Cycle`], which runs step by step
//! along an axis on which every early read looks the same way. All other statements run whole, before or after it. So
//! the product with an LSTM's inputs leaves its loop, and so does the gradient of its weights.

mod order;

pub use order::arrange;

use crate::*;
use std::collections::{BTreeMap, BTreeSet};

/// Statements that run once for each position of an axis, which is called time.
#[derive(Clone, Debug)]
pub struct Cycle {
    pub statements: std::ops::Range<usize>,
    /// Each statement's index of time.
    pub times: Vec<IndexId>,
    /// The axis of time in each tensor that the statements write.
    pub axes: BTreeMap<TensorId, usize>,
    pub is_reversed: bool,
}

/// For each tensor, the statement that defines it.
fn definitions(program: &Program) -> Vec<Option<usize>> {
    let mut definitions = vec![None; program.tensors.len()];
    for (number, statement) in program.statements.iter().enumerate() {
        if statement.mode == Mode::Define {
            definitions[statement.target.tensor] = Some(number);
        }
    }
    definitions
}

/// Each early read, with the statement that makes it and the one that defines its tensor.
pub(crate) fn early_reads(program: &Program) -> Vec<(&Access, usize, usize)> {
    let definitions = definitions(program);
    let mut found = Vec::new();
    for (reader, statement) in program.statements.iter().enumerate() {
        statement.for_each_read(&mut |access| {
            let definer = definitions[access.tensor].filter(|&definer| definer >= reader);
            found.extend(definer.map(|definer| (access, reader, definer)));
        });
    }
    found
}

pub fn reads_early(program: &Program) -> bool {
    !early_reads(program).is_empty()
}

/// Whether a statement may need a later one to know its sizes.
pub(crate) fn is_entangled(program: &Program) -> bool {
    let mut owners = vec![None; program.indices.len()];
    let mut statements = program.statements.iter().enumerate();
    let shares_a_range = statements.any(|(number, statement)| {
        let indices = statement.indices().into_iter();
        indices
            .filter(|&index| program.indices[index].range == Range::Axis)
            .any(|index| *owners[index].get_or_insert(number) != number)
    });
    shares_a_range || reads_early(program)
}

/// The cycles of a program that has been [`arrange`]d.
pub fn cycles(program: &Program) -> Result<Vec<Cycle>, String> {
    let mut found: Vec<(std::ops::Range<usize>, &Access)> = Vec::new();
    for (access, reader, definer) in early_reads(program) {
        match found.last_mut() {
            Some((range, _)) if range.contains(&reader) => range.end = range.end.max(definer + 1),
            _ => found.push((reader..definer + 1, access)),
        }
    }
    let cycle = |(range, first): (std::ops::Range<usize>, &Access)| {
        let along = |axis| Cycle::along(program, range.clone(), first.tensor, axis);
        (0..first.subscripts.len()).find_map(along).ok_or_else(|| {
            let name = &program.tensors[first.tensor].name;
            format!("malformed program: `{name}` needs itself along no axis of time")
        })
    };
    found.into_iter().map(cycle).collect()
}

impl Cycle {
    /// The cycle in which this axis of this tensor is time, if every step then needs only those before it.
    fn along(
        program: &Program,
        range: std::ops::Range<usize>,
        tensor: TensorId,
        axis: usize,
    ) -> Option<Self> {
        let statements = &program.statements[range.clone()];
        let written: BTreeSet<_> = statements.iter().map(|it| it.target.tensor).collect();
        let mut axes = BTreeMap::from([(tensor, axis)]);
        let mut times = vec![None; statements.len()];
        while let Some(number) = (0..statements.len())
            .find(|&it| times[it].is_none() && axes.contains_key(&statements[it].target.tensor))
        {
            let target = &statements[number].target;
            let &Subscript::Whole(time) = target.subscripts.get(axes[&target.tensor])? else {
                return None;
            };
            times[number] = Some(time);
            for read in reads_among(&statements[number], &written) {
                let follows_time = |it: &Subscript| it.as_shifted().is_some_and(|it| it.0 == time);
                let first = read.subscripts.iter().position(follows_time)?;
                let axis = *axes.entry(read.tensor).or_insert(first);
                read.subscripts.get(axis).filter(|it| follows_time(it))?;
            }
        }
        let mut cycle = Self {
            statements: range,
            times: times.into_iter().collect::<Option<_>>()?,
            axes,
            is_reversed: false,
        };
        cycle.is_reversed = cycle.direction(statements, &written)? > 0;
        Some(cycle)
    }

    /// The sign of every offset in time, if they agree and nothing else looks at other steps.
    fn direction(&self, statements: &[Statement], written: &BTreeSet<TensorId>) -> Option<i64> {
        let mut signs = BTreeSet::new();
        for (number, (statement, time)) in statements.iter().zip(&self.times).enumerate() {
            let mut is_sound = true;
            statement.value.walk(&mut |expr| {
                is_sound &= !matches!(expr, Expr::Along(_, along, _) if along.contains(time));
            });
            for read in reads_among(statement, written) {
                let writes_it = |it: &&Statement| it.target.tensor == read.tensor;
                let defines = |it: &Statement| it.mode == Mode::Define;
                is_sound &= match self.offset(read)? {
                    0 => !statements[number..].iter().filter(writes_it).any(defines),
                    offset => {
                        signs.insert(offset.signum());
                        statements.iter().filter(writes_it).all(defines)
                    }
                };
            }
            is_sound.then_some(())?;
        }
        signs.pop_first().filter(|_| signs.is_empty())
    }

    /// For an access to one of the cycle's tensors, how far it lies from the step at hand.
    pub fn offset(&self, access: &Access) -> Option<i64> {
        let subscript = access.subscripts.get(*self.axes.get(&access.tensor)?)?;
        subscript.as_shifted().map(|(_, offset)| offset)
    }
}

fn reads_among<'a>(statement: &'a Statement, tensors: &BTreeSet<TensorId>) -> Vec<&'a Access> {
    let mut reads = Vec::new();
    statement.for_each_read(&mut |access| {
        reads.extend(tensors.contains(&access.tensor).then_some(access));
    });
    reads
}
