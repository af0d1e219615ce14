//! Buffers that one piece of work keeps for its next run.

use super::memory::Storage;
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

struct ShelfLoan {
    storage: Option<Storage>,
    shelf: Weak<Shelf>,
}

impl Drop for ShelfLoan {
    fn drop(&mut self) {
        if let Some(shelf) = self.shelf.upgrade() {
            shelf
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(self.storage.take());
        }
    }
}

impl Reserve {
    /// Makes the tensors of `work` come from this reserve, and return to it when they are dropped.
    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Reopen(bool, Weak<Shelf>);
        impl Drop for Reopen {
            fn drop(&mut self) {
                IS_OPEN.set(self.0);
                OPEN.set(self.1.clone());
            }
        }
        let _restore = Reopen(IS_OPEN.replace(true), OPEN.replace(Arc::downgrade(&self.0)));
        work()
    }

    #[inline]
    pub fn is_open() -> bool {
        IS_OPEN.get()
    }

    /// Host memory from this thread's reserve, which must be open, or `None` if there is too little.
    pub(crate) fn take(bytes: usize) -> Option<Storage> {
        let shelf = OPEN.with_borrow(Weak::upgrade)?;
        let mut kept = shelf.lock().unwrap_or_else(PoisonError::into_inner);
        let storage = match kept.iter().rposition(|old| old.bytes() == bytes) {
            Some(position) => kept.swap_remove(position),
            None => Storage::uninitialised(bytes)?,
        };
        let start = storage.handle();
        let loan = ShelfLoan {
            storage: Some(storage),
            shelf: Arc::downgrade(&shelf),
        };
        // SAFETY: the loan owns the memory until it is dropped.
        Some(unsafe { Storage::external(start, bytes, true, loan) })
    }
}
