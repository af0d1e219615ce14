//! Records the work of one thread as a CUDA graph.
//!
//! A graph must not change what any tensor shows. So it writes only memory of its own, holds a share of
//! every other tensor that it reads, and exchanges values with the outside by copies.

use crate::runtime::{CaptureArena, Gpu, GraphExecutable, Loan, RecordedCheck, Recording, locked};
use indicial_runtime::{Array, Error, ErrorKind, Result, storage::Storage};
use std::{ptr::NonNull, sync::Arc};

fn refusal<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Device, message))
}

/// A row-major copy on the GPU.
fn copy_to(gpu: &Gpu, array: &Array) -> Result<Array> {
    if array.device() == gpu.device() {
        array.copy()
    } else {
        array.copy_to(gpu.device())
    }
}

/// A graph's own row-major copy of a tensor of its state or inputs.
struct CaptureSlot(Array);

impl CaptureSlot {
    fn copies(gpu: &Gpu, arrays: &[Array]) -> Result<Vec<Self>> {
        arrays.iter().map(|it| copy_to(gpu, it).map(Self)).collect()
    }

    /// A tensor over the same memory, which the step may change in place.
    ///
    /// # Safety
    /// A slot may be lent once, and must not be used outside the capture while the loan lasts.
    unsafe fn lend(&self, arena: &Arc<CaptureArena>) -> Result<Array> {
        let start =
            NonNull::new(self.0.origin().pointer()).expect("device memory is not at address zero");
        let loan = Loan {
            _lender: Some(self.0.buffer().clone()),
            arena: Some(arena.clone()),
        };
        // SAFETY: the loan keeps the memory, which is row-major and valid, and nothing else uses it meanwhile.
        unsafe {
            let storage = Storage::external(start, self.0.bytes(), true, loan);
            Array::from_storage(
                self.0.device(),
                storage,
                self.0.dtype(),
                self.0.layout().sizes(),
            )
        }
    }

