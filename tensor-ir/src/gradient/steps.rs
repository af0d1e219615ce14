//! Gradients that cross the steps of a recurrence.
//!
//! A read of another step counts as a read, at this step, of a shifted copy. The gradient of that copy adds up like any
//! other, and is read early, shifted the other way. So the backward program is a recurrence again, in reverse.

use super::{adjoint::Builder, rules::Flow};
use crate::{recurrence::Cycle, *};
use std::collections::BTreeMap;

/// The cycle whose statements are being walked.
pub struct OpenCycle {
    cycle: Cycle,
    /// By tensor and offset.
    copies: BTreeMap<(TensorId, i64), ShiftedCopy>,
}

#[derive(Clone, Copy)]
struct ShiftedCopy {
    /// It only stands for the copy, which is never made.
    tensor: TensorId,
    gradient: TensorId,
}

impl OpenCycle {
    /// For a read of another step, the read of its shifted copy.
    pub fn redirected(&self, access: &Access) -> Option<Access> {
        let offset = self.cycle.offset(access)?;
        let copy = self.copies.get(&(access.tensor, offset))?;
        let mut subscripts = access.subscripts.clone();
        let time = &mut subscripts[self.cycle.axes[&access.tensor]];
        *time = Subscript::Whole(time.as_shifted()?.0);
        Some(Access {
            tensor: copy.tensor,
            subscripts,
        })
    }

    /// The tensor that a shifted copy is of.
    pub fn original(&self, copy: TensorId) -> Option<TensorId> {
        let found = self.copies.iter().find(|(_, it)| it.tensor == copy);
        found.map(|(&(tensor, _), _)| tensor)
    }
}

impl Builder<'_> {
    /// Comes before the cycle's statements are walked.
    pub fn open(&mut self, cycle: &Cycle) {
        let mut reads = Vec::new();
        for statement in &self.record.typed.program.statements[cycle.statements.clone()] {
            statement.for_each_read(&mut |access| reads.push(access));
        }
        let mut copies = BTreeMap::new();
        for read in reads {
            let tensor = read.tensor;
            let Some(offset) = cycle.offset(read).filter(|&offset| offset != 0) else {
                continue;
            };
            if copies.contains_key(&(tensor, offset)) || !self.is_active(&Expr::Read(read.clone()))
            {
                continue;
            }
            let name = self.typed.program.tensors[tensor].name.clone();
            let copy = ShiftedCopy {
                tensor: self.declare(&name, self.typed.dtypes[tensor]),
                gradient: self.declare("gradient", self.typed.dtypes[tensor]),
            };
            let axes = self.axes(tensor);
            let time = axes[cycle.axes[&tensor]];
            let gradient = Access::whole(copy.gradient, axes.iter().copied());
            let from_other_step = self.shifted(gradient, time, offset.wrapping_neg(), 0.0);
            self.add(&Access::whole(tensor, axes), from_other_step);
            copies.insert((tensor, offset), copy);
        }
        self.open_cycle = Some(OpenCycle {
            cycle: cycle.clone(),
            copies,
        });
    }

    /// Comes after they have been walked.
    pub fn close(&mut self) {
        let copies = self.open_cycle.take().into_iter().flat_map(|it| it.copies);
        for ((original, _), copy) in copies {
            let all = Access::whole(copy.gradient, self.axes(original));
            let value = self.gradient_so_far(copy.tensor, &all);
            self.define_declared(all, value);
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
