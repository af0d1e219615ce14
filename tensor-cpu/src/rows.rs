//! The driver of map, row and scatter kernels: it picks blocks, and runs every pass on each.
//!
//! Blocks depend on sizes and strides alone, so results are the same for any number of threads.

use crate::{
    blocks::Blocks,
    partial::{Partial, slots_of_guest},
    pass::{self, Improvised, Job, Nest, Routine, TaskMemory},
    settings::Settings,
    simd::RUN,
    small,
    threads::{self, Arena},
    transpose::Transposition,
};
use indicial_ir::{
    Access, IndexId,
    plan::{Carry, Combine, Fold, Local, Pass},
    sizes::Dims,
};
use indicial_runtime::{
    Result,
    bind::Frame,
    launch::{Arguments, Launch},
};
use smallvec::SmallVec;
use std::sync::Arc;

/// The points in a block of a kernel with several passes: it should stay in the nearest caches.
const ROW_BLOCK: usize = 16_384;
/// The points in a block of a single pass, which only has to outweigh the cost of starting it.
const LONE_BLOCK: usize = 32_768;
/// Beyond this many points a block no longer stays in cache, so running pass by pass loses nothing.
const OVERSIZED_BLOCK: usize = 1 << 17;
/// With fewer blocks than this, a large reduction is split along its own indices too.
const ENOUGH_BLOCKS: usize = 16;
/// With fewer rows in a block, the partial results of a guest would cost more than it saves.
const GUEST_ROWS: usize = 8;

pub fn bind(frame: &mut Frame, jobs: &[Job], locals: &[Local]) -> Result<()> {
    bind_with_guest(frame, jobs, locals, None)
}

/// The guest is a later pass that folds. If it folds along the kernel's rows, it may run on their blocks while those are in
/// cache, and its results then have memory.
pub fn bind_with_guest(
    frame: &mut Frame,
    jobs: &[Job],
    locals: &[Local],
    guest: Option<Job>,
) -> Result<()> {
    if small::bind(frame, jobs, locals)? {
        return Ok(());
    }
    if let [job] = jobs {
        return bind_alone(frame, *job);
    }
    let slots = &jobs[0].pass.slots;
    let mut blocks = Blocks::points(slots.iter().map(|&index| frame.size(index)).collect());
    if blocks.sizes.contains(&0) {
        return bind_each_alone(frame, jobs, locals);
    }
    let volume = |job: &&Job| frame.volume(&job.pass.indices);
    let lead = *jobs
        .iter()
        .rev()
        .max_by_key(volume)
        .expect("a kernel has passes");
    let row = (volume(&&lead) / frame.volume(slots)).max(1);
    let is_one_sweep = jobs
        .iter()
        .filter(|job| volume(job) > frame.volume(slots))
        .count()
        == 1;
    let is_column_wise = grow_rows(frame, jobs, lead, locals, row, &mut blocks)?;

    let is_oversized = row.saturating_mul(blocks.span(0..slots.len()))
        > lead.routine.settings.scaled(OVERSIZED_BLOCK);
    if is_oversized && (blocks.count() < ENOUGH_BLOCKS || (is_column_wise && is_one_sweep)) {
        return bind_each_alone(frame, jobs, locals);
    }
    let mut arena = Arena::default();
    let memories: SmallVec<[_; 8]> = locals
        .iter()
        .map(|local| pass::block_of(frame, local, Some(&blocks.extents), &mut arena))
        .collect();
    let mut nests = pass::bind_all(frame, jobs, &memories, &blocks)?;
    nests.iter_mut().for_each(Nest::prefetch_next_runs);
    if !is_column_wise {
        pass::prefetch_next_blocks(frame, jobs, locals, &blocks, &mut nests);
    }
    let (mut partials, mut cut) = (Vec::new(), Dims::new());
    let has_room = !is_column_wise
        && blocks.count() >= ENOUGH_BLOCKS
        && blocks.span(0..slots.len()) >= lead.routine.settings.scaled(GUEST_ROWS);
    let guest = guest
        .filter(|_| has_room)
        .and_then(|it| Some((it, slots_of_guest(frame, jobs, it.pass)?)));
    if let Some((guest, own)) = &guest {
        pass::allocate_outputs(frame, *guest, &[])?;
        let mut nest = Nest::bind(frame, *guest, &[]);
        partials = Partial::redirect(frame, *guest, &mut nest, blocks.count())?;
        nest.arrange(own, &blocks);
        nests.push(nest);
        cut.extend(0..slots.len());
    }
    let work = jobs
        .iter()
        .chain(guest.as_ref().map(|it| &it.0))
        .fold(0usize, |work, job| work.saturating_add(job.work(frame)));
    let registers = arena.reserve(nests.iter().map(Nest::scratch_bytes).max().unwrap_or(0));
    frame.launch(RowLaunch {
        nests,
        blocks,
        cut,
        work,
        registers,
        scratch_bytes: arena.bytes,
    });
    Partial::fold(frame, partials, lead.routine.settings)
}

