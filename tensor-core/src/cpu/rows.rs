//! The driver of map, row and scatter kernels: it picks blocks, and runs every pass on each.
//!
//! Blocks depend on sizes and strides alone, so results are the same for any number of threads.

use super::{
    blocks::Blocks,
    pass::{self, Job, LocalMemory, Nest},
    streams::Streams,
    threads::{self, Arena},
    transpose::Transposition,
};
use crate::Result;
use crate::execute::Frame;
use indicial_ir::{
    IndexId,
    plan::{Combine, Local},
    sizes::Dims,
};
use smallvec::SmallVec;

/// The points in a block of a kernel with several passes: it should stay in the nearest caches.
const ROW_BLOCK: usize = 16_384;
/// The points in a block of a single pass, which only has to outweigh the cost of starting it.
const LONE_BLOCK: usize = 32_768;
/// Beyond this many points a block no longer stays in cache, so running pass by pass loses nothing.
const OVERSIZED_BLOCK: usize = 1 << 17;
/// With fewer blocks than this, a large reduction is split along its own indices too.
const ENOUGH_BLOCKS: usize = 16;

pub fn run(frame: &mut Frame, jobs: &[Job], locals: &[Local]) -> Result<()> {
    if let [job] = jobs {
        return run_alone(frame, *job);
    }
    let slots = &jobs[0].pass.slots;
    let mut blocks = Blocks::points(slots.iter().map(|&index| frame.size(index)).collect());
    if blocks.sizes.contains(&0) {
        return run_each_alone(frame, jobs, locals);
    }
    let volume = |job: &&Job| frame.volume(&job.pass.indices);
    let lead = *jobs.iter().rev().max_by_key(volume).expect("a kernel has passes");
    let row = (volume(&&lead) / frame.volume(slots)).max(1);
    let is_one_sweep = jobs.iter().filter(|job| volume(job) > frame.volume(slots)).count() == 1;
    let is_column_wise = grow_rows(frame, jobs, lead, locals, row, &mut blocks)?;

    let is_oversized = row.saturating_mul(blocks.span(0..slots.len())) > OVERSIZED_BLOCK;
    if is_oversized && (blocks.count() < ENOUGH_BLOCKS || (is_column_wise && is_one_sweep)) {
        return run_each_alone(frame, jobs, locals);
    }
    let mut arena = Arena::default();
    let memories: SmallVec<[_; 8]> =
        locals.iter().map(|local| LocalMemory::dense(frame, local, &blocks, &mut arena)).collect();
    let mut nests = pass::bind_all(frame, jobs, &memories, &blocks)?;
    let work = jobs.iter().fold(0usize, |work, job| work.saturating_add(job.work(frame)));
    let registers = arena.reserve(nests.iter().map(Nest::scratch_bytes).max().unwrap_or(0));
    let streams = Streams::find(frame, jobs, locals).filter(|_| !is_column_wise);
    if streams.is_some() {
        nests.iter_mut().for_each(Nest::stop_forecasting);
    }
    threads::for_each_task(blocks.count(), work, arena.bytes, &|number, scratch| {
        let block = blocks.get(number);
        for (position, nest) in nests.iter().enumerate() {
            let ahead = streams.as_ref().and_then(|streams| streams.ahead(position, &block));
            // SAFETY: the nests were bound for these blocks and this scratch layout. Tasks differ in a
            // slot, and the plan keeps every dependence within one position of each slot.
            unsafe { nest.run(&block, 0, scratch, registers, ahead) };
        }
    })
}

/// Sizes the blocks to suit the largest pass. Returns whether that pass runs its vectors along a slot.
fn grow_rows(
    frame: &mut Frame,
    jobs: &[Job],
    lead: Job,
    locals: &[Local],
    row: usize,
    blocks: &mut Blocks,
) -> Result<bool> {
    let slots = &lead.pass.slots;
    if frame.volume(&lead.pass.indices) <= ROW_BLOCK {
        blocks.extents = blocks.sizes.clone();
        return Ok(false);
    }
    // Only the strides matter here, so the locals may pretend to be whole.
    let whole = Blocks { sizes: blocks.sizes.clone(), extents: blocks.sizes.clone() };
    let memories: Vec<_> =
        locals.iter().map(|local| LocalMemory::dense(frame, local, &whole, &mut Arena::default())).collect();
    jobs.iter().try_for_each(|&job| pass::allocate_outputs(frame, job, &memories))?;
    let order = Nest::bind(frame, lead, &memories).preferred_order();
    let is_column_wise = order.indices.first().is_some_and(|index| slots.contains(index));
    let least = if is_column_wise { 64 } else { 1 };
    let axes = order.indices.iter().filter_map(|index| slots.iter().position(|slot| slot == index));
    blocks.grow(axes, (ROW_BLOCK / row).max(least), least.min(16));
    Ok(is_column_wise)
}

