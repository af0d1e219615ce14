//! The loops that run a nest over one block.

use super::{
    address::{Base, Cursor, Run, TaskMemory},
    nest::{BoundInput, BoundSink, Feed, Nest, Spacing},
    ramp::RAMP,
    routine::REGISTER_BYTES,
};
use crate::{
    blocks::Block,
    simd::{FOLD_STATE_BYTES, Lanes, RUN, WIDTH, lane},
};
use indicial_ir::{
    plan::{Combine, Source},
    sizes::Dims,
};
use indicial_runtime::bind::{Element, Form};
use smallvec::SmallVec;

impl Nest {
    /// # Safety
    /// `block` must be one of those that the nest was arranged for, and the arguments those of its launch. The scratch
    /// memory must be initialised, and hold the locals and [`Self::scratch_bytes`] more from `own` on. No other thread
    /// may touch what this block writes, or write what it reads.
    pub unsafe fn run(&self, memory: TaskMemory, block: &Block, piece: usize, own: usize) {
        let mut extents: Dims = self.extents.iter().map(|extent| extent.len).collect();
        let mut cursor: Cursor = self.forms.iter().map(|form| form.start).collect();
        for (axis, &column) in self.slots.iter().enumerate() {
            extents[column] = block.extents[axis];
            for (at, form) in cursor.iter_mut().zip(&self.forms) {
                *at = at.wrapping_add(
                    form.slopes[column]
                        .across
                        .wrapping_mul(block.origin[axis] as i64),
                );
            }
        }
        let base = |form: &Form| match form.origin {
            Some((origin, dtype)) => Base {
                start: memory.pointer(origin),
                element_bytes: dtype.size() as isize,
            },
            None => Base {
                start: std::ptr::null_mut(),
                element_bytes: 0,
            },
        };
        let bases: SmallVec<[Base; 12]> = self.forms.iter().map(base).collect();
        // Outermost first: the loops over results, then those over what folds into each.
        let mut levels = SmallVec::<[Level; 6]>::new();
        for is_serial in [false, true] {
            for (number, axis) in self
                .axes
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, axis)| axis.is_serial == is_serial)
            {
                let len = axis
                    .columns
                    .iter()
                    .fold(1usize, |len, &index| len.saturating_mul(extents[index]));
                levels.push(Level {
                    len,
                    steps: &axis.steps,
                    has_lanes: number == 0,
                });
            }
        }
        let registers = memory.scratch.wrapping_add(own);
        let mut walker = Walker {
            nest: self,
            result_levels: self.axes.iter().filter(|axis| !axis.is_serial).count(),
            has_folds: self.sinks.iter().any(|sink| sink.folder.is_some()),
            levels: &levels,
            lane_steps: &self.axes[0].steps,
            is_across: self.axes[0].is_serial,
            states: registers.wrapping_add(self.registers() * REGISTER_BYTES),
            cursor: &mut cursor,
            inputs: &mut SmallVec::<[Lanes; 12]>::from_elem(Lanes::UNUSED, self.inputs.len()),
            outputs: &mut SmallVec::<[*mut u8; 4]>::from_elem(registers, self.routine.outputs()),
            bases: &bases,
            registers,
            piece,
        };
        // SAFETY: the caller's promise.
        unsafe { walker.enter(0, 1) };
    }
}

struct Level<'a> {
    len: usize,
    steps: &'a [i64],
    has_lanes: bool,
}

/// The state of one [`Nest::run`]. Its unsafe methods rely on that function's promise, and on the
/// cursor being at a point of the block with `len` lanes left in it.
struct Walker<'a> {
    nest: &'a Nest,
    levels: &'a [Level<'a>],
    lane_steps: &'a [i64],
    /// Whether the lanes of a run fold into one result.
    is_across: bool,
    states: *mut u8,
    result_levels: usize,
    has_folds: bool,
    cursor: &'a mut [i64],
    inputs: &'a mut [Lanes],
    outputs: &'a mut [*mut u8],
    bases: &'a [Base],
    registers: *mut u8,
    piece: usize,
}

