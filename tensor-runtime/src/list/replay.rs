//! Which calls a list serves, and running it for one.

use crate::{
    Array, Device, Layout, Result,
    array::{allocate, out_of_memory},
    bind::{Bound, Command, Outcome},
    launch::{Arguments, Location},
    storage::Buffer,
    trace::{CallSite, Stopwatch},
};
use indicial_ir::{DType, Scalar};
use smallvec::SmallVec;

pub struct LaunchList {
    pub(super) device: Device,
    pub(super) is_host: bool,
    pub(super) operands: Vec<Form>,
    pub(super) alignment_mask: isize,
    pub(super) bound: Bound,
}

/// What the launches know of an operand.
pub(super) struct Form {
    pub dtype: DType,
    pub layout: Layout,
    /// The low bits of its origin.
    residue: isize,
}

impl LaunchList {
    pub(crate) fn new(device: Device, operands: &[&Array], bound: Bound) -> Self {
        let alignment_mask = device.backend().alignment() as isize - 1;
        let form = |operand: &&Array| Form {
            dtype: operand.dtype,
            layout: operand.layout.clone(),
            residue: operand.origin().offset & alignment_mask,
        };
        let operands = operands.iter().map(form).collect();
        Self {
            device,
            is_host: device.backend().is_host(),
            operands,
            alignment_mask,
            bound,
        }
    }

    #[inline(always)]
    pub(super) fn serves(&self, device: Device, operands: &[&Array], numbers: &[Scalar]) -> bool {
        let is_alike = |(
            operand,
            Form {
                layout, residue, ..
            },
        ): (&&Array, &Form)| {
            operand.layout.is_same_but_offset(layout)
                && operand.device == device
                && (self.alignment_mask == 0
                    || operand.origin().offset & self.alignment_mask == *residue)
        };
        self.device == device
            && operands.iter().zip(&self.operands).all(is_alike)
            && self.bound.assumptions.hold(|slot| numbers[slot])
    }

    /// The values of the executable's reports.
    pub fn reports(&self) -> &[i64] {
        &self.bound.reports
    }

    /// Runs the launches, and hands over the results in order.
    ///
    /// # Safety
    /// The list must have been found for these operands and numbers. Nothing else may use the elements that the plan
    /// writes meanwhile, and no two positions of a place may share one.
    #[inline]
    pub unsafe fn replay(
        &self,
        operands: &[&Array],
        numbers: &[Scalar],
        site: CallSite,
        mut result: impl FnMut(Array),
    ) -> Result<()> {
        let mut call = Replay::<()>::new();
        // SAFETY: the caller's promise.
        unsafe { call.run(self, operands, numbers, site)? };
        for outcome in &self.bound.results {
            result(call.take(self, operands, outcome));
        }
        Ok(())
    }
}

/// The state of one call. The operands' buffers come first, and are not owned.
pub(super) struct Replay<S = ()> {
    pub locations: SmallVec<[Location; 8]>,
    pub owned: SmallVec<[Option<Buffer>; 4]>,
    pub shifts: SmallVec<[isize; 4]>,
    pub spares: S,
    /// Those that are known of the operands' buffers.
    extremes: Vec<(usize, [i64; 2])>,
}

/// Where freed buffers go, and new ones are looked for first.
pub(super) trait Spares: Default {
    fn take(&mut self, bytes: usize) -> Option<Buffer>;
    fn keep(&mut self, buffer: Option<Buffer>);
}

impl Spares for () {
    #[inline(always)]
    fn take(&mut self, _: usize) -> Option<Buffer> {
        None
    }

    #[inline(always)]
    fn keep(&mut self, _: Option<Buffer>) {}
}

