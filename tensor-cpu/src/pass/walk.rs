//! The loops that run a nest over one block.

use super::{
    address::{Cursor, Run},
    flat::Flat,
    line::Lists,
    loops::Order,
    memory::{Base, TaskMemory},
    nest::{BoundInput, BoundSink, Feed, Nest, Spacing},
    ramp::Shape,
    routine::{REGISTER_BYTES, Registers},
    stage::spread,
    straight::{MOST_ROWS, Route, Straight},
};
use crate::{
    blocks::Block,
    simd::{Ahead, FOLD_STATE_BYTES, Folder, Lanes, RUN, WIDTH, sheet::Sheet},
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
        let registers = memory.scratch.wrapping_add(own);
        let flat = self.flat.get_or_init(|| Flat::of(self));
        // SAFETY: the caller's promise.
        unsafe {
            match (flat, &self.route) {
                (Some(flat), Some(route))
                    if flat.run(self, route, memory, block, piece, registers) => {}
                _ => self.walk(memory, block, piece, registers),
            }
        }
    }

    /// # Safety
    /// That of [`Self::run`].
    #[inline(never)]
    unsafe fn walk(&self, memory: TaskMemory, block: &Block, piece: usize, registers: *mut u8) {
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
                buffer: memory.locate(origin).handle,
                element_bytes: dtype.size() as isize,
            },
            None => Base {
                start: std::ptr::null_mut(),
                buffer: std::ptr::null_mut(),
                element_bytes: 0,
            },
        };
        let bases: SmallVec<[Base; 12]> = self.forms.iter().map(base).collect();
        let len_of = |axis: usize| {
            let columns = self.axes[axis].columns.iter();
            columns.fold(1usize, |len, &index| len.saturating_mul(extents[index]))
        };
        let (lanes, rows) = (&self.axes[0], &self.axes[usize::from(self.has_rows)]);
        let len = len_of(0);
        // Outermost first: the loops over results, then those over what folds into each. A row needs no loop.
        let mut levels = SmallVec::<[Level; 6]>::new();
        let mut result_levels = 0;
        for is_serial in [false, true] {
            result_levels = levels.len();
            let axes = (usize::from(self.has_rows)..self.axes.len()).rev();
            for axis in axes.filter(|&axis| self.axes[axis].is_serial == is_serial) {
                levels.push(Level {
                    len: len_of(axis),
                    steps: &self.axes[axis].steps,
                    role: match axis {
                        0 => Role::Lanes,
                        1 if self.has_rows => Role::Rows(self.rows_in_a_run(len)),
                        _ => Role::Plain,
                    },
                });
            }
        }
        let states = registers.wrapping_add(self.registers() * REGISTER_BYTES);
        let folds = self
            .sinks
            .iter()
            .filter(|sink| sink.folder.is_some())
            .count();
        let folding = match (lanes.is_serial, rows.is_serial) {
            (false, false) => Folding::Along,
            (false, true) => Folding::Down,
            (true, true) => Folding::Across,
            (true, false) => Folding::Segments,
        };
        let mut walker = Walker {
            nest: self,
            levels: &levels,
            result_level: (folds > 0 && folding != Folding::Segments).then_some(result_levels),
            folding,
            lane_steps: &lanes.steps,
            row_steps: &rows.steps,
            cursor: &mut cursor,
            inputs: &mut SmallVec::<[Lanes; 12]>::from_elem(Lanes::UNUSED, self.inputs.len()),
            outputs: &mut SmallVec::<[*mut u8; 4]>::from_elem(registers, self.routine.outputs()),
            bases: &bases,
            registers,
            states,
            lists: Lists(states.wrapping_add(folds * FOLD_STATE_BYTES).cast()),
            piece,
            last_run: (0, false),
        };
        // SAFETY: the caller's promise.
        unsafe { walker.enter(0, Shape::line(if self.has_rows { len } else { 1 })) };
    }

    /// If there is room, they make whole groups of lanes.
    fn rows_in_a_run(&self, len: usize) -> usize {
        let (most, multiple) = (self.run / len.max(1), WIDTH * self.run / RUN);
        let rows = if most < 2 * multiple {
            most
        } else {
            most - most % multiple
        };
        self.routine.steps_in_a_run(most).unwrap_or(rows)
    }
}

struct Level<'a> {
    len: usize,
    steps: &'a [i64],
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    Lanes,
    /// With the most in a run.
    Rows(usize),
}

/// Which lanes of a run fold into the same result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Folding {
    /// None: each has its own.
    Along,
    /// Those in the same place of each row.
    Down,
    /// All.
    Across,
    /// Those of a row, and no others.
    Segments,
}

