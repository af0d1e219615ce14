//! Where the element type of each tensor of a loop comes from. It follows the order in which elaboration finds it.

use crate::ast::*;
use indicial_ir::{DType, Scalar, function::Class};
use std::collections::HashMap;

/// Where two meet, the later variant wins, and else the first of them.
#[derive(Clone, Copy)]
pub enum Guess {
    Unknown,
    IntegerLiteral,
    FloatLiteral,
    Number(HostUse),
    /// A number that is all of a definition, and so no longer adapts.
    SettledNumber(HostUse),
    Cast(Type),
    Tensor(HostId),
}

impl Guess {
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

    fn join(self, other: Self) -> Self {
        if other.strength() > self.strength() {
            other
        } else {
            self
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
        tensors: targets().map(|host| (host, Guess::Unknown)).collect(),
        variables: HashMap::new(),
        is_settled: true,
    };
    for _ in 0..=statements.len() {
        for Statement { target, value, .. } in statements {
            guesser.is_settled = true;
            let guess = guesser.guess(value);
            let guess = if guesser.is_settled {
                guess.settled()
            } else {
                guess
            };
            guesser.tensors.insert(target.operand.id, guess);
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
            .unwrap_or(Guess::Tensor(host));
        self.is_settled &= guess.strength() == Guess::SETTLED;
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
        let common = |parts: &[Guess]| parts.iter().copied().fold(Guess::Unknown, Guess::join);
        let of_class = |class| match class {
            Class::Numeric => common(&parts),
            Class::Float => common(&parts).join(Guess::FloatLiteral),
            Class::Compare | Class::Logic => Guess::fixed(DType::Bool),
            Class::Select => common(&parts[1..]),
        };
        match &expr.kind {
            Kind::Literal(Scalar::Int(_)) => Guess::IntegerLiteral,
            Kind::Literal(Scalar::Float(_)) => Guess::FloatLiteral,
            Kind::Literal(Scalar::Bool(_)) => Guess::fixed(DType::Bool),
            Kind::Number(host) => Guess::Number(*host),
            Kind::Index(_) => Guess::fixed(DType::I64),
            Kind::Read(access) | Kind::Pad(access, _) => self.read(access).join(common(&parts)),
            Kind::Call(op, _) => of_class(op.class()),
            Kind::Cast(to, _) => Guess::Cast(*to),
            Kind::Reduce(Reduction { reducer, .. }, _) => reducer
                .fixed_result()
                .map_or(of_class(reducer.class()), Guess::fixed),
            Kind::Along(along, ..) => of_class(along.class()),
            Kind::Group(_) | Kind::Let(..) => common(&parts),
            Kind::Variable(variable) => self.variables[variable],
        }
    }
}
