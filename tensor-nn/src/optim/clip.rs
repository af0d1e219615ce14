//! Gradient clipping.

use super::rows;
use crate::{Visitor, prelude::*};

/// Scales the gradients of a model's parameters so that their joint Euclidean norm is at most `most`.
/// Returns the norm from before. If that is not finite, nothing is changed.
pub fn clip_gradients(model: &impl Module, gradients: &mut Gradients, most: f64) -> f64 {
    struct Measure<'a>(&'a Gradients, f64);

    impl Visitor for Measure<'_> {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, weights: &Tensor<S, E>) {
            self.1 += match rows::gradient(self.0, weights) {
                Some((_, gradient)) => sum_of_squares(gradient.values()),
                None => self.0.get(weights).map_or(0.0, sum_of_squares),
            };
        }
    }

    struct Scale<'a>(&'a mut Gradients, f64);

    impl Visitor for Scale<'_> {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, weights: &Tensor<S, E>) {
            if let Some((table, gradient)) = rows::gradient(self.0, weights) {
                self.0.set_row_sparse(&table, &gradient.with_values(&(gradient.values() * self.1)));
            } else if let Some(gradient) = self.0.get(weights) {
                self.0.set(weights, &(gradient * self.1));
            }
        }
    }

    let mut measure = Measure(gradients, 0.0);
    model.visit("", &mut measure);
    let norm = measure.1.sqrt();
    if norm.is_finite() && norm > most {
        model.visit("", &mut Scale(gradients, most / norm));
    }
    norm
}

fn sum_of_squares<S: Shape, E: Float>(gradient: Tensor<S, E>) -> f64 {
    tensor!(total[] = sum[..](square(gradient[..] as f64))).item()
}
