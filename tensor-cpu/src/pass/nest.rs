//! A pass bound to its tensors, with its loops chosen.

use super::{
    flat::Flat,
    job::{Job, allocate_outputs},
    line::Lists,
    loops::{LoopAxis, Loops, Needs, Order},
    routine::{REGISTER_BYTES, Routine},
    span::{Operand, Pattern, Span},
    straight::Route,
};
use crate::{
    blocks::Blocks,
    simd::{
        FOLD_STATE_BYTES, Folder, RUN,
        sheet::{self, Move, Mover},
    },
};
use indicial_ir::{
    DType, IndexId, TensorId,
    plan::{Carry, Combine, Input, Source},
    sizes::Dims,
};
use indicial_runtime::{
    Result,
    bind::{Addressing, Element, Extent, Form, Frame, LocalMemory, Position, Purpose},
    launch::Origin,
};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

/// The lanes of a block whose operands disagree about which axis is contiguous.
const TILE_WIDTH: usize = 64;
/// With fewer points, making patterns would take longer than they save in many calls.
const LEAST_FOR_PATTERNS: usize = 4096;

pub struct Nest {
    pub(super) routine: Arc<Routine>,
    pub(super) indices: Dims,
    /// Those of the whole pass.
    pub(super) extents: SmallVec<[Extent; 6]>,
    pub(super) forms: Vec<Form>,
    pub(super) inputs: Vec<BoundInput>,
    pub(super) sinks: Vec<BoundSink>,
    /// Whether the formula writes straight over one of its inputs.
    pub(super) is_in_place: bool,
    pub(super) order: Order,
    /// The rest is set by [`Self::arrange`].
    pub(super) axes: SmallVec<[LoopAxis; 4]>,
    /// Whether a run spans some positions of the second axis too.
    pub(super) has_rows: bool,
    /// The most lanes in a run.
    pub(super) run: usize,
    pub(super) route: Option<Route>,
    /// It is made on first use, as prefetches add forms.
    pub(super) flat: OnceLock<Option<Flat>>,
    /// Whether all that it does is to load adjacent elements of its result.
    pub(super) is_copy: bool,
    /// Whether all its positions are [tables](Spacing::Tabled).
    pub(super) has_fixed_positions: bool,
    /// For each axis of a block, its position in the pass's indices.
    pub(super) slots: Dims,
    /// What to prefetch during each run: a form, and how many elements ahead of it. The two may be the same.
    pub(super) streams: Option<[(usize, i64); 2]>,
}

pub(super) struct BoundInput {
    pub(super) source: Feed,
    /// Whether a sink takes it as it is, and so needs every lane even if they are all the same.
    pub(super) is_sunk: bool,
    pub(super) spacing: Spacing,
    pub(super) loader: Mover,
    /// If it reads what the pass has written so many steps before. Only that many are then loaded.
    pub(super) lag: Option<usize>,
}

/// The commonest inputs are recognised once, so that each run finds them in a few instructions.
pub(super) enum Spacing {
    Any,
    /// The lanes of a row lie next to each other, in the compute type.
    Adjacent,
    /// Every lane is the same, in the compute type.
    Single,
    /// A position that the formula takes as a ramp.
    Ramp,
    Patterned(Pattern),
    /// A position that has these lanes in every run.
    Tabled(Box<[i64]>),
}

pub(super) enum Feed {
    Element(Element),
    Position(Position),
}

pub(super) struct BoundSink {
    pub(super) element: Element,
    pub(super) combine: Combine,
    pub(super) source: Source,
    pub(super) writer: Mover,
    pub(super) pattern: Option<Pattern>,
    /// The steps of a fold or a scan, and the number of its state.
    pub(super) folder: Option<(Folder, usize)>,
    /// Whether the pass reads the tensor too.
    pub(super) is_read: bool,
    /// Whether the formula may write straight to the tensor.
    pub(super) may_be_direct: bool,
    /// The distance between the partial results of a cut reduction.
    pub(super) piece_bytes: usize,
}

/// How a pass would order its loops if nothing were cut.
pub struct LoopOrder {
    /// Innermost first.
    pub indices: Dims,
    /// How many lanes a block should have, if they are better kept short.
    pub tile_width: Option<usize>,
}

