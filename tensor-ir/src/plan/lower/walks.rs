//! The statements of a stream as one stage for each walk, and ordinary stages for what those leave to do.

use super::*;
use crate::{
    plan::{Combine, Fold, Total, TotalKind, Walk, WalkMask, product::Factors},
    stream::{Leg, Part, Region, Route, as_shift},
};

/// A walk that is being put together. All indices are the stream's own, one for each class.
struct Draught {
    walk: Walk<Stage>,
    plane: Vec<IndexId>,
    /// What each read of a wide tensor stands for.
    inlined: HashMap<Value, Value>,
}

impl Lowering {
    pub(super) fn walks(&mut self, region: &Region, route: &Route) {
        let mut indices = HashMap::new();
        for (class, example) in region.examples() {
            let name = self.draft.program.indices[example].name.clone();
            let index = self.draft.program.add_index(name, Range::Axis);
            self.draft.rules.declare(index, Int::Size(example));
            indices.insert(class, index);
        }
        let (statements, mask) = (region.on_indices(&indices), region.mask_on(&indices));
        let last = route.walks.iter().map(|it| it.round).max().unwrap_or(0);
        for round in 0..=last {
            let legs = route.walks.iter().enumerate();
            for (number, leg) in legs.filter(|it| it.1.round == round) {
                let mut draught = Draught::new(leg, &indices);
                let rest = self.fill(&mut draught, &statements, &route.parts, number);
                if let Some(mask) = &mask {
                    self.add_mask(&mut draught, mask, region);
                }
                self.push_walk(draught.walk);
                for (at, value) in rest {
                    self.finish_total(&statements[at], value, indices[&leg.along]);
                }
            }
            for (statement, part) in statements.iter().zip(&route.parts) {
                if *part == (Part::Narrow { round }) {
                    self.statement(statement);
                }
            }
        }
    }

    /// Returns the statements whose totals are not their whole values, each with its value so far.
    fn fill(
        &mut self,
        draught: &mut Draught,
        statements: &[Statement],
        parts: &[Part],
        number: usize,
    ) -> Vec<(usize, Value)> {
        let mut needed = HashSet::new();
        let mut members = Vec::new();
        for (at, statement) in statements.iter().enumerate().rev() {
            let is_member = match parts[at] {
                Part::Total { walk, .. } => walk == number,
                Part::Narrow { .. } => false,
                Part::Map | Part::Score => needed.contains(&statement.target.tensor),
            };
            if is_member {
                statement.for_each_read(&mut |read| _ = needed.insert(read.tensor));
                members.push(at);
            }
        }
        let (mut rest, mut numbers) = (Vec::new(), HashMap::new());
        for &at in members.iter().rev() {
            let Statement { target, value, .. } = &statements[at];
            (self.target, self.scope) = (target.tensor, draught.plane.clone());
            let Part::Total { shift, .. } = parts[at] else {
                let value = match value {
                    Expr::Reduce(reducer, bound, terms) => {
                        self.score(draught, *reducer, bound[0], terms)
                    }
                    _ => self.inlined(draught, value),
                };
                let read = self.draft.load(target.clone());
                draught.inlined.insert(read, value);
                continue;
            };
            numbers.insert(at, draught.walk.totals.len());
            let kind = match shift {
                Some(shift) if shift == at => TotalKind::Shift,
                Some(shift) => TotalKind::Scaled(numbers[&shift]),
                None => TotalKind::Plain,
            };
            rest.extend(
                self.total(draught, &statements[at], kind)
                    .map(|it| (at, it)),
            );
        }
        rest
    }

    fn inlined(&mut self, draught: &Draught, expr: &Expr) -> Value {
        let value = self.value(expr);
        (self.draft.values).substitute(value, &mut draught.inlined.clone())
    }

    fn has(&self, value: Value, index: IndexId) -> bool {
        self.draft.values[value].indices.contains(&index)
    }

    /// The terms of a fold along an index as factors. Only a sum has any but the one.
    fn factors(&mut self, draught: &Draught, fold: Fold, terms: &Expr, index: IndexId) -> Factors {
        // The maps are still closed here, so that each is computed once.
        let terms = self.value(terms);
        let mut factors = match fold == Fold::Sum && self.has(terms, index) {
            true => Factors::of(&self.draft.values, terms, &[index]),
            false => Factors {
                inner: vec![terms],
                ..Factors::default()
            },
        };
        let mut known = draught.inlined.clone();
        let outer = factors.outer.iter_mut().map(|it| &mut it.1);
        for factor in factors.inner.iter_mut().chain(outer) {
            *factor = self.draft.values.substitute(*factor, &mut known);
        }
        factors
    }

