//! The brief launch lists of a site, found straight from the operands.
//!
//! For a few elements, finding the program for the types, and then its list for the layouts, would cost more than the work.

use super::Argument;
use crate::{
    DType, Result,
    raw::{RawTensor, track},
};
use indicial_cpu::Settings;
use indicial_runtime::{BriefList, Made};
use std::sync::OnceLock;

const SLOTS: usize = 16;
/// A list lies in one of this many slots in a row.
const PROBES: usize = 4;

pub struct Shortcuts([OnceLock<Box<Shortcut>>; SLOTS]);

struct Shortcut {
    settings: Settings,
    inputs: usize,
    places: usize,
    numbers: Box<[DType]>,
    list: BriefList,
}

impl Shortcuts {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; SLOTS])
    }

    #[inline(always)]
    fn slots(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
    ) -> Option<impl Iterator<Item = &OnceLock<Box<Shortcut>>> + use<'_>> {
        let first = inputs
            .first()
            .copied()
            .or(places.first().map(|place| &**place))?
            .dense()?;
        let digest = match first.layout().sizes() {
            [] => 0,
            [only] => *only,
            [outer, .., inner] => outer.wrapping_mul(31) ^ inner,
        };
        let start = (digest.wrapping_mul(0x9e37_79b9) >> 12).wrapping_add(first.dtype() as usize);
        Some((0..PROBES).map(move |probe| &self.0[start.wrapping_add(probe) % SLOTS]))
    }

    /// Runs the call, if one of the lists serves it as it is.
    #[inline(always)]
    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Option<Result<Made<'_>>> {
        for slot in self.slots(inputs, places)? {
            let Shortcut {
                settings,
                numbers,
                list,
                ..
            } = match slot.get()? {
                known if (known.inputs, known.places) == (inputs.len(), places.len()) => &**known,
                _ => continue,
            };
            if *settings != Settings::current()
                || !arguments.iter().map(|argument| &argument.dtype).eq(numbers)
            {
                continue;
            }
            if !places.iter_mut().all(|place| place.is_writable()) {
                return None;
            }
            let operand = |position: usize| {
                let operand = inputs
                    .get(position)
                    .copied()
                    .unwrap_or_else(|| places[position - inputs.len()]);
                operand.dense().filter(|_| !track::is_recorded(operand))
            };
            // SAFETY: the numbers have their types, and each place has its memory to itself.
            if let Some(outcome) = unsafe { list.replay(operand, |slot| arguments[slot].value) } {
                if outcome.is_ok() {
                    places
                        .iter_mut()
                        .for_each(|place| track::forget_history(place));
                }
                return Some(outcome);
            }
        }
        None
    }

    /// Keeps the list of a call that [`Self::run`] did not serve, if there is room.
    pub fn keep(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        arguments: &[Argument],
        list: BriefList,
    ) -> Option<()> {
        let vacant = self
            .slots(inputs, places)?
            .find(|slot| slot.get().is_none())?;

        // A trace, or a place that had to be copied, makes a call miss a list that is there.
        if self
            .slots(inputs, places)?
            .filter_map(OnceLock::get)
            .any(|known| known.list == list)
        {
            return None;
        }
        let shortcut = Shortcut {
            settings: Settings::current(),
            inputs: inputs.len(),
            places: places.len(),
            numbers: arguments.iter().map(|argument| argument.dtype).collect(),
            list,
        };
        vacant.set(shortcut.into()).ok()
    }
}
