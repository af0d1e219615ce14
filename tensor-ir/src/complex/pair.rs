//! A complex value as two real expressions, and the arithmetic that needs no shared values.

use crate::*;
use std::ops::{Add, Mul, Neg, Sub};

#[derive(Clone)]
pub struct Pair {
    /// The type of both parts.
    pub dtype: DType,
    /// `None` is a part that is known to be zero. It costs nothing, and makes no NaN of an infinity.
    pub parts: [Option<Expr>; 2],
}

/// The value of a literal under any casts.
pub fn literal(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Literal(value) if value.imaginary() == 0.0 => Some(value.to_f64()),
        Expr::Cast(Type::Fixed(to), inner) => {
            literal(inner).map(|value| Scalar::Float(value).cast(*to).to_f64())
        }
        _ => None,
    }
}

pub fn plus(left: Option<Expr>, right: Option<Expr>) -> Option<Expr> {
    left.into_iter().chain(right).reduce(Add::add)
}

pub fn minus(left: Option<Expr>, right: Option<Expr>) -> Option<Expr> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left - right),
        (left, right) => left.or(right.map(Neg::neg)),
    }
}

pub fn times(left: &Option<Expr>, right: &Option<Expr>) -> Option<Expr> {
    Some(left.clone()? * right.clone()?)
}

impl Pair {
    pub fn new(dtype: DType, parts: [Expr; 2]) -> Self {
        let is_zero = |part: &Expr| literal(part).is_some_and(|value| value.to_bits() == 0);
        Self {
            dtype,
            parts: parts.map(|part| (!is_zero(&part)).then_some(part)),
        }
    }

    pub fn of_real(dtype: DType, re: Expr) -> Self {
        Self::new(dtype, [re, Expr::float(0.0)])
    }

    pub fn constant(&self, value: f64) -> Expr {
        Expr::constant(value, self.dtype)
    }

    /// A real constant of this type.
    pub fn like(&self, value: f64) -> Self {
        Self::of_real(self.dtype, self.constant(value))
    }

    /// Another value of this type.
    pub fn with(&self, re: Expr, im: Expr) -> Self {
        Self::new(self.dtype, [re, im])
    }

    pub fn both(&self) -> [Expr; 2] {
        self.parts
            .clone()
            .map(|part| part.unwrap_or_else(|| self.constant(0.0)))
    }

    /// The value with its zeros written out, so that they can change sign. That picks the side of a branch cut.
    pub fn with_signed_zeros(&self) -> Self {
        Self {
            dtype: self.dtype,
            parts: self.both().map(Some),
        }
    }

    /// Applies to each part what leaves zero as it is.
    pub fn map(self, mut change: impl FnMut(Expr) -> Expr) -> Self {
        Self {
            dtype: self.dtype,
            parts: self.parts.map(|part| part.map(&mut change)),
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        Self {
            dtype,
            ..self.map(|part| part.cast(dtype))
        }
    }

    pub fn scaled(self, factor: f64) -> Self {
        let factor = self.constant(factor);
        self.map(|part| part * factor.clone())
    }

    pub fn conj(self) -> Self {
        let [re, im] = self.parts;
        Self {
            dtype: self.dtype,
            parts: [re, im.map(Neg::neg)],
        }
    }

    pub fn times_i(self) -> Self {
        let [re, im] = self.parts;
        Self {
            dtype: self.dtype,
            parts: [im.map(Neg::neg), re],
        }
    }

    pub fn over_i(self) -> Self {
        let [re, im] = self.parts;
        Self {
            dtype: self.dtype,
            parts: [im, re.map(Neg::neg)],
        }
    }

    pub fn select(condition: &Expr, yes: Self, no: Self) -> Self {
        let part = |part: usize| {
            let branches = [&yes, &no].map(|branch| branch.both()[part].clone());
            let arguments = [condition.clone()].into_iter().chain(branches).collect();
            (yes.parts[part].is_some() || no.parts[part].is_some())
                .then_some(Expr::Call(Op::Select, arguments))
        };
        Self {
            dtype: yes.dtype,
            parts: [part(0), part(1)],
        }
    }

    fn zip(self, other: Self, combine: fn(Option<Expr>, Option<Expr>) -> Option<Expr>) -> Self {
        let ([a, b], [c, d]) = (self.parts, other.parts);
        Self {
            dtype: self.dtype,
            parts: [combine(a, c), combine(b, d)],
        }
    }
}

impl Add for Pair {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, plus)
    }
}

impl Sub for Pair {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, minus)
    }
}

impl Neg for Pair {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(Neg::neg)
    }
}

impl Mul for &Pair {
    type Output = Pair;

    fn mul(self, other: Self) -> Pair {
        let ([a, b], [c, d]) = (&self.parts, &other.parts);
        let mut parts = [
            minus(times(a, c), times(b, d)),
            plus(times(a, d), times(b, c)),
        ];
        // A literal zero is no reason to lose a NaN of the other factor.
        if parts == [None, None] {
            let ([a, b], [c, d]) = (self.both(), other.both());
            parts = [
                Some(a.clone() * c.clone() - b.clone() * d.clone()),
                Some(a * d + b * c),
            ];
        }
        Pair {
            dtype: self.dtype,
            parts,
        }
    }
}
