use crate::{fixtures::*, support::*};
use indicial::{ErrorKind, gradcheck, prelude::*};

type Squares = (Dyn<'b'>, Dyn<'n'>, Dyn<'n'>);
type Rectangles = (Dyn<'b'>, Dyn<'n'>, Dyn<'m'>);
type RightSides = (Dyn<'b'>, Dyn<'n'>, Const<2>);

macro_rules! for_each_type {
    ($check:ident) => {
        $check!("real", f32);
        $check!("real", f64);
        $check!("complex", C32);
        $check!("complex", C64);
    };
}

/// The columns of each matrix must be orthonormal.
macro_rules! assert_orthonormal {
    ($q:expr, $E:ty) => {{
        let q = $q;
        let gram = tensor!(g[b, i, j] = conj(q[b, k, i]) * q[b, k, j]);
        assert_close(&gram, &Tensor::from_fn_of(gram.shape(), |[_, i, j]| i == j).cast::<$E>());
    }};
}

/// LU, QR and the SVD must multiply out to `a`.
macro_rules! assert_factorises {
    ($a:expr, $E:ty) => {{
        let a: &Tensor<Rectangles, $E> = $a;
        let (p, l, u) = a.lu().unwrap();
        assert_close(&p.matmul(&l).matmul(&u), a);
        let (q, r) = a.qr().unwrap();
        assert_close(&q.matmul(&r), a);
        assert_close(&r.triu(0), &r);
        assert_orthonormal!(q, $E);
        let (u, s, vt) = a.svd().unwrap();
        assert_close(&(&u * s.cast::<$E>().unsqueeze::<1>()).matmul(&vt), a);
        assert_orthonormal!(u, $E);
        assert_orthonormal!(vt.transpose::<1, 2>(), $E);
    }};
}

#[test]
fn square_matrices_match_numpy() {
    macro_rules! check {
        ($kind:literal, $E:ty) => {
            for side in [1, 3, 13] {
                let name = |what: &str| format!("{} {side} {what}", $kind);
                let [a, positive, diagonal] =
                    ["a", "positive", "diagonal"].map(|what| fixture::<Squares, $E>(&name(what)));
                let b = fixture::<RightSides, $E>(&name("b"));
                assert_fixture(&a.solve(&strided(&b)).unwrap(), &name("solve"));
                assert_fixture(&strided(&a).inverse().unwrap(), &name("inverse"));
                assert_fixture(&a.transpose::<1, 2>().det(), &name("det"));
                let (sign, logarithm) = a.slogdet();
                assert_fixture(&sign, &name("sign"));
                assert_fixture(&logarithm, &name("logarithm"));
                assert_fixture(
                    &diagonal.solve_lower_triangular(&b).unwrap(),
                    &name("lower"),
                );
                assert_fixture(
                    &diagonal.solve_upper_triangular(&b).unwrap(),
                    &name("upper"),
                );
                assert_fixture(&positive.tril(0).cholesky().unwrap(), &name("cholesky"));
                assert_fixture(&a.eigvalsh().unwrap(), &name("eigenvalues"));
                let (values, vectors) = positive.eigh().unwrap();
                assert_close(
                    &positive.matmul(&vectors),
                    &(&vectors * values.cast::<$E>().unsqueeze::<1>()),
                );
                assert_orthonormal!(vectors, $E);
            }
        };
    }
    for_each_type!(check);
}

#[test]
fn rectangular_and_deficient_matrices_match_numpy_and_scipy() {
    macro_rules! check {
        ($kind:literal, $E:ty) => {
            for case in ["tall", "wide", "large", "deficient", "zero"] {
                let name = |what: &str| format!("{} {case} {what}", $kind);
                let a = strided(&fixture::<Rectangles, $E>(&name("a")));
                assert_fixture(&a.svdvals().unwrap(), &name("values"));
                assert_fixture(
                    &a.lstsq(&fixture::<RightSides, $E>(&name("b"))).unwrap(),
                    &name("lstsq"),
                );
                assert_factorises!(&a, $E);
                // Past its rank, rounding chooses a matrix's pivots.
                if case != "deficient" {
                    let (p, l, u) = a.lu().unwrap();
                    assert_fixture(&p, &name("p"));
                    assert_fixture(&l, &name("l"));
                    assert_fixture(&u, &name("u"));
                }
            }
        };
    }
    for_each_type!(check);
}

