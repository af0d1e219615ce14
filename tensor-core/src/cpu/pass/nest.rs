//! A pass bound to its tensors, with its loops chosen.

use super::{
    Job, LEAST_POINTS,
    address::{Base, Binder, Counter, LocalMemory, Place, Position, Purpose},
    loops::{self, Axis, Extent},
    routine::REGISTER_BYTES,
};
use crate::execute::Frame;
use crate::{
    DType,
    cpu::{
        blocks::Blocks,
        simd::{FOLD_STATE_BYTES, Folder},
    },
    raw::RawTensor,
};
use indicial_ir::{
    IndexId,
    plan::{Combine, Fold, Input, Source},
    sizes::Dims,
};
use smallvec::SmallVec;

/// The lanes of a block whose operands disagree about which axis is contiguous.
const TILE_WIDTH: usize = 64;

pub struct Nest<'a> {
    pub(super) job: Job<'a>,
    pub(super) counters: Vec<Counter>,
    pub(super) inputs: Vec<Operand>,
    pub(super) sinks: Vec<BoundSink>,
    /// Whether the formula writes straight over one of its inputs.
    pub(super) is_in_place: bool,
    /// The rest is set by [`Self::arrange`].
    pub(super) axes: SmallVec<[Axis; 4]>,
    pub(super) sizes: Dims,
    /// For each axis of a block, its position in the pass's indices.
    pub(super) slots: Dims,
    /// The two tensors that are most worth prefetching, which may be the same one.
    pub(super) streams: Option<[(Base, usize); 2]>,
}

// SAFETY: a nest only describes memory; `run` states who may touch it.
unsafe impl Sync for Nest<'_> {}

pub(super) struct Operand {
    pub(super) source: Reader,
    /// Whether a sink takes it as it is, and so needs every lane even if they are all the same.
    pub(super) is_sunk: bool,
    pub(super) shortcut: Shortcut,
}

/// The commonest operands are recognised once, so that each run finds them in a few instructions.
#[derive(Clone, Copy)]
pub(super) enum Shortcut {
    None,
    /// The lanes lie next to each other, in the compute type.
    Adjacent,
    /// Every lane is the same `f32`.
    Single,
    /// A position that the formula takes as a ramp.
    Ramp,
}

pub(super) enum Reader {
    Place(Place),
    Position(Position),
}

pub(super) struct BoundSink {
    pub(super) place: Place,
    pub(super) combine: Combine,
    pub(super) source: Source,
    /// The steps of a fold or a scan, and the number of its state.
    pub(super) folder: Option<(Folder, usize)>,
    /// Whether the formula may write straight to the tensor.
    pub(super) may_be_direct: bool,
    /// The distance between the partial results of a cut reduction.
    pub(super) piece_bytes: usize,
}

/// How a pass would order its loops if nothing were cut.
pub struct Order {
    /// Innermost first.
    pub indices: Dims,
    /// How many lanes a block should have, if they are better kept short.
    pub tile_width: Option<usize>,
}

impl<'a> Nest<'a> {
    /// Every tensor of the pass must have memory, in the frame or among `locals`.
    pub fn bind(frame: &Frame, job: Job<'a>, locals: &[LocalMemory]) -> Self {
        let pass = job.pass;
        let counters = Vec::with_capacity(pass.inputs.len() + pass.sinks.len());
        let mut binder = Binder { frame, indices: &pass.indices, locals, counters };
        let operand = |(number, input): (usize, &Input)| Operand {
            source: match input {
                Input::Load(access) => Reader::Place(binder.place(access, Purpose::Address)),
                Input::Uniform(slot) => Reader::Place(binder.uniform(*slot)),
                Input::Position(subscript) => Reader::Position(binder.position(subscript)),
            },
            is_sunk: pass.sinks.iter().any(|sink| sink.source == Source::Input(number)),
            shortcut: Shortcut::None,
        };
        let inputs = pass.inputs.iter().enumerate().map(operand).collect();

        let (mut sinks, mut is_in_place) = (Vec::<BoundSink>::with_capacity(pass.sinks.len()), false);
        for sink in &pass.sinks {
            let purpose =
                if let Combine::Fold(_) = sink.combine { Purpose::Result } else { Purpose::Address };
            let place = binder.place(&sink.access, purpose);
            let fold = match sink.combine {
                Combine::Fold(fold) => Some(fold),
                Combine::Scan => Some(Fold::Sum),
                Combine::Store | Combine::Add => None,
            };
            let states = sinks.iter().filter(|sink| sink.folder.is_some()).count();
            let folder = fold.map(|fold| (Folder::new(fold, place.dtype, frame.isa), states));
            let is_read = pass
                .inputs
                .iter()
                .any(|input| matches!(input, Input::Load(read) if read.tensor == sink.access.tensor));
            let may_be_direct = matches!((sink.combine, sink.source), (Combine::Store, Source::Output(_)))
                && place.is_proved()
                && place.dtype == place.dtype.compute()
                && (!is_read || job.routine.runs_in_place());
            is_in_place |= is_read && may_be_direct;
            sinks.push(BoundSink {
                place,
                combine: sink.combine,
                source: sink.source,
                folder,
                may_be_direct,
                piece_bytes: 0,
            });
        }
        let sizes = pass.indices.iter().map(|&index| frame.size(index)).collect();
        Self {
            job,
            counters: binder.counters,
            inputs,
            sinks,
            is_in_place,
            axes: SmallVec::new(),
            sizes,
            slots: Dims::new(),
            streams: None,
        }
    }

