//! The memory behind tensors.

mod memory;
mod pool;
mod reserve;

pub use memory::{Buffer, Storage};
pub use pool::{HostBlock, release_cached_memory};
pub use reserve::Reserve;
