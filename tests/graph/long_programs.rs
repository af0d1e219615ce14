//! Programs of any length, in the shapes that strain a planner. The planning benchmark uses them too.

use indicial::prelude::*;

pub type Square = R2<4, 4>;

/// One program, for tensors and for a graph. It takes an input and its number of steps.
pub struct LongProgram {
    pub name: &'static str,
    pub eager: fn(&Tensor<Square>, usize) -> Tensor<Square>,
    pub deferred: fn(&GraphTensor<Square>, usize) -> GraphTensor<Square>,
}

macro_rules! long_programs {
    ($(fn $name:ident($x:ident, $steps:ident) $body:block)*) => {
        pub const PROGRAMS: &[LongProgram] = &[$(
            LongProgram { name: stringify!($name), eager: |$x, $steps| $body, deferred: |$x, $steps| $body }
        ),*];
    };
}

/// A number that no other step has, so that no work is shared.
fn small(step: usize) -> f32 {
    1.0 / (step + 100) as f32
}

// The input and all steps leave their mark on each result, and rounding errors do not grow.
long_programs! {
    fn chain(x, steps) {
        (0..steps).fold(x.clone(), |y, step| &y + (&y * small(step)).tanh())
    }

    fn fan(x, steps) {
        let branches: Vec<_> = (0..steps).map(|step| (x * small(step)).tanh()).collect();
        branches.iter().fold(x.clone(), |sum, branch| sum + branch)
    }

    fn constants(x, steps) {
        (0..steps).fold(x.clone(), |y, step| y + Tensor::<Square>::full(small(step)))
    }

    fn diamonds(x, steps) {
        let mut previous = x.abs();
        let mut latest = x.clone();
        for step in 0..steps {
            let next = (&previous + &latest) * 0.5 + small(step);
            previous = std::mem::replace(&mut latest, next);
        }
        latest
    }

    fn transposes(x, steps) {
        (0..steps).fold(x.clone(), |y, step| y + (x * small(step) + x.t()) * small(step))
    }

    fn row_reductions(x, steps) {
        (0..steps).fold(x.clone(), |y, step| &y + y.softmax::<1>() * small(step))
    }

    fn crossed_reductions(x, steps) {
        (0..steps).fold(x.clone(), |y, step| {
            let rate = small(step);
            tensor!(z[i, j] = y[i, j] + rate * (max[k](y[i, k]) - mean[k](y[k, j])))
        })
    }

    fn layers(x, steps) {
        (0..steps).fold(x.clone(), |y, step| {
            let w = Tensor::<Square>::full(small(step) * 0.25);
            tensor!(z[n, o] = y[n, o] + tanh(y[n, i] * w[i, o]))
        })
    }

    fn writes(x, steps) {
        (0..steps).fold(x.clone(), |y, step| {
            let rate = small(step);
            tensor! {
                z[i, j] = y[i, j];
                mut z[i, j] += rate * tanh(z[i, j] + x[i, j]);
                mut z[i, j] *= 1.0 - rate;
                z
            }
        })
    }
}
