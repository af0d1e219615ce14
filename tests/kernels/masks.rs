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
