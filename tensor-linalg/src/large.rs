//! The calls to faer.

use crate::{Failure, Outcome, Size, Triangle, small};
use faer::{
    Conj, Mat, MatMut, MatRef, Par,
    diag::DiagMut,
    dyn_stack::{MemBuffer, MemStack, StackReq},
    linalg::{
        cholesky::llt::factor as llt, evd, householder, lu::partial_pivoting::factor as lu,
        qr::no_pivoting::factor as qr, svd, triangular_solve,
    },
    traits::ComplexField,
    utils::thread::join_raw,
};
use num_complex::ComplexFloat;

pub trait Number: ComplexField + ComplexFloat {}

impl<T: ComplexField + ComplexFloat> Number for T {}

/// How faer cuts up the work decides the order of its additions. So that follows the sizes, and not the threads.
fn tasks([rows, columns]: Size) -> Par {
    const ELEMENTS_PER_TASK: usize = 1 << 17;
    match (rows * columns / ELEMENTS_PER_TASK).min(32) {
        0 | 1 => Par::Seq,
        count => Par::rayon(count.next_power_of_two() / 2 * 2),
    }
}

/// From outside the pool, each of faer's many parallel steps would wake a thread and put the caller to sleep.
pub fn in_pool<R: Send>(size: Size, work: impl FnOnce() -> R + Send) -> R {
    match tasks(size) {
        Par::Seq => work(),
        _ => rayon::scope(|_| work()),
    }
}

fn scratch(needed: StackReq) -> Outcome<MemBuffer> {
    MemBuffer::try_new(needed).map_err(|_| Failure::OutOfMemory(needed.size_bytes()))
}

fn read<T>(a: &[T], [rows, columns]: Size) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(a, rows, columns)
}

fn write<T>(a: &mut [T], [rows, columns]: Size) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_mut(a, columns, rows).transpose_mut()
}

/// A matrix in faer's own order, on which it is quickest.
fn zeros<T: Number>([rows, columns]: Size) -> Outcome<Mat<T>> {
    let mut matrix = Mat::new();
    matrix
        .try_reserve(rows, columns)
        .map_err(|_| Failure::OutOfMemory(rows * columns * size_of::<T>()))?;
    matrix.resize_with(rows, columns, |_, _| T::zero());
    Ok(matrix)
}

/// Goes in squares, since the two sides run along different axes.
fn copy<T: Number>(mut to: MatMut<'_, T>, from: MatRef<'_, T>) {
    const SIDE: usize = 32;
    let (rows, columns) = from.shape();
    if let par @ Par::Rayon(_) = tasks([rows, columns])
        && rows > SIDE
    {
        let ((upper, lower), (first, second)) =
            (to.split_at_row_mut(rows / 2), from.split_at_row(rows / 2));
        return join_raw(|_| copy(upper, first), |_| copy(lower, second), par);
    }
    for row in (0..rows).step_by(SIDE) {
        for column in (0..columns).step_by(SIDE) {
            let (height, width) = (SIDE.min(rows - row), SIDE.min(columns - column));
            to.as_mut()
                .submatrix_mut(row, column, height, width)
                .copy_from(from.submatrix(row, column, height, width));
        }
    }
}

fn owned<T: Number>(a: &[T], size: Size) -> Outcome<Mat<T>> {
    let mut matrix = zeros(size)?;
    copy(matrix.as_mut(), read(a, size));
    Ok(matrix)
}

fn require_finite<T: Number>(elements: &[T]) -> Outcome {
    if elements.iter().all(|&element| element.is_finite()) {
        Ok(())
    } else {
        Err(Failure::NotFinite)
    }
}

/// Both factors and whether the order is odd, or `None` if a pivot is zero. faer divides by that, where LAPACK goes on
/// with the next column.
fn regular_lu<T: Number>(
    a: &[T],
    size @ [rows, columns]: Size,
    order: &mut [usize],
) -> Outcome<Option<(Mat<T>, bool)>> {
    let par = tasks(size);
    let mut factors = owned(a, size)?;
    let mut memory = scratch(lu::lu_in_place_scratch::<usize, T>(
        rows,
        columns,
        par,
        Default::default(),
    ))?;
    let mut inverse = vec![0; rows];
    let (info, _) = lu::lu_in_place(
        factors.as_mut(),
        order,
        &mut inverse,
        par,
        MemStack::new(&mut memory),
        Default::default(),
    );
    let is_singular = (0..rows.min(columns)).any(|k| factors[(k, k)].is_zero());
    Ok((!is_singular).then_some((factors, info.transposition_count % 2 == 1)))
}

