//! Exchanges between GPUs. They run on a stream of their own, beside the kernels that are launched after them.

use super::{
    Engine, Processes, Reduction, WireType,
    library::{Communicator, DataType, Functions, ID_BYTES, Operation, Status, Stream, UniqueId},
};
use indicial::{Error, ErrorKind, Result};
use indicial_cuda::{Gpu, SideStream};
use indicial_runtime::{Array, Device};
use std::{cell::RefCell, ffi::c_int, ptr};

pub fn gpu_behind(device: Device) -> Result<&'static Gpu> {
    device.downcast().ok_or_else(|| {
        let message = format!("tensors on {device} cannot be exchanged; move them to the CPU");
        Error::new(ErrorKind::Device, message)
    })
}

/// All that a rank can do towards a connection by itself.
pub struct Prepared {
    functions: Functions,
    device: Device,
    side: SideStream,
    /// Only rank 0 has made one.
    id: UniqueId,
}

pub struct Nccl {
    functions: Functions,
    device: Device,
    side: SideStream,
    communicator: Communicator,
    size: usize,
    /// The arrays of exchanges that the GPU's own stream has not waited for, whose memory must not be reused yet.
    in_flight: RefCell<Vec<Array>>,
}

impl Prepared {
    /// Every rank must call it.
    pub fn connect(self, processes: &Processes) -> Result<Nccl> {
        let Self {
            functions,
            device,
            side,
            mut id,
        } = self;
        let first_id = processes.broadcast_bytes(id.0.to_vec(), 0);
        id.0.copy_from_slice(&first_id);
        let size = processes.size();
        let rank = processes.rank();
        let mut communicator = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the id is from NCCL. It takes the GPU that `follow` makes current.
        let status = side.follow(|_| unsafe {
            (functions.comm_init_rank)(&mut communicator, size as c_int, id, rank as c_int)
        })?;
        functions.check(status, &format!("connect {device} to the other ranks"))?;
        Ok(Nccl {
            functions,
            device,
            side,
            communicator,
            size,
            in_flight: RefCell::default(),
        })
    }
}

impl Nccl {
    pub fn prepare(device: Device, processes: &Processes) -> Result<Prepared> {
        let functions = Functions::load()?;
        let side = SideStream::new(gpu_behind(device)?)?;
        let mut id = UniqueId([0; ID_BYTES]);
        if processes.rank() == 0 {
            // SAFETY: the pointer is to a local.
            let status = side.follow(|_| unsafe { (functions.get_unique_id)(&mut id) })?;
            functions.check(status, "make an id for the job")?;
        }
        Ok(Prepared {
            functions,
            device,
            side,
            id,
        })
    }

    pub fn device(&self) -> Device {
        self.device
    }

    /// Calls `exchange` with the addresses of two row-major arrays, and keeps them until [`Engine::finish`].
    fn start(
        &self,
        action: &str,
        source: Array,
        target: Array,
        exchange: impl FnOnce(*const u8, *mut u8, Stream) -> Status,
    ) -> Result<Array> {
        assert!(source.device() == self.device && target.device() == self.device);
        if source.layout().is_empty() {
            return Ok(target);
        }
        let from = source.origin().pointer();
        let to = target.origin().pointer();
        self.in_flight.borrow_mut().extend([source, target.clone()]);
        let status = self.side.follow(|stream| exchange(from, to, stream))?;
        self.functions.check(status, action).map(|()| target)
    }
}

impl Engine for Nccl {
    fn broadcast(&self, array: &Array, root: usize) -> Result<Array> {
        let bytes = array.bytes();
        let source = array.row_major()?;
        // SAFETY: both arrays have that many bytes and are kept, and NCCL fills the new one, which is ours alone.
        unsafe {
            let target = Array::uninitialised(self.device, array.dtype(), array.layout().sizes())?;
            self.start("broadcast a tensor", source, target, |from, to, stream| {
                let broadcast = self.functions.broadcast;
                let root = root as c_int;
                broadcast(
                    from,
                    to,
                    bytes,
                    DataType::Uint8,
                    root,
                    self.communicator,
                    stream,
                )
            })
        }
    }

    fn all_reduce(&self, array: Array, reduction: Reduction) -> Result<Array> {
        let mut source = array.row_major()?;
        drop(array);
        let count = source.layout().len();
        let data_type = match WireType::of(&source) {
            WireType::F32 => DataType::Float32,
            WireType::F64 => DataType::Float64,
            WireType::I32 => DataType::Int32,
            WireType::I64 => DataType::Int64,
        };
        let operation = match reduction {
            Reduction::Sum => Operation::Sum,
            Reduction::Mean => Operation::Average,
            Reduction::Min => Operation::Min,
            Reduction::Max => Operation::Max,
        };
        // SAFETY: both arrays have `count` elements of that type and are kept. NCCL fills the target, which is ours
        // alone, and allows it to be the source.
        unsafe {
            let target = match source.is_writable() {
                true => source.clone(),
                false => {
                    Array::uninitialised(self.device, source.dtype(), source.layout().sizes())?
                }
            };
            self.start("reduce a tensor", source, target, |from, to, stream| {
                let all_reduce = self.functions.all_reduce;
                all_reduce(
                    from,
                    to,
                    count,
                    data_type,
                    operation,
                    self.communicator,
                    stream,
                )
            })
        }
    }

    fn all_gather(&self, array: &Array) -> Result<Array> {
        let bytes = array.bytes();
        let source = array.row_major()?;
        let sizes = [self.size, array.layout().len()];
        // SAFETY: both arrays are kept. The new one is ours alone, and NCCL fills it with `bytes` from each rank.
        unsafe {
            let target = Array::uninitialised(self.device, array.dtype(), &sizes)?;
            self.start("gather a tensor", source, target, |from, to, stream| {
                let all_gather = self.functions.all_gather;
                all_gather(from, to, bytes, DataType::Uint8, self.communicator, stream)
            })
        }
    }

    fn finish(&self) -> Result<()> {
        self.side.join()?;
        self.in_flight.borrow_mut().clear();
        Ok(())
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        // A GPU that has failed says so on its next use.
        _ = self.device.backend().wait();
        // SAFETY: this is the communicator's only owner, and its exchanges are over.
        let destroy = |_| unsafe { (self.functions.comm_destroy)(self.communicator) };
        _ = self.side.follow(destroy);
    }
}
