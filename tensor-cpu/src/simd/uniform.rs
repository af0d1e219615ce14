//! The interpreter's loops for a second argument that is the same in every lane: divisors, shifts and exponents.

use super::{
    Isa, Lanes,
    divide::Divisor,
    isa::{vectorised, with_target},
    lane::{Lane, with_lane},
    sweep_groups,
    vector::Target,
    write,
};
use indicial_ir::{
    DType, Op,
    function::{Div, Function, Mul, Rem, Shl, Shr},
};

/// A [`MapLoop`](super::MapLoop) with one output, which may decline the values and then does nothing.
pub type UniformLoop = unsafe fn(inputs: *const Lanes, out: *mut u8, len: usize) -> bool;

pub fn uniform_loop(op: Op, dtype: DType, isa: Isa) -> Option<UniformLoop> {
    fn of<S: Target, T: Lane>(op: Op) -> Option<UniformLoop> {
        if const { T::DTYPE.is_float() } {
            return (op == Op::Pow).then_some(power::<S, T>);
        }
        if const { !T::DTYPE.is_integer() } {
            return None;
        }
        Some(match op {
            Op::Div => divide::<S, Div, T>,
            Op::Rem => divide::<S, Rem, T>,
            Op::Shl => shift::<S, Shl, T>,
            Op::Shr => shift::<S, Shr, T>,
            _ => return None,
        })
    }
    with_target!(isa, S => with_lane!(dtype, T => of::<S, <T as Lane>::Compute>(op)))
}

/// Applies a function to the lanes of the first input.
///
/// # Safety
/// That of a `UniformLoop`.
#[inline(always)]
unsafe fn each<T: Lane>(
    inputs: *const Lanes,
    out: *mut u8,
    len: usize,
    function: impl Fn(T) -> T,
) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let input = *inputs;
        sweep_groups!(len, size_of::<T>() < 4, |N, at, input: T| {
            let mut results = [T::default(); N];
            for n in 0..N {
                results[n] = function(input[n]);
            }
            write(out.cast::<T>().wrapping_add(at).cast(), results);
        });
    }
    true
}

/// # Safety
/// That of a `UniformLoop`.
#[inline(always)]
unsafe fn second<T: Lane>(inputs: *const Lanes) -> T {
    // SAFETY: the caller's promise.
    unsafe { (*inputs.add(1)).start.cast::<T>().read() }
}

unsafe fn divide<S: Target, F: Function, T: Lane>(
    inputs: *const Lanes,
    out: *mut u8,
    len: usize,
) -> bool {
    // SAFETY: the promise of `UniformLoop`.
    unsafe {
        let by = second::<T>(inputs).value().to_i64();
        if by > 0 && by.count_ones() == 1 && T::DTYPE != DType::U64 {
            return divide_by_shift::<S, F, T>(inputs, out, len, by.trailing_zeros());
        }
        let Some(divisor) = Divisor::new(by) else {
            return false;
        };
        let Lanes { start, step } = *inputs;
        let dividends =
            std::slice::from_raw_parts(start.cast::<T>(), if step == 0 { 1 } else { len });
        vectorised!(S, {
            let suits = size_of::<T>() < 8
                || Divisor::suits(dividends.iter().map(|it| it.value().to_i64()));
            suits
                && each(
                    inputs,
                    out,
                    len,
                    #[inline(always)]
                    |dividend: T| {
                        let dividend = dividend.to::<i64>();
                        let result =
                            divisor.divide(dividend.wrapping_abs())[usize::from(F::OP == Op::Rem)];
                        let sign = dividend >> 63;
                        (result ^ sign).wrapping_sub(sign).to()
                    },
                )
        })
    }
}

/// # Safety
/// That of a `UniformLoop`.
#[inline(always)]
unsafe fn divide_by_shift<S: Target, F: Function, T: Lane>(
    inputs: *const Lanes,
    out: *mut u8,
    len: usize,
    count: u32,
) -> bool {
    let low_bits = (1i64 << count) - 1;
    // SAFETY: the caller's promise.
    unsafe {
        vectorised!(
            S,
            each(
                inputs,
                out,
                len,
                #[inline(always)]
                |dividend: T| {
                    // A negative quotient is rounded up.
                    let dividend = dividend.to::<i64>();
                    let raised = dividend.wrapping_add(dividend >> 63 & low_bits);
                    match F::OP {
                        Op::Rem => dividend.wrapping_sub(raised & !low_bits).to(),
                        _ => (raised >> count).to(),
                    }
                }
            )
        )
    }
}

unsafe fn shift<S: Target, F: Function, T: Lane>(
    inputs: *const Lanes,
    out: *mut u8,
    len: usize,
) -> bool {
    // SAFETY: the promise of `UniformLoop`.
    unsafe {
        let (count, bits) = (
            second::<T>(inputs).value().to_i64(),
            8 * size_of::<T>() as i64,
        );
        (0..bits).contains(&count)
            && vectorised!(S, {
                // Within the width, the compiler can keep the lanes narrow.
                let count = count as u32 % bits as u32;
                each(
                    inputs,
                    out,
                    len,
                    #[inline(always)]
                    |lane: T| match (F::OP, T::DTYPE) {
                        (Op::Shl, _) if bits == 8 => (lane.to::<u8>() << count).to(),
                        (Op::Shl, _) if bits == 16 => (lane.to::<u16>() << count).to(),
                        (_, DType::U8) => (lane.to::<u8>() >> count).to(),
                        (_, DType::U16) => (lane.to::<u16>() >> count).to(),
                        (Op::Shl, _) if bits <= 32 => (lane.to::<u32>() << count).to(),
                        (Op::Shl, _) => (lane.to::<u64>() << count).to(),
                        (_, DType::U64) => (lane.to::<u64>() >> count).to(),
                        (_, DType::U32) => (lane.to::<u32>() >> count).to(),
                        (_, DType::I64) => (lane.to::<i64>() >> count).to(),
                        _ => (lane.to::<i32>() >> count).to(),
                    },
                )
            })
    }
}

/// The planner does this for literals, but the exponent of a method is known only now.
unsafe fn power<S: Target, T: Lane>(inputs: *const Lanes, out: *mut u8, len: usize) -> bool {
    let mul = |a: T, b: T| T::apply::<Mul, false>([a, b, b]);
    let recip = |a: T| T::apply::<Div, false>([1.0f64.to(), a, a]);
    // SAFETY: the promise of `UniformLoop`.
    unsafe {
        let exponent = second::<T>(inputs).to::<f64>();
        vectorised!(
            S,
            match exponent {
                1.0 => each(
                    inputs,
                    out,
                    len,
                    #[inline(always)]
                    |x: T| x
                ),
                2.0 => each(
                    inputs,
                    out,
                    len,
                    #[inline(always)]
                    |x| mul(x, x)
                ),
                3.0 => each(
                    inputs,
                    out,
                    len,
                    #[inline(always)]
                    |x| mul(mul(x, x), x)
                ),
                4.0 => each(
                    inputs,
                    out,
                    len,
                    #[inline(always)]
                    |x| mul(mul(x, x), mul(x, x))
                ),
                -1.0 => each(inputs, out, len, recip),
                -2.0 => each(
                    inputs,
                    out,
                    len,
                    #[inline(always)]
                    |x| mul(recip(x), recip(x))
                ),
                _ => false,
            }
        )
    }
}
