//! The kernel of maps, scatters, reductions, scans and fused rows.
//!
//! A team of threads takes each position of the outer axes, a row, and shares out the inner axes. Every
//! member computes the narrow passes, so their values need not be handed round.

use super::{Blueprint, Printer, scalar};
use crate::nest::*;
use indicial_ir::{DType, plan::Combine};

#[derive(Hash)]
pub struct SweepSource<'a> {
    /// Its groups are the outer axes, the inner ones, and the piece.
    pub nest: &'a ThreadNest<'a>,
    /// The logarithms of a team's pitch and size, and the inner vectors of one piece. A map has no teams.
    pub team: Option<[Word; 3]>,
    /// The vectors that a thread has in flight.
    pub repeats: usize,
    /// Whether those cover the row, which then stays in registers from pass to pass.
    pub is_resident: bool,
}

impl SweepSource<'_> {
    pub const MOST_THREADS: usize = 512;

    /// The lanes of narrow cells and of wide ones.
    fn lanes(&self) -> (usize, usize) {
        let Some((axis, lanes)) = self.nest.vector else {
            return (1, 1);
        };
        (
            if self.nest.groups[0].axes.contains(&axis) {
                lanes
            } else {
                1
            },
            lanes,
        )
    }

    fn element(&self, cell: usize) -> String {
        match self.nest.cells[cell].is_wide {
            true => format!("c{cell}[r].v[l]"),
            false if self.lanes().0 > 1 => format!("c{cell}.v[l]"),
            false => format!("c{cell}.v[0]"),
        }
    }

    /// Opens two blocks, which run for each of this thread's vectors in the chunk.
    fn each_vector(&self, out: &mut Printer) {
        put!(out, "UNROLL for (int r = 0; r < {}; r++) {{", self.repeats);
        put!(out, "const u64 at = chunk + r * team.size + team.member;");
        put!(out, "if (is_live && at < end) {{");
        out.locate(1, "at");
    }

    fn wide_pass(&self, out: &mut Printer, body: &LaidPass, held: &mut [bool]) {
        let (cells, (narrow, lanes)) = (&self.nest.cells, self.lanes());
        out.hold(
            body.loads().filter(|&cell| !cells[cell].is_wide),
            narrow,
            held,
        );
        put!(out, "{{");
        self.start_totals(out, body);
        match self.is_resident {
            true => put!(out, "if (const u64 chunk = first; chunk < end) {{"),
            false => {
                put!(
                    out,
                    "for (u64 chunk = first; chunk < end; chunk += team.size * {}) {{",
                    self.repeats
                )
            }
        }
        // All loads come first, so that they are in flight together.
        self.each_vector(out);
        for cell in body.loads().filter(|&cell| cells[cell].is_wide) {
            if !std::mem::replace(&mut held[cell], self.is_resident) {
                out.load(cell, lanes, &format!("c{cell}[r]"));
            }
        }
        out.close(2);

        self.each_vector(out);
        put!(out, "UNROLL for (int l = 0; l < {lanes}; l++) {{");
        let values = out.evaluate(body, &|cell| self.element(cell));
        for (number, (outlet, value)) in body.outlets.iter().zip(values).enumerate() {
            if let Combine::Fold(fold) = outlet.combine {
                let total = out.call(
                    fold.op(),
                    cells[outlet.cell].dtype,
                    &[format!("t{number}[l]"), value],
                );
                put!(out, "t{number}[l] = {total};");
            } else {
                out.assign(outlet.cell, &self.element(outlet.cell), &value);
                held[outlet.cell] = self.is_resident;
            }
        }
        out.close(3);

        for (number, outlet) in body.outlets.iter().enumerate() {
            let Combine::Scan(fold) = outlet.combine else {
                continue;
            };
            let wide = running_type(cells[outlet.cell].dtype);
            let identity = scalar::constant(fold.identity(wide), wide);
            let name = scalar::computed(wide);
            let step = out.call(fold.op(), wide, &["x".into(), "y".into()]);
            put!(
                out,
                "const auto fold{number} = []({name} x, {name} y) {{ return {step}; }};"
            );
            put!(out, "UNROLL for (int r = 0; r < {}; r++) {{", self.repeats);
            put!(out, "auto& elements = c{}[r].v;", outlet.cell);
            put!(out, "{name} own[{lanes}] = {{({name})elements[0]}};");
            put!(
                out,
                "UNROLL for (int l = 1; l < {lanes}; l++) own[l] = fold{number}(own[l - 1], elements[l]);"
            );
            put!(
                out,
                "const bool counts = is_live && chunk + r * team.size + team.member < end;"
            );
            put!(
                out,
                "const {name} before = team.scan<{name}>(counts ? own[{lanes} - 1] : {identity}, t{number}, {identity}, fold{number});"
            );
            put!(
                out,
                "UNROLL for (int l = 0; l < {lanes}; l++) elements[l] = fold{number}(before, own[l]);"
            );
            out.close(1);
        }
        if body.outlets.iter().any(|outlet| cells[outlet.cell].is_wide) {
            self.each_vector(out);
            for outlet in body
                .outlets
                .iter()
                .filter(|outlet| cells[outlet.cell].is_wide)
            {
                out.store(outlet, lanes, &format!("c{}[r]", outlet.cell));
            }
            out.close(2);
        }
        out.close(1);
        self.finish_totals(out, body, held);
        out.close(1);
    }

    fn start_totals(&self, out: &mut Printer, body: &LaidPass) {
        let lanes = self.lanes().1;
        for (number, outlet) in body.outlets.iter().enumerate() {
            let dtype = self.nest.cells[outlet.cell].dtype;
            match outlet.combine {
                Combine::Fold(fold) => {
                    let start = scalar::constant(fold.identity(dtype), dtype);
                    put!(out, "{} t{number}[{lanes}];", scalar::computed(dtype));
                    put!(
                        out,
                        "UNROLL for (int l = 0; l < {lanes}; l++) t{number}[l] = {start};"
                    );
                }
                Combine::Scan(fold) => {
                    let wide = running_type(dtype);
                    let identity = scalar::constant(fold.identity(wide), wide);
                    put!(out, "{} t{number} = {identity};", scalar::computed(wide));
                    if let Some(carry) = &outlet.carry {
                        put!(
                            out,
                            "if (first > 0) t{number} = {}.read();",
                            out.place(carry)
                        );
                    }
                }
                Combine::Store | Combine::Add => {}
            }
        }
    }

    fn finish_totals(&self, out: &mut Printer, body: &LaidPass, held: &mut [bool]) {
        let (narrow, lanes) = self.lanes();
        for (number, outlet) in body.outlets.iter().enumerate() {
            let Combine::Fold(fold) = outlet.combine else {
                continue;
            };
            let (cell, dtype) = (outlet.cell, self.nest.cells[outlet.cell].dtype);
            let (step, name) = (
                out.call(fold.op(), dtype, &["x".into(), "y".into()]),
                scalar::computed(dtype),
            );
            put!(
                out,
                "const auto fold{number} = []({name} x, {name} y) {{ return {step}; }};"
            );
            if narrow < lanes {
                let total = format!("t{number}[0]");
                put!(
                    out,
                    "UNROLL for (int l = 1; l < {lanes}; l++) {total} = fold{number}({total}, t{number}[l]);"
                );
            }
            put!(out, "UNROLL for (int l = 0; l < {narrow}; l++) {{");
            out.assign(
                cell,
                &format!("c{cell}.v[l]"),
                &format!("team.fold(t{number}[l], fold{number})"),
            );
            put!(out, "}}");
            put!(out, "if (is_live && team.member == 0) {{");
            out.store(outlet, narrow, &format!("c{cell}"));
            out.close(1);
            held[cell] = true;
        }
    }

    fn map(&self, out: &mut Printer) {
        let rows = self.nest.groups[0].len;
        put!(out, "const u64 stride = gridDim.x * (u64)blockDim.x;");
        put!(
            out,
            "for (u64 row = blockIdx.x * (u64)blockDim.x + threadIdx.x; row < {rows}; row += stride) {{"
        );
        out.locate(0, "row");
        out.epilogue(&[]);
        out.close(1);
    }
}

