//! Carries a gradient from the top of an expression down to the tensors that it reads.

use super::{adjoint::Builder, record::recalled};
use crate::*;
use std::collections::BTreeSet;

/// The gradient that arrives at a node.
#[derive(Clone)]
pub struct Flow {
    pub adjoint: Expr,
    /// Where the node is evaluated at all. Elsewhere the adjoint may be anything, NaN too, and counts as zero.
    pub guard: Option<Expr>,
    /// The indices over which the node is evaluated.
    pub scope: Vec<IndexId>,
}

impl Flow {
    fn with(&self, adjoint: Expr) -> Self {
        Self {
            adjoint,
            ..self.clone()
        }
    }

    fn only_where(&self, condition: Expr) -> Self {
        let guard = self
            .guard
            .clone()
            .map_or(condition.clone(), |outer| Op::And.of([outer, condition]));
        Self {
            guard: Some(guard),
            ..self.clone()
        }
    }

    /// The indices in scope that are among `indices`, and the others.
    fn split(&self, indices: &BTreeSet<IndexId>) -> (Vec<IndexId>, Vec<IndexId>) {
        self.scope.iter().partition(|index| indices.contains(index))
    }
}

fn collect_factors<'a>(product: &'a Expr, factors: &mut Vec<&'a Expr>) {
    match product {
        Expr::Call(Op::Mul, both) => both
            .iter()
            .for_each(|factor| collect_factors(factor, factors)),
        factor => factors.push(factor),
    }
}

