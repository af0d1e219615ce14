//! A call of a program as a node of the graph.

use super::{Specialised, plain};
use crate::{
    Result,
    layout::Sizes,
    raw::{
        RawTensor, Results,
        track::{Flows, Links, is_paused, record},
    },
};
use indicial_ir::{
    DType, Scalar,
    gradient::{Derivative, InPlace, Kept, Start, Wiring},
};
use indicial_runtime::{Executable, Found};
use smallvec::SmallVec;
use std::sync::Arc;

/// A program prepared for calls in which some operands are tracked.
///
/// The outputs of its node are the active results and places, and then the linked results.
pub struct Reverse {
    /// It reports the sizes that the backward programs take as numbers.
    forward: Executable,
    backward: Specialised,
    backward_from_kept: Specialised,
    in_place: Option<(Specialised, InPlace)>,
    wiring: Wiring,
}

/// What one call leaves for its backward step.
struct Saved {
    kept: Vec<RawTensor>,
    /// The type and sizes of each output's gradient.
    forms: Vec<(DType, Sizes)>,
    numbers: Vec<Scalar>,
    /// The sizes of each operand, if a gradient may have to start as zeros.
    operands: Vec<Sizes>,
}

impl Saved {
    /// `sums` has, for each place, the gradient so far if it starts as that and there is one.
    fn add_in_place(
        &self,
        program: &Specialised,
        in_place: &InPlace,
        seeds: Vec<RawTensor>,
        sums: Vec<Option<RawTensor>>,
        operands: usize,
    ) -> Result<Flows> {
        let (device, typed) = (seeds[0].device(), &program.typed);
        let mut seeds: Vec<_> = seeds.into_iter().map(Some).collect();
        let dtypes = (typed.program.operands().map(|it| typed.dtypes[it]))
            .skip(typed.program.operands().count() - sums.len());
        let mut places = Vec::new();
        for ((&(start, operand), sum), dtype) in in_place.places.iter().zip(sums).zip(dtypes) {
            let given = match start {
                Start::Seed(seed) => seeds[seed].take(),
                Start::SoFar => sum,
            };
            places.push(given.map_or_else(
                || RawTensor::zeros(&device, dtype, &self.operands[operand]),
                Ok,
            )?);
        }
        let inputs: Vec<_> = self.kept.iter().chain(seeds.iter().flatten()).collect();
        // SAFETY: the kept tensors are the forward program's, and each gradient has its tensor's rank and compute type.
        let results =
            unsafe { program.run(&inputs, &mut Vec::from_iter(&mut places), &self.numbers)? };
        let mut flows = Flows::from_elem(None, operands);
        let owners = in_place
            .gradients
            .iter()
            .chain(in_place.places.iter().map(|it| &it.1));
        for (&operand, gradient) in owners.zip(results.into_iter().chain(places)) {
            flows[operand] = Some(gradient);
        }
        Ok(flows)
    }
}

impl Reverse {
    pub fn new(program: &Specialised, derivative: Derivative) -> Self {
        let in_place = InPlace::of(&derivative).map(|it| (program.related(it.typed.clone()), it));
        let Derivative {
            forward,
            backward,
            backward_from_kept,
            wiring,
        } = derivative;
        let forward = program.executable(forward, wiring.sizes.clone());
        let [backward, backward_from_kept] =
            [backward, backward_from_kept].map(|typed| program.related(typed));
        Self {
            forward,
            backward,
            backward_from_kept,
            in_place,
            wiring,
        }
    }

