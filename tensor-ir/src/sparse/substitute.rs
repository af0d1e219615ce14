//! Replaces an index by the row or column of a stored entry.

use crate::*;

pub struct Substitution<'a> {
    pub index: IndexId,
    /// The read that gives the index its value.
    pub lookup: Access,
    /// The indices of the program. Those in groups have given ranges.
    pub declared: &'a [Index],
}

impl Substitution<'_> {
    /// Takes an expression in which nothing runs along the index.
    pub fn expr(&self, expr: &mut Expr) {
        expr.rewrite(&mut |expr| match expr {
            Expr::Index(index) if *index == self.index => {
                *expr = Expr::Read(self.lookup.clone()).cast(DType::I64);
            }
            Expr::Read(access) | Expr::Pad(access, _) => self.access(access),
            _ => {}
        });
    }

    pub fn access(&self, access: &mut Access) {
        access
            .subscripts
            .iter_mut()
            .for_each(|subscript| self.subscript(subscript));
    }

    fn subscript(&self, subscript: &mut Subscript) {
        if subscript.members().contains(&self.index) {
            *subscript = Subscript::Sum(subscript.as_terms(&|member| self.range(member)));
        }
        let Subscript::Sum(terms) = subscript else {
            return;
        };
        for term in terms {
            match &mut term.atom {
                Atom::Index(index) if *index == self.index => {
                    term.atom = Atom::Lookup(self.lookup.clone())
                }
                Atom::Lookup(access) => self.access(access),
                Atom::Quotient(inner, _) | Atom::Remainder(inner, _) => self.subscript(inner),
                Atom::One | Atom::Index(_) => {}
            }
        }
    }

    fn range(&self, index: IndexId) -> Int {
        match &self.declared[index].range {
            Range::Given(size) => size.clone(),
            _ => unreachable!("the members of a group have given ranges"),
        }
    }
}
