//! A tensor's elements as a stream of bytes.

use super::source::refusal;
use crate::files::source::Blame;
use crate::{DType, Error, ErrorKind, Result, raw::RawTensor, site};
use std::io::{self, Read, Write};

/// Memory is touched this many bytes at a time, so a stream that ends early has cost little.
const CHUNK: usize = 1 << 20;

/// Reads elements in row-major order. The caller has checked that the source can hold so many.
pub fn read(
    source: &mut dyn Read,
    dtype: DType,
    sizes: &[usize],
    is_big_endian: bool,
) -> Result<RawTensor> {
    // SAFETY: the loop fills all of it with valid values, and after an error it is dropped unread.
    let tensor = unsafe { RawTensor::uninitialised(dtype, sizes) };
    let tensor = tensor.map_err(|error| error.because("cannot be read"))?;
    let len = tensor.layout().len() * dtype.size();
    for start in (0..len).step_by(CHUNK) {
        // SAFETY: the new tensor is row-major and ours alone, and the part is zeroed before it is borrowed.
        let part = unsafe {
            let (start, len) = (tensor.origin().add(start), CHUNK.min(len - start));
            start.write_bytes(0, len);
            std::slice::from_raw_parts_mut(start, len)
        };
        source.read_exact(part).map_err(failure)?;
        if dtype == DType::Bool {
            part.iter_mut()
                .for_each(|byte| *byte = u8::from(*byte != 0));
        } else if is_big_endian != cfg!(target_endian = "big") {
            part.chunks_exact_mut(dtype.real().size())
                .for_each(<[u8]>::reverse);
        }
    }
    Ok(tensor)
}

/// Why a read failed, as the rest of a sentence.
pub fn failure(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => refusal("is cut short"),
        _ if error.raw_os_error().is_some() => {
            Error::new(ErrorKind::Io, format!("cannot be read: {error}"))
        }
        _ => refusal(format!("is damaged: {error}")),
    }
}

/// In row-major order, little-endian.
pub fn write(out: &mut dyn Write, tensor: &RawTensor) -> io::Result<()> {
    let tensor = &*tensor.on_host().map_err(io::Error::other)?;
    let Some(bytes) = tensor.as_bytes() else {
        return write(
            out,
            &site::copy(&tensor.detached(), tensor.dtype()).map_err(io::Error::other)?,
        );
    };
    if cfg!(target_endian = "little") {
        return out.write_all(bytes);
    }
    bytes
        .chunks(tensor.dtype().real().size())
        .flat_map(|element| element.iter().rev())
        .try_for_each(|&byte| out.write_all(&[byte]))
}
