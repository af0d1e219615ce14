//! Groups and computed positions: the ranges that they imply, and whether they fit their axes.

use super::{
    Checks, Complaint, Var,
    linear::{Affine, End},
    shapes::Axis,
};
use crate::{bail, resolve::Reach};
use indicial_ir::{Atom, IndexId, Int, Program, Subscript, Term};
use std::collections::{BTreeSet, HashMap, HashSet};
use syn::Result;

/// A message can show this many dims, as they travel in a shape.
const MOST_SHOWN: usize = 8;

type Dims = HashMap<IndexId, Var>;

/// Infers the ranges that it can, adds them to `dims` and returns them. Then checks every axis.
pub(super) fn settle(
    checks: &mut Checks,
    program: &Program,
    dims: &mut Dims,
    axes: &[Axis],
) -> Result<Vec<(IndexId, Var)>> {
    let mut seen = HashSet::new();
    let mut axes: Vec<_> = axes
        .iter()
        .filter(|axis| {
            axis.reach != Reach::Padded || matches!(axis.subscript, Subscript::Group(..))
        })
        .collect();
    axes.retain(|axis| seen.insert((axis.dim, axis.subscript, axis.reach == Reach::Guarded)));
    let mut ranges = Ranges {
        checks,
        program,
        dims,
        inferred: vec![],
    };
    // A group covers its axis exactly, so it says more than a sum.
    while ranges.split_groups(&mut axes) || ranges.fit_windows(&axes)? {}
    for axis in axes {
        if unknown(axis, ranges.dims).is_empty() {
            ranges.require_fit(axis);
        }
    }
    Ok(ranges.inferred)
}

fn unknown(axis: &Axis, dims: &Dims) -> Vec<IndexId> {
    let mut indices = BTreeSet::new();
    axis.subscript.collect_indices(&mut indices);
    indices
        .into_iter()
        .filter(|index| !dims.contains_key(index))
        .collect()
}

pub(super) fn product(checks: &mut Checks, dims: &[Var]) -> Var {
    let first = dims.first().copied().unwrap_or_else(|| checks.constant(1));
    dims.iter()
        .skip(1)
        .fold(first, |product, &dim| checks.apply("times", product, dim))
}

/// The product of some of a message's types.
pub(super) fn factors(shown: std::ops::Range<usize>) -> String {
    shown
        .map(|n| {
            if n < MOST_SHOWN {
                format!("`#{n}`")
            } else {
                "…".into()
            }
        })
        .collect::<Vec<_>>()
        .join(" * ")
}

pub(super) fn require_cover(checks: &mut Checks, program: &Program, dims: &Dims, axis: &Axis) {
    let members = axis.subscript.members();
    let names: Vec<_> = members
        .iter()
        .map(|&index| &program.indices[index].name[..])
        .collect();
    let members: Vec<_> = members.iter().map(|index| dims[index]).collect();
    let (group, sizes) = (names.join(", "), factors(1..members.len() + 1));
    let message = format!(
        "group `({group})` is {sizes}, but its axis of `{}` is `#0`",
        axis.tensor
    );
    let covered = product(checks, &members);
    let comparison = checks.apply("equal", covered, axis.dim);
    let shown = [axis.dim]
        .into_iter()
        .chain(members)
        .take(MOST_SHOWN)
        .collect();
    checks.claim(
        comparison,
        shown,
        &Complaint::new(
            axis.written.span,
            message,
            "a group covers its axis exactly",
        ),
    );
}

struct Ranges<'a> {
    checks: &'a mut Checks,
    program: &'a Program,
    dims: &'a mut Dims,
    inferred: Vec<(IndexId, Var)>,
}

