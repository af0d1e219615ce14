//! Sharing memory with other libraries.

#[cfg(feature = "dlpack")]
mod dlpack;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "num-complex")]
mod num_complex;
#[cfg(feature = "serde")]
mod serde;
mod slices;
#[cfg(any(feature = "dlpack", feature = "ndarray"))]
mod strided;

#[cfg(feature = "dlpack")]
pub use dlpack::DlPack;

use crate::{Error, ErrorKind, Result, raw::RawTensor, raw::track};

/// Refuses a tensor whose addresses the host cannot use.
fn require_host(tensor: &RawTensor) -> Result<()> {
    if tensor.is_on_host() {
        return Ok(());
    }
    let message = format!(
        "a tensor on {} cannot share its memory; move it to the CPU with `to`",
        tensor.device()
    );
    Err(Error::new(ErrorKind::Device, message))
}

/// Gives a tensor memory of its own, for a write that the graph of gradients will not see.
pub fn prepare_write(tensor: &mut RawTensor) -> Result<()> {
    require_host(tensor)?;
    if track::is_recorded(tensor) {
        let message = "a tracked tensor lends its memory for writing only inside `no_grad`";
        return Err(Error::new(ErrorKind::Gradient, message));
    }
    tensor.make_writable("self")?;
    track::forget_history(tensor);
    Ok(())
}
