//! Random numbers from a seed.

use crate::{
    Device, Result, Tensor,
    error::or_panic,
    fallible,
    gpu::{self, Seed},
    raw::RawTensor,
};
use indicial_runtime::{Array, ambient};
use indicial_shapes::Shape;
use std::{fmt, panic::AssertUnwindSafe};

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
///
/// Dropout on a GPU draws there, and leaves the state there. The next use on the host then waits for the GPU.
pub struct Rng {
    state: u64,
    /// Stands in for `state`. The array is never written while it is shared.
    on_device: Option<AssertUnwindSafe<Array>>,
}

impl Clone for Rng {
    fn clone(&self) -> Self {
        Self {
            state: self.state,
            on_device: self.on_device.as_deref().cloned().map(AssertUnwindSafe),
        }
    }
}

impl PartialEq for Rng {
    fn eq(&self, other: &Self) -> bool {
        self.state() == other.state()
    }
}

impl Eq for Rng {}

impl fmt::Debug for Rng {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rng").field("state", &self.state()).finish()
    }
}

fn unit_of(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// The least draw whose `f32` in `0..1` is not below `limit`.
fn first_not_below(limit: f32) -> u64 {
    let raise = |low: u64, bit: u32| match (unit_of(low | ((1 << bit) - 1)) as f32) < limit {
        true => low | 1 << bit,
        false => low,
    };
    (0..64).rev().fold(0, raise)
}

impl Rng {
    /// The generator for a seed.
    pub fn new(seed: u64) -> Self {
        Self {
            state: seed,
            on_device: None,
        }
    }

    /// The seed of a generator that goes on from here, to store in a checkpoint.
    #[track_caller]
    pub fn state(&self) -> u64 {
        let Some(state) = &self.on_device else {
            return self.state;
        };
        let gpu = gpu::of(&Device(state.device())).expect("only a GPU holds a state");
        let state = or_panic(gpu.fetch_seed(state, Device::cpu().0));
        let bytes = state.as_bytes().and_then(<[u8]>::first_chunk);
        u64::from_ne_bytes(*bytes.expect("it is one `u64` on the host"))
    }

    #[cold]
    fn return_to_host(&mut self) {
        *self = Self::new(self.state());
    }

    /// The state, which is moved to the GPU if it is not there.
    #[track_caller]
    pub(crate) fn state_on(&mut self, device: &Device) -> &mut Array {
        if self
            .on_device
            .as_ref()
            .is_none_or(|it| it.device() != device.0)
        {
            let state = RawTensor::from_vec(vec![self.state()], &[]);
            let state = state.and_then(|it| it.array()?.copy_to(device.0));
            self.on_device = Some(AssertUnwindSafe(or_panic(state)));
        }
        self.on_device.as_mut().expect("it has just been moved")
    }

    /// For `indicial::nn`, and no stable interface: whether each element of `uniform_of(shape, 0f32, 1.0)` is below the
    /// limit, as a GPU finds it by itself. `None` if the host must draw.
    #[doc(hidden)]
    #[track_caller]
    pub fn __below_on<S: Shape>(
        &mut self,
        device: &Device,
        shape: S,
        limit: f32,
    ) -> Option<Tensor<S, bool>> {
        let (gpu, sizes) = (gpu::of(device)?, shape.sizes());
        let seed = match &self.on_device {
            Some(state) if state.device() == device.0 => Seed::Stored(state),
            _ => Seed::Known(self.state()),
        };
        if skips_draws() || sizes.as_ref().contains(&0) || gpu.fixes_draws(&seed) {
            return None;
        }
        let limits = [limit, 1.0].map(first_not_below);
        let [flags, state] = or_panic(gpu.draw_flags(seed, sizes.as_ref(), limits));
        self.on_device = Some(AssertUnwindSafe(state));
        Some(Tensor::from_raw(flags.into()))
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
        if self.on_device.is_some() {
            self.return_to_host();
        }
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    /// Uniform in `0..1`.
    pub(crate) fn unit(&mut self) -> f64 {
        unit_of(self.bits())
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
