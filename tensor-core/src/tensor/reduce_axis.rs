//! Reductions along one axis.
//!
//! Callers from NumPy write `x.sum()` or `x.sum(0)`. The only words of ours that rustc then shows are the first line
//! of the signature, so that line carries the advice, and these methods come from no macro.

use super::Tensor;
use crate::{Arithmetic, Float, Inexact, Numeric, ops::reduce::Reduction};
use indicial_ir::Reducer;
use indicial_shapes::{Axis, Reduced, Shape};

/// # Reductions along one axis
#[rustfmt::skip]
impl<S: Shape, E: Arithmetic> Tensor<S, E> {
    /// The sum along an axis.
    #[track_caller]
    pub fn sum<const AXIS: i32>( // Write `sum::<0>()` for one axis, or `sum_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::Sum), Some(&[AXIS]), false)
    }

    /// The product along an axis.
    #[track_caller]
    pub fn prod<const AXIS: i32>( // Write `prod::<0>()` for one axis, or `prod_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::Prod), Some(&[AXIS]), false)
    }
}

#[rustfmt::skip]
impl<S: Shape, E: Numeric> Tensor<S, E> {
    /// The greatest element along an axis.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn max<const AXIS: i32>( // Write `max::<0>()` for one axis, or `max_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::Max), Some(&[AXIS]), false)
    }

    /// The least element along an axis.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn min<const AXIS: i32>( // Write `min::<0>()` for one axis, or `min_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::Min), Some(&[AXIS]), false)
    }

    /// The position of the greatest element along an axis.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn argmax<const AXIS: i32>( // Write `argmax::<0>()` for one axis, or `argmax_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, i64> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::ArgMax), Some(&[AXIS]), false)
    }

    /// The position of the least element along an axis.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn argmin<const AXIS: i32>( // Write `argmin::<0>()` for one axis, or `argmin_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, i64> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::ArgMin), Some(&[AXIS]), false)
    }
}

#[rustfmt::skip]
impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// The mean along an axis.
    #[track_caller]
    pub fn mean<const AXIS: i32>( // Write `mean::<0>()` for one axis, or `mean_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::Mean), Some(&[AXIS]), false)
    }
}

#[rustfmt::skip]
impl<S: Shape, E: Float> Tensor<S, E> {
    /// The variance along an axis.
    #[track_caller]
    pub fn var<const AXIS: i32>( // Write `var::<0>(1)` for one axis, or `var_all(1)`.
        &self, correction: usize) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Variance(correction), Some(&[AXIS]), false)
    }

    /// The standard deviation along an axis.
    #[track_caller]
    pub fn std<const AXIS: i32>( // Write `std::<0>(1)` for one axis, or `std_all(1)`.
        &self, correction: usize) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Deviation(correction), Some(&[AXIS]), false)
    }

    /// The Euclidean norm along an axis.
    #[track_caller]
    pub fn norm<const AXIS: i32>( // Write `norm::<0>()` for one axis, or `norm_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Norm, Some(&[AXIS]), false)
    }

    /// The logarithm of the sum of exponentials along an axis.
    #[track_caller]
    pub fn logsumexp<const AXIS: i32>( // Write `logsumexp::<0>()` for one axis, or `logsumexp_all()`.
        &self) -> Tensor<Reduced<S, AXIS>, E> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::LogSumExp), Some(&[AXIS]), false)
    }
}

#[rustfmt::skip]
impl<S: Shape> Tensor<S, bool> {
    /// Whether any element is true along an axis.
    #[track_caller]
    pub fn any_axis<const AXIS: i32>( // Write `any_axis::<0>()` for one axis, or `any()`.
        &self) -> Tensor<Reduced<S, AXIS>, bool> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::Any), Some(&[AXIS]), false)
    }

    /// Whether every element is true along an axis.
    #[track_caller]
    pub fn all_axis<const AXIS: i32>( // Write `all_axis::<0>()` for one axis, or `all()`.
        &self) -> Tensor<Reduced<S, AXIS>, bool> where S: Axis<AXIS>
    {
        self.reduced(Reduction::Plain(Reducer::All), Some(&[AXIS]), false)
    }
}
