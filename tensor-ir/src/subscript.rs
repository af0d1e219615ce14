//! Which element of a tensor a point of the loops refers to.

use std::collections::BTreeSet;

/// A position in [`Program::tensors`](crate::Program::tensors).
pub type TensorId = usize;
/// A position in [`Program::indices`](crate::Program::indices).
pub type IndexId = usize;

/// An integer that is known before any loop starts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Int {
    Literal(i64),
    /// One of the caller's numbers.
    Number(usize),
    /// The range of an index.
    Size(IndexId),
    /// The size of a tensor's axis.
    Axis(TensorId, usize),
    Product(Vec<Int>),
    Sum(Vec<Int>),
}

impl Int {
    /// Visits each of the caller's numbers that it depends on directly.
    pub fn for_each_number(&self, visit: &mut dyn FnMut(usize)) {
        match self {
            Self::Number(slot) => visit(*slot),
            Self::Product(parts) | Self::Sum(parts) => {
                parts.iter().for_each(|part| part.for_each_number(visit))
            }
            Self::Literal(_) | Self::Size(_) | Self::Axis(..) => {}
        }
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Literal(1), factor) | (factor, Self::Literal(1)) => factor.clone(),
            _ => Self::Product(vec![self.clone(), other.clone()]),
        }
    }

    /// The number of points that the indices span together.
    pub fn count(indices: &[IndexId]) -> Self {
        Self::Product(indices.iter().copied().map(Self::Size).collect())
    }
}

