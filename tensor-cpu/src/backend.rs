//! The host as a device.

use crate::{
    code::{CpuCode, Hints},
    threads,
};
use indicial_ir::plan::Plan;
use indicial_runtime::{
    Backend, Device, Result,
    bind::Code,
    launch::Location,
    storage::{self, Storage},
};
use std::{
    any::Any,
    fmt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

struct Cpu;

static CPU: &dyn Backend = &Cpu;

pub const DEVICE: Device = Device::new(&CPU);

static MAY_ROUND: AtomicBool = AtomicBool::new(false);

/// Whether a factor that meets a quantised one may lose its last bits.
#[cfg(target_arch = "x86_64")]
pub fn may_round() -> bool {
    MAY_ROUND.load(Relaxed)
}

// SAFETY: host storage is new and aligned, and the drivers write all of each sink through addresses from the binder.
unsafe impl Backend for Cpu {
    fn is_host(&self) -> bool {
        true
    }

    fn alignment(&self) -> usize {
        1
    }

    /// A tile should stay in cache, but each packs its operands anew.
    fn working_set(&self) -> (usize, usize) {
        (48 << 10, 96)
    }

    fn threads(&self) -> usize {
        threads::useful_threads(usize::MAX)
    }

    fn spread(&self, times: usize, task: &(dyn Fn() + Sync)) -> Result<()> {
        threads::for_each_task(times, usize::MAX, 0, &|_, _| task())
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Storage>> {
        Ok(Storage::uninitialised(bytes))
    }

    fn release_cached_memory(&self) -> Result<()> {
        storage::release_cached_memory();
        Ok(())
    }

    unsafe fn zero(&self, start: Location, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { start.pointer().write_bytes(0, bytes) };
        Ok(())
    }

    fn upload(&self, bytes: &[u8]) -> Result<Option<Storage>> {
        // SAFETY: the new storage has as many bytes.
        let fill =
            |copy: &Storage| unsafe { bytes.as_ptr().copy_to(copy.handle().as_ptr(), bytes.len()) };
        Ok(Storage::uninitialised(bytes.len()).inspect(fill))
    }

    unsafe fn download(&self, from: Location, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { from.pointer().copy_to(to, bytes) };
        Ok(())
    }

    fn compile(&self, plan: &Plan, hints: &dyn Any) -> Box<dyn Code> {
        Box::new(CpuCode::new(
            plan,
            hints.downcast_ref().copied().unwrap_or_else(Hints::none),
        ))
    }

    fn allow_tf32(&self, allows: bool) {
        MAY_ROUND.store(allows, Relaxed);
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("cpu")
    }
}
