//! Runs a factorisation on each matrix of a batch. Nothing here is tracked.

use crate::{
    DType, Error, ErrorKind, KernelKind, Layout, Result,
    host::{Native, Output, elements, row_major, traced},
    raw::RawTensor,
    site,
};
use indicial_cpu::threads::for_each_task;
use indicial_linalg::{Factorise, Failure, Outcome, Size, Triangle};
use std::sync::{Mutex, PoisonError};

/// A task takes matrices until it has about this many simple operations.
const GRAIN: usize = 1 << 14;
/// From this many on, one matrix has work for all threads.
const SHARED: usize = 1 << 27;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    /// `[a, b]` to `[x]`. With a triangle, only that part of `a` is read.
    Solve {
        triangle: Option<Triangle>,
        allows_singular: bool,
    },
    /// To `[l and u in one matrix, the permutation matrix]`.
    Lu,
    /// To `[the diagonal of u, with the permutation's sign in its first element]`.
    Pivots,
    Cholesky,
    Qr,
    /// To `[values]` and then the vectors.
    Eigh {
        has_vectors: bool,
    },
    /// To `[values]` and then `u` and `vt`.
    Svd {
        has_vectors: bool,
    },
}

impl Job {
    /// The sizes of each result for one matrix.
    fn shapes(self, [rows, columns]: Size, right_sides: usize) -> Vec<Vec<usize>> {
        let rank = rows.min(columns);
        match self {
            Self::Solve { .. } => vec![vec![columns, right_sides]],
            Self::Lu => vec![vec![rows, columns], vec![rows, rows]],
            Self::Cholesky => vec![vec![rows, rows]],
            Self::Qr => vec![vec![rows, rank], vec![rank, columns]],
            Self::Eigh { has_vectors: true } => vec![vec![rank], vec![rows, rows]],
            Self::Svd { has_vectors: true } => {
                vec![vec![rank], vec![rows, rank], vec![rank, columns]]
            }
            Self::Pivots | Self::Eigh { .. } | Self::Svd { .. } => vec![vec![rank]],
        }
    }
}

/// What one task reuses for its matrices.
struct Workspace<T> {
    factors: Vec<T>,
    order: Vec<usize>,
}

impl<T: Factorise> Workspace<T> {
    /// Returns whether the permutation is odd.
    fn lu(&mut self, a: &[T], size: Size) -> Outcome<bool> {
        self.factors.clear();
        self.factors
            .try_reserve_exact(a.len())
            .map_err(|_| Failure::OutOfMemory(size_of_val(a)))?;
        self.factors.extend_from_slice(a);
        self.order.clear();
        self.order.extend(0..size[0]);
        if a.is_empty() {
            Ok(false)
        } else {
            T::lu(&mut self.factors, size, &mut self.order)
        }
    }

    /// Takes results that hold zeros.
    fn run(
        &mut self,
        job: Job,
        [a, b]: [&[T]; 2],
        size @ [side, _]: Size,
        results: &mut [&mut [T]],
    ) -> Outcome {
        match (job, results) {
            (Job::Lu, [factors, permutation]) => {
                self.lu(a, size)?;
                factors.copy_from_slice(&self.factors);
                self.order
                    .iter()
                    .enumerate()
                    .for_each(|(column, row)| permutation[row * side + column] = T::one());
            }
            _ if a.is_empty() => {}
            (
                Job::Solve {
                    triangle,
                    allows_singular,
                },
                [x],
            ) => {
                let width = b.len() / side;
                if triangle.is_none() {
                    if T::solve_if_large(a, b, x, [side, width])? {
                        return Ok(());
                    }
                    self.lu(a, size)?;
                }
                let factors = if triangle.is_none() { &self.factors } else { a };
                if !allows_singular
                    && triangle != Some(Triangle::UnitLower)
                    && let Some(column) = (0..side).find(|k| factors[k * side + k].is_zero())
                {
                    return Err(Failure::Singular(column));
                }
                if width == 0 {
                    return Ok(());
                }
                for (row, elements) in x.chunks_exact_mut(width).enumerate() {
                    let source = if triangle.is_none() {
                        self.order[row]
                    } else {
                        row
                    };
                    elements
                        .iter_mut()
                        .zip(&b[source * width..])
                        .for_each(|(to, from)| *to = *from);
                }
                if triangle.is_none() {
                    T::solve_triangular(factors, Triangle::UnitLower, x, [side, width]);
                }
                T::solve_triangular(
                    factors,
                    triangle.unwrap_or(Triangle::Upper),
                    x,
                    [side, width],
                );
            }
            (Job::Pivots, [pivots]) => {
                let is_odd = self.lu(a, size)?;
                (0..side).for_each(|k| pivots[k] = self.factors[k * side + k]);
                if is_odd {
                    pivots[0] = -pivots[0];
                }
            }
            (Job::Cholesky, [factor]) => {
                factor.copy_from_slice(a);
                T::cholesky(factor, side)?;
            }
            (Job::Qr, [q, r]) => T::qr(a, size, q, r)?,
            (Job::Eigh { .. }, [values, rest @ ..]) => {
                T::eigh(a, values, rest.first_mut().map(|it| &mut **it))?
            }
            (Job::Svd { .. }, [values, u, vt]) => T::svd(a, size, values, Some([u, vt]))?,
            (Job::Svd { .. }, [values]) => T::svd(a, size, values, None)?,
            _ => unreachable!("each job has the results of its shapes"),
        }
        Ok(())
    }
}

