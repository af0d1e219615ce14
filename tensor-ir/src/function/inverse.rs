//! The inverse trigonometric and hyperbolic functions for `f32`, in the manner of [`approx`](super::approx).

use super::approx::{at_most, horner, ln, ln_1p, pick, wide_madd};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

/// From here on, `x + sqrt(x² ± 1)` is `2 x`.
const LARGE: f32 = 1e9;

#[inline(always)]
fn angle<const FMA: bool>(y: f64, x: f64) -> f32 {
    // Beyond every `f32`, so that two infinities have a ratio.
    const HUGE: f64 = 1e300;
    let [rise, run] = [at_most(y.abs(), HUGE), at_most(x.abs(), HUGE)];
    let is_steep = rise > run;
    let [short, long] = [pick(is_steep, run, rise), pick(is_steep, rise, run)];
    // Past an eighth of a half turn, the angle is measured from the diagonal.
    let is_diagonal = short > (SQRT_2 - 1.0) * long;
    let ratio = pick(is_diagonal, short - long, short)
        / pick(is_diagonal, short + long, pick(long == 0.0, 1.0, long));
    let series = horner!(wide_madd, ratio * ratio; 1.0, -1.0 / 3.0, 1.0 / 5.0, -1.0 / 7.0, 1.0 / 9.0, -1.0 / 11.0,
    1.0 / 13.0, -1.0 / 15.0, 1.0 / 17.0);
    let octant = wide_madd::<FMA>(ratio, series, pick(is_diagonal, FRAC_PI_4, 0.0));
    let quadrant = pick(is_steep, FRAC_PI_2 - octant, octant);
    pick(x.is_sign_negative(), PI - quadrant, quadrant).copysign(y) as f32
}

#[inline(always)]
pub fn atan2<const FMA: bool>(y: f32, x: f32) -> f32 {
    angle::<FMA>(y.into(), x.into())
}

/// The other side of a right triangle whose hypotenuse is 1.
#[inline(always)]
fn other_side(x: f64) -> f64 {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

#[inline(always)]
pub fn asin<const FMA: bool>(x: f32) -> f32 {
    angle::<FMA>(x.into(), other_side(x.into()))
}

#[inline(always)]
pub fn acos<const FMA: bool>(x: f32) -> f32 {
    angle::<FMA>(other_side(x.into()), x.into())
}

/// `ln(1 + excess)`, where that is `ln(2 x)` for a large `x`.
#[inline(always)]
fn area<const FMA: bool>(x: f32, excess: f64) -> f32 {
    pick(
        x > LARGE,
        ln::<FMA>(x) + std::f32::consts::LN_2,
        ln_1p::<FMA>(excess as f32),
    )
}

#[inline(always)]
pub fn asinh<const FMA: bool>(x: f32) -> f32 {
    let a = f64::from(x.abs());
    area::<FMA>(x.abs(), a + a * a / (1.0 + (1.0 + a * a).sqrt())).copysign(x)
}

#[inline(always)]
pub fn acosh<const FMA: bool>(x: f32) -> f32 {
    let above = f64::from(x) - 1.0;
    pick(
        x < 1.0,
        f32::NAN,
        area::<FMA>(x, above + (above * (above + 2.0)).sqrt()),
    )
}

#[inline(always)]
pub fn atanh<const FMA: bool>(x: f32) -> f32 {
    let a = f64::from(x.abs());
    (0.5 * ln_1p::<FMA>((2.0 * a / (1.0 - a)) as f32)).copysign(x)
}
