//! Finds the elements of an access along a run of lanes.
//!
//! Each of the binder's forms is a counter here, which the loops advance by additions. Guards are tested for each element.

use crate::simd::{
    RUN,
    lane::{self, Lane, Transfer, with_lane},
};
use indicial_runtime::{
    bind::{Computed, Element, Position},
    launch::{Arguments, Origin},
};
use smallvec::SmallVec;
use std::ops::Range;

/// The value of each form, or its change along one loop.
pub type Cursor = SmallVec<[i64; 12]>;

/// All the memory that one task can name.
#[derive(Clone, Copy)]
pub struct TaskMemory<'a> {
    pub arguments: &'a Arguments<'a>,
    pub scratch: *mut u8,
}

impl TaskMemory<'_> {
    #[inline(always)]
    pub fn pointer(self, origin: Origin) -> *mut u8 {
        match origin {
            Origin::Tensor(address) => self.arguments.locate(address).pointer(),
            Origin::Local(offset) => self.scratch.wrapping_offset(offset),
            Origin::Uniform(slot) => (&raw const self.arguments.uniforms[slot]).cast_mut().cast(),
        }
    }
}

/// Where the offsets of a form count from in one task.
#[derive(Clone, Copy)]
pub struct Base {
    pub start: *mut u8,
    pub element_bytes: isize,
}

impl Base {
    #[inline(always)]
    pub fn pointer(self, offset: i64) -> *mut u8 {
        self.start
            .wrapping_offset((offset as isize).wrapping_mul(self.element_bytes))
    }
}

/// The lanes that are being worked on.
///
/// Its unsafe methods need the run to lie in the block that the cursor and the bases belong to, and a lane in the run.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// Each form at the first lane, and its change per lane.
    pub cursor: &'a [i64],
    pub steps: &'a [i64],
    pub bases: &'a [Base],
    pub len: usize,
}

