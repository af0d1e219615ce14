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
fn the_gradient_through_a_quotient_or_a_remainder_is_a_sum() {
    for (rows, columns, by) in [(12, 35, 5), (12, 34, 5), (11, 70, 10), (12, 7, 1)] {
        let x = random_of((Dyn::<'_'>(4), Dyn::<'_'>(7)), 1).requires_grad();
        let seed = random_of((Dyn::<'_'>(rows), Dyn::<'_'>(columns)), 2);
        let at = reader(&seed);
        let y = tensor!(y[i < rows, j < columns] = square(x[i % 4, j / {by}]));
        let (gradients, trace) = indicial::trace(|| y.backward_with(&seed));
        let xs = reader(&x);
        assert_matches(&gradients.of(&x), 1e-5, |[a, b]| {
            let term = |i, j| {
                if (i % 4, j / by) == (a, b) {
                    at([i, j])
                } else {
                    0.0
                }
            };
            2.0 * xs([a, b]) * sum(rows, |i| sum(columns, |j| term(i, j)))
        });
        let covers = rows == 12 && columns == 7 * by;
        assert_eq!(trace.to_string().contains("scatter"), !covers, "{trace}");
    }
}
