//! The built-in rules with their numbers in a tensor, so that a captured step can follow a schedule.

use super::memory::Working;
use crate::prelude::*;

const WIDTH: usize = 10;

/// The numbers of one parameter's step. All start with the decay in the gradient and the rate.
///
/// - One slot, for momentum: the share that is kept, and the shares of the gradient and of the direction in the step.
/// - Two slots, for Adam: for each moment the shares of the old and the new, then the factor of the root, `eps`, and the
///   share of the weights that is kept.
pub type Row = [f64; WIDTH];

/// A row for each parameter, in the order of a visit.
pub type Table = Tensor<(Any, Const<WIDTH>), f64>;

pub fn of(rows: &[Row]) -> Table {
    Tensor::from_fn_of((Dyn(rows.len()), Const), |[row, column]| rows[row][column])
}

/// Each rule is one kernel, which also scales the gradient, and rounds the master copy if there is one.
macro_rules! rules {
    ($slots:expr, $row:ident, $gradient:ident, $factor:ident, $w:ident; [$($before:tt)*] [$($after:tt)*]) => {
        match $slots {
            [m, v] => tensor! {
                $($before)*
                g[..] = $gradient[..] * $factor[] as C + $row[0] as C * $w[..];
                mut m[..] = $row[2] as C * m[..] + $row[3] as C * g[..];
                mut v[..] = $row[4] as C * v[..] + $row[5] as C * square(g[..]);
                mut $w[..] = $row[8] as C * $w[..] - $row[1] as C * m[..] / (sqrt(v[..]) * $row[6] as C + $row[7] as C);
                $($after)*
            },
            [direction] => tensor! {
                $($before)*
                g[..] = $gradient[..] * $factor[] as C + $row[0] as C * $w[..];
                mut direction[..] = $row[2] as C * direction[..] + g[..];
                mut $w[..] -= $row[1] as C * ($row[3] as C * g[..] + $row[4] as C * direction[..]);
                $($after)*
            },
            _ => tensor! {
                $($before)*
                mut $w[..] -= $row[1] as C * ($gradient[..] * $factor[] as C + $row[0] as C * $w[..]);
                $($after)*
            },
        }
    };
}

pub fn update<S: Shape, E: Float, C: Float>(
    weights: &mut Tensor<S, E>,
    gradient: &Tensor<S, C>,
    working: &mut Working<S, C>,
    (table, at): (&Table, usize),
    factor: &Tensor<R0, f64>,
) {
    let row = tensor!(row[n] = table[{ at }, n]);
    let slots = &mut working.slots[..];
    match &mut working.master {
        // A weight that is no longer the rounding of its copy was written or loaded since the last step.
        Some(w) => rules! {
            slots, row, gradient, factor, w;
            [mut w[..] = if (w[..] as E) as C == weights[..] as C { w[..] } else { weights[..] as C };]
            [mut weights[..] = w[..] as E;]
        },
        None => {
            let w: &mut Tensor<S, C> = super::stepper::as_computed(weights);
            rules! { slots, row, gradient, factor, w; [] [] }
        }
    }
}
