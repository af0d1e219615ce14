//! Elementary functions for `f32`, within 4 ULP of the true value for every input.
//!
//! Each is straight-line scalar code with selects in place of branches, so a loop over it vectorises.
//! `FMA` says whether the target has a fused multiply-add; without one, `mul_add` would be a library
//! call. Where an `f32` argument would lose too much, it is computed in `f64`.

use std::f32::consts as single;
use std::f64::consts as double;

#[inline(always)]
fn madd<const FMA: bool>(a: f32, b: f32, c: f32) -> f32 {
    if FMA { a.mul_add(b, c) } else { a * b + c }
}

#[inline(always)]
pub(super) fn wide_madd<const FMA: bool>(a: f64, b: f64, c: f64) -> f64 {
    if FMA { a.mul_add(b, c) } else { a * b + c }
}

/// Evaluates a polynomial, lowest coefficient first. A macro, because a loop would stop vectorisation.
macro_rules! horner {
    ($madd:ident, $x:expr; $last:expr) => { $last };
    ($madd:ident, $x:expr; $first:expr, $($rest:expr),+) => {
        $madd::<FMA>(horner!($madd, $x; $($rest),+), $x, $first)
    };
}

pub(super) use horner;

/// Both sides are already computed, so this compiles to a blend.
#[inline(always)]
pub(super) fn pick<T>(condition: bool, yes: T, no: T) -> T {
    std::hint::select_unpredictable(condition, yes, no)
}

/// The smaller of the two; NaN if `x` is.
#[inline(always)]
pub(super) fn at_most<T: PartialOrd + Copy>(x: T, limit: T) -> T {
    pick(limit < x, limit, x)
}

/// The larger of the two; NaN if `x` is.
#[inline(always)]
fn at_least<T: PartialOrd + Copy>(x: T, limit: T) -> T {
    pick(limit > x, limit, x)
}

/// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 in two parts. The first is short enough for its product with an exponent to be exact.
const LN_2_HIGH: f32 = 0.693_145_75;
const LN_2_LOW: f32 = 1.428_606_8e-6;

/// Where exponents are cut off. Intel's cores take ten times as long over a result that is subnormal or only just
/// rounds to zero, and masks ask for `exp(-inf)` all the time. So every cut-off lies well past that.
const LOWEST: f32 = -120.0;

/// An exponential taken apart as `(1 + fraction) * near * far`. The last two are powers of two; with
/// a single one, results near overflow and subnormal results would be out of reach.
struct Exponential {
    fraction: f32,
    near: f32,
    far: f32,
}

impl Exponential {
    /// `e^rest * 2^n`, for `|rest| <= ln 2 / 2` and `rounded = n + ROUNDER`.
    #[inline(always)]
    fn from_parts<const FMA: bool>(rest: f32, rounded: f32) -> Self {
        let tail =
            horner!(madd, rest; 0.5, 0.166_665_77, 0.041_666_554, 0.008_363_233, 0.001_392_625_1);
        let biased = rounded.to_bits().wrapping_sub(ROUNDER.to_bits() - 2 * 127);
        let half = biased >> 1;
        Self {
            fraction: madd::<FMA>(rest * rest, tail, rest),
            near: f32::from_bits(half << 23),
            far: f32::from_bits(biased.wrapping_sub(half) << 23),
        }
    }

    /// `e^x`, for `|x| < 170`.
    #[inline(always)]
    fn of<const FMA: bool>(x: f32) -> Self {
        let rounded = madd::<FMA>(x, single::LOG2_E, ROUNDER);
        let n = rounded - ROUNDER;
        Self::from_parts::<FMA>(
            madd::<FMA>(n, -LN_2_LOW, madd::<FMA>(n, -LN_2_HIGH, x)),
            rounded,
        )
    }

    /// `2^x`, for `|x| < 250`.
    #[inline(always)]
    fn of_two<const FMA: bool>(x: f64) -> Self {
        let rounded = x as f32 + ROUNDER;
        Self::from_parts::<FMA>(
            (x - f64::from(rounded - ROUNDER)) as f32 * single::LN_2,
            rounded,
        )
    }

