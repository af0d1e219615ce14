//! A program for given ranks and element types, and what has been prepared to run it.

use super::{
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
use indicial_ir::{
    Int, Scalar, Typed,
    gradient::{differentiate, differentiate_streamed},
    sizes::SizeRules,
    stream::{Streamable, WideSet},
};
use indicial_runtime::{Executable, Found, bind::Target, memo::Memo};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

/// Its unsafe methods need operands of the types and ranks that it was made for.
pub struct Specialised {
    pub typed: Typed,
    pub(super) hints: Hints,
    plain: OnceLock<Executable>,
    /// Only a tracked call asks for it. The runtime finds the streams of any other.
    streamable: OnceLock<Option<(Streamable, SizeRules)>>,
    /// By which operands need a gradient, and which values are too large to keep for it.
    tracked: Memo<(Vec<bool>, Option<WideSet>), Arc<Reverse>>,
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
            streamable: OnceLock::new(),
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
            .get_or_init(|| self.executable(self.typed.clone(), Vec::new()))
    }

    pub(super) fn executable(&self, typed: Typed, reports: Vec<Int>) -> Executable {
        Executable::with(typed, reports, self.hints, self.hints.settings.halvings())
    }

    /// The values of a call that a stream does not store. Wrong sizes are left for the call to report.
    fn wide(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        numbers: &[Scalar],
    ) -> Option<(&Streamable, WideSet)> {
        let program = &self.typed.program;
        let make = || Some((Streamable::new(&self.typed)?, SizeRules::new(program)));
        let (streamable, rules) = self.streamable.get_or_init(make).as_ref()?;
        let sizes = plain::resolve(rules, program, operands(inputs, places), numbers).ok()?;
        let target = Target {
            device: operands(inputs, places).next()?.device().0,
            halvings: self.hints.settings.halvings(),
            is_task: false,
        };
        Some((streamable, streamable.wide(&sizes, target.thresholds())?))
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
            self.run_dense(inputs, places, numbers)
        }
    }

    /// Runs the program on dense, real operands.
    #[track_caller]
    unsafe fn run_dense(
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
        let (streamable, wide): (Option<&Streamable>, _) =
            self.wide(inputs, places, numbers).unzip();
        let make = || {
            let derivative = match streamable.zip(wide.as_ref()) {
                Some((streamable, wide)) => {
                    differentiate_streamed(&streamable.streamed(wide), &tracked)
                }
                None => differentiate(&self.typed, &tracked),
            };
            (
                (tracked.to_vec(), wide.clone()),
                Reverse::new(self, derivative).into(),
            )
        };
        let reverse = self
            .tracked
            .find(|known| known.0[..] == tracked[..] && known.1 == wide, make);
        // SAFETY: see the type; the forward program has this one's operands.
        unsafe { reverse.run(inputs, places, numbers) }
    }
}
