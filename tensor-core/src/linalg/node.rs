//! A node of the graph of gradients whose backward step reads its inputs and outputs.

use super::matrices::Matrices;
use crate::{
    Result,
    raw::{RawTensor, track},
};

/// Tracks the outputs, if an input is tracked. `backward` takes the inputs, the outputs and the gradients of those.
#[track_caller]
pub fn recorded<const I: usize, const O: usize>(
    inputs: [&Matrices; I],
    mut outputs: [Matrices; O],
    backward: impl Fn([Matrices; I], [Matrices; O], [Option<Matrices>; O]) -> Result<[Matrices; I]>
    + Send
    + Sync
    + 'static,
) -> [Matrices; O] {
    if !inputs.iter().any(|input| track::is_recorded(&input.0)) {
        return outputs;
    }
    let kept_inputs = inputs.map(|input| input.0.detached());
    let kept_outputs = outputs.each_ref().map(|output| output.0.detached());
    let tracks = track::record(
        inputs.map(|input| input.0.track.clone()),
        O,
        move |mut flows, links| {
            // Tracked again, they let the step's own work be differentiated.
            let tracked = |kept: &RawTensor, track: Option<_>| {
                Matrices(RawTensor {
                    track: track.filter(|_| !track::is_paused()),
                    ..kept.clone()
                })
            };
            let inputs = std::array::from_fn(|n| tracked(&kept_inputs[n], links.inputs[n].clone()));
            let outputs = std::array::from_fn(|n| tracked(&kept_outputs[n], Some(links.output(n))));
            let gradients = backward(
                inputs,
                outputs,
                std::array::from_fn(|n| flows[n].take().map(Matrices)),
            )?;
            Ok(gradients
                .into_iter()
                .map(|gradient| Some(gradient.0))
                .collect())
        },
    );
    outputs
        .iter_mut()
        .zip(tracks)
        .for_each(|(output, track)| output.0.track = Some(track));
    outputs
}

/// The gradient of an output, which is zero if the loss did not use it.
pub fn or_zeros(gradient: Option<Matrices>, output: &Matrices) -> Matrices {
    gradient.unwrap_or_else(|| output.zeros(output.rows(), output.columns()))
}
