//! A pass with its code, and the memory of what it writes.

use super::routine::Routine;
use crate::{settings::Settings, threads::Arena};
use indicial_ir::{
    Access,
    plan::{Fold, Local, Pass},
};
use indicial_runtime::{
    Result,
    bind::{Frame, LocalMemory, improvised},
    layout::Strides,
};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub pass: &'a Pass,
    pub routine: &'a Arc<Routine>,
}

impl Job<'_> {
    /// A rough count of simple operations.
    pub fn work(self, frame: &Frame) -> usize {
        let per_point = self.routine.cost() + self.pass.sinks.len();
        self.routine
            .settings
            .weighed(frame.volume(&self.pass.indices).saturating_mul(per_point))
    }
}

/// A pass that a driver makes up, and its code. See [`improvised`].
pub struct Improvised {
    pub pass: Pass,
    routine: Arc<Routine>,
}

impl Improvised {
    pub fn new(
        frame: &Frame,
        sources: &[&Access],
        target: &Access,
        fold: Fold,
        settings: Settings,
    ) -> Self {
        let pass = improvised(frame, sources, target, fold);
        Self {
            routine: Routine::new(&pass, &[], settings).into(),
            pass,
        }
    }

    pub fn job(&self) -> Job<'_> {
        Job {
            pass: &self.pass,
            routine: &self.routine,
        }
    }
}

pub fn allocate_outputs(frame: &mut Frame, job: Job, locals: &[LocalMemory]) -> Result<()> {
    let written = job.pass.sinks.iter().map(|sink| sink.access.tensor);
    written
        .filter(|&tensor| locals.iter().all(|local| local.tensor != tensor))
        .try_for_each(|tensor| frame.allocate(tensor))
}

/// Reserves scratch memory for one block of a local, which has these extents along the slots, or for all of it.
pub fn block_of(
    frame: &Frame,
    local: &Local,
    extents: Option<&[usize]>,
    arena: &mut Arena,
) -> LocalMemory {
    let mut strides = Strides::from_elem(0, local.slots.len());
    let mut len = 1usize;
    for (axis, slot) in local.slots.iter().enumerate().rev() {
        strides[axis] = len as isize;
        len = len.saturating_mul(
            slot.zip(extents)
                .map_or(frame.shape(local.tensor)[axis], |(slot, all)| all[slot]),
        );
    }
    let offset = arena.reserve(len.saturating_mul(frame.dtype(local.tensor).size()));
    LocalMemory {
        tensor: local.tensor,
        offset,
        strides,
        is_relative: local.slots.iter().map(Option::is_some).collect(),
    }
}