/// Prepares the passes of a kernel to run on `blocks` of its slots.
pub fn bind_all(
    frame: &mut Frame,
    jobs: &[Job],
    locals: &[LocalMemory],
    blocks: &Blocks,
) -> Result<Vec<Nest>> {
    let bind = |&job: &Job| {
        allocate_outputs(frame, job, locals)?;
        let mut nest = Nest::bind(frame, job, locals);
        nest.arrange(&job.pass.slots, blocks);
        Ok(nest)
    };
    jobs.iter().map(bind).collect()
}

/// How the lanes go to a tensor, unless they are folded on the way.
fn movement(combine: Combine) -> Option<Move> {
    match combine {
        Combine::Store => Some(Move::Store),
        Combine::Add => Some(Move::Add),
        Combine::Fold(_) | Combine::Scan(_) => None,
    }
}

impl BoundInput {
    fn operand(&self) -> Operand<'_> {
        match &self.source {
            Feed::Element(element) => {
                Operand::Element(element, self.lag.is_none().then_some(Move::Load))
            }
            Feed::Position(position) => Operand::Position(position),
        }
    }
}

impl BoundSink {
    fn operand(&self) -> Operand<'_> {
        Operand::Element(&self.element, movement(self.combine))
    }
}

impl Nest {
    /// Every tensor of the pass must have memory, in the frame or among `locals`.
    pub fn bind(frame: &Frame, Job { pass, routine }: Job, locals: &[LocalMemory]) -> Self {
        let mut addressing = Addressing::new(pass.indices.iter().copied());
        let isa = routine.settings.isa;
        let stored = |input: &Input| match input {
            Input::Load(access) => frame.dtype(access.tensor),
            Input::Uniform(slot) => frame.uniform(*slot, 0).dtype,
            Input::Position(_) => DType::I64,
        };
        let input = |(number, input): (usize, &Input)| BoundInput {
            loader: sheet::mover(Move::Load, stored(input), isa),
            source: match input {
                Input::Load(access) => {
                    Feed::Element(addressing.element(frame, locals, access, Purpose::Address))
                }
                Input::Uniform(slot) => Feed::Element(addressing.uniform(frame, *slot)),
                Input::Position(subscript) => {
                    Feed::Position(addressing.position(frame, locals, subscript))
                }
            },
            is_sunk: pass
                .sinks
                .iter()
                .any(|sink| sink.source == Source::Input(number)),
            spacing: Spacing::Any,
            lag: None,
        };
        let inputs = pass.inputs.iter().enumerate().map(input).collect();

        let mut sinks = Vec::<BoundSink>::with_capacity(pass.sinks.len());
        for sink in &pass.sinks {
            let (fold, purpose) = match sink.combine {
                Combine::Fold(fold) => (Some(fold), Purpose::Result),
                Combine::Scan(fold) => (Some(fold), Purpose::Address),
                Combine::Store | Combine::Add => (None, Purpose::Address),
            };
            let element = addressing.element(frame, locals, &sink.access, purpose);
            let states = sinks.iter().filter(|sink| sink.folder.is_some()).count();
            let folder = fold.map(|fold| {
                let mut folder = Folder::new(fold, element.dtype, isa);
                if sink.combine == Combine::Scan(fold) {
                    folder.start = folder.start_scan;
                }
                (folder, states)
            });
            let is_read = pass.loads().any(|it| it.tensor == sink.access.tensor);
            let may_be_direct = matches!(
                (sink.combine, sink.source),
                (Combine::Store, Source::Output(_))
            ) && element.guards.is_empty()
                && element.dtype == element.dtype.compute()
                && (!is_read || routine.runs_in_place());
            let (combine, source) = (sink.combine, sink.source);
            sinks.push(BoundSink {
                writer: sheet::mover(movement(combine).unwrap_or(Move::Store), element.dtype, isa),
                pattern: None,
                element,
                combine,
                source,
                folder,
                is_read,
                may_be_direct,
                piece_bytes: 0,
            });
        }
        let extent = |(column, index): (usize, &IndexId)| Extent {
            column,
            len: frame.size(*index),
            is_cut: false,
            is_serial: pass.serial.contains(index),
        };
        let Addressing { indices, forms } = addressing;
        Self {
            routine: routine.clone(),
            extents: indices.iter().enumerate().map(extent).collect(),
            indices,
            forms,
            inputs,
            is_in_place: sinks.iter().any(|sink| sink.is_read && sink.may_be_direct),
            sinks,
            order: Order::Any,
            axes: SmallVec::new(),
            has_rows: false,
            run: RUN,
            route: None,
            flat: OnceLock::new(),
            is_copy: false,
            has_fixed_positions: false,
            slots: Dims::new(),
            streams: None,
        }
    }

