//! Opens a GPU, and sends work to its stream or to the capture under way.

use super::{
    blas::{self, Blas, Gemm},
    compiler::Compiler,
    driver::{Context, Entered, Function, Stream},
    kernels::Kernels,
    lock::locked,
    memory::Memory,
    queue::Queue,
    recording::Recording,
};
use crate::{Device, Error, ErrorKind, Result, cuda::source::Blueprint, storage::Storage};
use std::{
    ptr::NonNull,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

pub struct Gpu {
    ordinal: usize,
    pub(crate) processors: usize,
    pub(super) queue: Arc<Queue>,
    /// The stream that captures record on, one at a time.
    pub(super) recorder: Mutex<Stream>,
    pub(super) memory: Memory,
    compiler: Compiler,
    kernels: Kernels,
    pub(super) blas: Mutex<Blas>,
    allows_tf32: AtomicBool,
}

/// The work of a launch. A kernel loops over the blocks that its grid lacks.
pub struct Grid {
    pub blocks: usize,
    pub pieces: usize,
    pub threads: usize,
}

impl Gpu {
    /// Each GPU is opened once, and stays open.
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let mut open = locked(&OPEN);
        if let Some(gpu) = open.iter().find(|gpu| gpu.ordinal == ordinal) {
            return Ok(gpu);
        }
        let (context, properties) = Context::open(ordinal)?;
        let compiler = Compiler::new(properties.architecture, properties.driver)?;
        let entered = context.enter()?;
        let blas = Blas::new(&entered, properties.driver)?;
        let queue = Arc::new(Queue::new(context)?);
        let gpu = Box::leak(Box::new(Self {
            ordinal,
            processors: properties.processors,
            recorder: entered.new_stream()?.into(),
            memory: Memory::new(queue.clone()),
            queue,
            compiler,
            kernels: Kernels::default(),
            blas: blas.into(),
            allows_tf32: false.into(),
        }));
        open.push(gpu);
        Ok(gpu)
    }

    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    pub fn allow_tf32(&self, allows: bool) {
        self.allows_tf32.store(allows, Ordering::Relaxed);
    }

    pub fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()
    }

    pub(super) fn recording<T>(&self, look: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        Recording::with(&self.memory, look)
    }

    pub fn is_capturing(&self) -> bool {
        self.recording(|_| ()).is_some()
    }

    pub(super) fn current_stream(&self) -> Stream {
        self.recording(|recording| recording.stream).unwrap_or(self.queue.stream())
    }

    pub(super) fn refuse_in_capture(&self, action: &str) -> Result<()> {
        if self.is_capturing() {
            let message = format!("cannot {action} inside `capture`, where nothing has run yet");
            return Err(Error::new(ErrorKind::Device, message));
        }
        Ok(())
    }

    /// Memory with unspecified contents, or `None` if there is too little.
    pub fn allocate(&'static self, len: usize) -> Result<Option<Storage>> {
        let arena = self.recording(|recording| recording.arena.clone());
        Ok(self.memory.block(len, arena)?.map(|block| {
            let start =
                NonNull::new(block.address() as *mut u8).expect("the driver never gives address zero");
            // SAFETY: the block is this storage's alone. Work that used it before is ahead on the stream.
            unsafe { Storage::external(start, len, Device::of(self), true, block) }
        }))
    }

    pub fn release_cached_memory(&self) -> Result<()> {
        self.memory.release_cached()
    }

    /// # Safety
    /// The range must be this device's memory, and the caller's alone.
    pub unsafe fn zero(&self, start: *mut u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.queue.enter()?.zero(self.current_stream(), start as u64, bytes) }
    }

    /// Compiles the kernel if it is new, and starts it.
    ///
    /// # Safety
    /// With these words and this grid, the kernel must stay within memory that is allocated now, and write
    /// only what no other tensor shows.
    pub(crate) unsafe fn launch<B: Blueprint>(&self, blueprint: &B, words: &[u64], grid: Grid) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let entered = self.queue.enter()?;
        let function = self.kernels.get(blueprint, words.len(), |source| self.load(&entered, source))?;
        let sizes = [grid.blocks.min(128 * self.processors), grid.pieces, grid.threads];
        // SAFETY: the caller's promise, and the source was printed for this many words.
        unsafe { entered.launch(self.current_stream(), function, sizes.map(|size| size as u32), words) }
    }

    fn load(&self, entered: &Entered, source: &str) -> Result<Function> {
        let image = self.compiler.image(source)?;
        // SAFETY: it comes from NVRTC, or from a cache entry whose checksum holds.
        let load = || unsafe { entered.load(&image) };
        match load() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.release_cached_memory().and_then(|()| load())
            }
            outcome => outcome,
        }
    }

    /// Runs the product once for each list of addresses: left, right, result and bias. Returns `false` if the
    /// library cannot. Some of the results may have been written by then.
    ///
    /// # Safety
    /// The matrices must lie in allocated memory, and no other tensor may show the results.
    pub(crate) unsafe fn multiply(&self, gemm: Gemm, calls: &[[u64; 4]]) -> Result<bool> {
        let entered = self.queue.enter()?;
        let mut blas = locked(&self.blas);
        if blas.workspace.is_none() {
            blas.workspace = self.memory.allocate_anew(blas::WORKSPACE_BYTES)?.map(|kept| kept.address());
        }
        let allows_tf32 = self.allows_tf32.load(Ordering::Relaxed);
        // SAFETY: the caller's promise. The workspace is never freed, and only work on this GPU's one stream uses it.
        unsafe { blas.multiply(&entered, self.current_stream(), gemm, allows_tf32, calls) }
    }
}
