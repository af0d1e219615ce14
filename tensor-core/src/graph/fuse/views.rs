//! Turns strides back into subscripts, so that a view does not stand between two statements that could fuse.

use super::{Fuser, Provenance};
use crate::Layout;
use indicial_ir::*;

/// The position on an axis of a tensor: a start, and a step for each of some axes of the view.
#[derive(Default)]
struct Digits {
    start: i64,
    steps: Vec<(usize, i64)>,
}

/// The positions that a non-empty layout reaches in a row-major tensor, unless it runs across the end of an axis.
fn positions(layout: &Layout, shape: &[usize]) -> Option<Vec<Digits>> {
    let digits = |mut rest: usize| {
        let mut digits = vec![0; shape.len()];
        digits
            .iter_mut()
            .zip(shape)
            .rev()
            .for_each(|(digit, size)| (*digit, rest) = ((rest % size) as i64, rest / size));
        digits
    };
    let mut positions: Vec<_> = digits(layout.offset())
        .into_iter()
        .map(|start| Digits {
            start,
            steps: vec![],
        })
        .collect();
    for (axis, &stride) in layout
        .strides()
        .iter()
        .enumerate()
        .filter(|&(axis, _)| layout.sizes()[axis] > 1)
    {
        for (position, next) in positions
            .iter_mut()
            .zip(digits(layout.offset().wrapping_add_signed(stride)))
        {
            position
                .steps
                .extend((next != position.start).then_some((axis, next - position.start)));
        }
    }
    let stays_inside = |(position, &size): (&Digits, &usize)| {
        let spans = position
            .steps
            .iter()
            .map(|&(axis, step)| i128::from(step) * (layout.sizes()[axis] as i128 - 1));
        let (low, high) = spans.fold((0, 0), |(low, high), span| {
            (low + span.min(0), high + span.max(0))
        });
        [low, high]
            .iter()
            .all(|end| (0..size as i128).contains(&(end + i128::from(position.start))))
    };
    positions
        .iter()
        .zip(shape)
        .all(stays_inside)
        .then_some(positions)
}

impl Fuser {
    pub(super) fn is_whole(&self, Provenance { tensor, layout }: &Provenance) -> bool {
        layout.sizes() == self.shapes[*tensor] && layout.is_row_major()
    }

    /// The access to the viewed tensor itself. A subscript that may not `fit` its axis must reach a whole axis
    /// unchanged, or it would be tested against other bounds.
    pub(super) fn compose(
        &self,
        source: &Provenance,
        subscripts: &[Subscript],
        fit: &[bool],
    ) -> Option<Access> {
        let (Provenance { tensor, layout }, shape) = (source, &self.shapes[source.tensor]);
        if self.is_whole(source) {
            return Some(Access {
                tensor: *tensor,
                subscripts: subscripts.into(),
            });
        }
        let size = |index| {
            Int::Literal(
                self.typed
                    .program
                    .literal_range(index)
                    .expect("every range is known"),
            )
        };
        let mut is_safe = fit.to_vec();
        let subscript = |(Digits { start, steps }, &len): (Digits, &usize)| {
            if let [(axis, 1)] = steps[..]
                && layout.sizes()[axis] == len
            {
                is_safe[axis] = true;
                return subscripts[axis].clone();
            }
            let mut terms = vec![Term {
                factor: Int::Literal(start),
                atom: Atom::One,
            }];
            for (axis, step) in steps {
                let scaled = |Term { factor, atom }| Term {
                    factor: Int::Product(vec![Int::Literal(step), factor]),
                    atom,
                };
                terms.extend(subscripts[axis].as_terms(&size).into_iter().map(scaled));
            }
            Subscript::Sum(terms)
        };
        let positions = positions(Some(layout).filter(|layout| !layout.is_empty())?, shape)?;
        let access = Access {
            tensor: *tensor,
            subscripts: positions.into_iter().zip(shape).map(subscript).collect(),
        };
        (!is_safe.contains(&false)).then_some(access)
    }

    /// Defines a tensor with a view's values. Unless it `is_fresh`, the planner may make it a view again.
    pub(super) fn copy(&mut self, source: &Provenance, is_fresh: bool) -> TensorId {
        let (sizes, dtype) = (source.layout.sizes(), self.typed.dtypes[source.tensor]);
        let subscripts: Vec<_> = sizes
            .iter()
            .map(|&size| Subscript::Whole(self.index("", size)))
            .collect();
        let fit = vec![true; sizes.len()];
        let value = match self.compose(source, &subscripts, &fit) {
            Some(access) => Expr::Read(access),
            None if source.layout.is_empty() => Expr::constant(0.0, dtype),
            None => {
                let flat = Provenance {
                    tensor: self.flattened(source.tensor),
                    ..source.clone()
                };
                Expr::Read(
                    self.compose(&flat, &subscripts, &fit)
                        .expect("a layout stays inside its storage"),
                )
            }
        };
        let name = self.typed.program.tensors[source.tensor].name.clone();
        let target = Access {
            tensor: self.add(&name, Role::Defined, dtype, sizes),
            subscripts,
        };
        self.define(target, if is_fresh { value.cast(dtype) } else { value })
    }

    fn flattened(&mut self, tensor: TensorId) -> TensorId {
        let shape = self.shapes[tensor].clone();
        let axes: Vec<_> = shape.iter().map(|&size| self.index("", size)).collect();
        let flat = self.add(
            "",
            Role::Defined,
            self.typed.dtypes[tensor],
            &[shape.iter().product()],
        );
        let target = Access {
            tensor: flat,
            subscripts: vec![Subscript::Group(axes.clone(), None)],
        };
        self.define(target, Expr::Read(Access::whole(tensor, axes)))
    }

    fn define(&mut self, target: Access, value: Expr) -> TensorId {
        let tensor = target.tensor;
        self.typed.program.statements.push(Statement {
            target,
            mode: Mode::Define,
            value,
        });
        tensor
    }
}
