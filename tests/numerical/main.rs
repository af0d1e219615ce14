//! Complex and unsigned numbers, special functions, statistics, linear algebra and Fourier transforms.
//! `fixtures.py` writes what NumPy, SciPy and PyTorch give for them.

mod complex;
mod elements;
#[cfg(feature = "fft")]
mod fft;
mod fixtures;
mod functions;
mod integers;
#[cfg(feature = "linalg")]
mod linalg;
mod statistics;

#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
