//! One GPU: its stream, memory, compiled kernels and libraries.
//!
//! All threads put their work on one stream. So a tensor is ready for whatever is launched after it was
//! returned, and freed memory can be reused at once.

mod blas;
mod cache;
mod capture;
mod compiler;
mod driver;
mod memory;

pub use blas::{Gemm, Matrix};
pub use capture::Graph;

use super::source::Blueprint;
use crate::{Error, ErrorKind, Result};
use std::{
    any::type_name,
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::{
        Mutex, MutexGuard, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

pub struct Gpu {
    ordinal: usize,
    pub(super) processors: usize,
    context: driver::Context,
    stream: driver::Stream,
    /// The stream that captures record on, one at a time.
    recorder: Mutex<driver::Stream>,
    pool: memory::Pool,
    compiler: compiler::Compiler,
    kernels: RwLock<HashMap<Vec<u8>, driver::Function>>,
    blas: Mutex<blas::Blas>,
    allows_tf32: AtomicBool,
}

/// The work of a launch. A kernel loops over the blocks that its grid lacks.
pub struct Grid {
    pub blocks: usize,
    pub pieces: usize,
    pub threads: usize,
}

/// No lock here guards a state that a panic could leave half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn missing(library: &str, wheel: &str) -> Error {
    let message = format!(
        "{library} was not found; install the CUDA toolkit, or `pip install {wheel}`, and put the library's \
         folder on LD_LIBRARY_PATH (PATH on Windows)"
    );
    Error::new(ErrorKind::Device, message)
}

impl Gpu {
    /// Each GPU is opened once, and stays open.
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let mut open = locked(&OPEN);
        if let Some(gpu) = open.iter().find(|gpu| gpu.ordinal == ordinal) {
            return Ok(gpu);
        }
        let (context, properties) = driver::Context::open(ordinal)?;
        let (compiler, entered) = (compiler::Compiler::new(properties.architecture)?, context.enter()?);
        let gpu = Box::leak(Box::new(Self {
            ordinal,
            processors: properties.processors,
            context,
            blas: blas::Blas::new(&entered)?.into(),
            stream: entered.new_stream()?,
            recorder: entered.new_stream()?.into(),
            pool: memory::Pool::default(),
            compiler,
            kernels: RwLock::default(),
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
        self.context.enter()?.synchronize(self.stream)
    }

    /// Compiles the kernel if it is new, and starts it.
    ///
    /// # Safety
    /// With these words and this grid, the kernel must stay within memory that is allocated now, and write
    /// only what no other tensor shows.
    pub(super) unsafe fn launch<B: Blueprint>(&self, blueprint: &B, words: &[u64], grid: Grid) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let (entered, mut key) = (self.context.enter()?, Key(Vec::with_capacity(512)));
        (type_name::<B>(), words.len(), blueprint).hash(&mut key);
        let known = self.kernels.read().unwrap_or_else(PoisonError::into_inner).get(&key.0).copied();
        let function = match known {
            Some(function) => function,
            None => {
                let cubin = self.compiler.cubin(&blueprint.source(words.len()))?;
                // SAFETY: it comes from NVRTC, or from a cache entry whose checksum holds.
                let load = || unsafe { entered.load(&cubin) };
                let function = match load() {
                    Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                        self.release_cached_memory().and_then(|()| load())?
                    }
                    outcome => outcome?,
                };
                *self.kernels.write().unwrap_or_else(PoisonError::into_inner).entry(key.0).or_insert(function)
            }
        };
        let sizes = [grid.blocks.min(128 * self.processors), grid.pieces, grid.threads];
        // SAFETY: the caller's promise, and the source was printed for this many words.
        unsafe { entered.launch(self.current_stream(), function, sizes.map(|size| size as u32), words) }
    }
}

/// Keeps all that a value feeds to its hasher, so that equal keys mean equal values.
struct Key(Vec<u8>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Most numbers here are small.
    fn write_usize(&mut self, number: usize) {
        self.0.push(number.min(255) as u8);
        if number >= 255 {
            self.write(&number.to_le_bytes());
        }
    }

    fn write_isize(&mut self, number: isize) {
        self.write_usize(number as usize);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes themselves are the key")
    }
}
