//! A formula made runnable: its compiled body, or the block interpreter, which applies one operation
//! at a time to a whole run so that dispatch costs next to nothing.

use super::ramp::{RAMP, Threshold};
use crate::settings::Settings;
use crate::simd::{
    Ahead, BodyLoop, Isa, Lanes, MapLoop, RUN, WIDTH, cast_loop, lane, op_loop, prefetch,
};
use indicial_ir::DType;
use indicial_ir::{
    formula::{Formula, Instruction},
    function::Class,
};
use smallvec::SmallVec;

/// Room for a run of any type. The extra line keeps registers apart in the cache.
pub const REGISTER_BYTES: usize = RUN * 8 + 64;

pub struct Routine {
    pub settings: Settings,
    body: Option<BodyLoop>,
    /// See [`Body::find_sum`](crate::Body::find_sum).
    pub sum: Option<BodyLoop>,
    /// The loop of the only instruction, if that takes the inputs as they come.
    lone: Option<MapLoop>,
    instructions: Vec<Invocation>,
    constants: Vec<[u64; WIDTH]>,
    /// For each input, whether it may be given as a ramp.
    takes_ramp: Vec<bool>,
    registers: usize,
    outputs: usize,
    cost: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Input(usize),
    Constant(usize),
    Register(usize),
    Output(usize),
}

struct Invocation {
    run: MapLoop,
    /// What it does if an argument is a ramp.
    threshold: Option<Threshold>,
    arguments: SmallVec<[Slot; 3]>,
    result: Slot,
}

impl Routine {
    pub fn new(formula: &Formula, body: Option<BodyLoop>, settings: Settings) -> Self {
        let cost = |(step, _): &(Instruction, _)| match step {
            Instruction::Call(op, _) if matches!(op.class(), Class::Float | Class::Inexact) => 8,
            _ => 1,
        };
        let mut routine = Self {
            settings,
            body,
            sum: None,
            lone: None,
            instructions: vec![],
            constants: vec![],
            takes_ramp: vec![],
            registers: 0,
            outputs: formula.outputs.len(),
            cost: formula.steps.iter().map(cost).sum(),
        };
        if body.is_none() {
            routine.assemble(formula, settings.isa);
        }
        routine
    }

    pub fn with_sum(self, sum: Option<BodyLoop>) -> Self {
        Self { sum, ..self }
    }

    fn assemble(&mut self, formula: &Formula, isa: Isa) {
        let operands = |step: &Instruction| match step {
            Instruction::Call(_, arguments) => arguments.clone(),
            Instruction::Cast(_, from) => vec![*from],
            Instruction::Input(_) | Instruction::Const(_) => vec![],
        };
        let mut last_use = vec![0; formula.steps.len()];
        for (position, (step, _)) in formula.steps.iter().enumerate() {
            operands(step)
                .into_iter()
                .for_each(|operand| last_use[operand] = position);
        }

        let (mut slots, mut free) = (Vec::new(), Vec::new());
        for (position, (step, dtype)) in formula.steps.iter().enumerate() {
            let output = formula
                .outputs
                .iter()
                .position(|&output| output == position)
                .map(Slot::Output);
            let operands = operands(step);
            let operand_type = operands
                .last()
                .map_or(*dtype, |&operand| formula.steps[operand].1);
            let run = match step {
                Instruction::Call(op, _) => op_loop(*op, operand_type, isa),
                Instruction::Cast(to, _) => cast_loop(operand_type, *to, isa),
                Instruction::Input(input) => {
                    slots.push(self.leaf(
                        Slot::Input(*input),
                        output.map(|to| (to, cast_loop(*dtype, *dtype, isa))),
                    ));
                    continue;
                }
                Instruction::Const(value) => {
                    self.constants.push(lane::splat(*value, *dtype));
                    let slot = Slot::Constant(self.constants.len() - 1);
                    slots.push(
                        self.leaf(slot, output.map(|to| (to, cast_loop(*dtype, *dtype, isa)))),
                    );
                    continue;
                }
            };
            // The result is placed before its operands are freed, so no loop runs in place.
            let result = output.or_else(|| free.pop()).unwrap_or_else(|| {
                self.registers += 1;
                Slot::Register(self.registers - 1)
            });
            let threshold = if let Instruction::Call(op, _) = step
                && operand_type == DType::I64
            {
                Threshold::of(*op)
            } else {
                None
            };
            self.instructions.push(Invocation {
                run,
                threshold,
                arguments: operands.iter().map(|&n| slots[n]).collect(),
                result,
            });
            for operand in operands {
                let slot = slots[operand];
                if last_use[operand] == position
                    && matches!(slot, Slot::Register(_))
                    && !free.contains(&slot)
                {
                    free.push(slot);
                }
            }
            slots.push(result);
        }
        let is_only_compared = |input| {
            let mut uses = self
                .instructions
                .iter()
                .filter(|it| it.arguments.contains(&Slot::Input(input)));
            uses.all(|instruction| instruction.threshold.is_some())
        };
        self.takes_ramp = (0..formula.input_types().count())
            .map(is_only_compared)
            .collect();
        if let [
            Invocation {
                run,
                threshold: None,
                arguments,
                ..
            },
        ] = &self.instructions[..]
        {
            let is_in_order = arguments
                .iter()
                .enumerate()
                .all(|(number, slot)| *slot == Slot::Input(number));
            self.lone = is_in_order.then_some(*run);
        }
    }

