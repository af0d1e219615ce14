//! Breaks statements into pieces with one reduction each, at the top.

use super::{Streamed, as_shift, contains, plain_indices, reads, shift_of, uncast};
use crate::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub struct Flat {
    /// The program as it was, with the tensors of the pieces added.
    pub typed: Typed,
    /// For each of its statements. One that streams must leave alone has none.
    pub pieces: Vec<Vec<Statement>>,
    /// The tensors that are written after their definition, or that belong to the caller and are written.
    pub mutated: BTreeSet<TensorId>,
    guards: BTreeMap<TensorId, Expr>,
}

impl Flat {
    pub fn new(typed: &Typed) -> Self {
        let mut typed = typed.clone();
        recurrence::arrange(&mut typed.program);
        let cycles = recurrence::cycles(&typed.program).expect("elaboration has checked them");
        let is_opaque = |statement: &Statement| {
            matches!(statement.value, Expr::Primitive(..))
                || (cycles.iter()).any(|cycle| statement.indices().contains(&cycle.time))
        };
        define_updates(&mut typed, is_opaque);
        let statements = typed.program.statements.clone();
        let writes = statements.iter().filter(|it| it.mode != Mode::Define);
        let mut splitter = Splitter {
            mutated: writes.map(|it| it.target.tensor).collect(),
            typed,
            pieces: vec![],
            guards: BTreeMap::new(),
            name: String::new(),
            scope: vec![],
            guard: None,
        };
        let pieces = |statement: &Statement| match is_opaque(statement) {
            true => vec![],
            false => splitter.statement(statement),
        };
        Self {
            pieces: statements.iter().map(pieces).collect(),
            typed: splitter.typed,
            mutated: splitter.mutated,
            guards: splitter.guards,
        }
    }

    /// The program with the pieces of just those statements that have to do with a wide value.
    ///
    /// A piece has lost the `if` around it, so it checks nothing. The statement stays for that, and writes a shadow of its
    /// tensor, which the planner never computes unless a check needs it.
    pub fn only_around(&self, wide: &BTreeSet<TensorId>) -> Streamed {
        let mut typed = self.typed.clone();
        let touches = |piece: &Statement| {
            wide.contains(&piece.target.tensor)
                || reads(piece).iter().any(|it| wide.contains(&it.tensor))
        };
        let originals = std::mem::take(&mut typed.program.statements);
        let all = || originals.iter().zip(&self.pieces);
        let needs_shadows = typed.is_checked
            && all().any(|(original, pieces)| {
                pieces.iter().any(touches) && may_fail(&self.typed, original)
            });
        let mut shadows = HashMap::new();
        for (original, pieces) in all() {
            if !pieces.iter().any(touches) {
                typed.program.statements.push(original.clone());
                continue;
            }
            if needs_shadows {
                let shadow = shadow(&mut typed, original, &shadows);
                if wide.contains(&original.target.tensor) {
                    shadows.insert(original.target.tensor, shadow.target.tensor);
                }
                typed.program.statements.push(shadow);
            }
            let definitions = pieces.iter().filter(|it| it.mode == Mode::Define);
            (typed.unchecked).extend(definitions.map(|it| it.target.tensor));
            typed.program.statements.extend_from_slice(pieces);
        }
        let mut guards = self.guards.clone();
        guards.retain(|tensor, _| typed.unchecked.contains(tensor));
        Streamed {
            typed,
            wide: wide.clone(),
            guards,
            routes: vec![],
        }
    }
}

fn may_fail(typed: &Typed, statement: &Statement) -> bool {
    let mut has_computed_position = false;
    statement.for_each_access(&mut |access| {
        has_computed_position |=
            (access.subscripts.iter()).any(|it| matches!(it, Subscript::Sum(_)))
    });
    let divides = |expr: &Expr| {
        matches!(expr, Expr::Call(Op::Div | Op::Rem, _)) && typed.dtype(expr).is_integer()
    };
    !typed.unchecked.contains(&statement.target.tensor)
        && (has_computed_position || contains(&statement.value, divides))
}

/// A definition that fails wherever the statement does.
fn shadow(
    typed: &mut Typed,
    statement: &Statement,
    shadows: &HashMap<TensorId, TensorId>,
) -> Statement {
    let Statement { target, mode, .. } = statement;
    let name = typed.program.tensors[target.tensor].name.clone();
    let tensor = typed.add_tensor(&name, Role::Defined, typed.dtypes[target.tensor]);
    if typed.unchecked.contains(&target.tensor) {
        typed.unchecked.insert(tensor);
    }
    let mut value = statement.value.clone();
    value.rewrite(&mut |expr| {
        if let Expr::Keep(_, inner) = expr {
            *expr = (**inner).clone();
        }
    });
    let target = match mode {
        Mode::Define => Access {
            tensor,
            ..target.clone()
        },
        _ => {
            let old = Expr::Read(target.clone());
            let is_same = Op::Eq.of([old, value].map(|it| it.cast(DType::F64)));
            value = is_same.cast(typed.dtypes[tensor].compute());
            Access::whole(tensor, target.ordered_indices())
        }
    };
    value.retarget(&mut |tensor| shadows.get(&tensor).copied().unwrap_or(tensor));
    Statement {
        target,
        mode: Mode::Define,
        value,
    }
}

