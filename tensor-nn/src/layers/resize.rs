//! Resizing images.

use crate::prelude::*;

/// How [`interpolate`] finds a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// PyTorch's `nearest`: the pixel that holds the new one's top left corner.
    Nearest,
    /// A blend of the four pixels around its centre. The edges of the two images coincide.
    Bilinear,
    /// The same with `align_corners=True`: the centres of the corner pixels coincide.
    BilinearAlignCorners,
}

/// The image at another height and width, without antialiasing.
///
/// # Panics
/// If the image has no pixels.
#[track_caller]
pub fn interpolate<B: Dim, C: Dim, H: Dim, W: Dim, E: Float>(
    x: &Tensor<(B, C, impl Dim, impl Dim), E>,
    size: (H, W),
    mode: Interpolation,
) -> Tensor<(B, C, H, W), E> {
    let [_, _, down, across] = x.sizes();
    assert!(
        down > 0 && across > 0,
        "cannot resize an image of {down} by {across}"
    );
    let (height, width) = size;
    let [last_row, last_column] = [down - 1, across - 1];
    if mode == Interpolation::Nearest {
        // PyTorch finds the positions in `f32`, and exact ones would differ from those for some sizes.
        let si = down as f32 / height.size() as f32;
        let sj = across as f32 / width.size() as f32;
        return tensor! {
            row[i < height] = minimum((index(i) as f32 * si) as i64, last_row);
            column[j < width] = minimum((index(j) as f32 * sj) as i64, last_column);
            y[b, c, i, j] = x[b, c, row[i], column[j]]
        };
    }
    let (first_row, si) = centres(mode, down, height.size());
    let (first_column, sj) = centres(mode, across, width.size());
    tensor! {
        u[i < height] = maximum(index(i) as f64 * si + first_row, 0.0);
        above[i] = u[i] as i64;
        below[i] = minimum(above[i] + 1, last_row);
        lower[i] = (u[i] - floor(u[i])) as E;
        v[j < width] = maximum(index(j) as f64 * sj + first_column, 0.0);
        left[j] = v[j] as i64;
        right[j] = minimum(left[j] + 1, last_column);
        further[j] = (v[j] - floor(v[j])) as E;
        rows[b, c, i, q] = (1.0 - lower[i]) * x[b, c, above[i], q] + lower[i] * x[b, c, below[i], q];
        y[b, c, i, j] = (1.0 - further[j]) * rows[b, c, i, left[j]] + further[j] * rows[b, c, i, right[j]]
    }
}

/// Where the centre of the first new pixel lies among the old ones, and the distance to the next.
fn centres(mode: Interpolation, old: usize, new: usize) -> (f64, f64) {
    match mode {
        Interpolation::BilinearAlignCorners => (0.0, (old - 1) as f64 / (new.max(2) - 1) as f64),
        _ => {
            let distance = old as f64 / new as f64;
            (distance / 2.0 - 0.5, distance)
        }
    }
}
