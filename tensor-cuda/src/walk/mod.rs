//! Binds a stream as one kernel, or as two if its few rows make it worth cutting the way into pieces.

mod cores;
mod endings;

use crate::{
    binding::{Axes, Binding, Space},
    launch::Words,
    runtime::{Gpu, Grid},
    source::{
        Blueprint,
        walk::{FIRST_FEATURE, Feature, Phase, TotalSource, Tuning, Varies, WalkSource},
    },
    sweep,
};
use indicial_ir::{
    DType, IndexId,
    plan::{Input, Local, Pass, Walk},
    sizes::Dims,
};
use indicial_runtime::{Result, bind::Frame, launch::Origin};
use std::collections::BTreeSet;

/// A piece has at least so many steps, and joining more pieces would take longer than it saves.
const LEAST_PIECE: usize = 2;
const MOST_PIECES: usize = 64;
/// The bytes that the blocks which run side by side should read, so that they find them in the cache.
const CACHED_BYTES: usize = 32 << 20;

/// A walk's indices as the kernel takes them, innermost first.
struct Shape {
    rows: Dims,
    batch: Dims,
    along: IndexId,
    /// One of each size. Operands that differ only in the name of their feature are then the same.
    features: Dims,
}

impl Shape {
    /// Also gives the passes those features.
    fn new(frame: &Frame, walk: &mut Walk) -> Self {
        let mut rows = Dims::from_iter(walk.own.iter().copied().rev());
        let mut batch = Dims::from_iter(walk.batch.iter().copied().rev());
        rows.sort_by_key(|&it| std::cmp::Reverse(frame.size(it)));
        // A mask can be judged more finely along one axis. Only short ones need each other to fill a tile.
        if rows.first().is_some_and(|&it| frame.size(it) >= 64) {
            batch.insert_many(0, rows.drain(1..));
        }
        let mut features = Dims::new();
        let mut shared = |pass: &mut Pass, own: IndexId| {
            let known = features
                .iter()
                .copied()
                .find(|&it| frame.size(it) == frame.size(own));
            features.extend(known.is_none().then_some(own));
            let rename = |index| known.filter(|_| index == own).unwrap_or(index);
            for input in &mut pass.inputs {
                match input {
                    Input::Load(access) => *access = access.rename(&rename),
                    Input::Position(subscript) => *subscript = subscript.rename(&rename),
                    Input::Uniform(_) => {}
                }
            }
            rename(own)
        };
        for score in &mut walk.scores {
            let feature = score.serial[0];
            score.serial[0] = shared(score, feature);
        }
        for total in &mut walk.totals {
            total.feature = total.feature.map(|it| shared(&mut total.pass, it));
        }
        Self {
            rows,
            batch,
            along: walk.along,
            features,
        }
    }

    fn varies(&self, input: &Input) -> Varies {
        let mut indices = BTreeSet::new();
        match input {
            Input::Load(access) => indices = access.indices(),
            Input::Position(subscript) => subscript.collect_indices(&mut indices),
            Input::Uniform(_) => {}
        }
        match (
            self.rows.iter().any(|it| indices.contains(it)),
            indices.contains(&self.along),
        ) {
            (false, false) => Varies::Never,
            (true, false) => Varies::ByRow,
            (false, true) => Varies::ByColumn,
            (true, true) => Varies::ByBoth,
        }
    }

    /// A block's share of a feature that is cut into so many parts.
    fn feature(&self, frame: &Frame, index: IndexId, parts: usize, is_tensor: bool) -> Feature {
        let position = self.features.iter().position(|&it| it == index);
        Feature {
            group: FIRST_FEATURE + position.expect("it is a feature"),
            width: match frame.size(index).div_ceil(parts) {
                len if is_tensor || len > 32 => len.next_multiple_of(64),
                0..=4 => 4,
                5..=8 => 8,
                _ => 32,
            },
        }
    }

    /// Into how many parts the features of the totals must be cut, to fit the registers.
    fn parts(&self, frame: &Frame, walk: &Walk, is_tensor: bool) -> usize {
        let bytes = |parts: usize| -> usize {
            let products = walk
                .totals
                .iter()
                .filter_map(|it| Some((it.feature?, &it.pass)));
            let bytes = |(feature, pass): (IndexId, &Pass)| {
                let size = frame.dtype(pass.sinks[0].access.tensor).size().max(4);
                self.feature(frame, feature, parts, is_tensor).width * size
            };
            products.map(bytes).sum()
        };
        let most = if is_tensor { 1024 } else { 512 };
        let choices = [1, 2, 4, 8].into_iter();
        { choices }.find(|&it| bytes(it) <= most).unwrap_or(32)
    }
}

