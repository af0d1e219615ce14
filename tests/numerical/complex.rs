use crate::{fixtures::*, support::*};
use indicial::{Complex, prelude::*};

/// Compares a function of `z`, and the gradient of a real loss of it, with PyTorch's.
macro_rules! check {
    ($E:ty, $name:expr, |$z:ident| $value:expr) => {{
        let plain = fixture::<R2<4, 5>, $E>("complex z");
        for $z in [strided(&plain).requires_grad(), plain.requires_grad()] {
            let value = $value;
            assert_fixture(&value, &format!("complex {} value", $name));
            let loss = (value.cast::<$E>() * <$E>::new(0.5, -2.0))
                .re()
                .square()
                .sum_all();
            assert_fixture(
                &loss.backward().of(&$z),
                &format!("complex {} gradient", $name),
            );
        }
    }};
}

macro_rules! check_functions {
    ($($name:ident)*) => {$(
        check!(C32, stringify!($name), |z| z.$name());
        check!(C64, stringify!($name), |z| tensor!(y[i, j] = $name(z[i, j])));
    )*};
}

#[test]
fn functions_and_their_gradients_match_pytorch() {
    check_functions!(sqrt rsqrt recip exp exp2 expm1 ln log2 log10 ln_1p square conj abs angle re im);
    check_functions!(sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh);
}

#[test]
fn formulas_and_their_gradients_match_pytorch() {
    let w = fixture::<R2<4, 5>, C64>("complex w");
    let ids = Tensor::from([3i64, 0, 3]);
    on_every_path(|| {
        check!(C64, "times", |z| tensor!(y[i, j] = z[i, j] * w[i, j]));
        check!(C64, "over", |z| tensor!(y[i, j] = w[i, j] / z[i, j]));
        check!(C64, "power", |z| tensor!(y[i, j] = pow(z[i, j], w[i, j])));
        check!(
            C64,
            "exponent",
            |z| tensor!(y[i, j] = pow(w[i, j], z[i, j]))
        );
        check!(
            C64,
            "product",
            |z| tensor!(y[i, k] = z[i, j] * conj(w[k, j]))
        );
        check!(C64, "sum", |z| tensor!(y[j] = sum[i](z[i, j])));
        check!(C64, "mean", |z| tensor!(y[i] = mean[j](z[i, j])));
        check!(C64, "prod", |z| tensor!(y[i] = prod[j](z[i, j])));
        check!(C64, "gather", |z| tensor!(y[n, j] = z[ids[n], j]));
        check!(
            C32,
            "phase",
            |z| tensor!(y[i, j] = exp(2i * re(z[i, j])) * z[i, j] - 1i)
        );
    });
}

#[test]
fn methods_and_their_gradients_match_pytorch() {
    let w = fixture::<R2<4, 5>, C32>("complex w");
    check!(C32, "times", |z| &z * &w);
    check!(C32, "over", |z| &w / &z);
    check!(C32, "product", |z| z.matmul(&w.conj().t()));
    check!(C32, "sum", |z| z.sum::<0>());
    check!(C32, "mean", |z| z.mean::<1>());
    check!(C32, "prod", |z| z.prod::<1>());
    check!(C32, "cumsum", |z| z.cumsum::<1>());
    check!(C32, "cumprod", |z| z.cumprod::<1>());
    check!(C32, "gather", |z| z
        .index_select::<0, _>(&Tensor::from([3i64, 0, 3])));
}

fn drawn<S: Shape>(shape: S, seed: u64) -> Tensor<S, C64> {
    random_of(shape, seed)
        .cast::<f64>()
        .complex(&random_of(shape, seed + 100).cast::<f64>())
}

