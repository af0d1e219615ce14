//! Gives each task one block of a product's result. The epilogue runs on it while it is still in cache.

use super::{geometry::Geometry, margin::Margin};
use crate::{
    blocks::{Block, Blocks},
    pass::{self, Improvised, Job, Nest, TaskMemory},
    settings::Settings,
    threads::{self, Arena},
};
use indicial_ir::{
    Access,
    plan::{Fold, Local},
};
use indicial_runtime::{
    Result,
    bind::{Frame, LocalMemory, Strided},
    launch::{Arguments, Launch, Location, Origin},
};
use smallvec::SmallVec;

/// The passes that follow a product in its kernel.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub jobs: &'a [Job<'a>],
    pub locals: &'a [Local],
    pub settings: Settings,
}

/// A block has so many whole products, if each has few enough steps.
const BATCH_STEPS: usize = 1 << 15;
/// Each thread has a margin of its own. A larger one costs more than one copy for all.
const MOST_MARGIN_BYTES: usize = 4 << 20;

/// The products of a block that has several.
#[derive(Clone, Copy)]
pub struct Batch {
    pub axis: usize,
    pub len: usize,
    /// In elements.
    pub out_stride: isize,
}

/// A way to compute a block of a product.
pub trait Method: Send + Sync {
    /// The multiples of rows and columns that it computes best.
    fn tile(&self) -> (usize, usize);

    /// The most rows and columns that a block should have.
    fn limits(&self) -> (usize, usize);

    /// The simple operations that one step of the product is worth.
    fn work(&self, steps: usize) -> usize;

    /// The scratch memory for a block with this many rows and columns, both padded.
    fn scratch_bytes(&self, geometry: &Geometry, rows: usize, columns: usize) -> usize;

    /// [`Self::compute`] for several whole products, if it has a quicker way than one by one.
    ///
    /// # Safety
    /// That of [`Self::compute`], for each.
    unsafe fn compute_batch(
        &self,
        _: &Geometry,
        _: Batch,
        _origins: &[Location],
        _out: *mut u8,
        _pitch: usize,
    ) -> bool {
        false
    }

    /// Writes the block's rows to `out`, `pitch` elements apart.
    ///
    /// # Safety
    /// `origins` must be the operands at the block's origin and depth zero, not written meanwhile. `out` must be valid for the block, and
    /// `scratch` initialised and as large as stated above.
    unsafe fn compute(
        &self,
        geometry: &Geometry,
        block: &Block,
        origins: &[Location],
        out: *mut u8,
        pitch: usize,
        scratch: *mut u8,
    );
}

/// How a product is computed.
pub struct Choice {
    pub geometry: Geometry,
    pub method: Box<dyn Method>,
    pub margin: Option<Margin>,
}

impl Choice {
    pub fn new(geometry: Geometry, method: Box<dyn Method>) -> Self {
        Self {
            geometry,
            method,
            margin: None,
        }
    }

    /// `None` if a block would read too much of the tensor. That does not depend on the number of threads.
    pub fn with_margin(self, margin: Margin) -> Option<Self> {
        let largest = choose_blocks(&self.geometry, &*self.method, 1);
        (margin.scratch_bytes(&largest.extents) <= MOST_MARGIN_BYTES).then(|| Self {
            margin: Some(margin),
            ..self
        })
    }
}

