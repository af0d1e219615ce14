//! Seeded random programs that are valid for any sizes.
//!
//! Every index belongs to one of a few classes, and a run picks a size per class. The program's first
//! numbers are those sizes, and the last is a float.

mod attention;
mod edges;
mod sparse;

use fastrand::Rng;
use indicial_ir::*;

pub const CLASSES: usize = 4;
/// Tensors of positions hold values below this.
pub const POSITIONS: usize = 3;

/// The size of an axis: `constant + Σ factor * class`, or the product of two classes.
#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    Class(usize),
    Product(usize, usize),
    Linear(usize, Vec<(usize, usize)>),
}

impl Extent {
    pub fn size(&self, classes: &[usize]) -> usize {
        match self {
            Self::Class(class) => classes[*class],
            Self::Product(outer, inner) => classes[*outer] * classes[*inner],
            Self::Linear(constant, terms) => {
                constant
                    + terms
                        .iter()
                        .map(|&(factor, class)| factor * classes[class])
                        .sum::<usize>()
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Description {
    pub dtype: DType,
    pub extents: Vec<Extent>,
    pub holds_positions: bool,
    pub is_sparse: bool,
    /// Whether it holds only the small numbers that it was given, which no rounding has touched.
    is_exact: bool,
}

pub struct Case {
    pub program: Program,
    pub tensors: Vec<Description>,
    /// The class of each index.
    pub classes: Vec<usize>,
    pub dtype: DType,
    /// Whether its operands should hold the extreme values of their types. Its results are then exact.
    pub is_at_edges: bool,
    scope: Vec<IndexId>,
    rng: Rng,
}

fn types_where(is_wanted: impl Fn(DType) -> bool) -> Vec<DType> {
    DType::ALL.into_iter().filter(|it| is_wanted(*it)).collect()
}

fn is_real_number(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_integer()
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // `f32` has the most kernels of its own, so it is drawn most often.
        let mut types = vec![DType::F32; 8];
        types.extend(types_where(is_real_number));
        let dtype = rng.choice(types).unwrap();
        Self::generate(rng, dtype)
    }

    pub fn of_type(seed: u64, dtype: DType) -> Self {
        Self::generate(Rng::with_seed(seed), dtype)
    }

    fn empty(rng: Rng, dtype: DType) -> Self {
        let program = Program {
            numbers: CLASSES + 1,
            ..Program::default()
        };
        Self {
            program,
            tensors: vec![],
            classes: vec![],
            dtype,
            is_at_edges: false,
            scope: vec![],
            rng,
        }
    }

    fn generate(rng: Rng, dtype: DType) -> Self {
        Self::empty(rng, dtype).with_statements()
    }

    fn with_statements(mut self) -> Self {
        let statements = self.rng.usize(1..=4);
        (0..statements).for_each(|number| self.statement(number + 1 == statements));
        self
    }

    pub fn typed(&self) -> Typed {
        let operands = self.program.operands().map(|tensor| {
            (
                self.tensors[tensor].dtype,
                self.tensors[tensor].extents.len(),
            )
        });
        let numbers = [DType::I64; CLASSES]
            .into_iter()
            .chain([DType::F64])
            .collect();
        verify(&self.program).unwrap();
        elaborate(
            &self.program,
            &Signature {
                operands: operands.collect(),
                numbers,
            },
        )
        .unwrap()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> Option<T> {
        self.rng.choice(options).cloned()
    }

    fn index(&mut self, class: usize) -> IndexId {
        self.classes.push(class);
        self.program.add_index(
            format!("i{}", self.classes.len()),
            Range::Given(Int::Number(class)),
        )
    }

    fn indices(&mut self, count: usize) -> Vec<IndexId> {
        let mut classes: Vec<_> = (0..CLASSES).collect();
        if self.one_in(2) {
            self.rng.shuffle(&mut classes);
        }
        if self.one_in(6) {
            classes[1] = classes[0];
        }
        classes
            .into_iter()
            .take(count)
            .map(|class| self.index(class))
            .collect()
    }

    fn tensor(&mut self, role: Role, dtype: DType, axes: Vec<(Subscript, Extent)>) -> Access {
        let (subscripts, extents) = axes.into_iter().unzip();
        self.tensors.push(Description {
            dtype,
            extents,
            holds_positions: false,
            is_sparse: false,
            is_exact: role == Role::Input,
        });
        Access {
            tensor: self
                .program
                .add_tensor(format!("t{}", self.tensors.len()), role),
            subscripts,
        }
    }

    fn statement(&mut self, is_last: bool) {
        let rank = self.rng.usize(..=3);
        self.scope = self.indices(rank);
        let (scope, depth) = (self.scope.clone(), self.rng.usize(..=3));
        if !self.one_in(4) || self.must_not_round() {
            let (value, axes) = (self.value(depth, false), self.covering(&scope));
            let target = self.tensor(Role::Defined, self.dtype, axes);
            if is_last || self.one_in(4) {
                self.program.results.push(target.tensor);
            }
            return self.program.statements.push(Statement {
                target,
                mode: Mode::Define,
                value,
            });
        }
        let old = self
            .existing(|role, it| role != Role::Input && !it.holds_positions)
            .filter(|_| self.one_in(2));
        let target = old.unwrap_or_else(|| {
            let axes = self.axes(&scope, false);
            self.tensor(Role::Place, self.dtype, axes)
        });
        self.scope = target.ordered_indices();
        let modes = [
            Mode::Update(Op::Add),
            Mode::Update(Op::Sub),
            Mode::Update(Op::Mul),
            Mode::Assign,
            Mode::Assign,
        ];
        let allowed = if self.program.is_injective(&target, true) {
            modes.len()
        } else {
            2
        };
        let (mode, value) = (modes[self.rng.usize(..allowed)], self.value(depth, false));
        self.program.statements.push(Statement {
            target,
            mode,
            value,
        });
    }

    /// Starts a statement with an index of each of these classes.
    fn begin(&mut self, classes: &[usize]) -> Vec<IndexId> {
        self.scope = classes.iter().map(|&class| self.index(class)).collect();
        self.scope.clone()
    }

    fn plain_axes(&self, indices: &[IndexId]) -> Vec<(Subscript, Extent)> {
        indices
            .iter()
            .map(|&index| (Subscript::Whole(index), Extent::Class(self.classes[index])))
            .collect()
    }

    /// Ends a statement by defining a tensor with an axis for each of its indices.
    fn define(&mut self, value: Expr) -> TensorId {
        let target = self.tensor(Role::Defined, self.dtype, self.plain_axes(&self.scope));
        self.program.statements.push(Statement {
            target: target.clone(),
            mode: Mode::Define,
            value,
        });
        target.tensor
    }

    /// Axes that the indices cover exactly.
    fn covering(&mut self, mut indices: &[IndexId]) -> Vec<(Subscript, Extent)> {
        let mut axes = Vec::new();
        while let [first, rest @ ..] = indices {
            indices = rest;
            axes.push(match rest {
                [second, rest @ ..] if self.one_in(8) => {
                    indices = rest;
                    (
                        Subscript::Group(vec![*first, *second], None),
                        Extent::Product(self.classes[*first], self.classes[*second]),
                    )
                }
                _ => (
                    Subscript::Whole(*first),
                    Extent::Class(self.classes[*first]),
                ),
            });
        }
        axes
    }

    /// Axes of any kind that use all of `indices`.
    fn axes(&mut self, indices: &[IndexId], may_leave: bool) -> Vec<(Subscript, Extent)> {
        let mut indices = indices.to_vec();
        if self.one_in(2) {
            self.rng.shuffle(&mut indices);
        }
        let (mut plain, mut axes) = (Vec::new(), Vec::new());
        while let Some(index) = indices.pop() {
            if may_leave || self.one_in(6) {
                let partner = if self.one_in(3) { indices.pop() } else { None };
                axes.push(self.computed(index, partner, may_leave));
            } else {
                plain.insert(0, index);
            }
        }
        plain.extend(self.pick(&plain).filter(|_| self.one_in(20)));
        axes.extend(self.covering(&plain));
        let turn = self.rng.usize(..=axes.len());
        axes.rotate_left(if self.one_in(3) { turn } else { 0 });
        axes
    }

    fn computed(
        &mut self,
        index: IndexId,
        partner: Option<IndexId>,
        may_leave: bool,
    ) -> (Subscript, Extent) {
        let offset = self.rng.usize(..3);
        let mut terms = vec![term(
            offset as i64 - if may_leave { 2 } else { 0 },
            Atom::One,
        )];
        let (mut constant, mut reach) = (offset + 1, Vec::new());
        for index in [index].into_iter().chain(partner) {
            let (class, step) = (self.classes[index], self.rng.usize(1..3));
            match self.rng.u32(..8) {
                0 => {
                    let lookup = self.tensor(
                        Role::Input,
                        DType::I32,
                        vec![(Subscript::Whole(index), Extent::Class(class))],
                    );
                    self.tensors[lookup.tensor].holds_positions = true;
                    terms.push(term(1, Atom::Lookup(lookup)));
                    constant += POSITIONS;
                    continue;
                }
                1 => terms.push(term(
                    1,
                    Atom::Quotient(Subscript::Whole(index), Int::Literal(2)),
                )),
                2 => terms.extend([
                    Term {
                        factor: Int::Number(class),
                        atom: Atom::One,
                    },
                    term(-1, Atom::Index(index)),
                ]),
                _ => terms.push(term(step as i64, Atom::Index(index))),
            }
            reach.push((if may_leave { 1 } else { step }, class));
        }
        (
            Subscript::Sum(terms),
            Extent::Linear(constant - usize::from(may_leave), reach),
        )
    }

    /// An access to a tensor that the program already has.
    fn existing(&mut self, suits: impl Fn(Role, &Description) -> bool) -> Option<Access> {
        let options: Vec<_> = (0..self.tensors.len())
            .filter(|&id| suits(self.program.tensors[id].role, &self.tensors[id]))
            .collect();
        let tensor = if self.one_in(2) {
            *options.last()?
        } else {
            self.pick(&options)?
        };
        let mut subscripts = Vec::new();
        for extent in self.tensors[tensor].extents.clone() {
            let mut of_class = |class| {
                let options: Vec<_> = self
                    .scope
                    .iter()
                    .copied()
                    .filter(|&index| self.classes[index] == class)
                    .collect();
                self.pick(&options)
            };
            subscripts.push(match extent {
                Extent::Class(class) => match of_class(class) {
                    Some(index) if self.one_in(8) => {
                        let next =
                            Subscript::Sum(vec![term(1, Atom::Index(index)), term(1, Atom::One)]);
                        Subscript::Sum(vec![term(1, Atom::Remainder(next, Int::Number(class)))])
                    }
                    Some(index) => Subscript::Whole(index),
                    None => self
                        .one_in(4)
                        .then(|| Subscript::constant(Int::Literal(0)))?,
                },
                Extent::Product(outer, inner) => {
                    Subscript::Group(vec![of_class(outer)?, of_class(inner)?], None)
                }
                Extent::Linear(..) => Subscript::constant(Int::Literal(0)),
            });
        }
        Some(Access { tensor, subscripts })
    }

    fn some_of_scope(&mut self) -> Vec<IndexId> {
        let keeps_all = self.one_in(3);
        self.scope
            .clone()
            .into_iter()
            .filter(|_| keeps_all || !self.one_in(3))
            .collect()
    }

    fn read(&mut self, indices: &[IndexId]) -> Expr {
        let (axes, is_cast) = (self.axes(indices, false), self.one_in(10));
        let stored = if is_cast {
            self.pick(&types_where(|it| !it.is_complex())).unwrap()
        } else {
            self.dtype
        };
        let read = Expr::Read(self.tensor(Role::Input, stored, axes));
        if is_cast { read.cast(self.dtype) } else { read }
    }

    fn leaf(&mut self, is_exact: bool) -> Expr {
        let (dtype, indices) = (self.dtype, self.some_of_scope());
        match (self.rng.u32(..16), indices.first()) {
            (0, _) => Expr::int(self.rng.i64(-2..=3)).cast(dtype),
            (1, _) => Expr::Number(CLASSES).cast(dtype),
            (2, Some(&index)) => Op::Rem.of([Expr::Index(index), Expr::int(3)]).cast(dtype),
            (3, _) => {
                let axes = self.axes(&indices, true);
                Expr::Pad(
                    self.tensor(Role::Input, dtype, axes),
                    Expr::int(self.rng.i64(0..2)).into(),
                )
            }
            (4..=11, _) => {
                let suits = |_, it: &Description| {
                    it.dtype == dtype
                        && !it.is_sparse
                        && (it.is_exact || !is_exact || dtype.is_integer())
                };
                self.existing(suits)
                    .map_or_else(|| self.read(&indices), Expr::Read)
            }
            _ => self.read(&indices),
        }
    }

    fn condition(&mut self, depth: usize) -> Expr {
        let compare = self.pick(&[Op::Lt, Op::Ge, Op::Eq, Op::Ne]).unwrap();
        match (self.rng.u32(..6), &self.some_of_scope()[..]) {
            (0, &[first, .., last]) => compare.of([Expr::Index(first), Expr::Index(last)]),
            (1, _) if depth > 0 => {
                let logic = if self.one_in(2) { Op::And } else { Op::Or };
                logic.of([
                    self.condition(depth - 1),
                    Op::Not.of([self.condition(depth - 1)]),
                ])
            }
            (2, _) if depth > 0 => self.reduce(&[Reducer::Any, Reducer::All], |this, _| {
                this.condition(depth - 1)
            }),
            _ => compare.of([self.value(depth.min(1), true), self.leaf(true)]),
        }
    }

    fn reduce(
        &mut self,
        reducers: &[Reducer],
        body: impl FnOnce(&mut Self, &[IndexId]) -> Expr,
    ) -> Expr {
        let (reducer, outer) = (self.pick(reducers).unwrap(), self.scope.len());
        let unused = (0..CLASSES).find(|class| {
            self.scope
                .iter()
                .all(|&index| self.classes[index] != *class)
        });
        let class = unused
            .filter(|_| !self.one_in(4))
            .unwrap_or_else(|| self.rng.usize(..CLASSES));
        let mut bound = vec![self.index(class)];
        if self.one_in(5) {
            bound.extend(self.indices(1));
        }
        self.scope.extend(&bound);
        let body = body(self, &bound);
        self.scope.truncate(outer);
        Expr::Reduce(reducer, bound, body.into())
    }

    /// Operands that share the bound indices and deal out the others, as in a matrix product.
    fn factors(&mut self, bound: &[IndexId], count: usize) -> Vec<Expr> {
        let mut indices = vec![bound.to_vec(); count];
        for (position, index) in self
            .scope
            .clone()
            .into_iter()
            .enumerate()
            .filter(|(_, index)| !bound.contains(index))
        {
            indices[position % count].insert(0, index);
            if self.one_in(5) {
                indices[(position + 1) % count].insert(0, index);
            }
        }
        indices
            .iter()
            .map(|indices| {
                if self.one_in(6) {
                    self.leaf(false)
                } else {
                    self.read(indices)
                }
            })
            .collect()
    }

    /// Rounding may not decide a comparison, so what is compared `is_exact`.
    fn value(&mut self, depth: usize, is_exact: bool) -> Expr {
        use {Op::*, Reducer::*};
        let Some(depth) = depth.checked_sub(1) else {
            return self.leaf(is_exact);
        };
        if self.must_not_round() {
            return self.chosen_value(depth);
        }
        if self.is_at_edges && self.one_in(3) {
            return self.with_extreme_literal(depth);
        }
        let (is_float, along) = (self.dtype.is_float(), self.pick(&self.scope.clone()));
        let operation = |this: &mut Self, ops: &[Op]| {
            let op = this.pick(ops).unwrap();
            Expr::Call(
                op,
                (0..op.arity())
                    .map(|_| this.value(depth, is_exact))
                    .collect(),
            )
        };
        match (self.rng.u32(..if is_exact { 3 } else { 14 }), along) {
            (0, _) => self.reduce(&[Max, Min], |this, _| this.value(depth, is_exact)),
            (1 | 2, _) => operation(
                self,
                &[Add, Sub, Add, Minimum, Maximum, Abs, Neg, Relu, Clamp],
            ),
            (3, _) => Select.of([
                self.condition(depth),
                self.value(depth, false),
                self.value(depth, false),
            ]),
            (4, _) if is_float => {
                operation(self, &[Tanh, Sigmoid, Gelu, GeluTanh, Swish, Softplus, Erf])
            }
            (4, _) => operation(self, &[Div, Rem, Sign, Square]),
            (5 | 6, _) => self.reduce(&[Sum], |this, bound| {
                let count = if this.one_in(4) {
                    this.rng.usize(3..=4)
                } else {
                    2
                };
                this.factors(bound, count)
                    .into_iter()
                    .reduce(|product, factor| product * factor)
                    .unwrap()
            }),
            (7, _) => self.reduce(&[Sum, Max, Min], |this, bound| {
                Abs.of([Expr::Call(Sub, this.factors(bound, 2))])
            }),
            (8 | 9, _) if is_float => self.reduce(&[Sum, Mean, Mean, LogSumExp], |this, _| {
                this.value(depth, false)
            }),
            (8 | 9, _) => self.reduce(&[Sum, Prod], |this, _| this.value(depth, false)),
            (10, _) => {
                let position =
                    self.reduce(&[ArgMax, ArgMin], |this, _| this.value(depth.min(1), true));
                Rem.of([position, Expr::int(7)]).cast(self.dtype)
            }
            (11, Some(index)) => {
                let kind = if is_float {
                    self.pick(Along::ALL).unwrap()
                } else {
                    self.pick(&[Along::CumSum, Along::CumProd, Along::CumMax, Along::CumMin])
                        .unwrap()
                };
                Expr::Along(kind, vec![index], self.value(depth, false).into())
            }
            _ => operation(self, &[Mul, Add]),
        }
    }
}

fn term(factor: i64, atom: Atom) -> Term {
    Term {
        factor: Int::Literal(factor),
        atom,
    }
}
