//! A pass whose points all fit one run of lanes. Walking loops would cost more than computing so few, so where each
//! point lies is worked out when the pass is bound.

use super::{
    memory::TaskMemory,
    nest::{BoundSink, Feed, Nest},
    points::Points,
    ramp::Shape,
    routine::{REGISTER_BYTES, Registers, Routine},
};
use crate::simd::{
    Ahead, Lanes, Segments, WIDTH,
    lane::{self, ListedTransfer, OUTSIDE, Transfer},
};
use indicial_ir::plan::{Combine, Source};
use indicial_runtime::{
    Result,
    bind::{Element, Extent},
    launch::{Address, Arguments, Launch, Origin},
    layout::even_stride,
};
use smallvec::SmallVec;
use std::{cmp::Reverse, mem::MaybeUninit, sync::Arc};

/// The most inputs of a listed pass, and the most outputs.
const MOST_OPERANDS: usize = 12;
/// With more points than this, in runs this long, loops beat lists of offsets.
const LOOPS_PAY: (usize, usize) = (128, 32);

pub struct Listed {
    routine: Arc<Routine>,
    len: usize,
    inputs: Vec<Load>,
    /// For each output of the formula, where it may be written directly.
    outputs: Vec<Option<Origin>>,
    /// The other writes, of inputs and of outputs, each with the number of its source.
    early: Vec<(usize, Store)>,
    late: Vec<(usize, Store)>,
    /// Where a fold may keep its state, after the registers.
    state: usize,
    scratch_bytes: usize,
}

/// Moves all lanes between a tensor and a register.
enum Move {
    Even(Origin, isize, Transfer),
    Listed(Origin, Box<[i32]>, ListedTransfer),
}

enum Load {
    InPlace(Origin),
    /// Every lane is the same.
    Single(Origin, Transfer),
    Copied(Move),
    Positions(Box<[i64]>),
}

enum Store {
    Moved(Move),
    /// Folds or scans each `depth` lanes. The results are `stride` apart.
    Segmented {
        run: Segments,
        depth: usize,
        out: Origin,
        stride: isize,
    },
}

/// The points of a nest in the order of the lanes: those that fold into one result are adjacent.
struct Lister<'a> {
    nest: &'a Nest,
    points: Points<'a>,
    /// Outermost first.
    order: SmallVec<[Extent; 6]>,
}

impl<'a> Lister<'a> {
    fn of(nest: &'a Nest) -> Self {
        let first_input = nest.inputs.iter().find_map(|input| match &input.source {
            Feed::Element(element) => Some(element.form),
            Feed::Position(_) => None,
        });
        let mut order = nest.extents.clone();
        order.sort_by_key(|extent| {
            let leader = first_input
                .filter(|_| extent.is_serial)
                .unwrap_or(nest.sinks[0].element.form);
            (
                extent.is_serial,
                Reverse(nest.forms[leader].step(extent.column).unsigned_abs()),
            )
        });
        let points = Points {
            forms: &nest.forms,
            axes: order.iter().rev().map(|it| (it.column, it.len)).collect(),
        };
        Self {
            nest,
            points,
            order,
        }
    }

    fn origin(&self, element: &Element) -> Origin {
        self.nest.forms[element.form]
            .origin
            .expect("an element has an origin")
            .0
    }

    fn stride(&self, element: &Element, is_included: impl Fn(&Extent) -> bool) -> Option<isize> {
        let form = &self.nest.forms[element.form];
        let axes = self.order.iter().filter(|extent| is_included(extent));
        even_stride(axes.map(|extent| (extent.len, form.step(extent.column) as isize)))
            .filter(|_| element.guards.is_empty())
    }

    fn mover(&self, element: &Element, even: Transfer, listed: ListedTransfer) -> Option<Move> {
        if let Some(stride) = self.stride(element, |_| true) {
            return Some(Move::Even(self.origin(element), stride, even));
        }
        let len: usize = self.order.iter().map(|extent| extent.len).product();
        if len > LOOPS_PAY.0
            && self.nest.axes[0].len >= LOOPS_PAY.1
            && element.guards.iter().all(|it| it.position.terms.is_empty())
        {
            return None;
        }
        let offsets = self.points.offsets(element.form, &element.guards)?;
        let narrow = |offset: Option<i64>| match offset {
            Some(offset) => i32::try_from(offset)
                .ok()
                .filter(|&offset| offset != OUTSIDE),
            None => Some(OUTSIDE),
        };
        Some(Move::Listed(
            self.origin(element),
            offsets.into_iter().map(narrow).collect::<Option<_>>()?,
            listed,
        ))
    }