#[test]
fn products_of_any_size_match_a_plain_loop() {
    for (rows, inner, columns) in [(0, 3, 2), (2, 0, 3), (1, 40, 1), (7, 5, 3), (67, 130, 45)] {
        let a = drawn((Dyn::<'i'>(rows), Dyn::<'k'>(inner)), 1);
        let b = drawn((Dyn::<'j'>(columns), Dyn::<'k'>(inner)), 2);
        let (left, right) = (a.to_vec(), b.to_vec());
        let expected = Tensor::from_fn_of((Dyn::<'i'>(rows), Dyn::<'j'>(columns)), |[i, j]| {
            (0..inner).fold(C64::default(), |sum, k| {
                sum + left[i * inner + k] * right[j * inner + k]
            })
        });
        assert_close(&tensor!(c[i, j] = a[i, k] * b[j, k]), &expected);
        assert_close(&a.matmul(&b.t().contiguous()), &expected);
        assert_close(
            &strided(&a).cast::<C32>().matmul(&b.t().cast::<C32>()),
            &expected.cast(),
        );
    }
}

#[test]
fn a_complex_tensor_is_updated_in_place() {
    let z = Tensor::from([C64::new(1.0, 2.0), C64::new(-3.0, 0.5)]);
    let mut y = z.clone();
    tensor!(mut y[i] = y[i] * 1i);
    tensor!(mut y[i] += z[i]);
    assert_eq!(y.to_vec(), [C64::new(-1.0, 3.0), C64::new(-3.5, -2.5)]);
    y *= C64::I;
    assert_eq!(y.to_vec(), [C64::new(-3.0, -1.0), C64::new(2.5, -3.5)]);
    assert_eq!(z.get([0]), C64::new(1.0, 2.0));
}

#[test]
fn extreme_magnitudes_do_not_overflow() {
    let z = Tensor::from([C32::new(3e30, 4e30), C32::new(3e-30, -4e-30)]);
    let sizes = z.abs().to_vec();
    assert!((sizes[0] / 5e30 - 1.0).abs() < 1e-6 && (sizes[1] / 5e-30 - 1.0).abs() < 1e-6);
    assert_close(&(&z / &z), &Tensor::from([C32::new(1.0, 0.0); 2]));
    let on_the_cut = Tensor::from([C64::new(-4.0, 0.0), C64::new(-4.0, -0.0)]);
    assert_eq!(
        on_the_cut.sqrt().to_vec(),
        [C64::new(0.0, 2.0), C64::new(0.0, -2.0)]
    );
}

#[test]
fn a_sparse_complex_matrix_multiplies_as_its_dense_form() {
    let dense = drawn(R2::<6, 5>::default(), 3);
    let dense = tensor!(d[i, j] = if re(dense[i, j]) > 0.0 { dense[i, j] } else { 0.0 });
    let (sparse, x) = (Csr::from_dense(&dense), drawn(R1::<5>::default(), 4));
    assert_close(&tensor!(y[i] = sparse[i, j] * x[j]), &dense.matmul(&x));
    assert_close(&sparse.to_dense(), &dense);
}

#[test]
fn complex_numbers_print_and_order_as_in_numpy() {
    let z = Tensor::from([C32::new(1.0, 2.0), C32::new(1.0, -0.5), C32::new(-3.0, 9.0)]);
    assert_eq!(z.argsort::<0>().to_vec(), [2, 1, 0]);
    assert!(z.get([1]) < z.get([0]));
    assert_eq!(Complex::new(1.5f64, -2.0).to_string(), "1.5-2i");
    assert_eq!(z.to_string(), "[ 1.+2.j   1.-0.5j -3.+9.j ]");
}

#[cfg(feature = "num-complex")]
#[test]
fn num_complex_s_numbers_cross_without_a_copy() {
    let theirs = Tensor::from([C64::new(1.0, 2.0), C64::I]).into_num_complex();
    assert_eq!((theirs[0].re, theirs[0].im), (1.0, 2.0));
    let address = theirs.as_ptr();
    let z = Tensor::from_num_complex(theirs, R1::<2>::default()).unwrap();
    assert_eq!(z.to_vec(), [C64::new(1.0, 2.0), C64::I]);
    if device().is_cpu() {
        assert_eq!(z.as_num_complex().unwrap().as_ptr(), address);
    }
}
