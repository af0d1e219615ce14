//! The interpreter's loops: one operation over one run.

use super::{
    Isa, Lanes, MapLoop, Pace, double,
    isa::{vectorised, with_target},
    lane::{Flag, Lane, convert, with_lane},
    sweep_groups,
    vector::Target,
    write,
};
use indicial_ir::DType;
use indicial_ir::{
    Op,
    function::{Class, Function, Pow, Visitor},
};
use std::{hint::select_unpredictable, marker::PhantomData};

/// The loop for `op` on arguments of the compute type `dtype`.
pub fn op_loop(op: Op, dtype: DType, isa: Isa) -> MapLoop {
    let found = with_target!(isa, S => match dtype {
        DType::F32 if op == Op::Pow => Some(power::<S> as MapLoop),
        DType::F32 => op.visit(Choose::<S, f32>(PhantomData)),
        DType::F64 => double::op_loop::<S>(op).or_else(|| op.visit(Choose::<S, f64>(PhantomData))),
        _ => with_lane!(dtype, T => op.visit(Choose::<S, <T as Lane>::Compute>(PhantomData))),
    });
    found.unwrap_or_else(|| unreachable!("elaboration never applies `{}` to {dtype}", op.name()))
}

struct Choose<S, T>(PhantomData<(S, T)>);

impl<S: Target, T: Lane> Visitor for Choose<S, T> {
    type Output = Option<MapLoop>;

    fn visit<F: Function>(self) -> Option<MapLoop> {
        // A constant condition, so that loops which can never run are not compiled.
        if const { !applies(F::OP.class(), T::DTYPE) } {
            None
        } else if const {
            matches!(T::DTYPE, DType::F32 | DType::F64 | DType::I32 | DType::I64)
                || is_one_instruction(F::OP)
        } {
            Some(apply::<S, F, T>)
        } else {
            Some(apply::<S::Modest, F, T>)
        }
    }
}

pub const fn applies(class: Class, dtype: DType) -> bool {
    match class {
        Class::Select => true,
        Class::Float | Class::Inexact => dtype.is_float(),
        Class::Integer | Class::Bitwise => dtype.is_integer(),
        Class::Logic => matches!(dtype, DType::Bool),
        Class::Arithmetic | Class::Numeric | Class::Compare => !matches!(dtype, DType::Bool),
    }
}

unsafe fn apply<S: Target, F: Function, T: Lane>(
    inputs: *const Lanes,
    outputs: *const *mut u8,
    len: usize,
    &pace: &Pace,
) {
    // SAFETY: the promise of `MapLoop`. A select's first input and a comparison's output are flags.
    unsafe {
        vectorised!(S, {
            let ([x, y, z], out) = (
                [
                    *inputs,
                    *inputs.add(const { (F::OP.arity() > 1) as usize }),
                    *inputs.add(const { F::OP.arity() - 1 }),
                ],
                *outputs,
            );
            if const { matches!(F::OP.class(), Class::Select) } {
                return sweep_groups!(len, size_of::<T>() < 4, |N, at, x: Flag, y: T, z: T| {
                    if const { matches!(T::DTYPE, DType::F32) } {
                        pace.prefetch(at);
                    }
                    let mut result = [T::default(); N];
                    for n in 0..N {
                        result[n] = select_unpredictable(x[n].0 != 0, y[n], z[n]);
                    }
                    write(out.cast::<T>().wrapping_add(at).cast(), result);
                });
            }
            sweep_groups!(
                len,
                size_of::<T>() < 4 && is_one_instruction(F::OP),
                |N, at, x: T, y: T, z: T| {
                    if const { matches!(T::DTYPE, DType::F32) } {
                        pace.prefetch(at);
                    }
                    let mut result = [T::default(); N];
                    for n in 0..N {
                        let arguments = [x[n], y[n], z[n]];
                        result[n] = if const { S::FMA } {
                            T::apply::<F, true>(arguments)
                        } else {
                            T::apply::<F, false>(arguments)
                        };
                    }
                    if const { matches!(F::OP.class(), Class::Compare) } {
                        let mut flags = [Flag(0); N];
                        for n in 0..N {
                            flags[n] = Flag((result[n] != T::default()).into());
                        }
                        write(out.wrapping_add(at).cast(), flags);
                    } else {
                        write(out.cast::<T>().wrapping_add(at).cast(), result);
                    }
                }
            )
        });
    }
}

