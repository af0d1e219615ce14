//! The block interpreter. It applies one operation at a time to a whole run, so that dispatch costs next to nothing.

use super::{
    assemble::{Assembly, BodyCall, Compiled, Interpreted, Invocation, MOST_LINKS, Slot},
    ramp::{self, RAMP, Ramp, Shape},
    routine::{REGISTER_BYTES, Registers, Routine},
    steps,
};
use crate::simd::{Ahead, Lanes, Pace, WIDTH};
use indicial_ir::floats::Stride;
use smallvec::SmallVec;
use std::mem::MaybeUninit;

impl Routine {
    /// # Safety
    /// That of [`Self::run`].
    pub(super) unsafe fn interpret(
        &self,
        assembly: &Assembly,
        inputs: &[Lanes],
        outputs: &[*mut u8],
        shape: Shape,
        registers: Registers,
        ahead: Ahead,
    ) {
        let register = |number: usize| Lanes {
            start: registers.start.wrapping_add(number * REGISTER_BYTES),
            step: 1,
        };
        let mut room = SmallVec::new();
        let lanes = fill(&mut room, inputs.len() + assembly.registers, |at| {
            inputs
                .get(at)
                .map_or_else(|| register(at - inputs.len()), |it| it.by_fields())
        });
        let mut machine = Machine {
            routine: self,
            assembly,
            lanes,
            inputs: inputs.len(),
            outputs,
            registers: registers.start,
            shape,
        };
        let skipped = if registers.hold_prelude {
            assembly.prelude
        } else {
            0
        };
        let instructions = &assembly.instructions[skipped..];
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(body) = &assembly.body {
                let (before, after) = instructions.split_at(body.position - skipped);
                before
                    .iter()
                    .for_each(|it| machine.execute(it, &Pace::NONE));
                machine.call(body, ahead.or(registers.start));
                return after.iter().for_each(|it| machine.execute(it, &Pace::NONE));
            }
            if !ahead.is_none() && assembly.pace > 0 && self.lane_bytes() == size_of::<f32>() {
                let mut ahead = ahead;
                for instruction in instructions {
                    let bytes = (instruction.weight * assembly.pace).div_ceil(256);
                    machine.execute(instruction, &Pace { ahead, bytes });
                    ahead = ahead.plus(shape.total() / WIDTH * bytes);
                }
                return;
            }
            // Other prefetches are spread over the instructions, so that few wait at a time.
            let share = match ahead.is_none() {
                true => 0,
                false => {
                    (shape.total() * self.lane_bytes()).div_ceil(64 * instructions.len().max(1))
                }
            };
            for (number, instruction) in instructions.iter().enumerate() {
                (number * share..(number + 1) * share)
                    .for_each(|line| ahead.plus(64 * line).prefetch());
                machine.execute(instruction, &Pace::NONE);
            }
            if !assembly.steps.is_empty() {
                let results = assembly.steps.iter().map(|it| it.slots[3].0);
                for slot in results.filter(|it| matches!(it, Slot::Register(_))) {
                    machine.place(slot, 1);
                }
                steps::run(&assembly.steps, shape.total(), |slot| machine.read(slot));
            }
        }
    }
}

/// Fills an empty list. Pushing would test for the heap and store the length for each item, in every run.
#[inline(always)]
fn fill<T: Copy>(
    list: &mut SmallVec<[T; 24]>,
    len: usize,
    mut item: impl FnMut(usize) -> T,
) -> &mut [T] {
    list.reserve(len);
    let start = list.as_mut_ptr();
    // SAFETY: there is room for so many, and each is written before it counts.
    unsafe {
        (0..len).for_each(|at| start.add(at).write(item(at)));
        list.set_len(len);
    }
    list
}

/// The state of one run. Its unsafe methods rely on the promise of [`Routine::run`].
struct Machine<'a> {
    routine: &'a Routine,
    assembly: &'a Assembly,
    /// Those of the inputs, and then of the registers.
    lanes: &'a mut [Lanes],
    inputs: usize,
    outputs: &'a [*mut u8],
    registers: *mut u8,
    shape: Shape,
}

