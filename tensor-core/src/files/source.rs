//! Opens files for reading, and words the refusals that all formats share.

use crate::{Error, ErrorKind, Result};
use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

/// The file, at its start, and its length.
pub fn open(path: &Path) -> Result<(File, u64)> {
    const POINTER: &[u8] = b"version https://git-lfs";
    let attempt = || {
        // Asked first, because opening a pipe would wait for its writer.
        match path.metadata()? {
            found if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            found if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
            _ => {}
        }
        let (mut file, mut start) = (File::open(path)?, Vec::new());
        (&file).take(POINTER.len() as u64).read_to_end(&mut start)?;
        file.rewind()?;
        Ok((file.metadata()?.len(), file, start))
    };
    let (len, file, start) = attempt().map_err(|error: io::Error| {
        Error::new(ErrorKind::Io, format!("cannot open {}: {error}", path.display()))
    })?;
    if start == POINTER {
        return Err(refusal("is a git-lfs pointer, not the file itself; run `git lfs pull`").of_file(path));
    }
    Ok((file, len))
}

/// What is wrong with some bytes, as the rest of a sentence that starts with their name.
pub fn refusal(predicate: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, predicate)
}

impl Error {
    /// Puts a file's name before the rest of a sentence.
    pub(crate) fn of_file(self, path: &Path) -> Self {
        Self::new(self.kind(), format!("{} {self}", path.display()))
    }
}
