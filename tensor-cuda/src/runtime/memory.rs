//! Device memory, and the pools that keep it for reuse.

use super::{lock::locked, queue::Queue};
use indicial_runtime::Result;
use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, Weak},
};

/// Users turn the pool off so that memory checkers see each tensor's true bounds and lifetime.
static IS_POOLED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("INDICIAL_CUDA_NO_POOL").is_none());

/// Memory from the driver. Whoever has this value may use it, on the GPU's one stream.
pub struct DeviceAllocation {
    address: u64,
    /// The pooled size that it has. Without one, it was cut to fit its first tensor, and serves no other.
    class: Option<usize>,
}

impl DeviceAllocation {
    pub fn address(&self) -> u64 {
        self.address
    }
}

/// Pooled sizes come eight to a doubling.
fn size_class(bytes: usize) -> Option<usize> {
    let unit = (1usize << bytes.max(1).ilog2() >> 3).max(512);
    bytes.max(1).checked_next_multiple_of(unit)
}

/// Allocations that no tensor has, by size class.
#[derive(Default)]
struct Pool(Mutex<HashMap<Option<usize>, Vec<DeviceAllocation>>>);

impl Pool {
    fn take(&self, bytes: usize) -> Option<DeviceAllocation> {
        locked(&self.0).get_mut(&Some(size_class(bytes)?))?.pop()
    }

    fn put(&self, allocation: DeviceAllocation) {
        locked(&self.0)
            .entry(allocation.class)
            .or_default()
            .push(allocation);
    }

    fn drain(&self) -> impl Iterator<Item = DeviceAllocation> + use<> {
        std::mem::take(&mut *locked(&self.0))
            .into_values()
            .flatten()
    }
}

/// The memory of one GPU.
pub struct Memory {
    queue: Arc<Queue>,
    pool: Pool,
    held: Mutex<Held>,
}

/// While launches are put off, the blocks that are dropped may still be theirs.
#[derive(Default)]
struct Held {
    holders: usize,
    blocks: Vec<(DeviceAllocation, Weak<CaptureArena>)>,
}

/// Beyond so many bytes of held blocks, a bundle should start its launches.
const MOST_HELD: usize = 256 << 20;

impl Memory {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            pool: Pool::default(),
            held: Mutex::default(),
        }
    }

    /// Keeps dropped blocks from reuse, until there have been as many calls of [`Self::let_go`].
    pub fn hold(&self) {
        locked(&self.held).holders += 1;
    }

    pub fn holds_much(&self) -> bool {
        let held = locked(&self.held);
        let sizes = held
            .blocks
            .iter()
            .map(|it| it.0.class.unwrap_or(MOST_HELD / 64));
        sizes.sum::<usize>() > MOST_HELD
    }

    pub fn let_go(&self) {
        let mut held = locked(&self.held);
        held.holders -= 1;
        let blocks = (held.holders == 0).then(|| std::mem::take(&mut held.blocks));
        drop(held);
        for (allocation, arena) in blocks.into_iter().flatten() {
            self.free(allocation, arena.upgrade());
        }
    }

    fn free(&self, allocation: DeviceAllocation, arena: Option<Arc<CaptureArena>>) {
        let mut held = locked(&self.held);
        if held.holders > 0 {
            let arena = arena.as_ref().map(Arc::downgrade).unwrap_or_default();
            return held.blocks.push((allocation, arena));
        }
        drop(held);
        match arena {
            Some(arena) => arena.pool.put(allocation),
            None => self.give_back(allocation),
        }
    }

    /// Memory with unspecified contents, or `None` if there is too little.
    pub fn block(
        &'static self,
        bytes: usize,
        arena: Option<Arc<CaptureArena>>,
    ) -> Result<Option<DeviceBlock>> {
        let mut allocation = arena.as_ref().and_then(|arena| arena.pool.take(bytes));
        allocation = allocation.or_else(|| self.pool.take(bytes));
        if allocation.is_none() {
            allocation = self.allocate_anew(bytes)?;
        }
        Ok(allocation.is_some().then(|| DeviceBlock {
            memory: self,
            allocation,
            arena,
        }))
    }

    /// Neither the pool nor its rounding is a reason to fail: each is given up in turn.
    pub fn allocate_anew(&self, bytes: usize) -> Result<Option<DeviceAllocation>> {
        let Some(pooled_size) = size_class(bytes) else {
            return Ok(None);
        };
        let entered = self.queue.enter()?;
        if *IS_POOLED {
            let mut address = entered.allocate(pooled_size)?;
            if address.is_none() {
                self.release_cached()?;
                address = entered.allocate(pooled_size)?;
            }
            if let Some(address) = address {
                return Ok(Some(DeviceAllocation {
                    address,
                    class: Some(pooled_size),
                }));
            }
        }
        // Kernels change a byte through the word around it.
        let address = entered.allocate(bytes.max(1).next_multiple_of(4))?;
        Ok(address.map(|address| DeviceAllocation {
            address,
            class: None,
        }))
    }

    fn give_back(&self, allocation: DeviceAllocation) {
        let was_scarce = allocation.class.is_none();
        self.pool.put(allocation);
        if was_scarce {
            // A device that has failed says so again on its next use.
            _ = self.release_cached();
        }
    }

    pub fn release_cached(&self) -> Result<()> {
        let entered = self.queue.enter()?;
        let mut unused = self.pool.drain();
        self.queue.synchronize()?;
        // SAFETY: no tensor has these allocations, and all work from before they were pooled has finished.
        unused.try_for_each(|allocation| unsafe { entered.free(allocation.address) })
    }
}

/// The memory of one captured graph. Its blocks serve nothing else until the graph is gone.
pub struct CaptureArena {
    memory: &'static Memory,
    pool: Pool,
}

impl CaptureArena {
    pub fn new(memory: &'static Memory) -> Self {
        Self {
            memory,
            pool: Pool::default(),
        }
    }

    pub fn is_part_of(&self, memory: &Memory) -> bool {
        std::ptr::eq(self.memory, memory)
    }
}

impl Drop for CaptureArena {
    fn drop(&mut self) {
        self.pool
            .drain()
            .for_each(|allocation| self.memory.give_back(allocation));
    }
}

/// The owner of a tensor's storage.
pub struct DeviceBlock {
    memory: &'static Memory,
    /// Taken when the block is dropped.
    allocation: Option<DeviceAllocation>,
    arena: Option<Arc<CaptureArena>>,
}

impl DeviceBlock {
    pub fn address(&self) -> u64 {
        self.allocation
            .as_ref()
            .expect("the block is alive")
            .address
    }

    pub fn is_in(&self, arena: &Arc<CaptureArena>) -> bool {
        self.arena
            .as_ref()
            .is_some_and(|own| Arc::ptr_eq(own, arena))
    }
}

impl Drop for DeviceBlock {
    fn drop(&mut self) {
        let allocation = self.allocation.take().expect("a block is dropped once");
        self.memory.free(allocation, self.arena.take());
    }
}
