//! A program for given ranks and element types, and what has been prepared to run it.

use super::{
    chain::Schedule,
    complex::Split,
    plain::{self, operand_name, operands},
    reverse::Reverse,
    sparse::Expansions,
};
use crate::{
    Error, Result,
    raw::{RawTensor, Results, Value, track},
};
use indicial_cpu::Hints;
use indicial_ir::{Scalar, Typed, plan::Plan};
use indicial_runtime::{Executable, Found, memo::Memo};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

/// Its unsafe methods need operands of the types and ranks that it was made for.
pub struct Specialised {
    pub typed: Typed,
    pub(super) hints: Hints,
    plain: OnceLock<Executable>,
    chain: OnceLock<Option<Schedule>>,
    /// By which operands need a gradient.
    tracked: Memo<Vec<bool>, Arc<Reverse>>,
    sparse: Expansions,
    /// Only for a program with complex numbers.
    complex: Option<OnceLock<Result<Box<Split>>>>,
}

impl Specialised {
    pub fn new(typed: Typed, hints: Hints) -> Self {
        Self {
            complex: indicial_ir::complex::is_used(&typed).then(OnceLock::new),
            typed,
            hints,
            plain: OnceLock::new(),
            chain: OnceLock::new(),
            tracked: Memo::new(),
            sparse: Expansions::default(),
        }
    }

    /// Another program with the same bodies and settings.
    pub(super) fn related(&self, typed: Typed) -> Self {
        Self::new(typed, self.hints)
    }

    #[inline]
    pub(super) fn plain(&self) -> &Executable {
        self.plain
            .get_or_init(|| Executable::new(Plan::new(self.typed.clone()), Vec::new(), self.hints))
    }

    #[inline]
    fn chain(&self) -> Option<&Schedule> {
        self.chain.get_or_init(|| Schedule::new(self)).as_ref()
    }

    #[track_caller]
    pub unsafe fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let mut results = Results::new();
        // SAFETY: see the type.
        unsafe {
            self.run_into(
                inputs,
                places,
                numbers,
                |_| {},
                |result| results.push(result),
            )?
        };
        Ok(results)
    }

    /// Whether a call needs no other program than this one.
    #[inline(always)]
    fn is_plain(&self, inputs: &[&RawTensor], places: &[&mut RawTensor]) -> bool {
        let is_plain =
            |operand: &RawTensor| operand.dense().is_some() && !track::is_recorded(operand);
        inputs.iter().all(|input| is_plain(input))
            && places.iter().all(|place| is_plain(place))
            && self.complex.is_none()
            && self.chain().is_none()
    }

    /// Hands over the results in order, and the list if the call needs no other program.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn run_into(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
        found: impl FnOnce(&Found),
        result: impl FnMut(RawTensor),
    ) -> Result<()> {
        // SAFETY: see the type.
        unsafe {
            if self.is_plain(inputs, places) {
                return self.run_untracked(inputs, places, numbers, found, result);
            }
            self.run_rewritten(inputs, places, numbers)?
                .into_iter()
                .for_each(result);
        }
        Ok(())
    }

    #[inline(always)]
    #[track_caller]
    unsafe fn run_untracked(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
        found: impl FnOnce(&Found),
        result: impl FnMut(RawTensor),
    ) -> Result<()> {
        // SAFETY: see the type.
        unsafe { plain::run(self.plain(), inputs, places, numbers, found, result)? };
        places
            .iter_mut()
            .for_each(|place| track::forget_history(place));
        Ok(())
    }

    /// For a call that may need other programs than this one.
    #[inline(never)]
    #[track_caller]
    unsafe fn run_rewritten(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let symbol = |operand: &RawTensor| {
            if let Value::Symbol(_, symbol) = &operand.value {
                Some(symbol.clone())
            } else {
                None
            }
        };
        // SAFETY: see the type.
        unsafe {
            if inputs
                .iter()
                .any(|input| matches!(input.value, Value::Sparse(..)))
            {
                return self.sparse.run(self, inputs, places, numbers);
            }
            let symbol = operands(inputs, places).find_map(symbol);
            if let Some(symbol) = symbol {
                return symbol.inline(&self.typed, inputs, places, numbers);
            }
            if let Some(split) = &self.complex {
                let split = split.get_or_init(|| Split::new(self).map(Box::new));
                return split
                    .as_ref()
                    .map_err(Error::clone)?
                    .run(self, inputs, places, numbers);
            }
            match self
                .chain()
                .and_then(|chain| chain.sizes_if_large(self, inputs, numbers).zip(Some(chain)))
            {
                Some((sizes, chain)) => chain.run(self, inputs, sizes),
                None => self.run_whole(inputs, places, numbers),
            }
        }
    }

    /// Runs the program on dense operands as one plan.
    #[track_caller]
    pub(super) unsafe fn run_whole(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let tracked: SmallVec<[bool; 16]> =
            operands(inputs, places).map(track::is_recorded).collect();
        if !tracked.contains(&true) {
            let mut results = Results::new();
            // SAFETY: see the type.
            unsafe {
                self.run_untracked(
                    inputs,
                    places,
                    numbers,
                    |_| {},
                    |result| results.push(result),
                )?
            };
            return Ok(results);
        }
        for (number, place) in places.iter().enumerate() {
            track::allow_write(
                place,
                operand_name(&self.typed.program, inputs.len() + number),
            )?;
        }
        let make = || (tracked.to_vec(), Reverse::new(self, &tracked).into());
        let reverse = self.tracked.find(|known| known[..] == tracked[..], make);
        // SAFETY: see the type; the forward program has this one's operands.
        unsafe { reverse.run(inputs, places, numbers) }
    }
}
