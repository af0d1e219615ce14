//! Binds the kernels that search, and hands sorting on.

use crate::{
    launch::Words,
    runtime::{Gpu, Grid},
    sort,
    source::{Library, Written},
    sweep,
};
use indicial_ir::{
    Access, DType, Primitive, TensorId,
    plan::{Fold, PrimitiveStep},
};
use indicial_runtime::{
    Error, ErrorKind, Result,
    bind::{Frame, improvised},
    launch::Origin,
};

enum Parameter {
    Number(u64),
    Tensor(TensorId),
}

use Parameter::{Number, Tensor};

pub fn bind(gpu: &'static Gpu, frame: &mut Frame, step: &PrimitiveStep) -> Result<()> {
    // These order as the elements do.
    let is_sort = matches!(step.primitive, Primitive::Sort { .. });
    let widened = |dtype: DType| match dtype {
        DType::F32 | DType::F16 | DType::BF16 if is_sort => DType::F32,
        DType::U32 if is_sort => dtype,
        _ if is_sort && dtype.size() <= 4 => DType::I32,
        DType::Bool => DType::I64,
        _ => dtype.widest(),
    };
    let copy = |frame: &mut Frame, source: &Access, target: &Access| {
        sweep::bind_alone(gpu, frame, &improvised(frame, &[source], target, Fold::Sum))
    };
    frame.with_row_major(step, widened, copy, |frame, operands, result| {
        let first = operands[0];
        let (dtype, points) = (frame.dtype(first), len(frame, result));
        match step.primitive {
            Primitive::Sort { is_descending } => {
                sort::bind(gpu, frame, first, result, is_descending)
            }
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
        blocks: points.div_ceil(Written::THREADS),
        pieces: 1,
        threads: Written::THREADS,
    };
    // SAFETY: the caller's promise.
    unsafe {
        words.launch(
            gpu,
            frame,
            &Written {
                library: Library::Order,
                function,
                dtype,
            },
            grid,
        )
    }
}
