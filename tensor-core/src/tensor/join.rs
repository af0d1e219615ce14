//! Tensors made of others: concatenated, stacked or padded.

use super::{Tensor, axis};
use crate::{
    Element, Result,
    ops::{join, view},
    raw::RawTensor,
    site::Argument,
};
use indicial_shapes::*;
use std::borrow::Borrow;

mod sealed {
    use super::RawTensor;

    pub trait Parts {
        fn parts(&self) -> Vec<&RawTensor>;
    }
}

use sealed::Parts;

fn concat(parts: Vec<&RawTensor>, number: i32) -> Result<RawTensor> {
    match parts.first().map_or(1, |first| first.sizes().len()) {
        0 => stack(parts, 0),
        rank => join::concat("concat", &parts, axis(number, rank)),
    }
}

fn stack(parts: Vec<&RawTensor>, axis: usize) -> Result<RawTensor> {
    let lifted = parts
        .into_iter()
        .map(|part| view::unsqueeze(part, axis))
        .collect::<Result<Vec<_>>>()?;
    join::concat("stack", &lifted.iter().collect::<Vec<_>>(), axis)
}

/// Concatenation of a tuple of two to four tensors, whose dims may differ on that axis:
/// `(&a, &b).concat::<1>()`.
pub trait Concat: Parts + Sized {
    /// The tuple of their shapes.
    type Shapes;
    /// What they hold.
    type Element: Element;

    /// Joins the tensors along axis `I`, whose `Const` sizes add up.
    ///
    /// # Panics
    /// If `Dyn` sizes of other axes differ.
    #[track_caller]
    fn concat<const I: i32>(self) -> Tensor<<Self::Shapes as Joined<I>>::Out, Self::Element>
    where
        Self::Shapes: Joined<I>,
    {
        Tensor::made(concat(self.parts(), I))
    }

    /// Joins the tensors along an axis of any dims, and calls the result `D`.
    ///
    /// # Panics
    /// If `Dyn` sizes of other axes differ, or `D` is a `Const` of another size.
    #[track_caller]
    fn concat_as<const I: i32, D: Dim>(
        self,
    ) -> Tensor<<Self::Shapes as Aligned<I>>::With<D>, Self::Element>
    where
        Self::Shapes: Aligned<I>,
    {
        Tensor::named("concat_as", concat(self.parts(), I))
    }
}

macro_rules! tuples {
    ($(($($S:ident $n:tt),*))*) => {$(
        impl<$($S,)* E> Parts for ($(&Tensor<$S, E>,)*) {
            fn parts(&self) -> Vec<&RawTensor> {
                vec![$(&self.$n.raw),*]
            }
        }

        impl<$($S,)* E: Element> Concat for ($(&Tensor<$S, E>,)*) {
            type Shapes = ($($S,)*);
            type Element = E;
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// Stacking and concatenation of an array or slice of tensors, or of references to them, that have one
/// type: `[&a, &b].stack::<0>()`.
pub trait Stack: Parts {
    /// The shape of each.
    type Shape: Shape;
    /// What they hold.
    type Element: Element;
    /// How many there are: a `Const` for an array, and `Dyn<'_'>` for a slice.
    type Count: Dim;

    /// Joins the tensors along a new axis `I`.
    ///
    /// # Panics
    /// If there are none, or `Dyn` sizes differ.
    #[track_caller]
    fn stack<const I: i32>(
        &self,
    ) -> Tensor<<Self::Shape as Insert<I>>::Out<Self::Count>, Self::Element>
    where
        Self::Shape: Insert<I>,
    {
        Tensor::made(stack(self.parts(), axis(I, Self::Shape::RANK + 1)))
    }

    /// Joins the tensors along their axis `I`, and calls the result `D`.
    ///
    /// # Panics
    /// If there are none, `Dyn` sizes of other axes differ, or `D` is a `Const` of another size.
    #[track_caller]
    fn concat_as<const I: i32, D: Dim>(&self) -> Tensor<WithAxis<Self::Shape, I, D>, Self::Element>
    where
        Self::Shape: Axis<I>,
    {
        Tensor::named("concat_as", concat(self.parts(), I))
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $List:ty, $Count:ty;)*) => {$(
        impl<S, E, $($generics)*> Parts for $List {
            fn parts(&self) -> Vec<&RawTensor> {
                self.iter().map(|part| &Borrow::<Tensor<S, E>>::borrow(part).raw).collect()
            }
        }

        impl<S: Shape, E: Element, $($generics)*> Stack for $List {
            type Shape = S;
            type Element = E;
            type Count = $Count;
        }
    )*};
}

lists! {
    [] [Tensor<S, E>], Dyn<'_'>;
    [] [&Tensor<S, E>], Dyn<'_'>;
    [const N: usize] [Tensor<S, E>; N], Const<N>;
    [const N: usize] [&Tensor<S, E>; N], Const<N>;
}

/// # Padding
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Adds `BEFORE` and `AFTER` positions of `value` to the ends of axis `I`.
    #[track_caller]
    pub fn pad<const I: i32, const BEFORE: usize, const AFTER: usize>(
        &self,
        value: E,
    ) -> Tensor<<S as Padded<I, BEFORE, AFTER>>::Out, E>
    where
        S: Padded<I, BEFORE, AFTER>,
    {
        let (x, axis) = self.along(I);
        Tensor::made(join::pad(&x, axis, BEFORE, AFTER, Argument::new(value)))
    }

    /// [`pad`](Self::pad) for an axis of any dim, which becomes `D`.
    ///
    /// # Panics
    /// If `D` is a `Const` of another size.
    #[track_caller]
    pub fn pad_as<const I: i32, D: Dim>(
        &self,
        before: usize,
        after: usize,
        value: E,
    ) -> Tensor<WithAxis<S, I, D>, E>
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        Tensor::named(
            "pad_as",
            join::pad(&x, axis, before, after, Argument::new(value)),
        )
    }
}
