//! Products that are too small to repay blocks or packing, as small kernels.

use super::blocked::Epilogue;
use crate::{
    pass::{Improvised, Job},
    simd::{Matmul, RUN},
    small::{self, SmallKernel},
    threads,
};
use indicial_ir::{
    Access, DType, IndexId,
    plan::{Fold, Input, Local},
};
use indicial_runtime::{
    Result,
    bind::{Addressing, Frame, Purpose, Sides},
    launch::Origin,
    layout::even_stride,
};

/// The tiles add up their terms in one go, which is accurate enough for this many.
const MOST_DEPTH: usize = 1024;
/// A factor of more elements would not stay in cache where it lies.
const MOST_ELEMENTS: usize = 1 << 16;
/// Up to this many terms in all, any product is quickest as a plain pass.
const FEW_TERMS: usize = 256;

/// Adds the product `head` and its epilogue as one small kernel, if they suit that.
pub fn bind(frame: &mut Frame, head: &Improvised, epilogue: Epilogue) -> Result<bool> {
    let terms = frame.volume(&head.pass.indices);
    if terms == 0 || !epilogue.jobs.iter().all(|job| small::is_small(frame, job)) {
        return Ok(false);
    }
    let mut kernel = SmallKernel::new(frame, epilogue.locals);
    if add_tiles(frame, &mut kernel, head, epilogue)? {
        return kernel.finish(frame, epilogue.jobs);
    }
    let jobs: Vec<Job> = [head.job()]
        .into_iter()
        .chain(epilogue.jobs.iter().copied())
        .collect();
    Ok(terms <= FEW_TERMS && small::bind(frame, &jobs, epilogue.locals)?)
}

/// Returns whether the head is one matrix product of `f32` that register tiles can read where it lies.
fn add_tiles(
    frame: &mut Frame,
    kernel: &mut SmallKernel,
    head: &Improvised,
    epilogue: Epilogue,
) -> Result<bool> {
    let (pass, settings) = (&head.pass, epilogue.settings);
    let target = &pass.sinks[0].access;
    let [Input::Load(first), Input::Load(second)] = &pass.inputs[..] else {
        unreachable!("a pair has two factors")
    };
    let sides = Sides::of(frame, pass, 0b10);
    let (
        left,
        right,
        Sides {
            rows,
            columns,
            batch,
            ..
        },
    ) = if sides.ends_in_rows {
        (second, first, sides.transposed())
    } else {
        (first, second, sides)
    };
    let [height, width, depth] =
        [&rows[..], &columns, &pass.serial].map(|indices| frame.volume(indices));
    let work = settings.weighed(frame.volume(&pass.indices) / 2);
    let suits = batch.is_empty()
        && height.max(width) > 1
        && [left, right, target].iter().all(|access| frame.dtype(access.tensor) == DType::F32)
        && depth <= MOST_DEPTH
        && height.max(width).saturating_mul(depth) <= settings.scaled(MOST_ELEMENTS)
        && !threads::may_share(work)
        // A lone column wastes most lanes.
        && (width >= 4 || height * depth <= 4 * RUN);
    let Some(panel) = Matmul::<f32>::panel_width(settings.isa).filter(|_| suits) else {
        return Ok(false);
    };

    let matrix = |frame: &Frame, kernel: &SmallKernel, access: &Access, groups: [&[IndexId]; 2]| {
        let mut addressing = Addressing::new(pass.indices.iter().copied());
        let element = addressing.element(frame, &kernel.memories, access, Purpose::Address);
        let form = element
            .guards
            .is_empty()
            .then(|| &addressing.forms[element.form])?;
        let step = |&index: &IndexId| {
            (
                frame.size(index),
                form.step(addressing.column(index)) as isize,
            )
        };
        let [outer, inner] = groups.map(|group| even_stride(group.iter().map(step)));
        Some::<(Origin, _)>((form.origin?.0, [outer?, inner?]))
    };
    let Some((left, left_strides)) = matrix(frame, kernel, left, [&rows, &pass.serial]) else {
        return Ok(false);
    };
    let has_adjacent_columns = |(_, [_, across]): &(Origin, [isize; 2])| *across == 1 || width == 1;
    let mut found =
        matrix(frame, kernel, right, [&pass.serial, &columns]).filter(has_adjacent_columns);
    if found.is_none()
        && depth * width <= RUN
        && right.indices().iter().all(|index| !rows.contains(index))
    {
        let copy = frame.add_tensor(DType::F32, &[&pass.serial[..], &columns].concat());
        kernel.add_local(
            frame,
            &Local {
                tensor: copy.tensor,
                slots: vec![None; copy.subscripts.len()],
            },
        );
        if kernel.add_pass(
            frame,
            Improvised::new(frame, &[right], &copy, Fold::Sum, settings).job(),
        )? {
            found = matrix(frame, kernel, &copy, [&pass.serial, &columns]);
        }
    }
    let Some((right, [deep, _])) = found else {
        return Ok(false);
    };
    crate::pass::allocate_outputs(frame, head.job(), &kernel.memories)?;
    let Some((out, [pitch, _])) =
        matrix(frame, kernel, target, [&rows, &columns]).filter(has_adjacent_columns)
    else {
        return Ok(false);
    };
    let nowhere = std::ptr::null_mut();
    let product = Matmul {
        left: nowhere,
        right: nowhere,
        out: nowhere,
        rows: height,
        columns: width,
        depth,
        left_strides,
        right_strides: [deep, panel as isize],
        pitch,
        adds: false,
    };
    // SAFETY: each matrix is an access with no guard, and the rows and columns are all of the target's long axes.
    unsafe { kernel.add_product([left, right, out], product, settings.isa) };
    Ok(true)
}
