//! Arithmetic on the positions of a run, for subscripts that are not affine.

use super::{
    Isa,
    divide::Divisor,
    isa::{vectorised, with_target},
    lane::{Lane, with_lane},
};
use indicial_ir::DType;

/// Compiles a block for an instruction set.
macro_rules! for_isa {
    ($isa:expr, $body:expr) => {
        // SAFETY: the CPU has every `Isa`.
        with_target!($isa, S => unsafe { vectorised!(S, $body) })
    };
}

/// Writes rows of `len` positions in even steps.
pub fn ramp(isa: Isa, out: &mut [i64], len: usize, [first, step, row_step]: [i64; 3]) {
    for_isa!(isa, {
        let mut next = first;
        for lane in &mut out[..len] {
            (*lane, next) = (next, next.wrapping_add(step));
        }
        // Each doubling copies whole vectors, however short the rows are.
        let mut done = len;
        while done < out.len() {
            let shift = row_step.wrapping_mul((done / len) as i64);
            let (known, rest) = out.split_at_mut(done);
            for (lane, earlier) in rest.iter_mut().zip(known) {
                *lane = earlier.wrapping_add(shift);
            }
            done *= 2;
        }
    })
}

pub fn add_multiple(isa: Isa, out: &mut [i64], terms: &[i64], factor: i64) {
    for_isa!(
        isa,
        for (lane, term) in out.iter_mut().zip(terms) {
            *lane = lane.wrapping_add(term.wrapping_mul(factor));
        }
    )
}

/// Replaces positions by their quotients, rounded down, or by what that leaves. The divisor is positive.
pub fn divide(isa: Isa, lanes: &mut [i64], by: i64, keeps_remainder: bool) {
    macro_rules! each {
        (|$lane:ident| $value:expr) => {
            for $lane in lanes {
                *$lane = $value;
            }
        };
    }
    for_isa!(
        isa,
        match (Divisor::new(by), keeps_remainder) {
            (_, false) if by.count_ones() == 1 => each!(|lane| *lane >> by.trailing_zeros()),
            (_, true) if by.count_ones() == 1 => each!(|lane| *lane & (by - 1)),
            (Some(by), false) if Divisor::suits(lanes.iter().copied()) =>
                each!(|lane| by.divide(*lane)[0]),
            (Some(by), true) if Divisor::suits(lanes.iter().copied()) =>
                each!(|lane| by.divide(*lane)[1]),
            (_, false) => each!(|lane| lane.div_euclid(by)),
            (_, true) => each!(|lane| lane.rem_euclid(by)),
        }
    )
}

/// Adds positions on an axis to offsets, which are counted from the lowest element. Outside a tensor they are -1.
pub fn add_axis(isa: Isa, offsets: &mut [i64], positions: &[i64], size: i64, stride: i64) {
    let lowest = (size - 1).wrapping_mul(stride).min(0);
    for_isa!(
        isa,
        for (offset, &position) in offsets.iter_mut().zip(positions) {
            let is_inside = (*offset >= 0) & ((position as u64) < size as u64);
            let moved = offset
                .wrapping_add(position.wrapping_mul(stride))
                .wrapping_sub(lowest);
            *offset = std::hint::select_unpredictable(is_inside, moved, -1);
        }
    )
}

/// Converts adjacent integers to positions.
///
/// # Safety
/// `from` must be valid for as many elements of the type as `out` has.
pub unsafe fn widen(isa: Isa, out: &mut [i64], from: *const u8, dtype: DType) {
    unsafe fn widen<T: Lane>(isa: Isa, out: &mut [i64], from: *const T) {
        if const { T::DTYPE.is_integer() } {
            // SAFETY: the caller's promise.
            let from = unsafe { std::slice::from_raw_parts(from, out.len()) };
            for_isa!(
                isa,
                for (lane, element) in out.iter_mut().zip(from) {
                    *lane = element.value().to_i64();
                }
            )
        }
    }
    // SAFETY: the caller's promise.
    with_lane!(dtype, T => unsafe { widen::<T>(isa, out, from.cast()) })
}
