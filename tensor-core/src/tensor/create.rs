//! Making tensors.

use super::Tensor;
use crate::{Element, Result, error::or_panic, raw::RawTensor};
use indicial_ir::Scalar;
use indicial_shapes::{ConstShape, R0, R1, R2, R3, R4, Shape};

impl<S: Shape, E: Element> Tensor<S, E> {
    /// A tensor of zeros.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn zeros() -> Self
    where
        S: ConstShape,
    {
        Self::zeros_of(S::default())
    }

    /// A tensor of ones.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn ones() -> Self
    where
        S: ConstShape,
    {
        Self::ones_of(S::default())
    }

    /// A tensor in which every element is `value`.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn full(value: E) -> Self
    where
        S: ConstShape,
    {
        Self::full_of(S::default(), value)
    }

    /// A tensor of zeros with the given shape.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn zeros_of(shape: S) -> Self {
        Self::full_of(shape, E::default())
    }

    /// A tensor of ones with the given shape.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn ones_of(shape: S) -> Self {
        Self::full_of(shape, E::from_scalar(Scalar::Int(1)))
    }

    /// A tensor with the given shape in which every element is `value`.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn full_of(shape: S, value: E) -> Self {
        // SAFETY: the new tensor is row-major and has no other owner, and all of it is filled here.
        unsafe {
            let raw = or_panic(RawTensor::uninitialised(E::DTYPE, shape.sizes().as_ref()));
            std::slice::from_raw_parts_mut(raw.origin().cast(), raw.layout().len())
                .fill(std::mem::MaybeUninit::new(value));
            Self::from_raw(raw)
        }
    }

    /// Takes `elements`, in row-major order, without copying them.
    ///
    /// # Errors
    /// If their number is not what the shape holds.
    pub fn from_vec(elements: Vec<E>, shape: S) -> Result<Self> {
        RawTensor::from_vec(elements, shape.sizes().as_ref()).map(Self::from_raw)
    }
}

macro_rules! from_arrays {
    ($($Shape:ident<$($N:ident),*> from $Array:ty, |$array:ident| $elements:expr;)*) => {$(
        impl<E: Element, $(const $N: usize),*> From<$Array> for Tensor<$Shape<$($N),*>, E> {
            fn from($array: $Array) -> Self {
                or_panic(Self::from_vec($elements.to_vec(), Default::default()))
            }
        }
    )*};
}

from_arrays! {
    R0<> from E, |element| [element];
    R1<A> from [E; A], |array| array;
    R2<A, B> from [[E; B]; A], |array| array.as_flattened();
    R3<A, B, C> from [[[E; C]; B]; A], |array| array.as_flattened().as_flattened();
    R4<A, B, C, D> from [[[[E; D]; C]; B]; A], |array| array.as_flattened().as_flattened().as_flattened();
}
