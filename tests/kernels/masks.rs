use crate::support::*;
use indicial::prelude::*;

#[test]
fn comparisons_of_positions_flip_at_the_right_lane() {
    on_every_path(|| {
        for width in [1, 7, 16, 33, 1500] {
            let x = random_of((Dyn::<'r'>(9), Dyn::<'c'>(width)), 1);
            let (read, limits) = (
                reader(&x),
                tensor!(limits[c < { x.shape().1 }] = index(c) * index(c) % 11),
            );
            let kept = |[r, c]: [usize; 2], is_kept: bool| if is_kept { read([r, c]) } else { 2.0 };
            for shift in [-1400i64, -20, -3, 0, 5] {
                let y = tensor!(y[r, c] = if index(c) + shift <= index(r) { x[r, c] } else { 2.0 });
                assert_matches(&y, 0.0, |[r, c]| kept([r, c], c as i64 + shift <= r as i64));

                let y = tensor!(y[r, c] = pad(x[r, {shift} + 40 - 3 * c], 2.0) + 0.0 * x[r, c]);
                assert_matches(&y, 0.0, |[r, c]| {
                    let at = shift + 40 - 3 * c as i64;
                    if (0..width as i64).contains(&at) {
                        read([r, at as usize])
                    } else {
                        2.0
                    }
                });
            }
            assert_matches(
                &tensor!(y[r, c] = if r > c { x[r, c] } else { 2.0 }),
                0.0,
                |[r, c]| kept([r, c], r > c),
            );
            let y = tensor!(y[r, c] = if index(c) < limits[c] { x[r, c] } else { 2.0 });
            assert_matches(&y, 0.0, |[r, c]| kept([r, c], c < c * c % 11));
        }
    });
}

#[test]
fn the_extremes_of_a_row_are_found_in_every_lane() {
    on_every_path(|| {
        for width in [8, 31, 32, 33, 70] {
            for odd in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 5.0] {
                let x = Tensor::from_vec(
                    (0..width * width)
                        .map(|n| if n % (width + 1) == 0 { odd } else { 1.0 })
                        .collect(),
                    (Dyn::<'r'>(width), Dyn::<'c'>(width)),
                )
                .unwrap();
                let unless_nan = |value: f32| f64::from(if odd.is_nan() { odd } else { value });
                assert_matches(&tensor!(y[r] = max[c](x[r, c])), 0.0, |_| {
                    unless_nan(odd.max(1.0))
                });
                assert_matches(&tensor!(y[r] = min[c](x[r, c])), 0.0, |_| {
                    unless_nan(odd.min(1.0))
                });
            }
        }
    });
}

#[test]
fn a_band_is_summed_alone_for_any_width() {
    let any = Dyn::<'_'>;
    let (a, x) = (
        random_of((any(150), any(130)), 1),
        random_of((any(130),), 2).requires_grad(),
    );
    let (at, x_at) = (reader(&a), reader(&x));
    on_every_path(|| {
        // One call site meets narrow, wide and empty bands in turn.
        for (before, after) in [
            (3i64, 4i64),
            (0, 0),
            (90, 2),
            (5, 4),
            (2, -3),
            (-20, 25),
            (i64::MAX / 2, 1),
        ] {
            let is_in =
                |i: usize, j: usize| (-before..=after).contains(&(j as i64 - i as i64)) && j != 7;
            let y = tensor!(y[i] = sum[j](if i - before <= j && j != 7 && j < i + after + 1 { a[i, j] * x[j] + index(j) as f32 } else { 0.0 }));
            assert_matches(&y, 1e-5, |[i]| {
                sum(130, |j| {
                    if is_in(i, j) {
                        at([i, j]) * x_at([j]) + j as f64
                    } else {
                        0.0
                    }
                })
            });
            assert_matches(&y.sum_all().backward().of(&x), 1e-5, |[j]| {
                sum(150, |i| if is_in(i, j) { at([i, j]) } else { 0.0 })
            });
        }
        let (y, trace) = indicial::trace(|| {
            tensor!(
                y[i] = sum[j](if abs(index(i) - index(j)) < 3 {
                    exp(x[i] * x[j])
                } else {
                    0.0
                })
            )
        });
        assert_matches(&y, 1e-5, |[i]| {
            sum(130, |j| {
                if i.abs_diff(j) < 3 {
                    (x_at([i]) * x_at([j])).exp()
                } else {
                    0.0
                }
            })
        });
        assert!(
            trace
                .kernels()
                .iter()
                .all(|it| it.sizes.iter().product::<usize>() <= 130 * 5),
            "{trace}"
        );
    });
}

#[test]
fn a_position_out_of_range_is_an_error_only_inside_a_band() {
    let (x, mut ids) = (random::<R1<100>>(1), Tensor::<R1<100>, i64>::zeros());
    ids.set([99], 100);
    let near = |rows: usize| {
        tensor!(y[i < rows] = sum[j](if i <= j && j <= i + 2 { x[ids[j]] } else { 0.0 }))
    };
    assert_matches(&near(97), 1e-6, |_| 3.0 * reader(&x)([0]));
    assert!(panic_message(|| near(98)).contains("100"));
}
