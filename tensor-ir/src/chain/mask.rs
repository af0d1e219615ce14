//! Finds the part of a chain's depth that a mask rules out for a whole block.

use super::{Chain, Class};
use crate::*;
use std::{collections::HashMap, ops::Range};

/// A condition outside which a chain's scores are minus infinity, and so add nothing to its result.
pub struct Mask {
    condition: Expr,
    /// It is a mask only if this number is minus infinity.
    fill: Expr,
}

/// What an expression is where the mask does not hold.
#[derive(Clone, Copy, PartialEq)]
enum Masked {
    Lowest,
    Zero,
    Unknown,
}

struct Analysis<'a> {
    depth: &'a Class,
    mask: Option<Mask>,
    tensors: HashMap<TensorId, Masked>,
    /// Whether every reduction along the depth ignores the masked positions.
    is_sound: bool,
}

fn uncast(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast(Type::Fixed(dtype), inner) if dtype.is_float() => uncast(inner),
        _ => expr,
    }
}

impl Analysis<'_> {
    fn value(&mut self, expr: &Expr) -> Masked {
        use Masked::*;
        let parts: Vec<_> = expr
            .children()
            .iter()
            .map(|child| self.value(child))
            .collect();
        let is_deep = |indices: &[IndexId]| indices.iter().any(|index| self.depth.contains(index));
        match (expr, &parts[..]) {
            (Expr::Read(access), _) => self.tensors.get(&access.tensor).copied().unwrap_or(Unknown),
            (Expr::Cast(Type::Fixed(dtype), _), &[inner]) if dtype.is_float() => inner,
            (Expr::Call(Op::Select, arguments), _) if self.mask.is_none() => {
                let is_number = |&branch: &usize| {
                    matches!(
                        uncast(&arguments[branch]),
                        Expr::Literal(_) | Expr::Number(_)
                    )
                };
                let Some(branch) = [2, 1].into_iter().find(is_number) else {
                    return Unknown;
                };
                let condition = if branch == 2 {
                    arguments[0].clone()
                } else {
                    Op::Not.of([arguments[0].clone()])
                };
                self.mask = Some(Mask {
                    condition,
                    fill: uncast(&arguments[branch]).clone(),
                });
                Lowest
            }
            (Expr::Call(Op::Add | Op::Sub, _), [Lowest, Unknown])
            | (Expr::Call(Op::Add, _), [Unknown, Lowest]) => Lowest,
            (Expr::Call(Op::Exp, _), [Lowest])
            | (Expr::Call(Op::Mul, _), [Zero, _] | [_, Zero])
            | (Expr::Call(Op::Div, _), [Zero, _]) => Zero,
            (Expr::Along(Along::Softmax, along, _), [Lowest]) if is_deep(along) => Zero,
            (Expr::Reduce(Reducer::Max | Reducer::LogSumExp, ..), [Lowest])
            | (Expr::Reduce(Reducer::Sum, ..), [Zero]) => Unknown,
            (Expr::Reduce(_, indices, _) | Expr::Along(_, indices, _), _) => {
                self.is_sound &= !is_deep(indices);
                Unknown
            }
            _ => Unknown,
        }
    }
}

/// The least and the greatest value. A `bool` is 0 or 1.
type Bounds = (i128, i128);

/// The bounds of an `i64` or a `bool`, given those of the indices.
fn bounds(expr: &Expr, index: &dyn Fn(IndexId) -> Bounds, numbers: &[Scalar]) -> Option<Bounds> {
    let exact = |value: &Scalar| {
        matches!(value, Scalar::Int(_) | Scalar::Bool(_))
            .then(|| (value.to_i64().into(), value.to_i64().into()))
    };
    let (op, arguments) = match expr {
        Expr::Literal(value) => return exact(value),
        Expr::Number(slot) => return exact(&numbers[*slot]),
        Expr::Index(id) => return Some(index(*id)),
        Expr::Cast(Type::Fixed(DType::I64), inner) => return bounds(inner, index, numbers),
        Expr::Call(op, arguments) => (op, arguments),
        _ => return None,
    };
    let side = |at: usize| {
        let found = bounds(&arguments[at.min(arguments.len() - 1)], index, numbers);
        if op.class() == function::Class::Logic {
            found.or(Some((0, 1)))
        } else {
            found
        }
    };
    let ((a, b), (c, d)) = (side(0)?, side(1)?);
    let truth = |always: bool, ever: bool| (always.into(), ever.into());
    let (low, high) = match op {
        Op::Add => (a + c, b + d),
        Op::Sub => (a - d, b - c),
        Op::Neg => (-b, -a),
        Op::Abs => (a.max(-b).max(0), b.max(-a)),
        Op::Mul if c == d && c >= 0 => (a * c, b * c),
        Op::Mul if a == b && a >= 0 => (a * c, a * d),
        Op::Div if c == d && c > 0 => (a / c, b / c),
        Op::Lt => truth(b < c, a < d),
        Op::Le => truth(b <= c, a <= d),
        Op::Gt => truth(a > d, b > c),
        Op::Ge => truth(a >= d, b >= c),
        Op::Eq => truth(a == d && b == c, a <= d && c <= b),
        Op::And => (a.min(c), b.min(d)),
        Op::Or => (a.max(c), b.max(d)),
        Op::Not => (1 - b, 1 - a),
        _ => return None,
    };
    (i64::try_from(low).is_ok() && i64::try_from(high).is_ok()).then_some((low, high))
}

impl Mask {
    /// Takes a chain that is the whole program.
    pub fn find(program: &Program, chain: &Chain) -> Option<Self> {
        let mut analysis = Analysis {
            depth: &chain.depth,
            mask: None,
            tensors: HashMap::new(),
            is_sound: true,
        };
        for statement in &program.statements {
            let value = analysis.value(&statement.value);
            analysis.tensors.insert(statement.target.tensor, value);
        }
        analysis.mask.filter(|_| analysis.is_sound)
    }

    /// The part of `0..len` along the depth, in whole `step`s, outside which the mask never holds. It is not
    /// empty. `range` gives the positions of every other index.
    pub fn reach(
        &self,
        depth: &Class,
        len: usize,
        step: usize,
        range: &dyn Fn(IndexId) -> Range<usize>,
        numbers: &[Scalar],
    ) -> Range<usize> {
        let fill = match self.fill {
            Expr::Number(slot) => numbers[slot],
            Expr::Literal(value) => value,
            _ => unreachable!("the fill is a number"),
        };
        let is_ruled_out = |part: Range<usize>| {
            let index = |index| {
                let range = if depth.contains(&index) {
                    part.clone()
                } else {
                    range(index)
                };
                (range.start as i128, range.end as i128 - 1)
            };
            fill.to_f64() == f64::NEG_INFINITY
                && bounds(&self.condition, &index, numbers) == Some((0, 0))
        };
        // The number of leading values for which a test holds, if it holds for none after them.
        let count = |mut most: usize, holds: &dyn Fn(usize) -> bool| {
            let mut least = 0;
            while least < most {
                let middle = (least + most).div_ceil(2);
                if holds(middle) {
                    least = middle
                } else {
                    most = middle - 1
                }
            }
            least
        };
        let steps = len.div_ceil(step);
        let end = steps - count(steps - 1, &|cut| is_ruled_out((steps - cut) * step..len));
        step * count(end - 1, &|cut| is_ruled_out(0..cut * step))..len.min(step * end)
    }
}
