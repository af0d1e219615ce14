//! The size of one axis, as a type and as a value.

use crate::{broadcast::BroadcastDim, sealed::IsDim};
use core::{fmt, hash::Hash};

/// The size of one axis: [`Const`], [`Dyn`] or [`One`].
pub trait Dim:
    IsDim<Itself = Self>
    + BroadcastDim<Self, Out = Self>
    + BroadcastDim<One, Out = Self>
    + Copy
    + Eq
    + Hash
    + fmt::Debug
    + Send
    + Sync
    + 'static
{
    /// The size, if the type fixes it.
    const SIZE: Option<usize>;

    /// The letter of a `Dyn`.
    #[doc(hidden)]
    const LABEL: Option<char> = None;

    /// The number of positions along the axis.
    fn size(self) -> usize;

    /// The dim of this type with the given size, or `None` if the type fixes another size.
    fn from_size(size: usize) -> Option<Self>;
}

/// A size known at compile time.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Const<const N: usize>;

/// A size known at run time, labelled with a letter.
///
/// Axes with different letters never meet: that is a compile error. Axes with the same letter are
/// compared at run time. `Dyn<'_'>` is the size that nobody named.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dyn<const LABEL: char>(pub usize);

/// The unit axis. It has size 1 and broadcasts to any dim, a generic one included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct One;

impl<const N: usize> IsDim for Const<N> {
    type Itself = Self;
}

impl<const N: usize> Dim for Const<N> {
    const SIZE: Option<usize> = Some(N);

    fn size(self) -> usize {
        N
    }

    fn from_size(size: usize) -> Option<Self> {
        (size == N).then_some(Self)
    }
}

impl<const LABEL: char> IsDim for Dyn<LABEL> {
    type Itself = Self;
}

impl<const LABEL: char> Dim for Dyn<LABEL> {
    const SIZE: Option<usize> = None;
    const LABEL: Option<char> = Some(LABEL);

    fn size(self) -> usize {
        self.0
    }

    fn from_size(size: usize) -> Option<Self> {
        Some(Self(size))
    }
}

impl IsDim for One {
    type Itself = Self;
}

impl Dim for One {
    const SIZE: Option<usize> = Some(1);

    fn size(self) -> usize {
        1
    }

    fn from_size(size: usize) -> Option<Self> {
        (size == 1).then_some(Self)
    }
}

impl<const N: usize> fmt::Debug for Const<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Const<{N}>")
    }
}

impl<const LABEL: char> fmt::Debug for Dyn<LABEL> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dyn<{LABEL:?}>({})", self.0)
    }
}
