//! Finds the tiles of a stream that a condition on indices rules out.

use super::{
    Renaming, as_shift, contains,
    cuts::{Class, Classes, Members, reduction},
};
use crate::{plan::Fold, rewrite::Rewrite, *};
use std::{collections::HashMap, ops::Range};

/// A condition outside which the points of a stream add nothing to its results.
#[derive(Clone, Debug)]
pub struct Mask {
    /// Its indices are classes.
    condition: Expr,
    /// It is a mask only if each of these numbers is `fill`.
    fills: Vec<usize>,
    fill: f64,
    /// For each class of the condition, its cut if it has one, and one of its indices.
    classes: HashMap<Class, (Option<usize>, IndexId)>,
}

/// A mask for which a tile may leave out positions along a class.
pub fn find(members: Members, class: Class) -> Option<Mask> {
    let mut conditions = Vec::new();
    for (at, statement) in members.statements.iter().enumerate() {
        statement.value.walk(&mut |expr| {
            if let Expr::Call(Op::Select, parts) = expr {
                let condition = by_classes(members, at, &parts[0]);
                let is_on_it = contains(&condition, |it| *it == Expr::Index(class));
                if is_on_it && !conditions.contains(&condition) {
                    conditions.push(condition);
                }
            }
        });
    }
    let cases =
        [false, true].map(|it| [f64::NEG_INFINITY, f64::INFINITY, 0.0].map(|fill| (it, fill)));
    conditions.iter().find_map(|condition| {
        cases.as_flattened().iter().find_map(|&(outside, fill)| {
            let mut analysis = Analysis {
                members,
                condition,
                outside,
                fill,
                fills: vec![],
                tensors: HashMap::new(),
                at: 0,
            };
            analysis.ignores(class).then(|| Mask {
                condition: match outside {
                    true => Op::Not.of([condition.clone()]),
                    false => condition.clone(),
                },
                fills: analysis.fills,
                fill,
                classes: HashMap::new(),
            })
        })
    })
}

fn by_classes(members: Members, statement: usize, expr: &Expr) -> Expr {
    Renaming(|index| members.classes.of[statement][&index]).expr(expr)
}

/// Works out values at the points where a condition has the value `outside`.
struct Analysis<'a> {
    members: Members<'a>,
    condition: &'a Expr,
    outside: bool,
    /// What a number is taken to be if the condition chooses it, and the numbers for which that was done.
    fill: f64,
    fills: Vec<usize>,
    tensors: HashMap<TensorId, f64>,
    at: usize,
}

