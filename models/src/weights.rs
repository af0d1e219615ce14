//! The tensors of a model's file, checked against the sizes that its configuration gives.

use crate::matrix::Matrix;
use anyhow::{Result, ensure};
use indicial::{Gguf, prelude::*};

#[derive(Clone, Copy)]
pub enum File<'a> {
    Safetensors(&'a Safetensors),
    Gguf(&'a Gguf),
}

/// The tensors of a file whose names have one prefix.
pub struct Weights<'a> {
    file: File<'a>,
    device: &'a Device,
    prefix: String,
}

impl<'a> Weights<'a> {
    /// Some files have `root` before every name, and some do not.
    pub fn new(file: &'a Safetensors, root: &str, device: &'a Device) -> Self {
        let has_root = file.names().iter().any(|name| name.starts_with(root));
        Self {
            file: File::Safetensors(file),
            device,
            prefix: if has_root { root.into() } else { String::new() },
        }
    }

    pub fn of_gguf(file: &'a Gguf, device: &'a Device) -> Self {
        Self {
            file: File::Gguf(file),
            device,
            prefix: String::new(),
        }
    }

    pub fn under(&self, name: &str) -> Self {
        Self {
            prefix: format!("{}.", self.full(name)),
            ..*self
        }
    }

    fn full(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn has(&self, name: &str) -> bool {
        match self.file {
            File::Safetensors(file) => file.contains(&self.full(name)),
            File::Gguf(file) => file.contains(&self.full(name)),
        }
    }

    fn expect(&self, name: &str, found: &[usize], shape: impl Shape) -> Result<()> {
        let (name, sizes) = (self.full(name), shape.sizes());
        let expected = sizes.as_ref();
        ensure!(
            found == expected,
            "tensor `{name}` has shape {found:?}, expected {expected:?} from the configuration"
        );
        Ok(())
    }

    /// On the CPU, it stays mapped.
    fn floats(&self, name: &str, shape: impl Shape) -> Result<AnyTensor> {
        let full = self.full(name);
        let tensor = match self.file {
            File::Safetensors(file) => file.get_any(&full)?,
            File::Gguf(file) => file.get_any(&full)?,
        };
        ensure!(
            tensor.dtype().is_float(),
            "tensor `{full}` holds {}, not floats",
            tensor.dtype()
        );
        self.expect(name, tensor.sizes(), shape).map(|()| tensor)
    }

    /// A tensor of any floats, as `E`.
    pub fn tensor<S: Shape, E: Float>(&self, name: &str, shape: S) -> Result<Tensor<S, E>> {
        self.converted(self.floats(name, shape)?)
    }

    fn converted<S: Shape, E: Float>(&self, tensor: AnyTensor) -> Result<Tensor<S, E>> {
        Ok(tensor
            .cast(E::DTYPE)
            .try_into_tensor::<S, E>()?
            .to(self.device))
    }

    /// A matrix that stays as the file has it.
    pub fn matrix<R: Dim, C: Dim>(&self, name: &str, shape: (R, C)) -> Result<Matrix<R, C>> {
        if let File::Gguf(file) = self.file
            && file.quantization(&self.full(name)).is_some()
        {
            let matrix = file.get_quantized(&self.full(name))?;
            self.expect(name, &matrix.sizes(), shape)?;
            return Ok(Matrix::Quantized(matrix.to(self.device)));
        }
        let tensor = self.floats(name, shape)?;
        Ok(match tensor.dtype() {
            DType::F16 => Matrix::F16(self.converted(tensor)?),
            DType::BF16 => Matrix::Bf16(self.converted(tensor)?),
            _ => Matrix::F32(self.converted(tensor)?),
        })
    }

    pub fn linear<I: Dim, O: Dim>(
        &self,
        name: &str,
        inputs: I,
        outputs: O,
    ) -> Result<nn::Linear<I, O>> {
        let own = self.under(name);
        Ok(nn::Linear {
            weight: own.tensor("weight", (outputs, inputs))?,
            bias: Some(own.tensor("bias", (outputs,))?),
        })
    }

    /// Files that came from TensorFlow call its parts `gamma` and `beta`.
    pub fn layer_norm<C: Dim, E: Float>(
        &self,
        name: &str,
        width: C,
        eps: f64,
    ) -> Result<nn::LayerNorm<C, E>> {
        let own = self.under(name);
        let [gain, bias] = if own.has("gamma") {
            ["gamma", "beta"]
        } else {
            ["weight", "bias"]
        };
        let (gain, bias) = (own.tensor(gain, (width,))?, own.tensor(bias, (width,))?);
        let mut norm = nn::LayerNorm::new(width);
        (norm.weight, norm.bias, norm.eps) = (gain, bias, eps);
        Ok(norm)
    }

    pub fn rms_norm<C: Dim>(&self, name: &str, width: C, eps: f64) -> Result<nn::RmsNorm<C>> {
        let gain = self.under(name).tensor("weight", (width,))?;
        let mut norm = nn::RmsNorm::new(width);
        (norm.weight, norm.eps) = (gain, eps);
        Ok(norm)
    }
}
