//! Runs a program that has a chain: the statements before it, the chain block by block, and the rest.
//!
//! The backward step computes each block's intermediates again, so it too needs memory for one block only.

use super::{Specialised, plain};
use crate::{
    Error, Layout, Result,
    raw::{
        RawTensor, Results,
        track::{self, Flows, Links, Walk},
    },
};
use indicial_cpu::{blocks::Blocks, threads};
use indicial_ir::{
    IndexId, Scalar,
    chain::{self, Backward, Blocked, Chain, Mask},
    gradient::{Kept, Wiring},
    plan::Plan,
    sizes::{Dims, SizeRules, Sizes},
};
use indicial_runtime::{
    Array, Device, Executable,
    memo::Memo,
    trace::{self, CallSite, KernelKind, Label, Stopwatch},
};
use smallvec::smallvec;
use std::sync::{Arc, OnceLock};

/// A mask trims the depth in steps of this.
const DEPTH_STEP: usize = 16;

pub struct Schedule {
    rules: SizeRules,
    widest: Vec<IndexId>,
    how: How,
}

enum How {
    Parts(Vec<Specialised>),
    Blocks(Arc<Blockwise>),
}

struct Blockwise {
    whole: Specialised,
    checks: Executable,
    chain: Chain,
    mask: Option<Mask>,
    blocked: Blocked,
    forward: Specialised,
    backward: Memo<Vec<bool>, (Executable, Specialised, Wiring)>,
}

/// One call.
struct ChainCall {
    inputs: Vec<Array>,
    /// The caller's, and then the range of each index.
    numbers: Vec<Scalar>,
    ranges: Vec<usize>,
    blocks: Blocks,
    work: usize,
    device: Device,
    site: CallSite,
}

/// The elements of an intermediate in one block, and the fewest positions of the slots in one.
fn block_size(program: &Specialised, device: Device) -> [usize; 2] {
    <[usize; 2]>::from(device.backend().working_set())
        .map(|size| program.hints.settings.scaled(size))
}

impl Schedule {
    pub fn new(program: &Specialised) -> Option<Self> {
        let (typed, count) = (&program.typed, program.typed.program.statements.len());
        let chain = Chain::find(&typed.program).filter(|_| typed.is_checked)?;
        let (widest, std::ops::Range { start, end }) =
            (chain.widest.clone(), chain.statements.clone());
        let how = if (start, end) == (0, count) {
            let (whole, blocked) = (program.related(typed.clone()), Blocked::new(typed, &chain));
            let checks = whole
                .plain()
                .plan()
                .leading_checks()
                .filter(|_| typed.program.results.len() == 1)?;
            let checks = Executable::new(checks, Vec::new(), program.hints);
            let mask = Mask::find(&typed.program, &chain);
            let forward = program.related(blocked.forward());
            How::Blocks(
                Blockwise {
                    whole,
                    checks,
                    chain,
                    mask,
                    blocked,
                    forward,
                    backward: Memo::new(),
                }
                .into(),
            )
        } else {
            let parts = [0..start, start..end, end..count]
                .into_iter()
                .filter(|range| !range.is_empty());
            How::Parts(
                parts
                    .map(|range| program.related(chain::part(typed, range)))
                    .collect(),
            )
        };
        Some(Self {
            rules: SizeRules::new(&typed.program),
            widest,
            how,
        })
    }

