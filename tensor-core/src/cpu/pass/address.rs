//! Finds the elements of an access along a run of lanes.
//!
//! Everything that is linear in the indices is a counter, which the loops advance by additions. An axis
//! that sizes alone do not prove to be in range is tested here for each element, so memory safety never
//! depends on a plan's checks.

use crate::execute::Frame;
use crate::{
    DType,
    cpu::{
        blocks::Blocks,
        simd::{
            RUN,
            lane::{self, Lane, Transfer, with_lane},
        },
        threads::Arena,
    },
    layout::Strides,
};
use indicial_ir::{Access, Atom, IndexId, Subscript, TensorId, plan::Local};
use smallvec::SmallVec;

/// The value of each counter, or its change along one loop.
pub type Cursor = SmallVec<[i64; 12]>;

/// Where one block of a local tensor lies in a task's scratch memory.
pub struct LocalMemory {
    pub tensor: TensorId,
    pub offset: usize,
    pub strides: Strides,
    /// For each axis, whether positions count from the block's origin.
    pub is_relative: SmallVec<[bool; 8]>,
}

impl LocalMemory {
    pub fn dense(frame: &Frame, local: &Local, blocks: &Blocks, arena: &mut Arena) -> Self {
        let (mut strides, mut len) = (Strides::from_elem(0, local.slots.len()), 1usize);
        for (axis, slot) in local.slots.iter().enumerate().rev() {
            strides[axis] = len as isize;
            len = len.saturating_mul(
                slot.map_or(frame.sizes.shapes[local.tensor][axis], |slot| blocks.extents[slot]),
            );
        }
        let offset = arena.reserve(len.saturating_mul(frame.dtype(local.tensor).size()));
        Self {
            tensor: local.tensor,
            offset,
            strides,
            is_relative: local.slots.iter().map(Option::is_some).collect(),
        }
    }
}

/// What a counter is used for, which decides what a step along the lanes costs.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Address,
    /// The address of a reduction's result, which is touched only once per result.
    Result,
    Position,
    /// Part of a position that is computed lane by lane.
    Indirect,
}

/// A linear function of a pass's indices.
pub struct Counter {
    pub purpose: Purpose,
    pub start: i64,
    /// The change per index inside a block, and per position of the block's origin.
    pub steps: SmallVec<[(i64, i64); 6]>,
}

/// Where offsets count from.
#[derive(Clone, Copy)]
pub struct Base {
    /// Null for a local, which lies at `local` in the task's scratch memory.
    shared: *mut u8,
    local: usize,
    element_bytes: isize,
}

impl Base {
    pub fn shared(origin: *mut u8, dtype: DType) -> Self {
        Self { shared: origin, local: 0, element_bytes: dtype.size() as isize }
    }

    #[inline(always)]
    pub fn pointer(self, scratch: *mut u8, offset: i64) -> *mut u8 {
        let base = if self.shared.is_null() { scratch.wrapping_add(self.local) } else { self.shared };
        base.wrapping_offset((offset as isize).wrapping_mul(self.element_bytes))
    }

    fn local(offset: usize, dtype: DType) -> Self {
        Self { local: offset, ..Self::shared(std::ptr::null_mut(), dtype) }
    }
}

/// An access, ready to run.
pub struct Place {
    pub base: Base,
    pub dtype: DType,
    /// The counter that sums the proved axes, in elements.
    pub counter: usize,
    tested: Vec<TestedAxis>,
}

struct TestedAxis {
    position: Position,
    size: i64,
    stride: i64,
}

/// A subscript, ready to run.
pub struct Position {
    counter: usize,
    terms: Vec<(i64, Computed)>,
}

enum Computed {
    Lookup(Place),
    Quotient(Position, i64),
    Remainder(Position, i64),
}

pub struct Binder<'a, 'call> {
    pub frame: &'a Frame<'call>,
    pub indices: &'a [IndexId],
    pub locals: &'a [LocalMemory],
    pub counters: Vec<Counter>,
}

impl Binder<'_, '_> {
    fn counter(&mut self, purpose: Purpose) -> usize {
        self.counters.push(Counter {
            purpose,
            start: 0,
            steps: SmallVec::from_elem((0, 0), self.indices.len()),
        });
        self.counters.len() - 1
    }

    fn add(&mut self, counter: usize, subscript: &Subscript, scale: i64, is_relative: bool) {
        let Counter { start, steps, .. } = &mut self.counters[counter];
        self.frame.for_each_factor(subscript, |index, factor| {
            let change = factor.wrapping_mul(scale);
            let Some(index) = index else { return *start = start.wrapping_add(change) };
            let step = &mut steps
                [self.indices.iter().position(|&other| other == index).expect("an index of the pass")];
            *step = (step.0.wrapping_add(change), step.1.wrapping_add(if is_relative { 0 } else { change }));
        });
    }

    pub fn uniform(&mut self, slot: usize) -> Place {
        let value = self.frame.uniform(slot, 0);
        Place {
            base: Base::shared(value.origin.cast_mut(), value.dtype),
            dtype: value.dtype,
            counter: self.counter(Purpose::Address),
            tested: vec![],
        }
    }

