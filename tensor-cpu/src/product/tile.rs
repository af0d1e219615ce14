//! Reductions over pairs that are not sums of products, such as distances.

use super::{
    blocked::{self, Choice, Epilogue, Method},
    geometry::Geometry,
    packed::Packed,
};
use crate::{pass::Job, rows, simd::CompiledTile};
use indicial_ir::{DType, plan::Input};
use indicial_runtime::{
    Result,
    bind::{Frame, Sides},
};

/// Binds a tile: with its compiled step if there is one and the sizes suit it, else as a plain pass.
pub fn tile(
    frame: &mut Frame,
    job: Job,
    columns: u32,
    compiled: Option<CompiledTile>,
    epilogue: Epilogue,
) -> Result<()> {
    let pass = job.pass;
    let indices: Vec<_> = pass.slots.iter().chain(&pass.serial).copied().collect();
    let operand = |input: &Input| match input {
        Input::Load(access) => frame.strided(access, &indices),
        Input::Uniform(slot) => Some(frame.uniform(*slot, indices.len())),
        Input::Position(_) => None,
    };
    if let Some(CompiledTile { tiler, constants }) = compiled.filter(|_| frame.volume(&indices) > 0)
        && let Some(operands) = pass.inputs.iter().map(operand).collect()
        && let sides = Sides::of(frame, pass, columns)
        && frame.volume(&sides.rows) >= tiler.rows / 2
        && frame.volume(&sides.columns) >= tiler.columns / 2
    {
        let geometry = Geometry::new(
            frame,
            &indices,
            pass.slots.len(),
            operands,
            &sides,
            epilogue.settings,
        );
        let (target, cost) = (&pass.sinks[0].access, job.routine.cost());
        let method: Box<dyn Method> = match frame.dtype(target.tensor) {
            DType::F64 => Box::new(Packed::<f64>::new(tiler, constants, cost)),
            _ => Box::new(Packed::<f32>::new(tiler, constants, cost)),
        };
        return blocked::bind(frame, Choice::new(geometry, method), target, epilogue);
    }
    rows::bind_with_epilogue(frame, job, epilogue.jobs, epilogue.locals)
}
