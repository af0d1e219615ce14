//! What the library asks of the driver, as the emulator logs it. Each test runs again in a process of its own.

use crate::{child::*, support::*};
use indicial::prelude::*;
use std::{env, ffi::c_void, fs, path::Path};

#[test]
#[ignore = "needs the emulator"]
fn fused_work_is_one_launch_and_never_waits() {
    observed(&[], |gpu| {
        let (x, w, b) = (
            matrix(gpu, [64, 1024], 1),
            matrix(gpu, [32, 1024], 2),
            vector(gpu, 32, 3),
        );
        assert_eq!(steady_events(|| x.softmax::<1>()), ["launch"]);
        assert_eq!(steady_events(|| x.layer_norm::<1>(1e-5)), ["launch"]);
        assert_eq!(
            steady_events(|| tensor!(y[o] = relu(x[0, i] * w[o, i] + b[o]))),
            ["launch"]
        );
        assert_eq!(
            steady_events(|| tensor!(y[n, o] = x[n, i] * w[o, i] + b[o])),
            ["matmul 4"]
        );
        assert_eq!(
            steady_events(|| tensor!(y[n, o] = relu(x[n, i] * w[o, i]))),
            ["matmul 1", "launch"]
        );
        assert!(
            steady_events(|| x.argsort::<1>())
                .iter()
                .all(|event| event == "launch")
        );
        let (x, w, b) = (x.cast::<bf16>(), w.cast::<bf16>(), b.cast::<bf16>());
        assert_eq!(
            steady_events(|| tensor!(y[n, o] = gelu_tanh(x[n, i] * w[o, i] + b[o]))),
            ["matmul 36"]
        );

        let mut step = gpu
            .capture(&x, &(), |x, ()| (0..9).for_each(|_| *x *= 2.0))
            .unwrap();
        assert_eq!(events(|| step.replay(&())), ["replay"]);
    });
}

#[test]
#[ignore = "needs the emulator"]
fn kernels_are_compiled_once_for_many_sizes_and_rebuilt_if_damaged() {
    let parent = |folder: &Path| {
        let cache = folder.join("cache");
        let run = |compilations| {
            spawn(
                folder,
                compilations,
                &[("INDICIAL_CACHE_DIR", cache.as_os_str())],
            )
        };
        run("1");
        run("0");
        let entry = fs::read_dir(&cache)
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let contents = fs::read(&entry).unwrap();
        fs::write(&entry, &contents[..contents.len() - 100]).unwrap();
        run("1");
        run("0");
        spawn(
            folder,
            "1",
            &[("INDICIAL_CACHE_DIR", entry.join("not a folder").as_os_str())],
        );
    };
    split(parent, |compilations| {
        let gpu = &Device::cuda(0).unwrap();
        let all = events(|| {
            (1..30).for_each(|n| {
                agree(gpu, 1e-6, |on| {
                    matrix(on, [30 + n, 100 * n], 1).softmax::<1>()
                })
            })
        });
        assert_eq!(
            all.iter()
                .filter(|&event| event == "compile")
                .count()
                .to_string(),
            compilations
        );
    });
}

#[test]
#[ignore = "needs the emulator"]
fn pooled_memory_is_given_back_when_asked_or_needed() {
    observed(&[("EMULATOR_MEMORY", "1000000".as_ref())], |gpu| {
        let x = vector(gpu, 1, 1);
        let filled = |len: usize| try_tensor!(y[i < len] = -x[0]);
        drop(filled(150_000).unwrap());
        assert_eq!(events(|| filled(150_004).unwrap()), ["launch"]);
        let kept = filled(200_000).unwrap();
        assert_eq!(
            filled(100_000).unwrap_err().kind(),
            indicial::ErrorKind::OutOfMemory
        );
        drop(kept);
        assert_eq!(
            events(|| gpu.release_cached_memory()),
            ["synchronize", "free"]
        );
    });
}

#[test]
#[ignore = "needs the emulator"]
fn products_that_the_library_refuses_run_in_a_generated_kernel() {
    observed(&[("EMULATOR_NO_ALGORITHMS", "1".as_ref())], |gpu| {
        let product = |on: &Device| {
            let (x, w, b) = (
                matrix(on, [40, 50], 1),
                matrix(on, [70, 50], 2),
                vector(on, 70, 3),
            );
            tensor!(y[n, o] = x[n, i] * w[o, i] + b[o])
        };
        assert!(
            events(|| agree(gpu, 1e-5, product))
                .iter()
                .all(|event| !event.starts_with("matmul"))
        );
    });
}

