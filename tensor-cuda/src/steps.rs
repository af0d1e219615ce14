//! Hands each step of a plan to its driver.

use crate::{order, product::BlasEpilogue, recurrence, runtime::Gpu, sweep, tile, walk};
use indicial_ir::plan::{Head, Pass, Work};
use indicial_runtime::{
    Result,
    bind::{Code, Frame, contraction::contract},
};
use smallvec::SmallVec;

pub struct CudaCode {
    pub gpu: &'static Gpu,
    pub uses_library: bool,
}

impl Code for CudaCode {
    fn bind(&self, frame: &mut Frame, step: usize) -> Result<()> {
        let Self { gpu, uses_library } = *self;
        let kernel = match &frame.plan.steps[step].work {
            Work::Check(_, None) | Work::Loop(_) => return Ok(()),
            Work::Recurrence(pass, _) => return recurrence::bind(gpu, frame, pass),
            Work::Check(_, Some(pass)) | Work::View(pass) => {
                return sweep::bind_alone(gpu, frame, pass);
            }
            Work::Primitive(step) => return order::bind(gpu, frame, step),
            Work::Kernel(kernel) => kernel,
        };
        let mut passes: SmallVec<[&Pass; 8]> = kernel.passes.iter().collect();
        let locals = &kernel.locals;
        match &kernel.head {
            Some(Head::Contraction { factors, target }) => contract(
                frame,
                factors,
                target,
                &mut BlasEpilogue {
                    gpu,
                    uses_library,
                    passes: &passes,
                    locals,
                },
            ),
            Some(Head::Tile { pass, columns }) => {
                passes.insert(0, pass);
                tile::bind(
                    gpu,
                    frame,
                    &passes,
                    locals,
                    &tile::sides(frame, pass, *columns),
                )
            }
            Some(Head::Walk(head)) => walk::bind(gpu, frame, head, &passes, locals),
            None => sweep::bind(gpu, frame, &passes, locals),
        }
    }

    fn is_compiled(&self, _: usize) -> bool {
        true
    }
}
