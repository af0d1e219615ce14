//! Whether a stream can run as a few kernels that each walk along one axis, and which those are.
//!
//! The wide values lie in a *plane*. Those that are reductions, the *scores*, and the reductions of the plane, the
//! *totals*, may each have one more index, a *feature*. All else is elementwise, and stays in registers.

use super::{
    Region, Renaming, as_shift, contains,
    cuts::{Class, Members, reduction},
    plain_indices, reads,
};
use crate::{plan::Fold, rewrite::Rewrite, sizes::Sizes, *};
use std::collections::{BTreeSet, HashMap};

/// With more positions along a feature, a product is better left to the kernels of products.
pub(super) const MOST_FEATURES: usize = 256;
/// Kernels count rows and steps in 32 bits.
const MOST_POSITIONS: usize = 1 << 30;
/// A kernel has registers for so many scores and products, shared memory for so many bytes of the inputs of one of
/// those, and room in its argument for so many inputs in all.
const MOST_FOLDS: usize = 4;
const MOST_STAGED_BYTES: usize = 56;
const MOST_INPUTS: usize = 32;

/// What a statement of a stream is to its kernels. One of a higher round needs the results of lower ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Map,
    Score,
    /// It uses no wide value, and runs after the walks of its round.
    Narrow {
        round: usize,
    },
    Total {
        walk: usize,
        /// The statement of the running maximum that it is, or that scales it.
        shift: Option<usize>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Leg {
    pub round: usize,
    pub along: Class,
    /// The rest of the plane, as the classes that share the operands along the way and those that do not.
    pub own: Vec<Class>,
    pub batch: Vec<Class>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Route {
    /// For each statement.
    pub parts: Vec<Part>,
    pub walks: Vec<Leg>,
    /// Whether exponentials of the scores weigh a product.
    pub is_attention: bool,
}

/// What an expression is made of, with its maps looked through.
#[derive(Clone, Default)]
struct Makeup {
    /// Each read from memory and each value of an index, on classes.
    inputs: Vec<Expr>,
    /// The statements of its scores, and of the other results of the stream that it reads.
    scores: BTreeSet<usize>,
    results: BTreeSet<usize>,
    is_wide: bool,
    has_exponential: bool,
}

impl Makeup {
    fn add_input(&mut self, input: Expr) {
        if !self.inputs.contains(&input) {
            self.inputs.push(input);
        }
    }

    /// The classes of each read from memory.
    fn reads(&self) -> impl Iterator<Item = BTreeSet<Class>> {
        self.inputs.iter().filter_map(|input| match input {
            Expr::Read(read) => Some(read.indices()),
            _ => None,
        })
    }

    fn add(&mut self, other: &Self) {
        (other.inputs.iter()).for_each(|it| self.add_input(it.clone()));
        self.scores.extend(&other.scores);
        self.results.extend(&other.results);
        self.has_exponential |= other.has_exponential;
    }
}

struct Router<'a> {
    members: Members<'a>,
    sizes: &'a Sizes<'a>,
    plane: Vec<Class>,
    route: Route,
    makeups: Vec<Makeup>,
    /// The statement of each tensor that the stream defines.
    definitions: HashMap<TensorId, usize>,
}

impl Region {
    pub(super) fn route(
        &self,
        typed: &Typed,
        wide: &BTreeSet<TensorId>,
        sizes: &Sizes,
    ) -> Option<Route> {
        let (statements, classes) = (&self.statements[..], &self.cuts.classes);
        let all = statements.iter().enumerate();
        let (first, principal) = (all.filter(|it| wide.contains(&it.1.target.tensor)).rev())
            .max_by_key(|(_, it)| (reduction(typed, it).is_some(), it.target.subscripts.len()))?;
        let mut router = Router {
            members: Members {
                typed,
                statements,
                outputs: &self.outputs,
                classes,
            },
            sizes,
            plane: classes.named(first, principal.target.ordered_indices()),
            route: Route {
                parts: vec![],
                walks: vec![],
                is_attention: false,
            },
            makeups: vec![],
            definitions: HashMap::new(),
        };
        (0..statements.len()).try_for_each(|at| router.place(at, wide, &self.cuts.rescaled))?;
        (0..router.route.walks.len()).try_for_each(|it| router.fits(it).then_some(()))?;
        let route = router.route;
        let shares_operands = route.walks.iter().all(|it| !it.own.is_empty());
        (!route.walks.is_empty() && (shares_operands || route.is_attention)).then_some(route)
    }

    /// One index of each class.
    pub(crate) fn examples(&self) -> impl Iterator<Item = (Class, IndexId)> {
        let classes = &self.cuts.classes;
        let all: BTreeSet<_> = classes.of.iter().flat_map(|it| it.values()).collect();
        all.into_iter().map(|&it| (it, classes.examples[it]))
    }

    /// The statements, with one index for each class.
    pub(crate) fn on_indices(&self, indices: &HashMap<Class, IndexId>) -> Vec<Statement> {
        let all = self.statements.iter().zip(&self.cuts.classes.of);
        all.map(|(statement, of)| Renaming(|index| indices[&of[&index]]).statement(statement))
            .collect()
    }

    /// Its mask on those indices, unless that needs a value of the stream itself.
    pub(crate) fn mask_on(&self, indices: &HashMap<Class, IndexId>) -> Option<Expr> {
        let mask = self.cuts.tiling.mask.as_ref()?;
        let condition = Renaming(|class| indices[&class]).expr(mask.condition());
        let mut is_given = true;
        condition.for_each_access(&mut |read| {
            is_given &= (self.statements.iter()).all(|it| it.target.tensor != read.tensor)
        });
        is_given.then_some(condition)
    }

    /// See [`Mask::fills`](super::Mask::fills).
    pub(crate) fn fills(&self) -> impl Iterator<Item = (usize, f64)> {
        self.cuts.tiling.mask.iter().flat_map(|mask| mask.fills())
    }
}

impl Router<'_> {
    fn size(&self, class: Class) -> usize {
        self.sizes.indices[self.members.classes.examples[class]]
    }

    fn volume<'a>(&self, classes: impl IntoIterator<Item = &'a Class>) -> usize {
        (classes.into_iter()).fold(1, |all, &it| all.saturating_mul(self.size(it)))
    }

    fn round(&self, at: usize) -> usize {
        match self.route.parts[at] {
            Part::Narrow { round } => round,
            Part::Total { walk, .. } => self.route.walks[walk].round,
            Part::Map | Part::Score => unreachable!("a wide value is no result"),
        }
    }

    /// Whether one kernel has room for the walk.
    fn fits(&self, walk: usize) -> bool {
        let is_own = |at: &usize| matches!(self.route.parts[*at], Part::Total { walk: own, .. } if own == walk);
        let totals = Vec::from_iter((0..self.makeups.len()).filter(is_own));
        let mut all = Makeup::default();
        totals.iter().for_each(|&it| all.add(&self.makeups[it]));
        let scores = Vec::from_iter(all.scores.iter().copied());
        scores.iter().for_each(|&it| all.add(&self.makeups[it]));

        let has_feature =
            |classes: BTreeSet<Class>| classes.iter().any(|it| !self.plane.contains(it));
        let products =
            Vec::from_iter(totals.iter().copied().filter(|&at| {
                has_feature(self.members.classes.of[at].values().copied().collect())
            }));
        let bytes = |input: &Expr| match input {
            Expr::Read(read) => self.members.typed.dtypes[read.tensor].compute().size(),
            _ => size_of::<i64>(),
        };
        let stages_little = |at: usize, is_score: bool| {
            let is_staged = |input: &&Expr| {
                is_score || !matches!(input, Expr::Read(read) if !has_feature(read.indices()))
            };
            let staged = self.makeups[at].inputs.iter().filter(is_staged);
            staged.map(bytes).sum::<usize>() <= MOST_STAGED_BYTES
        };
        scores.len().max(products.len()) <= MOST_FOLDS
            && all.inputs.len() + totals.len() <= MOST_INPUTS
            && scores.iter().all(|&it| stages_little(it, true))
            && products.iter().all(|&it| stages_little(it, false))
    }

    fn makeup(&self, at: usize) -> Option<Makeup> {
        let Members {
            statements,
            classes,
            ..
        } = self.members;
        let statement = &statements[at];
        let mut makeup = Makeup::default();
        let mut is_gathered = false;
        statement.value.walk(&mut |expr| match expr {
            Expr::Call(Op::Exp, _) => makeup.has_exponential = true,
            Expr::Index(index) => makeup.add_input(Expr::Index(classes.of[at][index])),
            Expr::Read(read) | Expr::Pad(read, _) => {
                let mut is_looked_up = |lookup: &Access| {
                    let part = self.definitions.get(&lookup.tensor);
                    is_gathered |= part
                        .is_some_and(|&it| matches!(self.route.parts[it], Part::Map | Part::Score));
                };
                (read.subscripts.iter()).for_each(|it| it.for_each_lookup(&mut is_looked_up));
            }
            _ => {}
        });
        for read in reads(statement) {
            let source = self.definitions.get(&read.tensor).copied();
            match source.map(|it| (it, self.route.parts[it])) {
                Some((source, part @ (Part::Map | Part::Score))) => {
                    plain_indices(read)?;
                    makeup.is_wide = true;
                    if part == Part::Map {
                        makeup.add(&self.makeups[source]);
                    } else {
                        makeup.scores.insert(source);
                        makeup.results.extend(&self.makeups[source].results);
                    }
                }
                _ => {
                    makeup.results.extend(source);
                    makeup.add_input(Expr::Read(read.rename(&|it| classes.of[at][&it])));
                }
            }
        }
        (!is_gathered).then_some(makeup)
    }

    fn place(
        &mut self,
        at: usize,
        wide: &BTreeSet<TensorId>,
        rescaled: &HashMap<TensorId, usize>,
    ) -> Option<()> {
        let Members {
            typed,
            statements,
            outputs,
            classes,
        } = self.members;
        let statement @ Statement { target, value, .. } = &statements[at];
        let all: BTreeSet<_> = classes.of[at].values().copied().collect();
        (statement.mode == Mode::Define && all.len() == classes.of[at].len()).then_some(())?;
        let makeup = self.makeup(at)?;
        let is_wide = wide.contains(&target.tensor);
        let features = Vec::from_iter(all.iter().copied().filter(|it| !self.plane.contains(it)));
        if is_wide || makeup.is_wide {
            plain_indices(target)?;
            let is_small = features.len() < 2 && self.volume(&features) <= MOST_FEATURES;
            (is_small && !contains(value, |it| matches!(it, Expr::Along(..)))).then_some(())?;
        }
        let covers_the_plane = self.plane.iter().all(|it| all.contains(it));
        let part = match reduction(typed, statement) {
            _ if is_wide && outputs.contains(&target.tensor) => return None,
            None if is_wide => Part::Map,
            Some((reducer, _)) if is_wide => {
                let is_fold = Fold::of(reducer).is_some() || reducer == Reducer::Mean;
                let suits = is_fold
                    && as_shift(typed, value).is_none()
                    && covers_the_plane
                    && self.members.reduced(at) == features
                    && makeup.scores.is_empty();
                suits.then_some(Part::Score)?
            }
            _ if !makeup.is_wide => {
                let rounds = makeup.results.iter().map(|&it| self.round(it));
                Part::Narrow {
                    round: rounds.max().unwrap_or(0),
                }
            }
            Some((reducer, _)) if covers_the_plane => {
                self.total(at, reducer, &makeup, features.first().copied(), rescaled)?
            }
            _ => return None,
        };
        self.route.parts.push(part);
        self.makeups.push(makeup);
        self.definitions.insert(target.tensor, at);
        Some(())
    }

    fn total(
        &mut self,
        at: usize,
        reducer: Reducer,
        makeup: &Makeup,
        feature: Option<Class>,
        rescaled: &HashMap<TensorId, usize>,
    ) -> Option<Part> {
        let reduced = self.members.reduced(at);
        let in_plane = self.plane.iter().filter(|it| reduced.contains(it));
        let along = *in_plane.max_by_key(|&&it| self.size(it))?;
        let is_whole = reduced.len() == 1;
        // What is still to be folded after the walk is stored.
        let leaves_little = is_whole || self.volume(&feature) * 2 <= self.size(along);
        let suits_a_position = reducer.fixed_result().is_none() || is_whole && feature.is_none();
        let rows = self.volume(self.plane.iter().filter(|&&it| it != along));
        (leaves_little && suits_a_position && rows.max(self.size(along)) <= MOST_POSITIONS)
            .then_some(())?;

        let is_running =
            |shift: &usize| matches!(self.route.parts[*shift], Part::Total { shift: Some(_), .. });
        let scaled_by = rescaled.get(&self.members.statements[at].target.tensor);
        let scaled_by = scaled_by.copied().filter(is_running);
        let others = makeup.results.iter().filter(|&&it| Some(it) != scaled_by);
        let rounds = others.map(|&it| self.round(it) + 1);
        let round = rounds.chain(scaled_by.map(|it| self.round(it))).max();
        let round = round.unwrap_or(1);
        let shift = match scaled_by {
            Some(shift) => (self.round(shift) == round).then_some(shift),
            None => (is_whole && feature.is_none() && rescaled.values().any(|&it| it == at))
                .then_some(at),
        };

        let known = (self.route.walks.iter()).position(|it| (it.round, it.along) == (round, along));
        let walk = known.unwrap_or_else(|| {
            self.route.walks.push(Leg {
                round,
                along,
                own: vec![],
                batch: vec![along],
            });
            self.route.walks.len() - 1
        });
        let of_scores = makeup
            .scores
            .iter()
            .flat_map(|&it| self.makeups[it].reads());
        let of_terms = makeup
            .reads()
            .filter(|it| feature.is_some_and(|f| it.contains(&f)));
        let staged = of_scores.chain(of_terms).filter(|it| it.contains(&along));
        let leg = &mut self.route.walks[walk];
        let apart: BTreeSet<_> = staged.flatten().chain(leg.batch.clone()).collect();
        let rest = self.plane.iter().copied().filter(|&it| it != along);
        (leg.batch, leg.own) = rest.partition(|it| apart.contains(it));
        self.route.is_attention |= feature.is_some() && makeup.has_exponential;
        Some(Part::Total { walk, shift })
    }
}
