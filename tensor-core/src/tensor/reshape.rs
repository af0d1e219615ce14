//! The same elements under another shape.

use super::{Tensor, axis, describe};
use crate::{Element, Result, layout::Sizes, ops::reshape::reshape};
use indicial_shapes::{message::Message, *};

/// The number of elements, if the type fixes it.
const fn count(dims: &[Option<usize>]) -> Option<usize> {
    match dims {
        [] => Some(1),
        [Some(first), rest @ ..] => match count(rest) {
            Some(rest) => first.checked_mul(rest),
            None => None,
        },
        [None, ..] => None,
    }
}

const fn require_equal_counts<S: Shape, T: Shape>() {
    if let counts @ [Some(from), Some(to)] = [count(S::DIMS), count(T::DIMS)]
        && from != to
    {
        panic!(
            "{}",
            Message::fill("cannot reshape #0 elements into #1", &counts).as_str()
        );
    }
}

/// # Reshaping
///
/// The elements keep their row-major order. They are copied only if no strides can express the result.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Reshapes between `Const` shapes, which `cargo check` compares.
    // rustc quotes the signature in its error, so it stays on one line.
    #[rustfmt::skip]
    #[track_caller]
    pub fn reshape<T: ConstShape>(&self) -> Tensor<T, E> where S: Reshape<T> {
        self.reshape_to(T::default())
    }

    /// Reshapes to any shape. If both types fix every size, a mismatch stops the build.
    ///
    /// # Panics
    /// If the numbers of elements differ.
    #[track_caller]
    pub fn reshape_to<T: Shape>(&self, shape: T) -> Tensor<T, E> {
        const { require_equal_counts::<S, T>() };
        Tensor::made(reshape(&self.raw, shape.sizes().as_ref(), true))
    }

    /// Reshapes to a type with one `Dyn`, whose size is inferred, as NumPy's `-1` is. Any other number of
    /// `Dyn`s stops the build.
    ///
    /// # Panics
    /// If the fixed sizes do not divide the number of elements, or one is zero.
    #[track_caller]
    pub fn reshape_infer<T: Shape>(&self) -> Tensor<T, E> {
        const {
            let (mut axis, mut open) = (0, 0);
            while axis < T::RANK {
                (axis, open) = (axis + 1, open + T::DIMS[axis].is_none() as usize);
            }
            assert!(
                open == 1,
                "`reshape_infer` needs a shape with exactly one `Dyn`"
            );
        }
        let (len, fixed) = (
            self.len(),
            T::DIMS
                .iter()
                .flatten()
                .fold(1usize, |all, &size| all.saturating_mul(size)),
        );
        assert!(
            len.checked_rem(fixed) == Some(0),
            "cannot reshape {:?} to {}",
            self.raw.sizes(),
            describe::<T>()
        );
        Tensor::made(reshape(
            &self.raw,
            &T::DIMS
                .iter()
                .map(|dim| dim.unwrap_or(len / fixed))
                .collect::<Sizes>(),
            true,
        ))
    }

    /// Reshapes without ever copying.
    ///
    /// # Errors
    /// If that takes a copy, or the numbers of elements differ.
    pub fn reshape_view<T: Shape>(&self, shape: T) -> Result<Tensor<T, E>> {
        reshape(&self.raw, shape.sizes().as_ref(), false).map(Tensor::from_raw)
    }

    /// Merges all axes. For `Dyn` and very large sizes, use [`reshape_infer`](Self::reshape_infer).
    #[track_caller]
    pub fn flatten<T: Shape>(&self) -> Tensor<T, E>
    where
        S: Flatten<0, Out = T>,
    {
        self.flatten_from::<0>()
    }

    /// Merges the axes from `I` on. Those before it may be any dims.
    #[track_caller]
    pub fn flatten_from<const I: i32>(&self) -> Tensor<<S as Flatten<I>>::Out, E>
    where
        S: Flatten<I>,
    {
        let (kept, merged) = self.raw.sizes().split_at(axis(I, S::RANK));
        Tensor::made(reshape(
            &self.raw,
            &[kept, &[merged.iter().product()]].concat(),
            true,
        ))
    }
}
