//! The products of a walk on tensor cores. What passes by is copied to a ring of stages while earlier ones are used.

use super::*;

const TILE: usize = 64 * 64 * 2;
/// The bytes of 64 values that the map reads for the columns.
const NOTE: usize = 64 * 4;

/// 64 rows of an operand, as tiles side by side.
#[derive(Clone, Copy, Hash, PartialEq)]
pub struct Panel {
    pub cell: usize,
    /// The group of its feature.
    pub group: usize,
    pub tiles: usize,
    /// Whether it passes by, and does not belong to the block's rows.
    pub is_passing: bool,
    /// Whether it has only the block's part of the feature.
    pub is_part: bool,
}

#[derive(Hash)]
pub struct Tuning {
    pub half: DType,
    pub panels: Vec<Panel>,
    /// The panels of each score, the block's own first, and the panel of each product.
    pub scores: Vec<[usize; 2]>,
    pub products: Vec<usize>,
    /// To a block.
    pub groups: usize,
    /// To a multiprocessor, with `wgmma` and with `mma.sync`, which needs more registers.
    pub blocks: [usize; 2],
    pub stages: usize,
}

impl Tuning {
    /// The bytes of those of the first panels that pass by, or that do not.
    fn bytes(&self, panels: usize, is_passing: bool) -> usize {
        let panels = self.panels[..panels]
            .iter()
            .filter(|it| it.is_passing == is_passing);
        panels.map(|it| it.tiles * TILE).sum()
    }

    fn all_bytes(&self, is_passing: bool) -> usize {
        self.bytes(self.panels.len(), is_passing)
    }

    /// Where a panel starts, for a group or for a stage.
    fn address(&self, panel: usize, which: &str) -> String {
        let is_passing = self.panels[panel].is_passing;
        let start = if is_passing {
            self.groups * self.all_bytes(false)
        } else {
            0
        };
        let (start, each) = (
            start + self.bytes(panel, is_passing),
            self.all_bytes(is_passing),
        );
        format!("base + {start} + {which} * {each}")
    }

    fn ring_end(&self) -> usize {
        self.groups * self.all_bytes(false) + self.stages * self.all_bytes(true)
    }
}

