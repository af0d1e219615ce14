//! The three sparse types, and what is particular to each.

use super::{create::one_each, entries::Entries, pattern::Pattern};
use crate::{
    Arithmetic, DType, Float, Position, Result, Rng, Tensor, error::or_panic, fallible,
    ops::shape_error, raw::RawTensor, site::cast,
};
use indicial_shapes::{Dim, Dyn};
use std::marker::PhantomData;

/// A size that depends on what is stored.
pub(super) type Count = Dyn<'_'>;

/// A matrix of shape `S` in compressed sparse row form: a value and a column for each entry, and where each
/// row's entries start. The entries are in row-major order, with no position twice.
pub struct Csr<S, E = f32> {
    pub(super) raw: RawTensor,
    pub(super) types: PhantomData<fn() -> (S, E)>,
}

/// A matrix of shape `S` in coordinate form: a value, a row and a column for each entry. The entries are in
/// row-major order, with no position twice.
pub struct Coo<S, E = f32> {
    pub(super) raw: RawTensor,
    pub(super) types: PhantomData<fn() -> (S, E)>,
}

/// A matrix of shape `S` that stores some of its rows whole, in order. The others are zero.
pub struct RowSparse<S, E = f32> {
    pub(super) raw: RawTensor,
    pub(super) types: PhantomData<fn() -> (S, E)>,
}

fn widened(indices: &[impl Position]) -> impl ExactSizeIterator<Item = i64> {
    indices.iter().map(|index| index.scalar().to_i64())
}

#[track_caller]
fn exposed(indices: Result<&RawTensor>, entries: &Entries) -> Tensor<(Count,), i64> {
    Tensor::from_raw(or_panic(
        indices.and_then(|all| cast(all, DType::I64)?.to(&entries.values.device())),
    ))
}

impl<R: Dim, C: Dim, E: Arithmetic> Csr<(R, C), E> {
    /// Row `r` has the entries `row_pointers[r]..row_pointers[r + 1]`. They are sorted, and those at one
    /// position are added up. Gradients flow back to `values`.
    ///
    /// # Errors
    /// If the lengths do not agree, the pointers do not rise from 0 to the number of values, or a column is
    /// outside the matrix.
    pub fn from_parts<N: Dim>(
        shape: (R, C),
        row_pointers: &[impl Position],
        column_indices: &[impl Position],
        values: &Tensor<(N,), E>,
    ) -> Result<Self> {
        let sizes = [shape.0.size(), shape.1.size()];
        let pointers = fallible::collected(widened(row_pointers), "row pointers")?;
        Self::new(Entries::of_compressed(
            sizes,
            0,
            &pointers,
            widened(column_indices),
            values.raw(),
        )?)
    }

    /// Where each row's entries start, and then the number of entries.
    #[track_caller]
    pub fn row_pointers(&self) -> Tensor<(Count,), i64> {
        exposed(self.entries().pattern.pointers(), self.entries())
    }

    /// The same matrix in coordinate form. It shares the entries.
    #[track_caller]
    pub fn to_coo(&self) -> Coo<(R, C), E> {
        Coo {
            raw: self.raw.clone(),
            types: PhantomData,
        }
    }
}

impl<R: Dim, C: Dim, E: Arithmetic> Coo<(R, C), E> {
    /// Takes entries in any order. They are sorted, and those at one position are added up. Gradients flow
    /// back to `values`.
    ///
    /// # Errors
    /// If the lengths do not agree, or a position is outside the matrix.
    pub fn from_parts<N: Dim>(
        shape: (R, C),
        row_indices: &[impl Position],
        column_indices: &[impl Position],
        values: &Tensor<(N,), E>,
    ) -> Result<Self> {
        let sizes = [shape.0.size(), shape.1.size()];
        Self::new(Entries::of_coordinates(
            sizes,
            widened(row_indices),
            widened(column_indices),
            values.raw(),
        )?)
    }

    /// The row of each entry.
    #[track_caller]
    pub fn row_indices(&self) -> Tensor<(Count,), i64> {
        exposed(self.entries().pattern.rows(), self.entries())
    }

    /// The same matrix in compressed form. It shares the entries.
    pub fn to_csr(&self) -> Csr<(R, C), E> {
        Csr {
            raw: self.raw.clone(),
            types: PhantomData,
        }
    }
}

