//! A program for given ranks and element types, and what has been prepared to run it.

use super::{Executable, chain::Schedule};
use crate::{
    Result,
    autograd::{self, Reverse},
    cpu::{Body, Lone, Settings},
    graph,
    memo::Memo,
    raw::RawTensor,
    site::Results,
    storage::Home,
};
use indicial_ir::{Scalar, Typed, plan::Plan};
use std::sync::{Arc, OnceLock};

pub struct Specialised {
    pub typed: Typed,
    bodies: &'static [Body],
    settings: Settings,
    plain: OnceLock<Executable>,
    chain: OnceLock<Option<Schedule>>,
    /// By which operands need a gradient.
    tracked: Memo<Vec<bool>, Arc<Reverse>>,
}

impl Specialised {
    pub fn new(typed: Typed, bodies: &'static [Body], settings: Settings) -> Self {
        Self { typed, bodies, settings, plain: OnceLock::new(), chain: OnceLock::new(), tracked: Memo::new() }
    }

    /// Another program with the same bodies and settings.
    pub fn related(&self, typed: Typed) -> Self {
        Self::new(typed, self.bodies, self.settings)
    }

    pub fn plain(&self) -> &Executable {
        self.plain.get_or_init(|| Executable::new(Plan::new(self.typed.clone()), self.bodies, self.settings))
    }

    pub fn lone(&self, inputs: &[&RawTensor]) -> Option<Lone> {
        self.plain.get()?.lone(inputs)
    }

    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let operands = inputs.iter().copied().chain(places.iter().map(|place| &**place));
        if operands.clone().any(|operand| matches!(operand.home(), Home::Symbol(_))) {
            return graph::inline(&self.typed, inputs, places, numbers);
        }
        let chain = self.chain.get_or_init(|| Schedule::new(self));
        if let Some(outcome) = chain.as_ref().and_then(|chain| chain.run(self, inputs, numbers)) {
            return outcome;
        }
        self.run_whole(inputs, places, numbers)
    }

    /// Runs the program as one plan.
    #[inline]
    pub fn run_whole(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let tracked =
            inputs.iter().copied().chain(places.iter().map(|place| &**place)).map(autograd::is_recorded);
        if !tracked.clone().any(|is_tracked| is_tracked) {
            if places.is_empty() {
                return self.plain().run(inputs, places, numbers);
            }
            let results = self.plain().run(inputs, places, numbers)?;
            places.iter_mut().for_each(|place| autograd::forget_history(place));
            return Ok(results);
        }
        let program = &self.typed.program;
        for (place, tensor) in places.iter().zip(program.operands().skip(inputs.len())) {
            autograd::allow_write(place, &program.tensors[tensor].name)?;
        }
        let make = || {
            let tracked: Vec<_> = tracked.clone().collect();
            let reverse = Reverse::new(self, &tracked).into();
            (tracked, reverse)
        };
        self.tracked
            .find(|known| tracked.clone().eq(known.iter().copied()), make)
            .run(inputs, places, numbers)
    }
}
