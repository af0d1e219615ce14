//! Vectors as arrays, for CPUs with no fused multiply-add.

use super::Target;
use std::array::from_fn;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain([f32; 4]);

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

impl Target for Plain {
    const LEN: usize = 4;
    const REGISTERS: usize = 16;
    const FMA: bool = false;
    type Modest = Self;

    #[inline]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        Self([value; 4])
    }

    lanewise! {
        add: |a, b| a + b;
        mul: |a, b| a * b;
        min: |a, b| if a < b { a } else { b };
        max: |a, b| if a > b { a } else { b };
        with_nans_of: |a, b| if b.is_nan() { b } else { a };
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self.mul(factor).add(term)
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0[0] + self.0[2]) + (self.0[1] + self.0[3])
    }

    #[inline(always)]
    fn zip(self, Self(b): Self) -> [Self; 2] {
        let a = self.0;
        [
            Self([a[0], b[0], a[1], b[1]]),
            Self([a[2], b[2], a[3], b[3]]),
        ]
    }
}
