//! The kernel of products and other reductions over pairs.
//!
//! A block takes a square of the result. It stages slices of the inputs in shared memory, reading the next
//! while it works on the last, and each thread keeps a smaller square of totals in registers.

use super::{Blueprint, Printer, scalar};
use crate::nest::*;
use indicial_ir::plan::Combine;

/// How one input is staged.
#[derive(Hash)]
pub struct Panel {
    pub cell: usize,
    /// Whether it varies along the columns of the result, and not along its rows.
    pub is_column: bool,
    /// Whether neighbouring threads read along the depth.
    pub is_deep: bool,
}

#[derive(Hash)]
pub struct TileSource<'a> {
    /// The reduction, then its epilogue. The groups are columns, rows, batch, depth and piece.
    pub nest: &'a ThreadNest<'a>,
    pub panels: &'a [Panel],
    /// The side of a block's square: 64 or 128.
    pub side: usize,
    /// The depth of a slice: 8 or 16.
    pub slice: usize,
    /// The depth of a piece.
    pub span: Word,
}

impl TileSource<'_> {
    pub const THREADS: usize = 256;

    /// The side of a thread's square. Its rows and columns come in fours, 64 apart.
    fn own(&self) -> usize {
        self.side / 16
    }

    /// The elements of each panel that one thread fetches.
    fn share(&self) -> usize {
        self.side * self.slice / Self::THREADS
    }

    /// Opens a block that runs for each element that this thread fetches, which is `[deep][along]` of a panel.
    fn each_fetched(&self, out: &mut Printer, panel: &Panel) {
        put!(out, "UNROLL for (int r = 0; r < {}; r++) {{", self.share());
        let (near, far, len) = if panel.is_deep {
            ("deep", "along", self.slice)
        } else {
            ("along", "deep", self.side)
        };
        put!(
            out,
            "const u32 {near} = threadIdx.x % {len}, {far} = threadIdx.x / {len} + r * {};",
            Self::THREADS / len
        );
    }

    fn fetch(&self, out: &mut Printer, panel: &Panel) {
        let (group, start) = if panel.is_column {
            (0, "left")
        } else {
            (1, "top")
        };
        self.each_fetched(out, panel);
        put!(out, "f{}[r] = {{}};", panel.cell);
        put!(
            out,
            "if ({start} + along < {} && next + deep < end) {{",
            self.nest.groups[group].len
        );
        out.locate(group, &format!("{start} + along"));
        out.locate(3, "next + deep");
        out.load(panel.cell, 1, &format!("f{}[r]", panel.cell));
        out.close(2);
    }

    /// Folds the staged slice into the totals.
    fn accumulate(&self, out: &mut Printer) {
        let (body, own) = (&self.nest.bodies[0], self.own());
        put!(
            out,
            "_Pragma(\"unroll 2\") for (u32 deep = 0; deep < staged; deep++) {{"
        );
        for Panel {
            cell, is_column, ..
        } in self.panels
        {
            let (pack, offset) = (self.four(*cell), if *is_column { "column" } else { "row" });
            put!(out, "{pack} p{cell}[{}];", own / 4);
            put!(
                out,
                "UNROLL for (int r = 0; r < {}; r++) p{cell}[r] = s{cell}[deep][{offset} + 16 * r];",
                own / 4
            );
        }
        put!(
            out,
            "UNROLL for (int i = 0; i < {own}; i++) UNROLL for (int j = 0; j < {own}; j++) {{"
        );
        let element = |cell| {
            let at = if self
                .panels
                .iter()
                .any(|panel| panel.cell == cell && panel.is_column)
            {
                'j'
            } else {
                'i'
            };
            format!("p{cell}[{at} / 4].v[{at} % 4]")
        };
        out.evaluate(body, &element);
        out.fold_into(body, "totals[i][j]");
        out.close(2);
    }

    fn four(&self, cell: usize) -> String {
        format!("Pack<{}, 4>", scalar::computed(self.nest.cells[cell].dtype))
    }

    fn epilogue(&self, out: &mut Printer, name: &str) {
        let (own, groups, target) = (
            self.own(),
            &self.nest.groups,
            self.nest.bodies[0].outlets[0].cell,
        );
        // A copy that is indexed at run time leaves the totals in registers, and the epilogue printed once.
        put!(out, "{name} results[{own} * {own}];");
        put!(
            out,
            "UNROLL for (int n = 0; n < {own} * {own}; n++) results[n] = totals[n / {own}][n % {own}];"
        );
        put!(
            out,
            "_Pragma(\"unroll 1\") for (int n = 0; n < {own} * {own}; n++) {{"
        );
        put!(out, "const u32 i = n / {own}, j = n % {own};");
        put!(
            out,
            "const u64 down = top + row * 4 + i / 4 * 64 + i % 4, across = left + column * 4 + j / 4 * 64 + j % 4;"
        );
        put!(
            out,
            "if (across >= {} || down >= {}) continue;",
            groups[0].len,
            groups[1].len
        );
        out.locate(0, "across");
        out.locate(1, "down");
        out.declare_narrow(1);
        let mut held = vec![false; self.nest.cells.len()];
        out.assign(target, &format!("c{target}.v[0]"), "results[n]");
        held[target] = true;
        out.store_all(&self.nest.bodies[0], 1);
        for body in &self.nest.bodies[1..] {
            out.point(body, 1, &mut held);
            out.store_all(body, 1);
        }
        out.close(1);
    }
}

