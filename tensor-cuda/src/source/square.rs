//! The kernel of a map that reads along one axis and writes along another.
//!
//! The crosswise inputs pass through a square in shared memory, so that all accesses are coalesced.

use super::{Blueprint, Printer, scalar::stored};
use crate::nest::ThreadNest;

#[derive(Hash)]
pub struct Square<'a> {
    /// It has one pass. Its groups are the axis of writing, the axis of reading, and the rest.
    pub nest: &'a ThreadNest<'a>,
    pub crosswise: &'a [usize],
    /// 32 or 64.
    pub side: usize,
}

impl Square<'_> {
    pub const THREADS: usize = 256;

    /// Opens two blocks, which run for each of this thread's points. Neighbouring threads differ in `near`.
    fn each_point(&self, out: &mut Printer, across: &str, down: &str) {
        let (groups, step) = (&self.nest.groups, Self::THREADS / self.side);
        put!(
            out,
            "UNROLL for (int r = 0; r < {}; r++) {{",
            self.side / step
        );
        put!(
            out,
            "const u32 near = threadIdx.x % {0}, far = threadIdx.x / {0} + r * {step};",
            self.side
        );
        put!(
            out,
            "if (left + {across} < {} && top + {down} < {}) {{",
            groups[0].len,
            groups[1].len
        );
        out.locate(0, &format!("left + {across}"));
        out.locate(1, &format!("top + {down}"));
    }
}

impl Blueprint for Square<'_> {
    fn source(&self, words: usize) -> String {
        let (mut out, side, body) = (Printer::new(self.nest), self.side, &self.nest.bodies[0]);
        let [width, height, count] = [0, 1, 2].map(|group| self.nest.groups[group].len);
        for &cell in self.crosswise {
            // The extra column puts the elements of a column in different banks.
            put!(
                out,
                "__shared__ Pack<{}, 1> s{cell}[{side}][{side} + 1];",
                stored(self.nest.cells[cell].dtype)
            );
        }
        put!(
            out,
            "const u64 across = ({width} + {side} - 1) / {side}, down = ({height} + {side} - 1) / {side};"
        );
        put!(
            out,
            "for (u64 square = blockIdx.x; square < across * down * {count}; square += gridDim.x) {{"
        );
        put!(
            out,
            "const u64 left = square % across * {side}, top = square / across % down * {side};"
        );
        out.locate(2, "square / across / down");
        self.each_point(&mut out, "far", "near");
        self.crosswise
            .iter()
            .for_each(|&cell| out.load(cell, 1, &format!("s{cell}[far][near]")));
        out.close(2);
        put!(out, "__syncthreads();");

        self.each_point(&mut out, "near", "far");
        out.declare_narrow(1);
        let mut held = vec![false; self.nest.cells.len()];
        for &cell in self.crosswise {
            put!(out, "c{cell} = s{cell}[near][far];");
            held[cell] = true;
        }
        out.point(body, 1, &mut held);
        out.store_all(body, 1);
        out.close(2);
        put!(out, "__syncthreads();");
        out.close(1);
        out.finish("", Self::THREADS, words)
    }
}
