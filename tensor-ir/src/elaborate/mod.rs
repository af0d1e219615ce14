//! Specialises a program to its operands: `..` becomes real indices and every conversion a cast.
//!
//! Typing never fails here. The macro has already refused mixed types where the notation forbids them,
//! so what is still mixed, as in a comparison, is promoted.

mod foresee;
mod numbers;
mod precision;

use crate::{function::Class, *};
use std::collections::{BTreeSet, HashMap, HashSet};

/// What a plan depends on, beyond the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The element type and rank of each of [`Program::operands`].
    pub operands: Vec<(DType, usize)>,
    pub numbers: Vec<DType>,
}

/// A program with no `..`, in which the arguments of each operation have one compute type.
///
/// A literal or a number on its own has the widest type of its kind. A cast to a half type rounds the
/// value and leaves it an `f32`.
#[derive(Clone, Debug)]
pub struct Typed {
    pub program: Program,
    /// Each tensor's element type, as the user sees it.
    pub dtypes: Vec<DType>,
    pub numbers: Vec<DType>,
    /// Whether a position out of range or a division by zero is an error.
    pub is_checked: bool,
    /// The tensors whose definitions check nothing all the same.
    pub unchecked: BTreeSet<TensorId>,
    /// The half type of all products, if they have one. A device may round their computed factors to it, in derivatives too.
    pub half: Option<DType>,
}

impl Typed {
    /// Takes a program that has no tensors yet.
    pub fn empty(program: Program, numbers: Vec<DType>, is_checked: bool) -> Self {
        Self {
            program,
            dtypes: vec![],
            numbers,
            is_checked,
            unchecked: BTreeSet::new(),
            half: None,
        }
    }

    pub fn add_tensor(&mut self, name: &str, role: Role, dtype: DType) -> TensorId {
        self.dtypes.push(dtype);
        self.program.add_tensor(name, role)
    }

    /// The compute type of an expression's value.
    pub fn dtype(&self, expr: &Expr) -> DType {
        match expr {
            Expr::Literal(value) => value.dtype(),
            Expr::Number(slot) => self.numbers[*slot].widest(),
            Expr::Index(_) => DType::I64,
            Expr::Reduce(reducer, ..) if let Some(dtype) = reducer.fixed_result() => dtype,
            Expr::Read(access) => self.dtypes[access.tensor].compute(),
            Expr::Cast(Type::Fixed(dtype), _) => dtype.compute(),
            Expr::Cast(Type::OfNumber(slot), _) => self.numbers[*slot].compute(),
            Expr::Call(op, arguments) => op.result(self.dtype(&arguments[arguments.len() - 1])),
            Expr::Primitive(primitive, _, values) => primitive
                .fixed_result()
                .unwrap_or_else(|| self.dtype(&values[0])),
            Expr::Pad(_, inner)
            | Expr::Reduce(_, _, inner)
            | Expr::Along(_, _, inner)
            | Expr::Keep(_, inner) => self.dtype(inner),
        }
    }
}

/// Takes a program that passed [`verify`].
pub fn elaborate(program: &Program, signature: &Signature) -> Result<Typed, String> {
    if program.operands().count() != signature.operands.len()
        || program.numbers != signature.numbers.len()
    {
        return Err("the operands do not match the program".into());
    }
    let mut elaborator = Elaborator {
        typed: Typed {
            program: Program {
                statements: vec![],
                ..program.clone()
            },
            dtypes: vec![DType::F32; program.tensors.len()],
            numbers: signature.numbers.clone(),
            is_checked: true,
            unchecked: BTreeSet::new(),
            half: None,
        },
        ranks: vec![0; program.tensors.len()],
        leading: HashMap::new(),
        unrounded: HashSet::new(),
        guesses: HashMap::new(),
        read_early: recurrence::early_reads(program)
            .iter()
            .map(|it| it.0.tensor)
            .collect(),
    };
    for (tensor, &(dtype, rank)) in program.operands().zip(&signature.operands) {
        (elaborator.typed.dtypes[tensor], elaborator.ranks[tensor]) = (dtype, rank);
    }
    if !elaborator.read_early.is_empty() {
        elaborator.foresee(program)?;
    }
    program
        .statements
        .iter()
        .try_for_each(|statement| elaborator.statement(statement))?;
    let mut typed = elaborator.typed;
    recurrence::arrange(&mut typed.program);
    recurrence::cycles(&typed.program)?;
    Ok(typed.with_its_precision())
}

