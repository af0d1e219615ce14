//! Gradient clipping.

use super::rows;
use crate::{Visitor, leaf::Seen, prelude::*};

/// Scales the gradients of a model's parameters so that their joint Euclidean norm is at most `most`.
/// Returns the norm from before. If that is not finite, nothing is changed. A leaf in several fields counts once.
pub fn clip_gradients(model: &impl Module, gradients: &mut Gradients, most: f64) -> f64 {
    let mut measure = Measure {
        gradients,
        squares: 0.0,
        seen: Seen::default(),
    };
    model.visit("", &mut measure);
    let norm = measure.squares.sqrt();
    if norm.is_finite() && norm > most {
        model.visit(
            "",
            &mut Scale {
                gradients,
                factor: most / norm,
                seen: Seen::default(),
            },
        );
    }
    norm
}

struct Measure<'a> {
    gradients: &'a Gradients,
    squares: f64,
    seen: Seen,
}

impl Visitor for Measure<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, weights: &Tensor<S, E>) {
        self.squares += match E::DTYPE {
            _ if !self.seen.is_new(weights) => 0.0,
            DType::F64 => squares::<f64>(self.gradients, weights),
            _ => squares::<f32>(self.gradients, weights),
        };
    }
}

struct Scale<'a> {
    gradients: &'a mut Gradients,
    factor: f64,
    seen: Seen,
}

impl Visitor for Scale<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, weights: &Tensor<S, E>) {
        if self.seen.is_new(weights) {
            no_grad(|| self.gradients.__scale_one(weights, self.factor));
        }
    }
}

/// `C` is the type that the gradient is kept in. In `f16`, a large one would overflow before it is clipped.
fn squares<C: Float>(gradients: &Gradients, weights: &Tensor<impl Shape, impl Float>) -> f64 {
    match rows::gradient::<C>(gradients, weights) {
        Some(gradient) => sum_of_squares(gradient.values()),
        None => gradients
            .get_as::<C, _>(weights)
            .map_or(0.0, sum_of_squares),
    }
}

fn sum_of_squares<S: Shape, E: Float>(gradient: Tensor<S, E>) -> f64 {
    tensor!(total[] = sum[..](square(gradient[..] as f64))).item()
}
