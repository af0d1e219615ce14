//! The kernel of a half-precision product on tensor cores, with windows as factors and any epilogue.
//!
//! A factor is copied 16 bytes at a time, along its depth or along its side. Its offsets are the sum of a part for the
//! side, which a thread works out once, and a part for the depth, so nothing is unfolded.

use super::{Blueprint, Needs, Printer};
use crate::nest::*;
use indicial_ir::DType;

const TILE: usize = 64 * 64 * 2;
/// The groups of both nests. The epilogue's has no depth.
const COLUMNS: usize = 0;
const ROWS: usize = 1;
const BATCH: usize = 2;
const PIECE: usize = 3;
const DEPTH: usize = 4;

#[derive(Clone, Copy, Hash)]
pub struct Factor {
    pub cell: usize,
    /// Whether its adjacent elements run along the depth.
    pub is_deep: bool,
    /// Of its side, in a block.
    pub tiles: usize,
}

#[derive(Hash)]
pub struct MatrixSource<'a> {
    pub nest: &'a ThreadNest<'a>,
    pub half: DType,
    /// Those of the columns and of the rows. Their offsets fit an `i32`, and they have no guards.
    pub factors: [Factor; 2],
    pub stages: usize,
    /// The depth of a piece, a multiple of 64.
    pub span: Word,
    pub epilogue: &'a ThreadNest<'a>,
    /// The epilogue's cell for the product.
    pub product: usize,
}

impl MatrixSource<'_> {
    pub const THREADS: usize = 128;

    fn stage_bytes(&self) -> usize {
        (self.factors[0].tiles + self.factors[1].tiles) * TILE
    }

    fn pitch(&self) -> usize {
        64 * self.factors[COLUMNS].tiles + 8
    }

    fn address(&self, side: usize) -> &LaidAddress {
        let cell = &self.nest.cells[self.factors[side].cell];
        cell.address.as_ref().expect("a factor is in memory")
    }

    /// The part of a factor's offset that a group's axes make.
    fn offset(&self, out: &Printer, side: usize, group: usize) -> String {
        out.linear_along(
            self.address(side).form,
            self.nest.groups[group].axes.clone(),
        )
    }

    /// A thread copies chunk `chunk` of every 16th row of each tile, from row `line` on.
    fn declare_offsets(&self, out: &mut Printer, side: usize) {
        let (factor, start) = (self.factors[side], ["left", "top"][side]);
        let (len, origin) = (self.nest.groups[side].len, self.address(side).origin);
        let (count, position) = match factor.is_deep {
            true => (
                4 * factor.tiles,
                format!("least({start} + line + 16 * n, (u32){len} - 1)"),
            ),
            false => (
                factor.tiles,
                format!("least({start} + 64 * n + 8 * chunk, (u32){len} - 8)"),
            ),
        };
        put!(
            out,
            "const u64 origin{side} = {origin} + 2 * ({});",
            self.offset(out, side, BATCH)
        );
        put!(out, "i32 side{side}[{count}];");
        put!(out, "UNROLL for (u32 n = 0; n < {count}; n++) {{");
        out.locate(side, &position);
        put!(out, "side{side}[n] = {};", self.offset(out, side, side));
        out.close(1);
    }

    fn tile(&self, side: usize, stage: &str, tile: &str) -> String {
        let before = side * self.factors[0].tiles;
        format!(
            "base + {stage} * {} + ({before} + {tile}) * TILE",
            self.stage_bytes()
        )
    }

    fn fetch(&self, out: &mut Printer, side: usize) {
        let factor = self.factors[side];
        put!(out, "UNROLL for (u32 r = 0; r < 4; r++) {{");
        put!(
            out,
            "const u32 deep = at + {};",
            if factor.is_deep {
                "8 * chunk"
            } else {
                "line + 16 * r"
            }
        );
        out.locate(DEPTH, "deep");
        put!(out, "const i32 along = {};", self.offset(out, side, DEPTH));
        let own = if factor.is_deep { "4 * n + r" } else { "n" };
        put!(out, "UNROLL for (u32 n = 0; n < {}; n++) {{", factor.tiles);
        put!(
            out,
            "const u64 from = origin{side} + 2 * (i64)(i32)((u32)side{side}[{own}] + along);"
        );
        put!(
            out,
            "copy_chunk(chunk_at({}, line, chunk) + r * 16 * 128, from, deep < end);",
            self.tile(side, "stage", "n")
        );
        out.close(2);
    }

    fn multiply(&self, out: &mut Printer) {
        let ([columns, rows], stages) = (self.factors, self.stages);
        let each = format!(
            "UNROLL for (int m = 0; m < {}; m++) UNROLL for (int n = 0; n < {}; n++)",
            rows.tiles, columns.tiles
        );
        put!(out, "Sums sums[{}][{}] = {{}};", rows.tiles, columns.tiles);
        put!(out, "UNROLL for (u32 n = 0; n + 1 < {stages}; n++) {{");
        put!(out, "if (first + 64 * n < end) start(first + 64 * n, n);");
        put!(out, "end_batch();");
        out.close(1);
        put!(
            out,
            "for (u32 at = first, stage = 0, spare = {stages} - 1; at < end; at += 64, spare = stage, stage = stage + 1 == {stages} ? 0 : stage + 1) {{"
        );
        put!(out, "await_batches<{stages} - 2>();");
        put!(out, "Halves own[{}];", rows.tiles);
        put!(
            out,
            "UNROLL for (int m = 0; m < {}; m++) own[m] = load<{}>({});",
            rows.tiles,
            !rows.is_deep,
            self.tile(ROWS, "stage", "m")
        );
        put!(
            out,
            "if (at + 64 * ({stages} - 1) < end) start(at + 64 * ({stages} - 1), spare);"
        );
        put!(out, "end_batch();");
        put!(out, "{each} settle(sums[m][n]);");
        put!(out, "begin();");
        put!(
            out,
            "{each} multiply<{}>(sums[m][n], own[m], {});",
            columns.is_deep,
            self.tile(COLUMNS, "stage", "n")
        );
        put!(out, "finish();");
        put!(out, "{each} settle(sums[m][n]);");
        out.close(1);
        put!(out, "await_batches<0>();");
        put!(
            out,
            "{each} lay_down(sums[m][n], (f32*)shared + m * 64 * {0} + n * 64, {0});",
            self.pitch()
        );
        put!(out, "__syncthreads();");
    }
}

