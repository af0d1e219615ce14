//! Contractions and tiles.
//!
//! `pair` takes a product of two factors. `geometry` sees such a product, or a tile,
//! as a batch of matrix products. A task computes one block of the result in scratch memory, by `matrix`,
//! `packed`, `direct` or `portable`, and runs the epilogue on it while it is still in cache.

mod direct;
mod geometry;
mod matrix;
mod pack;
mod packed;
mod pair;
mod portable;

use super::{
    blocks::{Block, Blocks},
    pass::{self, Improvised, Job, LocalMemory, Nest},
    rows,
    simd::Tiler,
    threads::{self, Arena},
};
use crate::Result;
use crate::execute::Frame;
use geometry::Geometry;
use indicial_ir::{
    Access,
    plan::{Combine, Input, Local},
};
use smallvec::SmallVec;

/// The passes that follow a product in its kernel.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    pub jobs: &'a [Job<'a>],
    pub locals: &'a [Local],
}

/// A way to compute a block of a product.
trait Method: Sync {
    /// The multiples of rows and columns that it computes best.
    fn tile(&self) -> (usize, usize);

    /// The most rows and columns that a block should have.
    fn limits(&self) -> (usize, usize);

    /// The simple operations that one step of the product is worth.
    fn work(&self, steps: usize) -> usize;

    /// The scratch memory for a block with this many rows and columns, both padded.
    fn scratch_bytes(&self, geometry: &Geometry, rows: usize, columns: usize) -> usize;

    /// Writes the block's rows to `out`, `pitch` elements apart.
    ///
    /// # Safety
    /// The operands must be alive and not written meanwhile. `out` must be valid for the block, and
    /// `scratch` initialised and as large as stated above.
    unsafe fn compute(
        &self,
        geometry: &Geometry,
        block: &Block,
        out: *mut u8,
        pitch: usize,
        scratch: *mut u8,
    );
}

/// Runs a tile: with its compiled step if there is one and the sizes suit it, else as a plain pass.
pub fn tile(
    frame: &mut Frame,
    job: Job,
    columns: u32,
    tiler: Option<Tiler>,
    epilogue: Epilogue,
) -> Result<()> {
    let (pass, target) = (job.pass, &job.pass.sinks[0].access);
    let indices: Vec<_> = pass.slots.iter().chain(&pass.serial).copied().collect();
    let operand = |input: &Input| match input {
        Input::Load(access) => frame.strided(access, &indices),
        Input::Uniform(slot) => Some(frame.uniform(*slot, indices.len())),
        Input::Position(_) => None,
    };
    if let Some(tiler) = tiler.filter(|_| frame.volume(&indices) > 0)
        && let Some(operands) = pass.inputs.iter().map(operand).collect()
        && let geometry = Geometry::new(frame, &indices, pass.slots.len(), operands, columns)
        && geometry.volume(&geometry.rows) >= tiler.rows / 2
        && geometry.volume(&geometry.columns) >= tiler.columns / 2
    {
        return run(frame, &geometry, &packed::Packed { tiler, cost: job.routine.cost() }, target, epilogue);
    }
    rows::run_alone(frame, job)?;
    rows::run_each_alone(frame, epilogue.jobs, epilogue.locals)
}