    /// `None` if the intermediates are small enough to be whole, or the sizes are wrong.
    pub fn sizes_if_large<'a>(
        &self,
        program: &Specialised,
        inputs: &[&RawTensor],
        numbers: &'a [Scalar],
    ) -> Option<Sizes<'a>> {
        let sizes = plain::resolve(
            &self.rules,
            &program.typed.program,
            inputs.iter().copied(),
            numbers,
        )
        .ok()?;
        let [elements, _] = block_size(program, inputs.first()?.device().0);
        (self.points(&sizes) > 2 * elements && !sizes.indices.contains(&0)).then_some(sizes)
    }

    fn points(&self, sizes: &Sizes) -> usize {
        self.widest.iter().fold(1, |points, &index| {
            points.saturating_mul(sizes.indices[index])
        })
    }

    /// # Safety
    /// The inputs must have the types and ranks of the program that this was made from.
    #[track_caller]
    pub unsafe fn run(
        &self,
        program: &Specialised,
        inputs: &[&RawTensor],
        sizes: Sizes,
    ) -> Result<Results> {
        let program = &program.typed.program;
        let parts = match &self.how {
            How::Blocks(blockwise) => {
                // SAFETY: the caller's promise.
                return unsafe { blockwise.run(inputs, self.points(&sizes), sizes) };
            }
            How::Parts(parts) => parts,
        };
        let mut tensors = vec![None; program.tensors.len()];
        program
            .operands()
            .zip(inputs)
            .for_each(|(tensor, &input)| tensors[tensor] = Some(input.clone()));
        for part in parts {
            let inputs: Vec<_> = part
                .typed
                .program
                .operands()
                .flat_map(|tensor| &tensors[tensor])
                .collect();
            // SAFETY: the caller's promise; the parts agree on the types of what they pass on.
            let results = unsafe { part.run(&inputs, &mut [], sizes.numbers)? };
            part.typed
                .program
                .results
                .iter()
                .zip(results)
                .for_each(|(&tensor, result)| tensors[tensor] = Some(result));
        }
        Ok(program
            .results
            .iter()
            .flat_map(|&result| tensors[result].clone())
            .collect())
    }
}

impl Blockwise {
    #[track_caller]
    unsafe fn run(
        self: &Arc<Self>,
        inputs: &[&RawTensor],
        points: usize,
        sizes: Sizes,
    ) -> Result<Results> {
        let typed = &self.whole.typed;
        let tensor = typed.program.results[0];
        let stopwatch = Stopwatch::start();
        // SAFETY: the promise of `Schedule::run`.
        unsafe { plain::run(&self.checks, inputs, &mut [], sizes.numbers, |_| {}, drop)? };

        let ranges = sizes.indices.to_vec();
        let device = inputs[0].device().0;
        let mut blocks = Blocks::points(
            self.chain
                .slots
                .iter()
                .map(|slot| size(slot, &ranges))
                .collect(),
        );
        let row = points / blocks.sizes.iter().product::<usize>();
        let [elements, least] = block_size(&self.whole, device);
        blocks.grow(
            (0..blocks.sizes.len()).rev(),
            (elements / row).max(least),
            least.min(12),
        );
        let call = ChainCall {
            inputs: inputs
                .iter()
                .map(|input| input.array().cloned())
                .collect::<Result<_>>()?,
            numbers: sizes
                .numbers
                .iter()
                .copied()
                .chain(ranges.iter().map(|&range| Scalar::Int(range as i64)))
                .collect(),
            ranges,
            blocks,
            work: self.whole.hints.settings.weighed(points.saturating_mul(64)),
            device,
            site: std::panic::Location::caller(),
        };

        // SAFETY: the blocks cover the result between them, and after an error it is dropped unread.
        let result =
            unsafe { Array::uninitialised(device, typed.dtypes[tensor], &sizes.shapes[tensor])? };
        let unmerged = self.unmerged(&result, &call)?;
        call.each(call.blocks.count(), &|number| {
            // Under a causal mask the last blocks are the largest, and the others then fit in their buffers.
            let (numbers, part) = self.block(&call, call.blocks.count() - 1 - number, &unmerged)?;
            let operands: Vec<_> = call.inputs.iter().chain([&part]).collect();
            // SAFETY: the result is ours alone, and no two blocks of it overlap.
            unsafe { self.forward.plain().run(device, &operands, &numbers, drop) }
        })?;
        self.record(
            stopwatch,
            &call,
            &typed.program.tensors[tensor].name,
            result.bytes(),
        )?;
        let mut result = RawTensor::from(result);
        if result.dtype().is_float() && inputs.iter().any(|input| track::is_recorded(input)) {
            let this = self.clone();
            let tracks = inputs.iter().map(|input| input.track.clone());
            result.track = track::record(tracks, 1, move |flows, links| {
                this.backward(&call, flows, links)
            })
            .next();
        }
        Ok(smallvec![result])
    }

