//! Random numbers from a seed.

use crate::{Result, fallible};
use indicial_runtime::ambient;

/// The bit of the thread's mode that is set while random floats are not drawn. `raw::track` has the lowest.
const SKIPS_DRAWS: u8 = 1 << 7;

/// Runs `work` so that random tensors of floats are NaN and take the memory of one element.
pub fn skipping_draws<T>(work: impl FnOnce() -> T) -> T {
    ambient::with_mode(ambient::mode() | SKIPS_DRAWS, work)
}

/// Whether this thread is inside [`skipping_draws`].
pub fn skips_draws() -> bool {
    ambient::mode() & SKIPS_DRAWS != 0
}

/// A seeded generator. The same seed gives the same draws on every machine and in every release.
///
/// It is SplitMix64, which is fast and passes statistical tests, but is not for cryptography.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rng {
    state: u64,
}

impl Rng {
    /// The generator for a seed.
    pub fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// The seed of a generator that goes on from here, to store in a checkpoint.
    pub fn state(&self) -> u64 {
        self.state
    }

    /// A generator with draws of its own, seeded by one draw from this one.
    ///
    /// ```
    /// # use indicial_core::Rng;
    /// let mut rng = Rng::new(0);
    /// assert_ne!(rng.split(), rng.split());
    /// ```
    #[must_use]
    pub fn split(&mut self) -> Self {
        Self::new(self.bits())
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    /// Uniform in `0..1`.
    pub(crate) fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..count`, which is not empty.
    pub(crate) fn below(&mut self, count: u64) -> u64 {
        loop {
            // Refusing the few lowest fractions gives every result as many draws.
            let product = u128::from(self.bits()) * u128::from(count);
            if product as u64 >= count || product as u64 >= count.wrapping_neg() % count {
                return (product >> 64) as u64;
            }
        }
    }

    /// Two independent standard normal values, by Marsaglia's polar method.
    pub(crate) fn normal_pair(&mut self) -> [f64; 2] {
        loop {
            let point = [(); 2].map(|()| 2.0 * self.unit() - 1.0);
            let radius = point[0] * point[0] + point[1] * point[1];
            if radius < 1.0 && radius > 0.0 {
                // Unlike the platform's logarithm, this one rounds alike everywhere.
                let scale = (-2.0 * libm::log(radius) / radius).sqrt();
                return point.map(|coordinate| coordinate * scale);
            }
        }
    }

    pub(crate) fn permutation(&mut self, len: usize) -> Result<Vec<i64>> {
        let mut order = fallible::collected(0..len as i64, "shuffled positions")?;
        (1..len)
            .rev()
            .for_each(|last| order.swap(last, self.below(last as u64 + 1) as usize));
        Ok(order)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stream_is_splitmix64() {
        let mut rng = super::Rng::new(1_234_567);
        assert_eq!(
            [rng.bits(), rng.bits()],
            [6_457_827_717_110_365_317, 3_203_168_211_198_807_973]
        );
    }
}
