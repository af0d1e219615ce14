//! Fits a plan to the sizes and strides of a call, for any device.
//!
//! `steps` walks the plan. It settles views and range checks itself, and hands each kernel to the device's [`Code`],
//! which chooses launches with the rest of this module: `frame` knows where each tensor lies, `address` proves and
//! flattens subscripts, `axes` merges loops, `sides` sorts the axes of a product, and `contraction` orders its factors.
//!
//! Memory safety rests on `frame`, `address` and `padded`: a subscript goes unguarded only if sizes prove it to be in range.

mod address;
mod assumptions;
mod axes;
mod check;
mod command;
pub mod contraction;
mod frame;
mod improvise;
mod padded;
mod primitive;
mod rehearsal;
mod repeat;
mod sides;
mod steps;
mod tiles;
mod uniforms;

pub use address::{
    Addressing, Computed, Element, Form, Guard, LocalMemory, Position, Purpose, Slope,
};
pub use axes::{Extent, MergedAxis, merge_axes};
pub(crate) use command::{Bound, Command, Outcome};
pub(crate) use frame::Given;
pub use frame::{Frame, Strided, Target};
pub use improvise::improvised;
pub use padded::{Border, Padded};
pub use rehearsal::Footprint;
pub(crate) use repeat::{Body, Repetition};
pub use sides::Sides;
pub use steps::Code;
pub(crate) use steps::{Compiled, bind};
pub(crate) use tiles::Tiles;
