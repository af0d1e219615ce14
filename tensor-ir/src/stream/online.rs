//! Rewrites the uses of wide values, so that a tile of a row can be used before the row's reductions are known.
//!
//! - `exp(s - z)`, where `z` waits for the row, becomes `exp(s - shift) * exp(shift - z)`. The shift is a running maximum.
//! - A factor that waits for the row, such as that last one or a softmax's divisor, leaves the sums along the row.
//! - A gather from a wide value becomes a sum of the one term at that position.

use super::{Partition, Streamed, as_shift, plain_indices, reads, shift_of, uncast};
use crate::{
    rewrite::{Rewrite, by_axis},
    *,
};
use std::collections::{BTreeSet, HashMap};

pub fn rewrite(streamed: &mut Streamed) {
    let Streamed { typed, wide, .. } = streamed;
    let mut partition = Partition::of_wide(&typed.program, wide);
    let statements = std::mem::take(&mut typed.program.statements);
    let mut rewriter = Rewriter {
        typed,
        wide,
        stream: 0,
        waits_for: HashMap::new(),
        definitions: HashMap::new(),
        factored: HashMap::new(),
        shifts: HashMap::new(),
        weights: HashMap::new(),
    };
    for statement in statements {
        let accesses = reads(&statement).into_iter().chain([&statement.target]);
        let member = (accesses.map(|it| it.tensor)).find(|it| rewriter.wide.contains(it));
        match member {
            Some(member) if statement.mode == Mode::Define => {
                rewriter.stream = partition.find(member);
                rewriter.definition(statement);
            }
            _ => rewriter.push(statement),
        }
    }
}

struct Rewriter<'a> {
    typed: &'a mut Typed,
    wide: &'a mut BTreeSet<TensorId>,
    /// That of the statement at hand, named by its first tensor.
    stream: TensorId,
    /// For a tensor that is not wide, the last stream that it is made from.
    waits_for: HashMap<TensorId, TensorId>,
    /// The statement of each wide tensor.
    definitions: HashMap<TensorId, usize>,
    /// Some wide tensors, each as another times some factors, on the indices of its own definition.
    factored: HashMap<TensorId, (Access, Factors)>,
    /// By the wide tensor and the axes that are reduced.
    shifts: HashMap<(TensorId, Vec<bool>), TensorId>,
    /// For each shift, the tensor of the exponentials after it.
    weights: HashMap<TensorId, Access>,
}

/// Each with `Mul` or `Div`.
type Factors = Vec<(Op, Expr)>;

fn scaled(value: Expr, factors: &Factors) -> Expr {
    (factors.iter()).fold(value, |value, (op, factor)| op.of([value, factor.clone()]))
}

