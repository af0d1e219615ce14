//! Starts the same kernel for many tensors with one launch.
//!
//! While a bundle is open, a thread's launches are put off. They belong to tasks that do not depend on each other, so the
//! first launches of all tasks can go together, then the second ones, and so on. Any other work starts them first.

use super::{Gpu, Grid, Kernel};
use crate::source;
use indicial_runtime::{Result, storage::Buffer};
use std::{cell::RefCell, collections::HashMap, marker::PhantomData};

/// The 4 KiB that any launch may carry.
const MOST_WORDS: usize = 512;

struct Deferred {
    kernel: &'static Kernel,
    words: Vec<u64>,
    grid: Grid,
}

impl Deferred {
    /// Launches with the same key can share a grid without many idle blocks.
    fn key(&self) -> (*const Kernel, usize, usize, u32) {
        let Grid {
            blocks,
            pieces,
            threads,
        } = self.grid;
        (self.kernel, pieces, threads, blocks.max(16).ilog2() / 2)
    }
}

struct Open {
    gpu: &'static Gpu,
    /// The launches by their place in their task.
    stages: Vec<Vec<Deferred>>,
    next: usize,
    task: usize,
    /// For each buffer, the first task that has it as an input, and the first that writes it.
    users: HashMap<usize, [Option<usize>; 2]>,
}

thread_local! {
    static OPEN: RefCell<Option<Open>> = const { RefCell::new(None) };
}

/// Keeps this thread's bundle open.
pub struct Bundle(&'static Gpu, PhantomData<*const ()>);

impl Bundle {
    /// `None` if the thread has one already.
    pub fn open(gpu: &'static Gpu) -> Option<Self> {
        OPEN.with_borrow(Option::is_none).then(|| {
            gpu.memory.hold();
            let stages = Vec::new();
            OPEN.set(Some(Open {
                gpu,
                stages,
                next: 0,
                task: 0,
                users: HashMap::new(),
            }));
            Self(gpu, PhantomData)
        })
    }

    /// What follows needs no result of the earlier tasks, and writes no element that they write.
    pub fn next_task(&mut self) -> Result<()> {
        OPEN.with_borrow_mut(|open| {
            open.iter_mut()
                .for_each(|open| (open.next, open.task) = (0, open.task + 1))
        });
        if self.0.memory.holds_much() {
            self.0.start_bundled()?;
            self.0.memory.let_go();
            self.0.memory.hold();
        }
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        self.0.start_bundled()
    }
}

impl Drop for Bundle {
    fn drop(&mut self) {
        // Tensors count on these launches even after a panic. A device that has failed says so on its next use.
        _ = self.0.start_bundled();
        OPEN.set(None);
        self.0.memory.let_go();
    }
}

impl Gpu {
    fn with_bundle<T>(&self, look: impl FnOnce(&mut Open) -> T) -> Option<T> {
        let look = |open: &RefCell<Option<Open>>| {
            let mut open = open.borrow_mut();
            open.as_mut()
                .filter(|it| std::ptr::eq(it.gpu, self))
                .map(look)
        };
        OPEN.try_with(look).ok().flatten()
    }

    /// Returns whether the launch was put off.
    ///
    /// # Safety
    /// That of [`Self::launch`].
    pub(crate) unsafe fn defer(&self, kernel: &'static Kernel, words: &[u64], grid: Grid) -> bool {
        let defer = |open: &mut Open| {
            open.next += 1;
            open.stages
                .resize_with(open.stages.len().max(open.next), Vec::new);
            let words = words.into();
            open.stages[open.next - 1].push(Deferred {
                kernel,
                words,
                grid,
            });
        };
        kernel.needs.shared_bytes == 0 && self.with_bundle(defer).is_some()
    }

    /// Starts what was put off, if another task has written an input or has read what is now written, as with tied weights.
    pub(crate) fn keep_order(&self, operand: &Buffer, is_written: bool) -> Result<()> {
        let (address, role) = (operand.start().handle.addr(), usize::from(is_written));
        let conflicts = |open: &mut Open| {
            let users = open.users.get(&address).copied().unwrap_or_default();
            users[1 - role].is_some_and(|task| task != open.task)
        };
        if self.with_bundle(conflicts) == Some(true) {
            self.start_bundled()?;
        }
        self.with_bundle(|open| {
            _ = open.users.entry(address).or_default()[role].get_or_insert(open.task)
        });
        Ok(())
    }

    pub(crate) fn start_bundled(&self) -> Result<()> {
        let stages = self.with_bundle(|open| {
            open.next = 0;
            open.users.clear();
            std::mem::take(&mut open.stages)
        });
        for mut stage in stages.into_iter().flatten() {
            stage.sort_by_key(Deferred::key);
            for alike in stage.chunk_by(|one, other| one.key() == other.key()) {
                let most = MOST_WORDS / alike[0].kernel.words;
                alike
                    .chunks(most.max(1))
                    .try_for_each(|some| self.start_together(some, most))?;
            }
        }
        Ok(())
    }

    /// The bundled form has room for `most` launches.
    fn start_together(&self, launches: &[Deferred], most: usize) -> Result<()> {
        let Deferred {
            kernel, mut grid, ..
        } = launches[0];
        let mut words = Vec::from_iter(launches.iter().flat_map(|it| &it.words).copied());
        let mut function = self.function(kernel)?;
        if launches.len() > 1 {
            let image = || self.compiler.image(&source::bundled(&kernel.source, most));
            function = self.loaded(&kernel.bundled, kernel, image)?;
            words.resize(most * kernel.words, 0);
            grid.blocks = launches.iter().fold(0, |most, it| most.max(it.grid.blocks));
        }
        // SAFETY: the promise made to `defer`. No memory has been reused since, and a block with no work does nothing.
        unsafe { self.launch(function, &words, &grid, launches.len()) }
    }
}
