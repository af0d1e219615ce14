//! Reductions, and functions along an axis.

use super::{Tensor, axis};
use crate::{
    Arithmetic, Element, Float, Inexact, Numeric,
    error::or_panic,
    ops::reduce::{Mask, Reduction, Transform, reduce, transform},
};
use indicial_ir::{Along, Reducer};
use indicial_shapes::{AllAxes, Axes, Axis, Kept, R0, Shape, axes::AxisList};

/// The mask of some axes, or of all for `None`.
fn mask<S: Shape>(axes: Option<&[i32]>) -> Mask {
    let all = ((1u16 << S::RANK) - 1) as Mask;
    axes.map_or(all, |axes| {
        axes.iter()
            .fold(0, |mask, &number| mask | 1 << axis(number, S::RANK))
            & all
    })
}

impl<S: Shape, E: Element> Tensor<S, E> {
    #[track_caller]
    pub(super) fn reduced<T: Shape, O: Element>(
        &self,
        reduction: Reduction,
        axes: Option<&[i32]>,
        keeps_axes: bool,
    ) -> Tensor<T, O> {
        Tensor::from_raw(or_panic(reduce(
            reduction,
            &self.raw,
            mask::<S>(axes),
            keeps_axes,
        )))
    }

    #[track_caller]
    fn transformed(&self, kind: Transform, axis: i32, eps: f64) -> Self {
        Self::from_raw(or_panic(transform(
            kind,
            &self.raw,
            mask::<S>(Some(&[axis])),
            eps,
        )))
    }
}

/// The five forms of each reduction: over an axis, a list of them or all, and the first two with `One`s left behind.
/// For a `Tensor`, the first is in `reduce_axis.rs`.
macro_rules! reductions {
    ($(#[$heading:meta])* impl[$($generics:tt)*] $E:ty; $(
        $what:literal $(panics $panics:literal)? [$($names:ident)*] $arguments:tt -> $Out:ty = $reduction:expr;
    )*) => {
        $(#[$heading])*
        impl<$($generics)*> Tensor<S, $E> {$(
            reductions!(@forms ($what, concat!($("\n# Panics\n", $panics)?)) [$($names)*] $arguments $Out, $reduction);
        )*}
    };
    (@forms ($what:literal, $panics:expr) [$one:ident $one_kept:ident $some:ident $some_kept:ident $($all:ident)?] ($($name:ident: $Type:ty)?) $Out:ty, $reduction:expr) => {
        #[doc = concat!($what, " along axis `I`, which stays as a unit.\n", $panics)]
        #[track_caller]
        pub fn $one_kept<const I: i32>(&self $(, $name: $Type)?) -> Tensor<Kept<S, I>, $Out> where S: Axis<I> {
            self.reduced($reduction, Some(&[I]), true)
        }

        #[doc = concat!($what, " over the axes `A`, such as `(Ax<0>, Ax<2>)`.\n", $panics)]
        #[track_caller]
        pub fn $some<A: AxisList>(&self $(, $name: $Type)?) -> Tensor<<S as Axes<A>>::Reduced, $Out> where S: Axes<A> {
            self.reduced($reduction, A::AXES, false)
        }

        #[doc = concat!($what, " over the axes `A`, which stay as units. `A` may be [`AllAxes`].\n", $panics)]
        #[track_caller]
        pub fn $some_kept<A: AxisList>(&self $(, $name: $Type)?) -> Tensor<<S as Axes<A>>::Kept, $Out> where S: Axes<A> {
            self.reduced($reduction, A::AXES, true)
        }

        reductions!(@all ($what, $panics) [$($all)?] ($($name: $Type)?) $Out, $reduction);
    };
    (@all $docs:tt [] $($rest:tt)*) => {};
    (@all ($what:literal, $panics:expr) [$all:ident] ($($name:ident: $Type:ty)?) $Out:ty, $reduction:expr) => {
        #[doc = concat!($what, " over all elements, in row-major order.\n", $panics)]
        #[track_caller]
        pub fn $all(&self $(, $name: $Type)?) -> Tensor<R0, $Out> {
            self.reduced($reduction, AllAxes::AXES, false)
        }
    };
}

/// Hands a macro the reductions of each class of element types.
macro_rules! reduction_tables {
    ($then:ident) => {
        $then! {
            /// # Sums and products
            ///
            /// The result has the same element type, so integers wrap.
            impl[S: Shape, E: Arithmetic] E;
            "The sum" [sum sum_keepdim sum_axes sum_axes_keepdim sum_all] () -> E = Reduction::Plain(Reducer::Sum);
            "The product" [prod prod_keepdim prod_axes prod_axes_keepdim prod_all] () -> E = Reduction::Plain(Reducer::Prod);
        }
        $then! {
            /// # Means
            impl[S: Shape, E: Inexact] E;
            "The mean" [mean mean_keepdim mean_axes mean_axes_keepdim mean_all] () -> E = Reduction::Plain(Reducer::Mean);
        }
        $then! {
            /// # Extremes
            ///
            /// NaN propagates. `argmax` and `argmin` give the
            /// first NaN or else the first tie, and count in row-major order over several axes.
            impl[S: Shape, E: Numeric] E;
            "The greatest element" panics "If there is none."
                [max max_keepdim max_axes max_axes_keepdim max_all] () -> E = Reduction::Plain(Reducer::Max);
            "The least element" panics "If there is none."
                [min min_keepdim min_axes min_axes_keepdim min_all] () -> E = Reduction::Plain(Reducer::Min);
            "The position of the greatest element" panics "If there is none."
                [argmax argmax_keepdim argmax_axes argmax_axes_keepdim argmax_all] () -> i64 = Reduction::Plain(Reducer::ArgMax);
            "The position of the least element" panics "If there is none."
                [argmin argmin_keepdim argmin_axes argmin_axes_keepdim argmin_all] () -> i64 = Reduction::Plain(Reducer::ArgMin);
        }
        $then! {
            /// # Reductions and normalisations of floats
            ///
            /// `var` and `std` divide by the count less `correction`: 0 is NumPy's default, and 1 PyTorch's.
            impl[S: Shape, E: Float] E;
            "The variance" [var var_keepdim var_axes var_axes_keepdim var_all] (correction: usize) -> E = Reduction::Variance(correction);
            "The standard deviation"
                [std std_keepdim std_axes std_axes_keepdim std_all] (correction: usize) -> E = Reduction::Deviation(correction);
            "The Euclidean norm" [norm norm_keepdim norm_axes norm_axes_keepdim norm_all] () -> E = Reduction::Norm;
            "The logarithm of the sum of exponentials"
                [logsumexp logsumexp_keepdim logsumexp_axes logsumexp_axes_keepdim logsumexp_all] () -> E = Reduction::Plain(Reducer::LogSumExp);
        }
        $then! {
            /// # Reductions of `bool`
            impl[S: Shape] bool;
            "Whether any element is true" [any_axis any_keepdim any_axes any_axes_keepdim] () -> bool = Reduction::Plain(Reducer::Any);
            "Whether every element is true" [all_axis all_keepdim all_axes all_axes_keepdim] () -> bool = Reduction::Plain(Reducer::All);
        }
    };
}

pub(crate) use reduction_tables;
reduction_tables!(reductions);

impl<S: Shape, E: Arithmetic> Tensor<S, E> {
    /// The running sum along axis `I`.
    #[track_caller]
    #[must_use]
    pub fn cumsum<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::Along(Along::CumSum), I, 0.0)
    }

    /// The running product along axis `I`.
    #[track_caller]
    #[must_use]
    pub fn cumprod<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::Along(Along::CumProd), I, 0.0)
    }
}