/// If all exponents of a run are small whole numbers, as in a polynomial, it multiplies in `f64`.
unsafe fn power<S: Target>(inputs: *const Lanes, outputs: *const *mut u8, len: usize, pace: &Pace) {
    const BITS: u32 = 4;
    // SAFETY: the promise of `MapLoop`.
    unsafe {
        let ([x, y], out) = ([*inputs, *inputs.add(1)], (*outputs).cast::<f32>());
        let exponents =
            std::slice::from_raw_parts(y.start.cast::<f32>(), if y.step == 0 { 1 } else { len });
        let is_whole = |it: f32| (it.trunc() == it) & (it >= 0.0) & (it < (1 << BITS) as f32);
        if !is_whole(exponents[0])
            || !vectorised!(
                S,
                exponents.iter().fold(true, |all, &it| all & is_whole(it))
            )
        {
            return apply::<S, Pow, f32>(inputs, outputs, len, pace);
        }
        vectorised!(
            S,
            sweep_groups!(len, false, |N, at, x: f32, y: f32| {
                let mut result = [0.0; N];
                for n in 0..N {
                    let (mut square, mut product) = (f64::from(x[n]), 1.0);
                    // The low bits of this sum are those of the exponent.
                    let exponent = (y[n] + 1.0 / f32::EPSILON).to_bits();
                    for bit in 0..BITS {
                        product = select_unpredictable(
                            exponent >> bit & 1 == 1,
                            product * square,
                            product,
                        );
                        square *= square;
                    }
                    result[n] = product as f32;
                }
                write(out.wrapping_add(at).cast(), result);
            })
        )
    }
}

/// Whether vectors of narrow integers have the operation, more or less.
const fn is_one_instruction(op: Op) -> bool {
    matches!(
        op.class(),
        Class::Compare | Class::Logic | Class::Bitwise | Class::Select
    ) || matches!(
        op,
        Op::Add | Op::Sub | Op::Mul | Op::Minimum | Op::Maximum | Op::Clamp | Op::Abs
    )
}

/// The loop that converts the compute type `from` to `to`, and then to `to`'s compute type.
pub fn cast_loop(from: DType, to: DType, isa: Isa) -> MapLoop {
    with_target!(isa, S => with_lane!(from, A => with_lane!(to, B => cast_for::<S, <A as Lane>::Compute, B>())))
}

/// Only the widest vectors convert 64-bit integers. Flags are common around a compiled body, and `i32` or `i16` around bytes.
fn cast_for<S: Target, A: Lane, B: Lane>() -> MapLoop {
    if const {
        matches!(A::DTYPE, DType::I64 | DType::I32 | DType::I16 | DType::Bool)
            || matches!(B::DTYPE, DType::I64 | DType::I32 | DType::I16 | DType::Bool)
    } {
        cast::<S, A, B>
    } else {
        cast::<S::Modest, A, B>
    }
}

/// [`convert`]. From a float to an integer of up to 32 bits, `as` itself is done lane by lane.
#[inline(always)]
fn saturating<A: Lane, B: Lane>(value: A) -> B {
    if const {
        !(A::DTYPE.is_float() && B::DTYPE.is_integer() && B::DTYPE.size() <= 4)
            || matches!(B::DTYPE, DType::U32)
    } {
        return convert(value);
    }
    let [least, most] = [f64::MIN, f64::MAX].map(|limit| limit.to::<B>().to::<f64>());
    macro_rules! clamped {
        ($T:ty) => {{
            let (value, least, most) = (value.to::<$T>(), least as $T, most as $T);
            let value = select_unpredictable(
                value > least,
                value,
                select_unpredictable(value.is_nan(), 0.0, least),
            );
            // SAFETY: it is a number, and within the range of `i32`.
            unsafe { select_unpredictable(value < most, value, most).to_int_unchecked::<i32>() }
                .to()
        }};
    }
    if const { A::DTYPE.size() == 4 && B::DTYPE.size() < 4 } {
        clamped!(f32)
    } else {
        clamped!(f64)
    }
}

unsafe fn cast<S: Target, A: Lane, B: Lane>(
    inputs: *const Lanes,
    outputs: *const *mut u8,
    len: usize,
    _: &Pace,
) {
    // SAFETY: the promise of `MapLoop`.
    unsafe {
        let (input, out) = (*inputs, (*outputs).cast::<B::Compute>());
        vectorised!(
            S,
            sweep_groups!(
                len,
                size_of::<A>() < 4 && size_of::<B::Compute>() < 4,
                |N, at, input: A| {
                    let mut result = [B::Compute::default(); N];
                    for n in 0..N {
                        result[n] = convert(saturating::<A, B>(input[n]));
                    }
                    write(out.wrapping_add(at).cast(), result);
                }
            )
        );
    }
}
