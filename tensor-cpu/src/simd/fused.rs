//! The interpreter's loops for two operations, of which the first only feeds the second. Each is rounded as it is alone.

use super::{
    Isa, Lanes, MapLoop, Pace, WIDTH,
    isa::{vectorised, with_target},
    lane::Lane,
    sweep,
    vector::Target,
    write,
};
use indicial_ir::{
    DType, Op,
    function::{Add, Exp, Function, Mul, Square, Sub},
};

/// The loop takes the two arguments of the first operation, and then the other of the second if it has one. `side` says
/// which of its arguments is the result of the first.
pub fn fused_loop(
    [first, second]: [Op; 2],
    side: usize,
    dtype: DType,
    isa: Isa,
) -> Option<MapLoop> {
    fn after<S: Target, T: Lane, F: Function>(second: Op, side: usize) -> Option<MapLoop> {
        Some(match second {
            Op::Add => apply::<S, T, F, Add, 0>,
            Op::Mul => apply::<S, T, F, Mul, 0>,
            Op::Sub if side == 0 => apply::<S, T, F, Sub, 0>,
            Op::Sub => apply::<S, T, F, Sub, 1>,
            Op::Square => apply::<S, T, F, Square, 0>,
            Op::Exp if const { T::DTYPE.is_float() } => apply::<S, f32, F, Exp, 0>,
            _ => return None,
        })
    }
    fn both<S: Target, T: Lane>([first, second]: [Op; 2], side: usize) -> Option<MapLoop> {
        match first {
            Op::Add => after::<S, T, Add>(second, side),
            Op::Sub => after::<S, T, Sub>(second, side),
            Op::Mul => after::<S, T, Mul>(second, side),
            _ => None,
        }
    }
    with_target!(isa, S => match dtype {
        DType::F32 => both::<S, f32>([first, second], side),
        DType::I32 => both::<S, i32>([first, second], side),
        _ => None,
    })
}

unsafe fn apply<S: Target, T: Lane, F: Function, G: Function, const SIDE: usize>(
    inputs: *const Lanes,
    outputs: *const *mut u8,
    len: usize,
    &pace: &Pace,
) {
    // SAFETY: the promise of `MapLoop`.
    unsafe {
        let ([x, y, z], out) = (
            [*inputs, *inputs.add(1), *inputs.add(G::OP.arity())],
            (*outputs).cast::<T>(),
        );
        vectorised!(
            S,
            sweep(
                len,
                #[inline(always)]
                move |at| {
                    pace.prefetch(at);
                    let (x, y, z, mut result) = (
                        x.read::<T, WIDTH>(at),
                        y.read::<T, WIDTH>(at),
                        z.read::<T, WIDTH>(at),
                        [T::default(); WIDTH],
                    );
                    for n in 0..WIDTH {
                        let first = T::apply::<F, false>([x[n], y[n], y[n]]);
                        let arguments = if SIDE == 0 {
                            [first, z[n], z[n]]
                        } else {
                            [z[n], first, first]
                        };
                        result[n] = if const { S::FMA } {
                            T::apply::<G, true>(arguments)
                        } else {
                            T::apply::<G, false>(arguments)
                        };
                    }
                    write(out.wrapping_add(at).cast(), result);
                }
            )
        );
    }
}