impl Ranges<'_> {
    fn learn(&mut self, index: IndexId, dim: Var) {
        self.dims.insert(index, dim);
        self.inferred.push((index, dim));
    }

    /// The axis's dim and those of `indices`, and the words for the latter.
    fn shown(&self, axis: &Axis, indices: impl Iterator<Item = IndexId>) -> (Vec<Var>, String) {
        let indices: Vec<_> = indices
            .filter(|index| self.dims.contains_key(index))
            .take(MOST_SHOWN - 1)
            .collect();
        let range = |(n, &index): (usize, &IndexId)| {
            format!("`{}` < `#{}`", self.program.indices[index].name, n + 1)
        };
        let ranges: Vec<_> = indices.iter().enumerate().map(range).collect();
        let words = if ranges.is_empty() {
            String::new()
        } else {
            format!(" with {}", ranges.join(", "))
        };
        (
            [axis.dim]
                .into_iter()
                .chain(indices.iter().map(|index| self.dims[index]))
                .collect(),
            words,
        )
    }

    /// Infers the one missing member of a group. That group then needs no other check.
    fn split_groups(&mut self, axes: &mut Vec<&Axis>) -> bool {
        let missing = |axis: &&Axis| {
            axis.subscript
                .members()
                .iter()
                .filter(|index| !self.dims.contains_key(index))
                .count()
        };
        let Some(position) = axes.iter().position(|axis| missing(axis) == 1) else {
            return false;
        };
        let axis = axes.remove(position);
        let (index, members) = (unknown(axis, self.dims)[0], axis.subscript.members());
        let (shown, ranges) = self.shown(axis, members.iter().copied());
        let others: Vec<_> = members
            .iter()
            .filter_map(|index| self.dims.get(index).copied())
            .collect();
        let divisor = product(self.checks, &others);
        let quotient = self.checks.apply("exactly_over", axis.dim, divisor);

        let (
            name,
            Axis {
                tensor, written, ..
            },
        ) = (&self.program.indices[index].name, axis);
        let message = format!(
            "cannot split `#0` of `{tensor}` into `{}`{ranges}",
            written.text
        );
        let complaint =
            Complaint::new(written.span, message, format!("no range for `{name}`")).note(format!(
                "the division must be exact; for `Dyn`, generic and very large sizes, declare `{name} < n`"
            ));
        let dim = self.checks.compute(quotient, shown, &complaint);
        self.learn(index, dim);
        true
    }

    /// Gives every index that is the only unknown of a sum the largest range that fits.
    fn fit_windows(&mut self, axes: &[&Axis]) -> Result<bool> {
        let mut found: Vec<(IndexId, Var, &Axis)> = Vec::new();
        for &axis in axes
            .iter()
            .filter(|axis| matches!(axis.subscript, Subscript::Sum(_)))
        {
            let [index] = unknown(axis, self.dims)[..] else {
                continue;
            };
            let Some(dim) = self.window(axis, index)? else {
                continue;
            };
            if let Some(&(_, first, source)) = found.iter().find(|(other, ..)| *other == index) {
                let name = &self.program.indices[index].name;
                let place = |axis: &Axis| format!("`{}` of `{}`", axis.written.text, axis.tensor);
                let message = format!(
                    "index `{name}` could be `#0` in {} but `#1` in {}",
                    place(source),
                    place(axis)
                );
                let complaint = Complaint::new(axis.written.span, message, "sizes differ");
                self.checks.agree_sizes(
                    first,
                    dim,
                    &complaint.note(format!("declare its range, as in `{name} < n`")),
                );
            } else {
                found.push((index, dim, axis));
            }
        }
        found
            .iter()
            .for_each(|&(index, dim, _)| self.learn(index, dim));
        Ok(!found.is_empty())
    }

    /// The range of `index` that fits one axis, unless this subscript sets it no limit.
    fn window(&mut self, axis: &Axis, index: IndexId) -> Result<Option<Var>> {
        let (
            name,
            Axis {
                tensor, written, ..
            },
        ) = (&self.program.indices[index].name, axis);
        let Some(affine) = Affine::of(axis.subscript) else {
            let moves = |term: &Term| match &term.atom {
                Atom::Index(other) => *other == index,
                Atom::Quotient(..) => true,
                _ => false,
            };
            if axis.subscript.terms().iter().any(moves) {
                bail!(
                    written.span,
                    "the range of `{name}` cannot be inferred from `{}`: declare it, as in `{name} < n`",
                    written.text
                );
            }
            return Ok(None);
        };
        let Some(&step) = affine.steps.get(&index) else {
            return Ok(None);
        };
        let end = if step > 0 { End::Finish } else { End::Start };
        let [added, taken] = affine
            .room(end, axis.dim, self.program, self.dims)
            .sides(self.checks);
        let mut steps = self.checks.apply("minus", added, taken);
        if step.abs() > 1 {
            let step = self.checks.constant(step.abs());
            steps = self.checks.apply("over", steps, step);
        }
        let one = self.checks.constant(1);
        let size = self.checks.apply("plus", steps, one);

        let (shown, ranges) = self.shown(axis, affine.steps.keys().copied());
        let message = format!(
            "cannot infer the range of `{name}` from `{}` in `#0` of `{tensor}`{ranges}",
            written.text
        );
        let complaint = Complaint::new(written.span, message, format!("no range for `{name}`")).note(
            format!("one position must fit; for `Dyn`, generic and very large sizes, declare `{name} < n`"),
        );
        Ok(Some(self.checks.compute(size, shown, &complaint)))
    }

    fn require_fit(&mut self, axis: &Axis) {
        if let Subscript::Group(..) = axis.subscript {
            return require_cover(self.checks, self.program, self.dims, axis);
        }
        let mut indices = BTreeSet::new();
        axis.subscript.collect_indices(&mut indices);
        if axis.reach == Reach::Guarded
            || indices
                .iter()
                .any(|&index| self.program.literal_range(index) == Some(0))
        {
            return;
        }
        let mut comparisons = Vec::new();
        if let Some(affine) = Affine::of(axis.subscript) {
            for end in [End::Start, End::Finish] {
                let room = affine.room(end, axis.dim, self.program, self.dims);
                if !room.is_never_negative() {
                    let [added, taken] = room.sides(self.checks);
                    comparisons.push(self.checks.apply("at_most", taken, added));
                }
            }
        } else if let [
            Term {
                factor: Int::Literal(1),
                atom: Atom::Remainder(inner, Int::Literal(by)),
            },
        ] = axis.subscript.terms()
            && let [
                Term {
                    factor: Int::Literal(1),
                    atom: Atom::Index(index),
                },
            ] = inner.terms()
        {
            let by = self.checks.constant((*by).into());
            let reach = self.checks.apply("least", self.dims[index], by);
            comparisons.push(self.checks.apply("at_most", reach, axis.dim));
        }
        let (
            (shown, ranges),
            Axis {
                tensor, written, ..
            },
        ) = (self.shown(axis, indices.into_iter()), axis);
        let message = format!(
            "position `{}`{ranges} is out of range for `#0` of `{tensor}`",
            written.text
        );
        for comparison in comparisons {
            self.checks.claim(
                comparison,
                shown.clone(),
                &Complaint::new(written.span, &message, "out of range"),
            );
        }
    }
}
