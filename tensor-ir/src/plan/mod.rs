//! From an elaborated program to fused kernels.
//!
//! 1. `lower` breaks statements into stages: one loop nest each, with at most one reduction. A recurrence is one
//!    stage, whose body `cycle` writes as a program of its own, and so is a [stream].
//! 2. `merge` joins stages over the same points, so that values pass in registers.
//! 3. `product` recognises contractions and tiles.
//! 4. `schedule` groups stages that can run one cache-sized block at a time into kernels.
//! 5. `emit` writes the result in the form below.
//!
//! Each phase takes time in proportion to the program. Stages find each other through the tensors that they use, and
//! nothing recurses deeper than one statement. `cargo bench --bench planning` measures it.
//!
//! A plan holds for all sizes and strides. Every read in it is total: out of range it gives zero. What
//! the notation calls an error is found by a [`Check`], which runs before the kernel that it protects.

mod cycle;
mod emit;
mod lower;
mod merge;
mod product;
mod schedule;
mod stage;
mod value;
mod walk;

pub use walk::{Total, TotalKind, Walk, WalkMask};

use crate::{
    formula::Formula,
    sizes::SizeRules,
    stream::{Streamed, Tiling},
    *,
};

#[derive(Clone, Debug)]
pub struct Plan {
    /// The elaborated program, with the planner's own tensors and indices added.
    pub program: Program,
    /// How each tensor is stored.
    pub dtypes: Vec<DType>,
    pub rules: SizeRules,
    /// Computes from `hosts` the values that are the same at every point.
    pub uniforms: Formula,
    pub hosts: Vec<Host>,
    pub steps: Vec<Step>,
    /// The type that a kernel may round a computed factor to.
    pub rounding: Option<DType>,
}

impl Plan {
    pub fn new(typed: Typed) -> Self {
        Self::with(typed, Factors::Exact)
    }

    pub fn with(typed: Typed, factors: Factors) -> Self {
        Self::of(lower::lower(typed, factors))
    }

    /// The plan in which each stream is a loop over tiles, or some [walks](Walk).
    pub fn streamed(streamed: Streamed, factors: Factors) -> Self {
        Self::of(lower::lower_streamed(streamed, factors))
    }

    fn of(mut draft: stage::Draft) -> Self {
        schedule::advance_checks(&mut draft);
        merge::merge(&mut draft);
        product::recognise(&mut draft);
        let groups = schedule::group(&mut draft);
        emit::emit(draft, groups)
    }
}

/// What becomes of the computed factors of a [half-precision](Typed::half) product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factors {
    Exact,
    /// They are stored in the half type, for tensor cores.
    Rounded,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    Number(usize),
    Int(Int),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub work: Work,
    /// Tensors that no later step needs.
    pub release: Vec<TensorId>,
}

#[derive(Clone, Debug)]
pub enum Work {
    /// A check, and the pass that finds the least and greatest checked value if sizes alone cannot.
    Check(Check, Option<Pass>),
    /// A copy that is left out wherever strides can express it.
    View(Pass),
    Kernel(Kernel),
    Primitive(PrimitiveStep),
    Loop(Box<Loop>),
    /// Stores whose points must go in order along the one serial index. Only a loop's body has it.
    /// It also has all the inputs that read what it stores, unless that is rounded on the way.
    Recurrence(Pass, Option<Vec<Carry>>),
}

/// An input of a recurrence that is what a sink took so many steps before.
#[derive(Clone, Copy, Debug)]
pub struct Carry {
    pub input: usize,
    pub sink: usize,
    pub lag: usize,
}

/// Runs another plan on some of this one's tensors.
#[derive(Clone, Debug)]
pub struct Loop {
    /// It has no results. Its numbers are this plan's, then the ranges of this plan's first indices, and then the step
    /// or the tile.
    pub body: Plan,
    /// The tensor for each of the body's operands. An input and a place may be the same one.
    pub operands: Vec<TensorId>,
    /// Those that the body writes. Over all steps it covers the ones that are new.
    pub outputs: Vec<TensorId>,
    /// How many ranges the body takes.
    pub ranges: usize,
    pub course: Course,
}

/// How often the body of a loop runs.
#[derive(Clone, Debug)]
pub enum Course {
    /// It goes through the steps of a recurrence itself.
    Once,
    Steps {
        time: IndexId,
        is_reversed: bool,
    },
    Tiles(Box<Tiling>),
}

/// The operands are those that the primitive [uses](Primitive::used). They and the result have compute types.
#[derive(Clone, Debug)]
pub struct PrimitiveStep {
    pub primitive: Primitive,
    pub operands: Vec<TensorId>,
    pub result: TensorId,
}

