//! Optimizers whose rule the caller writes.

use super::{
    Optimizer, Rule, Step, accessors,
    group::ParameterGroup,
    memory::{MASTER_SLOT, STEP_SLOT, State},
};
use crate::prelude::*;

/// How a step changes one parameter. [`CustomOptimizer`] adds the rest: groups, master copies, devices and
/// checkpoints.
pub trait UpdateRule {
    /// The name under which checkpoints know the rule.
    const NAME: &'static str;

    /// The names of the tensors that it keeps for each parameter. They have its shape, and start as zeros.
    const SLOTS: &'static [&'static str];

    /// Whether each weight's update depends on that position alone. If so, a row-sparse gradient updates just its
    /// rows. If not, it is made dense.
    const IS_ELEMENTWISE: bool = false;

    /// Changes the weights and the slots, which are in the order of [`SLOTS`](Self::SLOTS). Nothing is tracked
    /// meanwhile. `E` is `f32` or `f64`: for a half-precision parameter, the weights are its master copy.
    fn update<S: Shape, E: Float>(
        &self,
        weights: &mut Tensor<S, E>,
        gradient: &Tensor<S, E>,
        slots: &mut [Tensor<S, E>],
        step: Step,
    );
}

/// The [`Optimizer`] for an [`UpdateRule`]. The fields may change between steps.
#[derive(Clone, Debug)]
pub struct CustomOptimizer<R> {
    /// The rule, with any settings of its own.
    pub rule: R,
    /// The learning rate.
    pub rate: f64,
    /// The weight decay, which it is up to the rule to apply; 0 at first.
    pub weight_decay: f64,
    /// Parameters with a rate or a decay of their own.
    pub groups: Vec<ParameterGroup>,
    state: State,
}

impl<R: UpdateRule> CustomOptimizer<R> {
    /// The optimizer with this rule and learning rate.
    ///
    /// # Panics
    /// If two slots have one name, or one is named `step` or `master`, which checkpoints use.
    #[track_caller]
    pub fn new(rule: R, rate: f64) -> Self {
        for (position, slot) in R::SLOTS.iter().enumerate() {
            let is_taken =
                [STEP_SLOT, MASTER_SLOT].contains(slot) || R::SLOTS[..position].contains(slot);
            assert!(
                !is_taken,
                "{} cannot name a slot `{slot}`: the names must differ from each other, from `{STEP_SLOT}` and \
                 from `{MASTER_SLOT}`",
                R::NAME
            );
        }
        Self {
            rule,
            rate,
            weight_decay: 0.0,
            groups: Vec::new(),
            state: State::default(),
        }
    }
}

impl<R: UpdateRule> Optimizer for CustomOptimizer<R> {}

impl<R: UpdateRule> Rule for CustomOptimizer<R> {
    const NAME: &'static str = R::NAME;
    const SLOTS: &'static [&'static str] = R::SLOTS;
    const IS_ELEMENTWISE: bool = R::IS_ELEMENTWISE;
    const IS_BUILT_IN: bool = false;

    accessors!();

    fn update<S: Shape, C: Float>(
        &self,
        weights: &mut Tensor<S, C>,
        gradient: &Tensor<S, C>,
        slots: &mut [Tensor<S, C>],
        step: Step,
    ) {
        // A rule may assign a new tensor, which must become the leaf again. A clone to remember that by would make
        // a write in place copy the weights.
        let leaf = weights.__with_values(hollow(weights.shape()));
        self.rule.update(weights, gradient, slots, step);
        for tensor in slots.iter().chain([&*weights]) {
            assert!(
                tensor.sizes() == leaf.sizes(),
                "{} turned the weights or a slot of shape {:?} into {:?}",
                R::NAME,
                leaf.sizes(),
                tensor.sizes()
            );
        }
        *weights = leaf.__with_values(weights.clone());
    }
}

/// Zeros that take the memory of one element.
fn hollow<S: Shape, C: Float>(shape: S) -> Tensor<S, C> {
    Layout::new(shape.sizes().as_ref(), &[0; 8][..S::RANK], 0)
        .and_then(|layout| Tensor::from_layout(vec![C::default()], layout))
        .expect("a tensor has this shape")
}
