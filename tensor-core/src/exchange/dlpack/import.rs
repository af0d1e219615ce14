//! Makes a tensor over the memory that another library describes.

use super::{
    DlPack, Managed,
    abi::{Description, ON_HOST, READ_ONLY, VERSION, code_of},
};
use crate::{DType, Error, ErrorKind, Layout, Result, exchange::strided::Foreign, raw::RawTensor};

const MOST_AXES: usize = 8;

pub fn tensor(managed: DlPack) -> Result<RawTensor> {
    let (description, is_writable) = open(&managed)?;
    let Description {
        data,
        device_type,
        rank,
        code,
        bits,
        lanes,
        byte_offset,
        ..
    } = description;
    if !ON_HOST.contains(&device_type) {
        return refuse(
            ErrorKind::Device,
            format!("is on a device of type {device_type}; move it to the CPU first"),
        );
    }
    let is_it =
        |&dtype: &DType| (code_of(dtype), 8 * dtype.size(), 1) == (code, bits.into(), lanes);
    let Some(dtype) = DType::ALL.into_iter().find(is_it) else {
        let what =
            format!("has type code {code}, {bits} bits and {lanes} lanes, which is not supported");
        return refuse(ErrorKind::DType, what);
    };
    let Some(rank) = usize::try_from(rank).ok().filter(|&rank| rank <= MOST_AXES) else {
        return refuse(
            ErrorKind::Shape,
            format!("has {rank} axes, but a tensor has at most {MOST_AXES}"),
        );
    };

    let numbers = |list: *mut i64| {
        // SAFETY: in a valid structure, each of the two lists is null or has a number for each axis.
        let number = |axis| unsafe { list.add(axis).read() };
        (!list.is_null()).then(|| Vec::from_iter((0..rank).map(number)))
    };
    let (sizes, strides) = (
        numbers(description.sizes).unwrap_or_default(),
        numbers(description.strides),
    );
    let Some(sizes) = converted::<usize>(&sizes).filter(|sizes| sizes.len() == rank) else {
        return refuse(
            ErrorKind::Shape,
            format!("has {rank} axes with the sizes {sizes:?}"),
        );
    };
    let strides = match strides.as_deref().map(converted::<isize>) {
        Some(Some(strides)) => strides,
        Some(None) => return refuse(ErrorKind::Shape, format!("has the strides {strides:?}")),
        None => Layout::row_major(&sizes)?.strides().to_vec(),
    };
    let origin = data.cast::<u8>().wrapping_add(byte_offset as usize);
    // SAFETY: whoever made the `DlPack` vouched for the memory, which its deleter frees.
    unsafe {
        Foreign {
            origin,
            dtype,
            sizes: &sizes,
            strides: &strides,
        }
        .into_tensor(is_writable, managed)
    }
}

/// The description, and whether the memory may be written.
fn open(managed: &DlPack) -> Result<(Description, bool)> {
    // SAFETY: the structure is valid, and nothing after the version is read unless that is known.
    unsafe {
        match managed.0 {
            Managed::Legacy(it) => Ok((it.as_ref().tensor, false)),
            Managed::Versioned(it) => match (*it.as_ptr()).version {
                [major, _] if major == VERSION[0] => {
                    Ok((it.as_ref().tensor, it.as_ref().flags & READ_ONLY == 0))
                }
                [major, minor] => refuse(
                    ErrorKind::Unsupported,
                    format!("has version {major}.{minor}, not 1.x"),
                ),
            },
        }
    }
}

fn converted<T: TryFrom<i64>>(numbers: &[i64]) -> Option<Vec<T>> {
    numbers
        .iter()
        .map(|&number| number.try_into().ok())
        .collect()
}

fn refuse<T>(kind: ErrorKind, what: String) -> Result<T> {
    Err(Error::new(kind, format!("the DLPack tensor {what}")))
}
