//! Copies the statements of an elaborated program into another, changing their parts on the way.

use crate::*;

/// What becomes of each part. Every method but the first three defaults to a plain copy.
pub trait Rewrite {
    /// Takes an access whose subscripts are still the old ones.
    fn access(&mut self, access: &Access) -> Access;

    fn index(&self, index: IndexId) -> IndexId;

    fn int(&self, int: &Int) -> Int;

    /// Takes a literal, a number or an index's value.
    fn leaf(&self, leaf: &Expr) -> Expr {
        if let Expr::Index(index) = leaf {
            Expr::Index(self.index(*index))
        } else {
            leaf.clone()
        }
    }

    fn subscript(&mut self, subscript: &Subscript) -> Subscript {
        match subscript {
            Subscript::Whole(index) => Subscript::Whole(self.index(*index)),
            Subscript::Group(members, size) => Subscript::Group(
                self.indices(members),
                size.as_ref().map(|size| self.int(size)),
            ),
            Subscript::Sum(terms) => {
                Subscript::Sum(terms.iter().map(|term| self.term(term)).collect())
            }
        }
    }

    fn term(&mut self, Term { factor, atom }: &Term) -> Term {
        let atom = match atom {
            Atom::One => Atom::One,
            Atom::Index(index) => Atom::Index(self.index(*index)),
            Atom::Lookup(access) => Atom::Lookup(self.access(access)),
            Atom::Quotient(inner, by) => Atom::Quotient(self.subscript(inner), self.int(by)),
            Atom::Remainder(inner, by) => Atom::Remainder(self.subscript(inner), self.int(by)),
        };
        Term {
            factor: self.int(factor),
            atom,
        }
    }

    fn indices(&self, indices: &[IndexId]) -> Vec<IndexId> {
        indices.iter().map(|&index| self.index(index)).collect()
    }

    /// The indices that a primitive binds for one operand.
    fn axes(&self, indices: &[IndexId]) -> Vec<IndexId> {
        self.indices(indices)
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr {
            Expr::Literal(_) | Expr::Number(_) | Expr::Index(_) => self.leaf(expr),
            Expr::Read(access) => Expr::Read(self.access(access)),
            Expr::Pad(access, fill) => Expr::Pad(self.access(access), self.expr(fill).into()),
            Expr::Keep(access, inner) => Expr::Keep(self.access(access), self.expr(inner).into()),
            Expr::Call(op, arguments) => {
                Expr::Call(*op, arguments.iter().map(|it| self.expr(it)).collect())
            }
            Expr::Primitive(primitive, axes, values) => primitive.of(axes
                .iter()
                .zip(values)
                .map(|(axes, value)| (self.axes(axes), self.expr(value)))),
            Expr::Cast(to, inner) => Expr::Cast(*to, self.expr(inner).into()),
            Expr::Reduce(reducer, bound, body) => {
                Expr::Reduce(*reducer, self.indices(bound), self.expr(body).into())
            }
            Expr::Along(along, indices, body) => {
                Expr::Along(*along, self.indices(indices), self.expr(body).into())
            }
        }
    }

    fn statement(
        &mut self,
        Statement {
            target,
            mode,
            value,
        }: &Statement,
    ) -> Statement {
        Statement {
            value: self.expr(value),
            target: self.access(target),
            mode: *mode,
        }
    }
}

impl Subscript {
    /// The position as a sum. `size` gives the ranges of a group's members.
    pub fn as_terms(&self, size: &dyn Fn(IndexId) -> Int) -> Vec<Term> {
        let members = self.members();
        let digit = |(place, &index): (usize, &IndexId)| {
            let factor = match &members[place + 1..] {
                [] => Int::Literal(1),
                inner => Int::Product(inner.iter().map(|&member| size(member)).collect()),
            };
            Term {
                factor,
                atom: Atom::Index(index),
            }
        };
        members
            .iter()
            .enumerate()
            .map(digit)
            .chain(self.terms().iter().cloned())
            .collect()
    }
}

/// Gives an expression other indices.
pub struct Renaming<F>(pub F);

impl<F: Fn(IndexId) -> IndexId> Rewrite for Renaming<F> {
    fn access(&mut self, access: &Access) -> Access {
        access.rename(&self.0)
    }

    fn index(&self, index: IndexId) -> IndexId {
        self.0(index)
    }

    fn int(&self, int: &Int) -> Int {
        int.clone()
    }
}

/// The index on each axis, if each stands alone and none twice.
pub fn plain_indices(access: &Access) -> Option<Vec<IndexId>> {
    let bare = |subscript: &Subscript| match subscript {
        Subscript::Whole(index) => Some(*index),
        _ => None,
    };
    let indices: Vec<_> = access.subscripts.iter().map(bare).collect::<Option<_>>()?;
    (access.indices().len() == indices.len()).then_some(indices)
}

/// Turns the indices of one access into those on the same axes of another, if both have [plain](plain_indices) ones.
pub fn by_axis(
    from: &Access,
    to: &Access,
) -> Option<Renaming<impl Fn(IndexId) -> IndexId + use<>>> {
    let (own, theirs) = (plain_indices(from)?, plain_indices(to)?);
    Some(Renaming(move |index| {
        let axis = own.iter().position(|&it| it == index);
        axis.map_or(index, |axis| theirs[axis])
    }))
}
