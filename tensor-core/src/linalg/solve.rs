//! Systems of equations and determinants, with their gradients.

use super::{
    factor,
    kernels::{self, Job},
    matrices::Matrices,
    node::{or_zeros, recorded},
};
use crate::{DType, Result};
use indicial_ir::{Op, Reducer};
use indicial_linalg::Triangle;

/// How a system is solved.
#[derive(Clone, Copy)]
pub struct Solver {
    pub name: &'static str,
    pub triangle: Option<Triangle>,
    /// If so, a singular matrix gives infinities or NaN and no error.
    pub allows_singular: bool,
}

impl Solver {
    pub fn new(name: &'static str, triangle: Option<Triangle>) -> Self {
        Self {
            name,
            triangle,
            allows_singular: false,
        }
    }

    /// A backward step has no caller to hand an error to.
    pub fn in_gradient(triangle: Option<Triangle>) -> Self {
        Self {
            name: "gradient",
            triangle,
            allows_singular: true,
        }
    }

    /// `a⁻¹ b`, for batches of the same sizes.
    #[track_caller]
    pub fn solve(self, a: &Matrices, b: &Matrices) -> Result<Matrices> {
        let Self {
            name,
            triangle,
            allows_singular,
        } = self;
        let x = Matrices(
            kernels::run(
                name,
                Job::Solve {
                    triangle,
                    allows_singular,
                },
                &[&a.0, &b.0],
            )?
            .remove(0),
        );
        let [x] = recorded([a, b], [x], move |[a, _], [x], [gradient]| {
            let mirrored = triangle.map(|it| {
                if it == Triangle::Upper {
                    Triangle::Lower
                } else {
                    Triangle::Upper
                }
            });
            let to_b = Self::in_gradient(mirrored).solve(&a.adjoint(), &or_zeros(gradient, &x))?;
            let to_a = -to_b.dot(&x.adjoint());
            let to_a = match triangle {
                None => to_a,
                Some(Triangle::Upper) => to_a.triu(0),
                Some(_) => to_a.tril(0),
            };
            Ok([to_a, to_b])
        });
        Ok(x)
    }

    /// `b a⁻ᴴ`.
    #[track_caller]
    pub fn right_adjoint(self, b: &Matrices, a: &Matrices) -> Result<Matrices> {
        Ok(self.solve(a, &b.adjoint())?.adjoint())
    }

    #[track_caller]
    pub fn inverse(self, a: &Matrices) -> Result<Matrices> {
        self.solve(a, &a.identity(a.rows()))
    }
}

/// A row whose product is the determinant.
#[track_caller]
fn pivots(name: &str, a: &Matrices) -> Result<Matrices> {
    Ok(Matrices::of_rows(
        &kernels::run(name, Job::Pivots, &[&a.0])?[0],
    ))
}

/// The direction and the logarithm of the size of a product of pivots.
fn polar(pivots: &Matrices) -> [Matrices; 2] {
    let sizes = pivots.apply(Op::Abs);
    let directions = (pivots / &sizes).only_where(&sizes.with_number(Op::Ne, 0.0), 0.0);
    [
        directions.along_rows(Reducer::Prod),
        sizes.apply(Op::Ln).along_rows(Reducer::Sum),
    ]
}

/// A 1 x 1 matrix for each of the batch.
#[track_caller]
pub fn determinant(a: &Matrices) -> Result<Matrices> {
    let pivots = pivots("det", a)?;
    let wide = pivots.cast(a.dtype().widest());
    let plain = wide.along_rows(Reducer::Prod);
    // A running product can leave the range of floats although the whole does not.
    let is_ordinary = plain
        .apply(Op::IsFinite)
        .zip(Op::And, &plain.with_number(Op::Ne, 0.0));
    let determinant = match is_ordinary.0.to_vec::<bool>()?.contains(&false) {
        false => plain,
        true => {
            let [direction, logarithm] = polar(&wide);
            let recovered =
                (direction * logarithm.apply(Op::Exp)).only_where(&is_ordinary.apply(Op::Not), 0.0);
            plain.only_where(&is_ordinary, 0.0) + recovered
        }
    };
    let [determinant] = recorded(
        [a],
        [determinant.cast(a.dtype())],
        |[a], [determinant], [gradient]| {
            let cofactors = match Solver::new("det", None).inverse(&a.adjoint()) {
                Ok(inverse) => inverse * determinant.apply(Op::Conj),
                Err(_) => conjugate_cofactors(&a)?,
            };
            Ok([cofactors * or_zeros(gradient, &determinant)])
        },
    );
    Ok(determinant)
}

