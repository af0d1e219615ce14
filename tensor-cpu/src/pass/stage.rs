//! Brings an input's lanes to where a formula can take them.

use super::{
    address::Run,
    line::Lists,
    nest::{BoundInput, Feed, Spacing},
    ramp::Shape,
};
use crate::simd::{Lanes, WIDTH};

impl BoundInput {
    /// The operand's lanes: where they lie if they `may_stay` and that will do, and otherwise in `register`.
    ///
    /// # Safety
    /// That of [`Run`].
    #[inline(never)]
    pub unsafe fn stage(&self, run: Run, may_stay: bool, register: *mut u8, lists: Lists) -> Lanes {
        if let (Some(lag), Feed::Element(element)) = (self.lag, &self.source) {
            let known = Run {
                shape: Shape::line(lag.min(run.shape.len)),
                ..run
            };
            // SAFETY: the caller's promise.
            let start = unsafe { known.load(element, self.loader, register, false, lists) };
            return Lanes { start, step: 1 };
        }
        let is_uniform = !self.is_sunk
            && match &self.source {
                Feed::Element(element) => run.keeps_element(element),
                Feed::Position(position) => run.keeps_position(position),
            };
        let (run, may_stay) = match is_uniform {
            true => (
                Run {
                    shape: Shape::line(1),
                    ..run
                },
                false,
            ),
            false => (run, may_stay),
        };
        // SAFETY: the caller's promise.
        unsafe {
            let (start, size) = match &self.source {
                Feed::Position(position)
                    if !is_uniform
                        && matches!(self.spacing, Spacing::Ramp)
                        && let Some(ramp) = run.ramp(position) =>
                {
                    return ramp.keep_in(register);
                }
                Feed::Position(position) => (
                    run.positions(position, register.cast(), may_stay, lists)
                        .cast(),
                    size_of::<i64>(),
                ),
                Feed::Element(element) => (
                    run.load(element, self.loader, register, may_stay, lists),
                    element.dtype.compute().size(),
                ),
            };
            if is_uniform {
                match size {
                    1 => spread::<u8>(register),
                    2 => spread::<u16>(register),
                    4 => spread::<u32>(register),
                    _ => spread::<u64>(register),
                }
            }
            Lanes {
                start,
                step: usize::from(!is_uniform),
            }
        }
    }
}

/// Copies the first lane of a register to a whole group.
///
/// # Safety
/// It must be one.
unsafe fn spread<T: Copy>(register: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        register
            .cast::<[T; WIDTH]>()
            .write([register.cast::<T>().read(); WIDTH])
    };
}
