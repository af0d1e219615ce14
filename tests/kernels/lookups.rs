//! Subscripts that are not affine, and short rows, at sizes with whole vectors and a rest.

use crate::support::*;
use indicial::{ErrorKind, prelude::*};

type Any = Dyn<'_'>;

fn positions(count: usize, limit: usize) -> (Tensor<(Any,), i64>, Vec<usize>) {
    let mut rng = fastrand::Rng::with_seed(3);
    let all: Vec<_> = (0..count).map(|_| rng.usize(..limit)).collect();
    (Tensor::from_fn_of((Dyn(count),), |[n]| all[n] as i64), all)
}

#[test]
fn quotients_and_remainders_in_subscripts() {
    for (rows, n) in [(1, 5003), (37, 131), (900, 3)] {
        let x = random_of((Dyn::<'_'>(rows), Dyn::<'_'>(n)), 1);
        let at = reader(&x);
        on_every_path(|| {
            for by in [1, 2, 7, n] {
                let turned = tensor!(y[r, i < n] = x[r, (i + {by}) % {n}] - x[r, (i - {by}) % {n}]);
                assert_matches(&turned, 1e-6, |[r, i]| {
                    at([r, (i + by) % n]) - at([r, (i + 7 * n - by) % n])
                });
                let stretched = tensor!(y[r < { 2 * rows }, i < n] = x[r / 2, i / {by}]);
                assert_matches(&stretched, 0.0, |[r, i]| at([r / 2, i / by]));
                let scattered = tensor!(y[r, i < n] = x[r, ({n} - 3 * i) / {by} % {n}]);
                assert_matches(&scattered, 0.0, |[r, i]| {
                    let quotient = (n as i64 - 3 * i as i64).div_euclid(by as i64);
                    at([r, quotient.rem_euclid(n as i64) as usize])
                });
            }
        });
    }
}

#[test]
fn gathers_and_scatters_of_any_width() {
    let (ids, at) = positions(3001, 50);
    for width in [1, 3, 16, 21] {
        let table = random_of((Dyn::<'_'>(50), Dyn::<'_'>(width)), 1);
        let cell = reader(&table);
        on_every_path(|| {
            let rows = tensor!(y[n, c] = table[ids[n], c] * 2.0);
            assert_matches(&rows, 0.0, |[n, c]| cell([at[n], c]) * 2.0);
            let wide = table.cast::<f64>();
            assert_matches(&tensor!(y[n, c] = wide[ids[n], c]), 0.0, |[n, c]| {
                cell([at[n], c])
            });
            let mut totals = table.clone();
            tensor!(mut totals[ids[n], c] += rows[n, c]);
            assert_matches(&totals, 1e-5, |[row, c]| {
                cell([row, c]) * (1 + 2 * at.iter().filter(|&&it| it == row).count()) as f64
            });
        });
    }
}

#[test]
fn one_position_out_of_range_among_many_is_an_error() {
    let table = random_of((Dyn::<'_'>(200),), 1);
    for (place, wrong) in [(0, 200), (1500, -1), (3000, 255), (17, 1 << 32)] {
        let (mut ids, _) = positions(3001, 200);
        ids.set([place], wrong);
        let mut counts = Tensor::<_, i32>::zeros_of((Dyn::<'_'>(200),));
        let bytes = ids.clamp(-1, 255).cast::<u8>();
        for error in [
            try_tensor!(y[n] = table[ids[n]]).unwrap_err(),
            try_tensor!(y[n] = table[bytes[n]]).unwrap_err(),
            try_tensor!(mut counts[ids[n]] += 1).unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::OutOfRange);
        }
        assert_eq!(counts.sum_all().item(), 0);
    }
}

#[test]
fn reductions_and_scans_of_short_rows() {
    for width in [2, 3, 5, 10, 17, 32] {
        let x = random_of((Dyn::<'_'>(1201), Dyn::<'_'>(width)), 1);
        let at = reader(&x);
        on_every_path(|| {
            assert_matches(&x.cumsum::<1>(), 1e-5, |[n, c]| sum(c + 1, |k| at([n, k])));
            assert_matches(&x.softmax::<1>(), 1e-6, |[n, c]| {
                at([n, c]).exp() / sum(width, |k| at([n, k]).exp())
            });
            assert_matches(&x.argmin::<1>(), 0.0, |[n]| {
                let least = (0..width).min_by(|&a, &b| at([n, a]).total_cmp(&at([n, b])));
                least.unwrap() as f64
            });
        });
    }
}

#[test]
fn a_recurrence_of_few_lanes_keeps_its_order() {
    for lanes in [1, 3] {
        let x = random_of((Dyn::<'_'>(2500), Dyn::<'_'>(lanes)), 1);
        let at = reader(&x);
        let mut expected = vec![vec![1.0f64, 1.0]; lanes];
        for (lane, h) in expected.iter_mut().enumerate() {
            (0..2500)
                .for_each(|t| h.push((0.7 * h[t + 1] - 0.2 * h[t]).tanh() + at([t, lane]).exp()));
        }
        on_every_path(|| {
            let h = tensor! {
                for t { h[t, c] = tanh(0.7 * pad(h[t - 1, c], 1.0) - 0.2 * pad(h[t - 2, c], 1.0)) + exp(x[t, c]); }
                h
            };
            assert_matches(&h, 1e-5, |[t, c]| expected[c][t + 2]);
            let later =
                tensor! { for t.rev() { g[t, c] = x[t, c] + 0.5 * pad(g[t + 1, c], 0.0); } g };
            assert_matches(&later, 1e-5, |[t, c]| {
                sum(30.min(2500 - t), |k| at([t + k, c]) * 0.5f64.powi(k as i32))
            });
        });
    }
}
