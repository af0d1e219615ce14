//! The folds of a walk on the ordinary cores, with any formula as their step.
//!
//! Inputs pass through shared memory a slice of their feature at a time, so they may have any type and any strides.

use super::*;

/// The inputs of one body in shared memory.
struct Staging {
    body: usize,
    feature: Feature,
    /// The features that are staged at a time.
    slice: usize,
    /// The columns of the weights that are staged at a time.
    band: usize,
    /// Each with its type and its offset. They are `[64][slice + 4]`, but weights are `[band][64 + 4]`.
    inputs: Vec<(usize, DType, usize)>,
    bytes: usize,
}

impl WalkSource<'_> {
    fn is_weight(&self, input: &LaidInput) -> bool {
        matches!(*input, LaidInput::Cell(cell) if self.outlet_of(cell).is_some())
    }

    fn staging(&self, body: usize, feature: Feature) -> Staging {
        let laid = &self.nest.bodies[body];
        let is_staged = |&(input, _): &(usize, DType)| match laid.inputs[input] {
            LaidInput::Uniform(_) => false,
            _ => {
                body < self.scores.len()
                    || !matches!(self.varies[body][input], Varies::Never | Varies::ByRow)
            }
        };
        let inputs = Vec::from_iter(laid.formula.input_types().enumerate().filter(is_staged));
        let each: usize = inputs.iter().map(|it| it.1.size()).sum();
        let slice = feature.width.min(if each > 12 { 8 } else { 32 });
        let weights = inputs
            .iter()
            .filter(|it| self.is_weight(&laid.inputs[it.0]));
        let weight_bytes: usize = weights.map(|it| it.1.size()).sum();
        let band = (512 / weight_bytes.next_power_of_two()).clamp(8, 64);
        let mut bytes = 0;
        let placed = |(input, dtype): (usize, DType)| {
            let is_weight = self.is_weight(&laid.inputs[input]);
            let (start, len) = (
                bytes,
                if is_weight {
                    band * 68
                } else {
                    64 * (slice + 4)
                },
            );
            bytes += len * dtype.size();
            (input, dtype, start)
        };
        let inputs = inputs.into_iter().map(placed).collect();
        Staging {
            body,
            feature,
            slice,
            band,
            inputs,
            bytes,
        }
    }

    fn stagings(&self) -> impl Iterator<Item = Staging> {
        let scores = self.scores.iter().copied().enumerate();
        let products = self
            .products()
            .map(|(total, it)| (self.scores.len() + 1 + total, it));
        scores
            .chain(products)
            .map(|(body, it)| self.staging(body, it))
    }

    pub(super) fn ordinary_bytes(&self) -> usize {
        self.stagings().map(|it| it.bytes).max().unwrap_or(0)
    }

    pub(super) fn on_ordinary_cores(&self, out: &mut Printer) {
        let stagings: Vec<_> = self.stagings().collect();
        let (scores, products) = stagings.split_at(self.scores.len());
        for (staging, (total, feature)) in products.iter().zip(self.products()) {
            let (body, count) = (self.total(total), feature.width.div_ceil(8));
            put!(
                out,
                "{} t{total}[SLOTS][{count}];",
                scalar::computed(fold_of(body).1)
            );
            put!(
                out,
                "UNROLL for (int n = 0; n < SLOTS * {count}; n++) t{total}[n / {count}][n % {count}] = {};",
                identity(&self.nest.bodies[staging.body])
            );
        }
        put!(out, "const bool is_busy = top + warp_row() < rows;");
        put!(out, "bool has_rows = false;");
        put!(out, "for (u32 at = first; at < end; at += 64) {{");
        self.judge_step(out);
        scores
            .iter()
            .for_each(|staging| self.fold_score(out, staging));
        if let ([only], []) = (scores, products) {
            put!(
                out,
                "has_rows = {} <= {};",
                self.len(only.feature.group),
                only.slice
            );
        }
        for cell in self.weights() {
            put!(
                out,
                "{} w{cell}[32];",
                scalar::computed(self.nest.cells[cell].dtype)
            );
        }
        self.map_step(out);
        for (staging, (total, _)) in products.iter().zip(self.products()) {
            self.fold_product(out, staging, total);
        }
        out.close(1);
        put!(out, "__syncthreads();");
        for (staging, (total, feature)) in products.iter().zip(self.products()) {
            let (count, each) = (feature.width.div_ceil(8), staging.slice.div_ceil(8));
            put!(
                out,
                "UNROLL for (int slot = 0; slot < SLOTS; slot++) UNROLL for (int n = 0; n < {count}; n++) {{"
            );
            put!(
                out,
                "const u32 feature = n / {each} * {} + (lane() & 7) * {each} + n % {each};",
                staging.slice
            );
            put!(
                out,
                "{}[row_of(slot) * {} + feature] = t{total}[slot][n];",
                self.laid(total, "shared"),
                ending::pitch(feature)
            );
            out.close(1);
        }
    }

    /// Declares `i<n>` for each staged input.
    fn declare_staged(&self, out: &mut Printer, staging: &Staging) {
        for &(input, dtype, offset) in &staging.inputs {
            let name = scalar::computed(dtype);
            put!(
                out,
                "{name}* const i{input} = ({name}*)(shared + {offset});"
            );
        }
    }

    /// Stages the features from `from` on, of the inputs that pass by or of the others.
    fn stage(&self, out: &mut Printer, staging: &Staging, is_passing: bool) {
        let Staging {
            body,
            feature,
            slice,
            ..
        } = *staging;
        let inputs = &self.nest.bodies[body].inputs;
        put!(
            out,
            "_Pragma(\"unroll 8\") for (u32 n = threadIdx.x; n < 64 * {slice}; n += 128) {{"
        );
        put!(out, "const u32 row = n / {slice}, own = n % {slice};");
        match is_passing {
            true => self.place_on(out, ALONG, "least(at + row, len - 1)"),
            false => out.locate(ROWS, "least(top + row, rows - 1)"),
        }
        self.place_on(
            out,
            feature.group,
            &format!("least(from + own, {} - 1)", self.len(feature.group)),
        );
        for &(input, dtype, _) in &staging.inputs {
            let passes = self.varies[body][input] == Varies::ByColumn;
            if passes == is_passing && !self.is_weight(&inputs[input]) {
                put!(
                    out,
                    "i{input}[row * {} + own] = {};",
                    slice + 4,
                    out.read(&inputs[input], dtype)
                );
            }
        }
        out.close(1);
    }

    fn fold_score(&self, out: &mut Printer, staging: &Staging) {
        let Staging {
            body: score,
            feature,
            slice,
            ..
        } = *staging;
        let (body, depth) = (&self.nest.bodies[score], self.len(feature.group));
        put!(
            out,
            "Pack<{}, 32> s{score};",
            scalar::computed(fold_of(body).1)
        );
        put!(
            out,
            "UNROLL for (int e = 0; e < 32; e++) s{score}.v[e] = {};",
            identity(body)
        );
        put!(
            out,
            "for (u32 from = 0; from < {depth}; from += {slice}) {{"
        );
        self.declare_staged(out, staging);
        put!(out, "__syncthreads();");
        put!(out, "if (!has_rows) {{");
        self.stage(out, staging, false);
        out.close(1);
        self.stage(out, staging, true);
        put!(out, "__syncthreads();");
        put!(
            out,
            "const u32 count = is_busy ? least({depth} - from, {slice}u) : 0;"
        );
        put!(out, "u32 deep = 0;");
        let is_light = slice == 32 && body.formula.steps.len() <= 8;
        for lanes in [4, 1].into_iter().filter(|&lanes| lanes == 1 || is_light) {
            put!(
                out,
                "_Pragma(\"unroll 1\") for (; deep + {lanes} <= count; deep += {lanes}) {{"
            );
            put!(
                out,
                "UNROLL for (int j = 0; j < 8; j++) UNROLL for (int l = 0; l < {lanes}; l++) UNROLL for (int slot = 0; slot < SLOTS; slot++) {{"
            );
            out.steps(body.formula, &|out, input, dtype| {
                let row = match (&body.inputs[input], self.varies[score][input]) {
                    (LaidInput::Uniform(_), _) => return out.read(&body.inputs[input], dtype),
                    (_, Varies::ByColumn) => "column_of(j)",
                    _ => "row_of(slot)",
                };
                let pack = format!("Pack<{}, {lanes}>", scalar::computed(dtype));
                format!(
                    "{pack}(*(const {pack}*)(i{input} + {row} * {} + deep)).v[l]",
                    slice + 4
                )
            });
            out.fold_into(body, &format!("s{score}.v[slot * 8 + j]"));
            out.close(2);
        }
        out.close(1);
    }

    /// A thread takes `each` features of every slice, for its rows.
    fn fold_product(&self, out: &mut Printer, staging: &Staging, total: usize) {
        let Staging {
            feature,
            slice,
            band,
            ..
        } = *staging;
        let (body, each) = (self.total(total), slice.div_ceil(8));
        let ((fold, dtype), width) = (fold_of(body), self.len(feature.group));
        put!(
            out,
            "UNROLL for (int turn = 0; turn < {}; turn++) {{",
            feature.width / slice
        );
        put!(
            out,
            "const u32 from = part * {} + turn * {slice}, own = (lane() & 7) * {each} % {slice};",
            feature.width
        );
        self.declare_staged(out, staging);
        let each_element = format!(
            "UNROLL for (int slot = 0; slot < SLOTS; slot++) UNROLL for (int l = 0; l < {each}; l++)"
        );
        put!(out, "{} step[SLOTS][{each}];", scalar::computed(dtype));
        put!(out, "{each_element} step[slot][l] = {};", identity(body));
        put!(
            out,
            "UNROLL for (u32 left = 0; left < 64; left += {band}) {{"
        );
        put!(out, "__syncthreads();");
        for &(input, dtype, _) in staging
            .inputs
            .iter()
            .filter(|it| self.is_weight(&body.inputs[it.0]))
        {
            let LaidInput::Cell(cell) = body.inputs[input] else {
                unreachable!("weights are in cells")
            };
            let weights = [0, 8, 16, 24]
                .map(|slot| format!("w{cell}[{slot} + left / 8 + j]"))
                .join(", ");
            put!(
                out,
                "if (turn == 0 || {band} < 64) UNROLL for (int j = 0; j < {band} / 8; j++) *(Pack<{}, 4>*)(i{input} + column_of(j) * 68 + row_of(0)) = {{{weights}}};",
                scalar::computed(dtype)
            );
        }
        put!(out, "if (left == 0) {{");
        self.stage(out, staging, true);
        out.close(1);
        put!(out, "__syncthreads();");
        put!(
            out,
            "const u32 count = is_busy ? least(len - at, left + {band}) : 0;"
        );
        put!(
            out,
            "_Pragma(\"unroll 4\") for (u32 column = left; column < count; column++) {each_element} {{"
        );
        self.place_row(out, "slot");
        self.place_on(
            out,
            feature.group,
            &format!("least(from + own + l, {width} - 1)"),
        );
        out.steps(body.formula, &|out, input, dtype| {
            let (lanes, at, lane) = match () {
                _ if self.is_weight(&body.inputs[input]) => {
                    (4, "(column - left) * 68 + row_of(0)".into(), "slot")
                }
                _ if staging.inputs.iter().any(|it| it.0 == input) => {
                    (each, format!("column * {} + own", slice + 4), "l")
                }
                _ => return out.read(&body.inputs[input], dtype),
            };
            let pack = format!("Pack<{}, {lanes}>", scalar::computed(dtype));
            format!("{pack}(*(const {pack}*)(i{input} + {at})).v[{lane}]")
        });
        out.fold_into(body, "step[slot][l]");
        out.close(2);
        let element = format!("t{total}[slot][turn * {each} + l]");
        let folded = out.call(
            fold.op(),
            dtype,
            &[self.scaled(total, &element, "slot"), "step[slot][l]".into()],
        );
        put!(out, "{each_element} {element} = {folded};");
        out.close(1);
    }
}
