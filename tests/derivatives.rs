//! Higher derivatives, against closed forms and finite differences.

use indicial::{ErrorKind, gradcheck, hessian_vector_product, jacobian, prelude::*};

type Matrix = Tensor<R2<3, 4>, f64>;

fn point(seed: u64) -> Matrix {
    Tensor::normal(0.0, 1.0, &mut Rng::new(seed))
}

#[test]
fn gradients_differentiate_to_any_order() {
    let x = Tensor::from([0.3f64, -1.2]).requires_grad();
    let mut y = tensor!(y[i] = exp(2.0 * x[i]) + sin(x[i]));
    for order in 1..=5 {
        y = y.sum_all().backward_tracked().of(&x);
        for (found, x) in y.to_vec().into_iter().zip(x.to_vec()) {
            let expected = 2f64.powi(order) * (2.0 * x).exp()
                + (x + f64::from(order) * std::f64::consts::FRAC_PI_2).sin();
            assert!(
                (found - expected).abs() < 1e-10,
                "order {order}: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn methods_have_second_and_third_derivatives() {
    type Function = fn(&Matrix) -> Tensor<R0, f64>;
    let functions: [Function; 7] = [
        |x| (x.softmax::<1>() * point(2)).square().sum_all(),
        |x| (x.layer_norm::<0>(0.1) * point(2)).sin().sum_all(),
        |x| x.matmul(&x.t()).logsumexp_all(),
        |x| {
            (x, &x.tanh())
                .concat::<0>()
                .slice(s![1..;2, ..;-1])
                .cumsum::<1>()
                .prod::<0>()
                .sum_all()
        },
        |x| x.t().reshape::<R2<2, 6>>().max::<1>().exp().std_all(1),
        |x| nn::cross_entropy(&x.gelu(), &Tensor::from([3, 0, 3])).square(),
        |x| {
            let mut y = x.sin();
            y *= x.sort::<1>();
            y.assign(s![0], x.at::<0>(2).exp());
            y.norm_all()
        },
    ];
    for (number, function) in functions.into_iter().enumerate() {
        let slope = |x: &Matrix| function(x).backward_tracked().of(x);
        gradcheck(slope, &point(1)).unwrap_or_else(|error| panic!("function {number}: {error}"));
        let curvature = |x: &Matrix| (slope(x) * point(3)).sum_all().backward_tracked().of(x);
        gradcheck(curvature, &point(1))
            .unwrap_or_else(|error| panic!("function {number}, third: {error}"));
    }
}

#[test]
fn jacobians_and_hessians_of_quadratic_forms_are_their_matrices() {
    let (a, x, v) = (
        point(1).requires_grad(),
        point(2).at::<0>(0),
        point(3).at::<0>(0),
    );
    let doubled = &a * 2.0;
    assert_eq!(
        no_grad(|| jacobian(|x| doubled.matmul(x), &x)).to_vec(),
        doubled.to_vec()
    );
    let product = hessian_vector_product(|x| doubled.matmul(x).square().sum_all(), &x, &v);
    assert!(product.allclose(tensor!(y[i] = 8.0 * a[k, i] * a[k, j] * v[j]), 1e-12, 1e-12));
    // The graph that the functions captured is still whole.
    assert_eq!(doubled.sum_all().backward().of(&a), Tensor::full(2.0));

    assert_eq!(
        hessian_vector_product(|x| x.sum_all(), &x, &v),
        Tensor::zeros()
    );
    assert_eq!(jacobian(|_| v.clone(), &x).to_vec(), [0.0; 16]);
    assert_eq!(jacobian(|x| x.narrow::<0>(0, 0), &x).sizes(), [0, 4]);
}

#[test]
fn gradcheck_finds_a_wrong_gradient() {
    let error = gradcheck(|x| x * x.detach(), &Tensor::from([0.0, 2.0])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Gradient);
    assert!(
        error.to_string().starts_with(
            "the slope of element [1] by element [1] is 2, but finite differences give "
        ),
        "{error}"
    );
}
