//! The ranges of a program whose statements cannot be sized one after another.

use super::rules::{RangeSource, Rule};
use crate::*;
use std::collections::HashMap;

/// Rules that give every index a range, from any axis that it is tied to. They compare nothing.
pub fn foresee(program: &Program, sources: &mut [Option<RangeSource>]) -> Vec<Rule> {
    let mut axes = Vec::new();
    for statement in &program.statements {
        statement.for_each_access(&mut |access| {
            let subscripts = access.subscripts.iter().enumerate();
            axes.extend(subscripts.map(|(axis, it)| (access.tensor, axis, it)));
        });
    }
    let mut rules = Vec::new();
    let mut defined_axes: HashMap<(TensorId, usize), Int> = HashMap::new();
    loop {
        let before = rules.len() + defined_axes.len();
        for &(tensor, axis, subscript) in &axes {
            let is_operand = program.tensors[tensor].role != Role::Defined;
            let size = match is_operand {
                true => Some(Int::Axis(tensor, axis)),
                false => defined_axes.get(&(tensor, axis)).cloned(),
            };
            let members = subscript.members();
            let is_known = !members.is_empty() && members.iter().all(|&it| sources[it].is_some());
            match (size, subscript) {
                (Some(size), &Subscript::Whole(index)) if !is_known => {
                    rules.push(Rule::Declare(index, size));
                    sources[index] = Some(Some(tensor));
                }
                (None, _) if is_known => {
                    _ = defined_axes.insert((tensor, axis), Int::count(members))
                }
                _ => {}
            }
        }
        if before == rules.len() + defined_axes.len() {
            break;
        }
    }
    // What is tied to nothing keeps its default, and is compared like any other.
    sources.iter_mut().for_each(|it| _ = it.get_or_insert(None));
    rules
}
