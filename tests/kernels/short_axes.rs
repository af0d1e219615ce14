//! Many points with short last axes, whose lanes move by patterns.

use crate::support::*;
use indicial::prelude::*;

#[test]
fn reductions_and_scans_of_short_rows() {
    for width in [2, 3, 5, 10, 17, 32, 100] {
        let x = random_of((Dyn::<'_'>(601), Dyn::<'_'>(width)), 1);
        let at = reader(&x);
        on_every_path(|| {
            assert_matches(&x.cumsum::<1>(), 1e-5, |[n, c]| sum(c + 1, |k| at([n, k])));
            assert_matches(&x.sum::<0>(), 1e-5, |[c]| sum(601, |n| at([n, c])));
            assert_matches(
                &tensor!(y[n] = prod[c](1.0 + 0.1 * x[n, c])),
                1e-5,
                |[n]| (0..width).map(|c| 1.0 + 0.1 * at([n, c])).product(),
            );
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
fn a_nan_stays_in_its_short_row() {
    for width in [5, 16, 21] {
        let mut x = random_of((Dyn::<'_'>(300), Dyn::<'_'>(width)), 1) - 2.0;
        (0..width).for_each(|c| x.set([3 * c, c], f32::NAN));
        let at = reader(&x);
        let top = |n| {
            (0..width)
                .map(|c| at([n, c]))
                .reduce(|a, b| if a > b || a.is_nan() { a } else { b })
                .unwrap()
        };
        on_every_path(|| assert_matches(&x.max::<1>(), 0.0, |[n]| top(n)));
    }
}

#[test]
fn batches_of_small_matrices_in_each_width_of_element() {
    for (count, side) in [(1031, 2), (517, 3), (203, 5)] {
        let x = random_of((Dyn::<'n'>(count), Dyn::<'_'>(side), Dyn::<'_'>(side)), 1);
        let whole = tensor!(y[n, r, c] = floor(abs(x[n, r, c]) * 4.0));
        let at = reader(&whole);
        macro_rules! check {
            ($($E:ty),*) => {$(
                let a = whole.cast::<$E>();
                assert_matches(&tensor!(y[n, r, c] = a[n, r, c] + a[n, c, r] * (r != c) as $E), 0.0, |[n, r, c]| {
                    at([n, r, c]) + if r == c { 0.0 } else { at([n, c, r]) }
                });
                assert_matches(&tensor!(y[n, i, j] = a[n, k, i] * a[n, k, j]), 0.0, |[n, i, j]| sum(side, |k| at([n, k, i]) * at([n, k, j])));
                assert_matches(&tensor!(y[n] = a[n, i, j] * a[n, j, i]), 0.0, |[n]| {
                    sum(side, |i| sum(side, |j| at([n, i, j]) * at([n, j, i])))
                });
                assert_matches(&tensor!(y[n, r < side, c < side] = pad(a[n, c - 1, (r + 1) % {side}], 0 as $E)), 0.0, |[n, r, c]| {
                    if c == 0 { 0.0 } else { at([n, c - 1, (r + 1) % side]) }
                });
                let mut b = a.clone();
                tensor!(mut b[n, r, 1] += a[n, 0, r]);
                assert_matches(&b, 0.0, |[n, r, c]| at([n, r, c]) + if c == 1 { at([n, 0, r]) } else { 0.0 });
            )*};
        }
        on_every_path(|| {
            check!(u8, bf16, f32, i64);
        });
    }
}

#[test]
fn rows_of_any_length_are_updated_in_place_once() {
    for width in [16, 17, 31, 100, 511] {
        let [x, d] = [1, 2].map(|seed| random_of((Dyn::<'_'>(40), Dyn::<'_'>(width + 2)), seed));
        let part = tensor!(part[r, c < width] = d[r, 0 + c]);
        let (old, change) = (reader(&x), reader(&d));
        on_every_path(|| {
            let mut y = x.clone();
            tensor!(mut y[r, c + 1] += 0.5 * part[r, c] * d[r, 0]);
            assert_matches(&y, 1e-6, |[r, c]| {
                let is_inside = (1..=width).contains(&c);
                old([r, c])
                    + if is_inside {
                        0.5 * change([r, c - 1]) * change([r, 0])
                    } else {
                        0.0
                    }
            });
        });
    }
}

#[test]
fn a_sum_over_several_empty_rows_is_zero() {
    let none = random_of((Dyn::<'_'>(4), Dyn::<'_'>(0)), 1);
    let (ids, x) = (Tensor::from([1i32, 2]), random_of((Dyn::<'_'>(40),), 2));
    on_every_path(|| {
        // It leaves numbers in the registers.
        let total = tensor!(y[] = sum[i](exp(x[i]) * x[i]));
        let y = tensor!(y[] = total[] + sum[i, j](none[ids[i], j] * none[1 + ids[i], j]));
        assert_eq!(y.item(), total.item());
    });
}
