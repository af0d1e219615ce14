//! Convolutions with both gradients, and the gradients of parts.

use crate::support::*;
use indicial::{prelude::*, trace};

type Any = Dyn<'_'>;

#[test]
fn convolutions_and_their_gradients_match_plain_loops() {
    const CHANNELS: usize = 5;
    for (side, window, stride, border) in
        [(19, 3, 1, 1), (40, 7, 1, 0), (23, 3, 2, 1), (9, 4, 1, 5)]
    {
        let n = (side + 2 * border - window) / stride + 1;
        let any = Dyn::<'_'>;
        let x = random_of((any(CHANNELS), any(side), any(side)), 1).requires_grad();
        let w =
            random_of((any(CHANNELS), any(CHANNELS), any(window), any(window)), 2).requires_grad();
        let seed = random_of((any(CHANNELS), any(n), any(n)), 3);
        let (xs, ws, seeds) = (x.to_vec(), w.to_vec(), seed.to_vec());
        for is_depthwise in [false, true] {
            let mut sums = [seeds.len(), xs.len(), ws.len()].map(|len| vec![0.0; len]);
            for (out, tap) in
                (0..seeds.len()).flat_map(|out| (0..ws.len() / CHANNELS).map(move |tap| (out, tap)))
            {
                let (o, c) = (out / (n * n), tap / (window * window));
                let i = (out / n % n * stride + tap / window % window).wrapping_sub(border);
                let j = (out % n * stride + tap % window).wrapping_sub(border);
                if i < side && j < side && (o == c || !is_depthwise) {
                    let (pixel, weight) =
                        ((c * side + i) * side + j, o * ws.len() / CHANNELS + tap);
                    sums[0][out] += f64::from(xs[pixel] * ws[weight]);
                    sums[1][pixel] += f64::from(seeds[out] * ws[weight]);
                    sums[2][weight] += f64::from(seeds[out] * xs[pixel]);
                }
            }
            on_every_path(|| {
                let y = match is_depthwise {
                    true => tensor!(y[c, i < n, j < n] =
                        pad(x[c, {stride} * i + p - {border}, {stride} * j + q - {border}], 0.0) * w[c, c, p, q]),
                    false => tensor!(y[o, i < n, j < n] =
                        pad(x[c, {stride} * i + p - {border}, {stride} * j + q - {border}], 0.0) * w[o, c, p, q]),
                };
                let gradients = y.backward_with(&seed);
                let found = [
                    y.to_vec(),
                    gradients.of(&x).to_vec(),
                    gradients.of(&w).to_vec(),
                ];
                for (found, expected) in found.iter().flatten().zip(sums.iter().flatten()) {
                    assert!(
                        (f64::from(*found) - expected).abs() < 2e-4,
                        "{side}: {found}, not {expected}"
                    );
                }
            });
        }
    }
}

#[test]
fn the_gradient_of_an_image_is_not_unfolded() {
    let x = random::<R4<2, 32, 30, 30>>(1).requires_grad();
    let w = random::<R4<32, 32, 3, 3>>(2);
    let y = tensor!(y[b, o, i, j] = x[b, c, i + p, j + q] * w[o, c, p, q]);
    let (_, trace) = trace(|| y.backward_with(&y.detach()));
    assert!(
        trace.allocated_bytes() < 4 * x.to_vec().len() * 4,
        "{trace}"
    );
}

#[test]
fn gradients_of_parts_cost_the_size_of_the_part() {
    let (rows, width) = (300, 64);
    let x: Tensor<(Any, Any)> = random_of((Dyn(rows), Dyn(width)), 1).requires_grad();
    let at = reader(&x);
    let by_views = || {
        let squares = x.axis_iter::<0>().map(|row| row.square().sum_all());
        squares.reduce(|total, square| total + square).unwrap()
    };
    let by_subscripts = || {
        let squares = (0..rows).map(|t| tensor!(y[] = sum[c](square(x[{ t }, c]))));
        squares.reduce(|total, square| total + square).unwrap()
    };
    let by_writes = || {
        let mut squares = Tensor::zeros_of(x.shape());
        (0..rows).for_each(|t| tensor!(mut squares[{ t }, c] = square(x[{ t }, c])));
        squares.sum_all()
    };
    for loss in [&by_views as &dyn Fn() -> _, &by_subscripts, &by_writes] {
        let (gradients, trace) = trace(|| loss().backward());
        assert_matches(&gradients.of(&x), 1e-6, |position| 2.0 * at(position));
        assert!(trace.allocated_bytes() < 20 * rows * width * 4);
    }
}
