//! Tuples of dims.

use crate::{
    Axis, Broadcast, Const, Dim, One,
    rules::{Pack, Tuple},
    sealed::Sealed,
};
use core::{fmt::Debug, hash::Hash, marker::PhantomData};

/// A tuple of up to eight [`Dim`]s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "a shape is a tuple of up to 8 dims, such as `(Dyn<'b'>, Const<3>)` or `(Const<3>,)`"
)]
pub trait Shape:
    Sealed
    + Broadcast<Self, Out = Self>
    + Broadcast<(), Out = Self>
    + Axis<-1>
    + Copy
    + Eq
    + Hash
    + Debug
    + Send
    + Sync
    + 'static
{
    /// The number of axes.
    const RANK: usize;

    /// Each axis's size, where its type fixes it.
    #[doc(hidden)]
    const DIMS: &'static [Option<usize>];

    /// Each axis's letter, where it is a `Dyn`.
    #[doc(hidden)]
    const LABELS: &'static [Option<char>];

    /// `[usize; RANK]`: the type of a tensor's sizes and of a position in it.
    type Sizes: Copy + Default + Eq + Hash + Debug + AsRef<[usize]> + AsMut<[usize]> + Send + Sync;

    /// The size of each axis.
    fn sizes(self) -> Self::Sizes;

    /// The shape of this type with the given sizes, or `None` if the rank or a fixed size differs.
    fn from_sizes(sizes: &[usize]) -> Option<Self>;
}

/// A shape with no [`Dyn`](crate::Dyn) axis, so that its type alone gives its sizes.
#[diagnostic::on_unimplemented(
    message = "the type `{Self}` does not fix every size",
    note = "pass the shape as a value instead, as in `Tensor::zeros_of(shape)`"
)]
pub trait ConstShape: Shape + Default {}

pub trait FixedDim: Dim + Default {}
impl<const N: usize> FixedDim for Const<N> {}
impl FixedDim for One {}

macro_rules! shapes {
    ($($alias:ident $rank:literal: $($Dim:ident $dim:ident)*;)*) => {$(
        #[doc = concat!("The shape of rank ", $rank, " whose dims are all [`Const`].")]
        pub type $alias<$(const $Dim: usize),*> = ($(Const<$Dim>,)*);

        impl<$($Dim: Dim),*> Sealed for ($($Dim,)*) {}

        impl<$($Dim),*> Tuple for ($($Dim,)*) {
            type Rank = Const<$rank>;
        }

        impl<$($Dim),*> Pack for ($(PhantomData<$Dim>,)*) {
            type Tuple = ($($Dim,)*);
        }

        #[diagnostic::do_not_recommend]
        impl<$($Dim: FixedDim),*> ConstShape for ($($Dim,)*) {}

        #[diagnostic::do_not_recommend]
        impl<$($Dim: Dim),*> Shape for ($($Dim,)*) {
            const RANK: usize = $rank;
            const DIMS: &'static [Option<usize>] = &[$($Dim::SIZE),*];
            const LABELS: &'static [Option<char>] = &[$($Dim::LABEL),*];
            type Sizes = [usize; $rank];

            fn sizes(self) -> Self::Sizes {
                let ($($dim,)*) = self;
                [$($dim.size()),*]
            }

            fn from_sizes(sizes: &[usize]) -> Option<Self> {
                let &[$($dim),*] = sizes else { return None };
                Some(($($Dim::from_size($dim)?,)*))
            }
        }
    )*};
}

shapes! {
    R0 0: ;
    R1 1: A a;
    R2 2: A a B b;
    R3 3: A a B b C c;
    R4 4: A a B b C c D d;
    R5 5: A a B b C c D d E e;
    R6 6: A a B b C c D d E e F f;
    R7 7: A a B b C c D d E e F f G g;
    R8 8: A a B b C c D d E e F f G g H h;
}
