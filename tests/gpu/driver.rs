//! What the library asks of the driver, as the emulator logs it. Each test runs again in a process of its own.

use crate::support::*;
use indicial::prelude::*;
use std::{env, ffi::OsStr, fs, path::Path, process::Command};

/// Set in the process that does the test's work, to what its parent expects of it.
const ROLE: &str = "INDICIAL_TEST_ROLE";

/// In the parent, calls `parent` with a folder. In a child, calls `child` with its role.
fn split(parent: impl FnOnce(&Path), child: impl FnOnce(&str)) {
    match (env::var(ROLE), env::var_os("EMULATOR_LIBRARY")) {
        (Ok(role), _) => child(&role),
        (_, Some(_)) => parent(tempfile::tempdir().unwrap().path()),
        _ => skip("needs tests/gpu/emulated"),
    }
}

fn spawn(folder: &Path, role: &str, variables: &[(&str, &OsStr)]) {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--ignored", "--exact", std::thread::current().name().unwrap()])
        .env_remove("INDICIAL_CUDA_NO_POOL");
    let output = command
        .env(ROLE, role)
        .env("EMULATOR_LOG", folder.join("log"))
        .envs(variables.iter().copied())
        .output();
    let output =
        output.map(|output| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned());
    assert!(output.as_ref().unwrap().contains(" 1 passed"), "as {role}: {}", output.unwrap());
}

fn observed(variables: &[(&str, &OsStr)], test: impl FnOnce(&Device)) {
    split(|folder| spawn(folder, "child", variables), |_| test(&Device::cuda(0).unwrap()));
}

/// The calls that `work` makes.
fn events<T>(work: impl FnOnce() -> T) -> Vec<String> {
    let log = || fs::read_to_string(env::var("EMULATOR_LOG").unwrap()).unwrap_or_default();
    let before = log().len();
    work();
    log()[before..].lines().map(String::from).collect()
}

/// The same, once its kernels and memory are at hand.
fn steady_events<T>(work: impl Fn() -> T) -> Vec<String> {
    work();
    events(work)
}

#[test]
#[ignore = "needs the emulator"]
fn fused_work_is_one_launch_and_never_waits() {
    observed(&[], |gpu| {
        let (x, w, b) = (matrix(gpu, [64, 1024], 1), matrix(gpu, [32, 1024], 2), vector(gpu, 32, 3));
        assert_eq!(steady_events(|| x.softmax::<1>()), ["launch"]);
        assert_eq!(steady_events(|| x.layer_norm::<1>(1e-5)), ["launch"]);
        assert_eq!(steady_events(|| tensor!(y[o] = relu(x[0, i] * w[o, i] + b[o]))), ["launch"]);
        assert_eq!(steady_events(|| tensor!(y[n, o] = x[n, i] * w[o, i] + b[o])), ["matmul 4"]);
        assert_eq!(steady_events(|| tensor!(y[n, o] = relu(x[n, i] * w[o, i]))), ["matmul 1", "launch"]);
        assert!(steady_events(|| x.argsort::<1>()).iter().all(|event| event == "launch"));
        let (x, w, b) = (x.cast::<bf16>(), w.cast::<bf16>(), b.cast::<bf16>());
        assert_eq!(steady_events(|| tensor!(y[n, o] = gelu_tanh(x[n, i] * w[o, i] + b[o]))), ["matmul 36"]);

        let mut step = gpu.capture(&x, &(), |x, ()| (0..9).for_each(|_| *x *= 2.0)).unwrap();
        assert_eq!(events(|| step.replay(&())), ["replay"]);
    });
}

#[test]
#[ignore = "needs the emulator"]
fn kernels_are_compiled_once_for_many_sizes_and_rebuilt_if_damaged() {
    let parent = |folder: &Path| {
        let cache = folder.join("cache");
        let run = |compilations| spawn(folder, compilations, &[("INDICIAL_CACHE_DIR", cache.as_os_str())]);
        run("1");
        run("0");
        let entry = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
        let contents = fs::read(&entry).unwrap();
        fs::write(&entry, &contents[..contents.len() - 100]).unwrap();
        run("1");
        run("0");
        spawn(folder, "1", &[("INDICIAL_CACHE_DIR", entry.join("not a folder").as_os_str())]);
    };
    split(parent, |compilations| {
        let gpu = &Device::cuda(0).unwrap();
        let all = events(|| {
            (1..30).for_each(|n| agree(gpu, 1e-6, |on| matrix(on, [30 + n, 100 * n], 1).softmax::<1>()))
        });
        assert_eq!(all.iter().filter(|&event| event == "compile").count().to_string(), compilations);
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
        assert_eq!(filled(100_000).unwrap_err().kind(), indicial::ErrorKind::OutOfMemory);
        drop(kept);
        assert_eq!(events(|| gpu.release_cached_memory()), ["synchronize", "free"]);
    });
}

#[test]
#[ignore = "needs the emulator"]
fn products_that_the_library_refuses_run_in_a_generated_kernel() {
    observed(&[("EMULATOR_NO_ALGORITHMS", "1".as_ref())], |gpu| {
        let product = |on: &Device| {
            let (x, w, b) = (matrix(on, [40, 50], 1), matrix(on, [70, 50], 2), vector(on, 70, 3));
            tensor!(y[n, o] = x[n, i] * w[o, i] + b[o])
        };
        assert!(events(|| agree(gpu, 1e-5, product)).iter().all(|event| !event.starts_with("matmul")));
    });
}

#[test]
#[ignore = "needs the emulator"]
fn tf32_is_used_only_when_allowed() {
    observed(&[], |gpu| {
        let (x, identity) = (matrix(gpu, [32, 32], 1), Tensor::eye_of((Dyn(32), Dyn::<'_'>(32))).to(gpu));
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
#[cfg(unix)]
fn a_missing_library_is_named() {
    let parent = |folder: &Path| {
        let installed =
            Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout).unwrap_or_default();
        for (library, advice) in [
            ("libcuda", "display driver"),
            ("libnvrtc", "nvidia-cuda-nvrtc"),
            ("libcublasLt", "nvidia-cublas"),
        ] {
            if !String::from_utf8_lossy(&installed).contains(&format!("{library}.so")) {
                spawn(
                    folder,
                    &format!("({library}) was not found,{advice}"),
                    &[("LD_LIBRARY_PATH", folder.as_os_str())],
                );
            }
            std::os::unix::fs::symlink(
                env::var("EMULATOR_LIBRARY").unwrap(),
                folder.join(format!("{library}.so")),
            )
            .unwrap();
        }
    };
    split(parent, |phrases| {
        let error = Device::cuda(0).unwrap_err().to_string();
        assert!(phrases.split(',').all(|phrase| error.contains(phrase)), "{error}");
    });
}
