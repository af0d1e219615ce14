//! What calls allocate. The counts are per thread, so the tests do not disturb each other.

use indicial::prelude::*;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

thread_local! {
    /// The number of allocations, and the largest.
    static SEEN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        SEEN.set((SEEN.get().0 + 1, SEEN.get().1.max(layout.size())));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of a run after the first few.
fn repeated(mut work: impl FnMut()) -> (usize, usize) {
    (0..3).for_each(|_| work());
    indicial::release_cached_memory();
    SEEN.set((0, 0));
    work();
    SEEN.get()
}

#[test]
fn a_repeated_graph_allocates_no_tensor() {
    let (mut graph, w) = (Graph::new(), Tensor::<R2<64, 64>>::ones());
    let x = graph.input::<(Dyn<'n'>, Const<64>), f32>();
    let _y = x.matmul(&w).tanh().matmul(&w).softmax::<1>().retrieve();
    x.set(&Tensor::ones_of((Dyn(200), Const)));
    assert!(repeated(|| graph.execute().unwrap()).1 < 200 * 64);
}

#[test]
fn a_tiny_call_allocates_once() {
    let (a, b) = (Tensor::<R2<4, 4>>::ones(), Tensor::<R2<4, 10>>::ones());
    assert_eq!(repeated(|| drop(tensor!(c[i, j] = a[i, j] + 2.0 * a[j, i]))).0, 1);
    assert_eq!(repeated(|| drop(&a + &a)).0, 1);
    if indicial::__private::Isa::best().has_fma() {
        assert_eq!(repeated(|| drop(tensor!(c[i, j] = relu(a[i, k] * b[k, j] + b[i, j])))).0, 1);
    }
}
