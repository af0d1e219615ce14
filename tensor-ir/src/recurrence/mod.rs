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
    /// All statements share it, and so have the same number of steps.
    pub time: IndexId,
    /// The axis of time in each tensor that the statements write.
    pub axes: BTreeMap<TensorId, usize>,
    pub is_reversed: bool,
    /// Whether some statements need each other within one step, as in the gradient of a scan. They form a cycle of the body.
    is_nested: bool,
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
        let candidates = (0..first.subscripts.len()).filter_map(along);
        candidates.min_by_key(|it| it.is_nested).ok_or_else(|| {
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
        let writer = statements.iter().find(|it| it.target.tensor == tensor)?;
        let &Subscript::Whole(time) = writer.target.subscripts.get(axis)? else {
            return None;
        };
        let follows_time = |it: &Subscript| it.as_shifted().is_some_and(|it| it.0 == time);
        for Statement { target, .. } in statements {
            let found = target
                .subscripts
                .iter()
                .position(|it| *it == Subscript::Whole(time))?;
            (*axes.entry(target.tensor).or_insert(found) == found).then_some(())?;
        }
        let mut cycle = Self {
            statements: range,
            time,
            axes,
            is_reversed: false,
            is_nested: false,
        };
        let mut signs = BTreeSet::new();
        for (number, statement) in statements.iter().enumerate() {
            let mut is_sound = true;
            statement.value.walk(&mut |expr| {
                is_sound &= !matches!(expr, Expr::Along(_, along, _) if along.contains(&time));
            });
            for read in reads_among(statement, &written) {
                read.subscripts
                    .get(cycle.axes[&read.tensor])
                    .filter(|it| follows_time(it))?;
                let writes_it = |it: &&Statement| it.target.tensor == read.tensor;
                let defines = |it: &Statement| it.mode == Mode::Define;
                match cycle.offset(read)? {
                    0 => {
                        cycle.is_nested |=
                            statements[number..].iter().filter(writes_it).any(defines)
                    }
                    offset => {
                        signs.insert(offset.signum());
                        is_sound &= statements.iter().filter(writes_it).all(defines);
                    }
                }
            }
            is_sound.then_some(())?;
        }
        cycle.is_reversed = signs.pop_first()? > 0;
        signs.is_empty().then_some(cycle)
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
