//! Each formula with a sparse operand gives the values and gradients that it gives with the dense twin.

use crate::{allocations::largest, support::*};
use indicial::{ErrorKind, prelude::*};

fn leaf<S: Shape + Default>(seed: u64) -> Tensor<S, f64> {
    Tensor::normal_of(S::default(), 0.0, 1.0, &mut Rng::new(seed)).requires_grad()
}

/// `$a` names a matrix of 5 by 6 in the formula, which may also use the leaves in brackets.
macro_rules! agree {
    ($a:ident [$($leaf:ident),*] $($formula:tt)*) => {{
        let rng = &mut Rng::new(8);
        let by_elements = Csr::<R2<5, 6>, f64>::random((Const, Const), 0.4, rng).requires_grad();
        agree!(@with by_elements, $a [$($leaf),*] $($formula)*);
        let by_rows = RowSparse::<R2<5, 6>, f64>::random((Const, Const), 0.6, rng).requires_grad();
        agree!(@with by_rows, $a [$($leaf),*] $($formula)*);
    }};
    (@with $sparse:ident, $a:ident [$($leaf:ident),*] $($formula:tt)*) => {{
        let found = { let $a = &$sparse; $($formula)* };
        let expected = { let $a = $sparse.to_dense(); $($formula)* };
        assert_close(&found, &expected, 1e-12);
        let weights = Tensor::normal_of(found.shape(), 0.0, 1.0, &mut Rng::new(9));
        let (found, expected) = (found.backward_with(&weights), expected.backward_with(&weights));
        assert_close(&found.of(&$sparse.values()), &expected.of(&$sparse.values()), 1e-12);
        $(assert_close(&found.of(&$leaf), &expected.of(&$leaf), 1e-12);)*
    }};
}

#[test]
fn matrix_products() {
    let (x, v, u) = (leaf::<R2<6, 3>>(1), leaf::<R1<6>>(2), leaf::<R1<5>>(3));
    let (w, b, batch) = (
        leaf::<R2<3, 4>>(4),
        leaf::<R1<4>>(5),
        leaf::<R3<2, 3, 6>>(6),
    );
    agree!(a [v] tensor!(y[i] = a[i, k] * v[k]));
    agree!(a [u] tensor!(y[k] = u[i] * a[i, k]));
    agree!(a [x] tensor!(y[j, i] = x[k, j] * a[i, k]));
    agree!(a [x, w, b] tensor!(y[i, o] = relu(a[i, k] * x[k, c] * w[c, o] + b[o])));
    agree!(a [x, u, v] tensor!(y[i, j] = 0.5 * u[i] * a[i, k] * exp(v[k]) * x[k, j]));
    agree!(a [batch] tensor!(y[.., i] = a[i, k] * batch[.., k]));
    agree!(a [v] tensor!(y[k] = a[i, k] * (a[i, l] * v[l])));
    agree!(a [v] tensor!(y[i] = a[i, k] * softmax[k](v[k]) + a[i, l] * v[5 - l]));
}

#[test]
fn a_condition_guards_the_factors_of_a_sum() {
    let (x, u, w) = (leaf::<R2<6, 3>>(1), leaf::<R1<5>>(2), leaf::<R2<5, 3>>(3));
    agree!(a [x, w] tensor!(y[i, j] = if j > 0 { a[i, k] * x[k, j - 1] } else { w[i, j] }));
    agree!(a [x, u, w] tensor!(y[i, j] = if i == 0 { w[i, j] } else { a[i, k] * x[k, j] * u[i - 1] }));
}

#[test]
fn other_sums() {
    let (x, v, u, m) = (
        leaf::<R2<6, 3>>(1),
        leaf::<R1<6>>(2),
        leaf::<R1<5>>(3),
        leaf::<R2<5, 6>>(4),
    );
    let (p, long, batch) = (
        leaf::<R2<5, 3>>(5),
        leaf::<R1<18>>(6),
        leaf::<R3<2, 5, 6>>(7),
    );
    agree!(a [] tensor!(y[i] = sum[k](a[i, k])));
    agree!(a [u, v] tensor!(y[] = u[i] * a[i, k] * v[k]));
    agree!(a [m, x] tensor!(y[i, j] = a[i, k] * m[i, k] * x[k, j]));
    agree!(a [p, x] tensor!(y[i, k] = a[i, k] * p[i, c] * x[k, c]));
    agree!(a [u, v] tensor!(y[i] = sum[k](a[i, k] * square(u[i] - v[k]) / (1.0 + index(k) as f64))));
    agree!(a [batch] tensor!(y[.., k] = a[i, k] * batch[.., i, k]));
    agree!(a [m] tensor!(y[i] = a[i, k] * softmax[k](m[i, k])));
    agree!(a [long] tensor!(y[i] = sum[k](-a[i, k] * pad(long[2 * k - i], 1.0))));
    agree!(a [long, m] tensor!(y[i, h < 3] = a[i, k] * m[i, k] * long[(k, h)]));
}

#[test]
fn blocks_and_writes() {
    let (x, v, u) = (leaf::<R2<6, 3>>(1), leaf::<R1<6>>(2), leaf::<R1<5>>(3));
    agree!(a [x, v] tensor! {
        scale[k] = sigmoid(v[k]);
        h[k, j] = x[k, j] * scale[k];
        z[i, j] = a[i, k] * h[k, j];
        total[] = sum[k](scale[k]);
        y[i, j] = tanh(z[i, j]) / total[];
        y
    });
    agree!(a [u, v] {
        let mut y = &u * 2.0;
        tensor!(mut y[i] -= a[i, k] * v[k]);
        y
    });
    agree!(a [v] {
        let mut y = &v * 1.0;
        tensor!(mut y[k] = a[i, k] * (a[i, l] * y[l]) + y[k]);
        y
    });
}