impl Blueprint for TileSource<'_> {
    fn source(&self, words: usize) -> String {
        let (
            mut out,
            Self {
                side, slice, span, ..
            },
            own,
        ) = (Printer::new(self.nest), self, self.own());
        let [width, height, count, depth] = [0, 1, 2, 3].map(|group| self.nest.groups[group].len);
        let outlet = &self.nest.bodies[0].outlets[0];
        let Combine::Fold(fold) = outlet.combine else {
            unreachable!("a tile is a reduction")
        };
        let dtype = self.nest.cells[outlet.cell].dtype;
        let (name, start) = (
            scalar::computed(dtype),
            scalar::constant(fold.identity(dtype), dtype),
        );

        for Panel { cell, .. } in self.panels {
            // The extra pack spreads the elements of one depth over the banks.
            put!(
                out,
                "__shared__ {} s{cell}[{slice}][{side} / 4 + 1];",
                self.four(*cell)
            );
        }
        put!(
            out,
            "const u32 column = threadIdx.x % 16, row = threadIdx.x / 16;"
        );
        put!(
            out,
            "const u64 first = blockIdx.y * {span}, end = least(first + {span}, {depth});"
        );
        out.locate(4, "blockIdx.y");
        put!(
            out,
            "const u64 wide = ({width} + {side} - 1) / {side}, high = ({height} + {side} - 1) / {side};"
        );
        put!(
            out,
            "for (u64 square = blockIdx.x; square < wide * high * {count}; square += gridDim.x) {{"
        );
        put!(
            out,
            "const u64 left = square % wide * {side}, top = square / wide % high * {side};"
        );
        out.locate(2, "square / wide / high");
        put!(out, "{name} totals[{own}][{own}];");
        put!(
            out,
            "UNROLL for (int n = 0; n < {own} * {own}; n++) totals[n / {own}][n % {own}] = {start};"
        );

        put!(out, "u32 staged = 0;");
        put!(out, "for (u64 next = first;; next += {slice}) {{");
        for panel in self.panels {
            put!(
                out,
                "{} f{}[{}];",
                out.pack(panel.cell, 1),
                panel.cell,
                self.share()
            );
            self.fetch(&mut out, panel);
        }
        self.accumulate(&mut out);
        put!(out, "if (next >= end) break;");
        put!(out, "__syncthreads();");
        for panel in self.panels {
            self.each_fetched(&mut out, panel);
            put!(
                out,
                "s{0}[deep][along / 4].v[along % 4] = widen(f{0}[r].v[0]);",
                panel.cell
            );
            out.close(1);
        }
        put!(out, "staged = least<u64>(end - next, {slice});");
        put!(out, "__syncthreads();");
        out.close(1);
        self.epilogue(&mut out, name);
        out.close(1);
        out.finish("", Self::THREADS, words)
    }
}
