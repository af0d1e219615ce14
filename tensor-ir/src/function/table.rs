//! Every scalar operation, with its derivative. A new function is one row here.

use super::{Class, Function, Visitor, approx, gamma, inverse};
use crate::Expr;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};

/// A row is `Variant "name" Class (arguments) { f32 form, f64 form, integer form } [partial derivatives]
/// cuda(float form, integer form)`. Complex forms are in [`complex`](crate::complex).
///
/// One form serves both floats after `float:`, and all three types after `all:`. In the derivatives,
/// `x()` is an argument and `result()` is the value; a missing one is zero. The last forms are CUDA C++,
/// where `T` is the type at hand; a lone one serves every type. `method name "doc"` after that makes a function of one
/// argument a method of tensors.
macro_rules! operations {
    (
        fused: $FMA:ident, result: $result:ident, dollar: $dollar:tt;
        $(
            $Op:ident $name:literal $class:ident ($($x:ident),+) { $($forms:tt)* } [$($slope:expr),*]
            cuda($($cuda:literal),+) $(method $method:ident $doc:literal)?;
        )*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op { $($Op),* }

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$Op),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$Op => $name),* }
            }

            pub const fn class(self) -> Class {
                match self { $(Self::$Op => Class::$class),* }
            }

            pub const fn arity(self) -> usize {
                match self { $(Self::$Op => [$(stringify!($x)),+].len()),* }
            }

            /// The names of the arguments, and an expression of them in CUDA C++.
            pub const fn cuda(self, is_float: bool) -> (&'static [&'static str], &'static str) {
                let (names, forms): (&[&str], &[&str]) =
                    match self { $(Self::$Op => (&[$(stringify!($x)),+], &[$($cuda),+])),* };
                (names, forms[if is_float { 0 } else { forms.len() - 1 }])
            }

            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$Op => visitor.visit::<$Op>()),* }
            }

            /// The partial derivatives by the leading arguments; those by the rest are zero.
            #[allow(unused_variables)]
            pub fn slopes(self, arguments: &[Expr], value: &Expr) -> Vec<Expr> {
                let $result = || value.clone();
                match self {$(
                    Self::$Op => {
                        let mut arguments = arguments.iter();
                        $(let $x = arguments.next().expect("a verified arity"); let $x = || $x.clone();)+
                        vec![$($slope),*]
                    }
                )*}
            }
        }

        /// Hands a macro the class, the variant, the name and the documentation of each method.
        #[macro_export]
        macro_rules! function_methods {
            ($dollar then:ident) => { $dollar then! { $($($class $Op $method $doc;)?)* } };
        }

        $(pub struct $Op; operations!(@function $FMA $Op [$($x,)+ ..] $($forms)*);)*
    };
    (@function $FMA:ident $Op:ident $x:tt all: $form:expr) => {
        operations!(@function $FMA $Op $x $form, $form, $form);
    };
    (@function $FMA:ident $Op:ident $x:tt integer: $form:expr) => {
        operations!(@function $FMA $Op $x 0.0, 0.0, $form);
    };
    (@function $FMA:ident $Op:ident $x:tt float: $form:expr $(, $integer:expr)?) => {
        operations!(@function $FMA $Op $x $form, $form $(, $integer)?);
    };
    (@function $FMA:ident $Op:ident $x:tt $single:expr, $double:expr) => {
        operations!(@function $FMA $Op $x $single, $double, 0);
    };
    (@function $FMA:ident $Op:ident $x:tt $single:expr, $double:expr, $integer:expr) => {
        impl Function for $Op {
            const OP: Op = Op::$Op;

            #[inline(always)]
            #[allow(unused_variables)]
            fn single<const $FMA: bool>($x: [f32; 3]) -> f32 { $single }

            #[inline(always)]
            #[allow(unused_variables)]
            fn double($x: [f64; 3]) -> f64 { $double }

            #[inline(always)]
            #[allow(unused_variables)]
            fn integer($x: [i64; 3]) -> i64 { $integer }

            #[inline(always)]
            #[allow(unused_variables, clippy::unnecessary_min_or_max)]
            fn unsigned($x: [u64; 3]) -> u64 { $integer }
        }
    };
}

