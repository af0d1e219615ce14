//! Opens a GPU, and sends work to its stream or to the capture under way.

use super::{
    blas::{self, Blas, BlasProduct},
    compiler::Compiler,
    driver::{DriverContext, Entered, KernelFunction, Stream},
    kernels::Kernels,
    lock::locked,
    memory::Memory,
    queue::Queue,
    recording::Recording,
};
use crate::source::Blueprint;
use indicial_runtime::{Device, Error, ErrorKind, Result, storage::Storage};
use std::{
    ptr::NonNull,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

pub struct Gpu {
    ordinal: usize,
    /// It is set when the GPU is opened.
    pub(crate) device: OnceLock<Device>,
    pub(crate) processors: usize,
    pub(crate) queue: Arc<Queue>,
    /// The stream that captures record on, one at a time.
    pub(crate) recorder: Mutex<Stream>,
    pub(crate) memory: Memory,
    compiler: Compiler,
    kernels: Kernels,
    pub(crate) blas: Mutex<Blas>,
    allows_tf32: AtomicBool,
}

/// The work of a launch. A kernel loops over the blocks that its grid lacks.
pub struct Grid {
    pub blocks: usize,
    pub pieces: usize,
    pub threads: usize,
}

impl Gpu {
    pub(crate) fn new(ordinal: usize) -> Result<Self> {
        let (context, properties) = DriverContext::open(ordinal)?;
        let compiler = Compiler::new(properties.architecture, properties.driver)?;
        let entered = context.enter()?;
        let blas = Blas::new(&entered, properties.driver)?;
        let queue = Arc::new(Queue::new(context)?);
        Ok(Self {
            device: OnceLock::new(),
            ordinal,
            processors: properties.processors,
            recorder: entered.new_stream()?.into(),
            memory: Memory::new(queue.clone()),
            queue,
            compiler,
            kernels: Kernels::default(),
            blas: blas.into(),
            allows_tf32: false.into(),
        })
    }

    pub(crate) fn ordinal(&self) -> usize {
        self.ordinal
    }

    pub(crate) fn set_tf32(&self, allows: bool) {
        self.allows_tf32.store(allows, Ordering::Relaxed);
    }

    pub(crate) fn device(&self) -> Device {
        *self.device.get().expect("the GPU is open")
    }

    pub(crate) fn recording<T>(&self, look: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        Recording::with(&self.memory, look)
    }

    pub(crate) fn is_capturing(&self) -> bool {
        self.recording(|_| ()).is_some()
    }

    pub(crate) fn current_stream(&self) -> Stream {
        self.recording(|recording| recording.stream)
            .unwrap_or(self.queue.stream())
    }

    pub(crate) fn refuse_in_capture(&self, action: &str) -> Result<()> {
        if self.is_capturing() {
            let message = format!("cannot {action} inside `capture`, where nothing has run yet");
            return Err(Error::new(ErrorKind::Device, message));
        }
        Ok(())
    }

    /// Memory with unspecified contents, or `None` if there is too little.
    pub(crate) fn new_storage(&'static self, len: usize) -> Result<Option<Storage>> {
        let arena = self.recording(|recording| recording.arena.clone());
        Ok(self.memory.block(len, arena)?.map(|block| {
            let start = NonNull::new(block.address() as *mut u8)
                .expect("the driver never gives address zero");
            // SAFETY: the block is this storage's alone. Work that used it before is ahead on the stream.
            unsafe { Storage::external(start, len, true, block) }
        }))
    }

    /// The kernel for launches with this many words. It is compiled if it is new.
    pub(crate) fn function(
        &self,
        blueprint: &impl Blueprint,
        words: usize,
    ) -> Result<KernelFunction> {
        self.kernels.get(blueprint, words, |source| {
            self.load(&self.queue.enter()?, source)
        })
    }

    /// # Safety
    /// The function must be this GPU's, for this many words. With them and this grid, it must stay within memory
    /// that is allocated now, and write only what no other tensor shows.
    pub(crate) unsafe fn launch(
        &self,
        function: KernelFunction,
        words: &[u64],
        grid: &Grid,
    ) -> Result<()> {
        let sizes = [
            grid.blocks.min(128 * self.processors),
            grid.pieces,
            grid.threads,
        ];
        // SAFETY: the caller's promise.
        unsafe {
            self.queue.enter()?.launch(
                self.current_stream(),
                function,
                sizes.map(|size| size as u32),
                words,
            )
        }
    }

    fn load(&self, entered: &Entered, source: &str) -> Result<KernelFunction> {
        let image = self.compiler.image(source)?;
        // SAFETY: it comes from NVRTC, or from a cache entry whose checksum holds.
        let load = || unsafe { entered.load(&image) };
        match load() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.memory.release_cached().and_then(|()| load())
            }
            outcome => outcome,
        }
    }

    /// Whether cuBLASLt has an algorithm for the product, at addresses that are aligned as these are.
    pub(crate) fn offers(&self, gemm: BlasProduct, calls: &[[u64; 4]]) -> Result<bool> {
        let entered = self.queue.enter()?;
        let parts = locked(&self.blas).prepared_parts(
            &entered,
            gemm,
            self.allows_tf32.load(Ordering::Relaxed),
            calls,
        )?;
        Ok(parts.is_some())
    }

    /// Runs the product once for each list of addresses: left, right, result and bias. Returns `false` if the
    /// library cannot. Some of the results may have been written by then.
    ///
    /// # Safety
    /// The matrices must lie in allocated memory, and no other tensor may show the results.
    pub(crate) unsafe fn multiply(&self, gemm: BlasProduct, calls: &[[u64; 4]]) -> Result<bool> {
        let entered = self.queue.enter()?;
        let mut blas = locked(&self.blas);
        if blas.workspace.is_none() {
            blas.workspace = self
                .memory
                .allocate_anew(blas::WORKSPACE_BYTES)?
                .map(|kept| kept.address());
        }
        let allows_tf32 = self.allows_tf32.load(Ordering::Relaxed);
        // SAFETY: the caller's promise. The workspace is never freed, and only work on this GPU's one stream uses it.
        unsafe { blas.multiply(&entered, self.current_stream(), gemm, allows_tf32, calls) }
    }
}