/// The operands have the same batch axes, and then two more. A solve takes two, whose rows agree.
#[track_caller]
pub fn run(name: &str, job: Job, operands: &[&RawTensor]) -> Result<Vec<RawTensor>> {
    let dtype = operands[0].dtype();
    let kernel = match dtype {
        DType::F32 => each::<f32>,
        DType::F64 => each::<f64>,
        DType::ComplexF32 => each::<num_complex::Complex32>,
        _ => each::<num_complex::Complex64>,
    };
    let mut results = traced(KernelKind::Linalg, name, operands[0].sizes(), || {
        kernel(name, job, operands)
    })?;
    if matches!(job, Job::Eigh { .. } | Job::Svd { .. }) {
        results[0] = site::cast(&results[0], dtype.real())?;
    }
    Ok(results)
}

fn each<T: Factorise + Native>(
    name: &str,
    job: Job,
    operands: &[&RawTensor],
) -> Result<Vec<RawTensor>> {
    let (batch, &size @ [rows, columns]) = operands[0]
        .sizes()
        .split_last_chunk()
        .expect("a matrix has two axes");
    let right_sides = operands.get(1).map_or(0, |b| b.sizes()[batch.len() + 1]);
    let ordered = operands
        .iter()
        .map(|operand| row_major(operand))
        .collect::<Result<Vec<_>>>()?;
    let a = elements::<T>(&ordered[0]);
    let b = ordered.get(1).map_or(&[][..], |b| elements::<T>(b));
    let shapes = job.shapes(size, right_sides);
    // SAFETY: the tasks fill every part, and after a failure the results are dropped unread.
    let new = |shape: &Vec<usize>| unsafe { Output::<T>::new(&[batch, shape].concat()) };
    let outputs = shapes.iter().map(new).collect::<Result<Vec<_>>>()?;
    let lens: Vec<usize> = shapes.iter().map(|shape| shape.iter().product()).collect();

    let is_empty = a.is_empty() && lens.iter().all(|&len| len == 0);
    let count = if is_empty { 0 } else { batch.iter().product() };
    let work = (rows * columns)
        .saturating_mul(rows.min(columns) + right_sides)
        .saturating_add(100);
    let per_task = GRAIN.div_ceil(work);
    let first_failure = Mutex::new(None::<(usize, Failure)>);
    let task = |task: usize, _| {
        let mut workspace = Workspace {
            factors: Vec::new(),
            order: Vec::new(),
        };
        let mut results = Vec::with_capacity(outputs.len());
        for number in task * per_task..count.min((task + 1) * per_task) {
            results.clear();
            // SAFETY: each matrix belongs to one task.
            results.extend(
                outputs
                    .iter()
                    .zip(&lens)
                    .map(|(output, &len)| unsafe { output.part(number, len) }),
            );
            let a = &a[number * rows * columns..][..rows * columns];
            let b = &b[number * rows * right_sides..][..rows * right_sides];
            if let Err(failure) = workspace.run(job, [a, b], size, &mut results) {
                let mut first = first_failure.lock().unwrap_or_else(PoisonError::into_inner);
                if first.is_none_or(|(earlier, _)| number < earlier) {
                    *first = Some((number, failure));
                }
                return;
            }
        }
    };
    let tasks = count.div_ceil(per_task);
    // faer's own threads may run other work of the pool while they wait.
    indicial_runtime::ambient::isolated(|| {
        for_each_task(
            tasks,
            if work < SHARED {
                work.saturating_mul(count)
            } else {
                0
            },
            0,
            &task,
        )
    })?;
    match first_failure
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)
    {
        Some((number, failure)) => Err(complaint(name, Layout::row_major(batch)?, number, failure)),
        None => Ok(outputs.into_iter().map(Output::finish).collect()),
    }
}

fn complaint(name: &str, batch: Layout, number: usize, failure: Failure) -> Error {
    let matrix = match batch
        .unravel(number)
        .filter(|position| !position.is_empty())
    {
        Some(position) => format!("matrix {position:?} of the batch"),
        None => "the matrix".into(),
    };
    let fault = match failure {
        Failure::Singular(column) => format!("is singular: the pivot of column {column} is zero"),
        Failure::Indefinite(column) => format!(
            "is not positive definite: its leading {0} x {0} block is not",
            column + 1
        ),
        Failure::NotFinite => "holds an infinity or NaN".into(),
        Failure::NoConvergence => "did not converge".into(),
        Failure::OutOfMemory(bytes) => {
            return Error::new(
                ErrorKind::OutOfMemory,
                format!("`{name}`: cannot allocate {bytes} bytes of scratch memory"),
            );
        }
    };
    Error::new(ErrorKind::Linalg, format!("`{name}`: {matrix} {fault}"))
}
