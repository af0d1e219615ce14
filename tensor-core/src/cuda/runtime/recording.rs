//! What a thread knows of the capture that it is making.

use super::{
    driver::Stream,
    memory::{Arena, Block, Memory},
};
use crate::{Result, raw::RawTensor};
use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

/// Judges the least and greatest value that a probe has found.
pub type Verdict = Box<dyn Fn([i64; 2]) -> Result<()> + Send + Sync>;

pub struct Recording {
    pub stream: Stream,
    pub arena: Arc<Arena>,
    pub checks: Vec<([RawTensor; 2], Verdict)>,
    /// The tensors from outside that the work reads, by their first address.
    constants: BTreeMap<usize, RawTensor>,
}

/// The owner of storage through which the recorded work may write a graph's own copy of its state.
pub struct Loan {
    pub _lender: RawTensor,
    pub arena: Arc<Arena>,
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

impl Recording {
    pub fn start(stream: Stream, arena: Arc<Arena>) {
        RECORDING.set(Some(Self { stream, arena, checks: Vec::new(), constants: BTreeMap::new() }));
    }

    pub fn stop() -> Option<Self> {
        RECORDING.take()
    }

    /// On any GPU.
    pub fn is_under_way() -> bool {
        RECORDING.with_borrow(Option::is_some)
    }

    /// Shows this thread's recording to `look`, if it is for the GPU that has this memory.
    pub fn with<T>(memory: &Memory, look: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let look = |recording: &RefCell<Option<Self>>| {
            recording.borrow_mut().as_mut().filter(|recording| recording.arena.is_part_of(memory)).map(look)
        };
        RECORDING.try_with(look).ok().flatten()
    }

    /// Runs `work` as if this thread were not capturing.
    pub fn paused<T>(work: impl FnOnce() -> T) -> T {
        let recording = RECORDING.take();
        let value = work();
        RECORDING.set(recording);
        value
    }

    /// Whether the recorded work made the tensor. One that escaped an earlier capture has another arena.
    pub fn has_made(&self, tensor: &RawTensor) -> bool {
        tensor.owner::<Block>().is_some_and(|block| block.is_in(&self.arena))
    }

    /// Whether the tensor lies in memory that the graph will own.
    pub fn owns(&self, tensor: &RawTensor) -> bool {
        self.has_made(tensor)
            || tensor.owner::<Loan>().is_some_and(|loan| Arc::ptr_eq(&loan.arena, &self.arena))
    }

    /// Keeps a tensor from outside alive, and unchanged, for as long as the graph.
    pub fn keep(&mut self, tensor: &RawTensor) {
        if !tensor.layout().is_empty() {
            self.constants.entry(tensor.origin() as usize).or_insert_with(|| tensor.detached());
        }
    }
}
