//! NumPy's broadcasting, in types.

use crate::{
    Const, Dim, Dyn, Last, One, Shape, WithLast,
    expression::{Same, ToNumber},
};
use typenum::{B0, B1, UInt, UTerm};

/// Shapes that broadcast together: aligned at their last axes, each pair of dims is equal or has a unit.
///
/// [`One`] stretches to any dim, and `Const<1>` to a `Dyn` or a `Const` in the size table. A `Dyn` never
/// stretches, even if it is 1 at run time.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` with `{R}`",
    label = "sizes differ"
)]
pub trait Broadcast<R> {
    /// The shape of the result.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<R: Shape> Broadcast<R> for () {
    type Out = R;
}

#[diagnostic::do_not_recommend]
impl<A: Dim> Broadcast<()> for (A,) {
    type Out = Self;
}

#[diagnostic::do_not_recommend]
impl<A: Dim + BroadcastDim<R::End>, R: Last> Broadcast<R> for (A,) {
    type Out = WithLast<R, <A as BroadcastDim<R::End>>::Out>;
}

/// Shapes that broadcast to `T` without changing it.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` to `{T}`",
    label = "sizes differ"
)]
pub trait BroadcastTo<T> {}

#[diagnostic::do_not_recommend]
impl<S, T: Broadcast<S, Out: Same<T>>> BroadcastTo<T> for S {}

pub trait BroadcastDim<R> {
    type Out: Dim;
}

pub trait NotOne {}
impl<D: ToNumber<Number: NumberNotOne>> NotOne for D {}

pub trait NumberNotOne {}
impl NumberNotOne for UTerm {}
impl<U> NumberNotOne for UInt<U, B0> {}
impl<U, B> NumberNotOne for UInt<UInt<U, B>, B1> {}

macro_rules! pairs {
    ($([$($generics:tt)*] $Left:ty, $Right:ty => $Out:ty $(where $Tested:ty)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> BroadcastDim<$Right> for $Left $(where $Tested: NotOne)? {
            type Out = $Out;
        }
    )*};
}

pairs! {
    [D: Dim] One, D => D;
    [const N: usize] Const<N>, One => Self;
    [const N: usize] Const<N>, Const<N> => Self;
    [const N: usize] Const<N>, Const<1> => Self where Const<N>;
    [const N: usize] Const<1>, Const<N> => Const<N> where Const<N>;
    [const L: char] Dyn<L>, One => Self;
    [const L: char] Dyn<L>, Dyn<L> => Self;
    [const L: char] Dyn<L>, Const<1> => Self;
    [const L: char] Const<1>, Dyn<L> => Dyn<L>;
}
