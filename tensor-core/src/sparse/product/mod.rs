//! Calls of `tensor!` that have a sparse operand.
//!
//! `split` takes each sum with a sparse factor out of its statement, which leaves dense programs with sparse
//! steps between them. This file runs those steps.

mod split;
mod stage;
mod substitute;

use super::entries::Entries;
use crate::{
    Error, ErrorKind, Result,
    layout::Sizes,
    raw::RawTensor,
    site::{Argument, Results, Site},
};
use indicial_ir::{sizes::SizeRules, *};
use split::{Kind, Step};
use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, PoisonError, RwLock},
};

/// What one call site does with operands of given types, ranks and kinds.
struct Schedule {
    signature: Signature,
    kinds: Vec<Kind>,
    /// The whole call, for checking its sizes before any step runs.
    typed: Typed,
    rules: SizeRules,
    steps: Vec<Step>,
    tensors: usize,
}

/// A tensor of the program while it runs.
enum Slot<'a> {
    Empty,
    Value(RawTensor),
    Place(&'a mut RawTensor),
}

impl Slot<'_> {
    fn get(&self) -> &RawTensor {
        match self {
            Self::Value(tensor) => tensor,
            Self::Place(tensor) => tensor,
            Self::Empty => unreachable!("a tensor is defined before it is used"),
        }
    }

    fn get_mut(&mut self) -> &mut RawTensor {
        match self {
            Self::Value(tensor) => tensor,
            Self::Place(tensor) => tensor,
            Self::Empty => unreachable!("a tensor is defined before it is used"),
        }
    }

    fn sparse(&self) -> &Entries {
        Entries::behind(self.get()).expect("the schedule was made for a sparse operand here")
    }
}

/// Runs a call of `tensor!` in which some input stands in for a sparse tensor.
pub fn run(
    site: &'static Site,
    inputs: &[&RawTensor],
    places: &mut [&mut RawTensor],
    arguments: &[Argument],
) -> Result<Results> {
    let operands = || inputs.iter().copied().chain(places.iter().map(|place| &**place));
    let (program, schedule) = (site.program(), Schedule::of(site, operands(), arguments)?);
    check_devices(program, operands())?;
    let numbers: Vec<_> = arguments.iter().map(|argument| argument.value).collect();
    let sizes = schedule.rules.resolve(&schedule.typed.program, operands().map(RawTensor::sizes), &numbers);
    let ranges = sizes.map_err(|message| Error::new(ErrorKind::Shape, message))?.indices;
    // An index may take its range from a tensor that its step does not read, so every range is passed on.
    let ranges_passed = ranges[..program.indices.len()].iter().map(|&range| Argument::new(range));
    let arguments: Vec<_> = arguments.iter().copied().chain(ranges_passed).collect();

    let mut slots: Vec<_> = (0..schedule.tensors).map(|_| Slot::Empty).collect();
    let given = inputs.iter().map(|&input| Slot::Value(input.clone()));
    let given = given.chain(places.iter_mut().map(|place| Slot::Place(place)));
    program.operands().zip(given).for_each(|(tensor, slot)| slots[tensor] = slot);
    schedule.steps.iter().try_for_each(|step| perform(step, &mut slots, &arguments, &ranges))?;
    Ok(program.results.iter().map(|&result| slots[result].get().clone()).collect())
}

fn perform(step: &Step, slots: &mut [Slot], arguments: &[Argument], ranges: &[usize]) -> Result<()> {
    match *step {
        Step::Dense(ref stage) => {
            let inputs: Vec<_> = stage.inputs.iter().map(|&tensor| slots[tensor].get().clone()).collect();
            let written = slots.iter_mut().enumerate().filter(|(tensor, _)| stage.places.contains(tensor));
            let mut places: Vec<_> = written.map(|(_, slot)| slot.get_mut()).collect();
            let results = stage.site.run(&Vec::from_iter(&inputs), &mut places, arguments)?;
            stage.results.iter().zip(results).for_each(|(&tensor, made)| slots[tensor] = Slot::Value(made));
        }
        Step::Product { sparse, is_transposed, dense, trailing, result } => {
            let (matrix, operand) = (slots[sparse].sparse(), slots[dense].get());
            let axis = operand.sizes().len() - 1 - trailing;
            let product = match is_transposed {
                true => matrix.transpose()?.times(operand, axis)?,
                false => matrix.times(operand, axis)?,
            };
            (slots[dense], slots[result]) = (Slot::Empty, Slot::Value(product));
        }
        Step::Unpack { sparse, parts } => {
            let Entries { pattern, values, .. } = slots[sparse].sparse();
            let [rows, columns] = pattern.indices_on(&values.device())?;
            let values = values.clone();
            parts
                .into_iter()
                .zip([rows, columns, values])
                .for_each(|(id, part)| slots[id] = Slot::Value(part));
        }
        Step::Zeros { result, dtype, beside, leading, ref indices } => {
            let leading = leading.map_or(&[][..], |(tensor, trailing)| {
                let sizes = slots[tensor].get().sizes();
                &sizes[..sizes.len() - trailing]
            });
            let sizes: Sizes = leading.iter().copied().chain(indices.iter().map(|&it| ranges[it])).collect();
            slots[result] = Slot::Value(RawTensor::zeros(&slots[beside].get().device(), dtype, &sizes)?);
        }
    }
    Ok(())
}

fn check_devices<'a>(program: &Program, operands: impl Iterator<Item = &'a RawTensor>) -> Result<()> {
    let device = |operand| Entries::behind(operand).map_or(operand, |entries| &entries.values).device();
    let mut all = program.operands().zip(operands.map(device));
    let Some((first, here)) = all.next() else { return Ok(()) };
    let Some((other, there)) = all.find(|(_, device)| *device != here) else { return Ok(()) };
    let name = |tensor: TensorId| &program.tensors[tensor].name;
    let message =
        format!("`{}` is on {here} but `{}` is on {there}; move one with `to`", name(first), name(other));
    Err(Error::new(ErrorKind::Device, message))
}

impl Schedule {
    fn of<'a>(
        site: &'static Site,
        operands: impl Iterator<Item = &'a RawTensor>,
        arguments: &[Argument],
    ) -> Result<Arc<Self>> {
        /// By the address of the site.
        static KNOWN: LazyLock<RwLock<HashMap<usize, Vec<Arc<Schedule>>>>> = LazyLock::new(RwLock::default);

        let form = |operand: &RawTensor| ((operand.dtype(), operand.sizes().len()), Kind::of(operand));
        let (operands, kinds): (_, Vec<_>) = operands.map(form).unzip();
        let signature = Signature { operands, numbers: arguments.iter().map(|it| it.dtype).collect() };
        let key = std::ptr::from_ref(site).addr();
        let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
        let fits = |schedule: &&Arc<Self>| schedule.signature == signature && schedule.kinds == kinds;
        if let Some(schedule) = known.get(&key).into_iter().flatten().find(fits) {
            return Ok(schedule.clone());
        }
        drop(known);

        let typed = verify(site.program()).and_then(|()| elaborate(site.program(), &signature));
        let typed = typed.map_err(|message| Error::new(ErrorKind::Shape, message))?;
        let (steps, tensors) = split::split(site, &typed, &kinds)?;
        let rules = SizeRules::new(&typed.program);
        let schedule = Arc::new(Self { signature, kinds, typed, rules, steps, tensors });
        KNOWN.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().push(schedule.clone());
        Ok(schedule)
    }
}