impl Machine<'_> {
    #[inline(always)]
    fn read(&self, slot: Slot) -> Lanes {
        match slot {
            Slot::Input(number) => self.lanes[number].by_fields(),
            Slot::Register(number) => self.lanes[self.inputs + number].by_fields(),
            Slot::Constant(number) => Lanes {
                start: self.assembly.constants[number].as_ptr().cast(),
                step: 0,
            },
            Slot::Output(number) => Lanes {
                start: self.outputs[number],
                step: 1,
            },
        }
    }

    /// Where a result goes, whose lanes will have this step.
    #[inline(always)]
    fn place(&mut self, slot: Slot, step: usize) -> *mut u8 {
        match slot {
            Slot::Output(number) => self.outputs[number],
            Slot::Register(number) => {
                let start = self.registers.wrapping_add(number * REGISTER_BYTES);
                self.lanes[self.inputs + number] = Lanes { start, step };
                start
            }
            Slot::Input(_) | Slot::Constant(_) => {
                unreachable!("results go to registers and outputs")
            }
        }
    }

    /// Where a result goes, and its lanes. What is the same in every lane is computed for one group only.
    #[inline(always)]
    fn room(&mut self, slot: Slot, varies: bool) -> (*mut u8, usize) {
        let varies = varies || matches!(slot, Slot::Output(_));
        (
            self.place(slot, varies.into()),
            if varies { self.shape.total() } else { WIDTH },
        )
    }

    #[inline(always)]
    fn arguments(&self, instruction: &Invocation) -> [Lanes; 3] {
        let mut arguments = [Lanes::UNUSED; 3];
        for (lanes, &slot) in arguments.iter_mut().zip(&instruction.arguments) {
            *lanes = self.read(slot);
        }
        arguments
    }

    #[inline(always)]
    unsafe fn execute(&mut self, instruction: &Invocation, pace: &Pace) {
        let run = match &instruction.run {
            Interpreted::Operation(run) => run,
            Interpreted::Chain(run, links, sums) => {
                let (mut arguments, mut varies) = ([MaybeUninit::uninit(); MOST_LINKS + 1], false);
                for (lanes, &slot) in arguments.iter_mut().zip(&instruction.arguments) {
                    varies |= lanes.write(self.read(slot)).step != 0;
                }
                let (out, len) = self.room(instruction.result, varies);
                // SAFETY: see the type. Those arguments were just written, and a chain has no type that may be a ramp.
                return unsafe {
                    run(
                        links,
                        arguments[..links.len() + 1].assume_init_ref(),
                        out,
                        len,
                        *sums,
                        pace,
                    )
                };
            }
        };
        let mut arguments = self.arguments(instruction);
        if arguments.iter().any(|it| it.step == RAMP) {
            // SAFETY: see the type.
            if unsafe { self.on_ramps(instruction, &arguments) } {
                return;
            }
            arguments = self.arguments(instruction);
        }
        let (out, len) = self.room(instruction.result, arguments.iter().any(|it| it.step != 0));
        // SAFETY: each loop was chosen for its operands' types, and a register holds a run of any.
        unsafe {
            let by_uniform = instruction.by_uniform.filter(|_| arguments[1].step == 0);
            if !by_uniform.is_some_and(|run| run(arguments.as_ptr(), out, len)) {
                run(arguments.as_ptr(), &out, len, pace);
            }
        }
    }

    /// Does the instruction, or else writes out its ramps and returns `false`.
    unsafe fn on_ramps(&mut self, instruction: &Invocation, arguments: &[Lanes; 3]) -> bool {
        let out = self.place(instruction.result, 1);
        let arguments = &arguments[..instruction.arguments.len()];
        // SAFETY: see the type. Only an instruction on `i64` whose result is a register takes ramps.
        unsafe {
            if let Some(result) = instruction
                .on_ramps
                .and_then(|op| ramp::apply(op, arguments, self.shape, out))
            {
                self.place(instruction.result, result.step);
                return true;
            }
            for slot in &instruction.arguments {
                let lanes = match *slot {
                    Slot::Input(number) => &mut self.lanes[number],
                    Slot::Register(number) => &mut self.lanes[self.inputs + number],
                    _ => continue,
                };
                if lanes.step == RAMP {
                    Ramp::write_out(lanes, self.shape, self.routine.settings.isa);
                }
            }
        }
        false
    }

    unsafe fn call(&mut self, body: &BodyCall, ahead: Ahead) {
        let (mut arguments, mut results) = (SmallVec::new(), SmallVec::new());
        fill(&mut arguments, body.arguments.len(), |at| {
            self.read(body.arguments[at])
        });
        fill(&mut results, body.results.len(), |at| {
            self.place(body.results[at], 1)
        });
        let constants = self.routine.constants.as_ptr().cast();
        // SAFETY: see the type. A body takes no ramps: it has floats, or its routine takes none.
        unsafe {
            let (arguments, results) = (arguments.as_ptr(), results.as_ptr());
            let Shape { len, rows } = self.shape;
            match body.run {
                Compiled::Lanes(run) => run(arguments, constants, results, len * rows, ahead),
                Compiled::Steps(run, Stride { steps, .. }) => run(
                    arguments,
                    constants,
                    results,
                    len * steps.min(rows),
                    rows.div_ceil(steps),
                ),
            }
        }
    }
}