/// A tensor with one subscript per axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub tensor: TensorId,
    pub subscripts: Vec<Subscript>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subscript {
    /// An index that covers the whole axis.
    Whole(IndexId),
    /// Indices that cover the axis together in row-major order, and the size declared for them.
    Group(Vec<IndexId>, Option<Int>),
    /// A computed position, which may cover a part of the axis or leave it.
    Sum(Vec<Term>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub factor: Int,
    pub atom: Atom,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    One,
    Index(IndexId),
    /// An element of an integer tensor.
    Lookup(Access),
    /// Division that rounds down, by a positive integer.
    Quotient(Subscript, Int),
    /// What is left by [`Atom::Quotient`]; never negative.
    Remainder(Subscript, Int),
}

impl Subscript {
    pub fn constant(position: Int) -> Self {
        Self::Sum(vec![Term {
            factor: position,
            atom: Atom::One,
        }])
    }

    /// `index + offset`.
    pub fn shifted(index: IndexId, offset: i64) -> Self {
        let term = |factor, atom| Term {
            factor: Int::Literal(factor),
            atom,
        };
        Self::Sum(vec![term(1, Atom::Index(index)), term(offset, Atom::One)])
    }

    /// The index and the offset, if the position is one index plus literals.
    pub fn as_shifted(&self) -> Option<(IndexId, i64)> {
        if let Self::Whole(index) = self {
            return Some((*index, 0));
        }
        let mut index = None;
        let mut offset = 0i64;
        for term in self.terms() {
            match (&term.factor, &term.atom) {
                (Int::Literal(1), Atom::Index(only)) if index.is_none() => index = Some(*only),
                (Int::Literal(part), Atom::One) => offset = offset.checked_add(*part)?,
                _ => return None,
            }
        }
        index.map(|index| (index, offset))
    }

    /// The position with a sum in place of an index, also inside lookups.
    pub fn substituted(&self, index: IndexId, sum: &[Term]) -> Self {
        let mut indices = BTreeSet::new();
        self.collect_indices(&mut indices);
        if !indices.contains(&index) {
            return self.clone();
        }
        let inside = |inner: &Self| inner.substituted(index, sum);
        let mut terms = Vec::new();
        for Term { factor, atom } in self.as_terms(&Int::Size) {
            let atom = match atom {
                Atom::Index(found) if found == index => {
                    terms.extend(sum.iter().map(|part| Term {
                        factor: factor.times(&part.factor),
                        atom: part.atom.clone(),
                    }));
                    continue;
                }
                Atom::Lookup(Access { tensor, subscripts }) => Atom::Lookup(Access {
                    tensor,
                    subscripts: subscripts.iter().map(inside).collect(),
                }),
                Atom::Quotient(inner, by) => Atom::Quotient(inside(&inner), by),
                Atom::Remainder(inner, by) => Atom::Remainder(inside(&inner), by),
                Atom::One | Atom::Index(_) => atom,
            };
            terms.push(Term { factor, atom });
        }
        Self::Sum(terms)
    }

    /// The position that an integer tensor holds.
    pub fn looked_up(positions: Access) -> Self {
        Self::Sum(vec![Term {
            factor: Int::Literal(1),
            atom: Atom::Lookup(positions),
        }])
    }

    /// The indices that cover the axis; none if the position is computed.
    pub fn members(&self) -> &[IndexId] {
        match self {
            Self::Whole(index) => std::slice::from_ref(index),
            Self::Group(members, _) => members,
            Self::Sum(_) => &[],
        }
    }

    pub fn terms(&self) -> &[Term] {
        match self {
            Self::Sum(terms) => terms,
            _ => &[],
        }
    }

    /// Whether the position is a linear function of the indices.
    pub fn is_affine(&self) -> bool {
        self.terms()
            .iter()
            .all(|term| matches!(term.atom, Atom::One | Atom::Index(_)))
    }

    /// Adds every index that the position depends on.
    pub fn collect_indices(&self, into: &mut BTreeSet<IndexId>) {
        match self {
            Self::Whole(index) => into.extend([index]),
            Self::Group(members, _) => into.extend(members),
            Self::Sum(terms) => terms.iter().for_each(|term| match &term.atom {
                Atom::One => {}
                Atom::Index(index) => into.extend([index]),
                Atom::Lookup(access) => into.extend(access.indices()),
                Atom::Quotient(inner, _) | Atom::Remainder(inner, _) => inner.collect_indices(into),
            }),
        }
    }

    /// Visits every read of an integer tensor in this subscript, inner ones first.
    pub fn for_each_lookup<'a>(&'a self, visit: &mut dyn FnMut(&'a Access)) {
        for term in self.terms() {
            match &term.atom {
                Atom::One | Atom::Index(_) => {}
                Atom::Lookup(access) => access.for_each_access(visit),
                Atom::Quotient(inner, _) | Atom::Remainder(inner, _) => {
                    inner.for_each_lookup(visit)
                }
            }
        }
    }

    /// A copy with `index` applied to the indices and `lookup` to the outermost lookups.
    pub fn rewrite(
        &self,
        index: &dyn Fn(IndexId) -> IndexId,
        lookup: &mut dyn FnMut(&Access) -> Access,
    ) -> Self {
        let mut atom = |atom: &Atom| match atom {
            Atom::One => Atom::One,
            Atom::Index(old) => Atom::Index(index(*old)),
            Atom::Lookup(access) => Atom::Lookup(lookup(access)),
            Atom::Quotient(inner, by) => Atom::Quotient(inner.rewrite(index, lookup), by.clone()),
            Atom::Remainder(inner, by) => Atom::Remainder(inner.rewrite(index, lookup), by.clone()),
        };
        match self {
            Self::Whole(old) => Self::Whole(index(*old)),
            Self::Group(members, size) => Self::Group(
                members.iter().map(|&old| index(old)).collect(),
                size.clone(),
            ),
            Self::Sum(terms) => Self::Sum(
                terms
                    .iter()
                    .map(|term| Term {
                        factor: term.factor.clone(),
                        atom: atom(&term.atom),
                    })
                    .collect(),
            ),
        }
    }

    pub fn rename(&self, index: &dyn Fn(IndexId) -> IndexId) -> Self {
        self.rewrite(index, &mut |access| access.rename(index))
    }
}

impl Access {
    /// The access in which each index covers one axis.
    pub fn whole(tensor: TensorId, indices: impl IntoIterator<Item = IndexId>) -> Self {
        Self {
            tensor,
            subscripts: indices.into_iter().map(Subscript::Whole).collect(),
        }
    }

    pub fn indices(&self) -> BTreeSet<IndexId> {
        let mut indices = BTreeSet::new();
        self.subscripts
            .iter()
            .for_each(|subscript| subscript.collect_indices(&mut indices));
        indices
    }

    /// The indices in the order of the axes that first use them.
    pub fn ordered_indices(&self) -> Vec<IndexId> {
        let (mut ordered, mut seen) = (Vec::new(), BTreeSet::new());
        for subscript in &self.subscripts {
            subscript.collect_indices(&mut seen);
            let fresh: Vec<_> = seen
                .iter()
                .filter(|index| !ordered.contains(*index))
                .collect();
            ordered.extend(fresh);
        }
        ordered
    }

    pub fn is_affine(&self) -> bool {
        self.subscripts.iter().all(Subscript::is_affine)
    }

    /// Visits the lookups in the subscripts, then this access.
    pub fn for_each_access<'a>(&'a self, visit: &mut dyn FnMut(&'a Access)) {
        self.subscripts
            .iter()
            .for_each(|subscript| subscript.for_each_lookup(visit));
        visit(self);
    }

    pub fn rename(&self, index: &dyn Fn(IndexId) -> IndexId) -> Self {
        Self {
            tensor: self.tensor,
            subscripts: self.subscripts.iter().map(|s| s.rename(index)).collect(),
        }
    }

    /// The access with this and each looked-up tensor swapped for another.
    pub fn retarget(&self, tensor: &mut dyn FnMut(TensorId) -> TensorId) -> Self {
        let subscripts = self
            .subscripts
            .iter()
            .map(|it| it.rewrite(&|index| index, &mut |lookup| lookup.retarget(tensor)))
            .collect();
        Self {
            tensor: tensor(self.tensor),
            subscripts,
        }
    }

    /// The indices whose values follow from the element addressed. If that is all of them, no element
    /// is hit twice.
    ///
    /// `range` gives the literal ranges. With `trust_numbers`, a factor that the caller supplies is
    /// taken to be non-zero, which must then be checked at run time.
    pub fn determined(
        &self,
        range: &dyn Fn(IndexId) -> Option<i64>,
        trust_numbers: bool,
    ) -> BTreeSet<IndexId> {
        let mut known = BTreeSet::new();
        loop {
            let before = known.len();
            for subscript in &self.subscripts {
                if separates(subscript.terms(), &known, range, trust_numbers) {
                    subscript.collect_indices(&mut known);
                }
            }
            if known.len() == before {
                return known;
            }
        }
    }
}

/// Whether different values of the indices outside `known` always give different sums.
fn separates(
    terms: &[Term],
    known: &BTreeSet<IndexId>,
    range: &dyn Fn(IndexId) -> Option<i64>,
    trust_numbers: bool,
) -> bool {
    let mut open = Vec::new();
    for term in terms {
        let mut indices = BTreeSet::new();
        Subscript::Sum(vec![term.clone()]).collect_indices(&mut indices);
        match term.atom {
            _ if indices.is_subset(known) => {}
            Atom::Index(index) => open.push((&term.factor, index)),
            _ => return false,
        }
    }
    let mut digits = Vec::new();
    for &(factor, index) in &open {
        match factor {
            Int::Literal(factor) => digits.push((i128::from(*factor).abs(), index)),
            _ => return trust_numbers && open.len() == 1,
        }
    }
    // As in a positional number system, each step must exceed all that the smaller ones can add.
    digits.sort_unstable();
    let mut reach = Some(0i128);
    digits.into_iter().all(|(step, index)| {
        let clear = reach.is_some_and(|reach| step > reach);
        reach = reach
            .zip(range(index))
            .map(|(reach, n)| reach.saturating_add(step * i128::from(n.max(1) - 1)));
        clear
    })
}
