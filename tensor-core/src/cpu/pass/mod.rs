//! One pass over one block: `address` finds the elements, `loops` orders the loops, `routine` computes
//! the formula, `nest` puts them together, and `walk` runs that.

mod address;
mod forecast;
mod loops;
mod nest;
mod ramp;
mod routine;
mod walk;

pub use super::simd::RUN;
pub use address::LocalMemory;
pub use forecast::LEAST_POINTS;
pub use nest::Nest;
pub use routine::{OneLoop, REGISTER_BYTES, Routine};

use super::{blocks::Blocks, rows};
use crate::Result;
use crate::execute::Frame;
use indicial_ir::{
    Access, IndexId, Op,
    formula::{Formula, Step},
    plan::{Combine, Fold, Input, Pass, Sink, Source},
};

/// A pass and its code.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub pass: &'a Pass,
    pub routine: &'a Routine,
}

impl Job<'_> {
    /// A rough count of simple operations.
    pub fn work(self, frame: &Frame) -> usize {
        frame.volume(&self.pass.indices).saturating_mul(self.routine.cost() + self.pass.sinks.len())
    }
}

pub fn allocate_outputs(frame: &mut Frame, job: Job, locals: &[LocalMemory]) -> Result<()> {
    let written = job.pass.sinks.iter().map(|sink| sink.access.tensor);
    written
        .filter(|&tensor| locals.iter().all(|local| local.tensor != tensor))
        .try_for_each(|tensor| frame.allocate(tensor))
}

/// Prepares the passes of a kernel to run on `blocks` of its slots.
pub fn bind_all<'a>(
    frame: &mut Frame,
    jobs: &[Job<'a>],
    locals: &[LocalMemory],
    blocks: &Blocks,
) -> Result<Vec<Nest<'a>>> {
    let bind = |&job: &Job<'a>| {
        allocate_outputs(frame, job, locals)?;
        let mut nest = Nest::bind(frame, job, locals);
        nest.arrange(&job.pass.slots, blocks);
        Ok(nest)
    };
    jobs.iter().map(bind).collect()
}

/// A pass that a driver makes up: `target` from one tensor or the product of two, folded over the
/// indices that `target` lacks.
pub struct Improvised {
    pass: Pass,
    routine: Routine,
}

impl Improvised {
    pub fn new(frame: &Frame, sources: &[&Access], target: &Access, combine: Combine) -> Self {
        let dtype = frame.dtype(target.tensor).compute();
        let mut formula =
            Formula { steps: (0..sources.len()).map(|n| (Step::Input(n), dtype)).collect(), outputs: vec![] };
        let mut source = Source::Input(0);
        if sources.len() == 2 {
            formula.steps.push((Step::Call(Op::Mul, vec![0, 1]), dtype));
            (formula.outputs, source) = (vec![2], Source::Output(0));
        }
        let slots = target.ordered_indices();
        let mut indices = slots.clone();
        for index in sources.iter().flat_map(|source| source.ordered_indices()) {
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        let serial: Vec<IndexId> = indices[slots.len()..].into();
        let combine = if serial.is_empty() { Combine::Store } else { combine };
        let inputs = sources.iter().map(|&source| Input::Load(source.clone())).collect();
        let sinks = vec![Sink { access: target.clone(), combine, source }];
        Self {
            routine: Routine::new(&formula, None, frame.isa),
            pass: Pass { indices, serial, slots, inputs, formula, sinks },
        }
    }

    pub fn job(&self) -> Job<'_> {
        Job { pass: &self.pass, routine: &self.routine }
    }
}

pub const SUM: Combine = Combine::Fold(Fold::Sum);

/// Defines `target` from `source`, folding over the indices that `target` lacks.
pub fn transfer(frame: &mut Frame, source: &Access, target: &Access, combine: Combine) -> Result<()> {
    let improvised = Improvised::new(frame, &[source], target, combine);
    rows::run_alone(frame, improvised.job())
}
