//! Numbers and literals that meet elements of a narrower type.
//!
//! `+`, `-` and `*` give the same bits whether a number wraps before or after. Divisions, powers and bounds do not, so
//! they see the number as it is, and a [`Limit`] refuses those that leave no result of the element type.

use super::Elaborator;
use crate::{limit::range_of, *};

/// Whether the top of an integer expression gives the same result if its arguments wrap first.
pub fn commutes_with_wrapping(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Call(
            Op::Add
                | Op::Sub
                | Op::Mul
                | Op::Neg
                | Op::Select
                | Op::BitAnd
                | Op::BitOr
                | Op::BitXor,
            _
        ) | Expr::Reduce(Reducer::Sum | Reducer::Prod, ..)
            | Expr::Along(Along::CumSum | Along::CumProd, ..)
    )
}

/// Whether the value is known before any loop starts.
fn is_uniform(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Literal(_) | Expr::Number(_) | Expr::Call(..) | Expr::Cast(..)
    ) && expr.children().iter().all(is_uniform)
}

/// The values known in advance that an expression chooses from.
fn candidates(expr: &Expr) -> Vec<Expr> {
    match expr {
        _ if is_uniform(expr) => vec![expr.clone()],
        Expr::Call(Op::Select, arguments) => arguments[1..].iter().flat_map(candidates).collect(),
        _ => vec![],
    }
}

impl Elaborator {
    /// Whether this is made of numbers, and may lie outside an integer type.
    pub(super) fn may_not_fit(&self, expr: &Expr, dtype: DType) -> bool {
        range_of(dtype).is_some_and(|range| match expr {
            Expr::Literal(value) => !range.contains(&value.to_i64()),
            _ => {
                !self.kind(expr).is_strong()
                    && (self.kind(expr).dtype, dtype) != (DType::U64, DType::U64)
            }
        })
    }

    /// The elaborated operation, if converting its numbers to `dtype` first could change its result.
    pub(super) fn without_wrapping(
        &self,
        op: Op,
        arguments: &[Expr],
        dtype: DType,
    ) -> Option<Expr> {
        let range = range_of(dtype)?;
        if !arguments
            .iter()
            .any(|argument| self.may_not_fit(argument, dtype))
        {
            return None;
        }
        let wide = |argument: &Expr| self.convert(argument, DType::I64);
        let saturated = |argument: &Expr| match self.may_not_fit(argument, dtype) {
            true => Op::Clamp
                .of([
                    wide(argument),
                    Expr::int(*range.start()),
                    Expr::int(*range.end()),
                ])
                .cast(dtype),
            false => self.convert(argument, dtype),
        };
        match op {
            Op::Div | Op::Rem | Op::Pow | Op::Shl | Op::Shr if dtype == DType::U64 => {
                self.with_signed_right(op, arguments)
            }
            Op::Div | Op::Rem | Op::Pow | Op::Shl | Op::Shr => {
                Some(Expr::Call(op, arguments.iter().map(wide).collect()).cast(dtype))
            }
            Op::Minimum | Op::Maximum | Op::Clamp => {
                Some(Expr::Call(op, arguments.iter().map(saturated).collect()))
            }
            _ => None,
        }
    }

    /// No signed type holds every `u64`, so a negative number on the right is dealt with first.
    fn with_signed_right(&self, op: Op, arguments: &[Expr]) -> Option<Expr> {
        self.may_not_fit(&arguments[1], DType::U64).then_some(())?;
        let left = self.convert(&arguments[0], DType::U64);
        let right = self.convert(&arguments[1], DType::I64);
        match op {
            Op::Rem => Some(op.of([left, Op::Abs.of([right]).cast(DType::U64)])),
            Op::Pow => Some(
                Op::Select.of([
                    Op::Lt.of([right.clone(), Expr::int(0)]),
                    Op::Eq
                        .of([left.clone(), Expr::int(1).cast(DType::U64)])
                        .cast(DType::U64),
                    op.of([left, right.cast(DType::U64)]),
                ]),
            ),
            _ => None,
        }
    }

    /// A comparison of integers, of which some are `u64`s. A negative one is below all of those.
    fn unsigned_comparison(&self, op: Op, arguments: &[Expr]) -> Expr {
        let unsigned = arguments.iter().map(|it| self.convert(it, DType::U64));
        let plain = Expr::Call(op, unsigned.collect());
        let Some(side) = arguments
            .iter()
            .position(|it| self.kind(it).dtype != DType::U64)
        else {
            return plain;
        };
        let is_negative = Op::Lt.of([self.convert(&arguments[side], DType::I64), Expr::int(0)]);
        let ordered = [0, 1].map(|other| Scalar::Int((other != side).into()));
        Op::Select.of([
            is_negative,
            Expr::Literal(op.apply(DType::I64, &ordered)),
            plain,
        ])
    }

    /// What [`Self::without_wrapping`] requires of the numbers anywhere in an expression.
    pub(super) fn limits(&self, expr: &Expr) -> Vec<Limit> {
        let mut limits = self.own_limits(expr);
        for (position, child) in expr.children().iter().enumerate() {
            let taken_if = match (expr, position) {
                (Expr::Call(Op::Select | Op::And, _), 1) => Some(true),
                (Expr::Call(Op::Select, _), 2) | (Expr::Call(Op::Or, _), 1) => Some(false),
                _ => None,
            };
            let condition = &expr.children()[0];
            for mut limit in self.limits(child) {
                if let Some(taken_if) = taken_if.filter(|_| is_uniform(condition)) {
                    limit.only_if(self.convert(condition, DType::Bool), taken_if);
                }
                limits.push(limit);
            }
        }
        limits
    }

