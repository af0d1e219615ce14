//! Memory shared with Rust containers, ndarray and NumPy, and tensors through serde.

#[cfg(feature = "dlpack")]
mod dlpack;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(all(feature = "dlpack", unix))]
mod numpy;
#[cfg(all(feature = "dlpack", unix))]
#[path = "../files/python.rs"]
mod python;
#[cfg(feature = "serde")]
mod serde;
mod slices;