pub fn lu<T: Number>(a: &mut [T], size: Size, order: &mut [usize]) -> Outcome<bool> {
    let Some((factors, is_odd)) = regular_lu(a, size, order)? else {
        return Ok(small::lu(a, size, order));
    };
    copy(write(a, size), factors.as_ref());
    Ok(is_odd)
}

pub fn solve<T: Number>(
    a: &[T],
    b: &[T],
    x: &mut [T],
    size @ [side, width]: Size,
) -> Outcome<bool> {
    let mut order = vec![0; side];
    let Some((factors, _)) = regular_lu(a, [side, side], &mut order)? else {
        return Ok(false);
    };
    for (row, source) in x.chunks_exact_mut(width).zip(order) {
        row.copy_from_slice(&b[source * width..][..width]);
    }
    let (mut x, par) = (write(x, size), tasks(size));
    triangular_solve::solve_unit_lower_triangular_in_place(factors.as_ref(), x.as_mut(), par);
    triangular_solve::solve_upper_triangular_in_place(factors.as_ref(), x, par);
    Ok(true)
}

pub fn solve_triangular<T: Number>(
    a: &[T],
    triangle: Triangle,
    b: &mut [T],
    size @ [side, _]: Size,
) {
    let (a, b, par) = (read(a, [side, side]), write(b, size), tasks(size));
    match triangle {
        Triangle::Lower => triangular_solve::solve_lower_triangular_in_place(a, b, par),
        Triangle::UnitLower => triangular_solve::solve_unit_lower_triangular_in_place(a, b, par),
        Triangle::Upper => triangular_solve::solve_upper_triangular_in_place(a, b, par),
    }
}

pub fn cholesky<T: Number>(a: &mut [T], side: usize) -> Outcome {
    let size = [side, side];
    let par = tasks(size);
    let mut factor = owned(a, size)?;
    let mut memory = scratch(llt::cholesky_in_place_scratch::<T>(
        side,
        par,
        Default::default(),
    ))?;
    llt::cholesky_in_place(
        factor.as_mut(),
        Default::default(),
        par,
        MemStack::new(&mut memory),
        Default::default(),
    )
    .map_err(|llt::LltError::NonPositivePivot { index }| Failure::Indefinite(index))?;
    copy(write(a, size), factor.as_ref());
    Ok(())
}

pub fn qr<T: Number>(a: &[T], size @ [rows, columns]: Size, q: &mut [T], r: &mut [T]) -> Outcome {
    require_finite(a)?;
    let (par, rank) = (tasks(size), rows.min(columns));
    let block = qr::recommended_block_size::<T>(rows, columns);
    let mut factors = owned(a, size)?;
    let mut weights = zeros([block, rank])?;
    let mut memory = scratch(StackReq::or(
        qr::qr_in_place_scratch::<T>(rows, columns, block, par, Default::default()),
        householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<T>(
            rows, block, rank,
        ),
    ))?;
    let stack = MemStack::new(&mut memory);
    qr::qr_in_place(
        factors.as_mut(),
        weights.as_mut(),
        par,
        stack,
        Default::default(),
    );
    let mut basis = zeros([rows, rank])?;
    (0..rank).for_each(|k| basis[(k, k)] = T::one());
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        factors.subcols(0, rank),
        weights.as_ref(),
        Conj::No,
        basis.as_mut(),
        par,
        stack,
    );
    for (k, row) in r.chunks_exact_mut(columns).enumerate() {
        let length = T::from(factors[(k, k)].abs()).expect("a real number is a complex one");
        let phase = if length.is_zero() {
            T::one()
        } else {
            small::divided(factors[(k, k)], length)
        };
        (0..rows).for_each(|i| basis[(i, k)] *= phase);
        (k..columns).for_each(|j| row[j] = factors[(k, j)] * ComplexFloat::conj(phase));
        row[..k].fill(T::zero());
        row[k] = length;
    }
    copy(write(q, [rows, rank]), basis.as_ref());
    Ok(())
}

