//! Expresses every reducer through four folds and a scan.

use super::*;
use crate::plan::{Combine, Fold, product::Factors};

impl Lowering {
    pub(super) fn reduce(&mut self, reducer: Reducer, bound: &[IndexId], body: &Expr) -> Value {
        if reducer.needs_elements() {
            self.check_not_empty(reducer, bound);
        }
        self.scope.extend(bound);
        let body = self.value(body);
        self.scope.truncate(self.scope.len() - bound.len());

        match reducer {
            Reducer::Sum => self.sum(bound, body),

            Reducer::ArgMax => self.first_best(Fold::Max, bound, body),
            Reducer::ArgMin => self.first_best(Fold::Min, bound, body),
            Reducer::Mean => {
                let sum = self.sum(bound, body);
                self.mean(sum, bound)
            }
            Reducer::LogSumExp => {
                let top = self.fold(Fold::Max, bound, body);
                let [zero, infinity] =
                    [0.0, f64::INFINITY].map(|value| self.constant(value, self.dtype(body)));
                let magnitude = self.call(Op::Abs, [top]);
                let is_finite = self.call(Op::Lt, [magnitude, infinity]);
                let shift = self.call(Op::Select, [is_finite, top, zero]);
                let shifted = self.call(Op::Sub, [body, shift]);
                let rest = self.ln_sum_exp(bound, shifted);
                self.call(Op::Add, [shift, rest])
            }
            _ => self.fold(Fold::of(reducer).expect("the rest are folds"), bound, body),
        }
    }

    pub(super) fn along(&mut self, along: Along, indices: &[IndexId], body: &Expr) -> Value {
        // The body is needed at every position along the indices as soon as one result is.
        let outer = self.guard;
        if let Some(guard) = outer.filter(|&guard| {
            indices
                .iter()
                .any(|i| self.draft.values[guard].indices.contains(i))
        }) {
            self.guard = Some(self.fold(Fold::Max, indices, guard));
        }
        let body = self.value(body);
        self.guard = outer;

        if let Some(fold) = along.running().and_then(Fold::of) {
            let mut axes = self.draft.natural_order(body);
            axes.extend(
                indices
                    .iter()
                    .filter(|index| !self.draft.values[body].indices.contains(index)),
            );
            return self.accumulate(Combine::Scan(fold), indices, axes, body);
        }
        let top = self.fold(Fold::Max, indices, body);
        let shifted = self.call(Op::Sub, [body, top]);
        if along == Along::LogSoftmax {
            let total = self.ln_sum_exp(indices, shifted);
            return self.call(Op::Sub, [shifted, total]);
        }
        let weight = self.call(Op::Exp, [shifted]);
        let weight = self.draft.materialise(weight);
        let weight = self.draft.load(weight);
        let total = self.fold(Fold::Sum, indices, weight);
        self.call(Op::Div, [weight, total])
    }

    pub(super) fn mean(&mut self, sum: Value, bound: &[IndexId]) -> Value {
        let count = (self.draft.values).add(ValueNode::Int(Int::count(bound)), DType::I64);
        let count = self.draft.values.cast(count, self.dtype(sum));
        self.call(Op::Div, [sum, count])
    }

    fn ln_sum_exp(&mut self, bound: &[IndexId], body: Value) -> Value {
        let weight = self.call(Op::Exp, [body]);
        let total = self.fold(Fold::Sum, bound, weight);
        self.call(Op::Ln, [total])
    }

    /// The least row-major position of the extreme value. If there is a NaN, that is the extreme.
    fn first_best(&mut self, fold: Fold, bound: &[IndexId], body: Value) -> Value {
        let best = self.fold(fold, bound, body);
        let tests = [
            self.call(Op::Eq, [body, best]),
            self.call(Op::IsNan, [body]),
        ];
        let is_best = self.call(Op::Or, tests);
        let position = self.position(Subscript::Group(bound.to_vec(), None));
        let never = self.constant(f64::INFINITY, DType::I64);
        let candidate = self.call(Op::Select, [is_best, position, never]);
        self.fold(Fold::Min, bound, candidate)
    }

    /// A contraction keeps only the factors that vary along the sum; the rest apply to its result.
    fn sum(&mut self, bound: &[IndexId], body: Value) -> Value {
        let mut factors = Factors::of(&self.draft.values, body, bound);
        if !factors.is_contraction(&self.draft.values, bound) {
            return match self.is_checked {
                true => self.fold(Fold::Sum, bound, body),
                false => self.sum_early(bound, body, factors),
            };
        }
        self.round_pair(&mut factors.inner);
        let product = self.product(&factors.inner);
        let sum = self.fold(
            Fold::Sum,
            bound,
            product.expect("a contraction has factors"),
        );
        self.with_outer(sum, factors)
    }

    /// In a derivative or the body of a stream, a sum need not wait for a factor that is itself computed. So it can share a
    /// pass with earlier ones.
    fn sum_early(&mut self, bound: &[IndexId], body: Value, factors: Factors) -> Value {
        let Draft {
            values, program, ..
        } = &self.draft;
        let outer = values.accesses(factors.outer.iter().map(|it| it.1));
        let waits = (outer.iter()).any(|it| program.tensors[it.tensor].role == Role::Defined);
        let Some(product) = waits.then(|| self.product(&factors.inner)).flatten() else {
            return self.fold(Fold::Sum, bound, body);
        };
        let sum = self.fold(Fold::Sum, bound, product);
        let scaled = self.with_outer(sum, factors);
        // An empty sum is zero, even beside an infinite factor.
        let count = (self.draft.values).add(ValueNode::Int(Int::count(bound)), DType::I64);
        let has_terms = self.draft.values.cast(count, DType::Bool);
        self.call(Op::Select, [has_terms, scaled, sum])
    }

    pub(super) fn product(&mut self, factors: &[Value]) -> Option<Value> {
        (factors.iter().copied()).reduce(|all, factor| self.call(Op::Mul, [all, factor]))
    }

    /// Applies to a sum the factors that have left it.
    pub(super) fn with_outer(&mut self, mut sum: Value, factors: Factors) -> Value {
        for (op, operand) in factors.outer {
            sum = self.call(op, [sum, operand]);
        }
        if factors.negated {
            self.call(Op::Neg, [sum])
        } else {
            sum
        }
    }

    pub(super) fn fold(&mut self, fold: Fold, bound: &[IndexId], body: Value) -> Value {
        let kept = self
            .scope
            .iter()
            .copied()
            .filter(|i| self.draft.values[body].indices.contains(i) && !bound.contains(i));
        self.accumulate(Combine::Fold(fold), bound, kept.collect(), body)
    }

    fn accumulate(
        &mut self,
        combine: Combine,
        serial: &[IndexId],
        axes: Vec<IndexId>,
        value: Value,
    ) -> Value {
        let access = self.draft.temporary(self.dtype(value), axes);
        self.push(Stage::new(
            StageKind::Pass,
            serial.to_vec(),
            Write {
                access: access.clone(),
                value,
                combine,
            },
        ));
        self.draft.load(access)
    }
}
