//! What a thread's caller has asked of all the calls that it makes.

use crate::trace;
use std::cell::Cell;

thread_local! {
    static MODE: Cell<u8> = const { Cell::new(0) };
}

/// Flags whose meaning is up to the layers above. A thread starts with none.
#[inline]
pub fn mode() -> u8 {
    MODE.get()
}

pub fn with_mode<T>(mode: u8, work: impl FnOnce() -> T) -> T {
    /// Also restores the mode if `work` panics.
    struct RestoreMode(u8);

    impl Drop for RestoreMode {
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }

    let _restore = RestoreMode(MODE.replace(mode));
    work()
}

/// Wraps every use of a thread pool. While a thread of the pool waits, it runs other jobs, the user's own too, and
/// those must not find themselves in this caller's mode or trace.
pub fn isolated<T>(work: impl FnOnce() -> T) -> T {
    with_mode(0, || trace::unrecorded(work))
}