    /// The value times `factor`, rounded only once even if the result is subnormal.
    #[inline(always)]
    fn times<const FMA: bool>(&self, factor: f32) -> f32 {
        madd::<FMA>(self.fraction, factor, factor) * self.near * self.far
    }

    #[inline(always)]
    fn value<const FMA: bool>(&self) -> f32 {
        madd::<FMA>(self.fraction, self.near, self.near) * self.far
    }
}

#[inline(always)]
pub fn exp<const FMA: bool>(x: f32) -> f32 {
    Exponential::of::<FMA>(at_most(at_least(x, LOWEST), 90.0)).value::<FMA>()
}

#[inline(always)]
pub fn exp2<const FMA: bool>(x: f32) -> f32 {
    let x = at_most(at_least(x, -200.0), 130.0);
    let rounded = x + ROUNDER;
    Exponential::from_parts::<FMA>((x - (rounded - ROUNDER)) * single::LN_2, rounded).value::<FMA>()
}

#[inline(always)]
pub fn expm1<const FMA: bool>(x: f32) -> f32 {
    let parts = Exponential::of::<FMA>(at_most(at_least(x, -20.0), 90.0));
    let scale = parts.near * parts.far;
    let moderate = madd::<FMA>(parts.fraction, scale, scale - 1.0);
    pick(x == 0.0, x, pick(x > 80.0, parts.value::<FMA>(), moderate))
}

