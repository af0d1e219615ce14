//! Gradients that cross the steps of a recurrence.
//!
//! A read of another step counts as a read, at this step, of a shifted copy. The gradient of that copy adds up like any
//! other, and is read early, shifted the other way. So the backward program is a recurrence again, in reverse.

use super::{adjoint::Builder, rules::Flow};
use crate::{recurrence::Cycle, *};
use std::collections::{BTreeMap, BTreeSet};

/// The cycle whose statements are being walked.
pub struct OpenCycle {
    cycle: Cycle,
    /// The tensors that are read early within one step, which makes an inner cycle along another axis.
    read_early: BTreeSet<TensorId>,
    copies: BTreeMap<Lag, ShiftedCopy>,
}

/// How a read looks at another step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lag {
    tensor: TensorId,
    axis: usize,
    offset: i64,
}

struct ShiftedCopy {
    /// It only stands for the copy, which is never made.
    tensor: TensorId,
    /// At each position.
    gradient: Access,
}

impl OpenCycle {
    fn lag(&self, access: &Access) -> Option<(Lag, IndexId)> {
        let tensor = access.tensor;
        let along = |axis: usize| {
            let (index, offset) = access.subscripts[axis].as_shifted()?;
            (offset != 0).then_some((
                Lag {
                    tensor,
                    axis,
                    offset,
                },
                index,
            ))
        };
        let within_a_step = || (0..access.subscripts.len()).find_map(along);
        along(*self.cycle.axes.get(&tensor)?)
            .or_else(|| within_a_step().filter(|_| self.read_early.contains(&tensor)))
    }

    /// For a read of another step, the read of its shifted copy.
    pub fn redirected(&self, access: &Access) -> Option<Access> {
        let (lag, index) = self.lag(access)?;
        let mut subscripts = access.subscripts.clone();
        subscripts[lag.axis] = Subscript::Whole(index);
        Some(Access {
            tensor: self.copies.get(&lag)?.tensor,
            subscripts,
        })
    }

    /// The tensor that a shifted copy is of.
    pub fn original(&self, copy: TensorId) -> Option<TensorId> {
        let found = self.copies.iter().find(|(_, it)| it.tensor == copy);
        found.map(|(lag, _)| lag.tensor)
    }
}

impl Builder<'_> {
    /// Comes before the cycle's statements are walked.
    pub fn open(&mut self, cycle: &Cycle) {
        let program = &self.record.typed.program;
        let mut reads = Vec::new();
        for statement in &program.statements[cycle.statements.clone()] {
            statement.for_each_read(&mut |access| reads.push(access));
        }
        let early = recurrence::early_reads(program).into_iter().map(|it| it.0);
        let within_a_step = early.filter(|read| cycle.offset(read) == Some(0));
        let mut open = OpenCycle {
            cycle: cycle.clone(),
            read_early: within_a_step.map(|read| read.tensor).collect(),
            copies: BTreeMap::new(),
        };
        for read in reads {
            let Some((lag, index)) = open.lag(read) else {
                continue;
            };
            if open.copies.contains_key(&lag) || !self.is_active(&Expr::Read(read.clone())) {
                continue;
            }
            let mut axes = self.axes(lag.tensor);
            axes[cycle.axes[&lag.tensor]] = cycle.time;
            axes[lag.axis] = index;
            let name = &program.tensors[lag.tensor].name;
            let dtype = self.typed.dtypes[lag.tensor];
            let copy = ShiftedCopy {
                tensor: self.declare(name, dtype),
                gradient: Access::whole(self.declare("gradient", dtype), axes.iter().copied()),
            };
            let from_other_step =
                self.shifted(copy.gradient.clone(), index, lag.offset.wrapping_neg(), 0.0);
            self.add(&Access::whole(lag.tensor, axes), from_other_step);
            open.copies.insert(lag, copy);
        }
        self.open_cycle = Some(open);
    }

    /// Comes after they have been walked.
    pub fn close(&mut self) {
        let copies = self.open_cycle.take().into_iter();
        for copy in copies.flat_map(|it| it.copies.into_values()) {
            let value = self.gradient_so_far(copy.tensor, &copy.gradient);
            self.define_declared(copy.gradient, value);
        }
    }

    fn declare(&mut self, name: &str, dtype: DType) -> TensorId {
        self.typed.add_tensor(name, Role::Defined, dtype.compute())
    }

    fn define_declared(&mut self, target: Access, value: Expr) {
        self.typed.program.statements.push(Statement {
            target,
            mode: Mode::Define,
            value,
        });
    }

    /// A read of a whole tensor, moved along one index.
    fn shifted(&self, mut access: Access, index: IndexId, offset: i64, fill: f64) -> Expr {
        for subscript in &mut access.subscripts {
            if *subscript == Subscript::Whole(index) {
                *subscript = Subscript::shifted(index, offset);
            }
        }
        let fill = Expr::constant(fill, self.typed.dtypes[access.tensor]);
        Expr::Pad(access, fill.into())
    }

    /// The gradient of each running result, with all that the later ones hand back. `hand_back` says what a position
    /// gives to the one before it.
    fn swept_back(
        &mut self,
        index: IndexId,
        flow: &Flow,
        hand_back: impl Fn(Expr) -> Expr,
    ) -> Expr {
        let handed = self.declare("gradient", self.typed.dtype(&flow.adjoint));
        let handed = Access::whole(handed, flow.scope.iter().copied());
        let total = flow.adjoint.clone() + self.shifted(handed.clone(), index, 1, 0.0);
        let total = self.stored(flow, total);
        self.define_declared(handed, hand_back(total.clone()));
        total
    }

    /// The gradient of the terms of a `cumprod` with this `value`. It divides by nothing, so zeros do no harm.
    pub(super) fn through_running_product(
        &mut self,
        index: IndexId,
        term: Expr,
        value: Expr,
        flow: &Flow,
    ) -> Expr {
        let total = self.swept_back(index, flow, |total| total * term.clone());
        let products = self.define(&flow.scope, value);
        total * self.shifted(products, index, -1, 1.0)
    }

    /// The same for a `cummax` or a `cummin`. As in PyTorch, the last of some ties takes it all.
    pub(super) fn through_running_extreme(
        &mut self,
        index: IndexId,
        term: Expr,
        value: Expr,
        flow: &Flow,
    ) -> Expr {
        let zero = Expr::constant(0.0, self.typed.dtype(&value));
        let is_record = Op::Or.of([Op::Eq.of([term.clone(), value]), Op::IsNan.of([term])]);
        let unless_record = |total| Op::Select.of([is_record.clone(), zero.clone(), total]);
        let total = self.swept_back(index, flow, unless_record);
        Op::Select.of([is_record, total, zero])
    }
}
