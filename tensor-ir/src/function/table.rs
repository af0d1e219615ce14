//! Every scalar operation, with its derivative. A new function is one row here.

use super::{Class, Function, Visitor, approx};
use crate::Expr;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2};

/// A row is `Variant "name" Class (arguments) { f32 form, f64 form, i64 form } [partial derivatives]`.
///
/// One form serves both floats after `float:`, and all three types after `all:`. In the derivatives,
/// `x()` is an argument and `result()` is the value; a missing one is zero.
macro_rules! operations {
    (
        fused: $FMA:ident, result: $result:ident;
        $($Op:ident $name:literal $class:ident ($($x:ident),+) { $($forms:tt)* } [$($slope:expr),*];)*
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

        $(pub struct $Op; operations!(@function $FMA $Op [$($x,)+ ..] $($forms)*);)*
    };
    (@function $FMA:ident $Op:ident $x:tt all: $form:expr) => {
        operations!(@function $FMA $Op $x $form, $form, $form);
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
            fn single<const $FMA: bool>($x: [f32; 3]) -> f32 { $single }

            #[inline(always)]
            fn double($x: [f64; 3]) -> f64 { $double }

            #[inline(always)]
            #[allow(unused_variables)]
            fn integer($x: [i64; 3]) -> i64 { $integer }
        }
    };
}

