//! Several axes of a shape at once.

use crate::{Const, Dim, Last, Lead, One, Shape, axis::Visible, expression::Same, sealed::Sealed};

/// The number of an axis, as a type. A tuple such as `(Ax<0>, Ax<-1>)` lists several.
#[derive(Clone, Copy, Debug)]
pub struct Ax<const I: i32>;

/// Every axis, in place of a tuple of [`Ax`].
#[derive(Clone, Copy, Debug)]
pub struct AllAxes;

/// A shape in which the list `A` names distinct axes.
#[diagnostic::on_unimplemented(
    message = "`{A}` are not distinct axes of `{Self}`",
    label = "an axis is repeated or out of range"
)]
pub trait Axes<A: AxisList>: Sealed {
    /// The shape without those axes.
    type Reduced: Shape;
    /// The shape with [`One`] on those axes.
    type Kept: Shape;
}

#[diagnostic::do_not_recommend]
impl<S, A: AxisList, Mask, R: Shape, K: Shape> Axes<A> for S
where
    S: Sealed + Visible<Ones: Mark<A, Out = Mask>> + Filter<Mask, Reduced = R, Kept = K>,
{
    type Reduced = R;
    type Kept = K;
}

/// A shape in which the list `A` names every axis once.
#[diagnostic::on_unimplemented(
    message = "`{A}` is not a permutation of the axes of `{Self}`",
    label = "each axis must be listed once"
)]
pub trait Permute<A> {
    /// The shape with its axes in that order.
    type Out: Shape;
}

// One step of indirection keeps a mistake to one error.
#[diagnostic::do_not_recommend]
impl<S: Reorder<A, Out = O>, A, O: Shape> Permute<A> for S {
    type Out = O;
}

pub trait Reorder<A> {
    type Out;
}

/// A shape whose axes `I` and `J` have one dim.
#[diagnostic::on_unimplemented(
    message = "axes {I} and {J} of `{Self}` are not two axes of one size",
    note = "`diagonal_as` takes axes of any sizes"
)]
pub trait Diagonal<const I: i32, const J: i32> {
    /// The other axes, followed by the diagonal.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<S, D: Dim, O: Shape, const I: i32, const J: i32> Diagonal<I, J> for S
where
    S: Axes<(Ax<I>, Ax<J>), Reduced: Lead<Push<D> = O>>
        + crate::Axis<I, Dim = D>
        + crate::Axis<J, Dim: Same<D>>,
{
    type Out = O;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of axes",
    note = "write a tuple such as `(Ax<0>, Ax<2>)`, or `AllAxes`"
)]
pub trait AxisList {
    /// `None` stands for all.
    const AXES: Option<&'static [i32]>;
}

impl AxisList for AllAxes {
    const AXES: Option<&'static [i32]> = None;
}

/// Turns the listed axes of a shape of units into `Const<0>`, which fails the second time.
pub trait Mark<A> {
    type Out;
}

#[diagnostic::do_not_recommend]
impl<M> Mark<()> for M {
    type Out = M;
}

#[diagnostic::do_not_recommend]
impl<M> Mark<AllAxes> for M {
    type Out = AllAxes;
}

/// Drops or keeps the axes that a mask marks, from the last to the first.
pub trait Filter<Mask> {
    type Reduced;
    type Kept;
}

#[diagnostic::do_not_recommend]
impl Filter<()> for () {
    type Reduced = ();
    type Kept = ();
}

#[diagnostic::do_not_recommend]
impl<S: Visible> Filter<AllAxes> for S {
    type Reduced = ();
    type Kept = S::Ones;
}

#[diagnostic::do_not_recommend]
impl<S, Mask, R, K> Filter<Mask> for S
where
    S: Last<Lead: Filter<Mask::Lead, Reduced = R, Kept = K>>,
    Mask: Last<End: Extend<R, K, S::End>>,
{
    type Reduced = <Mask::End as Extend<R, K, S::End>>::Reduced;
    type Kept = <Mask::End as Extend<R, K, S::End>>::Kept;
}

pub trait Extend<R, K, D> {
    type Reduced;
    type Kept;
}

impl<R: Lead, K: Lead, D: Dim> Extend<R, K, D> for One {
    type Reduced = R::Push<D>;
    type Kept = K::Push<D>;
}

impl<R, K: Lead, D> Extend<R, K, D> for Const<0> {
    type Reduced = R;
    type Kept = K::Push<One>;
}
