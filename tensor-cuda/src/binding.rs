//! Lays passes over the threads of one kernel, which gives a [`ThreadNest`] and its words.

use crate::{launch::Words, nest::*};
use indicial_ir::{
    Access, IndexId, Subscript, TensorId,
    plan::{Combine, Input, Pass},
    sizes::Dims,
};
use indicial_runtime::{
    Result,
    bind::{self, Addressing, Extent, Frame, Purpose, merge_axes},
    launch::Origin,
};
use smallvec::SmallVec;
use std::borrow::Cow;

/// A kernel with fewer points is not worth a form of its own for vectors or for particular strides.
pub const LEAST_SPECIALISED: usize = 2048;

/// The indices of a kernel, under the names that one of its passes gives them.
pub struct Space {
    pub outer: Dims,
    pub inner: Dims,
    /// Numbers the pieces that the inner indices are cut into.
    pub piece: Option<IndexId>,
}

pub fn reduces(pass: &Pass) -> bool {
    pass.sinks
        .iter()
        .any(|sink| matches!(sink.combine, Combine::Fold(_) | Combine::Scan(_)))
}

fn without(indices: &[IndexId], others: &[IndexId]) -> Dims {
    indices
        .iter()
        .copied()
        .filter(|index| !others.contains(index))
        .collect()
}

impl Space {
    /// The space of passes that run as one kernel.
    pub fn of(passes: &[&Pass]) -> Self {
        let (outer, inner) = match passes {
            [pass] if reduces(pass) => return Self::around_serial(pass),
            [pass] => (pass.indices[..].into(), Dims::new()),
            _ => {
                let lead = passes
                    .iter()
                    .rev()
                    .max_by_key(|pass| pass.indices.len())
                    .expect("a pass");
                (lead.slots[..].into(), without(&lead.indices, &lead.slots))
            }
        };
        Self {
            outer,
            inner,
            piece: None,
        }
    }

    /// The space in which a pass's serial indices are the inner ones.
    pub fn around_serial(pass: &Pass) -> Self {
        Self {
            outer: without(&pass.indices, &pass.serial),
            inner: pass.serial[..].into(),
            piece: None,
        }
    }

    /// A fused pass's own names for the outer and, if it is wide, the inner indices.
    fn names(&self, frame: &Frame, pass: &Pass) -> Option<(Dims, bool)> {
        let inner = without(&pass.indices, &pass.slots);
        let is_wide = !inner.is_empty() || reduces(pass);
        let names: Dims = pass.slots.iter().chain(&inner).copied().collect();
        let common = self
            .outer
            .iter()
            .chain(if is_wide { &self.inner[..] } else { &[] });
        let fits = names
            .iter()
            .map(|&index| frame.size(index))
            .eq(common.map(|&index| frame.size(index)))
            && (!reduces(pass) || inner.len() == pass.serial.len())
            && pass.sinks.iter().all(|sink| sink.combine != Combine::Add);
        fits.then_some((names, is_wide))
    }
}

/// One or more indices that are walked with one stride.
#[derive(Clone, Copy)]
pub struct ThreadAxis {
    pub size: usize,
    /// Where its innermost index is in the binding's list.
    column: usize,
}

pub type Axes = SmallVec<[ThreadAxis; 4]>;

pub fn volume(axes: &[ThreadAxis]) -> usize {
    axes.iter()
        .fold(1usize, |volume, axis| volume.saturating_mul(axis.size))
        .min(i64::MAX as usize)
}

/// Whether a subscript reads one of the tensors, which must then be in memory.
fn looks_up(pass: &Pass, tensors: &[TensorId]) -> bool {
    let read = pass.inputs.iter().flat_map(|input| match input {
        Input::Load(access) => &access.subscripts[..],
        Input::Position(subscript) => std::slice::from_ref(subscript),
        Input::Uniform(_) => &[],
    });
    let written = pass.sinks.iter().flat_map(|sink| &sink.access.subscripts);
    let mut found = false;
    for subscript in read.chain(written) {
        subscript.for_each_lookup(&mut |lookup| found |= tensors.contains(&lookup.tensor));
    }
    found
}

