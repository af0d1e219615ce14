//! The factorisations, with their gradients. Eigenvalues and singular values are rows.

use super::{
    kernels::{self, Job},
    matrices::Matrices,
    node::{or_zeros, recorded},
    solve::Solver,
};
use crate::Result;
use indicial_ir::Op;
use indicial_linalg::Triangle;

#[track_caller]
fn factors<const N: usize>(name: &str, job: Job, a: &Matrices) -> Result<[Matrices; N]> {
    let results = kernels::run(name, job, &[&a.0])?;
    Ok(std::array::from_fn(|n| {
        match results[n].sizes().len() < a.0.sizes().len() {
            true => Matrices::of_rows(&results[n]),
            false => Matrices(results[n].clone()),
        }
    }))
}

fn upper() -> Solver {
    Solver::in_gradient(Some(Triangle::Upper))
}

/// The Hermitian matrices with this lower triangle, whose diagonal loses its imaginary part.
fn mirrored(x: &Matrices) -> Matrices {
    let below = x.tril(-1);
    &below + below.adjoint() + x.diagonal().apply(Op::Re)
}

#[track_caller]
pub fn cholesky(a: &Matrices) -> Result<Matrices> {
    let [l] = recorded(
        [a],
        factors("cholesky", Job::Cholesky, a)?,
        |_, [l], [gradient]| {
            let adjoint = l.adjoint();
            let middle = mirrored(&adjoint.dot(&or_zeros(gradient, &l))).with_number(Op::Mul, 0.5);
            Ok([upper().right_adjoint(&upper().solve(&adjoint, &middle)?, &adjoint)?])
        },
    );
    Ok(l)
}

/// `[p, l, u]`, whose product is `a`.
#[track_caller]
pub fn lu(a: &Matrices) -> Result<[Matrices; 3]> {
    let [both, p] = factors("lu", Job::Lu, a)?;
    let rank = a.rows().min(a.columns());
    let l = both.split(rank)[0].tril(-1) + &both.identity(a.rows()).split(rank)[0];
    let u = both.transposed().split(rank)[0].transposed().triu(0);
    let permutation = p.clone();
    let [l, u] = recorded([a], [l, u], move |_, [l, u], [to_l, to_u]| {
        // Beyond the leading square, `u` is `l⁻¹` times a part of `a`, and `l` is a part of `a` times `u⁻¹`.
        let [to_square_l, to_rest_l] = or_zeros(to_l, &l)
            .adjoint()
            .split(rank)
            .map(|it| it.adjoint());
        let [to_square_u, to_rest_u] = or_zeros(to_u, &u).split(rank);
        let [l_adjoint, rest_l_adjoint] = l.adjoint().split(rank);
        let [u, rest_u] = u.split(rank);
        let right = upper().solve(&l_adjoint, &to_rest_u)?;
        let below = upper().right_adjoint(&to_rest_l, &u)?;
        let to_l = to_square_l - right.dot(&rest_u.adjoint());
        let to_u = to_square_u - rest_l_adjoint.dot(&below);
        let middle = l_adjoint.dot(&to_l).tril(-1) + to_u.dot(&u.adjoint()).triu(0);
        let square = upper().right_adjoint(&upper().solve(&l_adjoint, &middle)?, &u)?;
        let whole = if below.rows() == 0 {
            square.beside(&right)
        } else {
            square.transposed().beside(&below.transposed()).transposed()
        };
        Ok([permutation.dot(&whole)])
    });
    Ok([p, l, u])
}

#[track_caller]
pub fn qr(a: &Matrices) -> Result<[Matrices; 2]> {
    Ok(recorded(
        [a],
        factors("qr", Job::Qr, a)?,
        |[a], [q, r], [to_q, to_r]| {
            // Beyond the leading square, `r` is `qᴴ` times a part of `a`.
            let rank = q.columns();
            let [to_square, to_rest] = or_zeros(to_r, &r).split(rank);
            let ([square, _], [_, rest]) = (r.split(rank), a.split(rank));
            let to_q = or_zeros(to_q, &q) + rest.dot(&to_rest.adjoint());
            let middle = mirrored(&(square.dot(&to_square.adjoint()) - to_q.adjoint().dot(&q)));
            Ok([upper()
                .right_adjoint(&(to_q + q.dot(&middle)), &square)?
                .beside(&q.dot(&to_rest))])
        },
    ))
}

/// `x[i, j] / (row[j] - row[i])`, with zeros on the diagonal.
fn over_gaps(x: &Matrices, row: &Matrices) -> Matrices {
    let identity = row.identity(row.columns());
    let is_apart = identity.with_number(Op::Eq, 0.0);
    (x / (row - row.transposed() + identity)).only_where(&is_apart, 0.0)
}

/// `[values, vectors]`.
#[track_caller]
pub fn eigh(name: &str, a: &Matrices) -> Result<[Matrices; 2]> {
    Ok(recorded(
        [a],
        factors(name, Job::Eigh { has_vectors: true }, a)?,
        |_, [values, vectors], [to_values, to_vectors]| {
            let mut middle = or_zeros(to_values, &values).spread();
            if let Some(to_vectors) = to_vectors {
                let turn = vectors
                    .adjoint()
                    .dot(&to_vectors)
                    .skew()
                    .with_number(Op::Mul, 0.5);
                middle = middle + over_gaps(&turn, &values);
            }
            Ok([vectors.dot(&middle).dot(&vectors.adjoint())])
        },
    ))
}

/// `[values, u, vt]`.
#[track_caller]
pub fn svd(name: &str, a: &Matrices) -> Result<[Matrices; 3]> {
    Ok(recorded(
        [a],
        factors(name, Job::Svd { has_vectors: true }, a)?,
        |_, [values, u, vt], [to_values, to_u, to_vt]| {
            let middle = or_zeros(to_values, &values).spread();
            if to_u.is_none() && to_vt.is_none() {
                return Ok([u.dot(&middle).dot(&vt)]);
            }
            let (to_u, to_vt) = (or_zeros(to_u, &u), or_zeros(to_vt, &vt));
            let (inside_u, inside_v) = (u.adjoint().dot(&to_u), vt.dot(&to_vt.adjoint()));
            let (turn_u, turn_v) = (inside_u.skew(), inside_v.skew());
            let mut middle = middle
                + over_gaps(
                    &(&turn_u * &values + values.transposed() * &turn_v),
                    &values.apply(Op::Square),
                );
            if u.dtype().is_complex() {
                middle = middle + ((turn_u - turn_v) / values.with_number(Op::Mul, 4.0)).diagonal();
            }
            let mut gradient = u.dot(&middle).dot(&vt);
            if u.rows() > u.columns() {
                gradient = gradient + ((to_u - u.dot(&inside_u)) / &values).dot(&vt);
            }
            if vt.columns() > vt.rows() {
                gradient = gradient + (&u / &values).dot(&(to_vt - inside_v.adjoint().dot(&vt)));
            }
            Ok([gradient])
        },
    ))
}

/// The values of `eigh` or `svd`. Their vectors are found only if a gradient needs them.
#[track_caller]
pub fn values(name: &str, job: Job, a: &Matrices) -> Result<Matrices> {
    match job {
        _ if !crate::raw::track::is_recorded(&a.0) => factors(name, job, a).map(|[values]| values),
        Job::Eigh { .. } => eigh(name, a).map(|[values, _]| values),
        _ => svd(name, a).map(|[values, ..]| values),
    }
}