    pub fn place(&mut self, access: &Access, purpose: Purpose) -> Place {
        let (frame, locals) = (self.frame, self.locals);
        let local = locals.iter().find(|local| local.tensor == access.tensor);
        let (base, strides) = match local {
            Some(local) => (Base::local(local.offset, frame.dtype(access.tensor)), &local.strides[..]),
            None => (
                Base::shared(frame.tensor(access.tensor).origin(), frame.dtype(access.tensor)),
                frame.tensor(access.tensor).layout().strides(),
            ),
        };
        let mut place =
            Place { base, dtype: frame.dtype(access.tensor), counter: self.counter(purpose), tested: vec![] };
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            let (size, stride) = (frame.sizes.shapes[access.tensor][axis], strides[axis] as i64);
            let is_relative = local.is_some_and(|local| local.is_relative[axis]);
            if subscript.is_affine() && frame.sizes.fits(subscript, size) {
                self.add(place.counter, subscript, stride, is_relative);
            } else {
                assert!(!is_relative, "a slot covers its axis");
                place.tested.push(TestedAxis {
                    position: self.position(subscript),
                    size: size as i64,
                    stride,
                });
            }
        }
        place
    }

    pub fn position(&mut self, subscript: &Subscript) -> Position {
        let counter = self.counter(Purpose::Position);
        self.add(counter, subscript, 1, false);
        let (mut terms, first_inner) = (Vec::new(), self.counters.len());
        for term in subscript.terms() {
            let computed = match &term.atom {
                Atom::One | Atom::Index(_) => continue,
                Atom::Lookup(access) => Computed::Lookup(self.place(access, Purpose::Indirect)),
                Atom::Quotient(inner, by) => {
                    Computed::Quotient(self.position(inner), self.frame.sizes.int(by))
                }
                Atom::Remainder(inner, by) => {
                    Computed::Remainder(self.position(inner), self.frame.sizes.int(by))
                }
            };
            terms.push((self.frame.sizes.int(&term.factor), computed));
        }
        self.counters[first_inner..].iter_mut().for_each(|counter| counter.purpose = Purpose::Indirect);
        Position { counter, terms }
    }
}

/// The lanes that are being worked on.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// Each counter at the first lane, and its change per lane.
    pub cursor: &'a [i64],
    pub steps: &'a [i64],
    pub len: usize,
    pub scratch: *mut u8,
}

impl Run<'_> {
    fn at(&self, counter: usize, lane: usize) -> i64 {
        self.cursor[counter].wrapping_add(self.steps[counter].wrapping_mul(lane as i64))
    }
}

impl Position {
    pub fn is_uniform(&self, run: Run) -> bool {
        run.steps[self.counter] == 0 && self.terms_are_uniform(run)
    }

    #[inline(always)]
    fn terms_are_uniform(&self, run: Run) -> bool {
        self.terms.is_empty() || self.each_term_is_uniform(run)
    }

    fn each_term_is_uniform(&self, run: Run) -> bool {
        self.terms.iter().all(|(_, computed)| match computed {
            Computed::Lookup(place) => place.is_uniform(run),
            Computed::Quotient(inner, _) | Computed::Remainder(inner, _) => inner.is_uniform(run),
        })
    }

    /// # Safety
    /// The run must lie in the block that its cursor and scratch memory belong to, and `lane` in the run.
    #[inline(always)]
    unsafe fn at(&self, run: Run, lane: usize) -> i64 {
        // SAFETY: the caller's promise.
        if self.terms.is_empty() { run.at(self.counter, lane) } else { unsafe { self.with_terms(run, lane) } }
    }

    unsafe fn with_terms(&self, run: Run, lane: usize) -> i64 {
        self.terms.iter().fold(run.at(self.counter, lane), |sum, (factor, computed)| {
            // SAFETY: the caller's promise; `element` gives only addresses inside the tensor.
            let value = unsafe {
                match computed {
                    Computed::Lookup(place) => place.element(run, lane).map_or(
                        0,
                        |element| with_lane!(place.dtype, T => element.cast::<T>().read().value().to_i64()),
                    ),
                    Computed::Quotient(inner, by) => inner.at(run, lane).div_euclid(*by),
                    Computed::Remainder(inner, by) => inner.at(run, lane).rem_euclid(*by),
                }
            };
            sum.wrapping_add(value.wrapping_mul(*factor))
        })
    }

    /// The first position and the step, if the steps are even and none overflows.
    ///
    /// # Safety
    /// That of [`Self::at`].
    pub unsafe fn ramp(&self, run: Run) -> Option<[i64; 2]> {
        // SAFETY: the caller's promise.
        let (first, step) = (unsafe { self.at(run, 0) }, run.steps[self.counter]);
        step.checked_mul(run.len as i64)?.checked_add(first)?;
        self.terms_are_uniform(run).then_some([first, step])
    }

