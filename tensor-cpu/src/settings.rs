//! The choices that code for the CPU is made under.

use crate::simd::Isa;
use std::{cell::Cell, sync::LazyLock};

/// A thread starts with the fastest. Any others give the same results, within rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub isa: Isa,
    pub use_bodies: bool,
    /// How often every threshold and block size is halved.
    halvings: u8,
}

thread_local! {
    static CURRENT: Cell<Option<Settings>> = const { Cell::new(None) };
}

impl Settings {
    #[inline]
    pub fn current() -> Self {
        CURRENT.get().unwrap_or_else(Self::start)
    }

    #[cold]
    fn start() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(Isa::best);
        let fastest = Self {
            isa: *BEST,
            use_bodies: true,
            halvings: 0,
        };
        CURRENT.set(Some(fastest));
        fastest
    }

    /// Every instruction set of this CPU, interpreted and compiled.
    pub fn all() -> impl Iterator<Item = Self> {
        Isa::available().flat_map(|isa| {
            [false, true].map(|use_bodies| Self {
                isa,
                use_bodies,
                halvings: 0,
            })
        })
    }

    /// Halves every threshold so many times, so that small tensors meet threads, blocks, packing, prefetching and
    /// streams.
    #[must_use]
    pub fn lowered(self, halvings: u8) -> Self {
        Self {
            halvings: halvings.min(30),
            ..self
        }
    }

    /// Runs `work` with these settings on this thread.
    pub fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self));
        let value = work();
        CURRENT.set(outer);
        value
    }

    pub fn halvings(self) -> u8 {
        self.halvings
    }

    /// A threshold or a block size under these settings.
    pub fn scaled(self, size: usize) -> usize {
        (size >> self.halvings).max(1)
    }

    /// What some work counts as against the thresholds of threads.
    pub fn weighed(self, work: usize) -> usize {
        work.saturating_mul(1 << self.halvings)
    }
}
