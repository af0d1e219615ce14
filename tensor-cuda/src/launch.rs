//! The one argument of a generated kernel, and the launch that completes it for each call.

use crate::{
    nest::Word,
    proof,
    runtime::{Gpu, Grid, Kernel, KernelFunction},
    source::Blueprint,
};
use indicial_runtime::{
    Result,
    bind::Frame,
    launch::{Address, Arguments, Launch, Origin},
};
use smallvec::SmallVec;

/// Sizes and strides are known when a kernel is bound. Addresses and uniform values come with each call.
#[derive(Clone, Default)]
pub struct Words {
    known: Vec<u64>,
    open: Vec<(Word, Origin)>,
    buffers: Vec<(Word, Address)>,
}

impl Words {
    pub fn len(&self) -> usize {
        self.known.len()
    }

    pub fn value(&self, word: Word) -> u64 {
        self.known[word.0]
    }

    pub fn number(&mut self, value: u64) -> Word {
        self.known.push(value);
        Word(self.known.len() - 1)
    }

    /// The address of a tensor's element, or the bits of a uniform value.
    pub fn origin(&mut self, origin: Origin) -> Word {
        let word = self.number(0);
        self.open.push((word, origin));
        word
    }

    /// The start of the buffer that an element lies in.
    pub fn buffer(&mut self, address: Address) -> Word {
        let word = self.number(0);
        self.buffers.push((word, address));
        word
    }

    /// Compiles the kernel if it is new, and adds its launch to the list.
    ///
    /// # Safety
    /// With these words and this grid, the kernel must stay within the frame's tensors, and write only what its step does.
    pub unsafe fn launch(
        self,
        gpu: &'static Gpu,
        frame: &mut Frame,
        blueprint: &impl Blueprint,
        grid: Grid,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_steps(gpu, frame, blueprint, grid, 0) }
    }

    /// The same for a kernel that may use tensor cores, and whose longest loop has so many steps.
    ///
    /// # Safety
    /// That of [`Self::launch`], whatever values the tensors hold.
    pub unsafe fn launch_steps(
        self,
        gpu: &'static Gpu,
        frame: &mut Frame,
        blueprint: &impl Blueprint,
        grid: Grid,
        steps: usize,
    ) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let kernel = gpu.kernels.get(blueprint, self.len());
        let mut function = None;
        if kernel.needs.has_tensor_cores {
            let may_prove = steps >= proof::LEAST_STEPS && self.buffers.is_empty();
            // SAFETY: the caller's promise.
            function =
                unsafe { proof::proven(gpu, frame, kernel, may_prove.then_some((&self, &grid)))? };
            frame
                .tensor_cores
                .set(Some(function.map_or("mma.sync", |_| "wgmma")));
        }
        frame.launch(KernelLaunch {
            gpu,
            kernel,
            function: function.map_or_else(|| gpu.function(kernel), Ok)?,
            grid,
            words: self,
        });
        Ok(())
    }

    /// The words, with the address that `locate` gives for each element, and with those uniform values.
    pub fn completed(
        &self,
        mut locate: impl FnMut(Address) -> u64,
        uniforms: &[u64],
    ) -> SmallVec<[u64; 64]> {
        let mut words = SmallVec::from_slice(&self.known);
        for &(Word(position), origin) in &self.open {
            words[position] = match origin {
                Origin::Tensor(address) => locate(address),
                Origin::Uniform(slot) => uniforms[slot],
                Origin::Local(_) => unreachable!("a local here is a register or a tensor"),
            };
        }
        words
    }
}

struct KernelLaunch {
    gpu: &'static Gpu,
    kernel: &'static Kernel,
    function: KernelFunction,
    grid: Grid,
    words: Words,
}

impl Launch for KernelLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let locate = |address| arguments.locate(address).pointer() as u64;
        let mut words = self.words.completed(locate, arguments.uniforms);
        for &(Word(position), address) in &self.words.buffers {
            words[position] = arguments.locate(address).handle as u64;
        }
        // SAFETY: the promises of the caller and of `Words::launch`; the function was made for this many words.
        unsafe {
            if self.gpu.defer(self.kernel, &words, self.grid) {
                return Ok(());
            }
            self.gpu.launch(self.function, &words, &self.grid, 1)
        }
    }
}
