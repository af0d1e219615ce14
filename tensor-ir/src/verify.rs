//! Checks that a program is well formed. Every later pass relies on it.

use crate::*;
use std::collections::BTreeSet;

type Verdict = Result<(), String>;

fn require(holds: bool, fault: &str) -> Verdict {
    if holds {
        Ok(())
    } else {
        Err(format!("malformed program: {fault}"))
    }
}

/// Checks scopes, arities and references, and that no plain write can hit an element twice.
pub fn verify(program: &Program) -> Verdict {
    let exists = program
        .tensors
        .iter()
        .map(|tensor| tensor.role != Role::Defined)
        .collect();
    let mut verifier = Verifier {
        program,
        exists,
        used: BTreeSet::new(),
        sized: BTreeSet::new(),
        scope: vec![],
    };
    for index in &program.indices {
        if let Range::Given(size) = &index.range {
            verifier.int(size)?;
        }
    }
    program
        .statements
        .iter()
        .try_for_each(|statement| verifier.statement(statement))?;
    require(
        verifier.exists.iter().all(|&exists| exists),
        "a tensor is never defined",
    )?;
    let has_range = |index: &IndexId| {
        matches!(program.indices[*index].range, Range::Given(_)) || verifier.sized.contains(index)
    };
    require(
        verifier.used.iter().all(has_range),
        "an index with no range",
    )?;
    let is_defined = |&id: &TensorId| {
        program
            .tensors
            .get(id)
            .is_some_and(|t| t.role == Role::Defined)
    };
    require(
        program.results.iter().all(is_defined),
        "a result is not a defined tensor",
    )
}

struct Verifier<'a> {
    program: &'a Program,
    exists: Vec<bool>,
    used: BTreeSet<IndexId>,
    /// The indices seen standing alone on an axis that is read.
    sized: BTreeSet<IndexId>,
    scope: Vec<IndexId>,
}

impl Verifier<'_> {
    fn statement(&mut self, statement: &Statement) -> Verdict {
        let Statement {
            target,
            mode,
            value,
        } = statement;
        let role = self
            .program
            .tensors
            .get(target.tensor)
            .map(|tensor| tensor.role);
        require(
            role.is_some_and(|role| role != Role::Input),
            "a write to an input",
        )?;

        let used = statement.indices();
        require(
            used.iter().all(|&index| index < self.program.indices.len()),
            "an unknown index",
        )?;

        self.scope = target.indices().into_iter().collect();
        self.expr(value)?;

        if *mode == Mode::Define {
            self.definition(target)?;
        } else {
            require(self.exists[target.tensor], "a write before a definition")?;
            self.access(target)?;
            let known = matches!(
                mode,
                Mode::Assign | Mode::Update(Op::Add | Op::Sub | Op::Mul | Op::Div)
            );
            require(known, "an unknown kind of update")?;
            require(
                mode.accumulates() || self.program.is_injective(target, true),
                "a write that may repeat",
            )?;
        }
        self.used.extend(used);
        Ok(())
    }

    fn definition(&mut self, target: &Access) -> Verdict {
        require(
            !std::mem::replace(&mut self.exists[target.tensor], true),
            "a tensor defined twice",
        )?;
        let mut members = 0;
        for (axis, subscript) in target.subscripts.iter().enumerate() {
            require(
                !matches!(subscript, Subscript::Sum(_)),
                "a computed subscript in a definition",
            )?;
            members += if let Subscript::Group(group, _) = subscript {
                group.len()
            } else {
                1
            };
            self.subscript(subscript, axis == 0)?;
        }
        require(
            members == self.scope.len(),
            "a repeated index in a definition",
        )
    }

    fn expr(&mut self, expr: &Expr) -> Verdict {
        let outer = self.scope.len();
        match expr {
            Expr::Literal(_) | Expr::Cast(Type::Fixed(_), _) => {}
            Expr::Number(slot) | Expr::Cast(Type::OfNumber(slot), _) => {
                self.int(&Int::Number(*slot))?
            }
            Expr::Index(index) => self.index(*index, false)?,
            Expr::Keep(..) => require(false, "a kept value")?,
            Expr::Read(access) | Expr::Pad(access, _) => self.access(access)?,
            Expr::Call(op, arguments) => {
                require(arguments.len() == op.arity(), "a wrong number of arguments")?
            }
            Expr::Reduce(_, bound, _) => {
                for index in bound {
                    require(!self.scope.contains(index), "an index bound twice")?;
                    self.scope.push(*index);
                }
            }
            Expr::Primitive(_, axes, _) => self.scope.extend(axes.iter().flatten()),
            Expr::Along(along, indices, _) => {
                let single = along.running().is_some();
                require(!single || indices.len() == 1, "a scan over several indices")?;
                require(
                    indices.iter().collect::<BTreeSet<_>>().len() == indices.len(),
                    "a repeated index",
                )?;
                indices
                    .iter()
                    .try_for_each(|&index| self.index(index, !single))?;
            }
        }
        expr.children()
            .iter()
            .try_for_each(|child| self.expr(child))?;
        self.scope.truncate(outer);
        Ok(())
    }

    fn access(&mut self, access: &Access) -> Verdict {
        require(access.tensor < self.exists.len(), "an unknown tensor")?;
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            if let Subscript::Whole(index) = subscript {
                self.sized.insert(*index);
            }
            self.subscript(subscript, axis == 0)?;
        }
        Ok(())
    }

    fn subscript(&mut self, subscript: &Subscript, may_lead: bool) -> Verdict {
        match subscript {
            Subscript::Whole(index) => self.index(*index, may_lead),
            Subscript::Group(members, size) => {
                size.iter().try_for_each(|size| self.int(size))?;
                members
                    .iter()
                    .try_for_each(|&index| self.index(index, false))
            }
            Subscript::Sum(terms) => terms.iter().try_for_each(|term| {
                self.int(&term.factor)?;
                match &term.atom {
                    Atom::One => Ok(()),
                    Atom::Index(index) => self.index(*index, false),
                    Atom::Lookup(access) => self.access(access),
                    Atom::Quotient(inner, by) | Atom::Remainder(inner, by) => {
                        self.int(by)?;
                        self.subscript(inner, false)
                    }
                }
            }),
        }
    }

    fn index(&self, index: IndexId, may_lead: bool) -> Verdict {
        require(self.scope.contains(&index), "an index out of scope")?;
        require(
            may_lead || self.program.indices[index].range != Range::Leading,
            "a misplaced `..`",
        )
    }

    fn int(&self, int: &Int) -> Verdict {
        match int {
            Int::Literal(_) => Ok(()),
            Int::Number(slot) => require(*slot < self.program.numbers, "an unknown number"),
            Int::Size(_) | Int::Axis(..) | Int::Sum(_) => {
                require(false, "a size that only the planner may name")
            }
            Int::Product(factors) => factors.iter().try_for_each(|factor| self.int(factor)),
        }
    }
}
