//! A vector times a matrix. Each element of the matrix is used once, so it is read where it lies.

use super::{
    Isa, array,
    isa::{vectorised, with_target},
    lane::{Lane, widen},
    vector::Target,
};

/// Adds to `out[n]`, for `n < width`, the sum over `k < depth` of `vector[k] * matrix[k, n]`.
#[derive(Clone, Copy)]
pub struct Matvec<T> {
    pub vector: *const f32,
    pub matrix: *const T,
    pub depth: usize,
    pub width: usize,
    /// The matrix's strides along `k` and `n`. One of them is 1.
    pub strides: (isize, isize),
    pub out: *mut f32,
}

/// A column's result does not depend on which other columns are computed with it.
///
/// # Safety
/// The three pointers must be valid for their extents, and `out` initialised.
pub unsafe fn matvec<T: Lane>(task: Matvec<T>, isa: Isa) {
    // SAFETY: the caller's promise.
    with_target!(isa, S => unsafe { if task.strides.1 == 1 { by_rows::<S, T>(task) } else { by_columns::<S, T>(task) } });
}

#[inline(always)]
fn madd<S: Target>(a: f32, b: f32, c: f32) -> f32 {
    if S::FMA { a.mul_add(b, c) } else { a * b + c }
}

/// For adjacent columns: adds several scaled rows at a time.
unsafe fn by_rows<S: Target, T: Lane>(task: Matvec<T>) {
    #[inline(always)]
    unsafe fn add_rows<S: Target, T: Lane, const ROWS: usize>(task: Matvec<T>, first: usize) {
        // SAFETY: the rows from `first` on are within the depth, and `n` stays within the width.
        unsafe {
            let scales = task.vector.add(first).cast::<[f32; ROWS]>().read();
            let rows: [_; ROWS] =
                array(|row| task.matrix.offset((first + row) as isize * task.strides.0));
            let whole = task.width - task.width % S::LEN;
            for n in (0..whole).step_by(S::LEN) {
                let mut total = S::load(task.out.add(n));
                for row in 0..ROWS {
                    total = S::widen(rows[row].add(n)).mul_add(S::splat(scales[row]), total);
                }
                total.store(task.out.add(n));
            }
            for n in whole..task.width {
                let out = task.out.add(n);
                *out = (0..ROWS).fold(*out, |total, row| {
                    madd::<S>(widen(*rows[row].add(n)), scales[row], total)
                });
            }
        }
    }

    const ROWS: usize = 8;
    let whole = task.depth - task.depth % ROWS;
    // SAFETY: the promise of `matvec`.
    unsafe {
        vectorised!(S, {
            for first in (0..whole).step_by(ROWS) {
                add_rows::<S, T, ROWS>(task, first);
            }
            for first in whole..task.depth {
                add_rows::<S, T, 1>(task, first);
            }
        })
    };
}

/// For columns that each lie in one run: several dot products at a time.
unsafe fn by_columns<S: Target, T: Lane>(task: Matvec<T>) {
    #[inline(always)]
    unsafe fn dots<S: Target, T: Lane, const COLUMNS: usize>(
        task: Matvec<T>,
        first: usize,
        spacing: usize,
    ) {
        // SAFETY: the columns are within the width, and `k` stays within the depth.
        unsafe {
            let number = |column: usize| first + column * spacing;
            let columns: [_; COLUMNS] =
                array(|n| task.matrix.offset(number(n) as isize * task.strides.1));
            let mut totals = [S::splat(0.0); COLUMNS];
            let whole = task.depth - task.depth % S::LEN;
            for k in (0..whole).step_by(S::LEN) {
                let vector = S::load(task.vector.add(k));
                for n in 0..COLUMNS {
                    totals[n] = S::widen(columns[n].add(k)).mul_add(vector, totals[n]);
                }
            }
            for n in 0..COLUMNS {
                let step =
                    |total, k| madd::<S>(widen(*columns[n].add(k)), *task.vector.add(k), total);
                *task.out.add(number(n)) += (whole..task.depth).fold(totals[n].sum(), step);
            }
        }
    }

    const COLUMNS: usize = 8;
    // Columns that are far apart make long streams, which the prefetcher follows best.
    let spacing = task.width / COLUMNS;
    // SAFETY: the promise of `matvec`.
    unsafe {
        vectorised!(S, {
            for first in 0..spacing {
                dots::<S, T, COLUMNS>(task, first, spacing);
            }
            for first in spacing * COLUMNS..task.width {
                dots::<S, T, 1>(task, first, 0);
            }
        })
    };
}
