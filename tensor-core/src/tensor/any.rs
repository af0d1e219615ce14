//! A tensor whose rank and element type are known only at run time.

use crate::{
    DType, Element, Error, ErrorKind, Layout, Result, Tensor, error::or_panic,
    ops::reshape::reshape, print, raw::RawTensor, site, tensor::describe,
};
use indicial_shapes::Shape;
use std::fmt;

/// A tensor of any rank and element type, for files and foreign code. To compute with it, give it its
/// types with [`try_into_tensor`](Self::try_into_tensor). Conversions share the storage.
#[derive(Clone)]
pub struct AnyTensor {
    pub(crate) raw: RawTensor,
}

impl AnyTensor {
    /// Takes `elements`, in row-major order, without copying them.
    ///
    /// # Errors
    /// If their number is not what the sizes hold.
    pub fn from_vec<E: Element>(elements: Vec<E>, sizes: &[usize]) -> Result<Self> {
        RawTensor::from_vec(elements, sizes).map(|raw| Self { raw })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.raw.dtype()
    }

    /// The size of each axis.
    pub fn sizes(&self) -> &[usize] {
        self.raw.sizes()
    }

    /// Where the elements lie in their storage.
    pub fn layout(&self) -> &Layout {
        self.raw.layout()
    }

    /// Converts each element as [`Tensor::cast`] does.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    #[must_use]
    pub fn cast(&self, dtype: DType) -> Self {
        assert!(
            dtype.quantization().is_none(),
            "a tensor cannot be cast to {dtype}; use `Quantized`"
        );
        if dtype == self.dtype() {
            self.clone()
        } else {
            Self {
                raw: or_panic(site::copy(&self.raw, dtype)),
            }
        }
    }

    /// The same elements, in row-major order, under other sizes. It copies only if it must.
    ///
    /// # Errors
    /// If the numbers of elements differ.
    pub fn reshape(&self, sizes: &[usize]) -> Result<Self> {
        reshape(&self.raw, sizes, true).map(|raw| Self { raw })
    }

    /// The same tensor with its shape and element type in its type.
    ///
    /// # Errors
    /// If the rank, a size that `S` fixes, or the element type differs.
    pub fn try_into_tensor<S: Shape, E: Element>(&self) -> Result<Tensor<S, E>> {
        if self.dtype() != E::DTYPE {
            return Err(Error::new(
                ErrorKind::DType,
                format!("expected elements of {}, found {}", E::DTYPE, self.dtype()),
            ));
        }
        if S::from_sizes(self.sizes()).is_none() {
            return Err(Error::new(
                ErrorKind::Shape,
                format!(
                    "expected shape {}, found {:?}",
                    describe::<S>(),
                    self.sizes()
                ),
            ));
        }
        Ok(Tensor::from_raw(self.raw.clone()))
    }
}

impl<S, E> From<Tensor<S, E>> for AnyTensor {
    fn from(tensor: Tensor<S, E>) -> Self {
        Self {
            raw: tensor.into_raw(),
        }
    }
}

/// Prints as a [`Tensor`] does.
impl fmt::Display for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::display(&self.raw, f)
    }
}

impl fmt::Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::debug(&self.raw, f)
    }
}
