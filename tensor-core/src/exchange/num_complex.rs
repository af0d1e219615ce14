//! The complex numbers of the num-complex crate, which have the layout of ours.

use crate::{Complex, ComplexPart, Result, Tensor};
use indicial_shapes::Shape;
use std::mem::ManuallyDrop;

type Theirs<T> = num_complex::Complex<T>;

impl<T> From<Theirs<T>> for Complex<T> {
    fn from(Theirs { re, im }: Theirs<T>) -> Self {
        Self { re, im }
    }
}

impl<T> From<Complex<T>> for Theirs<T> {
    fn from(Complex { re, im }: Complex<T>) -> Self {
        Self { re, im }
    }
}

/// # Safety
/// The two types must have the same layout and the same values.
unsafe fn retyped<A, B>(all: Vec<A>) -> Vec<B> {
    let mut all = ManuallyDrop::new(all);
    // SAFETY: the caller's promise, and the allocation changes its owner.
    unsafe { Vec::from_raw_parts(all.as_mut_ptr().cast(), all.len(), all.capacity()) }
}

/// # num-complex
impl<S: Shape, T: ComplexPart> Tensor<S, Complex<T>> {
    /// [`from_vec`](Self::from_vec) for num-complex's type. It does not copy.
    ///
    /// # Errors
    /// As that has.
    pub fn from_num_complex(elements: Vec<Theirs<T>>, shape: S) -> Result<Self> {
        // SAFETY: both are `#[repr(C)]` structs of a real and an imaginary `T`.
        Self::from_vec(unsafe { retyped(elements) }, shape)
    }

    /// [`into_vec`](Self::into_vec) for num-complex's type. It copies only where that does.
    #[track_caller]
    pub fn into_num_complex(self) -> Vec<Theirs<T>> {
        // SAFETY: as above.
        unsafe { retyped(self.into_vec()) }
    }

    /// [`as_slice`](Self::as_slice) for num-complex's type.
    pub fn as_num_complex(&self) -> Option<&[Theirs<T>]> {
        let elements = self.as_slice()?;
        // SAFETY: as above.
        Some(unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), elements.len()) })
    }
}
