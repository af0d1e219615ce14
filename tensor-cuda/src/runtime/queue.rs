//! The stream on which a GPU's work runs, and the copies between it and the host.

use super::{
    driver::{DriverContext, Entered, Stream},
    lock::locked,
};
use indicial_runtime::Result;
use std::{mem::MaybeUninit, sync::Mutex};

/// Up to this size, copying an upload's source costs less than waiting for the device.
const LARGEST_STAGED: usize = 1 << 20;
/// More staged bytes than this are freed by waiting for the device.
const MOST_STAGED: usize = 16 << 20;

/// The sources of uploads that the device may not have read yet.
#[derive(Default)]
struct Staged {
    sources: Vec<Vec<u8>>,
    bytes: usize,
}

pub struct Queue {
    context: DriverContext,
    stream: Stream,
    staged: Mutex<Staged>,
}

impl Queue {
    pub fn new(context: DriverContext) -> Result<Self> {
        Ok(Self {
            context,
            stream: context.enter()?.new_stream()?,
            staged: Mutex::default(),
        })
    }

    pub fn enter(&self) -> Result<Entered> {
        self.context.enter()
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }

    pub fn synchronize(&self) -> Result<()> {
        let entered = self.enter()?;
        // Those that other threads add meanwhile may come too late for this wait.
        let awaited = std::mem::take(&mut *locked(&self.staged));
        let outcome = entered.synchronize(self.stream);
        if outcome.is_err() {
            // Nothing shows that they were read.
            std::mem::forget(awaited);
        }
        outcome
    }

    /// # Safety
    /// `to` must start as many bytes of this device's memory, which the caller may write.
    pub unsafe fn upload(&self, from: &[u8], to: u64) -> Result<()> {
        let entered = self.enter()?;
        if from.len() > LARGEST_STAGED {
            // SAFETY: the caller's promise, and the stream is awaited while the source is still borrowed.
            unsafe { entered.start_upload(self.stream, from, to)? };
            return self.synchronize();
        }
        let source = from.to_vec();
        // SAFETY: the caller's promise, and `synchronize` frees the source only after a wait that starts later.
        unsafe { entered.start_upload(self.stream, &source, to)? };
        if self.stage(source) > MOST_STAGED {
            self.synchronize()
        } else {
            Ok(())
        }
    }

    /// Returns the bytes that are staged now.
    fn stage(&self, source: Vec<u8>) -> usize {
        let mut staged = locked(&self.staged);
        staged.bytes += source.len() + size_of_val(&source);
        staged.sources.push(source);
        staged.bytes
    }

    /// Reads two numbers with one wait.
    ///
    /// # Safety
    /// Each address must be that of eight bytes of this device's memory.
    pub unsafe fn download_pair(&self, from: [u64; 2]) -> Result<[i64; 2]> {
        let (entered, mut both) = (self.enter()?, [[MaybeUninit::new(0); 8]; 2]);
        // SAFETY: the caller's promise, and the stream is awaited before the targets go, also after an error.
        let started = (from.iter().zip(&mut both))
            .try_for_each(|(&from, to)| unsafe { entered.start_download(self.stream, from, to) });
        self.synchronize().and(started)?;
        // SAFETY: the bytes had values from the start.
        Ok(both.map(|bytes| i64::from_ne_bytes(bytes.map(|it| unsafe { it.assume_init() }))))
    }

    /// # Safety
    /// `from` must start as many bytes of this device's memory.
    pub unsafe fn download(&self, from: u64, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        let entered = self.enter()?;
        // SAFETY: the caller's promise, and the stream is awaited while the target is still borrowed.
        unsafe { entered.start_download(self.stream, from, to)? };
        self.synchronize()
    }
}
