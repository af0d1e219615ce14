//! The part of a formula that a compiled body can do: its work on floats of one type.
//!
//! Whatever leads up to that part, such as a comparison of positions, and whatever follows it, such as a cast to an
//! integer, is left to the interpreter. So one body serves `f32` and `f64`, any types around them, and any constants.

use crate::{
    DType, Op, Scalar,
    formula::{Formula, Instruction},
    plan::{Carry, Pass, Source},
};

/// For each input of a part, whether it is one of the outputs from an earlier step of a recurrence. It is one number, so
/// that it can be a generic argument: a byte for each input, with the lag in its low bits.
#[derive(Clone, Copy, PartialEq)]
pub struct Carries(pub u128);

/// How a body goes through a recurrence.
#[derive(Clone, Copy)]
pub struct Stride {
    pub carries: Carries,
    /// So many steps need nothing of each other and count as one, as in `y[t - 24]`.
    pub steps: usize,
    /// The least lag among the carries that are too long for the body. No run may have more steps.
    pub most_steps: usize,
}

impl Carries {
    pub const MOST_LAG: usize = 4;
    const LAG_BITS: usize = 3;

    /// The output that an input is, and from how many steps before.
    #[inline(always)]
    pub const fn of(self, input: usize) -> Option<(usize, usize)> {
        match if input < size_of::<Self>() {
            (self.0 >> (8 * input)) as u8 as usize
        } else {
            0
        } {
            0 => None,
            code => Some((code >> Self::LAG_BITS, code % (1 << Self::LAG_BITS))),
        }
    }

