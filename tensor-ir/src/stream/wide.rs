//! Which values have too many elements to be stored.

use super::{
    flatten::{Flat, is_masked},
    reads,
    route::MOST_FEATURES,
};
use crate::{sizes::Sizes, *};
use std::collections::{BTreeSet, HashSet};

/// A stream computes its values again for the gradient, which is worth it if they are this many times as large as
/// what they are made from. The hidden layer of a transformer is not.
const LEAST_GROWTH: usize = 6;
/// The same where tiles may be skipped.
const LEAST_MASKED_GROWTH: usize = 2;
/// With this many times the least number of elements, any growth counts.
const HUGE: usize = 128;

/// What makes a value wide, besides being only reduced.
#[derive(Clone, Copy)]
pub struct Criteria {
    /// None of up to this many elements is.
    pub least: usize,
    /// With this many, any growth counts.
    pub huge: usize,
    /// Whether a short reduction over pairs counts even if it has not grown, as the scores of one query have not.
    pub takes_scores: bool,
}

impl Criteria {
    pub fn above(least: usize) -> Self {
        Self {
            least,
            huge: least.saturating_mul(HUGE),
            takes_scores: false,
        }
    }
}

/// The pieces that define a tensor which nothing but later pieces sees.
fn hidden(flat: &Flat) -> impl DoubleEndedIterator<Item = &Statement> {
    let results: HashSet<_> = flat.typed.program.results.iter().collect();
    flat.pieces.iter().flatten().filter(move |piece| {
        let tensor = &piece.target.tensor;
        !results.contains(tensor) && !flat.mutated.contains(tensor)
    })
}

/// Whether some piece has more indices than any one of its reads.
pub fn may_have_some(flat: &Flat) -> bool {
    hidden(flat).any(|piece| {
        let indices = piece.target.indices();
        let covers = |read: &&Access| indices.is_subset(&read.indices());
        indices.len() > 1 && !reads(piece).iter().any(covers)
    })
}

pub fn find(flat: &Flat, sizes: &Sizes, criteria: Criteria) -> BTreeSet<TensorId> {
    if sizes.indices.contains(&0) || product(sizes.indices.iter()) <= criteria.least {
        return BTreeSet::new();
    }
    let tensors = flat.typed.program.tensors.len();
    let mut elements: Vec<_> = sizes.shapes.iter().map(|it| product(it.iter())).collect();
    elements.resize(tensors, 0);
    for piece in flat.pieces.iter().flatten() {
        if piece.mode == Mode::Define {
            let indices = piece.target.indices();
            elements[piece.target.tensor] = product(indices.iter().map(|&it| &sizes.indices[it]));
        }
    }
    let sieve = Sieve {
        flat,
        sizes,
        elements,
        criteria,
    };
    let grown = sieve.grown(&|_| true);
    if grown.is_empty() {
        return grown;
    }
    let reduced = sieve.only_reduced(grown);
    // What was wide only by another value may no longer be.
    sieve.only_reduced(sieve.grown(&|tensor| reduced.contains(&tensor)))
}

fn product<'a>(sizes: impl Iterator<Item = &'a usize>) -> usize {
    sizes.fold(1, |all, &size| all.saturating_mul(size))
}

struct Sieve<'a> {
    flat: &'a Flat,
    sizes: &'a Sizes<'a>,
    /// By tensor.
    elements: Vec<usize>,
    criteria: Criteria,
}

impl Sieve<'_> {
    fn is_score(&self, piece: &Statement, grown: &BTreeSet<TensorId>) -> bool {
        let (Expr::Reduce(_, bound, _), reads) = (&piece.value, reads(piece)) else {
            return false;
        };
        let kept = piece.target.indices();
        let is_shared = |read: &&Access| {
            let own = read.indices();
            !kept.is_subset(&own) && bound.iter().any(|it| own.contains(it))
        };
        matches!(bound[..], [feature] if self.sizes.indices[feature] <= MOST_FEATURES)
            && reads.iter().any(is_shared)
            && reads.iter().all(|it| !grown.contains(&it.tensor))
    }

    /// The tensors that are much larger than what they are made from, or as large as such a tensor.
    fn grown(&self, is_allowed: &dyn Fn(TensorId) -> bool) -> BTreeSet<TensorId> {
        let mut grown = BTreeSet::new();
        let mut masked = HashSet::new();
        let is_large =
            |piece: &&Statement| self.elements[piece.target.tensor] > self.criteria.least;
        for piece in hidden(self.flat).filter(is_large) {
            if is_masked(&piece.value) {
                masked.extend(reads(piece).iter().map(|it| it.tensor));
                masked.insert(piece.target.tensor);
            }
        }
        // For each of those, the largest tensor that it is made from.
        let mut sources = self.elements.clone();
        for piece in hidden(self.flat).filter(is_large) {
            let tensor = piece.target.tensor;
            let (own, reads) = (self.elements[tensor], reads(piece));
            let source = reads.iter().map(|it| sources[it.tensor]).max().unwrap_or(1);
            let growth = match () {
                _ if own >= self.criteria.huge => 1,
                _ if masked.contains(&tensor) => LEAST_MASKED_GROWTH,
                _ => LEAST_GROWTH,
            };
            let inherits =
                |it: &&Access| grown.contains(&it.tensor) && self.elements[it.tensor] <= own;
            // A view takes no memory.
            let is_view = matches!(piece.value, Expr::Read(_));
            let has_grown = !is_view && own > source.saturating_mul(growth)
                || self.criteria.takes_scores && self.is_score(piece, &grown);
            if is_allowed(tensor) && (has_grown || reads.iter().any(inherits)) {
                grown.insert(tensor);
                sources[tensor] = source;
            }
        }
        grown
    }

    /// Those of the tensors that end in smaller ones, wherever they go.
    fn only_reduced(&self, mut wide: BTreeSet<TensorId>) -> BTreeSet<TensorId> {
        let program = &self.flat.typed.program;
        let mut is_needed = vec![false; program.tensors.len()];
        (program.operands().chain(program.results.iter().copied()))
            .for_each(|it| is_needed[it] = true);
        for (original, pieces) in program.statements.iter().zip(&self.flat.pieces).rev() {
            for read in reads(original).into_iter().filter(|_| pieces.is_empty()) {
                is_needed[read.tensor] = true;
                wide.remove(&read.tensor);
            }
            for piece in pieces.iter().rev() {
                let tensor = piece.target.tensor;
                if !is_needed[tensor] {
                    wide.remove(&tensor);
                    continue;
                }
                for read in reads(piece) {
                    is_needed[read.tensor] = true;
                    let shrinks = self.elements[tensor] < self.elements[read.tensor];
                    if !shrinks && !wide.contains(&tensor) {
                        wide.remove(&read.tensor);
                    }
                }
            }
        }
        wide
    }
}
