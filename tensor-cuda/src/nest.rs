//! What a kernel's source depends on. Sizes, strides and addresses are words that come with each launch.

use indicial_ir::DType;
use indicial_ir::{
    formula::{Formula, Instruction},
    plan::{Combine, Source},
};
use smallvec::SmallVec;
use std::{
    hash::{Hash, Hasher},
    ops::Range,
};

/// Passes over common axes, and the elements that they touch at each point.
///
/// The axes are outer or inner. What involves an inner axis is wide, and the rest is narrow.
#[derive(Default, Hash)]
pub struct ThreadNest<'a> {
    pub cells: Vec<Register>,
    pub bodies: Vec<LaidPass<'a>>,
    /// The size of each axis; for the vector axis, in vectors. Where the flat position fits 32 bits, a
    /// reciprocal comes with it, which saves a division.
    pub sizes: SmallVec<[(Word, Option<Word>); 4]>,
    pub groups: SmallVec<[Group; 5]>,
    /// Linear functions of the axes.
    pub forms: Vec<SmallVec<[Stride; 4]>>,
    /// The axis along which each thread takes several lanes, and how many.
    pub vector: Option<(usize, usize)>,
}

/// A position in a launch's words.
#[derive(Clone, Copy, Hash)]
pub struct Word(pub usize);

/// Axes, innermost first, that are walked as one flat axis.
#[derive(Hash)]
pub struct Group {
    pub axes: Range<usize>,
    pub len: Word,
}

#[derive(Clone, Copy, Hash)]
pub enum Stride {
    Zero,
    One,
    Any(Word),
}

/// One access, which all passes of the kernel share through a register.
#[derive(Hash)]
pub struct Register {
    pub dtype: DType,
    /// A local that only ever lives in registers has none.
    pub address: Option<LaidAddress>,
    pub is_wide: bool,
    /// Whether its lanes are adjacent and aligned.
    pub is_packed: bool,
}

#[derive(Hash)]
pub struct LaidAddress {
    pub dtype: DType,
    pub origin: Word,
    /// Where the blocks of a quantised tensor start.
    pub blocks: Option<Word>,
    /// The offset from the subscripts that sizes alone prove to be in range.
    pub form: usize,
    /// The other subscripts, which are tested at each point.
    pub guards: Vec<LaidGuard>,
}

#[derive(Hash)]
pub struct LaidGuard {
    pub position: LaidPosition,
    pub size: Word,
    pub stride: Word,
}

#[derive(Hash)]
pub struct LaidPosition {
    pub start: Word,
    pub form: usize,
    /// The terms that are not linear, each with its factor.
    pub terms: Vec<(Word, LaidTerm)>,
}

#[derive(Hash)]
pub enum LaidTerm {
    Lookup(LaidAddress),
    Quotient(LaidPosition, Word),
    Remainder(LaidPosition, Word),
}

/// A pass, in terms of cells.
#[derive(Hash)]
pub struct LaidPass<'a> {
    pub formula: &'a Formula,
    pub inputs: SmallVec<[LaidInput; 3]>,
    pub outlets: SmallVec<[Outlet; 1]>,
    pub is_wide: bool,
}

impl LaidPass<'_> {
    /// The step of the formula that an outlet takes.
    pub fn step_of(&self, outlet: &Outlet) -> usize {
        match outlet.source {
            Source::Output(output) => self.formula.outputs[output],
            Source::Input(input) => (self.formula.steps.iter())
                .position(|it| it.0 == Instruction::Input(input))
                .expect("each input has a step"),
        }
    }

    pub fn loads(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| {
            if let LaidInput::Cell(cell) = input {
                Some(*cell)
            } else {
                None
            }
        })
    }
}

#[derive(Hash)]
pub enum LaidInput {
    Cell(usize),
    Position(LaidPosition),
    Uniform(Word),
}

pub struct Outlet {
    pub cell: usize,
    pub combine: Combine,
    pub source: Source,
    /// What a scan starts from in each piece but the first.
    pub carry: Option<LaidAddress>,
}

impl Hash for Outlet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let fold = if let Combine::Fold(fold) | Combine::Scan(fold) = self.combine {
            fold as u8
        } else {
            0
        };
        let source = match self.source {
            Source::Input(input) => (false, input),
            Source::Output(output) => (true, output),
        };
        (
            self.cell,
            std::mem::discriminant(&self.combine),
            fold,
            source,
            &self.carry,
        )
            .hash(state);
    }
}
