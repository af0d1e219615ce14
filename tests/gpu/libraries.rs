//! Which of the installed libraries `Device::cuda` takes, and what it says if none will do.

use crate::{child::*, support::*};
use indicial::prelude::*;
use std::{env, ffi::OsStr, fs, os::unix::fs::symlink, path::Path, process::Command};

/// The loader's own list of libraries, which a test cannot hide.
fn installed() -> String {
    let output = Command::new("/sbin/ldconfig").arg("-p").output();
    String::from_utf8_lossy(&output.map(|output| output.stdout).unwrap_or_default()).into_owned()
}

#[test]
#[ignore = "needs the emulator"]
fn a_missing_library_is_named() {
    let parent = |folder: &Path| {
        for (library, advice) in [
            ("libcuda", "display driver"),
            ("libnvrtc", "nvidia-cuda-nvrtc"),
            ("libcublasLt", "nvidia-cublas"),
        ] {
            if !installed().contains(&format!("{library}.so")) {
                spawn(
                    folder,
                    &format!("({library}) was not found,{advice}"),
                    &[("LD_LIBRARY_PATH", folder.as_os_str())],
                );
            }
            symlink(
                env::var("EMULATOR_LIBRARY").unwrap(),
                folder.join(format!("{library}.so")),
            )
            .unwrap();
        }
    };
    split(parent, |phrases| {
        let error = Device::cuda(0).unwrap_err().to_string();
        assert!(
            phrases.split(',').all(|phrase| error.contains(phrase)),
            "{error}"
        );
    });
}

/// Runs the test on machines with these settings and files of NVRTC. On each, the first kernel must be compiled
/// as expected, or `Device::cuda` must fail with the expected words.
fn on_machines(machines: &[(&str, &[&str], &str)]) {
    let parent = |root: &Path| {
        if installed().contains("libnvrtc.so") {
            return skip("an NVRTC is installed");
        }
        let emulator = env::var("EMULATOR_LIBRARY").unwrap();
        for (number, (settings, compilers, expected)) in machines.iter().enumerate() {
            let folder = root.join(number.to_string());
            fs::create_dir(&folder).unwrap();
            for library in ["libcuda.so", "libcublasLt.so"] {
                symlink(&emulator, folder.join(library)).unwrap();
            }
            for compiler in *compilers {
                fs::copy(&emulator, folder.join(compiler)).unwrap();
            }
            let settings = ["EMULATOR_ARCHITECTURE=90"]
                .into_iter()
                .chain(settings.split_whitespace())
                .map(|setting| setting.split_once('=').unwrap());
            let mut variables: Vec<_> = settings
                .map(|(name, value)| (name, OsStr::new(value)))
                .collect();
            variables.push(("LD_LIBRARY_PATH", folder.as_os_str()));
            variables.push(("INDICIAL_CACHE_DIR", "".as_ref()));
            spawn(&folder, expected, &variables);
        }
    };
    split(parent, |expected| match expected.strip_prefix("error: ") {
        Some(words) => {
            let error = Device::cuda(0).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
        None => {
            let gpu = &Device::cuda(0).unwrap();
            let calls = events(|| agree(gpu, 0.0, |on| -vector(on, 4, 1)));
            assert!(calls.iter().any(|event| event == expected), "{calls:?}");
        }
    });
}

const BOTH: &[&str] = &["libnvrtc.so.12", "libnvrtc.so.13"];

#[test]
#[ignore = "needs the emulator"]
fn the_newest_nvrtc_that_the_driver_can_use_is_chosen() {
    on_machines(&[
        (
            "EMULATOR_NVRTC=11",
            &["libnvrtc.so", "libnvrtc.so.13"],
            "NVRTC 13 for sm_90",
        ),
        (
            "EMULATOR_NVRTC=13",
            &["libnvrtc.so", "libnvrtc.so.12"],
            "NVRTC 13 for sm_90",
        ),
        ("EMULATOR_DRIVER=12040", BOTH, "NVRTC 12 for sm_90"),
        ("EMULATOR_ARCHITECTURE=70", BOTH, "NVRTC 12 for sm_70"),
    ]);
}

#[test]
#[ignore = "needs the emulator"]
fn a_gpu_that_nvrtc_does_not_know_gets_ptx() {
    on_machines(&[
        (
            "EMULATOR_ARCHITECTURE=130",
            BOTH,
            "NVRTC 13 for compute_120",
        ),
        (
            "EMULATOR_ARCHITECTURE=100",
            &["libnvrtc.so.12"],
            "NVRTC 12 for compute_90",
        ),
    ]);
}

#[test]
#[ignore = "needs the emulator"]
fn a_gpu_that_cannot_run_kernels_is_not_opened() {
    let newest = &["libnvrtc.so.13"];
    on_machines(&[
        (
            "EMULATOR_ARCHITECTURE=52",
            BOTH,
            "error: the GPU is sm_52, but sm_60 or later is needed",
        ),
        (
            "EMULATOR_ARCHITECTURE=70",
            newest,
            "error: NVRTC 13.99 starts at sm_75, and the GPU is sm_70",
        ),
        (
            "EMULATOR_DRIVER=12040",
            newest,
            "error: NVRTC 13.99 needs a driver for CUDA 13",
        ),
        (
            "EMULATOR_DRIVER=13000 EMULATOR_ARCHITECTURE=130",
            newest,
            "error: NVRTC 13.99 does not know sm_130",
        ),
        (
            "EMULATOR_DRIVER=12040 EMULATOR_BLAS=13000",
            BOTH,
            "error: cuBLASLt is for CUDA 13.0",
        ),
    ]);
}
