//! The tensors that a function of the caller's is differentiated by.

use crate::{Tensors, raw::RawTensor};

mod sealed {
    pub trait Sealed {}
}

/// Borrowed tensors, as [`recompute`](crate::recompute) and [`with_gradient`](crate::Tensor::with_gradient) take
/// them: `&x`, `(&a, &b)`, `[&a, &b]`, or a reference to any [`Tensors`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reference to a tensor, or a tuple of such",
    note = "write `&x` or `(&a, &b)`"
)]
pub trait TensorRefs: sealed::Sealed {
    /// The same arrangement without the references.
    type Owned: Tensors;

    /// Clones that share the storage and stay tracked.
    #[doc(hidden)]
    fn into_owned(self) -> Self::Owned;
}

impl<T: Tensors> sealed::Sealed for &T {}

impl<T: Tensors> TensorRefs for &T {
    type Owned = T;

    fn into_owned(self) -> T {
        self.clone()
    }
}

impl<T: TensorRefs, const N: usize> sealed::Sealed for [T; N] {}

impl<T: TensorRefs, const N: usize> TensorRefs for [T; N] {
    type Owned = [T::Owned; N];

    fn into_owned(self) -> Self::Owned {
        self.map(T::into_owned)
    }
}

macro_rules! tuples {
    ($(($($T:ident $field:tt),*))*) => {$(
        impl<$($T: TensorRefs),*> sealed::Sealed for ($($T,)*) {}

        impl<$($T: TensorRefs),*> TensorRefs for ($($T,)*) {
            type Owned = ($($T::Owned,)*);

            fn into_owned(self) -> Self::Owned {
                ($(self.$field.into_owned(),)*)
            }
        }
    )*};
}

tuples! { (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }

/// Each tensor in order, with its track.
pub(super) fn listed(tensors: &impl Tensors) -> Vec<RawTensor> {
    let mut all = Vec::new();
    tensors.clone().walk(&mut |tensor| all.push(tensor.clone()));
    all
}