    /// # Safety
    /// The operands must have the types and ranks of the program that this was made from.
    #[track_caller]
    pub unsafe fn run(
        self: &Arc<Self>,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let Wiring {
            results: count,
            active,
            kept,
            linked,
            ..
        } = &self.wiring;
        let tracks: SmallVec<[_; 2]> = plain::operands(inputs, places)
            .map(|operand| operand.track.clone())
            .collect();
        let operands = plain::operands(inputs, places).filter(|_| self.in_place.is_some());
        let operands = operands.map(|it| Sizes::from_slice(it.sizes())).collect();
        let mut all_numbers = Vec::new();
        let note_sizes = |list: &Found| {
            let sizes = list.reports();
            all_numbers.extend(
                numbers
                    .iter()
                    .copied()
                    .chain(sizes.iter().copied().map(Scalar::Int)),
            )
        };
        let mut results = Results::new();
        // SAFETY: the caller's promise.
        unsafe {
            plain::run(
                &self.forward,
                inputs,
                places,
                numbers,
                note_sizes,
                |result| results.push(result),
            )?
        };

        let keep = |kept: &Kept| match *kept {
            Kept::Input(position) => inputs[position].detached(),
            Kept::Result(position) => results[position].clone(),
        };
        let kept = kept.iter().map(keep).collect();
        let (asked, further) = results.split_at_mut(*count);
        let outputs = asked
            .iter_mut()
            .chain(places.iter_mut().map(|place| &mut **place));
        let outputs: SmallVec<[_; 2]> = outputs
            .zip(active)
            .filter(|(_, is_active)| **is_active)
            .map(|(output, _)| output)
            .collect();
        let all = outputs
            .iter()
            .map(|output| &**output)
            .chain(linked.iter().map(|&result| &further[result - count]));
        let forms = all
            .map(|output| (output.dtype().compute(), Sizes::from_slice(output.sizes())))
            .collect();

        let (this, saved) = (
            self.clone(),
            Saved {
                kept,
                forms,
                numbers: all_numbers,
                operands,
            },
        );
        let tracks = record(tracks, saved.forms.len(), move |flows, links| {
            this.backward(&saved, flows, links)
        });
        outputs
            .into_iter()
            .zip(tracks)
            .for_each(|(output, track)| output.track = Some(track));
        results.truncate(*count);
        Ok(results)
    }

    fn backward(&self, saved: &Saved, mut flows: Flows, links: Links) -> Result<Flows> {
        let (asked, mut program) = (
            flows.len() - self.wiring.linked.len(),
            &self.backward_from_kept,
        );
        if flows[asked..].iter().all(Option::is_none) {
            flows.truncate(asked);
            program = &self.backward;
        }
        let device = flows
            .iter()
            .flatten()
            .next()
            .map(RawTensor::device)
            .unwrap_or_default();
        let or_zeros = |(flow, (dtype, sizes)): (Option<RawTensor>, &(DType, Sizes))| {
            flow.map_or_else(|| RawTensor::zero_everywhere(&device, *dtype, sizes), Ok)
        };
        let is_plain = flows.len() == asked && is_paused();
        let seeds = flows
            .into_iter()
            .zip(&saved.forms)
            .map(or_zeros)
            .collect::<Result<Vec<_>>>()?;
        if let Some((program, in_place)) = self.in_place.as_ref().filter(|_| is_plain) {
            let so_far = |&(start, operand): &(Start, usize)| {
                (start == Start::SoFar).then(|| links.take_so_far(operand))?
            };
            let sums: Vec<_> = in_place.places.iter().map(so_far).collect();
            if sums.iter().any(Option::is_some)
                || in_place.places.iter().any(|it| it.0 != Start::SoFar)
            {
                return saved.add_in_place(program, in_place, seeds, sums, links.inputs.len());
            }
        }
        let tracked = (!is_paused()).then(|| self.tracked(&saved.kept, links, asked));
        let inputs: Vec<_> = tracked
            .as_ref()
            .unwrap_or(&saved.kept)
            .iter()
            .chain(&seeds)
            .collect();
        // SAFETY: the kept tensors are the forward program's, and each gradient has its output's rank and compute type.
        let results = unsafe { program.run(&inputs, &mut [], &saved.numbers)? };
        let mut flows = Flows::from_elem(None, links.inputs.len());
        self.wiring
            .gradients
            .iter()
            .zip(results)
            .for_each(|(&operand, gradient)| flows[operand] = Some(gradient));
        Ok(flows)
    }

    /// The kept tensors as the inputs and outputs of the node that they are.
    fn tracked(&self, kept: &[RawTensor], links: Links, asked: usize) -> Vec<RawTensor> {
        let Wiring {
            results,
            active,
            linked,
            ..
        } = &self.wiring;
        let output = |result: usize| match result < *results {
            true => active[result].then(|| {
                active[..result]
                    .iter()
                    .filter(|is_active| **is_active)
                    .count()
            }),
            false => linked
                .iter()
                .position(|&other| other == result)
                .map(|position| asked + position),
        };
        let mut kept = kept.to_vec();
        for (tensor, source) in kept.iter_mut().zip(&self.wiring.kept) {
            tensor.track = match *source {
                Kept::Input(position) => links.inputs[position].clone(),
                Kept::Result(position) => output(position).map(|output| links.output(output)),
            };
        }
        kept
    }
}
