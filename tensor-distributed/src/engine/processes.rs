//! The calls into MPI. Its default handler ends the job on any error, so none comes back.

use super::{Engine, Reduction, WireType};
use indicial::{
    __private::hooks::{array_of, tensor_of},
    Dyn, Error, ErrorKind, Float, Result,
};
use indicial_runtime::Array;
use mpi::{
    Count, Threading,
    collective::SystemOperation,
    datatype::{DynBuffer, DynBufferMut},
    environment::Universe,
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Equivalence, Root},
};
use std::{cell::Cell, env, mem};

/// MPI counts in 32 bits, so long arrays go in pieces of this many bytes.
const PIECE_BYTES: usize = 32 << 20;

/// Where launchers put the number of processes that they started: Open MPI, MPICH and Slurm.
const LAUNCHED: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

pub struct Processes {
    all: SimpleCommunicator,
    rank: usize,
    size: usize,
    local_rank: usize,
    universe: Option<Universe>,
    /// Finalizing waits for every rank, so it takes their agreement.
    may_finalize: Cell<bool>,
}

impl Processes {
    pub fn start() -> Result<Self> {
        // The library's own threads never call MPI.
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Funneled).ok_or_else(|| {
                let message = "this process has started MPI before; call `World::init` only once";
                Error::new(ErrorKind::Unsupported, message)
            })?;
        let all = universe.world();
        if all.size() == 1 {
            refuse_lost_peers()?;
        }
        Ok(Self {
            rank: all.rank() as usize,
            size: all.size() as usize,
            local_rank: all.split_shared(all.rank()).rank() as usize,
            all,
            universe: Some(universe),
            may_finalize: Cell::new(false),
        })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Ends every rank.
    pub fn abort(&self, status: i32) -> ! {
        self.all.abort(status)
    }

    pub fn finalize_when_dropped(&self) {
        self.may_finalize.set(true);
    }

    /// The greatest over the ranks, at each position.
    pub fn greatest(&self, own: &[i64]) -> Vec<i64> {
        let mut greatest = vec![0; own.len()];
        self.all
            .all_reduce_into(own, &mut greatest[..], SystemOperation::max());
        greatest
    }

    /// The root's bytes, however many the others pass.
    pub fn broadcast_bytes(&self, mut bytes: Vec<u8>, root: usize) -> Vec<u8> {
        let root = self.all.process_at_rank(root as i32);
        let mut len = bytes.len();
        root.broadcast_into(&mut len);
        bytes.resize(len, 0);
        for piece in bytes.chunks_mut(PIECE_BYTES) {
            root.broadcast_into(piece);
        }
        bytes
    }

    /// # Safety
    /// `target` must have room for as many bytes as `source` has, and be the caller's alone.
    unsafe fn spread(&self, source: &[u8], target: *mut u8, root: usize) {
        let process = self.all.process_at_rank(root as i32);
        for (number, piece) in source.chunks(PIECE_BYTES).enumerate() {
            // SAFETY: the caller's promise, and each piece has the same place on both sides.
            let mut buffer = unsafe {
                let start = target.add(number * PIECE_BYTES);
                if root == self.rank {
                    start.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                }
                DynBufferMut::from_raw(start, piece.len() as Count, u8::equivalent_datatype())
            };
            process.broadcast_into(&mut buffer);
        }
    }
}

impl Engine for Processes {
    fn broadcast(&self, array: &Array, root: usize) -> Result<Array> {
        let source = array.row_major()?;
        // SAFETY: the new array has as many bytes as the source, and all of them get the root's valid elements.
        unsafe {
            let result =
                Array::uninitialised(array.device(), array.dtype(), array.layout().sizes())?;
            self.spread(bytes_of(&source), result.origin().pointer(), root);
            Ok(result)
        }
    }

    fn all_reduce(&self, array: Array, reduction: Reduction) -> Result<Array> {
        let source = array.row_major()?;
        let dtype = source.dtype();
        let wire_type = WireType::of(&source);
        let datatype = match wire_type {
            WireType::F32 => f32::equivalent_datatype(),
            WireType::F64 => f64::equivalent_datatype(),
            WireType::I32 => i32::equivalent_datatype(),
            WireType::I64 => i64::equivalent_datatype(),
        };
        let operation = match reduction {
            Reduction::Sum | Reduction::Mean => SystemOperation::sum(),
            Reduction::Min => SystemOperation::min(),
            Reduction::Max => SystemOperation::max(),
        };
        // SAFETY: the loop writes every element.
        let result =
            unsafe { Array::uninitialised(source.device(), dtype, source.layout().sizes())? };
        for (number, piece) in bytes_of(&source).chunks(PIECE_BYTES).enumerate() {
            let count = (piece.len() / dtype.size()) as Count;
            // SAFETY: a piece is whole, aligned elements of that datatype, and has the same place in the new array.
            let (sent, mut received) = unsafe {
                let target = result.origin().pointer().add(number * PIECE_BYTES);
                (
                    DynBuffer::from_raw(piece.as_ptr(), count, datatype),
                    DynBufferMut::from_raw(target, count, datatype),
                )
            };
            self.all.all_reduce_into(&sent, &mut received, operation);
        }
        match (reduction, wire_type) {
            (Reduction::Mean, WireType::F64) => divided::<f64>(result, self.size),
            (Reduction::Mean, _) => divided::<f32>(result, self.size),
            _ => Ok(result),
        }
    }

    fn all_gather(&self, array: &Array) -> Result<Array> {
        let source = array.row_major()?;
        let own = bytes_of(&source);
        let sizes = [self.size, source.layout().len()];
        // SAFETY: the new array has room for `own` once for each rank, and each such part gets that rank's elements.
        unsafe {
            let result = Array::uninitialised(source.device(), source.dtype(), &sizes)?;
            let target = result.origin().pointer();
            if (1..=PIECE_BYTES).contains(&result.bytes()) {
                let count = result.bytes() as Count;
                let mut received = DynBufferMut::from_raw(target, count, u8::equivalent_datatype());
                self.all.all_gather_into(own, &mut received);
            } else {
                for root in 0..self.size {
                    self.spread(own, target.add(root * own.len()), root);
                }
            }
            Ok(result)
        }
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        if !self.may_finalize.get() {
            mem::forget(self.universe.take());
        }
    }
}

fn bytes_of(array: &Array) -> &[u8] {
    array.as_bytes().expect("it is row-major and on the host")
}

/// Works in place, as the sum has no other owner.
fn divided<E: Float>(sum: Array, count: usize) -> Result<Array> {
    let sizes = sum.layout().sizes().to_vec();
    let mut flat = {
        let len = sum.layout().len();
        let flat = tensor_of(sum).reshape(&[len])?;
        flat.try_into_tensor::<(Dyn<'n'>,), E>()?
    };
    flat /= count;
    super::segment(&array_of(&flat.into())?, 0, &sizes)
}

/// A launcher that does not suit the MPI library starts processes that each believe they are alone.
fn refuse_lost_peers() -> Result<()> {
    let launched = LAUNCHED.into_iter().find_map(|variable| {
        let count: usize = env::var(variable).ok()?.parse().ok()?;
        Some((variable, count))
    });
    match launched {
        Some((variable, count)) if count > 1 => Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "{variable} says that {count} processes were started, but MPI sees only this one; use the `mpirun` \
                 of the MPI library that the program was built with, or `srun --mpi=pmix`; `mpirun -n 1` runs it alone"
            ),
        )),
        _ => Ok(()),
    }
}