    fn whole_extents(&self) -> SmallVec<[Extent; 8]> {
        let extent =
            |(index, &len)| Extent { len, is_cut: false, is_serial: self.job.pass.serial.contains(index) };
        self.job.pass.indices.iter().zip(&self.sizes).map(extent).collect()
    }

    pub fn preferred_order(&self) -> Order {
        let axes = loops::arrange(&self.counters, &self.whole_extents());
        let members = axes.iter().flat_map(|axis| &axis.members);
        Order {
            indices: members.map(|&member| self.job.pass.indices[member]).collect(),
            tile_width: (axes.len() > 1 && axes[0].is_scattered(&self.counters)).then_some(TILE_WIDTH),
        }
    }

    /// Chooses the loops for `blocks`, whose axes are the indices `slots`.
    pub fn arrange(&mut self, slots: &[IndexId], blocks: &Blocks) {
        let (indices, mut extents) = (&self.job.pass.indices, self.whole_extents());
        self.slots = slots
            .iter()
            .map(|slot| indices.iter().position(|index| index == slot).expect("a slot is an index"))
            .collect();
        for (axis, &index) in self.slots.iter().enumerate() {
            assert_eq!(blocks.sizes[axis], self.sizes[index], "the passes of a kernel agree on its slots");
            extents[index].len = blocks.extents[axis].min(blocks.sizes[axis]);
            extents[index].is_cut = blocks.pieces(axis) > 1;
        }
        self.axes = loops::arrange(&self.counters, &extents);

        let steps = &self.axes[0].steps;
        for (number, Operand { source, is_sunk, shortcut }) in self.inputs.iter_mut().enumerate() {
            *shortcut = match source {
                Reader::Position(_) if self.job.routine.takes_ramp(number) && !*is_sunk => Shortcut::Ramp,
                Reader::Place(place) if place.is_proved() => match steps[place.counter] {
                    0 if place.dtype == DType::F32 && !*is_sunk => Shortcut::Single,
                    1 if place.dtype == place.dtype.compute() => Shortcut::Adjacent,
                    _ => Shortcut::None,
                },
                _ => Shortcut::None,
            };
        }
        self.sinks.iter_mut().for_each(|sink| sink.may_be_direct &= steps[sink.place.counter] == 1);
        self.streams = self.find_streams();
    }

    fn find_streams(&self) -> Option<[(Base, usize); 2]> {
        // A broadcast operand spans fewer points than the pass.
        let span = |place: &Place| {
            let moves =
                self.counters[place.counter].steps.iter().zip(&self.sizes).filter(|(step, _)| step.1 != 0);
            moves.fold(1usize, |span, (_, &size)| span.saturating_mul(size))
        };
        let stream = |place: &Place| {
            let suits = !place.is_local()
                && place.dtype == DType::F32
                && self.axes[0].steps[place.counter] == 1
                && span(place) >= LEAST_POINTS;
            suits.then_some((place.base, place.counter))
        };
        let inputs = self.inputs.iter().filter_map(|operand| match &operand.source {
            Reader::Place(place) => stream(place),
            Reader::Position(_) => None,
        });
        let mut outputs = self.sinks.iter().filter(|sink| sink.may_be_direct && !self.is_in_place);
        let mut streams = outputs.find_map(|sink| stream(&sink.place)).into_iter().chain(inputs);
        let first = streams.next()?;
        Some([first, streams.next().unwrap_or(first)])
    }

    /// For a driver that knows better what to prefetch.
    pub fn stop_forecasting(&mut self) {
        self.streams = None;
    }

    /// Sends a fold to `partials`, which has the result's axes after a first one for the pieces.
    pub fn redirect(&mut self, sink: usize, partials: &RawTensor) {
        self.sinks[sink].place.base = Base::shared(partials.origin(), partials.dtype());
        self.sinks[sink].piece_bytes = partials.layout().strides()[0] as usize * partials.dtype().size();
    }

    pub(super) fn registers(&self) -> usize {
        self.inputs.len() + self.job.pass.formula.outputs.len() + self.job.routine.registers()
    }

    pub fn scratch_bytes(&self) -> usize {
        self.registers() * REGISTER_BYTES
            + self.sinks.iter().filter(|sink| sink.folder.is_some()).count() * FOLD_STATE_BYTES
    }
}
