//! Runs small calls with next to no preparation.
//!
//! For a small call, choosing the loops costs more than running them. So for the first few layouts that a plan
//! meets, every address is worked out once. This covers maps and matrix products of `f32`.

mod lone;
mod prepare;

pub use lone::{Lone, Lones};

use super::{
    Code, Isa,
    pass::REGISTER_BYTES,
    simd::{Lanes, Matmul, TILE_ROWS, WIDTH},
    threads,
};
use crate::{
    DType, Layout, Result,
    execute::{kind, uniforms},
    raw::RawTensor,
    site::Results,
    trace::Stopwatch,
};
use indicial_ir::{
    Scalar,
    plan::{Host, Plan, Work},
};
use smallvec::SmallVec;
use std::sync::OnceLock;

const KEPT: usize = 12;
/// No tensor of a small call has more elements.
const MOST_ELEMENTS: usize = 1 << 16;
/// The most inputs of a map, and the most outputs.
const MOST_LANES: usize = 8;

/// The shortcuts of one plan.
pub struct Shortcuts(Option<Box<[OnceLock<Entry>; KEPT]>>);

struct Entry {
    layouts: Vec<Layout>,
    numbers: Vec<Scalar>,
    shortcut: Option<Shortcut>,
}

struct Shortcut {
    results: Vec<Layout>,
    /// For each kernel, its steps and the bytes of the tensors that it makes.
    kernels: Vec<(Vec<Step>, usize)>,
    /// The values of the plan's hosts that follow from sizes.
    hosts: Vec<Scalar>,
    /// Where the registers start in the scratch memory, and its size.
    registers: usize,
    scratch_bytes: usize,
}

/// An element of an operand, of a result or of the scratch memory, in that order of `base`.
#[derive(Clone, Copy)]
struct Address {
    base: usize,
    offset: isize,
}

/// Where the points of a map are in one tensor.
enum Points {
    Adjacent(Address),
    Listed(Address, Vec<i32>),
    Uniform(usize),
}

enum Step {
    Map {
        /// The plan's step and its pass.
        routine: (usize, usize),
        len: usize,
        inputs: Vec<Points>,
        /// For each output of the formula, where it may be written directly.
        outputs: Vec<Option<Address>>,
        /// The other writes, each with the number of an input or else of an output after those.
        copies: Vec<(usize, Points)>,
    },
    /// Copies a matrix with these sizes and strides to adjacent rows.
    Copy { from: Address, to: Address, sizes: [usize; 2], strides: [isize; 2] },
    /// Its pointers are unset.
    Product([Address; 3], Product),
}

#[derive(Clone, Copy)]
struct Product(Matmul);

// SAFETY: a kept product points nowhere, and the tasks of a running one write different rows.
unsafe impl Sync for Product {}
// SAFETY: as above.
unsafe impl Send for Product {}

impl Shortcuts {
    pub fn new(plan: &Plan) -> Self {
        Self(prepare::may_suit(plan).then(Box::default))
    }

    /// For a plan without numbers or places, the shortcut that a call with these operands has taken, if it is one loop.
    pub fn lone(&self, code: &Code, operands: &[&RawTensor]) -> Option<Lone> {
        let entry = self.known(operands, &[])?;
        Lone::of(entry.shortcut.as_ref()?, code, &entry.layouts)
    }

    #[inline]
    fn known(&self, operands: &[&RawTensor], numbers: &[Scalar]) -> Option<&Entry> {
        self.0.as_ref()?.iter().map_while(OnceLock::get).find(|entry| {
            operands
                .iter()
                .zip(&entry.layouts)
                .all(|(operand, layout)| operand.layout().is_same_but_offset(layout))
                && numbers
                    .iter()
                    .zip(&entry.numbers)
                    .all(|(number, known)| matches!(number, Scalar::Float(_)) || number == known)
        })
    }

    /// `None` if the call is not for a shortcut. Whether it is depends on layouts and numbers alone.
    ///
    /// # Safety
    /// The operands must have the plan's signature, and its places must be the caller's to write.
    #[inline]
    pub unsafe fn run(
        &self,
        plan: &Plan,
        code: &Code,
        operands: &[&RawTensor],
        numbers: &[Scalar],
    ) -> Option<Result<Results>> {
        let entries = self.0.as_ref()?;
        if operands.is_empty() || !operands.iter().all(|operand| operand.is_on_host()) {
            return None;
        }
        if let Some(entry) = self.known(operands, numbers) {
            // SAFETY: the caller's promise, and the shortcut was made for these layouts.
            return entry
                .shortcut
                .as_ref()
                .map(|shortcut| unsafe { shortcut.run(plan, code, operands, numbers) });
        }
        if operands.iter().any(|operand| operand.layout().len() > MOST_ELEMENTS) {
            return None;
        }
        let layouts = operands.iter().map(|operand| operand.layout().clone()).collect();
        let entry = Entry {
            layouts,
            numbers: numbers.into(),
            shortcut: prepare::shortcut(plan, code, operands, numbers),
        };
        // SAFETY: as above.
        let outcome =
            entry.shortcut.as_ref().map(|shortcut| unsafe { shortcut.run(plan, code, operands, numbers) });
        if let Some(slot) = entries.iter().find(|slot| slot.get().is_none()) {
            _ = slot.set(entry);
        }
        outcome
    }
}

