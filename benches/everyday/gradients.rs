//! Gradients, with their forward calls, against loops that were derived by hand.

use crate::{Race, floats, integers, matrix};
use indicial::prelude::*;

/// The gradient by `x` of the squares of `function`'s elements, halved.
pub fn gradient<S: Shape, R: Shape>(
    x: &Tensor<S>,
    function: impl Fn(&Tensor<S>) -> Tensor<R>,
) -> Tensor<S> {
    let leaf = x.detach().requires_grad();
    let y = function(&leaf);
    y.backward_with(&y.detach()).of(&leaf)
}

#[rustfmt::skip]
pub fn run(race: &mut Race) {
    race.kind = "gradients";
    let ((a, r#as), (b, bs)) = (floats!(256, 64), floats!(256, 64));
    race.run("distances", || gradient(&a, |a| tensor!(y[i, j] = sum[k](square(a[i, k] - b[j, k])))), || {
        let y = matrix(256, 256, |i, j| (0..64).map(|k| (r#as[i * 64 + k] - bs[j * 64 + k]).powi(2)).sum::<f32>());
        let mut slopes = vec![0.0; 256 * 64];
        for (at, y) in y.iter().enumerate() {
            let (i, j) = (at / 256 * 64, at % 256 * 64);
            for ((slope, a), b) in slopes[i..i + 64].iter_mut().zip(&r#as[i..]).zip(&bs[j..]) { *slope += 2.0 * y * (a - b) }
        }
        slopes
    });

    let ((x, xs), (w, ws)) = (floats!(32, 58, 58), floats!(32, 3, 3));
    let corner = |row: usize, tap: usize| (row / 56 * 58 + row % 56 + tap / 3) * 58 + tap % 3;
    let convolved = || {
        let mut y = vec![0.0; 32 * 56 * 56];
        for (row, line) in y.chunks_mut(56).enumerate() {
            for tap in 0..9 { line.iter_mut().zip(&xs[corner(row, tap)..]).for_each(|(y, x)| *y += x * ws[row / 56 * 9 + tap]) }
        }
        y
    };
    race.run("depthwise, by the image", || gradient(&x, |x| tensor!(y[c, i < 56, j < 56] = x[c, i + p, j + q] * w[c, p, q])), || {
        let mut slopes = vec![0.0; xs.len()];
        for (row, line) in convolved().chunks(56).enumerate() {
            for tap in 0..9 { slopes[corner(row, tap)..].iter_mut().zip(line).for_each(|(slope, y)| *slope += y * ws[row / 56 * 9 + tap]) }
        }
        slopes
    });
    race.run("depthwise, by the weights", || gradient(&w, |w| tensor!(y[c, i < 56, j < 56] = x[c, i + p, j + q] * w[c, p, q])), || {
        let mut slopes = vec![0.0; ws.len()];
        for (row, line) in convolved().chunks(56).enumerate() {
            for tap in 0..9 { slopes[row / 56 * 9 + tap] += xs[corner(row, tap)..].iter().zip(line).map(|(x, y)| x * y).sum::<f32>() }
        }
        slopes
    });

    let (x, xs) = floats!(64, 56, 56);
    let window = |at: usize| [0, 1, 56, 57].map(|offset| at / 28 * 112 + at % 28 * 2 + offset);
    race.run("max pooling", || gradient(&x, |x| tensor!(y[c, i < 28, j < 28] = max[p < 2, q < 2](x[c, 2 * i + p, 2 * j + q]))), || {
        let y: Vec<_> = (0..64 * 28 * 28).map(|at| window(at).iter().fold(f32::MIN, |top, &it| top.max(xs[it]))).collect();
        let mut slopes = vec![0.0; xs.len()];
        for (at, &y) in y.iter().enumerate() {
            let share = y / window(at).iter().filter(|&&it| xs[it] == y).count() as f32;
            window(at).iter().for_each(|&it| slopes[it] += if xs[it] == y { share } else { 0.0 });
        }
        slopes
    });
    race.run("mean pooling", || gradient(&x, |x| tensor!(y[c, i < 28, j < 28] = mean[p < 2, q < 2](x[c, 2 * i + p, 2 * j + q]))), || {
        let y: Vec<_> = (0..64 * 28 * 28).map(|at| window(at).iter().map(|&it| xs[it]).sum::<f32>() / 4.0).collect();
        let mut slopes = vec![0.0; xs.len()];
        y.iter().enumerate().for_each(|(at, y)| window(at).iter().for_each(|&it| slopes[it] += y / 4.0));
        slopes
    });

    race.run("upsampling", || gradient(&x, |x| tensor!(y[c, i < 112, j < 112] = x[c, i / 2, j / 2])), || {
        let y = matrix(64 * 112, 112, |i, j| xs[i / 2 * 56 + j / 2]);
        matrix(64 * 56, 56, |i, j| [0, 1, 112, 113].iter().map(|offset| y[224 * i + 2 * j + offset]).sum())
    });
    let n = std::hint::black_box(1 << 18);
    let (x, xs) = floats!(n + 2);
    race.run("second differences", || gradient(&x, |x| tensor!(y[i < n] = x[0 + i] - 2.0 * x[i + 1] + x[i + 2])), || {
        let y: Vec<_> = xs.windows(3).map(|x| x[0] - 2.0 * x[1] + x[2]).collect();
        let ends = [[y[0], y[1] - 2.0 * y[0]], [y[n - 2] - 2.0 * y[n - 1], y[n - 1]]];
        ends[0].into_iter().chain(y.windows(3).map(|y| y[0] - 2.0 * y[1] + y[2])).chain(ends[1]).collect()
    });

    let ((table, ts), (ids, is)) = (floats!(5000, 16), integers!(i64, 5000; 30_000));
    race.run("embedding", || gradient(&table, |table| tensor!(y[n, c] = table[ids[n], c])), || {
        let y = matrix(is.len(), 16, |n, c| ts[is[n] as usize * 16 + c]);
        let mut slopes = vec![0.0; ts.len()];
        is.iter().zip(y.chunks(16)).for_each(|(&at, row)| slopes[at as usize * 16..].iter_mut().zip(row).for_each(|(slope, y)| *slope += y));
        slopes
    });

    let (x, xs) = floats!(2000, 4096);
    let decayed = |x: &Tensor<(Dyn<'_'>, Dyn<'_'>)>| x.axis_iter::<0>().fold(Tensor::zeros_of((x.shape().1,)), |h, row| h * 0.5 + row);
    race.run("loop over rows", || gradient(&x, decayed), || {
        let mut h = vec![0.0; 4096];
        xs.chunks(4096).for_each(|row| h.iter_mut().zip(row).for_each(|(h, x)| *h = *h * 0.5 + x));
        let mut slopes = vec![0.0; xs.len()];
        for row in slopes.chunks_mut(4096).rev() {
            row.copy_from_slice(&h);
            h.iter_mut().for_each(|h| *h *= 0.5);
        }
        slopes
    });
}
