//! Optimizers, and what goes with them.

pub mod adam;
pub mod clip;
pub mod custom;
pub mod group;
pub mod memory;
mod rows;
pub mod scaler;
pub mod schedule;
pub mod sgd;
mod stepper;
pub mod table;
pub mod training;

use crate::prelude::*;
use group::ParameterGroup;
use memory::State;

/// What holds for one parameter in one step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The learning rate of the parameter's group, or else the optimizer's.
    pub rate: f64,
    /// The weight decay, likewise.
    pub weight_decay: f64,
    /// In how many steps the parameter has had a gradient, this one included.
    pub count: u64,
}

/// The settings that every optimizer has.
pub struct Settings<'a> {
    pub rate: f64,
    pub weight_decay: f64,
    pub groups: &'a [ParameterGroup],
}

/// The part of an optimizer that is not public. The constants are those of [`UpdateRule`](crate::UpdateRule).
pub trait Rule {
    const NAME: &'static str;
    const SLOTS: &'static [&'static str];
    const IS_ELEMENTWISE: bool = true;
    /// Only such a rule is known to treat each parameter on its own.
    const IS_BUILT_IN: bool = true;

    fn state(&self) -> &State;
    fn state_mut(&mut self) -> &mut State;
    fn settings(&self) -> Settings<'_>;
    fn set_rate(&mut self, rate: f64);

    /// The step as numbers that a device can be handed. Only a built-in rule has those.
    fn row(&self, _: Step) -> Option<table::Row> {
        None
    }

    /// If not, `update` is given no slots, and none are made.
    fn uses_slots(&self) -> bool {
        true
    }

    /// `C` is `f32` or `f64`.
    fn update<S: Shape, C: Float>(
        &self,
        weights: &mut Tensor<S, C>,
        gradient: &Tensor<S, C>,
        slots: &mut [Tensor<S, C>],
        step: Step,
    );
}

/// The methods of [`Rule`] that only read the fields which every optimizer has.
macro_rules! accessors {
    () => {
        fn state(&self) -> &$crate::optim::memory::State {
            &self.state
        }

        fn state_mut(&mut self) -> &mut $crate::optim::memory::State {
            &mut self.state
        }

        fn set_rate(&mut self, rate: f64) {
            self.rate = rate;
        }

        fn settings(&self) -> $crate::optim::Settings<'_> {
            $crate::optim::Settings {
                rate: self.rate,
                weight_decay: self.weight_decay,
                groups: &self.groups,
            }
        }
    };
}

use accessors;

/// [`Sgd`](crate::Sgd), [`Adam`](crate::Adam), [`AdamW`](crate::AdamW), or a
/// [`CustomOptimizer`](crate::CustomOptimizer) with a rule of your own.
///
/// One optimizer serves one module. To train several models, pass a tuple: `&mut (&mut encoder, &mut decoder)`.
pub trait Optimizer: Rule + Sized {
    /// Changes each parameter that has a gradient, in place.
    ///
    /// For a parameter of `f16` or `bf16`, the step changes a master copy in `f32`, which is then rounded. So steps
    /// that are too small for the parameter still add up.
    ///
    /// A row-sparse gradient changes its rows only: the others keep their weights and their moments, with no
    /// decay of either.
    ///
    /// # Panics
    /// If it holds the moments of another model's parameter of the same name, or if a
    /// [named group](crate::ParameterGroup::named) has no parameter.
    #[track_caller]
    fn step(&mut self, model: &mut impl Module, gradients: &Gradients) {
        stepper::step(self, model, gradients);
    }

    /// How many steps it has taken, also before a checkpoint.
    fn steps(&self) -> u64 {
        self.state().steps
    }
}
