//! A plan fitted to the sizes and strides of a call, which any call like it replays.

mod brief;
mod cache;
mod loops;
mod replay;

pub use brief::{BriefList, Made};
pub use cache::Found;
pub(crate) use cache::ListCache;
pub use replay::LaunchList;
