//! The values of subscripts along one direction of a run.
//!
//! Each of the binder's forms is a counter here, which the loops advance by additions. What is not affine is affine in
//! pieces, or else is computed for all positions at once.

use super::{address::Run, ramp::Shape};
use crate::simd::{
    RUN,
    lane::{Lane, with_lane},
    positions,
    sheet::{self, Move},
};
use indicial_ir::DType;
use indicial_runtime::bind::{Computed, Element, Guard, Position};

/// Pieces that are shorter than this on average cost more than computing each position.
const LEAST_PIECE: usize = 24;

/// Some points of a run, from its cursor on.
///
/// Its unsafe methods have the promises of a [`Run`].
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub run: Run<'a>,
    /// The change of each form per point.
    pub steps: &'a [i64],
    pub len: usize,
}

/// Positions in even steps.
#[derive(Clone, Copy)]
pub struct Piece {
    pub first: i64,
    pub step: i64,
    pub len: usize,
}

/// Room for lists of positions, one after another.
#[derive(Clone, Copy)]
pub struct Lists(pub *mut i64);

impl Lists {
    pub const BYTES: usize = (RUN + 8) * size_of::<i64>();

    pub fn rest(self) -> Self {
        Self(self.0.wrapping_byte_add(Self::BYTES))
    }

    /// # Safety
    /// There must be room for one, and nothing else may use it meanwhile.
    pub unsafe fn first<'a>(self, len: usize) -> &'a mut [i64] {
        // SAFETY: the caller's promise; scratch memory is initialised.
        unsafe { std::slice::from_raw_parts_mut(self.0, len) }
    }

    /// How many it takes to find some positions.
    pub fn for_position(position: &Position) -> usize {
        let term = |(_, computed): &(i64, Computed)| match computed {
            Computed::Lookup(element) => 2 + Self::for_element(element),
            Computed::Quotient(inner, _) | Computed::Remainder(inner, _) => {
                Self::for_position(inner)
            }
        };
        1 + position.terms.iter().map(term).max().unwrap_or(0)
    }

    /// The same, to move an element: one list each for its rows and its lanes, and those that it takes to make one.
    pub fn for_element(element: &Element) -> usize {
        let guards = element
            .guards
            .iter()
            .map(|it| 2 + Self::for_position(&it.position));
        guards.max().unwrap_or(0)
    }
}