    fn store(
        &self,
        BoundSink {
            element,
            combine,
            folder,
            ..
        }: &BoundSink,
    ) -> Option<Store> {
        let dtype = element.dtype;
        let depth = self
            .order
            .iter()
            .filter(|extent| extent.is_serial)
            .map(|extent| extent.len)
            .product();
        let segmented = |run, stride| Store::Segmented {
            run,
            depth,
            out: self.origin(element),
            stride,
        };
        Some(match (combine, folder) {
            (Combine::Scan(_), Some((folder, _))) => {
                segmented(folder.scan_segments, self.stride(element, |_| true)?)
            }
            (_, Some((folder, _))) => segmented(
                folder.segments,
                self.stride(element, |extent| !extent.is_serial)?,
            ),
            (Combine::Add, _) => {
                Store::Moved(self.mover(element, lane::adder(dtype), lane::listed_adder(dtype))?)
            }
            _ => Store::Moved(self.mover(
                element,
                lane::storer(dtype),
                lane::listed_storer(dtype),
            )?),
        })
    }
}

impl Listed {
    /// Takes a nest that is arranged as one block of `1..=RUN` points. `None` if loops must find them, or are quicker.
    pub fn of(nest: &Nest) -> Option<Self> {
        if nest.inputs.len().max(nest.routine.outputs()) > MOST_OPERANDS {
            return None;
        }
        let lister = Lister::of(nest);
        let len: usize = nest.extents.iter().map(|extent| extent.len).product();
        // A formula reads and writes whole groups of lanes, which a short run only has in registers.
        let is_long = len >= WIDTH;
        let mut inputs = Vec::with_capacity(nest.inputs.len());
        for input in &nest.inputs {
            inputs.push(match &input.source {
                Feed::Position(position) => {
                    let mut positions = lister.points.positions(position)?;
                    positions.resize(len.max(WIDTH), 0);
                    Load::Positions(positions.into())
                }
                Feed::Element(element) if element.dtype.quantization().is_some() => return None,
                Feed::Element(element) => {
                    let dtype = element.dtype;
                    let may_stay =
                        dtype == dtype.compute() && (is_long || nest.routine.outputs() == 0);
                    match lister.mover(
                        element,
                        lane::loader(dtype),
                        lane::listed_loader(dtype, !element.guards.is_empty()),
                    )? {
                        Move::Even(origin, 1, _) if may_stay => Load::InPlace(origin),
                        Move::Even(origin, 0, _) if !input.is_sunk => {
                            Load::Single(origin, lane::splatter(dtype))
                        }
                        copy => Load::Copied(copy),
                    }
                }
            });
        }

        let mut outputs = vec![None; nest.routine.outputs()];
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for sink in &nest.sinks {
            // The last group of lanes overlaps the one before, and would meet its own results.
            let may_overwrite =
                !sink.is_read || (nest.routine.runs_in_place() && len.is_multiple_of(WIDTH));
            let is_plain = sink.combine == Combine::Store
                && sink.element.dtype == sink.element.dtype.compute();
            match (sink.source, lister.store(sink)?) {
                (Source::Output(output), Store::Moved(Move::Even(origin, 1, _)))
                    if is_plain && is_long && may_overwrite && outputs[output].is_none() =>
                {
                    outputs[output] = Some(origin);
                }
                (Source::Output(output), store) => late.push((output, store)),
                (Source::Input(input), store) => early.push((input, store)),
            }
        }
        let needs_scratch = nest.routine.registers() > 0
            || outputs.contains(&None)
            || inputs
                .iter()
                .any(|load| matches!(load, Load::Single(..) | Load::Copied(_)))
            || nest.sinks.iter().any(|sink| sink.folder.is_some());
        let scratch_bytes = if needs_scratch {
            nest.scratch_bytes()
        } else {
            0
        };
        let state = nest.registers() * REGISTER_BYTES;
        Some(Self {
            routine: nest.routine.clone(),
            len,
            inputs,
            outputs,
            early,
            late,
            state,
            scratch_bytes,
        })
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    /// The pass as a launch of its own, if its formula takes and gives whole tensors where they lie.
    pub fn direct(&self) -> Option<Direct> {
        let address = |origin: Origin| {
            if let Origin::Tensor(address) = origin {
                Some(address)
            } else {
                None
            }
        };
        let input = |load: &Load| {
            if let Load::InPlace(origin) = *load {
                address(origin)
            } else {
                None
            }
        };
        let [Some(output)] = self.outputs[..] else {
            return None;
        };
        let is_direct = self.scratch_bytes == 0 && self.early.is_empty() && self.late.is_empty();
        let direct = Direct {
            routine: self.routine.clone(),
            len: self.len,
            inputs: self.inputs.iter().map(input).collect::<Option<_>>()?,
            output: address(output)?,
        };
        is_direct.then_some(direct)
    }

    /// # Safety
    /// That of [`Nest::run`].
    #[inline]
    pub unsafe fn run(&self, memory: TaskMemory, own: usize) {
        let register = |number: usize| memory.scratch.wrapping_add(own + number * REGISTER_BYTES);
        let state = memory.scratch.wrapping_add(own + self.state);
        let mut inputs = [MaybeUninit::<Lanes>::uninit(); MOST_OPERANDS];
        let mut outputs = [MaybeUninit::<*mut u8>::uninit(); MOST_OPERANDS];
        // SAFETY: the caller's promise. Every offset is inside its tensor, a register holds a run of any type, and
        // only those inputs and outputs are read that were written.
        unsafe {
            for (number, (lanes, load)) in inputs.iter_mut().zip(&self.inputs).enumerate() {
                lanes.write(load.run(memory, register(number), self.len));
            }
            let inputs = inputs[..self.inputs.len()].assume_init_ref();
            // Inputs are sunk first: the formula may overwrite them.
            for (input, store) in &self.early {
                store.run(memory, inputs[*input].start.cast_mut(), self.len, state);
            }
            if self.outputs.is_empty() {
                return;
            }
            for (number, (target, direct)) in outputs.iter_mut().zip(&self.outputs).enumerate() {
                target.write(direct.map_or(register(inputs.len() + number), |origin| {
                    memory.pointer(origin)
                }));
            }
            let outputs = outputs[..self.outputs.len()].assume_init_ref();
            self.routine.run(
                inputs,
                outputs,
                Shape::line(self.len),
                Registers::new(register(inputs.len() + outputs.len())),
                Ahead::NONE,
            );
            for (output, store) in &self.late {
                store.run(memory, outputs[*output], self.len, state);
            }
        }
    }
}

pub struct Direct {
    routine: Arc<Routine>,
    len: usize,
    inputs: Box<[Address]>,
    output: Address,
}

impl Launch for Direct {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let mut inputs = [MaybeUninit::<Lanes>::uninit(); MOST_OPERANDS];
        for (lanes, &address) in inputs.iter_mut().zip(&self.inputs) {
            lanes.write(Lanes {
                start: arguments.locate(address).pointer(),
                step: 1,
            });
        }
        let output = arguments.locate(self.output).pointer();
        // SAFETY: the caller's promise. The inputs were just written, and the routine has no registers.
        unsafe {
            self.routine.run(
                inputs[..self.inputs.len()].assume_init_ref(),
                &[output],
                Shape::line(self.len),
                Registers::new(output),
                Ahead::NONE,
            )
        };
        Ok(())
    }
}

