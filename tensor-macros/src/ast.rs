//! The notation as it was written. Every node keeps its span, so that errors can point at it.

use indicial_ir::{Along, DType, Op, Reducer, Scalar};
use proc_macro2::{Span, TokenStream};

/// The name under which `..` is treated like an index.
pub const LEADING: &str = "..";

#[derive(Default)]
pub struct Block {
    pub hosts: Vec<Host>,
    pub statements: Vec<Statement>,
    pub loops: Vec<ForLoop>,
    pub results: Vec<HostUse>,
    /// Whether the value is a tuple. No results make the empty one.
    pub is_tuple: bool,
}

/// `for t { … }`.
pub struct ForLoop {
    pub time: Name,
    pub range: Option<Size>,
    pub is_reversed: bool,
    /// Positions in [`Block::statements`].
    pub statements: std::ops::Range<usize>,
}

/// A piece of the caller's Rust: a path, `{expr}` or a type. Equal paths are one host.
pub struct Host {
    pub tokens: TokenStream,
    pub text: String,
    /// Whether it is a single name, which a statement could define.
    pub is_name: bool,
    /// The names that stand alone in the brackets of a path, as in `layers[n].w`.
    pub selectors: Vec<Name>,
}

/// A position in [`Block::hosts`].
pub type HostId = usize;

#[derive(Clone, Copy)]
pub struct HostUse {
    pub id: HostId,
    pub span: Span,
}

/// An index, or `..`.
#[derive(Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// What follows `<`.
#[derive(Clone, Copy)]
pub enum Size {
    Literal(i64),
    Value(HostId),
}

pub struct Statement {
    pub is_mut: bool,
    pub target: Access,
    /// The operator before `=`, if any.
    pub update: Option<Op>,
    pub equals: Span,
    pub value: Expr,
    /// Those on the left and those after `where`.
    pub ranges: Vec<(Name, Size)>,
}

#[derive(Clone)]
pub struct Access {
    pub operand: HostUse,
    pub subscripts: Vec<Subscript>,
    pub brackets: Span,
}

#[derive(Clone)]
pub struct Subscript {
    pub form: Form,
    pub span: Span,
    pub text: String,
}

#[derive(Clone)]
pub enum Form {
    Whole(Name),
    Group(Vec<Name>, Option<Size>),
    Sum(Vec<Term>),
}

#[derive(Clone)]
pub struct Term {
    pub factor: Factor,
    pub atom: Atom,
}

/// The product of a literal and some of the caller's integers.
#[derive(Clone)]
pub struct Factor {
    pub literal: i64,
    pub hosts: Vec<HostUse>,
}

#[derive(Clone)]
pub enum Atom {
    One,
    Index(Name),
    Lookup(Access),
    /// With `Div` or `Rem`.
    Divide(Op, Vec<Term>, Factor),
}

pub struct Expr {
    pub kind: Kind,
    /// The token to blame: the operator, the function's name, or the operand.
    pub span: Span,
}

pub enum Kind {
    Literal(Scalar),
    /// A host without subscripts. A bare name may still turn out to be an index.
    Number(HostUse),
    Index(Name),
    Read(Access),
    Pad(Access, Box<Expr>),
    Call(Op, Vec<Expr>),
    Cast(Type, Box<Expr>),
    Reduce(Reduction, Box<Expr>),
    Along(Along, Vec<Name>, Box<Expr>),
    /// Parentheses, which end a product.
    Group(Box<Expr>),
    /// An argument of a user's function or a `let` in one: its value, and then the expression that uses it.
    Let(VariableId, Box<[Expr; 2]>),
    Variable(VariableId),
}

/// Unique within a block.
pub type VariableId = usize;

pub struct Reduction {
    pub reducer: Reducer,
    pub bound: Vec<(Name, Option<Size>)>,
    pub is_implicit: bool,
}

#[derive(Clone, Copy)]
pub enum Type {
    Fixed(DType),
    Named(HostId),
}

/// One of the things that a subscript is made of.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Index(&'a Name),
    Lookup(&'a Access),
    Number(HostUse),
}

impl Access {
    /// Visits the parts of every subscript, also those inside lookups.
    pub fn for_each_part<'a>(&'a self, visit: &mut dyn FnMut(Part<'a>)) {
        for subscript in &self.subscripts {
            match &subscript.form {
                Form::Whole(name) => visit(Part::Index(name)),
                Form::Group(members, _) => members.iter().map(Part::Index).for_each(&mut *visit),
                Form::Sum(terms) => visit_terms(terms, visit),
            }
        }
    }

    /// Every use of an index, in order.
    pub fn indices(&self) -> Vec<&Name> {
        let mut names = Vec::new();
        self.for_each_part(&mut |part| {
            if let Part::Index(name) = part {
                names.push(name);
            }
        });
        names
    }
}

fn visit_terms<'a>(terms: &'a [Term], visit: &mut dyn FnMut(Part<'a>)) {
    for Term { factor, atom } in terms {
        factor
            .hosts
            .iter()
            .for_each(|&host| visit(Part::Number(host)));
        match atom {
            Atom::One => {}
            Atom::Index(name) => visit(Part::Index(name)),
            Atom::Lookup(access) => {
                visit(Part::Lookup(access));
                access.for_each_part(visit);
            }
            Atom::Divide(_, inner, divisor) => {
                visit_terms(inner, visit);
                divisor
                    .hosts
                    .iter()
                    .for_each(|&host| visit(Part::Number(host)));
            }
        }
    }
}

macro_rules! children {
    ($kind:expr, $one:path, $two:ident, $none:expr) => {
        match $kind {
            Kind::Literal(_)
            | Kind::Number(_)
            | Kind::Index(_)
            | Kind::Read(_)
            | Kind::Variable(_) => $none,
            Kind::Let(_, both) => both.$two(),
            Kind::Call(_, arguments) => arguments,
            Kind::Pad(_, inner)
            | Kind::Cast(_, inner)
            | Kind::Reduce(_, inner)
            | Kind::Along(_, _, inner)
            | Kind::Group(inner) => $one(inner),
        }
    };
}

impl Expr {
    pub fn children(&self) -> &[Self] {
        children!(&self.kind, std::slice::from_ref, as_slice, &[])
    }

    pub fn children_mut(&mut self) -> &mut [Self] {
        children!(&mut self.kind, std::slice::from_mut, as_mut_slice, &mut [])
    }

    /// Visits this expression and then everything in it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        self.children().iter().for_each(|child| child.walk(visit));
    }

    /// Lets `change` rewrite this expression and then everything in it.
    pub fn rewrite(&mut self, change: &mut dyn FnMut(&mut Self)) {
        change(self);
        self.children_mut()
            .iter_mut()
            .for_each(|child| child.rewrite(change));
    }

    /// The indices that this node itself uses, leaving out its children and what it binds.
    pub fn own_indices(&self) -> Vec<&Name> {
        match &self.kind {
            Kind::Index(name) => vec![name],
            Kind::Read(access) | Kind::Pad(access, _) => access.indices(),
            Kind::Along(_, names, _) => names.iter().collect(),
            _ => vec![],
        }
    }

    /// The indices that this node binds.
    pub fn bound(&self) -> impl Iterator<Item = &Name> {
        let bound = if let Kind::Reduce(reduction, _) = &self.kind {
            &reduction.bound[..]
        } else {
            &[]
        };
        bound.iter().map(|(name, _)| name)
    }

    /// Whether this is `a < b` or the like, where an index may be written bare and types may mix.
    pub fn is_comparison(&self) -> bool {
        matches!(
            self.kind,
            Kind::Call(Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge, _)
        )
    }
}
