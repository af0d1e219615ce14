use indicial::{Error, prelude::*};
use std::{
    fs,
    path::{Path, PathBuf},
};
use tempfile::TempDir;

pub type Matrix = (Dyn<'r'>, Dyn<'c'>);

/// The sparse matrix of the fixtures.
pub const MATRIX: [[f64; 6]; 4] = [
    [1.0, 0.0, 2.0, 0.0, 0.0, 0.0],
    [0.0; 6],
    [0.0, 3.0, 0.0, 0.0, 0.0, 4.0],
    [5.0, 0.0, 0.0, 6.0, 0.0, 0.0],
];

/// Names that a zip library might tidy as paths.
pub const ODD_NAMES: [&str; 9] = [
    "dense/kernel:0",
    "dense/bias:0",
    "a\\b",
    "a//b",
    "/root",
    "../up",
    "./",
    "",
    "größe:0",
];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/files/fixtures")
        .join(name)
}

/// The dense array of the fixtures.
pub fn counting() -> Tensor<R3<2, 3, 4>> {
    Tensor::<R3<2, 3, 4>>::from_fn(|[i, j, k]| (12 * i + 4 * j + k) as f32)
}

/// A file that lasts as long as this value.
pub struct Scratch {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    pub fn new(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        Self {
            path,
            _folder: folder,
        }
    }
}

/// Checks that an error names the file and says all of `parts`.
#[track_caller]
pub fn assert_says(error: &Error, path: &Path, parts: &[&str]) {
    let message = error.to_string();
    assert!(message.contains(path.to_str().unwrap()), "{message}");
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{message}\nlacks one of {parts:?}"
    );
}
