//! Finds the product over which each unbound index is summed, and wraps it in a `sum`.

use crate::{ast::*, bail};
use indicial_ir::{Op, Reducer, Scalar};
use syn::Result;

/// A use of an index that is neither on the left nor bound by a reducer.
struct Free {
    name: Name,
    is_summed: bool,
}

pub fn insert(statement: &mut Statement) -> Result<()> {
    let mut scope = statement
        .target
        .indices()
        .into_iter()
        .map(|name| name.text.clone())
        .collect();
    let uses = visit(&mut statement.value, &mut scope)?;
    let Some(Free {
        name: Name { text, span },
        ..
    }) = uses.iter().find(|free| !free.is_summed)
    else {
        return Ok(());
    };
    if text == LEADING {
        bail!(
            *span,
            "`..` is not on the left: put it there to keep these axes, or write `sum[..](…)`"
        );
    }
    if uses
        .iter()
        .any(|other| other.is_summed && other.name.text == *text)
    {
        bail!(
            *span,
            "index `{text}` is used outside the product that sums it: write `sum[{text}](…)` around all that should be summed"
        );
    }
    bail!(
        *span,
        "index `{text}` is not on the left, and no product has it in two factors: write `sum[{text}](…)` to sum over it, or `{{{text}}}` for the caller's `{text}`"
    );
}

fn visit(expr: &mut Expr, scope: &mut Vec<String>) -> Result<Vec<Free>> {
    if !matches!(expr.kind, Kind::Call(Op::Mul, _) | Kind::Read(_)) {
        return inside(expr, scope);
    }
    let (mut factors, mut summed) = (Vec::new(), Vec::new());
    collect_factors(expr, scope, &mut factors, &mut summed)?;
    for (position, factor) in factors.iter().enumerate() {
        let is_shared = |free: &&Free| {
            factors[..position]
                .iter()
                .flatten()
                .any(|other| other.name.text == free.name.text)
        };
        summed.extend(
            factor
                .iter()
                .filter(is_shared)
                .map(|free| free.name.clone()),
        );
    }

    let mut uses: Vec<Free> = factors.into_iter().flatten().collect();
    let mut bound: Vec<(Name, Option<Size>)> = Vec::new();
    for name in summed {
        if bound.iter().any(|(known, _)| known.text == name.text) {
            continue;
        }
        for free in uses.iter_mut().filter(|free| free.name.text == name.text) {
            if std::mem::replace(&mut free.is_summed, true) {
                let text = &name.text;
                bail!(
                    name.span,
                    "index `{text}` could be summed over the inner products or over the outer one: write `sum[{text}](…)` around each sum that you mean"
                );
            }
        }
        bound.push((name, None));
    }
    if !bound.is_empty() {
        let product = Expr {
            kind: std::mem::replace(&mut expr.kind, Kind::Literal(Scalar::Int(0))),
            span: expr.span,
        };
        expr.kind = Kind::Reduce(
            Reduction {
                reducer: Reducer::Sum,
                bound,
                is_implicit: true,
            },
            product.into(),
        );
    }
    Ok(uses)
}

/// The uses in a node that is not itself the place of a sum.
fn inside(expr: &mut Expr, scope: &mut Vec<String>) -> Result<Vec<Free>> {
    let unbound = expr
        .own_indices()
        .into_iter()
        .filter(|name| !scope.contains(&name.text));
    let mut uses: Vec<_> = unbound
        .map(|name| Free {
            name: name.clone(),
            is_summed: false,
        })
        .collect();
    let outer = scope.len();
    scope.extend(expr.bound().map(|name| name.text.clone()));
    for child in expr.children_mut() {
        uses.extend(visit(child, scope)?);
    }
    scope.truncate(outer);
    Ok(uses)
}

/// Lists the uses in each factor of a chain of `*`, and the indices that stand twice in one factor.
fn collect_factors(
    expr: &mut Expr,
    scope: &mut Vec<String>,
    factors: &mut Vec<Vec<Free>>,
    repeated: &mut Vec<Name>,
) -> Result<()> {
    match &mut expr.kind {
        Kind::Call(Op::Mul, both) => {
            return both
                .iter_mut()
                .try_for_each(|factor| collect_factors(factor, scope, factors, repeated));
        }
        Kind::Read(access) => {
            for (axis, subscript) in access.subscripts.iter().enumerate() {
                if let Form::Whole(name) = &subscript.form
                    && !scope.contains(&name.text)
                    && access.subscripts[..axis]
                        .iter()
                        .any(|earlier| earlier.text == name.text)
                {
                    repeated.push(name.clone());
                }
            }
        }
        _ => {}
    }
    factors.push(inside(expr, scope)?);
    Ok(())
}
