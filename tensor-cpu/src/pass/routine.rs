//! A formula made runnable: its compiled body, and the [interpreter](super::interpret) for what no body does.

use super::{
    assemble::{Assembly, BodyCall, Compiled, Interpreted, Invocation, Slot},
    narrow::narrowed,
    ramp::Shape,
};
use crate::{
    settings::Settings,
    simd::{Ahead, Body, BodyLoop, Lanes, MapLoop, Pace, RUN, WIDTH},
};
use indicial_ir::{
    floats::{FloatPart, Stride},
    formula::{Formula, Instruction},
    function::Class,
    plan::{Carry, Pass},
};

/// Room for a run of any type. The extra line keeps registers apart in the cache.
pub const REGISTER_BYTES: usize = RUN * 8 + 64;

/// A step of a recurrence as a run of its own costs about as much as this many operations on single lanes, or as a compiled
/// step of this many lanes.
const MOST_SCALAR_OPERATIONS: usize = 40;
const MOST_STEPPING_LANES: usize = 96;

pub struct Routine {
    pub settings: Settings,
    /// The one loop that is all of the formula, if that takes the inputs as they come.
    only: Only,
    assembly: Assembly,
    /// One that adds up the groups of lanes of some outputs, and whether a body is all of it.
    summing: Option<(Assembly, bool)>,
    /// Those of the bodies.
    pub(super) constants: Vec<u64>,
    /// For each input, whether it may be given as a ramp.
    takes_ramp: Vec<bool>,
    formula: Formula,
    /// The size of the elements that it prefetches.
    lane_bytes: usize,
    cost: usize,
}

/// Initialised memory for [`Routine::registers`] registers.
#[derive(Clone, Copy)]
pub struct Registers {
    pub start: *mut u8,
    /// Whether the last run in them had the same positions and the same [way](Routine::sum) to run.
    pub hold_prelude: bool,
}

impl Registers {
    pub fn new(start: *mut u8) -> Self {
        Self {
            start,
            hold_prelude: false,
        }
    }
}

enum Only {
    Body(BodyLoop),
    Operation(MapLoop),
    None,
}

/// A rough count of simple operations.
pub(super) fn cost(step: &Instruction) -> usize {
    match step {
        Instruction::Call(op, _) if matches!(op.class(), Class::Float | Class::Inexact) => 8,
        _ => 1,
    }
}

impl Routine {
    pub fn new(pass: &Pass, bodies: &[Body], settings: Settings) -> Self {
        let narrow = narrowed(&pass.formula);
        let (formula, isa) = (narrow.as_ref().unwrap_or(&pass.formula), settings.isa);
        let part = FloatPart::of(formula).filter(|_| !bodies.is_empty());
        let map = part
            .as_ref()
            .and_then(|part| Some((part, Body::find_map(bodies, part, 0, isa)?)));
        let summed = pass.summed_outputs();
        let sum = part
            .as_ref()
            .filter(|part| summed != 0 && part.outputs == formula.outputs);
        let sum = sum.and_then(|part| Some((part, Body::find_map(bodies, part, summed, isa)?)));
        let assemble = |body: Option<(_, BodyLoop)>, sums| {
            Assembly::new(
                pass,
                formula,
                body.map(|it| (it.0, Compiled::Lanes(it.1))),
                sums,
                isa,
            )
        };
        let assembly = assemble(map, 0);
        let summing =
            (summed != 0 && (sum.is_some() || map.is_none())).then(|| assemble(sum, summed));

        let is_in_order = |arguments: &[Slot]| {
            (0..)
                .zip(arguments)
                .all(|(number, slot)| *slot == Slot::Input(number))
        };
        let only = match (map, &assembly.instructions[..]) {
            (Some((part, run)), _) if part.is_all_of(formula) => Only::Body(run),
            (
                None,
                [
                    Invocation {
                        run: Interpreted::Operation(run),
                        by_uniform: None,
                        arguments,
                        ..
                    },
                ],
            ) if is_in_order(arguments) => Only::Operation(*run),
            _ => Only::None,
        };
        let takes_ramp = |input| {
            let mut instructions = assembly.instructions.iter();
            instructions
                .any(|it| it.on_ramps.is_some() && it.arguments.contains(&Slot::Input(input)))
        };
        let floats = formula.input_types().filter(|it| it.is_float());
        Self {
            settings,
            only,
            summing: summing
                .filter(|it| it.sums != 0)
                .map(|it| (it, sum.is_some_and(|sum| sum.0.is_all_of(formula)))),
            constants: part.as_ref().map_or(vec![], Body::constants),
            takes_ramp: (0..pass.inputs.len()).map(takes_ramp).collect(),
            assembly,
            formula: formula.clone(),
            lane_bytes: floats.map(|it| it.size()).max().unwrap_or(size_of::<f32>()),
            cost: formula.steps.iter().map(|it| cost(&it.0)).sum(),
        }
    }

    /// The routine for runs that span the steps of a recurrence, with the most lanes for which that is quicker than a run for
    /// each step. If it is compiled, the steps are the rows of a run.
    pub fn stepping(
        pass: &Pass,
        carries: &[Carry],
        bodies: &[Body],
        settings: Settings,
    ) -> Option<(Self, usize)> {
        let part = FloatPart::of_recurrence(pass, carries).filter(|_| !bodies.is_empty());
        let compiled = part.as_ref().and_then(|(part, stride)| {
            let run = Body::find_steps(bodies, part, stride.carries, settings.isa)?;
            Some(Assembly::new(
                pass,
                &pass.formula,
                Some((part, Compiled::Steps(run, *stride))),
                0,
                settings.isa,
            ))
        });
        let assembly = compiled.or_else(|| Assembly::stepping(pass, carries, settings.isa))?;
        let most_lanes = match assembly.body {
            Some(_) => MOST_STEPPING_LANES,
            None => MOST_SCALAR_OPERATIONS / assembly.steps.len().max(1),
        };
        let routine = Self {
            constants: part.map_or(vec![], |it| Body::constants(&it.0)),
            only: Only::None,
            assembly,
            takes_ramp: vec![false; pass.inputs.len()],
            ..Self::new(pass, &[], settings)
        };
        Some((routine, most_lanes))
    }

