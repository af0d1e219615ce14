//! Linear algebra on the CPU. `kernels` runs a batch, `solve` and `factor` add the gradients, and this file the types.

mod factor;
mod kernels;
mod matrices;
mod node;
mod solve;

use crate::{
    Field, Result, Tensor,
    error::or_panic,
    ops::{elementwise::broadcast, reshape::reshape, shape_error, view},
    raw::RawTensor,
};
use indicial_linalg::Triangle;
use indicial_shapes::*;
use kernels::Job;
use matrices::Matrices;
use solve::Solver;

/// The shape `S` with other matrices.
type WithMatrix<S, R, C> = <<S as Last2>::Batch as Lead2>::Push2<R, C>;
/// The shape `S` with a vector in place of each matrix.
type WithVector<S, N> = <<S as Last2>::Batch as Lead>::Push<N>;
type Left<S, K, E> = Tensor<WithMatrix<S, <S as Last2>::Rows, K>, E>;
type Right<S, K, E> = Tensor<WithMatrix<S, K, <S as Last2>::Cols>, E>;
type Values<S, K, E> = Tensor<WithVector<S, K>, <E as crate::element::HasRealPart>::RealPart>;

/// The shape of a right side `b` in `a x = b`, where `A` is that of `a`: a vector, or matrices whose batch axes broadcast.
#[diagnostic::on_unimplemented(
    message = "cannot solve a system of shape `{A}` for a right side of shape `{Self}`",
    label = "the numbers of rows differ, or the batch axes do not broadcast"
)]
pub trait RightSide<A>: Shape {
    /// The shape of `x`.
    type Solution: Shape;
}

#[diagnostic::do_not_recommend]
impl<A: Last2, B: Shape, X: Shape> RightSide<A> for B
where
    WithMatrix<A, A::Cols, A::Rows>: Matmul<B, Out = X>,
{
    type Solution = X;
}

/// Gives a result its type. A vector comes as a matrix of one row, and a number as one of one element.
#[track_caller]
fn typed<S: Shape, E: crate::Element>(Matrices(mut raw): Matrices) -> Tensor<S, E> {
    let first_unit = raw.sizes().len() - 2;
    while raw.sizes().len() > S::RANK {
        raw = or_panic(view::at(&raw, first_unit, 0));
    }
    Tensor::from_raw(raw).contiguous()
}

/// Solves for a right side of any form that [`RightSide`] allows.
#[track_caller]
fn for_right_side<A: Shape, B: Shape>(
    name: &str,
    a: &RawTensor,
    b: &RawTensor,
    solve: impl FnOnce(&Matrices, &Matrices) -> Result<Matrices>,
) -> Result<RawTensor> {
    b.require_cpu(name)?;
    let is_vector = B::RANK == 1;
    let right = Matrices(if is_vector {
        view::unsqueeze(b, 1)?
    } else {
        b.clone()
    });
    let left = Matrices(a.clone());
    if left.rows() != right.rows() {
        return shape_error(format!(
            "`{name}`: the system is {:?}, but its right side is {:?}",
            a.sizes(),
            b.sizes()
        ));
    }
    let [own, theirs] = [A::RANK - 2, B::RANK.saturating_sub(2)];
    let batch = broadcast(
        name,
        [
            (&a.sizes()[..own], &A::DIMS[..own]),
            (&b.sizes()[..theirs], &B::DIMS[..theirs]),
        ]
        .into_iter(),
    )?;
    let sizes = |rows, columns| [&batch[..], &[rows, columns]].concat();
    let right = right.broadcast(&sizes(right.rows(), right.columns()));
    let x = if own == 0 && !batch.is_empty() {
        // One matrix is factorised once, with all the right sides beside each other.
        let order: Vec<_> = [batch.len()]
            .into_iter()
            .chain(0..batch.len())
            .chain([batch.len() + 1])
            .collect();
        let width = batch.iter().product::<usize>() * right.columns();
        let wide = reshape(
            &view::permute(&right.0, &order)?,
            &[right.rows(), width],
            true,
        )?;
        let x = solve(&left, &Matrices(wide))?;
        let x = reshape(
            &x.0,
            &[&[left.columns()], &batch[..], &[right.columns()]].concat(),
            true,
        )?;
        view::permute(
            &x,
            &Vec::from_iter((1..=batch.len()).chain([0, batch.len() + 1])),
        )?
    } else {
        solve(&left.broadcast(&sizes(left.rows(), left.columns())), &right)?.0
    };
    if is_vector {
        view::at(&x, x.sizes().len() - 1, 0)
    } else {
        Ok(x)
    }
}

