//! Where tensors live, and moving them.

use crate::{Error, ErrorKind, Result};
use std::{fmt, str::FromStr};

/// Where a tensor's elements are stored and computed.
///
/// An operation runs where its operands are, which must be one device. [`Tensor::to`](crate::Tensor::to)
/// moves a tensor. A device prints as, and parses from, `cpu`, `cuda:0` and so on; `cuda` means `cuda:0`.
///
/// ```
/// # use indicial_core::*;
/// let device = Device::cuda(0).unwrap_or_default();
/// let x = Tensor::from([1.0f32, 2.0]).to(&device);
/// assert_eq!((&x + &x).to_vec(), [2.0, 4.0]);
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Device(pub(crate) indicial_runtime::Device);

impl Device {
    /// The host, where new tensors are made.
    pub const fn cpu() -> Self {
        Self(indicial_cpu::DEVICE)
    }

    /// An NVIDIA GPU, counted from 0.
    ///
    /// # Errors
    /// If there is no such GPU, if the driver, NVRTC or cuBLASLt is missing, or if the `cuda` feature is off.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let explain =
            |error: Error| Error::new(error.kind(), format!("cannot open cuda:{ordinal}: {error}"));
        open_cuda(ordinal).map(Self).map_err(explain)
    }

    /// Whether this is the host.
    #[inline]
    pub fn is_cpu(&self) -> bool {
        self.0 == indicial_cpu::DEVICE
    }

    /// Waits for all work that was started on the device. Reading a tensor waits by itself, so this is for timing.
    ///
    /// # Errors
    /// If the device has failed.
    pub fn synchronize(&self) -> Result<()> {
        self.0.backend().wait()
    }

    /// Lets a GPU round the factors of `f32` matrix products to 10 bits of mantissa, to use its tensor cores.
    ///
    /// On the CPU it concerns only a factor that meets a [`Quantized`](crate::Quantized) one. Each 32 of its elements may be
    /// rounded to integers of 16 bits with one scale, which is faster for many rows.
    ///
    /// It is off at first, and holds for all threads.
    pub fn allow_tf32(&self, allows: bool) {
        self.0.backend().allow_tf32(allows);
    }

    /// Gives back the memory of dropped tensors, which the device keeps for reuse.
    ///
    /// # Errors
    /// If the device has failed.
    pub fn release_cached_memory(&self) -> Result<()> {
        self.0.backend().release_cached_memory()
    }

    /// Where constructors, and calls with no tensor operand, put their results.
    #[cfg(not(feature = "__test-bodies"))]
    #[inline]
    pub(crate) fn of_new_tensors() -> Self {
        Self::cpu()
    }

    /// This workspace's tests can name a device, so that one test serves every device.
    #[cfg(feature = "__test-bodies")]
    pub(crate) fn of_new_tensors() -> Self {
        static TESTED: std::sync::LazyLock<Device> = std::sync::LazyLock::new(|| {
            let name = std::env::var("INDICIAL_TEST_DEVICE");
            name.map_or(Device::cpu(), |name| crate::error::or_panic(name.parse()))
        });
        TESTED.clone()
    }
}

#[cfg(all(feature = "cuda", any(unix, windows)))]
use indicial_cuda::open as open_cuda;

#[cfg(not(all(feature = "cuda", any(unix, windows))))]
fn open_cuda(_: usize) -> Result<indicial_runtime::Device> {
    let reason = match cfg!(feature = "cuda") {
        true => "CUDA needs Unix or Windows",
        false => "this program was built without indicial's `cuda` feature",
    };
    Err(Error::new(ErrorKind::Device, reason))
}

impl Default for Device {
    fn default() -> Self {
        Self::cpu()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Opens the device.
impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").map(str::parse)) {
            ("cpu", _) => Ok(Self::cpu()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(Ok(ordinal))) => Self::cuda(ordinal),
            _ => Err(Error::new(
                ErrorKind::Device,
                format!("`{name}` is not a device; those are cpu, cuda, cuda:1 and so on"),
            )),
        }
    }
}
