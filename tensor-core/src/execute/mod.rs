//! Runs a plan's steps on the device that its operands are on.

mod chain;
mod check;
pub mod contraction;
mod frame;
mod specialised;

pub use frame::{Frame, Strided, even_stride, uniforms};
pub use specialised::Specialised;

use crate::{
    Device, Error, ErrorKind, KernelKind, Result,
    cpu::{self, Body, Settings, Shortcuts},
    cuda,
    raw::RawTensor,
    site::{self, Results},
    storage::{Home, Reserve},
    trace::Stopwatch,
};
use indicial_ir::{
    Role, Scalar,
    plan::{Combine, Head, Input, Kernel, Plan, Work},
    sizes::Sizes,
};
use smallvec::SmallVec;

/// A plan, with its code for each device.
pub struct Executable {
    pub plan: Plan,
    cpu: cpu::Code,
    places: usize,
    shortcuts: Shortcuts,
    cuda: cuda::Code,
}

impl Executable {
    pub fn new(plan: Plan, bodies: &[Body], settings: Settings) -> Self {
        let places = plan.program.tensors.iter().filter(|tensor| tensor.role == Role::Place).count();
        Self {
            places,
            cpu: cpu::Code::new(&plan, bodies, settings),
            shortcuts: Shortcuts::new(&plan),
            cuda: Default::default(),
            plan,
        }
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
    #[inline]
    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        self.run_sized(inputs, places, numbers, None)
    }

    /// [`Self::run`], given what [`Self::sizes`] found for the same operands, if that is known.
    #[inline]
    pub fn run_sized(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
        sizes: Option<Sizes>,
    ) -> Result<Results> {
        let are_writable = places.len() == self.places && places.iter_mut().all(|place| place.is_writable());
        // SAFETY: all places were passed as such, and may be written.
        if are_writable && let Some(outcome) = unsafe { self.shortcut(inputs, places, numbers) } {
            return outcome;
        }
        self.run_in_full(inputs, places, numbers, sizes)
    }

    /// # Safety
    /// All the plan's places must be among `places`, and writable.
    #[inline]
    unsafe fn shortcut(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        numbers: &[Scalar],
    ) -> Option<Result<Results>> {
        if Reserve::is_open() {
            return None;
        }
        // SAFETY: the caller's promise.
        let run =
            |operands: &[&RawTensor]| unsafe { self.shortcuts.run(&self.plan, &self.cpu, operands, numbers) };
        if places.is_empty() {
            return run(inputs);
        }
        run(&inputs.iter().copied().chain(places.iter().map(|place| &**place)).collect::<SmallVec<[_; 8]>>())
    }

    pub fn lone(&self, inputs: &[&RawTensor]) -> Option<cpu::Lone> {
        self.shortcuts.lone(&self.cpu, inputs).filter(|_| self.places == 0)
    }

    /// Whether every check comes before all other steps.
    pub fn checks_first(&self) -> bool {
        self.plan.steps.is_sorted_by_key(|step| !matches!(step.work, Work::Check(..)))
    }

    /// Runs only the leading checks, and returns the device.
    pub fn check(&self, inputs: &[&RawTensor], numbers: &[Scalar]) -> Result<Device> {
        let sizes = self.sizes(inputs, &[], numbers)?;
        let mut frame = Frame::new(
            &self.plan,
            sizes,
            inputs.iter().copied(),
            self.cpu.isa,
            self.device(inputs.iter().copied())?,
        );
        let checks = self.plan.steps.iter().take_while(|step| matches!(step.work, Work::Check(..))).count();
        (0..checks).try_for_each(|step| self.step(&mut frame, step))?;
        Ok(frame.device)
    }

    /// Takes the places after the inputs, and writes them where they are.
    ///
    /// # Safety
    /// Nothing else may use the elements that the plan writes meanwhile, and no two positions of a place may share one.
    pub unsafe fn run_into(&self, operands: &[&RawTensor], numbers: &[Scalar]) -> Result<()> {
        self.run_steps(
            operands.iter().copied(),
            self.sizes(operands, &[], numbers)?,
            self.device(operands.iter().copied())?,
        )
        .map(drop)
    }

