//! Turns a cycle of statements into a program of its own, the body of a loop.
//!
//! A body defines a local for each tensor that the cycle writes, and copies to the tensor what is needed elsewhere. It
//! reads other steps through a second operand with the same memory, so the planner sees no cycle in it.

mod hoist;
mod pointwise;
mod stepwise;

pub use hoist::hoist;
pub use pointwise::pointwise;
pub use stepwise::stepwise;

use crate::{rewrite::Rewrite, *};
use std::collections::{BTreeMap, BTreeSet};

/// The program that a cycle is part of, with the element types that its tensors are stored in.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub program: &'a Program,
    pub statements: &'a [Statement],
    pub dtypes: &'a [DType],
    pub numbers: &'a [DType],
    pub is_checked: bool,
}

pub struct LoopBody {
    /// Its numbers are the surrounding program's, then the range of each of that one's indices, and then the step.
    pub typed: Typed,
    /// The surrounding program's tensor for each operand.
    pub operands: Vec<TensorId>,
    /// How many indices those ranges are of.
    pub ranges: usize,
    /// The operands that read other steps, each with the place that has the same memory.
    pub aliases: BTreeMap<TensorId, TensorId>,
    /// What the body writes, as the surrounding program's statements name it.
    pub outputs: Vec<Access>,
}

/// What the two kinds of body make of time.
trait Timing {
    /// The subscripts of a local, given those of its tensor in the statement at hand.
    fn local(&self, subscripts: &[Subscript]) -> Vec<Subscript>;
    fn subscript(&self, subscript: Subscript) -> Subscript;
    fn index(&self, index: IndexId) -> IndexId;
    /// The indices that a primitive binds.
    fn axes(&self, indices: &[IndexId]) -> Vec<IndexId>;
    fn value(&self, index: IndexId) -> Expr;
    /// Whether a read of one of the cycle's tensors looks at another step.
    fn is_other_step(&self, access: &Access) -> bool;
    /// Moves on to a statement, counted from the cycle's first.
    fn enter(&mut self, statement: usize);
}

struct BodyWriter<'a, T> {
    outer: Surroundings<'a>,
    timing: T,
    typed: Typed,
    /// The surrounding program's tensor for each of the body's.
    origins: Vec<TensorId>,
    locals: BTreeMap<TensorId, TensorId>,
    inputs: BTreeMap<TensorId, TensorId>,
    places: BTreeMap<TensorId, TensorId>,
}

impl Surroundings<'_> {
    /// The number that holds the step in a body.
    fn step_slot(&self) -> usize {
        self.numbers.len() + self.program.indices.len()
    }

    /// Each tensor that some statements write, with its first write and the number of that statement among them.
    fn writes(&self, range: &std::ops::Range<usize>) -> Vec<(usize, &Access)> {
        let mut writes = Vec::new();
        for (number, statement) in self.statements[range.clone()].iter().enumerate() {
            statement.value.walk(&mut |expr| {
                if let Expr::Keep(kept, _) = expr {
                    writes.push((number, kept));
                }
            });
            writes.push((number, &statement.target));
        }
        let mut seen = BTreeSet::new();
        writes.retain(|(_, access)| seen.insert(access.tensor));
        writes
    }

    fn body(self, range: std::ops::Range<usize>, timing: impl Timing) -> LoopBody {
        let mut writer = BodyWriter::new(self, timing);
        let writes = self.writes(&range);
        for (_, access) in &writes {
            let local = writer.add(access.tensor, Role::Defined);
            writer.locals.insert(access.tensor, local);
        }
        let statements = &self.statements[range.clone()];
        for &(number, access) in &writes {
            if statements[number].mode != Mode::Define && statements[number].target == *access {
                writer.copy(number, access, Mode::Define);
            }
        }
        for (number, statement) in statements.iter().enumerate() {
            writer.timing.enter(number);
            let statement = writer.statement(statement);
            writer.typed.program.statements.push(statement);
        }

        let mut needed: BTreeSet<_> = self.program.results.iter().copied().collect();
        needed.extend(writer.inputs.keys());
        for later in &self.statements[range.end..] {
            later.for_each_access(&mut |access| _ = needed.insert(access.tensor));
        }
        let mut outputs = Vec::new();
        for (number, access) in writes {
            if needed.contains(&access.tensor) {
                writer.copy(number, access, Mode::Assign);
                outputs.push(access.clone());
            }
        }
        writer.finish(outputs)
    }
}

