//! Binds reductions over pairs in the generated tile kernel: distances, convolutions and integer products.

use crate::{
    binding::{Binding, Space, volume},
    nest::LaidInput,
    runtime::{Gpu, Grid},
    source::{Panel, TileSource},
    split::{self, Cut},
    sweep,
};
use indicial_ir::{
    plan::{Local, Pass},
    sizes::Dims,
};
use indicial_runtime::{
    Result,
    bind::{Frame, Sides},
};

/// With a shorter side, most of a square would be idle.
const LEAST_SIDE: usize = 8;
const LEAST_PIECE: usize = 256;
/// A piece no deeper than this keeps the rounding error of a sum small.
const MOST_PIECE: usize = 1 << 16;

/// The sides of a reduction over pairs, with the result's last axis among the columns.
pub fn sides(frame: &Frame, pass: &Pass, columns: u32) -> Sides {
    let sides = Sides::of(frame, pass, columns);
    if sides.ends_in_rows {
        sides.transposed()
    } else {
        sides
    }
}

fn count_squares(frame: &Frame, sides: &Sides, side: usize) -> usize {
    let [across, down] =
        [&sides.columns, &sides.rows].map(|indices| frame.volume(indices).div_ceil(side));
    across
        .saturating_mul(down)
        .saturating_mul(frame.volume(&sides.batch))
}

/// Binds the reduction `passes[0]` and its epilogue. Sizes that do not suit tiles go to the row kernel.
pub fn bind(
    gpu: &'static Gpu,
    frame: &mut Frame,
    passes: &[&Pass],
    locals: &[Local],
    sides: &Sides,
) -> Result<()> {
    let (head, depth) = (passes[0], frame.volume(&passes[0].serial));
    let (squares, shortest) = (
        count_squares(frame, sides, 64),
        frame.volume(&sides.rows).min(frame.volume(&sides.columns)),
    );
    if shortest < LEAST_SIDE || depth < LEAST_SIDE || squares == 0 {
        return sweep::bind(gpu, frame, passes, locals);
    }
    let to_fill = (2 * gpu.processors / squares).min(depth / LEAST_PIECE);
    let pieces = to_fill
        .max(depth.div_ceil(MOST_PIECE))
        .min(Cut::MOST_PIECES);
    let registers: Dims = locals.iter().map(|local| local.tensor).collect();
    if pieces > 1 {
        let cut = Cut::new(frame, depth, pieces, 16);
        let piecewise = |frame: &mut Frame, pass: &Pass, _: &[_]| {
            launch(gpu, frame, &[pass], &[], sides, Some(&cut)).map(drop)
        };
        split::bind(frame, head, &cut, &piecewise, &|frame, pass| {
            sweep::bind_alone(gpu, frame, pass)
        })?;
    } else if passes.len() > 1 && launch(gpu, frame, passes, &registers, sides, None)? {
        return Ok(());
    } else {
        launch(gpu, frame, &[head], &[], sides, None)?;
    }
    sweep::bind(gpu, frame, &passes[1..], &without_target(head, locals))
}

/// The locals of an epilogue that reads the result of its reduction from memory.
pub fn without_target(head: &Pass, locals: &[Local]) -> Vec<Local> {
    locals
        .iter()
        .filter(|local| local.tensor != head.sinks[0].access.tensor)
        .cloned()
        .collect()
}

/// Returns whether the passes could share a kernel.
fn launch(
    gpu: &'static Gpu,
    frame: &mut Frame,
    passes: &[&Pass],
    registers: &[usize],
    sides: &Sides,
    cut: Option<&Cut>,
) -> Result<bool> {
    let space = Space {
        piece: cut.map(|cut| cut.piece),
        ..Space::of(passes)
    };
    let Some(mut binding) = Binding::new(frame, passes, &space, registers)? else {
        return Ok(false);
    };
    if passes.len() > 1 && binding.words.len() + binding.nest.cells.len() * 4 > sweep::MOST_WORDS {
        return Ok(false);
    }
    let head = &binding.nest.bodies[0];
    let (target, loads): (_, Dims) = ([head.outlets[0].cell], head.loads().collect());
    let leading = if binding.nest.cells[target[0]].address.is_some() {
        &target[..]
    } else {
        &[]
    };
    let [columns, rows, batch, piece] = [
        &sides.columns[..],
        &sides.rows,
        &sides.batch,
        space.piece.as_slice(),
    ]
    .map(|indices| binding.axes(frame, indices, leading));
    let depth = binding.axes(frame, &space.inner, &loads);

    let mut panels = Vec::<Panel>::new();
    for (number, input) in head.inputs.iter().enumerate() {
        let (&LaidInput::Cell(cell), is_column) = (input, sides.inputs >> number & 1 == 1) else {
            continue;
        };
        let along = if is_column { columns[0] } else { rows[0] };
        let is_deep = binding.spread(&[cell], depth[0]) < binding.spread(&[cell], along);
        panels.push(Panel {
            cell,
            is_column,
            is_deep,
        });
    }
    let size = |cell: usize| binding.nest.cells[cell].dtype.compute().size();
    let bytes: usize = loads.iter().map(|&cell| size(cell)).sum();
    let is_large = bytes <= 12
        && size(target[0]) <= 4
        && volume(&rows).min(volume(&columns)) > 64
        && count_squares(frame, sides, 128) >= gpu.processors;
    let (side, slice) = if is_large {
        (128, 8)
    } else {
        (64, if bytes <= 16 { 16 } else { 8 })
    };

    binding.arrange(&[&columns, &rows, &batch, &depth, &piece], None);
    let span = binding.word(cut.map_or(volume(&depth), |cut| cut.span) as u64);
    let grid = Grid {
        blocks: count_squares(frame, sides, side),
        pieces: volume(&piece),
        threads: TileSource::THREADS,
    };
    let tile = TileSource {
        nest: &binding.nest,
        panels: &panels,
        side,
        slice,
        span,
    };
    // SAFETY: the words are this nest's, and the binding keeps every access inside a tensor that the frame holds.
    unsafe { binding.words.launch(gpu, frame, &tile, grid) }.map(|()| true)
}