struct RowLaunch {
    nests: Vec<Nest>,
    blocks: Blocks,
    /// The axes along which a reduction is cut into pieces.
    cut: Dims,
    work: usize,
    registers: usize,
    scratch_bytes: usize,
}

impl Launch for RowLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let blocks = &self.blocks;
        threads::for_each_task(
            blocks.count(),
            self.work,
            self.scratch_bytes,
            &|number, scratch| {
                let block = blocks.get(number);
                let along = |piece, &axis: &usize| {
                    piece * blocks.pieces(axis) + block.origin[axis] / blocks.extents[axis]
                };
                let piece = self.cut.iter().fold(0, along);
                for nest in &self.nests {
                    // SAFETY: the nests were bound for these blocks and this scratch layout. Two tasks fold into different
                    // partial results, or differ in an index that is not serial, and the plan keeps every dependence
                    // within one position of each slot.
                    unsafe {
                        nest.run(
                            TaskMemory { arguments, scratch },
                            &block,
                            piece,
                            self.registers,
                        )
                    };
                }
            },
        )
    }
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
    let settings = lead.routine.settings;
    if frame.volume(&lead.pass.indices) <= settings.scaled(ROW_BLOCK) {
        blocks.extents = blocks.sizes.clone();
        return Ok(false);
    }
    // Only the strides matter here, so the locals may pretend to be whole.
    let memories: Vec<_> = locals
        .iter()
        .map(|local| pass::block_of(frame, local, None, &mut Arena::default()))
        .collect();
    jobs.iter()
        .try_for_each(|&job| pass::allocate_outputs(frame, job, &memories))?;
    let order = Nest::bind(frame, lead, &memories).preferred_order();
    let is_column_wise = order
        .indices
        .first()
        .is_some_and(|index| slots.contains(index));
    let least = if is_column_wise {
        settings.scaled(64)
    } else {
        1
    };
    let axes = order
        .indices
        .iter()
        .filter_map(|index| slots.iter().position(|slot| slot == index));
    blocks.grow(
        axes,
        (settings.scaled(ROW_BLOCK) / row).max(least),
        least.min(16),
    );
    Ok(is_column_wise)
}

/// Binds a reduction that has no driver of its own, and its epilogue.
pub fn bind_with_epilogue(
    frame: &mut Frame,
    head: Job,
    jobs: &[Job],
    locals: &[Local],
) -> Result<()> {
    let jobs = [&[head], jobs].concat();
    if small::bind(frame, &jobs, locals)? {
        Ok(())
    } else {
        bind_each_alone(frame, &jobs, locals)
    }
}

/// Binds the passes to run one after another over all their points, with the locals stored whole.
pub fn bind_each_alone(frame: &mut Frame, jobs: &[Job], locals: &[Local]) -> Result<()> {
    jobs.iter().try_for_each(|&job| bind_alone(frame, job))?;
    locals.iter().for_each(|local| frame.release(local.tensor));
    Ok(())
}

/// Binds one pass to run over all its points.
fn bind_alone(frame: &mut Frame, job: Job) -> Result<()> {
    pass::allocate_outputs(frame, job, &[])?;
    let (indices, serial) = (&job.pass.indices, &job.pass.serial);
    if indices
        .iter()
        .any(|index| frame.size(*index) == 0 && !serial.contains(index))
    {
        return Ok(());
    }
    if let Some(transposition) = Transposition::of(frame, job.pass, job.routine.settings) {
        frame.launch(transposition);
        return Ok(());
    }
    let mut nest = Nest::bind(frame, job, &[]);
    let blocks = lone_blocks(frame, job, &nest);
    let cut: Dims = (0..indices.len())
        .filter(|&axis| serial.contains(&indices[axis]) && blocks.pieces(axis) > 1)
        .collect();

    let mut partials = Vec::new();
    if !cut.is_empty() {
        let count = cut.iter().map(|&axis| blocks.pieces(axis)).product();
        partials = Partial::redirect(frame, job, &mut nest, count)?;
    }
    nest.arrange(indices, &blocks);
    nest.prefetch_next_runs();
    let (work, scratch_bytes) = (job.work(frame), nest.scratch_bytes());
    frame.launch(RowLaunch {
        nests: vec![nest],
        blocks,
        cut,
        work,
        registers: 0,
        scratch_bytes,
    });
    Partial::fold(frame, partials, job.routine.settings)
}

