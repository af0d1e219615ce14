//! Checks the arithmetic on positions that are looked up. The size rules cover all other subscripts.

use super::*;
use crate::sizes::HARMLESS_FACTOR;

/// Just below 2^63, by more than the rounding of a few terms in `f64`.
const MOST_MAGNITUDE: f64 = (i64::MAX - (1 << 13)) as f64;

fn looks_up(term: &Term) -> bool {
    let mut found = false;
    Subscript::Sum(vec![term.clone()]).for_each_lookup(&mut |_| found = true);
    found
}

impl Lowering {
    /// Fails where the magnitudes of the terms add up to more than an `i64` holds.
    pub(super) fn check_overflow(
        &mut self,
        subscript: &Subscript,
        is_divided: bool,
        tensor: TensorId,
    ) {
        for term in subscript.terms() {
            if let Atom::Quotient(inner, _) | Atom::Remainder(inner, _) = &term.atom {
                self.check_overflow(inner, true, tensor);
            }
        }
        if !self.checks() || !self.may_wrap_unseen(subscript.terms(), is_divided) {
            return;
        }
        let mut total = self.constant(0.0, DType::F64);
        for Term { factor, atom } in subscript.terms() {
            let atom = self.position(Subscript::Sum(vec![Term {
                factor: Int::Literal(1),
                atom: atom.clone(),
            }]));
            let factor = self
                .draft
                .values
                .add(ValueNode::Int(factor.clone()), DType::I64);
            let both = [atom, factor].map(|part| self.draft.values.cast(part, DType::F64));
            let product = self.call(Op::Mul, both);
            let magnitude = self.call(Op::Abs, [product]);
            total = self.call(Op::Add, [total, magnitude]);
        }
        let most = self.constant(MOST_MAGNITUDE, DType::F64);
        let overflows = self.call(Op::Gt, [total, most]);
        let probe = self.draft.values.cast(overflows, DType::I64);
        self.check(
            Some(probe),
            None,
            Int::Literal(1),
            Fault::Overflow { tensor },
        );
    }

    /// A lookup with an offset can wrap only far out of range, which the range check sees unless a division follows.
    fn may_wrap_unseen(&self, terms: &[Term], is_divided: bool) -> bool {
        let is_small = |term: &Term| {
            matches!(&term.atom, Atom::Lookup(access) if self.draft.dtypes[access.tensor] != DType::I64)
                && matches!(term.factor, Int::Literal(factor) if factor.unsigned_abs() <= HARMLESS_FACTOR)
        };
        match Vec::from_iter(terms.iter().filter(|term| looks_up(term)))[..] {
            [only] if only.factor == Int::Literal(1) && (!is_divided || terms.len() == 1) => false,
            ref all => !all.iter().copied().all(is_small),
        }
    }
}
