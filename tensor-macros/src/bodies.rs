//! The formulas to compile into the caller's crate.
//!
//! The macro cannot see types, so it plans the program for the likeliest ones. Where the guess is wrong,
//! no formula matches at run time and the interpreter takes over.

use indicial_ir::{plan::Plan, *};

/// A constant expression of type `&[Body]`, unless there are none.
pub fn likely(program: &Program) -> Option<String> {
    let mut tensors = vec![(DType::F32, 0); program.tensors.len()];
    for statement in &program.statements {
        statement.for_each_access(&mut |access| {
            tensors[access.tensor].1 = tensors[access.tensor].1.max(access.subscripts.len());
            for subscript in &access.subscripts {
                subscript.for_each_lookup(&mut |lookup| tensors[lookup.tensor].0 = DType::I64);
            }
        });
        statement.value.walk(&mut |expr| {
            let conditions = match expr {
                Expr::Call(Op::Select, arguments) => &arguments[..1],
                Expr::Call(Op::And | Op::Or | Op::Not, arguments) => arguments,
                _ => &[],
            };
            for condition in conditions {
                if let Expr::Read(access) = condition {
                    tensors[access.tensor].0 = DType::Bool;
                }
            }
        });
    }
    let signature = Signature {
        operands: program.operands().map(|tensor| tensors[tensor]).collect(),
        numbers: vec![DType::F32; program.numbers],
    };
    let typed = elaborate(program, &signature).ok();
    let typed = typed.filter(|typed| !complex::is_used(typed))?;
    // A write to the caller's tensor is seldom differentiated.
    let is_pure = program
        .tensors
        .iter()
        .all(|tensor| tensor.role != Role::Place);
    let tracked: Vec<_> = signature
        .operands
        .iter()
        .map(|(dtype, _)| dtype.is_float())
        .collect();
    let derivative = is_pure.then(|| gradient::differentiate(&typed, &tracked));
    let programs = [typed].into_iter().chain(
        derivative
            .into_iter()
            .flat_map(|it| [it.forward, it.backward]),
    );
    body::bodies(&programs.map(Plan::new).collect::<Vec<_>>())
}