/// Requires `0 <= value < limit` wherever the value is used.
#[derive(Clone, Debug)]
pub struct Check {
    /// The value, if it is a position.
    pub position: Option<Subscript>,
    pub limit: Int,
    /// The enclosing indices. If one has an empty range, nothing is evaluated.
    pub scope: Vec<IndexId>,
    pub fault: Fault,
}

#[derive(Clone, Debug)]
pub enum Fault {
    OutOfRange {
        tensor: TensorId,
        axis: usize,
    },
    Overflow {
        tensor: TensorId,
    },
    DivisionByZero {
        target: TensorId,
    },
    Disorder {
        edges: TensorId,
    },
    Empty {
        reducer: Reducer,
        indices: Vec<IndexId>,
    },
}

/// Passes that share some indices, the slots, and can all run on one block of those before the next.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The tensors it makes or writes, for traces.
    pub name: String,
    pub head: Option<Head>,
    pub passes: Vec<Pass>,
    /// Tensors that nothing outside reads, so that one block of each is enough.
    pub locals: Vec<Local>,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub tensor: TensorId,
    /// The slot that each axis follows, if any.
    pub slots: Vec<Option<usize>>,
}

/// A reduction with reuse, which has a driver of its own. The kernel's passes are its epilogue, and
/// its slots are the axes of the target.
#[derive(Clone, Debug)]
pub enum Head {
    /// A sum of products of affine reads.
    Contraction {
        factors: Vec<Access>,
        target: Access,
    },
    /// Any other reduction whose inputs each lack some index of the result. Bit `n` of `columns` says
    /// that input `n` varies along the result's columns; the other inputs vary along its rows.
    Tile { pass: Pass, columns: u32 },
    /// Its slots are the batch and the rows, and a pass may have one more index.
    Walk(Box<Walk>),
}

/// One loop nest: at each point, read the inputs, apply the formula and hand values to the sinks.
#[derive(Clone, Debug)]
pub struct Pass {
    pub indices: Vec<IndexId>,
    /// The indices along which points meet in one element, and so cannot go to different threads.
    pub serial: Vec<IndexId>,
    /// This pass's index for each slot of its kernel.
    pub slots: Vec<IndexId>,
    pub inputs: Vec<Input>,
    pub formula: Formula,
    pub sinks: Vec<Sink>,
}

impl Pass {
    pub fn loads(&self) -> impl Iterator<Item = &Access> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Load(access) => Some(access),
            _ => None,
        })
    }

    /// A bit for each of the formula's first outputs that is added up, and used for nothing else.
    pub fn summed_outputs(&self) -> u32 {
        let is_summed = |&output: &usize| {
            let mut sinks = self
                .sinks
                .iter()
                .filter(|it| it.source == Source::Output(output));
            sinks.all(|it| it.combine == Combine::Fold(Fold::Sum))
        };
        let outputs = 0..self.formula.outputs.len().min(u32::BITS as usize);
        outputs.filter(is_summed).fold(0, |bits, it| bits | 1 << it)
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    Load(Access),
    Position(Subscript),
    /// An output of [`Plan::uniforms`].
    Uniform(usize),
}

#[derive(Clone, Debug)]
pub struct Sink {
    pub access: Access,
    pub combine: Combine,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Input(usize),
    Output(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// Each element is written once.
    Store,
    /// Reduces over the serial indices, into a new tensor of the compute type.
    Fold(Fold),
    /// The running fold along the one serial index, into a new tensor of the compute type.
    Scan(Fold),
    /// Adds to an element that other points may hit too.
    Add,
}

/// On `bool`, `Max` is "any" and `Min` is "all".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    Prod,
    Max,
    Min,
}

impl Fold {
    /// The fold that is this reducer, if one is.
    pub fn of(reducer: Reducer) -> Option<Self> {
        match reducer {
            Reducer::Sum => Some(Self::Sum),
            Reducer::Prod => Some(Self::Prod),
            Reducer::Max | Reducer::Any => Some(Self::Max),
            Reducer::Min | Reducer::All => Some(Self::Min),
            _ => None,
        }
    }

    pub fn op(self) -> Op {
        match self {
            Self::Sum => Op::Add,
            Self::Prod => Op::Mul,
            Self::Max => Op::Maximum,
            Self::Min => Op::Minimum,
        }
    }

    /// The result over no elements.
    #[inline(always)]
    pub fn identity(self, dtype: DType) -> Scalar {
        let value = match (self, dtype) {
            (Self::Sum, _) | (Self::Max, DType::Bool) => 0.0,
            (Self::Prod, _) => 1.0,
            (Self::Max, _) => f64::NEG_INFINITY,
            (Self::Min, _) => f64::INFINITY,
        };
        Scalar::Float(value).cast(dtype)
    }
}
