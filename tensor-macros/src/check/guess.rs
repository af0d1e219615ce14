//! Where the element type of each tensor of a loop comes from. It follows the order in which elaboration finds it.

use crate::ast::*;
use indicial_ir::{DType, Op, Scalar, function::Class};
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct Guess {
    pub basis: Basis,
    pub domain: Domain,
}

/// How the type follows from that of its basis.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Same,
    Real,
    Complex,
}

/// Where two meet, the later variant wins, and else the first of them.
#[derive(Clone, Copy)]
pub enum Basis {
    Unknown,
    IntegerLiteral,
    FloatLiteral,
    Number(HostUse),
    /// A number that is all of a definition, and so no longer adapts.
    SettledNumber(HostUse),
    Cast(Type),
    Tensor(HostId),
}

impl From<Basis> for Guess {
    fn from(basis: Basis) -> Self {
        Self {
            basis,
            domain: Domain::Same,
        }
    }
}

impl Guess {
    fn join(self, other: Self) -> Self {
        let stronger = if other.basis.strength() > self.basis.strength() {
            other
        } else {
            self
        };
        let is_complex = self.domain == Domain::Complex || other.domain == Domain::Complex;
        Self {
            domain: if is_complex {
                Domain::Complex
            } else {
                stronger.domain
            },
            ..stronger
        }
    }
}

impl Basis {
    const SETTLED: u8 = 4;

    fn strength(self) -> u8 {
        match self {
            Self::Unknown => 0,
            Self::IntegerLiteral => 1,
            Self::FloatLiteral => 2,
            Self::Number(_) => 3,
            Self::SettledNumber(_) | Self::Cast(_) | Self::Tensor(_) => Self::SETTLED,
        }
    }

    fn fixed(dtype: DType) -> Self {
        Self::Cast(Type::Fixed(dtype))
    }

    /// What it is when it meets no other.
    pub fn settled(self) -> Self {
        match self {
            Self::Unknown | Self::FloatLiteral => Self::fixed(DType::F32),
            Self::IntegerLiteral => Self::fixed(DType::I64),
            Self::Number(host) => Self::SettledNumber(host),
            _ => self,
        }
    }
}

/// A guess for each statement of a loop.
pub fn guesses(statements: &[Statement]) -> Vec<Guess> {
    let targets = || statements.iter().map(|it| it.target.operand.id);
    let mut guesser = Guesser {
        tensors: targets()
            .map(|host| (host, Basis::Unknown.into()))
            .collect(),
        variables: HashMap::new(),
        is_settled: true,
    };
    for _ in 0..=statements.len() {
        for Statement { target, value, .. } in statements {
            guesser.is_settled = true;
            let guess = guesser.guess(value);
            let basis = if guesser.is_settled {
                guess.basis.settled()
            } else {
                guess.basis
            };
            guesser
                .tensors
                .insert(target.operand.id, Guess { basis, ..guess });
        }
    }
    targets().map(|host| guesser.tensors[&host]).collect()
}

struct Guesser {
    tensors: HashMap<HostId, Guess>,
    variables: HashMap<VariableId, Guess>,
    /// Whether all tensors that the statement has read have their types.
    is_settled: bool,
}

impl Guesser {
    fn tensor(&mut self, host: HostId) -> Guess {
        let guess = self
            .tensors
            .get(&host)
            .copied()
            .unwrap_or(Basis::Tensor(host).into());
        self.is_settled &= guess.basis.strength() == Basis::SETTLED;
        guess
    }

    fn read(&mut self, access: &Access) -> Guess {
        access.for_each_part(&mut |part| {
            if let Part::Lookup(lookup) = part {
                self.tensor(lookup.operand.id);
            }
        });
        self.tensor(access.operand.id)
    }

    fn guess(&mut self, expr: &Expr) -> Guess {
        if let Kind::Let(variable, both) = &expr.kind {
            let value = self.guess(&both[0]);
            self.variables.insert(*variable, value);
            return self.guess(&both[1]);
        }
        let parts: Vec<_> = expr.children().iter().map(|it| self.guess(it)).collect();
        let common = |parts: &[Guess]| {
            parts
                .iter()
                .copied()
                .fold(Basis::Unknown.into(), Guess::join)
        };
        let of_class = |class| match class {
            Class::Arithmetic | Class::Numeric | Class::Integer | Class::Bitwise => common(&parts),
            Class::Float | Class::Inexact => common(&parts).join(Basis::FloatLiteral.into()),
            Class::Compare | Class::Logic => Basis::fixed(DType::Bool).into(),
            Class::Select => common(&parts[1..]),
        };
        match &expr.kind {
            Kind::Literal(Scalar::Int(_)) => Basis::IntegerLiteral.into(),
            Kind::Literal(Scalar::Float(_)) => Basis::FloatLiteral.into(),
            Kind::Literal(other) => Basis::fixed(other.dtype()).into(),
            Kind::Number(host) => Basis::Number(*host).into(),
            Kind::Index(_) => Basis::fixed(DType::I64).into(),
            Kind::Read(access) | Kind::Pad(access, _) => self.read(access).join(common(&parts)),
            Kind::Call(Op::Complex, _) => Guess {
                domain: Domain::Complex,
                ..of_class(Class::Float)
            },
            Kind::Call(op, _) if op.gives_real() => Guess {
                domain: Domain::Real,
                ..of_class(op.class())
            },
            Kind::Call(op, _) => of_class(op.class()),
            Kind::Cast(to, _) => Basis::Cast(*to).into(),
            Kind::Reduce(Reduction { reducer, .. }, _) => reducer
                .fixed_result()
                .map_or(of_class(reducer.class()), |dtype| {
                    Basis::fixed(dtype).into()
                }),
            Kind::Along(along, ..) => of_class(along.class()),
            Kind::Group(_) | Kind::Let(..) => common(&parts),
            Kind::Variable(variable) => self.variables[variable],
        }
    }
}