    fn record(
        &self,
        stopwatch: Option<Stopwatch>,
        call: &ChainCall,
        name: &str,
        allocated_bytes: usize,
    ) -> Result<()> {
        let Some(stopwatch) = stopwatch else {
            return Ok(());
        };
        call.device.backend().wait()?;
        let sizes = self
            .chain
            .widest
            .iter()
            .map(|&index| call.ranges[index])
            .collect();
        let label = Label {
            kind: KernelKind::Chain,
            name: name.into(),
            sizes,
            allocated_bytes,
            is_compiled: false,
        };
        stopwatch.record(&label, call.site);
        Ok(())
    }

    /// The result, or its gradient, with an axis for each member of a group.
    fn unmerged(&self, array: &Array, call: &ChainCall) -> Result<Array> {
        let sizes: Dims = self
            .blocked
            .axes
            .iter()
            .map(|&index| call.ranges[index])
            .collect();
        match array.layout().strides_for(&sizes) {
            Some(strides) => {
                array.arranged(Layout::new(&sizes, &strides, array.layout().offset())?)
            }
            None => array.copy()?.arranged(Layout::row_major(&sizes)?),
        }
    }

    /// The numbers of a block's programs, and its part of an unmerged array.
    fn block(
        &self,
        call: &ChainCall,
        number: usize,
        unmerged: &Array,
    ) -> Result<(Vec<Scalar>, Array)> {
        let block = call.blocks.get(number);
        let Chain { slots, depth, .. } = &self.chain;
        let range = |index: IndexId| match slots.iter().position(|slot| slot.contains(&index)) {
            Some(slot) => block.origin[slot]..block.origin[slot] + block.extents[slot],
            None => 0..call.ranges[index],
        };
        let len = size(depth, &call.ranges);
        let step = self.whole.hints.settings.scaled(DEPTH_STEP);
        let reach = self.mask.as_ref().map_or(0..len, |mask| {
            mask.reach(depth, len, step, &range, &call.numbers)
        });
        let cuts = block
            .origin
            .iter()
            .zip(&block.extents)
            .flat_map(|(&start, &len)| [start, len])
            .chain([reach.start, reach.len()]);
        let numbers = call
            .numbers
            .iter()
            .copied()
            .chain(cuts.map(|value| Scalar::Int(value as i64)))
            .collect();

        let (corner, sizes): (Dims, Dims) = self
            .blocked
            .axes
            .iter()
            .map(|&index| (range(index).start, range(index).len()))
            .unzip();
        let offset = unmerged
            .layout()
            .address(&corner)
            .expect("a block starts inside the result");
        Ok((
            numbers,
            unmerged.arranged(Layout::new(&sizes, unmerged.layout().strides(), offset)?)?,
        ))
    }