    /// # Safety
    /// The slot must be on this GPU, and the source apart from it. In a capture, the source must be the graph's own.
    unsafe fn overwrite(&self, gpu: &Gpu, source: &Array) -> Result<()> {
        if source.layout().sizes() != self.0.layout().sizes() || source.dtype() != self.0.dtype() {
            let (own, found) = (self.0.layout().sizes(), source.layout().sizes());
            let message = format!(
                "a step that was captured for a tensor of shape {own:?} got one of {found:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let source = if source.device() == gpu.device() {
            source.row_major()?
        } else {
            copy_to(gpu, source)?
        };
        if self.0.bytes() == 0 {
            return Ok(());
        }
        let [from, to] = [&source, &self.0].map(|tensor| tensor.origin().pointer() as u64);
        // SAFETY: the caller's promise. Both are row-major with that many bytes, and only the graph sees the slot.
        unsafe {
            gpu.queue
                .enter()?
                .copy(gpu.current_stream()?, from, to, self.0.bytes())
        }
    }
}

/// Recorded work, with all the memory that it uses.
pub struct Graph {
    gpu: &'static Gpu,
    executable: GraphExecutable,
    state: Vec<CaptureSlot>,
    inputs: Vec<CaptureSlot>,
    outputs: Vec<Array>,
    recording: Recording,
}

/// Changes the state, and gives the outputs for the inputs.
pub type StepFunction<'a> = &'a mut dyn FnMut(&mut Vec<Array>, Vec<Array>) -> Vec<Array>;

/// Ends a capture that an error or a panic has cut short.
struct Abandon(&'static Gpu);

impl Drop for Abandon {
    fn drop(&mut self) {
        if let Some(recording) = Recording::stop() {
            _ = self
                .0
                .queue
                .enter()
                .and_then(|entered| entered.end_capture(recording.stream));
        }
    }
}

impl Graph {
    /// The graph works on a copy of the state.
    pub fn capture(
        gpu: &'static Gpu,
        state: &[Array],
        inputs: &[Array],
        step: StepFunction,
    ) -> Result<Self> {
        Self::refuse_inside_another()?;
        Self::over(gpu, CaptureSlot::copies(gpu, state)?, inputs, step)
    }

    /// The graph works on the very memory of the state, and [`Self::resume`] must come before each replay. An array
    /// that is not fit for that is replaced by a copy first.
    pub fn capture_in_place(
        gpu: &'static Gpu,
        state: &mut [Array],
        inputs: &[Array],
        step: StepFunction,
    ) -> Result<Self> {
        Self::refuse_inside_another()?;
        for array in &mut *state {
            if array.device() != gpu.device()
                || !array.layout().is_row_major()
                || !array.is_writable()
            {
                *array = copy_to(gpu, array)?;
                // This also forgets the bounds on its elements.
                assert!(array.is_writable());
            }
        }
        Self::over(
            gpu,
            state.iter().cloned().map(CaptureSlot).collect(),
            inputs,
            step,
        )
    }

    /// Makes the array at a position of the state show the graph's memory, with the same values. Returns `false` if
    /// it cannot, since it has changed its shape or another tensor still shows that memory.
    pub fn resume(&self, position: usize, array: &mut Array) -> Result<bool> {
        let Some(slot) = self.state.get(position) else {
            return Ok(false);
        };
        let (own, shares) = (&slot.0, Arc::strong_count(slot.0.buffer()));
        if own.is_same_view(array) {
            return Ok(shares == 2);
        }
        let is_alike =
            own.layout().sizes() == array.layout().sizes() && own.dtype() == array.dtype();
        if !is_alike || own.device() != array.device() || shares > 1 {
            return Ok(false);
        }
        self.gpu.refuse_in_capture("replay a step")?;
        // SAFETY: the slot is on this GPU, which is not capturing, and no other tensor shows it.
        unsafe { slot.overwrite(self.gpu, array)? };
        *array = own.clone();
        Ok(true)
    }

    pub fn state_len(&self) -> usize {
        self.state.len()
    }

    fn refuse_inside_another() -> Result<()> {
        match Recording::is_under_way() {
            true => refusal("cannot start a `capture` inside another".into()),
            false => Ok(()),
        }
    }

    fn over(
        gpu: &'static Gpu,
        state: Vec<CaptureSlot>,
        inputs: &[Array],
        step: StepFunction,
    ) -> Result<Self> {
        let inputs = CaptureSlot::copies(gpu, inputs)?;
        let arena = Arc::new(CaptureArena::new(&gpu.memory));
        // SAFETY: each slot is lent once, and the graph is dropped below if a loan outlasts the capture.
        let lend = |slot: &CaptureSlot| unsafe { slot.lend(&arena) };
        let mut lent_state = state.iter().map(lend).collect::<Result<Vec<_>>>()?;
        let lent_inputs = inputs.iter().map(lend).collect::<Result<Vec<_>>>()?;

        let stream = locked(&gpu.recorder);
        gpu.queue.enter()?.begin_capture(*stream)?;
        let _abandon = Abandon(gpu);
        Recording::start(*stream, arena);
        let outputs = step(&mut lent_state, lent_inputs);
        let outputs = outputs
            .into_iter()
            .map(|output| copy_to(gpu, &output))
            .collect::<Result<_>>()?;
        // SAFETY: the slots were made on this GPU.
        unsafe { Self::keep_state(gpu, &state, lent_state)? };
        let recording = Recording::stop().expect("the capture is under way");
        let executable = gpu.queue.enter()?.end_capture(*stream)?;

        let mut graph = Self {
            gpu,
            executable,
            state,
            inputs,
            outputs,
            recording,
        };
        // Each block and loan has a share of the arena.
        let own_shares = 1 + graph.outputs.len() + 2 * graph.recording.checks.len();
        if Arc::strong_count(&graph.recording.arena) != own_shares {
            // The one run gives the tensors that were kept their values.
            graph.launch()?;
            return refusal(
                "a tensor that was made inside `capture` outlives it; return it instead".into(),
            );
        }
        Ok(graph)
    }

    /// Records the copies that carry over those tensors of the state which were replaced, not changed in place.
    ///
    /// # Safety
    /// The slots must be on this GPU.
    unsafe fn keep_state(
        gpu: &'static Gpu,
        state: &[CaptureSlot],
        after: Vec<Array>,
    ) -> Result<()> {
        if after.len() != state.len() {
            let message = format!(
                "the step turned a state of {} tensors into {}",
                state.len(),
                after.len()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let mut changes = Vec::new();
        for (slot, new) in state.iter().zip(after) {
            if new.device() != slot.0.device()
                || new.origin().pointer() != slot.0.origin().pointer()
                || new.layout() != slot.0.layout()
            {
                // Anything but the graph's temporaries could be overwritten or freed before it is read.
                let is_temporary =
                    gpu.recording(|recording| recording.has_made(new.buffer())) == Some(true);
                changes.push((
                    slot,
                    if is_temporary {
                        new
                    } else {
                        copy_to(gpu, &new)?
                    },
                ));
            }
        }
        // SAFETY: the caller's promise, and each source is now one of the graph's temporaries.
        changes
            .iter()
            .try_for_each(|(slot, new)| unsafe { slot.overwrite(gpu, new) })
    }

    fn launch(&mut self) -> Result<()> {
        let queue = &self.gpu.queue;
        // Products share one workspace, so the graph must not come between the kernels of another thread's.
        let _turn = locked(&self.gpu.blas);
        // SAFETY: the graph holds its state, its inputs, its arena and every constant.
        unsafe { queue.enter()?.replay(queue.stream(), &mut self.executable) }
    }

    pub fn replay(&mut self, inputs: &[Array]) -> Result<Vec<Array>> {
        self.gpu.refuse_in_capture("replay a step")?;
        if inputs.len() != self.inputs.len() {
            let message = format!(
                "a step that was captured for {} tensors got {}",
                self.inputs.len(),
                inputs.len()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        for (slot, input) in self.inputs.iter().zip(inputs) {
            // SAFETY: the slot is on this GPU, which is not capturing, and no tensor outside the graph shows it.
            unsafe { slot.overwrite(self.gpu, input)? };
        }
        self.launch()?;
        for RecordedCheck {
            extremes,
            verdict,
            source,
        } in &self.recording.checks
        {
            let start = |slot: &CaptureSlot| slot.0.buffer().start().handle as u64;
            let input = self.inputs.iter().position(|it| Some(start(it)) == *source);
            let known = input.and_then(|it| inputs[it].extremes());
            if known.is_none_or(|known| verdict(known.map(i64::from)).is_err()) {
                // SAFETY: the recorded work has a probe that writes them.
                unsafe { self.gpu.judge_now(extremes.each_ref(), verdict)? };
            }
        }
        self.outputs.iter().map(Array::copy).collect()
    }

    pub fn state(&self) -> Result<Vec<Array>> {
        self.gpu.refuse_in_capture("read another step's state")?;
        self.state.iter().map(|slot| slot.0.copy()).collect()
    }
}
