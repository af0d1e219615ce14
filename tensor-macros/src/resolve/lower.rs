//! One statement as IR, with the rules about its left side and its scopes.

use super::{Located, Number, Reach, Resolver, Use, share};
use crate::{ast::*, bail};
use indicial_ir::{self as ir, IndexId, Int, Mode, Op, Range, Role, TensorId};
use syn::Result;

impl<'a> Resolver<'a> {
    pub(super) fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        self.check_left(statement)?;
        let located = Located {
            indices: vec![],
            uses: vec![],
            definition: None,
        };
        let mut lowering = Lowering {
            resolver: self,
            statement,
            located,
            scope: vec![],
            shared: vec![],
            reach: Reach::Everywhere,
            guards: vec![],
            variables: vec![],
        };
        let lowered = lowering.lower()?;
        let located = lowering.located;
        self.out.statements.push(located);
        self.out.program.statements.push(lowered);
        Ok(())
    }

    fn check_left(&self, statement: &Statement) -> Result<()> {
        let Statement { target, ranges, .. } = statement;
        for (position, (Name { text, span }, _)) in ranges.iter().enumerate() {
            if ranges[..position]
                .iter()
                .any(|(earlier, _)| earlier.text == *text)
            {
                bail!(*span, "index `{text}` is given a range twice");
            }
        }
        if statement.is_mut {
            return check_update(statement);
        }
        let Host {
            text: name,
            is_name,
            ..
        } = &self.hosts[target.operand.id];
        if !is_name {
            bail!(
                target.operand.span,
                "a definition takes a new name; write `mut {name}[…]` to write into `{name}`"
            );
        }
        if let Some(op) = statement.update {
            bail!(
                statement.equals,
                "`{}=` changes an existing tensor: write `mut {name}[…]`",
                op.name()
            );
        }
        if let Some(computed) = target
            .subscripts
            .iter()
            .find(|subscript| matches!(subscript.form, Form::Sum(_)))
        {
            bail!(
                computed.span,
                "a definition cannot write at `{}`, which leaves other elements unset: make `{name}` first and write `mut {name}[…]`",
                computed.text
            );
        }
        let indices = target.indices();
        for (position, Name { text, span }) in indices.iter().enumerate() {
            if indices[..position]
                .iter()
                .any(|earlier| earlier.text == *text)
            {
                bail!(
                    *span,
                    "a definition cannot repeat `{text}`, which leaves other elements unset: make `{name}` first and write `mut {name}[…]`"
                );
            }
        }
        Ok(())
    }
}

/// Catches `pos` written for `{pos}`, which would overwrite a whole axis.
fn check_update(
    Statement {
        target,
        value,
        ranges,
        ..
    }: &Statement,
) -> Result<()> {
    let (mut reads, mut known): (bool, Vec<_>) =
        (false, ranges.iter().map(|(name, _)| name).collect());
    value.walk(&mut |expr| {
        reads |= matches!(expr.kind, Kind::Read(_) | Kind::Pad(..));
        known.extend(expr.own_indices());
    });
    let is_unused =
        |name: &&Name| name.text != LEADING && known.iter().all(|other| other.text != name.text);
    match target.indices().into_iter().find(is_unused) {
        Some(Name { text, span }) if reads => {
            bail!(
                *span,
                "the right side never uses index `{text}`: write `{{{text}}}` for the caller's `{text}`, or add `where {text} < n` to write at every `{text}`"
            )
        }
        _ => Ok(()),
    }
}

