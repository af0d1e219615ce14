//! Overlaps a row kernel's memory traffic with its arithmetic.
//!
//! Its first pass would wait for the input and its last for the output, while those between touch only
//! the cache. So the passes with a formula prefetch the next block's input and output.

use super::{
    blocks::Block,
    pass::{Job, LEAST_POINTS},
    simd::Ahead,
};
use crate::DType;
use crate::execute::{Frame, Strided};
use indicial_ir::{
    Access,
    plan::{Input, Local},
};

pub struct Streams {
    /// The positions of the passes that prefetch the input and the output.
    passes: [usize; 2],
    /// The points for each position of the slots.
    row: usize,
    input: Strided,
    output: Option<Strided>,
}

impl Streams {
    /// The frame must hold every tensor of the kernel but the locals.
    pub fn find(frame: &Frame, jobs: &[Job], locals: &[Local]) -> Option<Self> {
        let points = frame.volume(&jobs[0].pass.indices);
        if points < LEAST_POINTS {
            return None;
        }
        let stream = |job: &Job, access: &Access| {
            let tensor = locals
                .iter()
                .all(|local| local.tensor != access.tensor)
                .then(|| frame.tensor(access.tensor))?;
            let is_dense = tensor.dtype() == DType::F32
                && tensor.layout().len() == points
                && tensor.layout().is_row_major();
            let indices: Vec<_> = job.pass.slots.iter().chain(&job.pass.indices).copied().collect();
            frame.strided(access, &indices).filter(|_| is_dense)
        };
        let input = jobs[0].pass.inputs.iter().find_map(|input| match input {
            Input::Load(access) => stream(&jobs[0], access),
            _ => None,
        })?;
        let last = &jobs[jobs.len() - 1];
        let output = last.pass.sinks.iter().find_map(|sink| stream(last, &sink.access));
        let sweeps =
            |job: &Job| !job.pass.formula.outputs.is_empty() && frame.volume(&job.pass.indices) == points;
        // Only a compiled loop can compute between one prefetch and the next.
        let has_compiled = jobs.iter().any(|job| sweeps(job) && job.routine.is_compiled());
        let suits = |job: &Job| sweeps(job) && job.routine.is_compiled() == has_compiled;
        Some(Self {
            passes: [jobs.iter().position(suits)?, jobs.iter().rposition(suits)?],
            row: points / frame.volume(&last.pass.slots),
            input,
            output,
        })
    }

    pub fn ahead(&self, pass: usize, block: &Block) -> Option<Ahead> {
        let len = self.row * block.extents.iter().product::<usize>();
        let next = |(stream, owner): (Option<&Strided>, usize)| {
            Some(stream.filter(|_| owner == pass)?.at(&block.origin).cast::<f32>().wrapping_add(len))
        };
        let [input, output] =
            [(Some(&self.input), self.passes[0]), (self.output.as_ref(), self.passes[1])].map(next);
        Some([input.or(output)?, output.or(input)?])
    }
}