/// Where all additions to a hidden tensor cover it, as those to most gradients do, each defines a new tensor instead.
fn define_updates(typed: &mut Typed, is_opaque: impl Fn(&Statement) -> bool) {
    let program = &typed.program;
    let mut must_stay: BTreeSet<_> = program.operands().collect();
    must_stay.extend(&program.results);
    for it in &program.statements {
        let covers = it.mode.accumulates() && plain_indices(&it.target).is_some();
        if is_opaque(it) || !(covers || it.mode == Mode::Define) {
            must_stay.insert(it.target.tensor);
        }
    }
    let mut latest = HashMap::new();
    let mut statements = std::mem::take(&mut typed.program.statements);
    for statement in &mut statements {
        let Statement {
            target,
            mode,
            value,
        } = statement;
        let tensor = target.tensor;
        let mut current = |tensor| latest.get(&tensor).copied().unwrap_or(tensor);
        value.retarget(&mut current);
        *target = target.retarget(&mut current);
        if let Mode::Update(op) = *mode
            && !must_stay.contains(&tensor)
        {
            *value = op.of([Expr::Read(target.clone()), value.clone()]);
            let name = typed.program.tensors[tensor].name.clone();
            target.tensor = typed.add_tensor(&name, Role::Defined, typed.dtypes[tensor]);
            *mode = Mode::Define;
            latest.insert(tensor, target.tensor);
        }
    }
    typed.program.statements = statements;
}

/// Whether the expression chooses by a condition on indices.
pub fn is_masked(expr: &Expr) -> bool {
    contains(expr, |part| {
        matches!(part, Expr::Call(Op::Select, arguments)
            if contains(&arguments[0], |it| matches!(it, Expr::Index(_))))
    })
}

struct Splitter {
    typed: Typed,
    mutated: BTreeSet<TensorId>,
    pieces: Vec<Statement>,
    guards: BTreeMap<TensorId, Expr>,
    /// That of the statement's tensor.
    name: String,
    scope: Vec<IndexId>,
    /// Where the expression at hand is evaluated, if not everywhere.
    guard: Option<Expr>,
}

impl Splitter {
    fn statement(&mut self, statement: &Statement) -> Vec<Statement> {
        let Statement { target, mode, .. } = statement;
        self.scope = target.ordered_indices();
        self.name
            .clone_from(&self.typed.program.tensors[target.tensor].name);
        let dtype = self.typed.dtypes[target.tensor];
        let value = uncast(&self.typed, &statement.value);
        // Tiles add up in the tensor of a reduction, so it must be plain and of the compute type.
        let holds_a_reduction = *mode == Mode::Define
            && dtype == self.typed.dtype(value)
            && plain_indices(target).is_some()
            && value.free_indices() == target.indices();
        let mut value = match value {
            _ if as_shift(&self.typed, value).is_some() => value.clone(),
            Expr::Reduce(reducer, bound, body)
                if holds_a_reduction && *reducer != Reducer::LogSumExp =>
            {
                self.reduction(*reducer, bound, body)
            }
            _ => self.elementwise(&statement.value),
        };
        if *mode != Mode::Define && !value.children().is_empty() {
            value = Expr::Read(self.define(value));
        }
        self.pieces.push(Statement {
            value,
            ..statement.clone()
        });
        std::mem::take(&mut self.pieces)
    }

    /// Adds a piece over the indices of `value`.
    fn define(&mut self, value: Expr) -> Access {
        let free = value.free_indices();
        self.define_over(&free, value)
    }

    fn define_over(&mut self, indices: &BTreeSet<IndexId>, value: Expr) -> Access {
        let dtype = self.typed.dtype(&value);
        let tensor = self.typed.add_tensor(&self.name, Role::Defined, dtype);
        let axes = self.scope.iter().copied().filter(|it| indices.contains(it));
        let target = Access::whole(tensor, axes);
        self.push(target.clone(), value);
        target
    }

    fn push(&mut self, target: Access, value: Expr) {
        let is_lasting = |guard: &Expr| {
            let mut is_lasting = guard.free_indices().is_subset(&target.indices());
            guard.for_each_access(&mut |it| is_lasting &= !self.mutated.contains(&it.tensor));
            is_lasting
        };
        if let Some(guard) = self.guard.clone().filter(is_lasting) {
            self.guards.insert(target.tensor, guard);
        }
        self.pieces.push(Statement {
            target,
            mode: Mode::Define,
            value,
        });
    }