impl Rewriter<'_> {
    fn push(&mut self, statement: Statement) {
        let tensor = statement.target.tensor;
        let stream = |read: &&Access| match self.wide.contains(&read.tensor) {
            true => Some(self.stream),
            false => self.waits_for.get(&read.tensor).copied(),
        };
        if self.wide.contains(&tensor) {
            (self.definitions).insert(tensor, self.typed.program.statements.len());
        } else if let Some(stream) = reads(&statement).iter().filter_map(stream).max() {
            self.waits_for.insert(tensor, stream);
        }
        if let Some((values, along)) = as_shift(self.typed, &statement.value)
            && let Some(key) = shift_key(values, along)
            && statement.target.ordered_indices() == kept(values, along)
        {
            self.shifts.entry(key).or_insert(tensor);
        }
        self.typed.program.statements.push(statement);
    }

    fn define(&mut self, axes: &[IndexId], value: Expr, is_wide: bool) -> Access {
        let dtype = self.typed.dtype(&value);
        let tensor = self.typed.add_tensor("partial", Role::Defined, dtype);
        self.typed.unchecked.insert(tensor);
        self.wide.extend(is_wide.then_some(tensor));
        let target = Access::whole(tensor, axes.iter().copied());
        self.push(Statement {
            target: target.clone(),
            mode: Mode::Define,
            value,
        });
        target
    }

    fn definition(&mut self, statement: Statement) {
        let Statement {
            target, mut value, ..
        } = statement;
        if as_shift(self.typed, &value).is_none() {
            value.rewrite(&mut |expr| {
                if let Some(gathered) = self.gathered(expr) {
                    *expr = gathered;
                }
            });
            value.rewrite(&mut |expr| {
                if let Some(shifted) = self.shifted(expr) {
                    *expr = shifted;
                }
            });
            value = match value {
                Expr::Reduce(reducer @ (Reducer::Sum | Reducer::Mean), bound, terms) => {
                    self.sum(&target, reducer, bound, &terms)
                }
                Expr::Reduce(..) | Expr::Along(..) => value,
                _ => self.elementwise(&target, value),
            };
        }
        self.push(Statement {
            target,
            mode: Mode::Define,
            value,
        });
    }

    /// Whether the value is known only once some tiles of this stream have all been seen.
    fn waits(&self, expr: &Expr) -> bool {
        let (mut waits, mut is_wide) = (false, false);
        expr.for_each_access(&mut |access| {
            waits |= self.waits_for.get(&access.tensor) == Some(&self.stream);
            is_wide |= self.wide.contains(&access.tensor);
        });
        waits && !is_wide
    }

    /// A read of fewer elements than a wide tensor has, as one that tiles can serve.
    fn gathered(&mut self, expr: &Expr) -> Option<Expr> {
        let Expr::Read(read) = expr else { return None };
        let definition = self.definitions.get(&read.tensor)?;
        let indices = read.ordered_indices();
        if indices.len() >= read.subscripts.len() {
            return None;
        }
        let Statement { target, value, .. } = self.typed.program.statements[*definition].clone();
        // Picking before an offset is subtracted keeps that out of the tiles, as in a log-softmax.
        if let (Expr::Call(Op::Add | Op::Sub, _), Some(axes)) = (&value, plain_indices(&target))
            && self.waits(&value.children()[1])
            && let Some(mut moved) = moved(&value, &axes, &read.subscripts)
        {
            moved.rewrite(&mut |part| {
                if let Some(gathered) = self.gathered(part) {
                    *part = gathered;
                }
            });
            return Some(moved);
        }

        let (mut whole, mut bound, mut tests) = (read.clone(), vec![], vec![]);
        let mut seen = BTreeSet::new();
        for subscript in &mut whole.subscripts {
            if !matches!(subscript, Subscript::Whole(index) if seen.insert(*index)) {
                let wanted = position(subscript)?;
                let index = self.typed.program.add_index("", Range::Axis);
                tests.push(Op::Eq.of([Expr::Index(index), wanted]));
                bound.push(index);
                *subscript = Subscript::Whole(index);
            }
        }
        let is_there = tests.into_iter().reduce(|all, it| Op::And.of([all, it]))?;
        let dtype = self.typed.dtype(expr);
        let term = Op::Select.of([is_there, Expr::Read(whole), Expr::constant(0.0, dtype)]);
        let reducer = match dtype {
            DType::Bool => Reducer::Any,
            _ => Reducer::Sum,
        };
        let sum = term.over(reducer, &bound);
        Some(Expr::Read(self.define(&indices, sum, false)))
    }

    /// `exp(s - z)` relative to the shift of `s`, if `z` waits.
    fn shifted(&mut self, expr: &Expr) -> Option<Expr> {
        let Expr::Call(Op::Exp, exponent) = expr else {
            return None;
        };
        let Expr::Call(Op::Sub, both) = uncast(self.typed, &exponent[0]) else {
            return None;
        };
        let (Expr::Read(scores), offset) = (uncast(self.typed, &both[0]), &both[1]) else {
            return None;
        };
        let (axes, free) = (plain_indices(scores)?, offset.free_indices());
        let (rows, along): (Vec<_>, Vec<_>) = axes.iter().partition(|it| free.contains(it));
        let suits = self.wide.contains(&scores.tensor) && self.waits(offset);
        if !suits || along.is_empty() || rows.len() < free.len() {
            return None;
        }
        let shift = match self.shifts.get(&shift_key(scores, &along)?) {
            Some(&tensor) => Access::whole(tensor, rows.iter().copied()),
            None => {
                let value = shift_of(scores, &along, self.typed.dtype(expr));
                self.define(&rows, value, false)
            }
        };
        let weights = match self.weights.get(&shift.tensor) {
            Some(known) => Access::whole(known.tensor, axes),
            None => {
                let exponent = Expr::Read(scores.clone()) - Expr::Read(shift.clone());
                let weights = self.define(&axes, Op::Exp.of([exponent]), true);
                self.weights.insert(shift.tensor, weights.clone());
                weights
            }
        };
        let (weights, shift) = (Expr::Read(weights), Expr::Read(shift));
        if *uncast(self.typed, offset) == shift {
            return Some(weights);
        }
        let correction = self.define(&rows, Op::Exp.of([shift - offset.clone()]), false);
        Some(weights * Expr::Read(correction))
    }

    /// Takes out of a product the factors that wait and that `may_leave`.
    fn split(&self, product: &Expr, may_leave: &dyn Fn(&Expr) -> bool, out: &mut Factors) -> Expr {
        let leaves = |factor: &Expr| self.waits(factor) && may_leave(factor);
        match uncast(self.typed, product) {
            _ if !self.typed.dtype(product).is_float() => product.clone(),
            Expr::Call(op @ (Op::Mul | Op::Div), both) if leaves(&both[1]) => {
                out.push((*op, both[1].clone()));
                self.split(&both[0], may_leave, out)
            }
            Expr::Call(Op::Mul, both) if leaves(&both[0]) => {
                out.push((Op::Mul, both[0].clone()));
                self.split(&both[1], may_leave, out)
            }
            Expr::Call(Op::Mul, both) => {
                self.split(&both[0], may_leave, out) * self.split(&both[1], may_leave, out)
            }
            Expr::Call(Op::Div, both) => self.split(&both[0], may_leave, out) / both[1].clone(),
            // As in dropout.
            Expr::Call(Op::Select, parts) if parts[2].is_zero() => {
                let kept = self.split(&parts[1], may_leave, out);
                Op::Select.of([parts[0].clone(), kept, parts[2].clone()])
            }
            Expr::Read(read)
                if let Some((core, factors)) = self.factors_at(read)
                    && factors.iter().all(|(_, factor)| may_leave(factor)) =>
            {
                out.extend(factors);
                Expr::Read(core)
            }
            _ => product.clone(),
        }
    }

    /// What a read of a factored tensor is the product of.
    fn factors_at(&self, read: &Access) -> Option<(Access, Factors)> {
        let (core, factors) = self.factored.get(&read.tensor)?;
        let definition = &self.typed.program.statements[self.definitions[&read.tensor]];
        let mut renaming = by_axis(&definition.target, read)?;
        let factors = (factors.iter()).map(|(op, factor)| (*op, renaming.expr(factor)));
        let factors = factors.collect();
        Some((renaming.access(core), factors))
    }

    fn elementwise(&mut self, target: &Access, value: Expr) -> Expr {
        let Some(axes) = plain_indices(target).filter(|_| self.wide.contains(&target.tensor))
        else {
            return value;
        };
        let mut factors = Factors::new();
        let is_narrower = |factor: &Expr| factor.free_indices().len() < axes.len();
        let core = match self.split(&value, &is_narrower, &mut factors) {
            Expr::Read(read) if plain_indices(&read).is_some() => read,
            _ if factors.is_empty() => return value,
            core => self.define(&axes, core, true),
        };
        let value = scaled(Expr::Read(core.clone()), &factors);
        self.factored.insert(target.tensor, (core, factors));
        value
    }

    fn sum(
        &mut self,
        target: &Access,
        reducer: Reducer,
        bound: Vec<IndexId>,
        terms: &Expr,
    ) -> Expr {
        let mut factors = Factors::new();
        let is_constant =
            |factor: &Expr| bound.iter().all(|it| !factor.free_indices().contains(it));
        let terms = self.split(terms, &is_constant, &mut factors);
        let is_wide = self.wide.contains(&target.tensor);
        let mut sum = Expr::Reduce(reducer, bound.clone(), terms.clone().into());

        // Sums of rows can go to different threads, and a long sum is more exact in two steps.
        let mut widest = Vec::new();
        terms.for_each_access(&mut |access| {
            if self.wide.contains(&access.tensor) && access.subscripts.len() > widest.len() {
                widest = access.ordered_indices();
            }
        });
        if let [rows @ .., _] = &widest[..]
            && !rows.is_empty()
            && target.subscripts.is_empty()
            && widest.iter().all(|it| bound.contains(it))
        {
            let inner: Vec<_> = (bound.iter().copied().filter(|it| !rows.contains(it))).collect();
            let partial = self.define(rows, terms.over(reducer, &inner), false);
            sum = Expr::Read(partial).over(reducer, rows);
        }
        if factors.is_empty() {
            return sum;
        }
        let free = sum.free_indices();
        let mut axes = target.ordered_indices();
        axes.retain(|it| free.contains(it));
        scaled(Expr::Read(self.define(&axes, sum, is_wide)), &factors)
    }
}

