//! Memory stays flat. This counts every allocation, so it is a program of its own with one test.

use indicial::{nn::*, prelude::*};
use std::{
    alloc::{self, GlobalAlloc, System},
    sync::atomic::{AtomicIsize, Ordering::Relaxed},
};

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

struct Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: alloc::Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn ten_thousand_steps_leak_nothing() {
    let rng = &mut Rng::new(0);
    let mut layers = [(); 2].map(|()| Linear::<_, _>::new(Const::<4>, Const::<4>, rng));
    let (x, labels, mut optimizer) = (
        Tensor::<R2<2, 4>>::normal(0.0, 1.0, rng),
        Tensor::from([0, 3]),
        AdamW::new(1e-3),
    );
    let mut live_after = |steps| {
        for _ in 0..steps {
            let loss = || {
                cross_entropy(
                    &layers[1].forward(&layers[0].forward(&x).softmax::<1>()),
                    &labels,
                )
            };
            drop(loss());
            let gradients = loss().backward();
            optimizer.step(&mut layers, &gradients);
        }
        LIVE_BYTES.load(Relaxed)
    };
    let (early, late) = (live_after(100), live_after(10_000));
    assert!(late - early < 1000, "{early} bytes grew to {late}");
}
