//! How far a computed position stays from the ends of its axis, as arithmetic on dims.

use super::{Checks, Var};
use indicial_ir::{Atom, IndexId, Int, Program, Subscript, Term};
use std::collections::{BTreeMap, HashMap};

/// The position `(constant + Σ step * index) / divisor`, all of whose numbers are literals.
pub struct Affine {
    constant: i128,
    pub steps: BTreeMap<IndexId, i128>,
    divisor: i128,
}

#[derive(Clone, Copy)]
pub enum End {
    Start,
    Finish,
}

/// `constant + Σ factor * dim`.
pub struct Linear {
    constant: i128,
    terms: Vec<(i128, Var)>,
}

impl Affine {
    pub fn of(subscript: &Subscript) -> Option<Self> {
        let Subscript::Sum(terms) = subscript else {
            return None;
        };
        if let [
            Term {
                factor: Int::Literal(1),
                atom: Atom::Quotient(inner, Int::Literal(by)),
            },
        ] = &terms[..]
        {
            return Self::of(inner)
                .filter(|inner| inner.divisor == 1)
                .map(|inner| Self {
                    divisor: (*by).into(),
                    ..inner
                });
        }
        let mut affine = Self {
            constant: 0,
            steps: BTreeMap::new(),
            divisor: 1,
        };
        for term in terms {
            match (&term.factor, &term.atom) {
                (&Int::Literal(factor), Atom::One) => affine.constant += i128::from(factor),
                (&Int::Literal(factor), &Atom::Index(index)) => {
                    *affine.steps.entry(index).or_default() += i128::from(factor)
                }
                _ => return None,
            }
        }
        affine.steps.retain(|_, step| *step != 0);
        Some(affine)
    }

    /// The room between the position and one end of an axis, when each index that has a dim goes as far
    /// as it can toward that end. It is negative if the position leaves the axis.
    pub fn room(
        &self,
        end: End,
        axis: Var,
        program: &Program,
        dims: &HashMap<IndexId, Var>,
    ) -> Linear {
        let (mut room, toward) = match end {
            End::Start => (
                Linear {
                    constant: self.constant,
                    terms: vec![],
                },
                -1,
            ),
            End::Finish => (
                Linear {
                    constant: -1 - self.constant,
                    terms: vec![(self.divisor, axis)],
                },
                1,
            ),
        };
        for (&index, step) in self
            .steps
            .iter()
            .filter(|&(index, step)| step.signum() == toward && dims.contains_key(index))
        {
            room.constant += step.abs();
            match program.literal_range(index) {
                Some(size) => {
                    room.constant = room
                        .constant
                        .saturating_sub(step.abs().saturating_mul(size.into()))
                }
                None => room.terms.push((-step.abs(), dims[&index])),
            }
        }
        room
    }
}

impl Linear {
    /// Whether no sizes can make it negative.
    pub fn is_never_negative(&self) -> bool {
        self.constant >= 0 && self.terms.iter().all(|&(factor, _)| factor >= 0)
    }

    /// What is added and what is taken away, since the types have no negative numbers.
    pub(super) fn sides(&self, checks: &mut Checks) -> [Var; 2] {
        [1, -1].map(|sign| {
            let magnitude = |number: i128| number.saturating_mul(sign).clamp(0, u64::MAX.into());
            let mut parts = Vec::new();
            for &(factor, dim) in self
                .terms
                .iter()
                .filter(|&&(factor, _)| magnitude(factor) > 0)
            {
                let scale = (magnitude(factor) > 1).then(|| checks.constant(magnitude(factor)));
                parts.push(scale.map_or(dim, |scale| checks.apply("times", scale, dim)));
            }
            if magnitude(self.constant) > 0 || parts.is_empty() {
                parts.push(checks.constant(magnitude(self.constant)));
            }
            parts[1..]
                .iter()
                .fold(parts[0], |sum, &part| checks.apply("plus", sum, part))
        })
    }
}
