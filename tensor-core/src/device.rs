//! Where tensors live, and moving them.

mod capture;

pub use capture::{Captured, Tensors};

use crate::{Error, ErrorKind, Result, cuda::Gpu, raw::RawTensor, storage::Storage};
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
#[derive(Clone, Default)]
pub struct Device(Option<&'static Gpu>);

impl Device {
    /// The host, where new tensors are made.
    pub const fn cpu() -> Self {
        Self(None)
    }

    /// An NVIDIA GPU, counted from 0.
    ///
    /// # Errors
    /// If there is no such GPU, if the driver, NVRTC or cuBLASLt is missing, or if the `cuda` feature is off.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let explain = |error: Error| Error::new(error.kind(), format!("cannot open cuda:{ordinal}: {error}"));
        Gpu::open(ordinal).map(Self::of).map_err(explain)
    }

    /// Whether this is the host.
    #[inline]
    pub fn is_cpu(&self) -> bool {
        self.0.is_none()
    }

    /// Waits for all work that was started on the device. Reading a tensor waits by itself, so this is for timing.
    ///
    /// # Errors
    /// If the device has failed.
    pub fn synchronize(&self) -> Result<()> {
        self.0.map_or(Ok(()), Gpu::synchronize)
    }

    /// Lets a GPU round the factors of `f32` matrix products to 10 bits of mantissa, to use its tensor cores.
    ///
    /// It is off at first, and holds for all threads. The CPU ignores it.
    pub fn allow_tf32(&self, allows: bool) {
        self.0.iter().for_each(|gpu| gpu.allow_tf32(allows));
    }

    /// Gives back the memory of dropped tensors, which the device keeps for reuse.
    ///
    /// # Errors
    /// If the device has failed.
    pub fn release_cached_memory(&self) -> Result<()> {
        if self.is_cpu() {
            crate::release_cached_memory();
        }
        self.0.map_or(Ok(()), Gpu::release_cached_memory)
    }

    pub(crate) fn of(gpu: &'static Gpu) -> Self {
        Self(Some(gpu))
    }

    pub(crate) fn gpu(&self) -> Option<&'static Gpu> {
        self.0
    }

    /// Where constructors, and calls with no tensor operand, put their results.
    ///
    /// This workspace's tests can name a device for it, so that one test serves every device.
    pub(crate) fn of_new_tensors() -> Self {
        static TESTED: std::sync::LazyLock<Device> = std::sync::LazyLock::new(|| {
            let name = std::env::var("INDICIAL_TEST_DEVICE");
            name.map_or(Device::cpu(), |name| crate::error::or_panic(name.parse()))
        });
        if cfg!(feature = "__test-bodies") { TESTED.clone() } else { Self::cpu() }
    }

    /// Waits for the kernels so far, so that a trace can time them.
    pub(crate) fn settle(&self) -> Result<()> {
        self.synchronize()
    }

    /// Memory with unspecified contents, or `None` if there is too little.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Option<Storage>> {
        self.0.map_or_else(|| Ok(Storage::uninitialised(bytes)), |gpu| gpu.allocate(bytes))
    }

    /// # Safety
    /// The range must be this device's memory, and the caller's alone.
    pub(crate) unsafe fn zero(&self, start: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.0 {
                Some(gpu) => gpu.zero(start, bytes)?,
                None => start.write_bytes(0, bytes),
            }
        }
        Ok(())
    }

    /// An untracked row-major copy of a tensor that lies on another device.
    pub(crate) fn fetch(&self, tensor: &RawTensor) -> Result<RawTensor> {
        match (tensor.device().0, self.0) {
            (Some(from), Some(to)) => to.upload(&from.download(tensor)?),
            (Some(from), None) => from.download(tensor),
            (None, Some(to)) => to.upload(&*tensor.on_host()?),
            (None, None) => crate::site::copy(&tensor.detached(), tensor.dtype()),
        }
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.map(std::ptr::from_ref) == other.0.map(std::ptr::from_ref)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(gpu) => f.pad(&format!("cuda:{}", gpu.ordinal())),
            None => f.pad("cpu"),
        }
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