/// A scan keeps its total in the widest type of its kind.
fn running_type(dtype: DType) -> DType {
    if dtype == DType::Bool {
        DType::I64
    } else {
        dtype.widest()
    }
}

impl Blueprint for SweepSource<'_> {
    fn source(&self, words: usize) -> String {
        let mut out = Printer::new(self.nest);
        let Some([pitch, size, span]) = self.team else {
            self.map(&mut out);
            return out.finish("", Self::MOST_THREADS, words);
        };
        let (rows, len, (narrow, lanes)) = (
            self.nest.groups[0].len,
            self.nest.groups[1].len,
            self.lanes(),
        );
        put!(out, "const Team team({pitch}, {size});");
        put!(
            out,
            "const u64 first = blockIdx.y * {span}, end = least(first + {span}, {len});"
        );
        out.locate(2, "blockIdx.y");
        put!(
            out,
            "for (u64 base = blockIdx.x * (u64)team.count; base < {rows}; base += gridDim.x * (u64)team.count) {{"
        );
        // A team past the last row must still meet the barriers.
        put!(out, "const bool is_live = base + team.number < {rows};");
        out.locate(0, "is_live ? base + team.number : base");
        out.declare_narrow(narrow);
        for cell in (0..self.nest.cells.len()).filter(|&cell| self.nest.cells[cell].is_wide) {
            put!(
                out,
                "{} c{cell}[{}] = {{}};",
                out.pack(cell, lanes),
                self.repeats
            );
        }
        let mut held = vec![false; self.nest.cells.len()];
        for body in &self.nest.bodies {
            if body.is_wide {
                self.wide_pass(&mut out, body, &mut held);
                continue;
            }
            let overwrites =
                |outlet: &Outlet| held[outlet.cell] || body.loads().any(|cell| cell == outlet.cell);
            let must_wait = body.outlets.iter().any(overwrites);
            out.point(body, narrow, &mut held);
            if must_wait {
                // Every member reads the old value before the first one replaces it.
                put!(out, "__syncthreads();");
            }
            put!(out, "if (is_live && team.member == 0) {{");
            out.store_all(body, narrow);
            out.close(1);
        }
        out.close(1);
        out.finish(include_str!("team.cu"), Self::MOST_THREADS, words)
    }
}