pub fn bind(
    frame: &mut Frame,
    Choice {
        geometry,
        method,
        margin,
    }: Choice,
    target: &Access,
    epilogue: Epilogue,
) -> Result<()> {
    let dtype = frame.dtype(target.tensor);
    let slots = target.ordered_indices();
    let steps = geometry
        .sizes
        .iter()
        .fold(1usize, |steps, &size| steps.saturating_mul(size));
    let own_work = epilogue.settings.weighed(method.work(steps));
    let work = epilogue
        .jobs
        .iter()
        .fold(own_work, |work, job| work.saturating_add(job.work(frame)));
    let mut threads = 1;
    if threads::may_share(work) && !frame.target.is_task {
        threads = threads::useful_threads(work);
        frame.assume(move || threads::useful_threads(work) == threads);
    }
    let blocks = choose_blocks(&geometry, &*method, threads);

    let (tile_rows, tile_columns) = method.tile();
    let rows = blocks
        .span(geometry.rows.iter().copied())
        .next_multiple_of(tile_rows);
    let columns = blocks
        .span(geometry.columns.iter().copied())
        .next_multiple_of(tile_columns);
    let method_bytes = method
        .scratch_bytes(&geometry, rows, columns)
        .next_multiple_of(64);
    let own_bytes = method_bytes
        + margin
            .as_ref()
            .map_or(0, |it| it.scratch_bytes(&blocks.extents));
    let margin = margin.map(|it| (it, method_bytes));

    // With nothing to follow, blocks go straight to the result.
    if epilogue.jobs.is_empty() && epilogue.locals.is_empty() && dtype == dtype.compute() {
        frame.allocate(target.tensor)?;
        if let Some(out) = frame.strided(target, &slots)
            && let Some(pitch) = geometry.pitch_in(&out, &blocks)
        {
            let (nests, scratch_bytes) = (Vec::new(), own_bytes);
            frame.launch(ProductLaunch {
                batch_stride: geometry.batch.last().map_or(0, |&axis| out.strides[axis]),
                geometry,
                method,
                margin,
                blocks,
                out,
                pitch,
                nests,
                work,
                own: 0,
                scratch_bytes,
            });
            return Ok(());
        }
    }

    // Rows a multiple of a page apart would share cache sets.
    let pitch = columns + if columns.is_multiple_of(256) { 16 } else { 0 };
    let mut arena = Arena::default();
    let products = blocks.span(geometry.batch.iter().copied());
    let offset = arena.reserve(products * rows * pitch * dtype.size());

    // If the product itself is needed later, the epilogue starts by storing it.
    let mut tensor = target.tensor;
    let store = epilogue
        .locals
        .iter()
        .all(|local| local.tensor != tensor)
        .then(|| {
            let block = frame.add_tensor(dtype, &slots);
            tensor = block.tensor;
            Improvised::new(frame, &[&block], target, Fold::Sum, epilogue.settings)
        });
    let jobs: SmallVec<[Job; 4]> = store
        .iter()
        .map(Improvised::job)
        .chain(epilogue.jobs.iter().copied())
        .collect();
    let mut strides = geometry.block_strides(&blocks, pitch);
    let batch_stride = (rows * pitch) as isize;
    geometry
        .batch
        .last()
        .iter()
        .for_each(|&&axis| strides[axis] = batch_stride);
    let mut memories = vec![LocalMemory {
        tensor,
        offset,
        strides,
        is_relative: slots.iter().map(|_| true).collect(),
    }];
    let others = epilogue
        .locals
        .iter()
        .filter(|local| local.tensor != tensor);
    memories.extend(
        others.map(|local| pass::block_of(frame, local, Some(&blocks.extents), &mut arena)),
    );
    let mut nests = pass::bind_all(frame, &jobs, &memories, &blocks)?;
    nests.iter_mut().for_each(Nest::prefetch_next_runs);

    let own = arena.reserve(
        nests
            .iter()
            .map(Nest::scratch_bytes)
            .fold(own_bytes, usize::max),
    );
    let out = Strided {
        origin: Origin::Local(offset as isize),
        dtype,
        strides: SmallVec::new(),
    };
    frame.launch(ProductLaunch {
        batch_stride,
        geometry,
        method,
        margin,
        blocks,
        out,
        pitch,
        nests,
        work,
        own,
        scratch_bytes: arena.bytes,
    });
    Ok(())
}

struct ProductLaunch {
    geometry: Geometry,
    method: Box<dyn Method>,
    /// With where it lies in the scratch memory of the method.
    margin: Option<(Margin, usize)>,
    blocks: Blocks,
    /// Where each block goes, and the distance between its rows there.
    out: Strided,
    pitch: usize,
    /// The distance between its products, if it has several.
    batch_stride: isize,
    nests: Vec<Nest>,
    work: usize,
    /// Where the scratch memory of the method and the nests starts.
    own: usize,
    scratch_bytes: usize,
}

