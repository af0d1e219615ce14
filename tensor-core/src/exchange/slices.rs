//! Vectors and slices, without copying.

use super::{prepare_write, require_host};
use crate::{Element, Result, Tensor, error::or_panic, raw::RawTensor, site, storage::Storage};
use indicial_shapes::Shape;
use std::{any::Any, ptr::NonNull, sync::Arc};

/// # Vectors and slices
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Reads the elements, in row-major order, where `owner` keeps them: in an `Arc<[E]>`, a `&'static [E]` or
    /// any other container. It is dropped with the last tensor that uses it. A write copies first.
    ///
    /// # Errors
    /// If their number is not what the shape holds.
    pub fn from_shared(owner: impl AsRef<[E]> + Send + Sync + 'static, shape: S) -> Result<Self> {
        // The elements may lie in the owner itself, so it must never move again.
        let owner = Arc::new(owner);
        let elements = NonNull::from((*owner).as_ref());
        // SAFETY: the shared borrow holds for as long as the owner lives, because it is never lent again.
        unsafe { Self::over(elements, owner, shape) }
    }

    /// Reads borrowed elements, in row-major order, where they are. A write copies first.
    ///
    /// # Safety
    /// The tensor and all that shares its memory, such as clones, views and values saved for `backward`, must
    /// be dropped before the borrow ends.
    ///
    /// # Errors
    /// If their number is not what the shape holds.
    pub unsafe fn borrow_slice(elements: &[E], shape: S) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::over(elements.into(), (), shape) }
    }

    /// # Safety
    /// The elements must stay valid and unchanged while `owner` lives.
    unsafe fn over(
        elements: NonNull<[E]>,
        owner: impl Any + Send + Sync,
        shape: S,
    ) -> Result<Self> {
        // SAFETY: the caller's promise; a slice of `E` is aligned for it and holds valid values.
        let raw = unsafe {
            let storage = Storage::external(
                elements.cast(),
                elements.len() * size_of::<E>(),
                false,
                owner,
            );
            RawTensor::from_storage(storage, E::DTYPE, shape.sizes().as_ref())
        };
        raw.map(Self::from_raw)
    }

    /// The elements in row-major order. A tensor that took a `Vec`, and is still its only user and all of it,
    /// hands it back without a copy.
    #[track_caller]
    pub fn into_vec(self) -> Vec<E> {
        let raw = self.into_raw();
        let taken = if raw.layout().is_row_major() {
            take_vec(raw)
        } else {
            Err(raw)
        };
        taken.unwrap_or_else(|raw| or_panic(raw.to_vec()))
    }

    /// The elements in row-major order, to be written. They are copied first if they are shared, read-only or
    /// in another order.
    ///
    /// # Errors
    /// If the tensor is on a GPU, or is tracked and this is outside [`no_grad`](crate::no_grad).
    pub fn as_mut_slice(&mut self) -> Result<&mut [E]> {
        let raw = self.raw_mut();
        require_host(raw)?;
        if !raw.layout().is_row_major() {
            let mut ordered = site::copy(&raw.detached(), E::DTYPE)?;
            ordered.track = raw.track.take();
            *raw = ordered;
        }
        prepare_write(raw)?;
        if raw.layout().is_empty() {
            return Ok(&mut []);
        }
        // SAFETY: the elements are adjacent and valid, and this tensor, which stays borrowed, owns them alone.
        Ok(unsafe { std::slice::from_raw_parts_mut(raw.origin().cast(), raw.layout().len()) })
    }
}

/// The vector behind a tensor, if the tensor is its only user and covers each of its elements once.
#[allow(
    clippy::result_large_err,
    reason = "the tensor is handed back, not an error"
)]
pub(super) fn take_vec<E: Element>(raw: RawTensor) -> Result<Vec<E>, RawTensor> {
    let covers = |all: &Vec<E>| raw.layout().is_dense() && all.len() == raw.layout().len();
    if raw.owner().is_some_and(covers) {
        raw.into_owner()
    } else {
        Err(raw)
    }
}
