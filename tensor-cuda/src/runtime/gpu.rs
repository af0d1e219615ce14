//! Opens a GPU, and sends work to its stream or to the capture under way.

use super::{
    blas::{self, Blas, BlasProduct},
    compiler::Compiler,
    driver::{DriverContext, KernelFunction, Stream},
    kernels::{Kernel, Kernels},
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
    pub(crate) shared_bytes: usize,
    pub(crate) has_tensor_cores: bool,
    pub(crate) queue: Arc<Queue>,
    /// The stream that captures record on, one at a time.
    pub(crate) recorder: Mutex<Stream>,
    pub(crate) memory: Memory,
    pub(crate) compiler: Compiler,
    pub(crate) kernels: Kernels,
    pub(crate) blas: Mutex<Blas>,
    allows_tf32: AtomicBool,
}

/// The work of a launch. A kernel that asks for no shared memory loops over the blocks that its grid lacks.
#[derive(Clone, Copy)]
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
            shared_bytes: properties.shared_bytes,
            has_tensor_cores: compiler.has_tensor_cores(),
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

    /// The stream for new work, once the launches that this thread has put off are on it.
    pub(crate) fn current_stream(&self) -> Result<Stream> {
        self.start_bundled()?;
        let recorded = self.recording(|recording| recording.stream);
        Ok(recorded.unwrap_or(self.queue.stream()))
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

    /// The kernel's usual form. It is compiled if it is new.
    pub(crate) fn function(&self, kernel: &Kernel) -> Result<KernelFunction> {
        self.loaded(&kernel.plain, kernel, || {
            self.compiler.image(&kernel.source)
        })
    }

    pub(super) fn loaded(
        &self,
        form: &OnceLock<KernelFunction>,
        kernel: &Kernel,
        image: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<KernelFunction> {
        if let Some(&function) = form.get() {
            return Ok(function);
        }
        // SAFETY: it comes from NVRTC, or from a cache entry whose checksum holds.
        let function = unsafe { self.load(&image()?, kernel)? };
        Ok(*form.get_or_init(|| function))
    }

    /// # Safety
    /// That of [`Entered::load`](super::driver::Entered::load).
    pub(crate) unsafe fn load(&self, image: &[u8], kernel: &Kernel) -> Result<KernelFunction> {
        let entered = self.queue.enter()?;
        // SAFETY: the caller's promise.
        let load = || unsafe { entered.load(image, kernel.needs.shared_bytes) };
        match load() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.memory.release_cached().and_then(|()| load())
            }
            outcome => outcome,
        }
    }

    /// Starts so many `launches` of the same grid. Only a bundled form takes more than one.
    ///
    /// # Safety
    /// The function must be this GPU's, for this many words. With them and this grid, it must stay within memory
    /// that is allocated now, and write only what no other tensor shows.
    pub(crate) unsafe fn launch(
        &self,
        function: KernelFunction,
        words: &[u64],
        grid: &Grid,
        launches: usize,
    ) -> Result<()> {
        let blocks = match function.shared_bytes {
            0 => grid.blocks.min(128 * self.processors),
            _ => grid.blocks,
        };
        let sizes = [blocks, grid.pieces, launches, grid.threads].map(|size| size as u32);
        let stream = self.current_stream()?;
        // SAFETY: the caller's promise.
        unsafe { self.queue.enter()?.launch(stream, function, sizes, words) }
    }

    /// Starts a kernel that is part of no launch list.
    ///
    /// # Safety
    /// That of [`Self::launch`].
    pub(crate) unsafe fn start(
        &self,
        blueprint: &impl Blueprint,
        words: &[u64],
        grid: &Grid,
    ) -> Result<()> {
        let function = self.function(self.kernels.get(blueprint, words.len()))?;
        // SAFETY: the caller's promise.
        unsafe { self.launch(function, words, grid, 1) }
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
        let (stream, entered) = (self.current_stream()?, self.queue.enter()?);
        let mut blas = locked(&self.blas);
        if blas.workspace.is_none() {
            blas.workspace = self
                .memory
                .allocate_anew(blas::WORKSPACE_BYTES)?
                .map(|kept| kept.address());
        }
        let allows_tf32 = self.allows_tf32.load(Ordering::Relaxed);
        // SAFETY: the caller's promise. The workspace is never freed, and only work on this GPU's one stream uses it.
        unsafe { blas.multiply(&entered, stream, gemm, allows_tf32, calls) }
    }
}
