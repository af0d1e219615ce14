//! Runs a program that has a chain: the statements before it, the chain block by block, and the rest.
//!
//! The backward step computes each block's intermediates again, so it too needs memory for one block only.

use super::Specialised;
use crate::{
    Device, Error, KernelKind, Result,
    autograd::{self, Flows, Links},
    cpu::{blocks::Blocks, threads},
    memo::Memo,
    ops::{reshape::reshape, view::View},
    raw::RawTensor,
    site::Results,
    trace::{self, Stopwatch},
};
use indicial_ir::{
    IndexId, Scalar,
    chain::{self, Backward, Blocked, Chain, Mask},
    gradient::{Kept, Wiring},
    sizes::{Dims, SizeRules, Sizes},
};
use smallvec::smallvec;
use std::sync::{Arc, OnceLock};

/// The elements of an intermediate in one block, and the fewest positions of the slots in one. On the CPU, a block
/// should stay in cache, but each packs its operands anew.
const CPU_BLOCK: (usize, usize) = (1 << 16, 96);
const GPU_BLOCK: (usize, usize) = (1 << 24, 256);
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
    chain: Chain,
    mask: Option<Mask>,
    blocked: Blocked,
    forward: Specialised,
    backward: Memo<Vec<bool>, (Specialised, Specialised, Wiring)>,
}

/// One call.
struct Call {
    inputs: Vec<RawTensor>,
    /// The caller's, and then the range of each index.
    numbers: Vec<Scalar>,
    ranges: Vec<usize>,
    blocks: Blocks,
    work: usize,
    device: Device,
}

fn block_size(device: &Device) -> (usize, usize) {
    // Tests are sized for the CPU's blocks, whichever device they run on.
    if device.is_cpu() || *device == Device::of_new_tensors() { CPU_BLOCK } else { GPU_BLOCK }
}

impl Schedule {
    pub fn new(program: &Specialised) -> Option<Self> {
        let (typed, count) = (&program.typed, program.typed.program.statements.len());
        let chain = Chain::find(&typed.program).filter(|_| typed.is_checked)?;
        let (widest, std::ops::Range { start, end }) = (chain.widest.clone(), chain.statements.clone());
        let how = if (start, end) == (0, count) {
            let (whole, blocked) = (program.related(typed.clone()), Blocked::new(typed, &chain));
            if typed.program.results.len() != 1 || !whole.plain().checks_first() {
                return None;
            }
            let (mask, forward) = (Mask::find(&typed.program, &chain), program.related(blocked.forward()));
            How::Blocks(Blockwise { whole, chain, mask, blocked, forward, backward: Memo::new() }.into())
        } else {
            let parts = [0..start, start..end, end..count].into_iter().filter(|range| !range.is_empty());
            How::Parts(parts.map(|range| program.related(chain::part(typed, range))).collect())
        };
        Some(Self { rules: SizeRules::new(&typed.program), widest, how })
    }

    /// `None` if the intermediates are small enough to be whole, or the sizes are wrong.
    pub fn run(
        &self,
        program: &Specialised,
        inputs: &[&RawTensor],
        numbers: &[Scalar],
    ) -> Option<Result<Results>> {
        let program = &program.typed.program;
        let sizes = self.rules.resolve(program, inputs.iter().map(|input| input.sizes()), numbers).ok()?;
        let points =
            self.widest.iter().fold(1usize, |points, &index| points.saturating_mul(sizes.indices[index]));
        if points <= 2 * block_size(&inputs.first()?.device()).0 || sizes.indices.contains(&0) {
            return None;
        }
        let parts = match &self.how {
            How::Blocks(blockwise) => return Some(blockwise.run(inputs, sizes, points)),
            How::Parts(parts) => parts,
        };
        let mut tensors = vec![None; program.tensors.len()];
        program.operands().zip(inputs).for_each(|(tensor, &input)| tensors[tensor] = Some(input.clone()));
        let outcome = parts.iter().try_for_each(|part| {
            let inputs: Vec<_> = part.typed.program.operands().flat_map(|tensor| &tensors[tensor]).collect();
            let results = part.run(&inputs, &mut [], numbers)?;
            part.typed
                .program
                .results
                .iter()
                .zip(results)
                .for_each(|(&tensor, result)| tensors[tensor] = Some(result));
            Ok(())
        });
        Some(outcome.map(|()| program.results.iter().flat_map(|&result| tensors[result].clone()).collect()))
    }
}

