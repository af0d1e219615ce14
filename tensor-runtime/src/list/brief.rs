//! Lists of one launch on the host, whose replay needs no bookkeeping.

use super::LaunchList;
use crate::{
    Array, Result,
    bind::{Command, Outcome},
    launch::{Arguments, Location},
    storage::{Buffer, Reserve, Storage},
    trace::Stopwatch,
};
use indicial_ir::Scalar;
use smallvec::SmallVec;
use std::sync::Arc;

/// The most buffers of a brief list, and the most shifts.
const MOST: usize = 8;

/// A list that allocates at most its one small result, and launches once.
pub struct BriefList {
    list: Arc<LaunchList>,
    /// The number of that command.
    launch: usize,
    result_bytes: Option<usize>,
}

/// What a brief list has made. It is a few words long, so that the array is put together where it will stay.
pub struct Made<'a>(&'a LaunchList, Option<Buffer>);

impl Made<'_> {
    #[inline(always)]
    pub fn into_array(self) -> Option<Array> {
        let buffer = self.1?;
        let Outcome { layout, dtype, .. } = &self.0.bound.results[0];
        Some(Array {
            device: self.0.device,
            buffer,
            layout: layout.clone(),
            dtype: *dtype,
        })
    }
}

impl PartialEq for BriefList {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.list, &other.list)
    }
}

impl BriefList {
    pub(super) fn of(list: &Arc<LaunchList>) -> Option<Self> {
        let bound = &list.bound;
        let mut commands =
            bound.commands.iter().enumerate().filter(|(_, command)| {
                !matches!(command, Command::StartClock | Command::Record(_))
            });
        let result_bytes = match &bound.results[..] {
            [] => None,
            [result] if result.is_sole_user => match commands.next()? {
                (_, &Command::Allocate { bytes, .. }) if bytes <= Storage::MOST_SMALL => {
                    Some(bytes)
                }
                _ => return None,
            },
            _ => return None,
        };
        let (Some((launch, Command::Launch(_))), None) = (commands.next(), commands.next()) else {
            return None;
        };
        let is_brief = list.is_host
            && list.alignment_mask == 0
            && list.operands.len().max(bound.shifts.len()) < MOST;
        is_brief.then(|| Self {
            list: list.clone(),
            launch,
            result_bytes,
        })
    }

    /// Replays the list if it serves this call, and neither a trace nor a reserve has to see it.
    ///
    /// # Safety
    /// The numbers must have the types that the plan was made for, and the places must be fit for [`LaunchList::replay`].
    #[inline(always)]
    pub unsafe fn replay<'a>(
        &self,
        operand: impl Fn(usize) -> Option<&'a Array>,
        number: impl Fn(usize) -> Scalar,
    ) -> Option<Result<Made<'_>>> {
        let LaunchList {
            device,
            operands,
            bound,
            ..
        } = &*self.list;
        let mut buffers = [Location::NOWHERE; MOST];
        for (position, (form, location)) in operands.iter().zip(&mut buffers).enumerate() {
            let operand = operand(position)?;
            if !(operand.dtype == form.dtype
                && operand.device == *device
                && operand.layout.is_same_but_offset(&form.layout))
            {
                return None;
            }
            *location = operand.origin();
        }
        if !bound.assumptions.hold(&number) || Stopwatch::is_wanted() || Reserve::is_open() {
            return None;
        }
        let mut shifts = [0isize; MOST];
        for (position, shift) in bound.shifts.iter().enumerate() {
            shifts[position + 1] = shifts[shift.after as usize].wrapping_add(shift.bytes(&number));
        }
        let result = self.result_bytes.and_then(Storage::small);
        if let Some(result) = &result {
            buffers[operands.len()] = result.start();
        }
        let mut computed = SmallVec::new();
        let arguments = Arguments {
            buffers: &buffers,
            shifts: &shifts,
            uniforms: bound.uniforms.values(&number, &mut computed),
        };
        let Command::Launch(launch) = &bound.commands[self.launch] else {
            unreachable!("the command was found to be a launch");
        };
        // SAFETY: the caller's promise, and the binder has proved every address for operands like these.
        Some(unsafe { launch.run(&arguments) }.map(|()| Made(&self.list, result)))
    }
}