    fn score(
        &mut self,
        draught: &mut Draught,
        reducer: Reducer,
        feature: IndexId,
        terms: &Expr,
    ) -> Value {
        let fold = Fold::of(reducer).unwrap_or(Fold::Sum);
        let mut factors = self.factors(draught, fold, terms, feature);
        let (passing, own): (Vec<_>, Vec<_>) =
            (factors.inner.iter()).partition(|&&it| self.has(it, draught.walk.along));
        if passing.iter().all(|&it| self.is_shared(draught, it))
            && let [Some(own), Some(passing)] = [own, passing].map(|side| self.product(&side))
        {
            let both = [own, passing].map(|it| self.rounded(it, Some(feature)));
            factors.inner = both.into();
        }
        let value = self.product(&factors.inner).expect("it has the feature");
        let access = (self.draft).temporary(self.dtype(value), draught.plane.clone());
        let mut score = self.draft.load(access.clone());
        let write = Write {
            access,
            value,
            combine: Combine::Fold(fold),
        };
        (draught.walk.scores).push(Stage::new(StageKind::Pass, vec![feature], write));
        score = self.with_outer(score, factors);
        match reducer {
            Reducer::Mean => self.mean(score, &[feature]),
            _ => score,
        }
    }

    /// Whether all rows see the same value, and it needs no score.
    fn is_shared(&self, draught: &Draught, value: Value) -> bool {
        !draught.walk.own.iter().any(|&it| self.has(value, it)) && !self.is_walked(draught, value)
    }

    /// Whether the value needs something that the walk itself computes.
    fn is_walked(&self, draught: &Draught, value: Value) -> bool {
        let reads = self.draft.values.accesses([value]);
        (draught.walk.passes().flat_map(|it| &it.writes)).any(|it| reads.contains(&&it.access))
    }

    /// The number of the map's sink for a value.
    fn sink(&mut self, draught: &mut Draught, value: Value) -> usize {
        let writes = &mut draught.walk.map.writes;
        (writes.iter().position(|it| it.value == value)).unwrap_or_else(|| {
            writes.push(Write {
                access: (self.draft).temporary(self.dtype(value), draught.plane.clone()),
                value,
                combine: Combine::Store,
            });
            writes.len() - 1
        })
    }

    /// A read of a value that the map computes.
    fn mapped(&mut self, draught: &mut Draught, value: Value) -> Value {
        let sink = self.sink(draught, value);
        self.draft
            .load(draught.walk.map.writes[sink].access.clone())
    }

    /// Adds a total. Unless that is the statement's tensor, returns its value with the factors that have left it.
    fn total(
        &mut self,
        draught: &mut Draught,
        statement: &Statement,
        mut kind: TotalKind,
    ) -> Option<Value> {
        let (target, along) = (&statement.target, draught.walk.along);
        let (reducer, bound, terms) = self.reduction(statement);
        let fold = match reducer {
            Reducer::ArgMax | Reducer::ArgMin => {
                kind = TotalKind::Position;
                [Fold::Min, Fold::Max][usize::from(reducer == Reducer::ArgMax)]
            }
            _ => Fold::of(reducer).unwrap_or(Fold::Sum),
        };
        let feature = { statement.indices().into_iter() }.find(|it| !draught.plane.contains(it));
        let factors = self.factors(draught, fold, &terms, along);
        let value = self.terms(draught, &factors.inner, feature);

        let dtype = reducer.fixed_result().unwrap_or(self.dtype(value));
        let is_final = bound.len() == 1
            && factors.outer.is_empty()
            && !factors.negated
            && reducer != Reducer::Mean
            && dtype == self.draft.dtypes[target.tensor]
            && (kind == TotalKind::Shift || matches!(statement.value, Expr::Reduce(..)));
        let rows = draught.plane.iter().copied().filter(|&it| it != along);
        let access = match is_final {
            true => target.clone(),
            false => self.draft.temporary(dtype, rows.chain(feature)),
        };
        let so_far = self.draft.load(access.clone());
        let write = Write {
            access,
            value,
            combine: Combine::Fold(fold),
        };
        draught.walk.totals.push(Total {
            pass: Stage::new(StageKind::Pass, vec![along], write),
            feature,
            kind,
        });
        (!is_final).then(|| self.with_outer(so_far, factors))
    }

