//! A backward program whose work is in proportion to the parts that its forward call touched.
//!
//! The gradient of `x[{t}, c]` is zero but for one row, and that of `y` before `mut y[{t}, c] = …` is the one after it but
//! for one row. So the first is added to what the walk has gathered for `x`, and the second is changed where it lies.

use super::Derivative;
use crate::*;

pub struct InPlace {
    /// It takes the kept tensors, and the gradients of the outputs that are not among its places.
    pub typed: Typed,
    /// What each place starts as, and the operand that it ends as the gradient of.
    pub places: Vec<(Start, usize)>,
    /// The operand that each result is the gradient of.
    pub gradients: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// The gradient of this active output.
    Seed(usize),
    /// Whatever the operand's gradient should be added to.
    SoFar,
}

impl InPlace {
    /// `None` if the program defines each gradient in one go.
    pub fn of(derivative: &Derivative) -> Option<Self> {
        let mut typed = derivative.backward.clone();
        let program = &mut typed.program;
        if recurrence::reads_early(program) {
            return None;
        }
        let seeds: Vec<_> = program
            .operands()
            .skip(derivative.wiring.kept.len())
            .collect();
        let (mut places, mut gradients) = (Vec::new(), Vec::new());
        for (gradient, &operand) in std::mem::take(&mut program.results)
            .into_iter()
            .zip(&derivative.wiring.gradients)
        {
            let Some(start) = start(program, gradient, &seeds) else {
                program.results.push(gradient);
                gradients.push(operand);
                continue;
            };
            (program.statements)
                .retain(|it| it.target.tensor != gradient || it.mode != Mode::Define);
            if let Start::Seed(seed) = start {
                let mut renamed = |tensor| {
                    if tensor == seeds[seed] {
                        gradient
                    } else {
                        tensor
                    }
                };
                program
                    .statements
                    .iter_mut()
                    .for_each(|it| it.value.retarget(&mut renamed));
                program.tensors[seeds[seed]].role = Role::Defined;
            }
            program.tensors[gradient].role = Role::Place;
            places.push((gradient, start, operand));
        }
        places.sort_by_key(|it| it.0);
        let places: Vec<_> = places
            .into_iter()
            .map(|(_, start, operand)| (start, operand))
            .collect();
        (!places.is_empty()).then_some(Self {
            typed,
            places,
            gradients,
        })
    }
}

fn start(program: &Program, gradient: TensorId, seeds: &[TensorId]) -> Option<Start> {
    let statements = &program.statements;
    let reads = |statement: &Statement, tensor| {
        let mut reads = false;
        statement.for_each_read(&mut |it| reads |= it.tensor == tensor);
        reads
    };
    let mut writes = statements
        .iter()
        .enumerate()
        .filter(|it| it.1.target.tensor == gradient);
    let (_, definition) = writes.next()?;
    let first_update = writes.clone().next().map(|it| it.0);
    if let Expr::Read(copied) = &definition.value {
        let seed = seeds.iter().position(|&it| it == copied.tensor)?;
        let is_whole = copied.subscripts == definition.target.subscripts;
        let later = &statements[first_update? + 1..];
        let is_read_later = later.iter().any(|it| reads(it, copied.tensor));
        return (is_whole && !is_read_later).then_some(Start::Seed(seed));
    }
    let only_grows = writes.all(|it| it.1.mode.accumulates())
        && !statements.iter().any(|it| reads(it, gradient));
    (definition.value.is_zero() && first_update.is_some() && only_grows).then_some(Start::SoFar)
}
