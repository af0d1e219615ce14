//! Opens files for reading, and words the refusals that all formats share.

use crate::{DType, Element, Error, ErrorKind, Result, Tensor, raw::RawTensor, tensor::describe};
use indicial_shapes::Shape;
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
        Error::new(
            ErrorKind::Io,
            format!("cannot open {}: {error}", path.display()),
        )
    })?;
    if start == POINTER {
        return Err(
            refusal("is a git-lfs pointer, not the file itself; run `git lfs pull`").of_file(path),
        );
    }
    Ok((file, len))
}

/// What is wrong with some bytes, as the rest of a sentence that starts with their name.
pub fn refusal(predicate: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, predicate)
}

/// Refuses another shape than the one asked for, as the rest of a sentence.
pub fn expect_shape<S: Shape>(sizes: &[usize]) -> Result<()> {
    match S::from_sizes(sizes) {
        Some(_) => Ok(()),
        None => Err(Error::new(
            ErrorKind::Shape,
            format!("has shape {sizes:?}, expected {}", describe::<S>()),
        )),
    }
}

/// Refuses another element type than the one asked for, as the rest of a sentence.
pub fn expect_type<E: Element>(found: DType) -> Result<()> {
    match found == E::DTYPE {
        true => Ok(()),
        false => Err(Error::new(
            ErrorKind::DType,
            format!("holds {found}, expected {}", E::DTYPE),
        )),
    }
}

pub fn typed<S: Shape, E: Element>(raw: RawTensor) -> Result<Tensor<S, E>> {
    expect_type::<E>(raw.dtype())
        .and(expect_shape::<S>(raw.sizes()))
        .map(|()| Tensor::from_raw(raw))
}

/// Quotes text from a file, which may be anything and of any length.
pub fn quoted(text: &str) -> String {
    const MOST: usize = 60;
    let shown = text.chars().take(MOST).map(|it| {
        if it.is_control() {
            char::REPLACEMENT_CHARACTER
        } else {
            it
        }
    });
    format!(
        "`{}{}`",
        String::from_iter(shown),
        if text.chars().nth(MOST).is_some() {
            "…"
        } else {
            ""
        }
    )
}

/// Ways to say where in a file an error is.
pub trait Blame {
    /// Turns a whole message into the rest of a sentence, which begins with `predicate`.
    fn because(self, predicate: &str) -> Self;

    /// Puts the names of a file and of one of its tensors before the rest of a sentence.
    fn of_tensor(self, path: &Path, name: &str) -> Self;

    /// Puts a file's name before the rest of a sentence.
    fn of_file(self, path: &Path) -> Self;
}

impl Blame for Error {
    fn because(self, predicate: &str) -> Self {
        let kind = if self.kind() == ErrorKind::OutOfMemory {
            self.kind()
        } else {
            ErrorKind::Format
        };
        Self::new(kind, format!("{predicate}: {self}"))
    }

    fn of_tensor(self, path: &Path, name: &str) -> Self {
        Self::new(
            self.kind(),
            format!("{}: tensor `{name}` {self}", path.display()),
        )
    }

    fn of_file(self, path: &Path) -> Self {
        Self::new(self.kind(), format!("{} {self}", path.display()))
    }
}
