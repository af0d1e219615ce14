//! The statements of the backward program, and the tensors in which gradients add up.
//!
//! It shares the forward program's indices, whose ranges it gets as numbers. It runs no range checks: the
//! forward call has passed them, and in a branch that was not taken, reads give zero and writes are lost.

use super::{record::Record, rules::Flow, steps::OpenCycle};
use crate::*;
use std::collections::{BTreeSet, HashMap};

pub struct Builder<'a> {
    pub record: &'a Record,
    pub typed: Typed,
    active: &'a BTreeSet<TensorId>,
    sizes: Vec<Int>,
    /// The position of each of `sizes`.
    size_positions: HashMap<Int, usize>,
    /// The tensor that holds each forward tensor's gradient so far.
    gradients: HashMap<TensorId, TensorId>,
    /// The forward values that some gradient has flowed into.
    pub reached: BTreeSet<TensorId>,
    /// For kept values that are no named tensors, the input with a gradient of their own.
    kept_seeds: HashMap<TensorId, TensorId>,
    pub open_cycle: Option<OpenCycle>,
}

impl<'a> Builder<'a> {
    /// The numbers start with `sizes`.
    pub fn new(record: &'a Record, active: &'a BTreeSet<TensorId>, sizes: &[Int]) -> Self {
        let mut typed = Typed {
            is_checked: false,
            ..record.typed.clone()
        };
        (typed.program.statements, typed.program.results) = (vec![], vec![]);
        typed
            .program
            .tensors
            .iter_mut()
            .for_each(|tensor| tensor.role = Role::Defined);
        let mut builder = Self {
            record,
            typed,
            active,
            sizes: vec![],
            size_positions: HashMap::new(),
            gradients: HashMap::new(),
            reached: BTreeSet::new(),
            kept_seeds: HashMap::new(),
            open_cycle: None,
        };
        sizes
            .iter()
            .for_each(|size| _ = builder.number(size.clone()));
        for index in (0..record.typed.program.indices.len())
            .filter(|&index| record.typed.program.literal_range(index).is_none())
        {
            builder.typed.program.indices[index].range =
                Range::Given(Int::Number(builder.number(Int::Size(index))));
        }
        builder
    }

    pub fn finish(self) -> (Typed, Vec<Int>) {
        (self.typed, self.sizes)
    }

    pub fn is_active(&self, expr: &Expr) -> bool {
        super::is_active(&self.typed, expr, &|tensor| {
            self.active.contains(&self.record.source(tensor))
        })
    }

    /// The slot of a number that is a size of the forward call.
    pub fn number(&mut self, size: Int) -> usize {
        if let Some(known) = self.size_positions.get(&size) {
            return self.record.typed.program.numbers + known;
        }
        self.size_positions.insert(size.clone(), self.sizes.len());
        self.sizes.push(size);
        self.typed.numbers.push(DType::I64);
        self.typed.program.numbers += 1;
        self.typed.program.numbers - 1
    }

    /// New indices over the axes of a forward tensor.
    pub fn axes(&mut self, tensor: TensorId) -> Vec<IndexId> {
        let original = self.open_cycle.as_ref().and_then(|it| it.original(tensor));
        let tensor = original.unwrap_or(tensor);
        let rank = self.record.ranks[tensor];
        let axis = |axis| {
            let range = Range::Given(Int::Number(self.number(Int::Axis(tensor, axis))));
            self.typed.program.add_index("", range)
        };
        (0..rank).map(axis).collect()
    }

    fn define_at(&mut self, name: &str, subscripts: Vec<Subscript>, value: Expr) -> Access {
        let target = Access {
            tensor: self
                .typed
                .add_tensor(name, Role::Defined, self.typed.dtype(&value)),
            subscripts,
        };
        self.typed.program.statements.push(Statement {
            target: target.clone(),
            mode: Mode::Define,
            value,
        });
        target
    }

    pub fn define(&mut self, indices: &[IndexId], value: Expr) -> Access {
        self.define_at(
            "gradient",
            indices.iter().copied().map(Subscript::Whole).collect(),
            value,
        )
    }

    fn define_gradient(
        &mut self,
        of: TensorId,
        subscripts: Vec<Subscript>,
        value: Expr,
    ) -> TensorId {
        let name = format!("gradient of {}", self.typed.program.tensors[of].name);
        let gradient = self.define_at(&name, subscripts, value).tensor;
        self.gradients.insert(of, gradient);
        gradient
    }

    /// A read of the gradient so far, at the subscripts of `at`.
    pub fn gradient_so_far(&self, of: TensorId, at: &Access) -> Expr {
        match self.gradients.get(&of) {
            Some(&tensor) => Expr::Read(Access {
                tensor,
                ..at.clone()
            }),
            None => Expr::constant(0.0, self.typed.dtypes[of]),
        }
    }

