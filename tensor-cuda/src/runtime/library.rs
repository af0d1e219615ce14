//! Finds NVIDIA's shared libraries.

use indicial_runtime::{Error, ErrorKind};
use libloading::Library;
use std::fmt;

/// A release of CUDA, or of one of its libraries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: i32,
    pub minor: i32,
}

impl Version {
    /// From a number such as 12040, for 12.4.
    pub fn from_number(number: i32) -> Self {
        Self {
            major: number / 1000,
            minor: number % 1000 / 10,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

fn open(file: &str) -> Option<Library> {
    // SAFETY: the names in this module are of NVIDIA's libraries, which may be loaded and unloaded at any time.
    unsafe { Library::new(file) }.ok()
}

/// cudarc panics without a library, and has no test for one in a build where another crate makes it link them.
/// The files must be among those that cudarc tries, and in its order.
fn load_for_cudarc(files: &[&str]) -> bool {
    // It stays loaded, so that cudarc need not load it again.
    files
        .iter()
        .find_map(|file| open(file))
        .map(std::mem::forget)
        .is_some()
}

pub fn has_driver() -> bool {
    load_for_cudarc(if cfg!(windows) {
        &["nvcuda.dll"]
    } else {
        &["libcuda.so", "libcuda.so.1"]
    })
}

pub fn has_blas() -> bool {
    load_for_cudarc(match cfg!(windows) {
        true => &[
            "cublasLt64_13.dll",
            "cublasLt64_11.dll",
            "cublasLt64_12.dll",
        ],
        false => &[
            "libcublasLt.so",
            "libcublasLt.so.13",
            "libcublasLt.so.12",
            "libcublasLt.so.11",
        ],
    })
}

/// The names of NVRTC up to a major release. Each release since 11.2 has one name for all its minor ones.
fn nvrtc_files(newest: i32, is_windows: bool) -> Vec<String> {
    let majors = (12..=newest).rev();
    if is_windows {
        majors
            .map(|major| format!("nvrtc64_{major}0_0.dll"))
            .chain(["nvrtc64_112_0.dll".into()])
            .collect()
    } else {
        let others = ["libnvrtc.so.11.2".into(), "libnvrtc.so".into()];
        majors
            .map(|major| format!("libnvrtc.so.{major}"))
            .chain(others)
            .collect()
    }
}

/// Every NVRTC that the loader finds. One that is too new for the driver is included, so that an error can name it.
pub fn every_nvrtc(driver: Version) -> Vec<Library> {
    nvrtc_files(driver.major + 1, cfg!(windows))
        .iter()
        .filter_map(|file| open(file))
        .collect()
}

/// How to get a library that suits the driver. `wheel` is its package for CUDA 13.
pub fn advice(wheel: &str, driver: Version) -> String {
    let suffix = if driver.major == 12 { "-cu12" } else { "" };
    format!(
        "install the CUDA {} toolkit, or `pip install {wheel}{suffix}`, and put the library's folder on \
         LD_LIBRARY_PATH (PATH on Windows)",
        driver.major
    )
}

pub fn missing(library: &str, wheel: &str, driver: Version) -> Error {
    Error::new(
        ErrorKind::Device,
        format!("{library} was not found; {}", advice(wheel, driver)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_has_its_own_names_for_nvrtc() {
        assert_eq!(
            nvrtc_files(13, true),
            [
                "nvrtc64_130_0.dll",
                "nvrtc64_120_0.dll",
                "nvrtc64_112_0.dll"
            ]
        );
    }
}
