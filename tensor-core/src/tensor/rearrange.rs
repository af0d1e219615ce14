//! Shifts, repetitions and differences along an axis.

use super::Tensor;
use crate::{
    Arithmetic, Element,
    error::or_panic,
    ops::{
        elementwise::{Map, Value},
        index,
        view::View,
    },
};
use indicial_ir::Op;
use indicial_shapes::{Axis, Dyn, Shape, WithAxis};

/// # Shifts and repetitions
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Moves each element `shift` positions on along axis `I`. Those that leave it come back at the other end.
    #[track_caller]
    #[must_use]
    pub fn roll<const I: i32>(&self, shift: isize) -> Self
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        Self::made(index::roll(&x, axis, shift))
    }

    /// Each position of axis `I` `count` times in a row, as NumPy's `repeat` and PyTorch's `repeat_interleave`.
    #[track_caller]
    pub fn repeat<const I: i32>(&self, count: usize) -> Tensor<WithAxis<S, I, Dyn<'_'>>, E>
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        Tensor::named("repeat", index::repeat(&x, axis, count))
    }
}

impl<S: Shape, E: Arithmetic> Tensor<S, E> {
    /// Each element less the one before it along axis `I`, which gets shorter by one.
    #[track_caller]
    pub fn diff<const I: i32>(&self) -> Tensor<WithAxis<S, I, Dyn<'_'>>, E>
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        let len = self.size(I).saturating_sub(1);
        let from = |start| {
            or_panic(
                View::narrowed("diff", x.sizes(), axis, start, len).and_then(|view| view.of(&x)),
            )
        };
        let (later, earlier) = (from(self.size(I) - len), from(0));
        Tensor::named(
            "diff",
            Map::Op(Op::Sub).apply(&mut [Value::of(&later), Value::of(&earlier)], E::DTYPE),
        )
    }
}
