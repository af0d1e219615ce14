//! Gives a name to every value of the forward program that the backward one may want.

use crate::*;
use std::collections::{BTreeMap, BTreeSet};

pub struct Record {
    /// The program with each reduction in a [`Expr::Keep`], and each read of a tensor that is ever written
    /// turned to a snapshot, or kept too if it is of a part. Updates other than `+=` and `-=` have become assignments.
    pub typed: Typed,
    pub ranks: Vec<usize>,
    /// For each snapshot, the tensor that it copies.
    sources: BTreeMap<TensorId, TensorId>,
    /// For each statement, the snapshots that come before it.
    snapshots: Vec<Vec<TensorId>>,
    written: BTreeSet<TensorId>,
    original: Program,
}

impl Record {
    pub fn new(typed: &Typed) -> Self {
        let original = typed.program.clone();
        let mut ranks = vec![0; typed.dtypes.len()];
        original.statements.iter().for_each(|it| {
            it.for_each_access(&mut |access| ranks[access.tensor] = access.subscripts.len())
        });
        let snapshots = vec![vec![]; original.statements.len()];
        let writes = original
            .statements
            .iter()
            .filter(|it| it.mode != Mode::Define);
        let written = writes.map(|it| it.target.tensor).collect();
        let mut record = Self {
            typed: typed.clone(),
            ranks,
            sources: BTreeMap::new(),
            snapshots,
            written,
            original,
        };
        record.typed.program.statements = typed
            .program
            .statements
            .iter()
            .enumerate()
            .map(|(n, it)| record.statement(n, it))
            .collect();
        record
    }

    /// The tensor whose value a snapshot holds, or else the tensor itself.
    pub fn source(&self, tensor: TensorId) -> TensorId {
        self.sources.get(&tensor).copied().unwrap_or(tensor)
    }

    /// Whether the tensor is one of the program's own, and no snapshot or reduction.
    pub fn is_named(&self, tensor: TensorId) -> bool {
        tensor < self.original.tensors.len()
    }

    pub fn snapshots_before(&self, statement: usize) -> impl Iterator<Item = TensorId> {
        self.snapshots[statement].iter().copied()
    }

    fn is_written(&self, tensor: TensorId) -> bool {
        self.written.contains(&tensor)
    }

    fn add_tensor(&mut self, dtype: DType, rank: usize) -> TensorId {
        self.ranks.push(rank);
        self.typed
            .add_tensor("kept", Role::Defined, dtype.compute())
    }

    fn statement(&mut self, number: usize, statement: &Statement) -> Statement {
        let Statement {
            mut target,
            mut mode,
            mut value,
        } = statement.clone();
        if let Mode::Update(op @ (Op::Mul | Op::Div)) = mode {
            (mode, value) = (Mode::Assign, op.of([Expr::Read(target.clone()), value]));
        }
        let (written, dtype) = (target.tensor, self.typed.dtypes[target.tensor]);
        let mut snapshot = |tensor: TensorId| {
            let known = self
                .snapshots_before(number)
                .find(|&copy| self.source(copy) == tensor);
            if known.is_some() || !self.is_written(tensor) {
                return known.unwrap_or(tensor);
            }
            let copy = self.add_tensor(self.typed.dtypes[tensor], self.ranks[tensor]);
            self.sources.insert(copy, tensor);
            self.snapshots[number].push(copy);
            copy
        };
        let may_keep_parts = !matches!(value, Expr::Primitive(..));
        value.rewrite(&mut |expr| match expr {
            Expr::Read(access) if may_keep_parts && is_part(access) => {}
            Expr::Read(access) | Expr::Pad(access, _) => *access = access.retarget(&mut snapshot),
            _ => {}
        });
        target = Access {
            tensor: written,
            ..target.retarget(&mut snapshot)
        };

        // A definition already holds its whole value, unless it was rounded or is changed later.
        let holds_value =
            mode == Mode::Define && dtype == dtype.compute() && !self.is_written(written);
        // An idle cast would hide that, but on a bare read it is what asks for a copy.
        while let Expr::Cast(to, inner) = &value
            && *to == Type::Fixed(self.typed.dtype(inner))
            && !matches!(**inner, Expr::Read(_))
        {
            value = (**inner).clone();
        }
        let mut scope = target.ordered_indices();
        if holds_value && value.free_indices() == target.indices() {
            self.mark_inside(&mut value, &mut scope);
            value = Expr::Keep(target.clone(), value.into());
        } else {
            self.mark(&mut value, &mut scope);
        }
        Statement {
            target,
            mode,
            value,
        }
    }

