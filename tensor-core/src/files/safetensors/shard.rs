//! One safetensors file, which is read by mapping it.

use crate::files::source::Blame;
use crate::{
    DType, Error, ErrorKind, Result,
    files::{
        atomic, elements,
        source::{self, refusal},
    },
    raw::RawTensor,
    storage::Storage,
};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::Metadata};
use serde_json::{Map, json};
use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

/// The header's length is stored in this many bytes.
const PREFIX: usize = 8;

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

pub struct Shard {
    pub path: PathBuf,
    pub header: Metadata,
    file: Mutex<File>,
    map: Arc<Mmap>,
    data_start: usize,
}

impl Shard {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, _) = source::open(path)?;
        // SAFETY: the map is read-only and only types for which any bits are valid are read through it.
        // That the file stays as it is, no library can enforce; the documentation of `Safetensors` requires it.
        let map = unsafe { Mmap::map(&file) }
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot open {}: {error}", path.display())))?;
        let (header_len, header) = SafeTensors::read_metadata(&map)
            .map_err(|error| refusal(diagnose(&map, &error)).of_file(path))?;
        Ok(Self {
            path: path.into(),
            header,
            file: file.into(),
            map: map.into(),
            data_start: PREFIX + header_len,
        })
    }

    /// Errors are the rest of a sentence that starts with the tensor's name.
    pub fn load(&self, name: &str) -> Result<RawTensor> {
        let info = self.header.info(name).ok_or_else(|| Error::new(ErrorKind::NotFound, "is missing"))?;
        let Some((_, dtype)) = STORED.into_iter().find(|&(theirs, _)| theirs == info.dtype) else {
            return Err(Error::new(
                ErrorKind::DType,
                format!("holds {}, which is not supported", info.dtype),
            ));
        };
        let range = self.data_start + info.data_offsets.0..self.data_start + info.data_offsets.1;
        if dtype != DType::Bool && range.start.is_multiple_of(dtype.size()) && cfg!(target_endian = "little")
        {
            // SAFETY: the map starts on a page, so the range is aligned; any bits are a valid number.
            let mapped = unsafe {
                RawTensor::from_storage(
                    Storage::external(
                        std::ptr::NonNull::from(&self.map[range.clone()]).cast(),
                        range.len(),
                        false,
                        self.map.clone(),
                    ),
                    dtype,
                    &info.shape,
                )
            };
            return mapped.map_err(|error| error.because("cannot be read"));
        }
        // Going through the map would keep a second copy resident.
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(range.start as u64)).map_err(elements::failure)?;
        elements::read(&mut *file, dtype, &info.shape, false)
    }
}

pub fn bytes_of(tensor: &RawTensor) -> usize {
    tensor.layout().len().saturating_mul(tensor.dtype().size())
}

pub fn save(path: &Path, tensors: &[(&str, RawTensor)], metadata: &[(&str, &str)]) -> Result<()> {
    // The widest types go first, so that every tensor is aligned and can be mapped.
    let mut tensors = Vec::from_iter(tensors);
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    atomic::write(path, |out| {
        let metadata: Map<_, _> = metadata.iter().map(|&(key, text)| (key.into(), text.into())).collect();
        let (mut header, mut end) = (Map::from_iter([("__metadata__".into(), metadata.into())]), 0usize);
        for (name, tensor) in &tensors {
            let (stored, start) =
                (STORED.iter().find(|(_, ours)| *ours == tensor.dtype()).map(|(stored, _)| stored), end);
            end = end.saturating_add(bytes_of(tensor));
            let entry = json!({ "dtype": stored, "shape": tensor.sizes(), "data_offsets": [start, end] });
            if header.insert(name.to_string(), entry).is_some() {
                return Err(io::Error::other(format!("the name `{name}` is taken twice")));
            }
        }
        let mut header = serde_json::to_vec(&header)?;
        header.resize(header.len().next_multiple_of(PREFIX), b' ');
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        tensors.iter().try_for_each(|(_, tensor)| elements::write(out, tensor))
    })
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