fn shift_key(values: &Access, along: &[IndexId]) -> Option<(TensorId, Vec<bool>)> {
    let is_reduced = plain_indices(values)?
        .into_iter()
        .map(|it| along.contains(&it));
    Some((values.tensor, is_reduced.collect()))
}

fn kept(values: &Access, along: &[IndexId]) -> Vec<IndexId> {
    let mut indices = values.ordered_indices();
    indices.retain(|it| !along.contains(it));
    indices
}

/// A subscript as a value, unless it divides.
fn position(subscript: &Subscript) -> Option<Expr> {
    let term = |Term { factor, atom }: Term| {
        let atom = match atom {
            Atom::One => Expr::int(1),
            Atom::Index(index) => Expr::Index(index),
            Atom::Lookup(access) => Expr::Read(access).cast(DType::I64),
            Atom::Quotient(..) | Atom::Remainder(..) => return None,
        };
        match factor {
            Int::Literal(1) => Some(atom),
            Int::Literal(factor) => Some(atom * Expr::int(factor)),
            Int::Number(slot) => Some(atom * Expr::Number(slot).cast(DType::I64)),
            _ => None,
        }
    };
    let terms = subscript.as_terms(&Int::Size).into_iter().map(term);
    let terms: Vec<_> = terms.collect::<Option<_>>()?;
    Some((terms.into_iter().reduce(|sum, it| sum + it)).unwrap_or(Expr::int(0)))
}

/// An elementwise value on `axes` at other subscripts, if it uses its indices in plain reads alone.
fn moved(value: &Expr, axes: &[IndexId], subscripts: &[Subscript]) -> Option<Expr> {
    let (mut value, mut is_plain) = (value.clone(), true);
    value.rewrite(&mut |expr| match expr {
        Expr::Read(read) if let Some(indices) = plain_indices(read) => {
            let axis = |index| axes.iter().position(|&it| it == index);
            let moved = indices.into_iter().filter_map(axis);
            read.subscripts = moved.map(|axis| subscripts[axis].clone()).collect();
        }
        Expr::Call(..) | Expr::Cast(..) | Expr::Literal(_) | Expr::Number(_) => {}
        _ => is_plain = false,
    });
    is_plain.then_some(value)
}
