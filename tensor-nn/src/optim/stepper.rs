//! One step of any optimizer over a model.

use super::{
    Rule, Step,
    group::Choices,
    memory::{Memory, Owner, Working},
    rows,
    table::{self, Row, Table},
};
use crate::{Visitor, VisitorMut, prelude::*};

#[track_caller]
pub fn step(rule: &mut impl Rule, model: &mut impl Module, gradients: &Gradients) {
    update_all(rule, model, gradients, None);
    rule.state_mut().steps += 1;
}

/// The numbers of a step on the device: a row for each parameter, and what the gradients are multiplied by.
pub type Numbers<'a> = (&'a Table, &'a Tensor<R0, f64>);

/// With `numbers`, it counts no step, and returns the names of the parameters that it has changed.
#[track_caller]
pub fn update_all(
    rule: &mut impl Rule,
    model: &mut impl Module,
    gradients: &Gradients,
    numbers: Option<Numbers>,
) -> Vec<String> {
    let mut stepper = Stepper {
        choices: Choices::new(&rule.settings(), model),
        rule,
        gradients,
        numbers,
        visited: 0,
        uncounted: Vec::new(),
        bundle: private::Bundle::default(),
        contested: None,
    };
    no_grad(|| model.visit_mut("", &mut stepper));
    stepper.bundle.close();
    if let Some(name) = stepper.contested {
        panic!(
            "this optimizer holds the moments of another model's `{name}`; give each model its own optimizer, \
             or step both at once, as `&mut (&mut first, &mut second)`"
        );
    }
    stepper.uncounted
}

/// The row of each parameter for the next step, if the rule has rows.
#[track_caller]
pub fn rows(rule: &impl Rule, model: &impl Module) -> Option<Vec<Row>> {
    struct Rows<'a, R>(&'a R, Choices, Vec<Option<Row>>);

    impl<R: Rule> Visitor for Rows<'_, R> {
        fn parameter<S: Shape, E: Float>(&mut self, name: &str, weights: &Tensor<S, E>) {
            let Self(rule, choices, rows) = self;
            let steps = rule.state().parameters.get(name).map_or(0, |it| it.steps);
            rows.push(rule.row(choices.step(weights, steps + 1)));
        }
    }

    let mut rows = Rows(rule, Choices::new(&rule.settings(), model), Vec::new());
    model.visit("", &mut rows);
    rows.2.into_iter().collect()
}

struct Stepper<'a, R> {
    rule: &'a mut R,
    gradients: &'a Gradients,
    choices: Choices,
    numbers: Option<Numbers<'a>>,
    visited: usize,
    uncounted: Vec<String>,
    bundle: private::Bundle,
    /// The name whose memory is another model's. Nothing changes once there is one.
    contested: Option<String>,
}

impl<R: Rule> VisitorMut for Stepper<'_, R> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, weights: &mut Tensor<S, E>) {
        match E::DTYPE {
            _ if self.contested.is_some() => {}
            DType::F64 => self.update::<S, E, f64>(name, weights),
            _ => self.update::<S, E, f32>(name, weights),
        }
        self.visited += 1;
    }
}

impl<R: Rule> Stepper<'_, R> {
    fn update<S: Shape, E: Float, C: Float>(&mut self, name: &str, weights: &mut Tensor<S, E>) {
        if R::IS_BUILT_IN {
            self.bundle.next_task(&weights.device());
        }
        let sparse = R::IS_ELEMENTWISE.then(|| rows::gradient::<C>(self.gradients, weights));
        if let Some(gradient) = sparse.flatten() {
            self.with_memory(name, weights, |rule, weights, working, step| {
                rows::update(rule, weights, &gradient, working, step)
            });
        } else if let Some(gradient) = self.gradients.get_as::<C, S>(weights) {
            let (numbers, at) = (self.numbers, self.visited);
            self.with_memory(
                name,
                weights,
                |rule, weights, working, step| match numbers {
                    Some((table, factor)) => {
                        table::update(weights, &gradient, working, (table, at), factor)
                    }
                    None => update_dense(rule, weights, &gradient, working, step),
                },
            );
        }
    }

    fn with_memory<S: Shape, E: Float, C: Float>(
        &mut self,
        name: &str,
        weights: &mut Tensor<S, E>,
        update: impl FnOnce(&R, &mut Tensor<S, E>, &mut Working<S, C>, Step),
    ) {
        let owner = Owner::of(weights);
        let known = self.rule.state().parameters.get(name);
        let moments = known.filter(|memory| !memory.slots.is_empty());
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
        match self.numbers {
            Some(_) => self.uncounted.push(name.clone()),
            None => memory.steps += 1,
        }
        memory.owner = owner;
        let step = self.choices.step(weights, memory.steps);
        let slots = if self.rule.uses_slots() {
            R::SLOTS.len()
        } else {
            0
        };
        let mut working = memory.take(weights, slots);
        update(self.rule, weights, &mut working, step);
        memory.put_back(working);
        self.rule.state_mut().parameters.insert(name, memory);
    }
}

pub fn as_computed<S: Shape, E: Float, C: Float>(weights: &mut Tensor<S, E>) -> &mut Tensor<S, C> {
    <dyn std::any::Any>::downcast_mut(weights)
        .expect("weights without a master copy have the type that the step computes in")
}

/// Applies the rule to the weights, or to their master copy if they have one.
pub fn update_dense<S: Shape, E: Float, C: Float>(
    rule: &impl Rule,
    weights: &mut Tensor<S, E>,
    gradient: &Tensor<S, C>,
    working: &mut Working<S, C>,
    step: Step,
) {
    let Some(master) = &mut working.master else {
        return rule.update(as_computed(weights), gradient, &mut working.slots, step);
    };
    // A weight that is no longer the rounding of its copy was written or loaded since the last step.
    tensor! {
        mut master[..] = if (master[..] as E) as C == weights[..] as C { master[..] } else { weights[..] as C };
    }
    rule.update(master, gradient, &mut working.slots, step);
    tensor!(mut weights[..] = master[..] as E);
}
