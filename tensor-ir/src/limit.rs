//! Bounds on the caller's numbers, which are tested with the sizes.

use crate::*;
use std::ops::RangeInclusive;

/// A number that must fit an integer type, or an operation on that type has no result in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub op: Op,
    pub dtype: DType,
    /// Made of literals, numbers, casts and calls.
    pub value: Expr,
}

/// The values of `i64` that an integer type holds, unless that is all of them.
pub(crate) fn range_of(dtype: DType) -> Option<RangeInclusive<i64>> {
    let spare_bits = 64usize.checked_sub(8 * dtype.size())?;
    match dtype.family() {
        Family::Signed if spare_bits > 0 => Some(i64::MIN >> spare_bits..=i64::MAX >> spare_bits),
        Family::Unsigned => Some(0..=i64::try_from(u64::MAX >> spare_bits).unwrap_or(i64::MAX)),
        _ => None,
    }
}

impl Limit {
    /// Lifts the limit unless a condition on numbers has the `expected` value.
    pub(crate) fn only_if(&mut self, condition: Expr, expected: bool) {
        let condition = if expected {
            condition
        } else {
            Op::Not.of([condition])
        };
        self.value = Op::Select.of([condition, self.value.clone(), Expr::int(0)]);
    }

    pub(crate) fn holds(&self, numbers: &[Scalar]) -> bool {
        range_of(self.dtype)
            .is_none_or(|range| range.contains(&value(&self.value, numbers).to_i64()))
    }

    pub(crate) fn complaint(&self, numbers: &[Scalar]) -> String {
        let Self { op, dtype, .. } = self;
        let number = value(&self.value, numbers).to_i64();
        format!(
            "the result of `{}` with {number} may not fit {dtype}; cast to a wider type first",
            op.name()
        )
    }
}

fn value(expr: &Expr, numbers: &[Scalar]) -> Scalar {
    match expr {
        Expr::Literal(value) => *value,
        Expr::Number(slot) => numbers[*slot],
        Expr::Cast(Type::Fixed(dtype), inner) => value(inner, numbers).cast(*dtype),
        Expr::Call(op, arguments) => {
            let values: smallvec::SmallVec<[_; 3]> =
                arguments.iter().map(|it| value(it, numbers)).collect();
            op.apply(values[values.len() - 1].dtype(), &values)
        }
        _ => unreachable!("a limit is known before the loops start"),
    }
}