impl<S: Spares> Replay<S> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            spares: S::default(),
            extremes: Vec::new(),
            locations: SmallVec::new(),
            owned: SmallVec::new(),
            shifts: SmallVec::new(),
        }
    }

    /// # Safety
    /// That of [`LaunchList::replay`].
    unsafe fn run(
        &mut self,
        list: &LaunchList,
        operands: &[&Array],
        numbers: &[Scalar],
        site: CallSite,
    ) -> Result<()> {
        let LaunchList { device, bound, .. } = list;
        if !list.is_host {
            for (operand, written) in operands.iter().zip(&bound.written) {
                device
                    .backend()
                    .admit(&operand.buffer, written.as_deref())?;
            }
            let numbered = operands.iter().enumerate();
            (self.extremes)
                .extend(numbered.filter_map(|(at, it)| Some((at, it.buffer.extremes()?))));
        }
        operands
            .iter()
            .for_each(|operand| self.locations.push(operand.origin()));
        let site = Stopwatch::is_wanted().then_some(site);
        // SAFETY: the caller's promise.
        unsafe { self.execute(list, bound, numbers, site) }
    }

    /// Runs the commands of the list, or of one of its loops. With a site, kernels are traced.
    ///
    /// # Safety
    /// The locations must be those of operands that the commands were bound for, and their assumptions must hold.
    #[inline(always)]
    pub unsafe fn execute(
        &mut self,
        list: &LaunchList,
        bound: &Bound,
        numbers: &[Scalar],
        site: Option<CallSite>,
    ) -> Result<()> {
        let LaunchList {
            device, is_host, ..
        } = list;
        let operands = self.locations.len();
        self.shifts.push(0);
        for shift in &bound.shifts {
            self.shifts.push(
                self.shifts[shift.after as usize].wrapping_add(shift.bytes(|slot| numbers[slot])),
            );
        }
        let mut computed = SmallVec::new();
        let uniforms = bound.uniforms.values(|slot| numbers[slot], &mut computed);

        let mut stopwatch = None;
        for command in &bound.commands {
            match command {
                Command::Allocate {
                    bytes,
                    dtype,
                    sizes,
                } => {
                    let buffer = match self.spares.take(*bytes) {
                        None => allocate(*device, *is_host, *bytes)?,
                        spare => spare,
                    };
                    let buffer = buffer.ok_or_else(|| out_of_memory(*device, *dtype, sizes))?;
                    self.locations.push(buffer.start());
                    self.owned.push(Some(buffer));
                }
                Command::Free(buffer) => {
                    self.locations[*buffer] = Location::NOWHERE;
                    self.spares.keep(self.owned[buffer - operands].take());
                }
                Command::Launch(launch) => {
                    let arguments = Arguments {
                        buffers: &self.locations,
                        shifts: &self.shifts,
                        uniforms,
                    };
                    // SAFETY: the binder has proved every address for operands like these.
                    unsafe { launch.run(&arguments)? };
                }
                Command::Judge(extremes, verdict, source) => {
                    let known = self.extremes.iter().find(|it| Some(it.0) == *source);
                    if known.is_none_or(|it| verdict(it.1).is_err()) {
                        let extremes = extremes.map(|buffer| self.owned(buffer - operands));
                        let source = source.map(|buffer| self.locations[buffer]);
                        // SAFETY: the probe that writes them comes just before.
                        unsafe { device.backend().judge(extremes, verdict, source)? };
                    }
                }
                Command::Fail(error) => return Err(error.clone()),
                // SAFETY: the caller's promise.
                Command::Repeat(repetition) => unsafe { self.repeat(list, repetition, numbers)? },
                // SAFETY: the caller's promise.
                Command::Stream(tiles) => unsafe { self.stream(list, tiles, numbers)? },
                Command::StartClock if site.is_some() => stopwatch = Stopwatch::start(),
                Command::Record(label)
                    if let Some((stopwatch, site)) = stopwatch.take().zip(site) =>
                {
                    device.backend().wait()?;
                    stopwatch.record(label, site);
                }
                Command::StartClock | Command::Record(_) => {}
            }
        }
        Ok(())
    }

    fn owned(&self, position: usize) -> &Buffer {
        self.owned[position]
            .as_ref()
            .expect("a buffer is freed after its last use")
    }

    fn buffer<'a>(&'a self, operands: &[&'a Array], number: usize) -> &'a Buffer {
        match operands.get(number) {
            Some(operand) => &operand.buffer,
            None => self.owned(number - operands.len()),
        }
    }

    #[inline(always)]
    fn take(&mut self, list: &LaunchList, operands: &[&Array], outcome: &Outcome) -> Array {
        let Outcome {
            origin,
            layout,
            dtype,
            is_sole_user,
        } = outcome;
        let number = origin.buffer as usize;
        if *is_sole_user {
            let buffer = self.owned[number - operands.len()]
                .take()
                .expect("a result is not freed");
            return Array {
                device: list.device,
                buffer,
                layout: layout.clone(),
                dtype: *dtype,
            };
        }
        let arguments = Arguments {
            buffers: &self.locations,
            shifts: &self.shifts,
            uniforms: &[],
        };
        let offset = if layout.is_empty() {
            0
        } else {
            arguments.locate(*origin).offset as usize / dtype.size()
        };
        let layout = layout.with_offset(offset);
        Array {
            device: list.device,
            buffer: self.buffer(operands, number).clone(),
            layout,
            dtype: *dtype,
        }
    }
}
