//! What factorisations and Fourier transforms share: work on the host's memory, beside the plans.

use crate::{Result, raw::RawTensor, site};
use indicial_runtime::trace::{self, KernelKind, Label, Stopwatch};
use std::{borrow::Cow, marker::PhantomData, panic::Location, ptr::NonNull};

/// An element type as the engines name it.
///
/// # Safety
/// It must have the layout and the values of `DTYPE`, and zero bytes must be one of them.
pub unsafe trait Native: Copy + Send + Sync + 'static {
    const DTYPE: crate::DType;
}

macro_rules! natives {
    ($($Type:ty: $Variant:ident),*) => {$(
        // SAFETY: num-complex's type is a `#[repr(C)]` pair, as ours is.
        unsafe impl Native for $Type {
            const DTYPE: crate::DType = crate::DType::$Variant;
        }
    )*};
}

natives!(f32: F32, f64: F64, num_complex::Complex32: ComplexF32, num_complex::Complex64: ComplexF64);

/// The tensor, or an untracked copy, in row-major order.
pub fn row_major(tensor: &RawTensor) -> Result<Cow<'_, RawTensor>> {
    match tensor.layout().is_row_major() {
        true => Ok(Cow::Borrowed(tensor)),
        false => {
            trace::unrecorded(|| site::copy(&tensor.detached(), tensor.dtype())).map(Cow::Owned)
        }
    }
}

/// The elements of a row-major tensor on the host.
pub fn elements<T: Native>(tensor: &RawTensor) -> &[T] {
    assert_eq!(tensor.dtype(), T::DTYPE);
    match tensor
        .as_bytes()
        .expect("the tensor is row-major and on the host")
    {
        [] => &[],
        // SAFETY: those bytes are aligned and valid elements, which `T` stands for.
        bytes => unsafe {
            std::slice::from_raw_parts(bytes.as_ptr().cast(), tensor.layout().len())
        },
    }
}

/// A new row-major tensor on the host, of which several threads write different parts.
pub struct Output<T> {
    tensor: RawTensor,
    element: PhantomData<T>,
}

impl<T: Native> Output<T> {
    /// # Safety
    /// Every element must be written before it is read, and before [`Self::finish`].
    pub unsafe fn new(sizes: &[usize]) -> Result<Self> {
        // SAFETY: the caller's promise.
        let tensor = unsafe { RawTensor::uninitialised(T::DTYPE, sizes)? };
        Ok(Self {
            tensor,
            element: PhantomData,
        })
    }

    /// Where `len` elements start, from the one with this row-major number on.
    pub fn pointer(&self, first: usize, len: usize) -> *mut T {
        assert!(first + len <= self.tensor.layout().len());
        if len == 0 {
            NonNull::dangling().as_ptr()
        } else {
            self.tensor.origin().cast::<T>().wrapping_add(first)
        }
    }

    /// Fills the part with this number, of those that have `len` elements, with zeros.
    ///
    /// # Safety
    /// Nothing else may use the part while it is borrowed.
    #[expect(clippy::mut_from_ref, reason = "threads take different parts")]
    pub unsafe fn part(&self, number: usize, len: usize) -> &mut [T] {
        let first = self.pointer(number * len, len);
        // SAFETY: the part lies in the tensor, is the caller's alone, and is filled before it is borrowed.
        unsafe {
            first.write_bytes(0, len);
            std::slice::from_raw_parts_mut(first, len)
        }
    }

    pub fn finish(self) -> RawTensor {
        self.tensor
    }
}

/// Lists `work` in open traces, as one kernel.
#[track_caller]
pub fn traced<R: AsRef<[RawTensor]>>(
    kind: KernelKind,
    name: &str,
    sizes: &[usize],
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let stopwatch = Stopwatch::start();
    let results = work()?;
    if let Some(stopwatch) = stopwatch {
        let bytes = |result: &RawTensor| result.layout().len() * result.dtype().size();
        let label = Label {
            kind,
            name: name.into(),
            sizes: sizes.into(),
            allocated_bytes: results.as_ref().iter().map(bytes).sum(),
            is_compiled: true,
            tensor_cores: None,
        };
        stopwatch.record(&label, Location::caller());
    }
    Ok(results)
}
