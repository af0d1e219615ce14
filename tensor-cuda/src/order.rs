//! Binds the kernels that sort and search.

use crate::{
    launch::Words,
    runtime::{Gpu, Grid},
    source::Ordering,
    sweep,
};
use indicial_ir::{
    Access, DType, Primitive, Subscript, TensorId,
    plan::{Fold, PrimitiveStep},
};
use indicial_runtime::{
    Error, ErrorKind, Result,
    bind::{Frame, improvised},
    launch::Origin,
};

/// The length of the runs that are sorted by counting.
const FIRST_RUN: usize = 32;
const THREADS: usize = 256;

enum Parameter {
    Number(u64),
    Tensor(TensorId),
}

use Parameter::{Number, Tensor};

pub fn bind(gpu: &'static Gpu, frame: &mut Frame, step: &PrimitiveStep) -> Result<()> {
    // These order as the elements do.
    let widened = |dtype: DType| {
        if dtype == DType::Bool {
            DType::I64
        } else {
            dtype.widest()
        }
    };
    let copy = |frame: &mut Frame, source: &Access, target: &Access| {
        sweep::bind_alone(gpu, frame, &improvised(frame, &[source], target, Fold::Sum))
    };
    frame.with_row_major(step, widened, copy, |frame, operands, result| {
        let first = operands[0];
        let (dtype, points) = (frame.dtype(first), len(frame, result));
        match step.primitive {
            Primitive::Sort { is_descending } => sort(gpu, frame, first, result, is_descending),
            Primitive::Disorder { may_fall } => {
                assert_eq!(len(frame, first), points);
                let parameters = [
                    Tensor(first),
                    Number(points as u64),
                    Number(may_fall.into()),
                    Tensor(result),
                ];
                // SAFETY: the kernel reads the edges, and writes an element for each.
                unsafe { launch(gpu, frame, "find_disorder", dtype, points, &parameters) }
            }
            Primitive::Search { is_right, may_fall } => {
                let values = operands[1];
                assert!(len(frame, values) == points && frame.dtype(values) == dtype);
                let edges = [
                    Tensor(first),
                    Number(len(frame, first) as u64),
                    Number(may_fall.into()),
                ];
                let parameters: Vec<_> = edges
                    .into_iter()
                    .chain([Number(is_right.into()), Tensor(values), Tensor(result)])
                    .collect();
                // SAFETY: the kernel reads the edges in any order, and writes an element for each value.
                unsafe { launch(gpu, frame, "search", dtype, points, &parameters) }
            }
            Primitive::SparseProduct { .. } | Primitive::Sampled => Err(Error::new(
                ErrorKind::Unsupported,
                "a GPU takes sparse matrices by coordinates only",
            )),
        }
    })
}

fn len(frame: &Frame, tensor: TensorId) -> usize {
    frame.shape(tensor).iter().product()
}

/// # Safety
/// The number of points, and then the parameters, must be what the function of `order.cu` takes.
unsafe fn launch(
    gpu: &'static Gpu,
    frame: &mut Frame,
    function: &'static str,
    dtype: DType,
    points: usize,
    parameters: &[Parameter],
) -> Result<()> {
    let mut words = Words::default();
    words.number(points as u64);
    for parameter in parameters {
        match *parameter {
            Number(number) => words.number(number),
            Tensor(tensor) => words.origin(Origin::Tensor(frame.origin(tensor))),
        };
    }
    let grid = Grid {
        blocks: points.div_ceil(THREADS),
        pieces: 1,
        threads: THREADS,
    };
    // SAFETY: the caller's promise.
    unsafe { words.launch(gpu, frame, &Ordering { function, dtype }, grid) }
}

fn sort(
    gpu: &'static Gpu,
    frame: &mut Frame,
    lines: TensorId,
    result: TensorId,
    is_descending: bool,
) -> Result<()> {
    let points = len(frame, lines);
    let [line, count] = [lines, result].map(|tensor| {
        frame
            .shape(tensor)
            .last()
            .copied()
            .expect("a line has an axis")
    });
    let [row, position, rank] = [points / line, line, count].map(|size| frame.add_index(size));
    assert!(count <= line && len(frame, result) == points / line * count);
    let new_pair = |frame: &mut Frame| -> Result<[TensorId; 2]> {
        let pair = [(); 2].map(|()| frame.add_tensor(DType::I64, &[row, position]).tensor);
        pair.iter()
            .try_for_each(|&tensor| frame.allocate(tensor))
            .map(|()| pair)
    };
    let mut sorted = new_pair(frame)?;
    let mut width = FIRST_RUN;
    let flip = if is_descending { u64::MAX } else { 0 };
    let first = [
        Number(line as u64),
        Number(width as u64),
        Number(flip),
        Tensor(lines),
        Tensor(sorted[0]),
        Tensor(sorted[1]),
    ];
    // SAFETY: every tensor has `points` elements, and the kernel permutes all of them into its outputs.
    unsafe { launch(gpu, frame, "sort_runs", frame.dtype(lines), points, &first)? };
    while width < line {
        let merged = new_pair(frame)?;
        let tensors = sorted.into_iter().chain(merged).map(Tensor);
        let parameters: Vec<_> = [Number(line as u64), Number(width as u64)]
            .into_iter()
            .chain(tensors)
            .collect();
        // SAFETY: as above.
        unsafe { launch(gpu, frame, "merge_runs", DType::I64, points, &parameters)? };
        sorted.into_iter().for_each(|tensor| frame.release(tensor));
        (sorted, width) = (merged, 2 * width);
    }
    let [keys, positions] = sorted;
    frame.release(keys);
    let axes = frame.shape(result).len();
    let sizes = frame.shape(result)[..axes - 1].to_vec();
    let mut outer: Vec<_> = sizes
        .into_iter()
        .map(|size| frame.add_index(size))
        .collect();
    let subscripts = vec![
        Subscript::Group(outer.clone(), None),
        Subscript::Whole(rank),
    ];
    outer.push(rank);
    let copy = improvised(
        frame,
        &[&Access {
            tensor: positions,
            subscripts,
        }],
        &Access::whole(result, outer),
        Fold::Sum,
    );
    sweep::bind_alone(gpu, frame, &copy)?;
    frame.release(positions);
    Ok(())
}
