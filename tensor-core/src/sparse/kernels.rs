//! The CPU loops of sparse times dense.
//!
//! A row of the result is summed by one thread, in the order of its entries, so the number of threads changes
//! nothing. The dense operand is read at random, which the processor cannot foresee, so its rows are asked
//! for some entries ahead.

use super::pattern::Pattern;
use crate::{
    DType, Element, KernelKind, Result,
    cpu::{
        Settings,
        simd::{
            isa::{vectorised, with_target},
            prefetch,
            vector::Target,
        },
        threads::{LINE, for_each_task},
    },
    raw::RawTensor,
    site,
    trace::Stopwatch,
};
use std::{
    borrow::Cow,
    ops::{Add, Mul, Range},
};

/// How many cache lines of the dense operand are on their way at a time.
const LINES_AHEAD: usize = 64;
/// A row adds up this many entries at a time in the element type, and those sums in `f64`.
const BLOCK: usize = 256;
/// The most bytes of a row of the result that are kept in registers.
const STRIP_BYTES: usize = 256;
/// What an entry costs besides its arithmetic, and what a task should hold, in simple operations.
const ENTRY_WORK: usize = 8;
const TASK_WORK: usize = 64 << 10;

trait Real: Element + Add<Output = Self> + Mul<Output = Self> + Into<f64> {
    fn fused(self, factor: Self, term: Self) -> Self;
    fn rounded(wide: f64) -> Self;

    #[inline(always)]
    fn madd<S: Target>(self, factor: Self, term: Self) -> Self {
        if S::FMA { self.fused(factor, term) } else { self * factor + term }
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

/// Whether the loops here take this pattern with these operands.
pub fn covers(pattern: &Pattern, operands: [&RawTensor; 2]) -> bool {
    let suits =
        |operand: &RawTensor| operand.is_on_host() && matches!(operand.dtype(), DType::F32 | DType::F64);
    pattern.columns().dtype() == DType::I32 && operands.into_iter().all(suits)
}

/// The matrix with this pattern and these values, times `dense`. The result is not tracked.
pub fn product(pattern: &Pattern, values: &RawTensor, dense: &RawTensor) -> Result<RawTensor> {
    let ([height, depth], width) = (pattern.sizes(), dense.sizes()[1]);
    assert!(values.sizes() == [pattern.len()] && dense.sizes() == [depth, width]);
    run(Loop::Product, pattern, [values, dense], &[height, width])
}

/// For each entry, the dot product of its row's row of `left` and its column's row of `right`. The result is
/// not tracked.
pub fn sampled(pattern: &Pattern, left: &RawTensor, right: &RawTensor) -> Result<RawTensor> {
    let ([height, depth], width) = (pattern.sizes(), right.sizes()[1]);
    assert!(left.sizes() == [height, width] && right.sizes() == [depth, width]);
    run(Loop::Sampled, pattern, [left, right], &[pattern.len()])
}

#[derive(Clone, Copy)]
enum Loop {
    Product,
    Sampled,
}

fn run(kind: Loop, pattern: &Pattern, operands: [&RawTensor; 2], sizes: &[usize]) -> Result<RawTensor> {
    let [first, dense] = operands.map(|operand| match operand.layout().is_row_major() {
        true => Ok(Cow::Borrowed(operand)),
        false => site::copy(&operand.detached(), operand.dtype()).map(Cow::Owned),
    });
    let (first, dense, stopwatch) = (first?, dense?, Stopwatch::start());
    // SAFETY: the tasks cover all rows, and each loop writes all that belongs to its rows. After an error the
    // tensor is dropped unread.
    let out = unsafe { RawTensor::uninitialised(dense.dtype(), sizes)? };
    match dense.dtype() {
        DType::F32 => Job::<f32>::new(pattern, &first, &dense, &out)?.run(kind)?,
        _ => Job::<f64>::new(pattern, &first, &dense, &out)?.run(kind)?,
    }
    if let Some(stopwatch) = stopwatch {
        stopwatch.record(KernelKind::Contraction, "sparse", out.layout().len() * out.dtype().size(), true);
    }
    Ok(out)
}

/// The operands of a loop, with the sizes that [`product`] or [`sampled`] has checked.
#[derive(Clone, Copy)]
struct Job<'a, T> {
    pointers: &'a [i64],
    columns: &'a [i32],
    /// The stored values, or the left operand.
    first: &'a [T],
    dense: &'a [T],
    width: usize,
    out: *mut T,
}

// SAFETY: the slices are only read, and tasks write the parts of `out` that belong to their own rows.
unsafe impl<T: Sync> Sync for Job<'_, T> {}

impl<'a, T: Real> Job<'a, T> {
    fn new(
        pattern: &'a Pattern,
        first: &'a RawTensor,
        dense: &'a RawTensor,
        out: &RawTensor,
    ) -> Result<Self> {
        let adjacent = "the operands are row-major, on the host";
        Ok(Self {
            pointers: pattern.pointers()?.as_slice().expect(adjacent),
            columns: pattern.columns().as_slice().expect(adjacent),
            first: first.as_slice().expect(adjacent),
            dense: dense.as_slice().expect(adjacent),
            width: dense.sizes()[1],
            out: out.origin().cast(),
        })
    }

