//! Reads and writes at positions that a tensor holds, and the sorting and searching that find them.

use super::Tensor;
use crate::{
    Arithmetic, Element, Integer, Rng,
    error::or_panic,
    ops::{
        index::{self, Positions},
        order::{self, Side},
    },
    raw::RawTensor,
};
use indicial_shapes::*;

/// Values and their positions.
type Ranked<S, E> = (Tensor<S, E>, Tensor<S, i64>);

/// # Gathers and scatters
///
/// Positions are never negative. The `_` in `gather::<1, _>` stands for their shape.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// The listed positions of axis `I`, as NumPy's `take`.
    ///
    /// # Panics
    /// If a position is out of range.
    #[track_caller]
    pub fn index_select<const I: i32, N: Dim>(
        &self,
        positions: &Tensor<(N,), impl Integer>,
    ) -> Tensor<WithAxis<S, I, N>, E>
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        Tensor::made(index::gather(&x, axis, &positions.raw, Positions::List))
    }

    /// One element for each of `positions`, which says where along axis `I` it lies: for axis 1,
    /// `y[i, j] = x[i, positions[i, j]]`.
    ///
    /// # Panics
    /// If a position is out of range, or `Dyn` sizes of other axes differ.
    #[track_caller]
    pub fn gather<const I: i32, R: Shape>(
        &self,
        positions: &Tensor<R, impl Integer>,
    ) -> Tensor<R, E>
    where
        (S, R): Aligned<I>,
    {
        let (x, axis) = self.along(I);
        Tensor::made(index::gather(
            &x,
            axis,
            &positions.along(I).0,
            Positions::PerElement,
        ))
    }

    /// The positions of axis `I` in random order.
    #[track_caller]
    #[must_use]
    pub fn shuffle<const I: i32>(&self, rng: &mut Rng) -> Self
    where
        S: Axis<I>,
    {
        let ((x, axis), len) = (self.along(I), self.size(I));
        let order = rng
            .permutation(len)
            .and_then(|order| RawTensor::from_vec(order, &[len])?.to(&x.device()));
        Self::made(order.and_then(|order| index::gather(&x, axis, &order, Positions::List)))
    }
}

impl<S: Last, E: Arithmetic> Tensor<S, E> {
    /// The reverse of [`gather`](Self::gather): for axis 1, `self[i, positions[i, j]] += source[i, j]`.
    /// Repeated positions add up.
    ///
    /// # Panics
    /// If a position is out of range, or `Dyn` sizes differ. The tensor is then unchanged.
    #[track_caller]
    pub fn scatter_add<const I: i32, R: Shape>(
        &mut self,
        positions: &Tensor<R, impl Integer>,
        source: &Tensor<R, E>,
    ) where
        (S, R): Aligned<I>,
    {
        or_panic(index::scatter_add(
            &mut self.raw,
            super::axis(I, S::RANK),
            &positions.raw,
            &source.raw,
            Positions::PerElement,
        ));
    }

    /// The reverse of [`index_select`](Self::index_select): for axis 0, `self[positions[n], j] += source[n, j]`.
    ///
    /// # Panics
    /// If a position is out of range, or `Dyn` sizes differ. The tensor is then unchanged.
    #[track_caller]
    pub fn index_add<const I: i32, N: Dim>(
        &mut self,
        positions: &Tensor<(N,), impl Integer>,
        source: &Tensor<WithAxis<S, I, N>, E>,
    ) where
        S: Axis<I>,
    {
        or_panic(index::scatter_add(
            &mut self.raw,
            super::axis(I, S::RANK),
            &positions.raw,
            &source.raw,
            Positions::List,
        ));
    }
}

impl<S: Lead, E: Integer> Tensor<S, E> {
    /// A new last axis of `classes` positions, true at the one that each element names. Use
    /// [`cast`](Self::cast) for ones and zeros.
    ///
    /// # Panics
    /// If an element is not one of the classes.
    #[track_caller]
    pub fn one_hot<D: Dim>(&self, classes: D) -> Tensor<S::Push<D>, bool> {
        Tensor::made(index::one_hot(&self.raw, classes.size()))
    }
}

/// # Sorting and searching
///
/// Sorting is stable, and NaN counts as the greatest value.
impl<S: Shape, E: Element> Tensor<S, E> {
    #[track_caller]
    fn order<T: Shape>(&self, number: i32, count: usize, is_descending: bool) -> Tensor<T, i64> {
        let (x, axis) = self.along(number);
        Tensor::made(order::argsort(&x, axis, count, is_descending))
    }

    #[track_caller]
    fn ranked<T: Shape>(&self, number: i32, count: usize, is_descending: bool) -> Ranked<T, E> {
        let ((x, axis), positions) = (
            self.along(number),
            self.order::<T>(number, count, is_descending),
        );
        (
            Tensor::made(index::gather(
                &x,
                axis,
                &positions.along(number).0,
                Positions::PerElement,
            )),
            positions,
        )
    }

    /// Each line along axis `I` in ascending order.
    #[track_caller]
    #[must_use]
    pub fn sort<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.ranked(I, self.size(I), false).0
    }

    /// Each line along axis `I` in descending order.
    #[track_caller]
    #[must_use]
    pub fn sort_descending<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.ranked(I, self.size(I), true).0
    }

    /// The positions that put each line along axis `I` in ascending order.
    #[track_caller]
    pub fn argsort<const I: i32>(&self) -> Tensor<S, i64>
    where
        S: Axis<I>,
    {
        self.order(I, self.size(I), false)
    }

    /// The positions that put each line along axis `I` in descending order.
    #[track_caller]
    pub fn argsort_descending<const I: i32>(&self) -> Tensor<S, i64>
    where
        S: Axis<I>,
    {
        self.order(I, self.size(I), true)
    }

    /// The `K` greatest elements of each line along axis `I`, greatest first, and their positions.
    ///
    /// # Panics
    /// If the axis is shorter.
    #[track_caller]
    pub fn topk<const I: i32, const K: usize>(&self) -> Ranked<WithAxis<S, I, Const<K>>, E>
    where
        S: Axis<I>,
    {
        self.topk_as::<I, _>(Const::<K>)
    }

    /// [`topk`](Self::topk), with the count as a dim.
    ///
    /// # Panics
    /// If the axis is shorter.
    #[track_caller]
    pub fn topk_as<const I: i32, D: Dim>(&self, count: D) -> Ranked<WithAxis<S, I, D>, E>
    where
        S: Axis<I>,
    {
        self.ranked(I, count.size(), true)
    }

    /// The bin of each element, as in NumPy. The edges rise or fall. An element on an edge goes to the
    /// bin on that `side` of it on the number line, so NumPy's default is [`Side::Right`].
    ///
    /// # Panics
    /// If the edges are out of order.
    #[track_caller]
    pub fn digitize<N: Dim>(&self, edges: &Tensor<(N,), E>, side: Side) -> Tensor<S, i64> {
        Tensor::made(order::search("digitize", &edges.raw, &self.raw, side, true))
    }
}

impl<N: Dim, E: Element> Tensor<(N,), E> {
    /// Where each of `values` would go in this ascending vector, on that `side` of equal elements.
    ///
    /// # Panics
    /// If the vector is out of order.
    #[track_caller]
    pub fn searchsorted<R: Shape>(&self, values: &Tensor<R, E>, side: Side) -> Tensor<R, i64> {
        Tensor::made(order::search(
            "searchsorted",
            &self.raw,
            &values.raw,
            side,
            false,
        ))
    }
}
