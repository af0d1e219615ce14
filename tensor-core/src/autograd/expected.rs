//! What a closure of the caller's must keep to. The backward programs trust the gradients that they are given.

use crate::{DType, Device, Error, ErrorKind, Result, layout::Sizes, raw::RawTensor};

/// A tensor without its values.
pub(super) struct Expected {
    sizes: Sizes,
    dtype: DType,
    device: Device,
}

impl Expected {
    pub fn like(tensor: &RawTensor) -> Self {
        Self {
            sizes: Sizes::from_slice(tensor.sizes()),
            dtype: tensor.dtype(),
            device: tensor.device(),
        }
    }

    /// In the message, `subject` gave the tensors, and each should have been like a `model`.
    pub fn check(all: &[Self], found: &[RawTensor], subject: &str, model: &str) -> Result<()> {
        let refuse = |kind, found: String, wanted: String| {
            Err(Error::new(kind, format!("{subject} {found}, but {wanted}")))
        };
        if all.len() != found.len() {
            let wanted = format!("the number of {model}s is {}", all.len());
            return refuse(ErrorKind::Shape, format!("{} tensors", found.len()), wanted);
        }
        for (position, (wanted, found)) in all.iter().zip(found).enumerate() {
            let (kind, found, wanted) = match Self::like(found) {
                Self { sizes, .. } if sizes != wanted.sizes => (
                    ErrorKind::Shape,
                    format!("shape {sizes:?}"),
                    format!("has shape {:?}", wanted.sizes),
                ),
                Self { dtype, .. } if dtype != wanted.dtype => (
                    ErrorKind::DType,
                    format!("elements of {dtype}"),
                    format!("holds {}", wanted.dtype),
                ),
                Self { device, .. } if device != wanted.device => (
                    ErrorKind::Device,
                    format!("a tensor on {device}"),
                    format!("is on {}", wanted.device),
                ),
                _ => continue,
            };
            return refuse(kind, found, format!("{model} {position} {wanted}"));
        }
        Ok(())
    }
}