#[test]
fn other_element_types_and_casts() {
    let counts = Coo::from_dense(&Tensor::from([[2i32, 0, 1], [0, 0, 3]]));
    let (ones, x) = (
        Tensor::from([1i32, 1, 1]),
        Tensor::from([0.5f32, 9.0, 0.25]),
    );
    assert_eq!(tensor!(y[i] = counts[i, k] * ones[k]).to_vec(), [3, 3]);
    assert_eq!(
        tensor!(y[i] = counts[i, k] as f32 * x[k]).to_vec(),
        [1.25, 0.75]
    );

    let row = Csr::from_dense(&Tensor::<R2<1, 6000>, f16>::ones());
    let (v, expected) = (Tensor::<R1<6000>, f16>::ones(), f16::from_f32(6000.0));
    assert_eq!(tensor!(y[i] = 1.0 * row[i, k] * v[k]).item(), expected);
    assert_eq!(tensor!(y[i] = sum[k](row[i, k])).item(), expected);
}

#[test]
fn nothing_of_the_matrix_s_full_size_is_made() {
    let rng = &mut Rng::new(10);
    let a = Csr::<R2<20_000, 20_000>>::random((Const, Const), 1e-5, rng).requires_grad();
    let x = Tensor::<R2<20_000, 4>>::normal(0.0, 1.0, rng).requires_grad();
    let (_, bytes) = largest(|| {
        let y = tensor!(y[i, c] = a[i, k] * x[k, c]);
        tensor!(loss[] = a[i, k] * y[i, c] * x[k, c] + sum[p, q, d](a[p, q] * square(x[p, d] - x[q, d])))
            .backward()
    });
    assert!(bytes < 2 << 20, "{bytes}");

    let (_, trace) = indicial::trace(|| no_grad(|| tensor!(y[i, c] = a[i, k] * x[k, c])));
    // A GPU clears the result, and then scatters into it.
    assert_eq!(
        trace.kernels().len(),
        if x.device().is_cpu() { 1 } else { 2 },
        "{trace}"
    );
}

#[test]
fn other_uses_are_refused() {
    let (a, v) = (
        Csr::from_dense(&Tensor::<R2<3, 3>>::eye()),
        Tensor::<R1<3>>::ones(),
    );
    let cases = [
        (
            try_tensor!(y[i, j] = a[i, j] + 1.0).unwrap_err(),
            "can only be one factor of a sum of products",
        ),
        (
            try_tensor!(y[i] = exp(a[i, k]) * v[k]).unwrap_err(),
            "can only be one factor of a sum of products",
        ),
        (
            try_tensor!(y[i] = max[k](a[i, k] * v[k])).unwrap_err(),
            "can only be one factor of a sum of products",
        ),
        (
            try_tensor!(y[i] = sum[k](v[k] / a[i, k])).unwrap_err(),
            "can only be one factor of a sum of products",
        ),
        (
            try_tensor!(y[i, j] = a[i, k] * a[k, j]).unwrap_err(),
            "must be the only sparse factor of its sum",
        ),
        (
            try_tensor!(y[] = a[i, i]).unwrap_err(),
            "takes two different plain indices",
        ),
        (
            try_tensor!(y[] = a[0, k] * v[k]).unwrap_err(),
            "takes two different plain indices",
        ),
    ];
    for (error, rule) in cases {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(
            error
                .to_string()
                .starts_with(&format!("`a` is sparse, so it {rule}")),
            "{error}"
        );
    }
}

#[test]
fn sizes_are_compared_before_any_write() {
    let a = Csr::from_dense(&Tensor::<_, f32>::ones_of((Const::<2>, Dyn::<'c'>(3))));
    let (v, mut first) = (
        Tensor::<_, f32>::ones_of((Dyn::<'c'>(4),)),
        Tensor::<R1<2>>::zeros(),
    );
    let outcome = try_tensor! {
        mut first[i] += 1.0;
        y[i] = a[i, k] * v[k]
    };
    let message = outcome.unwrap_err().to_string();
    assert!(
        ["`k`", "`a`", "`v`", "3", "4"]
            .iter()
            .all(|part| message.contains(part)),
        "{message}"
    );
    assert_eq!(first.to_vec(), [0.0, 0.0]);
}

#[test]
fn a_graph_refuses_a_sparse_operand() {
    let (a, graph) = (
        Csr::from_dense(&Tensor::<R2<3, 3>>::eye()),
        indicial::Graph::new(),
    );
    let x = graph.input::<R1<3>, f32>();
    assert_eq!(
        try_tensor!(y[i] = a[i, k] * x[k]).unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn an_empty_result_checks_no_position() {
    let (x, none, shift) = (leaf::<R1<6>>(1), leaf::<R1<0>>(2), 2usize);
    agree!(a [x] tensor!(y[i, j] = if x[i + { shift }] > 0.0 { a[i, k] * x[k] } else { none[j] }));
    agree!(a [x] tensor!(y[i, j] = sum[k](a[i, k] * x[k + { shift }]) + none[j]));
}