impl<S: Shape, E: Numeric> Tensor<S, E> {
    /// The greatest element so far along axis `I`. From a NaN on, that is NaN.
    #[track_caller]
    #[must_use]
    pub fn cummax<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::Along(Along::CumMax), I, 0.0)
    }

    /// The least element so far along axis `I`. From a NaN on, that is NaN.
    #[track_caller]
    #[must_use]
    pub fn cummin<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::Along(Along::CumMin), I, 0.0)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    // These are written out because a macro would add ten lines to the error for a wrong axis.

    /// The exponentials, scaled to add up to 1 along axis `I`.
    #[track_caller]
    #[must_use]
    pub fn softmax<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::Along(Along::Softmax), I, 0.0)
    }

    /// The logarithm of [`softmax`](Self::softmax), without its underflow.
    #[track_caller]
    #[must_use]
    pub fn log_softmax<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::Along(Along::LogSoftmax), I, 0.0)
    }

    /// `x - mean` along axis `I`.
    #[track_caller]
    #[must_use]
    pub fn mean_norm<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::MeanNorm, I, 0.0)
    }

    /// `x / sqrt(var + eps)` along axis `I`, with the uncorrected variance.
    #[track_caller]
    #[must_use]
    pub fn std_norm<const I: i32>(&self, eps: f64) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::StdNorm, I, eps)
    }

    /// `x / sqrt(mean(x * x) + eps)` along axis `I`.
    #[track_caller]
    #[must_use]
    pub fn rms_norm<const I: i32>(&self, eps: f64) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::RmsNorm, I, eps)
    }

    /// `(x - mean) / sqrt(var + eps)` along axis `I`, with the uncorrected variance.
    #[track_caller]
    #[must_use]
    pub fn layer_norm<const I: i32>(&self, eps: f64) -> Self
    where
        S: Axis<I>,
    {
        self.transformed(Transform::LayerNorm, I, eps)
    }
}

impl<S: Shape> Tensor<S, bool> {
    /// Whether any element is true.
    pub fn any(&self) -> bool {
        self.reduced::<R0, bool>(Reduction::Plain(Reducer::Any), None, false)
            .item()
    }

    /// Whether every element is true. That holds for an empty tensor.
    pub fn all(&self) -> bool {
        self.reduced::<R0, bool>(Reduction::Plain(Reducer::All), None, false)
            .item()
    }
}