    /// Keeps the vectors from running along a serial index.
    pub fn keep_steps_in_order(&mut self) {
        self.order = Order::AcrossSteps;
    }

    /// Lets a run span it, for a routine that goes [step by step](Routine::stepping).
    pub fn run_along_steps(&mut self, carries: &[Carry]) {
        self.order = match self.routine.is_compiled() {
            true => Order::StepByRow,
            false => Order::AlongSteps,
        };
        carries
            .iter()
            .for_each(|it| self.inputs[it.input].lag = Some(it.lag));
    }

    fn needs<'a>(&'a self, extents: &'a [Extent]) -> Needs<'a> {
        let inputs = self.inputs.iter().map(BoundInput::operand);
        let points = self
            .extents
            .iter()
            .fold(1usize, |all, it| all.saturating_mul(it.len));
        let settings = self.routine.settings;
        Needs {
            forms: &self.forms,
            extents,
            operands: inputs
                .chain(self.sinks.iter().map(BoundSink::operand))
                .collect(),
            result: self.sinks[0].element.form,
            folds: self
                .sinks
                .iter()
                .find(|it| it.folder.is_some())
                .map(|it| it.element.dtype),
            overhead: self.routine.overhead(),
            order: self.order,
            isa: (points >= settings.scaled(LEAST_FOR_PATTERNS)).then_some(settings.isa),
            splits_rows: self.is_in_place,
        }
    }

    pub fn preferred_order(&self) -> LoopOrder {
        let Loops { axes, .. } = self.needs(&self.extents).loops();
        let columns = axes.iter().flat_map(|axis| &axis.columns);
        LoopOrder {
            indices: columns.map(|&column| self.indices[column]).collect(),
            tile_width: (axes.len() > 1 && axes[0].is_scattered()).then_some(TILE_WIDTH),
        }
    }

    /// Chooses the loops for `blocks`, whose axes are the indices `slots`.
    pub fn arrange(&mut self, slots: &[IndexId], blocks: &Blocks) {
        let column = |slot| {
            self.indices
                .iter()
                .position(|index| index == slot)
                .expect("a slot is an index")
        };
        self.slots = slots.iter().map(column).collect();
        let mut extents = self.extents.clone();
        for (axis, &column) in self.slots.iter().enumerate() {
            assert_eq!(
                blocks.sizes[axis], extents[column].len,
                "the passes of a kernel agree on its slots"
            );
            extents[column].len = blocks.extents[axis].min(blocks.sizes[axis]);
            extents[column].is_cut = blocks.pieces(axis) > 1;
        }
        let needs = self.needs(&extents);
        let Loops { axes, has_rows } = needs.loops();
        let span = needs.span(&axes[0], has_rows.then(|| &axes[1]));
        let run = self.longest_run(span);
        let spacings = Vec::from_iter((0..self.inputs.len()).map(|it| self.spacing(it, span, run)));
        let pattern = |sink: &BoundSink| span.pattern(&sink.element, movement(sink.combine), run);
        let patterns = Vec::from_iter(self.sinks.iter().map(pattern));
        drop(needs);
        for (input, spacing) in self.inputs.iter_mut().zip(spacings) {
            input.spacing = spacing;
        }
        for (sink, pattern) in self.sinks.iter_mut().zip(patterns) {
            sink.may_be_direct &= pattern.is_none() && axes[0].steps[sink.element.form] == 1;
            sink.pattern = pattern;
        }
        (self.axes, self.has_rows, self.run) = (axes, has_rows, run);
        self.route = Route::of(self).filter(|_| self.order == Order::Any);
        let mut positions = self
            .inputs
            .iter()
            .filter(|it| matches!(it.source, Feed::Position(_)));
        self.has_fixed_positions = positions.all(|it| matches!(it.spacing, Spacing::Tabled(_)));
        self.is_copy = match (&self.inputs[..], &self.sinks[..]) {
            (
                [
                    BoundInput {
                        source: Feed::Element(from),
                        ..
                    },
                ],
                [sink @ BoundSink { element: to, .. }],
            ) => {
                (sink.combine, sink.source, self.order)
                    == (Combine::Store, Source::Input(0), Order::Any)
                    && [from.dtype, to.dtype] == [to.dtype.compute(); 2]
                    && !sink.is_read
                    && sink.pattern.is_none()
                    && to.guards.is_empty()
                    && self.axes[0].steps[to.form] == 1
            }
            _ => false,
        };
    }

