//! Where tensors live, and moving them.

use crate::{Result, raw::RawTensor, storage::Storage};
use std::fmt;

/// Where a tensor's elements are stored and computed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device(());

impl Device {
    /// The host, where new tensors are made.
    pub const fn cpu() -> Self {
        Self(())
    }

    /// Whether this is the host.
    #[inline]
    pub fn is_cpu(&self) -> bool {
        true
    }

    /// Where a call with no tensor operand puts its results.
    pub(crate) fn of_new_tensors() -> Self {
        Self::cpu()
    }

    /// Waits for the kernels so far, so that a trace can time them.
    pub(crate) fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// Memory with unspecified contents, or `None` if there is too little.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Option<Storage>> {
        Ok(Storage::uninitialised(bytes))
    }

    /// # Safety
    /// The range must be this device's memory, and the caller's alone.
    pub(crate) unsafe fn zero(&self, start: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { start.write_bytes(0, bytes) };
        Ok(())
    }

    /// An untracked row-major copy of a tensor that lies on another device.
    pub(crate) fn fetch(&self, tensor: &RawTensor) -> Result<RawTensor> {
        crate::site::copy(&tensor.detached(), tensor.dtype())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("cpu")
    }
}
