//! Compares positions without writing them out, as causal masks and the edges of `pad` do.

use crate::simd::{Lanes, WIDTH};
use indicial_ir::Op;

/// As the `step` of [`Lanes`], says that they are `i64`s in even steps, none of which overflows. At `start` are the
/// first and the step.
pub const RAMP: usize = usize::MAX;

/// A comparison that changes at most once along a ramp: whether it holds for less, equal and greater.
#[derive(Clone, Copy)]
pub struct Threshold([bool; 3]);

impl Threshold {
    pub fn of(op: Op) -> Option<Self> {
        matches!(op, Op::Lt | Op::Le | Op::Gt | Op::Ge).then(|| {
            Self([
                matches!(op, Op::Lt | Op::Le),
                matches!(op, Op::Le | Op::Ge),
                matches!(op, Op::Gt | Op::Ge),
            ])
        })
    }

    /// Writes `len` flags, and at least one group. Returns whether they differ.
    ///
    /// # Safety
    /// That of a `MapLoop`, except that the sides may be ramps.
    pub unsafe fn compare(self, sides: [Lanes; 2], flags: *mut u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            let value = |side: Lanes, lane: usize| {
                let start = side.start.cast::<i64>();
                if side.step == RAMP {
                    *start + *start.add(1) * lane as i64
                } else {
                    *start.add(lane * side.step)
                }
            };
            let holds = |lane| {
                u8::from(
                    self.0[(value(sides[0], lane).cmp(&value(sides[1], lane)) as i8 + 1) as usize],
                )
            };
            if sides.iter().any(|side| side.step == 1) {
                (0..len).for_each(|lane| flags.add(lane).write(holds(lane)));
                return true;
            }
            let (first, last) = (holds(0), holds(len - 1));
            flags.write_bytes(last, len.max(WIDTH));
            if first != last {
                // The sides draw together, and meet at this lane or just after it.
                let gap = value(sides[0], 0).abs_diff(value(sides[1], 0));
                let slope = |side: Lanes| {
                    if side.step == RAMP {
                        *side.start.cast::<i64>().add(1)
                    } else {
                        0
                    }
                };
                let lane =
                    ((gap / slope(sides[0]).abs_diff(slope(sides[1]))) as usize).min(len - 1);
                flags.write_bytes(first, lane + usize::from(holds(lane) == first));
            }
            first != last
        }
    }
}
