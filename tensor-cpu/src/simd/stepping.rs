//! The loop of a recurrence with few lanes, which is compiled in the caller's crate. What one step hands to the next stays
//! in registers.

use super::{
    Formula, Lanes, array,
    isa::vectorised,
    prefetch, read,
    vector::{BodyNumber, Target},
    write,
};
use indicial_ir::floats::Carries;

/// The lanes that go through the steps together. Those beyond a shorter row compute what nothing reads.
const GROUP: usize = 8;

/// Runs a body on so many `steps`, each a row of `len` lanes. An input that is carried holds only the rows that come from
/// before the first step.
///
/// # Safety
/// That of a [`BodyLoop`](super::BodyLoop), with room for a [`GROUP`] more after the last lane. No output may be an input.
pub type StepLoop = unsafe fn(
    inputs: *const Lanes,
    constants: *const u8,
    outputs: *const *mut u8,
    len: usize,
    steps: usize,
);

#[expect(
    clippy::needless_range_loop,
    reason = "constant indices keep the past in registers"
)]
pub unsafe fn run<
    T: BodyNumber,
    S: Target,
    F: Formula<N, K, M>,
    const N: usize,
    const K: usize,
    const M: usize,
    const CARRIES: u128,
>(
    inputs: *const Lanes,
    constants: *const u8,
    outputs: *const *mut u8,
    len: usize,
    steps: usize,
) {
    // SAFETY: the promise of `StepLoop`. The last group of a row overlaps the one before, and gives the same lanes. In a
    // shorter row it reaches into later ones, which are written after it.
    unsafe {
        let (inputs, outputs) = (
            &*inputs.cast::<[Lanes; N]>(),
            &*outputs.cast::<[*mut T; M]>(),
        );
        vectorised!(
            S,
            for first in (0..len).step_by(GROUP) {
                let (inputs, outputs, constants) =
                    (*inputs, *outputs, constants.cast::<[T; K]>().read());
                let mut at = first.min(len.saturating_sub(GROUP));
                let mut past = [[[T::ZERO; GROUP]; M]; Carries::MOST_LAG];
                for n in 0..N {
                    if let Some((m, lag)) = Carries(CARRIES).of(n) {
                        for row in (0..lag).filter(|&row| row < steps) {
                            past[lag - 1 - row][m] =
                                read(inputs[n].start.cast::<T>().add(at + row * len).cast());
                        }
                    }
                }
                for _ in 0..steps {
                    let mut groups = [[T::ZERO; GROUP]; N];
                    for n in 0..N {
                        groups[n] = match Carries(CARRIES).of(n) {
                            Some((m, lag)) => past[lag - 1][m],
                            None => {
                                read(inputs[n].start.cast::<T>().add(at * inputs[n].step).cast())
                            }
                        };
                    }
                    for lag in (1..Carries::MOST_LAG).rev() {
                        past[lag] = past[lag - 1];
                    }
                    for lane in 0..GROUP {
                        let values = F::eval(
                            array(
                                #[inline(always)]
                                |n| groups[n][lane],
                            ),
                            constants,
                        );
                        for m in 0..M {
                            past[0][m][lane] = values[m];
                        }
                    }
                    for m in 0..M {
                        write(outputs[m].add(at).cast(), past[0][m]);
                    }
                    // This keeps the compiler from vectorising across steps.
                    prefetch(outputs[0]);
                    at += len;
                }
            }
        );
    }
}
