//! Decides whether a name without subscripts is an index or one of the caller's numbers.

use crate::{ast::*, bail};
use std::collections::HashSet;
use syn::Result;

pub fn classify(statement: &mut Statement, hosts: &[Host]) -> Result<()> {
    let mut indices: HashSet<_> = statement
        .target
        .indices()
        .iter()
        .map(|name| name.text.clone())
        .collect();
    let mut accesses = vec![&statement.target];
    statement.value.walk(&mut |expr| {
        indices.extend(
            expr.own_indices()
                .into_iter()
                .chain(expr.bound())
                .map(|name| name.text.clone()),
        );
        if let Kind::Read(access) | Kind::Pad(access, _) = &expr.kind {
            accesses.push(access);
        }
    });
    indices.extend(statement.ranges.iter().map(|(name, _)| name.text.clone()));

    let mut operands = Vec::new();
    for access in accesses {
        operands.push(access.operand.id);
        access.for_each_part(&mut |part| {
            if let Part::Lookup(lookup) = part {
                operands.push(lookup.operand.id);
            }
        });
    }
    let mut selectors = operands
        .into_iter()
        .flat_map(|operand| &hosts[operand].selectors);
    if let Some(Name { text, span }) = selectors.find(|name| indices.contains(&name.text)) {
        bail!(
            *span,
            "`{text}` is an index, but these brackets are part of a Rust path: put all subscripts in the last brackets, as in `x[i, j]`, or write `{{{text}}}` for the caller's `{text}`"
        );
    }
    visit(&mut statement.value, false, &indices, hosts)
}

fn visit(
    expr: &mut Expr,
    is_compared: bool,
    indices: &HashSet<String>,
    hosts: &[Host],
) -> Result<()> {
    if let Kind::Number(HostUse { id, span }) = expr.kind
        && let Host {
            text,
            is_name: true,
            ..
        } = &hosts[id]
        && indices.contains(text)
    {
        if !is_compared {
            bail!(
                span,
                "`{text}` is an index of this statement: write `index({text})` for its value, or `{{{text}}}` for the caller's `{text}`"
            );
        }
        expr.kind = Kind::Index(Name {
            text: text.clone(),
            span,
        });
    }
    let is_compared = expr.is_comparison()
        || (is_compared && !matches!(expr.kind, Kind::Reduce(..) | Kind::Along(..)));
    expr.children_mut()
        .iter_mut()
        .try_for_each(|child| visit(child, is_compared, indices, hosts))
}