impl Builder<'_> {
    pub fn flow(&mut self, expr: &Expr, flow: Flow) {
        if !self.is_active(expr) {
            return;
        }
        let (node, own) = if let Expr::Keep(kept, inner) = expr {
            (&**inner, self.reach(kept))
        } else {
            (expr, None)
        };
        match node {
            Expr::Read(access) => {
                own.into_iter().for_each(|own| self.add(access, own));
                self.deposit(access, &flow)
            }
            Expr::Pad(access, fill) => self.padded(access, fill, flow),
            Expr::Cast(_, inner) => self.flow(
                inner,
                flow.with(self.converted(&flow, self.typed.dtype(inner))),
            ),
            Expr::Call(Op::Select, arguments) => {
                let condition = recalled(&arguments[0]);
                self.flow(&arguments[1], flow.only_where(condition.clone()));
                self.flow(&arguments[2], flow.only_where(Op::Not.of([condition])));
            }
            Expr::Call(op, arguments) => self.call(*op, arguments, expr, &flow),
            Expr::Reduce(reducer, bound, body) => {
                let flow = self.gathered(flow, own, &node.free_indices());
                self.reduce(*reducer, bound, body, &recalled(expr), flow);
            }
            Expr::Along(along, indices, body) => {
                let flow = self.gathered(flow, own, &node.free_indices());
                self.along(*along, indices, body, recalled(expr), flow);
            }
            Expr::Primitive(primitive, axes, values) => {
                self.primitive(*primitive, axes, values, flow)
            }
            Expr::Literal(_) | Expr::Number(_) | Expr::Index(_) | Expr::Keep(..) => {}
        }
    }

    fn converted(&self, flow: &Flow, to: DType) -> Expr {
        if self.typed.dtype(&flow.adjoint) == to {
            flow.adjoint.clone()
        } else {
            flow.adjoint.clone().cast(to)
        }
    }

    pub(super) fn masked(&self, guard: Option<Expr>, value: Expr) -> Expr {
        let zero = Expr::constant(0.0, self.typed.dtype(&value));
        guard.map_or(value.clone(), |guard| Op::Select.of([guard, value, zero]))
    }

    /// The gradient for each position of `indices`, summed over the rest of the scope.
    fn total(&self, flow: &Flow, indices: &BTreeSet<IndexId>) -> Expr {
        self.masked(flow.guard.clone(), flow.adjoint.clone())
            .over(Reducer::Sum, &flow.split(indices).1)
    }

    fn deposit(&mut self, access: &Access, flow: &Flow) {
        let flow = flow.with(self.converted(flow, self.typed.dtypes[access.tensor].compute()));
        let redirected = self
            .open_cycle
            .as_ref()
            .and_then(|it| it.redirected(access));
        self.add(
            redirected.as_ref().unwrap_or(access),
            self.total(&flow, &access.indices()),
        );
    }

    fn padded(&mut self, access: &Access, fill: &Expr, mut flow: Flow) {
        let indices = &access.indices() | &fill.free_indices();
        // Under the fill's guard, a sum of products would be no contraction.
        if self.is_active(fill) && flow.scope.len() > indices.len() {
            flow = self.gathered(flow, None, &indices);
        }
        if self.is_active(&Expr::Read(access.clone())) {
            self.deposit(access, &flow);
        }
        if self.is_active(fill) {
            let (axes, dtype) = (
                self.axes(self.record.source(access.tensor)),
                self.typed.dtype(fill),
            );
            let ones = self.define(&axes, Expr::constant(1.0, dtype)).tensor;
            let is_outside = Op::Eq.of([
                Expr::Read(Access {
                    tensor: ones,
                    ..access.clone()
                }),
                Expr::constant(0.0, dtype),
            ]);
            self.flow(fill, flow.only_where(is_outside));
        }
    }

    fn call(&mut self, op: Op, arguments: &[Expr], value: &Expr, flow: &Flow) {
        // The slopes are written in terms of stand-ins, so that only their own literals are converted.
        let known: Vec<_> = arguments.iter().chain([value]).collect();
        let (stand_ins, dtype): (Vec<_>, _) = (
            (0..known.len()).map(Expr::Number).collect(),
            self.typed.dtype(value),
        );
        for (argument, mut slope) in arguments
            .iter()
            .zip(op.slopes(&stand_ins[..arguments.len()], &stand_ins[arguments.len()]))
        {
            let is_one = slope == Expr::float(1.0);
            slope.rewrite(&mut |part| match part {
                Expr::Number(position) => *part = recalled(known[*position]),
                Expr::Literal(_) => *part = part.clone().cast(dtype),
                _ => {}
            });
            self.flow(
                argument,
                if is_one {
                    flow.clone()
                } else {
                    flow.with(flow.adjoint.clone() * slope)
                },
            );
        }
    }

    /// Whether the guard holds for any value of the indices outside `indices`.
    fn anywhere(&mut self, flow: &Flow, indices: &BTreeSet<IndexId>) -> Option<Expr> {
        let guard = flow.guard.clone()?;
        let (kept, dropped): (Vec<_>, Vec<_>) = flow
            .split(&guard.free_indices())
            .0
            .iter()
            .partition(|index| indices.contains(index));
        Some(if dropped.is_empty() {
            guard
        } else {
            Expr::Read(self.define(&kept, guard.over(Reducer::Any, &dropped)))
        })
    }

    /// Stores the gradient of a node that varies only along `indices`, so that it is computed once for all
    /// that the node reduces over.
    fn gathered(&mut self, flow: Flow, own: Option<Expr>, indices: &BTreeSet<IndexId>) -> Flow {
        let (scope, total) = (flow.split(indices).0, self.total(&flow, indices));
        let total = own.into_iter().fold(total, |total, own| total + own);
        let adjoint = if let Expr::Read(_) = total {
            total
        } else {
            Expr::Read(self.define(&scope, total))
        };
        Flow {
            adjoint,
            guard: self.anywhere(&flow, indices),
            scope,
        }
    }

    fn reduce(
        &mut self,
        reducer: Reducer,
        bound: &[IndexId],
        body: &Expr,
        value: &Expr,
        outer: Flow,
    ) {
        let (dtype, term, adjoint) = (
            self.typed.dtype(value),
            recalled(body),
            outer.adjoint.clone(),
        );
        let inner = Flow {
            scope: [&outer.scope, bound].concat(),
            ..outer.clone()
        };
        let flow = match reducer {
            Reducer::Sum if outer.guard.is_some() => return self.guarded_product(body, &inner),
            Reducer::Sum => inner,
            Reducer::Mean => {
                inner.with(adjoint / Expr::Number(self.number(Int::count(bound))).cast(dtype))
            }
            Reducer::LogSumExp => inner.with(self.shared_by_weight(term, bound, value, &outer)),
            // As in PyTorch's `amax`, ties share the gradient.
            Reducer::Max | Reducer::Min => {
                let is_best = Op::Or.of([
                    Op::Eq.of([term.clone(), value.clone()]),
                    Op::IsNan.of([term]),
                ]);
                let ties = self.stored(
                    &outer,
                    is_best.clone().cast(dtype).over(Reducer::Sum, bound),
                );
                inner.with(adjoint / ties).only_where(is_best)
            }
            Reducer::Prod => inner.with(adjoint * self.product_of_others(term, bound, &outer)),
            Reducer::ArgMax | Reducer::ArgMin | Reducer::Any | Reducer::All => return,
        };
        self.flow(body, flow);
    }

    /// A guard at every point would stop a product from being a contraction. The adjoint is zero outside it
    /// already, so it is enough to hide the elements of other factors that no guarded point uses.
    fn guarded_product(&mut self, body: &Expr, flow: &Flow) {
        let mut factors = Vec::new();
        collect_factors(body, &mut factors);
        let hide = |factor: &&Expr| {
            let (value, indices) = (recalled(factor), factor.free_indices());
            let guard = if indices.is_empty() {
                None
            } else {
                self.anywhere(flow, &indices)
            };
            self.masked(guard, value)
        };
        let hidden: Vec<_> = factors.iter().map(hide).collect();
        for (position, factor) in factors.iter().enumerate() {
            let others = hidden
                .iter()
                .enumerate()
                .filter(|&(other, _)| other != position);
            let adjoint = others.fold(flow.adjoint.clone(), |product, (_, other)| {
                product * other.clone()
            });
            let guard = flow.guard.clone().filter(|guard| {
                !matches!(factor, Expr::Read(_))
                    || guard.free_indices().is_subset(&factor.free_indices())
            });
            self.flow(
                factor,
                Flow {
                    adjoint,
                    guard,
                    scope: flow.scope.clone(),
                },
            );
        }
    }

    fn along(&mut self, along: Along, indices: &[IndexId], body: &Expr, value: Expr, flow: Flow) {
        let others: Vec<_> = flow
            .scope
            .iter()
            .copied()
            .filter(|index| !indices.contains(index))
            .collect();
        let (adjoint, guard) = (
            flow.adjoint.clone(),
            self.anywhere(&flow, &others.iter().copied().collect()),
        );
        let mut total =
            |terms: Expr| Expr::Read(self.define(&others, terms.over(Reducer::Sum, indices)));
        let adjoint = match along {
            Along::Softmax => value.clone() * (adjoint.clone() - total(adjoint * value)),
            Along::LogSoftmax => adjoint.clone() - Op::Exp.of([value]) * total(adjoint),
            Along::CumProd => {
                self.through_running_product(indices[0], recalled(body), value, &flow)
            }
            Along::CumMax | Along::CumMin => {
                self.through_running_extreme(indices[0], recalled(body), value, &flow)
            }
            // A running sum from the other end.
            Along::CumSum => {
                let (index, size) = (indices[0], self.number(Int::Size(indices[0])));
                let term = |factor, atom| Term { factor, atom };
                let mirror = Subscript::Sum(vec![
                    term(Int::Number(size), Atom::One),
                    term(Int::Literal(-1), Atom::One),
                    term(Int::Literal(-1), Atom::Index(index)),
                ]);
                let mirrored = |mut access: Access| {
                    access
                        .subscripts
                        .iter_mut()
                        .filter(|it| **it == Subscript::Whole(index))
                        .for_each(|it| *it = mirror.clone());
                    Expr::Read(access)
                };
                let reversed = mirrored(self.define(&flow.scope, adjoint));
                mirrored(self.define(
                    &flow.scope,
                    Expr::Along(along, vec![index], reversed.into()),
                ))
            }
        };
        self.flow(
            body,
            Flow {
                adjoint,
                guard,
                scope: flow.scope,
            },
        );
    }
}
