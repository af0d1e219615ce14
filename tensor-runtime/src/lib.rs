//! Runs the plans of the `indicial` crate on any device. Nothing here is a stable interface.
//!
//! An [`Executable`] holds a plan. For given sizes and strides, [`bind`] turns it into a [`LaunchList`], with the
//! help of the device's [`Backend`]. The list is kept, and each call replays it on its own [`Array`]s.

pub mod ambient;
mod array;
pub mod backend;
pub mod bind;
pub mod blocks;
pub mod error;
mod executable;
pub mod launch;
pub mod layout;
mod list;
pub mod memo;
pub mod storage;
pub mod trace;
mod transfer;

pub use array::Array;
pub use backend::{Backend, Device};
pub use error::{Error, ErrorKind, Result};
pub use executable::Executable;
pub use layout::Layout;
pub use list::{BriefList, Found, LaunchList, Made};
