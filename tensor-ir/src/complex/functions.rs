//! Scalar functions of complex numbers. The branch cuts are those of C and NumPy; the inverse functions follow Kahan's
//! "Branch cuts for complex elementary functions".

use super::{
    Splitter,
    pair::{Pair, literal},
};
use crate::*;
use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

/// A literal whole exponent up to this is multiplied out, which is exact for small integers.
const MOST_MULTIPLIED: f64 = 64.0;

fn call<const N: usize>(op: Op, arguments: [&Expr; N]) -> Expr {
    op.of(arguments.map(Expr::clone))
}

fn choose(condition: &Expr, yes: Expr, no: Expr) -> Expr {
    Op::Select.of([condition.clone(), yes, no])
}

fn is_zero(z: &Pair) -> Expr {
    Op::And.of(z.both().map(|part| Op::Eq.of([part, z.constant(0.0)])))
}

fn exp(z: &Pair) -> Pair {
    let [a, b] = z.both();
    let turn = z.with(call(Op::Cos, [&b]), call(Op::Sin, [&b]));
    match &z.parts {
        [_, None] => Pair::of_real(z.dtype, Op::Exp.of([a])),
        [None, _] => turn,
        _ => turn.map(|part| call(Op::Exp, [&a]) * part),
    }
}

fn expm1(z: &Pair) -> Pair {
    let [a, b] = z.both();
    let versine = Op::Square.of([Op::Sin.of([b.clone() * z.constant(0.5)])]) * z.constant(2.0);
    z.with(
        call(Op::Expm1, [&a]) * call(Op::Cos, [&b]) - versine,
        Op::Exp.of([a]) * Op::Sin.of([b]),
    )
}

fn ln(z: &Pair) -> Pair {
    let [a, b] = z.both();
    z.with(Op::Ln.of([call(Op::Hypot, [&a, &b])]), Op::Atan2.of([b, a]))
}

fn ln_1p(z: &Pair) -> Pair {
    let [a, b] = z.both();
    let [far, angle] = ln(&(z.clone() + z.like(1.0))).both();
    let is_near = Op::Lt.of([call(Op::Abs, [&a]) + call(Op::Abs, [&b]), z.constant(0.5)]);
    let excess = a.clone() * (a + z.constant(2.0)) + Op::Square.of([b]);
    z.with(
        choose(&is_near, Op::Ln1p.of([excess]) * z.constant(0.5), far),
        angle,
    )
}

fn sinh(z: &Pair) -> Pair {
    let [a, b] = z.both();
    z.with(
        call(Op::Sinh, [&a]) * call(Op::Cos, [&b]),
        Op::Cosh.of([a]) * Op::Sin.of([b]),
    )
}

fn cosh(z: &Pair) -> Pair {
    let [a, b] = z.both();
    z.with(
        call(Op::Cosh, [&a]) * call(Op::Cos, [&b]),
        Op::Sinh.of([a]) * Op::Sin.of([b]),
    )
}

fn tanh(z: &Pair) -> Pair {
    let [a, b] = z.both();
    // By here the real part is ±1, and nothing has overflowed.
    let end = if z.dtype == DType::F32 { 20.0 } else { 170.0 };
    let a = Op::Clamp.of([a, z.constant(-end), z.constant(end)]);
    // A form with `tan(b)` would lose the digits of its slope near that function's poles.
    let (sinh, cos) = (call(Op::Sinh, [&a]), call(Op::Cos, [&b]));
    let divisor = call(Op::Square, [&sinh]) + call(Op::Square, [&cos]);
    z.with(sinh * Op::Cosh.of([a]), Op::Sin.of([b]) * cos)
        .map(|part| part / divisor.clone())
}

