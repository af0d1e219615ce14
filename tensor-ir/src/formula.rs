//! What a kernel computes at one point: straight-line scalar code with no reads or writes.

use crate::{DType, Op, Scalar};
use smallvec::SmallVec;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Steps refer to earlier steps by position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Formula {
    /// Each step with the compute type of its value.
    pub steps: Vec<(Instruction, DType)>,
    pub outputs: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    Input(usize),
    Const(Scalar),
    Call(Op, Vec<usize>),
    /// To a half type, this rounds and stays `f32`.
    Cast(DType, usize),
}

impl Instruction {
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Call(_, arguments) => arguments,
            Self::Cast(_, from) => std::slice::from_ref(from),
            Self::Input(_) | Self::Const(_) => &[],
        }
    }
}

impl Formula {
    pub fn input_types(&self) -> impl Iterator<Item = DType> {
        self.steps
            .iter()
            .filter(|(step, _)| matches!(step, Instruction::Input(_)))
            .map(|&(_, dtype)| dtype)
    }

    pub fn output_types(&self) -> impl Iterator<Item = DType> {
        self.outputs.iter().map(|&step| self.steps[step].1)
    }

    /// Identifies the formula between the macro, which compiles a body for it, and the run time.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }

    /// Computes the outputs once, for values that are the same at every point.
    pub fn evaluate(&self, input: impl Fn(usize) -> Scalar) -> SmallVec<[Scalar; 8]> {
        let mut values = SmallVec::<[Scalar; 16]>::new();
        for (step, dtype) in &self.steps {
            let value = match step {
                Instruction::Input(slot) => input(*slot),
                Instruction::Const(value) => *value,
                Instruction::Cast(to, from) => values[*from].cast(*to),
                Instruction::Call(op, arguments) => {
                    let operands: SmallVec<[Scalar; 3]> =
                        arguments.iter().map(|&step| values[step]).collect();
                    op.apply(self.steps[arguments[arguments.len() - 1]].1, &operands)
                }
            };
            values.push(value.cast(*dtype));
        }
        self.outputs.iter().map(|&step| values[step]).collect()
    }
}
