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

mod matrix;
mod recurrence;
mod scalar;
mod square;
mod sweep;
mod tile;
pub mod walk;

pub use matrix::{Factor, MatrixSource};
pub use recurrence::Recurrence;
pub use square::Square;
pub use sweep::SweepSource;
pub use tile::{Panel, TileSource};

use super::nest::*;
use indicial_ir::{
    DType, Op,
    formula::Instruction,
    plan::{Combine, Fold},
};
use scalar::stored;
use std::{collections::BTreeSet, fmt, hash::Hash};

/// The name of every kernel's entry point.
pub const ENTRY: &std::ffi::CStr = c"run";

const PRELUDE: &str = include_str!("prelude.cu");

/// Everything that decides a kernel's source.
pub trait Blueprint: Hash {
    /// The source, for launches with this many words.
    fn source(&self, words: usize) -> String;

    fn needs(&self) -> Needs {
        Needs::default()
    }
}

/// What a kernel needs of its launches.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// A kernel that asks for shared memory also takes a block for each piece of work. Others loop over their grid.
    pub shared_bytes: usize,
    pub has_tensor_cores: bool,
}

impl Needs {
    fn tiled(bytes: usize, has_tensor_cores: bool) -> Self {
        Self {
            // See `shared_memory` in `block.cu`.
            shared_bytes: bytes + 1024,
            has_tensor_cores,
        }
    }
}

const BLOCK: &str = include_str!("block.cu");

/// The library of a kernel on tensor cores.
fn tiles(half: DType) -> String {
    format!(
        "#define HALF \"{half}\"\n{BLOCK}{}",
        include_str!("tiles.cu")
    )
}

/// The source of a kernel that takes the words of so many launches, one for each `blockIdx.z`.
pub fn bundled(source: &str, launches: usize) -> String {
    let (head, body) = source
        .rsplit_once(" a) {\n")
        .expect("a kernel has a signature");
    let (head, words) = head.rsplit_once("const ").expect("a kernel takes words");
    let all = format!("Launches<{words}, {launches}>");
    format!(
        "{head}const IN_PLACE {all} all) {{\n    const {words}& a = all.of[blockIdx.z];\n{body}"
    )
}

/// A kernel that is written by hand, as a template that takes the words.
#[derive(Hash)]
pub struct Written {
    pub library: Library,
    pub function: &'static str,
    pub dtype: DType,
}

#[derive(Clone, Copy, Hash)]
pub enum Library {
    Draws,
    Order,
    Proof,
    Sort,
}

impl Written {
    pub const THREADS: usize = 256;
}

impl Blueprint for Written {
    fn source(&self, words: usize) -> String {
        let library = match self.library {
            Library::Draws => include_str!("draws.cu"),
            Library::Order => include_str!("order.cu"),
            Library::Sort => concat!(include_str!("order.cu"), include_str!("sort.cu")),
            Library::Proof => include_str!("proof.cu"),
        };
        let (signature, element) = (signature("256", words), scalar::stored(self.dtype));
        format!(
            "{PRELUDE}\n{library}\n{signature} {{\n    {}<{element}>(a.w);\n}}\n",
            self.function
        )
    }
}

fn signature(bounds: &str, words: usize) -> String {
    format!("extern \"C\" __global__ void __launch_bounds__({bounds}) run(const Words<{words}> a)")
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
    /// Whether functions need be only as exact as the half types. Only a kernel on tensor cores has those.
    is_quick: bool,
}

impl<'a> Printer<'a> {
    fn new(nest: &'a ThreadNest<'a>) -> Self {
        Self {
            nest,
            functions: BTreeSet::new(),
            text: String::new(),
            depth: 1,
            is_quick: false,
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
        self.finish_within(library, &threads.to_string(), words)
    }

    /// `bounds` are the threads of a block, and perhaps the blocks that a multiprocessor should have registers for.
    fn finish_within(self, library: &str, bounds: &str, words: usize) -> String {
        let functions: String = self.functions.into_iter().collect();
        let formats = match self.text.contains("Encoded<") {
            true => include_str!("quantized.cu"),
            false => "",
        };
        format!(
            "{PRELUDE}\n{formats}{library}\n{functions}\n{} {{\n{}}}\n",
            signature(bounds, words),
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
        self.linear_along(form, 0..self.nest.sizes.len())
    }

    fn linear_along(&self, form: usize, axes: std::ops::Range<usize>) -> String {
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
            .filter(|it| axes.contains(&it.0))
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

    /// An input at the point whose positions are in scope.
    fn read(&self, input: &LaidInput, dtype: DType) -> String {
        match input {
            LaidInput::Cell(cell) => {
                let address = self.nest.cells[*cell].address.as_ref();
                format!(
                    "widen({}.read())",
                    self.place(address.expect("it is in memory"))
                )
            }
            LaidInput::Position(position) => self.position(position),
            LaidInput::Uniform(word) => scalar::from_bits(dtype, &word.to_string()),
        }
    }

    /// Folds the value of a reduction whose steps are in scope. A sum of products is rounded once for each.
    fn fold_into(&mut self, body: &LaidPass, total: &str) {
        let outlet = &body.outlets[0];
        let (Combine::Fold(fold), step) = (outlet.combine, body.step_of(outlet)) else {
            unreachable!("a reduction has a fold")
        };
        let folded = match &body.formula.steps[step] {
            (Instruction::Call(Op::Mul | Op::Square, factors), dtype)
                if fold == Fold::Sum && dtype.is_float() =>
            {
                format!(
                    "fma(v{}, v{}, {total})",
                    factors[0],
                    factors[factors.len() - 1]
                )
            }
            (_, dtype) => self.call(fold.op(), *dtype, &[total.into(), format!("v{step}")]),
        };
        put!(self, "{total} = {folded};");
    }

    /// Runs all passes at the vector whose positions are in scope. Some cells are given, as values of the lane `l`.
    fn epilogue(&mut self, given: &[(usize, String)]) {
        let lanes = self.nest.vector.map_or(1, |it| it.1);
        let mut held = vec![false; self.nest.cells.len()];
        self.declare_narrow(lanes);
        for (cell, value) in given {
            put!(self, "UNROLL for (int l = 0; l < {lanes}; l++)");
            self.assign(*cell, &format!("c{cell}.v[l]"), value);
            held[*cell] = true;
        }
        for body in &self.nest.bodies {
            self.point(body, lanes, &mut held);
            self.store_all(body, lanes);
        }
    }

    /// Computes a formula from the elements that `element` names, and returns each outlet's value.
    fn evaluate(&mut self, body: &LaidPass, element: &dyn Fn(usize) -> String) -> Vec<String> {
        self.steps(
            body.formula,
            &|printer, input, dtype| match &body.inputs[input] {
                LaidInput::Cell(cell) => format!("widen({})", element(*cell)),
                other => printer.read(other, dtype),
            },
        );
        let value = |outlet| format!("v{}", body.step_of(outlet));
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
