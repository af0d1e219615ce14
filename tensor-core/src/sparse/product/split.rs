//! Cuts a program with sparse operands into dense programs and sparse steps.
//!
//! A sum that contracts one axis of a sparse matrix with something that does not depend on the other axis is
//! a matrix product, and goes to its kernel. Any other sum runs over the stored entries, with the matrix's
//! indices looked up for each, as gathers and a scatter.

use super::{
    stage::{Stage, tensors_of},
    substitute::Substitution,
};
use crate::{Error, ErrorKind, Result, cpu::Body, ops::read, raw::RawTensor, site::Site, sparse::Entries};
use indicial_ir::*;
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Dense,
    Elements,
    Rows,
}

impl Kind {
    pub fn of(operand: &RawTensor) -> Self {
        Entries::behind(operand)
            .map_or(Self::Dense, |it| if it.is_by_rows() { Self::Rows } else { Self::Elements })
    }
}

pub enum Step {
    Dense(Box<Stage>),
    /// The summed axis of `dense` has `trailing` axes after it.
    Product {
        sparse: TensorId,
        is_transposed: bool,
        dense: TensorId,
        trailing: usize,
        result: TensorId,
    },
    /// Gives the rows, the columns and the values of the entries.
    Unpack {
        sparse: TensorId,
        parts: [TensorId; 3],
    },
    /// Makes a tensor on the device of `beside`. Its first axes are all but some last ones of `leading`.
    Zeros {
        result: TensorId,
        dtype: DType,
        beside: TensorId,
        leading: Option<(TensorId, usize)>,
        indices: Vec<IndexId>,
    },
}

/// The steps, and how many tensors they use.
pub fn split(site: &Site, typed: &Typed, kinds: &[Kind]) -> Result<(Vec<Step>, usize)> {
    let mut program = site.program().clone();
    let mut by_tensor = vec![Kind::Dense; program.tensors.len()];
    program.operands().zip(kinds).for_each(|(tensor, &kind)| by_tensor[tensor] = kind);
    for (id, index) in program.indices.iter_mut().enumerate().filter(|(_, it)| it.range == Range::Axis) {
        index.range = Range::Given(Int::Number(program.numbers + id));
    }
    program.numbers += program.indices.len();

    let statements = std::mem::take(&mut program.statements);
    let mut splitter = Splitter {
        wanted: program.results.iter().copied().collect(),
        program,
        typed,
        kinds: by_tensor,
        bodies: site.bodies,
        pending: vec![],
        steps: vec![],
    };
    for (number, statement) in statements.iter().enumerate() {
        let later = tensors_of(&statements[number..]);
        splitter.wanted = splitter.program.results.iter().copied().chain(later).collect();
        splitter.statement(statement.clone())?;
    }
    splitter.wanted = splitter.program.results.iter().copied().collect();
    splitter.flush();
    Ok((splitter.steps, splitter.program.tensors.len()))
}

struct Splitter<'a> {
    /// The declarations. Every index but `..` has a given range.
    program: Program,
    typed: &'a Typed,
    kinds: Vec<Kind>,
    bodies: &'static [Body],
    /// Dense statements that will run as one program.
    pending: Vec<Statement>,
    /// The tensors that are needed after those.
    wanted: BTreeSet<TensorId>,
    steps: Vec<Step>,
}

/// A sum with a sparse factor.
struct Sum {
    sparse: TensorId,
    /// The indices of the matrix's rows and columns.
    axes: [IndexId; 2],
    bound: Vec<IndexId>,
    body: Expr,
    dtype: DType,
    /// For the tensors made on the way.
    name: String,
}

