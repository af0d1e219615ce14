//! The derivatives of `lgamma`. The CUDA prelude has the same steps.

/// The Bernoulli numbers from the second to the sixteenth, without the odd ones.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

/// The derivative of `lgamma` of order `n + 1`. `n` is rounded, and gives NaN outside `0..=100`.
pub fn polygamma(n: f64, x: f64) -> f64 {
    let n = n.round_ties_even();
    if !(0.0..=100.0).contains(&n) {
        return f64::NAN;
    }
    let n = n as i32;
    if x >= 0.0 || x.is_nan() {
        return of_positive(n, x);
    }
    if x == x.floor() {
        return if n % 2 == 0 || x.is_infinite() {
            f64::NAN
        } else {
            f64::INFINITY
        };
    }
    // The reflection formula's other term has period 1, so it can be taken between 0 and 1.
    let sign = if n % 2 == 0 { 1.0 } else { -1.0 };
    of_positive(n, x - x.floor()) + sign * (of_positive(n, 1.0 - x) - of_positive(n, x.ceil() - x))
}

/// Steps up to where the asymptotic series is exact.
fn of_positive(n: i32, mut x: f64) -> f64 {
    let order = f64::from(n);
    let mut steps = 0.0;
    while x < 12.0 + order {
        steps += x.recip().powi(n + 1);
        x += 1.0;
    }
    // All terms are over n!.
    let power = x.recip().powi(n);
    let mut series = 0.5 * power / x + if n == 0 { -x.ln() } else { power / order };
    let mut term = 0.5 * (order + 1.0) * power / (x * x);
    for (k, bernoulli) in (1..).zip(BERNOULLI) {
        series += bernoulli * term;
        let even = f64::from(2 * k);
        term *= (even + order) * (even + order + 1.0) / ((even + 1.0) * (even + 2.0) * x * x);
    }
    (1..=n).fold(-(steps + series), |value, k| value * -f64::from(k))
}