/// # Linear algebra
///
/// These need the feature `linalg`. They work on each matrix in the last two axes, with any strides, and have gradients.
///
/// # Errors
/// Each fails if the tensor is on a GPU, or `Dyn` sizes that must agree do not. An error of the kind
/// [`Linalg`](crate::ErrorKind::Linalg) names the first matrix of the batch that has no result.
#[expect(
    clippy::type_complexity,
    reason = "the signatures spell out their shapes"
)]
impl<S: Last2, E: Field> Tensor<S, E> {
    fn matrices(&self, name: &str) -> Result<Matrices> {
        self.raw().require_cpu(name)?;
        Ok(Matrices(self.raw().clone()))
    }

    fn square_matrices(&self, name: &str) -> Result<Matrices> {
        let a = self.matrices(name)?;
        if a.rows() != a.columns() {
            return shape_error(format!(
                "`{name}` needs square matrices, but the shape is {:?}",
                a.0.sizes()
            ));
        }
        Ok(a)
    }

    #[track_caller]
    fn solved<B: RightSide<S>>(
        &self,
        solver: Solver,
        b: &Tensor<B, E>,
    ) -> Result<Tensor<B::Solution, E>> {
        let a = self.square_matrices(solver.name)?;
        let x = for_right_side::<S, B>(solver.name, &a.0, b.raw(), |a, b| solver.solve(a, b))?;
        Ok(Tensor::from_raw(x).contiguous())
    }

    /// The `x` for which `self.matmul(&x)` is `b`, by LU with partial pivoting.
    ///
    /// # Errors
    /// If a matrix is singular. As in NumPy, that takes a pivot of exactly zero; a nearly singular one gives huge values.
    #[track_caller]
    pub fn solve<B: RightSide<S>>(&self, b: &Tensor<B, E>) -> Result<Tensor<B::Solution, E>>
    where
        S: Square,
    {
        self.solved(Solver::new("solve", None), b)
    }

    /// [`solve`](Self::solve) for a lower triangular matrix. The elements above the diagonal are not read.
    ///
    /// # Errors
    /// If a diagonal holds a zero.
    #[doc(alias = "solve_triangular")]
    #[track_caller]
    pub fn solve_lower_triangular<B: RightSide<S>>(
        &self,
        b: &Tensor<B, E>,
    ) -> Result<Tensor<B::Solution, E>>
    where
        S: Square,
    {
        self.solved(
            Solver::new("solve_lower_triangular", Some(Triangle::Lower)),
            b,
        )
    }

    /// [`solve`](Self::solve) for an upper triangular matrix. The elements below the diagonal are not read.
    ///
    /// # Errors
    /// If a diagonal holds a zero.
    #[track_caller]
    pub fn solve_upper_triangular<B: RightSide<S>>(
        &self,
        b: &Tensor<B, E>,
    ) -> Result<Tensor<B::Solution, E>>
    where
        S: Square,
    {
        self.solved(
            Solver::new("solve_upper_triangular", Some(Triangle::Upper)),
            b,
        )
    }

    /// The `x` that brings `self.matmul(&x)` nearest to `b`, and of several such the shortest. As in NumPy, a singular
    /// value counts as zero up to the greatest times the longer side times the type's epsilon.
    ///
    /// # Errors
    /// If a matrix is not finite.
    #[track_caller]
    pub fn lstsq<B: RightSide<S>>(&self, b: &Tensor<B, E>) -> Result<Tensor<B::Solution, E>> {
        let x = for_right_side::<S, B>(
            "lstsq",
            &self.matrices("lstsq")?.0,
            b.raw(),
            solve::least_squares,
        )?;
        Ok(Tensor::from_raw(x).contiguous())
    }

    /// The inverse of each matrix.
    ///
    /// # Errors
    /// As [`solve`](Self::solve) has.
    #[doc(alias = "inv")]
    #[track_caller]
    pub fn inverse(&self) -> Result<Self>
    where
        S: Square,
    {
        Solver::new("inverse", None)
            .inverse(&self.square_matrices("inverse")?)
            .map(typed)
    }

    /// The determinant of each matrix. That of an empty one is 1.
    ///
    /// # Panics
    /// If the tensor is on a GPU, or the two `Dyn` sizes differ.
    #[track_caller]
    pub fn det(&self) -> Tensor<S::Batch, E>
    where
        S: Square,
    {
        typed(or_panic(solve::determinant(&or_panic(
            self.square_matrices("det"),
        ))))
    }

