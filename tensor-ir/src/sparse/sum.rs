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

/// Where a part of a statement is evaluated.
#[derive(Clone, Default)]
pub struct Domain {
    /// The indices around it.
    pub scope: Vec<IndexId>,
    pub guard: Option<Expr>,
}

/// Lets `change` rewrite everything in an expression and then the expression itself, given where that is evaluated.
pub fn rewrite_guarded(
    expr: &mut Expr,
    domain: &Domain,
    change: &mut dyn FnMut(&mut Expr, &Domain),
) {
    let within = |condition: Expr, expected: bool| {
        let condition = if expected {
            condition
        } else {
            Op::Not.of([condition])
        };
        let guards = domain.guard.iter().cloned().chain([condition]);
        Domain {
            scope: domain.scope.clone(),
            guard: all_of(guards),
        }
    };
    match expr {
        Expr::Call(op @ (Op::Select | Op::And | Op::Or), arguments) => {
            rewrite_guarded(&mut arguments[0], domain, change);
            for position in 1..arguments.len() {
                let inner = within(arguments[0].clone(), position == 1 && *op != Op::Or);
                rewrite_guarded(&mut arguments[position], &inner, change);
            }
        }
        Expr::Pad(access, fill) => {
            // Inside the tensor, two different fills give the same: its element, or NaN twice.
            let padded = |fill| Expr::Pad(access.clone(), Expr::float(fill).into());
            let is_outside = Op::Lt.of([padded(0.0), padded(1.0)]);
            rewrite_guarded(fill, &within(is_outside, true), change);
        }
        Expr::Reduce(_, bound, body) => {
            let mut inner = domain.clone();
            inner.scope.extend(&*bound);
            rewrite_guarded(body, &inner, change);
        }
        _ => expr
            .children_mut()
            .iter_mut()
            .for_each(|child| rewrite_guarded(child, domain, change)),
    }
    change(expr, domain);
}

/// Each condition is evaluated only where those before it hold.
pub fn all_of(conditions: impl Iterator<Item = Expr>) -> Option<Expr> {
    conditions.reduce(|outer, inner| Op::And.of([outer, inner]))
}

/// Whether it has a position or an integer divisor that must be checked.
pub fn may_fail(typed: &Typed, expr: &Expr) -> bool {
    let mut may_fail = false;
    expr.walk(&mut |part| {
        may_fail |= match part {
            Expr::Read(_) => !is_plain(part),
            Expr::Pad(access, _) => !access.is_affine(),
            Expr::Call(Op::Div | Op::Rem, _) => typed.dtype(part).is_integer(),
            Expr::Reduce(reducer, ..) => reducer.needs_elements(),
            _ => false,
        }
    });
    may_fail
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
