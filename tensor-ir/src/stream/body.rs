//! The program for one tile of a stream.
//!
//! It defines a local for each tensor of the stream, and reads the others from the tile's start on. What is needed
//! outside is a place, which each tile assigns its part of, or folds its own result into.

use super::{Region, Tiling, as_shift, cuts::reduction};
use crate::{plan::Fold, rewrite::Rewrite, *};
use std::collections::{BTreeMap, HashMap};

pub struct TileBody {
    /// Its numbers are the surrounding program's, then the range of each of that one's indices, and then the cuts.
    pub typed: Typed,
    /// The surrounding program's tensor for each operand.
    pub operands: Vec<TensorId>,
    pub outputs: Vec<TensorId>,
    /// What must be filled with a value before the first tile.
    pub starts: Vec<(Access, Scalar)>,
    pub tiling: Tiling,
}

/// Gives the surrounding program a tensor with these axes.
pub type AddTensor<'a> = &'a mut dyn FnMut(DType, &[IndexId]) -> Access;

impl Region {
    /// `outer` has the types that tensors are stored in, and needs no statements.
    pub(crate) fn body(&self, outer: &Typed, add_tensor: AddTensor) -> TileBody {
        let ranges = outer.numbers.len();
        let starts = ranges + outer.program.indices.len();
        let mut numbers = outer.numbers.clone();
        numbers.resize(starts + 2 * self.cuts.cut.len(), DType::I64);
        let program = Program {
            numbers: numbers.len(),
            ..Program::default()
        };
        let mut writer = Writer {
            region: self,
            outer,
            typed: Typed::empty(program, numbers, false),
            ranges,
            first_start: starts,
            origins: vec![],
            locals: HashMap::new(),
            operands: HashMap::new(),
            indices: BTreeMap::new(),
            factors: HashMap::new(),
            starts: vec![],
            at: 0,
        };
        (0..self.statements.len()).for_each(|at| writer.write(at, add_tensor));
        let program = &writer.typed.program;
        let places = (program.operands()).filter(|&it| program.tensors[it].role == Role::Place);
        TileBody {
            operands: program.operands().map(|it| writer.origins[it]).collect(),
            outputs: places.map(|it| writer.origins[it]).collect(),
            starts: writer.starts,
            typed: writer.typed,
            tiling: self.cuts.tiling.clone(),
        }
    }
}

struct Writer<'a> {
    region: &'a Region,
    outer: &'a Typed,
    typed: Typed,
    /// The slots of the first whole range and of the first cut's start.
    ranges: usize,
    first_start: usize,
    /// The surrounding program's tensor for each of the body's.
    origins: Vec<TensorId>,
    locals: HashMap<TensorId, TensorId>,
    operands: HashMap<TensorId, TensorId>,
    /// The statement at hand, and the body's index for each of its own.
    at: usize,
    indices: BTreeMap<IndexId, IndexId>,
    /// For the statement of each shift, what its growth in this tile multiplies older sums by.
    factors: HashMap<usize, TensorId>,
    starts: Vec<(Access, Scalar)>,
}

