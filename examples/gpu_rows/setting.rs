//! The inputs of rows, which `peer.py` makes by the same formula, and their first calls.

use indicial::{Result, prelude::*};
use std::time::Instant;

pub type Any = Dyn<'_'>;
pub type Vector<E = f32> = Tensor<(Any,), E>;
pub type Matrix<E = f32> = Tensor<(Any, Any), E>;
pub type Volume = Tensor<(Any, Any, Any, Any), bf16>;

pub struct Setting {
    pub device: Device,
    pub shrink: usize,
}

pub struct Row {
    pub work: Box<dyn FnMut()>,
    /// What the first call took, with its kernels compiled or read from the disk.
    pub first_seconds: f64,
    /// Evenly spaced elements of the first call's result.
    pub sample: Vec<f32>,
    pub tolerance: f32,
}

impl Setting {
    pub fn large(&self, size: usize) -> usize {
        size.div_ceil(self.shrink)
    }

    /// Scattered values in `-1..1`.
    pub fn input<S: Shape, E: Float>(&self, sizes: S::Sizes, seed: i64) -> Tensor<S, E> {
        let (len, seed) = (
            sizes.as_ref().iter().product::<usize>(),
            Tensor::from(seed).to(&self.device),
        );
        let flat = tensor!(x[n < len] = (square((index(n) * 40503 + seed[] * 7919) % 1000003) % 65521) as f32 / 32760.0 - 1.0);
        flat.cast()
            .reshape_to(S::from_sizes(sizes.as_ref()).expect("the dims are `Dyn`"))
    }

    pub fn vector<E: Float>(&self, len: usize, seed: i64) -> Vector<E> {
        self.input([len], seed)
    }

    pub fn matrix<E: Float>(&self, rows: usize, columns: usize, seed: i64) -> Matrix<E> {
        self.input([rows, columns], seed)
    }

    /// The operand of the rows that are bound by bandwidth.
    pub fn tall(&self, seed: i64) -> Matrix {
        self.matrix(self.large(65536), 1024, seed)
    }

    pub fn square<E: Float>(&self, side: usize, seed: i64) -> Matrix<E> {
        self.matrix(self.large(side), self.large(side), seed)
    }

    pub fn row<S: Shape, E: Float>(
        &self,
        mut work: impl FnMut() -> Tensor<S, E> + 'static,
    ) -> Result<Row> {
        self.device.synchronize()?;
        let (start, result) = (Instant::now(), work());
        self.device.synchronize()?;
        let (first_seconds, len) = (start.elapsed().as_secs_f64(), result.len());
        let (flat, count) = (
            result.detach().reshape_to((Dyn::<'_'>(len),)),
            len.min(1000),
        );
        let sample = tensor!(sample[n < count] = flat[{ len / count } * n] as f32).to_vec();
        let tolerance = if E::DTYPE == DType::F32 { 1e-3 } else { 5e-2 };
        Ok(Row {
            work: Box::new(move || drop(work())),
            first_seconds,
            sample,
            tolerance,
        })
    }
}
