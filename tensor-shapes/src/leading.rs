//! Shapes seen as leading axes followed by one or two last ones, for code that is generic over rank.
//!
//! The round trips are stated as bounds on the associated types, so one bound on `S` is all that
//! generic code needs.

use crate::{Axis, Broadcast, Dim, Shape, Transpose, expression::Same};

/// A shape with room for one more axis.
#[diagnostic::on_unimplemented(message = "`{Self}` is not known to have room for another axis")]
pub trait Lead: Shape {
    /// This shape followed by `D`.
    type Push<D: Dim>: Last<Lead = Self, End = D>;
}

/// A shape with at least one axis.
#[diagnostic::on_unimplemented(message = "`{Self}` is not known to have a last axis")]
pub trait Last:
    Shape
    + Axis<-1, Dim = <Self as Last>::End, Reduced = <Self as Last>::Lead>
    + Broadcast<(<Self as Last>::End,), Out = Self>
{
    /// All axes but the last.
    type Lead: Lead<Push<Self::End> = Self>;
    /// The last axis.
    type End: Dim;
}

/// A shape with room for two more axes.
#[diagnostic::on_unimplemented(message = "`{Self}` is not known to have room for two more axes")]
pub trait Lead2: Lead {
    /// This shape followed by `R` and `C`.
    type Push2<R: Dim, C: Dim>: Last2<Batch = Self, Rows = R, Cols = C>;
}

/// A shape with at least two axes: a batch of matrices.
#[diagnostic::on_unimplemented(message = "`{Self}` is not known to have two axes")]
pub trait Last2:
    Last<End = <Self as Last2>::Cols>
    + Axis<-2, Dim = <Self as Last2>::Rows>
    + Transpose<-1, -2, Out = Swapped<Self>>
    + Transpose<-2, -1, Out = Swapped<Self>>
{
    /// All axes but the last two.
    type Batch: Lead2<Push2<Self::Rows, Self::Cols> = Self>;
    /// The axis before the last.
    type Rows: Dim;
    /// The last axis.
    type Cols: Dim;
}

/// A shape whose last two axes have the same dim: a batch of square matrices.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a square matrix, nor a batch of them",
    label = "the last two dims must be the same"
)]
pub trait Square: Last2 {}

#[diagnostic::do_not_recommend]
impl<S: Last2<Rows: Same<S::Cols>>> Square for S {}

type Swapped<S> = <<S as Last2>::Batch as Lead2>::Push2<<S as Last2>::Cols, <S as Last2>::Rows>;

/// The shape `S` with its last axis replaced by `D`.
pub type WithLast<S, D> = <<S as Last>::Lead as Lead>::Push<D>;

macro_rules! one_more {
    ($(($($A:ident)*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($A: Dim),*> Lead for ($($A,)*) {
            type Push<Z: Dim> = ($($A,)* Z,);
        }

        #[diagnostic::do_not_recommend]
        impl<$($A: Dim,)* Z: Dim> Last for ($($A,)* Z,) {
            type Lead = ($($A,)*);
            type End = Z;
        }
    )*};
}

macro_rules! two_more {
    ($(($($A:ident)*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($A: Dim),*> Lead2 for ($($A,)*) {
            type Push2<Y: Dim, Z: Dim> = ($($A,)* Y, Z);
        }

        #[diagnostic::do_not_recommend]
        impl<$($A: Dim,)* Y: Dim, Z: Dim> Last2 for ($($A,)* Y, Z) {
            type Batch = ($($A,)*);
            type Rows = Y;
            type Cols = Z;
        }
    )*};
}

one_more!(() (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) (A B C D E F G));
two_more!(() (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F));
