//! The CPU loops of sparse times dense.
//!
//! A row of the result is summed by one thread, in the order of its entries, so the number of threads changes
//! nothing. The dense operand is read at random, which the processor cannot foresee, so its rows are asked
//! for some entries ahead.

use crate::{
    settings::Settings,
    simd::{
        isa::{vectorised, with_target},
        prefetch,
        vector::Target,
    },
    threads::{LINE, for_each_task},
};
use indicial_ir::{DType, TensorId};
use indicial_runtime::{
    Result,
    bind::Frame,
    launch::{Address, Arguments, Launch},
};
use std::ops::{Add, Mul, Range};

/// How many cache lines of the dense operand are on their way at a time.
const LINES_AHEAD: usize = 64;
/// A row adds up this many entries at a time in the element type, and those sums in `f64`.
const BLOCK: usize = 256;
/// The most bytes of a row of the result that are kept in registers.
const STRIP_BYTES: usize = 256;
/// What an entry costs besides its arithmetic, and what a task should hold, in simple operations.
const ENTRY_WORK: usize = 8;
const TASK_WORK: usize = 64 << 10;

trait Real: Copy + Default + Sync + Add<Output = Self> + Mul<Output = Self> + Into<f64> {
    fn fused(self, factor: Self, term: Self) -> Self;
    fn rounded(wide: f64) -> Self;

    #[inline(always)]
    fn madd<S: Target>(self, factor: Self, term: Self) -> Self {
        if S::FMA {
            self.fused(factor, term)
        } else {
            self * factor + term
        }
    }
}

macro_rules! reals {
    ($($Type:ty),*) => {$(
        impl Real for $Type {
            #[inline(always)]
            fn fused(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }

            #[inline(always)]
            fn rounded(wide: f64) -> Self {
                wide as Self
            }
        }
    )*};
}

reals!(f32, f64);

#[derive(Clone, Copy)]
pub enum SparseKind {
    Product,
    Sampled,
}

/// The pointers must rise from zero to the number of entries, and each column must be a row of the dense operand.
pub(super) fn bind(
    frame: &mut Frame,
    kind: SparseKind,
    operands: &[TensorId],
    result: TensorId,
    settings: Settings,
) {
    let &[dense, first, pointers, columns] = operands else {
        unreachable!("both primitives take four operands")
    };
    let len = |tensor| frame.shape(tensor).iter().product::<usize>();
    let width: usize = frame.shape(dense)[1..].iter().product();
    let (by_rows, by_entries) = match kind {
        SparseKind::Product => (result, first),
        SparseKind::Sampled => (first, result),
    };
    let dtype = frame.dtype(result);
    assert!(len(by_entries) == len(columns) && len(by_rows) == (len(pointers) - 1) * width);
    assert!(
        [dense, first, pointers, columns].map(|tensor| frame.dtype(tensor))
            == [dtype, dtype, DType::I64, DType::I32]
    );
    let [dense, first, pointers, columns] =
        [dense, first, pointers, columns].map(|tensor| (frame.origin(tensor), len(tensor)));
    let out = frame.origin(result);
    frame.launch(SparseLaunch {
        kind,
        dtype,
        dense,
        first,
        pointers,
        columns,
        width,
        out,
        settings,
    });
}

/// Each operand is row-major, and comes with its number of elements.
struct SparseLaunch {
    kind: SparseKind,
    dtype: DType,
    dense: (Address, usize),
    first: (Address, usize),
    pointers: (Address, usize),
    columns: (Address, usize),
    width: usize,
    out: Address,
    settings: Settings,
}

impl Launch for SparseLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        // SAFETY: the caller's promise, and `bind` has checked the types.
        unsafe {
            match self.dtype {
                DType::F32 => self.job::<f32>(arguments).run(self.kind, self.settings),
                DType::F64 => self.job::<f64>(arguments).run(self.kind, self.settings),
                other => unreachable!("a compressed matrix holds floats, not {other}"),
            }
        }
    }
}

