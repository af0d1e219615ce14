//! Writes the statements that compute each sparse sum.

use super::{
    substitute::Substitution,
    sum::{
        Domain, SparseSum, all_of, factors_of, is_plain, may_fail, rewrite_guarded, sparse_factor,
    },
};
use crate::*;
use std::collections::BTreeSet;

/// How a sparse operand is stored, and the types of its indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub format: Format,
    pub rows: DType,
    pub columns: DType,
    pub places: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Single entries, which [`Primitive::SparseProduct`] may take.
    Compressed,
    /// Single entries, for gathers and scatters only.
    Coordinates,
    /// Whole rows.
    Rows,
}

/// A vector that describes a sparse matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Rows,
    Columns,
    /// Where each row's entries start, and then their number.
    Pointers,
    /// These three are of the transpose. No gradient goes to its values.
    TransposedValues,
    TransposedPointers,
    TransposedColumns,
    /// For each entry of the transpose, its place among the matrix's own.
    Places,
}

pub struct Expanded {
    /// It takes the stored values in place of each sparse operand, and `parts` after the other inputs. Its numbers are
    /// the original's, and then the range of each of the original's indices.
    pub typed: Typed,
    /// Each with the position of its operand.
    pub parts: Vec<(usize, Part)>,
}

/// Takes how each operand is stored, if it is sparse, and whether it is tracked. An error says how a sparse operand is misused.
pub fn expand(typed: &Typed, operands: &[(Option<Stored>, bool)]) -> Result<Expanded, String> {
    let mut expander = Expander {
        typed: typed.clone(),
        stored: vec![],
        // A tensor that is read early may turn out to be tracked.
        tracked: recurrence::early_reads(&typed.program)
            .iter()
            .map(|it| it.0.tensor)
            .collect(),
        parts: vec![],
        name: String::new(),
        first_range: typed.program.numbers,
    };
    let Typed {
        program, numbers, ..
    } = &mut expander.typed;
    expander.stored.resize(program.tensors.len(), None);
    for (tensor, &(stored, is_tracked)) in program.operands().zip(operands) {
        expander.stored[tensor] = stored;
        expander.tracked.extend(is_tracked.then_some(tensor));
    }
    // An index may take its range from a tensor that its new statement does not read.
    for (id, index) in program
        .indices
        .iter_mut()
        .enumerate()
        .filter(|(_, it)| it.range == Range::Axis)
    {
        index.range = Range::Given(Int::Number(program.numbers + id));
    }
    program.numbers += program.indices.len();
    numbers.resize(program.numbers, DType::I64);
    std::mem::take(&mut program.statements)
        .into_iter()
        .try_for_each(|statement| expander.statement(statement))?;

    let position = |matrix| {
        typed
            .program
            .operands()
            .position(|operand| operand == matrix)
            .expect("it is an operand")
    };
    let parts = expander
        .parts
        .iter()
        .map(|&(matrix, part, _)| (position(matrix), part))
        .collect();
    Ok(Expanded {
        typed: expander.typed,
        parts,
    })
}

struct Expander {
    typed: Typed,
    stored: Vec<Option<Stored>>,
    /// The tensors that a gradient may go to.
    tracked: BTreeSet<TensorId>,
    /// A matrix, one of its parts, and the input that holds that.
    parts: Vec<(TensorId, Part, TensorId)>,
    /// For the tensors made on the way.
    name: String,
    /// The number that has the range of the first index.
    first_range: usize,
}

impl Expander {
    fn statement(&mut self, mut statement: Statement) -> Result<(), String> {
        self.name = self.typed.program.tensors[statement.target.tensor]
            .name
            .clone();
        let mut outcome = Ok(());
        let domain = Domain {
            scope: statement.target.ordered_indices(),
            guard: None,
        };
        // Inner sums come first, so they are dense factors by the time that an outer one is looked at.
        rewrite_guarded(&mut statement.value, &domain, &mut |expr, domain| {
            if let (Expr::Reduce(Reducer::Sum, bound, body), Ok(())) = (&*expr, &outcome) {
                match self.recognise(bound, body, domain) {
                    Ok(Some(sum)) => {
                        *expr = self
                            .as_product(&sum)
                            .unwrap_or_else(|| self.over_entries(sum))
                    }
                    Ok(None) => {}
                    Err(refusal) => outcome = Err(refusal),
                }
            }
        });
        statement.for_each_access(&mut |access| {
            if outcome.is_ok() && self.is_sparse(access.tensor) {
                outcome = Err(self.refusal(
                    access.tensor,
                    "can only be one factor of a sum of products; use `to_dense()` for this",
                ));
            }
        });
        self.push(statement);
        outcome
    }

    fn push(&mut self, statement: Statement) {
        if self.is_tracked(&statement.value) {
            self.tracked.insert(statement.target.tensor);
        }
        self.typed.program.statements.push(statement);
    }