impl Blockwise {
    fn run(self: &Arc<Self>, inputs: &[&RawTensor], sizes: Sizes, points: usize) -> Result<Results> {
        let (typed, ranges) = (&self.whole.typed, sizes.indices.to_vec());
        let (tensor, given) = (typed.program.results[0], sizes.numbers);
        let (shape, stopwatch) = (sizes.shapes[tensor].clone(), Stopwatch::start());
        let device = self.whole.plain().check(inputs, given)?;

        let mut blocks = Blocks::points(self.chain.slots.iter().map(|slot| size(slot, &ranges)).collect());
        let (row, (elements, least)) = (points / blocks.sizes.iter().product::<usize>(), block_size(&device));
        blocks.grow((0..blocks.sizes.len()).rev(), (elements / row).max(least), 12);
        let numbers =
            given.iter().copied().chain(ranges.iter().map(|&range| Scalar::Int(range as i64))).collect();
        let inputs_alone = inputs.iter().map(|input| input.detached()).collect();
        let call =
            Call { inputs: inputs_alone, numbers, ranges, blocks, work: points.saturating_mul(64), device };

        // SAFETY: the blocks cover the result between them, and after an error it is dropped unread.
        let mut result = unsafe { RawTensor::uninitialised_on(&call.device, typed.dtypes[tensor], &shape)? };
        let unmerged = self.unmerged(&result, &call)?;
        call.each(call.blocks.count(), &|number| {
            // Under a causal mask the last blocks are the largest, and the others then fit in their buffers.
            let (numbers, view) = self.block(&call, call.blocks.count() - 1 - number);
            let part = view.of(&unmerged)?;
            let operands: Vec<_> = call.inputs.iter().chain([&part]).collect();
            // SAFETY: the result is ours alone, and no two blocks of it overlap.
            unsafe { self.forward.plain().run_into(&operands, &numbers) }
        })?;
        if let Some(stopwatch) = stopwatch {
            call.device.settle()?;
            let name = &typed.program.tensors[tensor].name;
            stopwatch.record(KernelKind::Chain, name, result.layout().len() * result.dtype().size(), false);
        }
        if result.dtype().is_float() {
            let this = self.clone();
            let tracks = inputs.iter().map(|input| input.track.clone());
            let is_recorded = inputs.iter().any(|input| autograd::is_recorded(input));
            result.track = is_recorded
                .then(|| {
                    autograd::record(tracks, 1, move |flows, links| this.backward(&call, flows, links)).next()
                })
                .flatten();
        }
        Ok(smallvec![result])
    }

    /// The result, or its gradient, with an axis for each member of a group.
    fn unmerged(&self, tensor: &RawTensor, call: &Call) -> Result<RawTensor> {
        reshape(tensor, &self.blocked.axes.iter().map(|&index| call.ranges[index]).collect::<Dims>(), true)
    }

    /// The numbers of a block's programs, and its part of the unmerged result.
    fn block(&self, call: &Call, number: usize) -> (Vec<Scalar>, View) {
        let (block, Chain { slots, depth, .. }) = (call.blocks.get(number), &self.chain);
        let range = |index: IndexId| match slots.iter().position(|slot| slot.contains(&index)) {
            Some(slot) => block.origin[slot]..block.origin[slot] + block.extents[slot],
            None => 0..call.ranges[index],
        };
        let len = size(depth, &call.ranges);
        let reach = self
            .mask
            .as_ref()
            .map_or(0..len, |mask| mask.reach(depth, len, DEPTH_STEP, &range, &call.numbers));
        let cuts = block
            .origin
            .iter()
            .zip(&block.extents)
            .flat_map(|(&start, &len)| [start, len])
            .chain([reach.start, reach.len()]);
        let mut view =
            View::whole(&self.blocked.axes.iter().map(|&index| range(index).len()).collect::<Dims>());
        view.picks
            .iter_mut()
            .zip(&self.blocked.axes)
            .for_each(|(pick, &index)| pick.start = range(index).start);
        (call.numbers.iter().copied().chain(cuts.map(|value| Scalar::Int(value as i64))).collect(), view)
    }

