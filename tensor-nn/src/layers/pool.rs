//! Pooling over the last one or two axes. With a window, the caller names the new sizes through the type of the result.

use crate::{Window, prelude::*};

/// The greatest element of each window. Padding never wins, and ties share the gradient.
///
/// # Panics
/// If `H` or `W` is a `Const` of another size, or the window does not fit.
#[track_caller]
pub fn max_pool2d<B: Dim, C: Dim, H: Dim, W: Dim, E: Float>(
    x: &Tensor<(B, C, impl Dim, impl Dim), E>,
    window: Window<2>,
) -> Tensor<(B, C, H, W), E> {
    let (height, width): (H, W) = (window.count(0, x.sizes()[2]), window.count(1, x.sizes()[3]));
    let Window {
        size: [rows, columns],
        stride: [si, sj],
        padding: [pi, pj],
        dilation: [di, dj],
    } = window;
    // Testing each element once for the edge is quicker than testing it in every window.
    let (down, across) = (x.sizes()[2] + 2 * pi, x.sizes()[3] + 2 * pj);
    let edged = match (pi, pj) {
        (0, 0) => x.reshape_to((x.shape().0, x.shape().1, Dyn(down), Dyn(across))),
        _ => {
            tensor!(edged[b, c, i < down, j < across] = pad(x[b, c, i - {pi}, j - {pj}], f32::NEG_INFINITY))
        }
    };
    tensor! {
        y[b, c, i < height, j < width] = max[p < rows, q < columns](edged[b, c, {si} * i + {di} * p, {sj} * j + {dj} * q])
    }
}

/// The mean of each window. Padding counts as zeros.
///
/// # Panics
/// If `H` or `W` is a `Const` of another size, or the window does not fit.
#[track_caller]
pub fn avg_pool2d<B: Dim, C: Dim, H: Dim, W: Dim, E: Float>(
    x: &Tensor<(B, C, impl Dim, impl Dim), E>,
    window: Window<2>,
) -> Tensor<(B, C, H, W), E> {
    let (height, width): (H, W) = (window.count(0, x.sizes()[2]), window.count(1, x.sizes()[3]));
    let Window {
        size: [rows, columns],
        stride: [si, sj],
        padding: [pi, pj],
        dilation: [di, dj],
    } = window;
    tensor! {
        y[b, c, i < height, j < width] = mean[p < rows, q < columns](
            pad(x[b, c, {si} * i + {di} * p - {pi}, {sj} * j + {dj} * q - {pj}], 0.0)
        )
    }
}

/// The means of `size` windows that cover the image, whatever its own size. They overlap where it does not divide.
///
/// # Panics
/// If the image has no pixels.
#[track_caller]
pub fn adaptive_avg_pool2d<B: Dim, C: Dim, H: Dim, W: Dim, E: Float>(
    x: &Tensor<(B, C, impl Dim, impl Dim), E>,
    size: (H, W),
) -> Tensor<(B, C, H, W), E> {
    let [_, _, down, across] = x.sizes();
    assert!(
        down > 0 && across > 0,
        "cannot pool an image of {down} by {across}"
    );
    let (height, width) = size;
    let [high, wide] = size.sizes();
    if down.is_multiple_of(high) && across.is_multiple_of(wide) {
        return avg_pool2d(x, Window::tiled([down / high, across / wide]));
    }
    // Rounding both ends outwards adds at most one position to a window.
    let rows = down.div_ceil(high.max(1)) + 1;
    let columns = across.div_ceil(wide.max(1)) + 1;
    tensor! {
        top[i < height] = index(i) * down / high;
        tall[i] = ((index(i) + 1) * down + high - 1) / high - top[i];
        left[j < width] = index(j) * across / wide;
        broad[j] = ((index(j) + 1) * across + wide - 1) / wide - left[j];
        total[b, c, i, j] = sum[p < rows, q < columns](
            if p < tall[i] && q < broad[j] { x[b, c, top[i] + p, left[j] + q] } else { 0.0 }
        );
        y[b, c, i, j] = (total[b, c, i, j] as f64 / (tall[i] * broad[j]) as f64) as E
    }
}

/// [`adaptive_avg_pool2d`] for sequences.
///
/// # Panics
/// As that does.
#[track_caller]
pub fn adaptive_avg_pool1d<B: Dim, C: Dim, L: Dim, E: Float>(
    x: &Tensor<(B, C, impl Dim), E>,
    length: L,
) -> Tensor<(B, C, L), E> {
    adaptive_avg_pool2d(&x.unsqueeze::<2>(), (One, length)).squeeze::<2>()
}

/// [`max_pool2d`] for sequences.
///
/// # Panics
/// As that does.
#[track_caller]
pub fn max_pool1d<B: Dim, C: Dim, L: Dim, E: Float>(
    x: &Tensor<(B, C, impl Dim), E>,
    window: Window<1>,
) -> Tensor<(B, C, L), E> {
    max_pool2d::<B, C, One, L, E>(&x.unsqueeze::<2>(), window.lifted()).squeeze::<2>()
}

/// [`avg_pool2d`] for sequences.
///
/// # Panics
/// As that does.
#[track_caller]
pub fn avg_pool1d<B: Dim, C: Dim, L: Dim, E: Float>(
    x: &Tensor<(B, C, impl Dim), E>,
    window: Window<1>,
) -> Tensor<(B, C, L), E> {
    avg_pool2d::<B, C, One, L, E>(&x.unsqueeze::<2>(), window.lifted()).squeeze::<2>()
}
