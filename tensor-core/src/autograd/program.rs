//! A call of a program as a node of the graph.

use super::{Flows, record};
use crate::{
    Result,
    cpu::{Body, Settings},
    execute::Executable,
    layout::{Sizes, Strides},
    raw::RawTensor,
    site::Results,
};
use indicial_ir::{
    DType, Scalar, Typed,
    gradient::{Derivative, Kept, Wiring, differentiate},
    plan::Plan,
};
use smallvec::SmallVec;
use std::sync::Arc;

/// A program prepared for calls in which some operands are tracked.
pub struct Reverse {
    forward: Executable,
    backward: Executable,
    wiring: Wiring,
}

impl Reverse {
    pub fn new(typed: &Typed, tracked: &[bool], bodies: &[Body], settings: Settings) -> Self {
        let Derivative { forward, backward, wiring } = differentiate(typed, tracked);
        let [forward, backward] =
            [forward, backward].map(|typed| Executable::new(Plan::new(typed), bodies, settings));
        Self { forward, backward, wiring }
    }

    pub fn run(
        self: &Arc<Self>,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let Wiring { results: count, active, kept, sizes, .. } = &self.wiring;
        let found = self.forward.sizes(inputs, places, numbers)?;
        let all_numbers: Vec<_> =
            numbers.iter().copied().chain(sizes.iter().map(|size| Scalar::Int(found.int(size)))).collect();
        let tracks: Vec<_> = inputs
            .iter()
            .map(|it| it.track.clone())
            .chain(places.iter().map(|it| it.track.clone()))
            .collect();

        let mut results = self.forward.run_sized(inputs, places, found)?;
        let keep = |kept: &Kept| match *kept {
            Kept::Input(position) => inputs[position].detached(),
            Kept::Result(position) => results[position].clone(),
        };
        let kept: Vec<_> = kept.iter().map(keep).collect();
        results.truncate(*count);

        let outputs = results.iter_mut().chain(places.iter_mut().map(|place| &mut **place));
        let outputs: SmallVec<[_; 2]> =
            outputs.zip(active).filter(|(_, is_active)| **is_active).map(|(output, _)| output).collect();
        let forms: Vec<_> = outputs
            .iter()
            .map(|output| (output.dtype().compute(), Sizes::from_slice(output.sizes())))
            .collect();
        let (this, operands) = (self.clone(), tracks.len());
        let tracks = record(tracks, outputs.len(), move |flows| {
            this.backward(&kept, flows, &forms, &all_numbers, operands)
        });
        outputs.into_iter().zip(tracks).for_each(|(output, track)| output.track = Some(track));
        Ok(results)
    }

    fn backward(
        &self,
        kept: &[RawTensor],
        flows: Flows,
        forms: &[(DType, Sizes)],
        numbers: &[Scalar],
        operands: usize,
    ) -> Result<Flows> {
        let device = flows.iter().flatten().next().map(RawTensor::device).unwrap_or_default();
        let or_zeros = |(flow, (dtype, sizes)): (Option<RawTensor>, &(DType, Sizes))| {
            flow.map_or_else(
                || {
                    RawTensor::zeros(&device, *dtype, &[])?.view(
                        sizes,
                        &Strides::from_elem(0, sizes.len()),
                        0,
                    )
                },
                Ok,
            )
        };
        let seeds = flows.into_iter().zip(forms).map(or_zeros).collect::<Result<Vec<_>>>()?;
        let results = self.backward.run(&kept.iter().chain(&seeds).collect::<Vec<_>>(), &mut [], numbers)?;
        let mut flows = Flows::from_elem(None, operands);
        self.wiring
            .gradients
            .iter()
            .zip(results)
            .for_each(|(&operand, gradient)| flows[operand] = Some(gradient));
        Ok(flows)
    }
}
