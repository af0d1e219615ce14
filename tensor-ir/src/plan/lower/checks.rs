//! Turns everything that can fail at run time into a check of its own.

use super::*;
use crate::plan::{Check, Combine, Fold};

impl Lowering {
    /// Whether the statement at hand can fail.
    pub(super) fn checks(&self) -> bool {
        self.is_checked && !self.unchecked.contains(&self.target)
    }

    /// Checks the computed subscripts of this access alone. Bare ones are covered by the size rules.
    pub(super) fn check_range(&mut self, access: &Access) {
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            if let Subscript::Sum(_) = subscript {
                self.check_overflow(subscript, false, access.tensor);
                let fault = Fault::OutOfRange {
                    tensor: access.tensor,
                    axis,
                };
                self.check_position(subscript.clone(), Int::Axis(access.tensor, axis), fault);
            }
        }
    }

    pub(super) fn check_not_empty(&mut self, reducer: Reducer, indices: &[IndexId]) {
        let fault = Fault::Empty {
            reducer,
            indices: indices.to_vec(),
        };
        self.check_position(
            Subscript::constant(Int::Literal(0)),
            Int::count(indices),
            fault,
        );
    }

    pub(super) fn check_divisor(&mut self, divisor: Value) {
        let is_safe =
            matches!(self.draft.values[divisor].node, ValueNode::Const(value) if value.to_bool());
        if self.dtype(divisor).is_integer() && !is_safe {
            let zero = self.constant(0.0, self.dtype(divisor));
            let is_zero = self.call(Op::Eq, [divisor, zero]);
            let value = self.draft.values.cast(is_zero, DType::I64);
            self.check(
                Some(value),
                None,
                Int::Literal(1),
                Fault::DivisionByZero {
                    target: self.target,
                },
            );
        }
    }

    /// Takes the result of [`Primitive::Disorder`] for the edges.
    pub(super) fn check_order(&mut self, faults: Access, edges: TensorId) {
        let fault = self.draft.load(faults);
        self.check(
            Some(fault),
            None,
            Int::Literal(1),
            Fault::Disorder { edges },
        );
    }

    fn check_position(&mut self, position: Subscript, limit: Int, fault: Fault) {
        let needs_probe = self.guard.is_some() || !position.is_affine();
        let value = needs_probe.then(|| self.position(position.clone()));
        self.check(value, Some(position), limit, fault);
    }

    pub(super) fn check(
        &mut self,
        probe: Option<Value>,
        position: Option<Subscript>,
        limit: Int,
        fault: Fault,
    ) {
        if !self.checks() {
            return;
        }
        let mut writes = Vec::new();
        for (value, fold) in probe
            .into_iter()
            .flat_map(|value| [(value, Fold::Min), (value, Fold::Max)])
        {
            let neutral = self
                .draft
                .values
                .constant(fold.identity(DType::I64), DType::I64);
            let value = self.guard.map_or(value, |guard| {
                self.call(Op::Select, [guard, value, neutral])
            });
            writes.push(Write {
                access: self.draft.temporary(DType::I64, []),
                value,
                combine: Combine::Fold(fold),
            });
        }
        let indices = writes
            .first()
            .map_or(vec![], |write| self.draft.natural_order(write.value));
        let kind = StageKind::Check(Check {
            position,
            limit,
            scope: self.scope.clone(),
            fault,
        });
        self.draft.stages.push(Stage {
            kind,
            serial: indices.clone(),
            indices,
            writes,
        });
    }
}