    /// The gradient so far, in a tensor of this program's own.
    fn owned(&mut self, of: TensorId) -> TensorId {
        let known = self.gradients.get(&of).copied();
        known
            .filter(|&gradient| self.typed.program.tensors[gradient].role == Role::Defined)
            .unwrap_or_else(|| {
                let all = Access::whole(of, self.axes(of));
                let value = self.gradient_so_far(of, &all);
                self.define_gradient(of, all.subscripts, value)
            })
    }

    /// Adds an input: the gradient of one of the forward program's outputs, or of a value that it kept.
    pub fn seed(&mut self, output: TensorId) {
        let seed =
            self.typed
                .add_tensor("gradient", Role::Input, self.typed.dtypes[output].compute());
        if !self.record.is_named(output) {
            self.kept_seeds.insert(output, seed);
        } else if *self.gradients.entry(output).or_insert(seed) != seed {
            let axes = self.axes(output);
            self.add(
                &Access::whole(output, axes.iter().copied()),
                Expr::Read(Access::whole(seed, axes)),
            );
        }
    }

    /// Notes that a gradient arrives at a kept value, and returns the one that it has of its own.
    pub fn reach(&mut self, kept: &Access) -> Option<Expr> {
        self.reached.insert(kept.tensor);
        self.kept_seeds.get(&kept.tensor).map(|&tensor| {
            Expr::Read(Access {
                tensor,
                ..kept.clone()
            })
        })
    }

    /// Passes on the own gradients of the snapshots that were taken before a statement.
    pub fn snapshots(&mut self, statement: usize) {
        for snapshot in self.record.snapshots_before(statement) {
            if let Some(&seed) = self.kept_seeds.get(&snapshot) {
                let source = self.record.source(snapshot);
                let axes = self.axes(source);
                self.add(
                    &Access::whole(source, axes.iter().copied()),
                    Expr::Read(Access::whole(seed, axes)),
                );
            }
        }
    }

    /// Makes an operand's gradient a result, if anything reached it.
    pub fn deliver(&mut self, operand: TensorId) -> bool {
        let gradient = self
            .gradients
            .contains_key(&operand)
            .then(|| self.owned(operand));
        self.typed.program.results.extend(gradient);
        gradient.is_some()
    }

    /// Adds `value`, which varies only along the indices of `access`, to the gradient of what that reads.
    pub fn add(&mut self, access: &Access, value: Expr) {
        let of = self.record.source(access.tensor);
        self.reached.insert(access.tensor);
        let members: usize = access
            .subscripts
            .iter()
            .map(|subscript| subscript.members().len())
            .sum();
        let covers = members == access.indices().len()
            && !access
                .subscripts
                .iter()
                .any(|it| matches!(it, Subscript::Sum(_)));
        if covers && !self.gradients.contains_key(&of) {
            self.define_gradient(of, access.subscripts.clone(), value);
        } else {
            let target = Access {
                tensor: self.owned(of),
                ..access.clone()
            };
            self.typed.program.statements.push(Statement {
                target,
                mode: Mode::Update(Op::Add),
                value,
            });
        }
    }

    pub fn statement(
        &mut self,
        Statement {
            target,
            mode,
            value,
        }: &Statement,
        guard: Option<&Expr>,
    ) {
        let Some(&gradient) = self.gradients.get(&target.tensor) else {
            return;
        };
        let (scope, mut adjoint) = (
            target.ordered_indices(),
            Expr::Read(Access {
                tensor: gradient,
                ..target.clone()
            }),
        );
        let mut reads_target = false;
        value.for_each_access(&mut |access| {
            reads_target |= self.record.source(access.tensor) == target.tensor
        });
        // The target's gradient is about to change, and the right side needs it as it is now.
        if reads_target || *mode == Mode::Assign {
            adjoint = Expr::Read(self.define(&scope, adjoint));
        }
        match mode {
            Mode::Assign => {
                let overwritten = Access {
                    tensor: self.owned(target.tensor),
                    ..target.clone()
                };
                let zero = Expr::constant(0.0, self.typed.dtypes[target.tensor]);
                self.typed.program.statements.push(Statement {
                    target: overwritten,
                    mode: Mode::Assign,
                    value: zero,
                });
            }
            Mode::Update(Op::Sub) => adjoint = -adjoint,
            _ => {}
        }
        self.flow(
            value,
            Flow {
                adjoint,
                guard: guard.cloned(),
                scope,
            },
        );
    }
}
