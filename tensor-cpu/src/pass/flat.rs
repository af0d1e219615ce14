//! Starts a nest whose blocks are just some [straight](super::straight) rows, with no walk.
//!
//! A row kernel starts each of its passes once for each block, so this decides how small its blocks can be.

use super::{
    memory::TaskMemory,
    nest::Nest,
    ramp::Shape,
    straight::{MOST_ROWS, Route, Straight},
    walk::Folding,
};
use crate::{blocks::Block, simd::WIDTH};
use indicial_ir::sizes::Dims;
use indicial_runtime::launch::Origin;
use smallvec::SmallVec;

pub struct Flat {
    /// By form.
    places: Vec<Place>,
    lanes: Length,
    rows: Length,
    folding: Folding,
}

/// Where a form lies, in elements.
struct Place {
    origin: Origin,
    bytes: isize,
    start: isize,
    /// For each axis of the blocks.
    across: SmallVec<[isize; 4]>,
    pitch: isize,
}

/// The positions of a loop: a fixed number, times a block's extents on some axes.
struct Length(usize, Dims);

impl Length {
    fn of(nest: &Nest, axis: usize) -> Self {
        let mut length = Self(1, Dims::new());
        for column in nest.axes.get(axis).into_iter().flat_map(|it| &it.columns) {
            match nest.slots.iter().position(|it| it == column) {
                Some(slot) => length.1.push(slot),
                None => length.0 = length.0.saturating_mul(nest.extents[*column].len),
            }
        }
        length
    }

    #[inline(always)]
    fn within(&self, extents: &[usize]) -> usize {
        (self.1.iter()).fold(self.0, |len, &axis| len.saturating_mul(extents[axis]))
    }
}

impl Flat {
    /// Takes a nest that has all its forms.
    pub fn of(nest: &Nest) -> Option<Self> {
        let (route, rows) = (nest.route.as_ref()?, nest.axes.get(1));
        let folding = match (nest.axes[0].is_serial, rows.is_some_and(|it| it.is_serial)) {
            _ if nest.axes.len() > 2 => return None,
            _ if !route.has_folds() => Folding::Across,
            (true, false) => Folding::Across,
            (false, true) => Folding::Along,
            _ => return None,
        };
        let places = nest.forms.iter().enumerate().map(|(number, form)| {
            let (origin, dtype) = form.origin?;
            Some(Place {
                origin,
                bytes: dtype.size() as isize,
                start: form.start as isize,
                across: (nest.slots.iter().map(|&it| form.slopes[it].across as isize)).collect(),
                pitch: rows.map_or(0, |it| it.steps[number] as isize),
            })
        });
        Some(Self {
            places: places.collect::<Option<_>>()?,
            lanes: Length::of(nest, 0),
            rows: Length::of(nest, 1),
            folding,
        })
    }

    /// Returns whether the block suits it.
    ///
    /// # Safety
    /// That of [`Nest::run`], for the nest that it was made of, with its route and its registers.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        nest: &Nest,
        route: &Route,
        memory: TaskMemory,
        block: &Block,
        piece: usize,
        registers: *mut u8,
    ) -> bool {
        let (origin, extents) = (&block.origin[..], &block.extents[..]);
        let (len, rows) = (self.lanes.within(extents), self.rows.within(extents));
        let from_row = |first: usize| Straight {
            nest,
            route,
            locate: move |form: usize| {
                let place = &self.places[form];
                let moves = place
                    .across
                    .iter()
                    .zip(origin)
                    .chain([(&place.pitch, &first)]);
                let offset = moves.fold(place.start, |all, (step, &at)| {
                    all.wrapping_add(step.wrapping_mul(at as isize))
                });
                let start = memory
                    .pointer(place.origin)
                    .wrapping_offset(offset.wrapping_mul(place.bytes));
                (start, place.bytes, place.pitch)
            },
            folding: self.folding,
            registers,
            piece,
        };
        // SAFETY: the caller's promise.
        unsafe {
            if rows == 1 && (1..WIDTH).contains(&len) && !route.has_folds() {
                from_row(0).run_short(len);
                return true;
            }
            if rows == 0 || !route.takes(nest, len) {
                return false;
            }
            if self.folding == Folding::Along {
                from_row(0).start_folds(len);
            }
            for first in (0..rows).step_by(MOST_ROWS) {
                from_row(first).run(Shape {
                    len,
                    rows: MOST_ROWS.min(rows - first),
                });
            }
            if self.folding == Folding::Along {
                from_row(0).finish_folds(len, &nest.axes[0].steps);
            }
        }
        true
    }
}
