//! One GPU: its stream, memory, compiled kernels and libraries.
//!
//! All threads put their work on one stream. So a tensor is ready for whatever is launched after it was
//! returned, and freed memory can be reused at once.
//!
//! Each module imports only from the groups above its own.

mod cache;
mod library;
mod lock;

mod driver;
mod nvrtc;

mod blas;
mod compiler;
mod queue;

mod kernels;
mod memory;

mod recording;

mod gpu;

mod bundle;
mod side;

pub use blas::{BlasMatrix, BlasProduct};
pub use bundle::Bundle;
pub use driver::{GraphExecutable, KernelFunction};
pub use gpu::{Gpu, Grid};
pub use kernels::Kernel;
pub use lock::locked;
pub use memory::CaptureArena;
pub use recording::{Loan, RecordedCheck, Recording};
pub use side::{SideStream, count};
