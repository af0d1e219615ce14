//! A matrix product from loops to broadcasting to `tensor!`: `cargo run --release --example matmul`.

use indicial::prelude::*;
use std::{
    hint::black_box,
    time::{Duration, Instant},
};

type Size = Dyn<'n'>;
type Matrix = Tensor<(Size, Size)>;

/// One element at a time.
fn loops(a: &Matrix, b: &Matrix) -> Matrix {
    let [size, _] = a.sizes();
    Tensor::from_fn_of(a.shape(), |[i, j]| {
        (0..size).map(|k| a.get([i, k]) * b.get([k, j])).sum()
    })
}

/// The inner loop becomes an operation on a row and a column.
fn dot_products(a: &Matrix, b: &Matrix) -> Matrix {
    Tensor::from_fn_of(a.shape(), |[i, j]| {
        (a.at::<0>(i) * b.at::<1>(j)).sum_all().item()
    })
}

/// A row, turned upright, broadcasts against all of `b`. Only one loop is left.
fn broadcasting(a: &Matrix, b: &Matrix) -> Matrix {
    let mut c = Tensor::zeros_of(a.shape());
    for (i, row) in a.axis_iter::<0>().enumerate() {
        c.assign(s![i], (row.unsqueeze::<1>() * b).sum::<0>());
    }
    c
}

/// The formula itself. The library sees all three loops, so it can block them for caches and registers.
fn notation(a: &Matrix, b: &Matrix) -> Matrix {
    tensor!(c[i, j] = a[i, k] * b[k, j])
}

/// The result, and the mean time of as many runs as fit a tenth of a second.
fn timed(work: impl Fn() -> Matrix) -> (Matrix, Duration) {
    let (start, mut runs) = (Instant::now(), 0);
    loop {
        let result = black_box(work());
        runs += 1;
        if start.elapsed() > Duration::from_millis(100) {
            return (result, start.elapsed() / runs);
        }
    }
}

fn main() {
    let mut rng = Rng::new(0);
    println!(
        "{:>5} {:>14} {:>14} {:>14} {:>14}",
        "size", "loops", "dot products", "broadcasting", "tensor!"
    );
    for size in [1, 10, 100, 1000, 5000] {
        let [a, b] =
            [(); 2].map(|()| Matrix::uniform_of((Dyn(size), Dyn(size)), -1.0, 1.0, &mut rng));
        let (expected, fastest) = timed(|| notation(&a, &b));
        print!("{size:>5}");
        for step in [loops, dot_products, broadcasting] {
            if size > 1000 {
                print!(" {:>14}", "-");
                continue;
            }
            let (found, time) = timed(|| step(&a, &b));
            assert!(found.allclose(&expected, 1e-4, 1e-3));
            print!(" {time:>14.2?}");
        }
        println!(" {fastest:>14.2?}");
    }
}