    fn backward(&self, call: &Call, mut flows: Flows, links: Links) -> Result<Flows> {
        let Some(flow) = flows.remove(0) else { return Ok(Flows::new()) };
        if !autograd::is_paused() {
            return self.backward_tracked(call, flow, links);
        }
        let tracked: Vec<_> = links.inputs.iter().map(Option::is_some).collect();
        let make = || {
            let Backward { forward, backward, wiring } = self.blocked.backward(&tracked);
            (tracked.clone(), (self.whole.related(forward), self.whole.related(backward), wiring))
        };
        let ((forward, backward, wiring), stopwatch) =
            (self.backward.find(|known| *known == tracked, make), Stopwatch::start());
        let zeros = |&operand: &usize| {
            RawTensor::zeros(
                &call.device,
                call.inputs[operand].dtype().compute(),
                call.inputs[operand].sizes(),
            )
        };
        let gradients = wiring.gradients.iter().map(zeros).collect::<Result<Vec<_>>>()?;
        let (seed, inputs) = (self.unmerged(&flow, call)?, call.inputs.iter().collect::<Vec<_>>());

        // A task takes, in order, all the blocks that may add to the same elements.
        let independent = self.chain.independent(&self.whole.typed.program, &tracked);
        let mut tasks = std::collections::BTreeMap::<Dims, Vec<usize>>::new();
        for number in (0..call.blocks.count()).filter(|_| !gradients.is_empty()) {
            let origin = call.blocks.get(number).origin.into_iter().zip(&independent);
            tasks
                .entry(origin.filter_map(|(at, &is_independent)| is_independent.then_some(at)).collect())
                .or_default()
                .push(number);
        }
        let tasks: Vec<_> = tasks.into_values().collect();
        let one = |&number: &usize| {
            let (mut numbers, view) = self.block(call, number);
            let sizes = forward.plain().sizes(&inputs, &[], &numbers)?;
            let more: Vec<_> = wiring.sizes.iter().map(|size| Scalar::Int(sizes.int(size))).collect();
            let (results, seed) =
                (forward.plain().run_sized(&inputs, &mut [], &numbers, Some(sizes))?, view.of(&seed)?);
            let kept = wiring.kept.iter().map(|kept| match *kept {
                Kept::Input(position) => inputs[position],
                Kept::Result(position) => &results[position],
            });
            numbers.extend(more);
            // SAFETY: the gradients are ours alone, and tasks differ along a slot that separates each of them.
            unsafe {
                backward
                    .plain()
                    .run_into(&kept.chain([&seed]).chain(&gradients).collect::<Vec<_>>(), &numbers)
            }
        };
        call.each(tasks.len(), &|task| tasks[task].iter().rev().try_for_each(one))?;
        if let Some(stopwatch) = stopwatch {
            call.device.settle()?;
            let bytes =
                gradients.iter().map(|gradient| gradient.layout().len() * gradient.dtype().size()).sum();
            stopwatch.record(KernelKind::Chain, "gradient", bytes, false);
        }
        let mut flows = Flows::from_elem(None, inputs.len());
        wiring
            .gradients
            .iter()
            .zip(gradients)
            .for_each(|(&operand, gradient)| flows[operand] = Some(gradient));
        Ok(flows)
    }

    /// Higher derivatives keep their intermediates anyway, so they go through the program as a whole.
    fn backward_tracked(&self, call: &Call, flow: RawTensor, links: Links) -> Result<Flows> {
        let mut inputs = call.inputs.clone();
        inputs.iter_mut().zip(links.inputs).for_each(|(input, track)| input.track = track.clone());
        let numbers = &call.numbers[..self.whole.typed.program.numbers];
        autograd::step_back(
            &self.whole.run_whole(&inputs.iter().collect::<Vec<_>>(), &mut [], numbers)?[0],
            flow,
        )
    }
}

fn size(class: &chain::Class, ranges: &[usize]) -> usize {
    class.first().map_or(1, |&index| ranges[index])
}

impl Call {
    /// Gives each thread whole tasks if there are enough, and else lets their kernels share the threads.
    fn each(&self, count: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        trace::unrecorded(|| {
            if !self.device.is_cpu() || count < 2 * threads::useful_threads(self.work) {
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