/// A power of two that brings the greatest element near 1, as LAPACK does so that no square overflows.
fn balance<T: Number>(a: &mut Mat<T>) -> T {
    let elements = a.col_iter().flat_map(|column| column.iter());
    let parts = elements.flat_map(|element| [element.re(), element.im()]);
    let greatest = parts
        .filter_map(num_traits::cast::<_, f64>)
        .map(f64::abs)
        .fold(0.0, f64::max);
    let most = if size_of::<<T as ComplexFloat>::Real>() == 4 {
        120.0
    } else {
        1000.0
    };
    let exponent = if greatest == 0.0 {
        0.0
    } else {
        greatest.log2().round().clamp(-most, most)
    };
    let factor = T::from((-exponent).exp2()).expect("a real number is a complex one");
    a.col_iter_mut()
        .flat_map(|column| column.iter_mut())
        .for_each(|element| *element *= factor);
    T::from(exponent.exp2()).expect("a real number is a complex one")
}

pub fn eigh<T: Number>(a: &[T], values: &mut [T], vectors: Option<&mut [T]>) -> Outcome {
    let side = values.len();
    let size = [side, side];
    let par = tasks(size);
    let mut lower = zeros(size)?;
    for (row, elements) in a.chunks_exact(side).enumerate() {
        require_finite(&elements[..=row])?;
        (0..row).for_each(|column| lower[(row, column)] = elements[column]);
        lower[(row, row)] = T::from(elements[row].re()).expect("a real number is a complex one");
    }
    let scale = balance(&mut lower);
    let wanted = if vectors.is_some() {
        evd::ComputeEigenvectors::Yes
    } else {
        evd::ComputeEigenvectors::No
    };
    let mut memory = scratch(evd::self_adjoint_evd_scratch::<T>(
        side,
        wanted,
        par,
        Default::default(),
    ))?;
    let mut found = vectors.as_ref().map(|_| zeros(size)).transpose()?;
    evd::self_adjoint_evd(
        lower.as_ref(),
        DiagMut::from_slice_mut(values),
        found.as_mut().map(Mat::as_mut),
        par,
        MemStack::new(&mut memory),
        Default::default(),
    )
    .map_err(|_| Failure::NoConvergence)?;
    values.iter_mut().for_each(|value| *value *= scale);
    if let Some((vectors, found)) = vectors.zip(found) {
        copy(write(vectors, size), found.as_ref());
    }
    Ok(())
}

pub fn svd<T: Number>(
    a: &[T],
    size @ [rows, columns]: Size,
    values: &mut [T],
    vectors: Option<[&mut [T]; 2]>,
) -> Outcome {
    require_finite(a)?;
    let (par, rank) = (tasks(size), values.len());
    let mut a = owned(a, size)?;
    let scale = balance(&mut a);
    let wanted = if vectors.is_some() {
        svd::ComputeSvdVectors::Thin
    } else {
        svd::ComputeSvdVectors::No
    };
    let mut memory = scratch(svd::svd_scratch::<T>(
        rows,
        columns,
        wanted,
        wanted,
        par,
        Default::default(),
    ))?;
    let factor = |height| {
        vectors
            .as_ref()
            .map(|_| zeros::<T>([height, rank]))
            .transpose()
    };
    let (mut left, mut right) = (factor(rows)?, factor(columns)?);
    svd::svd(
        a.as_ref(),
        DiagMut::from_slice_mut(values),
        left.as_mut().map(Mat::as_mut),
        right.as_mut().map(Mat::as_mut),
        par,
        MemStack::new(&mut memory),
        Default::default(),
    )
    .map_err(|_| Failure::NoConvergence)?;
    values.iter_mut().for_each(|value| *value *= scale);
    if let (Some([u, vt]), Some(left), Some(right)) = (vectors, left, right) {
        copy(write(u, [rows, rank]), left.as_ref());
        write(vt, [rank, columns]).copy_from(right.adjoint());
    }
    Ok(())
}