#[derive(Clone, Copy, PartialEq)]
struct Kind {
    dtype: DType,
    /// A weak value takes the type that it meets; `dtype` is then what it is when it meets none.
    strength: Strength,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strength {
    /// Of a tensor whose definition is still to come.
    Unknown,
    Literal,
    Number,
    Strong,
}

impl Kind {
    const UNKNOWN: Self = Self {
        dtype: DType::F32,
        strength: Strength::Unknown,
    };

    fn strong(dtype: DType) -> Self {
        Self {
            dtype,
            strength: Strength::Strong,
        }
    }

    fn is_strong(self) -> bool {
        self.strength == Strength::Strong
    }

    fn join(self, other: Self) -> Self {
        let (major, minor) = if other.strength > self.strength {
            (other, self)
        } else {
            (self, other)
        };
        if (major.dtype.is_complex() || minor.dtype.is_complex()) && minor != Self::UNKNOWN {
            return major.real().join(minor.real()).complex();
        }
        let any_float = major.dtype.is_float() || minor.dtype.is_float();
        match (major.is_strong(), minor.is_strong()) {
            _ if major.dtype == minor.dtype || minor == Self::UNKNOWN => major,
            (true, true) => Self::strong(if any_float { DType::F64 } else { DType::I64 }),
            (true, false) if minor.dtype.is_float() => major.floating(),
            (true, false) => major.numeric(),
            _ if minor.dtype.is_float() && !major.dtype.is_float() => minor,
            _ if minor.dtype == DType::U64 && major.dtype.is_integer() => Self {
                dtype: DType::U64,
                ..major
            },
            _ => major,
        }
    }

    fn floating(self) -> Self {
        match self.strength {
            _ if self.dtype.real().is_float() && self != Self::UNKNOWN => self,
            Strength::Strong => Self::strong(DType::F64),
            _ => Self {
                dtype: DType::F32,
                strength: Strength::Literal,
            },
        }
    }

    fn real(self) -> Self {
        Self {
            dtype: self.dtype.real(),
            ..self
        }
    }

    fn complex(self) -> Self {
        let floating = self.floating();
        Self {
            dtype: floating.dtype.complex(),
            ..floating
        }
    }

    fn numeric(self) -> Self {
        if self.dtype == DType::Bool {
            Self::strong(DType::I64)
        } else {
            self
        }
    }

    /// The type to compute in when nothing asks for one.
    fn unconstrained(self) -> DType {
        if self.is_strong() {
            self.dtype.compute()
        } else {
            self.dtype.widest()
        }
    }
}

struct Elaborator {
    typed: Typed,
    ranks: Vec<usize>,
    /// The indices that each `..` stands for.
    leading: HashMap<IndexId, Vec<IndexId>>,
    /// The definitions whose values may have more digits than their element type.
    unrounded: HashSet<TensorId>,
    /// What is known of each definition, while the types of those that are read early are being found.
    guesses: HashMap<TensorId, Kind>,
    read_early: HashSet<TensorId>,
}

impl Elaborator {
    fn statement(&mut self, statement: &Statement) -> Result<(), String> {
        let Statement {
            target,
            mode,
            value,
        } = statement;
        if *mode == Mode::Update(Op::Div)
            && self.may_not_fit(value, self.typed.dtypes[target.tensor])
        {
            let value = Expr::Read(target.clone()) / value.clone();
            return self.statement(&Statement {
                target: target.clone(),
                mode: Mode::Assign,
                value,
            });
        }
        let mut accesses = Vec::new();
        statement.for_each_access(&mut |access| accesses.push(access));
        if *mode == Mode::Define {
            accesses.pop();
        }
        accesses
            .into_iter()
            .try_for_each(|access| self.check_access(access))?;

        let target = self.access(target);
        if self.read_early.contains(&target.tensor) {
            self.match_axes(&target)?;
        } else if *mode == Mode::Define {
            self.typed.dtypes[target.tensor] = self.kind(value).dtype;
            self.ranks[target.tensor] = target.subscripts.len();
        }
        let dtype = self.typed.dtypes[target.tensor];
        if dtype == DType::Bool && matches!(mode, Mode::Update(_)) {
            return Err("arithmetic on a tensor of `bool`".into());
        }
        self.note_rounding(statement);
        let limits = self.limits(value);
        self.typed.program.limits.extend(limits);
        let value = self.convert(value, dtype.compute());
        self.typed.program.statements.push(Statement {
            target,
            mode: *mode,
            value,
        });
        Ok(())
    }