operations! {
    fused: FMA, result: result, dollar: $;

    Add "+" Arithmetic (x, y) { float: x + y, x.wrapping_add(y) } [one(), one()] cuda("x + y", "(u64)x + y");
    Sub "-" Arithmetic (x, y) { float: x - y, x.wrapping_sub(y) } [one(), -one()] cuda("x - y", "(u64)x - y");
    Mul "*" Arithmetic (x, y) { float: x * y, x.wrapping_mul(y) } [y(), x()] cuda("x * y", "(u64)x * y");
    Div "/" Arithmetic (x, y) { float: x / y, if y == 0 { 0 } else { x.wrapping_div(y) } }
        [one() / y(), -result() / y()] cuda("x / y", "y == 0 ? 0 : is_minus_one(y) ? -(u64)x : x / y");
    Rem "%" Numeric (x, y) { float: x % y, if y == 0 { 0 } else { x.wrapping_rem(y) } }
        [one(), Op::Round.of([(result() - x()) / y()])] cuda("fmod(x, y)", "y == 0 || is_minus_one(y) ? 0 : x % y");
    Neg "-" Arithmetic (x) { float: -x, x.wrapping_neg() } [-one()] cuda("-x", "-(u64)x");

    Eq "==" Compare (x, y) { all: truth(x == y) } [] cuda("x == y");
    Ne "!=" Compare (x, y) { all: truth(x != y) } [] cuda("x != y");
    Lt "<" Compare (x, y) { all: truth(x < y) } [] cuda("x < y");
    Le "<=" Compare (x, y) { all: truth(x <= y) } [] cuda("x <= y");
    Gt ">" Compare (x, y) { all: truth(x > y) } [] cuda("x > y");
    Ge ">=" Compare (x, y) { all: truth(x >= y) } [] cuda("x >= y");
    IsNan "is_nan" Compare (x) { float: truth(x.is_nan()), 0 } [] cuda("x != x");
    IsFinite "is_finite" Compare (x) { float: truth(x.is_finite()), 1 } [] cuda("x - x == 0");
    And "&&" Logic (x, y) { float: truth((x != 0.0) & (y != 0.0)), x & y } [] cuda("x && y");
    Or "||" Logic (x, y) { float: truth((x != 0.0) | (y != 0.0)), x | y } [] cuda("x || y");
    Not "!" Logic (x) { float: truth(x == 0.0), x ^ 1 } [] cuda("!x");
    Select "if" Select (c, x, y) { float: std::hint::select_unpredictable(c != 0.0, x, y), if c != 0 { x } else { y } }
        [Expr::float(0.0), choose(c(), 1.0, 0.0), choose(c(), 0.0, 1.0)] cuda("c ? x : y");

    BitAnd "&" Bitwise (x, y) { integer: x & y } [] cuda("x & y");
    BitOr "|" Bitwise (x, y) { integer: x | y } [] cuda("x | y");
    BitXor "^" Bitwise (x, y) { integer: x ^ y } [] cuda("x ^ y");
    Shl "<<" Integer (x, y) { integer: if (0..64).contains(&y) { x << y } else { 0 } } []
        cuda("(u64)y < 64 ? (u64)x << y : 0");
    Shr ">>" Integer (x, y) { integer: if (0..64).contains(&y) { x >> y } else { x >> 63 >> 1 } } []
        cuda("(u64)y < 64 ? x >> y : x >> 63 >> 1");

    Conj "conj" Arithmetic (x) { all: x } [one()] cuda("x")
        method conj "The complex conjugate. A real number is its own.";
    Re "re" Arithmetic (x) { all: x } [one()] cuda("x");
    Im "im" Arithmetic (_x) { float: 0.0, 0 } [] cuda("0");
    Angle "angle" Inexact (x) { inverse::atan2::<FMA>(0.0, x), 0.0f64.atan2(x) } [] cuda("atan2(T(0), x)");
    // These forms give the real part, and no kernel asks for them.
    Complex "complex" Float (re, _im) { float: re } [one()] cuda("re");

    Abs "abs" Arithmetic (x) { float: x.abs(), Whole::magnitude(x) } [Op::Sign.of([x()])]
        cuda("fabs(x)", "x < 0 ? -(u64)x : x");
    Sign "sign" Numeric (x) { float: if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x.abs() }, Whole::sign(x) } []
        cuda("x > 0 ? 1 : x < 0 ? -1 : fabs(x)", "(x > 0) - (x < 0)")
        method sign "-1, 0 or 1.";
    Square "square" Arithmetic (x) { float: x * x, x.wrapping_mul(x) } [x() * 2.0] cuda("x * x", "(u64)x * x")
        method square "`x * x`.";
    Sqrt "sqrt" Inexact (x) { float: x.sqrt() } [Expr::float(0.5) / result()] cuda("sqrt(x)")
        method sqrt "The square root.";
    Rsqrt "rsqrt" Inexact (x) { float: 1.0 / x.sqrt() } [result() * result() * result() * -0.5]
        cuda("1 / sqrt(x)")
        method rsqrt "`1 / sqrt(x)`.";
    Recip "recip" Inexact (x) { float: 1.0 / x } [-result() * result()] cuda("1 / x")
        method recip "`1 / x`.";
    Exp "exp" Inexact (x) { approx::exp::<FMA>(x), x.exp() } [result()] cuda("exp(x)")
        method exp "`e` to the power of each element.";
    Exp2 "exp2" Inexact (x) { approx::exp2::<FMA>(x), x.exp2() } [result() * LN_2] cuda("exp2(x)")
        method exp2 "2 to the power of each element.";
    Expm1 "expm1" Inexact (x) { approx::expm1::<FMA>(x), x.exp_m1() } [result() + 1.0] cuda("expm1(x)")
        method expm1 "`exp(x) - 1`, accurate near zero.";
    Ln "ln" Inexact (x) { approx::ln::<FMA>(x), x.ln() } [one() / x()] cuda("log(x)")
        method ln "The natural logarithm.";
    Log2 "log2" Inexact (x) { approx::log2::<FMA>(x), x.log2() } [one() / (x() * LN_2)] cuda("log2(x)")
        method log2 "The logarithm to base 2.";
    Ln1p "ln_1p" Inexact (x) { approx::ln_1p::<FMA>(x), x.ln_1p() } [one() / (x() + 1.0)] cuda("log1p(x)")
        method ln_1p "`ln(1 + x)`, accurate near zero.";
    Sin "sin" Inexact (x) { approx::sin::<FMA>(x), x.sin() } [Op::Cos.of([x()])] cuda("sin(x)")
        method sin "The sine.";
    Cos "cos" Inexact (x) { approx::cos::<FMA>(x), x.cos() } [-Op::Sin.of([x()])] cuda("cos(x)")
        method cos "The cosine.";
    Tan "tan" Inexact (x) { approx::tan::<FMA>(x), x.tan() } [result() * result() + 1.0] cuda("tan(x)")
        method tan "The tangent.";
    Tanh "tanh" Inexact (x) { approx::tanh::<FMA>(x), x.tanh() } [one() - result() * result()] cuda("tanh(x)")
        method tanh "The hyperbolic tangent.";
    Erf "erf" Float (x) { approx::erf::<FMA>(x), libm::erf(x) } [Op::Exp.of([-x() * x()]) * FRAC_2_SQRT_PI]
        cuda("erf(x)")
        method erf "The error function.";
    Erfc "erfc" Float (x) { approx::erfc::<FMA>(x), libm::erfc(x) } [Op::Exp.of([-x() * x()]) * -FRAC_2_SQRT_PI]
        cuda("erfc(x)")
        method erfc "`1 - erf(x)`, accurate where that is small.";
    Log10 "log10" Inexact (x) { approx::log10::<FMA>(x), x.log10() } [one() / (x() * LN_10)] cuda("log10(x)")
        method log10 "The logarithm to base 10.";
    Cbrt "cbrt" Float (x) { approx::cbrt::<FMA>(x), x.cbrt() } [one() / (result() * result() * 3.0)] cuda("cbrt(x)")
        method cbrt "The cube root.";
    Sinh "sinh" Inexact (x) { approx::sinh::<FMA>(x), x.sinh() } [Op::Cosh.of([x()])] cuda("sinh(x)")
        method sinh "The hyperbolic sine.";
    Cosh "cosh" Inexact (x) { approx::cosh::<FMA>(x), x.cosh() } [Op::Sinh.of([x()])] cuda("cosh(x)")
        method cosh "The hyperbolic cosine.";
    Asin "asin" Inexact (x) { inverse::asin::<FMA>(x), x.asin() } [Op::Rsqrt.of([one_less_square(x())])]
        cuda("asin(x)")
        method asin "The inverse sine.";
    Acos "acos" Inexact (x) { inverse::acos::<FMA>(x), x.acos() } [-Op::Rsqrt.of([one_less_square(x())])]
        cuda("acos(x)")
        method acos "The inverse cosine.";
    Atan "atan" Inexact (x) { inverse::atan2::<FMA>(x, 1.0), x.atan() } [one() / (x() * x() + 1.0)] cuda("atan(x)")
        method atan "The inverse tangent.";
    Atan2 "atan2" Float (y, x) { inverse::atan2::<FMA>(y, x), y.atan2(x) } [
        unless_zero(Op::Hypot.of([x(), y()]), |radius| x() / radius.clone() / radius),
        unless_zero(Op::Hypot.of([x(), y()]), |radius| -y() / radius.clone() / radius)
    ] cuda("atan2(y, x)");
    Asinh "asinh" Inexact (x) { inverse::asinh::<FMA>(x), libm::asinh(x) } [one() / Op::Hypot.of([x(), one()])]
        cuda("asinh(x)")
        method asinh "The inverse hyperbolic sine.";
    Acosh "acosh" Inexact (x) { inverse::acosh::<FMA>(x), if x < 1.0 { f64::NAN } else { libm::acosh(x) } }
        [Op::Rsqrt.of([x() - 1.0]) * Op::Rsqrt.of([x() + 1.0])] cuda("acosh(x)")
        method acosh "The inverse hyperbolic cosine.";
    Atanh "atanh" Inexact (x) { inverse::atanh::<FMA>(x), libm::atanh(x) } [one() / one_less_square(x())]
        cuda("atanh(x)")
        method atanh "The inverse hyperbolic tangent.";
    Hypot "hypot" Float (x, y) { approx::hypot(x, y), x.hypot(y) }
        [unless_zero(result(), |radius| x() / radius), unless_zero(result(), |radius| y() / radius)] cuda("hypot(x, y)");
    Lgamma "lgamma" Float (x) { libm::lgamma(x.into()) as f32, libm::lgamma(x) } [Op::Digamma.of([x()])]
        cuda("lgamma((f64)x)")
        method lgamma "The logarithm of the gamma function's absolute value.";
    Digamma "digamma" Float (x) { gamma::polygamma(0.0, x.into()) as f32, gamma::polygamma(0.0, x) }
        [Op::Polygamma.of([one(), x()])] cuda("polygamma(0, x)")
        method digamma "The derivative of [`lgamma`](Self::lgamma).";
    Polygamma "polygamma" Float (n, x) { gamma::polygamma(n.into(), x.into()) as f32, gamma::polygamma(n, x) }
        [Expr::float(0.0), Op::Polygamma.of([n() + 1.0, x()])] cuda("polygamma(n, x)");
    Trunc "trunc" Numeric (x) { float: x.trunc(), x } [] cuda("trunc(x)", "x")
        method trunc "Rounds towards zero.";
    Floor "floor" Numeric (x) { float: x.floor(), x } [] cuda("floor(x)", "x")
        method floor "Rounds down.";
    Ceil "ceil" Numeric (x) { float: x.ceil(), x } [] cuda("ceil(x)", "x")
        method ceil "Rounds up.";
    Round "round" Numeric (x) { float: x.round_ties_even(), x } [] cuda("rint(x)", "x")
        method round "Rounds to the nearest integer, and a tie to the even one.";
    Pow "pow" Arithmetic (x, y) { approx::pow::<FMA>(x, y), x.powf(y), Whole::power(x, y) } [
        power_slope(y(), Op::Pow.of([x(), y() - 1.0])),
        choose(Op::And.of([Op::Eq.of([x(), 0.0.into()]), Op::Ge.of([y(), 0.0.into()])]), 0.0, result() * Op::Ln.of([x()]))
    ] cuda("pow(x, y)", "integer_power(x, y)");
    Minimum "minimum" Numeric (x, y) { float: if (x < y) | x.is_nan() { x } else { y }, x.min(y) }
        [share(y(), x()), share(x(), y())] cuda("least(x, y)");
    Maximum "maximum" Numeric (x, y) { float: if (x > y) | x.is_nan() { x } else { y }, x.max(y) }
        [share(x(), y()), share(y(), x())] cuda("greatest(x, y)");
    Clamp "clamp" Numeric (x, low, high) {
        Minimum::single::<FMA>([Maximum::single::<FMA>([x, low, 0.0]), high, 0.0]),
        Minimum::double([Maximum::double([x, low, 0.0]), high, 0.0]),
        x.max(low).min(high)
    } [
        choose(Op::And.of([Op::Ge.of([x(), low()]), Op::Le.of([x(), high()])]), 1.0, 0.0),
        choose(Op::And.of([Op::Lt.of([x(), low()]), Op::Le.of([low(), high()])]), 1.0, 0.0),
        choose(Op::Or.of([Op::Gt.of([x(), high()]), Op::Lt.of([high(), low()])]), 1.0, 0.0)
    ] cuda("least(greatest(x, low), high)");
    Relu "relu" Numeric (x) { float: if x < 0.0 { 0.0 } else { x }, x.max(0) } [choose(positive(result()), 1.0, 0.0)]
        cuda("x < 0 ? 0 : x")
        method relu "`maximum(x, 0)`.";
    LeakyRelu "leaky_relu" Float (x, slope) { float: if x > 0.0 { x } else { x * slope } }
        [choose(positive(x()), 1.0, slope()), choose(positive(x()), 0.0, x())] cuda("x > 0 ? x : x * slope");
    Sigmoid "sigmoid" Float (x) { approx::sigmoid::<FMA>(x), logistic(x) } [result() * (one() - result())]
        cuda("logistic(x)")
        method sigmoid "`1 / (1 + exp(-x))`.";
    Swish "swish" Float (x) { approx::swish::<FMA>(x), x.max(f64::MIN) * logistic(x) } [gate_slope(x(), x(), None)]
        cuda("gated(x, logistic(x))")
        method swish "`x * sigmoid(x)`, also called SiLU.";
    Softplus "softplus" Float (x) { approx::softplus::<FMA>(x), x.max(0.0) + (-x.abs()).exp().ln_1p() }
        [Op::Sigmoid.of([x()])] cuda("fmax(x, T(0)) + log1p(exp(-fabs(x)))")
        method softplus "`ln(1 + exp(x))`.";
    Gelu "gelu" Float (x) { approx::gelu::<FMA>(x), 0.5 * x.max(f64::MIN) * libm::erfc(-x * FRAC_1_SQRT_2) } [
        (Op::Erf.of([x() * FRAC_1_SQRT_2]) + 1.0) * 0.5
            + x() * Op::Exp.of([x() * x() * -0.5]) * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)
    ] cuda("gated(x, T(0.5) * erfc(x * T(-0.7071067811865476)))")
        method gelu "`x` times the normal distribution function of `x`.";
    GeluTanh "gelu_tanh" Float (x) {
        approx::gelu_tanh::<FMA>(x),
        x.max(f64::MIN) * logistic(x * (approx::GELU_LINEAR + approx::GELU_CUBIC * x * x))
    } [gate_slope(
        x(),
        x() * (x() * x() * approx::GELU_CUBIC + approx::GELU_LINEAR),
        Some(x() * x() * (3.0 * approx::GELU_CUBIC) + approx::GELU_LINEAR)
    )] cuda("gated(x, logistic(x * (T(1.5957691216057308) + T(0.07135481627260025) * x * x)))")
        method gelu_tanh "The `tanh` approximation of [`gelu`](Self::gelu).";
    Detach "detach" Arithmetic (x) { all: x } [] cuda("x");
}

