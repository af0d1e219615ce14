//! Gets help from rayon's threads without waiting for them to wake.
//!
//! The caller posts its work and starts on it. A helper that arrives in time joins in, and then stays a moment
//! in case more is posted, as it is between the kernels of one model.

use indicial_runtime::ambient::isolated;
use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::*},
    },
    time::{Duration, Instant},
};

/// Sleeping and being woken takes about as long.
const LINGER: Duration = Duration::from_micros(150);

/// The bits of `STATE`: whether some caller has the board, its free seats, and the helpers at work.
const TAKEN: u64 = 1 << 63;
const SEAT: u64 = 1 << 32;
const SEATS: u64 = TAKEN - SEAT;
const WORKING: u64 = SEAT - 1;

static STATE: AtomicU64 = AtomicU64::new(0);
static POSTED: AtomicPtr<Post<'static>> = AtomicPtr::new(std::ptr::null_mut());
/// The helpers that have been asked for and have not left.
static CALLED: AtomicUsize = AtomicUsize::new(0);

struct Post<'a> {
    work: &'a (dyn Fn() + Sync),
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
}

/// Calls `own` here, and `work` on at most `helpers` other threads. Returns when all those calls have.
pub fn share(helpers: usize, work: &(dyn Fn() + Sync), own: impl FnOnce()) {
    // A thread of a pool has its own pool's limits to keep, and other callers keep the threads awake.
    if rayon::current_thread_index().is_some()
        || STATE.compare_exchange(0, TAKEN, Acquire, Relaxed).is_err()
    {
        return isolated(|| {
            rayon::in_place_scope(|scope| {
                (0..helpers).for_each(|_| scope.spawn(|_| work()));
                own();
            });
        });
    }
    /// Also waits for the helpers if `own` panics.
    struct Close;
    impl Drop for Close {
        fn drop(&mut self) {
            STATE.fetch_and(!SEATS, Relaxed);
            let mut turns = 0;
            while STATE.load(Acquire) & WORKING != 0 {
                pause(&mut turns);
            }
            STATE.store(0, Release);
        }
    }
    let post = Post {
        work,
        panic: Mutex::new(None),
    };
    let close = Close;
    POSTED.store((&raw const post).cast_mut().cast(), Relaxed);
    STATE.store(TAKEN | (helpers as u64 * SEAT), Release);
    for _ in CALLED.load(Relaxed)..helpers {
        CALLED.fetch_add(1, Relaxed);
        rayon::spawn(help);
    }
    own();
    drop(close);
    if let Some(payload) = post
        .panic
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)
    {
        panic::resume_unwind(payload);
    }
}

/// Spins, and now and then lets a thread that has no core of its own run.
fn pause(turns: &mut u32) {
    *turns = turns.wrapping_add(1);
    if turns.is_multiple_of(256) {
        std::thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
}

fn help() {
    let (mut idle_since, mut turns) = (Instant::now(), 0u32);
    while !turns.is_multiple_of(32) || idle_since.elapsed() < LINGER {
        if STATE
            .fetch_update(Acquire, Relaxed, |state| {
                (state & SEATS != 0).then(|| state - SEAT + 1)
            })
            .is_err()
        {
            pause(&mut turns);
            continue;
        }
        // SAFETY: a seat was free, so this post is the caller's, who waits until no helper is at work.
        let post = unsafe { &*POSTED.load(Relaxed) };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| isolated(post.work))) {
            *post.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
        STATE.fetch_sub(1, Release);
        idle_since = Instant::now();
    }
    CALLED.fetch_sub(1, Relaxed);
}
