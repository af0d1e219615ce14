//! What a thread knows of the capture that it is making.

use super::{
    driver::Stream,
    memory::{CaptureArena, DeviceBlock, Memory},
};
use indicial_runtime::{launch::Verdict, storage::Buffer};
use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

pub struct Recording {
    pub stream: Stream,
    pub arena: Arc<CaptureArena>,
    pub checks: Vec<RecordedCheck>,
    /// The buffers from outside that the work reads, each once.
    constants: BTreeMap<usize, Buffer>,
}

/// A range check, to be judged after each replay.
pub struct RecordedCheck {
    pub extremes: [Buffer; 2],
    pub verdict: Verdict,
    /// The start of the buffer whose elements the checked values are, if they are nothing more.
    pub source: Option<u64>,
}

/// The owner of storage through which the recorded work may write memory that is the graph's own.
pub struct Loan {
    pub _lender: Option<Buffer>,
    pub arena: Option<Arc<CaptureArena>>,
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

impl Recording {
    pub fn start(stream: Stream, arena: Arc<CaptureArena>) {
        RECORDING.set(Some(Self {
            stream,
            arena,
            checks: Vec::new(),
            constants: BTreeMap::new(),
        }));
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
            recording
                .borrow_mut()
                .as_mut()
                .filter(|recording| recording.arena.is_part_of(memory))
                .map(look)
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

    /// Whether the recorded work made the buffer. One that escaped an earlier capture has another arena.
    pub fn has_made(&self, buffer: &Buffer) -> bool {
        buffer
            .owner::<DeviceBlock>()
            .is_some_and(|block| block.is_in(&self.arena))
    }

    /// Whether the buffer is memory that the graph will own.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        let lent_to = buffer.owner::<Loan>().and_then(|loan| loan.arena.as_ref());
        self.has_made(buffer) || lent_to.is_some_and(|arena| Arc::ptr_eq(arena, &self.arena))
    }

    /// Keeps a buffer from outside alive, and unchanged, for as long as the graph.
    pub fn keep(&mut self, buffer: &Buffer) {
        self.constants
            .entry(Arc::as_ptr(buffer).addr())
            .or_insert_with(|| buffer.clone());
    }
}