#[test]
#[ignore = "needs the emulator"]
fn tf32_is_used_only_when_allowed() {
    observed(&[], |gpu| {
        let (x, identity) = (
            matrix(gpu, [32, 32], 1),
            Tensor::eye_of((Dyn(32), Dyn::<'_'>(32))).to(gpu),
        );
        let error = || (x.matmul(&identity) - &x).abs().max_all().item();
        assert_eq!(error(), 0.0);
        gpu.allow_tf32(true);
        assert!((1e-5..1e-3).contains(&error()));
        gpu.allow_tf32(false);
        assert_eq!(error(), 0.0);
    });
}

#[test]
#[ignore = "needs the emulator"]
fn products_that_the_library_offers_and_then_refuses_run_in_a_generated_kernel() {
    observed(&[("EMULATOR_PRODUCTS", "1".as_ref())], |gpu| {
        // The batch takes two calls, of which the first is run.
        let batched = |on: &Device| {
            let a = batch(on, [2, 3, 40, 50], 1);
            let b = batch(on, [3, 2, 50, 70], 2);
            tensor!(c[n, h, i, j] = a[n, h, i, k] * b[h, n, k, j])
        };
        let first = events(|| agree(gpu, 1e-5, batched));
        assert!(
            first.contains(&"matmul 1".into()) && first.contains(&"refuse matmul".into()),
            "{first:?}"
        );
        let second = events(|| agree(gpu, 1e-5, batched));
        assert!(
            second.iter().all(|event| !event.contains("matmul")),
            "{second:?}"
        );

        agree(gpu, 1e-5, |on| {
            let x = matrix(on, [40, 50], 1);
            let w = matrix(on, [70, 50], 2);
            let mut y = matrix(on, [40, 70], 3);
            tensor!(mut y[n, o] += x[n, i] * w[o, i]);
            y
        });
    });
}

#[test]
#[ignore = "needs the emulator"]
fn a_tensor_that_only_just_fits_gets_its_own_size_and_is_not_pooled() {
    observed(&[("EMULATOR_MEMORY", "1000000".as_ref())], |gpu| {
        let x = vector(gpu, 1, 1);
        let len = 249_000usize;
        let filled = tensor!(y[i < len] = -x[0]);
        assert_eq!(filled.to_vec(), vec![-x.to_vec()[0]; len]);
        assert_eq!(events(|| drop(filled)), ["synchronize", "free"]);
    });
}

/// The other suites rely on this for their guard pages.
#[test]
#[ignore = "needs the emulator"]
fn no_memory_is_pooled_while_it_is_scarce() {
    observed(&[("EMULATOR_SCARCE_MEMORY", "1".as_ref())], |gpu| {
        let x = vector(gpu, 3, 1);
        let mut calls = steady_events(|| -&x);
        calls.retain(|event| event != "synchronize");
        assert_eq!(calls, ["allocate", "launch", "free"]);
    });
}

/// The emulator aborts if the source of an upload has changed by the next wait.
#[test]
#[ignore = "needs the emulator"]
fn uploads_keep_their_sources_and_seldom_wait() {
    observed(&[], |gpu| {
        let mut tensors = Vec::new();
        let calls = events(|| tensors.extend((0..1000).map(|seed| vector(gpu, 10_000, seed))));
        let waits = calls.iter().filter(|&event| event == "synchronize").count();
        assert!((1..10).contains(&waits), "{waits} waits for 40 MB");
        for (seed, tensor) in tensors.iter().enumerate().step_by(111) {
            assert_eq!(
                tensor.to_vec(),
                vector(&Device::cpu(), 10_000, seed as u64).to_vec()
            );
        }
    });
}

#[test]
#[ignore = "needs the emulator"]
fn the_context_of_another_library_stays_current() {
    let child = |_: &str| {
        // SAFETY: the emulator has these functions, with these signatures, and is never unloaded.
        let (set, get) = unsafe {
            let driver = libloading::Library::new(env::var("EMULATOR_LIBRARY").unwrap()).unwrap();
            let set = *driver
                .get::<extern "C" fn(*mut c_void) -> i32>("cuCtxSetCurrent")
                .unwrap();
            let get = *driver
                .get::<extern "C" fn(&mut *mut c_void) -> i32>("cuCtxGetCurrent")
                .unwrap();
            (set, get)
        };
        // The emulator numbers the GPUs' contexts from 1, and 0 is none.
        for theirs in [2, 0, 1] {
            set(std::ptr::without_provenance_mut(theirs));
            let gpu = &Device::cuda(0).unwrap();
            agree(gpu, 1e-5, |on| {
                matrix(on, [40, 50], 1)
                    .matmul(&matrix(on, [50, 70], 2))
                    .exp()
            });
            gpu.capture(&vector(gpu, 4, 1), &(), |x, ()| *x *= 2.0)
                .unwrap()
                .replay(&())
                .unwrap();
            gpu.release_cached_memory().unwrap();
            let mut current = std::ptr::null_mut();
            get(&mut current);
            assert_eq!(current.addr(), theirs);
        }
    };
    split(|folder| spawn(folder, "child", &[]), child);
}
