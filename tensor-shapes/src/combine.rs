//! Shapes that result from two or more: matrix products and concatenations.

use crate::{
    Axis, Broadcast, Dim, Last2, Lead, Lead2, Shape, WithAxis,
    expression::{Plus, Same, Solve},
};

/// Shapes that NumPy's `matmul` accepts: a vector on either side, or batches of matrices that broadcast.
#[diagnostic::on_unimplemented(
    message = "cannot matmul `{Self}` by `{R}`",
    label = "the inner sizes differ, or the batch axes do not broadcast"
)]
pub trait Matmul<R> {
    /// The shape of the product.
    type Out: Shape;
}

// One step of indirection keeps the error short.
#[diagnostic::do_not_recommend]
impl<L: Multiply<R, Out = O>, R, O: Shape> Matmul<R> for L {
    type Out = O;
}

pub trait Multiply<R> {
    type Out;
}

#[diagnostic::do_not_recommend]
impl<K: Dim + Same<L>, L: Dim> Multiply<(L,)> for (K,) {
    type Out = ();
}

#[diagnostic::do_not_recommend]
impl<K: Dim + Same<R::Rows>, R: Last2, O: Shape> Multiply<R> for (K,)
where
    R::Batch: Lead<Push<R::Cols> = O>,
{
    type Out = O;
}

#[diagnostic::do_not_recommend]
impl<L: Last2<Cols: Same<K>>, K: Dim> Multiply<(K,)> for L {
    type Out = L::Lead;
}

#[diagnostic::do_not_recommend]
impl<L, R, Batch, O> Multiply<R> for L
where
    L: Last2<Cols: Same<R::Rows>, Batch: Broadcast<R::Batch, Out = Batch>>,
    R: Last2,
    Batch: Lead2<Push2<L::Rows, R::Cols> = O>,
    O: Shape,
{
    type Out = O;
}

/// A tuple of shapes that differ in axis `I` at most.
#[diagnostic::on_unimplemented(
    message = "the shapes `{Self}` must have an axis {I} and agree in all others",
    label = "sizes differ"
)]
pub trait Aligned<const I: i32> {
    /// Any of the shapes, with `D` on that axis.
    type With<D: Dim>: Shape;
    /// The sum of the dims on that axis, as an expression.
    #[doc(hidden)]
    type Total;
}

/// A tuple of [`Aligned`] shapes whose dims on axis `I` can be added.
#[diagnostic::on_unimplemented(
    message = "cannot concatenate `{Self}` along axis {I}",
    label = "another axis differs, or the sizes are not `Const`s in the size table",
    note = "`concat_as` takes `Dyn`, generic and very large sizes"
)]
pub trait Joined<const I: i32> {
    /// The shape of the concatenation.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<T: Aligned<I, Total: Solve<Out = D>, With<D> = O>, D: Dim, O: Shape, const I: i32> Joined<I>
    for T
{
    type Out = O;
}

macro_rules! aligned {
    ($(($($S:ident),*) $Total:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<A: Axis<I>, $($S: Axis<I, Kept: Same<A::Kept>>,)* const I: i32> Aligned<I> for (A, $($S),*) {
            type With<D: Dim> = WithAxis<A, I, D>;
            type Total = $Total;
        }
    )*};
}

aligned! {
    (B) Plus<A::Dim, B::Dim>;
    (B, C) Plus<Plus<A::Dim, B::Dim>, C::Dim>;
    (B, C, E) Plus<Plus<A::Dim, B::Dim>, Plus<C::Dim, E::Dim>>;
}
