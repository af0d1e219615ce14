//! Binds the steps of a plan in order.

use super::{
    check::{self, Finding},
    command::{Bound, Command},
    frame::{Frame, Given, Target},
    repeat::repeat,
    tiles::stream,
    uniforms::Uniforms,
};
use crate::{
    Backend, Result,
    trace::{KernelKind, Label},
};
use indicial_ir::{
    IndexId, Int, Primitive, Role,
    plan::{Combine, Course, Head, Input, Kernel, Pass, Plan, PrimitiveStep, Work},
    sizes::Sizes,
};
use std::{any::Any, ops::ControlFlow};

/// A plan, compiled for one device.
pub trait Code: Send + Sync {
    /// Adds the launches of one step: the probe of a check, the copy of a view, a kernel, a recurrence or a primitive.
    fn bind(&self, frame: &mut Frame, step: usize) -> Result<()>;

    /// Whether some of the step is code made for its formula.
    fn is_compiled(&self, step: usize) -> bool;
}

/// The code of a plan and of the bodies of its loops.
pub struct Compiled {
    code: Box<dyn Code>,
    /// By step.
    bodies: Vec<Option<Self>>,
}

impl Compiled {
    pub fn new(backend: &'static dyn Backend, plan: &Plan, hints: &dyn Any) -> Self {
        let body = |work: &Work| match work {
            Work::Loop(inner) => Some(Self::new(backend, &inner.body, hints)),
            _ => None,
        };
        Self {
            code: backend.compile(plan, hints),
            bodies: plan.steps.iter().map(|step| body(&step.work)).collect(),
        }
    }

    fn bind(&self, frame: &mut Frame, step: usize) -> Result<()> {
        match (&frame.plan.steps[step].work, &self.bodies[step]) {
            (Work::Loop(inner), Some(body)) => match &inner.course {
                Course::Tiles(tiling) => stream(frame, inner, tiling, body),
                _ => repeat(frame, inner, body),
            },
            _ => self.code.bind(frame, step),
        }
    }

    fn is_compiled(&self, step: usize) -> bool {
        match &self.bodies[step] {
            Some(body) => (0..body.bodies.len()).any(|step| body.is_compiled(step)),
            None => self.code.is_compiled(step),
        }
    }
}

pub fn bind(
    plan: &Plan,
    code: &Compiled,
    sizes: Sizes,
    operands: &[Given],
    target: Target,
    reports: &[Int],
) -> Result<Bound> {
    let mut frame = Frame::new(plan, sizes, operands, target);
    let mut fails = false;
    for step in 0..plan.steps.len() {
        fails = bind_step(&mut frame, code, step)?.is_break();
        if fails {
            break;
        }
    }
    let written = |operand: usize| {
        let tensor = &plan.program.tensors[operand];
        (tensor.role == Role::Place).then(|| tensor.name[..].into())
    };
    Ok(Bound {
        results: if fails { Vec::new() } else { frame.outcomes()? },
        uniforms: Uniforms::new(plan, |int| frame.int(int)),
        reports: reports.iter().map(|int| frame.int(int)).collect(),
        written: plan.program.operands().map(written).collect(),
        commands: frame.commands,
        shifts: frame.shifts.into_inner(),
        assumptions: frame.assumptions.into_inner(),
    })
}

