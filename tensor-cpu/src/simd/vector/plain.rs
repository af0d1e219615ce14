//! Vectors as arrays, for CPUs with no fused multiply-add.

use super::{Real, Target, Vector};
use indicial_ir::function::{Add, Mul};
use std::array::from_fn;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Lanes<T>([T; 4]);

pub type Plain = Lanes<f32>;

macro_rules! lanewise {
    ($($name:ident: |$a:ident, $b:ident| $value:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            Self(from_fn(|n| {
                let ($a, $b) = (self.0[n], other.0[n]);
                $value
            }))
        }
    )*};
}

impl<T: Real + PartialOrd> Vector for Lanes<T> {
    type Lane = T;
    const LEN: usize = 4;
    const REGISTERS: usize = 16;
    const FMA: bool = false;

    #[inline]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        Self([value; 4])
    }

    lanewise! {
        add: |a, b| T::call::<Add>([a, b, b]);
        mul: |a, b| T::call::<Mul>([a, b, b]);
        min: |a, b| if a < b { a } else { b };
        max: |a, b| if a > b { a } else { b };
        with_nans_of: |a, b| if b.to::<f64>().is_nan() { b } else { a };
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self.mul(factor).add(term)
    }

    #[inline(always)]
    fn sum(self) -> T {
        let add = |a, b| T::call::<Add>([a, b, b]);
        add(add(self.0[0], self.0[2]), add(self.0[1], self.0[3]))
    }
}

impl Target for Plain {
    type Modest = Self;
    type Double = Lanes<f64>;

    #[inline(always)]
    fn zip(self, Self(b): Self) -> [Self; 2] {
        let a = self.0;
        [
            Self([a[0], b[0], a[1], b[1]]),
            Self([a[2], b[2], a[3], b[3]]),
        ]
    }
}
