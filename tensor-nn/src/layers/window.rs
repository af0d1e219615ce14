//! The geometry that convolutions and pooling share.

use crate::prelude::*;

/// A window that slides over `N` axes: `Window::new([3, 3]).padding([1, 1])`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window<const N: usize> {
    pub(crate) size: [usize; N],
    pub(crate) stride: [usize; N],
    pub(crate) padding: [usize; N],
    pub(crate) dilation: [usize; N],
}

#[track_caller]
fn positive<const N: usize>(what: &str, values: [usize; N]) -> [usize; N] {
    assert!(
        !values.contains(&0),
        "a window's {what} must be positive, not {values:?}"
    );
    values
}

/// The size of an axis of a result, as the dim that the caller named.
#[track_caller]
pub(super) fn named_dim<D: Dim>(cause: &str, before: usize, after: usize) -> D {
    match D::from_size(after) {
        Some(dim) => dim,
        None => panic!(
            "{cause} turns an axis of {before} into {after}, not {}",
            D::SIZE.unwrap_or(0)
        ),
    }
}

impl<const N: usize> Window<N> {
    /// A window of this size that moves one position at a time, with no padding.
    ///
    /// # Panics
    /// If a size is zero.
    #[track_caller]
    pub fn new(size: [usize; N]) -> Self {
        Self {
            size: positive("size", size),
            stride: [1; N],
            padding: [0; N],
            dilation: [1; N],
        }
    }

    /// Windows that do not overlap, as is usual in pooling.
    ///
    /// # Panics
    /// If a size is zero.
    #[track_caller]
    pub fn tiled(size: [usize; N]) -> Self {
        Self::new(size).stride(size)
    }

    /// How far it moves each time.
    ///
    /// # Panics
    /// If that is zero.
    #[track_caller]
    #[must_use]
    pub fn stride(self, stride: [usize; N]) -> Self {
        Self {
            stride: positive("stride", stride),
            ..self
        }
    }

    /// How many positions are added at each end of an axis.
    #[must_use]
    pub fn padding(self, padding: [usize; N]) -> Self {
        Self { padding, ..self }
    }

    /// The distance between the positions in it.
    ///
    /// # Panics
    /// If that is zero.
    #[track_caller]
    #[must_use]
    pub fn dilation(self, dilation: [usize; N]) -> Self {
        Self {
            dilation: positive("dilation", dilation),
            ..self
        }
    }

    /// The number of windows along one of the axes, as the dim that the caller named.
    #[track_caller]
    pub(crate) fn count<D: Dim>(&self, axis: usize, size: usize) -> D {
        let (padded, reach) = (
            size + 2 * self.padding[axis],
            (self.size[axis] - 1) * self.dilation[axis] + 1,
        );
        assert!(
            reach <= padded,
            "a window that spans {reach} does not fit an axis of {size} with padding {}",
            self.padding[axis]
        );
        let count = (padded - reach) / self.stride[axis] + 1;
        match D::from_size(count) {
            Some(dim) => dim,
            None => panic!(
                "an axis of {size} holds {count} windows, not {}",
                D::SIZE.unwrap_or(0)
            ),
        }
    }

    #[track_caller]
    pub(crate) fn require_same_size(&self, sizes: [usize; N]) {
        let counts: [usize; N] = std::array::from_fn(|axis| self.count::<Any>(axis, sizes[axis]).0);
        assert!(
            counts == sizes,
            "this convolution turns {sizes:?} into {counts:?}; name the result with `forward_as`"
        );
    }
}

impl Window<1> {
    /// The same window over a row of an image.
    pub(crate) fn lifted(self) -> Window<2> {
        let Self {
            size: [size],
            stride: [stride],
            padding: [padding],
            dilation: [dilation],
        } = self;
        Window {
            size: [1, size],
            stride: [1, stride],
            padding: [0, padding],
            dilation: [1, dilation],
        }
    }
}
