//! From a photograph to the pixels that a classifier was trained on.

use anyhow::{Result, ensure};
use indicial::prelude::*;

type Any = Dyn<'_'>;

/// As timm describes it.
#[derive(serde::Deserialize)]
pub struct Preparation {
    /// Channels, height and width.
    input_size: [usize; 3],
    /// The share of the shorter side that is kept.
    crop_pct: f64,
    mean: [f32; 3],
    std: [f32; 3],
}

impl Preparation {
    /// Scales the picture by bicubic interpolation, keeps its middle, and standardises each channel.
    pub fn apply(
        &self,
        picture: &Tensor<(Any, Any, Const<3>), u8>,
    ) -> Result<Tensor<(Const<3>, Any, Any)>> {
        let ([height, width, _], [_, side, other]) = (picture.sizes(), self.input_size);
        let is_sound =
            side == other && (1..=4096).contains(&side) && (0.1..=1.0).contains(&self.crop_pct);
        ensure!(
            is_sound,
            "cannot crop {} of a picture to {side} by {other} pixels",
            self.crop_pct
        );
        ensure!(!picture.is_empty(), "the picture has no pixels");
        let shorter = (side as f64 / self.crop_pct) as usize;
        let [rows, columns] = [height, width].map(|len| {
            resampling(len, len * shorter / height.min(width), side).to(&picture.device())
        });
        let [mean, std] =
            [self.mean, self.std].map(|values| Tensor::from(values).to(&picture.device()));
        Ok(tensor! {
            scaled[c, i, j] = rows[i, y] * picture[y, x, c] as f32 * columns[j, x];
            pixels[c, i, j] = (clamp(scaled[c, i, j], 0.0, 255.0) / 255.0 - mean[c]) / std[c]
        })
    }
}

/// The weight of each of `len` pixels in each of the middle `kept` of `scaled` ones. Shrinking widens the
/// filter, as in Pillow, so that fine patterns do not alias.
fn resampling(len: usize, scaled: usize, kept: usize) -> Tensor<(Any, Any)> {
    let (step, first) = (
        len as f64 / scaled as f64,
        ((scaled - kept) as f64 / 2.0).round_ties_even(),
    );
    let reach = step.max(1.0);
    tensor! {
        d[new < kept, old < len] = abs(index(old) as f64 + 0.5 - (index(new) as f64 + first + 0.5) * step) / reach;
        near[n, o] = (1.5 * d[n, o] - 2.5) * square(d[n, o]) + 1.0;
        far[n, o] = ((2.5 - 0.5 * d[n, o]) * d[n, o] - 4.0) * d[n, o] + 2.0;
        cubic[n, o] = if d[n, o] < 1.0 { near[n, o] } else if d[n, o] < 2.0 { far[n, o] } else { 0.0 };
        weights[n, o] = (cubic[n, o] / sum[p](cubic[n, p])) as f32
    }
}
