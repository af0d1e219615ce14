//! First and second derivatives at zeros, ties and infinities. `edges.py` writes what PyTorch gives for them.

use crate::support::*;
use indicial::{hessian_vector_product, prelude::*};
use serde_json::Value;

type Rows<E> = Tensor<R2<4, 3>, E>;
type Flat<E> = Tensor<(Dyn<'_'>,), E>;
type Function<E> = fn(&Rows<E>) -> Flat<E>;

fn rolled<E: Float>(x: &Rows<E>) -> Rows<E> {
    x.index_select::<1, _>(&Tensor::from([1, 2, 0]))
}

/// Each function as a method and, where that has it, in the notation.
fn functions<E: Float>() -> Vec<(&'static str, Function<E>)> {
    let mut all = Vec::new();
    macro_rules! add {
        ($name:expr, |$x:ident| $($form:expr),+) => {
            $(all.push(($name, (|$x| $form.reshape_infer()) as Function<E>));)+
        };
    }
    macro_rules! each_element {
        ($($name:ident)*) => { $(add!(stringify!($name), |x| x.$name(), tensor!(y[r, c] = $name(x[r, c])));)* };
    }
    macro_rules! along_rows {
        ($($name:ident)*) => { $(add!(stringify!($name), |x| x.$name::<1>(), tensor!(y[r, c] = $name[c](x[r, c])));)* };
    }
    macro_rules! over_rows {
        ($($name:ident)*) => {$(
            add!(stringify!($name), |x| x.$name::<1>(), x.t().$name::<0>(), tensor!(y[r] = $name[c](x[r, c])));
        )*};
    }
    each_element!(abs sign square floor ceil round relu sqrt rsqrt recip exp exp2 expm1 ln log2 ln_1p sin cos);
    each_element!(tanh erf sigmoid swish softplus gelu gelu_tanh);
    along_rows!(softmax log_softmax cumsum);
    over_rows!(sum mean max min prod logsumexp);
    add!(
        "leaky_relu",
        |x| x.leaky_relu(0.25),
        tensor!(y[r, c] = leaky_relu(x[r, c], 0.25))
    );
    add!(
        "clamp",
        |x| x.clamp(0, 1),
        tensor!(y[r, c] = clamp(x[r, c], 0, 1))
    );
    add!("pow 0", |x| x.pow(0));
    add!("pow 1", |x| x.pow(1));
    add!("pow 2", |x| x.pow(2), tensor!(y[r, c] = pow(x[r, c], 2)));
    add!("pow 3", |x| x.pow(3));
    add!("pow 0.5", |x| x.pow(0.5));
    add!(
        "power of 0",
        |x| Rows::zeros().pow(x),
        tensor!(y[r, c] = pow(0, x[r, c]))
    );
    add!("power of 2", |x| tensor!(y[r, c] = pow(2, x[r, c])));
    add!(
        "minimum",
        |x| x.minimum(rolled(x)),
        tensor!(y[r, c] = minimum(x[r, c], x[r, (c + 1) % 3]))
    );
    add!(
        "maximum",
        |x| x.maximum(rolled(x)),
        tensor!(y[r, c] = maximum(x[r, c], x[r, (c + 1) % 3]))
    );
    add!("product", |x| x * rolled(x));
    add!("quotient", |x| x / rolled(x));
    add!(
        "norm",
        |x| x.norm::<1>(),
        x.t().norm_keepdim::<0>(),
        x.unsqueeze::<2>().norm_axes::<(Ax<1>, Ax<2>)>()
    );
    add!("var", |x| x.var::<1>(1));
    add!("std", |x| x.std::<1>(1), x.t().std_keepdim::<0>(1));
    all
}

fn numbers(text: &Value) -> Vec<f64> {
    text.as_str()
        .unwrap()
        .split(' ')
        .map(|word| word.parse().unwrap())
        .collect()
}

fn counting<S: Shape, E: Float>(shape: S, step: f64) -> Tensor<S, E> {
    let len = shape.sizes().as_ref().iter().product::<usize>();
    Tensor::from_vec((0..len).map(|n| 1.0 + step * n as f64).collect(), shape)
        .unwrap()
        .cast()
}

