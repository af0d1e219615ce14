//! The arrays and views of the `ndarray` crate.

use super::{prepare_write, require_host, slices::take_vec, strided::Foreign};
use crate::{
    AnyTensor, Element, Error, Layout, Result, Tensor, error::or_panic, fallible, raw::RawTensor,
};
use indicial_shapes::Shape;
use ndarray::{
    ArcArray, Array, ArrayBase, ArrayView, ArrayViewMut, Axis, Dim, Dimension, RawData,
    ShapeBuilder, StrideShape,
};
use std::ptr::NonNull;

const ELEMENTS: &str = "elements of an array";

/// Takes the array's memory without a copy, whatever its strides. It fails if the shape differs.
impl<S: Shape, E: Element, D: Dimension> TryFrom<Array<E, D>> for Tensor<S, E> {
    type Error = Error;

    fn try_from(array: Array<E, D>) -> Result<Self> {
        let (sizes, strides) = (array.shape().to_vec(), array.strides().to_vec());
        let (elements, offset) = array.into_raw_vec_and_offset();
        Self::from_layout(
            elements,
            Layout::new(&sizes, &strides, offset.unwrap_or(0))?,
        )
    }
}

/// Shares the array's memory, whatever its strides. A write on either side copies first. It fails if the
/// shape differs.
impl<S: Shape, E: Element, D: Dimension + 'static> TryFrom<ArcArray<E, D>> for Tensor<S, E> {
    type Error = Error;

    fn try_from(array: ArcArray<E, D>) -> Result<Self> {
        // SAFETY: the clone keeps the elements alive, and while it does, any other holder copies before a write.
        let raw = unsafe { described(&array.view()).into_tensor(false, array.clone())? };
        AnyTensor { raw }.try_into_tensor()
    }
}

/// Copies the elements, because a tensor may outlive any borrow; [`Tensor::borrow_ndarray`] does not. It fails
/// if the shape differs.
impl<S: Shape, E: Element, D: Dimension> TryFrom<ArrayView<'_, E, D>> for Tensor<S, E> {
    type Error = Error;

    fn try_from(view: ArrayView<'_, E, D>) -> Result<Self> {
        // An array whose elements fill a block of memory keeps its strides.
        let Some(block) = view.as_slice_memory_order() else {
            let elements = fallible::collected(view.iter().copied(), ELEMENTS)?;
            return Self::from_layout(elements, Layout::row_major(view.shape())?);
        };
        let offset = if block.is_empty() {
            0
        } else {
            (view.as_ptr().addr() - block.as_ptr().addr()) / size_of::<E>()
        };
        let elements = fallible::collected(block.iter().copied(), ELEMENTS)?;
        Self::from_layout(elements, Layout::new(view.shape(), view.strides(), offset)?)
    }
}

fn described<'a, E: Element, D: Dimension>(view: &'a ArrayView<'_, E, D>) -> Foreign<'a> {
    let origin = view.as_ptr().cast_mut().cast();
    Foreign {
        origin,
        dtype: E::DTYPE,
        sizes: view.shape(),
        strides: view.strides(),
    }
}

/// # ndarray
///
/// An array has the tensor's rank in its type, which ndarray allows up to 6. Arrays become tensors with
/// `Tensor::try_from`.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Reads a view's elements where they are, whatever its strides. A write copies first.
    ///
    /// # Safety
    /// The tensor and all that shares its memory, such as clones, views and values saved for `backward`, must
    /// be dropped before the view's borrow ends.
    ///
    /// # Errors
    /// If the shape differs.
    pub unsafe fn borrow_ndarray<D: Dimension>(view: ArrayView<'_, E, D>) -> Result<Self> {
        // SAFETY: the caller's promise.
        let raw = unsafe { described(&view).into_tensor(false, ())? };
        AnyTensor { raw }.try_into_tensor()
    }

    /// A view of the elements where they are, whatever the strides.
    ///
    /// # Errors
    /// If the tensor is on a GPU.
    pub fn as_ndarray(&self) -> Result<ArrayView<'_, E, Dim<S::Sizes>>>
    where
        Dim<S::Sizes>: Dimension,
    {
        require_host(self.raw())?;
        let (shape, lowest) = forwards(self.raw());
        // SAFETY: these are the layout's own addresses, which hold valid elements. They cannot be written while
        // the tensor is borrowed.
        Ok(turned(
            unsafe { ArrayView::from_shape_ptr(shape, lowest) },
            self.layout(),
        ))
    }

    /// A view whose writes are seen in this tensor and in no other: the elements are copied first if they are
    /// shared, read-only or overlap.
    ///
    /// # Errors
    /// If the tensor is on a GPU, or is tracked and this is outside [`no_grad`](crate::no_grad).
    pub fn as_ndarray_mut(&mut self) -> Result<ArrayViewMut<'_, E, Dim<S::Sizes>>>
    where
        Dim<S::Sizes>: Dimension,
    {
        prepare_write(self.raw_mut())?;
        let (shape, lowest) = forwards(self.raw());
        // SAFETY: these are the layout's own addresses, no two alike. The tensor stays borrowed, and owns them alone.
        Ok(turned(
            unsafe { ArrayViewMut::from_shape_ptr(shape, lowest) },
            self.layout(),
        ))
    }

    /// An array that owns the elements. A tensor that took an array or a `Vec`, and is still its only user and
    /// all of it, hands it over without a copy.
    #[track_caller]
    pub fn into_ndarray(self) -> Array<E, Dim<S::Sizes>>
    where
        Dim<S::Sizes>: Dimension,
    {
        let (layout, (shape, _)) = (
            self.layout().clone(),
            forwards::<E, Dim<S::Sizes>>(self.raw()),
        );
        let array = match take_vec(self.into_raw()) {
            Ok(elements) => {
                Array::from_shape_vec(shape, elements).map(|array| turned(array, &layout))
            }
            Err(raw) => Array::from_shape_vec(*shape.raw_dim(), or_panic(raw.to_vec())),
        };
        array.expect("the elements fill the shape")
    }
}

/// The tensor with every axis running up in memory, as ndarray's constructors need it, and its lowest address.
fn forwards<E, D: Dimension>(tensor: &RawTensor) -> (StrideShape<D>, *mut E) {
    let (layout, rank) = (tensor.layout(), tensor.sizes().len());
    let (mut sizes, mut strides, mut lowest) =
        (D::zeros(rank), D::zeros(rank), tensor.origin().cast::<E>());
    for (axis, (&size, &stride)) in layout.sizes().iter().zip(layout.strides()).enumerate() {
        sizes[axis] = size;
        if size > 1 && !layout.is_empty() {
            strides[axis] = stride.unsigned_abs();
            lowest = lowest.wrapping_offset(stride.min(0) * (size as isize - 1));
        }
    }
    if layout.is_empty() {
        (sizes.into(), NonNull::dangling().as_ptr())
    } else {
        (sizes.strides(strides), lowest)
    }
}

/// Undoes what [`forwards`] did to the axes.
fn turned<Data: RawData, D: Dimension>(
    mut array: ArrayBase<Data, D>,
    layout: &Layout,
) -> ArrayBase<Data, D> {
    let backwards = (0..layout.strides().len()).filter(|&axis| layout.strides()[axis] < 0);
    backwards.for_each(|axis| array.invert_axis(Axis(axis)));
    array
}
