//! Safetensors files, which are read by mapping them.

use crate::{
    AnyTensor, DType, Element, Error, ErrorKind, Result, Tensor, raw::RawTensor, storage::Storage,
    tensor::describe,
};
use indicial_shapes::Shape;
use memmap2::Mmap;
use safetensors::{
    Dtype, SafeTensorError, SafeTensors,
    tensor::{Metadata, TensorInfo},
};
use serde_json::{Map, json};
use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

/// The header's length is stored in this many bytes.
const PREFIX: usize = 8;

/// An open safetensors file. Its tensors are mapped, so pages are read when they are first used.
///
/// As with any mapped file, no process may change or truncate it while one of its tensors is alive.
/// Replacing it by renaming another file over it is fine.
pub struct Safetensors {
    path: PathBuf,
    file: Mutex<File>,
    map: Arc<Mmap>,
    data_start: usize,
    header: Metadata,
}

impl Safetensors {
    /// Opens the file and validates its header.
    ///
    /// # Errors
    /// If the file cannot be read, is cut short, or is not a safetensors file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let io_error = |error| Error::new(ErrorKind::Io, format!("cannot open {}: {error}", path.display()));
        let (file, _) = super::source::open(path)?;
        // SAFETY: the map is read-only and only types for which any bits are valid are read through it.
        // That the file stays as it is, no library can enforce; the type's documentation requires it.
        let map = unsafe { Mmap::map(&file) }.map_err(io_error)?;
        let (header_len, header) = SafeTensors::read_metadata(&map).map_err(|error| {
            Error::new(ErrorKind::Format, format!("{} {}", path.display(), diagnose(&map, &error)))
        })?;
        Ok(Self {
            path: path.into(),
            file: file.into(),
            map: map.into(),
            data_start: PREFIX + header_len,
            header,
        })
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.header.offset_keys();
        names.sort();
        names
    }

    /// Writes named tensors, views included, with some text under each key of `metadata`. The file appears
    /// whole or not at all, and an old one stays until then.
    ///
    /// # Errors
    /// If the file cannot be written, or two tensors have one name.
    pub fn save(
        path: impl AsRef<Path>,
        tensors: &[(impl AsRef<str>, AnyTensor)],
        metadata: &[(&str, &str)],
    ) -> Result<()> {
        // The widest types go first, so that every tensor is aligned and can be mapped.
        let mut tensors: Vec<_> =
            tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor.raw.detached())).collect();
        tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
        super::atomic::write(path.as_ref(), |out| {
            let metadata: Map<_, _> = metadata.iter().map(|&(key, text)| (key.into(), text.into())).collect();
            let (mut header, mut end) = (Map::from_iter([("__metadata__".into(), metadata.into())]), 0);
            for (name, tensor) in &tensors {
                let (stored, start) =
                    (STORED.iter().find(|(_, ours)| *ours == tensor.dtype()).map(|(stored, _)| stored), end);
                end += tensor.layout().len() * tensor.dtype().size();
                let entry = json!({ "dtype": stored, "shape": tensor.sizes(), "data_offsets": [start, end] });
                if header.insert(name.to_string(), entry).is_some() {
                    return Err(io::Error::other(format!("the name `{name}` is taken twice")));
                }
            }
            let mut header = serde_json::to_vec(&header)?;
            header.resize(header.len().next_multiple_of(PREFIX), b' ');
            out.write_all(&(header.len() as u64).to_le_bytes())?;
            out.write_all(&header)?;
            tensors.iter().try_for_each(|(_, tensor)| write_elements(out, tensor))
        })
    }

    /// The text that the file's metadata holds under a key.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// Whether the file has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    /// The tensor of this name, checked against the type asked for.
    ///
    /// # Errors
    /// If there is no such tensor, or its shape or element type differs.
    pub fn get<S: Shape, E: Element>(&self, name: &str) -> Result<Tensor<S, E>> {
        let any = self.get_any(name)?;
        any.try_into_tensor().map_err(|error| {
            let what = match error.kind() {
                ErrorKind::DType => format!("holds {}, expected {}", any.dtype(), E::DTYPE),
                _ => format!("has shape {:?}, expected {}", any.sizes(), describe::<S>()),
            };
            self.error(name, error.kind(), &what)
        })
    }

    /// The tensor of this name, whatever its shape and element type.
    ///
    /// # Errors
    /// If there is no such tensor, or it holds a type that is not a [`DType`].
    pub fn get_any(&self, name: &str) -> Result<AnyTensor> {
        let info =
            self.header.info(name).ok_or_else(|| self.error(name, ErrorKind::NotFound, "is missing"))?;
        let unsupported =
            || self.error(name, ErrorKind::DType, &format!("holds {}, which is not supported", info.dtype));
        let raw = self.load(info, dtype(info.dtype).ok_or_else(unsupported)?);
        Ok(AnyTensor {
            raw: raw.map_err(|cause| self.error(name, cause.kind(), &format!("cannot be read: {cause}")))?,
        })
    }

    fn error(&self, name: &str, kind: ErrorKind, what: &str) -> Error {
        Error::new(kind, format!("{}: tensor `{name}` {what}", self.path.display()))
    }

    fn load(&self, info: &TensorInfo, dtype: DType) -> Result<RawTensor> {
        let range = self.data_start + info.data_offsets.0..self.data_start + info.data_offsets.1;
        if dtype == DType::Bool {
            return RawTensor::from_vec(self.map[range].iter().map(|&byte| byte != 0).collect(), &info.shape);
        }
        if range.start.is_multiple_of(dtype.size()) && cfg!(target_endian = "little") {
            // SAFETY: the map starts on a page, so the range is aligned; any bits are a valid number.
            return unsafe {
                RawTensor::from_storage(Storage::mapped(self.map.clone(), range), dtype, &info.shape)
            };
        }
        // SAFETY: the new tensor is row-major and ours alone, and it is zeroed before it is borrowed.
        let (tensor, bytes) = unsafe {
            let tensor = RawTensor::uninitialised(dtype, &info.shape)?;
            let (start, len) = (tensor.origin(), tensor.layout().len() * dtype.size());
            start.write_bytes(0, len);
            (tensor, std::slice::from_raw_parts_mut(start, len))
        };
        // Going through the map would keep a second copy resident.
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let read = file.seek(SeekFrom::Start(range.start as u64)).and_then(|_| file.read_exact(bytes));
        read.map_err(|error| Error::new(ErrorKind::Io, error.to_string()))?;
        if cfg!(target_endian = "big") {
            bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
        }
        Ok(tensor)
    }
}