impl Writer<'_> {
    /// The slot of the tile's start along an index of the statement at hand, if that is cut. The length follows it.
    fn start(&self, index: IndexId) -> Option<usize> {
        let cuts = &self.region.cuts;
        let class = cuts.classes.of[self.at].get(&index)?;
        let cut = cuts.cut.iter().position(|it| it == class)?;
        Some(self.first_start + 2 * cut)
    }

    fn range(&self, index: IndexId) -> Int {
        let literal = self.outer.program.literal_range(index);
        literal.map_or(Int::Number(self.ranges + index), Int::Literal)
    }

    fn add(&mut self, origin: TensorId, role: Role, dtype: DType) -> TensorId {
        self.origins.push(origin);
        let declared = self.outer.program.tensors.get(origin);
        (self.typed).add_tensor(declared.map_or("tile", |it| &it.name), role, dtype)
    }

    /// An access to a tensor of the surrounding program, within the tile.
    fn window(&mut self, access: &Access, role: Role, dtype: DType) -> Access {
        let known = self.operands.get(&access.tensor).copied();
        let tensor = known.unwrap_or_else(|| self.add(access.tensor, role, dtype));
        self.operands.insert(access.tensor, tensor);
        let subscripts = access.subscripts.iter().map(|it| self.subscript(it));
        Access {
            tensor,
            subscripts: subscripts.collect(),
        }
    }

    fn push(&mut self, target: &Access, mode: Mode, value: Expr) {
        let target = target.clone();
        (self.typed.program.statements).push(Statement {
            target,
            mode,
            value,
        });
    }

    /// Defines a local with the subscripts of another.
    fn define(&mut self, like: &Access, value: Expr) -> Access {
        let tensor = self.add(usize::MAX, Role::Defined, self.typed.dtype(&value));
        let target = Access {
            tensor,
            ..like.clone()
        };
        self.push(&target, Mode::Define, value);
        target
    }

    /// The tile's part of a tensor that starts as `first` everywhere.
    fn accumulator(&mut self, whole: &Access, dtype: DType, first: Scalar) -> Access {
        self.starts.push((whole.clone(), first.cast(dtype)));
        self.window(whole, Role::Place, dtype)
    }

    fn write(&mut self, at: usize, add_tensor: AddTensor) {
        let (region, outer) = (self.region, self.outer);
        let statement @ Statement { target, mode, .. } = &region.statements[at];
        self.at = at;
        self.indices.clear();
        for index in statement.indices() {
            let len = self.start(index).map(|start| Int::Number(start + 1));
            let range = Range::Given(len.unwrap_or_else(|| self.range(index)));
            let name = &outer.program.indices[index].name;
            (self.indices).insert(index, self.typed.program.add_index(name, range));
        }
        let value = self.expr(&statement.value);
        let (stored, dtype) = (outer.dtypes[target.tensor], self.typed.dtype(&value));
        if *mode != Mode::Define {
            let place = self.window(target, Role::Place, stored);
            return self.push(&place, *mode, value);
        }
        let tensor = self.add(target.tensor, Role::Defined, stored.compute());
        self.locals.insert(target.tensor, tensor);
        let local = self.access(target);
        let is_output = region.outputs.contains(&target.tensor);
        // Where a mask may leave a part unvisited, that part must have a value beforehand.
        let is_folded = |(reducer, bound): &(Reducer, &[IndexId])| {
            bound.iter().any(|&it| self.start(it).is_some())
                || is_output
                    && region.cuts.tiling.mask.is_some()
                    && reducer.fixed_result().is_none()
        };
        let Some((reducer, bound)) = reduction(outer, statement).filter(is_folded) else {
            self.push(&local, Mode::Define, value);
            if is_output {
                let place = self.window(target, Role::Place, stored);
                self.push(&place, Mode::Assign, Expr::Read(local));
            }
            return;
        };
        match (reducer, value) {
            (_, value) if as_shift(outer, &statement.value).is_some() => {
                self.running_shift(target, &local, value)
            }
            (Reducer::ArgMax | Reducer::ArgMin, Expr::Reduce(_, _, terms)) => {
                let best = add_tensor(self.typed.dtype(&terms), &target.ordered_indices());
                self.running_best(reducer, [target, &best], &local, bound[0], *terms);
            }
            (_, mut value) => {
                if let Expr::Reduce(reducer @ Reducer::Mean, ..) = &mut value {
                    *reducer = Reducer::Sum;
                    let sizes = bound.iter().map(|&it| Expr::Number(self.ranges + it));
                    let count = sizes.reduce(|all, size| all * size);
                    value = value / count.expect("a reduction binds an index").cast(dtype);
                }
                self.push(&local, Mode::Define, value);
                if is_output {
                    self.fold(target, local, Fold::of(reducer).unwrap_or(Fold::Sum));
                }
            }
        }
    }

    fn fold(&mut self, whole: &Access, local: Access, fold: Fold) {
        let dtype = self.typed.dtypes[local.tensor];
        let place = self.accumulator(whole, dtype, fold.identity(dtype));
        let mut old = Expr::Read(place.clone());
        let cuts = &self.region.cuts;
        if let Some(shift) = cuts.rescaled.get(&whole.tensor)
            && let Some(&factor) = self.factors.get(shift)
        {
            let rows = self.region.statements[*shift].target.ordered_indices();
            let own = |class| {
                cuts.classes
                    .index(self.at, class)
                    .map(|it| self.indices[&it])
            };
            let axes = cuts.classes.named(*shift, rows).into_iter().filter_map(own);
            old = old * Expr::Read(Access::whole(factor, axes));
        }
        let op = match (fold, dtype) {
            (Fold::Max, DType::Bool) => Op::Or,
            (Fold::Min, DType::Bool) => Op::And,
            _ => fold.op(),
        };
        self.push(&place, Mode::Assign, op.of([old, Expr::Read(local)]));
    }

    /// The local is the shift of all tiles so far.
    fn running_shift(&mut self, whole: &Access, local: &Access, own: Expr) {
        let dtype = self.typed.dtype(&own);
        let Expr::Cast(_, lowest) = &own.children()[1] else {
            unreachable!("a shift is clamped");
        };
        let Expr::Literal(lowest) = **lowest else {
            unreachable!("a shift is clamped to literals");
        };
        let place = self.accumulator(whole, dtype, lowest);
        let (old, new) = (Expr::Read(place.clone()), Expr::Read(local.clone()));
        self.push(local, Mode::Define, Op::Maximum.of([old.clone(), own]));
        let factor = self.define(local, Op::Exp.of([old - new.clone()]));
        self.factors.insert(self.at, factor.tensor);
        self.push(&place, Mode::Assign, new);
    }

    /// Keeps the first position of the extreme so far, and that extreme.
    fn running_best(
        &mut self,
        reducer: Reducer,
        [positions, extremes]: [&Access; 2],
        local: &Access,
        along: IndexId,
        terms: Expr,
    ) {
        let (fold, beats) = match reducer {
            Reducer::ArgMax => (Fold::Max, Op::Gt),
            _ => (Fold::Min, Op::Lt),
        };
        let (dtype, index) = (self.typed.dtype(&terms), self.indices[&along]);
        let mut all = local.clone();
        all.subscripts.push(Subscript::Whole(index));
        let mut terms = match terms {
            Expr::Read(read) if read.subscripts == all.subscripts => read,
            _ => self.define(&all, terms),
        };
        let found = Expr::Read(terms.clone()).over(reducer, &[index]);
        self.push(local, Mode::Define, found);
        terms.subscripts[local.subscripts.len()] = Subscript::looked_up(local.clone());
        let new = Expr::Read(terms);

        let extremes = self.accumulator(extremes, dtype, fold.identity(dtype));
        let old = Expr::Read(extremes.clone());
        let is_nan = |it: &Expr| Op::IsNan.of([it.clone()]);
        let is_first_nan = Op::And.of([is_nan(&new), Op::Not.of([is_nan(&old)])]);
        let wins = Op::Or.of([beats.of([new.clone(), old.clone()]), is_first_nan]);
        let wins = Expr::Read(self.define(local, wins));
        self.push(
            &extremes,
            Mode::Assign,
            Op::Select.of([wins.clone(), new, old]),
        );

        let positions = self.accumulator(positions, DType::I64, Scalar::Int(0));
        let start = Expr::Number(self.start(along).expect("the index is cut"));
        let choices = [
            wins,
            Expr::Read(local.clone()) + start,
            Expr::Read(positions.clone()),
        ];
        self.push(&positions, Mode::Assign, Op::Select.of(choices));
    }
}

