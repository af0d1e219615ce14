//! Binds a stream: chooses its tiles, leaves out those that its mask rules out, and binds its body for the others.
//!
//! A tile's start only moves addresses, so there is about one binding for each size of tile. Tiles depend on sizes
//! alone, so results are the same for any number of threads.

use super::{
    command::{Bound, Command},
    frame::{Frame, Target},
    repeat::{Body, bind_body},
    steps::Compiled,
};
use crate::{Error, ErrorKind, Result, blocks::Blocks};
use indicial_ir::{
    IndexId, Int, Scalar,
    plan::Loop,
    sizes::Dims,
    stream::{Mask, Tiling},
};
use smallvec::SmallVec;
use std::{collections::HashMap, ops::Range};

/// Tiles start and end at multiples of this along the columns.
const COLUMN_STEP: usize = 16;
/// A product packs its operands for each tile. So deep products get up to this many times the rows, and as many columns.
const MOST_ROWS: usize = 5;
/// A tile that must have whole rows may have this many times the elements, and else has fewer rows, down to this share.
const WHOLE_ROWS: (usize, usize) = (8, 4);
/// With fewer tasks than this, threads are likely to share each tile, which should then be larger.
const ENOUGH_TASKS: usize = 4;
/// More rows of tiles than this could not be listed, let alone computed.
const MOST_STRIPS: usize = 1 << 24;

pub struct Tiles {
    pub body: Body,
    /// The tiles along all cuts but that of the columns.
    grid: Blocks,
    has_columns: bool,
    /// The width of a whole tile.
    columns: usize,
    /// Each is some strips that may write the same elements, in order.
    pub tasks: Vec<Vec<Strip>>,
    pub bounds: Vec<Bound>,
    /// How many threads take tasks. With one, the kernels of each tile may share several.
    pub threads: usize,
}

/// The tiles that differ only in their columns.
pub struct Strip {
    /// Its number in the grid.
    number: usize,
    /// Adjacent columns whose tiles have the same binding, each with the number of that.
    runs: SmallVec<[(Range<usize>, usize); 2]>,
}

impl Tiles {
    pub fn cuts(&self) -> usize {
        self.grid.sizes.len() + usize::from(self.has_columns)
    }

    /// Hands `run` the binding and the numbers of each tile. Those end in room for the cuts.
    pub fn for_each(
        &self,
        strip: &Strip,
        numbers: &mut [Scalar],
        mut run: impl FnMut(&Bound, &[Scalar]) -> Result<()>,
    ) -> Result<()> {
        let mut tile = self.first_tile(strip.number);
        for (columns, bound) in &strip.runs {
            for part in self.split(columns.clone()) {
                self.place(&mut tile, part, numbers);
                run(&self.bounds[*bound], numbers)?;
            }
        }
        Ok(())
    }

    /// A strip's part of each cut. That of the columns is still to be set.
    fn first_tile(&self, strip: usize) -> Vec<Range<usize>> {
        let block = self.grid.get(strip);
        let rows = block.origin.iter().zip(&block.extents);
        let rows = rows.rev().map(|(&start, &len)| start..start + len);
        self.has_columns
            .then_some(0..0)
            .into_iter()
            .chain(rows)
            .collect()
    }

    fn split(&self, columns: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let (width, end) = (self.columns, columns.end);
        columns
            .step_by(width)
            .map(move |start| start..end.min(start.saturating_add(width)))
    }

    fn place(&self, tile: &mut [Range<usize>], columns: Range<usize>, numbers: &mut [Scalar]) {
        if self.has_columns {
            tile[0] = columns;
        }
        let own = numbers.len() - 2 * tile.len();
        for (pair, part) in numbers[own..].chunks_mut(2).zip(tile) {
            pair.copy_from_slice(&[part.start, part.len()].map(|it| Scalar::Int(it as i64)));
        }
    }
}