impl SparseLaunch {
    unsafe fn job<'a, T>(&self, arguments: &Arguments<'a>) -> SparseJob<'a, T> {
        // SAFETY: the promise of `run`; no step writes its own operands.
        unsafe {
            SparseJob {
                pointers: arguments.slice(self.pointers.0, self.pointers.1),
                columns: arguments.slice(self.columns.0, self.columns.1),
                first: arguments.slice(self.first.0, self.first.1),
                dense: arguments.slice(self.dense.0, self.dense.1),
                width: self.width,
                out: arguments.locate(self.out).pointer().cast(),
            }
        }
    }
}

/// The operands of a loop, with the sizes that [`bind`] has checked.
#[derive(Clone, Copy)]
struct SparseJob<'a, T> {
    pointers: &'a [i64],
    columns: &'a [i32],
    /// The stored values, or the left operand.
    first: &'a [T],
    dense: &'a [T],
    width: usize,
    out: *mut T,
}

// SAFETY: the slices are only read, and tasks write the parts of `out` that belong to their own rows.
unsafe impl<T: Sync> Sync for SparseJob<'_, T> {}

impl<T: Real> SparseJob<'_, T> {
    fn run(&self, kind: SparseKind, settings: Settings) -> Result<()> {
        // Rows count as entries do, so that tasks are even however the entries are spread.
        let steps = self.columns.len() + self.pointers.len() - 1;
        let work = settings.weighed(steps.saturating_mul(self.width + ENTRY_WORK));
        let per_task = settings.scaled(TASK_WORK).div_ceil(self.width + ENTRY_WORK);
        for_each_task(steps.div_ceil(per_task), work, 0, &|task, _| {
            let rows =
                self.first_row_from(task * per_task)..self.first_row_from((task + 1) * per_task);
            // SAFETY: the rows exist, and no other task has them.
            with_target!(settings.isa, S => unsafe {
                match kind {
                    SparseKind::Product if self.width == 1 => self.times_vector::<S>(rows),
                    SparseKind::Product => self.times_matrix::<S>(rows),
                    SparseKind::Sampled => self.dots::<S>(rows),
                }
            });
        })
    }

    /// The first row that has at least `steps` rows and entries before it, or else the number of rows.
    fn first_row_from(&self, steps: usize) -> usize {
        let (mut low, mut high) = (0, self.pointers.len() - 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.pointers[middle] as usize + middle < steps {
                low = middle + 1
            } else {
                high = middle
            }
        }
        low
    }

    #[inline(always)]
    fn entries(&self, row: usize) -> Range<usize> {
        self.pointers[row] as usize..self.pointers[row + 1] as usize
    }

    /// The row of the dense operand that an entry multiplies.
    ///
    /// # Safety
    /// The entry must exist.
    #[inline(always)]
    unsafe fn dense_row(&self, entry: usize) -> *const T {
        // SAFETY: by the promise of `bind`, its column is a row of the dense operand.
        unsafe {
            self.dense
                .as_ptr()
                .add(*self.columns.get_unchecked(entry) as usize * self.width)
        }
    }

    /// Asks for `len` elements, from `start` on, of the dense row of an entry that comes later.
    ///
    /// # Safety
    /// The matrix must have an entry.
    #[inline(always)]
    unsafe fn look_ahead(&self, entry: usize, start: usize, len: usize) {
        let lines = (len * size_of::<T>()).div_ceil(LINE);
        // SAFETY: the entry is at most the last.
        let row =
            unsafe { self.dense_row((entry + LINES_AHEAD / lines).min(self.columns.len() - 1)) };
        (0..lines)
            .for_each(|line| prefetch(row.wrapping_add(start).wrapping_byte_add(line * LINE)));
        // A row need not start on a line.
        if len * size_of::<T>() >= LINE {
            prefetch(row.wrapping_add(start + len - 1));
        }
    }

    /// # Safety
    /// The rows must exist and be the caller's alone. That holds for the other loops too.
    unsafe fn times_vector<S: Target>(&self, rows: Range<usize>) {
        let job = *self;
        // SAFETY: the caller's promise; the result has one column.
        unsafe {
            vectorised!(S::Modest, {
                // Stating the width lets the compiler drop it from every address.
                let job = Self { width: 1, ..job };
                for row in rows {
                    job.strip::<S, 1>(row, 0);
                }
            })
        };
    }

    unsafe fn times_matrix<S: Target>(&self, rows: Range<usize>) {
        let job = *self;
        // SAFETY: the caller's promise; each strip ends within the width.
        unsafe {
            vectorised!(S, {
                for row in rows {
                    let mut start = 0;
                    while start < job.width {
                        start += match (job.width - start).min(STRIP_BYTES / size_of::<T>()) {
                            64.. => job.strip::<S, 64>(row, start),
                            32.. => job.strip::<S, 32>(row, start),
                            16.. => job.strip::<S, 16>(row, start),
                            8.. => job.strip::<S, 8>(row, start),
                            4.. => job.strip::<S, 4>(row, start),
                            2.. => job.strip::<S, 2>(row, start),
                            _ => job.strip::<S, 1>(row, start),
                        };
                    }
                }
            })
        };
    }

    /// Writes `LEN` columns of a row of the product from `start` on, and returns `LEN`.
    #[inline(always)]
    unsafe fn strip<S: Target, const LEN: usize>(&self, row: usize, start: usize) -> usize {
        let entries = self.entries(row);
        // SAFETY: the entries exist, and the columns are within the width.
        unsafe {
            let out = self.out.add(row * self.width + start).cast::<[T; LEN]>();
            if entries.len() <= BLOCK {
                out.write(self.block::<S, LEN>(entries, start));
                return LEN;
            }
            let mut totals = [0.0; LEN];
            for first in entries.clone().step_by(BLOCK) {
                let block = self.block::<S, LEN>(first..entries.end.min(first + BLOCK), start);
                totals
                    .iter_mut()
                    .zip(block)
                    .for_each(|(total, part)| *total += part.into());
            }
            out.write(totals.map(T::rounded));
        }
        LEN
    }

    #[inline(always)]
    unsafe fn block<S: Target, const LEN: usize>(
        &self,
        entries: Range<usize>,
        start: usize,
    ) -> [T; LEN] {
        let mut totals = [T::default(); LEN];
        for entry in entries {
            // SAFETY: the entry exists and has a value, and the columns are within the width.
            let (value, terms) = unsafe {
                self.look_ahead(entry, start, LEN);
                (
                    *self.first.get_unchecked(entry),
                    &*self.dense_row(entry).add(start).cast::<[T; LEN]>(),
                )
            };
            for lane in 0..LEN {
                totals[lane] = terms[lane].madd::<S>(value, totals[lane]);
            }
        }
        totals
    }

    unsafe fn dots<S: Target>(&self, rows: Range<usize>) {
        let job = *self;
        let wanted = job.width.clamp(1, STRIP_BYTES / size_of::<T>());
        // SAFETY: the caller's promise; the result has an element for each entry.
        unsafe {
            vectorised!(S::Modest, {
                for row in rows {
                    let left = &job.first[row * job.width..][..job.width];
                    for entry in job.entries(row) {
                        job.look_ahead(entry, 0, wanted);
                        let right = std::slice::from_raw_parts(job.dense_row(entry), job.width);
                        job.out.add(entry).write(dot::<S, T>(left, right));
                    }
                }
            })
        };
    }
}

#[inline(always)]
fn dot<S: Target, T: Real>(left: &[T], right: &[T]) -> T {
    const LANES: usize = 16;
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let rest = left_rest
        .iter()
        .zip(right_rest)
        .fold(T::default(), |total, (&a, &b)| a.madd::<S>(b, total));
    let mut total: f64 = rest.into();
    for (left, right) in left.chunks(BLOCK).zip(right.chunks(BLOCK)) {
        let mut lanes = [T::default(); LANES];
        for (a, b) in left.iter().zip(right) {
            for lane in 0..LANES {
                lanes[lane] = a[lane].madd::<S>(b[lane], lanes[lane]);
            }
        }
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                lanes[lane] = lanes[lane] + lanes[lane + half];
            }
        }
        total += lanes[0].into();
    }
    T::rounded(total)
}
