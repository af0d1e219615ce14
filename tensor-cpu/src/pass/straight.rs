//! A short way through rows that are each one run, and whose operands need no moving.
//!
//! All that the general walk decides for each run is decided once, and then only pointers advance.

use super::{
    nest::{BoundSink, Feed, Nest, Spacing},
    ramp::Shape,
    routine::{REGISTER_BYTES, Registers},
    stage::spread,
    walk::Folding,
};
use crate::simd::{Ahead, FOLD_STATE_BYTES, Folder, Lanes, RUN, WIDTH};
use indicial_ir::plan::{Combine, Source};

/// A register holds a group of lanes for each of so many rows.
pub const MOST_ROWS: usize = RUN / WIDTH;
const MOST_INPUTS: usize = 16;
const MOST_OUTPUTS: usize = 8;

/// What becomes of each operand.
pub struct Route {
    inputs: Vec<Inlet>,
    outputs: Vec<Outlet>,
    folds: Vec<Folded>,
}

struct Inlet {
    form: usize,
    bytes: usize,
    /// Whether a row has only one element of it.
    is_single: bool,
}

struct Outlet {
    /// `None` if it is only folded.
    form: Option<usize>,
    bytes: usize,
    /// Whether the formula can sum a row of it to one group.
    is_summed: bool,
}

struct Folded {
    source: Source,
    folder: Folder,
    state: usize,
    form: usize,
    piece_bytes: usize,
}

impl Route {
    /// If the inputs lie as the formula takes them, and the sinks take the formula's lanes as they are.
    pub fn of(nest: &Nest) -> Option<Self> {
        let suits = |(number, sink): (usize, &BoundSink)| match sink.combine {
            // Inputs are folded after the formula here, which must not have overwritten them.
            Combine::Fold(_) => !(nest.is_in_place && matches!(sink.source, Source::Input(_))),
            _ => {
                let mut earlier = nest.sinks[..number].iter();
                sink.may_be_direct
                    && !earlier.any(|it| it.may_be_direct && it.source == sink.source)
            }
        };
        let fits = nest.inputs.len() <= MOST_INPUTS && nest.routine.outputs() <= MOST_OUTPUTS;
        (fits && !nest.has_rows && nest.sinks.iter().enumerate().all(suits)).then_some(())?;
        let inputs = nest
            .inputs
            .iter()
            .map(|input| match (&input.source, &input.spacing) {
                (Feed::Element(element), spacing @ (Spacing::Adjacent | Spacing::Single)) => {
                    Some(Inlet {
                        form: element.form,
                        bytes: element.dtype.size(),
                        is_single: matches!(spacing, Spacing::Single),
                    })
                }
                _ => None,
            });
        let types = nest.routine.formula().output_types();
        let outputs = types.enumerate().map(|(number, dtype)| {
            let mut direct = nest.sinks.iter().filter(|it| it.may_be_direct);
            Outlet {
                form: direct
                    .find(|it| it.source == Source::Output(number))
                    .map(|it| it.element.form),
                bytes: dtype.size(),
                is_summed: nest.routine.is_summed(number),
            }
        });
        let folds = nest.sinks.iter().filter_map(|sink| {
            let (folder, state) = sink.folder?;
            Some(Folded {
                source: sink.source,
                folder,
                state: state * FOLD_STATE_BYTES,
                form: sink.element.form,
                piece_bytes: sink.piece_bytes,
            })
        });
        Some(Self {
            inputs: inputs.collect::<Option<_>>()?,
            outputs: outputs.collect(),
            folds: folds.collect(),
        })
    }

    /// Whether it can run rows of so many lanes.
    pub fn takes(&self, nest: &Nest, len: usize) -> bool {
        let is_uneven = nest.is_in_place && !len.is_multiple_of(WIDTH);
        (WIDTH..=RUN).contains(&len) && !(is_uneven && self.has_folds())
    }

    pub fn has_folds(&self) -> bool {
        !self.folds.is_empty()
    }
}

/// Some rows of a block. Its unsafe methods need the promise of [`Nest::run`], and `locate` to be right for those rows.
pub struct Straight<'a, L> {
    pub nest: &'a Nest,
    pub route: &'a Route,
    /// For a form, its element at the start of the first row, its bytes, and the elements from row to row.
    pub locate: L,
    pub folding: Folding,
    pub registers: *mut u8,
    pub piece: usize,
}

/// The lanes of each operand in the present row, and the bytes to those in the next.
struct Pointers {
    inputs: [Lanes; MOST_INPUTS],
    outputs: [*mut u8; MOST_OUTPUTS],
    input_steps: [isize; MOST_INPUTS],
    output_steps: [isize; MOST_OUTPUTS],
}

