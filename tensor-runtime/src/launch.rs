//! A kernel that is ready to start, and how it names the memory of a call.

use crate::Result;
use std::sync::Arc;

/// A byte in one of a call's buffers. It holds for every call that replays the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) buffer: u32,
    /// Which of the call's shifts is added: the part of the offset that follows the caller's numbers.
    pub(crate) shift: u32,
    pub(crate) offset: isize,
}

impl Address {
    pub(crate) fn start_of(buffer: usize) -> Self {
        Self {
            buffer: buffer as u32,
            shift: 0,
            offset: 0,
        }
    }

    /// Whether it lies further on in the same buffer.
    pub fn is_after(self, other: Self) -> bool {
        self.buffer == other.buffer && self.offset > other.offset
    }

    #[must_use]
    pub fn plus(self, bytes: isize) -> Self {
        Self {
            offset: self.offset.wrapping_add(bytes),
            ..self
        }
    }
}

/// What the offsets of an element count from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Tensor(Address),
    /// A byte of the memory that a kernel has to itself.
    Local(isize),
    /// One of the call's uniform values.
    Uniform(usize),
}

impl Origin {
    #[must_use]
    pub fn plus(self, bytes: isize) -> Self {
        match self {
            Self::Tensor(address) => Self::Tensor(address.plus(bytes)),
            Self::Local(offset) => Self::Local(offset.wrapping_add(bytes)),
            Self::Uniform(_) => self,
        }
    }
}

/// A byte in a device's memory.
#[derive(Clone, Copy)]
pub struct Location {
    /// What the back end calls the buffer. Only it knows whether that is an address.
    pub handle: *mut u8,
    pub offset: isize,
}

impl Location {
    pub(crate) const NOWHERE: Self = Self {
        handle: std::ptr::null_mut(),
        offset: 0,
    };

    /// For a back end whose handles are addresses.
    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        self.handle.wrapping_offset(self.offset)
    }
}

/// The memory and the numbers of one call.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub(crate) buffers: &'a [Location],
    pub(crate) shifts: &'a [isize],
    /// The plan's uniform values, each in its own type at the start of a word.
    pub uniforms: &'a [u64],
}

// SAFETY: they only describe memory; each launch says who may touch that.
unsafe impl Sync for Arguments<'_> {}

impl<'a> Arguments<'a> {
    /// # Safety
    /// The device must be the host, and `len` valid elements must start at the address and not be written meanwhile.
    pub unsafe fn slice<T>(&self, address: Address, len: usize) -> &'a [T] {
        // An empty tensor's origin may be anything.
        if len == 0 {
            &[]
        } else {
            // SAFETY: the caller's promise.
            unsafe { std::slice::from_raw_parts(self.locate(address).pointer().cast(), len) }
        }
    }

    #[inline(always)]
    pub fn locate(&self, address: Address) -> Location {
        let Location { handle, offset } = self.buffers[address.buffer as usize];
        let shift = self.shifts[address.shift as usize];
        Location {
            handle,
            offset: offset.wrapping_add(address.offset).wrapping_add(shift),
        }
    }
}

/// Work on a device, with every choice made that sizes and strides decide.
pub trait Launch: Send + Sync {
    /// Starts the work. It may end later, but before anything that is started after it.
    ///
    /// # Safety
    /// The arguments must be those of a replay of the list that it was bound for.
    unsafe fn run(&self, arguments: &Arguments) -> Result<()>;
}

/// Judges the least and the greatest value that a range check has found.
pub type Verdict = Arc<dyn Fn([i64; 2]) -> Result<()> + Send + Sync>;
