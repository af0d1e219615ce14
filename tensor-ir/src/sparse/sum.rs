//! Finds the sums that have a sparse factor, and the conditions under which they are evaluated.

use crate::*;

/// A sum with a sparse factor.
pub struct SparseSum {
    pub matrix: TensorId,
    /// The indices of the matrix's rows and columns.
    pub axes: [IndexId; 2],
    pub bound: Vec<IndexId>,
    pub body: Expr,
    /// Where it is evaluated at all, if not everywhere.
    pub guard: Option<Expr>,
}

/// Lets `change` rewrite everything in an expression and then the expression itself, given where that is evaluated.
pub fn rewrite_guarded(
    expr: &mut Expr,
    guard: Option<&Expr>,
    change: &mut dyn FnMut(&mut Expr, Option<&Expr>),
) {
    let within = |condition: Expr, expected: bool| {
        let condition = if expected {
            condition
        } else {
            Op::Not.of([condition])
        };
        guard.map_or(condition.clone(), |outer| {
            Op::And.of([outer.clone(), condition])
        })
    };
    match expr {
        Expr::Call(op @ (Op::Select | Op::And | Op::Or), arguments) => {
            rewrite_guarded(&mut arguments[0], guard, change);
            for position in 1..arguments.len() {
                let inner = within(arguments[0].clone(), position == 1 && *op != Op::Or);
                rewrite_guarded(&mut arguments[position], Some(&inner), change);
            }
        }
        Expr::Pad(access, fill) => {
            // Inside the tensor, two different fills give the same: its element, or NaN twice.
            let padded = |fill| Expr::Pad(access.clone(), Expr::float(fill).into());
            let is_outside = Op::Lt.of([padded(0.0), padded(1.0)]);
            rewrite_guarded(fill, Some(&within(is_outside, true)), change);
        }
        _ => expr
            .children_mut()
            .iter_mut()
            .for_each(|child| rewrite_guarded(child, guard, change)),
    }
    change(expr, guard);
}

/// The read of a sparse matrix that makes the expression zero where it is zero.
pub fn sparse_factor<'a>(
    expr: &'a Expr,
    is_sparse: &dyn Fn(TensorId) -> bool,
) -> Option<&'a Access> {
    match expr {
        Expr::Read(access) if is_sparse(access.tensor) => Some(access),
        Expr::Call(Op::Mul | Op::Neg, factors) => {
            factors.iter().find_map(|it| sparse_factor(it, is_sparse))
        }
        Expr::Call(Op::Div, both) => sparse_factor(&both[0], is_sparse),
        Expr::Cast(to, inner) if *to != Type::Fixed(DType::Bool) => sparse_factor(inner, is_sparse),
        _ => None,
    }
}

pub fn factors_of(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Call(Op::Mul, both) => both.iter().flat_map(factors_of).collect(),
        other => vec![other],
    }
}

/// Whether the value and its gradient are harmless even where a guard fails.
pub fn is_plain(expr: &Expr) -> bool {
    matches!(expr, Expr::Read(access) if access.subscripts.iter().all(|it| !matches!(it, Subscript::Sum(_))))
}
