//! From logits to the next token.

use fastrand::Rng;

/// The ids of the `count` largest logits, best first. A tie goes to the lower id.
pub fn top(logits: &[f32], count: usize) -> Vec<u32> {
    let by_rank = |a: &u32, b: &u32| {
        logits[*b as usize]
            .total_cmp(&logits[*a as usize])
            .then(a.cmp(b))
    };
    let mut ids: Vec<u32> = (0..).take(logits.len()).collect();
    if count < ids.len() {
        ids.select_nth_unstable_by(count, by_rank);
        ids.truncate(count);
    }
    ids.sort_unstable_by(by_rank);
    ids
}

/// The first of [`top`], which every step of greedy decoding asks for.
fn likeliest(logits: &[f32]) -> u32 {
    let best = logits
        .iter()
        .copied()
        .max_by(f32::total_cmp)
        .expect("there is a logit");
    logits
        .iter()
        .position(|it| it.to_bits() == best.to_bits())
        .expect("it is among them") as u32
}

pub struct Sampler {
    /// Zero always takes the likeliest token.
    pub temperature: f32,
    /// Only this many of the likeliest tokens can be drawn. It is not zero.
    pub top_k: Option<usize>,
    pub rng: Rng,
}

impl Sampler {
    /// Takes at least one logit.
    pub fn next(&mut self, logits: &[f32]) -> u32 {
        self.next_within(logits, 1.0)
    }

    /// Draws only from the fewest likeliest tokens that together have `top_p` of the probability.
    pub fn next_within(&mut self, logits: &[f32], top_p: f64) -> u32 {
        let ids = match self.top_k {
            _ if self.temperature == 0.0 => return likeliest(logits),
            Some(count) => top(logits, count),
            None if top_p < 1.0 => top(logits, logits.len()),
            None => (0..).take(logits.len()).collect(),
        };
        let best = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let mut total = 0.0;
        let running = |&id: &u32| {
            total += f64::from((logits[id as usize] - best) / self.temperature).exp();
            total
        };
        let bounds: Vec<f64> = ids.iter().map(running).collect();
        let last = bounds
            .partition_point(|&bound| bound < top_p * total)
            .min(ids.len() - 1);
        let drawn = self.rng.f64() * bounds[last];
        ids[bounds.partition_point(|&bound| bound <= drawn).min(last)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frequencies(temperature: f32, top_k: Option<usize>, top_p: f64) -> [f64; 4] {
        let logits = [1f32.ln(), 4f32.ln(), f32::NEG_INFINITY, 3f32.ln()];
        let (mut sampler, mut shares) = (
            Sampler {
                temperature,
                top_k,
                rng: Rng::with_seed(1),
            },
            [0.0; 4],
        );
        (0..20_000)
            .for_each(|_| shares[sampler.next_within(&logits, top_p) as usize] += 1.0 / 20_000.0);
        shares
    }

    #[test]
    fn tokens_are_drawn_by_their_tempered_probabilities() {
        let cases = [
            (1.0, None, 1.0, [1.0, 4.0, 0.0, 3.0]),
            (0.5, None, 1.0, [1.0, 16.0, 0.0, 9.0]),
            (1.0, Some(2), 1.0, [0.0, 4.0, 0.0, 3.0]),
            (1.0, Some(99), 1.0, [1.0, 4.0, 0.0, 3.0]),
            (0.0, None, 1.0, [0.0, 1.0, 0.0, 0.0]),
            (1.0, None, 0.45, [0.0, 1.0, 0.0, 0.0]),
            (1.0, None, 0.55, [0.0, 4.0, 0.0, 3.0]),
            (1.0, None, 0.9, [1.0, 4.0, 0.0, 3.0]),
            // The temperature and the top k come first.
            (0.5, None, 0.9, [0.0, 16.0, 0.0, 9.0]),
            (1.0, Some(2), 0.55, [0.0, 1.0, 0.0, 0.0]),
        ];
        for (temperature, top_k, top_p, weights) in cases {
            for (found, weight) in frequencies(temperature, top_k, top_p)
                .into_iter()
                .zip(weights)
            {
                let expected = weight / weights.iter().sum::<f64>();
                assert!(
                    (found - expected).abs() <= 0.06 * expected,
                    "{temperature}, {top_k:?}, {top_p}: {found}, not {expected}"
                );
            }
        }
    }
}
