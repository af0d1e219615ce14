//! Derivatives of whole functions.

use crate::raw::track::{Walk, with_pause};
use crate::{Error, ErrorKind, Float, Gradients, Result, Stack, Tensor, error::or_panic, fallible};
use indicial_ir::Scalar;
use indicial_shapes::{Dyn, R0, Shape};

type Any = Dyn<'_'>;

/// The gradient by `leaf` of the elements of `y`, weighted. Graphs that the function captured stay usable.
#[track_caller]
fn pull<S: Shape, T: Shape, E: Float>(
    y: &Tensor<T, E>,
    weights: &Tensor<T, E>,
    leaf: &Tensor<S, E>,
    walk: Walk,
) -> Tensor<S, E> {
    let mut gradients = Gradients::new();
    if y.is_tracked() {
        y.propagate(&weights.to(&y.device()), &mut gradients, walk);
    }
    gradients.of(leaf)
}

/// The derivatives of `function` at `x`: a row for each element of its result and a column for each of `x`,
/// both in row-major order. It walks back once per row. The result is not tracked.
///
/// ```
/// # use indicial_core::{Tensor, jacobian};
/// let slopes = jacobian(|x| x.square().cumsum::<0>(), &Tensor::from([1.0f32, 3.0]));
/// assert_eq!(slopes.to_vec(), [2.0, 0.0, 2.0, 6.0]);
/// ```
#[track_caller]
pub fn jacobian<S: Shape, T: Shape, E: Float>(
    function: impl FnOnce(&Tensor<S, E>) -> Tensor<T, E>,
    x: &Tensor<S, E>,
) -> Tensor<(Any, Any), E> {
    let leaf = x.detach().requires_grad();
    let y: Tensor<(Any,), E> = with_pause(false, || function(&leaf).reshape_infer());
    let row = |row| {
        let unit = Tensor::from_fn_of(y.shape(), |[n]| E::from_scalar(Scalar::Bool(n == row)));
        pull(&y, &unit, &leaf, Walk::Keeping).reshape_infer::<(Any,)>()
    };
    match or_panic(fallible::collected(
        (0..y.len()).map(row),
        "rows of a Jacobian",
    )) {
        rows if rows.is_empty() => Tensor::zeros_of((Dyn(0), Dyn(x.len()))).to(&x.device()),
        rows => rows.stack::<0>(),
    }
}

/// The second derivatives of `function` at `x`, times `vector`. It costs a few evaluations of the function,
/// and never forms the Hessian. The result is not tracked.
///
/// ```
/// # use indicial_core::{Tensor, hessian_vector_product};
/// let (x, v) = (Tensor::from([1.0f32, 2.0]), Tensor::from([1.0, -1.0]));
/// assert_eq!(hessian_vector_product(|x| x.pow(3).sum_all(), &x, &v).to_vec(), [6.0, -12.0]);
/// ```
///
/// # Panics
/// If `Dyn` sizes differ.
#[track_caller]
pub fn hessian_vector_product<S: Shape, E: Float>(
    function: impl FnOnce(&Tensor<S, E>) -> Tensor<R0, E>,
    x: &Tensor<S, E>,
    vector: &Tensor<S, E>,
) -> Tensor<S, E> {
    let (sizes, theirs) = (x.sizes(), vector.sizes());
    assert!(
        sizes == theirs,
        "`hessian_vector_product`: the point is {sizes:?}, but the vector is {theirs:?}"
    );
    let leaf = x.detach().requires_grad();
    let gradient = with_pause(false, || {
        pull(&function(&leaf), &Tensor::ones(), &leaf, Walk::Tracking)
    });
    pull(&gradient, vector, &leaf, Walk::Keeping)
}

/// Compares the [`jacobian`] of `function` at `x` with central differences. As in PyTorch, the step is 1e-6,
/// and a slope may be off by 1e-5 plus a thousandth of the difference quotient.
///
/// The function is always given a leaf, so it may call [`Tensor::backward_tracked`].
///
/// # Errors
/// With the first pair of elements whose slopes differ.
#[track_caller]
pub fn gradcheck<S: Shape, T: Shape>(
    mut function: impl FnMut(&Tensor<S, f64>) -> Tensor<T, f64>,
    x: &Tensor<S, f64>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    let slopes = jacobian(&mut function, x).to_vec();
    for (column, position) in x.layout().indices().enumerate() {
        let mut moved = |by: f64| {
            let mut values = x.to_vec();
            values[column] += by;
            let point = Tensor::from_vec(values, x.shape())?
                .to(&x.device())
                .requires_grad();
            Ok::<_, Error>(with_pause(false, || function(&point)))
        };
        let (above, below) = (moved(STEP)?, moved(-STEP)?);
        let quotients = above
            .to_vec()
            .into_iter()
            .zip(below.to_vec())
            .map(|(above, below)| (above - below) / (2.0 * STEP));
        for (row, (quotient, &slope)) in quotients
            .zip(slopes.iter().skip(column).step_by(x.len()))
            .enumerate()
        {
            if !((slope - quotient).abs() <= 1e-5 + 1e-3 * quotient.abs() && quotient.is_finite()) {
                let element = above.layout().unravel(row).unwrap_or_default();
                let message = format!(
                    "the slope of element {element:?} by element {position:?} is {slope}, but finite differences give {quotient}"
                );
                return Err(Error::new(ErrorKind::Gradient, message));
            }
        }
    }
    Ok(())
}
