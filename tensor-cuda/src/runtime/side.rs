//! What a job of several processes needs: the number of GPUs, and a second stream for NCCL.

use super::{
    driver::{Stream, failed},
    gpu::Gpu,
    library,
};
use cudarc::driver::{
    result::{self, device, event, stream},
    sys::{CUevent, CUevent_flags, CUevent_wait_flags},
};
use indicial_runtime::Result;
use std::ffi::c_void;

/// The pool knows only the GPU's own stream. So memory that this one uses must be kept until [`join`](Self::join).
pub struct SideStream {
    gpu: &'static Gpu,
    stream: Stream,
    /// It is never destroyed. A wait is for the record before it, so one event serves all waits.
    event: CUevent,
}

impl SideStream {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let entered = gpu.queue.enter()?;
        Ok(Self {
            gpu,
            stream: entered.new_stream()?,
            event: event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING)
                .map_err(failed("make an event"))?,
        })
    }

    /// Gives `start` the stream's handle, with the GPU current. What it starts there runs after the GPU's work so far.
    pub fn follow<T>(&self, start: impl FnOnce(*mut c_void) -> T) -> Result<T> {
        let _entered = self.gpu.queue.enter()?;
        self.order(self.gpu.queue.stream(), self.stream)?;
        Ok(start(self.stream.handle().cast()))
    }

    /// Makes the GPU's later work wait for this stream's work so far. The host does not wait.
    pub fn join(&self) -> Result<()> {
        let _entered = self.gpu.queue.enter()?;
        self.order(self.stream, self.gpu.queue.stream())
    }

    fn order(&self, earlier: Stream, later: Stream) -> Result<()> {
        let flags = CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: neither streams nor the event are ever destroyed.
        unsafe {
            event::record(self.event, earlier.handle())
                .and_then(|()| stream::wait_event(later.handle(), self.event, flags))
        }
        .map_err(failed("make one stream wait for another"))
    }
}

impl Gpu {
    /// A capture would not record what a [`SideStream`] does.
    pub fn allow_side_work(&self) -> Result<()> {
        self.refuse_in_capture("exchange tensors with other processes")
    }
}

/// How many GPUs this process sees, which is none without a driver. It opens none, as each would cost memory there.
pub fn count() -> Result<usize> {
    if !library::has_driver() {
        return Ok(0);
    }
    result::init().map_err(failed("start"))?;
    let count = device::get_count().map_err(failed("count the GPUs"))?;
    Ok(count as usize)
}
