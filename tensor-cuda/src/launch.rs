//! The one argument of a generated kernel, and the launch that completes it for each call.

use crate::{
    nest::Word,
    runtime::{Gpu, Grid, KernelFunction},
    source::Blueprint,
};
use indicial_runtime::{
    Result,
    bind::Frame,
    launch::{Address, Arguments, Launch, Origin},
};
use smallvec::SmallVec;

/// Sizes and strides are known when a kernel is bound. Addresses and uniform values come with each call.
#[derive(Default)]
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
        if grid.blocks > 0 {
            frame.launch(KernelLaunch {
                gpu,
                function: gpu.function(blueprint, self.len())?,
                grid,
                words: self,
            });
        }
        Ok(())
    }
}

struct KernelLaunch {
    gpu: &'static Gpu,
    function: KernelFunction,
    grid: Grid,
    words: Words,
}

impl Launch for KernelLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let mut words = SmallVec::<[u64; 64]>::from_slice(&self.words.known);
        for &(Word(position), origin) in &self.words.open {
            words[position] = match origin {
                Origin::Tensor(address) => arguments.locate(address).pointer() as u64,
                Origin::Uniform(slot) => arguments.uniforms[slot],
                Origin::Local(_) => unreachable!("a local here is a register or a tensor"),
            };
        }
        for &(Word(position), address) in &self.words.buffers {
            words[position] = arguments.locate(address).handle as u64;
        }
        // SAFETY: the promises of the caller and of `Words::launch`; the function was made for this many words.
        unsafe { self.gpu.launch(self.function, &words, &self.grid) }
    }
}
