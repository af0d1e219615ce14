//! Spreads tasks over rayon's pool, and gives each thread its scratch memory.

use indicial_runtime::{Error, ErrorKind, Result, storage::HostBlock};
use std::{
    cell::Cell,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Work is counted in simple operations on one element. Waking a thread costs about this much.
const WORTH_A_THREAD: usize = 150_000;
/// A thread keeps its scratch memory between kernels, up to this size.
const MOST_KEPT: usize = 8 << 20;
/// Scratch memory and each part of it start on a cache line.
pub const LINE: usize = 64;

/// Whether this much work could get more than one thread.
pub fn may_share(work: usize) -> bool {
    work >= 2 * WORTH_A_THREAD
}

/// How many threads this much work should get.
pub fn useful_threads(work: usize) -> usize {
    if !may_share(work) || IS_SHARING.get() {
        1
    } else {
        rayon::current_num_threads().min(work / WORTH_A_THREAD)
    }
}

/// Calls `task` once for each number below `count`, with `bytes` of initialised memory that no other
/// running task has.
pub fn for_each_task(
    count: usize,
    work: usize,
    bytes: usize,
    task: &(dyn Fn(usize, *mut u8) + Sync),
) -> Result<()> {
    let threads = useful_threads(work).min(count).max(1);
    // The caller's memory is taken first: if a helper gets none, the caller does its share.
    let scratch = Scratch::take(bytes)?;
    if threads == 1 {
        (0..count).for_each(|number| task(number, scratch.start()));
        scratch.put_back();
        return Ok(());
    }

    let next = AtomicUsize::new(0);
    let drain = |scratch: Scratch| {
        struct Unshare(bool);
        impl Drop for Unshare {
            fn drop(&mut self) {
                IS_SHARING.set(self.0);
            }
        }
        let _unshare = Unshare(IS_SHARING.replace(true));
        // Long runs of neighbouring tasks stream well; short ones at the end balance the load.
        let run = |first: usize| (count - first).div_ceil(2 * threads);
        while let Ok(first) = next.fetch_update(Relaxed, Relaxed, |first| {
            (first < count).then(|| first + run(first))
        }) {
            (first..first + run(first)).for_each(|number| task(number, scratch.start()));
        }
        scratch.put_back();
    };
    crate::crew::share(threads - 1, &|| _ = Scratch::take(bytes).map(drain), || {
        drain(scratch)
    });
    Ok(())
}

/// Initialised memory, which a thread keeps between kernels.
pub struct Scratch(Option<(HostBlock, usize)>);

thread_local! {
    static KEPT: Cell<Option<(HostBlock, usize)>> = const { Cell::new(None) };
    /// Whether this thread is in a task of work that already has all the threads it should.
    static IS_SHARING: Cell<bool> = const { Cell::new(false) };
}

impl Scratch {
    #[inline]
    pub fn take(bytes: usize) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self(None));
        }
        KEPT.try_with(Cell::take)
            .ok()
            .flatten()
            .filter(|kept| kept.1 >= bytes)
            .map_or_else(|| Self::new(bytes), |kept| Ok(Self(Some(kept))))
    }

    #[cold]
    fn new(bytes: usize) -> Result<Self> {
        let bytes = bytes.max(256 << 10);
        let out_of_memory = || {
            Error::new(
                ErrorKind::OutOfMemory,
                format!("cannot allocate {bytes} bytes of scratch memory"),
            )
        };
        let buffer = HostBlock::new(bytes).ok_or_else(out_of_memory)?;
        // SAFETY: the buffer has this many bytes. Vector loops read lanes past the end of a short run,
        // so they must hold something.
        unsafe { buffer.start().write_bytes(0, bytes) };
        Ok(Self(Some((buffer, bytes))))
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.0
            .as_ref()
            .map_or(std::ptr::dangling_mut::<u64>().cast(), |(buffer, _)| {
                buffer.start().as_ptr()
            })
    }

    #[inline]
    pub fn put_back(self) {
        if self.0.as_ref().is_some_and(|kept| kept.1 <= MOST_KEPT) {
            // While the thread is exiting there is nowhere to keep it, and it is simply dropped.
            let _ = KEPT.try_with(|kept| kept.set(self.0));
        }
    }
}

/// Lays out parts of a task's scratch memory.
#[derive(Clone, Copy, Default)]
pub struct Arena {
    pub bytes: usize,
}

impl Arena {
    /// The offset of a new part. Sizes saturate, and then fail to allocate.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes =
            offset.saturating_add(bytes.checked_next_multiple_of(LINE).unwrap_or(usize::MAX));
        offset
    }
}
