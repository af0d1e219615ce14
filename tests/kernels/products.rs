use crate::support::*;
use indicial::prelude::*;

type Matrix = Tensor<(Dyn<'_'>, Dyn<'_'>)>;

/// A matrix that is plain, transposed, reversed or part of a wider one.
fn matrix(rows: usize, columns: usize, rng: &mut fastrand::Rng) -> Matrix {
    let random =
        |rows, columns| random_of((Dyn::<'_'>(rows), Dyn::<'_'>(columns)), rng.clone().u64(..));
    let [plain, turned, wide] = [
        random(rows, columns),
        random(columns, rows),
        random(rows, columns + 3),
    ];
    [
        plain.clone(),
        turned.t(),
        plain.flip::<0>().flip::<1>(),
        wide.narrow::<1>(2, columns),
        plain,
    ][rng.usize(..5)]
    .clone()
}

#[test]
fn small_products_match_plain_loops_in_every_layout() {
    on_every_path(|| {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let [rows, depth, columns] =
                [(); 3].map(|()| 1 + rng.usize(..if round % 10 == 0 { 130 } else { 36 }));
            let (a, b, mut c) = (
                matrix(rows, depth, &mut rng),
                matrix(depth, columns, &mut rng),
                matrix(rows, columns, &mut rng),
            );
            let (x, y, old) = (a.to_vec(), b.to_vec(), c.to_vec());
            let product = |[i, j]: [usize; 2]| {
                sum(depth, |k| f64::from(x[i * depth + k] * y[k * columns + j]))
            };
            // The second call finds what the first prepared.
            for _ in 0..2 {
                assert_matches(&tensor!(c[i, j] = a[i, k] * b[k, j]), 1e-5, product);
            }
            tensor!(mut c[i, j] += relu(a[i, k] * b[k, j] - {round as f32} / 300.0));
            assert_matches(&c, 1e-5, |[i, j]| {
                f64::from(old[i * columns + j])
                    + (product([i, j]) - f64::from(round) / 300.0).max(0.0)
            });
        }
    });
}

#[test]
fn large_products_match_plain_loops_in_every_layout() {
    on_every_path(|| {
        let mut rng = fastrand::Rng::with_seed(2);
        for [rows, depth, columns] in [
            [2, 401, 203],
            [17, 130, 331],
            [53, 790, 67],
            [101, 9, 2100],
            [300, 140, 9],
        ] {
            for _ in 0..4 {
                let (a, b) = (
                    matrix(rows, depth, &mut rng),
                    matrix(depth, columns, &mut rng),
                );
                let (x, y) = (a.to_vec(), b.to_vec());
                let (mut sums, mut distances) =
                    (vec![0.0; rows * columns], vec![0.0; rows * columns]);
                for (at, (total, distance)) in sums.iter_mut().zip(&mut distances).enumerate() {
                    let pair = |k: usize| {
                        [x[at / columns * depth + k], y[k * columns + at % columns]].map(f64::from)
                    };
                    (*total, *distance) = (0..depth)
                        .map(pair)
                        .fold((0.0, 0.0), |(s, d), [x, y]| (s + x * y, d + (x - y).abs()));
                }
                assert_matches(&tensor!(c[i, j] = a[i, k] * b[k, j]), 3e-5, |[i, j]| {
                    sums[i * columns + j]
                });
                assert_matches(
                    &tensor!(c[i, j] = sum[k](abs(a[i, k] - b[k, j]))),
                    1e-5,
                    |[i, j]| distances[i * columns + j],
                );
            }
        }
    });
}

#[test]
fn a_repeated_small_call_notices_what_has_changed() {
    let add = |a: &Matrix, b: &Matrix| try_tensor!(c[i, j] = a[i, j] + b[i, j]);
    let all = random_of((Dyn::<'_'>(12), Dyn::<'_'>(4)), 1);
    let [a, b, c] = [0, 4, 8].map(|first| all.narrow::<0>(first, 4));
    for other in [&b, &b, &b, &c, &c.t(), &b] {
        assert_matches(&add(&a, other).unwrap(), 1e-6, |at| {
            f64::from(a.get(at) + other.get(at))
        });
    }
    assert!(add(&a, &all).is_err());
    assert_eq!(indicial::trace(|| add(&a, &b)).1.kernels().len(), 1);
    let leaf = b.requires_grad();
    assert_eq!(
        add(&a, &leaf)
            .unwrap()
            .sum_all()
            .backward()
            .of(&leaf)
            .to_vec(),
        [1.0; 16]
    );
}

#[test]
fn half_weights_are_widened_exactly() {
    fn check<E: Float>(all: &Tensor<R2<4096, 16>, E>) {
        let exact = all.cast::<f64>();
        let one = Tensor::from([1.0f32, 0.0, 0.0, 0.0]);
        let stacked = tensor!(w[k < 4, n] = if k == 0 { {all.flatten()}[n] } else { 0.0 });
        on_every_path(|| {
            for w in [stacked.clone(), stacked.to_order(Order::ColumnMajor)] {
                assert_matches(&tensor!(y[n] = one[k] * w[k, n] as f32), 0.0, |[n]| {
                    exact.get([n / 16, n % 16])
                });
            }
            let (x, w) = (
                random::<R2<2, 301>>(1),
                random::<R2<77, 301>>(2).cast::<E>(),
            );
            let (y, x, w) = (
                tensor!(y[b, o] = x[b, i] * w[o, i] as f32),
                reader(&x),
                w.cast::<f64>(),
            );
            assert_matches(&y, 1e-5, |[b, o]| sum(301, |i| x([b, i]) * w.get([o, i])));
        });
    }
    check(&Tensor::<R2<4096, 16>, _>::from_fn(|[high, low]| {
        f16::from_bits((16 * high + low) as u16)
    }));
    check(&Tensor::<R2<4096, 16>, _>::from_fn(|[high, low]| {
        bf16::from_bits((16 * high + low) as u16)
    }));
}

#[test]
fn tiles_keep_nan_and_infinities() {
    let mut d = random::<R2<70, 70>>(1);
    [
        ([3, 5], f32::NAN),
        ([40, 41], f32::INFINITY),
        ([41, 60], f32::NEG_INFINITY),
        ([9, 9], 0.0),
    ]
    .into_iter()
    .for_each(|(at, value)| d.set(at, value));
    let read = reader(&d);
    let least = |[i, j]: [usize; 2]| {
        (0..70)
            .map(|k| read([i, k]) + read([k, j]))
            .fold(
                f64::INFINITY,
                |a, b| if a.is_nan() || a < b { a } else { b },
            )
    };
    on_every_path(|| {
        assert_matches(&tensor!(p[i, j] = min[k](d[i, k] + d[k, j])), 1e-6, least);
        assert_matches(&tensor!(p[i, j] = max[k](-d[i, k] - d[k, j])), 1e-6, |at| {
            -least(at)
        });
    });
}
