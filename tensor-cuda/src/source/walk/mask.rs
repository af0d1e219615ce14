//! Finds the tiles that a mask rules out or leaves whole, by interval arithmetic on the device.

use super::*;
use indicial_ir::{Op, formula::Instruction};

/// The operations that `walk.cu` has on spans.
const SPANNED: [Op; 17] = {
    use Op::*;
    [
        Add, Sub, Neg, Mul, Div, Abs, Minimum, Maximum, Lt, Le, Gt, Ge, Eq, Ne, And, Or, Not,
    ]
};

impl WalkSource<'_> {
    /// `judge(top, count, at)` says whether all the points of a tile count, and whether any may.
    pub(super) fn declare_judge(&self, out: &mut Printer) {
        put!(out, "const auto judge = [&](u32 top, u32 count, u32 at) {{");
        put!(
            out,
            "if (top >= rows || at >= len) return Span::truth(false, false);"
        );
        let Some(mask) = self.mask else {
            put!(out, "return Span::truth(at + 64 <= len, true);");
            return put!(out, "}};");
        };
        out.locate(ROWS, "top");
        self.place_on(out, ALONG, "at");
        let map = self.map();
        self.steps_before_scores(out);
        self.spans(out);
        let [condition, applies] =
            [mask.condition, mask.applies].map(|it| map.step_of(&map.outlets[it]));
        let turn = if mask.holds { "" } else { "span_Not" };
        put!(out, "const Span counts = {turn}(p{condition});");
        put!(
            out,
            "return Span::truth(counts.low && at + 64 <= len, counts.high || !v{applies});"
        );
        put!(out, "}};");
        // Under a causal mask the last strips are the longest, and should start first.
        put!(
            out,
            "if (!judge(0, 64, (len - 1) & ~63u).high) strip = strips - 1 - strip;"
        );
    }

    /// The steps of the map at the point in scope. Those of the mask need no score.
    fn steps_before_scores(&self, out: &mut Printer) {
        let map = self.map();
        out.steps(map.formula, &|out, input, dtype| match map.inputs[input] {
            LaidInput::Cell(cell) if self.nest.cells[cell].address.is_none() => "0".into(),
            _ => out.read(&map.inputs[input], dtype),
        });
    }

    /// Declares `p<n>` for each step of the map that is an `i64` or a `bool`.
    fn spans(&self, out: &mut Printer) {
        let (map, varies) = (self.map(), &self.varies[self.scores.len()]);
        let has_span = |step: usize| matches!(map.formula.steps[step].1, DType::I64 | DType::Bool);
        let mut moves = Vec::<bool>::new();
        for (number, (step, dtype)) in map.formula.steps.iter().enumerate() {
            moves.push(match step {
                Instruction::Input(input) => {
                    let is_own = |cell: usize| self.nest.cells[cell].address.is_none();
                    varies[*input] != Varies::Never
                        || matches!(map.inputs[*input], LaidInput::Cell(cell) if is_own(cell))
                }
                _ => step.operands().iter().any(|&it| moves[it]),
            });
            let span = match step {
                _ if !has_span(number) => continue,
                _ if !moves[number] => format!("{{v{number}, v{number}}}"),
                Instruction::Input(input)
                    if let LaidInput::Position(position) = &map.inputs[*input]
                        && position.terms.is_empty() =>
                {
                    self.span_of(position)
                }
                Instruction::Call(op, arguments)
                    if SPANNED.contains(op) && arguments.iter().all(|&it| has_span(it)) =>
                {
                    let arguments = Vec::from_iter(arguments.iter().map(|it| format!("p{it}")));
                    format!("span_{op:?}({})", arguments.join(", "))
                }
                _ if *dtype == DType::Bool => "{0, 1}".into(),
                _ => "Span::any()".into(),
            };
            put!(out, "const Span p{number} = {span};");
        }
    }

    fn span_of(&self, position: &LaidPosition) -> String {
        let (groups, exactly) = (&self.nest.groups, |it: String| {
            format!("Span{{(i64){it}, (i64){it}}}")
        });
        let mut span = exactly(position.start.to_string());
        for (axis, stride) in self.nest.forms[position.form].iter().enumerate() {
            let own = match () {
                _ if groups[ALONG].axes.contains(&axis) => {
                    "Span{at, least(at + 64, len) - 1}".into()
                }
                _ if !groups[ROWS].axes.contains(&axis) => exactly(format!("x{axis}")),
                _ if groups[ROWS].axes.len() == 1 => {
                    "Span{top, least(top + count, rows) - 1}".into()
                }
                _ => format!("Span{{0, (i64){} - 1}}", self.nest.sizes[axis].0),
            };
            span = match stride {
                Stride::Zero => span,
                Stride::One => format!("span_Add({span}, {own})"),
                Stride::Any(by) => format!(
                    "span_Add({span}, span_Mul({own}, {}))",
                    exactly(by.to_string())
                ),
            };
        }
        span
    }

    /// Declares `first` and `end`, between which the block walks. The lanes of a warp judge 32 tiles at a time.
    pub(super) fn find_reach(&self, out: &mut Printer) {
        if self.mask.is_some() {
            put!(out, "u32 first = 0, end = 0;");
            put!(out, "for (u32 at = 0; at < len; at += 64 * 32) {{");
            put!(
                out,
                "const u32 seen = __ballot_sync(~0u, judge(top, {}, at + 64 * lane()).high);",
                self.rows()
            );
            put!(out, "if (seen == 0) continue;");
            put!(out, "if (end == 0) first = at + 64 * (__ffs(seen) - 1);");
            put!(out, "end = at + 64 * (32 - __clz(seen));");
            out.close(1);
        } else {
            put!(out, "u32 first = 0, end = len;");
        }
        if self.phase == Phase::Piece {
            put!(
                out,
                "const u32 span = ((end - first + 63) / 64 + gridDim.y - 1) / gridDim.y * 64;"
            );
            put!(
                out,
                "first += blockIdx.y * span, end = least(end, first + span);"
            );
        }
        put!(out, "u32 seen = 0, clear = 0;");
    }

    /// Goes on to the next step if the group's tile at `at` adds nothing, and declares whether it `is_clear`. If not,
    /// `conditions` has a bit for each of the thread's points.
    pub(super) fn judge_step(&self, out: &mut Printer) {
        put!(out, "const u32 turn = (at - first) / 64 % 32;");
        put!(out, "if (turn == 0) {{");
        put!(
            out,
            "const Span counts = judge(mine, 64, at + 64 * (thread_anew() & 31));"
        );
        put!(
            out,
            "seen = __ballot_sync(~0u, counts.high), clear = __ballot_sync(~0u, counts.low);"
        );
        out.close(1);
        put!(out, "if (!(seen >> turn & 1)) continue;");
        put!(out, "const bool is_clear = clear >> turn & 1;");
        let Some(mask) = self.mask else { return };
        // There are registers for this only before the scores are made.
        put!(out, "u32 conditions = 0;");
        put!(out, "if (!is_clear) UNROLL for (int e = 0; e < 32; e++) {{");
        self.place_row(out, "slot_of(e)");
        self.place_on(out, ALONG, "least(at + column_of(e), len - 1)");
        self.steps_before_scores(out);
        put!(
            out,
            "conditions |= (u32)v{} << e;",
            self.map().step_of(&self.map().outlets[mask.condition])
        );
        out.close(1);
    }
}
