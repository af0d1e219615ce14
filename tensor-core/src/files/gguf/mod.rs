//! GGUF files, which llama.cpp keeps its models in.

mod header;
mod value;

pub use value::GgufValue;

use super::{
    data::Data,
    source::{self, Blame},
};
use crate::{
    AnyTensor, DType, Element, Error, ErrorKind, Quantization, Quantized, Result, Tensor,
    quantized::decoded_view, raw::RawTensor, site,
};
use header::{Contents, Entry, Header};
use indicial_shapes::{Dim, Shape};
use std::{
    fmt,
    io::BufReader,
    path::{Path, PathBuf},
};

/// An open GGUF file. Each tensor is read when it is asked for.
///
/// Shapes are row-major, as in PyTorch: the reverse of the order in which the file lists the sizes.
pub struct Gguf {
    path: PathBuf,
    header: Header,
    data: Data,
}

impl Gguf {
    /// Opens the file and validates its header.
    ///
    /// # Errors
    /// If the file cannot be read, is cut short, or is not little-endian GGUF of version 2 or 3.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (file, len) = source::open(path)?;
        Ok(Self {
            header: Header::read(BufReader::new(&file), len)
                .map_err(|error| error.of_file(path))?,
            path: path.into(),
            data: Data::new(file),
        })
    }

    /// [`open`](Self::open), but the tensors use the file's pages and not a copy. Those are read when they are first
    /// used, and shared with other processes.
    ///
    /// # Safety
    /// No process may change or truncate the file while this value or one of its tensors is alive. Renaming another
    /// file over it is fine.
    ///
    /// # Errors
    /// As `open` has, and if the file cannot be mapped.
    pub unsafe fn open_mapped(path: impl AsRef<Path>) -> Result<Self> {
        let mut opened = Self::open(path)?;
        // SAFETY: the caller's promise.
        unsafe { opened.data.map(&opened.path)? };
        Ok(opened)
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> Vec<String> {
        self.header.tensors.keys().cloned().collect()
    }

    /// Whether the file has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.header.tensors.contains_key(name)
    }

    /// The keys of the metadata, sorted.
    pub fn keys(&self) -> Vec<String> {
        self.header.keys.keys().cloned().collect()
    }

    /// What the metadata holds under a key.
    pub fn metadata(&self, key: &str) -> Option<GgufValue<'_>> {
        self.header.value(key)
    }

    /// The format of the tensor of this name, if there is one and it is in a format that can be read.
    pub fn quantization(&self, name: &str) -> Option<Quantization> {
        match self.header.tensors.get(name)?.contents {
            Contents::Blocks(format) => Some(format),
            _ => None,
        }
    }

    /// The tensor of this name, checked against the type asked for. A quantised one is widened, and counts as `f32`.
    ///
    /// # Errors
    /// If there is no such tensor, it cannot be read, or its shape or element type differs.
    pub fn get<S: Shape, E: Element>(&self, name: &str) -> Result<Tensor<S, E>> {
        self.with(name, |entry| source::typed(self.widened(entry)?))
    }

    /// The tensor of this name, whatever its shape and element type. A quantised one is widened to `f32`.
    ///
    /// # Errors
    /// If there is no such tensor, it cannot be read, or its type is not supported.
    pub fn get_any(&self, name: &str) -> Result<AnyTensor> {
        self.with(name, |entry| {
            Ok(AnyTensor {
                raw: self.widened(entry)?,
            })
        })
    }

    /// The quantised matrix of this name, in the file's format.
    ///
    /// # Errors
    /// If there is no such tensor, it cannot be read, its shape differs, or it is not in a supported [`Quantization`].
    pub fn get_quantized<R: Dim, C: Dim>(&self, name: &str) -> Result<Quantized<(R, C)>> {
        self.with(name, |entry| {
            source::expect_shape::<(R, C)>(&entry.sizes)?;
            match entry.contents {
                Contents::Blocks(format) => Quantized::of(self.stored(entry)?, format)
                    .map_err(|error| error.because("cannot be read")),
                Contents::Plain(dtype) => Err(Error::new(
                    ErrorKind::DType,
                    format!("holds {dtype}, and is not quantised"),
                )),
                Contents::Other(code) => Err(unsupported(code)),
            }
        })
    }

    fn with<T>(&self, name: &str, read: impl FnOnce(&Entry) -> Result<T>) -> Result<T> {
        let entry = self.header.tensors.get(name);
        let entry = entry.ok_or_else(|| Error::new(ErrorKind::NotFound, "is missing"));
        entry
            .and_then(read)
            .map_err(|error| error.of_tensor(&self.path, name))
    }

    fn stored(&self, entry: &Entry) -> Result<RawTensor> {
        let (dtype, sizes) = entry.stored()?.expect("its type is known");
        self.data.tensor(entry.range.clone(), dtype, &sizes)
    }

    fn widened(&self, entry: &Entry) -> Result<RawTensor> {
        match entry.contents {
            Contents::Plain(_) => self.stored(entry),
            Contents::Blocks(format) => decoded_view(&self.stored(entry)?, format)
                .and_then(|elements| site::copy(&elements, DType::F32))
                .map_err(|error| error.because("cannot be read")),
            Contents::Other(code) => Err(unsupported(code)),
        }
    }
}

fn unsupported(code: u32) -> Error {
    let name = header::name_of(code);
    let message =
        format!("holds {name}, which is not supported; Q8_0, Q4_0, Q5_0, Q4_K, Q5_K and Q6_K are");
    Error::new(ErrorKind::DType, message)
}

impl fmt::Debug for Gguf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gguf")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