/// The state of one [`Nest::run`]. Its unsafe methods rely on that function's promise, and on the
/// cursor being at a point of the block with a run of the given shape left in it.
struct Walker<'a> {
    nest: &'a Nest,
    levels: &'a [Level<'a>],
    /// The level outside which folds start and finish.
    result_level: Option<usize>,
    folding: Folding,
    lane_steps: &'a [i64],
    row_steps: &'a [i64],
    cursor: &'a mut [i64],
    inputs: &'a mut [Lanes],
    outputs: &'a mut [*mut u8],
    bases: &'a [Base],
    registers: *mut u8,
    states: *mut u8,
    lists: Lists,
    piece: usize,
    /// Its lanes, and whether a body summed them.
    last_run: (usize, bool),
}

impl Walker<'_> {
    fn register(&self, number: usize) -> *mut u8 {
        self.registers.wrapping_add(number * REGISTER_BYTES)
    }

    fn state(&self, number: usize) -> *mut u8 {
        self.states.wrapping_add(number * FOLD_STATE_BYTES)
    }

    fn run(&self, shape: Shape) -> Run<'_> {
        Run {
            cursor: self.cursor,
            steps: self.lane_steps,
            row_steps: self.row_steps,
            skipped: 0,
            shape,
            bases: self.bases,
            isa: self.nest.routine.settings.isa,
        }
    }

    /// The element at the cursor, for one that has no guards.
    #[inline(always)]
    fn first(&self, element: &Element) -> *mut u8 {
        self.bases[element.form].pointer(self.cursor[element.form])
    }

    /// The same for a fold or a scan, in this task's piece of it.
    #[inline(always)]
    fn result(&self, sink: &BoundSink) -> *mut u8 {
        self.first(&sink.element)
            .wrapping_add(self.piece * sink.piece_bytes)
    }

    /// Whether each row of such an element goes on where the one before ends.
    #[inline(always)]
    fn is_even(&self, element: &Element, shape: Shape) -> bool {
        let form = element.form;
        shape.rows == 1
            || self.row_steps[form] == self.lane_steps[form].wrapping_mul(shape.len as i64)
    }

    #[inline(always)]
    fn ahead(&self) -> Ahead {
        let at = |(form, lead): (usize, i64)| {
            self.bases[form].pointer(self.cursor[form].wrapping_add(lead))
        };
        self.nest
            .streams
            .map_or(Ahead::NONE, |[first, second]| Ahead(at(first), at(second)))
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
    unsafe fn enter(&mut self, depth: usize, shape: Shape) {
        // SAFETY: see the type.
        unsafe {
            if self.result_level != Some(depth) {
                return self.walk(depth, shape);
            }
            let results = if self.folding == Folding::Across {
                Shape::line(1)
            } else {
                shape
            };
            for (folder, state) in self
                .nest
                .sinks
                .iter()
                .filter_map(|sink| sink.folder.as_ref())
            {
                (folder.start)(self.state(*state), results.total());
            }
            self.walk(depth, shape);
            for sink in &self.nest.sinks {
                if let (Combine::Fold(_), Some((folder, state))) = (sink.combine, &sink.folder) {
                    self.deliver(sink, results, |out, stride| {
                        (folder.finish)(self.state(*state), results.total(), out, stride)
                    });
                }
            }
        }
    }

    /// Has `write` put the results of a fold or a scan at some start and stride. Those are a new tensor of the compute
    /// type, which the sink's element covers.
    #[inline(always)]
    unsafe fn deliver(&self, sink: &BoundSink, shape: Shape, write: impl FnOnce(*mut u8, isize)) {
        let (element, form) = (&sink.element, sink.element.form);
        let tensor = self.result(sink);
        let stride = self.lane_steps[form] as isize;
        if self.is_even(element, shape) {
            return write(tensor, stride);
        }
        let (Shape { len, rows }, lanes) = (shape, self.lists.0.cast());
        write(lanes, 1);
        let row_stride = self.row_steps[form] as isize;
        // SAFETY: see the type.
        unsafe {
            (sink.writer)(&Sheet {
                tensor,
                buffer: self.bases[form].buffer,
                stride,
                row_stride,
                listing: None,
                lanes,
                pitch: len,
                len,
                rows,
            })
        };
    }

    #[inline(always)]
    unsafe fn walk(&mut self, depth: usize, shape: Shape) {
        let is_folding = self.result_level.is_none_or(|level| depth >= level);
        // SAFETY: see the type.
        unsafe {
            match self.levels[depth..] {
                [] => self.compute(shape),
                // One run of lanes needs no loop.
                [
                    Level {
                        len: len @ 1..=RUN,
                        role: Role::Lanes,
                        ..
                    },
                ] if is_folding && !self.nest.is_in_place => self.compute(Shape::line(len)),
                // Rows that are folded as they lie need no walk either.
                [
                    Level {
                        len: count,
                        steps,
                        role: Role::Plain | Role::Rows(_),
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
                    && matches!(self.folding, Folding::Along | Folding::Down)
                    && is_folding
                    && self.is_even(element, shape) =>
                {
                    let pitch = steps[element.form] as isize;
                    (folder.rows)(
                        self.state(*state),
                        self.first(element),
                        shape.total(),
                        pitch,
                        count,
                    );
                }
                _ => self.repeat(depth, shape),
            }
        }
    }

    unsafe fn repeat(&mut self, depth: usize, outer: Shape) {
        let level = &self.levels[depth];
        if let Some(route) = self
            .nest
            .route
            .as_ref()
            .filter(|_| level.role == Role::Plain)
        {
            let len = match (&self.levels[depth + 1..], self.result_level) {
                ([only], None) if only.role == Role::Lanes => only.len,
                ([only], Some(at))
                    if only.role == Role::Lanes
                        && at == depth + 1
                        && self.folding == Folding::Across =>
                {
                    only.len
                }
                ([], Some(at)) if at <= depth && self.folding == Folding::Along => outer.len,
                _ => 0,
            };
            if route.takes(self.nest, len) {
                // SAFETY: see the type.
                return unsafe { self.go_straight(route, level, len) };
            }
        }
        let mut left = level.len;
        while left > 0 {
            let (count, shape) = match level.role {
                Role::Plain => (1, outer),
                Role::Rows(most) => (
                    left.min(most),
                    Shape {
                        rows: left.min(most),
                        ..outer
                    },
                ),
                Role::Lanes => {
                    let len = left.min(self.nest.run);
                    // Only whole groups of lanes can be written in place.
                    let len = if self.nest.is_in_place && len > WIDTH {
                        len - len % WIDTH
                    } else {
                        len
                    };
                    (len, Shape::line(len))
                }
            };
            // SAFETY: see the type.
            unsafe { self.enter(depth + 1, shape) };
            left -= count;
            // After the last step, the cursor goes back to the first.
            let back = if left > 0 { 0 } else { level.len as i64 };
            self.advance(level.steps, (count as i64).wrapping_sub(back));
        }
    }

    /// Runs a level whose every position is one run of `len` lanes.
    unsafe fn go_straight(&mut self, route: &Route, level: &Level, len: usize) {
        for first in (0..level.len).step_by(MOST_ROWS) {
            let rows = MOST_ROWS.min(level.len - first);
            let straight = Straight {
                nest: self.nest,
                route,
                locate: |form: usize| {
                    let base = self.bases[form];
                    (
                        base.pointer(self.cursor[form]),
                        base.element_bytes,
                        level.steps[form] as isize,
                    )
                },
                folding: self.folding,
                registers: self.registers,
                piece: self.piece,
            };
            // SAFETY: see the type.
            unsafe { straight.run(Shape { len, rows }) };
            self.advance(level.steps, rows as i64);
        }
        self.advance(level.steps, (level.len as i64).wrapping_neg());
    }

    unsafe fn compute(&mut self, shape: Shape) {
        let (nest, total) = (self.nest, shape.total());
        // A formula reads and writes whole groups of lanes, which a short run only has in registers.
        // So does a compiled recurrence at each of its steps.
        let is_short = total < WIDTH && !self.outputs.is_empty() || nest.order == Order::StepByRow;
        let result = &nest.sinks[0].element;
        let copy = (nest.is_copy && self.is_even(result, shape)).then(|| self.first(result));
        // SAFETY: see the type. Registers hold a run of any type, a load writes no more than its lanes, and each loop matches its operands' types.
        unsafe {
            for (number, operand) in nest.inputs.iter().enumerate() {
                let register = copy.unwrap_or(self.register(number));
                self.inputs[number] = match (&operand.spacing, &operand.source) {
                    (Spacing::Adjacent, Feed::Element(element))
                        if !is_short && self.is_even(element, shape) =>
                    {
                        Lanes {
                            start: self.first(element),
                            step: 1,
                        }
                    }
                    (Spacing::Single, Feed::Element(element)) => {
                        spread(self.first(element), register, element.dtype.size());
                        Lanes {
                            start: register,
                            step: 0,
                        }
                    }
                    (Spacing::Tabled(table), _) => Lanes {
                        start: table.as_ptr().cast(),
                        step: 1,
                    },
                    (Spacing::Patterned(pattern), Feed::Element(element)) => {
                        match self.run(shape).origin(element, pattern) {
                            Some(tensor) => pattern.offsets.run(tensor, register, total),
                            None => register.write_bytes(0, total * element.dtype.compute().size()),
                        }
                        Lanes {
                            start: register,
                            step: 1,
                        }
                    }
                    _ => {
                        operand.stage(self.run(shape), nest.order, !is_short, register, self.lists)
                    }
                };
            }
            if copy.is_some_and(|it| it.cast_const() == self.inputs[0].start) {
                return;
            }
            // Inputs are sunk first: the formula may overwrite them.
            let free = nest.inputs.len();
            for number in 0..self.outputs.len() {
                self.outputs[number] = self.register(free + number);
            }
            for sink in &nest.sinks {
                // The last group of lanes overlaps the one before, and would meet its own results.
                let is_direct = sink.may_be_direct
                    && !is_short
                    && (!sink.is_read || total.is_multiple_of(WIDTH));
                match sink.source {
                    Source::Input(number) => {
                        self.sink(sink, self.inputs[number].start.cast_mut(), shape)
                    }
                    Source::Output(number) if is_direct && self.is_even(&sink.element, shape) => {
                        self.outputs[number] = self.first(&sink.element);
                    }
                    Source::Output(_) => {}
                }
            }
            if self.outputs.is_empty() {
                return;
            }
            let ahead = self.ahead();
            let sums = self.folding == Folding::Across && nest.routine.can_sum(total);
            let registers = Registers {
                start: self.register(free + self.outputs.len()),
                hold_prelude: std::mem::replace(&mut self.last_run, (total, sums)) == (total, sums)
                    && nest.has_fixed_positions,
            };
            match sums {
                true => nest
                    .routine
                    .sum(self.inputs, self.outputs, shape, registers, ahead),
                false => nest
                    .routine
                    .run(self.inputs, self.outputs, shape, registers, ahead),
            }
            for sink in &nest.sinks {
                if let Source::Output(number) = sink.source
                    && !(sink.may_be_direct
                        && self.outputs[number] == self.first(&sink.element)
                        && self.is_even(&sink.element, shape))
                {
                    let is_summed = sums && nest.routine.is_summed(number);
                    self.sink(
                        sink,
                        self.outputs[number],
                        if is_summed { Shape::line(WIDTH) } else { shape },
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn sink(&self, sink: &BoundSink, lanes: *mut u8, shape: Shape) {
        // SAFETY: see the type.
        unsafe {
            match (sink.combine, &sink.folder) {
                (Combine::Scan(_), Some((folder, state))) => {
                    self.scan(sink, folder, self.state(*state), lanes, shape)
                }
                (_, Some((folder, state))) => {
                    let (state, Shape { len, rows }) = (self.state(*state), shape);
                    match self.folding {
                        Folding::Along => (folder.along)(state, lanes, len * rows),
                        Folding::Down => (folder.rows)(state, lanes, len, len as isize, rows),
                        Folding::Across => (folder.across)(state, lanes, len * rows),
                        Folding::Segments => {
                            let out = self.result(sink);
                            (folder.segments)(
                                state,
                                lanes,
                                len * rows,
                                len,
                                out,
                                self.row_steps[sink.element.form] as isize,
                            )
                        }
                    }
                }
                _ if let Some(pattern) = &sink.pattern => {
                    if let Some(tensor) = self.run(shape).origin(&sink.element, pattern) {
                        pattern.offsets.run(tensor, lanes, shape.total());
                    }
                }
                _ => self
                    .run(shape)
                    .write(&sink.element, sink.writer, lanes, self.lists),
            }
        }
    }

    unsafe fn scan(
        &self,
        sink: &BoundSink,
        folder: &Folder,
        state: *mut u8,
        lanes: *mut u8,
        shape: Shape,
    ) {
        let (Shape { len, rows }, size) = (shape, sink.element.dtype.size());
        // SAFETY: see the type.
        unsafe {
            self.deliver(sink, shape, |out, stride| match self.folding {
                Folding::Segments => {
                    (folder.scan_segments)(state, lanes, len * rows, len, out, stride)
                }
                Folding::Down => (0..rows).for_each(|row| {
                    let out = out.offset((row * len * size) as isize * stride);
                    (folder.scan)(state, lanes.add(row * len * size), len, false, out, stride)
                }),
                folding => (folder.scan)(
                    state,
                    lanes,
                    len * rows,
                    folding == Folding::Across,
                    out,
                    stride,
                ),
            })
        }
    }
}