/// From the SVD, which needs no inverse.
fn conjugate_cofactors(a: &Matrices) -> Result<Matrices> {
    let [values, u, vt] = factor::svd("det", a)?;
    let side = a.rows();
    let is_other = values.identity(side).with_number(Op::Eq, 0.0);
    let others = values
        .broadcast(&values.sizes_with(side, side))
        .only_where(&is_other, 1.0)
        .along_rows(Reducer::Prod);
    let direction = determinant(&u.dot(&vt))?.apply(Op::Conj);
    Ok(u.dot(&(others * vt)) * direction)
}

/// The direction of the determinant and the logarithm of its size, as 1 x 1 matrices.
#[track_caller]
pub fn signed_logarithm(a: &Matrices) -> Result<[Matrices; 2]> {
    Ok(recorded(
        [a],
        polar(&pivots("slogdet", a)?),
        |[a], [sign, logarithm], [to_sign, to_logarithm]| {
            let mut weight = or_zeros(to_logarithm, &logarithm);
            if let Some(to_sign) = to_sign.filter(|_| a.dtype().is_complex()) {
                let turn = sign.apply(Op::Conj) * to_sign;
                weight = weight + &turn - turn.apply(Op::Re);
            }
            Ok([Solver::in_gradient(None).inverse(&a.adjoint())? * weight])
        },
    ))
}

/// The pseudo-inverse of a batch, as `v diag(weights) uᴴ`. It is not tracked.
#[derive(Clone)]
struct PseudoInverse {
    u: Matrices,
    /// A column.
    weights: Matrices,
    v: Matrices,
}

impl PseudoInverse {
    fn adjoint(&self) -> Self {
        Self {
            u: self.v.clone(),
            weights: self.weights.clone(),
            v: self.u.clone(),
        }
    }

    /// `a⁺ b`, where this is `a⁺`. The gradient holds while the rank stays the same.
    #[track_caller]
    fn times(&self, a: &Matrices, b: &Matrices) -> Matrices {
        let x = self
            .v
            .dot(&(self.u.adjoint().dot(&Matrices(b.0.detached())) * &self.weights));
        let this = self.clone();
        let [x] = recorded([a, b], [x], move |[a, b], [x], [gradient]| {
            let gradient = or_zeros(gradient, &x);
            let adjoint = a.adjoint();
            let to_b = this.adjoint().times(&adjoint, &gradient);
            let of_residual = (b - a.dot(&x)).dot(&this.times(&a, &to_b).adjoint());
            let unseen = &gradient - adjoint.dot(&to_b);
            let of_null_space = this.adjoint().times(&adjoint, &x).dot(&unseen.adjoint());
            Ok([of_residual + of_null_space - to_b.dot(&x.adjoint()), to_b])
        });
        x
    }
}

/// The shortest of the solutions with the least residual.
#[track_caller]
pub fn least_squares(a: &Matrices, b: &Matrices) -> Result<Matrices> {
    let [values, u, vt] = factor::svd("lstsq", &Matrices(a.0.detached()))?;
    let precision = if values.dtype() == DType::F32 {
        f32::EPSILON.into()
    } else {
        f64::EPSILON
    };
    let [greatest, _] = values.split(values.columns().min(1));
    let cutoff = greatest.with_number(Op::Mul, precision * a.rows().max(a.columns()) as f64);
    let weights = values
        .apply(Op::Recip)
        .only_where(&values.zip(Op::Gt, &cutoff), 0.0);
    Ok(PseudoInverse {
        u,
        weights: weights.transposed(),
        v: vt.adjoint(),
    }
    .times(a, b))
}
