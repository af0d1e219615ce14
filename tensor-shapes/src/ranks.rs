//! The impls for each rank, which the build script writes.

use crate::{
    axes::{AxisList, Mark, Reorder},
    axis::{First, Tail, Unit, Visible},
    broadcast::BroadcastDim,
    expression::{Same, Times},
    *,
};

include!(concat!(env!("OUT_DIR"), "/ranks.rs"));
