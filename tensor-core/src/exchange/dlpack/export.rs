//! Describes a tensor for another library, and keeps it alive until that is done with it.

use super::{
    DlPack, Managed,
    abi::{CPU, Description, Legacy, VERSION, Versioned, code_of},
};
use crate::{Result, exchange::require_host, raw::RawTensor, site};
use std::{
    ffi::c_void,
    ptr::{self, NonNull},
};

/// What a description points into.
struct Lender {
    _tensor: RawTensor,
    _sizes_and_strides: Vec<i64>,
}

pub fn versioned(tensor: RawTensor) -> Result<DlPack> {
    let (tensor, context) = describe(exclusive(tensor)?);
    let managed = Versioned {
        version: VERSION,
        context,
        deleter: Some(delete_versioned),
        flags: 0,
        tensor,
    };
    Ok(DlPack(Managed::Versioned(NonNull::from(Box::leak(
        managed.into(),
    )))))
}

pub fn legacy(tensor: RawTensor) -> Result<DlPack> {
    let (tensor, context) = describe(exclusive(tensor)?);
    let managed = Legacy {
        tensor,
        context,
        deleter: Some(delete_legacy),
    };
    Ok(DlPack(Managed::Legacy(NonNull::from(Box::leak(
        managed.into(),
    )))))
}

/// The tensor, or a copy, in memory that any receiver may use. PyTorch writes to what is marked read-only, and
/// aborts on a negative stride.
fn exclusive(mut tensor: RawTensor) -> Result<RawTensor> {
    require_host(&tensor)?;
    // Otherwise the export would keep the whole graph of gradients alive.
    tensor.track = None;
    let mut axes = tensor.sizes().iter().zip(tensor.layout().strides());
    let is_reversed = axes.any(|(&size, &stride)| size > 1 && stride < 0);
    if is_reversed || !tensor.is_writable() {
        site::copy(&tensor, tensor.dtype())
    } else {
        Ok(tensor)
    }
}

/// The description, and a boxed [`Lender`].
fn describe(tensor: RawTensor) -> (Description, *mut c_void) {
    let (layout, dtype, rank) = (tensor.layout(), tensor.dtype(), tensor.sizes().len());
    let sizes = layout.sizes().iter().map(|&size| size as i64);
    // An axis that takes no step may have any stride here, and others would multiply it.
    let stride = |(&size, &stride): (&usize, &isize)| if size > 1 { stride as i64 } else { 1 };
    let mut numbers: Vec<_> = sizes
        .chain(layout.sizes().iter().zip(layout.strides()).map(stride))
        .collect();
    let code = code_of(dtype);
    let sizes = numbers.as_mut_ptr();
    let description = Description {
        data: if layout.is_empty() {
            ptr::null_mut()
        } else {
            tensor.origin().cast()
        },
        device_type: CPU,
        device_id: 0,
        rank: rank as i32,
        code,
        bits: 8 * dtype.size() as u8,
        lanes: 1,
        sizes,
        strides: sizes.wrapping_add(rank),
        byte_offset: 0,
    };
    (
        description,
        Box::into_raw(Box::new(Lender {
            _tensor: tensor,
            _sizes_and_strides: numbers,
        }))
        .cast(),
    )
}

/// # Safety
/// It takes what [`versioned`] made, once.
unsafe extern "C" fn delete_versioned(managed: *mut Versioned) {
    if !managed.is_null() {
        // SAFETY: both came from boxes of these types.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).context.cast::<Lender>()) });
    }
}

/// # Safety
/// It takes what [`legacy`] made, once.
unsafe extern "C" fn delete_legacy(managed: *mut Legacy) {
    if !managed.is_null() {
        // SAFETY: both came from boxes of these types.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).context.cast::<Lender>()) });
    }
}