/// Breaks at a check that fails for these sizes.
fn bind_step(frame: &mut Frame, code: &Compiled, number: usize) -> Result<ControlFlow<()>> {
    let step = &frame.plan.steps[number];
    let traced = |frame: &mut Frame, kind, name: &str, sizes: Vec<usize>| -> Result<()> {
        let before = frame.allocated;
        frame.commands.push(Command::StartClock);
        code.bind(frame, number)?;
        let label = Label {
            kind,
            name: name.into(),
            sizes,
            allocated_bytes: frame.allocated - before,
            is_compiled: code.is_compiled(number),
            tensor_cores: frame.tensor_cores.take(),
        };
        frame.commands.push(Command::Record(label.into()));
        Ok(())
    };
    match &step.work {
        Work::Check(check, probe) => match (check::examine(frame, check, probe.is_some()), probe) {
            (Finding::Depends(verdict), Some(probe)) => {
                code.bind(frame, number)?;
                let extremes = [0, 1]
                    .map(|sink| frame.origin(probe.sinks[sink].access.tensor).buffer as usize);
                let source = check::source(frame, check);
                frame
                    .commands
                    .push(Command::Judge(extremes, verdict, source));
            }
            (Finding::Fails(error), _) => {
                frame.commands.push(Command::Fail(error));
                return Ok(ControlFlow::Break(()));
            }
            _ => {}
        },
        Work::View(copy) => {
            let (Input::Load(source), target) = (&copy.inputs[0], &copy.sinks[0].access) else {
                unreachable!("a view reads a tensor");
            };
            if !frame.define_view(target, source) {
                traced(
                    frame,
                    KernelKind::Copy,
                    frame.name(target.tensor),
                    ranges(frame, &copy.indices),
                )?;
            }
        }
        Work::Kernel(kernel) => traced(
            frame,
            kind(kernel),
            &kernel.name,
            ranges(frame, &largest_loop(frame, kernel)),
        )?,
        Work::Loop(inner) => {
            let mut names: Vec<_> = inner.outputs.iter().map(|&it| frame.name(it)).collect();
            names.retain(|name| !name.is_empty());
            names.dedup();
            let last = inner
                .outputs
                .last()
                .map_or(vec![], |&it| frame.shape(it).into());
            let (kind, sizes) = match &inner.course {
                Course::Once => (KernelKind::Recurrence, last),
                Course::Steps { .. } => (KernelKind::Loop, last),
                Course::Tiles(tiling) => (KernelKind::Chain, ranges(frame, &tiling.widest)),
            };
            traced(frame, kind, &names.join(", "), sizes)?;
        }
        Work::Recurrence(..) => code.bind(frame, number)?,
        Work::Primitive(PrimitiveStep {
            primitive,
            operands,
            result,
        }) => match primitive {
            // It is part of a check.
            Primitive::Disorder { .. } => code.bind(frame, number)?,
            Primitive::Sort { .. } | Primitive::Search { .. } => {
                traced(
                    frame,
                    KernelKind::Sort,
                    frame.name(*result),
                    frame.shape(operands[operands.len() - 1]).into(),
                )?;
            }
            Primitive::SparseProduct { .. } | Primitive::Sampled => {
                let sizes = [frame.shape(*result), &frame.shape(operands[0])[..1]].concat();
                traced(frame, KernelKind::Contraction, frame.name(*result), sizes)?;
            }
        },
    }
    step.release
        .iter()
        .for_each(|&tensor| frame.release(tensor));
    Ok(ControlFlow::Continue(()))
}

fn ranges(frame: &Frame, indices: &[IndexId]) -> Vec<usize> {
    indices.iter().map(|&index| frame.size(index)).collect()
}

fn kind(kernel: &Kernel) -> KernelKind {
    let mut sinks = kernel.passes.iter().flat_map(|pass| &pass.sinks);
    match kernel.head {
        Some(Head::Contraction { .. }) => KernelKind::Contraction,
        Some(Head::Tile { .. }) => KernelKind::Tile,
        Some(Head::Walk(_)) => KernelKind::Chain,
        None if sinks
            .clone()
            .any(|sink| sink.combine == Combine::Add || !sink.access.is_affine()) =>
        {
            KernelKind::Scatter
        }
        None if sinks.any(|sink| sink.combine != Combine::Store) => KernelKind::Row,
        None => KernelKind::Map,
    }
}

/// The indices of the kernel's largest loop, with those that it reduces last.
fn largest_loop(frame: &Frame, kernel: &Kernel) -> Vec<IndexId> {
    let of_pass = |pass: &Pass| {
        let kept = pass
            .indices
            .iter()
            .filter(|index| !pass.serial.contains(index));
        kept.chain(&pass.serial).copied().collect()
    };
    match &kernel.head {
        Some(Head::Contraction { factors, target }) => {
            let mut indices = Vec::new();
            for access in [target].into_iter().chain(factors) {
                for subscript in &access.subscripts {
                    let known = indices.len();
                    frame.for_each_factor(subscript, |index, _| {
                        indices.extend((!indices.contains(&index)).then_some(index))
                    });
                    indices[known..].sort_unstable();
                }
            }
            indices
        }
        Some(Head::Tile { pass, .. }) => of_pass(pass),
        Some(Head::Walk(walk)) => walk.map.indices.clone(),
        None => kernel
            .passes
            .iter()
            .rev()
            .max_by_key(|pass| frame.volume(&pass.indices))
            .map_or(vec![], of_pass),
    }
}
