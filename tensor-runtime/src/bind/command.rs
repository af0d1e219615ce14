//! What binding gives.

use super::{
    assumptions::{Assumptions, Shift},
    repeat::Repetition,
    tiles::Tiles,
    uniforms::Uniforms,
};
use crate::{
    Error, Layout,
    launch::{Address, Launch, Verdict},
    layout::Sizes,
    trace::Label,
};
use indicial_ir::DType;

pub struct Bound {
    pub assumptions: Assumptions,
    pub shifts: Vec<Shift>,
    pub uniforms: Uniforms,
    /// For each operand, its name if it is written.
    pub written: Vec<Option<Box<str>>>,
    pub commands: Vec<Command>,
    pub results: Vec<Outcome>,
    pub reports: Vec<i64>,
}

/// Buffers are numbered as they come: the operands', and then one for each allocation.
pub enum Command {
    Allocate {
        bytes: usize,
        dtype: DType,
        sizes: Sizes,
    },
    Free(usize),
    Launch(Box<dyn Launch>),
    /// The buffers hold the least and the greatest value of a range check. The values may be just some elements of an
    /// input, whose buffer is then given.
    Judge([usize; 2], Verdict, Option<usize>),
    Fail(Error),
    Repeat(Box<Repetition>),
    Stream(Box<Tiles>),
    /// For a trace, the commands between these two are one kernel.
    StartClock,
    Record(Box<Label>),
}

/// A result of the plan.
pub struct Outcome {
    pub origin: Address,
    /// Its offset is known only in a call.
    pub layout: Layout,
    pub dtype: DType,
    /// Whether it starts a new buffer that no other result shows.
    pub is_sole_user: bool,
}
