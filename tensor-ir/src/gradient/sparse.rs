//! The gradients of the two sparse primitives, each of which is one of the two again.

use super::{adjoint::Builder, record::recalled, rules::Flow};
use crate::*;

type Whole = (Vec<IndexId>, Expr);

impl Builder<'_> {
    /// The scope of the flow is the axes of the result, and its adjoint a read.
    pub fn primitive(
        &mut self,
        primitive: Primitive,
        axes: &[Vec<IndexId>],
        values: &[Expr],
        flow: Flow,
    ) {
        let all: Vec<Whole> = axes
            .iter()
            .cloned()
            .zip(values.iter().map(recalled))
            .collect();
        let adjoint = (flow.scope, flow.adjoint);
        let mut deliver = |operand: usize, gradient: &dyn Fn() -> Expr| {
            if self.is_active(&values[operand]) {
                let scope = axes[operand].clone();
                let adjoint = Expr::Read(self.define(&scope, gradient()));
                self.flow(
                    &values[operand],
                    Flow {
                        adjoint,
                        guard: None,
                        scope,
                    },
                );
            }
        };
        let with = |first: &[&Whole], rest: &[Whole]| {
            first
                .iter()
                .copied()
                .chain(rest)
                .cloned()
                .collect::<Vec<_>>()
        };
        match primitive {
            Primitive::SparseProduct { is_transposed } => {
                deliver(0, &|| {
                    Primitive::SparseProduct {
                        is_transposed: !is_transposed,
                    }
                    .of(with(&[&adjoint], &all[1..]))
                });
                let [right, left] = if is_transposed {
                    [&adjoint, &all[0]]
                } else {
                    [&all[0], &adjoint]
                };
                let transpose = all.get(5..).unwrap_or_default();
                deliver(1, &|| {
                    Primitive::Sampled.of(with(&[right, left, &all[2], &all[3]], transpose))
                });
            }
            Primitive::Sampled => {
                let product = |is_transposed, dense: &Whole| {
                    let mut operands = with(&[dense, &adjoint], &all[2..4]);
                    if let [_, _, places] = &all[4..] {
                        operands.push(picked(&adjoint.1, places));
                        operands.extend_from_slice(&all[4..]);
                    }
                    Primitive::SparseProduct { is_transposed }.of(operands)
                };
                deliver(0, &|| product(true, &all[1]));
                deliver(1, &|| product(false, &all[0]));
            }
            Primitive::Sort { .. } | Primitive::Search { .. } | Primitive::Disorder { .. } => {}
        }
    }
}

/// A vector's elements at some places. Both are reads.
fn picked(vector: &Expr, (axes, places): &Whole) -> Whole {
    let (Expr::Read(vector), Expr::Read(places)) = (vector, places) else {
        unreachable!("both are tensors")
    };
    (
        axes.clone(),
        Expr::Read(Access {
            tensor: vector.tensor,
            subscripts: vec![Subscript::looked_up(places.clone())],
        }),
    )
}
