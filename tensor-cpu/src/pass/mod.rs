//! One pass over one block. `routine` computes the formula, `nest` binds it to tensors with the loops that `loops`
//! and `prefetch` choose, and `walk` runs that. It finds the elements by the patterns of `span`, with `address` and `line`, or
//! `straight` if that is easy, and a block that is `flat` needs no walk. A pass with few points is `listed` instead, and needs no loops.

mod address;
mod assemble;
mod flat;
mod interpret;
mod job;
mod line;
mod listed;
mod loops;
mod memory;
mod narrow;
mod nest;
mod points;
mod prefetch;
mod ramp;
mod routine;
mod span;
mod stage;
mod steps;
mod straight;
mod walk;

pub use job::{Improvised, Job, allocate_outputs, block_of};
pub use listed::Listed;
pub use memory::TaskMemory;
pub use nest::{Nest, bind_all};
pub use prefetch::prefetch_next_blocks;
pub use routine::Routine;
