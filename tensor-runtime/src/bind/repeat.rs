//! Binds a loop. Its step is a number that only moves addresses, so one binding of the body serves a run of steps.

use super::{
    command::{Bound, Command},
    frame::{Frame, Given},
    steps::{Compiled, bind},
};
use crate::{Error, ErrorKind, Result, launch::Address};
use indicial_ir::{Scalar, plan::Loop};

pub struct Repetition {
    pub operands: Vec<Address>,
    /// The body's numbers are so many of the call's, then `ranges`, and then the step.
    pub shared_numbers: usize,
    pub ranges: Vec<Scalar>,
    pub first_step: i64,
    /// 1 or -1.
    pub direction: i64,
    /// Each with the number of steps that it serves.
    pub runs: Vec<(usize, Bound)>,
}

pub fn repeat(frame: &mut Frame, work: &Loop, code: &Compiled) -> Result<()> {
    work.outputs.iter().try_for_each(|&it| frame.allocate(it))?;
    let body = &work.body;
    let step_slot = body.program.numbers - 1;
    let shared_numbers = step_slot - work.ranges;
    let ranges = (0..work.ranges).map(|index| Scalar::Int(frame.size(index) as i64));
    let ranges: Vec<_> = ranges.collect();
    let mut numbers = [
        &frame.sizes.numbers[..shared_numbers],
        &ranges,
        &[Scalar::Int(0)],
    ]
    .concat();

    let is_empty = work.outputs.iter().all(|&it| frame.shape(it).contains(&0));
    let mut left = match work.stepping {
        _ if is_empty => 0,
        Some(stepping) => frame.size(stepping.time),
        None => 1,
    };
    let (first_step, direction) = match work.stepping {
        Some(stepping) if stepping.is_reversed => (left as i64 - 1, -1),
        _ => (0, 1),
    };
    let mut step = first_step;
    let mut runs = Vec::new();
    while left > 0 {
        numbers[step_slot] = Scalar::Int(step);
        let mut bound = bind_body(frame, work, code, &numbers)?;
        let served = bound.assumptions.range(step_slot);
        let last = if direction > 0 {
            served.end()
        } else {
            served.start()
        };
        let count = last.abs_diff(step).saturating_add(1).min(left as u64) as usize;
        let assumptions = std::mem::take(&mut bound.assumptions);
        frame
            .assumptions
            .get_mut()
            .adopt(assumptions, shared_numbers);
        let fails = matches!(bound.commands.last(), Some(Command::Fail(_)));
        runs.push((count, bound));
        left = if fails { 0 } else { left - count };
        step += direction * count as i64;
    }
    let repetition = Repetition {
        operands: work.operands.iter().map(|&it| frame.origin(it)).collect(),
        shared_numbers,
        ranges,
        first_step,
        direction,
        runs,
    };
    frame.commands.push(Command::Repeat(repetition.into()));
    Ok(())
}

fn bind_body(frame: &Frame, work: &Loop, code: &Compiled, numbers: &[Scalar]) -> Result<Bound> {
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
    bind(body, code, sizes, &given, frame.alignment, &[])
}
