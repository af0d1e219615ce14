//! Prints formulas as Rust, to be compiled into the caller's crate.
//!
//! Only the scalar formula is printed. The library owns the loops around it, which keeps the caller's
//! build short.

use crate::{
    DType,
    floats::FloatPart,
    formula::Instruction,
    plan::{Combine, Fold, Head, Plan, Work},
};
use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
};

/// The name under which the printed code expects the hidden module of the `indicial` crate.
pub const LIBRARY: &str = "__indicial";

/// The name of the type parameter, a `Real`, that the printed code computes in.
pub const REAL: &str = "__Real";

/// A constant expression of type `&[Body]` with the bodies that the plans can use, unless there are none.
pub fn bodies(plans: &[Plan]) -> Option<String> {
    let mut entries = Entries::default();
    let mut steps: Vec<_> = plans.iter().flat_map(|plan| &plan.steps).rev().collect();
    while let Some(step) = steps.pop() {
        let (head, passes) = match &step.work {
            Work::Kernel(kernel) => (&kernel.head, &kernel.passes[..]),
            Work::Recurrence(pass, carries) => {
                if let Some((part, stride)) = carries
                    .as_ref()
                    .and_then(|it| FloatPart::of_recurrence(pass, it))
                {
                    let more = format!("{}, {}", part.outputs.len(), stride.carries.0);
                    entries.add(&part, None, "steps", &more);
                }
                (&None, std::slice::from_ref(pass))
            }
            Work::Loop(inner) => {
                steps.extend(&inner.body.steps);
                continue;
            }
            _ => continue,
        };
        if let Some(Head::Tile { pass, columns }) = head
            && let Combine::Fold(fold) = pass.sinks[0].combine
            && let Some(part) =
                FloatPart::of(&pass.formula).filter(|it| it.is_all_of(&pass.formula))
        {
            let factors = part.factors().filter(|_| fold == Fold::Sum);
            let fold = format!("{LIBRARY}::function::{:?}", fold.op());
            entries.add(&part, factors, "tile", &format!("{fold}, {columns}"));
        }
        for (pass, part) in passes
            .iter()
            .filter_map(|it| Some((it, FloatPart::of(&it.formula)?)))
        {
            let (outputs, sums) = (part.outputs.len(), pass.summed_outputs());
            // A single operation is already one loop in the interpreter, unless the body also reduces.
            if part.calls().count() > 1 {
                entries.add(&part, None, "map", &format!("{outputs}, 0"));
            }
            if sums != 0 && part.outputs == pass.formula.outputs {
                entries.add(&part, None, "map", &format!("{outputs}, {sums}"));
            }
        }
    }
    let Entries {
        definitions, calls, ..
    } = entries;
    (!calls.is_empty()).then(|| format!("{{ {definitions} &[{}] }}", calls.join(",")))
}

/// Calls of `Body`'s constructors, and the formulas that they name. Each is printed once.
#[derive(Default)]
struct Entries {
    definitions: String,
    /// The number in the name of each formula.
    numbers: HashMap<String, usize>,
    calls: Vec<String>,
    printed: HashSet<String>,
}

impl Entries {
    /// Takes the constructor's further generic arguments.
    fn add(
        &mut self,
        part: &FloatPart,
        factors: Option<[usize; 2]>,
        constructor: &str,
        more: &str,
    ) {
        let (inputs, constants, outputs) =
            (part.inputs.len(), part.constants.len(), part.outputs.len());
        let (items, next) = (scalar(part, factors), self.numbers.len());
        let number = *self.numbers.entry(items).or_insert_with_key(|items| {
            let header = format!("{LIBRARY}::Formula<{inputs}, {constants}, {outputs}>");
            let _ = write!(
                self.definitions,
                "struct __F{next}; impl {header} for __F{next} {{ {items} }}"
            );
            next
        });
        let number_type = match part.dtype.is_float() {
            true => REAL.into(),
            false => format!("{LIBRARY}::types::{}", part.dtype),
        };
        let fingerprint = part.formula.fingerprint();
        let call = format!(
            "{LIBRARY}::Body::{constructor}::<{number_type}, __F{number}, {inputs}, {constants}, {more}>({fingerprint}u64)"
        );
        if self.printed.insert(call.clone()) {
            self.calls.push(call);
        }
    }
}

/// The items of an implementation of the library's `Formula`.
fn scalar(part: &FloatPart, factors: Option<[usize; 2]>) -> String {
    let (formula, inputs) = (&part.formula, part.inputs.len());
    let name = |step: &usize| format!("__v{step}");
    let mut lets = String::new();
    for (position, (step, _)) in formula.steps.iter().enumerate() {
        let call = |op: &str, arguments: Vec<String>| {
            let padded = [0, 1, 2].map(|n| arguments.get(n).map_or("T::ZERO", String::as_str));
            format!(
                "T::call::<{LIBRARY}::function::{op}>([{}])",
                padded.join(", ")
            )
        };
        let value = match step {
            Instruction::Input(slot) if *slot < inputs => format!("__inputs[{slot}]"),
            Instruction::Input(slot) => format!("__constants[{}]", slot - inputs),
            Instruction::Const(value) if value.to_bool() => "T::ONE".into(),
            Instruction::Const(_) => "T::ZERO".into(),
            Instruction::Call(op, arguments) => {
                call(&format!("{op:?}"), arguments.iter().map(name).collect())
            }
            Instruction::Cast(DType::Bool, from) => call("Ne", vec![name(from)]),
            Instruction::Cast(_, from) => name(from),
        };
        let _ = write!(lets, "let {} = {value};", name(&position));
    }
    let (constants, outputs) = (part.constants.len(), formula.outputs.len());
    let results: Vec<_> = formula.outputs.iter().map(name).collect();
    let signature = format!(
        "<T: {LIBRARY}::BodyNumber>(__inputs: [T; {inputs}], __constants: [T; {constants}])"
    );
    let factors = factors.map_or(String::new(), |[a, b]| {
        let (a, b) = (name(&a), name(&b));
        format!("#[inline(always)] fn factors{signature} -> ::core::option::Option<[T; 2]> {{ {lets} ::core::option::Option::Some([{a}, {b}]) }}")
    });
    format!(
        "const IS_BASIC: {LIBRARY}::types::bool = {}; #[inline(always)] \
         fn eval{signature} -> [T; {outputs}] {{ {lets} [{}] }} {factors}",
        part.is_basic(),
        results.join(", ")
    )
}
