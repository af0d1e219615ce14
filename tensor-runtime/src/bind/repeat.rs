//! Binds a loop. Its step is a number that only moves addresses, so one binding of the body serves a run of steps.

use super::{
    command::{Bound, Command},
    frame::{Frame, Given, Target},
    steps::{Compiled, bind},
};
use crate::{Error, ErrorKind, Result, launch::Address};
use indicial_ir::{
    Scalar,
    plan::{Course, Loop},
};

/// What a loop hands its body.
pub struct Body {
    pub operands: Vec<Address>,
    /// The body's numbers are so many of the call's, then `ranges`, and then those of the step or the tile.
    pub shared_numbers: usize,
    pub ranges: Vec<Scalar>,
}

pub struct Repetition {
    pub body: Body,
    pub first_step: i64,
    /// 1 or -1.
    pub direction: i64,
    /// Each with the number of steps that it serves.
    pub runs: Vec<(usize, Bound)>,
}

impl Body {
    /// Gives the loop's outputs memory.
    pub(super) fn new(frame: &mut Frame, work: &Loop) -> Result<Self> {
        work.outputs.iter().try_for_each(|&it| frame.allocate(it))?;
        let ranges = (0..work.ranges).map(|index| Scalar::Int(frame.size(index) as i64));
        Ok(Self {
            operands: work.operands.iter().map(|&it| frame.origin(it)).collect(),
            shared_numbers: frame.plan.program.numbers,
            ranges: ranges.collect(),
        })
    }

    /// The body's numbers, with so many zeros for the loop's own.
    pub fn numbers(&self, callers: &[Scalar], own: usize) -> Vec<Scalar> {
        let zeros = vec![Scalar::Int(0); own];
        [&callers[..self.shared_numbers], &self.ranges, &zeros].concat()
    }
}

pub fn repeat(frame: &mut Frame, work: &Loop, code: &Compiled) -> Result<()> {
    let body = Body::new(frame, work)?;
    let mut numbers = body.numbers(frame.sizes.numbers, 1);
    let step_slot = numbers.len() - 1;
    let is_empty = work.outputs.iter().all(|&it| frame.shape(it).contains(&0));
    let (mut left, is_reversed) = match work.course {
        _ if is_empty => (0, false),
        Course::Steps { time, is_reversed } => (frame.size(time), is_reversed),
        _ => (1, false),
    };
    let (first_step, direction) = if is_reversed {
        (left as i64 - 1, -1)
    } else {
        (0, 1)
    };
    let mut step = first_step;
    let mut runs = Vec::new();
    while left > 0 {
        numbers[step_slot] = Scalar::Int(step);
        let bound = bind_body(frame, work, code, &numbers, frame.target)?;
        let served = bound.assumptions.range(step_slot);
        let last = if direction > 0 {
            served.end()
        } else {
            served.start()
        };
        let count = last.abs_diff(step).saturating_add(1).min(left as u64) as usize;
        let fails = matches!(bound.commands.last(), Some(Command::Fail(_)));
        runs.push((count, bound));
        left = if fails { 0 } else { left - count };
        step += direction * count as i64;
    }
    let repetition = Repetition {
        body,
        first_step,
        direction,
        runs,
    };
    frame.commands.push(Command::Repeat(repetition.into()));
    Ok(())
}

/// The frame takes over what the body assumes of the caller's numbers.
pub(super) fn bind_body(
    frame: &Frame,
    work: &Loop,
    code: &Compiled,
    numbers: &[Scalar],
    target: Target,
) -> Result<Bound> {
    let body = &work.body;
    let shapes = work.operands.iter().map(|&it| frame.shape(it));
    let sizes = body.rules.resolve(&body.program, shapes, numbers);
    let sizes = sizes.map_err(|message| Error::new(ErrorKind::Shape, message))?;
    let given: Vec<_> = (work.operands.iter())
        .map(|&tensor| Given {
            strides: frame.strides(tensor),
            offset: frame.residue(frame.origin(tensor)),
        })
        .collect();
    let mut bound = bind(body, code, sizes, &given, target, &[])?;
    for command in &bound.commands {
        if let Command::Record(label) = command {
            (frame.tensor_cores).set(label.tensor_cores.or(frame.tensor_cores.get()));
        }
    }
    let shared = frame.plan.program.numbers;
    frame
        .assumptions
        .borrow_mut()
        .adopt(&mut bound.assumptions, shared);
    Ok(bound)
}