    fn reduction<'a>(&self, statement: &'a Statement) -> (Reducer, &'a [IndexId], Expr) {
        if let Expr::Reduce(reducer, bound, terms) = &statement.value {
            return (*reducer, bound, (**terms).clone());
        }
        let typed = Typed {
            dtypes: self.draft.dtypes.clone(),
            ..Typed::empty(Program::default(), self.numbers.clone(), false)
        };
        let (values, along) = as_shift(&typed, &statement.value).expect("a total is a reduction");
        (Reducer::Max, along, Expr::Read(values.clone()))
    }

    /// The product of a total's factors, with what varies along the way but not with the feature left to the map.
    fn terms(&mut self, draught: &mut Draught, all: &[Value], feature: Option<IndexId>) -> Value {
        let varies = |this: &Self, value| feature.is_some_and(|it| this.has(value, it));
        let (operands, weights): (Vec<_>, Vec<_>) = all.iter().partition(|&&it| varies(self, it));
        let weight = self.product(&weights).map(|it| self.mapped(draught, it));
        let Some(mut operand) = self.product(&operands) else {
            return weight.expect("a product has factors");
        };
        let along = draught.walk.along;
        let parts = self.draft.values.find(operand, |it| !varies(self, it));
        if weight.is_some() && self.is_shared(draught, operand) && self.draft.rounding.is_some() {
            operand = self.rounded(operand, feature);
        } else {
            let mut replacements = HashMap::new();
            for part in parts {
                if self.has(part, along) || self.is_walked(draught, part) {
                    replacements.insert(part, self.mapped(draught, part));
                }
            }
            operand = self.draft.values.substitute(operand, &mut replacements);
        }
        weight.map_or(operand, |weight| self.call(Op::Mul, [weight, operand]))
    }

    fn add_mask(&mut self, draught: &mut Draught, mask: &Expr, region: &Region) {
        if !(mask.free_indices().iter()).all(|it| draught.plane.contains(it)) {
            return;
        }
        let (condition, holds) = match mask {
            Expr::Call(Op::Not, inner) => (&inner[0], false),
            _ => (mask, true),
        };
        let mut applies = self.constant(1.0, DType::Bool);
        for (slot, fill) in region.fills() {
            let both = [Expr::Number(slot), Expr::float(fill)].map(|it| it.cast(DType::F64));
            let is_fill = self.value(&Op::Eq.of(both));
            applies = self.call(Op::And, [applies, is_fill]);
        }
        let condition = self.value(condition);
        draught.walk.mask = Some(WalkMask {
            condition: self.sink(draught, condition),
            holds,
            applies: self.sink(draught, applies),
        });
    }

    fn push_walk(&mut self, walk: Walk<Stage>) {
        let value = self.constant(0.0, DType::I64);
        let is_inside = |read: &Access| {
            (walk.passes().flat_map(|it| &it.writes)).any(|it| it.access.tensor == read.tensor)
        };
        let reads = walk.passes().flat_map(|it| it.reads(&self.draft.values));
        let reads = reads.filter(|it| !is_inside(it)).cloned().collect();
        let write = |total: &Total<Stage>| Write {
            value,
            ..total.pass.writes[0].clone()
        };
        self.draft.stages.push(Stage {
            indices: [&walk.batch[..], &walk.own, &[walk.along]].concat(),
            serial: vec![walk.along],
            writes: walk.totals.iter().map(write).collect(),
            kind: StageKind::Walk(walk.into(), reads),
        });
    }

    /// Defines a statement's tensor from what a walk has folded along one of its indices.
    fn finish_total(&mut self, statement: &Statement, mut value: Value, along: IndexId) {
        let (reducer, bound, _) = self.reduction(statement);
        let others = Vec::from_iter(bound.iter().copied().filter(|&it| it != along));
        self.scope = statement.target.ordered_indices();
        if !others.is_empty() {
            value = self.fold(Fold::of(reducer).unwrap_or(Fold::Sum), &others, value);
        }
        if reducer == Reducer::Mean {
            value = self.mean(value, bound);
        }
        if let Expr::Call(Op::Clamp, parts) = &statement.value {
            let [low, high] = [1, 2].map(|end| self.value(&parts[end]));
            value = self.call(Op::Clamp, [value, low, high]);
        }
        self.store(StageKind::Pass, &statement.target, value);
    }
}

impl Draught {
    fn new(leg: &Leg, indices: &HashMap<usize, IndexId>) -> Self {
        let [batch, own] =
            [&leg.batch, &leg.own].map(|it| Vec::from_iter(it.iter().map(|it| indices[it])));
        let along = indices[&leg.along];
        let plane = [&batch[..], &own, &[along]].concat();
        let map = Stage {
            kind: StageKind::Pass,
            indices: plane.clone(),
            serial: vec![],
            writes: vec![],
        };
        Self {
            walk: Walk {
                batch,
                own,
                along,
                scores: vec![],
                map,
                totals: vec![],
                mask: None,
            },
            plane,
            inlined: HashMap::new(),
        }
    }
}
