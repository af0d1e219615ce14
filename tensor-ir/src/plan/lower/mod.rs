//! Breaks statements into stages.

mod checks;
mod invariants;
mod loops;
mod overflow;
mod primitive;
mod reduce;
mod rounding;
mod simplify;
mod streams;
mod walks;
mod write;

use super::{Factors, Fault, stage::*, value::*};
use crate::{sizes::SizeRules, stream::Streamed, *};
use std::collections::{BTreeSet, HashMap, HashSet};
use streams::Streams;

pub fn lower(typed: Typed, factors: Factors) -> Draft {
    lower_with(typed, Streams::default(), factors)
}

pub fn lower_streamed(mut streamed: Streamed, factors: Factors) -> Draft {
    let streams = Streams::new(stream::regions(&mut streamed), streamed.routes);
    lower_with(streamed.typed, streams, factors)
}

fn lower_with(mut typed: Typed, streams: Streams, factors: Factors) -> Draft {
    let cycles = loops::prepare(&mut typed);
    let Typed {
        mut program,
        dtypes,
        numbers,
        is_checked,
        unchecked,
        half,
    } = typed;
    let rules = SizeRules::new(&program);
    let statements = std::mem::take(&mut program.statements);
    let mutated = statements
        .iter()
        .filter(|s| s.mode != Mode::Define)
        .map(|s| s.target.tensor)
        .collect();
    let results = program.results.iter().copied().collect();
    let draft = Draft {
        program,
        dtypes,
        rules,
        values: Values::default(),
        stages: vec![],
        hoisted: HashSet::new(),
        rounding: half.filter(|_| factors == Factors::Rounded),
    };
    let mut lowering = Lowering {
        draft,
        numbers,
        is_checked,
        unchecked,
        streams,
        mutated,
        results,
        target: 0,
        scope: vec![],
        guard: None,
        rounded: HashMap::new(),
    };
    let mut next = 0;
    for (number, cycle) in cycles.iter().enumerate() {
        if cycle.statements.start >= next {
            next = lowering.through_cycle(&statements, next, &cycles[number..]);
        }
    }
    for statement in &statements[next..] {
        lowering.statement(statement);
    }
    lowering.draft.program.statements = statements;
    lowering.draft
}

struct Lowering {
    draft: Draft,
    numbers: Vec<DType>,
    is_checked: bool,
    unchecked: BTreeSet<TensorId>,
    streams: Streams,
    mutated: HashSet<TensorId>,
    results: HashSet<TensorId>,
    /// The tensor that the current statement writes.
    target: TensorId,
    scope: Vec<IndexId>,
    /// Where the current expression is evaluated at all, if not everywhere.
    guard: Option<Value>,
    /// For some tensors, their copies in the half type.
    rounded: HashMap<TensorId, TensorId>,
}

impl Lowering {
    fn call<const N: usize>(&mut self, op: Op, arguments: [Value; N]) -> Value {
        self.draft.values.call(op, arguments)
    }

    fn constant(&mut self, value: f64, dtype: DType) -> Value {
        self.draft.values.constant(Scalar::Float(value), dtype)
    }

    fn dtype(&self, value: Value) -> DType {
        self.draft.values[value].dtype
    }

    fn position(&mut self, subscript: Subscript) -> Value {
        self.draft
            .values
            .add(ValueNode::Position(subscript), DType::I64)
    }