    /// An input or constant needs an instruction only to be copied to an output.
    fn leaf(&mut self, slot: Slot, copy: Option<(Slot, MapLoop)>) -> Slot {
        self.instructions
            .extend(copy.map(|(result, run)| Invocation {
                run,
                threshold: None,
                arguments: [slot][..].into(),
                result,
            }));
        slot
    }

    pub fn takes_ramp(&self, input: usize) -> bool {
        self.takes_ramp.get(input) == Some(&true)
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    pub fn is_compiled(&self) -> bool {
        self.body.is_some()
    }

    /// Whether an output may be one of the inputs: each lane is then read for the last time before it
    /// is written.
    pub fn runs_in_place(&self) -> bool {
        self.is_compiled() || self.outputs == 1
    }

    pub fn registers(&self) -> usize {
        self.registers
    }

    /// A rough count of simple operations per lane.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// # Safety
    /// That of [`MapLoop`], with the formula's types and ramps where it takes them. `registers` must be
    /// initialised memory for [`Self::registers`] registers.
    #[inline]
    pub unsafe fn run(
        &self,
        inputs: &[Lanes],
        outputs: &[*mut u8],
        len: usize,
        registers: *mut u8,
        ahead: Option<Ahead>,
    ) {
        if let Some(body) = self.body {
            // SAFETY: the caller's promise; the body was matched to the formula's counts and types.
            return unsafe {
                body(
                    inputs.as_ptr(),
                    outputs.as_ptr(),
                    len,
                    ahead.unwrap_or([registers.cast_const().cast(); 2]),
                )
            };
        }
        match self.lone {
            // SAFETY: the caller's promise; the loop was chosen for the formula's types.
            Some(operation) if ahead.is_none() => unsafe {
                operation(inputs.as_ptr(), outputs.as_ptr(), len)
            },
            // SAFETY: the caller's promise.
            _ => unsafe { self.interpret(inputs, outputs, len, registers, ahead) },
        }
    }

    /// # Safety
    /// That of [`Self::run`].
    unsafe fn interpret(
        &self,
        inputs: &[Lanes],
        outputs: &[*mut u8],
        len: usize,
        registers: *mut u8,
        ahead: Option<Ahead>,
    ) {
        let register = |number: usize| registers.wrapping_add(number * REGISTER_BYTES);
        let mut steps = SmallVec::<[u8; 32]>::from_elem(0, self.registers);
        let share = ahead.map_or(0, |_| len.div_ceil(WIDTH * self.instructions.len()));
        for (number, instruction) in self.instructions.iter().enumerate() {
            // The prefetches are spread over the instructions, so that few wait at a time.
            if let Some(ahead) = ahead {
                for group in number * share..(number + 1) * share {
                    ahead
                        .iter()
                        .for_each(|stream| prefetch(stream.wrapping_add(group * WIDTH)));
                }
            }
            let mut arguments = [Lanes::UNUSED; 3];
            for (lanes, slot) in arguments.iter_mut().zip(&instruction.arguments) {
                *lanes = match *slot {
                    Slot::Input(number) => inputs[number],
                    Slot::Constant(number) => Lanes {
                        start: self.constants[number].as_ptr().cast(),
                        step: 0,
                    },
                    Slot::Register(number) => Lanes {
                        start: register(number),
                        step: steps[number].into(),
                    },
                    Slot::Output(number) => Lanes {
                        start: outputs[number],
                        step: 1,
                    },
                };
            }
            let (out, len) = match instruction.result {
                Slot::Output(number) => (outputs[number], len),
                Slot::Register(number) => {
                    // What is the same in every lane is computed for one group only.
                    steps[number] = arguments.iter().any(|lanes| lanes.step != 0).into();
                    (
                        register(number),
                        if steps[number] == 0 { WIDTH } else { len },
                    )
                }
                Slot::Input(_) | Slot::Constant(_) => {
                    unreachable!("results go to registers and outputs")
                }
            };
            if let Some(threshold) = instruction.threshold
                && arguments.iter().any(|lanes| lanes.step == RAMP)
            {
                // SAFETY: both arguments are `i64`, and the result takes flags.
                let differ = unsafe { threshold.compare([arguments[0], arguments[1]], out, len) };
                if let Slot::Register(number) = instruction.result {
                    steps[number] = differ.into();
                }
                continue;
            }
            // SAFETY: each loop was chosen for its operands' types, and a register holds a run of any.
            unsafe { (instruction.run)(arguments.as_ptr(), &out, len) };
        }
    }
}
