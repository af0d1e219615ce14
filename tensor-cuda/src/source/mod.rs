//! Prints kernels as CUDA C++.
//!
//! This file has what all kernels share. In the source, `a.w[n]` is a word, `x<n>` the position along an
//! axis, `l` the lane, `c<n>` a cell and `v<n>` a step of a formula.

/// Adds a line to the source.
macro_rules! put {
    ($printer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $printer.line(&line)
    }};
}

mod recurrence;
mod scalar;
mod square;
mod sweep;
mod tile;

pub use recurrence::Recurrence;
pub use square::Square;
pub use sweep::SweepSource;
pub use tile::{Panel, TileSource};

use super::nest::*;
use indicial_ir::plan::{Combine, Source};
use scalar::stored;
use std::{collections::BTreeSet, fmt, hash::Hash};

/// The name of every kernel's entry point.
pub const ENTRY: &std::ffi::CStr = c"run";

const PRELUDE: &str = include_str!("prelude.cu");

/// Everything that decides a kernel's source.
pub trait Blueprint: Hash {
    /// The source, for launches with this many words.
    fn source(&self, words: usize) -> String;
}

/// A function of `order.cu`.
#[derive(Hash)]
pub struct Ordering {
    pub function: &'static str,
    pub dtype: indicial_ir::DType,
}

impl Blueprint for Ordering {
    fn source(&self, words: usize) -> String {
        let (library, element) = (include_str!("order.cu"), self.dtype);
        format!(
            "{PRELUDE}\n{library}\n{} {{\n    {}<{element}>(a.w);\n}}\n",
            signature(256, words),
            self.function
        )
    }
}

fn signature(threads: usize, words: usize) -> String {
    format!("extern \"C\" __global__ void __launch_bounds__({threads}) run(const Words<{words}> a)")
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a.w[{}]", self.0)
    }
}

struct Printer<'a> {
    nest: &'a ThreadNest<'a>,
    /// The definitions of the scalar functions used so far.
    functions: BTreeSet<String>,
    text: String,
    depth: usize,
}

impl<'a> Printer<'a> {
    fn new(nest: &'a ThreadNest<'a>) -> Self {
        Self {
            nest,
            functions: BTreeSet::new(),
            text: String::new(),
            depth: 1,
        }
    }

    fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend([&"    ".repeat(self.depth), line, "\n"]);
        self.depth += usize::from(line.ends_with('{'));
    }

    fn close(&mut self, blocks: usize) {
        (0..blocks).for_each(|_| self.line("}"));
    }

    fn finish(self, library: &str, threads: usize, words: usize) -> String {
        let functions: String = self.functions.into_iter().collect();
        let mut addresses = self.nest.cells.iter().flat_map(|cell| &cell.address);
        let formats = match addresses.any(|it| it.blocks.is_some()) {
            true => include_str!("quantized.cu"),
            false => "",
        };
        format!(
            "{PRELUDE}\n{formats}{library}\n{functions}\n{} {{\n{}}}\n",
            signature(threads, words),
            self.text
        )
    }

    /// Declares the positions along a group's axes, from the position along the flat axis.
    fn locate(&mut self, group: usize, flat: &str) {
        let axes = self.nest.groups[group].axes.clone();
        let mut rest = format!("(u64)({flat})");
        for axis in axes.clone() {
            let (size, reciprocal) = self.nest.sizes[axis];
            let lanes = self
                .nest
                .vector
                .filter(|vector| vector.0 == axis)
                .map_or(1, |vector| vector.1);
            if axis + 1 == axes.end {
                put!(self, "const u64 x{axis} = {rest} * {lanes};");
            } else {
                let (width, quotient) = match reciprocal {
                    Some(reciprocal) => {
                        ("u32", format!("__umul64hi((u32){rest} + 1u, {reciprocal})"))
                    }
                    None => ("u64", format!("{rest} / {size}")),
                };
                put!(self, "const {width} q{axis} = {quotient};");
                put!(
                    self,
                    "const u64 x{axis} = (u64)({width})({rest} - q{axis} * {size}) * {lanes};"
                );
                rest = format!("(u64)q{axis}");
            }
        }
    }

    fn linear(&self, form: usize) -> String {
        let term = |(axis, stride): (usize, &Stride)| {
            let has_lanes = self.nest.vector.is_some_and(|vector| vector.0 == axis);
            let at = if has_lanes {
                format!("(x{axis} + l)")
            } else {
                format!("x{axis}")
            };
            match stride {
                Stride::Zero => None,
                Stride::One => Some(at),
                Stride::Any(stride) => Some(format!("{at} * {stride}")),
            }
        };
        let terms: Vec<_> = self.nest.forms[form]
            .iter()
            .enumerate()
            .filter_map(term)
            .collect();
        if terms.is_empty() {
            "0".into()
        } else {
            terms.join(" + ")
        }
    }

    fn position(&self, position: &LaidPosition) -> String {
        let mut sum = format!("{} + {}", position.start, self.linear(position.form));
        for (factor, term) in &position.terms {
            let term = match term {
                LaidTerm::Lookup(address) => format!("(u64)widen({}.read())", self.place(address)),
                LaidTerm::Quotient(inner, by) => {
                    format!("floor_quotient({}, {by})", self.position(inner))
                }
                LaidTerm::Remainder(inner, by) => {
                    format!("floor_remainder({}, {by})", self.position(inner))
                }
            };
            sum += &format!(" + {factor} * {term}");
        }
        sum
    }

    fn place(&self, address: &LaidAddress) -> String {
        let (origin, offset) = (address.origin, self.linear(address.form));
        let mut place = match address.blocks {
            Some(blocks) => format!(
                "Encoded<{}>({blocks}, {origin} - {blocks} + {offset})",
                address.dtype
            ),
            None => format!("Place<{}>({origin}, {offset})", stored(address.dtype)),
        };
        for LaidGuard {
            position,
            size,
            stride,
        } in &address.guards
        {
            place += &format!(".axis({}, {size}, {stride})", self.position(position));
        }
        place
    }

    fn pack(&self, cell: usize, lanes: usize) -> String {
        format!("Pack<{}, {lanes}>", stored(self.nest.cells[cell].dtype))
    }

    /// Reads a cell's lanes into the pack `into`.
    fn load(&mut self, number: usize, lanes: usize, into: &str) {
        let cell = &self.nest.cells[number];
        let place = self.place(
            cell.address
                .as_ref()
                .expect("a local is written before it is read"),
        );
        if cell.is_packed {
            put!(
                self,
                "{{ const int l = 0; {into} = {place}.read<{}>(); }}",
                self.pack(number, lanes)
            );
        } else {
            put!(
                self,
                "UNROLL for (int l = 0; l < {lanes}; l++) {into}.v[l] = {place}.read();"
            );
        }
    }

    /// Writes the pack `from` to an outlet's memory, if it has some.
    fn store(&mut self, outlet: &Outlet, lanes: usize, from: &str) {
        let cell = &self.nest.cells[outlet.cell];
        let Some(place) = cell.address.as_ref().map(|address| self.place(address)) else {
            return;
        };
        if cell.is_packed && outlet.combine != Combine::Add {
            put!(self, "{{ const int l = 0; {place}.write({from}); }}");
        } else {
            let method = if outlet.combine == Combine::Add {
                "add"
            } else {
                "write"
            };
            put!(
                self,
                "UNROLL for (int l = 0; l < {lanes}; l++) {place}.{method}({from}.v[l]);"
            );
        }
    }

    /// Computes a formula from the elements that `element` names, and returns each outlet's value.
    fn evaluate(&mut self, body: &LaidPass, element: &dyn Fn(usize) -> String) -> Vec<String> {
        let inputs = self.steps(
            body.formula,
            &|printer, input, dtype| match &body.inputs[input] {
                LaidInput::Cell(cell) => format!("widen({})", element(*cell)),
                LaidInput::Position(position) => printer.position(position),
                LaidInput::Uniform(word) => scalar::from_bits(dtype, &word.to_string()),
            },
        );
        let value = |outlet: &Outlet| match outlet.source {
            Source::Input(input) => format!("v{}", inputs[input]),
            Source::Output(output) => format!("v{}", body.formula.outputs[output]),
        };
        body.outlets.iter().map(value).collect()
    }

    fn assign(&mut self, cell: usize, element: &str, value: &str) {
        put!(
            self,
            "{element} = narrow<{}>({value});",
            stored(self.nest.cells[cell].dtype)
        );
    }

    /// Runs a pass at one point, for one thread. `held` says which cells are in their registers already.
    fn point(&mut self, body: &LaidPass, lanes: usize, held: &mut [bool]) {
        self.hold(body.loads(), lanes, held);
        put!(self, "UNROLL for (int l = 0; l < {lanes}; l++) {{");
        let element = |cell| format!("c{cell}.v[l]");
        for (outlet, value) in body.outlets.iter().zip(self.evaluate(body, &element)) {
            self.assign(outlet.cell, &element(outlet.cell), &value);
            held[outlet.cell] = true;
        }
        self.close(1);
    }

    /// Loads those of the narrow cells that are not in their registers.
    fn hold(&mut self, cells: impl Iterator<Item = usize>, lanes: usize, held: &mut [bool]) {
        for cell in cells {
            if !std::mem::replace(&mut held[cell], true) {
                self.load(cell, lanes, &format!("c{cell}"));
            }
        }
    }

    fn store_all(&mut self, body: &LaidPass, lanes: usize) {
        body.outlets
            .iter()
            .for_each(|outlet| self.store(outlet, lanes, &format!("c{}", outlet.cell)));
    }

    fn declare_narrow(&mut self, lanes: usize) {
        for cell in (0..self.nest.cells.len()).filter(|&cell| !self.nest.cells[cell].is_wide) {
            put!(self, "{} c{cell};", self.pack(cell, lanes));
        }
    }
}