fn run(
    frame: &mut Frame,
    geometry: &Geometry,
    method: &dyn Method,
    target: &Access,
    epilogue: Epilogue,
) -> Result<()> {
    let (dtype, slots) = (frame.dtype(target.tensor), target.ordered_indices());
    let steps = geometry.sizes.iter().fold(1usize, |steps, &size| steps.saturating_mul(size));
    let work =
        epilogue.jobs.iter().fold(method.work(steps), |work, job| work.saturating_add(job.work(frame)));
    let blocks = choose_blocks(geometry, method, threads::useful_threads(work));

    let (tile_rows, tile_columns) = method.tile();
    let rows = blocks.span(geometry.rows.iter().copied()).next_multiple_of(tile_rows);
    let columns = blocks.span(geometry.columns.iter().copied()).next_multiple_of(tile_columns);
    let own_bytes = method.scratch_bytes(geometry, rows, columns);

    // With nothing to follow, blocks go straight to the result.
    if epilogue.jobs.is_empty() && epilogue.locals.is_empty() && dtype == dtype.compute() {
        frame.allocate(target.tensor)?;
        if let Some(result) = frame.strided(target, &slots)
            && let Some(pitch) = geometry.pitch_in(&result, &blocks)
        {
            return threads::for_each_task(blocks.count(), work, own_bytes, &|number, scratch| {
                let block = blocks.get(number);
                // SAFETY: the result is a new tensor that is proved to hold every block, and blocks are disjoint.
                unsafe {
                    method.compute(geometry, &block, result.at(&block.origin).cast_mut(), pitch, scratch)
                };
            });
        }
    }

    // Rows a multiple of a page apart would share cache sets.
    let pitch = columns + if columns.is_multiple_of(256) { 16 } else { 0 };
    let mut arena = Arena::default();
    let out = arena.reserve(rows * pitch * dtype.size());

    // If the product itself is needed later, the epilogue starts by storing it.
    let mut tensor = target.tensor;
    let store = epilogue.locals.iter().all(|local| local.tensor != tensor).then(|| {
        let block = frame.add_tensor(dtype, &slots);
        tensor = block.tensor;
        Improvised::new(frame, &[&block], target, Combine::Store)
    });
    let jobs: SmallVec<[Job; 4]> =
        store.iter().map(Improvised::job).chain(epilogue.jobs.iter().copied()).collect();
    let strides = geometry.block_strides(&blocks, pitch);
    let mut memories =
        vec![LocalMemory { tensor, offset: out, strides, is_relative: slots.iter().map(|_| true).collect() }];
    let others = epilogue.locals.iter().filter(|local| local.tensor != tensor);
    memories.extend(others.map(|local| LocalMemory::dense(frame, local, &blocks, &mut arena)));
    let nests = pass::bind_all(frame, &jobs, &memories, &blocks)?;

    let own = arena.reserve(nests.iter().map(Nest::scratch_bytes).fold(own_bytes, usize::max));
    threads::for_each_task(blocks.count(), work, arena.bytes, &|number, scratch| {
        let block = blocks.get(number);
        // SAFETY: the scratch memory was laid out above. Blocks are disjoint, and the plan lets an
        // epilogue write only what no other block reads.
        unsafe {
            method.compute(geometry, &block, scratch.add(out), pitch, scratch.add(own));
            nests.iter().for_each(|nest| nest.run(&block, 0, scratch, own, None));
        }
    })
}

/// Blocks as large and square as the limits allow, since each packs its own operands, but enough of
/// them to keep the threads level. The depth is never cut, so the choice does not affect the result.
fn choose_blocks(geometry: &Geometry, method: &dyn Method, threads: usize) -> Blocks {
    let (rows, columns) = (geometry.volume(&geometry.rows), geometry.volume(&geometry.columns));
    let ((tile_rows, tile_columns), (most_rows, most_columns)) = (method.tile(), method.limits());
    let (mut down, mut across) = (rows.div_ceil(most_rows), columns.div_ceil(most_columns));
    let is_level = |count: usize| count.is_multiple_of(threads) || count >= 6 * threads;
    while !is_level(geometry.volume(&geometry.batch).saturating_mul(down * across)) {
        match (rows / (down + 1) >= 2 * tile_rows.max(4), columns / (across + 1) >= 2 * tile_columns) {
            (true, can_split_columns) if rows / down > columns / across || !can_split_columns => down += 1,
            (_, true) => across += 1,
            _ => break,
        }
    }
    let mut blocks = Blocks::points(geometry.sizes[..geometry.kept].into());
    blocks.grow(geometry.rows.iter().rev().copied(), rows.div_ceil(down), tile_rows);
    blocks.grow(geometry.columns.iter().rev().copied(), columns.div_ceil(across), tile_columns);
    blocks
}