impl Analysis<'_> {
    /// Whether leaving out those points along the class changes no result.
    fn ignores(&mut self, class: Class) -> bool {
        let Members {
            typed,
            statements,
            outputs,
            classes,
        } = self.members;
        statements.iter().enumerate().all(|(at, statement)| {
            self.at = at;
            let Statement { target, value, .. } = statement;
            let leaves = outputs.contains(&target.tensor) && classes.index(at, class).is_some();
            let Some((reducer, _)) = reduction(typed, statement) else {
                let found = self.value(value);
                self.tensors.extend(found.map(|it| (target.tensor, it)));
                return match statement.mode {
                    Mode::Define => !leaves,
                    _ => found == Some(0.0),
                };
            };
            let terms = match as_shift(typed, value) {
                Some((values, _)) => &Expr::Read(values.clone()),
                None => &value.children()[0],
            };
            let fold = match reducer {
                Reducer::ArgMax => Fold::Max,
                Reducer::ArgMin => Fold::Min,
                _ => Fold::of(reducer).unwrap_or(Fold::Sum),
            };
            let is_neutral = self.value(terms) == Some(fold.identity(typed.dtype(terms)).to_f64());
            let reduced = self.members.reduced(at);
            let reduces_the_condition = reduced
                .iter()
                .any(|it| self.condition.free_indices().contains(it));
            if is_neutral && fold == Fold::Sum && !reduces_the_condition {
                self.tensors.insert(target.tensor, 0.0);
            }
            let is_folded = Fold::of(reducer).is_some() || reducer == Reducer::Mean;
            match () {
                _ if reduced.contains(&class) => is_neutral,
                _ if leaves => is_neutral && is_folded,
                _ => true,
            }
        })
    }

    fn value(&mut self, expr: &Expr) -> Option<f64> {
        let is_the_condition = self.members.typed.dtype(expr) == DType::Bool
            && by_classes(self.members, self.at, expr) == *self.condition;
        if is_the_condition {
            return Some(self.outside.into());
        }
        let (op, parts) = match expr {
            Expr::Literal(value) => return Some(value.to_f64()),
            Expr::Read(access) => return self.tensors.get(&access.tensor).copied(),
            Expr::Cast(_, inner) => {
                let dtype = self.members.typed.dtype(expr);
                let is_kept =
                    |it: &f64| *it == 0.0 || *it == 1.0 || it.is_infinite() && dtype.is_float();
                return self.value(inner).filter(is_kept);
            }
            Expr::Call(op, parts) => (*op, parts),
            _ => return None,
        };
        if op == Op::Select {
            return match self.value(&parts[0]) {
                Some(truth) => self.chosen(&parts[if truth == 0.0 { 2 } else { 1 }]),
                None => self
                    .value(&parts[1])
                    .filter(|&it| self.value(&parts[2]) == Some(it)),
            };
        }
        let known: Vec<_> = parts.iter().map(|it| self.value(it)).collect();
        let is = |value: f64| known.contains(&Some(value));
        // What is not known is taken to be finite.
        match (op, &known[..]) {
            (Op::Mul | Op::And, _) if is(0.0) => Some(0.0),
            (Op::Or, _) if is(1.0) => Some(1.0),
            (Op::Div, [Some(0.0), _]) => Some(0.0),
            (Op::Add | Op::Sub, &[Some(first), None]) | (Op::Add, &[None, Some(first)]) => {
                first.is_infinite().then_some(first)
            }
            (
                Op::Add
                | Op::Sub
                | Op::Mul
                | Op::Neg
                | Op::Not
                | Op::Exp
                | Op::Relu
                | Op::Square
                | Op::Detach,
                _,
            ) => {
                let values = known.iter().map(|it| it.map(Scalar::Float));
                let values: Vec<_> = values.collect::<Option<_>>()?;
                let is_exact = |it: &f64| *it == 0.0 || it.abs() == 1.0 || it.is_infinite();
                Some(op.apply(DType::F64, &values).to_f64()).filter(is_exact)
            }
            _ => None,
        }
    }

    /// The value of a branch that is known to be taken.
    fn chosen(&mut self, branch: &Expr) -> Option<f64> {
        match branch {
            Expr::Cast(_, inner)
                if self.members.typed.dtype(branch).is_float()
                    && inner.children().len() < 2
                    && contains(inner, |it| matches!(it, Expr::Number(_))) =>
            {
                self.chosen(inner)
            }
            Expr::Number(slot) => {
                self.fills.push(*slot);
                Some(self.fill)
            }
            _ => self.value(branch),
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
        Op::Ne => truth(b < c || d < a, a != d || b != c),
        Op::Minimum => (a.min(c), b.min(d)),
        Op::Maximum => (a.max(c), b.max(d)),
        Op::And => (a.min(c), b.min(d)),
        Op::Or => (a.max(c), b.max(d)),
        Op::Not => (1 - b, 1 - a),
        _ => return None,
    };
    (i64::try_from(low).is_ok() && i64::try_from(high).is_ok()).then_some((low, high))
}

impl Mask {
    pub(super) fn involves(&self, class: Class) -> bool {
        contains(&self.condition, |it| *it == Expr::Index(class))
    }

    pub(super) fn along(mut self, cut: &[Class], classes: &Classes) -> Self {
        let describe = |class| {
            (
                class,
                (
                    cut.iter().position(|&it| it == class),
                    classes.examples[class],
                ),
            )
        };
        self.classes = self
            .condition
            .free_indices()
            .into_iter()
            .map(describe)
            .collect();
        self
    }

    pub(super) fn condition(&self) -> &Expr {
        &self.condition
    }

    /// The numbers that the condition looks at.
    pub fn numbers(&self) -> Vec<usize> {
        let mut slots = Vec::new();
        self.condition.walk(&mut |expr| {
            if let Expr::Number(slot) = expr {
                slots.push(*slot);
            }
        });
        slots
    }

    /// The numbers that must have a certain value for this to be a mask, each with that value.
    pub fn fills(&self) -> impl Iterator<Item = (usize, f64)> {
        self.fills.iter().map(|&slot| (slot, self.fill))
    }

    /// Whether the condition fails throughout a tile, given its part of each cut and the range of each index.
    pub fn rules_out(&self, tile: &[Range<usize>], ranges: &[usize], numbers: &[Scalar]) -> bool {
        let index = |class| {
            let (cut, index) = self.classes[&class];
            let part = cut.map_or(0..ranges[index], |cut: usize| tile[cut].clone());
            (part.start as i128, part.end as i128 - 1)
        };
        bounds(&self.condition, &index, numbers) == Some((0, 0))
    }
}
