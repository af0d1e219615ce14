//! Gradient clipping.

use super::rows;
use crate::{Visitor, leaf::Seen, module::parameter_fields, prelude::*};
use private::Bundle;

/// Scales the gradients of a model's parameters so that their joint Euclidean norm is at most `most`.
/// Returns the norm from before. If that is not finite, nothing is changed. A leaf in several fields counts once.
pub fn clip_gradients(model: &impl Module, gradients: &mut Gradients, most: f64) -> f64 {
    let lists = squares(model, gradients).into_iter().map(|it| it.to_vec());
    let norm = lists.flatten().fold(0.0, |total, it| total + it).sqrt();
    if norm.is_finite() && norm > most {
        let mut scale = Scale {
            gradients,
            factor: most / norm,
            seen: Seen::default(),
            bundle: Bundle::default(),
        };
        model.visit("", &mut scale);
        scale.bundle.close();
    }
    norm
}

/// What [`clip_gradients`] would multiply by, for a model that is all on this device. It stays there.
pub fn factor(
    model: &impl Module,
    gradients: &Gradients,
    most: f64,
    device: &Device,
) -> Tensor<R0, f64> {
    let squares = squares(model, gradients).pop();
    let squares = squares.unwrap_or_else(|| private::zeros_on((Dyn(1), Const), device));
    tensor! {
        norm[] = sqrt(sum[n, both](squares[n, both]));
        factor[] = if is_finite(norm[]) && norm[] > most { most / norm[] } else { 1.0 }
    }
}

/// Each row has a gradient's sum of squares and a zero. Rows of 16 bytes let one launch list serve them all.
type Squares = Tensor<(Any, Const<2>), f64>;

/// One list for each device.
fn squares(model: &impl Module, gradients: &Gradients) -> Vec<Squares> {
    let mut measure = Measure {
        gradients,
        lists: Vec::new(),
        fields: parameter_fields(model).len(),
        visited: 0,
        seen: Seen::default(),
        bundle: Bundle::default(),
    };
    no_grad(|| model.visit("", &mut measure));
    measure.bundle.close();
    measure.lists
}

struct Measure<'a> {
    gradients: &'a Gradients,
    lists: Vec<Squares>,
    fields: usize,
    visited: usize,
    seen: Seen,
    bundle: Bundle,
}

impl Visitor for Measure<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, weights: &Tensor<S, E>) {
        self.bundle.next_task(&weights.device());
        match E::DTYPE {
            _ if !self.seen.is_new(weights) => {}
            DType::F64 => self.measure::<f64>(weights),
            _ => self.measure::<f32>(weights),
        }
        self.visited += 1;
    }
}

impl Measure<'_> {
    /// `C` is the type that the gradient is kept in. In `f16`, a large one would overflow before it is clipped.
    fn measure<C: Float>(&mut self, weights: &Tensor<impl Shape, impl Float>) {
        if let Some(gradient) = rows::gradient::<C>(self.gradients, weights) {
            self.note(gradient.values());
        } else if let Some(gradient) = self.gradients.get_as::<C, _>(weights) {
            self.note(gradient);
        }
    }

    fn note<S: Shape, C: Float>(&mut self, gradient: Tensor<S, C>) {
        let (device, at) = (gradient.device(), self.visited);
        let known = self.lists.iter().position(|it| it.device() == device);
        let position = known.unwrap_or_else(|| {
            (self.lists).push(private::zeros_on((Dyn(self.fields), Const), &device));
            self.lists.len() - 1
        });
        let list = &mut self.lists[position];
        tensor!(mut list[{ at }, 0] = sum[..](square(gradient[..] as f64)));
    }
}

struct Scale<'a> {
    gradients: &'a mut Gradients,
    factor: f64,
    seen: Seen,
    bundle: Bundle,
}

impl Visitor for Scale<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, weights: &Tensor<S, E>) {
        if self.seen.is_new(weights) {
            self.bundle.next_task(&weights.device());
            no_grad(|| self.gradients.__scale_one(weights, self.factor));
        }
    }
}