fn drawn(batch: usize, rows: usize, columns: usize, seed: u64) -> Tensor<Rectangles, f64> {
    random_of((Dyn(batch), Dyn(rows), Dyn(columns)), seed).cast()
}

#[test]
fn factors_multiply_out_at_any_size_and_rank() {
    let mut rng = fastrand::Rng::with_seed(7);
    for seed in 0..40 {
        let most = if seed % 8 == 0 { 70 } else { 18 };
        let (batch, rows, columns) = (rng.usize(0..3), rng.usize(0..most), rng.usize(0..most));
        let mut a = drawn(batch, rows, columns, seed);
        // Some columns are zero, and some repeat their neighbour.
        for column in 1..columns {
            let fate = rng.u8(0..6);
            for (matrix, row) in (0..batch * rows).map(|n| (n / rows, n % rows)) {
                if seed % 2 == 0 && fate < 2 {
                    a[[matrix, row, column]] = f64::from(fate) * a[[matrix, row, column - 1]];
                }
            }
        }
        assert_factorises!(&a, f64);
        assert_factorises!(&a.complex(&a.flip::<1>()), C64);
    }
}

#[test]
fn empty_systems_have_numpy_s_results() {
    let a = Tensor::<R3<2, 0, 0>, f64>::zeros();
    assert_eq!(a.det().to_vec(), [1.0, 1.0]);
    assert_eq!(
        a.solve(&Tensor::<R2<0, 3>, f64>::zeros()).unwrap().sizes(),
        [2, 0, 3]
    );
    assert_eq!(a.cholesky().unwrap().sizes(), [2, 0, 0]);
    assert_eq!(a.eigh().unwrap().0.sizes(), [2, 0]);
    let none = Tensor::<R2<0, 2>>::zeros().lstsq(&Tensor::<R1<0>>::zeros());
    assert_eq!(none.unwrap().to_vec(), [0.0, 0.0]);
}

#[test]
fn batch_axes_broadcast_and_a_right_side_may_be_a_vector() {
    let (one, many) = (random::<R2<3, 3>>(1), random::<R3<4, 3, 3>>(2));
    let x: Tensor<R3<4, 3, 3>> = one.solve(&many).unwrap();
    assert_close(&one.matmul(&x), &many);
    let b = random::<R1<3>>(3);
    let x: Tensor<R2<4, 3>> = many.solve(&b).unwrap();
    assert_close(
        &tensor!(y[n, i] = many[n, i, j] * x[n, j]),
        &b.broadcast_to(x.shape()),
    );
}

#[test]
fn a_failure_names_the_first_matrix_that_has_no_result() {
    for side in [3, 20] {
        let shape = (Const::<2>, Const::<700>, Dyn::<'n'>(side), Dyn::<'n'>(side));
        let mut a = Tensor::from_fn_of(shape, |[_, _, i, j]| f64::from(i == j));
        a[[1, 5, 1, 1]] = 0.0;
        a[[1, 650, 0, 0]] = 0.0;
        let error = a.inverse().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Linalg);
        let says = |error: indicial::Error, text: &str| {
            assert!(error.to_string().contains(text), "{error}")
        };
        says(
            error,
            "matrix [1, 5] of the batch is singular: the pivot of column 1 is zero",
        );
        says(
            a.cholesky().unwrap_err(),
            "matrix [1, 5] of the batch is not positive definite: its leading 2 x 2",
        );
        assert_eq!(
            (a.det()[[1, 5]], a.slogdet().1[[1, 5]]),
            (0.0, f64::NEG_INFINITY)
        );
        a[[0, 1, 2, 0]] = f64::NAN;
        says(
            a.svd().unwrap_err(),
            "matrix [0, 1] of the batch holds an infinity or NaN",
        );
        says(
            a.eigh().unwrap_err(),
            "matrix [0, 1] of the batch holds an infinity or NaN",
        );
        says(
            a.cholesky().unwrap_err(),
            "matrix [0, 1] of the batch is not positive definite",
        );
    }
    let unequal = Tensor::<(Dyn<'n'>, Dyn<'n'>)>::zeros_of((Dyn(2), Dyn(2)));
    let error = unequal
        .solve(&Tensor::zeros_of((Dyn::<'n'>(3),)))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
}