    fn value(&mut self, expr: &Expr) -> Value {
        match expr {
            Expr::Literal(value) => self.draft.values.constant(*value, value.dtype()),
            Expr::Number(slot) => self
                .draft
                .values
                .add(ValueNode::Number(*slot), self.numbers[*slot].widest()),
            Expr::Index(index) => self.position(Subscript::Whole(*index)),
            Expr::Read(access) => {
                access.for_each_access(&mut |access| self.check_range(access));
                self.draft.load(access.clone())
            }
            Expr::Pad(access, fill) => self.padded(access, fill),
            Expr::Cast(to, inner) => {
                let to = match *to {
                    Type::Fixed(dtype) => dtype,
                    Type::OfNumber(slot) => self.numbers[slot],
                };
                let inner = self.value(inner);
                self.draft.values.cast(inner, to)
            }
            Expr::Call(op, arguments) => self.operation(*op, arguments),
            Expr::Reduce(reducer, bound, body) => self.reduce(*reducer, bound, body),
            Expr::Along(along, indices, body) => self.along(*along, indices, body),
            Expr::Primitive(..) => unreachable!("a primitive is the whole value of a definition"),
            Expr::Keep(access, inner) => {
                let value = self.value(inner);
                self.store(StageKind::Pass, access, value);
                self.draft.load(access.clone())
            }
        }
    }

    /// Lowers an expression that counts only where `condition` is `expected`.
    fn branch(&mut self, condition: Value, expected: bool, expr: &Expr) -> Value {
        let outer = self.guard;
        let taken = if expected {
            condition
        } else {
            self.call(Op::Not, [condition])
        };
        self.guard = Some(outer.map_or(taken, |outer| self.call(Op::And, [outer, taken])));
        let value = self.value(expr);
        self.guard = outer;
        value
    }

    fn operation(&mut self, op: Op, arguments: &[Expr]) -> Value {
        let first = self.value(&arguments[0]);
        let mut values = vec![first];
        for (position, argument) in arguments.iter().enumerate().skip(1) {
            values.push(match op {
                Op::Select => self.branch(first, position == 1, argument),
                Op::And | Op::Or => self.branch(first, op == Op::And, argument),
                _ => self.value(argument),
            });
        }
        let last = values[values.len() - 1];
        match op {
            Op::Detach => return first,
            Op::Div | Op::Rem => self.check_divisor(last),
            _ => {}
        }
        if let Some(simpler) = self.simplified(op, &values) {
            return simpler;
        }
        let dtype = op.result(self.dtype(last));
        self.draft.values.add(ValueNode::Call(op, values), dtype)
    }

    /// A number plus literals, as a uniform value. A position would tie the launch to one value of the number.
    fn near_a_number(&mut self, subscript: &Subscript) -> Option<Value> {
        let mut parts = Vec::new();
        for Term { factor, atom } in subscript.terms() {
            parts.push(match (factor, atom) {
                (Int::Literal(offset), Atom::One) => self.value(&Expr::int(*offset)),
                (Int::Number(slot), Atom::One) => self.value(&Expr::Number(*slot).cast(DType::I64)),
                _ => return None,
            });
        }
        parts
            .into_iter()
            .reduce(|sum, part| self.call(Op::Add, [sum, part]))
    }

    fn padded(&mut self, access: &Access, fill: &Expr) -> Value {
        let mut inside = self.constant(1.0, DType::Bool);
        for (axis, subscript) in access
            .subscripts
            .iter()
            .enumerate()
            .filter(|(_, s)| matches!(s, Subscript::Sum(_)))
        {
            subscript.for_each_lookup(&mut |lookup| self.check_range(lookup));
            self.check_overflow(subscript, false, access.tensor);
            let position = self.near_a_number(subscript);
            let position = position.unwrap_or_else(|| self.position(subscript.clone()));
            let zero = self.constant(0.0, DType::I64);
            let size = self
                .draft
                .values
                .add(ValueNode::Int(Int::Axis(access.tensor, axis)), DType::I64);
            let bounds = [
                self.call(Op::Ge, [position, zero]),
                self.call(Op::Lt, [position, size]),
            ];
            inside = bounds
                .into_iter()
                .fold(inside, |all, bound| self.call(Op::And, [all, bound]));
        }
        let fill = self.branch(inside, false, fill);
        let (dtype, load) = (self.dtype(fill), self.draft.load(access.clone()));
        let load = self.draft.values.cast(load, dtype);
        if fill == self.constant(0.0, dtype) {
            load
        } else {
            self.call(Op::Select, [inside, load, fill])
        }
    }
}
