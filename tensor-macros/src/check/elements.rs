//! Element types. They follow the rules by which the IR is elaborated, but refuse what it would promote.

use super::{
    Checks, Complaint, Demand, Known, Var,
    guess::{Basis, Domain, Guess, guesses},
};
use crate::{ast::*, resolve::Number};
use indicial_ir::{DType, Op, Reducer, Scalar, function::Class};
use proc_macro2::Span;
use quote::{format_ident, quote};
use std::collections::{HashMap, HashSet};

/// Returns the element type of each definition. `tensors` starts with those of the caller's.
pub(super) fn check(
    checks: &mut Checks,
    block: &Block,
    known: &Known,
    tensors: HashMap<HostId, Var>,
) -> Vec<Var> {
    let mut elements = Elements {
        checks,
        hosts: &block.hosts,
        known,
        tensors,
        done: HashSet::new(),
        met: HashSet::new(),
        is_compared: false,
        variables: HashMap::new(),
    };
    let mut defined = Vec::new();
    for (number, statement) in block.statements.iter().enumerate() {
        let around = block
            .loops
            .iter()
            .find(|it| it.statements.contains(&number));
        if let Some(around) = around.filter(|it| it.statements.start == number) {
            elements.foresee(&block.statements[around.statements.clone()]);
        }
        defined.extend(match around {
            Some(_) => Some(elements.step(statement)),
            None => elements.statement(statement),
        });
    }
    defined
}

/// A value whose type is settled.
#[derive(Clone)]
struct Typed {
    var: Var,
    /// The start of a sentence that ends with the type, such as "`a` holds".
    subject: String,
    span: Span,
}

/// What a value that takes the type it meets asks of that type.
#[derive(Clone)]
enum Wish {
    Number(HostUse),
    /// A class of types, who asks for it, and where.
    Class(Set, String, Span),
}

#[derive(Clone)]
enum Value {
    Typed(Typed),
    Adaptable(Vec<Wish>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Set {
    Arithmetic,
    Numeric,
    Inexact,
    Float,
    Complex,
    Integer,
    Bitwise,
    Bool,
}

struct Elements<'a> {
    checks: &'a mut Checks,
    hosts: &'a [Host],
    known: &'a Known,
    tensors: HashMap<HostId, Var>,
    /// The types whose class has been checked. A type that fails once is not blamed again.
    done: HashSet<(Var, Set)>,
    /// The numbers that have met a type.
    met: HashSet<(Var, Var)>,
    /// Inside a comparison, types may mix.
    is_compared: bool,
    variables: HashMap<VariableId, Value>,
}

impl Set {
    fn of(class: Class) -> Self {
        match class {
            Class::Arithmetic => Self::Arithmetic,
            Class::Inexact => Self::Inexact,
            Class::Float => Self::Float,
            Class::Integer => Self::Integer,
            Class::Bitwise => Self::Bitwise,
            _ => Self::Numeric,
        }
    }

    /// The sets whose members all belong to this one.
    fn subsets(self) -> &'static [Self] {
        match self {
            Self::Arithmetic => &[
                Self::Numeric,
                Self::Inexact,
                Self::Float,
                Self::Complex,
                Self::Integer,
            ],
            Self::Numeric => &[Self::Float, Self::Integer],
            Self::Inexact => &[Self::Float, Self::Complex],
            Self::Bitwise => &[Self::Integer, Self::Bool],
            _ => &[],
        }
    }
}

impl Wish {
    fn is_complex(&self) -> bool {
        matches!(self, Self::Class(Set::Complex, ..))
    }

    fn asks_the_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => one.id == other.id,
            (Self::Class(one, ..), Self::Class(other, ..)) => one == other,
            _ => false,
        }
    }
}

