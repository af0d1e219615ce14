//! One buffer shared with real NumPy, which runs inside this process and calls the functions here.

use crate::python;
use indicial::{DlPack, prelude::*};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::{
    ffi::{CString, c_char, c_int, c_void},
    ptr::NonNull,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

type Matrix = Tensor<(Dyn<'r'>, Dyn<'c'>), f64>;

static HELD: Mutex<Option<Matrix>> = Mutex::new(None);
static DROPS: AtomicUsize = AtomicUsize::new(0);

fn with_held<T>(work: impl FnOnce(&mut Matrix) -> T) -> T {
    work(HELD.lock().unwrap().as_mut().unwrap())
}

struct Counted(Arc<[f64]>);

impl AsRef<[f64]> for Counted {
    fn as_ref(&self) -> &[f64] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        DROPS.fetch_add(1, SeqCst);
    }
}

/// Holds the numbers from 0 in 3 rows of 4: in a vector of its own, or in memory that counts its release.
extern "C" fn make(is_counted: bool) {
    let (elements, shape) = ((0..12).map(f64::from), (Dyn(3), Dyn(4)));
    let made = match is_counted {
        true => Matrix::from_shared(Counted(elements.collect()), shape),
        false => Matrix::from_vec(elements.collect(), shape),
    };
    *HELD.lock().unwrap() = Some(made.unwrap());
}

/// Replaces the held matrix by `held[::-1, 1::2].T`.
extern "C" fn stride() {
    with_held(|held| {
        *held = held
            .slice(s![..;-1, 1..;2])
            .transpose::<0, 1>()
            .try_into_shape()
            .unwrap()
    });
}

extern "C" fn export(is_legacy: bool, keeps_it: bool) -> NonNull<c_void> {
    let tensor = if keeps_it {
        with_held(|held| held.clone())
    } else {
        HELD.lock().unwrap().take().unwrap()
    };
    if is_legacy {
        tensor.into_dlpack_legacy()
    } else {
        tensor.into_dlpack()
    }
    .unwrap()
    .into_raw()
}

/// # Safety
/// That of `DlPack::from_raw`.
unsafe extern "C" fn hold(managed: NonNull<c_void>, is_legacy: bool) -> bool {
    // SAFETY: the caller's promise.
    let managed = unsafe {
        if is_legacy {
            DlPack::from_raw_legacy(managed)
        } else {
            DlPack::from_raw(managed)
        }
    };
    Matrix::from_dlpack(managed)
        .map(|tensor| *HELD.lock().unwrap() = Some(tensor))
        .is_ok()
}

/// Sends the tensor in a structure through an import and an export.
///
/// # Safety
/// That of `DlPack::from_raw`.
unsafe extern "C" fn echo(managed: NonNull<c_void>) -> NonNull<c_void> {
    // SAFETY: the caller's promise.
    AnyTensor::from_dlpack(unsafe { DlPack::from_raw(managed) })
        .unwrap()
        .into_dlpack()
        .unwrap()
        .into_raw()
}

extern "C" fn address() -> usize {
    with_held(|held| held.slice(s![0, 0]).as_slice().unwrap().as_ptr().addr())
}

/// Goes through a kernel, so that the strides are used as in any computation.
extern "C" fn doubled(row: usize, column: usize) -> f64 {
    with_held(|held| (&*held * 2.0).get([row, column]))
}

extern "C" fn add(amount: f64) {
    with_held(|held| *held += amount);
}

extern "C" fn release() {
    HELD.lock().unwrap().take();
}

extern "C" fn drops() -> usize {
    DROPS.load(SeqCst)
}

#[test]
fn one_buffer_is_shared_in_both_directions_and_freed_once() {
    let Some(mut python) = python::interpreter("sharing memory with NumPy") else {
        return;
    };
    let query = "import os, sys, sysconfig
print(os.path.join(*sysconfig.get_config_vars('LIBDIR', 'INSTSONAME')))
print(sys.path)";
    let printed = python::output(python.args(["-c", query]));
    let (library, search_path) = printed.split_once('\n').unwrap();

    macro_rules! addresses {
        ($($function:ident),*) => { [$(format!("{}={}", stringify!($function), ($function as *const ()).addr())),*] };
    }
    let functions = addresses!(
        make, stride, export, hold, echo, address, doubled, add, release, drops
    )
    .join(", ");
    let script = include_str!("shares.py");
    let script =
        format!("import sys\nsys.path = {search_path}\nFUNCTIONS = dict({functions})\n{script}");
    let script = CString::new(script).unwrap();

    // SAFETY: the library is Python's, whose functions have these signatures, and only this test uses it.
    let status = unsafe {
        let python = Library::open(Some(library), RTLD_NOW | RTLD_GLOBAL)
            .expect("PYTHON has a shared library");
        python
            .get::<unsafe extern "C" fn(c_int)>(b"Py_InitializeEx")
            .unwrap()(0);
        let run = python
            .get::<unsafe extern "C" fn(*const c_char) -> c_int>(b"PyRun_SimpleString")
            .unwrap();
        let status = run(script.as_ptr());
        // NumPy's threads run on, so the interpreter must stay loaded.
        std::mem::forget(python);
        status
    };
    assert_eq!(status, 0, "the script failed, and has printed why");
    assert_eq!(drops(), 2);
}
