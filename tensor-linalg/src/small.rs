//! The textbook loops, for matrices of a few rows.

use crate::{Failure, Outcome, Size, Triangle};
use num_complex::ComplexFloat;

/// A quotient that does not square the divisor, which could overflow or vanish.
#[inline]
pub fn divided<T: ComplexFloat>(x: T, by: T) -> T {
    if size_of::<T>() == size_of::<T::Real>() {
        return x / by;
    }
    let scale = T::from(by.l1_norm().recip()).expect("a real number is a complex one");
    (x * scale) / (by * scale)
}

pub fn lu<T: ComplexFloat>(a: &mut [T], [rows, columns]: Size, order: &mut [usize]) -> bool {
    order
        .iter_mut()
        .enumerate()
        .for_each(|(row, source)| *source = row);
    let mut is_odd = false;
    for k in 0..rows.min(columns) {
        let weight = |row: usize| a[row * columns + k].l1_norm();
        let best = (k + 1..rows).fold(k, |best, row| {
            if weight(row) > weight(best) {
                row
            } else {
                best
            }
        });
        if best != k {
            (0..columns).for_each(|column| a.swap(k * columns + column, best * columns + column));
            order.swap(k, best);
            is_odd = !is_odd;
        }
        let (above, below) = a.split_at_mut((k + 1) * columns);
        let pivot_row = &above[k * columns + k..];
        if pivot_row[0].is_zero() {
            continue;
        }
        for row in below.chunks_exact_mut(columns) {
            let factor = divided(row[k], pivot_row[0]);
            row[k] = factor;
            for (element, &from) in row[k + 1..].iter_mut().zip(&pivot_row[1..]) {
                *element = *element - factor * from;
            }
        }
    }
    is_odd
}

pub fn solve_triangular<T: ComplexFloat>(
    a: &[T],
    triangle: Triangle,
    b: &mut [T],
    [side, columns]: Size,
) {
    for step in 0..side {
        let (row, known) = match triangle {
            Triangle::Upper => (side - 1 - step, side - step..side),
            _ => (step, 0..step),
        };
        let weights = &a[row * side..][..side];
        for column in 0..columns {
            let less = |rest: T, other: usize| rest - weights[other] * b[other * columns + column];
            let rest = known.clone().fold(b[row * columns + column], less);
            b[row * columns + column] = if triangle == Triangle::UnitLower {
                rest
            } else {
                divided(rest, weights[row])
            };
        }
    }
}

pub fn cholesky<T: ComplexFloat>(a: &mut [T], side: usize) -> Outcome {
    for row in 0..side {
        for column in 0..=row {
            let less = |rest: T, k: usize| rest - a[row * side + k] * a[column * side + k].conj();
            let rest = (0..column).fold(a[row * side + column], less);
            a[row * side + column] = match column < row {
                true => divided(rest, a[column * side + column]),
                false if rest.re() > T::zero().re() => {
                    T::from(rest.re().sqrt()).expect("a real number is a complex one")
                }
                false => return Err(Failure::Indefinite(row)),
            };
        }
    }
    Ok(())
}
