//! Convolutions with both gradients, and the gradients of parts.

use crate::support::*;
use indicial::{__private::Settings, prelude::*, trace};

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

/// Images with their channels first or last, each border, stride and dilation, and now and then a weight or a pixel that is not finite.
#[test]
fn convolutions_of_many_channels_match_plain_loops() {
    for seed in 0..24 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let [inputs, outputs] =
            [(); 2].map(|()| [9, 13, 17, 70][rng.usize(..3 + usize::from(seed % 8 == 0))]);
        let [[tall, si, pi], [wide, sj, pj]] =
            [(); 2].map(|()| [rng.usize(1..5), rng.usize(1..4), rng.usize(..3)]);
        let di = 1 + seed as usize / 2 % 3;
        let (height, width) = (
            7 * si + 3 * (di - 1) + rng.usize(2..5),
            7 * sj + rng.usize(2..5),
        );
        let (m, n) = (
            (height + 2 * pi - (tall - 1) * di - 1) / si + 1,
            (width + 2 * pj - wide) / sj + 1,
        );
        let any = Dyn::<'_'>;
        let mut x = match rng.bool() {
            true => random_of((any(2), any(inputs), any(height), any(width)), 1),
            false => {
                let last = random_of((any(2), any(height), any(width), any(inputs)), 1);
                tensor!(x[b, c, i, j] = last[b, i, j, c])
            }
        };
        let mut w = random_of((any(outputs), any(inputs), any(tall), any(wide)), 2);
        let is_finite = seed % 3 > 0;
        if !is_finite {
            w.set([1, 2, 0, 0], f32::INFINITY);
            x.set([1, 0, 1, 0], f32::NAN);
        }
        let dy = random_of((any(2), any(outputs), any(m), any(n)), 3);
        let (pixel, ws, dys) = (reader(&x), w.to_vec(), dy.to_vec());
        let mut sums = [dys.len(), x.len(), ws.len()].map(|len| vec![0.0; len]);
        let taps = inputs * tall * wide;
        for (out, tap) in (0..dys.len()).flat_map(|out| (0..taps).map(move |tap| (out, tap))) {
            let (b, c, weight) = (
                out / (outputs * m * n),
                tap / (tall * wide),
                out / (m * n) % outputs * taps + tap,
            );
            let i = (out / n % m * si + tap / wide % tall * di).wrapping_sub(pi);
            let j = (out % n * sj + tap % wide).wrapping_sub(pj);
            let is_inside = i < height && j < width;
            let value = if is_inside { pixel([b, c, i, j]) } else { 0.0 };
            sums[0][out] += value * f64::from(ws[weight]);
            sums[2][weight] += value * f64::from(dys[out]);
            if is_inside {
                sums[1][((b * inputs + c) * height + i) * width + j] +=
                    f64::from(dys[out] * ws[weight]);
            }
        }
        macro_rules! check {
            ($E:ty) => {{
                let [x, w] = [&x, &w].map(|it| it.cast::<$E>().requires_grad());
                let y = tensor!(y[b, o, i < m, j < n] = pad(x[b, c, {si} * i + {di} * p - {pi}, {sj} * j + q - {pj}], 0.0) * w[o, c, p, q]);
                let gradients = y.backward_with(&dy.cast());
                [y, gradients.of(&x), gradients.of(&w)].map(|it| it.cast::<f64>().to_vec())
            }};
        }
        on_every_path(|| {
            // With lower thresholds, these small images are read in place and cut into many blocks.
            let found = Settings::current().lowered(seed as u8 % 5 + 1).apply(|| {
                if seed % 4 == 1 {
                    check!(f64)
                } else {
                    check!(f32)
                }
            });
            for part in (0..3).filter(|&it| is_finite || it != 1) {
                for (found, expected) in found[part].iter().zip(&sums[part]) {
                    let agree = found == expected
                        || (found - expected).abs() < 2e-4
                        || found.is_nan() && expected.is_nan();
                    assert!(agree, "seed {seed}, part {part}: {found}, not {expected}");
                }
            }
        });
    }
}

#[test]
fn padding_copies_nothing_and_the_gradient_of_an_image_is_not_unfolded() {
    let x = random::<R4<2, 32, 30, 30>>(1).requires_grad();
    let w = random::<R4<32, 32, 5, 5>>(2);
    for stride in [1, 2] {
        let n = 30usize / stride;
        let (y, forward) = trace(
            || tensor!(y[b, o, i < n, j < n] = pad(x[b, c, {stride} * i + p - 2, {stride} * j + q - 2], 0.0) * w[o, c, p, q]),
        );
        let (_, backward) = trace(|| y.backward_with(&y.detach()));
        assert!(backward.allocated_bytes() < 4 * x.len() * 4, "{backward}");
        if Settings::current().isa.has_fma() && device().is_cpu() {
            assert_eq!(forward.allocated_bytes(), y.len() * 4, "{forward}");
        }
    }
}

#[test]
fn shallow_depthwise_and_half_precision_windows_copy_no_padding_either() {
    let (x, w) = (random::<R4<2, 4, 30, 30>>(1), random::<R4<4, 4, 3, 3>>(2));
    let (halves, weights) = (x.cast::<bf16>(), w.cast::<bf16>());
    let (_, traced) = trace(|| {
        tensor!(y[b, o, i < 30, j < 30] = pad(x[b, c, i + p - 1, j + q - 1], 0.0) * w[o, c, p, q]);
        tensor!(y[b, c, i < 30, j < 30] = pad(x[b, c, i + p - 1, j + q - 1], 0.0) * w[0, c, p, q]);
        tensor!(y[b, o, i < 30, j < 30] = pad(halves[b, c, i + p - 1, j + q - 1], 0.0) * weights[o, c, p, q])
    });
    if Settings::current().isa.has_fma() && device().is_cpu() {
        assert_eq!(traced.allocated_bytes(), x.len() * (4 + 4 + 2), "{traced}");
    }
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