impl Splitter<'_> {
    fn argument(&mut self, argument: &Expr) -> Pair {
        let pair = self.pair(argument);
        self.shared_pair(pair)
    }

    /// A function of complex arguments whose value is real or `bool`.
    pub(super) fn real_function(&mut self, op: Op, arguments: &[Expr]) -> Expr {
        if let [left, right] = arguments {
            let [a, b] = self.argument(left).both();
            let [c, d] = self.argument(right).both();
            let is_tied = call(Op::Eq, [&a, &c]);
            // As in NumPy, the real parts decide unless they are equal.
            return match op {
                Op::Eq => Op::And.of([is_tied, op.of([b, d])]),
                Op::Ne => Op::Or.of([op.of([a, c]), op.of([b, d])]),
                _ => choose(&is_tied, op.of([b, d]), op.of([a, c])),
            };
        }
        let [a, b] = self.pair(&arguments[0]).both();
        match op {
            Op::Re => a,
            Op::Im => b,
            Op::Abs => Op::Hypot.of([a, b]),
            Op::Angle => Op::Atan2.of([b, a]),
            Op::IsNan => Op::Or.of([op.of([a]), op.of([b])]),
            Op::IsFinite => Op::And.of([op.of([a]), op.of([b])]),
            _ => unreachable!("`{}` gives no real number", op.name()),
        }
    }

    pub(super) fn function(&mut self, op: Op, arguments: &[Expr]) -> Pair {
        match op {
            Op::Add => return self.pair(&arguments[0]) + self.pair(&arguments[1]),
            Op::Sub => return self.pair(&arguments[0]) - self.pair(&arguments[1]),
            Op::Neg => return -self.pair(&arguments[0]),
            Op::Conj => return self.pair(&arguments[0]).conj(),
            Op::Detach => return self.pair(&arguments[0]).map(|part| op.of([part])),
            _ => {}
        }
        let z = self.argument(&arguments[0]);
        match op {
            Op::Mul => &z * &self.argument(&arguments[1]),
            Op::Div => {
                let divisor = self.argument(&arguments[1]);
                self.quotient(&z, &divisor)
            }
            Op::Pow => self.power(&z, &arguments[1]),
            Op::Square => &z * &z,
            Op::Recip => self.quotient(&z.like(1.0), &z),
            Op::Sqrt => self.sqrt(&z),
            Op::Rsqrt => {
                let root = self.sqrt(&z);
                self.quotient(&z.like(1.0), &root)
            }
            Op::Exp => exp(&z),
            Op::Exp2 => exp(&z.scaled(LN_2)),
            Op::Expm1 => expm1(&z),
            Op::Ln => ln(&z),
            Op::Log2 => ln(&z).scaled(LOG2_E),
            Op::Log10 => ln(&z).scaled(LOG10_E),
            Op::Ln1p => ln_1p(&z),
            Op::Sinh => sinh(&z),
            Op::Cosh => cosh(&z),
            Op::Tanh => tanh(&z),
            Op::Sin => sinh(&z.times_i()).over_i(),
            Op::Cos => cosh(&z.times_i()),
            Op::Tan => tanh(&z.times_i()).over_i(),
            _ => self.inverse(op, z.with_signed_zeros()),
        }
    }

    /// Smith's method, which squares nothing and so does not overflow early.
    fn quotient(&mut self, z: &Pair, divisor: &Pair) -> Pair {
        let [c, d] = divisor.both();
        if divisor.parts[1].is_none() {
            return z.with_signed_zeros().map(|part| part / c.clone());
        }
        let is_flat = Op::Ge.of([call(Op::Abs, [&c]), call(Op::Abs, [&d])]);
        let long = choose(&is_flat, c.clone(), d.clone());
        let short = choose(&is_flat, d, c);
        let one = z.constant(1.0);
        let is_zero = Op::Eq.of([long.clone(), z.constant(0.0)]);
        let ratio = self.shared(short.clone() / choose(&is_zero, one.clone(), long.clone()));
        let size = self.shared(long + short * ratio.clone());
        let direction = z.with(
            choose(&is_flat, one.clone(), ratio.clone()),
            -choose(&is_flat, ratio, one),
        );
        (z * &direction).map(|part| part / size.clone())
    }

    fn sqrt(&mut self, z: &Pair) -> Pair {
        let [a, b] = z.both();
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|value| z.constant(value));
        let is_right = call(Op::Ge, [&a, &zero]);
        // `abs` would have no slope on the imaginary axis.
        let across = choose(&is_right, a.clone(), -a.clone());
        let mean = across * half.clone() + call(Op::Hypot, [&a, &b]) * half.clone();
        let long = self.shared(Op::Sqrt.of([mean]));
        let short =
            b.clone() * half / choose(&call(Op::Eq, [&long, &zero]), one.clone(), long.clone());
        // The reciprocal tells the two zeros apart.
        let is_below = Op::Lt.of([b.clone() + one.clone() / b, zero]);
        let sign = choose(&is_below, -one.clone(), one);
        let left = z.with(short.clone() * sign.clone(), long.clone() * sign);
        self.shared_pair(Pair::select(&is_right, z.with(long, short), left))
    }

    fn power(&mut self, z: &Pair, exponent: &Expr) -> Pair {
        if let Some(count) =
            literal(exponent).filter(|it| it.fract() == 0.0 && it.abs() <= MOST_MULTIPLIED)
        {
            let power = self.multiplied(z, count.abs() as u32);
            return if count < 0.0 {
                self.quotient(&z.like(1.0), &power)
            } else {
                power
            };
        }
        let exponent = self.argument(exponent);
        let at_zero = Pair::select(&is_zero(&exponent), z.like(1.0), z.like(0.0));
        let elsewhere = self.branch(&is_zero(z), false, |this| {
            exp(&this.shared_pair(&exponent * &ln(z)))
        });
        Pair::select(&is_zero(z), at_zero, elsewhere)
    }

    fn multiplied(&mut self, z: &Pair, count: u32) -> Pair {
        let power = match count {
            0 => z.like(1.0),
            1 => z.clone(),
            _ if count % 2 == 1 => z * &self.multiplied(z, count - 1),
            _ => {
                let root = self.multiplied(z, count / 2);
                &root * &root
            }
        };
        self.shared_pair(power)
    }

    fn inverse(&mut self, op: Op, z: Pair) -> Pair {
        let one = z.like(1.0);
        let twice_angle = |y: Expr, x: Expr| Op::Atan2.of([y, x]) * z.constant(2.0);
        match op {
            Op::Asinh => self.inverse(Op::Asin, z.times_i()).over_i(),
            Op::Atan => self.inverse(Op::Atanh, z.times_i()).over_i(),
            Op::Atanh => (ln_1p(&z) - ln_1p(&-z)).scaled(0.5),
            Op::Acosh => {
                let [a, b] = self.sqrt(&(z.clone() - one.clone())).both();
                let [c, d] = self.sqrt(&(z.clone() + one)).both();
                z.with(
                    Op::Asinh.of([a * c.clone() + b.clone() * d]),
                    twice_angle(b, c),
                )
            }
            Op::Asin | Op::Acos => {
                let [a, b] = self.sqrt(&(one.clone() - z.clone())).both();
                let [c, d] = self.sqrt(&(one + z.clone())).both();
                let height = Op::Asinh.of([a.clone() * d.clone() - b.clone() * c.clone()]);
                let [re, _] = z.both();
                match op {
                    Op::Asin => z.with(Op::Atan2.of([re, a * c - b * d]), height),
                    _ => z.with(twice_angle(a, c), -height),
                }
            }
            _ => unreachable!("`{}` takes no complex number", op.name()),
        }
    }
}
