//! Runs plans on the CPU.
//!
//! `pass/` runs one loop nest over one block, `rows` schedules passes for map, row and scatter kernels,
//! `product/` has the drivers of contractions and tiles, and `simd/` the innermost loops.

mod blocks;
mod check;
mod frame;
mod pass;
mod product;
mod rows;
pub(crate) mod simd;
mod streams;
mod threads;
mod transpose;

pub use simd::{Body, Formula, Isa};
pub use threads::isolated;

use crate::{
    Error, ErrorKind, KernelKind, Result,
    raw::RawTensor,
    site::{self, Results},
    trace::Stopwatch,
};
use frame::Frame;
use indicial_ir::{
    Role, Scalar,
    plan::{Combine, Head, Input, Kernel, Pass, Plan, Work},
    sizes::Sizes,
};
use pass::{Job, Routine};
use simd::Tiler;
use std::cell::Cell;

/// Choices that tests override, to run every path on one machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub isa: Isa,
    pub use_bodies: bool,
}

thread_local! {
    static OVERRIDE: Cell<Option<Settings>> = const { Cell::new(None) };
}

impl Settings {
    pub(crate) fn current() -> Self {
        OVERRIDE.get().unwrap_or_else(|| Self { isa: Isa::best(), use_bodies: true })
    }

    /// Every combination that this CPU can run.
    pub fn all() -> impl Iterator<Item = Self> {
        Isa::available().flat_map(|isa| [false, true].map(|use_bodies| Self { isa, use_bodies }))
    }

    /// Runs `work` with these settings on this thread.
    pub fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = OVERRIDE.replace(Some(self));
        let value = work();
        OVERRIDE.set(outer);
        value
    }
}

/// A plan, with code for each of its passes.
pub struct Executable {
    plan: Plan,
    code: Vec<Code>,
    isa: Isa,
}

/// The code of one step.
#[derive(Default)]
struct Code {
    routines: Vec<Routine>,
    /// For a tile: the compiled step if there is one, and the plain pass otherwise.
    tile: Option<(Option<Tiler>, Routine)>,
}

impl Executable {
    pub fn new(plan: Plan, bodies: &[Body], Settings { isa, use_bodies }: Settings) -> Self {
        let bodies = if use_bodies { bodies } else { &[] };
        let routine = |pass: &Pass| {
            Routine::new(&pass.formula, Body::find_map(bodies, &pass.formula, isa), isa)
                .with_sum(Body::find_sum(bodies, pass, isa))
        };
        let code = |work: &Work| match work {
            Work::Check(_, probe) => Code { routines: probe.iter().map(routine).collect(), tile: None },
            Work::View(copy) => Code { routines: vec![routine(copy)], tile: None },
            Work::Kernel(Kernel { head, passes, .. }) => Code {
                routines: passes.iter().map(routine).collect(),
                tile: match head {
                    Some(Head::Tile { pass, columns }) => {
                        Some((Body::find_tile(bodies, pass, *columns, isa), routine(pass)))
                    }
                    _ => None,
                },
            },
        };
        Self { code: plan.steps.iter().map(|step| code(&step.work)).collect(), plan, isa }
    }

