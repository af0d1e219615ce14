//! The typed tensor.

mod create;

use crate::{DType, Element, Error, ErrorKind, Result, error::or_panic, raw::RawTensor, site};
use indicial_shapes::Shape;
use std::{fmt, marker::PhantomData};

/// An array with the shape `S` and elements of type `E`.
///
/// A tensor is a value. Clones and views share storage, and a write copies first if the storage is
/// shared, read-only or overlaps itself, so no write is ever seen through another tensor.
pub struct Tensor<S, E = f32> {
    /// Has `S`'s rank and fixed sizes, and `E`'s element type.
    raw: RawTensor,
    types: PhantomData<fn() -> (S, E)>,
}

impl<S, E> Tensor<S, E> {
    pub(crate) fn raw(&self) -> &RawTensor {
        &self.raw
    }

    pub(crate) fn raw_mut(&mut self) -> &mut RawTensor {
        &mut self.raw
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    pub(crate) fn from_raw(raw: RawTensor) -> Self {
        assert!(
            raw.dtype() == E::DTYPE && S::from_sizes(raw.sizes()).is_some(),
            "a tensor does not have its type"
        );
        Self { raw, types: PhantomData }
    }

    /// The dims as values, to build other shapes from.
    pub fn shape(&self) -> S {
        S::from_sizes(self.raw.sizes()).expect("a tensor has its type's shape")
    }

    /// The size of each axis, as `[usize; RANK]`.
    pub fn sizes(&self) -> S::Sizes {
        self.shape().sizes()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.layout().len()
    }

    /// Whether some axis has size zero.
    pub fn is_empty(&self) -> bool {
        self.raw.layout().is_empty()
    }

    /// The element type as a value.
    pub fn dtype(&self) -> DType {
        E::DTYPE
    }

    /// The element at `position`.
    ///
    /// # Panics
    /// If the position is outside the tensor.
    #[track_caller]
    pub fn get(&self, position: S::Sizes) -> E {
        match self.raw.get(position.as_ref()) {
            Some(element) => element,
            None => panic!("position {position:?} is outside a tensor of shape {:?}", self.raw.sizes()),
        }
    }

    /// The only element.
    ///
    /// # Panics
    /// If the tensor does not have exactly one.
    #[track_caller]
    pub fn item(&self) -> E {
        assert!(self.len() == 1, "`item` needs one element, but the shape is {:?}", self.raw.sizes());
        self.get(S::Sizes::default())
    }

    /// The elements in row-major order.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<E> {
        or_panic(self.raw.to_vec())
    }

    /// The elements without a copy, if they lie in row-major order.
    pub fn as_slice(&self) -> Option<&[E]> {
        self.raw.as_slice()
    }

    /// The same values in row-major order. It copies only if they are not so already.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    #[must_use]
    pub fn contiguous(&self) -> Self {
        if self.raw.layout().is_row_major() {
            self.clone()
        } else {
            Self::from_raw(or_panic(site::copy(&self.raw, E::DTYPE)))
        }
    }

    /// Converts each element as Rust's `as` does. Anything but zero becomes `true`.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn cast<T: Element>(&self) -> Tensor<S, T> {
        Tensor::from_raw(if T::DTYPE == E::DTYPE {
            self.raw.clone()
        } else {
            or_panic(site::copy(&self.raw, T::DTYPE))
        })
    }

    /// The same tensor with another shape type: the checked door between `Const` and `Dyn`, and between
    /// labels. It shares the storage.
    ///
    /// # Errors
    /// If the rank or a size that `T` fixes differs.
    pub fn try_into_shape<T: Shape>(&self) -> Result<Tensor<T, E>> {
        if T::from_sizes(self.raw.sizes()).is_none() {
            let message = format!("expected shape {}, found {:?}", describe::<T>(), self.raw.sizes());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(Tensor::from_raw(self.raw.clone()))
    }
}

/// A shape type for messages, such as `[_, 784]`.
pub(crate) fn describe<S: Shape>() -> String {
    let dims: Vec<_> = S::DIMS.iter().map(|dim| dim.map_or("_".into(), |size| size.to_string())).collect();
    format!("[{}]", dims.join(", "))
}

impl<S, E> Clone for Tensor<S, E> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), types: PhantomData }
    }
}

/// Shows the element type, the sizes and the first elements.
impl<S: Shape, E: Element> fmt::Debug for Tensor<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 32;
        let element = |mut rest: usize| {
            let mut position = self.sizes();
            for axis in position.as_mut().iter_mut().rev() {
                (*axis, rest) = (rest % *axis, rest / *axis);
            }
            self.get(position)
        };
        write!(f, "Tensor<{:?}, {}> ", self.raw.sizes(), E::DTYPE)?;
        let mut list = f.debug_list();
        list.entries((0..self.len().min(SHOWN)).map(element));
        if self.len() > SHOWN { list.finish_non_exhaustive() } else { list.finish() }
    }
}