impl Run<'_> {
    fn at(self, form: usize, lane: usize) -> i64 {
        self.cursor[form].wrapping_add(self.steps[form].wrapping_mul(lane as i64))
    }

    pub fn keeps_position(self, position: &Position) -> bool {
        self.steps[position.form] == 0 && self.keeps_terms(position)
    }

    pub fn keeps_element(self, element: &Element) -> bool {
        self.steps[element.form] == 0
            && element
                .guards
                .iter()
                .all(|guard| self.keeps_position(&guard.position))
    }

    /// Whether all that is not linear in a position is the same in every lane.
    #[inline(always)]
    fn keeps_terms(self, position: &Position) -> bool {
        position.terms.is_empty() || self.keeps_each_term(position)
    }

    fn keeps_each_term(self, position: &Position) -> bool {
        position.terms.iter().all(|(_, computed)| match computed {
            Computed::Lookup(element) => self.keeps_element(element),
            Computed::Quotient(inner, _) | Computed::Remainder(inner, _) => {
                self.keeps_position(inner)
            }
        })
    }

    #[inline(always)]
    unsafe fn position(self, position: &Position, lane: usize) -> i64 {
        if position.terms.is_empty() {
            self.at(position.form, lane)
        } else {
            // SAFETY: see the type.
            unsafe { self.with_terms(position, lane) }
        }
    }

    unsafe fn with_terms(self, position: &Position, lane: usize) -> i64 {
        position.terms.iter().fold(self.at(position.form, lane), |sum, (factor, computed)| {
            // SAFETY: see the type; `element` gives only addresses inside the tensor.
            let value = unsafe {
                match computed {
                    Computed::Lookup(lookup) => self.element(lookup, lane).map_or(
                        0,
                        |element| with_lane!(lookup.dtype, T => element.cast::<T>().read().value().to_i64()),
                    ),
                    Computed::Quotient(inner, by) => self.position(inner, lane).div_euclid(*by),
                    Computed::Remainder(inner, by) => self.position(inner, lane).rem_euclid(*by),
                }
            };
            sum.wrapping_add(value.wrapping_mul(*factor))
        })
    }

    /// The first position and the step, if the steps are even and none overflows.
    pub unsafe fn ramp(self, position: &Position) -> Option<[i64; 2]> {
        // SAFETY: see the type.
        let first = unsafe { self.position(position, 0) };
        let step = self.steps[position.form];
        step.checked_mul(self.len as i64)?.checked_add(first)?;
        self.keeps_terms(position).then_some([first, step])
    }

    /// Writes the position of each lane.
    pub unsafe fn fill(self, position: &Position, lanes: &mut [i64]) {
        if self.keeps_terms(position) {
            // SAFETY: see the type.
            let mut next = unsafe { self.position(position, 0) };
            let step = self.steps[position.form];
            lanes
                .iter_mut()
                .for_each(|lane| (*lane, next) = (next, next.wrapping_add(step)));
        } else {
            for (n, lane) in lanes.iter_mut().enumerate() {
                // SAFETY: see the type.
                *lane = unsafe { self.position(position, n) };
            }
        }
    }

    /// The element of one lane, unless it is out of range.
    unsafe fn element(self, element: &Element, lane: usize) -> Option<*mut u8> {
        let mut offset = self.at(element.form, lane);
        for guard in &element.guards {
            // SAFETY: see the type.
            let position = unsafe { self.position(&guard.position, lane) };
            offset = offset.wrapping_add(
                (0..guard.size)
                    .contains(&position)
                    .then(|| position.wrapping_mul(guard.stride))?,
            );
        }
        Some(self.bases[element.form].pointer(offset))
    }

    /// The lanes that are in range, the first one's element and their stride, if they are evenly spaced.
    #[inline]
    pub unsafe fn stretch(self, element: &Element) -> Option<(Range<usize>, *mut u8, isize)> {
        let (mut from, mut to) = (0, self.len as i64);
        let (mut offset, mut stride) = (self.cursor[element.form], self.steps[element.form]);
        for guard in &element.guards {
            if !self.keeps_terms(&guard.position) {
                return None;
            }
            // SAFETY: see the type.
            let first = unsafe { self.position(&guard.position, 0) };
            let step = self.steps[guard.position.form];
            let [enters, leaves] = match step {
                0 => [
                    0,
                    if (0..guard.size).contains(&first) {
                        RUN as i64
                    } else {
                        0
                    },
                ],
                1 => [first.saturating_neg(), guard.size.saturating_sub(first)],
                _ => crossings(first, step, guard.size),
            };
            (from, to) = (from.max(enters), to.min(leaves));
            offset = offset.wrapping_add(first.wrapping_mul(guard.stride));
            stride = stride.wrapping_add(step.wrapping_mul(guard.stride));
        }
        let inside = if from < to {
            from as usize..to as usize
        } else {
            0..0
        };
        let first = self.bases[element.form]
            .pointer(offset.wrapping_add(stride.wrapping_mul(inside.start as i64)));
        Some((inside, first, stride as isize))
    }

    /// Moves the lanes that are in range between the tensor and `lanes`.
    ///
    /// # Safety
    /// See the type. `transfer` must be for the element's type, and `lanes` valid for the run.
    pub unsafe fn transfer(self, element: &Element, transfer: Transfer, lanes: *mut u8) {
        let lane = |n: usize| lanes.wrapping_add(n * element.dtype.compute().size());
        // SAFETY: the caller's promise; only elements inside the tensor are touched.
        unsafe {
            match self.stretch(element) {
                Some((inside, _, _)) if inside.is_empty() => {}
                Some((inside, first, stride)) => {
                    transfer(first, stride, lane(inside.start), inside.len())
                }
                None => (0..self.len).for_each(|n| {
                    self.element(element, n)
                        .into_iter()
                        .for_each(|at| transfer(at, 2, lane(n), 1))
                }),
            }
        }
    }

    /// Reads the run into `lanes`, with zeros where it is out of range.
    ///
    /// # Safety
    /// That of [`Self::transfer`].
    pub unsafe fn gather(self, element: &Element, lanes: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            lanes.write_bytes(0, self.len * element.dtype.compute().size());
            self.transfer(element, lane::loader(element.dtype), lanes);
        }
    }
}

/// The lanes at which a position that moves by `step` from `first` enters and leaves `0..size`.
fn crossings(first: i64, step: i64, size: i64) -> [i64; 2] {
    // Mirror a falling position, so that it rises from `distance` past the near end.
    let distance = if step < 0 {
        i128::from(size) - 1 - i128::from(first)
    } else {
        first.into()
    };
    let pace = i128::from(step).abs();
    [0, size.into()].map(|limit: i128| {
        (limit - distance + pace - 1)
            .div_euclid(pace)
            .clamp(0, RUN as i128) as i64
    })
}
