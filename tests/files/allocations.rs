//! Watches how much memory a piece of code asks for.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

struct Watcher;

#[global_allocator]
static WATCHER: Watcher = Watcher;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

/// What `work` returns, and the bytes of the largest block that it asked for on this thread.
pub fn largest<T>(work: impl FnOnce() -> T) -> (T, usize) {
    indicial::release_cached_memory();
    LARGEST.set(0);
    (work(), LARGEST.get())
}
