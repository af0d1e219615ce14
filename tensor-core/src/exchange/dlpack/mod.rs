//! DLPack, the C structure by which array libraries hand each other memory.

mod abi;
mod export;
mod import;

use crate::{AnyTensor, Element, Result, Tensor};
use abi::{Legacy, Versioned};
use indicial_shapes::Shape;
use std::{ffi::c_void, mem::ManuallyDrop, ptr::NonNull};

/// Owns a DLPack tensor, and calls its deleter once when it is dropped.
///
/// In Python, the pointer travels in a capsule named `dltensor_versioned`, or `dltensor` for the legacy
/// structure. Whoever takes it out renames the capsule by putting `used_` in front.
#[derive(Debug)]
pub struct DlPack(Managed);

#[derive(Clone, Copy, Debug)]
enum Managed {
    Versioned(NonNull<Versioned>),
    Legacy(NonNull<Legacy>),
}

// SAFETY: our own deleters only drop a tensor, and whoever hands in another vouches for it on any thread.
unsafe impl Send for DlPack {}
// SAFETY: nothing is written through a shared reference.
unsafe impl Sync for DlPack {}

impl DlPack {
    /// Takes over a `DLManagedTensorVersioned`.
    ///
    /// # Safety
    /// - The structure must be valid, and the caller must own it. Its deleter may be called on any thread.
    /// - If its elements are `bool`, each must be 0 or 1.
    /// - While a tensor made from it is in use or borrowed, or is saved for `backward`, nothing else may write
    ///   the memory. Unless it is marked read-only, nothing else may read it during a write to the tensor either.
    pub unsafe fn from_raw(managed: NonNull<c_void>) -> Self {
        Self(Managed::Versioned(managed.cast()))
    }

    /// Takes over a `DLManagedTensor`, the structure from before version 1. That cannot say whether its memory
    /// may be written, so a tensor made from it copies before a write.
    ///
    /// # Safety
    /// That of [`from_raw`](Self::from_raw).
    pub unsafe fn from_raw_legacy(managed: NonNull<c_void>) -> Self {
        Self(Managed::Legacy(managed.cast()))
    }

    /// The structure, in the form in which it was made. The receiver must call its deleter once, and may
    /// write the memory only if it is not marked read-only.
    #[must_use = "the tensor is leaked unless its deleter is called"]
    pub fn into_raw(self) -> NonNull<c_void> {
        match ManuallyDrop::new(self).0 {
            Managed::Versioned(managed) => managed.cast(),
            Managed::Legacy(managed) => managed.cast(),
        }
    }
}

impl Drop for DlPack {
    fn drop(&mut self) {
        // SAFETY: we own the structure, and this is its last use.
        unsafe {
            match self.0 {
                Managed::Versioned(it) => (*it.as_ptr()).deleter.map(|delete| delete(it.as_ptr())),
                Managed::Legacy(it) => (*it.as_ptr()).deleter.map(|delete| delete(it.as_ptr())),
            };
        }
    }
}

/// # DLPack
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Hands over the memory as a `DLManagedTensorVersioned`, which the receiver may write. It is copied if it is
    /// shared or read-only, overlaps itself, or has a negative stride.
    ///
    /// # Errors
    /// If the tensor is on a GPU, or memory is too short for the copy.
    pub fn into_dlpack(self) -> Result<DlPack> {
        export::versioned(self.into_raw())
    }

    /// [`into_dlpack`](Self::into_dlpack) as a `DLManagedTensor`, for libraries from before DLPack 1.
    ///
    /// # Errors
    /// As that has.
    pub fn into_dlpack_legacy(self) -> Result<DlPack> {
        export::legacy(self.into_raw())
    }

    /// Uses another library's memory without a copy, whatever the strides, and frees it with the last tensor
    /// that uses it. Writes go to that memory, unless it is read-only or this tensor has been cloned.
    ///
    /// # Errors
    /// If the memory is not the host's or not aligned, the version is not 1.x, or the shape or element type
    /// differs. It is then freed.
    pub fn from_dlpack(managed: DlPack) -> Result<Self> {
        AnyTensor::from_dlpack(managed)?.try_into_tensor()
    }
}

impl AnyTensor {
    /// As [`Tensor::into_dlpack`].
    ///
    /// # Errors
    /// As that has.
    pub fn into_dlpack(self) -> Result<DlPack> {
        export::versioned(self.raw)
    }

    /// [`Tensor::from_dlpack`], whatever the shape and element type.
    ///
    /// # Errors
    /// If the memory is not the host's or not aligned, the version is not 1.x, or the type is not a
    /// [`DType`](crate::DType). It is then freed.
    pub fn from_dlpack(managed: DlPack) -> Result<Self> {
        import::tensor(managed).map(|raw| Self { raw })
    }
}