/// The code of a recurrence with few lanes. See [`Routine::stepping`].
pub struct Stepping {
    pub routine: Arc<Routine>,
    pub carries: Vec<Carry>,
    pub most_lanes: usize,
}

/// Binds a pass whose steps must go in order. Each task takes some lanes through all of them.
pub fn bind_recurrence(frame: &mut Frame, job: Job, stepping: Option<&Stepping>) -> Result<()> {
    let Pass {
        indices, serial, ..
    } = job.pass;
    if frame.volume(indices) == 0 {
        return Ok(());
    }
    let lanes = frame.volume(indices) / frame.volume(serial);
    let stepping = stepping.filter(|it| frame.volume(serial) > 1 && lanes <= it.most_lanes);
    let routine = stepping.map_or(job.routine, |it| &it.routine);
    let mut nest = Nest::bind(frame, Job { routine, ..job }, &[]);
    match stepping {
        Some(Stepping { carries, .. }) => nest.run_along_steps(carries),
        None => nest.keep_steps_in_order(),
    }
    let axis = |index: &IndexId| indices.iter().position(|other| other == index);
    let mut blocks = Blocks::points(indices.iter().map(|&index| frame.size(index)).collect());
    blocks.grow(serial.iter().filter_map(axis), frame.volume(serial), 1);
    let [least, most, multiple] = [RUN / 4, RUN, 16].map(|size| job.routine.settings.scaled(size));
    let order = nest.preferred_order().indices;
    let others = order.iter().filter(|index| !serial.contains(index));
    blocks.grow(
        others.filter_map(axis),
        (lanes / ENOUGH_BLOCKS).clamp(least, most),
        multiple,
    );
    nest.arrange(indices, &blocks);
    frame.launch(RowLaunch {
        scratch_bytes: nest.scratch_bytes(),
        nests: vec![nest],
        blocks,
        cut: Dims::new(),
        work: job.work(frame),
        registers: 0,
    });
    Ok(())
}

/// Defines `target` from `source`, folding over the indices that `target` lacks.
pub fn transfer(
    frame: &mut Frame,
    source: &Access,
    target: &Access,
    fold: Fold,
    settings: Settings,
) -> Result<()> {
    let copy = Improvised::new(frame, &[source], target, fold, settings);
    bind(frame, &[copy.job()], &[])
}

fn lone_blocks(frame: &Frame, job: Job, nest: &Nest) -> Blocks {
    let (indices, serial) = (&job.pass.indices, &job.pass.serial);
    let [block, run, multiple] =
        [LONE_BLOCK, RUN, 16].map(|size| job.routine.settings.scaled(size));
    let mut blocks = Blocks::points(indices.iter().map(|&index| frame.size(index)).collect());
    if frame.volume(indices) <= block / 8 {
        blocks.extents = blocks.sizes.iter().map(|&size| size.max(1)).collect();
        return blocks;
    }
    let order = nest.preferred_order();
    let axes = order
        .indices
        .iter()
        .filter_map(|index| indices.iter().position(|other| other == index));
    let (folded, kept): (Dims, Dims) = axes.partition(|&axis| serial.contains(&indices[axis]));
    let depth = frame.volume(serial);
    let is_column_wise = order
        .indices
        .first()
        .is_some_and(|index| !serial.contains(index));

    match (order.tile_width, &kept[..]) {
        (Some(width), [first, rest @ ..]) if is_column_wise && blocks.sizes[*first] > width => {
            blocks.grow([*first], width, multiple);
            blocks.grow(rest.iter().copied(), block / 4 / width / depth, multiple);
        }
        _ if is_column_wise => {
            blocks.grow(kept.iter().copied(), (block / depth).max(run), multiple)
        }
        _ => blocks.grow(kept.iter().copied(), block / depth, 1),
    }

    let width = blocks.span(kept.iter().copied());
    let can_cut = job
        .pass
        .sinks
        .iter()
        .all(|sink| matches!(sink.combine, Combine::Store | Combine::Fold(_)));
    let kept_blocks: usize = kept.iter().map(|&axis| blocks.pieces(axis)).product();
    let pieces = if can_cut && kept_blocks < ENOUGH_BLOCKS {
        (depth.saturating_mul(width) / (2 * block)).clamp(1, 4 * ENOUGH_BLOCKS / kept_blocks)
    } else {
        1
    };
    blocks.grow(folded, depth.div_ceil(pieces), multiple);
    blocks
}