impl ProductLaunch {
    /// # Safety
    /// That of [`Method::compute`], for each product of the block.
    unsafe fn compute(
        &self,
        block: &Block,
        mut origins: SmallVec<[Location; 4]>,
        mut out: *mut u8,
        scratch: *mut u8,
    ) {
        let Self {
            geometry,
            method,
            pitch,
            ..
        } = self;
        // SAFETY: the caller's promise.
        unsafe {
            let Some(&axis) = geometry
                .batch
                .last()
                .filter(|&&axis| self.blocks.extents[axis] > 1)
            else {
                return method.compute(geometry, block, &origins, out, *pitch, scratch);
            };
            let batch = Batch {
                axis,
                len: block.extents[axis],
                out_stride: self.batch_stride,
            };
            if method.compute_batch(geometry, batch, &origins, out, *pitch) {
                return;
            }
            for _ in 0..batch.len {
                method.compute(geometry, block, &origins, out, *pitch, scratch);
                for (origin, operand) in origins.iter_mut().zip(&geometry.operands) {
                    origin.offset = origin
                        .offset
                        .wrapping_add(operand.strides[axis] * operand.dtype.size() as isize);
                }
                out = out.wrapping_offset(batch.out_stride * self.out.dtype.size() as isize);
            }
        }
    }
}

impl Launch for ProductLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        threads::for_each_task(
            self.blocks.count(),
            self.work,
            self.scratch_bytes,
            &|number, scratch| {
                let block = self.blocks.get(number);
                let memory = TaskMemory { arguments, scratch };
                let at = |operand: &Strided| memory.locate(operand.at(&block.origin));
                let origin = |operand: &Strided| match &self.margin {
                    Some((margin, offset)) if Margin::is_copy(operand) => Location {
                        // SAFETY: the scratch memory is as it was laid out.
                        handle: unsafe {
                            margin.fill(memory, &block, scratch.add(self.own + offset))
                        },
                        offset: 0,
                    },
                    _ => at(operand),
                };
                let origins: SmallVec<[_; 4]> = self.geometry.operands.iter().map(origin).collect();
                // SAFETY: the scratch memory is as it was laid out, and a result holds every block. Blocks are disjoint, and
                // the plan lets an epilogue write only what no other block reads.
                unsafe {
                    self.compute(
                        &block,
                        origins,
                        at(&self.out).pointer(),
                        scratch.add(self.own),
                    );
                    self.nests
                        .iter()
                        .for_each(|nest| nest.run(memory, &block, 0, self.own));
                }
            },
        )
    }
}

/// Blocks as large and square as the limits allow, since each packs its own operands, but enough of
/// them to keep the threads level. The depth is never cut, so the choice does not affect the result.
fn choose_blocks(geometry: &Geometry, method: &dyn Method, threads: usize) -> Blocks {
    let (rows, columns) = (
        geometry.volume(&geometry.rows),
        geometry.volume(&geometry.columns),
    );
    let (tile_rows, tile_columns) = method.tile();
    let [most_rows, most_columns] =
        <[usize; 2]>::from(method.limits()).map(|most| geometry.settings.scaled(most));
    let (mut down, mut across) = (rows.div_ceil(most_rows), columns.div_ceil(most_columns));
    let is_level = |count: usize| count.is_multiple_of(threads) || count >= 6 * threads;
    while !is_level(
        geometry
            .volume(&geometry.batch)
            .saturating_mul(down * across),
    ) {
        match (
            rows / (down + 1) >= 2 * tile_rows.max(4),
            columns / (across + 1) >= 2 * tile_columns,
        ) {
            (true, can_split_columns) if rows / down > columns / across || !can_split_columns => {
                down += 1
            }
            (_, true) => across += 1,
            _ => break,
        }
    }
    let mut blocks = Blocks::points(geometry.sizes[..geometry.kept].into());
    blocks.grow(
        geometry.rows.iter().rev().copied(),
        rows.div_ceil(down),
        tile_rows,
    );
    blocks.grow(
        geometry.columns.iter().rev().copied(),
        columns.div_ceil(across),
        tile_columns,
    );
    let steps = rows
        .saturating_mul(columns)
        .saturating_mul(geometry.volume(&geometry.depth));
    if let (1, Some(&axis)) = (down * across, geometry.batch.last()) {
        // A block of narrow results has them padded.
        let padded = rows
            .next_multiple_of(tile_rows)
            .saturating_mul(columns.next_multiple_of(tile_columns));
        blocks.grow(
            [axis],
            geometry.settings.scaled(BATCH_STEPS) / steps.max(padded),
            1,
        );
    }
    blocks
}
