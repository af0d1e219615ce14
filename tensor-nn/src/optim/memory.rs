//! What an optimizer remembers.

use crate::{leaf::Leaf, prelude::*};
use std::collections::BTreeMap;

/// In a checkpoint, these stand beside the names of a rule's slots.
pub const STEP_SLOT: &str = "step";
pub const MASTER_SLOT: &str = "master";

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
    /// None, or one for each of the optimizer's slots, shaped like the parameter: `f64` for `f64`, and else `f32`.
    pub slots: Vec<AnyTensor>,
    /// The values of a half-precision parameter before rounding, in `f32`.
    pub master: Option<AnyTensor>,
    /// Unknown after a checkpoint is loaded.
    pub owner: Option<Owner>,
}

/// The tensors of a [`Memory`] with their types, moved out of it so that they can be written in place.
pub struct Working<S, C> {
    pub slots: Vec<Tensor<S, C>>,
    /// It is there if the parameter's elements are not `C`.
    pub master: Option<Tensor<S, C>>,
}

impl Memory {
    /// Slots that are missing start as zeros, and the master copy as the weights.
    pub fn take<S: Shape, E: Float, C: Float>(
        &mut self,
        weights: &Tensor<S, E>,
        slots: usize,
    ) -> Working<S, C> {
        let device = weights.device();
        let typed = |tensor: AnyTensor| {
            let tensor: Tensor<S, C> = tensor.try_into_tensor().ok()?;
            (tensor.sizes() == weights.sizes()).then(|| tensor.to(&device))
        };
        let mut known = self.slots.drain(..slots.min(self.slots.len()));
        let slot = |_| match known.next() {
            Some(slot) => typed(slot)
                .expect("an optimizer serves one model, whose parameters keep their types"),
            None => private::zeros_on(weights.shape(), &device),
        };
        let slots = (0..slots).map(slot).collect();
        // Without moments, one optimizer may serve several models, so the old copy need not fit.
        let master = self.master.take().and_then(typed);
        let master = (E::DTYPE != C::DTYPE).then(|| master.unwrap_or_else(|| weights.cast()));
        Working { slots, master }
    }

    pub fn put_back<S, C>(&mut self, working: Working<S, C>) {
        self.slots.extend(working.slots.into_iter().map(Into::into));
        self.master = working.master.map(Into::into);
    }
}

/// The parameter that a memory was last used for.
#[derive(Clone, Debug)]
pub struct Owner {
    leaf: Leaf,
    address: usize,
}

impl Owner {
    pub fn of<S, E>(parameter: &Tensor<S, E>) -> Option<Self> {
        Some(Self {
            leaf: Leaf::of(parameter)?,
            address: std::ptr::from_ref(parameter).addr(),
        })
    }

    /// A model may move, and a field may get a new leaf, as in `to` and `unfreeze`. A new leaf in a new place, while
    /// the old one lives on, belongs to a second model.
    pub fn is_rival_of(&self, new: &Self) -> bool {
        self.leaf != new.leaf && self.address != new.address && self.leaf.is_in_use()
    }
}
