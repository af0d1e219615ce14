//! The elementwise part of a step: from the scores to the weights, and to the totals that have no feature.

use super::*;
use indicial_ir::Op;

impl WalkSource<'_> {
    /// Declares the positions of the thread's rows, and what the map reads once for each.
    pub(super) fn declare_rows(&self, out: &mut Printer) {
        let (map, axes) = (self.map(), self.nest.groups[ROWS].axes.clone());
        axes.clone()
            .for_each(|axis| put!(out, "u32 own{axis}[SLOTS];"));
        let inputs = (map.formula.input_types().enumerate()).filter(|it| self.is_held(it.0));
        let inputs: Vec<_> = inputs.collect();
        for (input, dtype) in &inputs {
            put!(out, "{} held{input}[SLOTS];", scalar::computed(*dtype));
        }
        put!(out, "UNROLL for (int slot = 0; slot < SLOTS; slot++) {{");
        // A row past the end repeats the last, and is not stored.
        out.locate(ROWS, "least(mine + row_of(slot), rows - 1)");
        axes.for_each(|axis| put!(out, "own{axis}[slot] = x{axis};"));
        for &(input, dtype) in &inputs {
            put!(
                out,
                "held{input}[slot] = {};",
                out.read(&map.inputs[input], dtype)
            );
        }
        out.close(1);
    }

    fn is_held(&self, input: usize) -> bool {
        let is_in_memory = |cell: usize| self.nest.cells[cell].address.is_some();
        matches!(
            self.varies[self.scores.len()][input],
            Varies::Never | Varies::ByRow
        ) && matches!(self.map().inputs[input], LaidInput::Cell(cell) if is_in_memory(cell))
    }

    pub(super) fn place_row(&self, out: &mut Printer, slot: &str) {
        for axis in self.nest.groups[ROWS].axes.clone() {
            put!(out, "const u64 x{axis} = own{axis}[{slot}];");
        }
    }

    /// The totals without a feature, of those kinds.
    fn plain_totals(&self, is_wanted: fn(TotalKind) -> bool) -> Vec<usize> {
        let totals = self.totals.iter().enumerate();
        let totals = totals.filter(|(_, it)| it.feature.is_none() && is_wanted(it.kind));
        totals.map(|it| it.0).collect()
    }

    /// The step of the map that a total without a feature folds.
    fn term(&self, total: usize) -> usize {
        let cell = self.total(total).loads().next();
        let outlet = cell.and_then(|it| self.outlet_of(it));
        self.map()
            .step_of(&self.map().outlets[outlet.expect("a total reads the map")])
    }

    /// Leaves `w<n>` for the products, and `shrink<n>` for each shift. A clear tile has no edge and no masked point.
    pub(super) fn map_step(&self, out: &mut Printer) {
        for shift in self.plain_totals(|kind| kind == TotalKind::Shift) {
            put!(
                out,
                "{} shrink{shift}[SLOTS];",
                scalar::computed(fold_of(self.total(shift)).1)
            );
        }
        out.is_quick = self.tuning.is_some();
        put!(out, "if (is_clear) {{");
        self.map_tile(out, true);
        put!(out, "}} else {{");
        self.map_tile(out, false);
        out.close(1);
        out.is_quick = false;
    }

    fn map_tile(&self, out: &mut Printer, is_clear: bool) {
        let map = self.map();
        let mut known = Vec::new();
        if let Some(mask) = self.mask {
            let value = if is_clear {
                mask.holds.to_string()
            } else {
                "conditions >> e & 1".into()
            };
            known.push((map.step_of(&map.outlets[mask.condition]), value));
        }
        let shifts = self.plain_totals(|kind| kind == TotalKind::Shift);
        if !shifts.is_empty() {
            self.raise_shifts(out, &shifts, is_clear, &known);
            known.extend((shifts.iter()).map(|&it| (self.term(it), format!("shifted{it}[e]"))));
        }
        let folds =
            self.plain_totals(|kind| matches!(kind, TotalKind::Plain | TotalKind::Scaled(_)));
        for &total in &folds {
            let body = self.total(total);
            put!(
                out,
                "{} step{total}[SLOTS];",
                scalar::computed(fold_of(body).1)
            );
            put!(
                out,
                "UNROLL for (int slot = 0; slot < SLOTS; slot++) step{total}[slot] = {};",
                identity(body)
            );
        }
        self.each_point(out, is_clear, &known);
        for &total in &folds {
            let ((fold, dtype), own) = (fold_of(self.total(total)), format!("step{total}[slot]"));
            let folded = out.call(
                fold.op(),
                dtype,
                &[own.clone(), format!("v{}", self.term(total))],
            );
            put!(out, "if (is_inside) {own} = {folded};");
        }
        for total in self.plain_totals(|kind| kind == TotalKind::Position) {
            put!(
                out,
                "if (is_inside) t{total}[slot].see(v{}, at + column_of(e));",
                self.term(total)
            );
        }
        for cell in self.weights() {
            let step = map.step_of(&map.outlets[self.outlet_of(cell).expect("the map stores it")]);
            put!(out, "w{cell}[e] = is_inside ? v{step} : 0;");
            if self.tuning.is_some() {
                put!(
                    out,
                    "if (e & 1) h{cell}.v[e / 2] = two_halves(w{cell}[e - 1], w{cell}[e]);"
                );
            }
        }
        out.close(1);
        put!(out, "UNROLL for (int slot = 0; slot < SLOTS; slot++) {{");
        for total in folds {
            let (fold, dtype) = fold_of(self.total(total));
            let both = [
                self.scaled(total, &format!("t{total}[slot]"), "slot"),
                format!("step{total}[slot]"),
            ];
            let folded = out.call(fold.op(), dtype, &both);
            put!(out, "t{total}[slot] = {folded};");
        }
        out.close(1);
    }

    /// An element of a total, relative to its shift as that is now.
    pub(super) fn scaled(&self, total: usize, element: &str, slot: &str) -> String {
        match self.totals[total].kind {
            TotalKind::Scaled(shift) => format!("{element} * shrink{shift}[{slot}]"),
            _ => element.into(),
        }
    }

    /// A NaN does not raise a shift. It reaches the sums through its own exponential.
    fn raise_shifts(
        &self,
        out: &mut Printer,
        shifts: &[usize],
        is_clear: bool,
        known: &[(usize, String)],
    ) {
        for &shift in shifts {
            let name = scalar::computed(fold_of(self.total(shift)).1);
            put!(out, "{name} shifted{shift}[32], raised{shift}[SLOTS];");
            put!(
                out,
                "UNROLL for (int slot = 0; slot < SLOTS; slot++) raised{shift}[slot] = t{shift}[slot];"
            );
        }
        self.each_point(out, is_clear, known);
        for &shift in shifts {
            put!(out, "shifted{shift}[e] = v{};", self.term(shift));
            put!(
                out,
                "if (is_inside) raised{shift}[slot] = fmax(raised{shift}[slot], shifted{shift}[e]);"
            );
        }
        out.close(1);
        put!(out, "UNROLL for (int slot = 0; slot < SLOTS; slot++) {{");
        for &shift in shifts {
            let (dtype, raised) = (fold_of(self.total(shift)).1, format!("raised{shift}[slot]"));
            put!(
                out,
                "{raised} = across_row({raised}, [](auto x, auto y) {{ return fmax(x, y); }});"
            );
            put!(
                out,
                "{raised} = fmin({raised}, {});",
                scalar::greatest_finite(dtype)
            );
            let shrink = out.call(Op::Exp, dtype, &[format!("t{shift}[slot] - {raised}")]);
            put!(
                out,
                "shrink{shift}[slot] = {shrink}, t{shift}[slot] = {raised};"
            );
        }
        out.close(1);
    }

    /// Opens a block that computes the map at each of the thread's points. The compiler drops the steps that it does not use.
    fn each_point(&self, out: &mut Printer, is_clear: bool, known: &[(usize, String)]) {
        let map = self.map();
        put!(out, "UNROLL for (int e = 0; e < 32; e++) {{");
        put!(out, "const int slot = slot_of(e);");
        self.place_row(out, "slot");
        if is_clear {
            put!(out, "constexpr bool is_inside = true;");
            self.place_on(out, ALONG, "at + column_of(e)");
        } else {
            put!(
                out,
                "const bool is_inside = (i32)(column_of(e) - column_of(0)) < (i32)(len - at - column_of(0));"
            );
            self.place_on(out, ALONG, "least(at + column_of(e), len - 1)");
        }
        let writer = |cell| (self.nest.bodies.iter()).position(|it| it.outlets[0].cell == cell);
        let scores = self.scores.len();
        out.steps_with(
            map.formula,
            known,
            &|out, input, dtype| match map.inputs[input] {
                _ if self.is_held(input) => format!("held{input}[slot]"),
                LaidInput::Cell(cell) if let Some(body) = writer(cell) => match body < scores {
                    true => format!("s{body}.v[e]"),
                    false => format!("t{}[slot]", body - scores - 1),
                },
                LaidInput::Cell(cell) if self.notes().any(|it| it == cell) => {
                    format!("note{cell}[column_of(e)]")
                }
                _ => out.read(&map.inputs[input], dtype),
            },
        );
    }
}
