//! Chooses the streams of a call, and those of them that run as kernels of their own.

use super::{
    Partition, Region, Route, Streamed,
    flatten::Flat,
    online, regions,
    wide::{self, Criteria},
};
use crate::{
    sizes::{SizeRules, Sizes},
    *,
};
use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

/// A value of up to so many elements is stored whole.
#[derive(Clone, Copy, PartialEq)]
pub struct Thresholds {
    pub tiled: usize,
    /// On a device with kernels for whole streams: the same for attention, and for any other stream that those can run.
    pub walked: Option<[usize; 2]>,
}

impl Thresholds {
    pub fn least(self) -> usize {
        self.walked.map_or(self.tiled, |[least, _]| least)
    }
}

/// The wide values of a call, and the route of each stream that has one. Calls with the same ones share a plan.
#[derive(Clone, PartialEq)]
pub struct WideSet {
    tensors: BTreeSet<TensorId>,
    routes: Vec<Option<Route>>,
}

/// A program that has a stream for some sizes.
pub struct Streamable {
    flat: Flat,
    trials: Mutex<Vec<Arc<Trial>>>,
}

/// The streams that some wide values would give.
struct Trial {
    tensors: BTreeSet<TensorId>,
    streamed: Streamed,
    rules: SizeRules,
    /// Each with those of the tensors that belong to it.
    regions: Vec<(Region, Vec<TensorId>)>,
}

impl Trial {
    fn routes<'a>(&'a self, sizes: &'a Sizes) -> impl Iterator<Item = Option<Route>> {
        let Streamed { typed, wide, .. } = &self.streamed;
        // The rewritten program has more indices, whose ranges follow from the same operands.
        let program = &typed.program;
        let shapes = program.operands().map(|it| &sizes.shapes[it][..]);
        let sizes = self.rules.resolve(program, shapes, sizes.numbers);
        (self.regions.iter()).map(move |it| it.0.route(typed, wide, sizes.as_ref().ok()?))
    }
}

impl Streamable {
    pub fn new(typed: &Typed) -> Option<Self> {
        let reduces = |it: &Statement| {
            it.mode.accumulates() || super::contains(&it.value, |it| matches!(it, Expr::Reduce(..)))
        };
        let flat = (typed.program.statements.iter().any(reduces)).then(|| Flat::new(typed))?;
        wide::may_have_some(&flat).then(|| Self {
            flat,
            trials: Mutex::default(),
        })
    }

    /// `None` if no value is wide.
    pub fn wide(&self, sizes: &Sizes, thresholds: Thresholds) -> Option<WideSet> {
        let tiled = Criteria::above(thresholds.tiled);
        let mut tensors = wide::find(&self.flat, sizes, tiled);
        let mut routes = vec![];
        if let Some([attention, other]) = thresholds.walked {
            for (least, takes_scores) in [(attention, true), (other, false)] {
                let criteria = Criteria {
                    least,
                    takes_scores,
                    ..tiled
                };
                let Some(trial) = self.trial(&wide::find(&self.flat, sizes, criteria)) else {
                    continue;
                };
                for (route, (_, members)) in trial.routes(sizes).zip(&trial.regions) {
                    if route.is_some_and(|it| it.is_attention || !takes_scores) {
                        tensors.extend(members);
                    }
                }
            }
            routes = self.trial(&tensors)?.routes(sizes).collect();
        }
        (!tensors.is_empty()).then_some(WideSet { tensors, routes })
    }

    pub fn streamed(&self, wide: &WideSet) -> Streamed {
        let mut streamed = self.flat.only_around(&wide.tensors);
        online::rewrite(&mut streamed);
        streamed.routes.clone_from(&wide.routes);
        streamed
    }

    fn trial(&self, tensors: &BTreeSet<TensorId>) -> Option<Arc<Trial>> {
        if tensors.is_empty() {
            return None;
        }
        let mut trials = self.trials.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = trials.iter().find(|it| it.tensors == *tensors) {
            return Some(known.clone());
        }
        let mut streamed = self.streamed(&WideSet {
            tensors: tensors.clone(),
            routes: vec![],
        });
        let (found, _) = regions(&mut streamed);
        let mut partition = Partition::of_wide(&streamed.typed.program, &streamed.wide);
        let with_members = |region: Region| {
            let targets = region.statements.iter().map(|it| it.target.tensor);
            let own: Vec<_> = targets.map(|it| partition.find(it)).collect();
            let members = tensors.iter().copied();
            let members = members.filter(|&it| own.contains(&partition.find(it)));
            let members = members.collect();
            (region, members)
        };
        trials.push(Arc::new(Trial {
            tensors: tensors.clone(),
            regions: found.into_iter().map(with_members).collect(),
            rules: SizeRules::new(&streamed.typed.program),
            streamed,
        }));
        trials.last().cloned()
    }
}