macro_rules! of_single_entries {
    ($($Format:ident),*) => {$(
        impl<R: Dim, C: Dim, E: Arithmetic> $Format<(R, C), E> {
            /// Stores the elements that are not zero. Gradients flow back to those.
            #[track_caller]
            pub fn from_dense(dense: &Tensor<(R, C), E>) -> Self {
                Self::made(Entries::of_dense::<E>(dense.raw(), false))
            }

            /// The column of each entry.
            #[track_caller]
            pub fn column_indices(&self) -> Tensor<(Count,), i64> {
                exposed(Ok(self.entries().pattern.columns()), self.entries())
            }

            /// The value of each entry, without a copy. If they are a leaf, so is this.
            pub fn values(&self) -> Tensor<(Count,), E> {
                Tensor::from_raw(self.entries().values.clone())
            }

            /// The matrix with other values at the same positions, which it shares. This is how a model's
            /// parameter becomes the values of a sparse matrix.
            ///
            /// # Panics
            /// If there is not one value for each entry.
            #[track_caller]
            #[must_use]
            pub fn with_values<N: Dim>(&self, values: &Tensor<(N,), E>) -> Self {
                or_panic(one_each(self.nnz(), "entries", values.raw()));
                Self::made(Ok(self.entries().with_values(values.raw().clone())))
            }

            /// Swaps rows and columns. The first call sorts the entries, and later ones reuse the order.
            #[track_caller]
            pub fn transpose(&self) -> $Format<(C, R), E> {
                $Format::made(self.entries().transpose())
            }

            /// The same matrix, as the whole of each row that has an entry.
            #[track_caller]
            pub fn to_row_sparse(&self) -> RowSparse<(R, C), E> {
                RowSparse::made(self.entries().by_rows())
            }
        }

        impl<R: Dim, C: Dim, E: Float> $Format<(R, C), E> {
            /// Stores this share of all positions, rounded to a whole number, with values drawn evenly from `0..1`.
            ///
            /// # Panics
            /// If the density is not from 0 to 1.
            #[track_caller]
            pub fn random(shape: (R, C), density: f64, rng: &mut Rng) -> Self {
                let pattern = or_panic(Pattern::random([shape.0.size(), shape.1.size()], density, rng));
                let values = unit_draws::<_, E>((Dyn::<'_'>(pattern.len()),), rng);
                Self::made(Ok(Entries::new(pattern, values)))
            }
        }
    )*};
}

of_single_entries!(Csr, Coo);

#[track_caller]
fn unit_draws<S: indicial_shapes::Shape, E: Float>(shape: S, rng: &mut Rng) -> RawTensor {
    Tensor::uniform_of(
        shape,
        E::default(),
        E::from_scalar(indicial_ir::Scalar::Int(1)),
        rng,
    )
    .into_raw()
}

impl<R: Dim, C: Dim, E: Arithmetic> RowSparse<(R, C), E> {
    /// Takes a row of `values` for each of `row_indices`, in any order. They are sorted, and those with one
    /// index are added up. Gradients flow back to `values`.
    ///
    /// # Errors
    /// If the sizes do not agree, or a row is outside the matrix.
    pub fn from_parts<N: Dim>(
        shape: (R, C),
        row_indices: &[impl Position],
        values: &Tensor<(N, C), E>,
    ) -> Result<Self> {
        one_each(row_indices.len(), "row indices", values.raw())?;
        same_width(shape.1.size(), values.raw())?;
        Self::new(Entries::of_rows(
            shape.0.size(),
            widened(row_indices),
            values.raw(),
        )?)
    }

    /// Stores the rows that are not all zero. Gradients flow back to those.
    #[track_caller]
    pub fn from_dense(dense: &Tensor<(R, C), E>) -> Self {
        Self::made(Entries::of_dense::<E>(dense.raw(), true))
    }

    /// Which rows are stored.
    #[track_caller]
    pub fn row_indices(&self) -> Tensor<(Count,), i64> {
        exposed(self.entries().pattern.rows(), self.entries())
    }

    /// The stored rows, without a copy. If they are a leaf, so is this.
    pub fn values(&self) -> Tensor<(Count, C), E> {
        Tensor::from_raw(self.entries().values.clone())
    }

    /// The matrix with other values in the same rows.
    ///
    /// # Panics
    /// If they do not have the sizes of [`values`](Self::values).
    #[track_caller]
    #[must_use]
    pub fn with_values<N: Dim>(&self, values: &Tensor<(N, C), E>) -> Self {
        or_panic(one_each(
            self.entries().pattern.len(),
            "stored rows",
            values.raw(),
        ));
        or_panic(same_width(self.sizes()[1], values.raw()));
        Self::made(Ok(self.entries().with_values(values.raw().clone())))
    }

    /// Swaps rows and columns. The result has an entry for each stored element.
    #[track_caller]
    pub fn transpose(&self) -> Csr<(C, R), E> {
        self.to_csr().transpose()
    }

    /// The same matrix, with an entry for each stored element.
    #[track_caller]
    pub fn to_csr(&self) -> Csr<(R, C), E> {
        Csr::made(self.entries().by_elements())
    }

    /// The same matrix, with an entry for each stored element.
    #[track_caller]
    pub fn to_coo(&self) -> Coo<(R, C), E> {
        self.to_csr().to_coo()
    }
}

impl<R: Dim, C: Dim, E: Float> RowSparse<(R, C), E> {
    /// Stores this share of the rows, rounded to a whole number, with values drawn evenly from `0..1`.
    ///
    /// # Panics
    /// If the density is not from 0 to 1.
    #[track_caller]
    pub fn random(shape: (R, C), density: f64, rng: &mut Rng) -> Self {
        let pattern = or_panic(Pattern::random([shape.0.size(), 1], density, rng));
        let values = unit_draws::<_, E>((Dyn::<'_'>(pattern.len()), shape.1), rng);
        Self::made(Ok(Entries::new(pattern, values)))
    }
}

fn same_width(width: usize, rows: &RawTensor) -> Result<()> {
    match rows.sizes()[1] {
        given if given == width => Ok(()),
        given => shape_error(format!(
            "the matrix has {width} columns, but the rows of values have {given}"
        )),
    }
}
