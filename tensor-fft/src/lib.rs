//! Fourier transforms of single lines, for the `indicial` crate. Nothing here is a stable interface.
//!
//! It is a crate of its own so that rustfft's generic code is compiled once, and beside the rest of the library.

#![forbid(unsafe_code)]

pub use realfft::{ComplexToReal, RealToComplex};
pub use rustfft::Fft;

use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};
use std::{
    collections::HashSet,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

/// Planners never forget, so they start afresh once they have seen this many lengths.
const MOST_LENGTHS: usize = 64;

/// The plans for a type. None of them scales its result.
pub trait Plans: FftNum {
    fn complex(len: usize, is_inverse: bool) -> Arc<dyn Fft<Self>>;
    fn real_forward(len: usize) -> Arc<dyn RealToComplex<Self>>;
    fn real_inverse(len: usize) -> Arc<dyn ComplexToReal<Self>>;
}

struct Planners<T: FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    lengths: HashSet<usize>,
}

impl<T: FftNum> Planners<T> {
    fn new() -> Self {
        Self {
            complex: FftPlanner::new(),
            real: RealFftPlanner::new(),
            lengths: HashSet::new(),
        }
    }

    fn plan<P>(shared: &Mutex<Self>, len: usize, plan: impl FnOnce(&mut Self) -> P) -> P {
        let mut planners = shared.lock().unwrap_or_else(PoisonError::into_inner);
        if planners.lengths.len() == MOST_LENGTHS && !planners.lengths.contains(&len) {
            *planners = Self::new();
        }
        planners.lengths.insert(len);
        plan(&mut planners)
    }
}

macro_rules! plans {
    ($($T:ty: $PLANNERS:ident),*) => {$(
        static $PLANNERS: LazyLock<Mutex<Planners<$T>>> = LazyLock::new(|| Planners::new().into());

        impl Plans for $T {
            fn complex(len: usize, is_inverse: bool) -> Arc<dyn Fft<Self>> {
                let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
                Planners::plan(&$PLANNERS, len, |planners| planners.complex.plan_fft(len, direction))
            }

            fn real_forward(len: usize) -> Arc<dyn RealToComplex<Self>> {
                Planners::plan(&$PLANNERS, len, |planners| planners.real.plan_fft_forward(len))
            }

            fn real_inverse(len: usize) -> Arc<dyn ComplexToReal<Self>> {
                Planners::plan(&$PLANNERS, len, |planners| planners.real.plan_fft_inverse(len))
            }
        }
    )*};
}

plans!(f32: SINGLE, f64: DOUBLE);
