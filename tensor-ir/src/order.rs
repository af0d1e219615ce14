//! The order in which to multiply the factors of a contraction, two at a time.

/// A set of indices, one bit each.
pub type Mask = u64;

/// Up to this many factors, every order is considered; beyond it the best next pair is taken.
const EXHAUSTIVE: usize = 8;

/// One product. Factors are numbered in order, and each step's result gets the next number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub left: usize,
    pub right: usize,
    /// The indices that later steps or the result still need.
    pub kept: Mask,
}

pub fn members(mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// The pairs with the fewest multiplications in total, for two or more factors.
pub fn cheapest(factors: &[Mask], result: Mask, sizes: &[usize]) -> Vec<Pair> {
    let volume = |mask| {
        members(mask)
            .map(|index| sizes[index] as f64)
            .product::<f64>()
    };
    // An index that only one side has and nothing else needs is summed before the product.
    let cost = |left: Mask, right: Mask, kept: Mask| {
        volume((left & right) | kept) + volume(left) + volume(right)
    };
    match factors.len() {
        2 => vec![Pair {
            left: 0,
            right: 1,
            kept: result,
        }],
        count if count <= EXHAUSTIVE => exhaustive(factors, result, &cost),
        _ => greedy(factors, result, &|left, right, kept| {
            (
                volume(kept) - volume(left) - volume(right),
                cost(left, right, kept),
            )
        }),
    }
}

type Cost<'a> = &'a dyn Fn(Mask, Mask, Mask) -> f64;

fn exhaustive(factors: &[Mask], result: Mask, cost: Cost) -> Vec<Pair> {
    let all = (1usize << factors.len()) - 1;
    let union = |set: usize| members(set as Mask).fold(0, |mask, factor| mask | factors[factor]);
    let kept = |set: usize| {
        union(set)
            & if set.is_power_of_two() {
                Mask::MAX
            } else {
                result | union(all ^ set)
            }
    };
    let kept: Vec<Mask> = (0..=all).map(kept).collect();
    // For each set of factors: the least cost, and the left part of the split that has it.
    let mut best = vec![(0.0, 0); all + 1];
    for set in (1..=all).filter(|set| !set.is_power_of_two()) {
        let parts = std::iter::successors(Some((set - 1) & set), |part| {
            Some(part.wrapping_sub(1) & set)
        });
        let total = |left: usize| {
            best[left].0 + best[set ^ left].0 + cost(kept[left], kept[set ^ left], kept[set])
        };
        let splits = parts
            .take_while(|&left| left != 0)
            .filter(|&left| left < set ^ left);
        best[set] = splits
            .map(|left| (total(left), left))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap_or_default();
    }

    fn emit(
        set: usize,
        best: &[(f64, usize)],
        kept: &[Mask],
        count: usize,
        pairs: &mut Vec<Pair>,
    ) -> usize {
        if set.is_power_of_two() {
            return set.trailing_zeros() as usize;
        }
        let [left, right] =
            [best[set].1, set ^ best[set].1].map(|part| emit(part, best, kept, count, pairs));
        pairs.push(Pair {
            left,
            right,
            kept: kept[set],
        });
        count + pairs.len() - 1
    }
    let mut pairs = Vec::new();
    emit(all, &best, &kept, factors.len(), &mut pairs);
    pairs
}

/// `rank` orders pairs by how much they add to the operands' size, and then by their cost.
fn greedy(
    factors: &[Mask],
    result: Mask,
    rank: &dyn Fn(Mask, Mask, Mask) -> (f64, f64),
) -> Vec<Pair> {
    let mut live: Vec<(usize, Mask)> = factors.iter().copied().enumerate().collect();
    let mut pairs = Vec::new();
    loop {
        let candidates = (0..live.len())
            .flat_map(|b| (0..b).map(move |a| (a, b)))
            .map(|(a, b)| {
                let others = live.iter().enumerate().filter(|&(n, _)| n != a && n != b);
                let kept = (live[a].1 | live[b].1)
                    & others.fold(result, |mask, (_, factor)| mask | factor.1);
                (rank(live[a].1, live[b].1, kept), a, b, kept)
            });
        let Some((_, a, b, kept)) =
            candidates.min_by(|x, y| x.0.0.total_cmp(&y.0.0).then(x.0.1.total_cmp(&y.0.1)))
        else {
            return pairs;
        };
        pairs.push(Pair {
            left: live[a].0,
            right: live.remove(b).0,
            kept,
        });
        live[a] = (factors.len() + pairs.len() - 1, kept);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_multiplied_from_its_thin_end() {
        let chain = [0b0011, 0b0110, 0b1100];
        let first = |sizes: &[usize]| cheapest(&chain, 0b1001, sizes)[0];
        assert_eq!(
            first(&[100, 100, 100, 1]),
            Pair {
                left: 1,
                right: 2,
                kept: 0b1010
            }
        );
        assert_eq!(
            first(&[1, 100, 100, 100]),
            Pair {
                left: 0,
                right: 1,
                kept: 0b0101
            }
        );
    }

    #[test]
    fn a_long_chain_into_a_vector_never_forms_a_larger_result() {
        let mut chain: Vec<Mask> = (0..30).map(|link| 0b11 << link).collect();
        chain.push(1 << 30);
        let pairs = cheapest(&chain, 1, &[64; 31]);
        assert_eq!(pairs.len(), 30);
        assert!(pairs.iter().all(|pair| pair.kept.count_ones() == 1));
    }
}