/// Runs the passes one after another over all their points, with the locals stored whole.
pub fn run_each_alone(frame: &mut Frame, jobs: &[Job], locals: &[Local]) -> Result<()> {
    jobs.iter().try_for_each(|&job| run_alone(frame, job))?;
    locals.iter().for_each(|local| frame.release(local.tensor));
    Ok(())
}

/// Runs one pass over all its points.
pub fn run_alone(frame: &mut Frame, job: Job) -> Result<()> {
    pass::allocate_outputs(frame, job, &[])?;
    let (indices, serial) = (&job.pass.indices, &job.pass.serial);
    if indices.iter().any(|index| frame.size(*index) == 0 && !serial.contains(index)) {
        return Ok(());
    }
    if let Some(transposition) = Transposition::of(frame, job.pass) {
        return transposition.run();
    }
    let mut nest = Nest::bind(frame, job, &[]);
    let blocks = lone_blocks(frame, job, &nest);
    let cut: Dims = (0..indices.len())
        .filter(|&axis| serial.contains(&indices[axis]) && blocks.pieces(axis) > 1)
        .collect();

    // Each piece of a cut reduction folds into a copy of the result, and those are folded in order.
    let mut partials = Vec::new();
    if !cut.is_empty() {
        let piece = frame.add_index(cut.iter().map(|&axis| blocks.pieces(axis)).product());
        for (position, sink) in
            job.pass.sinks.iter().enumerate().filter(|(_, sink)| sink.combine != Combine::Store)
        {
            let axes: Vec<IndexId> = [piece].into_iter().chain(sink.access.ordered_indices()).collect();
            let partial = frame.add_tensor(frame.dtype(sink.access.tensor), &axes);
            frame.allocate(partial.tensor)?;
            nest.redirect(position, frame.tensor(partial.tensor));
            partials.push((partial, sink));
        }
    }
    nest.arrange(indices, &blocks);
    threads::for_each_task(blocks.count(), job.work(frame), nest.scratch_bytes(), &|number, scratch| {
        let block = blocks.get(number);
        let piece = cut
            .iter()
            .fold(0, |piece, &axis| piece * blocks.pieces(axis) + block.origin[axis] / blocks.extents[axis]);
        // SAFETY: the nest was arranged for these blocks. Tasks differ in an index that is not serial,
        // and so write different elements, or else fold into different partial results.
        unsafe { nest.run(&block, piece, scratch, 0, None) };
    })?;
    for (partial, sink) in partials {
        pass::transfer(frame, &partial, &sink.access, sink.combine)?;
        frame.release(partial.tensor);
    }
    Ok(())
}

fn lone_blocks(frame: &Frame, job: Job, nest: &Nest) -> Blocks {
    let (indices, serial) = (&job.pass.indices, &job.pass.serial);
    let mut blocks = Blocks::points(indices.iter().map(|&index| frame.size(index)).collect());
    if frame.volume(indices) <= LONE_BLOCK / 8 {
        blocks.extents = blocks.sizes.iter().map(|&size| size.max(1)).collect();
        return blocks;
    }
    let order = nest.preferred_order();
    let axes = order.indices.iter().filter_map(|index| indices.iter().position(|other| other == index));
    let (folded, kept): (Dims, Dims) = axes.partition(|&axis| serial.contains(&indices[axis]));
    let depth = frame.volume(serial);
    let is_column_wise = order.indices.first().is_some_and(|index| !serial.contains(index));

    match (order.tile_width, &kept[..]) {
        (Some(width), [first, rest @ ..]) if is_column_wise && blocks.sizes[*first] > width => {
            blocks.grow([*first], width, 16);
            blocks.grow(rest.iter().copied(), LONE_BLOCK / 4 / width / depth, 16);
        }
        _ if is_column_wise => blocks.grow(kept.iter().copied(), (LONE_BLOCK / depth).max(pass::RUN), 16),
        _ => blocks.grow(kept.iter().copied(), LONE_BLOCK / depth, 1),
    }

    let width = blocks.span(kept.iter().copied());
    let can_cut = job.pass.sinks.iter().all(|sink| matches!(sink.combine, Combine::Store | Combine::Fold(_)));
    let kept_blocks: usize = kept.iter().map(|&axis| blocks.pieces(axis)).product();
    let pieces = if can_cut && kept_blocks < ENOUGH_BLOCKS {
        (depth.saturating_mul(width) / (2 * LONE_BLOCK)).clamp(1, 4 * ENOUGH_BLOCKS / kept_blocks)
    } else {
        1
    };
    blocks.grow(folded, depth.div_ceil(pieces), 16);
    blocks
}
