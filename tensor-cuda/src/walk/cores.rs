//! Whether a walk can run on tensor cores, and how.

use super::Shape;
use crate::{
    binding::{Binding, Space},
    launch::Words,
    nest::{LaidInput, LaidPass},
    runtime::Gpu,
    source::{
        Blueprint,
        walk::{Feature, Panel, Tuning, Varies, WalkSource},
    },
    sweep,
};
use indicial_ir::{
    Access, DType, IndexId, Op, Subscript, TensorId,
    formula::Instruction,
    plan::{Fold, Input, Pass, Walk},
};
use indicial_runtime::{
    Result,
    bind::{Frame, improvised},
};

/// With fewer features, most of a tile would be zeros.
const LEAST_FEATURES: usize = 12;

/// The two reads of a pass that only sums their product.
fn factors(pass: &Pass) -> Option<[&Access; 2]> {
    let ([Input::Load(left), Input::Load(right)], [_, _, (product, _)]) =
        (&pass.inputs[..], &pass.formula.steps[..])
    else {
        return None;
    };
    (pass.sinks.len() == 1
        && pass.summed_outputs() == 1
        && matches!(product, Instruction::Call(Op::Mul, _)))
    .then_some([left, right])
}

/// The half type, if each score and each product of the totals has factors of that type alone.
pub fn half_type(frame: &Frame, walk: &Walk, shape: &Shape) -> Option<DType> {
    let half = frame.plan.rounding?;
    let is_operand = |read: &Access, feature: IndexId| {
        frame.dtype(read.tensor) == half && read.indices().contains(&feature)
    };
    let passes_by = |read: &Access| read.indices().contains(&walk.along);
    let is_weight = |read: &Access| {
        walk.map.sinks.iter().any(|it| it.access == *read) && frame.dtype(read.tensor) == DType::F32
    };
    let suits_as_score = |pass: &Pass| {
        factors(pass).is_some_and(|both| {
            both.iter().all(|it| is_operand(it, pass.serial[0]))
                && both.map(passes_by) == [false, true]
        })
    };
    let products = walk
        .totals
        .iter()
        .filter_map(|it| Some((&it.pass, it.feature?)));
    let suits_as_product = |(pass, feature)| {
        factors(pass).is_some_and(|[weight, operand]| {
            is_weight(weight) && is_operand(operand, feature) && passes_by(operand)
        })
    };
    let widest = shape.features.iter().map(|&it| frame.size(it)).max()?;
    let suits = widest >= frame.target.scaled(LEAST_FEATURES)
        && walk.scores.iter().all(suits_as_score)
        && { products }.all(suits_as_product);
    suits.then_some(half)
}

/// Copies each operand whose features cannot move 16 bytes at a time, and returns the copies.
pub fn pack_operands(
    gpu: &'static Gpu,
    frame: &mut Frame,
    walk: &mut Walk,
    shape: &Shape,
) -> Result<Vec<TensorId>> {
    let products = walk.totals.iter_mut().filter(|it| it.feature.is_some());
    let passes = walk
        .scores
        .iter_mut()
        .chain(products.map(|it| &mut it.pass));
    let mut copies = Vec::<(Access, Access)>::new();
    for input in passes.flat_map(|it| &mut it.inputs) {
        let Input::Load(read) = input else { continue };
        let mut indices = read.ordered_indices();
        let Some(feature) = indices
            .iter()
            .copied()
            .find(|it| shape.features.contains(it))
        else {
            continue;
        };
        if is_packed(frame, read, feature) {
            continue;
        }
        if copies.iter().all(|it| it.0 != *read) {
            indices.sort_by_key(|&it| it == feature);
            let mut copy = frame.add_tensor(frame.dtype(read.tensor), &indices);
            sweep::bind_alone(gpu, frame, &improvised(frame, &[read], &copy, Fold::Sum))?;
            if !frame.size(feature).is_multiple_of(8) {
                copy = padded(gpu, frame, copy)?;
            }
            copies.push((read.clone(), copy));
        }
        *read = copies
            .iter()
            .find(|it| it.0 == *read)
            .expect("it was copied")
            .1
            .clone();
    }
    Ok(copies.into_iter().map(|it| it.1.tensor).collect())
}

