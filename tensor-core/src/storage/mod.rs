//! The memory behind tensors.

mod pool;

pub use pool::{Buffer, release_cached_memory};

use crate::Element;
use std::{any::Any, ptr::NonNull, sync::Arc};

/// A run of bytes and whatever keeps it alive.
pub struct Storage {
    start: NonNull<u8>,
    bytes: usize,
    owner: Owner,
}

enum Owner {
    Pool { _buffer: Buffer },
    Vector { _vector: Box<dyn Any + Send + Sync> },
    File { _map: Arc<memmap2::Mmap> },
}

// SAFETY: the owners are `Send`, and `start` only points into them.
unsafe impl Send for Storage {}
// SAFETY: the bytes are written only while one tensor, borrowed mutably, owns the storage alone.
unsafe impl Sync for Storage {}

impl Storage {
    /// Memory with unspecified contents, which must be written before it is read.
    pub fn uninitialised(bytes: usize) -> Option<Self> {
        let buffer = Buffer::new(bytes)?;
        Some(Self { start: buffer.start(), bytes, owner: Owner::Pool { _buffer: buffer } })
    }

    pub fn from_vec<E: Element>(elements: Vec<E>) -> Self {
        let mut vector = Box::new(elements);
        let start = NonNull::new(vector.as_mut_ptr()).expect("a vector's pointer is never null").cast();
        Self { start, bytes: size_of_val(&vector[..]), owner: Owner::Vector { _vector: vector } }
    }

    pub fn mapped(map: Arc<memmap2::Mmap>, range: std::ops::Range<usize>) -> Self {
        let part = &map[range];
        Self { start: NonNull::from(part).cast(), bytes: part.len(), owner: Owner::File { _map: map } }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_writable(&self) -> bool {
        !matches!(self.owner, Owner::File { .. })
    }
}
