//! Passes that are not in the plan.

use super::frame::Frame;
use indicial_ir::{
    Access, Op,
    formula::{Formula, Instruction},
    plan::{Combine, Fold, Input, Pass, Sink, Source},
};

/// A pass that defines `target` from one tensor or the product of two, folded over the indices that it lacks.
pub fn improvised(frame: &Frame, sources: &[&Access], target: &Access, fold: Fold) -> Pass {
    let dtype = frame.dtype(target.tensor).compute();
    let steps = (0..sources.len())
        .map(|input| (Instruction::Input(input), dtype))
        .collect();
    let mut formula = Formula {
        steps,
        outputs: vec![],
    };
    let mut source = Source::Input(0);
    if sources.len() == 2 {
        formula
            .steps
            .push((Instruction::Call(Op::Mul, vec![0, 1]), dtype));
        formula.outputs.push(2);
        source = Source::Output(0);
    }
    let slots = target.ordered_indices();
    let mut indices = slots.clone();
    for index in sources.iter().flat_map(|source| source.ordered_indices()) {
        if !indices.contains(&index) {
            indices.push(index);
        }
    }
    let serial = indices[slots.len()..].to_vec();
    let combine = if serial.is_empty() {
        Combine::Store
    } else {
        Combine::Fold(fold)
    };
    let inputs = sources
        .iter()
        .map(|&source| Input::Load(source.clone()))
        .collect();
    let sinks = vec![Sink {
        access: target.clone(),
        combine,
        source,
    }];
    Pass {
        indices,
        serial,
        slots,
        inputs,
        formula,
        sinks,
    }
}
