//! The kernel of an elementwise recurrence. Each thread takes its position through all steps.

use super::{Blueprint, Printer};
use crate::nest::ThreadNest;

#[derive(Hash)]
pub struct Recurrence<'a> {
    /// Its groups are the other axes and time.
    pub nest: &'a ThreadNest<'a>,
}

impl Recurrence<'_> {
    /// Small blocks spread few positions over many processors.
    pub const THREADS: usize = 64;
}

impl Blueprint for Recurrence<'_> {
    fn source(&self, words: usize) -> String {
        let mut out = Printer::new(self.nest);
        let rows = self.nest.groups[0].len;
        let steps = self.nest.groups[1].len;
        put!(out, "const u64 stride = gridDim.x * (u64)blockDim.x;");
        put!(
            out,
            "for (u64 row = blockIdx.x * (u64)blockDim.x + threadIdx.x; row < {rows}; row += stride) {{"
        );
        out.locate(0, "row");
        put!(out, "for (u64 step = 0; step < {steps}; step++) {{");
        out.locate(1, "step");
        out.declare_narrow(1);
        let body = &self.nest.bodies[0];
        out.point(body, 1, &mut vec![false; self.nest.cells.len()]);
        out.store_all(body, 1);
        out.close(2);
        out.finish("", Self::THREADS, words)
    }
}
