//! The typed tensor.

mod any;
mod arrays;
mod complex;
mod create;
mod device;
mod elements;
mod gradient;
mod index;
mod join;
mod maths;
pub(crate) mod operand;
pub(crate) mod operators;
mod rearrange;
pub(crate) mod reduce;
mod reduce_axis;
mod reshape;
mod slice;
mod statistics;
pub(crate) mod views;

pub use any::AnyTensor;
pub use complex::ComplexAbs;
pub use elements::Iter;
pub use join::{Concat, Stack};
pub use operand::{Fill, Operand};
pub use slice::Slice;

use crate::{
    DType, Element, Layout, Order, Result, error::or_panic, ops::view, print, raw::RawTensor, site,
};
use indicial_shapes::Shape;
use std::{borrow::Cow, fmt, marker::PhantomData};

/// An array with the shape `S` and elements of type `E`.
///
/// A tensor is a value. Clones and views share storage, and a write copies first if the storage is
/// shared, read-only or overlaps itself, so no write is ever seen through another tensor.
///
/// The operators `+ - * / %`, `& | ^ !` on integers and `bool`, and `<< >>` on integers take tensors by value or by reference, and numbers.
/// They broadcast as [`Operand`] says.
///
/// # Panics
/// Whatever makes a tensor panics if memory runs out. Operators panic if `Dyn` sizes differ, and on integer
/// division by zero.
pub struct Tensor<S, E = f32> {
    /// Has `S`'s rank and fixed sizes, and `E`'s element type.
    raw: RawTensor,
    types: PhantomData<fn() -> (S, E)>,
}

impl<S, E> Tensor<S, E> {
    pub(crate) fn raw(&self) -> &RawTensor {
        &self.raw
    }

    pub(crate) fn into_raw(self) -> RawTensor {
        self.raw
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
        Self {
            raw,
            types: PhantomData,
        }
    }

    /// Takes what an operation made. A result of rank 0 loses the axis that [`Self::along`] gave it.
    #[track_caller]
    fn made(outcome: Result<RawTensor>) -> Self {
        let raw = or_panic(outcome);
        Self::from_raw(if S::RANK == 0 && raw.sizes() == [1] {
            or_panic(view::at(&raw, 0, 0))
        } else {
            raw
        })
    }

    /// Takes what an operation made, for a caller who named its shape and may be wrong.
    #[track_caller]
    fn named(name: &str, outcome: Result<RawTensor>) -> Self {
        let raw = or_panic(outcome);
        assert!(
            S::from_sizes(raw.sizes()).is_some(),
            "`{name}` gives {:?}, not {}",
            raw.sizes(),
            describe::<S>()
        );
        Self::from_raw(raw)
    }

    /// The tensor, with a unit axis if it has none, and the position of an axis in it.
    fn along(&self, number: i32) -> (Cow<'_, RawTensor>, usize) {
        let raw = if S::RANK == 0 {
            Cow::Owned(or_panic(view::unsqueeze(&self.raw, 0)))
        } else {
            Cow::Borrowed(&self.raw)
        };
        (raw, axis(number, S::RANK))
    }

    fn size(&self, number: i32) -> usize {
        self.raw
            .sizes()
            .get(axis(number, S::RANK))
            .map_or(1, |&size| size)
    }

    /// Where the elements lie in their storage.
    pub fn layout(&self) -> &Layout {
        self.raw.layout()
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
            None => panic!(
                "position {position:?} is outside a tensor of shape {:?}",
                self.raw.sizes()
            ),
        }
    }

    /// The only element.
    ///
    /// # Panics
    /// If the tensor does not have exactly one.
    #[track_caller]
    pub fn item(&self) -> E {
        assert!(
            self.len() == 1,
            "`item` needs one element, but the shape is {:?}",
            self.raw.sizes()
        );
        self.get(S::Sizes::default())
    }

    /// The elements in row-major order.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<E> {
        or_panic(self.raw.to_vec())
    }

    /// The elements without a copy, if they lie in row-major order.
    pub fn as_slice(&self) -> Option<&[E]> {
        self.raw.as_slice()
    }

    /// The same values in row-major order. It copies only if they are not so already.
    #[track_caller]
    #[must_use]
    pub fn contiguous(&self) -> Self {
        self.to_order(Order::RowMajor)
    }

    /// Converts each element as Rust's `as` does. Anything but zero becomes `true`, and a complex number
    /// gives a real type its real part.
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
        AnyTensor::from(self.clone()).try_into_tensor()
    }
}

/// The position of an axis that the types have checked.
pub(crate) fn axis(number: i32, rank: usize) -> usize {
    if number < 0 {
        rank.saturating_sub(number.unsigned_abs() as usize)
    } else {
        number as usize
    }
}

/// A shape type for messages, such as `[_, 784]`.
pub(crate) fn describe<S: Shape>() -> String {
    let dims: Vec<_> = S::DIMS
        .iter()
        .map(|dim| dim.map_or("_".into(), |size| size.to_string()))
        .collect();
    format!("[{}]", dims.join(", "))
}

impl<S, E> Clone for Tensor<S, E> {
    fn clone(&self) -> Self {
        Self {
            raw: self.raw.clone(),
            types: PhantomData,
        }
    }
}

/// Prints as NumPy does. A precision fixes the number of decimals, and `{:#}` shows all of a large tensor.
impl<S, E> fmt::Display for Tensor<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::display(&self.raw, f)
    }
}

/// Adds the shape, the element type and the device to what `Display` prints.
impl<S, E> fmt::Debug for Tensor<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::debug(&self.raw, f)
    }
}
