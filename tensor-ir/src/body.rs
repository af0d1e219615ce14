//! Prints formulas as Rust, to be compiled into the caller's crate.
//!
//! Only the scalar formula is printed. The library owns the loops around it, which keeps the caller's
//! build short.

use crate::{
    DType,
    formula::{Formula, Instruction},
    plan::{Combine, Head, Plan, Work},
};
use std::{collections::HashSet, fmt::Write};

/// The name under which the printed code expects the hidden module of the `indicial` crate.
pub const LIBRARY: &str = "__indicial";

/// An expression of type `&[Body]` with the bodies that the plans can use.
pub fn bodies(plans: &[Plan]) -> String {
    let mut entries: Vec<(&Formula, String)> = Vec::new();
    let mut steps: Vec<_> = plans.iter().flat_map(|plan| &plan.steps).rev().collect();
    while let Some(step) = steps.pop() {
        let (head, passes) = match &step.work {
            Work::Kernel(kernel) => (&kernel.head, &kernel.passes[..]),
            Work::Recurrence(pass) => (&None, std::slice::from_ref(pass)),
            Work::Loop(inner) => {
                steps.extend(&inner.body.steps);
                continue;
            }
            _ => continue,
        };
        if let Some(Head::Tile { pass, columns }) = head
            && let Combine::Fold(fold) = pass.sinks[0].combine
        {
            let fold = format!("{LIBRARY}::function::{:?}", fold.op());
            entries.push((
                &pass.formula,
                format!("tile::<F, {fold}, {}, {columns}>", pass.inputs.len()),
            ));
        }
        for pass in passes {
            let arity = format!(
                "map::<F, {}, {}>",
                pass.inputs.len(),
                pass.formula.outputs.len()
            );
            entries.push((&pass.formula, arity));
            entries.extend(
                pass.is_one_sum()
                    .then(|| (&pass.formula, format!("sum::<F, {}>", pass.inputs.len()))),
            );
        }
    }
    let mut source = String::from("&[");
    let mut printed = HashSet::new();
    for entry @ (formula, constructor) in &entries {
        if is_worth_compiling(formula, !constructor.starts_with("map")) && printed.insert(entry) {
            let fingerprint = formula.fingerprint();
            let _ = write!(
                source,
                "{{ {} {LIBRARY}::Body::{constructor}({fingerprint}u64) }},",
                scalar(formula)
            );
        }
    }
    source + "]"
}

/// A single operation is already one loop in the interpreter, unless the body also reduces.
fn is_worth_compiling(formula: &Formula, is_fused: bool) -> bool {
    let is_plain = |(step, dtype): &(Instruction, DType)| {
        matches!(dtype, DType::F32 | DType::Bool)
            && !matches!(step, Instruction::Cast(DType::F16 | DType::BF16, _))
    };
    let calls = formula
        .steps
        .iter()
        .filter(|(step, _)| matches!(step, Instruction::Call(..)))
        .count();
    let ends_are_single = formula
        .input_types()
        .chain(formula.output_types())
        .all(|dtype| dtype == DType::F32);
    formula.steps.iter().all(is_plain) && ends_are_single && (is_fused || calls > 1)
}

/// A struct `F` that implements the library's `Formula`.
fn scalar(formula: &Formula) -> String {
    let name = |step: &usize| format!("__v{step}");
    let mut lets = String::new();
    for (position, (step, _)) in formula.steps.iter().enumerate() {
        let call = |op: &str, arguments: Vec<String>| {
            let padded: Vec<_> = (0..3)
                .map(|n| arguments.get(n).map_or("0.0", String::as_str))
                .collect();
            let function = format!("<{LIBRARY}::function::{op} as {LIBRARY}::function::Function>");
            format!("{function}::single::<true>([{}])", padded.join(", "))
        };
        let value = match step {
            Instruction::Input(slot) => format!("__inputs[{slot}]"),
            Instruction::Const(value) => {
                format!(
                    "{LIBRARY}::Single::from_bits({}u32)",
                    (value.to_f64() as f32).to_bits()
                )
            }
            Instruction::Call(op, arguments) => {
                call(&format!("{op:?}"), arguments.iter().map(name).collect())
            }
            Instruction::Cast(DType::Bool, from) => call("Ne", vec![name(from)]),
            Instruction::Cast(_, from) => name(from),
        };
        let _ = write!(lets, "let {} = {value};", name(&position));
    }
    let (inputs, outputs) = (formula.input_types().count(), formula.outputs.len());
    let results: Vec<_> = formula.outputs.iter().map(name).collect();
    format!(
        "struct F; impl {LIBRARY}::Formula<{inputs}, {outputs}> for F {{ #[inline(always)] \
         fn eval(__inputs: [{LIBRARY}::Single; {inputs}]) -> [{LIBRARY}::Single; {outputs}] {{ {lets} [{}] }} }}",
        results.join(", ")
    )
}
