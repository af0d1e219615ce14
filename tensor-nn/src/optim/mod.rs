//! Optimizers, and what goes with them.

pub mod adamw;
pub mod clip;
pub mod schedule;
pub mod sgd;

use crate::{VisitorMut, prelude::*};
use std::collections::BTreeMap;

/// What an optimizer remembers.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub steps: u64,
    /// By the name of the parameter.
    pub parameters: BTreeMap<String, Memory>,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The steps in which this parameter had a gradient.
    pub steps: u64,
    /// One for each of the optimizer's slots, shaped like the parameter: `f64` for `f64`, and else `f32`.
    pub slots: Vec<AnyTensor>,
}

impl Memory {
    /// Moves the slots out, so that they can be written in place. Missing ones start as zeros.
    fn take<S: Shape, C: Float, const N: usize>(&mut self, shape: S, device: &Device) -> [Tensor<S, C>; N] {
        let mut slots = std::mem::take(&mut self.slots).into_iter();
        std::array::from_fn(|_| {
            match slots.next() {
                Some(slot) => slot
                    .try_into_tensor()
                    .expect("an optimizer serves one model, whose parameters keep their types"),
                None => Tensor::zeros_of(shape),
            }
            .to(device)
        })
    }
}

/// The part of an optimizer that is not public.
pub trait Rule {
    /// The name under which checkpoints know it, and those of its slots.
    const NAME: &'static str;
    const SLOTS: &'static [&'static str];

    fn state(&self) -> &State;
    fn state_mut(&mut self) -> &mut State;

    /// Takes one step, computing in `C`.
    fn update<S: Shape, E: Float, C: Float>(
        &self,
        weights: &mut Tensor<S, E>,
        gradient: &Tensor<S, E>,
        memory: &mut Memory,
    );
}

/// [`Sgd`](crate::Sgd) or [`AdamW`](crate::AdamW). One optimizer serves one model.
pub trait Optimizer: Rule + Sized {
    /// Changes each parameter that has a gradient, in place and in one pass over it.
    fn step(&mut self, model: &mut impl Module, gradients: &Gradients) {
        no_grad(|| model.visit_mut("", &mut Step { rule: self, gradients }));
        self.state_mut().steps += 1;
    }

    /// How many steps it has taken, also before a checkpoint.
    fn steps(&self) -> u64 {
        self.state().steps
    }
}

struct Step<'a, R> {
    rule: &'a mut R,
    gradients: &'a Gradients,
}

impl<R: Rule> VisitorMut for Step<'_, R> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, weights: &mut Tensor<S, E>) {
        let Some(gradient) = self.gradients.get(weights) else { return };
        let (name, mut memory) = self
            .rule
            .state_mut()
            .parameters
            .remove_entry(name)
            .unwrap_or_else(|| (name.into(), Memory::default()));
        memory.steps += 1;
        match E::DTYPE {
            DType::F64 => self.rule.update::<S, E, f64>(weights, &gradient, &mut memory),
            _ => self.rule.update::<S, E, f32>(weights, &gradient, &mut memory),
        }
        self.rule.state_mut().parameters.insert(name, memory);
    }
}
