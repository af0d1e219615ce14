//! Brings an input's lanes to where a formula can take them.

use super::{
    address::Run,
    line::Lists,
    loops::Order,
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
    pub unsafe fn stage(
        &self,
        run: Run,
        order: Order,
        may_stay: bool,
        register: *mut u8,
        lists: Lists,
    ) -> Lanes {
        if let (Some(lag), Feed::Element(element)) = (self.lag, &self.source) {
            let Shape { len, rows } = run.shape;
            let shape = match order {
                Order::StepByRow => Shape {
                    len,
                    rows: lag.min(rows),
                },
                _ => Shape::line(lag.min(len)),
            };
            let known = Run { shape, ..run };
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
                spread(register, register, size);
            }
            Lanes {
                start,
                step: usize::from(!is_uniform),
            }
        }
    }
}

/// Fills a group of lanes with one element of this size.
///
/// # Safety
/// Both must be valid and aligned.
#[inline(always)]
pub unsafe fn spread(element: *const u8, group: *mut u8, size: usize) {
    macro_rules! of {
        ($T:ty) => {
            group
                .cast::<[$T; WIDTH]>()
                .write([element.cast::<$T>().read(); WIDTH])
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            4 => of!(u32),
            8 => of!(u64),
            2 => of!(u16),
            _ => of!(u8),
        }
    }
}
