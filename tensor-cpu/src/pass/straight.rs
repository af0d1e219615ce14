//! A short way through rows that are each one run, and whose operands need no moving.
//!
//! All that the general walk decides for each run is decided once, and then only pointers advance.

use super::{
    nest::{Feed, Nest, Spacing},
    ramp::Shape,
    routine::Registers,
    stage::spread,
    walk::{Folding, Level, Walker},
};
use crate::simd::{Ahead, Lanes, RUN, WIDTH};
use indicial_ir::{
    DType,
    plan::{Combine, Source},
};
use smallvec::SmallVec;

/// A register holds a group of lanes for each of so many rows.
const MOST_ROWS: usize = RUN / WIDTH;

impl Nest {
    /// Whether its inputs lie as the formula takes them, and its sinks take the formula's lanes as they are.
    pub(super) fn can_go_straight(&self) -> bool {
        let lies_well = |spacing: &Spacing| matches!(spacing, Spacing::Adjacent | Spacing::Single);
        let sinks = || self.sinks.iter().enumerate();
        !self.has_rows
            && self.routine.outputs() > 0
            && self.inputs.iter().all(|it| lies_well(&it.spacing))
            && sinks().all(|(number, sink)| {
                let is_first = !self.sinks[..number]
                    .iter()
                    .any(|it| it.may_be_direct && it.source == sink.source);
                match sink.combine {
                    // Inputs are folded after the formula here, which must not have overwritten them.
                    Combine::Fold(_) => {
                        !(self.is_in_place && matches!(sink.source, Source::Input(_)))
                    }
                    _ => sink.may_be_direct && is_first,
                }
            })
    }
}