// These rely on the promise of `Listed::run`.
impl Move {
    #[inline(always)]
    unsafe fn run(&self, memory: TaskMemory, lanes: *mut u8, len: usize) {
        // SAFETY: see above.
        unsafe {
            match self {
                Self::Even(origin, stride, transfer) => {
                    transfer(memory.pointer(*origin), *stride, lanes, len)
                }
                Self::Listed(origin, offsets, transfer) => {
                    transfer(memory.pointer(*origin), offsets, lanes)
                }
            }
        }
    }
}

impl Load {
    #[inline(always)]
    unsafe fn run(&self, memory: TaskMemory, register: *mut u8, len: usize) -> Lanes {
        // SAFETY: see above.
        unsafe {
            match self {
                Self::InPlace(origin) => Lanes {
                    start: memory.pointer(*origin),
                    step: 1,
                },
                Self::Positions(positions) => Lanes {
                    start: positions.as_ptr().cast(),
                    step: 1,
                },
                Self::Single(origin, splat) => {
                    splat(memory.pointer(*origin), 0, register, WIDTH);
                    Lanes {
                        start: register,
                        step: 0,
                    }
                }
                Self::Copied(copy) => {
                    copy.run(memory, register, len);
                    Lanes {
                        start: register,
                        step: 1,
                    }
                }
            }
        }
    }
}

impl Store {
    #[inline(always)]
    unsafe fn run(&self, memory: TaskMemory, lanes: *mut u8, len: usize, state: *mut u8) {
        // SAFETY: see above.
        unsafe {
            match self {
                Self::Moved(write) => write.run(memory, lanes, len),
                Self::Segmented {
                    run,
                    depth,
                    out,
                    stride,
                } => run(state, lanes, len, *depth, memory.pointer(*out), *stride),
            }
        }
    }
}
