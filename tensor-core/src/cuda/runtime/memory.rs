//! Device memory: a pool of blocks, and copies to and from the host.

use super::{Gpu, capture, locked};
use crate::{DType, Device, Result, raw::RawTensor, site, storage::Storage};
use std::{
    collections::HashMap,
    ptr::NonNull,
    sync::{Arc, LazyLock, Mutex},
};

/// Without the pool, memory checkers see each tensor's true bounds and lifetime.
static IS_POOLED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("INDICIAL_CUDA_NO_POOL").is_none());

/// The addresses of free blocks, by size.
#[derive(Default)]
pub struct Pool(Mutex<HashMap<usize, Vec<u64>>>);

impl Pool {
    fn take(&self, bytes: usize) -> Option<u64> {
        locked(&self.0).get_mut(&bytes)?.pop()
    }

    fn put(&self, address: u64, bytes: usize) {
        locked(&self.0).entry(bytes).or_default().push(address);
    }

    fn drain(&self) -> Vec<(u64, usize)> {
        let blocks = std::mem::take(&mut *locked(&self.0)).into_iter();
        blocks.flat_map(|(bytes, addresses)| addresses.into_iter().map(move |address| (address, bytes))).collect()
    }
}

/// Blocks come in eight sizes per doubling, and are whole words.
fn block_size(bytes: usize) -> Option<usize> {
    let unit = if *IS_POOLED { (1usize << bytes.max(1).ilog2() >> 3).max(512) } else { 4 };
    bytes.max(1).checked_next_multiple_of(unit)
}

/// The memory of one captured graph. Its blocks serve nothing else until the graph is gone.
pub struct Arena {
    pub gpu: &'static Gpu,
    pub free: Pool,
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.free.drain().into_iter().for_each(|(address, bytes)| self.gpu.give_back(address, bytes));
    }
}

/// The owner of a tensor's storage.
pub struct Block {
    gpu: &'static Gpu,
    address: u64,
    bytes: usize,
    pub arena: Option<Arc<Arena>>,
}

impl Drop for Block {
    fn drop(&mut self) {
        match &self.arena {
            Some(arena) => arena.free.put(self.address, self.bytes),
            None => self.gpu.give_back(self.address, self.bytes),
        }
    }
}

impl Gpu {
    /// Memory with unspecified contents, or `None` if there is too little.
    pub fn allocate(&'static self, len: usize) -> Result<Option<Storage>> {
        let (Some(bytes), arena) = (block_size(len), self.current_arena()) else { return Ok(None) };
        let mut address = arena.as_ref().and_then(|arena| arena.free.take(bytes)).or_else(|| self.pool.take(bytes));
        if address.is_none() {
            address = self.allocate_anew(bytes)?;
        }
        Ok(address.map(|address| {
            let start = NonNull::new(address as *mut u8).expect("the driver never gives address zero");
            // SAFETY: the block is this storage's alone. Work that used it before is ahead on the stream.
            unsafe { Storage::external(start, len, Device::of(self), true, Block { gpu: self, address, bytes, arena }) }
        }))
    }

    pub(super) fn allocate_anew(&self, bytes: usize) -> Result<Option<u64>> {
        let entered = self.context.enter()?;
        match entered.allocate(bytes)? {
            None => self.release_cached_memory().and_then(|()| entered.allocate(bytes)),
            address => Ok(address),
        }
    }

    fn give_back(&self, address: u64, bytes: usize) {
        self.pool.put(address, bytes);
        if !*IS_POOLED {
            // A device that has failed says so again on its next use.
            _ = self.release_cached_memory();
        }
    }

    pub fn release_cached_memory(&self) -> Result<()> {
        let (entered, blocks) = (self.context.enter()?, self.pool.drain());
        entered.synchronize(self.stream)?;
        // SAFETY: no tensor has these blocks, and all work from before they were freed has finished.
        blocks.into_iter().try_for_each(|(address, _)| unsafe { entered.free(address) })
    }

    /// # Safety
    /// The range must be this device's memory, and the caller's alone.
    pub unsafe fn zero(&self, start: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        if bytes > 0 { unsafe { self.context.enter()?.zero(self.current_stream(), start as u64, bytes) } } else { Ok(()) }
    }

    /// An untracked row-major copy of a tensor on the host.
    pub fn upload(&'static self, tensor: &RawTensor) -> Result<RawTensor> {
        let tensor = row_major(tensor)?;
        let bytes = tensor.as_bytes().expect("it is row-major and on the host");
        let upload = || {
            // SAFETY: the new tensor has as many bytes, and all are written before anything else can run.
            unsafe {
                let copy = RawTensor::uninitialised_on(&Device::of(self), tensor.dtype(), tensor.sizes())?;
                if !bytes.is_empty() {
                    self.context.enter()?.upload(self.stream, bytes, copy.origin() as u64)?;
                }
                Ok(copy)
            }
        };
        match self.is_capturing() {
            // The values go up once, and each replay starts from a copy, which it is free to change.
            true => site::copy(&capture::paused(upload)?, tensor.dtype()),
            false => upload(),
        }
    }

    /// An untracked row-major copy, on the host, of a tensor on this device.
    pub fn download(&self, tensor: &RawTensor) -> Result<RawTensor> {
        self.refuse_in_capture("read a tensor's values")?;
        let tensor = row_major(tensor)?;
        let bytes = tensor.layout().len() * tensor.dtype().size();
        // SAFETY: both tensors are row-major with that many bytes, and the copy is made valid before it is used.
        unsafe {
            let copy = RawTensor::uninitialised(tensor.dtype(), tensor.sizes())?;
            if bytes > 0 {
                self.context.enter()?.download(self.stream, tensor.origin() as u64, copy.origin(), bytes)?;
            }
            // After a failed capture, device memory can hold bytes that no kernel wrote.
            if bytes > 0 && tensor.dtype() == DType::Bool {
                let flags = std::slice::from_raw_parts_mut(copy.origin(), bytes);
                flags.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
            Ok(copy)
        }
    }
}

/// The tensor, or a copy on its device, untracked and row-major.
pub fn row_major(tensor: &RawTensor) -> Result<RawTensor> {
    let (tensor, layout) = (tensor.detached(), tensor.layout());
    match layout.is_empty() || layout.is_row_major() {
        true => Ok(tensor),
        false => crate::trace::unrecorded(|| site::copy(&tensor, tensor.dtype())),
    }
}