impl WalkSource<'_> {
    pub(super) fn tensor_bytes(&self, tuning: &Tuning) -> usize {
        tuning.ring_end() + tuning.stages * self.notes().count() * NOTE
    }

    /// The cells that the map reads for each column, and that come with the stages.
    pub(super) fn notes(&self) -> impl Iterator<Item = usize> {
        let inputs = self
            .map()
            .inputs
            .iter()
            .zip(&self.varies[self.scores.len()]);
        inputs.filter_map(|(input, &varies)| match *input {
            LaidInput::Cell(cell) if self.tuning.is_some() && varies == Varies::ByColumn => {
                let Register { dtype, address, .. } = &self.nest.cells[cell];
                (address.is_some() && matches!(dtype, DType::F32 | DType::I32)).then_some(cell)
            }
            _ => None,
        })
    }

    /// Starts to copy 64 rows from `first` on. Those past the end, and chunks past the last feature, are zeros.
    fn fetch(&self, out: &mut Printer, panel: &Panel, to: &str, first: &str) {
        let address = self.nest.cells[panel.cell]
            .address
            .as_ref()
            .expect("it is in memory");
        let len = if panel.is_passing { "len" } else { "rows" };
        let part = if panel.is_part { panel.tiles * 64 } else { 0 };
        put!(out, "{{");
        put!(
            out,
            "const u32 line = {first} + (thread >> 3), feature = part * {part} + (thread & 7) * 8;"
        );
        self.place_on(out, panel.group, "feature");
        // Without guards, the other rows are a constant step away.
        let is_even = panel.is_passing && address.guards.is_empty();
        if is_even {
            self.place_on(out, ALONG, "line");
            put!(out, "const auto first = {};", out.place(address));
        }
        put!(
            out,
            "UNROLL for (u32 r = 0; r < 64; r += {}) {{",
            self.threads() / 8
        );
        if is_even {
            self.place_on(out, ALONG, "r");
            let step = out.linear_along(address.form, self.nest.groups[ALONG].axes.clone());
            put!(out, "const Place<u16> place(first.address, {step});");
        } else {
            match panel.is_passing {
                true => self.place_on(out, ALONG, "least(line + r, len - 1)"),
                false => out.locate(ROWS, "least(line + r, rows - 1)"),
            }
            put!(out, "const auto place = {};", out.place(address));
        }
        put!(out, "UNROLL for (u32 w = 0; w < {}; w++) {{", panel.tiles);
        put!(
            out,
            "const bool is_present = place.is_inside && line + r < {len} && feature + w * 64 < {};",
            self.len(panel.group)
        );
        put!(
            out,
            "copy_chunk(chunk_at({to}, thread >> 3, thread & 7) + w * TILE + r * 128, place.address + w * 128, is_present);"
        );
        out.close(3);
    }

    fn note_offset(&self, tuning: &Tuning, note: usize) -> String {
        format!(
            "{} + stage * {NOTE}",
            tuning.ring_end() + note * tuning.stages * NOTE
        )
    }

    fn declare_start(&self, out: &mut Printer, tuning: &Tuning) {
        put!(out, "const auto start = [&](u32 at, u32 stage) {{");
        put!(out, "const u32 thread = thread_anew();");
        for (number, panel) in tuning
            .panels
            .iter()
            .enumerate()
            .filter(|it| it.1.is_passing)
        {
            self.fetch(out, panel, &tuning.address(number, "stage"), "at");
        }
        for (note, cell) in self.notes().enumerate() {
            put!(
                out,
                "if (thread / 64 == {}) {{",
                note % (self.threads() / 64)
            );
            self.place_on(out, ALONG, "least(at + thread % 64, len - 1)");
            let address = self.nest.cells[cell]
                .address
                .as_ref()
                .expect("it is in memory");
            put!(out, "const auto place = {};", out.place(address));
            put!(
                out,
                "copy_word(base + {} + thread % 64 * 4, place.address, place.is_inside);",
                self.note_offset(tuning, note)
            );
            out.close(1);
        }
        put!(out, "}};");
    }

    pub(super) fn on_tensor_cores(&self, out: &mut Printer, tuning: &Tuning) {
        let Tuning { groups, stages, .. } = *tuning;
        put!(
            out,
            "const u32 base = shared_address(shared), which = (mine - top) / 64, thread = threadIdx.x;"
        );
        for (number, panel) in tuning
            .panels
            .iter()
            .enumerate()
            .filter(|it| !it.1.is_passing)
        {
            put!(out, "UNROLL for (u32 g = 0; g < {groups}; g++) {{");
            self.fetch(out, panel, &tuning.address(number, "g"), "top + 64 * g");
            out.close(1);
        }
        self.declare_start(out, tuning);
        for (total, feature) in self.products() {
            put!(out, "Sums t{total}[{}] = {{}};", feature.width / 64);
        }
        put!(out, "UNROLL for (u32 n = 0; n + 1 < {stages}; n++) {{");
        put!(out, "if (first + 64 * n < end) start(first + 64 * n, n);");
        put!(out, "end_batch();");
        out.close(1);
        put!(
            out,
            "for (u32 at = first, stage = 0, spare = {stages} - 1; at < end; at += 64, spare = stage, stage = stage + 1 == {stages} ? 0 : stage + 1) {{"
        );
        if stages == 1 {
            put!(
                out,
                "__syncthreads(), start(at, 0), end_batch(), await_batches<0>();"
            );
        } else {
            put!(out, "await_batches<{stages} - 2>();");
            put!(
                out,
                "if (at + 64 * ({stages} - 1) < end) start(at + 64 * ({stages} - 1), spare);"
            );
            put!(out, "end_batch();");
        }
        self.judge_step(out);
        self.multiply_scores(out, tuning);
        for (note, cell) in self.notes().enumerate() {
            let name = self.nest.cells[cell].dtype;
            put!(
                out,
                "const {name}* const note{cell} = (const {name}*)(shared + {});",
                self.note_offset(tuning, note)
            );
        }
        self.weights()
            .iter()
            .for_each(|cell| put!(out, "f32 w{cell}[32]; Halves h{cell};"));
        self.map_step(out);
        self.multiply_weights(out, tuning);
        out.close(1);
        put!(out, "end_batch(), await_batches<0>();");
        for (total, feature) in self.products() {
            let pitch = ending::pitch(feature);
            put!(
                out,
                "UNROLL for (int w = 0; w < {}; w++) lay_down(t{total}[w], {} + which * 64 * {pitch} + w * 64, {pitch});",
                feature.width / 64,
                self.laid(total, "shared")
            );
        }
    }

    fn multiply_scores(&self, out: &mut Printer, tuning: &Tuning) {
        let scores = 0..tuning.scores.len();
        scores.clone().for_each(|score| put!(out, "Sums s{score};"));
        put!(out, "begin();");
        for (score, &[own, passing]) in tuning.scores.iter().enumerate() {
            let (left, right) = (
                tuning.address(own, "which"),
                tuning.address(passing, "stage"),
            );
            put!(
                out,
                "UNROLL for (int w = 0; w < {}; w++) multiply_tiles(s{score}, {left} + w * TILE, {right} + w * TILE, w == 0);",
                tuning.panels[own].tiles
            );
        }
        put!(out, "finish();");
        scores.for_each(|score| put!(out, "settle(s{score});"));
    }

    fn multiply_weights(&self, out: &mut Printer, tuning: &Tuning) {
        if tuning.products.is_empty() {
            return;
        }
        self.weights()
            .iter()
            .for_each(|cell| put!(out, "settle(h{cell});"));
        let each_tile =
            |feature: Feature| format!("UNROLL for (int w = 0; w < {}; w++)", feature.width / 64);
        for (total, feature) in self.products() {
            let element = format!("t{total}[w].v[e]");
            put!(out, "{} {{", each_tile(feature));
            put!(
                out,
                "UNROLL for (int e = 0; e < 32; e++) {element} = {};",
                self.scaled(total, &element, "slot_of(e)")
            );
            put!(out, "settle(t{total}[w]);");
            out.close(1);
        }
        put!(out, "begin();");
        for ((total, feature), &panel) in self.products().zip(&tuning.products) {
            let cell = self
                .total(total)
                .loads()
                .find(|&it| self.outlet_of(it).is_some());
            let (cell, right) = (
                cell.expect("a product has weights"),
                tuning.address(panel, "stage"),
            );
            put!(
                out,
                "{} multiply<false>(t{total}[w], h{cell}, {right} + w * TILE);",
                each_tile(feature)
            );
        }
        put!(out, "finish();");
        for (total, feature) in self.products() {
            put!(out, "{} settle(t{total}[w]);", each_tile(feature));
        }
    }
}
