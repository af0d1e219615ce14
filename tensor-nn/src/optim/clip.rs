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
        if self.seen.is_new(weights) {
            self.squares += match rows::gradient(self.gradients, weights) {
                Some((_, gradient)) => sum_of_squares(gradient.values()),
                None => self.gradients.get(weights).map_or(0.0, sum_of_squares),
            };
        }
    }
}

struct Scale<'a> {
    gradients: &'a mut Gradients,
    factor: f64,
    seen: Seen,
}

impl Visitor for Scale<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, weights: &Tensor<S, E>) {
        if !self.seen.is_new(weights) {
            return;
        }
        if let Some((table, gradient)) = rows::gradient(self.gradients, weights) {
            self.gradients.set_row_sparse(
                &table,
                &gradient.with_values(&(gradient.values() * self.factor)),
            );
        } else if let Some(gradient) = self.gradients.get(weights) {
            self.gradients.set(weights, &(gradient * self.factor));
        }
    }
}

fn sum_of_squares<S: Shape, E: Float>(gradient: Tensor<S, E>) -> f64 {
    tensor!(total[] = sum[..](square(gradient[..] as f64))).item()
}