impl Blueprint for MatrixSource<'_> {
    fn source(&self, words: usize) -> String {
        let mut out = Printer::new(self.nest);
        let [width, height] = self.factors.map(|it| 64 * it.tiles);
        let [columns, rows, depth] = [COLUMNS, ROWS, DEPTH].map(|it| self.nest.groups[it].len);
        put!(out, "char* const shared = shared_memory();");
        put!(
            out,
            "const u32 base = shared_address(shared), line = threadIdx.x >> 3, chunk = threadIdx.x & 7;"
        );
        put!(
            out,
            "const u32 wide = ({columns} + {width} - 1) / {width}, high = ({rows} + {height} - 1) / {height};"
        );
        // Blocks that run together take a few rows of tiles, so both factors stay in the cache.
        put!(
            out,
            "const u32 item = blockIdx.x / (wide * high), within = blockIdx.x % (wide * high);"
        );
        put!(
            out,
            "const u32 above = within / (8 * wide) * 8, band = least(high - above, 8u), own = within - above * wide;"
        );
        put!(
            out,
            "const u32 left = own / band * {width}, top = (above + own % band) * {height};"
        );
        put!(
            out,
            "const u32 first = blockIdx.y * {0}, end = least(first + {0}, {depth});",
            self.span
        );
        put!(out, "{{");
        out.locate(BATCH, "item");
        (0..2).for_each(|side| self.declare_offsets(&mut out, side));
        put!(out, "const auto start = [&](u32 at, u32 stage) {{");
        (0..2).for_each(|side| self.fetch(&mut out, side));
        put!(out, "}};");
        self.multiply(&mut out);
        out.close(1);

        out.nest = self.epilogue;
        let lanes = self.epilogue.vector.map_or(1, |it| it.1);
        let (count, pack) = (width / lanes, format!("Pack<f32, {lanes}>"));
        out.locate(BATCH, "item");
        out.locate(PIECE, "blockIdx.y");
        put!(out, "const u32 column = threadIdx.x % {count};");
        put!(out, "if (left + column * {lanes} >= {columns}) return;");
        out.locate(COLUMNS, &format!("left / {lanes} + column"));
        put!(
            out,
            "_Pragma(\"unroll 4\") for (u32 row = threadIdx.x / {count}; row < least<u32>({rows} - top, {height}); row += {}) {{",
            Self::THREADS / count
        );
        out.locate(ROWS, "top + row");
        put!(
            out,
            "const {pack} sums = *(const {pack}*)((const f32*)shared + row * {} + column * {lanes});",
            self.pitch()
        );
        out.epilogue(&[(self.product, "sums.v[l]".into())]);
        out.close(1);
        let blocks = if width * height > 64 * 128 { 2 } else { 3 };
        out.finish_within(
            &super::tiles(self.half),
            &format!("{}, {blocks}", Self::THREADS),
            words,
        )
    }

    fn needs(&self) -> Needs {
        let result = 64 * self.factors[ROWS].tiles * self.pitch() * 4;
        Needs::tiled(result.max(self.stages * self.stage_bytes()), true)
    }
}