    /// Checks an access against its tensor's rank, which also tells what `..` stands for.
    fn match_axes(&mut self, access: &Access) -> Result<(), String> {
        let program = &mut self.typed.program;
        let rank = self.ranks[access.tensor];
        let mut given = access.subscripts.len();
        if let Some(&Subscript::Whole(first)) = access.subscripts.first()
            && program.indices[first].range == Range::Leading
        {
            let axes = 0..(rank + 1).saturating_sub(given);
            let fresh = || {
                axes.map(|axis| program.add_index(format!("..{axis}"), Range::Axis))
                    .collect()
            };
            given = given - 1 + self.leading.entry(first).or_insert_with(fresh).len();
        }
        let name = &program.tensors[access.tensor].name;
        match given == rank {
            true => Ok(()),
            false => Err(format!(
                "`{name}` has {rank} axes but is given {given} subscripts"
            )),
        }
    }

    fn check_access(&mut self, access: &Access) -> Result<(), String> {
        self.match_axes(access)?;
        let mut integers = true;
        for subscript in &access.subscripts {
            subscript
                .for_each_lookup(&mut |it| integers &= self.typed.dtypes[it.tensor].is_integer());
        }
        let name = &self.typed.program.tensors[access.tensor].name;
        match integers {
            true => Ok(()),
            false => Err(format!(
                "a subscript of `{name}` reads a tensor that does not hold integers"
            )),
        }
    }

    fn indices(&self, indices: &[IndexId]) -> Vec<IndexId> {
        indices
            .iter()
            .flat_map(|index| self.leading.get(index).cloned().unwrap_or(vec![*index]))
            .collect()
    }

    fn access(&self, access: &Access) -> Access {
        let expand = |subscript: &Subscript| match subscript {
            Subscript::Whole(index) => self
                .indices(&[*index])
                .into_iter()
                .map(Subscript::Whole)
                .collect(),
            other => vec![other.rewrite(&|index| index, &mut |lookup| self.access(lookup))],
        };
        Access {
            tensor: access.tensor,
            subscripts: access.subscripts.iter().flat_map(expand).collect(),
        }
    }

    fn common(&self, arguments: &[Expr]) -> Kind {
        arguments
            .iter()
            .map(|argument| self.kind(argument))
            .reduce(Kind::join)
            .expect("operations have arguments")
    }

    fn kind(&self, expr: &Expr) -> Kind {
        let weak = |dtype, strength| Kind {
            dtype,
            strength: if dtype == DType::Bool {
                Strength::Strong
            } else {
                strength
            },
        };
        let element = |access: &Access| match self.guesses.get(&access.tensor) {
            Some(guess) => *guess,
            None => Kind::strong(self.typed.dtypes[access.tensor].as_read()),
        };
        let of_class = |class, terms: Kind| match class {
            Class::Float | Class::Inexact => terms.floating(),
            Class::Bitwise => terms,
            Class::Logic => Kind::strong(DType::Bool),
            _ => terms.numeric(),
        };
        match expr {
            Expr::Literal(Scalar::Float(_)) => weak(DType::F32, Strength::Literal),
            Expr::Literal(value) => weak(value.dtype(), Strength::Literal),
            Expr::Number(slot) => weak(self.typed.numbers[*slot], Strength::Number),
            Expr::Index(_) => Kind::strong(DType::I64),
            Expr::Read(access) | Expr::Keep(access, _) => element(access),
            Expr::Pad(access, fill) => element(access).join(self.kind(fill)),
            Expr::Cast(Type::Fixed(dtype), _) => Kind::strong(*dtype),
            Expr::Cast(Type::OfNumber(slot), _) => Kind::strong(self.typed.numbers[*slot]),
            Expr::Call(op, arguments) => match op.class() {
                Class::Compare | Class::Logic => Kind::strong(DType::Bool),
                Class::Select => self.common(&arguments[1..]),
                _ if *op == Op::Complex => self.common(arguments).complex(),
                class if op.gives_real() => of_class(class, self.common(arguments)).real(),
                class => of_class(class, self.common(arguments)),
            },
            Expr::Primitive(primitive, _, values) => primitive
                .fixed_result()
                .map_or(self.kind(&values[0]), Kind::strong),
            Expr::Reduce(reducer, _, body) => match reducer.fixed_result() {
                Some(dtype) => Kind::strong(dtype),
                None => of_class(reducer.class(), self.kind(body)),
            },
            Expr::Along(along, _, body) => of_class(along.class(), self.kind(body)),
        }
    }