impl Shortcut {
    /// # Safety
    /// That of [`Shortcuts::run`], with operands that have the layouts for which this was made.
    #[inline]
    unsafe fn run(
        &self,
        plan: &Plan,
        code: &Code,
        operands: &[&RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let (mut results, mut bases) = (Results::new(), [std::ptr::null_mut::<f32>(); prepare::MOST_BASES]);
        bases.iter_mut().zip(operands).for_each(|(base, operand)| *base = operand.origin().cast());
        for (base, layout) in bases[operands.len()..].iter_mut().zip(&self.results) {
            // SAFETY: the steps define every element of every result.
            let result = unsafe { RawTensor::uninitialised_as(DType::F32, layout)? };
            *base = result.origin().cast();
            results.push(result);
        }
        let mut values = SmallVec::new();
        if !plan.uniforms.outputs.is_empty() {
            values = uniforms(plan, |host| {
                if let Host::Number(slot) = plan.hosts[host] { numbers[slot] } else { self.hosts[host] }
            });
        }
        let scratch = threads::Scratch::take(self.scratch_bytes)?;
        bases[operands.len() + self.results.len()] = scratch.start().cast();
        let registers = scratch.start().wrapping_add(self.registers);
        for (number, (steps, bytes)) in self.kernels.iter().enumerate() {
            let stopwatch = Stopwatch::start();
            // SAFETY: every address was proved to lie in its tensor, or was reserved in the scratch memory.
            steps.iter().try_for_each(|step| unsafe { step.run(code, &bases, &values, registers) })?;
            if let (Some(stopwatch), Work::Kernel(kernel)) = (stopwatch, &plan.steps[number].work) {
                stopwatch.record(kind(kernel), &kernel.name, *bytes, code.is_compiled(number));
            }
        }
        scratch.put_back();
        Ok(results)
    }
}

impl Step {
    #[inline]
    unsafe fn run(
        &self,
        code: &Code,
        bases: &[*mut f32],
        uniforms: &[u64],
        registers: *mut u8,
    ) -> Result<()> {
        let at = |address: &Address| bases[address.base].wrapping_offset(address.offset);
        let register = |number: usize| registers.wrapping_add(number * REGISTER_BYTES).cast::<f32>();
        // SAFETY: the promise of `Shortcut::run`. A register holds a map's points, and at least one group of lanes.
        unsafe {
            match self {
                Self::Map { routine: (step, pass), len, inputs, outputs, copies } => {
                    let (mut lanes, mut targets) =
                        ([Lanes::UNUSED; MOST_LANES], [std::ptr::null_mut(); MOST_LANES]);
                    for (number, (lanes, input)) in lanes.iter_mut().zip(inputs).enumerate() {
                        *lanes = Lanes { start: register(number).cast(), step: 1 };
                        match input {
                            Points::Adjacent(first) => lanes.start = at(first).cast(),
                            Points::Listed(origin, offsets) => {
                                offsets.iter().enumerate().for_each(|(n, &offset)| {
                                    *register(number).add(n) = *at(origin).offset(offset as isize)
                                });
                            }
                            Points::Uniform(slot) => {
                                register(number)
                                    .cast::<[f32; WIDTH]>()
                                    .write([(&raw const uniforms[*slot]).cast::<f32>().read(); WIDTH]);
                                lanes.step = 0;
                            }
                        }
                    }
                    for (number, (target, output)) in targets.iter_mut().zip(outputs).enumerate() {
                        *target = output.as_ref().map_or(register(inputs.len() + number), at).cast::<u8>();
                    }
                    if !outputs.is_empty() {
                        let free = register(inputs.len() + outputs.len());
                        code.routine(*step, *pass).run(&lanes, &targets, *len, free.cast(), None);
                    }
                    for (source, sink) in copies {
                        let Lanes { start, step } = source.checked_sub(inputs.len()).map_or_else(
                            || lanes[*source],
                            |output| Lanes { start: targets[output], step: 1 },
                        );
                        let value = |n: usize| start.cast::<f32>().add(n * step).read();
                        match sink {
                            Points::Adjacent(first) => {
                                (0..*len).for_each(|n| at(first).add(n).write(value(n)))
                            }
                            Points::Listed(origin, offsets) => {
                                offsets.iter().enumerate().for_each(|(n, &offset)| {
                                    at(origin).offset(offset as isize).write(value(n))
                                });
                            }
                            Points::Uniform(_) => unreachable!("a sink is a tensor"),
                        }
                    }
                }
                Self::Copy { from, to, sizes, strides } => {
                    for row in 0..sizes[0] {
                        let (from, to) =
                            (at(from).offset(row as isize * strides[0]), at(to).add(row * sizes[1]));
                        (0..sizes[1]).for_each(|column| {
                            to.add(column).write(from.offset(column as isize * strides[1]).read())
                        });
                    }
                }
                Self::Product([left, right, out], Product(form)) => {
                    return Product(Matmul { left: at(left), right: at(right), out: at(out), ..*form })
                        .run(code.isa);
                }
            }
        }
        Ok(())
    }
}

impl Product {
    #[inline]
    unsafe fn run(&self, isa: Isa) -> Result<()> {
        let work = self.0.rows * self.0.columns * self.0.depth / 2;
        let parts = threads::useful_threads(work);
        if parts == 1 {
            // SAFETY: the promise of `Shortcut::run`.
            unsafe { self.0.run(isa) };
            return Ok(());
        }
        let height = self.0.rows.div_ceil(4 * parts).next_multiple_of(TILE_ROWS);
        threads::for_each_task(self.0.rows.div_ceil(height), work, 0, &|number, _| {
            let (Self(whole), top) = (self, number * height);
            let [left, out] = [whole.left_strides[0], whole.pitch].map(|stride| top as isize * stride);
            // SAFETY: as above; these rows are within the matrices.
            unsafe {
                Matmul {
                    left: whole.left.offset(left),
                    out: whole.out.offset(out),
                    rows: height.min(whole.rows - top),
                    ..*whole
                }
                .run(isa)
            };
        })
    }
}