#[inline(always)]
fn truth<T: From<u8>>(holds: bool) -> T {
    std::hint::select_unpredictable(holds, T::from(1), T::from(0))
}

fn logistic(x: f64) -> f64 {
    let decay = (-x.abs()).exp();
    (if x < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
}

/// What `i64` and `u64` spell differently.
trait Whole {
    fn magnitude(self) -> Self;
    fn sign(self) -> Self;
    /// Wraps on overflow. A negative exponent gives the reciprocal, truncated as by `/`.
    fn power(self, exponent: Self) -> Self;
}

impl Whole for i64 {
    #[inline(always)]
    fn magnitude(self) -> Self {
        self.wrapping_abs()
    }

    #[inline(always)]
    fn sign(self) -> Self {
        self.signum()
    }

    fn power(self, exponent: Self) -> Self {
        if exponent < 0 && self.unsigned_abs() != 1 {
            return 0;
        }
        (self as u64).power(exponent.unsigned_abs()) as Self
    }
}

impl Whole for u64 {
    #[inline(always)]
    fn magnitude(self) -> Self {
        self
    }

    #[inline(always)]
    fn sign(self) -> Self {
        self.min(1)
    }

    fn power(mut self, mut exponent: Self) -> Self {
        let mut result = 1u64;
        while exponent != 0 {
            if exponent & 1 == 1 {
                result = result.wrapping_mul(self);
            }
            self = self.wrapping_mul(self);
            exponent >>= 1;
        }
        result
    }
}

/// `1 - x²`, without its cancellation near 1.
fn one_less_square(x: Expr) -> Expr {
    (one() - x.clone()) * (x + 1.0)
}

/// A slope that divides by a distance from the origin, and is zero there.
fn unless_zero(radius: Expr, slope: impl FnOnce(Expr) -> Expr) -> Expr {
    choose(Op::Eq.of([radius.clone(), 0.0.into()]), 0.0, slope(radius))
}

fn one() -> Expr {
    Expr::float(1.0)
}

fn positive(x: Expr) -> Expr {
    Op::Gt.of([x, 0.0.into()])
}

fn choose(condition: Expr, yes: impl Into<Expr>, no: impl Into<Expr>) -> Expr {
    Op::Select.of([condition, yes.into(), no.into()])
}

/// The part of the gradient that goes to `x` as the greater of the two. A tie splits it.
fn share(x: Expr, y: Expr) -> Expr {
    choose(
        Op::Lt.of([x.clone(), y.clone()]),
        0.0,
        choose(Op::Eq.of([x, y]), 0.5, 1.0),
    )
}

/// The derivative of a power by its base, given the next lower power. At an exponent of zero it is zero, but it
/// keeps its own slope by the exponent wherever that cannot overflow.
fn power_slope(exponent: Expr, lower_power: Expr) -> Expr {
    let is_moderate = Op::Lt.of([Op::Square.of([lower_power.clone()]), f64::INFINITY.into()]);
    choose(
        Op::Or.of([Op::Ne.of([exponent.clone(), 0.0.into()]), is_moderate]),
        exponent * lower_power,
        0.0,
    )
}

/// The derivative of `x * sigmoid(u)`, given that of `u` unless it is 1. That comes last, so a gate that is wide
/// open hides a product which would overflow.
fn gate_slope(x: Expr, u: Expr, slope_of_u: Option<Expr>) -> Expr {
    let gate = Op::Sigmoid.of([u]);
    let opening = gate.clone() * (one() - gate.clone()) * x;
    slope_of_u
        .into_iter()
        .fold(opening, |product, slope| product * slope)
        + gate
}
