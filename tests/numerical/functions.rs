use crate::{fixtures::*, support::*};
use indicial::prelude::*;

type Line = (Dyn<'n'>,);

macro_rules! check {
    ($E:ty: $($unary:ident)*; $($binary:ident)*) => {{
        let (x, y) = (fixture::<Line, $E>("function x"), fixture::<Line, $E>("function y"));
        $(
            let name = concat!("function ", stringify!($unary));
            assert_fixture_relative(&x.$unary(), name);
            assert_fixture_relative(&tensor!(r[i] = $unary(x[i])), name);
        )*
        $(
            let name = concat!("function ", stringify!($binary));
            assert_fixture_relative(&x.$binary(&y), name);
            assert_fixture_relative(&tensor!(r[i] = $binary(x[i], y[i])), name);
        )*
    }};
}

#[test]
fn special_functions_match_numpy_and_scipy() {
    on_every_path(|| {
        check!(f32: asin acos atan sinh cosh asinh acosh atanh log10 cbrt trunc erfc lgamma digamma is_finite; atan2 hypot);
        check!(f64: asin acos atan sinh cosh asinh acosh atanh log10 cbrt trunc erfc lgamma digamma is_finite; atan2 hypot);
    });
}

#[test]
fn they_have_second_derivatives() {
    let x = Tensor::from([0.3f64, 0.7, 0.9]);
    let slope = |x: &Tensor<R1<3>, f64>| {
        let y = tensor!(
            y[i] =
                lgamma(x[i]) * atan2(x[i], 0.5) + hypot(x[i], 2.0) * erfc(x[i]) + cbrt(asin(x[i]))
        );
        y.sum_all().backward_tracked().of(x)
    };
    indicial::gradcheck(slope, &x).unwrap();
}

#[test]
fn a_norm_neither_overflows_nor_vanishes() {
    for scale in [1e20, 1e-30, 0.0] {
        let norm = Tensor::from([3.0f32 * scale, 4.0 * scale])
            .norm_all()
            .item();
        assert!((norm - 5.0 * scale).abs() <= 1e-6 * scale, "{norm}");
    }
    let norms = Tensor::from([[3e200f64, 4e200], [3e-200, 4e-200]])
        .norm::<1>()
        .to_vec();
    assert!((norms[0] / 5e200 - 1.0).abs() < 1e-15 && (norms[1] / 5e-200 - 1.0).abs() < 1e-15);
    assert_eq!(
        Tensor::from([f32::INFINITY, 1.0]).norm_all().item(),
        f32::INFINITY
    );
}