pub fn bind(
    gpu: &'static Gpu,
    frame: &mut Frame,
    original: &Walk,
    passes: &[&Pass],
    locals: &[Local],
) -> Result<()> {
    let mut walk = original.clone();
    let shape = Shape::new(frame, &mut walk);
    let mut is_ended = None;
    if let Some(half) = cores::half_type(frame, &walk, &shape) {
        let mut packed = walk.clone();
        let copies = cores::pack_operands(gpu, frame, &mut packed, &shape)?;
        is_ended = launch(gpu, frame, &packed, &shape, Some(half), passes, locals)?;
        copies.into_iter().for_each(|copy| frame.release(copy));
    }
    if is_ended.is_none() {
        is_ended = launch(gpu, frame, &walk, &shape, None, passes, locals)?;
    }
    if is_ended == Some(true) {
        return Ok(());
    }
    let is_total =
        |local: &Local| (walk.passes()).any(|it| it.sinks[0].access.tensor == local.tensor);
    let locals = Vec::from_iter(locals.iter().filter(|it| !is_total(it)).cloned());
    sweep::bind(gpu, frame, passes, &locals)
}

/// Returns whether the kernel has taken the passes too, or `None` if the tensor cores' tiles do not fit.
fn launch(
    gpu: &'static Gpu,
    frame: &mut Frame,
    walk: &Walk,
    shape: &Shape,
    half: Option<DType>,
    passes: &[&Pass],
    locals: &[Local],
) -> Result<Option<bool>> {
    let space = Space {
        outer: [&shape.rows[..], &shape.batch, &shape.features]
            .concat()
            .into(),
        inner: [shape.along][..].into(),
        piece: None,
    };
    let sinks = walk.passes().flat_map(|it| &it.sinks);
    let registers: Dims = sinks.map(|it| it.access.tensor).collect();
    let mut binding = Binding::empty(Words::default(), &space);
    (walk.passes()).for_each(|pass| binding.add_pass(frame, pass, &[], true, &space, &registers));
    let mut groups =
        Vec::from([&shape.rows, &shape.batch].map(|it| binding.axes_in_order(frame, it)));
    let singles = [shape.along]
        .into_iter()
        .chain(shape.features.iter().copied());
    groups.extend(singles.map(|it| Axes::from_elem(binding.axis(frame, it), 1)));
    binding.arrange(&Vec::from_iter(groups.iter().map(|it| &it[..])), None);

    let [rows, items, len] =
        [&shape.rows[..], &shape.batch, &[shape.along]].map(|it| frame.volume(it));
    let parts = shape.parts(frame, walk, half.is_some());
    let feature = |index, parts| shape.feature(frame, index, parts, half.is_some());
    let scores = Vec::from_iter(walk.scores.iter().map(|it| feature(it.serial[0], 1)));
    let totals = Vec::from_iter(walk.totals.iter().map(|it| TotalSource {
        kind: it.kind,
        feature: it.feature.map(|it| feature(it, parts)),
    }));
    let varies = |pass: &Pass| pass.inputs.iter().map(|it| shape.varies(it)).collect();
    let varies: Vec<Vec<_>> = walk.passes().map(varies).collect();
    let passing: usize = scores.iter().map(|it| 4 * it.width * len).sum();
    let cohort = binding.word((CACHED_BYTES / passing.max(1)).clamp(1, 32).min(items) as u64);
    let Binding {
        nest, mut words, ..
    } = binding;
    let mut source = WalkSource {
        nest: &nest,
        varies: &varies,
        scores: &scores,
        totals: &totals,
        mask: walk.mask,
        tuning: None,
        parts,
        cohort,
        phase: Phase::Whole,
        pieces: None,
        endings: &[],
    };
    let tuning: Option<Tuning> = half.and_then(|half| cores::tune(gpu, source, half, rows));
    if tuning.is_none() && half.is_some() {
        return Ok(None);
    }
    source.tuning = tuning.as_ref();

    let blocks = rows.div_ceil(source.rows()) * items * parts;
    let fitting = (gpu.shared_bytes / source.needs().shared_bytes).clamp(1, 3);
    let steps = len.div_ceil(64);
    let pieces = (fitting * gpu.processors / blocks)
        .min(steps / LEAST_PIECE)
        .clamp(1, MOST_PIECES);
    let mut scratch = None;
    if pieces > 1 {
        let all = frame.add_index(blocks * pieces * source.totals_bytes() / 4);
        let tensor = frame.add_tensor(DType::F32, &[all]).tensor;
        frame.allocate(tensor)?;
        let start = Origin::Tensor(frame.origin(tensor));
        (source.pieces, scratch) = (
            Some([words.number(pieces as u64), words.origin(start)]),
            Some(tensor),
        );
        source.phase = Phase::Piece;
    }
    let mut grid = Grid {
        blocks,
        pieces,
        threads: source.threads(),
    };
    if pieces > 1 {
        // SAFETY: the words are this nest's, the binding keeps every read inside a tensor that the frame holds, and
        // the scratch memory has room for each block.
        unsafe {
            words
                .clone()
                .launch_steps(gpu, frame, &source, grid, steps / pieces)?
        };
        (source.phase, grid.pieces) = (Phase::Join, 1);
    }
    let takes_passes = parts == 1 && endings::can_follow(frame, walk, passes, words.len());
    let last = endings::Passes::new(frame, walk, takes_passes.then_some((passes, locals)));
    let endings = last.bind(frame, walk, shape, &mut words)?;
    source.endings = &endings;
    // SAFETY: as above, and each ending writes only the block's own rows of what the step defines.
    unsafe { words.launch_steps(gpu, frame, &source, grid, steps)? };
    scratch.into_iter().for_each(|it| frame.release(it));
    Ok(Some(takes_passes))
}