    fn own_limits(&self, expr: &Expr) -> Vec<Limit> {
        let Expr::Call(op @ (Op::Div | Op::Rem | Op::Minimum | Op::Maximum | Op::Clamp), arguments) =
            expr
        else {
            return vec![];
        };
        let kind = self.kind(expr);
        let numbers = |position: usize| match kind.is_strong()
            && self.may_not_fit(&arguments[position], kind.dtype)
        {
            true => candidates(&self.convert(&arguments[position], DType::I64)),
            false => vec![],
        };
        // Zero fits every type, so it stands for a number on the harmless side.
        let if_negative = |numbers: Vec<Expr>| {
            numbers
                .into_iter()
                .map(|it| Op::Minimum.of([it, Expr::int(0)]))
        };
        let if_positive = |numbers: Vec<Expr>| {
            numbers
                .into_iter()
                .map(|it| Op::Maximum.of([it, Expr::int(0)]))
        };
        let if_unsigned = |numbers: Vec<Expr>| {
            if kind.dtype.family() == Family::Unsigned {
                numbers
            } else {
                vec![]
            }
        };
        let values: Vec<_> = match op {
            Op::Div => if_negative(if_unsigned(numbers(1)))
                .chain(numbers(0))
                .collect(),
            Op::Rem => if_negative(if_unsigned(numbers(0))).collect(),
            Op::Minimum => if_negative([numbers(0), numbers(1)].concat()).collect(),
            Op::Maximum => if_positive([numbers(0), numbers(1)].concat()).collect(),
            _ => {
                let highs = numbers(2);
                let lows = [numbers(0), numbers(1)].concat();
                let capped = |low: &Expr| {
                    Vec::from_iter(
                        highs
                            .iter()
                            .map(|high| Op::Minimum.of([low.clone(), high.clone()])),
                    )
                };
                if_positive(lows.iter().flat_map(capped).collect())
                    .chain(if_negative(highs.clone()))
                    .collect()
            }
        };
        values
            .into_iter()
            .map(|value| Limit {
                op: *op,
                dtype: kind.dtype,
                value,
            })
            .collect()
    }

    /// Integers meet numbers as `i64`, so that `bytes[i] < 300` means what it says. Elements of a half type meet them
    /// rounded to that type, so that one which was made from 0.1 equals 0.1.
    pub(super) fn comparison(&self, op: Op, arguments: &[Expr]) -> Expr {
        let common = self.common(arguments).numeric();
        let is_strong = |argument: &Expr| self.kind(argument).is_strong();
        if common.dtype.is_integer() && arguments.iter().any(|it| self.kind(it).dtype == DType::U64)
        {
            return self.unsigned_comparison(op, arguments);
        }
        let is_as_common = arguments.iter().all(is_strong) || !common.dtype.is_integer();
        let dtype = if is_as_common {
            common.unconstrained()
        } else {
            DType::I64
        };
        let is_half = common.is_strong() && common.dtype != common.dtype.compute();
        let rounds_numbers = is_half && arguments.iter().any(|argument| self.is_rounded(argument));
        let elaborated = |argument: &Expr| match self.convert(argument, dtype) {
            number if rounds_numbers && !is_strong(argument) => number.cast(common.dtype),
            other => other,
        };
        Expr::Call(op, arguments.iter().map(elaborated).collect())
    }

    /// Whether the value is certain to be one that its element type holds.
    fn is_rounded(&self, expr: &Expr) -> bool {
        use Op::*;
        let are_rounded = |parts: &[Expr]| {
            parts
                .iter()
                .all(|part| self.is_rounded(part) || is_small_integer(part))
        };
        let keeps_digits = match expr {
            Expr::Read(access) => !self.unrounded.contains(&access.tensor),
            Expr::Pad(access, _) => {
                !self.unrounded.contains(&access.tensor) && are_rounded(expr.children())
            }
            Expr::Cast(..) => true,
            Expr::Call(Select, arguments) => are_rounded(&arguments[1..]),
            Expr::Call(
                Neg | Abs | Relu | Detach | Floor | Ceil | Round | Trunc | Minimum | Maximum
                | Clamp,
                _,
            )
            | Expr::Reduce(Reducer::Max | Reducer::Min, ..)
            | Expr::Along(Along::CumMax | Along::CumMin, ..) => are_rounded(expr.children()),
            _ => false,
        };
        keeps_digits && self.kind(expr).is_strong()
    }

    /// A definition that is no result stays in its compute type.
    pub(super) fn note_rounding(
        &mut self,
        Statement {
            target,
            mode,
            value,
        }: &Statement,
    ) {
        let program = &self.typed.program;
        let is_stored = program.tensors[target.tensor].role != Role::Defined
            || program.results.contains(&target.tensor);
        if !is_stored && (matches!(mode, Mode::Update(_)) || !self.is_rounded(value)) {
            self.unrounded.insert(target.tensor);
        }
    }
}

/// Whether this is a literal that every float type holds.
fn is_small_integer(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(value) if value.to_f64().fract() == 0.0 && value.to_f64().abs() <= 256.0)
}
