//! Streams: statements that run one tile at a time, so that the large values between them are never stored.
//!
//! 1. `flatten` gives every reduction a statement of its own, so that the spelling makes no difference.
//! 2. `wide` finds, for the sizes of a call, the values that are much larger than what they are made from and reduced to.
//! 3. `online` rewrites their uses so that no tile needs the whole of a row, as flash attention does by hand.
//! 4. `region` gathers the statements around them, and `cuts` finds the axes along which those can be tiled.
//! 5. `body` writes the program for one tile, and `mask` finds the tiles that add nothing.
//! 6. On a device with kernels for whole streams, `route` says which kernels those are, in place of a body.
//!
//! The first three only turn a program into another. Its gradient computes the wide values again, and is a stream in
//! its turn.

mod body;
mod choice;
mod cuts;
mod flatten;
mod mask;
mod online;
mod region;
mod route;
mod wide;

pub(crate) use body::TileBody;
pub use choice::{Streamable, Thresholds, WideSet};
pub use mask::Mask;
pub(crate) use region::{Region, regions};
pub(crate) use route::{Leg, Part, Route};

use crate::{
    rewrite::{Renaming, plain_indices},
    *,
};
use std::collections::{BTreeMap, BTreeSet};

/// A program in the form that streams need.
pub struct Streamed {
    pub typed: Typed,
    pub(crate) wide: BTreeSet<TensorId>,
    /// For some definitions, a condition outside which their values are not used.
    pub(crate) guards: BTreeMap<TensorId, Expr>,
    /// By region. One with no route is a loop over tiles.
    pub(crate) routes: Vec<Option<Route>>,
}

/// How a loop covers the tiles of a stream. The numbers of its body end in the start and the length of each cut.
#[derive(Clone, Debug)]
pub struct Tiling {
    /// In the order in which a tile should grow along them.
    pub cuts: Vec<Cut>,
    /// Whether the first cut is a side of the tile of its own, which the others are the rows of.
    pub has_columns: bool,
    /// For each wide value, the indices of it that are not cut.
    pub stored: Vec<Vec<IndexId>>,
    /// The same for each statement's loops.
    pub computed: Vec<Vec<IndexId>>,
    /// The indices of the first wide value.
    pub widest: Vec<IndexId>,
    /// It trims the first cut.
    pub mask: Option<Mask>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// One of the indices that run along it.
    pub index: IndexId,
    /// Whether tiles that differ only along it write the same elements.
    pub is_serial: bool,
    /// Whether a tile must have all of it that the mask leaves.
    pub is_whole: bool,
    pub is_in_mask: bool,
}

fn contains(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    expr.walk(&mut |part| found |= is_wanted(part));
    found
}

fn reads(statement: &Statement) -> Vec<&Access> {
    let mut reads = Vec::new();
    statement.for_each_read(&mut |access| reads.push(access));
    reads
}

/// Looks through conversions that lose nothing of a float.
fn uncast<'a>(typed: &Typed, expr: &'a Expr) -> &'a Expr {
    match expr {
        Expr::Cast(Type::Fixed(to), inner) if *to == typed.dtype(inner) => uncast(typed, inner),
        Expr::Cast(Type::OfNumber(slot), inner) if typed.numbers[*slot] == typed.dtype(inner) => {
            uncast(typed, inner)
        }
        _ => expr,
    }
}

/// The greatest of some values along some indices, kept finite. An exponential is taken relative to it.
fn shift_of(values: &Access, along: &[IndexId], dtype: DType) -> Expr {
    let most = match dtype {
        DType::F64 => f64::MAX,
        _ => f32::MAX.into(),
    };
    let top = Expr::Reduce(
        Reducer::Max,
        along.to_vec(),
        Expr::Read(values.clone()).into(),
    );
    Op::Clamp.of([
        Op::Detach.of([top]),
        Expr::constant(-most, dtype),
        Expr::constant(most, dtype),
    ])
}

/// The values and the indices of a [`shift_of`].
pub(crate) fn as_shift<'a>(typed: &Typed, expr: &'a Expr) -> Option<(&'a Access, &'a [IndexId])> {
    let Expr::Reduce(Reducer::Max, along, values) = expr.children().first()?.children().first()?
    else {
        return None;
    };
    let Expr::Read(values) = &**values else {
        return None;
    };
    (*expr == shift_of(values, along, typed.dtype(expr))).then_some((values, along))
}

/// Sets of numbers that can be joined.
struct Partition(Vec<usize>);

impl Partition {
    fn new(len: usize) -> Self {
        Self((0..len).collect())
    }

    /// The least member of the set.
    fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.find(one), self.find(other));
        self.0[one.max(other)] = one.min(other);
    }

    /// Joins the wide tensors that are made from each other.
    fn of_wide(program: &Program, wide: &BTreeSet<TensorId>) -> Self {
        let mut partition = Self::new(program.tensors.len());
        for statement in &program.statements {
            let accesses = reads(statement).into_iter().chain([&statement.target]);
            let mut tensors = accesses.map(|it| it.tensor).filter(|it| wide.contains(it));
            let first = tensors.next();
            tensors.for_each(|other| partition.join(first.unwrap_or(other), other));
        }
        partition
    }
}
