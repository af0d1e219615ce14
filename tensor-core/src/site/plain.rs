//! The end of every call: dense operands go to the runtime, whatever is known of their gradients.

use crate::{Device, Error, ErrorKind, Result, raw::RawTensor};
use indicial_ir::{
    Program, Role, Scalar,
    sizes::{SizeRules, Sizes},
};
use indicial_runtime::{Array, Executable, Found};
use smallvec::SmallVec;
use std::panic::Location;

/// The inputs, and then the places.
#[inline(always)]
pub fn operands<'a>(
    inputs: &'a [&RawTensor],
    places: &'a [&mut RawTensor],
) -> impl Iterator<Item = &'a RawTensor> + Clone {
    inputs
        .iter()
        .copied()
        .chain(places.iter().map(|place| &**place))
}

pub fn operand_name(program: &Program, position: usize) -> &str {
    &program.tensors[program
        .operands()
        .nth(position)
        .expect("an operand of the program")]
    .name
}

pub fn resolve<'a, 'b>(
    rules: &SizeRules,
    program: &Program,
    operands: impl Iterator<Item = &'b RawTensor>,
    numbers: &'a [Scalar],
) -> Result<Sizes<'a>> {
    rules
        .resolve(program, operands.map(RawTensor::sizes), numbers)
        .map_err(|message| Error::new(ErrorKind::Shape, message))
}

/// Copies the places that cannot be written where they are, runs the plan, and hands over its list and its results.
///
/// # Safety
/// The operands must have the types and ranks that the plan was made for.
#[inline(always)]
#[track_caller]
pub unsafe fn run(
    executable: &Executable,
    inputs: &[&RawTensor],
    places: &mut [&mut RawTensor],
    numbers: &[Scalar],
    found: impl FnOnce(&Found),
    mut result: impl FnMut(RawTensor),
) -> Result<()> {
    assert_eq!(
        places.len(),
        executable.places(),
        "a place was passed as an input"
    );
    if !places.iter_mut().all(|place| place.is_writable()) {
        make_writable(executable, inputs, places, numbers)?;
    }
    let mut arrays = SmallVec::<[&Array; 8]>::new();
    for input in inputs {
        arrays.push(input.array()?);
    }
    for place in &*places {
        arrays.push(place.array()?);
    }
    let device = arrays
        .first()
        .map_or_else(|| Device::of_new_tensors().0, |array| array.device());
    // SAFETY: the caller's promise, and each place now has its memory to itself.
    unsafe {
        let list = executable.list(device, &arrays, numbers)?;
        found(&list);
        list.replay(&arrays, numbers, Location::caller(), |array| {
            result(array.into())
        })
    }
}

#[cold]
#[track_caller]
fn make_writable(
    executable: &Executable,
    inputs: &[&RawTensor],
    places: &mut [&mut RawTensor],
    numbers: &[Scalar],
) -> Result<()> {
    let plan = executable.plan();
    // A mistake in the sizes must not cost a copy, nor hide behind a lack of memory for one.
    resolve(
        &plan.rules,
        &plan.program,
        operands(inputs, places),
        numbers,
    )?;
    let declared = plan
        .program
        .tensors
        .iter()
        .filter(|tensor| tensor.role == Role::Place);
    for (place, tensor) in places.iter_mut().zip(declared) {
        place.make_writable(&tensor.name)?;
    }
    Ok(())
}