impl Line<'_> {
    #[inline(always)]
    fn at(self, form: usize, point: usize) -> i64 {
        self.run
            .start(form)
            .wrapping_add(self.steps[form].wrapping_mul(point as i64))
    }

    pub fn keeps_position(self, position: &Position) -> bool {
        self.len == 1 || self.steps[position.form] == 0 && self.keeps_terms(position)
    }

    pub fn keeps_element(self, element: &Element) -> bool {
        let keeps = |guard: &Guard| self.keeps_position(&guard.position);
        self.len == 1 || self.steps[element.form] == 0 && element.guards.iter().all(keeps)
    }

    /// Whether all that is not linear in a position is the same at every point.
    pub fn keeps_terms(self, position: &Position) -> bool {
        position
            .terms
            .iter()
            .all(|(_, computed)| self.keeps(computed))
    }

    fn keeps(self, computed: &Computed) -> bool {
        match computed {
            Computed::Lookup(element) => self.keeps_element(element),
            Computed::Quotient(inner, _) | Computed::Remainder(inner, _) => {
                self.keeps_position(inner)
            }
        }
    }

    /// The position at the first point.
    #[inline]
    pub unsafe fn first(self, position: &Position) -> i64 {
        // SAFETY: see the type.
        let term =
            |(factor, computed): &(i64, _)| unsafe { self.term(computed) }.wrapping_mul(*factor);
        position
            .terms
            .iter()
            .map(term)
            .fold(self.at(position.form, 0), i64::wrapping_add)
    }

    unsafe fn term(self, computed: &Computed) -> i64 {
        // SAFETY: see the type; only an element that is inside its tensor is read.
        unsafe {
            let lookup = match computed {
                Computed::Quotient(inner, by) => return self.first(inner).div_euclid(*by),
                Computed::Remainder(inner, by) => return self.first(inner).rem_euclid(*by),
                Computed::Lookup(lookup) => lookup,
            };
            let mut offset = self.at(lookup.form, 0);
            for guard in &lookup.guards {
                let position = self.first(&guard.position);
                if !(0..guard.size).contains(&position) {
                    return 0;
                }
                offset = offset.wrapping_add(position.wrapping_mul(guard.stride));
            }
            let element = self.run.bases[lookup.form].pointer(offset);
            with_lane!(lookup.dtype, T => element.cast::<T>().read().value().to_i64())
        }
    }

    /// Whether the position is affine in pieces that are few enough.
    pub fn has_long_pieces(self, position: &Position) -> bool {
        self.breaks(position)
            .is_some_and(|(breaks, _)| breaks <= 1 + self.len / LEAST_PIECE)
    }

    /// About how often the position breaks its step, and the longest step that it may have.
    fn breaks(self, position: &Position) -> Option<(usize, u64)> {
        let mut all = (0usize, self.steps[position.form].unsigned_abs());
        for (factor, computed) in position.terms.iter().filter(|it| !self.keeps(&it.1)) {
            let (Computed::Quotient(inner, by) | Computed::Remainder(inner, by)) = computed else {
                return None;
            };
            let (breaks, step) = self.breaks(inner)?;
            let own = (step.checked_mul(self.len as u64)? / by.unsigned_abs()) as usize;
            all.0 = all.0.checked_add(breaks)?.checked_add(own)?;
            all.1 = all
                .1
                .checked_add(step.checked_mul(factor.unsigned_abs())?)?;
        }
        Some(all)
    }

    /// The piece that starts at a point. The position must [have some](Self::has_long_pieces).
    pub unsafe fn piece(self, position: &Position, point: usize) -> Piece {
        let mut piece = Piece {
            first: self.at(position.form, point),
            step: self.steps[position.form],
            len: self.len - point,
        };
        for (factor, computed) in &position.terms {
            // SAFETY: see the type.
            let (first, step) = unsafe {
                match computed {
                    Computed::Quotient(inner, by) | Computed::Remainder(inner, by)
                        if !self.keeps(computed) =>
                    {
                        let Piece { first, step, len } = self.piece(inner, point);
                        let left = first.rem_euclid(*by);
                        let room = if step < 0 { left } else { by - 1 - left };
                        let steps = room.unsigned_abs().checked_div(step.unsigned_abs());
                        piece.len = piece
                            .len
                            .min(len)
                            .min(steps.map_or(len, |it| it as usize + 1));
                        match computed {
                            Computed::Quotient(..) => (first.div_euclid(*by), 0),
                            _ => (left, step),
                        }
                    }
                    _ => (self.term(computed), 0),
                }
            };
            piece.first = piece.first.wrapping_add(first.wrapping_mul(*factor));
            piece.step = piece.step.wrapping_add(step.wrapping_mul(*factor));
        }
        piece
    }

    /// The position at each point: where a tensor holds them, or else in the first of the lists.
    pub unsafe fn positions<'a>(self, position: &Position, lists: Lists) -> &'a [i64] {
        let isa = self.run.isa;
        // SAFETY: see the type.
        unsafe {
            let (mut first, step) = (self.at(position.form, 0), self.steps[position.form]);
            for (factor, computed) in position.terms.iter().filter(|it| self.keeps(&it.1)) {
                first = first.wrapping_add(self.term(computed).wrapping_mul(*factor));
            }
            let varying = || position.terms.iter().filter(|it| !self.keeps(&it.1));
            if let (0, 0, Some((1, only)), 1) = (first, step, varying().next(), varying().count()) {
                return self.terms(only, lists);
            }
            positions::ramp(isa, lists.first(self.len), self.len, [first, step, 0]);
            for (factor, computed) in varying() {
                let terms = self.terms(computed, lists.rest());
                positions::add_multiple(isa, lists.first(self.len), terms, *factor);
            }
            lists.first(self.len)
        }
    }

    /// [`Self::positions`] for one term.
    unsafe fn terms<'a>(self, computed: &Computed, lists: Lists) -> &'a [i64] {
        let (isa, len) = (self.run.isa, self.len);
        // SAFETY: see the type. The lookup's elements lie in their tensor, or have just been copied to a list.
        unsafe {
            match computed {
                Computed::Quotient(inner, by) | Computed::Remainder(inner, by) => {
                    let dividends = self.positions(inner, lists).as_ptr();
                    if dividends != lists.0 {
                        dividends.copy_to(lists.0, len);
                    }
                    positions::divide(
                        isa,
                        lists.first(len),
                        *by,
                        matches!(computed, Computed::Remainder(..)),
                    );
                }
                Computed::Lookup(lookup) => {
                    let run = Run {
                        steps: self.steps,
                        shape: Shape::line(len),
                        ..self.run
                    };
                    let is_wide = lookup.dtype == DType::I64;
                    let copy = if is_wide { lists } else { lists.rest() }.0.cast();
                    let loader = sheet::mover(Move::Load, lookup.dtype, isa);
                    let elements = run.load(lookup, loader, copy, true, lists.rest().rest());
                    if is_wide {
                        return std::slice::from_raw_parts(elements.cast(), len);
                    }
                    positions::widen(isa, lists.first(len), elements, lookup.dtype);
                }
            }
            lists.first(len)
        }
    }
}
