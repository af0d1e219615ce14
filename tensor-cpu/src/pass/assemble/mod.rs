//! Turns a formula into the interpreter's instructions, one of which may be a compiled body.

mod chains;

pub use chains::MOST_LINKS;

use super::{
    ramp,
    steps::{self, Step},
};
use crate::simd::{
    BodyLoop, ChainLoop, Isa, Link, MapLoop, StepLoop, UniformLoop, WIDTH, cast_loop, lane,
    op_loop, uniform_loop,
};
use chains::Chain;
use indicial_ir::{
    DType, Op,
    floats::{FloatPart, Phase, Stride},
    formula::{Formula, Instruction},
    plan::{Carry, Input, Pass, Source},
};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Input(usize),
    Constant(usize),
    Register(usize),
    Output(usize),
}

pub enum Interpreted {
    Operation(MapLoop),
    /// With whether it sums.
    Chain(ChainLoop, Vec<Link>, bool),
}

pub struct Invocation {
    pub run: Interpreted,
    /// What to try first if the second argument is the same in every lane.
    pub by_uniform: Option<UniformLoop>,
    /// The operation, if it can take ramps.
    pub on_ramps: Option<Op>,
    /// Its [cost](super::routine::cost) if it can prefetch as it goes, and else 0.
    pub weight: usize,
    pub arguments: SmallVec<[Slot; 3]>,
    pub result: Slot,
}

#[derive(Clone, Copy)]
pub enum Compiled {
    Lanes(BodyLoop),
    Steps(StepLoop, Stride),
}

pub struct BodyCall {
    pub run: Compiled,
    /// How many instructions come before it.
    pub position: usize,
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

#[derive(Default)]
pub struct Assembly {
    pub instructions: Vec<Invocation>,
    /// So many of the first need only positions. Nothing overwrites their results, so those may serve several runs.
    pub prelude: usize,
    pub body: Option<BodyCall>,
    /// A bit for each output of which it writes just one group of lanes, with the sum of all.
    pub sums: u32,
    /// They follow the instructions.
    pub steps: Vec<Step>,
    pub constants: Vec<[u64; WIDTH]>,
    pub registers: usize,
    /// The bytes that an instruction prefetches for each group of lanes and unit of its weight, in 256ths.
    pub pace: usize,
}

impl Assembly {
    /// The formula takes the inputs of the pass. Without a body, chains add up those of the `sums` that they can.
    pub fn new(
        pass: &Pass,
        formula: &Formula,
        body: Option<(&FloatPart, Compiled)>,
        sums: u32,
        isa: Isa,
    ) -> Self {
        let mut assembler = Assembler::new(formula, isa);
        match body {
            Some(_) => assembler.assembly.sums = sums,
            None => assembler.find_chains(sums),
        }
        let steps = |phase| {
            let phase_of = move |step: usize| body.map_or(Phase::Before, |it| it.0.phases[step]);
            (0..formula.steps.len()).filter(move |&step| phase_of(step) == phase)
        };
        let mut is_prelude = vec![false; formula.steps.len()];
        for number in steps(Phase::Before).filter(|it| !formula.outputs.contains(it)) {
            is_prelude[number] = match &formula.steps[number].0 {
                Instruction::Input(input) => matches!(pass.inputs[*input], Input::Position(_)),
                Instruction::Const(_) => true,
                step => {
                    let varies =
                        |&it: &usize| !matches!(formula.steps[it].0, Instruction::Const(_));
                    step.operands().iter().all(|&it| is_prelude[it])
                        && step.operands().iter().any(varies)
                }
            };
        }
        let (prelude, rest): (Vec<_>, Vec<_>) =
            steps(Phase::Before).partition(|&it| is_prelude[it]);
        prelude.iter().for_each(|&step| assembler.step(step));
        prelude.iter().for_each(|&step| assembler.uses[step] += 1);
        assembler.assembly.prelude = assembler.assembly.instructions.len();
        rest.into_iter().for_each(|step| assembler.step(step));
        if let Some((part, run)) = body {
            assembler.body(part, run);
        }
        steps(Phase::After).for_each(|step| assembler.step(step));
        let mut assembly = assembler.assembly;
        let weight: usize = assembly.instructions.iter().map(|it| it.weight).sum();
        assembly.pace = (256 * size_of::<[f32; WIDTH]>())
            .checked_div(weight)
            .unwrap_or(0);
        assembly
    }

