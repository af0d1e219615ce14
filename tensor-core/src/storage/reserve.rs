//! Buffers that one piece of work keeps for its next run.

use super::{Home, Storage};
use crate::{Device, Result};
use std::{
    cell::{Cell, RefCell},
    sync::{Arc, Mutex, PoisonError, Weak},
};

type Shelf = Mutex<Vec<Storage>>;

/// Sizes must match exactly, so a repeated run finds each buffer free that it found before.
#[derive(Default)]
pub struct Reserve(Arc<Shelf>);

thread_local! {
    static IS_OPEN: Cell<bool> = const { Cell::new(false) };
    static OPEN: RefCell<Weak<Shelf>> = const { RefCell::new(Weak::new()) };
}

struct Loan {
    storage: Option<Storage>,
    shelf: Weak<Shelf>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(shelf) = self.shelf.upgrade() {
            shelf.lock().unwrap_or_else(PoisonError::into_inner).extend(self.storage.take());
        }
    }
}

impl Reserve {
    /// Makes the tensors of `work` come from this reserve, and return to it when they are dropped.
    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(bool, Weak<Shelf>);
        impl Drop for Restore {
            fn drop(&mut self) {
                IS_OPEN.set(self.0);
                OPEN.set(self.1.clone());
            }
        }
        let _restore = Restore(IS_OPEN.replace(true), OPEN.replace(Arc::downgrade(&self.0)));
        work()
    }

    #[inline]
    pub fn is_open() -> bool {
        IS_OPEN.get()
    }

    /// [`Device::allocate`], by way of this thread's reserve if it has one. A GPU reuses its blocks by
    /// itself, and a capture must see each that is taken.
    #[inline]
    pub fn allocate(device: &Device, bytes: usize) -> Result<Option<Storage>> {
        match (Self::is_open() && device.is_cpu()).then(|| OPEN.with_borrow(Weak::upgrade)).flatten() {
            Some(shelf) => Self(shelf).take(device, bytes),
            None => device.allocate(bytes),
        }
    }

    fn take(&self, device: &Device, bytes: usize) -> Result<Option<Storage>> {
        let (mut shelf, home) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Home::Device(device.clone()));
        let storage = match shelf.iter().rposition(|old| old.bytes == bytes && old.home == home) {
            Some(position) => Some(shelf.swap_remove(position)),
            None => device.allocate(bytes)?,
        };
        Ok(storage.map(|storage| {
            let start = storage.start;
            let loan = Loan { storage: Some(storage), shelf: Arc::downgrade(&self.0) };
            // SAFETY: the loan owns the memory until it is dropped.
            unsafe { Storage::external(start, bytes, device.clone(), true, loan) }
        }))
    }
}
