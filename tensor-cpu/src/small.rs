//! The driver of kernels with few points, of any kind and element type. Such a kernel is one block, with its locals
//! whole in scratch memory, so its launch only has to start the innermost loops.

use crate::{
    blocks::Blocks,
    pass::{self, Job, Listed, Nest, TaskMemory},
    simd::{Isa, Matmul, RUN},
    threads::{Arena, Scratch},
};
use indicial_ir::{plan::Local, sizes::Dims};
use indicial_runtime::{
    Result,
    bind::{Frame, LocalMemory},
    launch::{Arguments, Launch, Origin},
};

/// A kernel that is being put together. Dropping it leaves the frame fit for another driver.
pub struct SmallKernel {
    actions: Vec<Action>,
    arena: Arena,
    pub memories: Vec<LocalMemory>,
}

enum Action {
    Pass(Listed),
    /// The left factor, the right one and the result, with the product whose pointers they become.
    Product([Origin; 3], Matmul, Isa),
}

// SAFETY: the pointers of a product are null until it runs.
unsafe impl Send for Action {}
// SAFETY: as above.
unsafe impl Sync for Action {}

pub fn is_small(frame: &Frame, job: &Job) -> bool {
    (1..=job.routine.settings.scaled(RUN)).contains(&frame.volume(&job.pass.indices))
}

/// Adds the passes as one small kernel, if they suit that.
pub fn bind(frame: &mut Frame, jobs: &[Job], locals: &[Local]) -> Result<bool> {
    if !jobs.iter().all(|job| is_small(frame, job)) {
        return Ok(false);
    }
    SmallKernel::new(frame, locals).finish(frame, jobs)
}

impl SmallKernel {
    pub fn new(frame: &Frame, locals: &[Local]) -> Self {
        let mut kernel = Self {
            actions: Vec::new(),
            arena: Arena::default(),
            memories: Vec::new(),
        };
        locals
            .iter()
            .for_each(|local| kernel.add_local(frame, local));
        kernel
    }

    pub fn add_local(&mut self, frame: &Frame, local: &Local) {
        self.memories
            .push(pass::block_of(frame, local, None, &mut self.arena));
    }

    /// Returns whether the pass could be listed.
    pub fn add_pass(&mut self, frame: &mut Frame, job: Job) -> Result<bool> {
        pass::allocate_outputs(frame, job, &self.memories)?;
        let mut nest = Nest::bind(frame, job, &self.memories);
        nest.arrange(&[], &Blocks::points(Dims::new()));
        let listed = is_small(frame, &job).then(|| Listed::of(&nest)).flatten();
        Ok(listed
            .map(|listed| self.actions.push(Action::Pass(listed)))
            .is_some())
    }

    /// # Safety
    /// With these origins as its pointers, the product must stay within the tensors and define its result.
    pub unsafe fn add_product(&mut self, origins: [Origin; 3], product: Matmul, isa: Isa) {
        self.actions.push(Action::Product(origins, product, isa));
    }

    /// Adds the last passes, and then the launch if all could be listed.
    pub fn finish(mut self, frame: &mut Frame, jobs: &[Job]) -> Result<bool> {
        for &job in jobs {
            if !self.add_pass(frame, job)? {
                return Ok(false);
            }
        }
        if let [Action::Pass(only)] = &self.actions[..]
            && let Some(direct) = only.direct()
        {
            frame.launch(direct);
            return Ok(true);
        }
        let bytes = |action: &Action| {
            if let Action::Pass(listed) = action {
                listed.scratch_bytes()
            } else {
                0
            }
        };
        let registers = self
            .arena
            .reserve(self.actions.iter().map(bytes).max().unwrap_or(0));
        frame.launch(SmallLaunch {
            actions: self.actions,
            registers,
            scratch_bytes: self.arena.bytes,
        });
        Ok(true)
    }
}

struct SmallLaunch {
    actions: Vec<Action>,
    registers: usize,
    scratch_bytes: usize,
}

impl Launch for SmallLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let scratch = Scratch::take(self.scratch_bytes)?;
        let memory = TaskMemory {
            arguments,
            scratch: scratch.start(),
        };
        for action in &self.actions {
            // SAFETY: the caller's promise, and the scratch memory is as it was laid out.
            unsafe {
                match action {
                    Action::Pass(listed) => listed.run(memory, self.registers),
                    Action::Product([left, right, out], product, isa) => {
                        let at = |origin: &Origin| memory.pointer(*origin).cast::<f32>();
                        Matmul {
                            left: at(left),
                            right: at(right),
                            out: at(out),
                            ..*product
                        }
                        .run(*isa);
                    }
                }
            }
        }
        scratch.put_back();
        Ok(())
    }
}