    pub fn sizes<'a>(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        numbers: &'a [Scalar],
    ) -> Result<Sizes<'a>> {
        let shapes = inputs.iter().map(|input| input.sizes()).chain(places.iter().map(|place| place.sizes()));
        self.plan
            .rules
            .resolve(&self.plan.program, shapes, numbers)
            .map_err(|message| Error::new(ErrorKind::Shape, message))
    }

    /// Takes operands with the signature that the plan was made for.
    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let (program, sizes) = (&self.plan.program, self.sizes(inputs, places, numbers)?);
        let is_place = |&tensor: &usize| program.tensors[tensor].role == Role::Place;
        assert_eq!(
            program.operands().filter(is_place).count(),
            places.len(),
            "a place was passed as an input"
        );
        for (place, tensor) in places.iter_mut().zip(program.operands().filter(is_place)) {
            make_writable(place, &program.tensors[tensor].name)?;
        }

        let operands = inputs.iter().copied().chain(places.iter().map(|place| &**place));
        let mut frame = Frame::new(&self.plan, sizes, operands, self.isa);
        for (step, code) in self.plan.steps.iter().zip(&self.code) {
            match &step.work {
                Work::Check(check, probe) => {
                    check::run(
                        &mut frame,
                        check,
                        probe.as_ref().map(|pass| Job { pass, routine: &code.routines[0] }),
                    )?;
                }
                Work::View(pass) => view(&mut frame, Job { pass, routine: &code.routines[0] })?,
                Work::Kernel(kernel) => run_kernel(&mut frame, kernel, code)?,
            }
            step.release.iter().for_each(|&tensor| frame.release(tensor));
        }
        Ok(program.results.iter().map(|&result| frame.tensor(result).clone()).collect())
    }
}

/// Copies a tensor that is about to be written, unless it may be written where it is.
pub fn make_writable(place: &mut RawTensor, name: &str) -> Result<()> {
    if !place.is_writable() {
        let stopwatch = Stopwatch::start();
        let mut copy = crate::trace::unrecorded(|| site::copy(&place.detached(), place.dtype()))?;
        copy.track = place.track.take();
        *place = copy;
        if let Some(stopwatch) = stopwatch {
            stopwatch.record(KernelKind::Copy, name, place.layout().len() * place.dtype().size(), false);
        }
    }
    Ok(())
}

fn view(frame: &mut Frame, copy: Job) -> Result<()> {
    let (Input::Load(source), target) = (&copy.pass.inputs[0], &copy.pass.sinks[0].access) else {
        unreachable!("a view reads a tensor");
    };
    if frame.define_view(target, source) {
        return Ok(());
    }
    let (stopwatch, before) = (Stopwatch::start(), frame.allocated);
    rows::run_alone(frame, copy)?;
    if let Some(stopwatch) = stopwatch {
        stopwatch.record(KernelKind::Copy, frame.name(target.tensor), frame.allocated - before, false);
    }
    Ok(())
}

fn run_kernel(frame: &mut Frame, kernel: &Kernel, code: &Code) -> Result<()> {
    let (stopwatch, before) = (Stopwatch::start(), frame.allocated);
    let jobs: smallvec::SmallVec<[Job; 8]> =
        kernel.passes.iter().zip(&code.routines).map(|(pass, routine)| Job { pass, routine }).collect();
    let epilogue = product::Epilogue { jobs: &jobs, locals: &kernel.locals };
    match (&kernel.head, &code.tile) {
        (Some(Head::Contraction { factors, target }), _) => {
            product::contract(frame, factors, target, epilogue)?
        }
        (Some(Head::Tile { pass, columns }), Some((tiler, routine))) => {
            product::tile(frame, Job { pass, routine }, *columns, *tiler, epilogue)?;
        }
        _ => rows::run(frame, &jobs, &kernel.locals)?,
    }
    if let Some(stopwatch) = stopwatch {
        let compiled =
            code.routines.iter().any(Routine::is_compiled) || matches!(code.tile, Some((Some(_), _)));
        stopwatch.record(kind(kernel), &kernel.name, frame.allocated - before, compiled);
    }
    Ok(())
}

fn kind(kernel: &Kernel) -> KernelKind {
    let mut sinks = kernel.passes.iter().flat_map(|pass| &pass.sinks);
    match kernel.head {
        Some(Head::Contraction { .. }) => KernelKind::Contraction,
        Some(Head::Tile { .. }) => KernelKind::Tile,
        None if sinks.clone().any(|sink| sink.combine == Combine::Add || !sink.access.is_affine()) => {
            KernelKind::Scatter
        }
        None if sinks.any(|sink| sink.combine != Combine::Store) => KernelKind::Row,
        None => KernelKind::Map,
    }
}
