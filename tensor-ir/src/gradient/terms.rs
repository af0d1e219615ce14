//! Gathers the cheap terms of a gradient in the statement of a later one, so that their sum is stored once.
//!
//! The gradient of a norm's input has three terms, and two of them wait for sums along the row.

use crate::{
    rewrite::{Rewrite, by_axis},
    *,
};
use std::collections::HashMap;

/// A longer term stays where it is, so that no expression grows without end.
const MOST_NODES: usize = 64;

/// Takes a program with no recurrence.
pub fn gather(program: &mut Program) {
    let mut statements: Vec<Option<Statement>> = Vec::new();
    // The definitions that may still move, and for each tensor those of them that read it.
    let mut movable = HashMap::<TensorId, usize>::new();
    let mut readers = HashMap::<TensorId, Vec<TensorId>>::new();
    for mut statement in std::mem::take(&mut program.statements) {
        let target = statement.target.tensor;
        statement.for_each_read(&mut |read| _ = movable.remove(&read.tensor));
        for reader in readers.remove(&target).into_iter().flatten() {
            movable.remove(&reader);
        }
        if let Some(position) = movable.remove(&target)
            && statement.mode == Mode::Update(Op::Add)
            && let Some(earlier) = &statements[position]
            && let Some(term) = value_at(earlier, &statement.target)
        {
            (statement.mode, statement.value) = (Mode::Define, term + statement.value);
            statements[position] = None;
        }
        if statement.mode == Mode::Define && is_cheap(&statement.value) {
            movable.insert(target, statements.len());
            statement.for_each_read(&mut |read| {
                readers.entry(read.tensor).or_default().push(target);
            });
        }
        statements.push(Some(statement));
    }
    program.statements = statements.into_iter().flatten().collect();
}

/// A bare read or a zero is left to [`InPlace`](super::InPlace), and a costly function may be shared with its neighbours.
fn is_cheap(value: &Expr) -> bool {
    let (mut nodes, mut is_cheap) = (0, !matches!(value, Expr::Read(_)) && !value.is_zero());
    value.walk(&mut |part| {
        nodes += 1;
        is_cheap &= match part {
            Expr::Call(op, _) => !op.is_costly(),
            Expr::Reduce(..) | Expr::Along(..) | Expr::Keep(..) | Expr::Primitive(..) => false,
            _ => true,
        };
    });
    is_cheap && nodes <= MOST_NODES
}

/// The value of a definition at the indices of another access, if that has one index for each axis too.
fn value_at(definition: &Statement, access: &Access) -> Option<Expr> {
    let Statement { target, value, .. } = definition;
    match target == access {
        true => Some(value.clone()),
        false => Some(by_axis(target, access)?.expr(value)),
    }
}