    fn backward(&self, call: &ChainCall, mut flows: Flows, links: Links) -> Result<Flows> {
        let Some(flow) = flows.remove(0) else {
            return Ok(Flows::new());
        };
        if !track::is_paused() {
            return self.backward_tracked(call, flow, links);
        }
        let tracked: Vec<_> = links.inputs.iter().map(Option::is_some).collect();
        let make = || {
            let Backward {
                forward,
                backward,
                wiring,
            } = self.blocked.backward(&tracked);
            let forward =
                Executable::new(Plan::new(forward), wiring.sizes.clone(), self.whole.hints);
            (
                tracked.clone(),
                (forward, self.whole.related(backward), wiring),
            )
        };
        let (forward, backward, wiring) = self.backward.find(|known| *known == tracked, make);
        let stopwatch = Stopwatch::start();
        let zeros = |input: &Array| {
            Array::zeros(call.device, input.dtype().compute(), input.layout().sizes())
        };
        let gradients = wiring
            .gradients
            .iter()
            .map(|&operand| zeros(&call.inputs[operand]))
            .collect::<Result<Vec<_>>>()?;
        let seed = self.unmerged(flow.array()?, call)?;
        let inputs: Vec<_> = call.inputs.iter().collect();

        // A task takes, in order, all the blocks that may add to the same elements.
        let independent = self.chain.independent(&self.whole.typed.program, &tracked);
        let mut tasks = std::collections::BTreeMap::<Dims, Vec<usize>>::new();
        for number in (0..call.blocks.count()).filter(|_| !gradients.is_empty()) {
            let origin = call.blocks.get(number).origin.into_iter().zip(&independent);
            tasks
                .entry(
                    origin
                        .filter_map(|(at, &is_independent)| is_independent.then_some(at))
                        .collect(),
                )
                .or_default()
                .push(number);
        }
        let tasks: Vec<_> = tasks.into_values().collect();
        let one = |&number: &usize| {
            let (mut numbers, seed) = self.block(call, number, &seed)?;
            let mut results = Vec::new();
            // SAFETY: the inputs are those of the forward call, and this program writes none of them.
            let sizes = unsafe {
                let list = forward.list(call.device, &inputs, &numbers)?;
                list.replay(&inputs, &numbers, call.site, |result| results.push(result))?;
                list.reports().to_vec()
            };
            numbers.extend(sizes.into_iter().map(Scalar::Int));
            let kept = wiring.kept.iter().map(|kept| match *kept {
                Kept::Input(position) => inputs[position],
                Kept::Result(position) => &results[position],
            });
            let operands: Vec<_> = kept.chain([&seed]).chain(&gradients).collect();
            // SAFETY: the gradients are ours alone, and tasks differ along a slot that separates each of them.
            unsafe { backward.plain().run(call.device, &operands, &numbers, drop) }
        };
        call.each(tasks.len(), &|task| {
            tasks[task].iter().rev().try_for_each(one)
        })?;
        self.record(
            stopwatch,
            call,
            "gradient",
            gradients.iter().map(Array::bytes).sum(),
        )?;
        let mut flows = Flows::from_elem(None, inputs.len());
        wiring
            .gradients
            .iter()
            .zip(gradients)
            .for_each(|(&operand, gradient)| flows[operand] = Some(gradient.into()));
        Ok(flows)
    }

    /// Higher derivatives keep their intermediates anyway, so they go through the program as a whole.
    fn backward_tracked(&self, call: &ChainCall, flow: RawTensor, links: Links) -> Result<Flows> {
        let input = |(array, track): (&Array, &Option<_>)| RawTensor {
            track: track.clone(),
            ..array.clone().into()
        };
        let inputs: Vec<_> = call.inputs.iter().zip(links.inputs).map(input).collect();
        let numbers = &call.numbers[..self.whole.typed.program.numbers];
        // SAFETY: the inputs are those of the forward call.
        let results = unsafe {
            self.whole
                .run_whole(&Vec::from_iter(&inputs), &mut [], numbers)?
        };
        let mut flows = Flows::from_elem(None, inputs.len());
        if let Some(track) = &results[0].track {
            track.step_back(smallvec![Some(flow)], Walk::Keeping, |input, _, flow| {
                flows[input] = Some(flow)
            })?;
        }
        Ok(flows)
    }
}

fn size(class: &chain::Class, ranges: &[usize]) -> usize {
    class.first().map_or(1, |&index| ranges[index])
}

impl ChainCall {
    /// Gives each thread whole tasks if there are enough, and else lets their kernels share the threads.
    fn each(&self, count: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        trace::unrecorded(|| {
            if !self.device.backend().is_host() || count < 2 * threads::useful_threads(self.work) {
                return (0..count).try_for_each(task);
            }
            let fault = OnceLock::<Error>::new();
            threads::for_each_task(count, self.work, 0, &|number, _| {
                _ = task(number).map_err(|error| fault.set(error))
            })?;
            fault.into_inner().map_or(Ok(()), Err)
        })
    }
}