/// Where PyTorch has NaN there is no derivative, and nothing is compared.
fn compare_with_pytorch<E: Float>(tolerance: f64) {
    let fixtures: Value = serde_json::from_str(include_str!("edges.json")).unwrap();
    let mut faults = Vec::new();
    for (name, function) in functions::<E>() {
        for (number, point) in fixtures["points"].as_array().unwrap().iter().enumerate() {
            let x = Rows::from_vec(numbers(point), (Const, Const))
                .unwrap()
                .cast::<E>()
                .requires_grad();
            let loss = |x: &Rows<E>| {
                let y = function(x);
                (counting(y.shape(), 0.5) * y).sum_all()
            };
            let first = loss(&x).backward().of(&x);
            let second = hessian_vector_product(loss, &x, &counting(x.shape(), 0.25));
            for (order, found) in [first, second].into_iter().enumerate() {
                let expected = numbers(&fixtures["derivatives"][name][number][order]);
                let pairs = found.cast::<f64>().to_vec().into_iter().zip(expected);
                for (at, (found, expected)) in pairs
                    .enumerate()
                    .filter(|(_, (_, expected))| !expected.is_nan())
                {
                    let is_close = expected.is_finite()
                        && (found - expected).abs() <= tolerance * (1.0 + expected.abs());
                    if found != expected && !is_close {
                        let value = x.to_vec()[at];
                        let order = order + 1;
                        faults.push(format!(
                            "{name}, order {order}, point {number}[{at}] = {value}: {found}, not {expected}"
                        ));
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn derivatives_at_edges_match_pytorch_in_f64() {
    compare_with_pytorch::<f64>(1e-8);
}

#[test]
fn derivatives_at_edges_match_pytorch_in_f32() {
    compare_with_pytorch::<f32>(5e-4);
}

#[test]
fn a_root_of_zero_and_terms_without_weight_have_zero_slopes() {
    fn check<E: Float>() {
        let slopes = |function: fn(&Tensor<R1<3>, E>) -> Tensor<R0, E>, value: f32| {
            let x = Tensor::<R1<3>>::full(value).cast::<E>().requires_grad();
            let second = hessian_vector_product(function, &x, &counting(x.shape(), 1.0));
            [function(&x).backward().of(&x), second].map(|slopes| slopes.cast::<f32>().to_vec())
        };
        assert_eq!(slopes(|x| x.norm_all(), 0.0), [[0.0; 3]; 2]);
        assert_eq!(slopes(|x| x.std_all(0), 2.0), [[0.0; 3]; 2]);
        assert_eq!(
            slopes(|x| x.logsumexp_all(), f32::NEG_INFINITY),
            [[0.0; 3]; 2]
        );
    }
    check::<f32>();
    check::<f16>();
    check::<bf16>();
}

#[test]
fn a_product_of_zeros_has_its_higher_derivatives() {
    // Each derivative along all ones removes one factor, in any order.
    for (point, expected) in [
        ([0.0, 0.0, 0.0, 5.0], [0.0, 0.0, 30.0]),
        ([0.0, 2.0, 0.0, 5.0], [0.0, 20.0, 42.0]),
    ] {
        let x = Tensor::<_, f64>::from(point).requires_grad();
        let mut derivative = x.prod_all();
        for expected in expected {
            derivative = derivative.backward_tracked().of(&x).sum_all();
            assert_eq!(derivative.item(), expected);
        }
    }
}

#[test]
fn a_power_has_its_mixed_derivative_at_an_exponent_of_zero() {
    let point = Tensor::from([4.0f64, 0.0]);
    let curvature = |along: [f64; 2]| {
        hessian_vector_product(|x| tensor!(y[] = pow(x[0], x[1])), &point, &along.into())
    };
    assert_matches(&curvature([1.0, 0.0]), 1e-12, |[i]| [0.0, 0.25][i]);
    assert_matches(&curvature([0.0, 1.0]), 1e-12, |[i]| {
        [0.25, 4f64.ln().powi(2)][i]
    });
}

#[test]
fn a_gate_has_its_slope_where_its_argument_overflows() {
    let x = Tensor::from([1e15f32, -1e15]).requires_grad();
    assert_eq!(
        x.gelu_tanh().sum_all().backward().of(&x).to_vec(),
        [1.0, 0.0]
    );
}
