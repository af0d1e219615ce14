//! The interpreter's loop for a *chain*: operations that each take the result of the one before. Some vectors go through all
//! of them in registers. Each operation is rounded as it is alone.

use super::{
    Isa, Lanes, Pace, WIDTH,
    isa::{vectorised, with_target},
    lane::Lane,
    read, sweep,
    vector::{MOST_LANES, Target},
    write,
};
use indicial_ir::{
    DType, Op,
    function::{self, Function},
};

/// Enough that choosing each operation costs little beside it.
const VECTORS: usize = 8;

/// `arguments` has the first value, and then the other argument of each link. A chain that `sums` writes one group of lanes
/// with the sum of all, and takes only whole groups.
///
/// # Safety
/// That of a [`MapLoop`](super::MapLoop). The argument of a [`Link::Keep`] is an output.
pub type ChainLoop = unsafe fn(
    links: &[Link],
    arguments: &[Lanes],
    out: *mut u8,
    len: usize,
    sums: bool,
    pace: &Pace,
);

/// A row is the link, its operation, and whether the chain's value is that one's second argument.
macro_rules! links {
    ($($Link:ident $Op:ident $is_second:literal;)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Link {
            /// Writes the value, and goes on with it.
            Keep,
            $($Link,)*
        }

        impl Link {
            /// For an operation whose argument on this side is the chain's value.
            pub fn of(op: Op, side: usize, dtype: DType) -> Option<Self> {
                match (op, side == 1) {
                    _ if !has_link(op, dtype) => None,
                    $((Op::$Op, $is_second) => Some(Self::$Link),)*
                    (Op::Add | Op::Mul, true) => Self::of(op, 0, dtype),
                    _ => None,
                }
            }

            /// # Safety
            /// `other` must be valid for the first `count` vectors.
            #[inline(always)]
            unsafe fn apply<S: Target, T: Lane>(self, values: &mut [S; VECTORS], count: usize, other: impl Fn(usize) -> *mut S) {
                // SAFETY: the caller's promise.
                unsafe {
                    match self {
                        Self::Keep => for n in 0..count {
                            write(other(n), values[n]);
                        },
                        $(Self::$Link if const { has_link(Op::$Op, T::DTYPE) } => for n in 0..count {
                            let other = if const { Op::$Op.arity() > 1 } { read(other(n)) } else { values[n] };
                            let both = if $is_second { [other, values[n]] } else { [values[n], other] };
                            values[n] = lanewise::<S, T, function::$Op>(both);
                        },)*
                        _ => {}
                    }
                }
            }
        }
    };
}

links! {
    Add Add false;
    Sub Sub false;
    SubFrom Sub true;
    Mul Mul false;
    Div Div false;
    DivInto Div true;
    Minimum Minimum false;
    Maximum Maximum false;
    Square Square false;
    Neg Neg false;
    Abs Abs false;
    Relu Relu false;
    Sqrt Sqrt false;
    Exp Exp false;
    Tanh Tanh false;
    Sigmoid Sigmoid false;
    Swish Swish false;
    GeluTanh GeluTanh false;
    BitAnd BitAnd false;
    BitXor BitXor false;
}

/// Positions are left to their ramps, and a narrow type has too few lanes of a uniform value for a vector.
const fn has_link(op: Op, dtype: DType) -> bool {
    match op {
        Op::Exp | Op::Tanh | Op::Sigmoid | Op::Swish | Op::GeluTanh => matches!(dtype, DType::F32),
        Op::Div | Op::Sqrt => matches!(dtype, DType::F32 | DType::F64),
        Op::BitAnd | Op::BitXor => matches!(dtype, DType::I32),
        _ => matches!(dtype, DType::F32 | DType::F64 | DType::I32),
    }
}

/// Takes a type that has links.
pub fn chain_loop(dtype: DType, isa: Isa) -> ChainLoop {
    with_target!(isa, S => match dtype {
        DType::F32 => run::<S, f32>,
        DType::F64 => run::<S, f64>,
        _ => run::<S, i32>,
    })
}

/// The vectors only hold the bits of lanes of `T`.
#[inline(always)]
fn lanewise<S: Target, T: Lane, F: Function>([x, y]: [S; 2]) -> S {
    let mut result = [T::default(); MOST_LANES];
    // SAFETY: any bits are lanes, and no vector is longer than the array.
    unsafe {
        for (n, lane) in result[..size_of::<S>() / size_of::<T>()]
            .iter_mut()
            .enumerate()
        {
            let (x, y) = (
                read((&raw const x).cast::<T>().add(n)),
                read((&raw const y).cast::<T>().add(n)),
            );
            *lane = if const { S::FMA } {
                T::apply::<F, true>([x, y, y])
            } else {
                T::apply::<F, false>([x, y, y])
            };
        }
        read(result.as_ptr().cast())
    }
}

#[expect(
    clippy::needless_range_loop,
    reason = "constant indices keep the vectors in registers"
)]
unsafe fn run<S: Target, T: Lane>(
    links: &[Link],
    arguments: &[Lanes],
    out: *mut u8,
    len: usize,
    sums: bool,
    &pace: &Pace,
) {
    // SAFETY: the promise of `ChainLoop`. A uniform argument has a group of lanes, which is at least a vector.
    unsafe {
        vectorised!(S, {
            let in_a_group = const { WIDTH * size_of::<T>() / size_of::<S>() };
            let mut totals = [S::splat(0.0); VECTORS];
            macro_rules! through_all {
                ($at:expr, $count:expr) => {{
                    let place = |Lanes { start, step }: Lanes| {
                        let first = start
                            .cast::<T>()
                            .wrapping_add($at * step)
                            .cast::<S>()
                            .cast_mut();
                        move |n: usize| first.wrapping_add(n * step)
                    };
                    if const { matches!(T::DTYPE, DType::F32) } && pace.bytes > 0 {
                        for group in 0..$count / in_a_group {
                            pace.prefetch($at + group * WIDTH);
                        }
                    }
                    let (mut values, first) = (totals, place(arguments[0]));
                    for n in 0..$count {
                        values[n] = read(first(n));
                    }
                    for (link, &other) in links.iter().zip(&arguments[1..]) {
                        link.apply::<S, T>(&mut values, $count, place(other));
                    }
                    for n in 0..$count {
                        match sums {
                            true => {
                                totals[n % in_a_group] = lanewise::<S, T, function::Add>([
                                    totals[n % in_a_group],
                                    values[n],
                                ])
                            }
                            false => write(out.cast::<T>().add($at).cast::<S>().add(n), values[n]),
                        }
                    }
                }};
            }
            let (wide, mut done) = (VECTORS / in_a_group * WIDTH, 0);
            // What is left must be a whole group, or nothing.
            while done + wide == len || done + wide + WIDTH <= len {
                through_all!(done, VECTORS);
                done += wide;
            }
            if done == 0 || done < len {
                sweep(
                    len - done,
                    #[inline(always)]
                    |at| through_all!(done + at, in_a_group),
                );
            }
            for n in 0..if sums { in_a_group } else { 0 } {
                write(out.cast::<S>().add(n), totals[n]);
            }
        })
    }
}