    pub fn is_summed(&self, output: usize) -> bool {
        self.sums.unbounded_shr(output as u32) & 1 == 1
    }

    /// For runs along the steps of a recurrence. `None` if those do not suit it.
    pub fn stepping(pass: &Pass, carries: &[Carry], isa: Isa) -> Option<Self> {
        let (formula, phases) = (&pass.formula, steps::phases(pass, carries)?);
        let mut assembler = Assembler::new(formula, isa);
        let steps = |phase| {
            (0..phases.len())
                .filter(|&it| phases[it] == phase)
                .collect::<Vec<_>>()
        };
        steps(Phase::Before)
            .into_iter()
            .for_each(|step| assembler.step(step));
        steps(Phase::Inside)
            .into_iter()
            .for_each(|step| assembler.scalar_step(step));
        for carry in carries {
            let Source::Output(output) = pass.sinks[carry.sink].source else {
                unreachable!("each carry is an output");
            };
            let dtype = formula.steps[formula.outputs[output]].1;
            let [from, to] =
                [Slot::Output(output), Slot::Input(carry.input)].map(|it| (it, dtype.size()));
            let (run, lag) = (steps::cast(dtype, dtype), carry.lag);
            assembler.assembly.steps.push(Step {
                run,
                slots: [from, from, from, to],
                lag,
            });
        }
        Some(assembler.assembly)
    }
}

struct Assembler<'a> {
    formula: &'a Formula,
    isa: Isa,
    assembly: Assembly,
    /// For each step, where its value lies, and how many uses of it are still to come. A body's never come.
    slots: Vec<Option<Slot>>,
    uses: Vec<usize>,
    free: Vec<Slot>,
    /// For each step, the chain that it ends, and whether it is an earlier link of one.
    chains: Vec<Option<Chain>>,
    is_linked: Vec<bool>,
}

impl<'a> Assembler<'a> {
    fn new(formula: &'a Formula, isa: Isa) -> Self {
        let mut uses = vec![0; formula.steps.len()];
        for (step, _) in &formula.steps {
            step.operands().iter().for_each(|&it| uses[it] += 1);
        }
        Self {
            formula,
            isa,
            assembly: Assembly::default(),
            slots: vec![None; formula.steps.len()],
            uses,
            free: vec![],
            chains: vec![None; formula.steps.len()],
            is_linked: vec![false; formula.steps.len()],
        }
    }

    fn scalar_step(&mut self, position: usize) {
        let (step, dtype) = &self.formula.steps[position];
        let (operands, output) = (step.operands(), self.output(position));
        let own = match step {
            Instruction::Input(input) => Slot::Input(*input),
            _ => output.unwrap_or_else(|| self.register()),
        };
        self.slots[position] = Some(own);
        if operands.is_empty() && output.is_none() {
            return;
        }
        let argument = |number: usize| {
            let step = operands
                .get(number)
                .or(operands.last())
                .copied()
                .unwrap_or(position);
            (self.slot(step), self.formula.steps[step].1.size())
        };
        self.assembly.steps.push(Step {
            run: steps::scalar(self.formula, position),
            slots: [
                argument(0),
                argument(1),
                argument(2),
                (output.unwrap_or(own), dtype.size()),
            ],
            lag: 0,
        });
    }

    fn slot(&self, step: usize) -> Slot {
        self.slots[step].expect("a step follows its operands")
    }

