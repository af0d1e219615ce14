//! A recurrence with too few lanes to fill a vector and no compiled body. Its runs go along the steps. What needs no
//! earlier step is done for a whole run, and only the rest one element at a time.

use super::assemble::Slot;
use crate::simd::{
    Lanes,
    lane::{Lane, convert, with_lane},
};
use indicial_ir::{
    DType,
    floats::Phase,
    formula::{Formula, Instruction},
    function::{Class, Function, Visitor},
    plan::{Carry, Pass, Source},
};
use smallvec::SmallVec;
use std::marker::PhantomData;

/// # Safety
/// The arguments and the result must be single lanes of the operation's types.
pub type Scalar = unsafe fn(first: *const u8, second: *const u8, third: *const u8, result: *mut u8);

pub struct Step {
    pub run: Scalar,
    /// Each with the size of its lanes. The last is the result.
    pub slots: [(Slot, usize); 4],
    /// How many lanes further on the result goes.
    pub lag: usize,
}

/// For each step of the formula, whether it depends on what is carried. `None` unless each carry is an output.
pub fn phases(pass: &Pass, carries: &[Carry]) -> Option<Vec<Phase>> {
    let is_output = |it: &Carry| matches!(pass.sinks[it.sink].source, Source::Output(_));
    let is_sunk = |it: &Carry| {
        pass.sinks
            .iter()
            .any(|sink| sink.source == Source::Input(it.input))
    };
    carries
        .iter()
        .all(|it| is_output(it) && !is_sunk(it))
        .then_some(())?;
    let mut phases = Vec::new();
    for (step, _) in &pass.formula.steps {
        let is_carried = matches!(step, Instruction::Input(input) if carries.iter().any(|it| it.input == *input));
        let depends = is_carried
            || step
                .operands()
                .iter()
                .any(|&it| phases[it] == Phase::Inside);
        phases.push(if depends {
            Phase::Inside
        } else {
            Phase::Before
        });
    }
    Some(phases)
}

/// The function for a step of a formula. For an input, that is a copy.
pub fn scalar(formula: &Formula, step: usize) -> Scalar {
    let (instruction, dtype) = &formula.steps[step];
    let from = instruction
        .operands()
        .last()
        .map_or(*dtype, |&it| formula.steps[it].1);
    match instruction {
        Instruction::Call(op, _) => {
            with_lane!(from, T => op.visit(Choose::<<T as Lane>::Compute>(PhantomData)))
        }
        Instruction::Cast(to, _) => cast(from, *to),
        _ => cast(from, from),
    }
}

pub fn cast(from: DType, to: DType) -> Scalar {
    unsafe fn cast<A: Lane, B: Lane>(
        value: *const u8,
        _: *const u8,
        _: *const u8,
        result: *mut u8,
    ) {
        // SAFETY: the promise of `Scalar`.
        unsafe {
            result
                .cast::<B::Compute>()
                .write(convert(convert::<A, B>(value.cast::<A>().read())))
        }
    }
    with_lane!(from, A => with_lane!(to, B => cast::<<A as Lane>::Compute, B>))
}

struct Choose<T>(PhantomData<T>);

impl<T: Lane> Visitor for Choose<T> {
    type Output = Scalar;

    fn visit<F: Function>(self) -> Scalar {
        if const { crate::simd::applies(F::OP.class(), T::DTYPE) } {
            call::<F, T>
        } else {
            unreachable!(
                "elaboration never applies `{}` to {}",
                F::OP.name(),
                T::DTYPE
            )
        }
    }
}

unsafe fn call<F: Function, T: Lane>(x: *const u8, y: *const u8, z: *const u8, result: *mut u8) {
    // SAFETY: the promise of `Scalar`. A select's first argument and a comparison's result are flags.
    unsafe {
        let read = |lane: *const u8| lane.cast::<T>().read();
        match const { F::OP.class() } {
            Class::Select => result
                .cast::<T>()
                .write(read(if x.read() != 0 { y } else { z })),
            Class::Compare => {
                result.write((T::apply::<F, false>([x, y, z].map(read)) != T::default()).into())
            }
            _ => result
                .cast::<T>()
                .write(T::apply::<F, false>([x, y, z].map(read))),
        }
    }
}

/// # Safety
/// `lanes` must give `len` lanes or a uniform value for each argument, and writable lanes for each result.
pub unsafe fn run(steps: &[Step], len: usize, lanes: impl Fn(Slot) -> Lanes) {
    let place =
        |(slot, size): (Slot, usize)| (lanes(slot).start.cast_mut(), size * lanes(slot).step);
    let placed: SmallVec<[_; 8]> = steps
        .iter()
        .map(|it| (it.run, it.lag, it.slots.map(place)))
        .collect();
    for lane in 0..len {
        for &(run, lag, [x, y, z, result]) in &placed {
            let at = |(start, step): (*mut u8, usize), lane: usize| start.wrapping_add(step * lane);
            if lag < len - lane {
                // SAFETY: the caller's promise.
                unsafe {
                    run(
                        at(x, lane),
                        at(y, lane),
                        at(z, lane),
                        at(result, lane + lag),
                    )
                };
            }
        }
    }
}