    fn reduction(&mut self, reducer: Reducer, bound: &[IndexId], body: &Expr) -> Expr {
        let outer = self.scope.len();
        self.scope.extend(bound);
        let mut terms = self.elementwise(body);
        if reducer == Reducer::Sum || reducer == Reducer::Mean {
            let indices = terms.free_indices().len();
            self.define_factors(&mut terms, indices);
        }
        // As a tensor of their own the terms can be wide, and tiles of them can then be skipped.
        if is_masked(&terms) {
            terms = Expr::Read(self.define(terms));
        }
        self.scope.truncate(outer);
        Expr::Reduce(reducer, bound.to_vec(), terms.into())
    }

    /// A product stores its factors, so one that is larger than its reads gets a piece too.
    fn define_factors(&mut self, product: &mut Expr, indices: usize) {
        let own = product.free_indices();
        let mut is_covered = own.len() < 2;
        product.for_each_access(&mut |it| is_covered |= own.is_subset(&it.indices()));
        match product {
            Expr::Call(Op::Mul | Op::Neg, factors) => factors
                .iter_mut()
                .for_each(|it| self.define_factors(it, indices)),
            Expr::Call(Op::Div, both) if own.len() == indices => {
                self.define_factors(&mut both[0], indices)
            }
            _ if is_covered || own.len() == indices => {}
            _ => *product = Expr::Read(self.define(product.clone())),
        }
    }

    /// The expression with a read in place of each reduction.
    fn elementwise(&mut self, expr: &Expr) -> Expr {
        match expr {
            Expr::Reduce(Reducer::LogSumExp, bound, body) => self.log_sum_exp(bound, body),
            Expr::Reduce(reducer, bound, body) => {
                let value = self.reduction(*reducer, bound, body);
                Expr::Read(self.define(value))
            }
            Expr::Along(along, indices, body) => {
                // All positions along the indices count as soon as one does.
                let guard = self.guard.take();
                let value = self.along(*along, indices, body);
                self.guard = guard;
                value
            }
            Expr::Keep(kept, inner) => {
                let value = self.elementwise(inner);
                self.push(kept.clone(), value);
                Expr::Read(kept.clone())
            }
            Expr::Call(Op::Select, arguments) => {
                let condition = self.elementwise(&arguments[0]);
                let yes = self.guarded(condition.clone(), &arguments[1]);
                let no = self.guarded(Op::Not.of([condition.clone()]), &arguments[2]);
                Op::Select.of([condition, yes, no])
            }
            _ => {
                let mut expr = expr.clone();
                for child in expr.children_mut() {
                    *child = self.elementwise(child);
                }
                expr
            }
        }
    }

    fn guarded(&mut self, condition: Expr, expr: &Expr) -> Expr {
        let outer = self.guard.clone();
        self.guard = Some(match outer.clone() {
            Some(outer) => Op::And.of([outer, condition]),
            None => condition,
        });
        let value = self.elementwise(expr);
        self.guard = outer;
        value
    }

    fn along(&mut self, along: Along, indices: &[IndexId], body: &Expr) -> Expr {
        if along.running().is_some() {
            let terms = self.elementwise(body);
            return Expr::Read(self.define(Expr::Along(along, indices.to_vec(), terms.into())));
        }
        let [scores, shift, weights, total] = self.exponentials(indices, body);
        match along {
            Along::LogSoftmax => scores - shift - Op::Ln.of([total]),
            _ => weights / total,
        }
    }

    fn log_sum_exp(&mut self, bound: &[IndexId], body: &Expr) -> Expr {
        let outer = self.scope.len();
        self.scope.extend(bound);
        let [_, shift, _, total] = self.exponentials(bound, body);
        self.scope.truncate(outer);
        // The condition keeps the gradient from a row that has nothing but minus infinity.
        let dtype = self.typed.dtype(&total);
        Op::Select.of([
            Op::Eq.of([total.clone(), Expr::constant(0.0, dtype)]),
            Expr::constant(f64::NEG_INFINITY, dtype),
            shift + Op::Ln.of([total]),
        ])
    }

    /// Reads of some scores, their shift, their exponentials after it, and the sum of those.
    fn exponentials(&mut self, along: &[IndexId], scores: &Expr) -> [Expr; 4] {
        let scores = self.elementwise(scores);
        let mut indices = scores.free_indices();
        indices.extend(along);
        let dtype = self.typed.dtype(&scores);
        let scores = match uncast(&self.typed, &scores) {
            Expr::Read(read) if plain_indices(read).is_some() && read.indices() == indices => {
                read.clone()
            }
            _ => self.define_over(&indices, scores),
        };
        let shift = Expr::Read(self.define(shift_of(&scores, along, dtype)));
        let scores = Expr::Read(scores);
        let weights = Expr::Read(self.define(Op::Exp.of([scores.clone() - shift.clone()])));
        let total = Expr::Read(self.define(weights.clone().over(Reducer::Sum, along)));
        [scores, shift, weights, total]
    }
}
