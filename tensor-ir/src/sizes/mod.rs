//! Finds every index's range and every tensor's shape for one call, and checks that they agree.

mod foresee;
mod rules;

pub(crate) use rules::HARMLESS_FACTOR;
pub use rules::SizeRules;

use crate::*;
use smallvec::SmallVec;

pub type Dims = SmallVec<[usize; 8]>;

/// The sizes of one call.
#[derive(Debug)]
pub struct Sizes<'a> {
    pub indices: SmallVec<[usize; 16]>,
    pub shapes: SmallVec<[Dims; 8]>,
    pub numbers: &'a [Scalar],
}

impl Sizes<'_> {
    /// Saturates, so that an absurd value fails its check instead of wrapping into range.
    pub fn int(&self, int: &Int) -> i64 {
        let signed = |size: usize| i64::try_from(size).unwrap_or(i64::MAX);
        match int {
            Int::Literal(value) => *value,
            Int::Number(slot) => self.numbers[*slot].to_i64(),
            Int::Size(index) => signed(self.indices[*index]),
            Int::Axis(tensor, axis) => signed(self.shapes[*tensor][*axis]),
            Int::Sum(terms) => terms
                .iter()
                .fold(0, |all, term| all.saturating_add(self.int(term))),
            Int::Product(factors) => factors
                .iter()
                .fold(1, |all, factor| all.saturating_mul(self.int(factor))),
        }
    }

    /// Bounds on a position over non-empty ranges; exact for an affine one.
    pub fn span(&self, subscript: &Subscript) -> (i128, i128) {
        let last = |count: i64| (0, i128::from(count) - 1);
        let terms = match subscript {
            Subscript::Whole(index) => return last(self.int(&Int::Size(*index))),
            Subscript::Group(members, _) => {
                return last(members.iter().fold(1, |all, &index| {
                    all.saturating_mul(self.int(&Int::Size(index)))
                }));
            }
            Subscript::Sum(terms) => terms,
        };
        let factor = |term: &Term| i128::from(self.int(&term.factor));
        let (mut low, mut high) = (0i128, 0i128);
        for (position, term) in terms.iter().enumerate() {
            let (from, to) = match &term.atom {
                Atom::One => (1, 1),
                Atom::Index(index) => last(self.int(&Int::Size(*index))),
                Atom::Lookup(_) => (i64::MIN.into(), i64::MAX.into()),
                Atom::Quotient(inner, by) => {
                    let ((from, to), by) = (self.span(inner), self.int(by).max(1).into());
                    (from.div_euclid(by), to.div_euclid(by))
                }
                Atom::Remainder(_, by) => last(self.int(by).max(1)),
            };
            // Terms of one index move together.
            if terms[..position]
                .iter()
                .all(|earlier| earlier.atom != term.atom)
            {
                let factor: i128 = terms
                    .iter()
                    .filter(|other| other.atom == term.atom)
                    .map(factor)
                    .sum();
                let (a, b) = (from.saturating_mul(factor), to.saturating_mul(factor));
                (low, high) = (low.saturating_add(a.min(b)), high.saturating_add(a.max(b)));
            }
        }
        (low, high)
    }

    /// The most that the terms of a position add up to, whatever their signs. What is looked up does not count.
    fn reach(&self, subscript: &Subscript) -> u128 {
        let magnitude = |int: &Int| u128::from(self.int(int).unsigned_abs());
        let term = |Term { factor, atom }: &Term| {
            magnitude(factor).saturating_mul(match atom {
                Atom::One => 1,
                Atom::Index(index) => self.indices[*index].saturating_sub(1) as u128,
                Atom::Lookup(_) => 0,
                Atom::Quotient(inner, by) => self.reach(inner) / magnitude(by).max(1),
                Atom::Remainder(_, by) => magnitude(by).saturating_sub(1),
            })
        };
        subscript
            .terms()
            .iter()
            .map(term)
            .fold(0, u128::saturating_add)
    }

    /// Whether a position is proved to lie in `0..size`.
    pub fn fits(&self, subscript: &Subscript, size: usize) -> bool {
        if let Subscript::Whole(index) = subscript {
            return self.indices[*index] <= size;
        }
        let (low, high) = self.span(subscript);
        low >= 0 && high < size as i128
    }
}
