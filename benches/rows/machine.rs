//! What the machine can do at best, measured with all threads.

use crate::{TURN, clock};
use rayon::prelude::*;
use std::{hint::black_box, sync::LazyLock};

/// What bounds a row.
#[derive(Clone, Copy)]
pub enum Limit {
    Overhead,
    /// The steps of a product, each a multiplication and an addition or two other operations.
    Steps(usize),
    /// Reading this many `f32`.
    Read(usize),
    /// Reading this many, and writing as many others.
    Copy(usize),
}

fn best(mut run: impl FnMut()) -> f64 {
    (0..5)
        .map(|_| clock::time(&mut run, TURN / 2))
        .fold(f64::INFINITY, f64::min)
}

const ROUNDS: usize = 200_000;

/// Returns the steps taken.
#[inline(always)]
fn multiply_and_add<const LANES: usize>() -> usize {
    let (mut totals, scale) = (black_box([1.0f32; LANES]), black_box(0.5));
    (0..ROUNDS).for_each(|_| {
        totals
            .iter_mut()
            .for_each(|total| *total = total.mul_add(scale, scale))
    });
    black_box(totals).len() * ROUNDS
}

fn widest_steps() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn wide() -> usize {
            multiply_and_add::<192>()
        }
        #[target_feature(enable = "avx2,fma")]
        fn narrow() -> usize {
            multiply_and_add::<96>()
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the CPU has the instructions.
            return unsafe { wide() };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the CPU has the instructions.
            return unsafe { narrow() };
        }
    }
    multiply_and_add::<96>()
}

static STEPS_PER_SECOND: LazyLock<f64> = LazyLock::new(|| {
    (widest_steps() * rayon::current_num_threads()) as f64
        / best(|| _ = rayon::broadcast(|_| widest_steps()))
});

fn read_time(len: usize) -> f64 {
    // Four streams for each thread keep more reads in flight than one.
    let (values, part) = (vec![1u32; len], len.div_ceil(rayon::current_num_threads()));
    let read = |part: &[u32]| {
        let [a, b, c, d] = [0, 1, 2, 3].map(|n| &part[n * (part.len() / 4)..][..part.len() / 4]);
        black_box(
            a.iter()
                .zip(b)
                .zip(c)
                .zip(d)
                .fold(0, |all, (((a, b), c), d)| all ^ a ^ b ^ c ^ d),
        );
    };
    best(|| values.par_chunks(part).for_each(read))
}

fn copy_time(len: usize) -> f64 {
    let (from, mut to, part) = (
        vec![1u32; len],
        vec![2u32; len],
        len.div_ceil(rayon::current_num_threads()),
    );
    best(|| {
        to.par_chunks_mut(part)
            .zip(from.par_chunks(part))
            .for_each(|(to, from)| black_box(to).copy_from_slice(from))
    })
}

/// The least time for a row's work over the time that it took. Memory is timed at the row's own size.
pub fn share(limit: Limit, seconds: f64) -> String {
    let (least, kind) = match limit {
        Limit::Overhead => return String::new(),
        Limit::Steps(steps) => (steps as f64 / *STEPS_PER_SECOND, "FMA"),
        Limit::Read(len) => (read_time(len), "read"),
        Limit::Copy(len) => (copy_time(len), "copy"),
    };
    format!("{:.0}% {kind}", 100.0 * least / seconds)
}

pub fn limits() -> String {
    let (peak, [read, copy]) = (
        2e-9 * *STEPS_PER_SECOND,
        [read_time, copy_time].map(|time| 0.256 / time(64_000_000)),
    );
    format!(
        "The machine peaks at {peak:.0} GFLOP/s; it reads 256 MB at {read:.0} GB/s and copies it at {copy:.0} GB/s."
    )
}