pub fn stream(frame: &mut Frame, work: &Loop, tiling: &Tiling, code: &Compiled) -> Result<()> {
    let body = Body::new(frame, work)?;
    let (mut grid, mut columns) = choose(frame, tiling, 1);
    if task_count(tiling, &grid) < ENOUGH_TASKS {
        (grid, columns) = choose(frame, tiling, 2);
    }
    if grid.count() > MOST_STRIPS {
        let sizes: Vec<_> = tiling.widest.iter().map(|&it| frame.size(it)).collect();
        let message = format!("cannot list the tiles of a value with shape {sizes:?}");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    let (backend, tasks) = (frame.target.device.backend(), task_count(tiling, &grid));
    let mut threads = 1;
    if !frame.target.is_task {
        let available = backend.threads();
        frame.assume(move || backend.threads() == available);
        // With few tasks, the last ones would leave many threads idle.
        let is_level = tasks.is_multiple_of(available) || tasks >= 2 * available;
        threads = if is_level { available } else { 1 };
    }
    let target = Target {
        is_task: frame.target.is_task || threads > 1,
        ..frame.target
    };
    let mut tiles = Tiles {
        body,
        grid,
        has_columns: tiling.has_columns,
        columns,
        tasks: (0..tasks).map(|_| vec![]).collect(),
        bounds: vec![],
        threads,
    };

    let mask = tiling.mask.as_ref().filter(|mask| applies(frame, mask));
    let mut numbers = tiles.body.numbers(frame.sizes.numbers, 2 * tiles.cuts());
    let mut by_lens = HashMap::<Dims, Vec<usize>>::new();
    for number in 0..tiles.grid.count() {
        let mut tile = tiles.first_tile(number);
        let mut runs = SmallVec::<[(Range<usize>, usize); 2]>::new();
        for part in tiles.split(reach(frame, tiling, mask, &mut tile)) {
            tiles.place(&mut tile, part.clone(), &mut numbers);
            if !tiling.cuts[0].is_whole && mask.is_some_and(|mask| rules_out(frame, mask, &tile)) {
                continue;
            }
            let known = by_lens
                .entry(tile.iter().map(Range::len).collect())
                .or_default();
            let serves = |&&it: &&usize| tiles.bounds[it].assumptions.hold(|slot| numbers[slot]);
            let bound = match known.iter().rev().find(serves) {
                Some(&bound) => bound,
                None => {
                    tiles
                        .bounds
                        .push(bind_body(frame, work, code, &numbers, target)?);
                    known.push(tiles.bounds.len() - 1);
                    tiles.bounds.len() - 1
                }
            };
            match runs.last_mut() {
                Some((run, last)) if *last == bound && run.end == part.start => run.end = part.end,
                _ => runs.push((part, bound)),
            }
        }
        let task = task_of(tiling, &tiles.grid, number);
        tiles.tasks[task].push(Strip { number, runs });
    }
    // Under a causal mask the last tasks are the longest, and should start first.
    tiles.tasks.reverse();
    frame.commands.push(Command::Stream(tiles.into()));
    Ok(())
}

/// For each axis of the grid, outermost first, whether its tiles may go to different threads.
fn parallel(tiling: &Tiling) -> impl Iterator<Item = bool> {
    let rows = &tiling.cuts[usize::from(tiling.has_columns)..];
    rows.iter().rev().map(|cut| !cut.is_serial)
}

fn task_count(tiling: &Tiling, grid: &Blocks) -> usize {
    let axes = parallel(tiling).enumerate().filter(|it| it.1);
    axes.fold(1, |count, (axis, _)| {
        count.saturating_mul(grid.pieces(axis))
    })
}

fn task_of(tiling: &Tiling, grid: &Blocks, strip: usize) -> usize {
    let origin = grid.get(strip).origin;
    let axes = parallel(tiling).enumerate().filter(|it| it.1);
    axes.fold(0, |task, (axis, _)| {
        task * grid.pieces(axis) + origin[axis] / grid.extents[axis]
    })
}

/// The grid of strips, and the columns of a tile. Both sides of a tile are `scale` times as long as usual.
fn choose(frame: &Frame, tiling: &Tiling, scale: usize) -> (Blocks, usize) {
    let largest = |all: &[Vec<IndexId>]| all.iter().map(|it| frame.volume(it)).max().unwrap_or(1);
    let [elements, least_rows] = frame.target.working_set();
    let weight = largest(&tiling.stored);
    let depth = largest(&tiling.computed) / weight;
    let row_step = frame.target.scaled(12).min(least_rows);
    let rows = depth.clamp(least_rows, MOST_ROWS * least_rows) * scale;
    let elements = (elements * scale * scale).max(rows * rows);
    let points = (elements / weight).max(1);

    let (first, others) = tiling.cuts.split_at(usize::from(tiling.has_columns));
    let mut grid = Blocks::points(
        others
            .iter()
            .rev()
            .map(|cut| frame.size(cut.index))
            .collect(),
    );
    let mut columns = 1;
    if let [cut] = first {
        let (size, step) = (frame.size(cut.index), frame.target.scaled(COLUMN_STEP));
        let height = rows.min(grid.sizes.last().copied().unwrap_or(1));
        let pieces = if cut.is_whole {
            1
        } else {
            size.div_ceil((points / height).max(rows))
        };
        columns = size.div_ceil(pieces).next_multiple_of(step).min(size);
    }
    let affordable =
        (points.saturating_mul(WHOLE_ROWS.0) / columns).max(least_rows.div_ceil(WHOLE_ROWS.1));
    let mut height = (points / columns).max(rows.min(affordable));
    // A taller tile would have more that the mask rules out.
    if let Some(cut) = others
        .first()
        .filter(|cut| cut.is_in_mask && frame.size(cut.index) > rows)
    {
        height = height.min(rows).min(frame.size(cut.index));
    }
    grid.grow((0..others.len()).rev(), height, row_step);
    (grid, columns)
}

/// Whether the caller's numbers make it a mask. The list then serves only numbers for which it is the same one.
fn applies(frame: &Frame, mask: &Mask) -> bool {
    let fills: Vec<_> = mask.fills().collect();
    let holds = move |number: &dyn Fn(usize) -> Scalar| {
        fills
            .iter()
            .all(|&(slot, fill)| number(slot).to_f64() == fill)
    };
    let applies = holds(&|slot| frame.sizes.numbers[slot]);
    let is_alike = move |number: &dyn Fn(usize) -> Scalar| holds(number) == applies;
    frame.assumptions.borrow_mut().require(Box::new(is_alike));
    let is_integer = |slot: &usize| !matches!(frame.sizes.numbers[*slot], Scalar::Float(_));
    for slot in mask.numbers().into_iter().filter(is_integer) {
        frame.int(&Int::Number(slot));
    }
    applies
}

fn rules_out(frame: &Frame, mask: &Mask, tile: &[Range<usize>]) -> bool {
    mask.rules_out(tile, &frame.sizes.indices, frame.sizes.numbers)
}

/// The columns of a strip outside which the mask never holds. They are not empty.
fn reach(
    frame: &Frame,
    tiling: &Tiling,
    mask: Option<&Mask>,
    tile: &mut [Range<usize>],
) -> Range<usize> {
    let len = if tiling.has_columns {
        frame.size(tiling.cuts[0].index)
    } else {
        1
    };
    let Some(mask) = mask else { return 0..len };
    let step = frame.target.scaled(COLUMN_STEP);
    // The most steps, up to `most`, whose columns are all ruled out.
    let mut spare = |mut most: usize, columns: &dyn Fn(usize) -> Range<usize>| {
        let mut least = 0;
        while least < most {
            let middle = (least + most).div_ceil(2);
            tile[0] = columns(middle);
            match rules_out(frame, mask, tile) {
                true => least = middle,
                false => most = middle - 1,
            }
        }
        least
    };
    let steps = len.div_ceil(step);
    let end = steps - spare(steps - 1, &|count| (steps - count) * step..len);
    step * spare(end - 1, &|count| 0..count * step)..len.min(step * end)
}
