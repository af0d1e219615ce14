//! Factorisations of single matrices, for the `indicial` crate. Nothing here is a stable interface.
//!
//! It is a crate of its own so that faer's generic code is compiled once, and beside the rest of the library.
//! Every matrix is a row-major slice, with no empty axis.

#![forbid(unsafe_code)]

mod large;
mod small;

use large::in_pool;
use num_complex::{Complex32, Complex64, ComplexFloat};

/// Why a matrix has no factorisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The pivot in this column is zero.
    Singular(usize),
    /// The leading block that ends with this column is not positive definite.
    Indefinite(usize),
    NotFinite,
    NoConvergence,
    /// Scratch memory of this many bytes is not to be had.
    OutOfMemory(usize),
}

pub type Outcome<T = ()> = Result<T, Failure>;

/// The part of a square matrix that a solve reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    Lower,
    /// With ones in place of the diagonal.
    UnitLower,
    Upper,
}

/// Rows and columns.
pub type Size = [usize; 2];

pub trait Factorise: ComplexFloat + Send + Sync {
    /// Overwrites `a` with both factors. Row `i` of their product is row `order[i]` of `a`.
    /// Returns whether that order is an odd permutation.
    fn lu(a: &mut [Self], size: Size, order: &mut [usize]) -> Outcome<bool>;

    /// Solves a large, regular system without the copies that [`Self::lu`] would need. Returns whether it was one.
    fn solve_if_large(a: &[Self], b: &[Self], x: &mut [Self], size: Size) -> Outcome<bool>;

    /// Overwrites `b` with the solution. A zero on the diagonal gives infinities or NaN.
    fn solve_triangular(a: &[Self], triangle: Triangle, b: &mut [Self], size: Size);

    /// Overwrites the lower triangle with the factor, and the rest with zeros.
    fn cholesky(a: &mut [Self], side: usize) -> Outcome;

    /// The thin factors. The diagonal of `r` is real, and not negative.
    fn qr(a: &[Self], size: Size, q: &mut [Self], r: &mut [Self]) -> Outcome;

    /// Reads the lower triangle. The values rise, and the vectors are columns.
    fn eigh(a: &[Self], values: &mut [Self], vectors: Option<&mut [Self]>) -> Outcome;

    /// The falling values, and the thin `u` and adjoint of `v`.
    fn svd(
        a: &[Self],
        size: Size,
        values: &mut [Self],
        vectors: Option<[&mut [Self]; 2]>,
    ) -> Outcome;
}

/// Up to this side, plain loops beat faer's set-up for each matrix.
const MOST_SMALL: usize = 12;

macro_rules! factorise {
    ($($T:ty),*) => {$(
        impl Factorise for $T {
            fn lu(a: &mut [Self], size: Size, order: &mut [usize]) -> Outcome<bool> {
                if size[0].max(size[1]) <= MOST_SMALL { Ok(small::lu(a, size, order)) } else { in_pool(size, || large::lu(a, size, order)) }
            }

            fn solve_if_large(a: &[Self], b: &[Self], x: &mut [Self], size: Size) -> Outcome<bool> {
                Ok(size[0] > MOST_SMALL && size[1] > 0 && in_pool([size[0]; 2], || large::solve(a, b, x, size))?)
            }

            fn solve_triangular(a: &[Self], triangle: Triangle, b: &mut [Self], size: Size) {
                match size[0] <= MOST_SMALL {
                    true => small::solve_triangular(a, triangle, b, size),
                    false => in_pool(size, || large::solve_triangular(a, triangle, b, size)),
                }
            }

            fn cholesky(a: &mut [Self], side: usize) -> Outcome {
                if side <= MOST_SMALL {
                    small::cholesky(a, side)?
                } else {
                    in_pool([side; 2], || large::cholesky(a, side))?
                }
                for (row, elements) in a.chunks_exact_mut(side).enumerate() {
                    elements[row + 1..].fill(Self::default());
                }
                Ok(())
            }

            fn qr(a: &[Self], size: Size, q: &mut [Self], r: &mut [Self]) -> Outcome {
                in_pool(size, || large::qr(a, size, q, r))
            }

            fn eigh(a: &[Self], values: &mut [Self], vectors: Option<&mut [Self]>) -> Outcome {
                in_pool([values.len(); 2], || large::eigh(a, values, vectors))
            }

            fn svd(a: &[Self], size: Size, values: &mut [Self], vectors: Option<[&mut [Self]; 2]>) -> Outcome {
                in_pool(size, || large::svd(a, size, values, vectors))
            }
        }
    )*};
}

factorise!(f32, f64, Complex32, Complex64);
