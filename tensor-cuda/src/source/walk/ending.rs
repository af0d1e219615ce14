//! The totals of a walk, from their first values to their stores.
//!
//! They are laid down in shared memory, row by row. From there they go through the passes that follow the walk, or to
//! the scratch memory if they are those of one piece.

use super::*;
use indicial_ir::Op;

/// A pass on the totals.
#[derive(Hash)]
pub struct Ending<'a> {
    /// Its groups are one more axis or none, the rows and the batch.
    pub nest: ThreadNest<'a>,
    /// The cells that are totals, each with the number of that.
    pub totals: Vec<(usize, usize)>,
}

/// The elements from one row of a product to the next.
pub(super) fn pitch(feature: Feature) -> usize {
    feature.width + 8
}

impl<'a> WalkSource<'a> {
    fn element_type(&self, total: usize) -> String {
        let (fold, dtype) = fold_of(self.total(total));
        match self.totals[total].kind {
            TotalKind::Position => {
                format!("Best<{}, {}>", scalar::computed(dtype), fold == Fold::Max)
            }
            _ => scalar::computed(dtype).into(),
        }
    }

    fn row_len(&self, total: usize) -> usize {
        self.totals[total].feature.map_or(1, pitch)
    }

    fn bytes_before(&self, end: usize) -> usize {
        let bytes = |total: usize| match self.totals[total].kind {
            TotalKind::Position => 16,
            _ => fold_of(self.total(total)).1.size() * self.row_len(total),
        };
        self.rows() * (0..end).map(bytes).sum::<usize>()
    }

    pub fn totals_bytes(&self) -> usize {
        self.bytes_before(self.totals.len())
    }

    /// The pointer to a total, among those that start at `memory`.
    pub(super) fn laid(&self, total: usize, memory: &str) -> String {
        format!(
            "(({}*)({memory} + {}))",
            self.element_type(total),
            self.bytes_before(total)
        )
    }

    fn first_value(&self, total: usize) -> String {
        let body = self.total(total);
        match self.totals[total].kind {
            TotalKind::Shift => format!("-{}", scalar::greatest_finite(fold_of(body).1)),
            TotalKind::Position => format!("{{{}, 0}}", identity(body)),
            _ => identity(body),
        }
    }

    /// The fold of two values of a total.
    fn combined(&self, out: &mut Printer, total: usize, both: [String; 2]) -> String {
        let (fold, dtype) = fold_of(self.total(total));
        match self.totals[total].kind {
            TotalKind::Position => format!("{}::of({})", self.element_type(total), both.join(", ")),
            _ => out.call(fold.op(), dtype, &both),
        }
    }

    fn without_feature(&self) -> impl Iterator<Item = usize> {
        (0..self.totals.len()).filter(|&it| self.totals[it].feature.is_none())
    }

    pub(super) fn start_totals(&self, out: &mut Printer) {
        for total in self.without_feature() {
            put!(out, "{} t{total}[SLOTS];", self.element_type(total));
            put!(
                out,
                "UNROLL for (int slot = 0; slot < SLOTS; slot++) t{total}[slot] = {};",
                self.first_value(total)
            );
        }
    }

    /// The cores lay down the products themselves.
    pub(super) fn lay_down_totals(&self, out: &mut Printer) {
        for total in self.without_feature() {
            let (name, both) = (
                self.element_type(total),
                self.combined(out, total, ["x".into(), "y".into()]),
            );
            put!(out, "UNROLL for (int slot = 0; slot < SLOTS; slot++) {{");
            put!(
                out,
                "const {name} whole = across_row(t{total}[slot], []({name} x, {name} y) -> {name} {{ return {both}; }});"
            );
            put!(
                out,
                "if (lane() % SHARERS == 0) {}[mine - top + row_of(slot)] = whole;",
                self.laid(total, "shared")
            );
            out.close(1);
        }
    }

    /// Opens a block that runs for each element of a total, which is `at` of its memory.
    fn each_element(&self, out: &mut Printer, total: usize) {
        let (width, rows) = (
            self.totals[total].feature.map_or(1, |it| it.width),
            self.rows(),
        );
        put!(
            out,
            "for (u32 n = threadIdx.x; n < least(rows - top, {rows}u) * {width}; n += {}) {{",
            self.threads()
        );
        put!(
            out,
            "const u32 row = n / {width}, at = row * {} + n % {width};",
            self.row_len(total)
        );
    }

