//! The rows of linear algebra and Fourier transforms, in `f64` as NumPy's users have them.

use crate::{
    Array, Result, Work,
    machine::Limit::Overhead,
    table::{Any, Row, exported, random},
};
use indicial::{Complex, prelude::*};
use std::hint::black_box;

type Matrix<E = f64> = Tensor<(Any, Any), E>;

pub fn rows() -> Vec<Row> {
    let row = |name, prepare| Row {
        name,
        target: Some(0.9),
        is_core: false,
        limit: Overhead,
        prepare,
    };
    vec![
        row("complex_matmul_1000", complex_matmul),
        #[cfg(feature = "linalg")]
        row("solve_1000", |_| solve(1, 1000)),
        #[cfg(feature = "linalg")]
        row("solve_100000_of_3", |multiple| solve(100_000 * multiple, 3)),
        #[cfg(feature = "linalg")]
        row("cholesky_1000", cholesky),
        #[cfg(feature = "linalg")]
        row("svd_1000", svd),
        #[cfg(feature = "fft")]
        row("fft2_2048", fft2),
    ]
}

/// The peers are compared on the real part of the result.
fn work<S: Shape, E: Element>(
    inputs: Vec<Array>,
    run: impl Fn() -> Tensor<S, E> + 'static,
) -> Result<Work> {
    Ok(Work {
        inputs,
        result: run().cast::<f32>().to_vec(),
        run: Box::new(move || drop(black_box(run()))),
    })
}

/// A random matrix, whose two parts join the inputs.
fn complex(rows: usize, columns: usize, inputs: &mut Vec<Array>) -> Matrix<Complex<f64>> {
    let [re, im]: [Matrix<f32>; 2] = [(); 2].map(|()| random((Dyn(rows), Dyn(columns))));
    inputs.extend([exported(&re), exported(&im)]);
    re.complex(&im).cast()
}

fn complex_matmul(multiple: usize) -> Result<Work> {
    let mut inputs = Vec::new();
    let (a, b) = (
        complex(1000 * multiple, 1000, &mut inputs),
        complex(1000, 1000, &mut inputs),
    );
    work(inputs, move || tensor!(c[i, j] = a[i, k] * b[k, j]))
}

#[cfg(feature = "fft")]
fn fft2(multiple: usize) -> Result<Work> {
    let mut inputs = Vec::new();
    let z = complex(2048 * multiple, 2048, &mut inputs);
    work(inputs, move || z.fft2())
}

#[cfg(feature = "linalg")]
fn solve(count: usize, side: usize) -> Result<Work> {
    let (count, side) = (Dyn::<'b'>(count), Dyn::<'n'>(side));
    let (a, b) = (random((count, side, side)), random((count, side, One)));
    let inputs = vec![exported(&a), exported(&b)];
    let (a, b) = (a.cast::<f64>(), b.cast::<f64>());
    work(inputs, move || {
        a.solve(&b).expect("random matrices are regular")
    })
}

#[cfg(feature = "linalg")]
fn cholesky(_: usize) -> Result<Work> {
    let x: Matrix<f32> = random((Dyn(1000), Dyn(2000)));
    let a = x.matmul(&x.t());
    let (inputs, a) = (vec![exported(&a)], a.cast::<f64>());
    work(inputs, move || {
        a.cholesky().expect("it is positive definite")
    })
}

/// The vectors are computed too, but their signs are arbitrary.
#[cfg(feature = "linalg")]
fn svd(_: usize) -> Result<Work> {
    let a: Matrix<f32> = random((Dyn(1000), Dyn(1000)));
    let (inputs, a) = (vec![exported(&a)], a.cast::<f64>());
    work(inputs, move || a.svd().expect("it is finite").1)
}
