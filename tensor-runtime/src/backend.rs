//! What a device must do to run plans.

use crate::{
    Result,
    bind::Code,
    launch::{Location, Verdict},
    storage::{Buffer, Storage},
};
use indicial_ir::plan::Plan;
use std::{any::Any, fmt, panic::RefUnwindSafe};

/// A device's memory and kernels. It prints as the device's name.
///
/// Work may run later than it is started, but in that order.
///
/// # Safety
/// Tensors rely on each method to do what it says: new memory is the caller's alone and aligned for every element
/// type, and a launch writes all that its step defines and nothing else.
pub unsafe trait Backend: Any + fmt::Display + Send + Sync + RefUnwindSafe {
    /// Whether handles are addresses that the host may use, and work is over when it has been started.
    fn is_host(&self) -> bool;

    /// A launch may depend on an address modulo this many bytes, a power of two. Buffers start at a multiple of it.
    fn alignment(&self) -> usize;

    /// The elements in a tile of a stream, and the fewest rows worth a round of launches.
    fn working_set(&self) -> (usize, usize);

    /// Whether it has kernels for a [`Walk`](indicial_ir::plan::Walk), and gains from rounded factors.
    fn has_tensor_cores(&self) -> bool {
        false
    }

    /// How many threads of the host may start launches side by side.
    fn threads(&self) -> usize {
        1
    }

    /// Calls `task` that many times, on as many of those threads as are free. Its launches get no further threads.
    fn spread(&self, times: usize, task: &(dyn Fn() + Sync)) -> Result<()> {
        (0..times).for_each(|_| task());
        Ok(())
    }

    /// Memory with unspecified contents, or `None` if there is too little.
    fn allocate(&'static self, bytes: usize) -> Result<Option<Storage>>;

    /// Gives back the memory that is kept for reuse.
    fn release_cached_memory(&self) -> Result<()>;

    /// # Safety
    /// The range must be this device's memory, and the caller's alone.
    unsafe fn zero(&self, start: Location, bytes: usize) -> Result<()>;

    /// New memory with these contents, or `None` if there is too little.
    fn upload(&'static self, bytes: &[u8]) -> Result<Option<Storage>>;

    /// Waits for the work so far, and copies memory to the host.
    ///
    /// # Safety
    /// `bytes` must be readable from `from` on, and writable from `to` on.
    unsafe fn download(&self, from: Location, to: *mut u8, bytes: usize) -> Result<()>;

    /// Prepares all that does not depend on sizes. `hints` come from the call site, for the back end that knows their type.
    fn compile(&'static self, plan: &Plan, hints: &dyn Any) -> Box<dyn Code>;

    /// Waits for all work that was started.
    fn wait(&self) -> Result<()>;

    /// Lets products of `f32` round their factors, on a device where that is quicker.
    fn allow_tf32(&self, _allows: bool) {}

    /// Sees each operand before a call starts, with its name if it is written. A device that records its work can
    /// keep or refuse it. The host is not asked.
    fn admit(&self, _operand: &Buffer, _written: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Hands the verdict the `i64` in each buffer, now or when recorded work has run. `source` is the input whose
    /// elements the checked values are, if they are nothing more.
    ///
    /// # Safety
    /// The work so far must write those two numbers.
    unsafe fn judge(
        &self,
        extremes: [&Buffer; 2],
        verdict: &Verdict,
        _source: Option<Location>,
    ) -> Result<()> {
        let mut values = [0i64; 2];
        for (value, buffer) in values.iter_mut().zip(extremes) {
            // SAFETY: the caller's promise.
            unsafe { self.download(buffer.start(), (&raw mut *value).cast(), size_of::<i64>())? };
        }
        verdict(values)
    }
}

/// A back end that is open, and stays so. The second reference keeps it to one word in every tensor.
#[derive(Clone, Copy)]
pub struct Device(&'static &'static dyn Backend);

impl Device {
    /// Each back end must have one such reference, since devices compare by it.
    pub const fn new(backend: &'static &'static dyn Backend) -> Self {
        Self(backend)
    }

    #[inline]
    pub fn backend(self) -> &'static dyn Backend {
        *self.0
    }

    /// The back end, if it has this type.
    pub fn downcast<B: Backend>(self) -> Option<&'static B> {
        (self.backend() as &dyn Any).downcast_ref()
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend().fmt(f)
    }
}