    /// The elaborated expression, as a value of the compute type `to`.
    fn convert(&self, expr: &Expr, to: DType) -> Expr {
        let kind = self.kind(expr);
        let mut is_uniform = true;
        expr.walk(&mut |inner| {
            is_uniform &= matches!(inner, Expr::Literal(_) | Expr::Number(_) | Expr::Call(..))
        });
        let own = match expr {
            _ if kind.is_strong() => kind.dtype.compute(),
            Expr::Literal(_) | Expr::Number(_) => kind.dtype.widest(),
            _ if kind.dtype.is_complex() => {
                if is_uniform {
                    DType::ComplexF64
                } else {
                    to.complex()
                }
            }
            _ if to.is_complex() => return self.convert(expr, to.real()).cast(to),
            _ if to == DType::Bool || (kind.dtype.is_float() && !to.is_float()) => {
                kind.dtype.widest()
            }
            _ if to == DType::U64 && (is_uniform || !numbers::commutes_with_wrapping(expr)) => {
                kind.dtype.widest()
            }
            // Arithmetic on the caller's numbers happens once, so it may as well be exact.
            _ if is_uniform => to.widest(),
            _ if to.is_integer() && !numbers::commutes_with_wrapping(expr) => DType::I64,
            _ => to,
        };
        let mut built = self.build(expr, own);
        if !kind.is_strong() && own == DType::U64 && to.is_integer() && to != own {
            built = Op::Minimum.of([built, Expr::int(i64::MAX).cast(own)]);
        }
        if own == to { built } else { built.cast(to) }
    }

    /// The elaborated expression, given the compute type of its own value.
    fn build(&self, expr: &Expr, own: DType) -> Expr {
        let boxed = |inner: &Expr, to| Box::new(self.convert(inner, to));
        match expr {
            Expr::Literal(_) | Expr::Number(_) | Expr::Index(_) | Expr::Keep(..) => expr.clone(),
            Expr::Read(access) => Expr::Read(self.access(access)),
            Expr::Pad(access, fill) => Expr::Pad(self.access(access), boxed(fill, own)),
            Expr::Cast(_, inner) => self
                .convert(inner, self.kind(inner).unconstrained())
                .cast(self.kind(expr).dtype),
            Expr::Call(op, arguments) if op.class() == Class::Compare => {
                self.comparison(*op, arguments)
            }
            Expr::Call(Op::Complex, parts) => Expr::Call(
                Op::Complex,
                parts
                    .iter()
                    .map(|part| self.convert(part, own.real()))
                    .collect(),
            ),
            Expr::Call(op, arguments)
                if op.gives_real() && self.kind(&arguments[0]).dtype.is_complex() =>
            {
                let argument =
                    self.convert(&arguments[0], self.kind(&arguments[0]).unconstrained());
                op.of([argument]).cast(own)
            }
            Expr::Call(op @ (Op::BitAnd | Op::BitOr | Op::BitXor), both) if own == DType::Bool => {
                let both = [0, 1].map(|side| self.convert(&both[side], own));
                match op {
                    Op::BitAnd => Op::And.of(both),
                    Op::BitOr => Op::Or.of(both),
                    _ => Op::Ne.of(both.map(|side| side.cast(DType::U8))),
                }
            }
            Expr::Call(op, arguments) => {
                if let Some(exact) = self.without_wrapping(*op, arguments, own) {
                    return exact;
                }
                let argument = |(position, argument)| match op.class() {
                    Class::Select if position == 0 => self.convert(argument, DType::Bool),
                    _ => self.convert(argument, own),
                };
                Expr::Call(*op, arguments.iter().enumerate().map(argument).collect())
            }
            Expr::Reduce(reducer, bound, body) => {
                let inner = if reducer.fixed_result().is_some() {
                    self.kind(body).numeric().unconstrained()
                } else {
                    own
                };
                Expr::Reduce(*reducer, self.indices(bound), boxed(body, inner))
            }
            Expr::Primitive(primitive, axes, values) => {
                let operand = |(axes, value): (&Vec<_>, _)| {
                    (
                        self.indices(axes),
                        self.convert(value, self.kind(value).unconstrained()),
                    )
                };
                primitive.of(axes.iter().zip(values).map(operand))
            }
            Expr::Along(along, indices, body) => {
                Expr::Along(*along, self.indices(indices), boxed(body, own))
            }
        }
    }
}
