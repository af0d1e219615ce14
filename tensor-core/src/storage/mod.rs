//! The memory behind tensors.

mod pool;
mod reserve;

pub use pool::{Buffer, release_cached_memory};
pub use reserve::Reserve;

use crate::{Device, Element};
use std::{any::Any, cell::UnsafeCell, mem::MaybeUninit, ptr::NonNull, sync::Arc};

/// A run of bytes and whatever keeps it alive. A few bytes lie in the storage itself, which saves an allocation.
pub struct Storage<Cells: ?Sized = [Cell; 0]> {
    /// An address in the device's memory. It means nothing for a stand-in.
    start: NonNull<u8>,
    bytes: usize,
    home: Home,
    is_writable: bool,
    owner: Owner,
    cells: Cells,
}

/// Aligned for every element type.
type Cell = UnsafeCell<MaybeUninit<u128>>;
pub type Shared = Arc<Storage<[Cell]>>;

/// Where a tensor's elements are. All but the first kind stand in for elements that have no address.
#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    Device(Device),
    /// The owner holds a sparse tensor's entries.
    Sparse,
    /// The owner is a node of a deferred graph.
    Node,
    /// The owner names a tensor of a program that is being put together for this device.
    Symbol(Device),
}

enum Owner {
    Pool { _buffer: Buffer },
    Other(Box<dyn Any + Send + Sync>),
    Itself,
}

// SAFETY: the owners are `Send`, and `start` only points into them.
unsafe impl<Cells: ?Sized> Send for Storage<Cells> {}
// SAFETY: the bytes are written only while one tensor, borrowed mutably, owns the storage alone.
unsafe impl<Cells: ?Sized> Sync for Storage<Cells> {}

impl Storage {
    /// Host memory with unspecified contents, which must be written before it is read.
    pub fn uninitialised(bytes: usize) -> Option<Self> {
        let (buffer, home) = (Buffer::new(bytes)?, Home::Device(Device::cpu()));
        Some(Self {
            start: buffer.start(),
            bytes,
            home,
            is_writable: true,
            owner: Owner::Pool { _buffer: buffer },
            cells: [],
        })
    }

    /// # Safety
    /// `bytes` from `start` on must be memory of `device` that stays valid, and that nothing else changes,
    /// while `owner` lives. If `is_writable`, nothing else may read it either.
    pub unsafe fn external(
        start: NonNull<u8>,
        bytes: usize,
        device: Device,
        is_writable: bool,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self {
            start,
            bytes,
            home: Home::Device(device),
            is_writable,
            owner: Owner::Other(Box::new(owner)),
            cells: [],
        }
    }

    pub fn stand_in(home: Home, owner: impl Any + Send + Sync) -> Self {
        assert!(!matches!(home, Home::Device(_)));
        let owner = Owner::Other(Box::new(owner));
        Self { start: NonNull::dangling(), bytes: usize::MAX, home, is_writable: false, owner, cells: [] }
    }

    pub fn from_vec<E: Element>(mut elements: Vec<E>) -> Self {
        let start = NonNull::new(elements.as_mut_ptr()).expect("a vector's pointer is never null").cast();
        // SAFETY: moving a vector leaves its elements where they are.
        unsafe { Self::external(start, size_of_val(&elements[..]), Device::cpu(), true, elements) }
    }

    pub fn mapped(map: Arc<memmap2::Mmap>, range: std::ops::Range<usize>) -> Self {
        let part = &map[range];
        // SAFETY: the map keeps its pages, and whoever made it has vouched for the file.
        unsafe { Self::external(NonNull::from(part).cast(), part.len(), Device::cpu(), false, map) }
    }

    /// Like [`Self::uninitialised`], in one allocation, if the bytes are few.
    #[inline]
    pub fn small(bytes: usize) -> Option<Shared> {
        #[inline]
        fn of<const CELLS: usize>(bytes: usize) -> Shared {
            let (start, home, cells) = (
                NonNull::dangling(),
                Home::Device(Device::cpu()),
                [const { UnsafeCell::new(MaybeUninit::uninit()) }; CELLS],
            );
            Arc::new(Storage { start, bytes, home, is_writable: true, owner: Owner::Itself, cells })
        }
        match bytes.div_ceil(size_of::<Cell>()) {
            0..=4 => Some(of::<4>(bytes)),
            5..=16 => Some(of::<16>(bytes)),
            17..=56 => Some(of::<56>(bytes)),
            57..=256 => Some(of::<256>(bytes)),
            _ => None,
        }
    }
}

impl Storage<[Cell]> {
    #[inline]
    pub fn start(&self) -> *mut u8 {
        if self.cells.is_empty() {
            self.start.as_ptr()
        } else {
            UnsafeCell::raw_get(self.cells.as_ptr()).cast()
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn owner<T: Any>(&self) -> Option<&T> {
        if let Owner::Other(owner) = &self.owner { owner.downcast_ref() } else { None }
    }

    /// The storage must not be used afterwards.
    pub fn take_owner<T: Any>(&mut self) -> Option<T> {
        if let Owner::Other(owner) = std::mem::replace(&mut self.owner, Owner::Itself) {
            owner.downcast().ok().map(|owner| *owner)
        } else {
            None
        }
    }
}
