//! Records the work of one thread as a CUDA graph.
//!
//! A graph must not change what any tensor shows. So it writes only memory of its own, holds a share of
//! every other tensor that it reads, and exchanges values with the outside by copies.

use super::{
    Gpu,
    driver::{Executable, Stream},
    locked,
    memory::{Arena, Block, Pool, row_major},
};
use crate::{
    Device, Error, ErrorKind, Result,
    execute::Frame,
    raw::RawTensor,
    site,
    storage::Storage,
};
use indicial_ir::Role;
use std::{cell::RefCell, collections::BTreeMap, ptr::NonNull, sync::Arc};

/// Judges the least and greatest value that a probe has found.
type Verdict = Box<dyn Fn([i64; 2]) -> Result<()> + Send + Sync>;

struct Recording {
    stream: Stream,
    arena: Arc<Arena>,
    /// The tensors from outside that the work reads, by their first address.
    constants: BTreeMap<usize, RawTensor>,
    checks: Vec<([RawTensor; 2], Verdict)>,
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

/// Runs `work` as if this thread were not capturing.
pub fn paused<T>(work: impl FnOnce() -> T) -> T {
    let recording = RECORDING.take();
    let value = work();
    RECORDING.set(recording);
    value
}

/// The owner of storage through which the recorded work may write a graph's own copy of its state.
struct Loan {
    _lender: RawTensor,
    _arena: Arc<Arena>,
}

fn refusal<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Device, message))
}

impl Gpu {
    fn recording<T>(&self, look: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        let look = |recording: &RefCell<Option<Recording>>| {
            recording.borrow_mut().as_mut().filter(|recording| std::ptr::eq(recording.arena.gpu, self)).map(look)
        };
        RECORDING.try_with(look).ok().flatten()
    }

    pub fn is_capturing(&self) -> bool {
        self.recording(|_| ()).is_some()
    }

    pub(super) fn current_stream(&self) -> Stream {
        self.recording(|recording| recording.stream).unwrap_or(self.stream)
    }

    pub(super) fn current_arena(&self) -> Option<Arc<Arena>> {
        self.recording(|recording| recording.arena.clone())
    }

    pub(super) fn refuse_in_capture(&self, action: &str) -> Result<()> {
        match self.is_capturing() {
            true => refusal(format!("cannot {action} inside `capture`, where nothing has run yet")),
            false => Ok(()),
        }
    }

    /// In a capture, keeps the operands that come from outside, and refuses to write them.
    pub(in crate::cuda) fn note_operands(&self, frame: &Frame) -> Result<()> {
        let note = |recording: &mut Recording| {
            for operand in frame.plan.program.operands() {
                let tensor = frame.tensor(operand);
                let arena = tensor.owner::<Block>().and_then(|block| block.arena.as_ref());
                if arena.is_some_and(|arena| Arc::ptr_eq(arena, &recording.arena)) || tensor.owner::<Loan>().is_some() {
                    continue;
                }
                if frame.plan.program.tensors[operand].role == Role::Place {
                    let name = frame.name(operand);
                    return refusal(format!("cannot write `{name}` inside `capture`; pass it as the state"));
                }
                if !tensor.layout().is_empty() {
                    recording.constants.entry(tensor.origin() as usize).or_insert_with(|| tensor.detached());
                }
            }
            Ok(())
        };
        self.recording(note).unwrap_or(Ok(()))
    }

    /// Has each replay of the capture under way judge two `i64` scalars.
    pub fn check_on_replay(&self, extremes: [RawTensor; 2], verdict: Verdict) {
        self.recording(|recording| recording.checks.push((extremes, verdict)));
    }

