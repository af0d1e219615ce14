//! Hands each step of a plan to its driver.

use super::{
    product::Epilogue,
    sweep,
    tile::{self, Sides},
};
use crate::{
    Result,
    execute::{Frame, contraction::contract},
};
use indicial_ir::plan::{Head, Pass, Work};
use smallvec::SmallVec;

/// What is kept for one plan: nothing, as kernels depend on strides too, and each device keeps its own.
#[derive(Default)]
pub struct Code {}

impl Code {
    /// Runs one step: the probe of a check, the copy of a view, or a kernel.
    pub fn run(&self, frame: &mut Frame, step: usize) -> Result<()> {
        let gpu = frame.device.gpu().expect("the frame is on a GPU");
        gpu.note_operands(frame)?;
        let kernel = match &frame.plan.steps[step].work {
            Work::Check(_, None) => return Ok(()),
            Work::Check(_, Some(pass)) | Work::View(pass) => return sweep::run_alone(gpu, frame, pass),
            Work::Kernel(kernel) => kernel,
        };
        let (mut passes, locals) = (kernel.passes.iter().collect::<SmallVec<[&Pass; 8]>>(), &kernel.locals);
        match &kernel.head {
            Some(Head::Contraction { factors, target }) => {
                contract(frame, factors, target, &mut Epilogue { gpu, passes: &passes, locals })
            }
            Some(Head::Tile { pass, columns }) => {
                passes.insert(0, pass);
                tile::run(gpu, frame, &passes, locals, &Sides::of(frame, pass, *columns))
            }
            None => sweep::run(gpu, frame, &passes, locals),
        }
    }
}