    fn with(self, input: usize, output: usize, lag: usize) -> Option<Self> {
        let code = u8::try_from(output << Self::LAG_BITS | lag).ok()?;
        let fits = input < size_of::<Self>() && (1..=Self::MOST_LAG).contains(&lag);
        fits.then(|| Self(self.0 | u128::from(code) << (8 * input)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Before,
    Inside,
    After,
}

pub struct FloatPart {
    pub dtype: DType,
    /// It is in `f32` throughout, where a `bool` is 0 or 1. Its inputs are `inputs` and then `constants`.
    pub formula: Formula,
    /// Steps of the whole formula, of the part's type or `bool`.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub constants: Vec<Scalar>,
    /// For each step of the whole formula.
    pub phases: Vec<Phase>,
}

impl FloatPart {
    /// `None` if the formula does nothing with floats.
    pub fn of(whole: &Formula) -> Option<Self> {
        let steps = &whole.steps;
        let operand_type = |step: &Instruction| step.operands().last().map(|&it| steps[it].1);
        let count = |dtype| {
            let calls = steps
                .iter()
                .filter(|it| matches!(it.0, Instruction::Call(..)));
            calls
                .filter(|it| operand_type(&it.0) == Some(dtype))
                .count()
        };
        let dtype = [DType::F64, DType::F32]
            .into_iter()
            .max_by_key(|&it| count(it));
        Self::in_type(whole, dtype.filter(|&it| count(it) > 0)?)
    }

    /// The part that goes through the steps of a recurrence. If that carries integers, the part is its work on those.
    pub fn of_recurrence(pass: &Pass, carries: &[Carry]) -> Option<(Self, Stride)> {
        let part = match pass.formula.input_types().nth(carries.first()?.input)? {
            // A vector would divide lane by lane.
            dtype @ (DType::I32 | DType::I64) => {
                Self::in_type(&pass.formula, dtype).filter(|it| it.calls().all(|op| op != Op::Div))
            }
            _ => Self::of(&pass.formula),
        }?;
        let stride = part.stride(pass, carries)?;
        Some((part, stride))
    }

    fn in_type(whole: &Formula, dtype: DType) -> Option<Self> {
        let steps = &whole.steps;
        let operand_type = |step: &Instruction| step.operands().last().map(|&it| steps[it].1);
        let mut phases = Vec::with_capacity(steps.len());
        for (step, own) in steps {
            let has = |phase| step.operands().iter().any(|&it| phases[it] == phase);
            let stays = !matches!(step, Instruction::Cast(to, _) if *to != *own)
                && [dtype, DType::Bool].contains(own);
            phases.push(match operand_type(step) {
                _ if has(Phase::After) => Phase::After,
                Some(operand) if stays && operand == dtype => Phase::Inside,
                Some(DType::Bool) if stays && has(Phase::Inside) => Phase::Inside,
                _ if has(Phase::Inside) => Phase::After,
                _ => Phase::Before,
            });
        }
        let mut is_taken = vec![false; steps.len()];
        let mut is_given = vec![false; steps.len()];
        whole.outputs.iter().for_each(|&it| is_given[it] = true);
        for ((step, _), &phase) in steps.iter().zip(&phases) {
            let uses = if phase == Phase::Inside {
                &mut is_taken
            } else {
                &mut is_given
            };
            step.operands().iter().for_each(|&it| uses[it] = true);
        }

        let mut part = Self {
            dtype,
            formula: Formula::default(),
            inputs: vec![],
            outputs: vec![],
            constants: vec![],
            phases,
        };
        let is_constant = |step: usize| matches!(steps[step].0, Instruction::Const(_));
        let taken =
            || (0..steps.len()).filter(|&it| is_taken[it] && part.phases[it] == Phase::Before);
        part.inputs = taken().filter(|&it| !is_constant(it)).collect();
        let inside = (0..steps.len()).filter(|&it| part.phases[it] == Phase::Inside);
        let mut numbers = vec![0; steps.len()];
        for step in part
            .inputs
            .iter()
            .copied()
            .chain(taken().filter(|&it| is_constant(it)))
            .chain(inside)
        {
            let renumbered = |all: &[usize]| all.iter().map(|&it| numbers[it]).collect();
            let instruction = match &steps[step].0 {
                // The compiler can do much with these two.
                Instruction::Const(value)
                    if [0.0f64, 1.0]
                        .map(f64::to_bits)
                        .contains(&value.to_f64().to_bits()) =>
                {
                    Instruction::Const(Scalar::Float(value.to_f64()))
                }
                Instruction::Const(value) => {
                    part.constants.push(*value);
                    Instruction::Input(part.inputs.len() + part.constants.len() - 1)
                }
                _ if part.phases[step] == Phase::Before => {
                    Instruction::Input(part.formula.steps.len())
                }
                Instruction::Call(op, arguments) => Instruction::Call(*op, renumbered(arguments)),
                Instruction::Cast(DType::Bool, from) => {
                    Instruction::Cast(DType::Bool, numbers[*from])
                }
                Instruction::Cast(_, from) => Instruction::Cast(DType::F32, numbers[*from]),
                Instruction::Input(_) => unreachable!("an input comes before"),
            };
            numbers[step] = part.formula.steps.len();
            part.formula.steps.push((instruction, DType::F32));
            if is_given[step] && part.phases[step] == Phase::Inside {
                part.outputs.push(step);
            }
        }
        // In the order of the whole, the part may be all of it.
        part.outputs
            .sort_by_key(|step| whole.outputs.iter().position(|it| it == step));
        part.formula.outputs = part.outputs.iter().map(|&it| numbers[it]).collect();
        (!part.outputs.is_empty() && !part.inputs.is_empty()).then_some(part)
    }

    /// Whether nothing is left to the interpreter, and the part takes and gives just what the whole formula does.
    pub fn is_all_of(&self, whole: &Formula) -> bool {
        let is_own = |&step: &usize| whole.steps[step].1 == self.dtype;
        let is_input = |&step: &usize| matches!(whole.steps[step].0, Instruction::Input(_));
        self.outputs == whole.outputs
            && self.inputs.len() == whole.input_types().count()
            && self.inputs.iter().all(is_input)
            && self.inputs.iter().chain(&self.outputs).all(is_own)
    }

    /// Takes a pass whose part this is. `None` unless its carries go from the part straight back to it, and to nothing else.
    fn stride(&self, pass: &Pass, carries: &[Carry]) -> Option<Stride> {
        let Formula { steps, outputs } = &pass.formula;
        let least = carries.iter().map(|it| it.lag).min().unwrap_or(1);
        let (short, long): (Vec<&Carry>, Vec<_>) = carries
            .iter()
            .partition(|it| it.lag.is_multiple_of(least) && it.lag / least <= Carries::MOST_LAG);
        let most_steps = long.iter().map(|it| it.lag).min().unwrap_or(usize::MAX);
        let carries = short.into_iter().try_fold(Carries(0), |all, carry| {
            let input = self
                .inputs
                .iter()
                .position(|&it| steps[it].0 == Instruction::Input(carry.input))?;
            let Source::Output(output) = pass.sinks[carry.sink].source else {
                return None;
            };
            let (step, mut others) = (self.inputs[input], steps.iter().zip(&self.phases));
            let is_private = steps[step].1 == self.dtype
                && !outputs.contains(&step)
                && pass
                    .sinks
                    .iter()
                    .all(|it| it.source != Source::Input(carry.input))
                && others.all(|((other, _), &phase)| {
                    phase == Phase::Inside || !other.operands().contains(&step)
                });
            let output = self
                .outputs
                .iter()
                .position(|&it| it == outputs[output] && is_private)?;
            all.with(input, output, carry.lag / least)
        })?;
        Some(Stride {
            carries,
            steps: least,
            most_steps,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = Op> {
        self.formula
            .steps
            .iter()
            .filter_map(|(step, _)| match step {
                Instruction::Call(op, _) => Some(*op),
                _ => None,
            })
    }

    /// Whether each operation is an instruction of the processor in `f64` too. The others are the interpreter's.
    pub fn is_basic(&self) -> bool {
        !self.calls().any(Op::is_costly)
    }

    /// The steps of two factors whose product is the one output.
    pub fn factors(&self) -> Option<[usize; 2]> {
        match (
            &self.formula.steps[self.formula.outputs[0]].0,
            self.outputs.len(),
        ) {
            (Instruction::Call(Op::Mul | Op::Square, both), 1) => {
                Some([both[0], both[both.len() - 1]])
            }
            _ => None,
        }
    }
}
