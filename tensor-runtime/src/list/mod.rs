//! A plan fitted to the sizes and strides of a call, which any call like it replays.

mod cache;
mod replay;

pub(crate) use cache::ListCache;
pub use replay::LaunchList;