    fn output(&self, step: usize) -> Option<Slot> {
        let position = self.formula.outputs.iter().position(|&it| it == step);
        position.map(Slot::Output)
    }

    fn register(&mut self) -> Slot {
        self.free.pop().unwrap_or_else(|| {
            self.assembly.registers += 1;
            Slot::Register(self.assembly.registers - 1)
        })
    }

    fn cast(&mut self, from: Slot, types: [DType; 2], to: Option<Slot>) -> Slot {
        let result = to.unwrap_or_else(|| self.register());
        self.assembly.instructions.push(Invocation {
            run: Interpreted::Operation(cast_loop(types[0], types[1], self.isa)),
            by_uniform: None,
            on_ramps: None,
            weight: 0,
            arguments: [from][..].into(),
            result,
        });
        result
    }

    fn step(&mut self, position: usize) {
        let (step, dtype) = &self.formula.steps[position];
        if self.is_linked[position] {
            return;
        }
        let output = self.output(position);
        let mut operands = SmallVec::<[usize; 3]>::from_slice(step.operands());
        let operand_type = operands
            .last()
            .map_or(*dtype, |&it| self.formula.steps[it].1);
        // The result is placed before its operands are freed, so no loop runs in place.
        let slot = match step {
            Instruction::Input(input) => Slot::Input(*input),
            Instruction::Const(value) => {
                self.assembly.constants.push(lane::splat(*value, *dtype));
                Slot::Constant(self.assembly.constants.len() - 1)
            }
            Instruction::Cast(to, from) => self.cast(self.slot(*from), [operand_type, *to], output),
            Instruction::Call(..) if let Some(chain) = self.chains[position].take() => {
                let result = output.unwrap_or_else(|| self.register());
                operands = self.chain(&chain, result);
                result
            }
            Instruction::Call(op, _) => {
                let result = output.unwrap_or_else(|| self.register());
                let takes_ramps = operand_type == DType::I64 && ramp::takes_ramps(*op);
                self.assembly.instructions.push(Invocation {
                    run: Interpreted::Operation(op_loop(*op, operand_type, self.isa)),
                    by_uniform: uniform_loop(*op, operand_type, self.isa),
                    on_ramps: (takes_ramps && output.is_none()).then_some(*op),
                    weight: if operand_type == DType::F32 {
                        super::routine::cost(step)
                    } else {
                        0
                    },
                    arguments: operands.iter().map(|&it| self.slot(it)).collect(),
                    result,
                });
                result
            }
        };
        if operands.is_empty() && output.is_some() {
            self.cast(slot, [*dtype; 2], output);
        }
        self.slots[position] = Some(slot);
        for operand in operands {
            self.uses[operand] -= 1;
            if let (0, slot @ Slot::Register(_)) = (self.uses[operand], self.slot(operand)) {
                self.free.push(slot);
            }
        }
    }

    /// A body takes and gives `bool`s as floats.
    fn body(&mut self, part: &FloatPart, run: Compiled) {
        let formula = self.formula;
        let is_flag = |step: usize| formula.steps[step].1 == DType::Bool;
        let mut argument = |&step: &usize| match is_flag(step) {
            true => self.cast(self.slot(step), [DType::Bool, part.dtype], None),
            false => self.slot(step),
        };
        let arguments = part.inputs.iter().map(&mut argument).collect();
        let mut result = |&step: &usize| {
            let output = self.output(step).filter(|_| !is_flag(step));
            output.unwrap_or_else(|| self.register())
        };
        let results: Vec<_> = part.outputs.iter().map(&mut result).collect();
        let position = self.assembly.instructions.len();
        for (&step, &slot) in part.outputs.iter().zip(&results) {
            self.slots[step] = Some(match is_flag(step) {
                true => self.cast(slot, [part.dtype, DType::Bool], self.output(step)),
                false => slot,
            });
        }
        self.assembly.body = Some(BodyCall {
            run,
            position,
            arguments,
            results,
        });
    }
}