impl Rewrite for Writer<'_> {
    fn access(&mut self, access: &Access) -> Access {
        let Some(&tensor) = self.locals.get(&access.tensor) else {
            return self.window(access, Role::Input, self.outer.dtypes[access.tensor]);
        };
        let subscript = |subscript: &Subscript| match subscript {
            Subscript::Whole(index) => Subscript::Whole(self.indices[index]),
            _ => self.subscript(subscript),
        };
        Access {
            tensor,
            subscripts: access.subscripts.iter().map(subscript).collect(),
        }
    }

    fn index(&self, index: IndexId) -> IndexId {
        self.indices[&index]
    }

    fn int(&self, int: &Int) -> Int {
        match int {
            Int::Size(index) => self.range(*index),
            Int::Product(factors) => Int::Product(factors.iter().map(|it| self.int(it)).collect()),
            Int::Sum(terms) => Int::Sum(terms.iter().map(|it| self.int(it)).collect()),
            Int::Axis(..) => unreachable!("only a plan names the size of an axis"),
            Int::Literal(_) | Int::Number(_) => int.clone(),
        }
    }

    fn leaf(&self, leaf: &Expr) -> Expr {
        let Expr::Index(index) = *leaf else {
            return leaf.clone();
        };
        let within = Expr::Index(self.index(index));
        (self.start(index).into_iter()).fold(within, |within, start| within + Expr::Number(start))
    }

    fn subscript(&mut self, subscript: &Subscript) -> Subscript {
        let members = subscript.members();
        if !members.is_empty() && members.iter().all(|&it| self.start(it).is_none()) {
            return match subscript {
                Subscript::Whole(index) => Subscript::Whole(self.index(*index)),
                _ => Subscript::Group(self.indices(members), None),
            };
        }
        let terms = subscript.as_terms(&Int::Size);
        let terms: Vec<_> = terms
            .iter()
            .map(|it| (it.atom.clone(), self.term(it)))
            .collect();
        // The binder lets the first number of a subscript move it without binding anew.
        let start = |(atom, term): &(Atom, Term)| {
            let Atom::Index(index) = atom else {
                return None;
            };
            let start = Int::Number(self.start(*index)?);
            Some(Term {
                factor: Int::Product(vec![term.factor.clone(), start]),
                atom: Atom::One,
            })
        };
        let starts: Vec<_> = terms.iter().filter_map(start).collect();
        Subscript::Sum(
            starts
                .into_iter()
                .chain(terms.into_iter().map(|it| it.1))
                .collect(),
        )
    }
}