    /// How many rows to give it if there is room for `most`, if those are the steps of a recurrence. A last run with fewer is
    /// rounded up to whole strides.
    pub fn steps_in_a_run(&self, most: usize) -> Option<usize> {
        let Compiled::Steps(
            _,
            Stride {
                steps, most_steps, ..
            },
        ) = self.assembly.body.as_ref()?.run
        else {
            return None;
        };
        let most = most.min(most_steps);
        Some(if most < steps {
            most
        } else {
            most - most % steps
        })
    }

    pub fn takes_ramp(&self, input: usize) -> bool {
        self.takes_ramp[input]
    }

    /// The work on `f32` that the interpreter can spread its prefetches over.
    pub fn weight(&self) -> usize {
        self.assembly.instructions.iter().map(|it| it.weight).sum()
    }

    pub fn formula(&self) -> &Formula {
        &self.formula
    }

    /// Roughly the cycles that it takes to start a run.
    pub fn overhead(&self) -> f32 {
        match self.only {
            Only::Body(_) | Only::Operation(_) => 25.0,
            Only::None => 50.0 + 20.0 * self.assembly.instructions.len() as f32,
        }
    }

    pub fn outputs(&self) -> usize {
        self.formula.outputs.len()
    }

    /// The size of the largest lanes that fill a whole run, given the inputs that do.
    pub fn widest_lane(&self, varies: impl Fn(usize) -> bool) -> usize {
        let Formula { steps, outputs } = &self.formula;
        let mut fills = Vec::with_capacity(steps.len());
        for (number, (step, _)) in steps.iter().enumerate() {
            let is_input = matches!(*step, Instruction::Input(input) if varies(input));
            fills.push(
                is_input
                    || outputs.contains(&number)
                    || step.operands().iter().any(|&it| fills[it]),
            );
        }
        let sizes = steps
            .iter()
            .zip(fills)
            .filter(|it| it.1)
            .map(|it| it.0.1.size());
        // A body fills its run with floats in any case.
        let least = if self.is_compiled() {
            size_of::<f32>()
        } else {
            1
        };
        sizes.fold(least, usize::max)
    }

    pub fn lane_bytes(&self) -> usize {
        self.lane_bytes
    }

    pub fn is_compiled(&self) -> bool {
        self.assembly.body.is_some()
    }

    /// Whether an output may be one of the inputs: each lane is then read for the last time before it
    /// is written.
    pub fn runs_in_place(&self) -> bool {
        matches!(self.only, Only::Body(_)) || self.outputs() == 1
    }

    pub fn registers(&self) -> usize {
        let summing = self.summing.as_ref().map_or(0, |it| it.0.registers);
        self.assembly.registers.max(summing)
    }

    /// A rough count of simple operations per lane.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// # Safety
    /// That of [`MapLoop`], with the formula's types, and ramps in registers where it takes them.
    #[inline]
    pub unsafe fn run(
        &self,
        inputs: &[Lanes],
        outputs: &[*mut u8],
        shape: Shape,
        registers: Registers,
        ahead: Ahead,
    ) {
        let (first, len) = (inputs.as_ptr(), shape.total());
        // SAFETY: the caller's promise; each loop was matched to the formula's counts and types.
        unsafe {
            match self.only {
                Only::Body(body) => self.call(body, inputs, outputs, len, ahead),
                Only::Operation(operation) if ahead.is_none() => {
                    operation(first, outputs.as_ptr(), len, &Pace::NONE)
                }
                _ => self.interpret(&self.assembly, inputs, outputs, shape, registers, ahead),
            }
        }
    }

    pub fn can_sum(&self, lanes: usize) -> bool {
        self.summing.is_some() && lanes.is_multiple_of(WIDTH)
    }

    pub fn is_summed(&self, output: usize) -> bool {
        self.summing
            .as_ref()
            .is_some_and(|it| it.0.is_summed(output))
    }

    /// [`Self::run`], but of each output that [is summed](Self::is_summed) it writes one group of lanes with the same sum.
    ///
    /// # Safety
    /// That of [`Self::run`], for a run that it [can sum](Self::can_sum).
    #[inline]
    pub unsafe fn sum(
        &self,
        inputs: &[Lanes],
        outputs: &[*mut u8],
        shape: Shape,
        registers: Registers,
        ahead: Ahead,
    ) {
        let (summing, is_all) = self.summing.as_ref().expect("it can sum");
        // SAFETY: the caller's promise.
        unsafe {
            match &summing.body {
                Some(BodyCall {
                    run: Compiled::Lanes(run),
                    ..
                }) if *is_all => self.call(*run, inputs, outputs, shape.total(), ahead),
                _ => self.interpret(summing, inputs, outputs, shape, registers, ahead),
            }
        }
    }

    /// # Safety
    /// That of [`Self::run`], for a body that is all of the formula.
    #[inline(always)]
    unsafe fn call(
        &self,
        body: BodyLoop,
        inputs: &[Lanes],
        outputs: &[*mut u8],
        len: usize,
        ahead: Ahead,
    ) {
        let constants = self.constants.as_ptr().cast();
        // SAFETY: the caller's promise.
        unsafe {
            body(
                inputs.as_ptr(),
                constants,
                outputs.as_ptr(),
                len,
                ahead.or(inputs[0].start),
            )
        }
    }
}