impl<L: Fn(usize) -> (*mut u8, isize, isize)> Straight<'_, L> {
    fn register(&self, number: usize) -> *mut u8 {
        self.registers.wrapping_add(number * REGISTER_BYTES)
    }

    fn spare(&self, output: usize) -> *mut u8 {
        self.register(self.route.inputs.len() + output)
    }

    fn free_registers(&self) -> Registers {
        Registers::new(self.spare(self.route.outputs.len()))
    }

    fn state(&self, fold: &Folded) -> *mut u8 {
        self.register(self.nest.registers())
            .wrapping_add(fold.state)
    }

    /// A fold's result for a row, and the elements to the next.
    fn result(&self, fold: &Folded, row: usize) -> (*mut u8, isize) {
        let (start, bytes, stride) = (self.locate)(fold.form);
        let first = start.wrapping_add(self.piece * fold.piece_bytes);
        (first.wrapping_offset(row as isize * stride * bytes), stride)
    }

    #[inline(always)]
    unsafe fn pointers(&self, rows: usize, sums: bool) -> Pointers {
        let mut all = Pointers {
            inputs: [Lanes::UNUSED; MOST_INPUTS],
            outputs: [std::ptr::null_mut(); MOST_OUTPUTS],
            input_steps: [0; MOST_INPUTS],
            output_steps: [0; MOST_OUTPUTS],
        };
        let located = |form| {
            let (start, bytes, stride) = (self.locate)(form);
            (start, stride.wrapping_mul(bytes))
        };
        for (number, input) in self.route.inputs.iter().enumerate() {
            let (mut start, mut step) = located(input.form);
            if input.is_single {
                let (register, group) = (self.register(number), WIDTH * input.bytes);
                for row in 0..if step == 0 { 1 } else { rows } {
                    // SAFETY: see the type. A register has room for a group of any type for each row.
                    unsafe {
                        spread(
                            start.offset(row as isize * step),
                            register.add(row * group),
                            input.bytes,
                        )
                    };
                }
                (start, step) = (register, if step == 0 { 0 } else { group as isize });
            }
            all.inputs[number] = Lanes {
                start,
                step: usize::from(!input.is_single),
            };
            all.input_steps[number] = step;
        }
        for (number, output) in self.route.outputs.iter().enumerate() {
            let kept = if sums && output.is_summed {
                WIDTH * output.bytes
            } else {
                0
            };
            (all.outputs[number], all.output_steps[number]) = output
                .form
                .map_or((self.spare(number), kept as isize), located);
        }
        all
    }

    /// Runs up to [`MOST_ROWS`] rows that it [takes](Route::takes). Folds across the lanes are finished, and those along them go on.
    #[inline(always)]
    pub unsafe fn run(&self, Shape { len, rows }: Shape) {
        let (Self { nest, route, .. }, shape) = (self, Shape::line(len));
        let sums = self.folding == Folding::Across && nest.routine.can_sum(len);
        let is_summed = |output: usize| sums && route.outputs[output].is_summed;
        let is_by_row =
            |fold: &&Folded| matches!(fold.source, Source::Output(it) if !is_summed(it));
        let stream = |(form, lead): (usize, i64)| {
            let (start, bytes, stride) = (self.locate)(form);
            (
                start
                    .wrapping_offset((lead as isize).wrapping_mul(bytes))
                    .cast_const(),
                stride.wrapping_mul(bytes),
            )
        };
        let [first, second] = nest
            .streams
            .map_or([(Ahead::NONE.0, 0); 2], |both| both.map(stream));
        let (mut ahead, registers) = (Ahead(first.0, second.0), self.free_registers());
        let has_folds_by_row = route.folds.iter().any(|it| is_by_row(&it));
        // SAFETY: see the type.
        unsafe {
            let Pointers {
                inputs,
                outputs,
                input_steps,
                output_steps,
            } = &mut self.pointers(rows, sums);
            let (inputs, outputs) = (
                &mut inputs[..route.inputs.len()],
                &mut outputs[..route.outputs.len()],
            );
            for row in 0..if outputs.is_empty() { 0 } else { rows } {
                match sums {
                    true => nest.routine.sum(inputs, outputs, shape, registers, ahead),
                    false if nest.is_in_place && !len.is_multiple_of(WIDTH) => {
                        self.in_two_parts(inputs, outputs, len, ahead)
                    }
                    false => nest.routine.run(inputs, outputs, shape, registers, ahead),
                }
                if has_folds_by_row {
                    for fold in route.folds.iter().filter(is_by_row) {
                        let (Source::Output(number) | Source::Input(number)) = fold.source;
                        self.fold(fold, outputs[number], 0, row, shape);
                    }
                }
                for (lanes, &step) in inputs.iter_mut().zip(&*input_steps) {
                    lanes.start = lanes.start.wrapping_offset(step);
                }
                for (output, &step) in outputs.iter_mut().zip(&*output_steps) {
                    *output = output.wrapping_offset(step);
                }
                ahead = Ahead(
                    ahead.0.wrapping_offset(first.1),
                    ahead.1.wrapping_offset(second.1),
                );
            }
            for fold in route.folds.iter().filter(|it| !is_by_row(it)) {
                let (lanes, len, pitch) = match fold.source {
                    Source::Output(number) => (self.spare(number), WIDTH, WIDTH as isize),
                    Source::Input(number) => {
                        let (start, _, pitch) = (self.locate)(route.inputs[number].form);
                        (start, len, pitch)
                    }
                };
                self.fold(fold, lanes, pitch, 0, Shape { len, rows });
            }
        }
    }

    /// Folds rows from `first` on, which are `pitch` elements apart.
    #[inline(always)]
    unsafe fn fold(
        &self,
        fold: &Folded,
        lanes: *const u8,
        pitch: isize,
        first: usize,
        Shape { len, rows }: Shape,
    ) {
        let (state, folder) = (self.state(fold), &fold.folder);
        // SAFETY: see the type.
        unsafe {
            match self.folding {
                Folding::Along if rows == 1 => (folder.along)(state, lanes, len),
                Folding::Along => (folder.rows)(state, lanes, len, pitch, rows),
                _ => {
                    let (together, bytes) = (
                        if pitch == len as isize { rows } else { 1 },
                        (self.locate)(fold.form).1,
                    );
                    for row in (0..rows).step_by(together) {
                        let (lanes, (out, stride)) = (
                            lanes.offset(row as isize * pitch * bytes),
                            self.result(fold, first + row),
                        );
                        (folder.segments)(state, lanes, together * len, len, out, stride);
                    }
                }
            }
        }
    }

    /// Starts the folds along the lanes.
    pub unsafe fn start_folds(&self, len: usize) {
        for fold in &self.route.folds {
            // SAFETY: see the type.
            unsafe { (fold.folder.start)(self.state(fold), len) };
        }
    }

    /// Stores their results. The form of each has so many elements from lane to lane.
    pub unsafe fn finish_folds(&self, len: usize, strides: &[i64]) {
        for fold in &self.route.folds {
            // SAFETY: see the type.
            unsafe {
                (fold.folder.finish)(
                    self.state(fold),
                    len,
                    self.result(fold, 0).0,
                    strides[fold.form] as isize,
                )
            };
        }
    }

    /// Runs one row that is shorter than a group, through registers. There must be no folds.
    #[inline(always)]
    pub unsafe fn run_short(&self, len: usize) {
        let Route {
            inputs, outputs, ..
        } = self.route;
        // SAFETY: see the type. A register holds a group of any type.
        unsafe {
            let mut all = self.pointers(1, false);
            for (number, input) in inputs.iter().enumerate().filter(|it| !it.1.is_single) {
                let register = self.register(number);
                register.copy_from_nonoverlapping(all.inputs[number].start, len * input.bytes);
                all.inputs[number].start = register;
            }
            let spares: [_; MOST_OUTPUTS] = std::array::from_fn(|it| self.spare(it));
            let (lanes, spares) = (&all.inputs[..inputs.len()], &spares[..outputs.len()]);
            (self.nest.routine).run(
                lanes,
                spares,
                Shape::line(len),
                self.free_registers(),
                Ahead::NONE,
            );
            for ((output, spare), target) in outputs.iter().zip(spares).zip(all.outputs) {
                target.copy_from(*spare, len * output.bytes);
            }
        }
    }

    /// Runs the formula in place on the whole groups, and then on a last one. That overlaps the group before and spoils it, so
    /// that one is put back.
    #[inline(never)]
    unsafe fn in_two_parts(&self, inputs: &[Lanes], outputs: &[*mut u8], len: usize, ahead: Ahead) {
        let (routine, registers, whole) =
            (&self.nest.routine, self.free_registers(), len - len % WIDTH);
        let (mut last_inputs, mut last_outputs) = (
            [Lanes::UNUSED; MOST_INPUTS],
            [std::ptr::null_mut(); MOST_OUTPUTS],
        );
        let sizes = || {
            outputs
                .iter()
                .zip(self.route.outputs.iter().map(|it| it.bytes))
                .enumerate()
        };
        // SAFETY: see the type. Without folds each output is direct, which leaves its register free.
        unsafe {
            routine.run(inputs, outputs, Shape::line(whole), registers, ahead);
            for (number, (lanes, input)) in inputs.iter().zip(&self.route.inputs).enumerate() {
                let start = lanes.start.add(lanes.step * (len - WIDTH) * input.bytes);
                last_inputs[number] = Lanes { start, ..*lanes };
            }
            for (number, (output, size)) in sizes() {
                (output.add((whole - WIDTH) * size))
                    .copy_to_nonoverlapping(self.spare(number), WIDTH * size);
                last_outputs[number] = output.add((len - WIDTH) * size);
            }
            let (inputs, last) = (&last_inputs[..inputs.len()], &last_outputs[..outputs.len()]);
            routine.run(inputs, last, Shape::line(WIDTH), registers, Ahead::NONE);
            for (number, (output, size)) in sizes() {
                (output.add((whole - WIDTH) * size))
                    .copy_from_nonoverlapping(self.spare(number), WIDTH * size);
            }
        }
    }
}