#[inline(always)]
pub fn tanh<const FMA: bool>(x: f32) -> f32 {
    let parts = Exponential::of::<FMA>(2.0 * at_most(x.abs(), 10.0));
    let scale = parts.near * parts.far;
    let grown = madd::<FMA>(parts.fraction, scale, scale - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

/// `e^|x| / 2`, which is finite a little further than `e^|x|`.
#[inline(always)]
fn half_exp<const FMA: bool>(x: f32) -> f32 {
    Exponential::of::<FMA>(at_most(x.abs(), 90.0)).times::<FMA>(0.5)
}

#[inline(always)]
pub fn sinh<const FMA: bool>(x: f32) -> f32 {
    let grown = expm1::<FMA>(at_most(x.abs(), 10.0));
    let moderate = 0.5 * (grown + grown / (grown + 1.0));
    pick(x.abs() > 10.0, half_exp::<FMA>(x), moderate).copysign(x)
}

#[inline(always)]
pub fn cosh<const FMA: bool>(x: f32) -> f32 {
    let half = half_exp::<FMA>(x);
    half + 0.25 / half
}

#[inline(always)]
pub fn hypot(x: f32, y: f32) -> f32 {
    let [a, b] = [f64::from(x), f64::from(y)];
    pick(
        x.is_infinite() | y.is_infinite(),
        f32::INFINITY,
        (a * a + b * b).sqrt() as f32,
    )
}

/// A positive finite `x` as `2^exponent * mantissa`, with the mantissa between √½ and √2.
#[inline(always)]
fn split(x: f32) -> (f32, f32) {
    const LOW: u32 = single::FRAC_1_SQRT_2.to_bits();
    let subnormal = x < f32::MIN_POSITIVE;
    let shifted = pick(subnormal, x * 8_388_608.0, x)
        .to_bits()
        .wrapping_sub(LOW);
    let exponent = (shifted as i32 >> 23) as f32 - pick(subnormal, 23.0, 0.0);
    (exponent, f32::from_bits((shifted & 0x007f_ffff) + LOW))
}

#[inline(always)]
fn ln_mantissa<const FMA: bool>(mantissa: f32) -> f32 {
    let f = mantissa - 1.0;
    let s = f / (2.0 + f);
    let z = s * s;
    let series = z * horner!(madd, z; 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0);
    madd::<FMA>(s, series - f, f)
}

/// `value` where `x` is positive and finite, else what any logarithm gives there.
#[inline(always)]
fn logarithm(x: f32, value: f32) -> f32 {
    pick(
        x > 0.0,
        pick(x == f32::INFINITY, x, value),
        pick(x == 0.0, f32::NEG_INFINITY, f32::NAN),
    )
}

#[inline(always)]
fn ln_plus<const FMA: bool>(x: f32, correction: f32) -> f32 {
    let (exponent, mantissa) = split(x);
    let small = ln_mantissa::<FMA>(mantissa) + madd::<FMA>(exponent, LN_2_LOW, correction);
    logarithm(x, madd::<FMA>(exponent, LN_2_HIGH, small))
}

#[inline(always)]
pub fn ln<const FMA: bool>(x: f32) -> f32 {
    ln_plus::<FMA>(x, 0.0)
}

#[inline(always)]
pub fn log2<const FMA: bool>(x: f32) -> f32 {
    let (exponent, mantissa) = split(x);
    logarithm(
        x,
        madd::<FMA>(ln_mantissa::<FMA>(mantissa), single::LOG2_E, exponent),
    )
}

#[inline(always)]
pub fn log10<const FMA: bool>(x: f32) -> f32 {
    let (exponent, mantissa) = split(x);
    let small = f64::from(ln_mantissa::<FMA>(mantissa)) * double::LOG10_E;
    logarithm(
        x,
        wide_madd::<FMA>(exponent.into(), double::LOG10_2, small) as f32,
    )
}

/// One step of Newton's method mends the few digits that the logarithm loses.
#[inline(always)]
pub fn cbrt<const FMA: bool>(x: f32) -> f32 {
    let guess = f64::from(exp2::<FMA>(log2::<FMA>(x.abs()) * (1.0 / 3.0)).copysign(x));
    let root = (2.0 * guess + f64::from(x) / (guess * guess)) * (1.0 / 3.0);
    pick((x == 0.0) | x.is_infinite(), x, root as f32)
}

#[inline(always)]
pub fn ln_1p<const FMA: bool>(x: f32) -> f32 {
    let sum = 1.0 + x;
    pick(sum == 1.0, x, ln_plus::<FMA>(sum, (x - (sum - 1.0)) / sum))
}

#[inline(always)]
pub fn pow<const FMA: bool>(x: f32, y: f32) -> f32 {
    let base = x.abs();
    let (exponent, mantissa) = split(base);
    let s = (f64::from(mantissa) - 1.0) / (f64::from(mantissa) + 1.0);
    let z = s * s;
    let series = horner!(wide_madd, z; 1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0);
    let log = wide_madd::<FMA>(
        s * series,
        2.0 * double::LOG2_E,
        f64::from(logarithm(base, exponent)),
    );
    let magnitude =
        Exponential::of_two::<FMA>(at_most(at_least(log * f64::from(y), -200.0), 130.0))
            .value::<FMA>();

    let whole = y.trunc() == y;
    let odd = whole & ((0.5 * y).trunc() != 0.5 * y);
    let signed = pick(odd, magnitude.copysign(x), magnitude);
    let is_one = (y == 0.0) | (x == 1.0) | ((x == -1.0) & (y.abs() == f32::INFINITY));
    pick(
        is_one,
        1.0,
        pick(
            (x < 0.0) & (x > f32::NEG_INFINITY) & !whole,
            f32::NAN,
            signed,
        ),
    )
}

/// The sine and cosine of what is left of `x` after whole quarter turns, and those turns modulo 4.
#[inline(always)]
fn quarter_turns<const FMA: bool>(x: f32) -> (f32, f32, u32) {
    let wide = f64::from(x);
    let (mut turns, mut lost) = (0.0f64, 0.0f64);
    // 2/π in pieces of 28 bits. Each product is exact, so whole turns drop out exactly for any `x`.
    macro_rules! add_pieces {
        ($($piece:literal: $position:literal),*) => {$(
            let product = wide * const { $piece as f64 / f64::from_bits((1023 + 28 * $position) << 52) };
            let sum = turns + product;
            lost += (turns - sum) + product;
            turns = wide_madd::<FMA>((0.25 * sum).round_ties_even(), -4.0, sum);
        )*};
    }
    add_pieces!(0xa2f_9836: 1, 0xe4e_4415: 2, 0x29f_c275: 3, 0x7d1_f534: 4, 0xddc_0db6: 5);
    let lost = wide_madd::<FMA>(wide, 1.158_871_335_342_814_3e-43, lost);
    let whole = (turns + lost).round_ties_even();
    let r = (((turns - whole) + lost) * double::FRAC_PI_2) as f32;
    let z = r * r;
    let sine = madd::<FMA>(
        r * z,
        horner!(madd, z; -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0),
        r,
    );
    let cosine =
        horner!(madd, z; 1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0);
    (sine, cosine, (whole as f32 + ROUNDER).to_bits())
}

#[inline(always)]
fn turned_sine(sine: f32, cosine: f32, turns: u32) -> f32 {
    f32::from_bits(pick(turns & 1 == 0, sine, cosine).to_bits() ^ ((turns & 2) << 30))
}

#[inline(always)]
pub fn sin<const FMA: bool>(x: f32) -> f32 {
    let (sine, cosine, turns) = quarter_turns::<FMA>(x);
    pick(x == 0.0, x, turned_sine(sine, cosine, turns))
}

#[inline(always)]
pub fn cos<const FMA: bool>(x: f32) -> f32 {
    let (sine, cosine, turns) = quarter_turns::<FMA>(x);
    turned_sine(sine, cosine, turns.wrapping_add(1))
}

#[inline(always)]
pub fn tan<const FMA: bool>(x: f32) -> f32 {
    let (sine, cosine, turns) = quarter_turns::<FMA>(x);
    let even = turns & 1 == 0;
    pick(
        x == 0.0,
        x,
        pick(even, sine, -cosine) / pick(even, cosine, sine),
    )
}

/// `factor` times the standard normal distribution's mass beyond `a`, for `0 <= a <= 15`.
#[inline(always)]
fn normal_tail<const FMA: bool>(a: f64, factor: f64) -> f32 {
    let t = 4.0 / (4.0 + a);
    // A Chebyshev fit of the mass, less its factors `t` and `exp(-a²/2)`.
    let smooth = horner!(wide_madd, t;
        0.099_748_012_714_361, 0.099_485_568_377_98, 0.095_611_575_446_457, 0.071_388_571_186_273,
        0.088_859_359_637_277, 0.007_866_203_336_618_2, 0.035_075_154_298_525, 0.046_119_937_233_222,
        -0.060_225_852_864_003, 0.016_071_473_357_089);
    Exponential::of_two::<FMA>(a * a * (-0.5 * double::LOG2_E))
        .times::<FMA>((factor * t * smooth) as f32)
}

#[inline(always)]
pub fn erf<const FMA: bool>(x: f32) -> f32 {
    const C: f32 = single::FRAC_2_SQRT_PI;
    let z = x * x;
    let series = horner!(madd, z; 0.128_379_17, -C / 3.0, C / 10.0, -C / 42.0, C / 216.0, -C / 1320.0, C / 9360.0);
    let large = 1.0 - normal_tail::<FMA>(f64::from(at_most(x.abs(), 5.0)) * double::SQRT_2, 2.0);
    pick(x.abs() < 0.5, madd::<FMA>(x, series, x), large.copysign(x))
}

#[inline(always)]
pub fn erfc<const FMA: bool>(x: f32) -> f32 {
    let tail = normal_tail::<FMA>(f64::from(at_most(x.abs(), 10.5)) * double::SQRT_2, 2.0);
    pick(x < 0.0, 2.0 - tail, tail)
}

#[inline(always)]
pub fn gelu<const FMA: bool>(x: f32) -> f32 {
    let a = f64::from(at_most(x.abs(), 15.0));
    (at_least(x, 0.0) - normal_tail::<FMA>(a, a)).copysign(x)
}

/// `factor / (1 + e^-u)`, given `e^-|u|` and the sign of `u`.
#[inline(always)]
fn logistic<const FMA: bool>(factor: f32, decay: &Exponential, negative: bool) -> f32 {
    pick(negative, decay.times::<FMA>(factor), factor) / (1.0 + decay.value::<FMA>())
}

#[inline(always)]
pub fn sigmoid<const FMA: bool>(x: f32) -> f32 {
    let decay = Exponential::of::<FMA>(at_least(-x.abs(), LOWEST)).value::<FMA>();
    pick(x < 0.0, decay, 1.0) / (1.0 + decay)
}

#[inline(always)]
pub fn swish<const FMA: bool>(x: f32) -> f32 {
    logistic::<FMA>(
        at_least(x, LOWEST),
        &Exponential::of::<FMA>(at_least(-x.abs(), LOWEST)),
        x < 0.0,
    )
}

/// `gelu_tanh(x)` is `x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x³)`.
pub const GELU_LINEAR: f64 = double::FRAC_2_SQRT_PI * double::SQRT_2;
pub const GELU_CUBIC: f64 = GELU_LINEAR * 0.044_715;

#[inline(always)]
pub fn gelu_tanh<const FMA: bool>(x: f32) -> f32 {
    if FMA {
        return fused_gelu_tanh(x);
    }
    let a = f64::from(at_most(x.abs(), 12.0));
    let exponent = a * wide_madd::<FMA>(
        a * a,
        -GELU_CUBIC * double::LOG2_E,
        -GELU_LINEAR * double::LOG2_E,
    );
    logistic::<FMA>(
        at_least(x, -12.0),
        &Exponential::of_two::<FMA>(exponent),
        x < 0.0,
    )
}

/// `x / (1 + 2^(x * slope))`. A fused multiply-add recovers each rounding error of the exponent, so it needs no `f64`.
#[inline(always)]
fn fused_gelu_tanh(x: f32) -> f32 {
    const FMA: bool = true;
    const EXACT: [f64; 2] = [-GELU_LINEAR * double::LOG2_E, -GELU_CUBIC * double::LOG2_E];
    // The first is short enough for its difference from any slope to be exact.
    const HIGH: [f32; 2] = [
        (EXACT[0] * 262_144.0) as i32 as f32 / 262_144.0,
        EXACT[1] as f32,
    ];
    const LOW: [f32; 2] = [
        (EXACT[0] - HIGH[0] as f64) as f32,
        (EXACT[1] - HIGH[1] as f64) as f32,
    ];
    // The denominator is scaled by 2^-64, so that it is finite wherever the result is not zero.
    const SCALE: f32 = f32::from_bits((127 - 64) << 23);
    const BIASED: f32 = ROUNDER + (127 - 64) as f32;

    let a = at_most(at_least(x, -11.5), 6.0);
    let square = a * a;
    let slope = square.mul_add(HIGH[1], HIGH[0]);
    let lost = square.mul_add(HIGH[1], HIGH[0] - slope);
    let error = a
        .mul_add(a, -square)
        .mul_add(HIGH[1], square.mul_add(LOW[1], LOW[0]))
        + lost;
    let rounded = a.mul_add(slope, BIASED);
    let rest = a.mul_add(error, a.mul_add(slope, BIASED - rounded));
    let fraction = rest
        * horner!(madd, rest; single::LN_2, 0.240_226_5, 0.055_503_81, 0.009_618_103_1, 0.001_338_139_9, 0.000_154_449_67);
    let power = f32::from_bits(rounded.to_bits() << 23);
    pick(
        x > 6.0,
        x,
        a / fraction.mul_add(power, power + SCALE) * SCALE,
    )
}

#[inline(always)]
pub fn softplus<const FMA: bool>(x: f32) -> f32 {
    at_least(x, 0.0) + ln_1p::<FMA>(exp::<FMA>(-x.abs()))
}