/// Replaces a tensor by one whose rows end in zeros, up to a multiple of eight elements.
fn padded(gpu: &'static Gpu, frame: &mut Frame, mut short: Access) -> Result<Access> {
    let mut indices = short.ordered_indices();
    let last = indices.len() - 1;
    let feature = indices[last];
    indices[last] = frame.add_index(frame.size(feature).next_multiple_of(8));
    short.subscripts[last] = Subscript::shifted(indices[last], 0);
    let mut long = frame.add_tensor(frame.dtype(short.tensor), &indices);
    sweep::bind_alone(gpu, frame, &improvised(frame, &[&short], &long, Fold::Sum))?;
    frame.release(short.tensor);
    long.subscripts[last] = Subscript::shifted(feature, 0);
    Ok(long)
}

fn is_packed(frame: &Frame, read: &Access, feature: IndexId) -> bool {
    let pass = improvised(frame, &[read], read, Fold::Sum);
    let space = Space::of(&[&pass]);
    let mut binding = Binding::empty(Words::default(), &space);
    binding.add_pass(frame, &pass, &[], false, &space, &[]);
    let axes = binding.axes_in_order(
        frame,
        &Vec::from_iter(space.outer.iter().copied().filter(|&it| it != feature)),
    );
    frame.size(feature).is_multiple_of(8)
        && binding.is_packed(0, binding.axis(frame, feature), 8, &[&axes])
}

/// The best tuning whose tiles fit the shared memory, if any do.
pub fn tune(gpu: &Gpu, source: WalkSource, half: DType, rows: usize) -> Option<Tuning> {
    let (bodies, mut panels) = (&source.nest.bodies, Vec::<Panel>::new());
    let mut panel = |body: usize, input: usize, feature: Feature, is_part: bool| {
        let LaidPass { inputs, .. } = &bodies[body];
        let LaidInput::Cell(cell) = inputs[input] else {
            unreachable!("a factor is a read")
        };
        let panel = Panel {
            cell,
            group: feature.group,
            tiles: feature.width / 64,
            is_passing: source.varies[body][input] == Varies::ByColumn,
            is_part,
        };
        panels.extend((!panels.contains(&panel)).then_some(panel));
        panels
            .iter()
            .position(|it| *it == panel)
            .expect("it is there")
    };
    let scores = source.scores.iter().enumerate();
    let scores =
        scores.map(|(body, &feature)| [0, 1].map(|input| panel(body, input, feature, false)));
    let scores: Vec<_> = scores.collect();
    let totals = (scores.len() + 1..).zip(source.totals);
    let products =
        totals.filter_map(|(body, it)| Some(panel(body, 1, it.feature?, source.parts > 1)));
    let products: Vec<_> = products.collect();

    let held = scores.len() + products.iter().map(|&it| panels[it].tiles).sum::<usize>();
    let is_narrow = panels.iter().all(|it| it.tiles == 1) && held <= 4;
    let reads_little = !source.varies[scores.len()].contains(&Varies::ByBoth)
        || bodies[scores.len()].loads().count() <= held;
    let choices: &[[usize; 3]] = match () {
        _ if is_narrow && reads_little && rows > 64 => &[[1, 3, 2]],
        _ if is_narrow || rows <= 64 => &[[1, 2, 3], [1, 2, 2], [1, 2, 1]],
        _ => &[[2, 1, 3], [2, 1, 2], [1, 2, 2], [1, 2, 1]],
    };
    let mut tuning = Tuning {
        half,
        panels,
        scores,
        products,
        groups: 1,
        blocks: [1; 2],
        stages: 1,
    };
    for &[groups, blocks, stages] in choices {
        (tuning.groups, tuning.stages) = (groups, stages);
        tuning.blocks = [blocks, if held > 2 { blocks.min(2) } else { blocks }];
        let tuned = WalkSource {
            tuning: Some(&tuning),
            ..source
        };
        if tuned.needs().shared_bytes <= gpu.shared_bytes {
            return Some(tuning);
        }
    }
    None
}