impl<'a, T: Timing> BodyWriter<'a, T> {
    fn new(outer: Surroundings<'a>, timing: T) -> Self {
        let mut indices = outer.program.indices.clone();
        for (number, index) in indices.iter_mut().enumerate() {
            if outer.program.literal_range(number).is_none() {
                index.range = Range::Given(Int::Number(outer.numbers.len() + number));
            }
        }
        let mut numbers = outer.numbers.to_vec();
        numbers.resize(outer.step_slot() + 1, DType::I64);
        let program = Program {
            indices,
            numbers: numbers.len(),
            ..Program::default()
        };
        Self {
            outer,
            timing,
            typed: Typed::empty(program, numbers, outer.is_checked),
            origins: vec![],
            locals: BTreeMap::new(),
            inputs: BTreeMap::new(),
            places: BTreeMap::new(),
        }
    }

    fn add(&mut self, origin: TensorId, role: Role) -> TensorId {
        self.origins.push(origin);
        let stored = self.outer.dtypes[origin];
        let dtype = match role {
            Role::Defined => stored.compute(),
            _ => stored,
        };
        let name = &self.outer.program.tensors[origin].name;
        self.typed.add_tensor(name, role, dtype)
    }

    fn operand(&mut self, origin: TensorId, role: Role) -> TensorId {
        let known = match role {
            Role::Input => self.inputs.get(&origin),
            _ => self.places.get(&origin),
        };
        known.copied().unwrap_or_else(|| {
            let tensor = self.add(origin, role);
            match role {
                Role::Input => self.inputs.insert(origin, tensor),
                _ => self.places.insert(origin, tensor),
            };
            tensor
        })
    }

    /// Defines a local from the tensor that a statement writes at `written`, or assigns it to that tensor.
    fn copy(&mut self, statement: usize, written: &Access, mode: Mode) {
        self.timing.enter(statement);
        let program = &mut self.typed.program;
        let axis = |subscript: &Subscript| match subscript {
            Subscript::Whole(_) => subscript.clone(),
            _ => Subscript::Whole(program.add_index("", Range::Axis)),
        };
        let mut whole = Access {
            tensor: written.tensor,
            subscripts: written.subscripts.iter().map(axis).collect(),
        };
        // A diagonal names one index twice.
        for axis in 0..whole.subscripts.len() {
            if whole.subscripts[..axis].contains(&whole.subscripts[axis]) {
                whole.subscripts[axis] = Subscript::Whole(program.add_index("", Range::Axis));
            }
        }
        let local = self.access(&whole);
        let place = Access {
            tensor: self.operand(written.tensor, Role::Place),
            subscripts: self.timed(&whole.subscripts),
        };
        let (target, source) = match mode {
            Mode::Define => (local, place),
            _ => (place, local),
        };
        self.typed.program.statements.push(Statement {
            target,
            mode,
            value: Expr::Read(source),
        });
    }

    fn timed(&mut self, subscripts: &[Subscript]) -> Vec<Subscript> {
        let timed = |subscript| {
            let subscript = self.subscript(subscript);
            self.timing.subscript(subscript)
        };
        subscripts.iter().map(timed).collect()
    }

    fn finish(self, outputs: Vec<Access>) -> LoopBody {
        let alias =
            |(origin, &input): (&TensorId, &TensorId)| Some((input, *self.places.get(origin)?));
        LoopBody {
            operands: (self.typed.program.operands().map(|it| self.origins[it])).collect(),
            ranges: self.outer.program.indices.len(),
            aliases: self.inputs.iter().filter_map(alias).collect(),
            typed: self.typed,
            outputs,
        }
    }
}

impl<T: Timing> Rewrite for BodyWriter<'_, T> {
    fn access(&mut self, access: &Access) -> Access {
        match self.locals.get(&access.tensor) {
            Some(&tensor) if !self.timing.is_other_step(access) => Access {
                tensor,
                subscripts: self.timed(&self.timing.local(&access.subscripts)),
            },
            _ => Access {
                tensor: self.operand(access.tensor, Role::Input),
                subscripts: self.timed(&access.subscripts),
            },
        }
    }

    fn index(&self, index: IndexId) -> IndexId {
        self.timing.index(index)
    }

    fn axes(&self, indices: &[IndexId]) -> Vec<IndexId> {
        self.timing.axes(indices)
    }

    fn int(&self, int: &Int) -> Int {
        int.clone()
    }

    fn leaf(&self, leaf: &Expr) -> Expr {
        match leaf {
            Expr::Index(index) => self.timing.value(*index),
            _ => leaf.clone(),
        }
    }
}
