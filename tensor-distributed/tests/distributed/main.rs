//! Each test starts itself again under Open MPI's `mpirun`, on this machine alone.

mod checkpoints;
mod failures;
mod gpu;
mod job;
mod network;
mod tensors;
mod training;
#[path = "../../examples/scaling/transformer.rs"]
mod transformer;
