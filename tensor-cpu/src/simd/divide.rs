//! Division of many integers by one. No vector instruction does that, but one in `f64` is exact for most values.

/// Adding this rounds a number below [`LIMIT`] to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// The greatest magnitude of a dividend or a divisor.
const LIMIT: i64 = 1 << 48;

#[derive(Clone, Copy)]
pub struct Divisor {
    value: f64,
    reciprocal: f64,
}

impl Divisor {
    pub fn new(value: i64) -> Option<Self> {
        (1..=LIMIT).contains(&value).then(|| Self {
            value: value as f64,
            reciprocal: (value as f64).recip(),
        })
    }

    /// Whether the dividends are small enough.
    #[inline(always)]
    pub fn suits(dividends: impl Iterator<Item = i64>) -> bool {
        dividends.fold(0, |all, it| all | it.wrapping_add(LIMIT) as u64) < 2 * LIMIT as u64
    }

    /// The quotient, rounded down, and the remainder. Half a unit more keeps the true quotient further from a whole
    /// number than the rounding errors reach.
    #[inline(always)]
    pub fn divide(self, dividend: i64) -> [i64; 2] {
        let bits = ROUNDER.to_bits() as i64;
        let dividend = f64::from_bits(bits.wrapping_add(dividend) as u64) - ROUNDER;
        let quotient = ((dividend + 0.5) * self.reciprocal - 0.5) + ROUNDER;
        let remainder = (dividend - (quotient - ROUNDER) * self.value) + ROUNDER;
        [quotient, remainder].map(|it| (it.to_bits() as i64).wrapping_sub(bits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_exact_around_every_multiple() {
        for by in (1..200).chain([1000, 65_535, (1 << 31) - 1, LIMIT - 1, LIMIT]) {
            let divisor = Divisor::new(by).unwrap();
            for near in [0, 7 * by % LIMIT, LIMIT - 1, -LIMIT, LIMIT / 3] {
                for dividend in (-2..=2).map(|offset| near / by * by + offset) {
                    if Divisor::suits([dividend].into_iter()) {
                        let expected = [dividend.div_euclid(by), dividend.rem_euclid(by)];
                        assert_eq!(divisor.divide(dividend), expected, "{dividend} by {by}");
                    }
                }
            }
        }
    }
}
