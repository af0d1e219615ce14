//! The rows that ndarray has operations for, and the products of gemm and matrixmultiply.

use crate::{Contender, Input};
use ndarray::{Array1, Array2, Axis, Zip};
use std::hint::black_box;

pub fn ndarray(name: &str, inputs: &[Input]) -> Option<Contender> {
    let matrix = |n: usize| {
        Array2::from_shape_vec((inputs[n].0[0], inputs[n].0[1]), inputs[n].1.clone())
            .expect("the sizes fit")
    };
    macro_rules! row {
        ($($name:ident = $input:expr),* => $work:expr) => {{
            $(let $name = $input;)*
            Contender::new(move || { $(let $name = black_box(&$name);)* $work }, |result| result.iter().copied().collect())
        }};
    }
    Some(match name {
        "add_4x4" => row!(a = matrix(0), b = matrix(1) => a + b),
        "matmul_transposed" => row!(a = matrix(0), b = matrix(1) => a.t().dot(&b.t())),
        _ if name.starts_with("matmul") => row!(a = matrix(0), b = matrix(1) => a.dot(b)),
        "matvec" => row!(x = matrix(0), w = matrix(1) => w.dot(&x.row(0))),
        "sum_axis0" => row!(x = matrix(0) => x.sum_axis(Axis(0))),
        "sum_axis1" => row!(x = matrix(0) => Zip::from(x.rows()).par_map_collect(|row| row.sum())),
        "transpose" => row!(x = matrix(0) => x.t().as_standard_layout().into_owned()),
        "chain3" => {
            row!(a = matrix(0), b = matrix(1), v = Array1::from(inputs[2].1.clone()) => a.dot(&b.dot(v)))
        }
        _ => return None,
    })
}

/// Takes rows, depth and columns, each factor with its two strides, and a row-major result.
type Multiply = unsafe fn([usize; 3], (*const f32, [isize; 2]), (*const f32, [isize; 2]), *mut f32);

pub unsafe fn gemm(
    [m, k, n]: [usize; 3],
    a: (*const f32, [isize; 2]),
    b: (*const f32, [isize; 2]),
    out: *mut f32,
) {
    let threads = if m * k * n < 500_000 {
        gemm::Parallelism::None
    } else {
        gemm::Parallelism::Rayon(0)
    };
    // SAFETY: the caller's promise.
    unsafe {
        gemm::gemm(
            m, n, k, out, 1, n as isize, false, a.0, a.1[1], a.1[0], b.0, b.1[1], b.1[0], 0.0, 1.0,
            false, false, false, threads,
        )
    }
}

pub unsafe fn matrixmultiply(
    [m, k, n]: [usize; 3],
    a: (*const f32, [isize; 2]),
    b: (*const f32, [isize; 2]),
    out: *mut f32,
) {
    // SAFETY: the caller's promise.
    unsafe {
        matrixmultiply::sgemm(
            m, k, n, 1.0, a.0, a.1[0], a.1[1], b.0, b.1[0], b.1[1], 0.0, out, n as isize, 1,
        )
    }
}

pub fn product(name: &str, inputs: &[Input], multiply: Multiply) -> Option<Contender> {
    let turned = match name {
        "matmul_transposed" => [true, true],
        "matvec" => [false, true],
        _ => name.starts_with("matmul").then_some([false; 2])?,
    };
    let [(a, [m, k], a_strides), (b, [_, n], b_strides)] = [0, 1].map(|side| {
        let (sizes, values) = inputs[side].clone();
        if turned[side] {
            (values, [sizes[1], sizes[0]], [1, sizes[1] as isize])
        } else {
            (values, [sizes[0], sizes[1]], [sizes[1] as isize, 1])
        }
    });
    let work = move || {
        let mut out = Vec::with_capacity(m * n);
        // SAFETY: the sizes and strides are those of the vectors, and the product writes all of its result.
        unsafe {
            multiply(
                [m, k, n],
                (black_box(&a).as_ptr(), a_strides),
                (b.as_ptr(), b_strides),
                out.as_mut_ptr(),
            );
            out.set_len(m * n);
        }
        out
    };
    Some(Contender::new(work, |out| out))
}
