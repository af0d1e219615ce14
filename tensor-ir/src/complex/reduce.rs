//! Reductions and scans of complex numbers.

use super::{
    Splitter,
    pair::{Pair, minus, plus},
};
use crate::*;
use std::collections::BTreeSet;

/// Each further complex factor doubles the real products. Up to this many, the binder still picks their order by size.
const MOST_FACTORS: usize = 3;

fn factors_of(product: &Expr) -> Vec<Expr> {
    match product {
        Expr::Call(Op::Mul, both) => both.iter().flat_map(factors_of).collect(),
        factor => vec![factor.clone()],
    }
}

/// Puts the two factors whose product has the fewest axes into a sum of their own.
fn group_two(factors: &mut Vec<Expr>, bound: &mut Vec<IndexId>) {
    let free: Vec<_> = factors.iter().map(Expr::free_indices).collect();
    // The indices of a pair's product: those that are summed there, and those that stay.
    let split = |&[first, second]: &[usize; 2]| -> (Vec<IndexId>, Vec<IndexId>) {
        let others = (0..free.len()).filter(|other| ![first, second].contains(other));
        let needed: BTreeSet<_> = others.flat_map(|other| &free[other]).collect();
        free[first]
            .union(&free[second])
            .partition(|index| bound.contains(index) && !needed.contains(index))
    };
    let pairs = (0..free.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    let best @ [first, second] = pairs
        .min_by_key(|pair| split(pair).1.len())
        .expect("there are two factors");
    let (summed, _) = split(&best);
    bound.retain(|index| !summed.contains(index));
    let right = factors.remove(second);
    factors[first] = Expr::Reduce(
        Reducer::Sum,
        summed,
        (factors[first].clone() * right).into(),
    );
}

impl Splitter<'_> {
    pub(super) fn reduce(&mut self, reducer: Reducer, bound: &[IndexId], body: &Expr) -> Pair {
        match reducer {
            Reducer::Sum => self.sum(bound.to_vec(), factors_of(body)),
            Reducer::Prod => self.product(bound, body),
            // A mean is linear. The library takes a `max` of complex numbers only over single elements.
            _ => self
                .within(bound, |this| this.pair(body))
                .with_signed_zeros()
                .map(|part| part.over(reducer, bound)),
        }
    }

    /// Multiplies the product out, so that each term is a real sum of products.
    fn sum(&mut self, mut bound: Vec<IndexId>, mut factors: Vec<Expr>) -> Pair {
        while factors.len() > MOST_FACTORS {
            group_two(&mut factors, &mut bound);
        }
        let is_alone = factors.len() == 1;
        let lower = |this: &mut Self, factor| {
            let pair = this.pair(factor);
            if is_alone {
                pair
            } else {
                this.shared_pair(pair)
            }
        };
        let pairs: Vec<_> = self.within(&bound, |this| {
            factors.iter().map(|factor| lower(this, factor)).collect()
        });
        let mut parts = [None, None];
        for choice in 0..1usize << pairs.len() {
            let chosen = pairs
                .iter()
                .enumerate()
                .map(|(position, pair)| pair.parts[choice >> position & 1].clone());
            let product = chosen.reduce(|left, right| Some(left? * right?)).flatten();
            let term = product.map(|product| product.over(Reducer::Sum, &bound));
            let power_of_i = choice.count_ones() as usize;
            let part = &mut parts[power_of_i % 2];
            *part = if power_of_i % 4 < 2 {
                plus(part.take(), term)
            } else {
                minus(part.take(), term)
            };
        }
        Pair {
            dtype: pairs[0].dtype,
            parts,
        }
    }

    /// The last value of a running product, for one index after another.
    fn product(&mut self, bound: &[IndexId], body: &Expr) -> Pair {
        let Some((&index, inner)) = bound.split_first() else {
            return self.pair(body);
        };
        let running = self.within(&[index], |this| {
            let term = this.product(inner, body);
            this.running_product(index, term)
        });
        let Range::Given(len) = self.typed.program.indices[index].range.clone() else {
            unreachable!("every range is given by now");
        };
        let last = [len, Int::Literal(-1)].map(|factor| Term {
            factor,
            atom: Atom::One,
        });
        self.or_one(running, index, &Subscript::Sum(last.into()))
    }

    pub(super) fn along(&mut self, along: Along, indices: &[IndexId], body: &Expr) -> Pair {
        // A scan needs its terms at every position, whichever branch that takes.
        let guards = std::mem::take(&mut self.guards);
        self.guards = guards
            .iter()
            .filter(|guard| !guard.free_indices().contains(&indices[0]))
            .cloned()
            .collect();
        let term = self.pair(body);
        let scanned = match along {
            Along::CumProd => Pair::new(
                term.dtype,
                self.running_product(indices[0], term).map(Expr::Read),
            ),
            _ => term.map(|part| Expr::Along(along, indices.into(), part.into())),
        };
        self.guards = guards;
        scanned
    }

    /// Defines both parts of the products up to each position of `index`, as a recurrence.
    fn running_product(&mut self, index: IndexId, term: Pair) -> [Access; 2] {
        let term = term.map(|part| self.stored(part));
        let free: BTreeSet<_> = term
            .both()
            .iter()
            .flat_map(Expr::free_indices)
            .chain([index])
            .collect();
        let running = [(); 2].map(|()| self.temporary(term.dtype, |index| free.contains(index)));
        let before = self.or_one(running.clone(), index, &Subscript::shifted(index, -1));
        for (target, value) in running.iter().zip((&before * &term).both()) {
            self.push(target.clone(), Mode::Define, value);
        }
        running
    }

    /// A running product at a position of `index`, which is 1 before its start.
    fn or_one(&self, [re, im]: [Access; 2], index: IndexId, position: &Subscript) -> Pair {
        let dtype = self.typed.dtypes[re.tensor];
        let read = |mut access: Access, start| {
            for subscript in access
                .subscripts
                .iter_mut()
                .filter(|it| **it == Subscript::Whole(index))
            {
                *subscript = position.clone();
            }
            Expr::Pad(access, Expr::constant(start, dtype).into())
        };
        Pair::new(dtype, [read(re, 1.0), read(im, 0.0)])
    }
}