    fn mark(&mut self, expr: &mut Expr, scope: &mut Vec<IndexId>) {
        self.mark_inside(expr, scope);
        let is_fleeting = matches!(expr, Expr::Read(access) if self.is_written(access.tensor));
        if is_fleeting || matches!(expr, Expr::Reduce(..) | Expr::Along(..)) {
            let free = expr.free_indices();
            let tensor = self.add_tensor(self.typed.dtype(expr), free.len());
            *expr = Expr::Keep(
                Access::whole(
                    tensor,
                    scope.iter().copied().filter(|index| free.contains(index)),
                ),
                expr.clone().into(),
            );
        }
    }

    fn mark_inside(&mut self, expr: &mut Expr, scope: &mut Vec<IndexId>) {
        let outer = scope.len();
        if let Expr::Reduce(_, bound, _) = expr {
            scope.extend(&*bound);
        }
        expr.children_mut()
            .iter_mut()
            .for_each(|child| self.mark(child, scope));
        scope.truncate(outer);
    }

    /// The statements that define these tensors, for a backward program. Each has at most one reduction, at the top.
    pub fn definitions(&self, tensors: &BTreeSet<TensorId>) -> Vec<Statement> {
        let statements = self.typed.program.statements.iter();
        let again = |statement: &Statement| {
            let mut again = statement.clone();
            again.value.rewrite(&mut |expr| {
                if let Expr::Keep(kept, inner) = expr {
                    *expr = match &**inner {
                        Expr::Read(access) if self.is_written(access.tensor) => {
                            Expr::Read(kept.clone())
                        }
                        inner => inner.clone(),
                    };
                }
            });
            again
        };
        statements
            .filter(|it| tensors.contains(&it.target.tensor))
            .map(again)
            .collect()
    }

    /// The program to run, which defines the `needed` snapshots and kept values and no others.
    pub fn forward(&self, needed: &BTreeSet<TensorId>) -> Typed {
        let mut forward = self.typed.clone();
        let program = &mut forward.program;
        for (number, mut statement) in std::mem::take(&mut program.statements)
            .into_iter()
            .enumerate()
        {
            for copy in self
                .snapshots_before(number)
                .filter(|copy| needed.contains(copy))
            {
                let source = self.source(copy);
                let axes: Vec<_> = (0..self.ranks[source])
                    .map(|_| program.add_index("", Range::Axis))
                    .collect();
                let [target, source] =
                    [copy, source].map(|tensor| Access::whole(tensor, axes.iter().copied()));
                program.statements.push(Statement {
                    target,
                    mode: Mode::Define,
                    value: Expr::Read(source),
                });
            }
            statement.value.rewrite(&mut |expr| {
                if let Expr::Keep(access, inner) = expr
                    && (access.tensor == statement.target.tensor
                        || !needed.contains(&access.tensor))
                {
                    *expr = (**inner).clone();
                }
            });
            statement.value.retarget(&mut |tensor| self.source(tensor));
            program.statements.push(Statement {
                target: statement.target.retarget(&mut |tensor| self.source(tensor)),
                ..statement
            });
        }
        forward
    }
}

/// Whether a read may leave out some of its tensor, and reads no element twice.
fn is_part(access: &Access) -> bool {
    let moves_once = |subscript: &Subscript| {
        subscript
            .terms()
            .iter()
            .filter(|it| it.atom != Atom::One)
            .count()
            < 2
    };
    access.is_affine()
        && access.subscripts.iter().all(moves_once)
        && access
            .subscripts
            .iter()
            .any(|it| matches!(it, Subscript::Sum(_)))
}

/// The value of a recorded expression, as the backward program finds it.
pub fn recalled(expr: &Expr) -> Expr {
    let mut expr = expr.clone();
    expr.rewrite(&mut |part| {
        if let Expr::Keep(access, _) = part {
            *part = Expr::Read(access.clone());
        }
    });
    expr
}