    fn is_tracked(&self, expr: &Expr) -> bool {
        let mut is_tracked = false;
        expr.for_each_access(&mut |access| is_tracked |= self.tracked.contains(&access.tensor));
        is_tracked
    }

    fn is_sparse(&self, tensor: TensorId) -> bool {
        self.stored.get(tensor).is_some_and(Option::is_some)
    }

    fn stored(&self, matrix: TensorId) -> Stored {
        self.stored[matrix].expect("it is sparse")
    }

    fn refusal(&self, matrix: TensorId, rule: &str) -> String {
        format!(
            "`{}` is sparse, so it {rule}",
            self.typed.program.tensors[matrix].name
        )
    }

    fn recognise(
        &self,
        bound: &[IndexId],
        body: &Expr,
        domain: &Domain,
    ) -> Result<Option<SparseSum>, String> {
        let Some(access) = sparse_factor(body, &|tensor| self.is_sparse(tensor)) else {
            return Ok(None);
        };
        let mut count = 0;
        body.for_each_access(&mut |access| count += usize::from(self.is_sparse(access.tensor)));
        if count > 1 {
            let rule = "must be the only sparse factor of its sum; put each product with a dense factor in parentheses";
            return Err(self.refusal(access.tensor, rule));
        }
        match access.subscripts[..] {
            [Subscript::Whole(row), Subscript::Whole(column)] if row != column => {
                Ok(Some(SparseSum {
                    matrix: access.tensor,
                    axes: [row, column],
                    bound: bound.into(),
                    body: body.clone(),
                    guard: self.guard(body, domain),
                }))
            }
            _ => Err(self.refusal(
                access.tensor,
                "takes two different plain indices as its subscripts",
            )),
        }
    }

    /// A sum gets statements of its own, which lack some indices around it. If one of those is empty, they must not fail.
    fn guard(&self, body: &Expr, Domain { scope, guard }: &Domain) -> Option<Expr> {
        let may_fail = guard
            .iter()
            .chain([body])
            .any(|it| may_fail(&self.typed, it));
        let is_used = |index| Op::Gt.of([Expr::Number(self.first_range + index), Expr::int(0)]);
        let used = scope.iter().filter(|_| may_fail).map(is_used);
        all_of(used.chain(guard.clone()))
    }

    fn define(&mut self, axes: &[IndexId], value: Expr) -> Access {
        let tensor = self
            .typed
            .add_tensor(&self.name, Role::Defined, self.typed.dtype(&value));
        let target = Access::whole(tensor, axes.iter().copied());
        self.push(Statement {
            target: target.clone(),
            mode: Mode::Define,
            value,
        });
        target
    }

    /// The value where the guard holds, and zero elsewhere.
    fn masked(&self, guard: Option<&Expr>, value: Expr) -> Expr {
        let zero = Expr::constant(0.0, self.typed.dtype(&value));
        guard.map_or(value.clone(), |guard| {
            Op::Select.of([guard.clone(), value, zero])
        })
    }

    /// A read of a part of a matrix along an index.
    fn part(&mut self, matrix: TensorId, part: Part, index: IndexId) -> Access {
        let known = self
            .parts
            .iter()
            .find(|known| (known.0, known.1) == (matrix, part))
            .map(|known| known.2);
        let tensor = known.unwrap_or_else(|| {
            let dtype = match part {
                Part::Rows | Part::TransposedColumns => self.stored(matrix).rows,
                Part::Columns => self.stored(matrix).columns,
                Part::Pointers | Part::TransposedPointers => DType::I64,
                Part::TransposedValues => self.typed.dtypes[matrix],
                Part::Places => self.stored(matrix).places,
            };
            let name = self.typed.program.tensors[matrix].name.clone();
            let tensor = self.typed.add_tensor(&name, Role::Input, dtype);
            self.parts.push((matrix, part, tensor));
            tensor
        });
        Access::whole(tensor, [index])
    }

    fn new_index(&mut self) -> IndexId {
        self.typed.program.add_index("entry", Range::Axis)
    }

