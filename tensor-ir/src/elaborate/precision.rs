//! Whether the products of a program are of half precision.

use super::Typed;
use crate::*;

impl Typed {
    /// Sets [`Self::half`] from the statements and the types that the user sees.
    #[must_use]
    pub fn with_its_precision(mut self) -> Self {
        let dtypes = self.program.operands().map(|it| self.dtypes[it]);
        let half = { dtypes }.find(|it| matches!(it, DType::F16 | DType::BF16));
        self.half = half.filter(|&half| {
            let mut is_half = true;
            for statement in &self.program.statements {
                (statement.value)
                    .walk(&mut |it| is_half &= !is_over_pairs(it) || self.is_all(it, half));
            }
            is_half
        });
        self
    }

    /// Whether each float that is read has this type, and none is widened.
    fn is_all(&self, expr: &Expr, half: DType) -> bool {
        let mut is_half = true;
        expr.walk(&mut |part| match part {
            Expr::Read(read) | Expr::Pad(read, _) => {
                let dtype = self.dtypes[read.tensor];
                is_half &= dtype == half || !dtype.compute().is_float();
            }
            Expr::Cast(Type::Fixed(to), inner) if to.is_float() && *to != half => {
                is_half &= !self.dtype(inner).is_float() || inner.free_indices().is_empty();
            }
            _ => {}
        });
        is_half
    }
}

/// Whether it multiplies two values that each have an index which the other lacks.
fn is_over_pairs(expr: &Expr) -> bool {
    let Expr::Call(Op::Mul, both) = expr else {
        return false;
    };
    let [left, right] = [0, 1].map(|side| both[side].free_indices());
    !left.is_subset(&right) && !right.is_subset(&left)
}
