//! Finds chains: a product, reductions along one of its axes, and a product that sums over that axis, as in
//! attention. A chain can run on one block of its other axes at a time, so its intermediates are never whole.

mod block;
mod mask;

pub use block::{Backward, Blocked};
pub use mask::Mask;

use crate::*;
use std::collections::{BTreeMap, BTreeSet};

/// No chain is looked for over more statements than this.
const LONGEST: usize = 12;

/// The indices that run along one axis of the intermediates, at most one per statement.
pub type Class = BTreeSet<IndexId>;

pub struct Chain {
    pub statements: std::ops::Range<usize>,
    /// The axes that every statement keeps, outermost first.
    pub slots: Vec<Class>,
    /// The axis that the last statement sums over.
    pub depth: Class,
    /// The indices of the first intermediate.
    pub widest: Vec<IndexId>,
}

/// The reductions in a statement: the reducer, if it is not a function along the indices, and those.
fn reductions(statement: &Statement) -> Vec<(Option<Reducer>, &[IndexId])> {
    let mut found = Vec::new();
    statement.value.walk(&mut |expr| match expr {
        Expr::Reduce(reducer, bound, _) => found.push((Some(*reducer), &bound[..])),
        Expr::Along(_, along, _) => found.push((None, &along[..])),
        _ => {}
    });
    found
}

fn tensors_read(statements: &[Statement]) -> BTreeSet<TensorId> {
    let mut read = BTreeSet::new();
    statements.iter().for_each(|it| {
        it.value
            .for_each_access(&mut |access| _ = read.insert(access.tensor))
    });
    read
}

impl Chain {
    /// The first chain of a program that only defines tensors.
    pub fn find(program: &Program) -> Option<Self> {
        let statements = &program.statements;
        if statements
            .iter()
            .any(|statement| statement.mode != Mode::Define)
            || recurrence::is_entangled(program)
        {
            return None;
        }
        let sums = |&at: &usize| {
            reductions(&statements[at])
                .iter()
                .any(|(reducer, _)| *reducer == Some(Reducer::Sum))
        };
        let sums: Vec<_> = (0..statements.len()).filter(sums).collect();
        let ends = |(position, &first): (usize, &usize)| {
            sums[position + 1..]
                .iter()
                .take_while(move |&&last| last < first + LONGEST)
                .map(move |last| first..last + 1)
        };
        let mut last_reads = vec![0; program.tensors.len()];
        for (number, statement) in statements.iter().enumerate() {
            statement
                .value
                .for_each_access(&mut |access| last_reads[access.tensor] = number);
        }
        program
            .results
            .iter()
            .for_each(|&result| last_reads[result] = statements.len());
        sums.iter()
            .enumerate()
            .flat_map(ends)
            .find_map(|range| Self::over(program, range, &last_reads))
    }

    /// `last_reads` has the last statement that reads each tensor. The caller reads the results after all of them.
    fn over(
        program: &Program,
        range: std::ops::Range<usize>,
        last_reads: &[usize],
    ) -> Option<Self> {
        let statements = &program.statements[range.clone()];
        let (last, inner) = statements.split_last()?;
        let stays_inside =
            |it: &Statement| (range.start + 1..range.end).contains(&last_reads[it.target.tensor]);
        let classes = inner
            .iter()
            .all(stays_inside)
            .then(|| classes(statements))??;
        let widest = statements[0].target.ordered_indices();
        let class_of = |index: &IndexId| classes.iter().find(|class| class.contains(index));
        let along = |class: &Class, statement| {
            reductions(statement)
                .into_iter()
                .filter(|(_, indices)| indices.iter().any(|index| class.contains(index)))
                .map(|it| it.0)
                .collect::<Vec<_>>()
        };
        let is_slot = |class: &&Class| {
            class.len() == statements.len()
                && statements.iter().all(|it| {
                    it.target.indices().intersection(class).count() == 1
                        && along(class, it).is_empty()
                })
        };
        // The second product must leave an axis of its own, or it is only a weighted sum along a row.
        let is_depth = |class: &&Class| {
            along(class, last).contains(&Some(Reducer::Sum))
                && last.target.indices().is_disjoint(class)
                && last
                    .target
                    .indices()
                    .iter()
                    .any(|index| class_of(index).is_none())
                && statements
                    .iter()
                    .map(|it| along(class, it).len())
                    .sum::<usize>()
                    > 1
        };
        let slots: Vec<_> = widest
            .iter()
            .filter_map(class_of)
            .filter(is_slot)
            .cloned()
            .collect();
        let depth = widest.iter().filter_map(class_of).find(is_depth)?.clone();
        let is_product = |expr: &Expr| matches!(expr, Expr::Reduce(Reducer::Sum, _, body) if matches!(**body, Expr::Call(Op::Mul | Op::Div, _)));
        let mut starts_with_product = false;
        statements[0]
            .value
            .walk(&mut |expr| starts_with_product |= is_product(expr));
        (starts_with_product && !slots.is_empty()).then_some(Self {
            statements: range,
            slots,
            depth,
            widest,
        })
    }
}

/// Joins the indices that meet on an axis of an intermediate. Each must stand alone there.
fn classes(statements: &[Statement]) -> Option<Vec<Class>> {
    let (mut axes, mut is_plain) = (BTreeMap::<(TensorId, usize), Class>::new(), true);
    let inner: Vec<_> = statements[..statements.len() - 1]
        .iter()
        .map(|statement| statement.target.tensor)
        .collect();
    for statement in statements {
        is_plain &= !matches!(statement.value, Expr::Primitive(..));
        statement.for_each_access(&mut |access| {
            for (axis, subscript) in access
                .subscripts
                .iter()
                .enumerate()
                .filter(|_| inner.contains(&access.tensor))
            {
                is_plain &= matches!(subscript, Subscript::Whole(_));
                axes.entry((access.tensor, axis))
                    .or_default()
                    .extend(subscript.members());
            }
        });
    }
    let mut classes: Vec<Class> = Vec::new();
    for mut class in axes.into_values() {
        class.extend(
            classes
                .extract_if(.., |other| !other.is_disjoint(&class))
                .flatten()
                .collect::<Vec<_>>(),
        );
        classes.push(class);
    }
    is_plain.then_some(classes)
}

/// Some of a program's statements as a program of their own. Tensors and indices keep their numbers.
pub fn part(typed: &Typed, range: std::ops::Range<usize>) -> Typed {
    let (mut part, whole) = (typed.clone(), &typed.program);
    let statements = &whole.statements[range.clone()];
    let (defined, read_later): (Vec<_>, _) = (
        statements.iter().map(|it| it.target.tensor).collect(),
        tensors_read(&whole.statements[range.end..]),
    );
    let read = tensors_read(statements);
    for (tensor, declaration) in part.program.tensors.iter_mut().enumerate() {
        if declaration.role == Role::Defined && !whole.results.contains(&tensor) {
            part.dtypes[tensor] = part.dtypes[tensor].compute();
        }
        declaration.role = if read.contains(&tensor) && !defined.contains(&tensor) {
            Role::Input
        } else {
            Role::Defined
        };
    }
    part.program.results = defined
        .into_iter()
        .filter(|tensor| read_later.contains(tensor) || whole.results.contains(tensor))
        .collect();
    part.program.statements = statements.into();
    part
}
