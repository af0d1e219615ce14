//! The body that runs once for each step. Time is a number in it, and locals have no axis for it.

use super::{LoopBody, Surroundings, Timing};
use crate::{recurrence::Cycle, *};

pub fn stepwise(outer: Surroundings, cycle: &Cycle) -> LoopBody {
    let timing = OneStep {
        cycle,

        slot: outer.step_slot(),
    };
    outer.body(cycle.statements.clone(), timing)
}

struct OneStep<'a> {
    cycle: &'a Cycle,
    slot: usize,
}

impl Timing for OneStep<'_> {
    fn local(&self, subscripts: &[Subscript]) -> Vec<Subscript> {
        let is_time = |it: &Subscript| it.as_shifted() == Some((self.cycle.time, 0));
        let mut subscripts = subscripts.to_vec();
        if let Some(axis) = subscripts.iter().position(is_time) {
            subscripts.remove(axis);
        }
        subscripts
    }

    fn subscript(&self, subscript: Subscript) -> Subscript {
        let step = Subscript::constant(Int::Number(self.slot));
        subscript.substituted(self.cycle.time, step.terms())
    }

    fn index(&self, index: IndexId) -> IndexId {
        index
    }

    fn axes(&self, indices: &[IndexId]) -> Vec<IndexId> {
        let others = indices.iter().filter(|&&index| index != self.cycle.time);
        others.copied().collect()
    }

    fn value(&self, index: IndexId) -> Expr {
        match index == self.cycle.time {
            true => Expr::Number(self.slot),
            false => Expr::Index(index),
        }
    }

    fn is_other_step(&self, access: &Access) -> bool {
        self.cycle.offset(access).is_some_and(|offset| offset != 0)
    }

    fn enter(&mut self, _: usize) {}
}
