//! A cycle of statements as one stage.

use super::*;
use crate::{
    plan::{
        Combine, Course, Loop, Plan,
        cycle::{self, LoopBody, Surroundings},
    },
    recurrence::{self, Cycle},
};

/// Arranges the statements, moves what it can out of their cycles, and returns those.
pub(super) fn prepare(typed: &mut Typed) -> Vec<Cycle> {
    let cycles = |typed: &mut Typed| {
        recurrence::arrange(&mut typed.program);
        recurrence::cycles(&typed.program).expect("elaboration has checked the cycles")
    };
    let found = cycles(typed);
    if found.is_empty() {
        return found;
    }
    // From the last one on, so that the new statements move no cycle that is still to come.
    for cycle in found.iter().rev() {
        let count = typed.program.statements.len();
        cycle::hoist(typed, cycle);
        let hoisted = typed.program.statements.len() - count;
        typed.program.statements[cycle.statements.start..].rotate_right(hoisted);
    }
    cycles(typed)
}

impl Lowering {
    /// Lowers the statements from `first` up to the end of the first of the cycles, and those after it that can be part
    /// of its kernel. Returns the number of the next statement.
    pub(super) fn through_cycle(
        &mut self,
        statements: &[Statement],
        first: usize,
        cycles: &[Cycle],
    ) -> usize {
        let cycle = &cycles[0];
        let widest = neighbourhood(statements, first, cycles);
        (statements[first..widest.start].iter()).for_each(|it| self.statement(it));
        if widest != cycle.statements && self.as_one_pass(statements, cycle, widest.clone()) {
            return widest.end;
        }
        (statements[widest.start..cycle.statements.start].iter()).for_each(|it| self.statement(it));
        if !self.as_one_pass(statements, cycle, cycle.statements.clone()) {
            self.step_by_step(statements, cycle);
        }
        cycle.statements.end
    }

    fn surroundings<'a>(&'a self, statements: &'a [Statement]) -> Surroundings<'a> {
        Surroundings {
            program: &self.draft.program,
            statements,
            dtypes: &self.draft.dtypes,
            numbers: &self.numbers,
            is_checked: self.is_checked,
        }
    }

    fn as_one_pass(
        &mut self,
        statements: &[Statement],
        cycle: &Cycle,
        range: std::ops::Range<usize>,
    ) -> bool {
        self.widen_hidden(&statements[range.clone()]);
        let found = cycle::pointwise(self.surroundings(statements), cycle, range);
        (found.map(|(body, plan)| self.push_cycle(&body, plan, Course::Once))).is_some()
    }

    fn step_by_step(&mut self, statements: &[Statement], cycle: &Cycle) {
        let body = cycle::stepwise(self.surroundings(statements), cycle);
        for output in &body.outputs {
            // A kept value may not vary with time, and there may be no step to write it.
            if !output.indices().contains(&cycle.time) && !cycle.axes.contains_key(&output.tensor) {
                let zero = self.constant(0.0, self.draft.dtypes[output.tensor]);
                self.store(StageKind::Pass, output, zero);
            }
        }
        let course = Course::Steps {
            time: cycle.time,
            is_reversed: cycle.is_reversed,
        };
        self.push_cycle(&body, Plan::new(body.typed.clone()), course);
    }

    /// What the caller does not see keeps the compute type.
    pub(super) fn widen_hidden(&mut self, statements: &[Statement]) {
        for Statement { target, mode, .. } in statements {
            if *mode == Mode::Define && !self.results.contains(&target.tensor) {
                self.draft.dtypes[target.tensor] = self.draft.dtypes[target.tensor].compute();
            }
        }
    }

    fn push_cycle(&mut self, body: &LoopBody, plan: Plan, course: Course) {
        self.push_loop(Loop {
            body: plan,
            operands: body.operands.clone(),
            outputs: body.outputs.iter().map(|it| it.tensor).collect(),
            ranges: body.ranges,
            course,
        });
    }

    pub(super) fn push_loop(&mut self, work: Loop) {
        let value = self.constant(0.0, DType::I64);
        let write = |&tensor: &TensorId| Write {
            access: Access::whole(tensor, []),
            value,
            combine: Combine::Store,
        };
        let writes = work.outputs.iter().map(write).collect();
        let reads = work.operands.iter().map(|&it| Access::whole(it, []));
        let reads = reads.collect();
        self.draft.stages.push(Stage {
            kind: StageKind::Loop(work.into(), reads),
            indices: vec![],
            serial: vec![],
            writes,
        });
    }
}

/// The first cycle with the statements beside it that have its rank and its index of time and reduce nothing, as far as
/// that cuts no other cycle.
fn neighbourhood(
    statements: &[Statement],
    first: usize,
    cycles: &[Cycle],
) -> std::ops::Range<usize> {
    let own = cycles[0].statements.clone();
    let is_alike = |statement: &&Statement| {
        let target = &statement.target;
        let mut reduces = false;
        (statement.value)
            .walk(&mut |it| reduces |= matches!(it, Expr::Reduce(..) | Expr::Along(..)));
        statement.mode == Mode::Define
            && !reduces
            && target.subscripts.len() == statements[own.start].target.subscripts.len()
            && target.indices().contains(&cycles[0].time)
    };
    let start = own.start
        - statements[first..own.start]
            .iter()
            .rev()
            .take_while(is_alike)
            .count();
    let end = own.end + statements[own.end..].iter().take_while(is_alike).count();
    let cut = cycles
        .iter()
        .find(|it| it.statements.start < end && end < it.statements.end);
    start..cut.map_or(end, |cut| cut.statements.start)
}
