//! Runs a test again in a process of its own, with its own settings for the emulator and its own log.

use crate::support::skip;
use indicial::Device;
use std::{env, ffi::OsStr, fs, path::Path, process::Command};

/// Set in the process that does the test's work, to what its parent expects of it.
const ROLE: &str = "INDICIAL_TEST_ROLE";

/// In the parent, calls `parent` with a folder. In a child, calls `child` with its role.
pub fn split(parent: impl FnOnce(&Path), child: impl FnOnce(&str)) {
    match (env::var(ROLE), env::var_os("EMULATOR_LIBRARY")) {
        (Ok(role), _) => child(&role),
        (_, Some(_)) => parent(tempfile::tempdir().unwrap().path()),
        _ => skip("needs tests/gpu/emulated"),
    }
}

pub fn spawn(folder: &Path, role: &str, variables: &[(&str, &OsStr)]) {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args([
            "--ignored",
            "--exact",
            std::thread::current().name().unwrap(),
        ])
        .env_remove("EMULATOR_SCARCE_MEMORY")
        .env_remove("INDICIAL_CUDA_NO_POOL");
    let output = command
        .env(ROLE, role)
        .env("EMULATOR_LOG", folder.join("log"))
        .envs(variables.iter().copied())
        .output();
    let output = output.map(|output| {
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    });
    assert!(
        output.as_ref().unwrap().contains(" 1 passed"),
        "as {role}: {}",
        output.unwrap()
    );
}

pub fn observed(variables: &[(&str, &OsStr)], test: impl FnOnce(&Device)) {
    split(
        |folder| spawn(folder, "child", variables),
        |_| test(&Device::cuda(0).unwrap()),
    );
}

/// The calls that `work` makes.
pub fn events<T>(work: impl FnOnce() -> T) -> Vec<String> {
    let log = || fs::read_to_string(env::var("EMULATOR_LOG").unwrap()).unwrap_or_default();
    let before = log().len();
    work();
    log()[before..].lines().map(String::from).collect()
}

/// The same, once its kernels and memory are at hand.
pub fn steady_events<T>(work: impl Fn() -> T) -> Vec<String> {
    work();
    events(work)
}
