//! A call with sparse operands, as a call of one program on their dense parts.

use super::{
    Specialised,
    plain::{operand_name, operands, resolve},
};
use crate::{
    Error, ErrorKind, Result,
    raw::{RawTensor, Results, Sparse, Value, track},
};
use indicial_ir::{
    Scalar,
    sizes::SizeRules,
    sparse::{Expanded, Part, Stored, expand},
};
use indicial_runtime::memo::Memo;

/// How an operand is stored, if it is sparse, and whether it is tracked.
type OperandKind = (Option<Stored>, bool);

#[derive(Default)]
pub struct Expansions(Memo<Vec<OperandKind>, Result<Box<Expansion>>>);

struct Expansion {
    /// Those of the program as it was written, whose errors name the matrices.
    rules: SizeRules,
    program: Specialised,
    parts: Vec<(usize, Part)>,
}

fn matrix(operand: &RawTensor) -> Option<&dyn Sparse> {
    if let Value::Sparse(_, matrix) = &operand.value {
        Some(&**matrix)
    } else {
        None
    }
}

fn values(operand: &RawTensor) -> &RawTensor {
    matrix(operand).map_or(operand, Sparse::values)
}

impl Expansions {
    /// # Safety
    /// The operands must have the types and ranks of `original`, which this must belong to.
    #[track_caller]
    pub unsafe fn run(
        &self,
        original: &Specialised,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let program = &original.typed.program;
        let form = |operand| {
            (
                matrix(operand).map(Sparse::stored),
                track::is_recorded(values(operand)),
            )
        };
        let forms: Vec<_> = operands(inputs, places).map(form).collect();
        let make = || {
            let expansion = |Expanded { typed, parts }| {
                Box::new(Expansion {
                    rules: SizeRules::new(program),
                    program: original.related(typed),
                    parts,
                })
            };
            let expanded = expand(&original.typed, &forms)
                .map_err(|misuse| Error::new(ErrorKind::Unsupported, misuse));
            (forms.clone(), expanded.map(expansion))
        };
        let expansion = self
            .0
            .find(|known| *known == forms, make)
            .as_ref()
            .map_err(Error::clone)?;

        let here = inputs[0].device();
        if let Some((stray, there)) = operands(inputs, places)
            .map(RawTensor::device)
            .enumerate()
            .find(|(_, it)| *it != here)
        {
            let (one, other) = (operand_name(program, 0), operand_name(program, stray));
            let message =
                format!("`{one}` is on {here} but `{other}` is on {there}; move one with `to`");
            return Err(Error::new(ErrorKind::Device, message));
        }
        let ranges = resolve(&expansion.rules, program, operands(inputs, places), numbers)?.indices;
        let numbers: Vec<_> = numbers
            .iter()
            .copied()
            .chain(ranges.iter().map(|&range| Scalar::Int(range as i64)))
            .collect();
        let part = |&(operand, part): &(usize, Part)| {
            matrix(inputs[operand])
                .expect("only a matrix has parts")
                .part(part)
        };
        let parts = expansion
            .parts
            .iter()
            .map(part)
            .collect::<Result<Vec<_>>>()?;
        let inputs: Vec<_> = inputs.iter().copied().map(values).chain(&parts).collect();
        // SAFETY: the caller's promise, and each matrix has said what types its parts have.
        unsafe { expansion.program.run(&inputs, places, &numbers) }
    }
}