    fn as_product(&mut self, sum: &SparseSum) -> Option<Expr> {
        let (kept, summed) = match sum.axes.map(|index| sum.bound.contains(&index)) {
            _ if self.stored(sum.matrix).format == Format::Rows => return None,
            [false, true] => (sum.axes[0], sum.axes[1]),
            [true, false] => (sum.axes[1], sum.axes[0]),
            _ => return None,
        };
        let element = Expr::Read(Access::whole(sum.matrix, sum.axes));
        let mut factors = factors_of(&sum.body);
        factors.remove(factors.iter().position(|&factor| *factor == element)?);
        let is_summed = |factor: &Expr| {
            factor
                .free_indices()
                .iter()
                .any(|index| sum.bound.contains(index))
        };
        let (inside, outside): (Vec<_>, Vec<_>) = factors.into_iter().cloned().partition(is_summed);
        let inner_bound: Vec<_> = sum
            .bound
            .iter()
            .copied()
            .filter(|&index| index != summed)
            .collect();
        let mut operand = inside
            .into_iter()
            .reduce(|left, right| left * right)?
            .over(Reducer::Sum, &inner_bound);
        if let Some(guard) = &sum.guard
            && (guard.free_indices().is_subset(&operand.free_indices()) || !is_plain(&operand))
        {
            operand = self.masked(Some(guard), operand);
        }
        let others: Vec<_> = operand
            .free_indices()
            .into_iter()
            .filter(|&index| index != summed)
            .collect();
        if others.contains(&kept) {
            return None;
        }

        let with = |index| [&[index], &others[..]].concat();
        let dense = Expr::Read(self.define(&with(summed), operand));
        let product = match self.stored(sum.matrix).format {
            Format::Compressed => {
                let value = self.compressed_product(
                    sum.matrix,
                    (with(summed), dense),
                    summed == sum.axes[0],
                );
                Expr::Read(self.define(&with(kept), value))
            }
            _ => {
                // A scatter adds one term after another, so a long row needs the extra digits.
                let dtype = self.typed.dtype(&dense);
                let wide = if dtype.is_integer() {
                    dtype
                } else {
                    dtype.widest()
                };
                let body = element.cast(wide) * dense.cast(wide);
                self.over_entries(SparseSum {
                    bound: vec![summed],
                    body,
                    guard: None,
                    ..*sum
                })
                .cast(dtype)
            }
        };
        Some(
            outside
                .into_iter()
                .fold(product, |product, factor| product * factor),
        )
    }

    fn compressed_product(
        &mut self,
        matrix: TensorId,
        dense: (Vec<IndexId>, Expr),
        is_transposed: bool,
    ) -> Expr {
        let needs_transpose = is_transposed || self.is_tracked(&dense.1);
        let [entry, row, column] = [(); 3].map(|()| self.new_index());
        let mut parts = vec![(Part::Pointers, row), (Part::Columns, entry)];
        if needs_transpose {
            parts.extend([
                (Part::TransposedValues, entry),
                (Part::TransposedPointers, column),
            ]);
            parts.extend([(Part::TransposedColumns, entry), (Part::Places, entry)]);
        }
        let values = (vec![entry], Expr::Read(Access::whole(matrix, [entry])));
        let parts = parts
            .into_iter()
            .map(|(part, index)| (vec![index], Expr::Read(self.part(matrix, part, index))));
        Primitive::SparseProduct { is_transposed }.of([dense, values].into_iter().chain(parts))
    }

    fn over_entries(
        &mut self,
        SparseSum {
            matrix,
            axes,
            mut bound,
            body,
            guard,
        }: SparseSum,
    ) -> Expr {
        let replaced = &axes[..if self.stored(matrix).format == Format::Rows {
            1
        } else {
            2
        }];
        let mut body = self.masked(guard.as_ref(), body);
        // What runs along a whole axis cannot be computed for one entry, so it is stored first.
        rewrite_guarded(&mut body, &Domain::default(), &mut |expr, domain| {
            if matches!(expr, Expr::Along(_, along, _) if along.iter().any(|index| replaced.contains(index)))
            {
                let value = self.masked(domain.guard.as_ref(), expr.clone());
                *expr = Expr::Read(self.define(&Vec::from_iter(value.free_indices()), value));
            }
        });
        let free: Vec<_> = body
            .free_indices()
            .into_iter()
            .filter(|index| !bound.contains(index))
            .collect();
        let total = self.define(&free, Expr::constant(0.0, self.typed.dtype(&body)));

        let entry = self.new_index();
        let stored = Expr::Read(Access::whole(
            matrix,
            [entry]
                .into_iter()
                .chain(axes[replaced.len()..].iter().copied()),
        ));
        body.rewrite(&mut |expr| {
            if matches!(expr, Expr::Read(access) if access.tensor == matrix) {
                *expr = stored.clone();
            }
        });
        let mut target = total.clone();
        for (&index, part) in replaced.iter().zip([Part::Rows, Part::Columns]) {
            let lookup = self.part(matrix, part, entry);
            let substitution = Substitution {
                index,
                lookup,
                declared: &self.typed.program.indices,
            };
            substitution.expr(&mut body);
            substitution.access(&mut target);
        }
        bound.retain(|index| !replaced.contains(index));
        bound.extend(Some(entry).filter(|entry| !target.indices().contains(entry)));
        self.push(Statement {
            target,
            mode: Mode::Update(Op::Add),
            value: body.over(Reducer::Sum, &bound),
        });
        Expr::Read(total)
    }
}
