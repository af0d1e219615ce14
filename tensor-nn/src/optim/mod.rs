//! Optimizers, and what goes with them.

pub mod adamw;
pub mod clip;
mod rows;
pub mod schedule;
pub mod sgd;

use crate::{VisitorMut, leaf::Leaf, prelude::*};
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
    /// Unknown after a checkpoint is loaded.
    pub owner: Option<Owner>,
}

/// The parameter that a memory was last used for.
#[derive(Clone, Debug)]
pub struct Owner {
    leaf: Leaf,
    address: usize,
}

impl Owner {
    fn of<S, E>(parameter: &Tensor<S, E>) -> Option<Self> {
        Some(Self {
            leaf: Leaf::of(parameter)?,
            address: std::ptr::from_ref(parameter).addr(),
        })
    }

    /// A model may move, and a field may get a new leaf, as in `to` and `unfreeze`. A new leaf in a new place, while
    /// the old one lives on, belongs to a second model.
    fn is_rival_of(&self, new: &Self) -> bool {
        self.leaf != new.leaf && self.address != new.address && self.leaf.is_in_use()
    }
}

impl Memory {
    /// Moves the slots out, so that they can be written in place. Missing ones start as zeros.
    fn take<S: Shape, C: Float, const N: usize>(
        &mut self,
        shape: S,
        device: &Device,
    ) -> [Tensor<S, C>; N] {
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
    ///
    /// # Panics
    /// If it holds the moments of another model's parameter of the same name.
    #[track_caller]
    fn step(&mut self, model: &mut impl Module, gradients: &Gradients) {
        let mut step = Step {
            rule: self,
            gradients,
            contested: None,
        };
        no_grad(|| model.visit_mut("", &mut step));
        if let Some(name) = step.contested {
            panic!(
                "this optimizer holds the moments of another model's `{name}`; give each model its own optimizer, \
                 or put both in one `Module`"
            );
        }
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
    /// The name whose memory is another model's. Nothing changes once there is one.
    contested: Option<String>,
}

impl<R: Rule> VisitorMut for Step<'_, R> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, weights: &mut Tensor<S, E>) {
        match E::DTYPE {
            _ if self.contested.is_some() => {}
            DType::F64 => self.update::<S, E, f64>(name, weights),
            _ => self.update::<S, E, f32>(name, weights),
        }
    }
}

impl<R: Rule> Step<'_, R> {
    fn update<S: Shape, E: Float, C: Float>(&mut self, name: &str, weights: &mut Tensor<S, E>) {
        let owner = Owner::of(weights);
        // The second handle on the weights is dropped here, or the write would copy them.
        if let Some(gradient) =
            rows::gradient(self.gradients, weights).map(|(_, gradient)| gradient)
        {
            self.with_memory(name, owner, |rule, memory| {
                rows::update::<S, E, C>(rule, weights, &gradient, memory)
            });
        } else if let Some(gradient) = self.gradients.get(weights) {
            self.with_memory(name, owner, |rule, memory| {
                rule.update::<S, E, C>(weights, &gradient, memory)
            });
        }
    }

    fn with_memory(
        &mut self,
        name: &str,
        owner: Option<Owner>,
        update: impl FnOnce(&R, &mut Memory),
    ) {
        let moments = self
            .rule
            .state()
            .parameters
            .get(name)
            .filter(|memory| !memory.slots.is_empty());
        let old_owner = moments.and_then(|memory| memory.owner.as_ref());
        if old_owner
            .zip(owner.as_ref())
            .is_some_and(|(old, new)| old.is_rival_of(new))
        {
            self.contested = Some(name.into());
            return;
        }
        let known = self.rule.state_mut().parameters.remove_entry(name);
        let (name, mut memory) = known.unwrap_or_else(|| (name.into(), Memory::default()));
        memory.steps += 1;
        memory.owner = owner;
        update(self.rule, &mut memory);
        self.rule.state_mut().parameters.insert(name, memory);
    }
}
