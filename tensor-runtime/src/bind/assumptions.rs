//! What a launch list takes for granted beyond the layouts of its operands.
//!
//! A number that only moves a subscript, as `t` does in `cache[{t}, c]`, may vary as far as the subscript stays in
//! range. The addresses then follow it by a [`Shift`]. Any other number that binding looks at is pinned.

use indicial_ir::{Atom, Int, Scalar, Subscript};
use smallvec::SmallVec;
use std::ops::RangeInclusive;

#[derive(Default)]
pub struct Assumptions {
    /// Some of the caller's numbers, each with the values that it may have.
    ranges: SmallVec<[(usize, RangeInclusive<i64>); 2]>,
    conditions: Vec<Condition>,
}

/// It is given the caller's numbers.
pub type Condition = Box<dyn Fn(&dyn Fn(usize) -> Scalar) -> bool + Send + Sync>;

impl Assumptions {
    #[inline(always)]
    pub fn hold(&self, number: impl Fn(usize) -> Scalar) -> bool {
        self.ranges
            .iter()
            .all(|(slot, range)| range.contains(&number(*slot).to_i64()))
            && self.conditions.iter().all(|holds| holds(&number))
    }

    pub fn require(&mut self, condition: Condition) {
        self.conditions.push(condition);
    }

    pub fn restrict(&mut self, slot: usize, least: i64, most: i64) {
        match self.ranges.iter_mut().find(|(known, _)| *known == slot) {
            Some((_, range)) => *range = least.max(*range.start())..=most.min(*range.end()),
            None => self.ranges.push((slot, least..=most)),
        }
    }

    /// The values that a number may have.
    pub fn range(&self, slot: usize) -> RangeInclusive<i64> {
        let known = self.ranges.iter().find(|(known, _)| *known == slot);
        known.map_or(i64::MIN..=i64::MAX, |(_, range)| range.clone())
    }

    /// Takes over what a loop's body assumes, as far as that is about its first `shared` numbers or about none.
    pub fn adopt(&mut self, inner: &mut Self, shared: usize) {
        for (slot, range) in inner.ranges.iter().filter(|it| it.0 < shared) {
            self.restrict(*slot, *range.start(), *range.end());
        }
        self.conditions.append(&mut inner.conditions);
    }

    pub fn is_pinned(&self, slot: usize) -> bool {
        self.ranges
            .iter()
            .any(|(known, range)| *known == slot && range.start() == range.end())
    }

    pub fn pin(&mut self, int: &Int, numbers: &[Scalar]) {
        int.for_each_number(&mut |slot| {
            self.restrict(slot, numbers[slot].to_i64(), numbers[slot].to_i64())
        });
    }

    /// Pins every number in the subscript, except that of the term at the position `spared`.
    pub fn pin_subscript(
        &mut self,
        subscript: &Subscript,
        spared: Option<usize>,
        numbers: &[Scalar],
    ) {
        for (position, term) in subscript.terms().iter().enumerate() {
            if spared != Some(position) {
                self.pin(&term.factor, numbers);
            }
            match &term.atom {
                Atom::One | Atom::Index(_) => {}
                Atom::Lookup(access) => access
                    .subscripts
                    .iter()
                    .for_each(|it| self.pin_subscript(it, None, numbers)),
                Atom::Quotient(inner, by) | Atom::Remainder(inner, by) => {
                    self.pin(by, numbers);
                    self.pin_subscript(inner, None, numbers);
                }
            }
        }
    }
}

/// The bytes by which some addresses move with one of the caller's numbers.
#[derive(PartialEq)]
pub struct Shift {
    /// An earlier shift that is added to this one. They count from 1, and 0 is none.
    pub after: u32,
    pub slot: usize,
    /// The number's value when the list was bound.
    pub start: i64,
    pub bytes_per_unit: isize,
}

impl Shift {
    #[inline]
    pub fn bytes(&self, number: impl Fn(usize) -> Scalar) -> isize {
        (number(self.slot).to_i64().wrapping_sub(self.start) as isize)
            .wrapping_mul(self.bytes_per_unit)
    }
}

/// An integer as a constant times at most one number that is not `pinned`, if it is that.
pub fn as_multiple(
    int: &Int,
    pinned: &dyn Fn(usize) -> Option<i64>,
) -> Option<(Option<usize>, i64)> {
    match int {
        Int::Literal(constant) => Some((None, *constant)),
        Int::Number(slot) => Some(pinned(*slot).map_or((Some(*slot), 1), |value| (None, value))),
        Int::Product(factors) => factors
            .iter()
            .try_fold((None, 1i64), |(found, scale), factor| {
                let (slot, constant) = as_multiple(factor, pinned)?;
                (found.is_none() || slot.is_none())
                    .then_some((found.or(slot), scale.checked_mul(constant)?))
            }),
        Int::Size(_) | Int::Axis(..) | Int::Sum(_) => None,
    }
}
