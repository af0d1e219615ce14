//! Elementary functions on vectors of `f64`, within 4 ULP.
//!
//! Each is straight-line code for the arguments that are usual. A lane with any other goes to the C library afterwards.

use super::{Lanes, MapLoop, Pace, WIDTH, isa::vectorised, sweep, vector::Target, write};
use indicial_ir::{
    Op,
    function::{self, Function},
};
use std::{
    f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E, LOG10_E},
    hint::select_unpredictable as pick,
};

/// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// What `LN_2` lacks, and what `FRAC_PI_2` does, in two parts.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
const FRAC_PI_2_REST: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
/// Below this, an exponential is zero.
const LOWEST: f64 = -746.0;

trait Approximation: Function {
    fn is_usual(x: f64) -> bool;
    fn of(x: f64) -> f64;
}

macro_rules! approximations {
    ($($Op:ident |$x:ident| $value:expr, if $is_usual:expr;)*) => {
        $(impl Approximation for function::$Op {
            #[inline(always)]
            fn is_usual($x: f64) -> bool {
                $is_usual
            }

            #[inline(always)]
            fn of($x: f64) -> f64 {
                $value
            }
        })*

        pub fn op_loop<S: Target>(op: Op) -> Option<MapLoop> {
            if const { !S::FMA } {
                return None;
            }
            match op {
                $(Op::$Op => Some(apply::<S, function::$Op>),)*
                _ => None,
            }
        }
    };
}

approximations! {
    Exp |x| pick(x < LOWEST, 0.0, exp(x)), if (x.abs() < 700.0) | (x < LOWEST);
    Exp2 |x| exp2(x), if x.abs() < 1000.0;
    Expm1 |x| expm1(x), if (x.abs() < 700.0) & (x != 0.0);
    Ln |x| ln(x, 0.0), if is_normal(x);
    Log2 |x| log2(x), if is_normal(x);
    Log10 |x| ln(x, 0.0) * LOG10_E, if is_normal(x);
    Ln1p |x| ln_1p(x), if is_normal(x + 1.0) & (x != 0.0);
    Sin |x| pick(x == 0.0, x, turned_sine(x, 0)), if x.abs() < 1e9;
    Cos |x| turned_sine(x, 1), if x.abs() < 1e9;
    Tan |x| pick(x == 0.0, x, turned_sine(x, 0) / turned_sine(x, 1)), if x.abs() < 1e9;
    Sinh |x| sinh(x), if x.abs() < 700.0;
    Cosh |x| 0.5 * (exp(x.abs()) + 1.0 / exp(x.abs())), if x.abs() < 700.0;
    Tanh |x| tanh(x), if !x.is_nan();
    Sigmoid |x| logistic(x), if x.abs() < 700.0;
    Swish |x| x * logistic(x), if x.abs() < 700.0;
    Softplus |x| pick(x > 0.0, x, 0.0) + ln_1p(exp(-x.abs())), if x.abs() < 700.0;
}

unsafe fn apply<S: Target, F: Approximation>(
    inputs: *const Lanes,
    outputs: *const *mut u8,
    len: usize,
    _: &Pace,
) {
    #[cold]
    fn mend<F: Approximation>(lanes: &[f64; WIDTH], results: &mut [f64; WIDTH]) {
        for (&x, result) in lanes.iter().zip(results).filter(|it| !F::is_usual(*it.0)) {
            *result = F::double([x; 3]);
        }
    }
    // SAFETY: the promise of `MapLoop`.
    unsafe {
        let (input, out) = (*inputs, (*outputs).cast::<f64>());
        vectorised!(
            S,
            sweep(
                len,
                #[inline(always)]
                |at| {
                    let lanes = input.read::<f64, WIDTH>(at);
                    let (mut results, mut are_usual) = ([0.0; WIDTH], true);
                    for n in 0..WIDTH {
                        results[n] = F::of(lanes[n]);
                        are_usual &= F::is_usual(lanes[n]);
                    }
                    if !are_usual {
                        mend::<F>(&lanes, &mut results);
                    }
                    write(out.wrapping_add(at).cast(), results);
                }
            )
        );
    }
}

#[inline(always)]
fn is_normal(x: f64) -> bool {
    (f64::MIN_POSITIVE..=f64::MAX).contains(&x)
}

