use indicial::prelude::*;

pub type Any = Dyn<'_'>;
pub type Wide = R2<2, 3>;

pub fn wide() -> Tensor<Wide> {
    Tensor::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
}

/// Compares the elements, in row-major order, to three decimals.
#[track_caller]
pub fn holds<S: Shape, E: Element>(tensor: &Tensor<S, E>, expected: &[f64]) {
    close(&tensor.cast::<f64>().to_vec(), expected);
}

#[track_caller]
pub fn close(found: &[f64], expected: &[f64]) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-3 * b.abs().max(1.0);
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(agree, "found {found:?}, expected {expected:?}");
}

/// Each row is a value, its type, and its elements.
macro_rules! table {
    ($($value:expr => $Type:ty, [$($element:expr),*];)*) => {$({
        let value: $Type = $value;
        crate::api::support::holds(&value, &[$($element as f64),*]);
    })*};
}

/// Requires each type to have all the traits.
macro_rules! implement {
    ($($Type:ty),* => $($Traits:tt)*) => {
        const _: () = {
            const fn check<T: $($Traits)*>() {}
            $(check::<$Type>();)*
        };
    };
}

pub(crate) use {implement, table};
