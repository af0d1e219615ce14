//! The kernel of a whole stream.
//!
//! A block takes some rows of the plane and walks along them, 64 columns at a time. `tensor` or `ordinary` makes a tile
//! of scores in registers, `map` turns those into terms and weights, and the former multiplies the weights out. `mask`
//! leaves out tiles, and `ending` stores the totals.
//!
//! In the source, `s<n>` is a score, `t<n>` a total and `w<n>` the weights in a cell.

mod ending;
mod map;
mod mask;
mod ordinary;
mod tensor;

pub use ending::Ending;
pub use tensor::{Panel, Tuning};

use super::{Blueprint, Needs, Printer, scalar};
use crate::nest::*;
use indicial_ir::{
    DType,
    plan::{Combine, Fold, TotalKind, WalkMask},
};

/// The groups of the nest. Each feature follows as one of its own.
const ROWS: usize = 0;
const BATCH: usize = 1;
const ALONG: usize = 2;
pub const FIRST_FEATURE: usize = 3;

/// What an input varies with, inside a block.
#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Varies {
    Never,
    ByRow,
    ByColumn,
    ByBoth,
}

#[derive(Clone, Copy, Hash)]
pub struct Feature {
    pub group: usize,
    /// The positions that a block takes, rounded up to 4, 8, 32 or a multiple of 64.
    pub width: usize,
}

#[derive(Hash)]
pub struct TotalSource {
    pub kind: TotalKind,
    pub feature: Option<Feature>,
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Phase {
    Whole,
    /// Walks a piece of the way, and leaves its totals in the scratch memory.
    Piece,
    /// Joins the pieces.
    Join,
}

#[derive(Clone, Copy, Hash)]
pub struct WalkSource<'a> {
    /// Its bodies are the scores, the map and the totals.
    pub nest: &'a ThreadNest<'a>,
    /// For each input of each body.
    pub varies: &'a [Vec<Varies>],
    pub scores: &'a [Feature],
    pub totals: &'a [TotalSource],
    pub mask: Option<WalkMask>,
    /// `None` on the ordinary cores.
    pub tuning: Option<&'a Tuning>,
    /// How many blocks share the features of the totals.
    pub parts: usize,
    /// So many items of the batch run side by side, and share the cache.
    pub cohort: Word,
    pub phase: Phase,
    /// The number of pieces and the scratch memory, if there are several.
    pub pieces: Option<[Word; 2]>,
    pub endings: &'a [Ending<'a>],
}

impl<'a> WalkSource<'a> {
    pub fn rows(&self) -> usize {
        64 * self.tuning.map_or(1, |it| it.groups)
    }

    pub fn threads(&self) -> usize {
        2 * self.rows()
    }

    fn map(&self) -> &'a LaidPass<'a> {
        &self.nest.bodies[self.scores.len()]
    }

    fn total(&self, number: usize) -> &'a LaidPass<'a> {
        &self.nest.bodies[self.scores.len() + 1 + number]
    }

    /// The totals that have a feature.
    fn products(&self) -> impl Iterator<Item = (usize, Feature)> + use<'a> {
        let totals = self.totals.iter().enumerate();
        totals.filter_map(|(number, total)| Some((number, total.feature?)))
    }

    /// The map's outlet for a cell.
    fn outlet_of(&self, cell: usize) -> Option<usize> {
        self.map().outlets.iter().position(|it| it.cell == cell)
    }

    /// The cells through which products get their weights.
    fn weights(&self) -> Vec<usize> {
        let is_weight = |cell: &usize| {
            (self.products()).any(|(number, _)| self.total(number).loads().any(|it| it == *cell))
        };
        let cells = self.map().outlets.iter().map(|it| it.cell);
        cells.filter(is_weight).collect()
    }

    /// Declares the position along a group of one axis.
    fn place_on(&self, out: &mut Printer, group: usize, position: &str) {
        let axis = self.nest.groups[group].axes.start;
        put!(out, "const u64 x{axis} = {position};");
    }

    fn len(&self, group: usize) -> String {
        format!("(u32){}", self.nest.groups[group].len)
    }

    /// Finds the block's part of the features, its item of the batch and its first row.
    fn header(&self, out: &mut Printer) {
        let (rows, parts, cohort) = (self.rows(), self.parts, self.cohort);
        put!(out, "char* const shared = shared_memory();");
        put!(
            out,
            "const u32 rows = {}, len = {};",
            self.len(ROWS),
            self.len(ALONG)
        );
        put!(
            out,
            "const u32 strips = (rows + {rows} - 1) / {rows}, part = blockIdx.x % {parts};"
        );
        put!(
            out,
            "const u32 before = blockIdx.x / {parts} / ((u32){cohort} * strips) * (u32){cohort};"
        );
        put!(
            out,
            "const u32 members = least((u32){cohort}, {} - before);",
            self.len(BATCH)
        );
        put!(
            out,
            "const u32 within = blockIdx.x / {parts} - before * strips, item = before + within % members;"
        );
        put!(out, "u32 strip = within / members;");
        out.locate(BATCH, "item");
        self.declare_judge(out);
        put!(out, "const u32 top = strip * {rows};");
    }

    fn walk(&self, out: &mut Printer) {
        put!(
            out,
            "const u32 mine = top + {};",
            if self.rows() > 64 {
                "64 * group()"
            } else {
                "0"
            }
        );
        self.find_reach(out);
        self.declare_rows(out);
        self.start_totals(out);
        match self.tuning {
            Some(tuning) => self.on_tensor_cores(out, tuning),
            None => self.on_ordinary_cores(out),
        }
        self.lay_down_totals(out);
    }
}

/// How a body folds, and the type that it folds in.
fn fold_of(body: &LaidPass) -> (Fold, DType) {
    let outlet = &body.outlets[0];
    let Combine::Fold(fold) = outlet.combine else {
        unreachable!("scores and totals are folds")
    };
    (fold, body.formula.steps[body.step_of(outlet)].1)
}

fn identity(body: &LaidPass) -> String {
    let (fold, dtype) = fold_of(body);
    scalar::constant(fold.identity(dtype), dtype)
}

impl Blueprint for WalkSource<'_> {
    fn source(&self, words: usize) -> String {
        let mut out = Printer::new(self.nest);
        self.header(&mut out);
        match self.phase {
            Phase::Join => self.join_pieces(&mut out),
            _ => self.walk(&mut out),
        }
        put!(out, "__syncthreads();");
        match self.phase {
            Phase::Piece => self.leave_piece(&mut out),
            _ => self.end(&mut out),
        }
        let cores = match self.tuning {
            Some(tuning) => super::tiles(tuning.half),
            None => [super::BLOCK, include_str!("ordinary.cu")].concat(),
        };
        let [with, without] = self.tuning.map_or([2; 2], |it| it.blocks);
        let bounds = format!("{}, IF_WGMMA({with}, {without})", self.threads());
        out.finish_within(&(cores + include_str!("walk.cu")), &bounds, words)
    }

    fn needs(&self) -> Needs {
        let walking = match self.tuning {
            _ if self.phase == Phase::Join => 0,
            Some(tuning) => self.tensor_bytes(tuning),
            None => self.ordinary_bytes(),
        };
        Needs::tiled(
            walking.max(self.totals_bytes()),
            self.tuning.is_some() && self.phase != Phase::Join,
        )
    }
}
