//! One axis of a shape, named by its number. A negative number counts from the end.

use crate::{
    Broadcast, Const, Dim, One, Shape,
    expression::{Equal, IsTrue, Plus, Solve, ToNumber},
    sealed::Sealed,
};

/// A shape that has the axis `I`. As in PyTorch, rank 0 passes for one unit axis when `I` is -1.
#[diagnostic::on_unimplemented(
    message = "shape `{Self}` has no axis {I}",
    label = "axis out of range"
)]
pub trait Axis<const I: i32>:
    Sealed + Sized + Broadcast<<Self as Axis<I>>::Kept, Out = Self>
{
    /// The axis's dim.
    type Dim: Dim;
    /// The shape without the axis.
    type Reduced: Shape;
    /// The shape with [`One`] on the axis.
    type Kept: Shape + Broadcast<Self, Out = Self>;
    /// The shape with `D` on the axis.
    type With<D: Dim>: Shape;
}

#[diagnostic::do_not_recommend]
impl Axis<-1> for () {
    type Dim = One;
    type Reduced = ();
    type Kept = ();
    type With<D: Dim> = (D,);
}

/// The shape `S` without its axis `I`.
pub type Reduced<S, const I: i32> = <S as Axis<I>>::Reduced;
/// The shape `S` with [`One`] on its axis `I`.
pub type Kept<S, const I: i32> = <S as Axis<I>>::Kept;
/// The shape `S` with `D` on its axis `I`.
pub type WithAxis<S, const I: i32, D> = <S as Axis<I>>::With<D>;

/// A shape that can take a new axis, which is then its axis `I`.
#[diagnostic::on_unimplemented(
    message = "cannot give `{Self}` a new axis {I}",
    label = "out of range, or more than 8 axes"
)]
pub trait Insert<const I: i32>: Sealed {
    /// The shape with `D` on the new axis.
    type Out<D: Dim>: Shape;
}

/// A shape whose axes `I` and `J` can be swapped.
#[diagnostic::on_unimplemented(
    message = "cannot swap axes {I} and {J} of `{Self}`",
    label = "axis out of range"
)]
pub trait Transpose<const I: i32, const J: i32>: Sealed {
    /// The shape after the swap.
    type Out: Shape;
}

/// A shape whose axes can be put in reverse order.
pub trait Reverse: Sealed {
    /// The reversed shape.
    type Out: Shape;
}

/// A shape whose axis `I` is a unit.
#[diagnostic::on_unimplemented(
    message = "axis {I} of `{Self}` is not a unit axis",
    note = "`at` takes one position of any axis"
)]
pub trait Squeeze<const I: i32> {
    /// The shape without the axis.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<S: Axis<I, Dim: Unit, Reduced = O>, O: Shape, const I: i32> Squeeze<I> for S {
    type Out = O;
}

/// A shape whose axes from `I` on can be merged.
#[diagnostic::on_unimplemented(
    message = "cannot merge the axes of `{Self}` from {I} on",
    label = "no such axis, or the sizes are not `Const`s in the size table",
    note = "name the result with `reshape_to` or `reshape_infer`"
)]
pub trait Flatten<const I: i32> {
    /// The shape after the merge.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<S: Tail<I, Count: Solve<Out = D>, With<D> = O>, D: Dim, O: Shape, const I: i32> Flatten<I>
    for S
{
    type Out = O;
}

#[diagnostic::do_not_recommend]
impl Tail<0> for () {
    type Count = One;
    type With<D: Dim> = (D,);
}

/// A shape whose axis `I` can grow by `BEFORE + AFTER`.
#[diagnostic::on_unimplemented(
    message = "cannot pad axis {I} of `{Self}` by {BEFORE} and {AFTER}",
    label = "no such axis, or the sizes are not `Const`s in the size table",
    note = "`pad_as` takes any sizes"
)]
pub trait Padded<const I: i32, const BEFORE: usize, const AFTER: usize> {
    /// The padded shape.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<S, D: Dim, O: Shape, const I: i32, const BEFORE: usize, const AFTER: usize>
    Padded<I, BEFORE, AFTER> for S
where
    S: Axis<I, With<D> = O>,
    Plus<S::Dim, Plus<Const<BEFORE>, Const<AFTER>>>: Solve<Out = D>,
{
    type Out = O;
}

/// A shape with as many elements as `T`.
#[diagnostic::on_unimplemented(
    message = "cannot reshape `{Self}` to `{T}`",
    label = "the counts differ, or a size is not a `Const` in the size table; `reshape_to` takes any sizes"
)]
pub trait Reshape<T> {}

#[diagnostic::do_not_recommend]
impl<S: Visible, T: Visible> Reshape<T> for S where
    Equal<S::Count, T::Count>: ToNumber<Number: IsTrue>
{
}

pub trait Unit {}
impl Unit for One {}
impl Unit for Const<1> {}

/// A tuple of dims, as opposed to a generic shape.
pub trait Visible {
    type Ones;
    /// The product of the dims, as an expression.
    type Count;
}

/// The axes from `I` on.
pub trait Tail<const I: i32> {
    type Count;
    type With<D: Dim>;
}

pub trait First {
    type Head: Dim;
    type Rest: Shape;
}