impl fmt::Debug for Safetensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Safetensors").field("path", &self.path).finish_non_exhaustive()
    }
}

const STORED: [(Dtype, DType); 9] = [
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::I8, DType::I8),
    (Dtype::U8, DType::U8),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::BOOL, DType::Bool),
];

fn dtype(stored: Dtype) -> Option<DType> {
    STORED.into_iter().find(|&(theirs, _)| theirs == stored).map(|(_, ours)| ours)
}

/// In row-major order, little-endian.
fn write_elements(out: &mut impl Write, tensor: &RawTensor) -> io::Result<()> {
    let tensor = &*tensor.on_host().map_err(io::Error::other)?;
    let Some(bytes) = tensor.as_bytes() else {
        return write_elements(out, &crate::site::copy(tensor, tensor.dtype()).map_err(io::Error::other)?);
    };
    if cfg!(target_endian = "little") {
        return out.write_all(bytes);
    }
    bytes
        .chunks(tensor.dtype().size())
        .flat_map(|element| element.iter().rev())
        .try_for_each(|&byte| out.write_all(&[byte]))
}

/// Says what is wrong with a file, as the rest of a sentence that starts with its name.
fn diagnose(bytes: &[u8], error: &SafeTensorError) -> String {
    let len = bytes.len();
    match error {
        _ if bytes.get(PREFIX).is_some_and(|&byte| byte != b'{') => "is not a safetensors file".into(),
        SafeTensorError::HeaderTooSmall | SafeTensorError::InvalidHeaderLength => {
            format!("is cut short: its {len} bytes end inside the header")
        }
        SafeTensorError::MetadataIncompleteBuffer => {
            format!("is cut short or has trailing data: its {len} bytes are not what its header describes")
        }
        other => format!("has a damaged header: {other}"),
    }
}
