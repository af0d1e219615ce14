//! Padding with an image's own pixels. The caller names the new sizes through the type of the result.

use super::window::named_dim;
use crate::prelude::*;

/// The new height and width. Each side must be at most its axis, less `spare`.
#[track_caller]
fn padded<H: Dim, W: Dim>(
    kind: &str,
    spare: usize,
    sizes: [usize; 4],
    sides: [usize; 4],
) -> (H, W) {
    let [_, _, down, across] = sizes;
    let [left, right, top, bottom] = sides;
    for (side, size) in [(left.max(right), across), (top.max(bottom), down)] {
        let most = size.saturating_sub(spare);
        assert!(
            side <= most,
            "{kind} can add at most {most} to each end of an axis of {size}, not {side}"
        );
    }
    (
        named_dim(kind, down, top + down + bottom),
        named_dim(kind, across, left + across + right),
    )
}

/// Mirrors the image at its edges, which are not repeated. The sides are in PyTorch's order: left, right, top, bottom.
///
/// # Panics
/// If a side is as long as its axis, or `H` or `W` is a `Const` of another size.
#[track_caller]
pub fn reflection_pad2d<B: Dim, C: Dim, H: Dim, W: Dim, E: Element>(
    x: &Tensor<(B, C, impl Dim, impl Dim), E>,
    sides: [usize; 4],
) -> Tensor<(B, C, H, W), E> {
    let (height, width): (H, W) = padded("reflecting padding", 1, x.sizes(), sides);
    let [_, _, last_row, last_column] = x.sizes().map(|size| size.saturating_sub(1));
    let [left, _, top, _] = sides;
    tensor! {
        row[i < height] = last_row - abs(last_row - abs(index(i) - top));
        column[j < width] = last_column - abs(last_column - abs(index(j) - left));
        y[b, c, i, j] = x[b, c, row[i], column[j]]
    }
}

/// Wraps the image around. The sides are in PyTorch's order: left, right, top, bottom.
///
/// # Panics
/// If a side is longer than its axis, or `H` or `W` is a `Const` of another size.
#[track_caller]
pub fn circular_pad2d<B: Dim, C: Dim, H: Dim, W: Dim, E: Element>(
    x: &Tensor<(B, C, impl Dim, impl Dim), E>,
    sides: [usize; 4],
) -> Tensor<(B, C, H, W), E> {
    let (height, width): (H, W) = padded("circular padding", 0, x.sizes(), sides);
    let [_, _, down, across] = x.sizes().map(|size| size.max(1));
    let [left, _, top, _] = sides;
    tensor!(y[b, c, i < height, j < width] = x[b, c, (i - {top}) % {down}, (j - {left}) % {across}])
}

/// [`reflection_pad2d`] for sequences.
///
/// # Panics
/// As that does.
#[track_caller]
pub fn reflection_pad1d<B: Dim, C: Dim, L: Dim, E: Element>(
    x: &Tensor<(B, C, impl Dim), E>,
    [before, after]: [usize; 2],
) -> Tensor<(B, C, L), E> {
    reflection_pad2d::<B, C, One, L, E>(&x.unsqueeze::<2>(), [before, after, 0, 0]).squeeze::<2>()
}

/// [`circular_pad2d`] for sequences.
///
/// # Panics
/// As that does.
#[track_caller]
pub fn circular_pad1d<B: Dim, C: Dim, L: Dim, E: Element>(
    x: &Tensor<(B, C, impl Dim), E>,
    [before, after]: [usize; 2],
) -> Tensor<(B, C, L), E> {
    circular_pad2d::<B, C, One, L, E>(&x.unsqueeze::<2>(), [before, after, 0, 0]).squeeze::<2>()
}
