//! Spreads tasks over rayon's pool, and gives each thread its scratch memory.

use crate::{Error, ErrorKind, Result, storage::Buffer};
use std::{
    cell::Cell,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// Work is counted in simple operations on one element. Waking a thread costs about this much.
const WORTH_A_THREAD: usize = 150_000;
/// Sleeping and being woken takes longer than most helpers need to finish their last task.
const SPIN: Duration = Duration::from_micros(200);
/// A thread keeps its scratch memory between kernels, up to this size.
const MOST_KEPT: usize = 8 << 20;
/// Scratch memory and each part of it start on a cache line.
pub const LINE: usize = 64;

/// How many threads this much work should get.
pub fn useful_threads(work: usize) -> usize {
    if work < 2 * WORTH_A_THREAD { 1 } else { rayon::current_num_threads().min(work / WORTH_A_THREAD) }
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
    let out_of_memory =
        || Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes of scratch memory"));
    let scratch = Scratch::take(bytes).ok_or_else(out_of_memory)?;
    if threads == 1 {
        (0..count).for_each(|number| task(number, scratch.start()));
        scratch.put_back();
        return Ok(());
    }

    let (next, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let drain = |scratch: Scratch| {
        // Long runs of neighbouring tasks stream well; short ones at the end balance the load.
        let run = |first: usize| (count - first).div_ceil(4 * threads);
        while let Ok(first) =
            next.fetch_update(Relaxed, Relaxed, |first| (first < count).then(|| first + run(first)))
        {
            (first..first + run(first)).for_each(|number| task(number, scratch.start()));
        }
        scratch.put_back();
    };
    // The calling thread works too, so nothing waits for the pool to wake.
    isolated(|| {
        rayon::in_place_scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|_| {
                    Scratch::take(bytes).map(drain);
                    finished.fetch_add(1, Relaxed);
                });
            }
            drain(scratch);
            let start = Instant::now();
            while finished.load(Relaxed) < threads - 1
                && rayon::current_thread_index().is_none()
                && start.elapsed() < SPIN
            {
                std::thread::yield_now();
            }
        })
    });
    Ok(())
}

/// Wraps every use of rayon. While a thread of the pool waits, it runs other jobs, the user's own too, and
/// those must not find themselves inside this caller's `no_grad` or `trace`.
pub fn isolated<T>(work: impl FnOnce() -> T) -> T {
    crate::autograd::with_pause(false, || crate::trace::unrecorded(work))
}

struct Scratch {
    buffer: Buffer,
    bytes: usize,
}

thread_local! {
    static KEPT: Cell<Option<Scratch>> = const { Cell::new(None) };
}

impl Scratch {
    fn take(bytes: usize) -> Option<Self> {
        if let Some(kept) = KEPT.try_with(Cell::take).ok().flatten().filter(|kept| kept.bytes >= bytes) {
            return Some(kept);
        }
        let bytes = bytes.max(256 << 10);
        let buffer = Buffer::new(bytes)?;
        // SAFETY: the buffer has this many bytes. Vector loops read lanes past the end of a short run,
        // so they must hold something.
        unsafe { buffer.start().write_bytes(0, bytes) };
        Some(Self { buffer, bytes })
    }

    fn start(&self) -> *mut u8 {
        self.buffer.start().as_ptr()
    }

    fn put_back(self) {
        if self.bytes <= MOST_KEPT {
            // While the thread is exiting there is nowhere to keep it, and it is simply dropped.
            let _ = KEPT.try_with(|kept| kept.set(Some(self)));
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
        self.bytes = offset.saturating_add(bytes.checked_next_multiple_of(LINE).unwrap_or(usize::MAX));
        offset
    }
}
