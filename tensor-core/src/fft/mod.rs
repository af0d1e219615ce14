//! Fourier transforms, on the CPU.

mod lines;
mod transforms;

use crate::{Complex, ComplexPart, Field, Float, Tensor, error::or_panic, tensor::axis};
use indicial_ir::Scalar;
use indicial_shapes::{axes::AxisList, *};

/// The spectrum of a `Tensor<S, E>`.
type Spectrum<S, E> = Tensor<S, Complex<<E as crate::element::HasRealPart>::RealPart>>;

/// # Fourier transforms
///
/// They need the feature `fft`, take any length, and have gradients. As in NumPy, the forward transform is not scaled, and
/// the inverse divides by the number of points.
///
/// # Panics
/// Each panics if the tensor is on a GPU, or an axis of the transform is empty.
impl<S: Shape, E: Field> Tensor<S, E> {
    #[track_caller]
    fn fourier(&self, numbers: Option<&[i32]>, is_inverse: bool) -> Spectrum<S, E> {
        let is_chosen = |&position: &usize| {
            numbers.is_none_or(|numbers| {
                numbers
                    .iter()
                    .any(|&number| axis(number, S::RANK) == position)
            })
        };
        let axes: Vec<_> = (0..S::RANK).filter(is_chosen).collect();
        Tensor::from_raw(or_panic(transforms::transform(
            self.raw(),
            &axes,
            is_inverse,
        )))
    }

    /// The transform along axis `I`.
    #[track_caller]
    pub fn fft<const I: i32>(&self) -> Spectrum<S, E>
    where
        S: Axis<I>,
    {
        self.fourier(Some(&[I]), false)
    }

    /// The inverse of [`fft`](Self::fft).
    #[track_caller]
    pub fn ifft<const I: i32>(&self) -> Spectrum<S, E>
    where
        S: Axis<I>,
    {
        self.fourier(Some(&[I]), true)
    }

    /// The transform along the last two axes.
    #[track_caller]
    pub fn fft2(&self) -> Spectrum<S, E>
    where
        S: Last2,
    {
        self.fourier(Some(&[-2, -1]), false)
    }

    /// The inverse of [`fft2`](Self::fft2).
    #[track_caller]
    pub fn ifft2(&self) -> Spectrum<S, E>
    where
        S: Last2,
    {
        self.fourier(Some(&[-2, -1]), true)
    }

    /// The transform along the axes `A`, such as `(Ax<0>, Ax<2>)` or [`AllAxes`].
    #[doc(alias = "fftn")]
    #[track_caller]
    pub fn fft_axes<A: AxisList>(&self) -> Spectrum<S, E>
    where
        S: Axes<A>,
    {
        self.fourier(A::AXES, false)
    }

    /// The inverse of [`fft_axes`](Self::fft_axes).
    #[doc(alias = "ifftn")]
    #[track_caller]
    pub fn ifft_axes<A: AxisList>(&self) -> Spectrum<S, E>
    where
        S: Axes<A>,
    {
        self.fourier(A::AXES, true)
    }
}

impl<S: Last, T: ComplexPart> Tensor<S, T> {
    /// The first `n / 2 + 1` positions of the transform of a real signal along axis `I`. The others mirror them.
    ///
    /// # Panics
    /// As [`fft`](Self::fft) does.
    #[track_caller]
    pub fn rfft<const I: i32>(&self) -> Tensor<WithAxis<S, I, Dyn<'_'>>, Complex<T>>
    where
        S: Axis<I>,
    {
        Tensor::from_raw(or_panic(transforms::real_forward(
            self.raw(),
            axis(I, S::RANK),
        )))
    }

    /// [`rfft`](Self::rfft) along the last axis, and then [`fft`](Self::fft) along the one before.
    ///
    /// # Panics
    /// As those do.
    #[track_caller]
    pub fn rfft2(&self) -> Tensor<WithLast<S, Dyn<'_'>>, Complex<T>>
    where
        S: Last2,
    {
        let half = or_panic(transforms::real_forward(self.raw(), S::RANK - 1));
        Tensor::from_raw(or_panic(transforms::transform(
            &half,
            &[S::RANK - 2],
            false,
        )))
    }
}

impl<S: Last, T: ComplexPart> Tensor<S, Complex<T>> {
    /// The real signal of length `len` whose [`rfft`](Tensor::rfft) this is. As in NumPy, axis `I` is first cut to
    /// `len / 2 + 1` positions, or padded with zeros.
    ///
    /// # Panics
    /// If the tensor is on a GPU, or the length is zero.
    #[track_caller]
    pub fn irfft<const I: i32, D: Dim>(&self, len: D) -> Tensor<WithAxis<S, I, D>, T>
    where
        S: Axis<I>,
    {
        Tensor::from_raw(or_panic(transforms::real_inverse(
            self.raw(),
            axis(I, S::RANK),
            len.size(),
        )))
    }

    /// The inverse of [`rfft2`](Tensor::rfft2), with `len` positions on the last axis.
    ///
    /// # Panics
    /// As [`ifft`](Self::ifft) and [`irfft`](Self::irfft) do.
    #[track_caller]
    pub fn irfft2<D: Dim>(&self, len: D) -> Tensor<WithLast<S, D>, T>
    where
        S: Last2,
    {
        let half = or_panic(transforms::transform(self.raw(), &[S::RANK - 2], true));
        Tensor::from_raw(or_panic(transforms::real_inverse(
            &half,
            S::RANK - 1,
            len.size(),
        )))
    }
}

impl<N: Dim, E: Float> Tensor<(N,), E> {
    /// The frequency of each position of a transform of `count` samples that lie `spacing` apart: zero, the positive ones,
    /// and then the negative ones. [`roll`](Self::roll) by `count / 2` puts them in order.
    #[track_caller]
    pub fn fftfreq(count: N, spacing: f64) -> Self {
        let len = count.size();
        Self::from_fn_of((count,), |[n]| {
            let cycles = if n < len.div_ceil(2) {
                n as f64
            } else {
                -((len - n) as f64)
            };
            E::from_scalar(Scalar::Float(cycles / (len as f64 * spacing)))
        })
    }
}