    /// Writes the position of each lane.
    ///
    /// # Safety
    /// That of [`Self::at`].
    pub unsafe fn fill(&self, run: Run, lanes: &mut [i64]) {
        if self.terms_are_uniform(run) {
            // SAFETY: the caller's promise.
            let (mut next, step) = (unsafe { self.at(run, 0) }, run.steps[self.counter]);
            lanes.iter_mut().for_each(|lane| (*lane, next) = (next, next.wrapping_add(step)));
        } else {
            // SAFETY: the caller's promise.
            lanes.iter_mut().enumerate().for_each(|(n, lane)| *lane = unsafe { self.at(run, n) });
        }
    }
}

impl Place {
    pub fn is_proved(&self) -> bool {
        self.tested.is_empty()
    }

    pub fn is_uniform(&self, run: Run) -> bool {
        run.steps[self.counter] == 0 && self.tested.iter().all(|axis| axis.position.is_uniform(run))
    }

    /// The element at the cursor, for a place that is proved to be in range.
    #[inline(always)]
    pub fn first(&self, cursor: &[i64], scratch: *mut u8) -> *mut u8 {
        self.base.pointer(scratch, cursor[self.counter])
    }

    pub fn is_local(&self) -> bool {
        self.base.shared.is_null()
    }

    /// The element of one lane, unless it is out of range.
    ///
    /// # Safety
    /// That of [`Position::at`].
    unsafe fn element(&self, run: Run, lane: usize) -> Option<*mut u8> {
        let mut offset = run.at(self.counter, lane);
        for axis in &self.tested {
            // SAFETY: the caller's promise.
            let position = unsafe { axis.position.at(run, lane) };
            offset = offset.wrapping_add(
                (0..axis.size).contains(&position).then(|| position.wrapping_mul(axis.stride))?,
            );
        }
        Some(self.base.pointer(run.scratch, offset))
    }

    /// The lanes that are in range, the first one's element and their stride, if they are evenly spaced.
    ///
    /// # Safety
    /// That of [`Position::at`].
    #[inline]
    pub unsafe fn stretch(&self, run: Run) -> Option<(std::ops::Range<usize>, *mut u8, isize)> {
        let (mut from, mut to) = (0, run.len as i64);
        let (mut offset, mut stride) = (run.cursor[self.counter], run.steps[self.counter]);
        for axis in &self.tested {
            if !axis.position.terms_are_uniform(run) {
                return None;
            }
            // SAFETY: the caller's promise.
            let (first, step) = (unsafe { axis.position.at(run, 0) }, run.steps[axis.position.counter]);
            let [enters, leaves] = match step {
                0 => [0, if (0..axis.size).contains(&first) { RUN as i64 } else { 0 }],
                1 => [first.saturating_neg(), axis.size.saturating_sub(first)],
                _ => crossings(first, step, axis.size),
            };
            (from, to) = (from.max(enters), to.min(leaves));
            offset = offset.wrapping_add(first.wrapping_mul(axis.stride));
            stride = stride.wrapping_add(step.wrapping_mul(axis.stride));
        }
        let inside = if from < to { from as usize..to as usize } else { 0..0 };
        let first =
            self.base.pointer(run.scratch, offset.wrapping_add(stride.wrapping_mul(inside.start as i64)));
        Some((inside, first, stride as isize))
    }

    /// Moves the lanes that are in range between the tensor and `lanes`.
    ///
    /// # Safety
    /// That of [`Position::at`]. `transfer` must be for this type, and `lanes` valid for the run.
    pub unsafe fn transfer(&self, run: Run, transfer: Transfer, lanes: *mut u8) {
        let lane = |n: usize| lanes.wrapping_add(n * self.dtype.compute().size());
        // SAFETY: the caller's promise; only elements inside the tensor are touched.
        unsafe {
            match self.stretch(run) {
                Some((inside, _, _)) if inside.is_empty() => {}
                Some((inside, first, stride)) => transfer(first, stride, lane(inside.start), inside.len()),
                None => (0..run.len).for_each(|n| {
                    self.element(run, n).into_iter().for_each(|at| transfer(at, 2, lane(n), 1))
                }),
            }
        }
    }

    /// Reads the run into `lanes`, with zeros where it is out of range.
    ///
    /// # Safety
    /// That of [`Self::transfer`].
    pub unsafe fn gather(&self, run: Run, lanes: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.is_proved() {
                lanes.write_bytes(0, run.len * self.dtype.compute().size());
            }
            self.transfer(run, lane::loader(self.dtype), lanes);
        }
    }
}

/// The lanes at which a position that moves by `step` from `first` enters and leaves `0..size`.
fn crossings(first: i64, step: i64, size: i64) -> [i64; 2] {
    // Mirror a falling position, so that it rises from `distance` past the near end.
    let distance = if step < 0 { i128::from(size) - 1 - i128::from(first) } else { first.into() };
    let pace = i128::from(step).abs();
    [0, size.into()]
        .map(|limit: i128| (limit - distance + pace - 1).div_euclid(pace).clamp(0, RUN as i128) as i64)
}
