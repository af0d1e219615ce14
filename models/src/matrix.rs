//! Weights that stay in the type that their file has, while activations are `f32`.

use indicial::{Quantized, prelude::*};

#[derive(Clone)]
pub enum Matrix<R: Dim, C: Dim> {
    F32(Tensor<(R, C)>),
    F16(Tensor<(R, C), f16>),
    Bf16(Tensor<(R, C), bf16>),
    Quantized(Quantized<(R, C)>),
}

/// One formula serves every kind.
macro_rules! any {
    ($matrix:expr, $w:ident => $formula:expr) => {
        match $matrix {
            Matrix::F32($w) => $formula,
            Matrix::F16($w) => $formula,
            Matrix::Bf16($w) => $formula,
            Matrix::Quantized($w) => $formula,
        }
    };
}

impl<R: Dim, C: Dim> Matrix<R, C> {
    pub fn device(&self) -> Device {
        any!(self, w => w.device())
    }

    pub fn rows<T: Dim>(&self, ids: &Tensor<(T,), i64>) -> Tensor<(T, C)> {
        any!(self, w => tensor!(x[t, c] = w[ids[t], c] as f32))
    }
}

/// A linear layer, as outputs by inputs.
pub struct Projection<I: Dim, O: Dim> {
    pub weight: Matrix<O, I>,
    pub bias: Option<Tensor<(O,)>>,
}

impl<I: Dim, O: Dim> Projection<I, O> {
    pub fn forward<T: Dim>(&self, x: &Tensor<(T, I)>) -> Tensor<(T, O)> {
        let mut y = any!(&self.weight, w => tensor!(y[t, o] = x[t, i] * w[o, i] as f32));
        self.add_bias(&mut y);
        y
    }

    /// Adds its output to `y`.
    pub fn add_to<T: Dim>(&self, y: &mut Tensor<(T, O)>, x: &Tensor<(T, I)>) {
        any!(&self.weight, w => tensor!(mut y[t, o] += x[t, i] * w[o, i] as f32));
        self.add_bias(y);
    }

    fn add_bias<T: Dim>(&self, y: &mut Tensor<(T, O)>) {
        if let Some(bias) = &self.bias {
            *y += bias;
        }
    }
}