    fn run_steps<'a>(
        &'a self,
        operands: impl Iterator<Item = &'a RawTensor>,
        sizes: Sizes<'a>,
        device: Device,
    ) -> Result<Results> {
        let mut frame = Frame::new(&self.plan, sizes, operands, self.cpu.isa, device);
        (0..self.plan.steps.len()).try_for_each(|step| self.step(&mut frame, step))?;
        Ok(self.plan.program.results.iter().map(|&result| frame.tensor(result).clone()).collect())
    }

    #[inline(never)]
    fn run_in_full(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
        sizes: Option<Sizes>,
    ) -> Result<Results> {
        let sizes = sizes.map_or_else(|| self.sizes(inputs, places, numbers), Ok)?;
        let program = &self.plan.program;
        let device = self.device(inputs.iter().copied().chain(places.iter().map(|place| &**place)))?;
        let is_place = |&tensor: &usize| program.tensors[tensor].role == Role::Place;
        assert_eq!(self.places, places.len(), "a place was passed as an input");
        for (place, tensor) in places.iter_mut().zip(program.operands().filter(is_place)) {
            make_writable(place, &program.tensors[tensor].name)?;
        }
        // Trying again keeps the rounding the same whether or not a place was shared.
        if !places.is_empty()
            // SAFETY: now they are writable.
            && let Some(outcome) = unsafe { self.shortcut(inputs, places, numbers) }
        {
            return outcome;
        }
        self.run_steps(inputs.iter().copied().chain(places.iter().map(|place| &**place)), sizes, device)
    }

    /// The one device that all operands are on.
    fn device<'a>(&self, operands: impl Iterator<Item = &'a RawTensor>) -> Result<Device> {
        let program = &self.plan.program;
        let name = |position| &program.tensors[program.operands().nth(position).unwrap_or(0)].name;
        let mut found = None;
        for (position, operand) in operands.enumerate() {
            let Home::Device(device) = operand.home() else {
                return Err(Error::new(
                    ErrorKind::Device,
                    format!("`{}` has no dense values", name(position)),
                ));
            };
            let first = *found.get_or_insert(device);
            if first != device {
                let (one, other) = (name(0), name(position));
                let message =
                    format!("`{one}` is on {first} but `{other}` is on {device}; move one with `to`");
                return Err(Error::new(ErrorKind::Device, message));
            }
        }
        Ok(found.cloned().unwrap_or_else(Device::of_new_tensors))
    }

    fn step(&self, frame: &mut Frame, number: usize) -> Result<()> {
        let step = &self.plan.steps[number];
        let run = |frame: &mut Frame| match frame.device.is_cpu() {
            true => self.cpu.run(frame, number),
            false => self.cuda.run(frame, number),
        };
        let timed = |frame: &mut Frame, kind: &dyn Fn() -> KernelKind, name: &str| {
            let (stopwatch, before) = (Stopwatch::start(), frame.allocated);
            run(frame)?;
            if let Some(stopwatch) = stopwatch {
                let is_compiled = !frame.device.is_cpu() || self.cpu.is_compiled(number);
                frame.device.settle()?;
                stopwatch.record(kind(), name, frame.allocated - before, is_compiled);
            }
            Ok(())
        };
        match &step.work {
            Work::Check(check, probe) => check::run(frame, check, probe.as_ref(), run)?,
            Work::View(copy) => {
                let (Input::Load(source), target) = (&copy.inputs[0], &copy.sinks[0].access) else {
                    unreachable!("a view reads a tensor");
                };
                if !frame.define_view(target, source) {
                    timed(frame, &|| KernelKind::Copy, frame.name(target.tensor))?;
                }
            }
            Work::Kernel(kernel) => timed(frame, &|| kind(kernel), &kernel.name)?,
        }
        step.release.iter().for_each(|&tensor| frame.release(tensor));
        Ok(())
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

pub fn kind(kernel: &Kernel) -> KernelKind {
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