/// Evaluates a polynomial, lowest coefficient first. A macro, because a loop would stop vectorisation.
macro_rules! horner {
    ($x:expr; $last:expr) => { $last };
    ($x:expr; $first:expr, $($rest:expr),+) => { f64::mul_add(horner!($x; $($rest),+), $x, $first) };
}

/// The same, with a sign times the reciprocal of each number's factorial as the coefficients.
macro_rules! taylor {
    ($x:expr; $($n:literal),+) => { horner!($x; $(const { inverse_factorial($n) }),+) };
}

const fn inverse_factorial(n: i64) -> f64 {
    let (mut product, mut factor) = (n.signum(), n.abs());
    while factor > 1 {
        (product, factor) = (product * factor, factor - 1);
    }
    1.0 / product as f64
}

/// `e^rest - 1`, for `|rest| <= ln 2 / 2`, and 2 to the power that `rounded` holds.
#[inline(always)]
fn exponential(rest: f64, rounded: f64) -> (f64, f64) {
    let tail = taylor!(rest; 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13);
    let power = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    ((rest * rest).mul_add(tail, rest), power)
}

#[inline(always)]
fn exponential_of(x: f64) -> (f64, f64) {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    exponential(n.mul_add(-LN_2_REST, n.mul_add(-LN_2, x)), rounded)
}

#[inline(always)]
fn exp(x: f64) -> f64 {
    let (fraction, power) = exponential_of(x);
    fraction.mul_add(power, power)
}

#[inline(always)]
fn exp2(x: f64) -> f64 {
    let rounded = x + ROUNDER;
    let (fraction, power) = exponential((x - (rounded - ROUNDER)) * LN_2, rounded);
    fraction.mul_add(power, power)
}

#[inline(always)]
fn expm1(x: f64) -> f64 {
    let (fraction, power) = exponential_of(x);
    fraction.mul_add(power, power - 1.0)
}

#[inline(always)]
fn sinh(x: f64) -> f64 {
    let grown = expm1(x.abs());
    (0.5 * (grown + grown / (grown + 1.0))).copysign(x)
}

#[inline(always)]
fn tanh(x: f64) -> f64 {
    let grown = expm1(2.0 * pick(x.abs() < 20.0, x.abs(), 20.0));
    (grown / (grown + 2.0)).copysign(x)
}

#[inline(always)]
fn logistic(x: f64) -> f64 {
    let decay = exp(-x.abs());
    pick(x < 0.0, decay, 1.0) / (1.0 + decay)
}

/// The exponent of `x`, and the logarithm of what is left of it, which lies between √½ and √2.
#[inline(always)]
fn logarithm(x: f64) -> (f64, f64) {
    const LOW: u64 = FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits().wrapping_sub(LOW).wrapping_add(1024 << 52);
    let exponent = f64::from_bits(ROUNDER.to_bits() + (shifted >> 52)) - (ROUNDER + 1024.0);
    let f = f64::from_bits((shifted & ((1 << 52) - 1)) + LOW) - 1.0;
    let s = f / (2.0 + f);
    let z = s * s;
    let series = z
        * horner!(z; 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0, 2.0 / 15.0, 2.0 / 17.0, 2.0 / 19.0, 2.0 / 21.0);
    (exponent, s.mul_add(series - f, f))
}

#[inline(always)]
fn ln(x: f64, correction: f64) -> f64 {
    let (exponent, rest) = logarithm(x);
    exponent.mul_add(LN_2, rest + exponent.mul_add(LN_2_REST, correction))
}

#[inline(always)]
fn log2(x: f64) -> f64 {
    let (exponent, rest) = logarithm(x);
    rest.mul_add(LOG2_E, exponent)
}

#[inline(always)]
fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    ln(sum, (x - (sum - 1.0)) / sum)
}

/// The sine of `x` and some more quarter turns.
#[inline(always)]
fn turned_sine(x: f64, more: u64) -> f64 {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let (n, turns) = (ROUNDER - rounded, rounded.to_bits().wrapping_add(more));
    let r = n.mul_add(
        FRAC_PI_2_REST[1],
        n.mul_add(FRAC_PI_2_REST[0], n.mul_add(FRAC_PI_2, x)),
    );
    let z = r * r;
    let sine = (r * z).mul_add(taylor!(z; -3, 5, -7, 9, -11, 13, -15, 17), r);
    let cosine = taylor!(z; 1, -2, 4, -6, 8, -10, 12, -14, 16);
    f64::from_bits(pick(turns & 1 == 0, sine, cosine).to_bits() ^ ((turns & 2) << 62))
}
