//! Replays the body of a loop, for each step of a recurrence or each tile of a stream.

use super::replay::{LaunchList, Replay, Spares};
use crate::{
    Error, Result,
    bind::{Body, Bound, Repetition, Tiles},
    launch::Arguments,
    storage::Buffer,
};
use indicial_ir::Scalar;
use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The buffers of a body's earlier runs, which are still in this thread's caches.
#[derive(Default)]
struct Recent(Vec<Buffer>);

impl Recent {
    const MOST: usize = 16;
}

impl Spares for Recent {
    fn take(&mut self, bytes: usize) -> Option<Buffer> {
        let suits = |it: &Buffer| (bytes..=bytes.saturating_mul(8)).contains(&it.bytes());
        Some(self.0.remove(self.0.iter().rposition(suits)?))
    }

    fn keep(&mut self, buffer: Option<Buffer>) {
        if self.0.len() == Self::MOST {
            self.0.remove(0);
        }
        self.0.extend(buffer);
    }
}

impl Replay<Recent> {
    fn of(body: &Body, outer: &Arguments) -> Self {
        let mut replay = Self::new();
        (replay.locations).extend(body.operands.iter().map(|&it| outer.locate(it)));
        replay
    }

    /// # Safety
    /// That of [`Self::execute`].
    unsafe fn again(&mut self, list: &LaunchList, bound: &Bound, numbers: &[Scalar]) -> Result<()> {
        let operands = self.locations.len();
        // SAFETY: the caller's promise.
        unsafe { self.execute(list, bound, numbers, None)? };
        self.locations.truncate(operands);
        self.owned.drain(..).for_each(|it| self.spares.keep(it));
        self.shifts.clear();
        Ok(())
    }
}

// Both have the promise of `execute`, for the commands that the loop is one of.
impl<S: Spares> Replay<S> {
    fn arguments(&self) -> Arguments<'_> {
        Arguments {
            buffers: &self.locations,
            shifts: &self.shifts,
            uniforms: &[],
        }
    }

    #[inline(never)]
    pub unsafe fn repeat(
        &self,
        list: &LaunchList,
        repetition: &Repetition,
        numbers: &[Scalar],
    ) -> Result<()> {
        let mut numbers = repetition.body.numbers(numbers, 1);
        let mut body = Replay::of(&repetition.body, &self.arguments());
        let (slot, mut step) = (numbers.len() - 1, repetition.first_step);
        for (count, bound) in &repetition.runs {
            for _ in 0..*count {
                numbers[slot] = Scalar::Int(step);
                // SAFETY: the body was bound for these tensors and for every step of the run. The list has taken over
                // its other assumptions.
                unsafe { body.again(list, bound, &numbers)? };
                step += repetition.direction;
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub unsafe fn stream(
        &self,
        list: &LaunchList,
        tiles: &Tiles,
        numbers: &[Scalar],
    ) -> Result<()> {
        let (arguments, next) = (self.arguments(), AtomicUsize::new(0));
        let drain = || {
            let mut numbers = tiles.body.numbers(numbers, 2 * tiles.cuts());
            let mut body = Replay::of(&tiles.body, &arguments);
            while let Some(task) = tiles.tasks.get(next.fetch_add(1, Relaxed)) {
                for strip in task {
                    // SAFETY: each binding serves its tiles, and the list has taken over its other assumptions. Tasks
                    // differ along a cut that has an axis to itself in every place, so they write different elements.
                    tiles.for_each(strip, &mut numbers, |bound, numbers| unsafe {
                        body.again(list, bound, numbers)
                    })?;
                }
            }
            Ok(())
        };
        if tiles.threads == 1 {
            return drain();
        }
        let fault = OnceLock::<Error>::new();
        (list.device.backend()).spread(tiles.threads, &|| {
            _ = drain().map_err(|error| fault.set(error))
        })?;
        fault.into_inner().map_or(Ok(()), Err)
    }
}