    /// Copies a tensor's values over those of one of a graph's own.
    fn overwrite(&self, own: &RawTensor, source: &RawTensor) -> Result<()> {
        if source.sizes() != own.sizes() || source.dtype() != own.dtype() {
            let (own, found) = (own.sizes(), source.sizes());
            let message = format!("a step that was captured for a tensor of shape {own:?} got one of {found:?}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let source = row_major(&source.detached().to(&own.device())?)?;
        let ([from, to], bytes) = ([&source, own].map(|it| it.origin() as u64), own.layout().len() * own.dtype().size());
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: both are row-major with that many bytes, and no tensor outside the graph shows `own`.
        unsafe { self.context.enter()?.copy(self.current_stream(), from, to, bytes) }
    }
}

/// Recorded work, with all the memory that it uses.
pub struct Graph {
    executable: Executable,
    state: Vec<RawTensor>,
    inputs: Vec<RawTensor>,
    outputs: Vec<RawTensor>,
    recording: Recording,
}

/// Changes the state, and gives the outputs for the inputs.
pub type Step<'a> = &'a dyn Fn(&mut Vec<RawTensor>, Vec<RawTensor>) -> Vec<RawTensor>;

fn copy(tensor: &RawTensor) -> Result<RawTensor> {
    site::copy(&tensor.detached(), tensor.dtype())
}

/// Ends a capture that an error or a panic has cut short.
struct Abandon(&'static Gpu);

impl Drop for Abandon {
    fn drop(&mut self) {
        if let Some(recording) = RECORDING.take() {
            _ = self.0.context.enter().and_then(|entered| entered.end_capture(recording.stream));
        }
    }
}

impl Graph {
    pub fn capture(gpu: &'static Gpu, state: &[RawTensor], inputs: &[RawTensor], step: Step) -> Result<Self> {
        if RECORDING.with_borrow(Option::is_some) {
            return refusal("cannot start a `capture` inside another".into());
        }
        let device = Device::of(gpu);
        let own = |tensors: &[RawTensor]| -> Result<Vec<_>> {
            tensors.iter().map(|tensor| copy(&tensor.detached().to(&device)?)).collect()
        };
        let (state, inputs, arena) = (own(state)?, own(inputs)?, Arc::new(Arena { gpu, free: Pool::default() }));
        let lend = |lender: &RawTensor| {
            let start = NonNull::new(lender.origin()).expect("device memory is not at address zero");
            let (bytes, loan) = (lender.layout().len() * lender.dtype().size(), Loan { _lender: lender.clone(), _arena: arena.clone() });
            // SAFETY: the loan keeps the memory, which is row-major and valid. Only the recorded work uses it
            // until the loan ends.
            unsafe {
                let storage = Storage::external(start, bytes, device.clone(), true, loan);
                RawTensor::from_storage(storage, lender.dtype(), lender.sizes())
            }
        };
        let mut lent = state.iter().map(lend).collect::<Result<Vec<_>>>()?;
        let lent_inputs = inputs.iter().map(lend).collect::<Result<Vec<_>>>()?;

        let stream = locked(&gpu.recorder);
        gpu.context.enter()?.begin_capture(*stream)?;
        let _abandon = Abandon(gpu);
        RECORDING.set(Some(Recording { stream: *stream, arena, constants: BTreeMap::new(), checks: vec![] }));
        let outputs = own(&step(&mut lent, lent_inputs))?;
        Self::keep_state(gpu, &state, lent)?;
        let recording = RECORDING.take().expect("the capture is under way");
        let executable = gpu.context.enter()?.end_capture(*stream)?;

        let mut graph = Self { executable, state, inputs, outputs, recording };
        // Each block and loan has a share of the arena.
        if Arc::strong_count(&graph.recording.arena) != 1 + graph.outputs.len() + 2 * graph.recording.checks.len() {
            // The one run gives the tensors that were kept their values.
            graph.launch()?;
            return refusal("a tensor that was made inside `capture` outlives it; return it instead".into());
        }
        Ok(graph)
    }

    /// Records the copies that carry over those tensors of the state which were replaced, not changed in place.
    fn keep_state(gpu: &Gpu, state: &[RawTensor], after: Vec<RawTensor>) -> Result<()> {
        if after.len() != state.len() {
            let message = format!("the step turned a state of {} tensors into {}", state.len(), after.len());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let mut changes = Vec::new();
        for (own, new) in state.iter().zip(after) {
            if new.origin() != own.origin() || new.layout() != own.layout() {
                // Anything but the graph's temporaries could be overwritten or freed before it is read.
                let is_temporary = new.owner::<Block>().is_some_and(|block| block.arena.is_some());
                changes.push((own, if is_temporary { new } else { copy(&new.detached().to(&own.device())?)? }));
            }
        }
        changes.iter().try_for_each(|(own, new)| gpu.overwrite(own, new))
    }

    fn launch(&mut self) -> Result<()> {
        let gpu = self.recording.arena.gpu;
        // Products share one workspace, so the graph must not come between the kernels of another thread's.
        let _turn = locked(&gpu.blas);
        // SAFETY: the graph holds its state, its inputs, its arena and every constant.
        unsafe { gpu.context.enter()?.replay(gpu.stream, &mut self.executable) }
    }

    pub fn replay(&mut self, inputs: &[RawTensor]) -> Result<Vec<RawTensor>> {
        let gpu = self.recording.arena.gpu;
        gpu.refuse_in_capture("replay a step")?;
        if inputs.len() != self.inputs.len() {
            let message = format!("a step that was captured for {} tensors got {}", self.inputs.len(), inputs.len());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        self.inputs.iter().zip(inputs).try_for_each(|(own, input)| gpu.overwrite(own, input))?;
        self.launch()?;
        for ([low, high], verdict) in &self.recording.checks {
            verdict([low.to_vec()?[0], high.to_vec()?[0]])?;
        }
        self.outputs.iter().map(copy).collect()
    }

    pub fn state(&self) -> Result<Vec<RawTensor>> {
        self.recording.arena.gpu.refuse_in_capture("read another step's state")?;
        self.state.iter().map(copy).collect()
    }
}
