//! A GPU as a device.

use crate::{
    gemm::WithoutLibrary,
    runtime::{Gpu, RecordedCheck, Recording, locked},
    steps::CudaCode,
};
use indicial_ir::plan::Plan;
use indicial_runtime::{
    Backend, Device, Error, ErrorKind, Result,
    bind::Code,
    launch::{Location, Verdict},
    storage::{Buffer, Storage},
};
use std::{
    any::Any,
    fmt,
    sync::{Arc, Mutex},
};

/// Each GPU is opened once, and stays open.
pub fn open(ordinal: usize) -> Result<Device> {
    static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
    let mut open = locked(&OPEN);
    if let Some(gpu) = open.iter().find(|gpu| gpu.ordinal() == ordinal) {
        return Ok(gpu.device());
    }
    let gpu: &'static Gpu = Box::leak(Box::new(Gpu::new(ordinal)?));
    open.push(gpu);
    Ok(*gpu
        .device
        .get_or_init(|| Device::new(Box::leak(Box::new(gpu as &dyn Backend)))))
}

// SAFETY: the driver aligns its memory to 256 bytes, and a block serves one storage at a time. Every kernel takes its
// addresses and guards from the binder, and all work is on one stream.
unsafe impl Backend for Gpu {
    fn is_host(&self) -> bool {
        false
    }

    /// That of the widest vector.
    fn alignment(&self) -> usize {
        16
    }

    fn working_set(&self) -> (usize, usize) {
        (1 << 24, 256)
    }

    fn has_tensor_cores(&self) -> bool {
        self.has_tensor_cores
    }

    fn allocate(&'static self, bytes: usize) -> Result<Option<Storage>> {
        self.new_storage(bytes)
    }

    fn release_cached_memory(&self) -> Result<()> {
        self.memory.release_cached()
    }

    unsafe fn zero(&self, start: Location, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.queue
                .enter()?
                .zero(self.current_stream()?, start.pointer() as u64, bytes)
        }
    }

    fn upload(&'static self, bytes: &[u8]) -> Result<Option<Storage>> {
        if bytes.is_empty() {
            return self.new_storage(0);
        }
        let address = |storage: &Storage| storage.handle().as_ptr() as u64;
        let Some(uploaded) = Recording::paused(|| self.new_storage(bytes.len()))? else {
            return Ok(None);
        };
        // SAFETY: the new storage has as many bytes.
        unsafe { self.queue.upload(bytes, address(&uploaded))? };
        if !self.is_capturing() {
            return Ok(Some(uploaded));
        }
        // The values go up once, and each replay starts from a copy, which it is free to change.
        let Some(copy) = self.new_storage(bytes.len())? else {
            return Ok(None);
        };
        // SAFETY: both have that many bytes, and the graph keeps the source.
        unsafe {
            self.queue.enter()?.copy(
                self.current_stream()?,
                address(&uploaded),
                address(&copy),
                bytes.len(),
            )?
        };
        self.recording(|recording| recording.keep(&(Arc::new(uploaded) as Buffer)));
        Ok(Some(copy))
    }

    unsafe fn download(&self, from: Location, to: *mut u8, bytes: usize) -> Result<()> {
        self.refuse_in_capture("read a tensor's values")?;
        if bytes == 0 {
            return Ok(());
        }
        self.start_bundled()?;
        // SAFETY: the caller's promise.
        unsafe {
            self.queue.download(
                from.pointer() as u64,
                std::slice::from_raw_parts_mut(to.cast(), bytes),
            )
        }
    }

    /// Kernels depend on strides too, so they are compiled as they are bound.
    fn compile(&'static self, _: &Plan, hints: &dyn Any) -> Box<dyn Code> {
        Box::new(CudaCode {
            gpu: self,
            uses_library: !hints.is::<WithoutLibrary>(),
        })
    }

    fn wait(&self) -> Result<()> {
        self.start_bundled()?;
        self.queue.synchronize()
    }

    fn allow_tf32(&self, allows: bool) {
        self.set_tf32(allows);
    }

    /// In a capture, keeps the operands that come from outside, and refuses to write them.
    fn admit(&self, operand: &Buffer, written: Option<&str>) -> Result<()> {
        self.keep_order(operand, written.is_some())?;
        let admit = |recording: &mut Recording| match written {
            _ if recording.owns(operand) => Ok(()),
            Some(name) => Err(Error::new(
                ErrorKind::Device,
                format!("cannot write `{name}` inside `capture`; pass it as the state"),
            )),
            None => {
                recording.keep(operand);
                Ok(())
            }
        };
        self.recording(admit).unwrap_or(Ok(()))
    }

    unsafe fn judge(
        &self,
        extremes: [&Buffer; 2],
        verdict: &Verdict,
        source: Option<Location>,
    ) -> Result<()> {
        let defer = |recording: &mut Recording| {
            recording.checks.push(RecordedCheck {
                extremes: extremes.map(Buffer::clone),
                verdict: verdict.clone(),
                source: source.map(|it| it.handle as u64),
            })
        };
        // SAFETY: the caller's promise.
        self.recording(defer)
            .map_or_else(|| unsafe { self.judge_now(extremes, verdict) }, Ok)
    }
}

impl Gpu {
    /// # Safety
    /// That of [`Backend::judge`].
    pub(crate) unsafe fn judge_now(&self, extremes: [&Buffer; 2], verdict: &Verdict) -> Result<()> {
        self.start_bundled()?;
        // SAFETY: the caller's promise.
        verdict(unsafe {
            self.queue
                .download_pair(extremes.map(|it| it.start().handle as u64))?
        })
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("cuda:{}", self.ordinal()))
    }
}
