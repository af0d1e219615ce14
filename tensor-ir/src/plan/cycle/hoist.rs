//! Moves out of a cycle the work that needs none of its tensors, where all steps at once are quicker than each alone.

use crate::{recurrence::Cycle, *};

/// The new statements come last, so the program must be arranged again.
pub fn hoist(typed: &mut Typed, cycle: &Cycle) {
    for number in cycle.statements.clone() {
        let Statement { target, value, .. } = typed.program.statements[number].clone();
        if matches!(value, Expr::Primitive(..)) {
            continue;
        }
        let mut hoister = Hoister {
            typed,
            cycle,
            scope: target.ordered_indices(),
            reduced: vec![],
            guards: vec![],
        };
        typed.program.statements[number].value = hoister.rewritten(value);
    }
}

struct Hoister<'a> {
    typed: &'a mut Typed,
    cycle: &'a Cycle,
    scope: Vec<IndexId>,
    /// The part of the scope that the nearest reducer binds.
    reduced: Vec<IndexId>,
    /// The conditions under which the expression at hand is evaluated. `None` for one that cannot leave the cycle.
    guards: Vec<Option<Expr>>,
}

impl Hoister<'_> {
    fn rewritten(&mut self, mut expr: Expr) -> Expr {
        if self.is_worth_hoisting(&expr)
            && let Some(read) = self.hoisted(&expr)
        {
            return read;
        }
        if let Expr::Read(access) = &expr
            && let Some(read) = self.relaid(access)
        {
            return read;
        }
        let (scope, reduced) = (self.scope.len(), self.reduced.clone());
        if let Expr::Reduce(_, bound, _) = &expr {
            self.scope.extend(bound);
            self.reduced = bound.clone();
        }
        for position in 0..expr.children().len() {
            let guards = self.guards.len();
            self.guards.extend(self.guard_of(&expr, position));
            let child = std::mem::replace(&mut expr.children_mut()[position], Expr::int(0));
            expr.children_mut()[position] = self.rewritten(child);
            self.guards.truncate(guards);
        }
        self.scope.truncate(scope);
        self.reduced = reduced;
        expr
    }

    /// The condition that a node adds for one of its children, if it adds one.
    fn guard_of(&self, expr: &Expr, position: usize) -> Option<Option<Expr>> {
        match expr {
            Expr::Call(op @ (Op::Select | Op::And | Op::Or), arguments) if position > 0 => {
                let condition = Some(arguments[0].clone()).filter(|it| self.is_independent(it));
                Some(match position == 1 && *op != Op::Or {
                    true => condition,
                    false => condition.map(|condition| Op::Not.of([condition])),
                })
            }
            Expr::Pad(..) => Some(None),
            Expr::Along(..) if !self.guards.is_empty() => Some(None),
            _ => None,
        }
    }

    fn is_independent(&self, expr: &Expr) -> bool {
        let mut is_independent = true;
        expr.for_each_access(&mut |it| is_independent &= !self.cycle.axes.contains_key(&it.tensor));
        is_independent
    }

    fn is_worth_hoisting(&self, expr: &Expr) -> bool {
        let is_costly = match expr {
            Expr::Reduce(..) | Expr::Along(..) => true,
            Expr::Keep(_, inner) => matches!(**inner, Expr::Reduce(..) | Expr::Along(..)),
            Expr::Read(access) | Expr::Pad(access, _) => access
                .subscripts
                .iter()
                .any(|it| self.is_bound_for_each_step(it)),
            _ => false,
        };
        is_costly && self.is_independent(expr)
    }

    /// Whether the subscript would keep one step's launches from serving the next.
    fn is_bound_for_each_step(&self, subscript: &Subscript) -> bool {
        let is_divided =
            |term: &Term| matches!(term.atom, Atom::Quotient(..) | Atom::Remainder(..));
        let mut indices = Default::default();
        subscript.collect_indices(&mut indices);
        let is_mixed =
            subscript.members().len().max(subscript.terms().len()) > 1 && indices.len() > 1;
        indices.contains(&self.cycle.time) && (is_mixed || subscript.terms().iter().any(is_divided))
    }

    /// Whether evaluating the expression where it is not asked for could raise an error.
    fn may_fail(&self, expr: &Expr) -> bool {
        let mut may_fail = false;
        expr.walk(&mut |part| {
            may_fail |= match part {
                Expr::Read(access) => access.subscripts.iter().any(|it| !it.terms().is_empty()),
                Expr::Pad(access, _) => !access.is_affine(),
                Expr::Call(Op::Div | Op::Rem, _) => self.typed.dtype(part).is_integer(),
                Expr::Reduce(reducer, ..) => reducer.needs_elements(),
                _ => false,
            };
        });
        may_fail && self.typed.is_checked
    }

    fn hoisted(&mut self, expr: &Expr) -> Option<Expr> {
        let mut value = expr.clone();
        if self.may_fail(expr) {
            let zero = Expr::constant(0.0, self.typed.dtype(expr));
            for guard in self.guards.iter().rev() {
                value = Op::Select.of([guard.clone()?, value, zero.clone()]);
            }
        }
        let free = value.free_indices();
        let axes = self.scope.iter().copied().filter(|it| free.contains(it));
        Some(self.define(axes.collect(), value))
    }

    /// A matrix that every step multiplies by, copied so that it lies as a product's tiles read it: the summed axes
    /// first.
    fn relaid(&mut self, access: &Access) -> Option<Expr> {
        let read = Expr::Read(access.clone());
        let indices = access.ordered_indices();
        let is_reduced = |index: &IndexId| self.reduced.contains(index);
        let (summed, kept): (Vec<_>, Vec<_>) = indices.iter().copied().partition(is_reduced);
        let is_matrix = access.subscripts.iter().all(|it| it.terms().is_empty())
            && !indices.contains(&self.cycle.time)
            && !kept.is_empty();
        let lies_across = indices.last().is_some_and(is_reduced);
        (is_matrix && lies_across && self.is_independent(&read)).then(|| {
            let dtype = self.typed.dtype(&read);
            self.define([summed, kept].concat(), read.cast(dtype))
        })
    }

    fn define(&mut self, axes: Vec<IndexId>, value: Expr) -> Expr {
        let dtype = self.typed.dtype(&value);
        let target = Access::whole(self.typed.add_tensor("", Role::Defined, dtype), axes);
        self.typed.program.statements.push(Statement {
            target: target.clone(),
            mode: Mode::Define,
            value,
        });
        Expr::Read(target)
    }
}
