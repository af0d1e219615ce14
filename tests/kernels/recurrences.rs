//! Recurrences with few lanes, whose runs span many steps.

use crate::support::*;
use indicial::prelude::*;

#[test]
fn a_recurrence_of_few_lanes_keeps_its_order() {
    for lanes in [1, 3, 8, 13, 100] {
        let x = random_of((Dyn::<'_'>(1100), Dyn::<'_'>(lanes)), 1);
        let at = reader(&x);
        let mut expected = vec![vec![1.0f64, 1.0]; lanes];
        for (lane, h) in expected.iter_mut().enumerate() {
            (0..1100)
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
                sum(30.min(1100 - t), |k| at([t + k, c]) * 0.5f64.powi(k as i32))
            });
        });
    }
}

/// Each lane of `y[t] = x[t] + the sum of weight * y[t - lag]`.
fn echoes(x: &[f32], lanes: usize, taps: &[(usize, f64)]) -> Vec<f64> {
    let mut y = Vec::<f64>::new();
    for (at, &x) in x.iter().enumerate() {
        let earlier = taps
            .iter()
            .filter_map(|&(lag, weight)| Some(weight * y[at.checked_sub(lag * lanes)?]));
        y.push(f64::from(x) + earlier.sum::<f64>());
    }
    y
}

#[test]
fn lags_of_any_length_reach_across_runs() {
    for (steps, lanes) in [(2, 1), (29, 2), (2501, 1), (700, 5), (90, 50)] {
        let x = random_of((Dyn::<'_'>(steps), Dyn::<'_'>(lanes)), 1);
        let (xs, wide) = (x.to_vec(), x.cast::<f64>());
        let check = |y: Tensor<_>, taps: &[(usize, f64)]| {
            let expected = echoes(&xs, lanes, taps);
            assert_matches(&y, 1e-5, |[t, c]: [usize; 2]| expected[t * lanes + c]);
        };
        on_every_path(|| {
            let y = tensor! { for t { y[t, c] = x[t, c] + 0.5 * pad(y[t - 24, c], 0.0) - 0.25 * pad(y[t - 72, c], 0.0); } y };
            check(y, &[(24, 0.5), (72, -0.25)]);
            let y = tensor! { for t { y[t, c] = x[t, c] + 0.5 * pad(y[t - 2, c], 0.0) - 0.25 * pad(y[t - 7, c], 0.0); } y };
            check(y, &[(2, 0.5), (7, -0.25)]);
            let y = tensor! { for t { y[t, c] = wide[t, c] + 0.5 * pad(y[t - 1500, c], 0.0); } y };
            check(y.cast(), &[(1500, 0.5)]);
        });
    }
}

#[test]
fn integers_are_carried_and_wrap() {
    let (steps, lanes) = (1500, 3);
    let x = random_of((Dyn::<'_'>(lanes), Dyn::<'_'>(steps)), 1);
    let k = tensor!(k[c, t] = (x[c, t] * 1000.0) as i32);
    let (mut runs, mut hashes) = (Vec::new(), Vec::new());
    for (x, k) in x.to_vec().chunks(steps).zip(k.to_vec().chunks(steps)) {
        let (mut run, mut hash) = (0i64, 7i32);
        for (&x, &k) in x.iter().zip(k) {
            (run, hash) = (
                if x > -0.8 { run + 1 } else { 0 },
                hash.wrapping_mul(31) ^ k,
            );
            runs.push(run);
            hashes.push(hash);
        }
    }
    on_every_path(|| {
        let run = tensor! { for t { run[c, t] = if x[c, t] > -0.8 { pad(run[c, t - 1], 0i64) + 1 } else { 0 }; } run };
        assert_eq!(run.to_vec(), runs);
        let hash = tensor! { for t { hash[c, t] = (pad(hash[c, t - 1], 7) * 31) ^ k[c, t]; } hash };
        assert_eq!(hash.to_vec(), hashes);
    });
}

#[test]
fn a_position_feeds_the_steps_of_few_lanes() {
    let k = Tensor::<R2<2000, 4>, i64>::ones();
    on_every_path(|| {
        let y = tensor! { for t { y[t, c] = pad(y[t - 1, c], 0i64) * k[t, c] + index(c); } y };
        assert_matches(&y, 0.0, |[t, c]| ((t + 1) * c) as f64);
    });
}
