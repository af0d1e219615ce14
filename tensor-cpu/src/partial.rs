//! Reductions that several tasks share: those that are cut, and those that run as the guest of a row kernel.

use crate::{
    pass::{Job, Nest},
    rows::transfer,
    settings::Settings,
};
use indicial_ir::{
    Access, IndexId, Subscript,
    plan::{Combine, Fold, Input, Pass, Sink},
    sizes::Dims,
};
use indicial_runtime::{Result, bind::Frame};

/// The guest's index for each slot, if it folds along just those, and reads a tensor by them as the kernel does.
pub fn slots_of_guest(frame: &Frame, jobs: &[Job], guest: &Pass) -> Option<Dims> {
    let written = || {
        jobs.iter()
            .flat_map(|it| &it.pass.sinks)
            .map(|it| it.access.tensor)
    };
    let is_apart = guest.inputs.iter().all(|input| match input {
        Input::Load(read) => read.is_affine() && written().all(|it| it != read.tensor),
        Input::Position(position) => position.is_affine(),
        Input::Uniform(_) => true,
    });
    (is_apart
        && guest
            .sinks
            .iter()
            .all(|it| matches!(it.combine, Combine::Fold(_))))
    .then_some(())?;
    let is_large =
        |read: &&Access| frame.volume(&read.ordered_indices()) == frame.volume(&guest.indices);
    let mut pairs = guest.loads().filter(is_large).flat_map(|theirs| {
        let all = jobs
            .iter()
            .flat_map(|job| job.pass.loads().map(move |ours| (job.pass, ours)));
        all.filter(|it| it.1.tensor == theirs.tensor)
            .map(move |it| (it, theirs))
    });
    pairs.find_map(|((pass, ours), theirs)| {
        let own = |&slot: &IndexId| {
            let axis = ours
                .subscripts
                .iter()
                .position(|it| *it == Subscript::Whole(slot))?;
            guest
                .serial
                .iter()
                .copied()
                .find(|&it| theirs.subscripts[axis] == Subscript::Whole(it))
        };
        let slots: Dims = pass.slots.iter().map(own).collect::<Option<_>>()?;
        (slots.len() == guest.serial.len() && guest.serial.iter().all(|it| slots.contains(it)))
            .then_some(slots)
    })
}

/// Each piece of a cut reduction folds into a copy of the result, and those are folded in order.
pub struct Partial<'a> {
    pieces: Access,
    result: &'a Access,
    fold: Fold,
}

impl<'a> Partial<'a> {
    pub fn redirect(
        frame: &mut Frame,
        job: Job<'a>,
        nest: &mut Nest,
        count: usize,
    ) -> Result<Vec<Self>> {
        let (piece, mut all) = (frame.add_index(count), Vec::new());
        for (
            position,
            Sink {
                access, combine, ..
            },
        ) in job.pass.sinks.iter().enumerate()
        {
            let Combine::Fold(fold) = *combine else {
                continue;
            };
            let axes = [vec![piece], access.ordered_indices()].concat();
            let pieces = frame.add_tensor(frame.dtype(access.tensor), &axes);
            frame.allocate(pieces.tensor)?;
            nest.redirect(frame, position, pieces.tensor);
            all.push(Self {
                pieces,
                result: access,
                fold,
            });
        }
        Ok(all)
    }

    pub fn fold(frame: &mut Frame, all: Vec<Self>, settings: Settings) -> Result<()> {
        for Self {
            pieces,
            result,
            fold,
        } in all
        {
            transfer(frame, &pieces, result, fold, settings)?;
            frame.release(pieces.tensor);
        }
        Ok(())
    }
}
