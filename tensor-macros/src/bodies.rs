//! The formulas to compile into the caller's crate.
//!
//! The macro cannot see types, so it plans the program for the likeliest ones. Where the guess is wrong,
//! no formula matches at run time and the interpreter takes over.

use indicial_ir::{plan::Plan, *};

/// An expression of type `&[Body]`.
pub fn likely(program: &Program) -> String {
    let mut tensors = vec![(DType::F32, 0); program.tensors.len()];
    for statement in &program.statements {
        statement.for_each_access(&mut |access| {
            tensors[access.tensor].1 = tensors[access.tensor].1.max(access.subscripts.len());
            for subscript in &access.subscripts {
                subscript.for_each_lookup(&mut |lookup| tensors[lookup.tensor].0 = DType::I64);
            }
        });
    }
    let signature = Signature {
        operands: program.operands().map(|tensor| tensors[tensor]).collect(),
        numbers: vec![DType::F32; program.numbers],
    };
    elaborate(program, &signature).map_or_else(|_| "&[]".into(), |typed| body::bodies(&Plan::new(typed)))
}
