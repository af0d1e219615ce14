//! What all three sparse types can do.

use super::{
    entries::Entries,
    formats::{Coo, Count, Csr, RowSparse},
};
use crate::{
    Arithmetic, Device, Element, Inexact, Result, Tensor,
    error::or_panic,
    operand::{Eager, Subscripted},
    ops::shape_error,
    raw::RawTensor,
    raw::track::Track,
    site::Argument,
    tensor::describe,
};
use indicial_shapes::{Axis, Dim, Matmul, Reduced, Shape};
use std::{
    fmt,
    marker::PhantomData,
    ops::{Add, Bound, Mul, Neg, Range, RangeBounds, Sub},
};

macro_rules! common {
    ($($Format:ident),*) => {$(
        impl<S, E> $Format<S, E> {
            pub(crate) fn entries(&self) -> &Entries {
                Entries::behind(&self.raw).expect("a sparse type holds a sparse operand")
            }
        }

        impl<R: Dim, C: Dim, E: Arithmetic> $Format<(R, C), E> {
            /// Takes entries of this format and element type.
            pub(crate) fn new(entries: Entries) -> Result<Self> {
                assert_eq!(entries.values.dtype(), E::DTYPE);
                check_shape::<(R, C)>(&entries)?;
                Ok(Self { raw: entries.into_operand()?, types: PhantomData })
            }

            #[track_caller]
            pub(crate) fn made(outcome: Result<Entries>) -> Self {
                or_panic(outcome.and_then(Self::new))
            }

            /// The dims as values.
            pub fn shape(&self) -> (R, C) {
                Shape::from_sizes(&self.sizes()).expect("a matrix has its type's shape")
            }

            /// The numbers of rows and of columns.
            pub fn sizes(&self) -> [usize; 2] {
                self.entries().sizes()
            }

            /// The number of stored elements. Some of them may be zero.
            pub fn nnz(&self) -> usize {
                self.entries().values.layout().len()
            }

            /// The element at `position`, which is zero if it is not stored.
            ///
            /// # Panics
            /// If the position is outside the matrix.
            #[track_caller]
            pub fn get(&self, position: [usize; 2]) -> E {
                element(self.entries(), position)
            }

            /// Every element, stored or not.
            #[track_caller]
            pub fn to_dense(&self) -> Tensor<(R, C), E> {
                Tensor::from_raw(or_panic(self.entries().to_dense()))
            }

            /// Where the values are.
            pub fn device(&self) -> Device {
                self.entries().values.device()
            }

            /// The same matrix on a device. Gradients flow back through it.
            #[track_caller]
            #[must_use]
            pub fn to(&self, device: &Device) -> Self {
                Self::made(self.entries().to(device))
            }

            /// Converts each stored value as [`Tensor::cast`] does.
            #[track_caller]
            pub fn cast<T: Arithmetic>(&self) -> $Format<(R, C), T> {
                $Format::made(self.entries().cast(T::DTYPE))
            }

            /// The same matrix with another shape type: the checked door between `Const` and `Dyn`, and between labels.
            ///
            /// # Errors
            /// If the rank or a size that `S` fixes differs.
            pub fn try_into_shape<S: Shape>(&self) -> Result<$Format<S, E>> {
                check_shape::<S>(self.entries())?;
                Ok($Format { raw: self.raw.clone(), types: PhantomData })
            }

            /// Some adjacent rows.
            ///
            /// # Panics
            /// If the range leaves the matrix or runs backwards.
            #[track_caller]
            pub fn slice_rows(&self, rows: impl RangeBounds<usize>) -> $Format<(Count, C), E> {
                $Format::made(self.entries().slice_rows(bounded(rows, self.sizes()[0])))
            }

            /// The dense sums along axis `I`.
            #[track_caller]
            pub fn sum<const I: i32>(&self) -> Tensor<Reduced<(R, C), I>, E>
            where
                (R, C): Axis<I>,
            {
                Tensor::from_raw(or_panic(self.entries().sum(I.rem_euclid(2) as usize)))
            }

            /// The product with a dense vector, matrix or batch of matrices. Gradients flow back to both.
            ///
            /// # Panics
            /// If `Dyn` sizes or the devices differ.
            #[track_caller]
            pub fn matmul<S: Shape>(&self, dense: &Tensor<S, E>) -> Tensor<<(R, C) as Matmul<S>>::Out, E>
            where
                (R, C): Matmul<S>,
            {
                Tensor::from_raw(or_panic(super::multiply::times(&self.raw, dense.raw(), S::RANK.saturating_sub(2))))
            }
        }

        impl<R: Dim, C: Dim, E: Inexact> $Format<(R, C), E> {
            /// Makes the stored values a leaf, whose gradient is `gradients.of(&matrix.values())`.
            #[must_use]
            pub fn requires_grad(self) -> Self {
                let mut values = self.entries().values.clone();
                if values.leaf_id().is_none() {
                    values.track = Some(Track::leaf());
                }
                Self::made(Ok(self.entries().with_values(values)))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<S, E> Subscripted for $Format<S, E> {
            type Shape = S;
            type Element = E;
            type Timing = Eager;

            fn raw(&self) -> &RawTensor {
                &self.raw
            }
        }

        impl<S, E> Clone for $Format<S, E> {
            fn clone(&self) -> Self {
                Self { raw: self.raw.clone(), types: PhantomData }
            }
        }

        impl<S, E> fmt::Debug for $Format<S, E> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let values = &self.entries().values;
                f.debug_struct(stringify!($Format))
                    .field("shape", &self.raw.sizes())
                    .field("nnz", &values.layout().len())
                    .field("dtype", &format_args!("{}", values.dtype()))
                    .field("device", &format_args!("{}", values.device()))
                    .finish()
            }
        }

        common!(@operators $Format, $Format<(R, C), E>);
        common!(@operators $Format, &$Format<(R, C), E>);
    )*};
    (@operators $Format:ident, $Left:ty) => {
        /// Scales the stored values.
        impl<R: Dim, C: Dim, E: Arithmetic> Mul<E> for $Left {
            type Output = $Format<(R, C), E>;

            #[track_caller]
            fn mul(self, factor: E) -> Self::Output {
                $Format::made(self.entries().scale(Argument::new(factor)))
            }
        }

        impl<R: Dim, C: Dim, E: Arithmetic> Neg for $Left {
            type Output = $Format<(R, C), E>;

            #[track_caller]
            fn neg(self) -> Self::Output {
                $Format::made(self.entries().scale(Argument::new(-1)))
            }
        }

        common!(@sums $Format, $Left, $Format<(R, C), E>);
        common!(@sums $Format, $Left, &$Format<(R, C), E>);
    };
    (@sums $Format:ident, $Left:ty, $Right:ty) => {
        /// Stores each position that either side stores. It panics if `Dyn` sizes differ.
        impl<R: Dim, C: Dim, E: Arithmetic> Add<$Right> for $Left {
            type Output = $Format<(R, C), E>;

            #[track_caller]
            fn add(self, other: $Right) -> Self::Output {
                $Format::made(self.entries().add(other.entries()))
            }
        }

        impl<R: Dim, C: Dim, E: Arithmetic> Sub<$Right> for $Left {
            type Output = $Format<(R, C), E>;

            #[track_caller]
            fn sub(self, other: $Right) -> Self::Output {
                $Format::made(self.entries().add((-other).entries()))
            }
        }
    };
}

common!(Csr, Coo, RowSparse);

fn check_shape<S: Shape>(entries: &Entries) -> Result<()> {
    match S::from_sizes(&entries.sizes()) {
        Some(_) => Ok(()),
        None => shape_error(format!(
            "expected shape {}, found {:?}",
            describe::<S>(),
            entries.sizes()
        )),
    }
}

#[track_caller]
fn element<E: Element>(entries: &Entries, position @ [row, column]: [usize; 2]) -> E {
    let sizes = entries.sizes();
    assert!(
        row < sizes[0] && column < sizes[1],
        "position {position:?} is outside a matrix of shape {sizes:?}"
    );
    let stored = match entries.is_by_rows() {
        true => entries
            .pattern
            .find([row, 0])
            .and_then(|entry| entries.values.get(&[entry, column])),
        false => entries
            .pattern
            .find(position)
            .and_then(|entry| entries.values.get(&[entry])),
    };
    stored.unwrap_or_default()
}

fn bounded(range: impl RangeBounds<usize>, size: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => size,
    };
    start..end
}