    /// A map of narrow types takes more lanes at a time, unless it needs lists of positions.
    fn longest_run(&self, span: Span) -> usize {
        let needs_no_list = |operand| match operand {
            Operand::Element(element, _) => element
                .guards
                .iter()
                .all(|it| span.is_steady(Operand::Position(&it.position))),
            Operand::Position(_) => span.is_steady(operand),
        };
        let is_plain_map = self.order == Order::Any
            && self.inputs.iter().all(|it| needs_no_list(it.operand()))
            && self
                .sinks
                .iter()
                .all(|it| it.folder.is_none() && needs_no_list(it.operand()));
        let varies = |input: usize| {
            !span.is_steady(self.inputs[input].operand()) || self.inputs[input].is_sunk
        };
        match is_plain_map {
            true => RUN * (size_of::<f32>() / self.routine.widest_lane(varies)).max(1),
            false => RUN,
        }
    }

    fn spacing(&self, number: usize, span: Span, run: usize) -> Spacing {
        let input = &self.inputs[number];
        match input.operand() {
            _ if input.lag.is_some() => Spacing::Any,
            Operand::Position(position) if let Some(table) = span.table(position) => {
                Spacing::Tabled(table)
            }
            Operand::Position(_) if self.routine.takes_ramp(number) && !input.is_sunk => {
                Spacing::Ramp
            }
            Operand::Element(element, how)
                if let Some(pattern) = span.pattern(element, how, run) =>
            {
                Spacing::Patterned(pattern)
            }
            operand @ Operand::Element(element, _) if element.guards.is_empty() => {
                let dtype = element.dtype;
                match span.lanes.steps[element.form] {
                    0 if span.is_steady(operand) && dtype == dtype.compute() && !input.is_sunk => {
                        Spacing::Single
                    }
                    1 if dtype == dtype.compute() => Spacing::Adjacent,
                    _ => Spacing::Any,
                }
            }
            _ => Spacing::Any,
        }
    }

    /// Sends a fold to `partials`, which has the result's axes after a first one for the pieces.
    pub fn redirect(&mut self, frame: &Frame, sink: usize, partials: TensorId) {
        let sink = &mut self.sinks[sink];
        let dtype = frame.dtype(partials);
        self.forms[sink.element.form].origin =
            Some((Origin::Tensor(frame.origin(partials)), dtype));
        sink.piece_bytes = frame.strides(partials)[0] as usize * dtype.size();
    }

    pub(super) fn registers(&self) -> usize {
        self.inputs.len() + self.routine.outputs() + self.routine.registers()
    }

    /// The first is also where results wait that must be stored row by row.
    pub(super) fn lists(&self) -> usize {
        let inputs = self.inputs.iter().map(|input| match &input.source {
            Feed::Element(element) => Lists::for_element(element),
            Feed::Position(position) => Lists::for_position(position),
        });
        let sinks = self
            .sinks
            .iter()
            .map(|sink| Lists::for_element(&sink.element));
        inputs.chain(sinks).fold(1, usize::max)
    }

    pub fn scratch_bytes(&self) -> usize {
        self.registers() * REGISTER_BYTES
            + self.lists() * Lists::BYTES
            + self
                .sinks
                .iter()
                .filter(|sink| sink.folder.is_some())
                .count()
                * FOLD_STATE_BYTES
    }
}