impl Walker<'_> {
    /// Runs a level whose every position is one run of `len` lanes, from [`WIDTH`] to [`RUN`], and whole groups if it
    /// is in place and folds. Folds across the lanes are finished, and those along them go on.
    ///
    /// # Safety
    /// See the type. The nest must [suit it](Nest::can_go_straight).
    pub(super) unsafe fn go_straight(&mut self, level: &Level, len: usize) {
        for first in (0..level.len).step_by(MOST_ROWS) {
            let rows = MOST_ROWS.min(level.len - first);
            // SAFETY: the caller's promise.
            unsafe { self.straight_rows(level.steps, Shape { len, rows }) };
            self.advance(level.steps, rows as i64);
        }
        self.advance(level.steps, (level.len as i64).wrapping_neg());
    }

    /// Runs the formula in place on the whole groups, and then on a last one. That overlaps the group before and spoils it, so
    /// that one is put back.
    unsafe fn in_two_parts(&mut self, len: usize, registers: Registers, ahead: Ahead) {
        let (routine, whole) = (&self.nest.routine, len - len % WIDTH);
        let (mut inputs, mut outputs) = (
            SmallVec::<[Lanes; 12]>::new(),
            SmallVec::<[*mut u8; 4]>::new(),
        );
        // SAFETY: the promise of `go_straight`. Without folds each output is direct, which leaves its register free.
        unsafe {
            routine.run(
                self.inputs,
                self.outputs,
                Shape::line(whole),
                registers,
                ahead,
            );
            for (lanes, dtype) in self.inputs.iter().zip(routine.formula().input_types()) {
                let start = lanes.start.add(lanes.step * (len - WIDTH) * dtype.size());
                inputs.push(Lanes { start, ..*lanes });
            }
            let sizes = || {
                self.outputs
                    .iter()
                    .zip(routine.formula().output_types().map(DType::size))
                    .enumerate()
            };
            let spare = |number: usize| self.register(self.inputs.len() + number);
            for (number, (output, size)) in sizes() {
                output
                    .add((whole - WIDTH) * size)
                    .copy_to_nonoverlapping(spare(number), WIDTH * size);
                outputs.push(output.add((len - WIDTH) * size));
            }
            routine.run(
                &inputs,
                &outputs,
                Shape::line(WIDTH),
                registers,
                Ahead::NONE,
            );
            for (number, (output, size)) in sizes() {
                output
                    .add((whole - WIDTH) * size)
                    .copy_from_nonoverlapping(spare(number), WIDTH * size);
            }
        }
    }

    unsafe fn straight_rows(&mut self, steps: &[i64], Shape { len, rows }: Shape) {
        let (nest, bases) = (self.nest, self.bases);
        let bytes = |form: usize| (steps[form] as isize).wrapping_mul(bases[form].element_bytes);
        let mut input_steps = SmallVec::<[isize; 12]>::new();
        // SAFETY: the promise of `go_straight`. Registers have room for a group of any type for each row.
        unsafe {
            for (number, input) in nest.inputs.iter().enumerate() {
                let Feed::Element(element) = &input.source else {
                    unreachable!("a position lies nowhere")
                };
                let (start, step) = (self.first(element), bytes(element.form));
                if matches!(input.spacing, Spacing::Adjacent) {
                    self.inputs[number] = Lanes { start, step: 1 };
                    input_steps.push(step);
                    continue;
                }
                let (register, size) = (self.register(number), element.dtype.size());
                for row in 0..if step == 0 { 1 } else { rows } {
                    spread(
                        start.offset(row as isize * step),
                        register.add(row * WIDTH * size),
                        size,
                    );
                }
                self.inputs[number] = Lanes {
                    start: register,
                    step: 0,
                };
                input_steps.push(if step == 0 {
                    0
                } else {
                    (WIDTH * size) as isize
                });
            }
            let free = nest.inputs.len();
            let sums = self.folding == Folding::Across && nest.routine.can_sum(len);
            let is_summed =
                |source| matches!(source, Source::Output(it) if sums && nest.routine.is_summed(it));
            let mut output_steps = SmallVec::<[isize; 4]>::new();
            for number in 0..self.outputs.len() {
                let mut sinks = nest
                    .sinks
                    .iter()
                    .filter(|it| it.source == Source::Output(number));
                let (start, step) = match sinks.find(|it| it.may_be_direct || is_summed(it.source))
                {
                    Some(direct) if direct.may_be_direct => {
                        (self.first(&direct.element), bytes(direct.element.form))
                    }
                    sum => (
                        self.register(free + number),
                        sum.map_or(0, |it| WIDTH * it.element.dtype.size()) as isize,
                    ),
                };
                self.outputs[number] = start;
                output_steps.push(step);
            }
            let mut ahead = self.ahead();
            let ahead_steps = nest
                .streams
                .map_or([0; 2], |both| both.map(|it| bytes(it.0)));
            let registers = Registers::new(self.register(free + self.outputs.len()));
            let folds = nest
                .sinks
                .iter()
                .filter_map(|sink| Some((sink, sink.folder.as_ref()?)));

            for row in 0..rows {
                let shape = Shape::line(len);
                match sums {
                    true => nest
                        .routine
                        .sum(self.inputs, self.outputs, shape, registers, ahead),
                    false if nest.is_in_place && !len.is_multiple_of(WIDTH) => {
                        self.in_two_parts(len, registers, ahead)
                    }
                    false => nest
                        .routine
                        .run(self.inputs, self.outputs, shape, registers, ahead),
                }
                for (sink, (folder, state)) in folds.clone().filter(|it| !is_summed(it.0.source)) {
                    let lanes = match sink.source {
                        Source::Input(number) => self.inputs[number].start,
                        Source::Output(number) => self.outputs[number],
                    };
                    if self.folding == Folding::Along {
                        (folder.along)(self.state(*state), lanes, len);
                        continue;
                    }
                    let out = self
                        .result(sink)
                        .offset(row as isize * bytes(sink.element.form));
                    (folder.segments)(self.state(*state), lanes, len, len, out, 0);
                }
                for (lanes, &step) in self.inputs.iter_mut().zip(&input_steps) {
                    lanes.start = lanes.start.wrapping_offset(step);
                }
                for (output, &step) in self.outputs.iter_mut().zip(&output_steps) {
                    *output = output.wrapping_offset(step);
                }
                ahead = Ahead(
                    ahead.0.wrapping_offset(ahead_steps[0]),
                    ahead.1.wrapping_offset(ahead_steps[1]),
                );
            }
            for (sink, (folder, state)) in folds.filter(|it| is_summed(it.0.source)) {
                let Source::Output(number) = sink.source else {
                    unreachable!("only an output is summed")
                };
                let (out, stride) = (self.result(sink), steps[sink.element.form] as isize);
                (folder.segments)(
                    self.state(*state),
                    self.register(free + number),
                    rows * WIDTH,
                    WIDTH,
                    out,
                    stride,
                );
            }
        }
    }
}
