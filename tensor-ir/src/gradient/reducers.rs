//! The slopes of the reducers whose textbook formulas fail at zeros, infinities or large values.

use super::{adjoint::Builder, rules::Flow};
use crate::*;

/// With more zeros beside a term, its slope is a constant zero. That is exact up to a product's fourth derivatives.
const MOST_OTHER_ZEROS: usize = 3;

impl Builder<'_> {
    /// Computes a value once for each result of a reduction.
    pub(super) fn stored(&mut self, outer: &Flow, value: Expr) -> Expr {
        Expr::Read(self.define(&outer.scope, value))
    }

    /// The gradient of a `logsumexp` with this `value`, times the softmax of its terms.
    ///
    /// The weights are divided by their own sum, because a large value has lost the digits that would make it 1.
    /// Where all terms are minus infinity, all weights are zero.
    pub(super) fn shared_by_weight(
        &mut self,
        term: Expr,
        bound: &[IndexId],
        value: &Expr,
        outer: &Flow,
    ) -> Expr {
        let dtype = self.typed.dtype(value);
        let constant = |value| Expr::constant(value, dtype);
        let has_no_weight = Op::Eq.of([value.clone(), constant(f64::NEG_INFINITY)]);
        let shift = Op::Select.of([has_no_weight, constant(0.0), Op::Detach.of([value.clone()])]);
        let scope = [&outer.scope, bound].concat();
        let mut is_as_large_as_a_tensor = false;
        term.for_each_access(&mut |access| {
            is_as_large_as_a_tensor |= access.indices().len() == scope.len()
        });
        let mut weight = self.masked(outer.guard.clone(), Op::Exp.of([term - shift]));
        // Storing the weights saves a second exponential, but those of all pairs could fill the memory.
        if is_as_large_as_a_tensor {
            weight = Expr::Read(self.define(&scope, weight));
        }
        let total = self.stored(outer, weight.clone().over(Reducer::Sum, bound));
        let divisor = Op::Select.of([
            Op::Gt.of([total.clone(), constant(0.0)]),
            total,
            constant(1.0),
        ]);
        self.stored(outer, outer.adjoint.clone() / divisor) * weight
    }

    /// The product of all terms but the one at hand, with no division by zero.
    ///
    /// The other terms that are zero stay in the formula, so that it has the right derivatives too. Their product
    /// comes from the sums of their powers, by Newton's identities.
    pub(super) fn product_of_others(
        &mut self,
        term: Expr,
        bound: &[IndexId],
        outer: &Flow,
    ) -> Expr {
        let dtype = self.typed.dtype(&term);
        let constant = |value| Expr::constant(value, dtype);
        let is_zero = Op::Eq.of([term.clone(), constant(0.0)]);
        let nonzero = Op::Select.of([is_zero.clone(), constant(1.0), term.clone()]);
        let zero = Op::Select.of([is_zero.clone(), term, constant(0.0)]);
        let all_nonzero = self.stored(outer, nonzero.clone().over(Reducer::Prod, bound));
        let mut over_others =
            |own: Expr| self.stored(outer, own.clone().over(Reducer::Sum, bound)) - own;

        let other_zeros = over_others(is_zero.cast(dtype));
        let sum = over_others(zero.clone());
        let squares = over_others(Op::Square.of([zero.clone()]));
        let cubes = over_others(Op::Square.of([zero.clone()]) * zero);
        let sum_squared = Op::Square.of([sum.clone()]);
        let products: [Expr; MOST_OTHER_ZEROS] = [
            sum.clone(),
            (sum_squared.clone() - squares.clone()) * constant(0.5),
            (sum * (sum_squared - squares * constant(3.0)) + cubes * constant(2.0)) / constant(6.0),
        ];
        let has = |count: usize| Op::Eq.of([other_zeros.clone(), constant(count as f64)]);
        let choose = |otherwise, (product, count)| Op::Select.of([has(count), product, otherwise]);
        let of_zeros = products.into_iter().zip(1..).fold(constant(0.0), choose);

        // Beside a zero, the slope is zero even if the rest overflows.
        let is_finite = Op::Lt.of([Op::Abs.of([all_nonzero.clone()]), constant(f64::INFINITY)]);
        let beside_zeros =
            Op::Select.of([is_finite, all_nonzero.clone() * of_zeros, constant(0.0)]);
        Op::Select.of([has(0), all_nonzero, beside_zeros]) / nonzero
    }
}
