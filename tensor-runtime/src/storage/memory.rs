//! A run of bytes on some device, and whatever keeps it alive.

use super::pool::HostBlock;
use crate::launch::Location;
use std::{any::Any, cell::UnsafeCell, mem::MaybeUninit, ptr::NonNull, sync::Arc};

/// A few bytes of host memory lie in the storage itself, which saves an allocation.
pub struct Storage<Cells: ?Sized = [Cell; 0]> {
    /// What the device calls the memory. On the host, that is its address.
    handle: NonNull<u8>,
    bytes: usize,
    is_writable: bool,
    owner: Owner,
    /// Bounds on the elements, if the host has seen those. A range check then need not wait for the device.
    pub(crate) extremes: Option<[i32; 2]>,
    cells: Cells,
}

/// Aligned for every element type.
type Cell = UnsafeCell<MaybeUninit<u128>>;

/// Storage that tensors share.
pub type Buffer = Arc<Storage<[Cell]>>;

enum Owner {
    Pool { _block: HostBlock },
    Other(Box<dyn Any + Send + Sync>),
    Itself,
}

// SAFETY: the owners are `Send`, and the handle only refers to what they keep.
unsafe impl<Cells: ?Sized> Send for Storage<Cells> {}
// SAFETY: the bytes are written only while one tensor, borrowed mutably, owns the storage alone.
unsafe impl<Cells: ?Sized> Sync for Storage<Cells> {}

impl Storage {
    /// Host memory with unspecified contents, which must be written before it is read.
    pub fn uninitialised(bytes: usize) -> Option<Self> {
        let block = HostBlock::new(bytes)?;
        Some(Self {
            handle: block.start(),
            bytes,
            is_writable: true,
            owner: Owner::Pool { _block: block },
            extremes: None,
            cells: [],
        })
    }

    /// # Safety
    /// The handle must name `bytes` of memory that stays valid, and that nothing else changes, while `owner` lives.
    /// If `is_writable`, nothing else may read it either.
    pub unsafe fn external(
        handle: NonNull<u8>,
        bytes: usize,
        is_writable: bool,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self {
            handle,
            bytes,
            is_writable,
            owner: Owner::Other(Box::new(owner)),
            extremes: None,
            cells: [],
        }
    }

    pub fn from_vec<E: Copy + Send + Sync + 'static>(mut elements: Vec<E>) -> Self {
        let start = NonNull::new(elements.as_mut_ptr())
            .expect("a vector's pointer is never null")
            .cast();
        // SAFETY: moving a vector leaves its elements where they are.
        unsafe { Self::external(start, size_of_val(&elements[..]), true, elements) }
    }

    pub(crate) const MOST_SMALL: usize = 256 * size_of::<Cell>();

    /// Like [`Self::uninitialised`], in one allocation, if the bytes are few.
    #[inline]
    pub(crate) fn small(bytes: usize) -> Option<Buffer> {
        fn of<const CELLS: usize>(bytes: usize) -> Buffer {
            // `Arc::new` would build it on the stack, cells and all, and copy that.
            let buffer = Arc::<Storage<[Cell; CELLS]>>::new_uninit();
            let storage = Arc::as_ptr(&buffer)
                .cast::<Storage<[Cell; CELLS]>>()
                .cast_mut();
            // SAFETY: the allocation is new and unshared. Every field is written but the cells, which may be uninitialised.
            unsafe {
                (&raw mut (*storage).handle).write(NonNull::dangling());
                (&raw mut (*storage).bytes).write(bytes);
                (&raw mut (*storage).is_writable).write(true);
                (&raw mut (*storage).owner).write(Owner::Itself);
                (&raw mut (*storage).extremes).write(None);
                buffer.assume_init()
            }
        }
        match bytes.div_ceil(size_of::<Cell>()) {
            0..=4 => Some(of::<4>(bytes)),
            5..=16 => Some(of::<16>(bytes)),
            17..=56 => Some(of::<56>(bytes)),
            57..=256 => Some(of::<256>(bytes)),
            _ => None,
        }
    }

    pub fn handle(&self) -> NonNull<u8> {
        self.handle
    }
}

impl<Cells: ?Sized> Storage<Cells> {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn extremes(&self) -> Option<[i64; 2]> {
        self.extremes.map(|both| both.map(i64::from))
    }

    pub fn owner<T: Any>(&self) -> Option<&T> {
        if let Owner::Other(owner) = &self.owner {
            owner.downcast_ref()
        } else {
            None
        }
    }

    /// # Safety
    /// The storage must not be used afterwards.
    pub(crate) unsafe fn take_owner<T: Any>(&mut self) -> Option<T> {
        match std::mem::replace(&mut self.owner, Owner::Itself) {
            Owner::Other(owner) => owner.downcast().ok().map(|owner| *owner),
            _ => None,
        }
    }
}

impl Storage<[Cell]> {
    #[inline]
    pub fn start(&self) -> Location {
        let inside = UnsafeCell::raw_get(self.cells.as_ptr()).cast();
        Location {
            handle: if self.cells.is_empty() {
                self.handle.as_ptr()
            } else {
                inside
            },
            offset: 0,
        }
    }
}
