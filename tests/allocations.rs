//! What calls allocate. The counts are per thread, so the tests do not disturb each other.

use indicial::{ErrorKind, prelude::*};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
};

thread_local! {
    /// The number of allocations, and the largest.
    static SEEN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    /// How many more large allocations succeed, while memory is short.
    static GRANTS: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Above every buffer of a fixed size.
const LARGE: usize = 100_000;

struct Counting;

// SAFETY: it passes every call on to the system's allocator, or fails it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        SEEN.set((SEEN.get().0 + 1, SEEN.get().1.max(layout.size())));
        if let Some(grants) = GRANTS
            .get()
            .filter(|_| layout.size() > LARGE && !std::thread::panicking())
        {
            let Some(left) = grants.checked_sub(1) else {
                return std::ptr::null_mut();
            };
            GRANTS.set(Some(left));
        }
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
    assert_eq!(
        repeated(|| drop(tensor!(c[i, j] = a[i, j] + 2.0 * a[j, i]))).0,
        1
    );
    assert_eq!(repeated(|| drop(&a + &a)).0, 1);
    if indicial::__private::Isa::best().has_fma() {
        assert_eq!(
            repeated(|| drop(tensor!(c[i, j] = relu(a[i, k] * b[k, j] + b[i, j])))).0,
            1
        );
    }
}

/// Lets memory run out at each large allocation in turn, until the work succeeds. An abort would end all tests.
#[track_caller]
fn survives_any_shortage<T>(work: impl Fn() -> indicial::Result<T>) {
    for grants in 0.. {
        indicial::release_cached_memory();
        GRANTS.set(Some(grants));
        let outcome = catch_unwind(AssertUnwindSafe(&work));
        GRANTS.set(None);
        let message = match outcome {
            Ok(Ok(_)) => return,
            Ok(Err(error)) => {
                assert!(
                    matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Io),
                    "{error:?}"
                );
                error.to_string()
            }
            Err(payload) => *payload.downcast::<String>().unwrap(),
        };
        assert!(
            message.contains("cannot allocate") && message.contains(" bytes "),
            "{message}"
        );
    }
}

type Matrix = (Dyn<'_'>, Dyn<'_'>);

#[test]
fn sparse_matrices_report_a_shortage_of_memory() {
    let shape: Matrix = (Dyn(20_000), Dyn(20));
    let random = || Csr::<_, f32>::random(shape, 0.1, &mut Rng::new(0));
    let matrix = random();
    let pointers = matrix.row_pointers().to_vec();
    let columns = matrix.column_indices().to_vec();
    survives_any_shortage(|| Ok(random()));
    survives_any_shortage(|| Csr::from_parts(shape, &pointers, &columns, &matrix.values()));
    survives_any_shortage(|| Coo::from_parts(shape, &columns, &columns, &matrix.values()));
    survives_any_shortage(|| Ok(matrix.to_dense()));
    survives_any_shortage(|| Ok(matrix.to_row_sparse().to_csr()));
}

#[test]
fn files_report_a_shortage_of_memory() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("file");
    let dense = Tensor::<Matrix>::ones_of((Dyn(200), Dyn(200)));
    Safetensors::save(&path, &[("w", dense.clone().into())], &[]).unwrap();
    survives_any_shortage(|| Safetensors::open(&path)?.get_any("w"));
    Npz::save(&path, &[("w", dense.clone().into())]).unwrap();
    survives_any_shortage(|| Npz::open(&path)?.get_any("w"));
    Csr::from_dense(&dense).save_matrix_market(&path).unwrap();
    survives_any_shortage(|| Tensor::<Matrix>::load_matrix_market(&path));
}

#[test]
fn a_huge_view_is_refused_wherever_it_would_be_spelled_out() {
    let huge = Tensor::from(1.0f32).broadcast_to((Dyn::<'n'>(1 << 44),));
    let is_refused = |work: &dyn Fn()| {
        let payload = catch_unwind(AssertUnwindSafe(work)).unwrap_err();
        payload
            .downcast::<String>()
            .unwrap()
            .contains("cannot allocate")
    };
    assert!(is_refused(&|| drop(huge.to_vec())));
    assert!(is_refused(&|| drop(huge.sort::<0>())));
    assert!(is_refused(&|| drop(huge.shuffle::<0>(&mut Rng::new(0)))));
    assert!(is_refused(&|| drop(format!("{huge:#}"))));
    assert!(is_refused(&|| drop(indicial::jacobian(
        |_| huge.clone(),
        &Tensor::from(1.0)
    ))));
    #[cfg(feature = "ndarray")]
    {
        let one = ndarray::arr0(1.0f32);
        let outcome = Tensor::<(Dyn<'n'>,)>::try_from(one.broadcast(1 << 44).unwrap());
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
}

#[test]
fn what_goes_through_a_vector_reports_a_shortage_of_memory() {
    let dense = Tensor::<Matrix>::ones_of((Dyn(400), Dyn(300)));
    let mask = dense.gt(0);
    survives_any_shortage(|| Ok(dense.t().to_vec()));
    survives_any_shortage(|| Ok(dense.sort::<0>()));
    survives_any_shortage(|| Ok(dense.masked_select(&mask)));
    survives_any_shortage(|| Ok(Csr::from_dense(&dense).transpose()));
    survives_any_shortage(|| Ok(nn::shuffled_batches(100_000, 10, &mut Rng::new(0)).len()));
}
