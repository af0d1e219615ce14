//! One safetensors file, which is read or mapped.

use super::float8::Float8;
use crate::files::source::Blame;
use crate::{
    DType, Error, ErrorKind, Result, fallible,
    files::{
        atomic,
        data::Data,
        elements,
        source::{self, refusal},
    },
    raw::RawTensor,
};
use safetensors::tensor::{Dtype, Metadata};
use serde_json::{Map, json};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

/// The header's length is stored in this many bytes.
const PREFIX: usize = 8;
/// The limit that the format sets for a header.
pub const MOST_HEADER_BYTES: u64 = 100_000_000;

pub struct Shard {
    pub path: PathBuf,
    pub header: Metadata,
    pub data: Data,
    data_start: usize,
}

impl Shard {
    pub fn open(path: &Path) -> Result<Self> {
        let (mut file, len) = source::open(path)?;
        let (header, data_start) =
            read_header(&mut file, len).map_err(|error| error.of_file(path))?;
        Ok(Self {
            path: path.into(),
            header,
            data: Data::new(file),
            data_start,
        })
    }

    /// Errors are the rest of a sentence that starts with the tensor's name.
    ///
    /// Floats of 8 bits are widened: to `wanted` if that is a float, and else to `bf16`.
    pub fn load(&self, name: &str, wanted: Option<DType>) -> Result<RawTensor> {
        let info = self
            .header
            .info(name)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "is missing"))?;
        let eight_bits = Float8::of(info.dtype);
        let dtype = match info.dtype {
            Dtype::C64 => DType::ComplexF32,
            _ if eight_bits.is_some() => DType::U8,
            other => other.to_string().parse().map_err(|_| {
                Error::new(
                    ErrorKind::DType,
                    format!("holds {other}, which is not supported"),
                )
            })?,
        };
        let range = self.data_start + info.data_offsets.0..self.data_start + info.data_offsets.1;
        let stored = self.data.tensor(range, dtype, &info.shape)?;
        match eight_bits {
            Some(format) => format
                .widened(&stored, wanted)
                .map_err(|error| error.because("cannot be read")),
            None => Ok(stored),
        }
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
        // huggingface_hub and transformers refuse metadata that names no format.
        let metadata = [("format", "pt")].iter().chain(metadata);
        let metadata: Map<_, _> = metadata
            .map(|&(key, text)| (key.into(), text.into()))
            .collect();
        let (mut header, mut end) = (
            Map::from_iter([("__metadata__".into(), metadata.into())]),
            0usize,
        );
        for (name, tensor) in &tensors {
            let stored = match tensor.dtype() {
                DType::ComplexF32 => "C64".into(),
                DType::ComplexF64 => {
                    let message = format!(
                        "`{name}` holds Complex<f64>, which safetensors lacks; cast it, or use `Npz`"
                    );
                    return Err(io::Error::other(message));
                }
                // The format's other names are Rust's in capitals.
                dtype => dtype.name().to_uppercase(),
            };
            let start = end;
            end = end.saturating_add(bytes_of(tensor));
            let entry =
                json!({ "dtype": stored, "shape": tensor.sizes(), "data_offsets": [start, end] });
            if header.insert(name.to_string(), entry).is_some() {
                return Err(io::Error::other(format!(
                    "the name `{name}` is taken twice"
                )));
            }
        }
        let mut header = serde_json::to_vec(&header)?;
        header.resize(header.len().next_multiple_of(PREFIX), b' ');
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        tensors
            .iter()
            .try_for_each(|(_, tensor)| elements::write(out, tensor))
    })
}

/// The header of a file of `len` bytes, and where its data starts. Errors are the rest of a sentence that starts with
/// the file's name.
fn read_header(file: &mut File, len: u64) -> Result<(Metadata, usize)> {
    let cut = || {
        refusal(format!(
            "is cut short: its {len} bytes end inside the header"
        ))
    };
    let mut start = Vec::new();
    file.take(PREFIX as u64 + 1)
        .read_to_end(&mut start)
        .map_err(elements::failure)?;
    let header_len = match start.split_first_chunk::<PREFIX>() {
        Some((&prefix, b"{")) => u64::from_le_bytes(prefix),
        None | Some((_, [])) => return Err(cut()),
        Some(_) => return Err(refusal("is not a safetensors file")),
    };
    if header_len > MOST_HEADER_BYTES {
        return Err(refusal(format!(
            "claims a header of {header_len} bytes; the limit is {MOST_HEADER_BYTES}"
        )));
    }
    let data_len = len
        .checked_sub(PREFIX as u64 + header_len)
        .ok_or_else(cut)?;
    let text = fallible::collected(
        std::iter::repeat_n(0, header_len as usize),
        "bytes of the header",
    );
    let mut text = text.map_err(|error| error.because("cannot be read"))?;
    file.seek(SeekFrom::Start(PREFIX as u64))
        .and_then(|_| file.read_exact(&mut text))
        .map_err(elements::failure)?;
    let header: Metadata = serde_json::from_slice(&text)
        .map_err(|error| refusal(format!("has a damaged header: {error}")))?;
    if header.data_len() as u64 != data_len {
        let fault = format!(
            "is cut short or has trailing data: its {len} bytes are not what its header describes"
        );
        return Err(refusal(fault));
    }
    Ok((header, PREFIX + text.len()))
}
