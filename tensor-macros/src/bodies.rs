//! The formulas to compile into the caller's crate.
//!
//! The macro cannot see types, so it plans the program for the likeliest ones. Where the guess is wrong,
//! no formula matches at run time and the interpreter takes over.

use indicial_ir::{plan::Plan, *};

/// A constant expression of type `&[Body]`, unless there are none.
pub fn likely(program: &Program) -> Option<String> {
    let mut plans = with_gradient(program).unwrap_or_default();
    // The interpreter is slow only on the integers of a recurrence.
    if recurrence::reads_early(program) {
        let guesses =
            [DType::I32, DType::I64].map(|it| elaborate(program, &signature(program, it)));
        let typed = guesses.into_iter().flatten().filter(|it| {
            it.dtypes
                .iter()
                .all(|it| it.is_integer() || *it == DType::Bool)
        });
        plans.extend(typed.map(Plan::new));
    }
    body::bodies(&plans)
}

/// Whatever is not a position or a condition has this type.
fn signature(program: &Program, dtype: DType) -> Signature {
    let mut tensors = vec![(dtype, 0); program.tensors.len()];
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
    Signature {
        operands: program.operands().map(|tensor| tensors[tensor]).collect(),
        numbers: vec![dtype; program.numbers],
    }
}

fn with_gradient(program: &Program) -> Option<Vec<Plan>> {
    let signature = signature(program, DType::F32);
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
    Some(programs.map(Plan::new).collect())
}
