//! The notation with its names resolved and its sums made explicit.

use crate::{Access, Along, DType, IndexId, Int, Limit, Op, Primitive, Reducer, Scalar, TensorId};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub tensors: Vec<TensorDecl>,
    /// Statements that share an index have the same range for it.
    pub indices: Vec<Index>,
    /// How many numbers the caller passes.
    pub numbers: usize,
    pub statements: Vec<Statement>,
    pub results: Vec<TensorId>,
    /// Only elaboration adds these.
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TensorDecl {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The caller's, and only read.
    Input,
    /// The caller's, and written.
    Place,
    /// Made by a statement.
    Defined,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub name: String,
    pub range: Range,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Range {
    /// That of the axes where the index stands alone.
    Axis,
    Given(Int),
    /// `..`, which stands for any number of leading axes until the program is elaborated.
    Leading,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub target: Access,
    pub mode: Mode,
    pub value: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Define,
    Assign,
    /// `+=`, `-=`, `*=` or `/=`.
    Update(Op),
}

impl Mode {
    /// Whether the result is well defined when an element is hit more than once.
    pub fn accumulates(self) -> bool {
        matches!(self, Self::Update(Op::Add | Op::Sub))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(Scalar),
    /// One of the caller's numbers. Like a literal, it takes the type that it meets.
    Number(usize),
    /// The value of an index, an `i64`.
    Index(IndexId),
    Read(Access),
    /// A read that gives the second expression where it is out of range.
    Pad(Access, Box<Expr>),
    Call(Op, Vec<Expr>),
    Cast(Type, Box<Expr>),
    Reduce(Reducer, Vec<IndexId>, Box<Expr>),
    Along(Along, Vec<IndexId>, Box<Expr>),
    /// A value that is also stored, for a backward program. Only differentiation makes these.
    Keep(Access, Box<Expr>),
    /// Only ever the whole value of a definition. It binds the axes of its operands. See [`Primitive::of`].
    Primitive(Primitive, Vec<Vec<IndexId>>, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Fixed(DType),
    /// The type of one of the caller's numbers; this is how a generic parameter gets in.
    OfNumber(usize),
}

impl Program {
    /// Copies its one operand, of any rank, and converts it to `dtype`.
    pub fn copy(dtype: DType) -> Self {
        let mut program = Self::default();
        let all = program.add_index("..", Range::Leading);
        let [source, target] =
            [Role::Input, Role::Defined].map(|role| program.add_tensor("copy", role));
        let value = Expr::Read(Access::whole(source, [all])).cast(dtype);
        program.statements.push(Statement {
            target: Access::whole(target, [all]),
            mode: Mode::Define,
            value,
        });
        program.results.push(target);
        program
    }

    pub fn add_tensor(&mut self, name: impl Into<String>, role: Role) -> TensorId {
        self.tensors.push(TensorDecl {
            name: name.into(),
            role,
        });
        self.tensors.len() - 1
    }

    pub fn add_index(&mut self, name: impl Into<String>, range: Range) -> IndexId {
        self.indices.push(Index {
            name: name.into(),
            range,
        });
        self.indices.len() - 1
    }

    /// The tensors that the caller passes, in the order in which it passes them: inputs, then places.
    pub fn operands(&self) -> impl Iterator<Item = TensorId> {
        let with_role =
            move |role| (0..self.tensors.len()).filter(move |&id| self.tensors[id].role == role);
        with_role(Role::Input).chain(with_role(Role::Place))
    }

    pub fn literal_range(&self, index: IndexId) -> Option<i64> {
        match self.indices[index].range {
            Range::Given(Int::Literal(size)) => Some(size),
            _ => None,
        }
    }

    /// Whether a write through `target` hits no element twice. See [`Access::determined`].
    pub fn is_injective(&self, target: &Access, trust_numbers: bool) -> bool {
        target.determined(&|index| self.literal_range(index), trust_numbers) == target.indices()
    }
}

impl Statement {
    /// Visits every access on the right side, then those on the left.
    pub fn for_each_access<'a>(&'a self, visit: &mut dyn FnMut(&'a Access)) {
        self.value.for_each_access(visit);
        self.target.for_each_access(visit);
    }

    /// Visits every access but the target itself.
    pub fn for_each_read<'a>(&'a self, visit: &mut dyn FnMut(&'a Access)) {
        self.value.for_each_access(visit);
        for subscript in &self.target.subscripts {
            subscript.for_each_lookup(visit);
        }
    }

    /// The indices on the left, and those that the right side binds.
    pub fn indices(&self) -> BTreeSet<IndexId> {
        let mut indices = self.target.indices();
        self.value.walk(&mut |expr| match expr {
            Expr::Reduce(_, bound, _) => indices.extend(bound),
            Expr::Primitive(_, axes, _) => indices.extend(axes.iter().flatten()),
            _ => {}
        });
        indices
    }
}

impl Expr {
    pub fn float(value: f64) -> Self {
        Self::Literal(Scalar::Float(value))
    }

    /// A literal in the compute type of `dtype`, for a program that is already elaborated.
    pub fn constant(value: f64, dtype: DType) -> Self {
        Self::float(value).cast(dtype.compute())
    }

    pub fn int(value: i64) -> Self {
        Self::Literal(Scalar::Int(value))
    }

    /// Whether it is a literal zero, of any type.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Cast(_, inner) => inner.is_zero(),
            Self::Literal(value) => !value.to_bool(),
            _ => false,
        }
    }

    pub fn cast(self, to: DType) -> Self {
        Self::Cast(Type::Fixed(to), Box::new(self))
    }

    /// The reduction of this over some indices, or itself if there are none.
    pub fn over(self, reducer: Reducer, bound: &[IndexId]) -> Self {
        if bound.is_empty() {
            self
        } else {
            Self::Reduce(reducer, bound.to_vec(), self.into())
        }
    }

    pub fn children(&self) -> &[Self] {
        match self {
            Self::Literal(_) | Self::Number(_) | Self::Index(_) | Self::Read(_) => &[],
            Self::Call(_, arguments) | Self::Primitive(_, _, arguments) => arguments,
            Self::Pad(_, inner)
            | Self::Cast(_, inner)
            | Self::Reduce(_, _, inner)
            | Self::Along(_, _, inner)
            | Self::Keep(_, inner) => std::slice::from_ref(inner),
        }
    }

    pub fn children_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Literal(_) | Self::Number(_) | Self::Index(_) | Self::Read(_) => &mut [],
            Self::Call(_, arguments) | Self::Primitive(_, _, arguments) => arguments,
            Self::Pad(_, inner)
            | Self::Cast(_, inner)
            | Self::Reduce(_, _, inner)
            | Self::Along(_, _, inner)
            | Self::Keep(_, inner) => std::slice::from_mut(inner),
        }
    }

    /// Lets `change` rewrite everything in this expression, and then the expression itself.
    pub fn rewrite(&mut self, change: &mut dyn FnMut(&mut Self)) {
        self.children_mut()
            .iter_mut()
            .for_each(|child| child.rewrite(change));
        change(self);
    }

    /// Turns every read to another tensor.
    pub fn retarget(&mut self, tensor: &mut dyn FnMut(TensorId) -> TensorId) {
        self.rewrite(&mut |expr| {
            if let Self::Read(access) | Self::Pad(access, _) = expr {
                *access = access.retarget(tensor);
            }
        });
    }

    /// Visits this expression and then everything in it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        self.children().iter().for_each(|child| child.walk(visit));
    }

    pub fn for_each_access<'a>(&'a self, visit: &mut dyn FnMut(&'a Access)) {
        self.walk(&mut |expr| {
            if let Self::Read(access) | Self::Pad(access, _) = expr {
                access.for_each_access(visit);
            }
        });
    }

    /// The indices that the value depends on.
    pub fn free_indices(&self) -> BTreeSet<IndexId> {
        let mut free: BTreeSet<_> = self
            .children()
            .iter()
            .flat_map(Self::free_indices)
            .collect();
        match self {
            Self::Index(index) => free.extend([index]),
            Self::Read(access) | Self::Pad(access, _) => free.extend(access.indices()),
            Self::Reduce(_, bound, _) => free.retain(|index| !bound.contains(index)),
            Self::Along(_, along, _) => free.extend(along),
            Self::Primitive(..) => free.clear(),
            _ => {}
        }
        free
    }
}