#[test]
fn huge_and_tiny_elements_keep_their_accuracy() {
    for scale in [1e-25f32, 1e25] {
        let a = random::<R2<14, 14>>(4);
        let scaled = &a * scale;
        assert_close(&(scaled.svdvals().unwrap() / scale), &a.svdvals().unwrap());
        assert_close(
            &(scaled.eigvalsh().unwrap() / scale),
            &a.eigvalsh().unwrap(),
        );
        assert_close(&(scaled.qr().unwrap().1 / scale), &a.qr().unwrap().1);
        let z = a.complex(&a.t());
        assert_close(
            &(&z * scale).solve(&(&z * scale)).unwrap(),
            &z.solve(&z).unwrap(),
        );
    }
}

/// Checks each gradient on the matrices that `$make` builds from a pair of real ones.
macro_rules! check_gradients {
    ($E:ty, |$x:ident| $make:expr) => {
        macro_rules! check {
            ($rows:literal, $columns:literal, |$a:ident| $value:expr) => {{
                let function = |$x: &Tensor<R3<2, $rows, $columns>, f64>| {
                    let $a: Tensor<R2<$rows, $columns>, $E> = $make;
                    ($value.cast::<C64>() * C64::new(1.0, 0.7)).re()
                };
                gradcheck(function, &random(9).cast()).expect(stringify!($value));
            }};
        }
        let hermitian = |a: &Tensor<R2<3, 3>, $E>| a.matmul(&a.conj().t());
        check!(3, 3, |a| a.solve(&a.t().square()).unwrap());
        check!(3, 3, |a| a.solve_lower_triangular(&a.at::<0>(0)).unwrap());
        check!(3, 3, |a| a.solve_upper_triangular(&a.t()).unwrap());
        check!(3, 3, |a| a.inverse().unwrap());
        check!(3, 3, |a| a.det());
        check!(3, 3, |a| a.slogdet().0);
        check!(3, 3, |a| a.slogdet().1);
        check!(3, 3, |a| hermitian(&a).cholesky().unwrap());
        check!(3, 3, |a| hermitian(&a).eigvalsh().unwrap());
        check!(3, 3, |a| hermitian(&a).eigh().unwrap().1.abs());
        macro_rules! check_rectangles {
            ($rows:literal, $columns:literal) => {
                check!($rows, $columns, |a| a.lu().unwrap().1);
                check!($rows, $columns, |a| a.lu().unwrap().2);
                check!($rows, $columns, |a| a.qr().unwrap().0);
                check!($rows, $columns, |a| a.qr().unwrap().1);
                check!($rows, $columns, |a| a.svdvals().unwrap());
                check!($rows, $columns, |a| a
                    .svd()
                    .map(|(u, _, vt)| u.matmul(&vt))
                    .unwrap());
                check!($rows, $columns, |a| a.svd().unwrap().0.abs());
                check!($rows, $columns, |a| a.lstsq(&a.at::<1>(0).exp()).unwrap());
            };
        }
        check_rectangles!(4, 2);
        check_rectangles!(2, 4);
    };
}

#[test]
fn real_gradients_match_finite_differences() {
    check_gradients!(f64, |x| x.at::<0>(0));
}

#[test]
fn complex_gradients_match_finite_differences() {
    check_gradients!(C64, |x| x.at::<0>(0).complex(&x.at::<0>(1)));
}

#[test]
fn a_singular_determinant_and_second_derivatives_have_gradients() {
    gradcheck(|a| a.det(), &Tensor::from([[1.0, 2.0], [2.0, 4.0]])).unwrap();
    let slope = |a: &Tensor<R2<3, 3>, f64>| {
        let loss = a.matmul(&a.t()).cholesky().unwrap().sum_all()
            + a.inverse().unwrap().sum_all()
            + a.det();
        loss.backward_tracked().of(a)
    };
    gradcheck(slope, &random(9).cast()).unwrap();
}

#[test]
fn a_large_solve_is_right_and_the_same_on_any_number_of_threads() {
    let a = random::<R2<520, 520>>(1);
    let with = |threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| a.solve(&a.at::<0>(0)).unwrap().to_vec())
    };
    assert_eq!(with(1), with(3));
    let x = a.cast::<f64>().solve(&a.at::<1>(7).cast()).unwrap();
    assert_close(
        &x,
        &Tensor::<R1<520>, f64>::from_fn(|[n]| f64::from(n == 7)),
    );
}
