//! Tensors over strided memory that belongs to another library.

use crate::{DType, Device, Error, ErrorKind, Layout, Result, raw::RawTensor, storage::Storage};
use std::{any::Any, ptr::NonNull};

/// An array in host memory, described from its element at position zero. Strides count elements.
pub struct Foreign<'a> {
    pub origin: *mut u8,
    pub dtype: DType,
    pub sizes: &'a [usize],
    pub strides: &'a [isize],
}

impl Foreign<'_> {
    /// # Safety
    /// While `owner` lives, each element must be a valid value that nothing else changes during a use of the
    /// tensor. If `is_writable`, nothing else may read it then either.
    pub unsafe fn into_tensor(
        self,
        is_writable: bool,
        owner: impl Any + Send + Sync,
    ) -> Result<RawTensor> {
        let Self {
            origin,
            dtype,
            sizes,
            strides,
        } = self;
        if sizes.contains(&0) {
            return RawTensor::zeros(&Device::cpu(), dtype, sizes);
        }
        let backwards = sizes.iter().zip(strides).filter(|&(_, &stride)| stride < 0);
        let offset = backwards.fold(0usize, |offset, (size, stride)| {
            offset.saturating_add((size - 1).saturating_mul(stride.unsigned_abs()))
        });
        // An axis of one position may have any stride, which must not reach the kernels' arithmetic.
        let strides = Vec::from_iter(
            sizes
                .iter()
                .zip(strides)
                .map(|(&size, &it)| if size > 1 { it } else { 0 }),
        );
        let layout = Layout::new(sizes, &strides, offset)?;
        let (len, refuse) = (layout.required_len(), |why| {
            Error::new(ErrorKind::Unsupported, why)
        });
        let bytes = len
            .checked_mul(dtype.size())
            .filter(|&bytes| isize::try_from(bytes).is_ok());
        let bytes =
            bytes.ok_or_else(|| refuse(format!("strides {strides:?} reach beyond any memory")))?;
        let start = NonNull::new(origin.wrapping_sub(offset * dtype.size()))
            .filter(|start| {
                !origin.is_null() && start.addr().get().is_multiple_of(dtype.real().size())
            })
            .ok_or_else(|| {
                refuse(format!(
                    "the address {origin:p} is null or not aligned for {dtype}"
                ))
            })?;
        // SAFETY: the caller's promise. Only the layout's addresses are ever read, not the gaps between them.
        let all = unsafe {
            RawTensor::from_storage(
                Storage::external(start, bytes, is_writable, owner),
                dtype,
                &[len],
            )?
        };
        all.arranged(layout)
    }
}
