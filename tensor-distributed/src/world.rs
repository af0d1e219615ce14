//! The life of a job, and the frame of each call that its ranks make together.

use crate::{
    agreement::{Agreement, Call},
    average::Schedules,
    engine::{Alone, Engine, Nccl, Processes, gpu_behind},
};
use indicial::{__private::hooks::runtime_device, Device, Error, ErrorKind, Result};
use indicial_runtime::Device as RuntimeDevice;
use std::{
    cell::{Cell, OnceCell},
    fmt,
    rc::Rc,
    thread,
};

/// That of a Rust program that panics.
const PANIC_STATUS: i32 = 101;
const DEFAULT_BUCKET_BYTES: usize = 25 << 20;

/// The processes that `mpirun` or `srun` started together. Each is a *rank*.
///
/// All ranks must call the methods that return a [`Result`], in the same order. Such a call first compares what the
/// ranks were given. If they differ, or one of them cannot go on, each gets the same error, and nothing has changed.
///
/// A rank that panics ends the job. So does one that fails in the middle of an exchange, as by running out of memory.
/// Dropping the world waits for the other ranks, and fails the call that they are making instead, if any.
///
/// It stays on the thread that made it.
pub struct World {
    pub(crate) agreement: Agreement,
    pub(crate) schedules: Schedules,
    pub(crate) bucket_bytes: Cell<usize>,
    /// Made by the first call with tensors on a GPU.
    nccl: OnceCell<Rc<Nccl>>,
    processes: Rc<Processes>,
    is_exchanging: Cell<bool>,
}

impl World {
    /// Joins the job. Without a launcher, the process is rank 0 of 1.
    ///
    /// # Errors
    /// If this process has started MPI before, or if the launcher started several processes that MPI cannot connect.
    pub fn init() -> Result<Self> {
        let processes = Rc::new(Processes::start()?);
        Ok(Self {
            agreement: Agreement::new(processes.clone()),
            schedules: Schedules::default(),
            bucket_bytes: Cell::new(DEFAULT_BUCKET_BYTES),
            nccl: OnceCell::new(),
            processes,
            is_exchanging: Cell::new(false),
        })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.processes.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.processes.size()
    }

    /// This process's number among those on its node, from 0.
    pub fn local_rank(&self) -> usize {
        self.processes.local_rank()
    }

    /// Waits until every rank has called it. It does not wait for a GPU.
    ///
    /// # Errors
    /// If a rank makes another call, or has ended.
    pub fn barrier(&self) -> Result<()> {
        self.together(Call::new("barrier"), || Ok(()))
    }

    /// Opens this rank's GPU: the one numbered [`local_rank`](Self::local_rank), modulo the GPUs that the process
    /// sees. So it also serves where the launcher shows each rank a single one.
    ///
    /// # Errors
    /// If [`Device::cuda`] fails on any rank.
    pub fn cuda(&self) -> Result<Device> {
        self.together(Call::new("cuda"), || Ok(()))?;
        let opened =
            indicial_cuda::count().and_then(|count| Device::cuda(self.local_rank() % count.max(1)));
        self.agreement.share("cuda", opened)
    }

    /// Runs `work` once all ranks have agreed on the call. In it they make the same exchanges, of the same sizes.
    pub(crate) fn together<T>(
        &self,
        mut call: Call,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let name = call.name();
        if self.is_exchanging.get() {
            let message = format!("`{name}` was called inside another call of the `World`");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if self.size() == 1 {
            return self.agreement.reach(call).and_then(|()| work());
        }
        let gpus = call.gpus().to_vec();
        call.require(self.admit(&gpus));
        self.agreement.reach(call)?;
        if let Some(&gpu) = gpus.first() {
            self.connect(name, gpu)?;
        }
        let _exchange = Exchange::begin(self);
        Ok(work().unwrap_or_else(|error| self.end_job(name, &error)))
    }

    /// The engine for arrays on a device that the current call has named.
    pub(crate) fn engine(&self, device: RuntimeDevice) -> &dyn Engine {
        if self.size() == 1 {
            &Alone
        } else if device == runtime_device(&Device::cpu()) {
            &*self.processes
        } else {
            &**self.nccl().expect("the call has connected its GPU")
        }
    }

    pub(crate) fn nccl(&self) -> Option<&Rc<Nccl>> {
        self.nccl.get()
    }

    pub(crate) fn processes(&self) -> &Processes {
        &self.processes
    }

    fn admit(&self, gpus: &[RuntimeDevice]) -> Result<()> {
        let connected = self.nccl().map(|nccl| nccl.device());
        let Some(own) = connected.or(gpus.first().copied()) else {
            return Ok(());
        };
        if let Some(other) = gpus.iter().find(|&&gpu| gpu != own) {
            let message = format!(
                "a rank exchanges the tensors of one GPU, but these are on {own} and on {other}"
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
        gpus.iter()
            .try_for_each(|&gpu| gpu_behind(gpu)?.allow_side_work())
    }

    fn connect(&self, name: &str, gpu: RuntimeDevice) -> Result<()> {
        if self.nccl().is_some() {
            return Ok(());
        }
        let prepared = Nccl::prepare(gpu, &self.processes);
        let prepared = self.agreement.share(name, prepared)?;
        // The others may be waiting inside NCCL, where no error can reach them.
        let nccl = prepared
            .connect(&self.processes)
            .unwrap_or_else(|error| self.end_job(name, &error));
        self.nccl.get_or_init(|| Rc::new(nccl));
        Ok(())
    }

    fn end_job(&self, name: &str, error: &Error) -> ! {
        let rank = self.rank();
        eprintln!("error: `{name}` failed on rank {rank}, which ends the job: {error}");
        self.processes.abort(1)
    }
}

/// Ends the job on a panic, even one that is caught: the ranks would be out of step afterwards.
struct Exchange<'a>(&'a World);

impl<'a> Exchange<'a> {
    fn begin(world: &'a World) -> Self {
        world.is_exchanging.set(true);
        Self(world)
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.processes.abort(PANIC_STATUS);
        }
        self.0.is_exchanging.set(false);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if thread::panicking() && self.size() > 1 {
            self.processes.abort(PANIC_STATUS);
        }
        // Otherwise the launcher ends the job, once a rank has printed its error and exited.
        if self.agreement.leave() {
            self.nccl.take();
            self.processes.finalize_when_dropped();
        }
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
