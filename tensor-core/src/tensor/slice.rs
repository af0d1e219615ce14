//! NumPy-style slicing, and writing to elements and slices.

use super::{
    Tensor,
    operand::{Fill, IntoValue},
};
use crate::{
    Element,
    error::or_panic,
    ops::{
        slice::{self, Subscript},
        view::{Pick, View},
    },
    raw::track,
};
use indicial_ir::Mode;
use indicial_shapes::{Shape, Sliced};
use smallvec::SmallVec;
use std::{fmt, marker::PhantomData};

/// The subscripts that the `s!` macro makes. `P` tells what they do to a shape.
pub struct Slice<P> {
    subscripts: SmallVec<[Subscript; 4]>,
    items: PhantomData<fn() -> P>,
}

impl<P> Slice<P> {
    #[doc(hidden)]
    pub fn new(subscripts: &[Subscript]) -> Self {
        Self {
            subscripts: subscripts.into(),
            items: PhantomData,
        }
    }
}

impl<P> Clone for Slice<P> {
    fn clone(&self) -> Self {
        Self::new(&self.subscripts)
    }
}

impl<P> fmt::Debug for Slice<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.subscripts).finish()
    }
}

/// # Slices and writes
impl<S: Shape, E: Element> Tensor<S, E> {
    /// A view of the part that `s![…]` names: `x.slice(s![0, 1..;2, ..., -3..])`.
    ///
    /// # Panics
    /// If a position or range leaves its axis, or a step is zero.
    #[track_caller]
    pub fn slice<P>(&self, part: Slice<P>) -> Tensor<<S as Sliced<P>>::Out, E>
    where
        S: Sliced<P>,
    {
        const { S::FITS };
        Tensor::made(
            slice::view(self.raw.sizes(), &part.subscripts).and_then(|view| view.of(&self.raw)),
        )
    }

    /// Writes a number, or a tensor that broadcasts, into the part that `s![…]` names.
    ///
    /// # Panics
    /// As [`slice`](Self::slice) does, and if `Dyn` sizes differ.
    #[track_caller]
    pub fn assign<P>(&mut self, part: Slice<P>, value: impl Fill<<S as Sliced<P>>::Out, E>)
    where
        S: Sliced<P>,
    {
        const { S::FITS };
        let view = or_panic(slice::view(self.raw.sizes(), &part.subscripts));
        or_panic(view.write(
            "assign",
            &mut self.raw,
            <S as Sliced<P>>::Out::DIMS,
            &value.into_value(),
            Mode::Assign,
        ));
    }

    /// Replaces the element at `position`.
    ///
    /// # Panics
    /// If the position is outside the tensor.
    #[track_caller]
    pub fn set(&mut self, position: S::Sizes, value: E) {
        if track::is_recorded(&self.raw) || !self.raw.is_on_host() {
            let view = View {
                sizes: Default::default(),
                picks: position.as_ref().iter().copied().map(Pick::at).collect(),
            };
            return or_panic(view.write(
                "set",
                &mut self.raw,
                &[],
                &value.into_value(),
                Mode::Assign,
            ));
        }
        or_panic(self.raw.set(position.as_ref(), value));
    }
}