    fn scratch(&self, piece: &str) -> String {
        let [pieces, start] = self.pieces.expect("there are pieces");
        format!(
            "(char*)__cvta_global_to_generic({start} + (blockIdx.x * {pieces} + {piece}) * {})",
            self.totals_bytes()
        )
    }

    pub(super) fn leave_piece(&self, out: &mut Printer) {
        for total in 0..self.totals.len() {
            self.each_element(out, total);
            put!(
                out,
                "{}[at] = {}[at];",
                self.laid(total, &self.scratch("blockIdx.y")),
                self.laid(total, "shared")
            );
            out.close(1);
        }
    }

    pub(super) fn join_pieces(&self, out: &mut Printer) {
        let ([pieces, _], scratch) = (
            self.pieces.expect("there are pieces"),
            self.scratch("piece"),
        );
        for total in 0..self.totals.len() {
            self.each_element(out, total);
            put!(
                out,
                "{} whole = {};",
                self.element_type(total),
                self.first_value(total)
            );
            put!(
                out,
                "_Pragma(\"unroll 4\") for (u32 piece = 0; piece < {pieces}; piece++) {{"
            );
            let mut part = format!("{}[at]", self.laid(total, &scratch));
            if let TotalKind::Scaled(shift) = self.totals[total].kind {
                let [own, all] = [&scratch, "shared"].map(|it| self.laid(shift, it));
                let dtype = fold_of(self.total(shift)).1;
                part += &format!(
                    " * {}",
                    out.call(Op::Exp, dtype, &[format!("{own}[row] - {all}[row]")])
                );
            }
            let both = self.combined(out, total, ["whole".into(), part]);
            put!(out, "whole = {both};");
            out.close(1);
            put!(out, "{}[at] = whole;", self.laid(total, "shared"));
            out.close(1);
            if self.totals[total].kind == TotalKind::Shift {
                put!(out, "__syncthreads();");
            }
        }
    }

    pub(super) fn end(&self, out: &mut Printer<'a>) {
        for Ending { nest, totals } in self.endings {
            out.nest = nest;
            let (lanes, rows) = (nest.vector.map_or(1, |it| it.1), self.rows());
            let feature = totals.iter().find_map(|it| self.totals[it.1].feature);
            let span = feature
                .filter(|_| self.parts > 1)
                .map(|it| it.width / lanes);
            put!(out, "{{");
            put!(
                out,
                "const u32 all = {}, from = least(part * {}, all);",
                nest.groups[0].len,
                span.unwrap_or(0)
            );
            put!(
                out,
                "const u32 count = least(all - from, {}u);",
                span.unwrap_or(u32::MAX as usize)
            );
            put!(
                out,
                "_Pragma(\"unroll 2\") for (u32 n = threadIdx.x; n < least(rows - top, {rows}u) * count; n += {}) {{",
                self.threads()
            );
            put!(out, "const u32 row = n / count, own = n - row * count;");
            for (group, flat) in ["from + own", "top + row", "item"].into_iter().enumerate() {
                out.locate(group, flat);
            }
            let value = |&(cell, total): &(usize, usize)| {
                let laid = self.laid(total, "shared");
                let value = match self.totals[total] {
                    TotalSource {
                        feature: Some(feature),
                        ..
                    } => {
                        let pack = format!("Pack<{}, {lanes}>", self.element_type(total));
                        format!(
                            "{pack}(*(const {pack}*)({laid} + row * {} + own * {lanes})).v[l]",
                            pitch(feature)
                        )
                    }
                    TotalSource {
                        kind: TotalKind::Position,
                        ..
                    } => format!("(i64){laid}[row].at"),
                    _ => format!("{laid}[row]"),
                };
                (cell, value)
            };
            out.epilogue(&Vec::from_iter(totals.iter().map(value)));
            out.close(2);
            // A later pass may read what this one has stored for the same rows.
            put!(out, "__syncthreads();");
        }
    }
}