struct Lowering<'r, 'a> {
    resolver: &'r mut Resolver<'a>,
    statement: &'a Statement,
    located: Located<'a>,
    scope: Vec<(&'a str, IndexId)>,
    /// The indices that are one throughout the statement: `..`, and those of implicit sums.
    shared: Vec<(&'a str, IndexId)>,
    reach: Reach,
    /// See [`share::Surroundings::guards`].
    guards: Vec<Option<ir::Expr>>,
    variables: Vec<(VariableId, ir::Expr)>,
}

fn find(indices: &[(&str, IndexId)], name: &Name) -> Option<IndexId> {
    indices
        .iter()
        .find(|(text, _)| *text == name.text)
        .map(|&(_, index)| index)
}

impl<'a> Lowering<'_, 'a> {
    fn lower(&mut self) -> Result<ir::Statement> {
        let Statement {
            is_mut,
            target: written,
            update,
            value,
            ranges,
            ..
        } = self.statement;
        if let Some(open) = &self.resolver.open_loop {
            let Name { text, span } = &open.written.time;
            self.scope.push((text, open.time));
            self.located.indices.push((open.time, *span, open.range));
        }
        for name in written.indices() {
            if find(&self.scope, name).is_none() {
                self.bind(name, None, true)?;
            }
        }
        let mode = if *is_mut {
            update.map_or(Mode::Assign, Mode::Update)
        } else {
            Mode::Define
        };
        let (target, value) = if *is_mut {
            (self.place(mode)?, self.expr(value)?)
        } else {
            let value = self.expr(value)?;
            for Use {
                access,
                written,
                reach,
            } in &self.located.uses
            {
                self.resolver.check_step(access, written, *reach)?;
            }
            let tensor = match &mut self.resolver.open_loop {
                Some(open) => open.define(),
                None => self.resolver.add_tensor(written.operand, Role::Defined),
            };
            let access = self.access(tensor, written);
            self.located.definition = Some(Use {
                access: access.clone(),
                written,
                reach: Reach::Everywhere,
            });
            (access, value)
        };
        let program = &self.resolver.out.program;
        let is_used = |name: &Name| {
            self.located
                .indices
                .iter()
                .any(|&(id, ..)| program.indices[id].name == name.text)
        };
        if let Some((Name { text, span }, _)) = ranges.iter().find(|(name, _)| !is_used(name)) {
            bail!(*span, "this statement has no index `{text}`");
        }
        Ok(ir::Statement {
            target,
            mode,
            value,
        })
    }

    fn place(&mut self, mode: Mode) -> Result<ir::Access> {
        let written = &self.statement.target;
        let tensor = self.resolver.tensor(written.operand);
        let access = self.used(tensor, written, Reach::Everywhere);
        let program = &mut self.resolver.out.program;
        if self.resolver.of_loops.contains(&tensor) {
            let name = &program.tensors[tensor].name;
            bail!(
                written.operand.span,
                "a loop has defined `{name}`, so this block cannot change it: define another tensor from it"
            );
        }
        if program.tensors[tensor].role == Role::Input {
            program.tensors[tensor].role = Role::Place;
        }
        if !mode.accumulates() && !program.is_injective(&access, true) {
            bail!(
                self.statement.equals,
                "these subscripts may hit one element of `{}` twice, so only `+=` and `-=` are allowed",
                program.tensors[tensor].name
            );
        }
        Ok(access)
    }

    fn bind(&mut self, name: &'a Name, size: Option<Size>, is_shared: bool) -> Result<IndexId> {
        let Name { text, span } = name;
        if find(&self.scope, name).is_some() {
            bail!(
                *span,
                "`{text}` is already in scope, so a reducer cannot bind it: give this one another name"
            );
        }
        let declared = self
            .statement
            .ranges
            .iter()
            .find(|(other, _)| other.text == *text)
            .map(|&(_, size)| size);
        if size.is_some() && declared.is_some() {
            bail!(*span, "index `{text}` is given a range twice");
        }
        let is_shared = is_shared || text == LEADING;
        let index = find(&self.shared, name)
            .filter(|_| is_shared)
            .unwrap_or_else(|| {
                let range = match size.or(declared) {
                    Some(size) => Range::Given(self.resolver.size(size)),
                    None if text == LEADING => Range::Leading,
                    None => Range::Axis,
                };
                let index = self.resolver.out.program.add_index(text, range);
                self.located.indices.push((index, *span, size.or(declared)));
                self.shared.extend(is_shared.then_some((&text[..], index)));
                index
            });
        self.scope.push((text, index));
        Ok(index)
    }

    fn index(&self, name: &Name) -> IndexId {
        find(&self.scope, name).expect("every index is on the left, bound or summed")
    }

    fn expr(&mut self, expr: &'a Expr) -> Result<ir::Expr> {
        Ok(match &expr.kind {
            Kind::Literal(value) => ir::Expr::Literal(*value),
            Kind::Number(host) if self.resolver.defined(host.id).is_some() => {
                let name = &self.resolver.hosts[host.id].text;
                bail!(
                    host.span,
                    "`{name}` is a tensor of this block: give its subscripts, `{name}[]` at rank 0, or write `{{{name}}}` for the caller's `{name}`"
                );
            }
            Kind::Number(host) => ir::Expr::Number(self.resolver.out.slot(Number::Value(host.id))),
            Kind::Index(name) => ir::Expr::Index(self.index(name)),
            Kind::Read(access) => ir::Expr::Read(self.read(access, self.reach)),
            Kind::Pad(access, fill) => ir::Expr::Pad(
                self.read(access, Reach::Padded),
                self.guarded(None, fill)?.into(),
            ),
            Kind::Call(op @ (Op::Select | Op::And | Op::Or), arguments) => {
                let mut lowered = vec![self.expr(&arguments[0])?];
                for (position, argument) in arguments.iter().enumerate().skip(1) {
                    let guard = match position == 1 && *op != Op::Or {
                        true => lowered[0].clone(),
                        false => Op::Not.of([lowered[0].clone()]),
                    };
                    lowered.push(self.guarded(Some(guard), argument)?);
                }
                ir::Expr::Call(*op, lowered)
            }
            Kind::Call(op, arguments) => {
                let arguments = arguments.iter().map(|argument| self.expr(argument));
                ir::Expr::Call(*op, arguments.collect::<Result<_>>()?)
            }
            Kind::Cast(Type::Fixed(dtype), inner) => self.expr(inner)?.cast(*dtype),
            Kind::Cast(Type::Named(host), inner) => ir::Expr::Cast(
                ir::Type::OfNumber(self.resolver.out.slot(Number::Type(*host))),
                self.expr(inner)?.into(),
            ),
            Kind::Reduce(
                Reduction {
                    reducer,
                    bound,
                    is_implicit,
                },
                body,
            ) => {
                let outer = self.scope.len();
                let bound = bound
                    .iter()
                    .map(|(name, size)| self.bind(name, *size, *is_implicit))
                    .collect::<Result<_>>()?;
                let body = self.expr(body)?;
                self.scope.truncate(outer);
                ir::Expr::Reduce(*reducer, bound, body.into())
            }
            Kind::Along(along, names, body) => {
                // The body is needed at other positions too, where the guards may fail.
                let guards = self.guards.len();
                self.guards.extend((guards > 0).then_some(None));
                let body = self.expr(body)?;
                self.guards.truncate(guards);
                let indices = names.iter().map(|name| self.index(name));
                ir::Expr::Along(*along, indices.collect(), body.into())
            }
            Kind::Group(inner) => self.expr(inner)?,
            Kind::Let(variable, both) => {
                let [value, body] = &**both;
                let mut uses = 0;
                body.walk(&mut |it| {
                    uses +=
                        usize::from(matches!(it.kind, Kind::Variable(used) if used == *variable))
                });
                let value = self.expr(value)?;
                let value = self.shared(value, uses);
                self.variables.push((*variable, value));
                self.expr(body)?
            }
            Kind::Variable(variable) => {
                let known = self.variables.iter().rfind(|(known, _)| known == variable);
                known.expect("a variable is in scope").1.clone()
            }
        })
    }

    fn guarded(&mut self, guard: Option<ir::Expr>, expr: &'a Expr) -> Result<ir::Expr> {
        let outer = std::mem::replace(&mut self.reach, Reach::Guarded);
        self.guards.push(guard);
        let lowered = self.expr(expr);
        self.guards.pop();
        self.reach = outer;
        lowered
    }

    /// What stands for a value at each of its uses.
    fn shared(&mut self, value: ir::Expr, uses: usize) -> ir::Expr {
        let surroundings = share::Surroundings {
            scope: self.scope.iter().map(|&(_, index)| index).collect(),
            guards: &self.guards,
            time: self.resolver.open_loop.as_ref().map(|open| open.time),
        };
        let out = &mut self.resolver.out;
        let read = share::stored(&mut out.program, &value, uses, &surroundings);
        out.tensors
            .extend(read.iter().map(|_| self.statement.target.operand));
        read.map_or(value, ir::Expr::Read)
    }

    fn read(&mut self, written: &'a Access, reach: Reach) -> ir::Access {
        let tensor = self.resolver.tensor(written.operand);
        self.resolver.read.push(tensor);
        self.used(tensor, written, reach)
    }

    fn used(&mut self, tensor: TensorId, written: &'a Access, reach: Reach) -> ir::Access {
        let access = self.access(tensor, written);
        self.located.uses.push(Use {
            access: access.clone(),
            written,
            reach,
        });
        access
    }

    fn access(&mut self, tensor: TensorId, written: &'a Access) -> ir::Access {
        let subscript = |subscript: &'a Subscript| match &subscript.form {
            Form::Whole(name) => ir::Subscript::Whole(self.index(name)),
            Form::Group(members, size) => ir::Subscript::Group(
                members.iter().map(|name| self.index(name)).collect(),
                size.map(|size| self.resolver.size(size)),
            ),
            Form::Sum(terms) => self.sum(terms),
        };
        ir::Access {
            tensor,
            subscripts: written.subscripts.iter().map(subscript).collect(),
        }
    }

    fn sum(&mut self, terms: &'a [Term]) -> ir::Subscript {
        let term = |Term { factor, atom }: &'a Term| ir::Term {
            factor: self.factor(factor),
            atom: match atom {
                Atom::One => ir::Atom::One,
                Atom::Index(name) => ir::Atom::Index(self.index(name)),
                Atom::Lookup(access) => ir::Atom::Lookup(self.read(access, self.reach)),
                Atom::Divide(Op::Div, inner, by) => {
                    ir::Atom::Quotient(self.sum(inner), self.factor(by))
                }
                Atom::Divide(_, inner, by) => ir::Atom::Remainder(self.sum(inner), self.factor(by)),
            },
        };
        ir::Subscript::Sum(terms.iter().map(term).collect())
    }

    fn factor(&mut self, Factor { literal, hosts }: &Factor) -> Int {
        if hosts.is_empty() {
            return Int::Literal(*literal);
        }
        let numbers = hosts
            .iter()
            .map(|host| Int::Number(self.resolver.out.slot(Number::Value(host.id))));
        Int::Product(numbers.chain([Int::Literal(*literal)]).collect())
    }
}
