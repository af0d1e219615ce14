//! Copies tensors to and from the host.

use super::{gpu::Gpu, recording::Recording};
use crate::{DType, Device, Result, raw::RawTensor, site};

impl Gpu {
    /// An untracked row-major copy of a tensor on the host.
    pub fn upload(&'static self, tensor: &RawTensor) -> Result<RawTensor> {
        let tensor = row_major(tensor)?;
        let bytes = tensor.as_bytes().expect("it is row-major and on the host");
        let upload = || {
            // SAFETY: the new tensor has as many bytes, and all are written before anything else can run.
            unsafe {
                let copy = RawTensor::uninitialised_on(&Device::of(self), tensor.dtype(), tensor.sizes())?;
                if !bytes.is_empty() {
                    self.queue.upload(bytes, copy.origin() as u64)?;
                }
                Ok(copy)
            }
        };
        match self.is_capturing() {
            // The values go up once, and each replay starts from a copy, which it is free to change.
            true => site::copy(&Recording::paused(upload)?, tensor.dtype()),
            false => upload(),
        }
    }

    /// An untracked row-major copy, on the host, of a tensor on this device.
    pub fn download(&self, tensor: &RawTensor) -> Result<RawTensor> {
        assert!(
            tensor.device().gpu().is_some_and(|gpu| std::ptr::eq(gpu, self)),
            "the tensor is on another device"
        );
        self.refuse_in_capture("read a tensor's values")?;
        let tensor = row_major(tensor)?;
        let bytes = tensor.layout().len() * tensor.dtype().size();
        // SAFETY: both tensors are row-major with that many bytes, and the copy is made valid before it is used.
        unsafe {
            let copy = RawTensor::uninitialised(tensor.dtype(), tensor.sizes())?;
            if bytes == 0 {
                return Ok(copy);
            }
            let target = std::slice::from_raw_parts_mut(copy.origin().cast(), bytes);
            self.queue.download(tensor.origin() as u64, target)?;
            // After a failed capture, device memory can hold bytes that no kernel wrote.
            if tensor.dtype() == DType::Bool {
                let flags = std::slice::from_raw_parts_mut(copy.origin(), bytes);
                flags.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
            Ok(copy)
        }
    }
}

/// The tensor, or a copy on its device, untracked and row-major.
pub fn row_major(tensor: &RawTensor) -> Result<RawTensor> {
    let tensor = tensor.detached();
    match tensor.layout().is_empty() || tensor.layout().is_row_major() {
        true => Ok(tensor),
        false => crate::trace::unrecorded(|| site::copy(&tensor, tensor.dtype())),
    }
}