impl Elements<'_> {
    /// Gives the tensors of a loop their types before any is defined.
    fn foresee(&mut self, statements: &[Statement]) {
        let var = |Guess { basis, domain }| {
            let var = match basis.settled() {
                Basis::Tensor(host) => self.tensors[&host],
                Basis::SettledNumber(host) => self.number(host).var,
                Basis::Cast(to) => self.cast(to, Span::call_site()).var,
                _ => unreachable!("the guess has settled"),
            };
            match domain {
                Domain::Same => var,
                Domain::Real => self.checks.bind(&quote!(__indicial::real_part(#var))),
                Domain::Complex => self.checks.bind(&quote!(__indicial::complex_of(#var))),
            }
        };
        let vars: Vec<_> = guesses(statements).into_iter().map(var).collect();
        self.tensors
            .extend(statements.iter().map(|it| it.target.operand.id).zip(vars));
    }

    /// A statement of a loop.
    fn step(&mut self, Statement { target, value, .. }: &Statement) -> Var {
        let foreseen = Value::Typed(self.tensor(target.operand));
        let value = self.value(value);
        let value = Value::Typed(self.settle(value));
        let both = self.join(foreseen, value);
        self.settle(both).var
    }

    fn cast(&mut self, to: Type, span: Span) -> Typed {
        match to {
            Type::Fixed(dtype) => self.fixed(dtype, "the cast gives", span),
            Type::Named(host) => Typed {
                var: self.known.of(Number::Type, host),
                subject: "the cast gives".into(),
                span,
            },
        }
    }

    fn statement(
        &mut self,
        Statement {
            is_mut,
            target,
            update,
            equals,
            value,
            ..
        }: &Statement,
    ) -> Option<Var> {
        let value = self.value(value);
        if !is_mut {
            let var = self.settle(value).var;
            self.tensors.insert(target.operand.id, var);
            return Some(var);
        }
        let place = self.read(target);
        let value = self.fit(place, value);
        if let Some(op) = update {
            self.ask(value, Set::Arithmetic, format!("`{}=`", op.name()), *equals);
        }
        None
    }

    fn fixed(&mut self, dtype: DType, subject: impl Into<String>, span: Span) -> Typed {
        let name = format_ident!("{}", dtype.real().name());
        let name = match dtype.is_complex() {
            true => quote!(__indicial::Complex<__indicial::types::#name>),
            false => quote!(__indicial::types::#name),
        };
        Typed {
            var: self.checks.of_type(&name),
            subject: subject.into(),
            span,
        }
    }

    fn number(&self, host: HostUse) -> Typed {
        let subject = format!("`{}` is", self.hosts[host.id].text);
        Typed {
            var: self.known.of(Number::Value, host.id),
            subject,
            span: host.span,
        }
    }

    fn tensor(&self, host: HostUse) -> Typed {
        Typed {
            var: self.tensors[&host.id],
            subject: format!("`{}` holds", self.hosts[host.id].text),
            span: host.span,
        }
    }

    fn read(&mut self, access: &Access) -> Typed {
        access.for_each_part(&mut |part| {
            let typed = match part {
                Part::Index(_) => return,
                Part::Lookup(lookup) => self.tensor(lookup.operand),
                Part::Number(host) => self.number(host),
            };
            self.require(&typed, Set::Integer, "a subscript", typed.span);
        });
        self.tensor(access.operand)
    }

    fn value(&mut self, expr: &Expr) -> Value {
        let span = expr.span;
        let typed = match &expr.kind {
            Kind::Literal(Scalar::Bool(value)) => {
                self.fixed(DType::Bool, format!("`{value}` is"), span)
            }
            Kind::Literal(value) => {
                let (set, text) = match value.dtype().is_integer() {
                    true => (Set::Arithmetic, format!("`{}`", value.to_i128())),
                    false => (Set::Inexact, format!("`{:?}`", value.to_f64())),
                };
                return Value::Adaptable(vec![Wish::Class(set, text, span)]);
            }
            Kind::Number(host) => return Value::Adaptable(vec![Wish::Number(*host)]),
            Kind::Index(name) => self.fixed(DType::I64, format!("`index({})` is", name.text), span),
            Kind::Read(access) => self.read(access),
            Kind::Pad(access, fill) => {
                let (read, fill) = (self.read(access), self.value(fill));
                return self.fit(read, fill);
            }
            Kind::Call(op, arguments) => return self.call(expr, *op, arguments),
            Kind::Cast(to, inner) => {
                self.value(inner);
                self.cast(*to, span)
            }
            Kind::Reduce(Reduction { reducer, .. }, body) => {
                return self.reduce(*reducer, body, span);
            }
            Kind::Along(along, _, body) => {
                let body = self.value(body);
                return self.ask(
                    body,
                    Set::of(along.class()),
                    format!("`{}`", along.name()),
                    span,
                );
            }
            Kind::Group(inner) => return self.value(inner),
            Kind::Let(variable, both) => {
                let mut value = self.value(&both[0]);
                if let Value::Adaptable(wishes) = &mut value {
                    // Each use copies them, which would double them at every `let`.
                    for wish in std::mem::take(wishes) {
                        if !wishes.iter().any(|known| known.asks_the_same(&wish)) {
                            wishes.push(wish);
                        }
                    }
                }
                self.variables.insert(*variable, value);
                return self.value(&both[1]);
            }
            Kind::Variable(variable) => return self.variables[variable].clone(),
        };
        Value::Typed(typed)
    }

    fn call(&mut self, expr: &Expr, op: Op, arguments: &[Expr]) -> Value {
        let (name, span) = (format!("`{}`", op.name()), expr.span);
        let conditions = match op.class() {
            Class::Logic => arguments.len(),
            Class::Select => 1,
            _ => 0,
        };
        arguments[..conditions]
            .iter()
            .for_each(|condition| self.condition(condition, &name));

        let outer = self.is_compared;
        self.is_compared |= expr.is_comparison();
        let mut common = Value::Adaptable(vec![]);
        for argument in &arguments[conditions..] {
            let value = self.value(argument);
            common = self.join(common, value);
        }
        self.is_compared = outer;
        match op.class() {
            Class::Select => common,
            Class::Compare | Class::Logic => {
                Value::Typed(self.fixed(DType::Bool, format!("{name} gives"), span))
            }
            _ if op == Op::Complex => {
                let parts = match common {
                    Value::Typed(_) => self.ask(common, Set::Float, name, span),
                    adaptable => adaptable,
                };
                self.ask(parts, Set::Complex, "an imaginary number".into(), span)
            }
            class => {
                let value = self.ask(common, Set::of(class), name.clone(), span);
                if op.gives_real() {
                    self.real_part(value, &name, span)
                } else {
                    value
                }
            }
        }
    }

    /// What a function gives that takes complex numbers to real ones.
    fn real_part(&mut self, value: Value, name: &str, span: Span) -> Value {
        match value {
            Value::Adaptable(mut wishes) => {
                wishes.retain(|wish| !wish.is_complex());
                Value::Adaptable(wishes)
            }
            // Such a type is its own real part, and a `bool` in a comparison has none.
            Value::Typed(typed) if self.is_compared || self.is_known(typed.var, Set::Numeric) => {
                Value::Typed(typed)
            }
            Value::Typed(Typed { var, .. }) => {
                let var = self.checks.current(var);
                let var = self.checks.bind(&quote!(__indicial::real_part(#var)));
                self.done.insert((var, Set::Numeric));
                Value::Typed(Typed {
                    var,
                    subject: format!("{name} gives"),
                    span,
                })
            }
        }
    }

    /// The complex type that an imaginary number makes of a float.
    fn promoted(&mut self, typed: Typed, wishes: &[Wish]) -> Typed {
        let Some(Wish::Class(_, asker, span)) = wishes.iter().find(|it| it.is_complex()) else {
            return typed;
        };
        if self.is_compared || self.is_known(typed.var, Set::Complex) {
            return typed;
        }
        self.require(&typed, Set::Inexact, asker, *span);
        let var = self.checks.current(typed.var);
        let var = self.checks.bind(&quote!(__indicial::complex_of(#var)));
        self.done.insert((var, Set::Complex));
        Typed {
            var,
            subject: format!("{asker} makes this"),
            span: *span,
        }
    }

    /// Joins a value with a tensor's type, which cannot change.
    fn fit(&mut self, tensor: Typed, value: Value) -> Value {
        let Value::Adaptable(wishes) = value else {
            return self.join(Value::Typed(tensor), value);
        };
        self.grant(&tensor, wishes);
        Value::Typed(tensor)
    }

    fn is_known(&self, var: Var, set: Set) -> bool {
        let var = self.checks.current(var);
        [set]
            .iter()
            .chain(set.subsets())
            .any(|&set| self.done.contains(&(var, set)))
    }

    fn reduce(&mut self, reducer: Reducer, body: &Expr, span: Span) -> Value {
        let name = format!("`{}`", reducer.name());
        let gives = format!("{name} gives");
        if reducer.class() == Class::Logic {
            self.condition(body, &name);
            return Value::Typed(self.fixed(DType::Bool, gives, span));
        }
        let body = self.value(body);
        let body = self.ask(body, Set::of(reducer.class()), name, span);
        match reducer.fixed_result() {
            Some(dtype) => Value::Typed(self.fixed(dtype, gives, span)),
            None => body,
        }
    }

    fn condition(&mut self, condition: &Expr, asker: &str) {
        let outer = std::mem::take(&mut self.is_compared);
        let value = self.value(condition);
        let typed = self.settle(value);
        self.require(&typed, Set::Bool, asker, typed.span);
        self.is_compared = outer;
    }

    /// The type of a value that meets no other: that of its first number, else `f32` or `i64`.
    fn settle(&mut self, value: Value) -> Typed {
        let wishes = match value {
            Value::Typed(typed) => return typed,
            Value::Adaptable(wishes) => wishes,
        };
        let first = wishes.iter().find_map(|wish| {
            if let Wish::Number(host) = wish {
                Some(*host)
            } else {
                None
            }
        });
        let typed = match (first, &wishes[0]) {
            (Some(host), _) | (_, &Wish::Number(host)) => self.number(host),
            (None, Wish::Class(_, literal, span)) => {
                let is_float = wishes
                    .iter()
                    .any(|wish| matches!(wish, Wish::Class(Set::Float | Set::Inexact, ..)));
                self.fixed(
                    if is_float { DType::F32 } else { DType::I64 },
                    format!("{literal} is"),
                    *span,
                )
            }
        };
        let typed = self.promoted(typed, &wishes);
        self.grant(&typed, wishes);
        typed
    }

    fn join(&mut self, first: Value, second: Value) -> Value {
        match (first, second) {
            (Value::Adaptable(mut wishes), Value::Adaptable(more)) => {
                wishes.extend(more);
                Value::Adaptable(wishes)
            }
            (Value::Typed(typed), Value::Adaptable(wishes))
            | (Value::Adaptable(wishes), Value::Typed(typed)) => {
                let typed = self.promoted(typed, &wishes);
                self.grant(&typed, wishes);
                Value::Typed(typed)
            }
            (Value::Typed(first), Value::Typed(_)) if self.is_compared => Value::Typed(first),
            (Value::Typed(first), Value::Typed(second)) => {
                let message = format!("{} `#0` but {} `#1`", first.subject, second.subject);
                let complaint = Complaint::new(second.span, message, "element types differ")
                    .note("convert one of them with `as`");
                let parts = [first.var, second.var].map(|var| self.checks.current(var));
                let (var, _) = self.checks.agree(first.var, second.var, None, &complaint);
                let inherited = self
                    .done
                    .iter()
                    .filter(|(part, _)| parts.contains(part))
                    .map(|&(_, set)| (var, set));
                self.done.extend(inherited.collect::<Vec<_>>());
                Value::Typed(Typed { var, ..first })
            }
        }
    }

    fn ask(&mut self, value: Value, set: Set, asker: String, span: Span) -> Value {
        self.join(value, Value::Adaptable(vec![Wish::Class(set, asker, span)]))
    }

    fn grant(&mut self, typed: &Typed, wishes: Vec<Wish>) {
        if self.is_compared {
            return;
        }
        for wish in wishes {
            match wish {
                Wish::Class(set, asker, span) => self.require(typed, set, &asker, span),
                Wish::Number(host) => {
                    let number = self.number(host);
                    let message = format!("{} `#0` but {} `#1`", number.subject, typed.subject);
                    let complaint = Complaint::new(
                        host.span,
                        message,
                        "this number does not convert by itself",
                    )
                    .note("convert one of them with `as`");
                    let (number, var) = (
                        self.checks.current(number.var),
                        self.checks.current(typed.var),
                    );
                    if number != var && self.met.insert((number, var)) {
                        let demand = Demand {
                            rule: quote!(Meets),
                            arguments: vec![number, var],
                            ..Demand::default()
                        };
                        self.checks.require("Converts", demand, &complaint);
                    }
                }
            }
        }
    }

    fn require(&mut self, typed: &Typed, set: Set, asker: &str, span: Span) {
        let var = self.checks.current(typed.var);
        if self.is_known(var, set) {
            return;
        }
        self.done.insert((var, set));
        let (rule, wanted, advice) = match set {
            Set::Arithmetic => (
                quote!(IsArithmetic),
                "a number",
                "convert it with `as`; in generic code, add the bound `E: Numeric`",
            ),
            Set::Inexact => (
                quote!(IsInexact),
                "a float",
                "convert it with `as`; in generic code, add the bound `E: Float`",
            ),
            Set::Complex => (
                quote!(IsComplex),
                "a complex type",
                "convert the tensor with `cast`",
            ),
            Set::Bitwise => (
                quote!(IsBitwise),
                "an integer or a `bool`",
                if asker == "`^`" {
                    "write a power as `pow(x, y)` or `square(x)`"
                } else {
                    "convert it with `as`, or compare it, as in `x[i] != 0`"
                },
            ),
            Set::Numeric => (
                quote!(IsNumeric),
                "a real number",
                "convert it with `as`; in generic code, add the bound `E: Numeric`",
            ),
            Set::Float => (
                quote!(IsFloat),
                "a real float",
                "convert it with `as`; in generic code, add the bound `E: Float`",
            ),
            Set::Integer => (
                quote!(IsInteger),
                "an integer",
                "convert it first; in generic code, add the bound `E: Integer`",
            ),
            Set::Bool => (quote!(IsBool), "a `bool`", "compare it, as in `x[i] != 0`"),
        };
        let message = format!("{asker} needs {wanted}, but {} `#0`", typed.subject);
        let complaint = Complaint::new(span, message, format!("not {wanted}")).note(advice);
        self.checks.require(
            if set == Set::Bitwise { "Bits" } else { "Class" },
            Demand {
                rule,
                arguments: vec![var],
                ..Demand::default()
            },
            &complaint,
        );
    }
}
