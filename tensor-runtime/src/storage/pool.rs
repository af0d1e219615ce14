//! Keeps large freed buffers for reuse, because faulting in fresh pages costs several times more than
//! filling them.

use std::{
    alloc::{self, Layout},
    ptr::NonNull,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Below this size the allocator recycles memory well by itself.
const SMALLEST_POOLED: usize = 64 << 10;
/// The pool holds at most this many bytes and buffers; the oldest go first.
const MOST_BYTES: usize = 512 << 20;
const MOST_BUFFERS: usize = 128;
const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

static POOL: Mutex<Vec<Allocation>> = Mutex::new(Vec::new());

fn pool() -> MutexGuard<'static, Vec<Allocation>> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns to the system the freed buffers that are kept for reuse, which are at most 512 MiB.
pub fn release_cached_memory() {
    let released = std::mem::take(&mut *pool());
    drop(released);
}

struct Allocation {
    start: NonNull<u8>,
    /// The bytes from there on.
    len: usize,
    /// What the allocator gave, which may begin earlier.
    given: (NonNull<u8>, Layout),
}

// SAFETY: an allocation is plain bytes with one owner.
unsafe impl Send for Allocation {}

impl Allocation {
    fn new(bytes: usize) -> Option<Self> {
        // The allocator's fast path aligns to 16 bytes. Asked for more, glibc cannot reuse a block for the next of its size.
        let (align, spare) = match bytes {
            0..1024 => (16, 0),
            _ if bytes >= 2 * HUGE_PAGE => (HUGE_PAGE, 0),
            _ => (16, LINE - 16),
        };
        let layout = Layout::from_size_align(bytes.max(1) + spare, align).ok()?;
        // SAFETY: the size is not zero.
        let given = NonNull::new(unsafe { alloc::alloc(layout) })?;
        // SAFETY: it moves by no more than the spare bytes.
        let start = unsafe { given.add(given.addr().get().wrapping_neg() & spare) };
        #[cfg(all(target_os = "linux", not(miri)))]
        if align == HUGE_PAGE {
            // SAFETY: the range is ours and page-aligned, and the advice does not change its contents.
            unsafe { libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        Some(Self {
            start,
            len: bytes,
            given: (given, layout),
        })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from `alloc` with this layout.
        unsafe { alloc::dealloc(self.given.0.as_ptr(), self.given.1) }
    }
}

/// Uninitialised bytes, aligned for every element type, that go back to the pool when dropped.
pub struct HostBlock(Option<Allocation>);

// SAFETY: a shared buffer only tells its address.
unsafe impl Sync for HostBlock {}

impl HostBlock {
    pub fn new(bytes: usize) -> Option<Self> {
        if bytes < SMALLEST_POOLED {
            return Allocation::new(bytes).map(|allocation| Self(Some(allocation)));
        }
        let reused = {
            let mut pool = pool();
            let fitting = pool
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, old)| (bytes..=bytes.saturating_mul(2)).contains(&old.len));
            fitting
                .min_by_key(|(_, old)| old.len)
                .map(|(position, _)| position)
                .map(|position| pool.remove(position))
        };
        // Rounding up lets a slowly growing tensor reuse its predecessor.
        let rounded = bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3))?;
        let allocation = reused.or_else(|| Allocation::new(rounded)).or_else(|| {
            release_cached_memory();
            Allocation::new(bytes)
        });
        allocation.map(|allocation| Self(Some(allocation)))
    }

    pub fn start(&self) -> NonNull<u8> {
        self.0
            .as_ref()
            .map_or(NonNull::dangling(), |allocation| allocation.start)
    }
}

impl Drop for HostBlock {
    fn drop(&mut self) {
        let Some(allocation) = self
            .0
            .take()
            .filter(|it| (SMALLEST_POOLED..=MOST_BYTES).contains(&it.len))
        else {
            return;
        };
        let mut pool = pool();
        pool.push(allocation);
        let mut held: usize = pool.iter().map(|old| old.len).sum();
        while held > MOST_BYTES || pool.len() > MOST_BUFFERS {
            held -= pool.remove(0).len;
        }
    }
}
