//! Optimizers, and what goes with them.

pub mod adamw;
pub mod clip;
mod rows;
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
    ///
    /// A row-sparse gradient changes its rows only: the others keep their weights and their moments, with no
    /// decay of either.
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
        match E::DTYPE {
            DType::F64 => self.update::<S, E, f64>(name, weights),
            _ => self.update::<S, E, f32>(name, weights),
        }
    }
}

impl<R: Rule> Step<'_, R> {
    fn update<S: Shape, E: Float, C: Float>(&mut self, name: &str, weights: &mut Tensor<S, E>) {
        // The second handle on the weights is dropped here, or the write would copy them.
        if let Some(gradient) = rows::gradient(self.gradients, weights).map(|(_, gradient)| gradient) {
            self.with_memory(name, |rule, memory| rows::update::<S, E, C>(rule, weights, &gradient, memory));
        } else if let Some(gradient) = self.gradients.get(weights) {
            self.with_memory(name, |rule, memory| rule.update::<S, E, C>(weights, &gradient, memory));
        }
    }

    fn with_memory(&mut self, name: &str, update: impl FnOnce(&R, &mut Memory)) {
        let known = self.rule.state_mut().parameters.remove_entry(name);
        let (name, mut memory) = known.unwrap_or_else(|| (name.into(), Memory::default()));
        memory.steps += 1;
        update(self.rule, &mut memory);
        self.rule.state_mut().parameters.insert(name, memory);
    }
}