    /// The sign of each determinant and the logarithm of its absolute value, which do not overflow. A complex sign has
    /// the absolute value 1. A singular matrix gives 0 and minus infinity.
    ///
    /// # Panics
    /// As [`det`](Self::det) does.
    #[doc(alias = "logdet")]
    #[track_caller]
    pub fn slogdet(&self) -> (Tensor<S::Batch, E>, Tensor<S::Batch, E::RealPart>)
    where
        S: Square,
    {
        let [sign, logarithm] = or_panic(solve::signed_logarithm(&or_panic(
            self.square_matrices("slogdet"),
        )));
        (typed(sign), typed(logarithm))
    }

    /// The lower triangular `l` whose product with its conjugate transpose is this symmetric or Hermitian matrix. Only the
    /// lower triangle is read, and the gradient is symmetric.
    ///
    /// # Errors
    /// If a matrix is not positive definite.
    #[track_caller]
    pub fn cholesky(&self) -> Result<Self>
    where
        S: Square,
    {
        factor::cholesky(&self.square_matrices("cholesky")?).map(typed)
    }

    /// The eigenvalues of a symmetric or Hermitian matrix in ascending order, and a matrix whose columns are their unit
    /// vectors. Only the lower triangle is read. The gradient through the vectors needs distinct values.
    ///
    /// # Errors
    /// If a matrix is not finite.
    #[track_caller]
    pub fn eigh(&self) -> Result<(Values<S, S::Rows, E>, Self)>
    where
        S: Square,
    {
        let [values, vectors] = factor::eigh("eigh", &self.square_matrices("eigh")?)?;
        Ok((typed(values), typed(vectors)))
    }

    /// The values of [`eigh`](Self::eigh) alone, which is quicker.
    ///
    /// # Errors
    /// As that has.
    #[track_caller]
    pub fn eigvalsh(&self) -> Result<Values<S, S::Rows, E>>
    where
        S: Square,
    {
        factor::values(
            "eigvalsh",
            Job::Eigh { has_vectors: false },
            &self.square_matrices("eigvalsh")?,
        )
        .map(typed)
    }

    /// `(p, l, u)`, whose product is this matrix, as in SciPy: a permutation matrix, a lower triangular one with ones on
    /// its diagonal, and an upper triangular one. A singular matrix has them too, but no gradient.
    ///
    /// # Errors
    /// Only those that all of these methods have.
    #[track_caller]
    pub fn lu<K: Dim>(&self) -> Result<(Left<S, S::Rows, E>, Left<S, K, E>, Right<S, K, E>)>
    where
        S::Rows: DimMin<S::Cols, Out = K>,
    {
        let [p, l, u] = factor::lu(&self.matrices("lu")?)?;
        Ok((typed(p), typed(l), typed(u)))
    }

    /// The thin `(q, r)`: orthonormal columns, and an upper triangular matrix whose diagonal is real and not negative.
    /// The gradient needs the leading columns to be independent.
    ///
    /// # Errors
    /// If a matrix is not finite.
    #[track_caller]
    pub fn qr<K: Dim>(&self) -> Result<(Left<S, K, E>, Right<S, K, E>)>
    where
        S::Rows: DimMin<S::Cols, Out = K>,
    {
        let [q, r] = factor::qr(&self.matrices("qr")?)?;
        Ok((typed(q), typed(r)))
    }

    /// The thin `(u, s, vt)`, with the singular values in descending order: this matrix is `u[i, k] * s[k] * vt[k, j]`.
    /// The gradient through the vectors needs distinct values, and for a matrix that is not square, none that is zero.
    ///
    /// # Errors
    /// If a matrix is not finite.
    #[track_caller]
    pub fn svd<K: Dim>(&self) -> Result<(Left<S, K, E>, Values<S, K, E>, Right<S, K, E>)>
    where
        S::Rows: DimMin<S::Cols, Out = K>,
    {
        let [values, u, vt] = factor::svd("svd", &self.matrices("svd")?)?;
        Ok((typed(u), typed(values), typed(vt)))
    }

    /// The values of [`svd`](Self::svd) alone, which is quicker.
    ///
    /// # Errors
    /// As that has.
    #[track_caller]
    pub fn svdvals<K: Dim>(&self) -> Result<Values<S, K, E>>
    where
        S::Rows: DimMin<S::Cols, Out = K>,
    {
        factor::values(
            "svdvals",
            Job::Svd { has_vectors: false },
            &self.matrices("svdvals")?,
        )
        .map(typed)
    }
}