pub struct Binding<'a> {
    pub nest: ThreadNest<'a>,
    pub words: Words,
    addressing: Addressing,
    /// For the form of each address, what its origin is a multiple of.
    alignments: Vec<(usize, usize)>,
    /// The access behind each cell, and whether it is written.
    accesses: SmallVec<[(Cow<'a, Access>, bool); 4]>,
    /// The tensors that subscripts read.
    looked_up: Dims,
}

impl<'a> Binding<'a> {
    /// Allocates what the passes write, except for the tensors in `registers`. Gives `None` if the passes
    /// cannot share threads, which never holds of a single one.
    pub fn new(
        frame: &mut Frame,
        passes: &[&'a Pass],
        space: &Space,
        registers: &[TensorId],
    ) -> Result<Option<Self>> {
        Self::after(Words::default(), frame, passes, space, registers)
    }

    /// One with no passes yet. The words are those of other nests in the same kernel.
    pub fn empty(words: Words, space: &Space) -> Self {
        let indices = space.outer.iter().chain(&space.inner).chain(&space.piece);
        Self {
            nest: ThreadNest::default(),
            words,
            addressing: Addressing::new(indices.copied()),
            alignments: Vec::new(),
            accesses: SmallVec::new(),
            looked_up: Dims::new(),
        }
    }

    /// [`Self::new`] for a kernel that has some words already.
    pub fn after(
        words: Words,
        frame: &mut Frame,
        passes: &[&'a Pass],
        space: &Space,
        registers: &[TensorId],
    ) -> Result<Option<Self>> {
        if passes.iter().any(|pass| looks_up(pass, registers)) {
            return Ok(None);
        }
        let written = passes
            .iter()
            .flat_map(|pass| &pass.sinks)
            .map(|sink| sink.access.tensor);
        written
            .filter(|tensor| !registers.contains(tensor))
            .try_for_each(|tensor| frame.allocate(tensor))?;
        let mut binding = Self::empty(words, space);
        for pass in passes {
            let own = if passes.len() == 1 {
                Some((Dims::new(), reduces(pass)))
            } else {
                space.names(frame, pass)
            };
            let Some((names, is_wide)) = own else {
                return Ok(None);
            };
            binding.add_pass(frame, pass, &names, is_wide, space, registers);
        }
        Ok((passes.len() == 1 || binding.is_private()).then_some(binding))
    }

    /// `names` are the pass's own for the first indices of the space, if those differ.
    pub fn add_pass(
        &mut self,
        frame: &Frame,
        pass: &'a Pass,
        names: &[IndexId],
        is_wide: bool,
        space: &Space,
        registers: &[TensorId],
    ) {
        let common = self.addressing.indices.clone();
        let rename = |index| {
            names
                .iter()
                .position(|&name| name == index)
                .map_or(index, |at| common[at])
        };
        let cell = |this: &mut Self, access: &'a Access, is_written: bool| {
            let access = match common.starts_with(names) {
                true => Cow::Borrowed(access),
                false => Cow::Owned(access.rename(&rename)),
            };
            let known = this.accesses.iter().position(|(known, _)| *known == access);
            let number = known.unwrap_or_else(|| {
                let address =
                    (!registers.contains(&access.tensor)).then(|| this.address(frame, &access));
                let is_wide = is_wide
                    && access
                        .indices()
                        .iter()
                        .any(|index| space.inner.contains(index));
                this.nest.cells.push(Register {
                    dtype: frame.dtype(access.tensor),
                    address,
                    is_wide,
                    is_packed: false,
                });
                this.accesses.push((access, false));
                this.accesses.len() - 1
            });
            this.accesses[number].1 |= is_written;
            number
        };
        let mut body = LaidPass {
            formula: &pass.formula,
            inputs: SmallVec::new(),
            outlets: SmallVec::new(),
            is_wide,
        };
        for input in &pass.inputs {
            body.inputs.push(match input {
                Input::Load(access) => LaidInput::Cell(cell(self, access, false)),
                Input::Position(subscript) => {
                    LaidInput::Position(self.position(frame, &subscript.rename(&rename)))
                }
                Input::Uniform(slot) => {
                    LaidInput::Uniform(self.words.origin(Origin::Uniform(*slot)))
                }
            });
        }
        for sink in &pass.sinks {
            let cell = cell(self, &sink.access, true);
            self.nest.cells[cell].is_wide |= is_wide && !matches!(sink.combine, Combine::Fold(_));
            body.outlets.push(Outlet {
                cell,
                combine: sink.combine,
                source: sink.source,
                carry: None,
            });
        }
        self.nest.bodies.push(body);
    }

    /// Whether each value that is written reaches later passes through its own cell, and so its own thread.
    fn is_private(&self) -> bool {
        let stays_in_cell = |(access, is_written): &(Cow<Access>, bool)| {
            let uses = self
                .accesses
                .iter()
                .filter(|(other, _)| other.tensor == access.tensor)
                .count();
            !is_written
                || (uses == 1 && access.is_affine() && !self.looked_up.contains(&access.tensor))
        };
        let keeps_narrow = |body: &LaidPass| {
            let mut cells = body
                .loads()
                .chain(body.outlets.iter().map(|outlet| outlet.cell));
            body.is_wide || cells.all(|cell| !self.nest.cells[cell].is_wide)
        };
        self.accesses.iter().all(stays_in_cell) && self.nest.bodies.iter().all(keeps_narrow)
    }

    /// The tensors of the cells that are wide.
    pub fn wide_tensors(&self) -> impl Iterator<Item = TensorId> {
        self.nest
            .cells
            .iter()
            .zip(&self.accesses)
            .filter(|(cell, _)| cell.is_wide)
            .map(|(_, it)| it.0.tensor)
    }

    pub fn cell_of(&self, tensor: TensorId) -> Option<usize> {
        self.accesses.iter().position(|it| it.0.tensor == tensor)
    }

    pub fn word(&mut self, value: u64) -> Word {
        self.words.number(value)
    }

    /// A form's factor for the index of a column.
    fn step(&self, form: usize, column: usize) -> i64 {
        self.addressing.forms[form].step(column)
    }

    pub fn address(&mut self, frame: &Frame, access: &Access) -> LaidAddress {
        let element = self
            .addressing
            .element(frame, &[], access, Purpose::Address);
        access
            .subscripts
            .iter()
            .for_each(|it| it.for_each_lookup(&mut |lookup| self.looked_up.push(lookup.tensor)));
        self.words_of_element(frame, &element)
    }

    fn position(&mut self, frame: &Frame, subscript: &Subscript) -> LaidPosition {
        let position = self.addressing.position(frame, &[], subscript);
        subscript.for_each_lookup(&mut |lookup| self.looked_up.push(lookup.tensor));
        self.words_of_position(frame, &position)
    }

    fn words_of_element(
        &mut self,
        frame: &Frame,
        &bind::Element {
            dtype,
            form,
            ref guards,
        }: &bind::Element,
    ) -> LaidAddress {
        let Some((origin @ Origin::Tensor(address), _)) = self.addressing.forms[form].origin else {
            unreachable!("an access is to a tensor");
        };
        self.alignments.push((form, frame.alignment_of(address)));
        let guard = |bind::Guard {
                         position,
                         size,
                         stride,
                     }: &bind::Guard| LaidGuard {
            position: self.words_of_position(frame, position),
            size: self.word(*size as u64),
            stride: self.word(*stride as u64),
        };
        let guards = guards.iter().map(guard).collect();
        LaidAddress {
            dtype,
            origin: self.words.origin(origin),
            blocks: dtype.quantization().map(|_| self.words.buffer(address)),
            form,
            guards,
        }
    }

    fn words_of_position(
        &mut self,
        frame: &Frame,
        &bind::Position { form, ref terms }: &bind::Position,
    ) -> LaidPosition {
        let term = |(factor, computed): &(i64, bind::Computed)| {
            let computed = match computed {
                bind::Computed::Lookup(element) => {
                    LaidTerm::Lookup(self.words_of_element(frame, element))
                }
                bind::Computed::Quotient(inner, by) => {
                    LaidTerm::Quotient(self.words_of_position(frame, inner), self.word(*by as u64))
                }
                bind::Computed::Remainder(inner, by) => {
                    LaidTerm::Remainder(self.words_of_position(frame, inner), self.word(*by as u64))
                }
            };
            (self.word(*factor as u64), computed)
        };
        let terms = terms.iter().map(term).collect();
        LaidPosition {
            start: self.word(self.addressing.forms[form].start as u64),
            form,
            terms,
        }
    }

    /// About how many elements apart a cell's neighbours along a column lie.
    fn distance(&self, cell: usize, column: usize) -> u64 {
        let Some(address) = &self.nest.cells[cell].address else {
            return 0;
        };
        address.guards.iter().fold(
            self.step(address.form, column).unsigned_abs(),
            |distance, guard| {
                let steps = self.step(guard.position.form, column).unsigned_abs();
                let steps = steps.max(self.terms_vary(&guard.position, column).into());
                distance.saturating_add(
                    steps.saturating_mul((self.words.value(guard.stride) as i64).unsigned_abs()),
                )
            },
        )
    }

    /// How far apart the cells lie along an axis, in all. Threads should run along the least.
    pub fn spread(&self, cells: &[usize], axis: ThreadAxis) -> u64 {
        let total = cells.iter().fold(0u64, |total, &cell| {
            total.saturating_add(self.distance(cell, axis.column))
        });
        if total == 0 { u64::MAX } else { total }
    }

    fn varies(&self, position: &LaidPosition, column: usize) -> bool {
        self.step(position.form, column) != 0 || self.terms_vary(position, column)
    }

    fn terms_vary(&self, position: &LaidPosition, column: usize) -> bool {
        position.terms.iter().any(|(_, term)| match term {
            LaidTerm::Lookup(address) => {
                self.step(address.form, column) != 0
                    || address
                        .guards
                        .iter()
                        .any(|guard| self.varies(&guard.position, column))
            }
            LaidTerm::Quotient(inner, _) | LaidTerm::Remainder(inner, _) => {
                self.varies(inner, column)
            }
        })
    }

    /// The indices as few axes as all strides allow, in the order in which they lie in the `leading` cells.
    pub fn axes(&self, frame: &Frame, indices: &[IndexId], leading: &[usize]) -> Axes {
        let extent = |&index: &IndexId| Extent {
            column: self.addressing.column(index),
            len: frame.size(index),
            is_cut: false,
            is_serial: false,
        };
        let merged = merge_axes(
            &self.addressing.forms,
            &indices.iter().map(extent).collect::<SmallVec<[_; 8]>>(),
        );
        let mut axes: Axes = merged
            .iter()
            .map(|axis| ThreadAxis {
                size: axis.len,
                column: axis.columns[0],
            })
            .collect();
        axes.sort_by_key(|&axis| self.spread(leading, axis));
        axes
    }

    pub fn axis(&self, frame: &Frame, index: IndexId) -> ThreadAxis {
        ThreadAxis {
            size: frame.size(index),
            column: self.addressing.column(index),
        }
    }

    /// The indices, innermost first, as few axes as all strides allow in that order.
    pub fn axes_in_order(&self, frame: &Frame, indices: &[IndexId]) -> Axes {
        let mut axes = Axes::new();
        for axis in indices
            .iter()
            .map(|&it| self.axis(frame, it))
            .filter(|it| it.size != 1)
        {
            let continues = |inner: &&mut ThreadAxis| {
                (self.addressing.forms.iter()).all(|form| {
                    form.step(inner.column).checked_mul(inner.size as i64)
                        == Some(form.step(axis.column))
                })
            };
            match axes.last_mut().filter(continues) {
                Some(inner) => inner.size *= axis.size,
                None => axes.push(axis),
            }
        }
        axes
    }

    /// Whether neighbours along the axis are adjacent in memory, and inside or outside the tensor together.
    pub fn is_adjacent(&self, cell: usize, axis: ThreadAxis) -> bool {
        self.nest.cells[cell]
            .address
            .as_ref()
            .is_some_and(|address| {
                self.step(address.form, axis.column) == 1
                    && address
                        .guards
                        .iter()
                        .all(|guard| !self.varies(&guard.position, axis.column))
            })
    }

    /// Whether every vector of `lanes` elements along `axis` can move as one, wherever the `others` stand.
    pub fn is_packed(
        &self,
        cell: usize,
        axis: ThreadAxis,
        lanes: usize,
        others: &[&[ThreadAxis]],
    ) -> bool {
        let Some(address) = &self.nest.cells[cell].address else {
            return false;
        };
        let others = others
            .iter()
            .copied()
            .flatten()
            .filter(|other| other.column != axis.column);
        let strides = others.map(|other| self.step(address.form, other.column) as u64);
        let mut strides = strides.chain(
            address
                .guards
                .iter()
                .map(|guard| self.words.value(guard.stride)),
        );
        self.is_adjacent(cell, axis)
            && address.blocks.is_none()
            && self.alignments.iter().any(|&(form, bytes)| {
                form == address.form && bytes >= (lanes * address.dtype.size()).min(16)
            })
            && strides.all(|stride| stride.is_multiple_of(lanes as u64))
    }

    /// Settles the axes. `vector` names the group whose first axis has lanes, and their number.
    pub fn arrange(&mut self, groups: &[&[ThreadAxis]], vector: Option<(usize, usize)>) {
        for (number, axes) in groups.iter().enumerate() {
            let (first, mut axes) = (self.nest.sizes.len(), Axes::from_slice(axes));
            if let Some((_, lanes)) = vector.filter(|&(group, _)| group == number) {
                for cell in 0..self.nest.cells.len() {
                    self.nest.cells[cell].is_packed = self.is_packed(cell, axes[0], lanes, groups);
                }
                axes[0].size /= lanes;
                self.nest.vector = Some((first, lanes));
            }
            let has_reciprocals = axes.len() > 1 && volume(&axes) <= u32::MAX as usize;
            for size in axes.iter().map(|axis| axis.size as u64) {
                let size = (
                    self.word(size),
                    has_reciprocals.then(|| self.word(u64::MAX / size.max(1))),
                );
                self.nest.sizes.push(size);
            }
            let len = self.word(volume(&axes) as u64);
            self.nest.groups.push(Group {
                axes: first..self.nest.sizes.len(),
                len,
            });
        }
        // Small work is bound by its launch, so it shares one kernel among all strides. Only a map has every
        // axis in scope at every access.
        let points = groups
            .iter()
            .fold(1usize, |points, axes| points.saturating_mul(volume(axes)));
        let (is_small, is_map) = (
            points < LEAST_SPECIALISED,
            self.nest.bodies.iter().all(|body| !body.is_wide),
        );
        for form in std::mem::take(&mut self.addressing.forms) {
            let strides =
                groups
                    .iter()
                    .copied()
                    .flatten()
                    .map(|axis| match form.step(axis.column) {
                        0 if !(is_small && is_map) => Stride::Zero,
                        1 if !is_small => Stride::One,
                        stride => Stride::Any(self.word(stride as u64)),
                    });
            let strides = strides.collect();
            self.nest.forms.push(strides);
        }
    }
}
