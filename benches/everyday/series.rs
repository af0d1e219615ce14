//! Recurrences over one series or a few.

use crate::{Race, floats};
use indicial::prelude::*;
use std::hint::black_box;

#[rustfmt::skip]
pub fn run(race: &mut Race) {
    race.kind = "series";
    let n = black_box(1 << 17);
    let (x, xs) = floats!(n);
    race.run("filter with two poles", || tensor! { for t { y[t] = 0.2 * x[t] + 0.3 * pad(x[t - 1], 0.0) + 0.9 * pad(y[t - 1], 0.0) - 0.4 * pad(y[t - 2], 0.0); } y }, || {
        xs.iter().scan([0.0; 3], |last, &x| { *last = [x, 0.2 * x + 0.3 * last[0] + 0.9 * last[1] - 0.4 * last[2], last[1]]; Some(last[1]) }).collect()
    });
    race.run("queue", || tensor! { for t { y[t] = relu(pad(y[t - 1], 0.0) + x[t] - 0.1); } y }, || {
        xs.iter().scan(0.0f32, |y, x| { *y = (*y + x - 0.1).max(0.0); Some(*y) }).collect()
    });
    race.run("level and season", || tensor! { for t { y[t] = x[t] + 0.5 * pad(y[t - 1], 0.0) + 0.3 * pad(y[t - 48], 0.0); } y }, || {
        let mut y = xs.clone();
        (1..n).for_each(|t| y[t] += 0.5 * y[t - 1] + if t < 48 { 0.0 } else { 0.3 * y[t - 48] });
        y
    });
    let (x, xs) = floats!(f64; n);
    race.run("f64 volatility", || tensor! { for t { y[t] = 0.01 + 0.1 * square(x[t]) + 0.85 * pad(y[t - 1], 1.0); } y }, || {
        xs.iter().scan(1.0, |y, x| { *y = 0.01 + 0.1 * x * x + 0.85 * *y; Some(*y) }).collect()
    });
    for lanes in [3, 8, 40] {
        let ((x, xs), (keep, keeps)) = (floats!(n / lanes, lanes), floats!(n / lanes, lanes));
        race.run(&format!("decay in {lanes} lanes"), || tensor! { for t { y[t, e] = x[t, e] + keep[t, e] * pad(y[t - 1, e], 0.0); } y }, || {
            let mut y = xs.clone();
            (lanes..y.len()).for_each(|at| y[at] += keeps[at] * y[at - lanes]);
            y
        });
    }
    let (x, xs) = floats!(16, n / 16);
    race.run("smoothed rows", || tensor! { for t { y[b, t] = 0.9 * pad(y[b, t - 1], 0.0) + 0.1 * x[b, t]; } y }, || {
        let mut y = xs.clone();
        y.chunks_mut(n / 16).for_each(|row| _ = row.iter_mut().fold(0.0, |last, x| { *x = 0.9 * last + 0.1 * *x; *x }));
        y
    });
}