    fn run(&self, kind: Loop) -> Result<()> {
        // Rows count as entries do, so that tasks are even however the entries are spread.
        let steps = self.columns.len() + self.pointers.len() - 1;
        let work = steps.saturating_mul(self.width + ENTRY_WORK);
        let (per_task, isa) = (TASK_WORK.div_ceil(self.width + ENTRY_WORK), Settings::current().isa);
        for_each_task(steps.div_ceil(per_task), work, 0, &|task, _| {
            let rows = self.first_row_from(task * per_task)..self.first_row_from((task + 1) * per_task);
            // SAFETY: the rows exist, and no other task has them.
            with_target!(isa, S => unsafe {
                match kind {
                    Loop::Product if self.width == 1 => self.times_vector::<S>(rows),
                    Loop::Product => self.times_matrix::<S>(rows),
                    Loop::Sampled => self.dots::<S>(rows),
                }
            });
        })
    }

    /// The first row that has at least `steps` rows and entries before it, or else the number of rows.
    fn first_row_from(&self, steps: usize) -> usize {
        let (mut low, mut high) = (0, self.pointers.len() - 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.pointers[middle] as usize + middle < steps { low = middle + 1 } else { high = middle }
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
        // SAFETY: by the pattern's invariants, its column is a row of the dense operand.
        unsafe { self.dense.as_ptr().add(*self.columns.get_unchecked(entry) as usize * self.width) }
    }

    /// Asks for `len` elements, from `start` on, of the dense row of an entry that comes later.
    ///
    /// # Safety
    /// The matrix must have an entry.
    #[inline(always)]
    unsafe fn look_ahead(&self, entry: usize, start: usize, len: usize) {
        let lines = (len * size_of::<T>()).div_ceil(LINE);
        // SAFETY: the entry is at most the last.
        let row = unsafe { self.dense_row((entry + LINES_AHEAD / lines).min(self.columns.len() - 1)) };
        (0..lines).for_each(|line| prefetch(row.wrapping_add(start).wrapping_byte_add(line * LINE)));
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
                totals.iter_mut().zip(block).for_each(|(total, part)| *total += part.into());
            }
            out.write(totals.map(T::rounded));
        }
        LEN
    }

    #[inline(always)]
    unsafe fn block<S: Target, const LEN: usize>(&self, entries: Range<usize>, start: usize) -> [T; LEN] {
        let mut totals = [T::default(); LEN];
        for entry in entries {
            // SAFETY: the entry exists and has a value, and the columns are within the width.
            let (value, terms) = unsafe {
                self.look_ahead(entry, start, LEN);
                (*self.first.get_unchecked(entry), &*self.dense_row(entry).add(start).cast::<[T; LEN]>())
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
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let rest = left_rest.iter().zip(right_rest).fold(T::default(), |total, (&a, &b)| a.madd::<S>(b, total));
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