impl Splitter<'_> {
    fn statement(&mut self, mut statement: Statement) -> Result<()> {
        let (name, mut outcome) = (self.program.tensors[statement.target.tensor].name.clone(), Ok(()));
        // Inner sums come first, so they are dense factors by the time that an outer one is looked at.
        statement.value.rewrite(&mut |expr| {
            if let (Expr::Reduce(Reducer::Sum, bound, body), Ok(())) = (&*expr, &outcome) {
                match self.recognise(bound, body, &name) {
                    Ok(Some(sum)) => *expr = self.as_product(&sum).unwrap_or_else(|| self.over_entries(sum)),
                    Ok(None) => {}
                    Err(error) => outcome = Err(error),
                }
            }
        });
        outcome?;
        if let Some(&sparse) =
            tensors_of(std::slice::from_ref(&statement)).iter().find(|&&it| self.is_sparse(it))
        {
            return Err(self
                .refusal(sparse, "can only be one factor of a sum of products; use `to_dense()` for this"));
        }
        self.pending.push(statement);
        Ok(())
    }

    fn is_sparse(&self, tensor: TensorId) -> bool {
        self.kinds.get(tensor).is_some_and(|&kind| kind != Kind::Dense)
    }

    fn refusal(&self, sparse: TensorId, rule: &str) -> Error {
        Error::new(
            ErrorKind::Unsupported,
            format!("`{}` is sparse, so it {rule}", self.program.tensors[sparse].name),
        )
    }

    fn recognise(&self, bound: &[IndexId], body: &Expr, name: &str) -> Result<Option<Sum>> {
        let Some((access, dtype)) = self.sparse_factor(body) else { return Ok(None) };
        let mut count = 0;
        body.for_each_access(&mut |access| count += usize::from(self.is_sparse(access.tensor)));
        if count > 1 {
            let rule = "must be the only sparse factor of its sum; put each product with a dense factor in parentheses";
            return Err(self.refusal(access.tensor, rule));
        }
        match access.subscripts[..] {
            [Subscript::Whole(row), Subscript::Whole(column)] if row != column && !self.is_leading(row) => {
                let (bound, body, name) = (bound.to_vec(), body.clone(), name.into());
                Ok(Some(Sum { sparse: access.tensor, axes: [row, column], bound, body, dtype, name }))
            }
            _ => Err(self.refusal(access.tensor, "takes two different plain indices as its subscripts")),
        }
    }

    /// A read of a sparse matrix that makes the expression zero where it is zero, and the expression's type.
    fn sparse_factor<'e>(&self, expr: &'e Expr) -> Option<(&'e Access, DType)> {
        match expr {
            Expr::Read(access) if self.is_sparse(access.tensor) => {
                Some((access, self.typed.dtypes[access.tensor]))
            }
            Expr::Call(Op::Mul | Op::Neg, factors) => factors.iter().find_map(|it| self.sparse_factor(it)),
            Expr::Call(Op::Div, both) => self.sparse_factor(&both[0]),
            Expr::Cast(to, inner) => {
                let dtype = match *to {
                    Type::Fixed(dtype) => dtype,
                    Type::OfNumber(slot) => self.typed.numbers[slot],
                };
                self.sparse_factor(inner).filter(|_| dtype != DType::Bool).map(|(access, _)| (access, dtype))
            }
            _ => None,
        }
    }

    fn is_leading(&self, index: IndexId) -> bool {
        self.program.indices[index].range == Range::Leading
    }

    /// The `..` among some indices, if it is there, and the others.
    fn parted(&self, indices: BTreeSet<IndexId>) -> (Vec<IndexId>, Vec<IndexId>) {
        indices.into_iter().partition(|&index| self.is_leading(index))
    }

    fn flush(&mut self) {
        if !self.pending.is_empty() {
            let stage =
                Stage::new(&self.program, std::mem::take(&mut self.pending), &self.wanted, self.bodies);
            self.steps.push(Step::Dense(stage.into()));
        }
    }

    /// Runs a statement by itself, because it shares its indices with the one that it was taken from.
    fn alone(&mut self, target: Access, mode: Mode, value: Expr) {
        self.flush();
        self.wanted.insert(target.tensor);
        self.pending.push(Statement { target, mode, value });
        self.flush();
    }

    fn as_product(&mut self, sum: &Sum) -> Option<Expr> {
        let (kept, summed) = match sum.axes.map(|index| sum.bound.contains(&index)) {
            [false, true] => (sum.axes[0], sum.axes[1]),
            [true, false] if self.kinds[sum.sparse] == Kind::Elements => (sum.axes[1], sum.axes[0]),
            _ => return None,
        };
        let mut factors = factors_of(&sum.body);
        factors.remove(factors.iter().position(|&factor| *factor == read(sum.sparse, &sum.axes))?);
        let is_summed = |factor: &Expr| factor.free_indices().iter().any(|index| sum.bound.contains(index));
        let (inside, outside): (Vec<_>, Vec<_>) = factors.into_iter().cloned().partition(is_summed);
        let inner_bound = sum.bound.iter().copied().filter(|&index| index != summed).collect();
        let operand = summed_over(inner_bound, inside.into_iter().reduce(|left, right| left * right)?);
        let mut free = operand.free_indices();
        if free.contains(&kept) {
            return None;
        }

        free.remove(&summed);
        let (leading, others) = self.parted(free);
        let with = |index| [&leading[..], &[index], &others].concat();
        let [dense, result] = [(); 2].map(|()| self.program.add_tensor(&sum.name, Role::Defined));
        // A plain read has the matrix's type already, and stays a view without the cast.
        let operand = if matches!(operand, Expr::Read(_)) { operand } else { operand.cast(sum.dtype) };
        self.alone(Access::whole(dense, with(summed)), Mode::Define, operand);
        let (sparse, is_transposed) = (sum.sparse, summed == sum.axes[0]);
        self.steps.push(Step::Product { sparse, is_transposed, dense, trailing: others.len(), result });
        Some(outside.into_iter().fold(read(result, &with(kept)), |product, factor| product * factor))
    }

    fn over_entries(&mut self, sum: Sum) -> Expr {
        let Sum { sparse, axes, mut bound, mut body, dtype, name } = sum;
        let replaced = &axes[..if self.kinds[sparse] == Kind::Rows { 1 } else { 2 }];
        // What runs along a whole axis cannot be computed for one entry, so it is stored first.
        body.rewrite(&mut |expr| {
            if matches!(expr, Expr::Along(_, along, _) if along.iter().any(|index| replaced.contains(index)))
            {
                let (leading, others) = self.parted(expr.free_indices());
                let (stored, indices) =
                    (self.program.add_tensor(&name, Role::Defined), [leading, others].concat());
                let value = std::mem::replace(expr, read(stored, &indices));
                self.alone(Access::whole(stored, indices), Mode::Define, value);
            }
        });
        self.flush();

        let free = body.free_indices().into_iter().filter(|index| !bound.contains(index)).collect();
        let (leading, indices) = self.parted(free);
        let mut source = None;
        body.for_each_access(&mut |access| {
            if leading.first().is_some_and(|&all| access.subscripts.first() == Some(&Subscript::Whole(all))) {
                source = Some((access.tensor, access.subscripts.len() - 1));
            }
        });
        let result = self.program.add_tensor(&name, Role::Defined);
        let matrix_name = self.program.tensors[sparse].name.clone();
        let parts @ [_, _, values] = [(); 3].map(|()| self.program.add_tensor(&matrix_name, Role::Input));
        let whole = Access::whole(result, leading.into_iter().chain(indices.iter().copied()));
        self.steps.push(Step::Unpack { sparse, parts });
        self.steps.push(Step::Zeros {
            result,
            dtype: dtype.compute(),
            beside: values,
            leading: source,
            indices,
        });

        // The index is taken back afterwards: in another stage, nothing would give it a range.
        let entry = self.program.add_index("entry", Range::Axis);
        let stored = read(values, &[&[entry], &axes[replaced.len()..]].concat());
        body.rewrite(&mut |expr| {
            if matches!(expr, Expr::Read(access) if access.tensor == sparse) {
                *expr = stored.clone();
            }
        });
        let mut target = whole.clone();
        for (&index, positions) in replaced.iter().zip(parts) {
            let lookup = Access::whole(positions, [entry]);
            let substitution = Substitution { index, lookup, declared: &self.program.indices };
            substitution.expr(&mut body);
            substitution.access(&mut target);
        }
        bound.retain(|index| !replaced.contains(index));
        bound.extend(Some(entry).filter(|entry| !target.indices().contains(entry)));
        self.alone(target, Mode::Update(Op::Add), summed_over(bound, body));
        self.program.indices.pop();
        if dtype == dtype.compute() { Expr::Read(whole) } else { Expr::Read(whole).cast(dtype) }
    }
}

fn factors_of(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Call(Op::Mul, both) => both.iter().flat_map(factors_of).collect(),
        other => vec![other],
    }
}

fn summed_over(bound: Vec<IndexId>, body: Expr) -> Expr {
    if bound.is_empty() { body } else { Expr::Reduce(Reducer::Sum, bound, body.into()) }
}