operations! {
    fused: FMA, result: result;

    Add "+" Numeric (x, y) { float: x + y, x.wrapping_add(y) } [one(), one()];
    Sub "-" Numeric (x, y) { float: x - y, x.wrapping_sub(y) } [one(), -one()];
    Mul "*" Numeric (x, y) { float: x * y, x.wrapping_mul(y) } [y(), x()];
    Div "/" Numeric (x, y) { float: x / y, if y == 0 { 0 } else { x.wrapping_div(y) } }
        [one() / y(), -result() / y()];
    Rem "%" Numeric (x, y) { float: x % y, if y == 0 { 0 } else { x.wrapping_rem(y) } }
        [one(), Op::Round.of([(result() - x()) / y()])];
    Neg "-" Numeric (x) { float: -x, x.wrapping_neg() } [-one()];

    Eq "==" Compare (x, y) { all: truth(x == y) } [];
    Ne "!=" Compare (x, y) { all: truth(x != y) } [];
    Lt "<" Compare (x, y) { all: truth(x < y) } [];
    Le "<=" Compare (x, y) { all: truth(x <= y) } [];
    Gt ">" Compare (x, y) { all: truth(x > y) } [];
    Ge ">=" Compare (x, y) { all: truth(x >= y) } [];
    IsNan "is_nan" Compare (x) { float: truth(x.is_nan()), 0 } [];
    And "&&" Logic (x, y) { float: truth((x != 0.0) & (y != 0.0)), x & y } [];
    Or "||" Logic (x, y) { float: truth((x != 0.0) | (y != 0.0)), x | y } [];
    Not "!" Logic (x) { float: truth(x == 0.0), x ^ 1 } [];
    Select "if" Select (c, x, y) { float: if c != 0.0 { x } else { y }, if c != 0 { x } else { y } }
        [Expr::float(0.0), choose(c(), 1.0, 0.0), choose(c(), 0.0, 1.0)];

    Abs "abs" Numeric (x) { float: x.abs(), x.wrapping_abs() } [Op::Sign.of([x()])];
    Sign "sign" Numeric (x) { float: if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x.abs() }, x.signum() } [];
    Square "square" Numeric (x) { float: x * x, x.wrapping_mul(x) } [x() * 2.0];
    Sqrt "sqrt" Float (x) { float: x.sqrt() } [Expr::float(0.5) / result()];
    Rsqrt "rsqrt" Float (x) { float: 1.0 / x.sqrt() } [result() * result() * result() * -0.5];
    Recip "recip" Float (x) { float: 1.0 / x } [-result() * result()];
    Exp "exp" Float (x) { approx::exp::<FMA>(x), x.exp() } [result()];
    Exp2 "exp2" Float (x) { approx::exp2::<FMA>(x), x.exp2() } [result() * LN_2];
    Expm1 "expm1" Float (x) { approx::expm1::<FMA>(x), x.exp_m1() } [result() + 1.0];
    Ln "ln" Float (x) { approx::ln::<FMA>(x), x.ln() } [one() / x()];
    Log2 "log2" Float (x) { approx::log2::<FMA>(x), x.log2() } [one() / (x() * LN_2)];
    Ln1p "ln_1p" Float (x) { approx::ln_1p::<FMA>(x), x.ln_1p() } [one() / (x() + 1.0)];
    Sin "sin" Float (x) { approx::sin::<FMA>(x), x.sin() } [Op::Cos.of([x()])];
    Cos "cos" Float (x) { approx::cos::<FMA>(x), x.cos() } [-Op::Sin.of([x()])];
    Tan "tan" Float (x) { approx::tan::<FMA>(x), x.tan() } [result() * result() + 1.0];
    Tanh "tanh" Float (x) { approx::tanh::<FMA>(x), x.tanh() } [one() - result() * result()];
    Erf "erf" Float (x) { approx::erf::<FMA>(x), libm::erf(x) } [Op::Exp.of([-x() * x()]) * FRAC_2_SQRT_PI];
    Floor "floor" Numeric (x) { float: x.floor(), x } [];
    Ceil "ceil" Numeric (x) { float: x.ceil(), x } [];
    Round "round" Numeric (x) { float: x.round_ties_even(), x } [];
    Pow "pow" Numeric (x, y) { approx::pow::<FMA>(x, y), x.powf(y), integer_power(x, y) } [
        choose(Op::Eq.of([y(), 0.0.into()]), 0.0, y() * Op::Pow.of([x(), y() - 1.0])),
        choose(Op::Eq.of([x(), 0.0.into()]), 0.0, result() * Op::Ln.of([x()]))
    ];
    Minimum "minimum" Numeric (x, y) { float: if (x < y) | x.is_nan() { x } else { y }, x.min(y) }
        [share(y(), x()), share(x(), y())];
    Maximum "maximum" Numeric (x, y) { float: if (x > y) | x.is_nan() { x } else { y }, x.max(y) }
        [share(x(), y()), share(y(), x())];
    Clamp "clamp" Numeric (x, low, high) {
        Minimum::single::<FMA>([Maximum::single::<FMA>([x, low, 0.0]), high, 0.0]),
        Minimum::double([Maximum::double([x, low, 0.0]), high, 0.0]),
        x.max(low).min(high)
    } [
        choose(Op::And.of([Op::Ge.of([x(), low()]), Op::Le.of([x(), high()])]), 1.0, 0.0),
        choose(Op::And.of([Op::Lt.of([x(), low()]), Op::Le.of([low(), high()])]), 1.0, 0.0),
        choose(Op::Or.of([Op::Gt.of([x(), high()]), Op::Lt.of([high(), low()])]), 1.0, 0.0)
    ];
    Relu "relu" Numeric (x) { float: if x < 0.0 { 0.0 } else { x }, x.max(0) } [choose(positive(result()), 1.0, 0.0)];
    LeakyRelu "leaky_relu" Float (x, slope) { float: if x > 0.0 { x } else { x * slope } }
        [choose(positive(x()), 1.0, slope()), choose(positive(x()), 0.0, x())];
    Sigmoid "sigmoid" Float (x) { approx::sigmoid::<FMA>(x), logistic(x) } [result() * (one() - result())];
    Swish "swish" Float (x) { approx::swish::<FMA>(x), x.max(f64::MIN) * logistic(x) } [gate_slope(x(), x())];
    Softplus "softplus" Float (x) { approx::softplus::<FMA>(x), x.max(0.0) + (-x.abs()).exp().ln_1p() }
        [Op::Sigmoid.of([x()])];
    Gelu "gelu" Float (x) { approx::gelu::<FMA>(x), 0.5 * x.max(f64::MIN) * libm::erfc(-x * FRAC_1_SQRT_2) } [
        (Op::Erf.of([x() * FRAC_1_SQRT_2]) + 1.0) * 0.5
            + x() * Op::Exp.of([x() * x() * -0.5]) * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)
    ];
    GeluTanh "gelu_tanh" Float (x) {
        approx::gelu_tanh::<FMA>(x),
        x.max(f64::MIN) * logistic(x * (approx::GELU_LINEAR + approx::GELU_CUBIC * x * x))
    } [gate_slope(
        x() * (x() * x() * approx::GELU_CUBIC + approx::GELU_LINEAR),
        x() * (x() * x() * (3.0 * approx::GELU_CUBIC) + approx::GELU_LINEAR)
    )];
    Detach "detach" Numeric (x) { all: x } [];
}

#[inline(always)]
fn truth<T: From<u8>>(holds: bool) -> T {
    if holds { T::from(1) } else { T::from(0) }
}

fn logistic(x: f64) -> f64 {
    let decay = (-x.abs()).exp();
    (if x < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
}

/// Wraps on overflow. A negative exponent gives the reciprocal, truncated as by `/`.
fn integer_power(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let (mut result, mut bits) = (1i64, exponent.unsigned_abs());
    while bits != 0 {
        if bits & 1 == 1 {
            result = result.wrapping_mul(base);
        }
        (base, bits) = (base.wrapping_mul(base), bits >> 1);
    }
    result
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
    choose(Op::Lt.of([x.clone(), y.clone()]), 0.0, choose(Op::Eq.of([x, y]), 0.5, 1.0))
}

/// The derivative of `x * sigmoid(u)`, given `u` and `x` times the derivative of `u`.
fn gate_slope(u: Expr, scaled_slope: Expr) -> Expr {
    let gate = Op::Sigmoid.of([u]);
    gate.clone() * (scaled_slope * (one() - gate) + 1.0)
}
