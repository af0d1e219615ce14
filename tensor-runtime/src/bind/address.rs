//! Turns subscripts into linear functions of a kernel's indices.
//!
//! An axis that sizes alone do not prove to be in range gets a guard, which the kernel tests at each point. So memory
//! safety never depends on a plan's checks.

use super::frame::Frame;
use crate::{launch::Origin, layout::Strides};
use indicial_ir::{Access, Atom, DType, IndexId, Subscript, TensorId};
use smallvec::SmallVec;

/// Where one block of a local tensor lies in a kernel's own memory.
pub struct LocalMemory {
    pub tensor: TensorId,
    pub offset: usize,
    pub strides: Strides,
    /// For each axis, whether positions count from the block's origin.
    pub is_relative: SmallVec<[bool; 8]>,
}

/// What a form is used for, which decides what a step costs.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Address,
    /// The address of a reduction's result, which is touched only once per result.
    Result,
    Position,
    /// Part of a position that is computed point by point.
    Indirect,
}

/// How a form changes with one index.
#[derive(Clone, Copy, Default)]
pub struct Slope {
    /// Per position inside a block.
    pub within: i64,
    /// Per position of the block's origin. The two differ only for a local.
    pub across: i64,
}

/// A linear function of the indices.
pub struct Form {
    pub purpose: Purpose,
    /// For an element, where it counts from and what.
    pub origin: Option<(Origin, DType)>,
    pub start: i64,
    pub slopes: SmallVec<[Slope; 6]>,
}

impl Form {
    #[inline]
    pub fn step(&self, column: usize) -> i64 {
        self.slopes[column].within
    }
}

/// An access, or a uniform value.
pub struct Element {
    pub dtype: DType,
    /// The form that sums the proved axes.
    pub form: usize,
    pub guards: Vec<Guard>,
}

/// An axis whose position must be tested against its size.
pub struct Guard {
    pub position: Position,
    pub size: i64,
    pub stride: i64,
}

/// A subscript: a form, and the terms that are not linear, each with its factor.
pub struct Position {
    pub form: usize,
    pub terms: Vec<(i64, Computed)>,
}

/// Divisors are positive.
pub enum Computed {
    Lookup(Element),
    Quotient(Position, i64),
    Remainder(Position, i64),
}

/// The forms of one kernel.
pub struct Addressing {
    /// Each has a column in every form.
    pub indices: SmallVec<[IndexId; 8]>,
    pub forms: Vec<Form>,
}

impl Addressing {
    pub fn new(indices: impl IntoIterator<Item = IndexId>) -> Self {
        Self {
            indices: indices.into_iter().collect(),
            forms: Vec::with_capacity(4),
        }
    }

    pub fn column(&self, index: IndexId) -> usize {
        self.indices
            .iter()
            .position(|&known| known == index)
            .expect("an index in scope")
    }

    fn new_form(&mut self, purpose: Purpose) -> usize {
        let slopes = SmallVec::from_elem(Slope::default(), self.indices.len());
        self.forms.push(Form {
            purpose,
            origin: None,
            start: 0,
            slopes,
        });
        self.forms.len() - 1
    }

    /// Adds a multiple of the part of a subscript that is linear in the indices.
    fn add_slopes(
        &mut self,
        frame: &Frame,
        form: usize,
        subscript: &Subscript,
        scale: i64,
        is_relative: bool,
    ) {
        frame.for_each_factor(subscript, |index, factor| {
            let column = self.column(index);
            let Slope { within, across } = &mut self.forms[form].slopes[column];
            let change = factor.wrapping_mul(scale);
            *within = within.wrapping_add(change);
            *across = across.wrapping_add(if is_relative { 0 } else { change });
        });
    }

    pub fn uniform(&mut self, frame: &Frame, slot: usize) -> Element {
        let form = self.new_form(Purpose::Address);
        let dtype = frame.uniform(slot, 0).dtype;
        self.forms[form].origin = Some((Origin::Uniform(slot), dtype));
        Element {
            dtype,
            form,
            guards: vec![],
        }
    }

    /// The tensor must have memory, in the frame or among `locals`.
    pub fn element(
        &mut self,
        frame: &Frame,
        locals: &[LocalMemory],
        access: &Access,
        purpose: Purpose,
    ) -> Element {
        let local = locals.iter().find(|local| local.tensor == access.tensor);
        let (mut origin, strides) = match local {
            Some(local) => (Origin::Local(local.offset as isize), &local.strides[..]),
            None => (
                Origin::Tensor(frame.origin(access.tensor)),
                frame.strides(access.tensor),
            ),
        };
        let mut element = Element {
            dtype: frame.dtype(access.tensor),
            form: self.new_form(purpose),
            guards: vec![],
        };
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            let size = frame.shape(access.tensor)[axis];
            let stride = strides[axis];
            let is_relative = local.is_some_and(|local| local.is_relative[axis]);
            if let Some(moved) = frame.prove(
                subscript,
                size,
                origin,
                stride.wrapping_mul(element.dtype.size() as isize),
            ) {
                origin = moved;
                self.add_slopes(frame, element.form, subscript, stride as i64, is_relative);
            } else {
                assert!(!is_relative, "a slot covers its axis");
                let position = self.position(frame, locals, subscript);
                element.guards.push(Guard {
                    position,
                    size: size as i64,
                    stride: stride as i64,
                });
            }
        }
        self.forms[element.form].origin = Some((origin, element.dtype));
        element
    }

    pub fn position(
        &mut self,
        frame: &Frame,
        locals: &[LocalMemory],
        subscript: &Subscript,
    ) -> Position {
        let form = self.new_form(Purpose::Position);
        self.add_slopes(frame, form, subscript, 1, false);
        let mut terms = Vec::new();
        for term in subscript.terms() {
            let factor = frame.int(&term.factor);
            let divisor = |by| frame.int(by).max(1);
            let computed = match &term.atom {
                Atom::Index(_) => continue,
                Atom::One => {
                    self.forms[form].start = self.forms[form].start.wrapping_add(factor);
                    continue;
                }
                Atom::Lookup(access) => {
                    Computed::Lookup(self.element(frame, locals, access, Purpose::Indirect))
                }
                Atom::Quotient(inner, by) => {
                    Computed::Quotient(self.position(frame, locals, inner), divisor(by))
                }
                Atom::Remainder(inner, by) => {
                    Computed::Remainder(self.position(frame, locals, inner), divisor(by))
                }
            };
            terms.push((factor, computed));
        }
        self.forms[form + 1..]
            .iter_mut()
            .for_each(|inner| inner.purpose = Purpose::Indirect);
        Position { form, terms }
    }
}
