//! Reductions over pairs that are not sums of products, such as distances.

use super::{
    blocked::{self, Epilogue},
    geometry::Geometry,
    packed::Packed,
};
use crate::{pass::Job, rows, simd::Tiler};
use indicial_ir::plan::Input;
use indicial_runtime::{
    Result,
    bind::{Frame, Sides},
};

/// Binds a tile: with its compiled step if there is one and the sizes suit it, else as a plain pass.
pub fn tile(
    frame: &mut Frame,
    job: Job,
    columns: u32,
    tiler: Option<Tiler>,
    epilogue: Epilogue,
) -> Result<()> {
    let pass = job.pass;
    let indices: Vec<_> = pass.slots.iter().chain(&pass.serial).copied().collect();
    let operand = |input: &Input| match input {
        Input::Load(access) => frame.strided(access, &indices),
        Input::Uniform(slot) => Some(frame.uniform(*slot, indices.len())),
        Input::Position(_) => None,
    };
    if let Some(tiler) = tiler.filter(|_| frame.volume(&indices) > 0)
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
        let method = Box::new(Packed {
            tiler,
            cost: job.routine.cost(),
        });
        return blocked::bind(frame, geometry, method, &pass.sinks[0].access, epilogue);
    }
    rows::bind_with_epilogue(frame, job, epilogue.jobs, epilogue.locals)
}