impl Walker<'_> {
    fn register(&self, number: usize) -> *mut u8 {
        self.registers.wrapping_add(number * REGISTER_BYTES)
    }

    fn state(&self, number: usize) -> *mut u8 {
        self.states.wrapping_add(number * FOLD_STATE_BYTES)
    }

    fn run(&self, len: usize) -> Run<'_> {
        Run {
            cursor: self.cursor,
            steps: self.lane_steps,
            bases: self.bases,
            len,
        }
    }

    /// The element at the cursor, for one that has no guards.
    #[inline(always)]
    fn first(&self, element: &Element) -> *mut u8 {
        self.bases[element.form].pointer(self.cursor[element.form])
    }

    #[inline(always)]
    fn ahead(&self, (form, lead): (usize, i64)) -> *const f32 {
        self.bases[form]
            .pointer(self.cursor[form].wrapping_add(lead))
            .cast_const()
            .cast()
    }

    fn advance(&mut self, steps: &[i64], count: i64) {
        let counters = self.cursor.iter_mut().zip(steps);
        match count {
            0 => {}
            1 => counters.for_each(|(at, step)| *at = at.wrapping_add(*step)),
            _ => counters.for_each(|(at, step)| *at = at.wrapping_add(step.wrapping_mul(count))),
        }
    }

    /// Runs the loops from `depth` inward, and the folds too if their results are settled here.
    #[inline(always)]
    unsafe fn enter(&mut self, depth: usize, len: usize) {
        // SAFETY: see the type. A fold's result is a new tensor of the compute type, covered by its element.
        unsafe {
            if depth != self.result_levels || !self.has_folds {
                return self.walk(depth, len);
            }
            for (folder, state) in self
                .nest
                .sinks
                .iter()
                .filter_map(|sink| sink.folder.as_ref())
            {
                (folder.start)(self.state(*state), len);
            }
            self.walk(depth, len);
            for sink in &self.nest.sinks {
                if let (Combine::Fold(_), Some((folder, state))) = (sink.combine, &sink.folder) {
                    let out = self.first(&sink.element).add(self.piece * sink.piece_bytes);
                    (folder.finish)(
                        self.state(*state),
                        len,
                        out,
                        self.lane_steps[sink.element.form] as isize,
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn walk(&mut self, depth: usize, len: usize) {
        // SAFETY: see the type.
        unsafe {
            match self.levels[depth..] {
                [] => self.compute(len),
                // One run of lanes needs no loop.
                [
                    Level {
                        len: lanes @ 1..=RUN,
                        has_lanes: true,
                        ..
                    },
                ] if !self.nest.is_in_place && (depth >= self.result_levels || !self.has_folds) => {
                    self.compute(lanes);
                }
                // Runs that are folded as they lie need no walk either.
                [
                    Level {
                        len: count,
                        steps,
                        has_lanes: false,
                    },
                ] if let (
                    [
                        BoundInput {
                            source: Feed::Element(element),
                            spacing: Spacing::Adjacent,
                            ..
                        },
                    ],
                    [sink],
                ) = (&self.nest.inputs[..], &self.nest.sinks[..])
                    && let (Combine::Fold(_), Source::Input(_), Some((folder, state))) =
                        (sink.combine, sink.source, &sink.folder)
                    && !self.is_across
                    && depth >= self.result_levels =>
                {
                    (folder.rows)(
                        self.state(*state),
                        self.first(element),
                        len,
                        steps[element.form] as isize,
                        count,
                    );
                }
                _ => self.repeat(depth, len),
            }
        }
    }

    unsafe fn repeat(&mut self, depth: usize, len: usize) {
        let level = &self.levels[depth];
        let mut left = level.len;
        while left > 0 {
            let count = match left.min(RUN) {
                _ if !level.has_lanes => 1,
                // Overlapping the last group of lanes would apply the formula twice to some.
                lanes if self.nest.is_in_place && lanes > WIDTH => lanes - lanes % WIDTH,
                lanes => lanes,
            };
            // SAFETY: see the type.
            unsafe { self.enter(depth + 1, if level.has_lanes { count } else { len }) };
            left -= count;
            // After the last step, the cursor goes back to the first.
            self.advance(
                level.steps,
                if left > 0 {
                    count as i64
                } else {
                    (count as i64).wrapping_sub(level.len as i64)
                },
            );
        }
    }

    unsafe fn compute(&mut self, len: usize) {
        let nest = self.nest;
        // A formula reads and writes whole groups of lanes, which a short run only has in registers.
        let is_short = len < WIDTH && !self.outputs.is_empty();
        // SAFETY: see the type. Registers hold a run of any type, and each loop matches its operands' types.
        unsafe {
            for (number, operand) in nest.inputs.iter().enumerate() {
                let register = self.register(number);
                self.inputs[number] = match (operand.spacing, &operand.source) {
                    (Spacing::Adjacent, Feed::Element(element)) if !is_short => Lanes {
                        start: self.first(element),
                        step: 1,
                    },
                    (Spacing::Single, Feed::Element(element)) => {
                        let value = self.first(element).cast::<f32>().read();
                        register.cast::<[f32; WIDTH]>().write([value; WIDTH]);
                        Lanes {
                            start: register,
                            step: 0,
                        }
                    }
                    _ => operand.stage(self.run(len), is_short, register),
                };
            }
            // Inputs are sunk first: the formula may overwrite them.
            let free = nest.inputs.len();
            for number in 0..self.outputs.len() {
                self.outputs[number] = self.register(free + number);
            }
            for sink in &nest.sinks {
                match sink.source {
                    Source::Input(number) => {
                        self.sink(sink, self.inputs[number].start.cast_mut(), len)
                    }
                    Source::Output(number) if sink.may_be_direct && !is_short => {
                        self.outputs[number] = self.first(&sink.element);
                    }
                    Source::Output(_) => {}
                }
            }
            if self.outputs.is_empty() {
                return;
            }
            let ahead = nest.streams.map(
                #[inline(always)]
                |[first, second]| [self.ahead(first), self.ahead(second)],
            );
            if let Some(sum) = nest
                .routine
                .sum
                .filter(|_| self.is_across && len.is_multiple_of(WIDTH))
            {
                sum(
                    self.inputs.as_ptr(),
                    self.outputs.as_ptr(),
                    len,
                    ahead.unwrap_or([self.registers.cast_const().cast(); 2]),
                );
                return self.sink(&nest.sinks[0], self.outputs[0], WIDTH);
            }
            nest.routine.run(
                self.inputs,
                self.outputs,
                len,
                self.register(free + self.outputs.len()),
                ahead,
            );
            for sink in &nest.sinks {
                if let Source::Output(number) = sink.source
                    && !(sink.may_be_direct && self.outputs[number] == self.first(&sink.element))
                {
                    self.sink(sink, self.outputs[number], len);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn sink(&self, sink: &BoundSink, lanes: *mut u8, len: usize) {
        let element = &sink.element;
        // SAFETY: see the type. A scan's result is a new tensor of the compute type, covered by its element.
        unsafe {
            match (sink.combine, &sink.folder) {
                (Combine::Scan(_), Some((folder, state))) => {
                    let (out, stride) = (self.first(element), self.lane_steps[element.form]);
                    (folder.scan)(
                        self.state(*state),
                        lanes,
                        len,
                        self.is_across,
                        out,
                        stride as isize,
                    );
                }
                (_, Some((folder, state))) => {
                    (if self.is_across {
                        folder.across
                    } else {
                        folder.along
                    })(self.state(*state), lanes, len);
                }
                (Combine::Store, _) if element.guards.is_empty() => {
                    let stride = self.lane_steps[element.form] as isize;
                    lane::storer(element.dtype)(self.first(element), stride, lanes, len);
                }
                (Combine::Add, _) => {
                    self.run(len)
                        .transfer(element, lane::adder(element.dtype), lanes)
                }
                _ => self
                    .run(len)
                    .transfer(element, lane::storer(element.dtype), lanes),
            }
        }
    }
}

impl BoundInput {
    /// The operand's lanes: where they lie if that will do, and otherwise copied to `register`.
    ///
    /// # Safety
    /// That of [`Run::gather`].
    #[inline(never)]
    unsafe fn stage(&self, run: Run, is_short: bool, register: *mut u8) -> Lanes {
        let is_uniform = !self.is_sunk
            && match &self.source {
                Feed::Element(element) => run.keeps_element(element),
                Feed::Position(position) => run.keeps_position(position),
            };
        let run = if is_uniform {
            Run { len: WIDTH, ..run }
        } else {
            run
        };
        // SAFETY: the caller's promise. A uniform operand has the same element in any number of lanes.
        unsafe {
            match &self.source {
                Feed::Position(position) => {
                    if matches!(self.spacing, Spacing::Ramp)
                        && !is_uniform
                        && let Some(ramp) = run.ramp(position)
                    {
                        register.cast::<[i64; 2]>().write(ramp);
                        return Lanes {
                            start: register,
                            step: RAMP,
                        };
                    }
                    run.fill(
                        position,
                        std::slice::from_raw_parts_mut(register.cast(), run.len),
                    )
                }
                Feed::Element(element) => match run.stretch(element) {
                    Some((inside, start, 1))
                        if inside.len() == run.len
                            && !is_short
                            && element.dtype == element.dtype.compute() =>
                    {
                        return Lanes { start, step: 1 };
                    }
                    Some((inside, start, stride)) => {
                        let size = element.dtype.compute().size();
                        if inside.len() < run.len {
                            register.write_bytes(0, run.len * size);
                        }
                        if !inside.is_empty() {
                            lane::loader(element.dtype)(
                                start,
                                stride,
                                register.add(inside.start * size),
                                inside.len(),
                            );
                        }
                    }
                    None => run.gather(element, register),
                },
            }
        }
        Lanes {
            start: register,
            step: usize::from(!is_uniform),
        }
    }
}
