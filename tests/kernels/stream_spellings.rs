//! A large value that is only reduced is not stored, however the formula is spelled. The references store it.

use crate::support::*;
use indicial::{__private::Settings, ErrorKind, Graph, prelude::*, trace};

type Points = Tensor<(Dyn<'n'>, Dyn<'d'>), f64>;
type Centres = Tensor<(Dyn<'m'>, Dyn<'d'>), f64>;

const N: usize = 701;
const M: usize = 643;
const LOWEST: f64 = f64::NEG_INFINITY;

fn operands(width: usize) -> (Points, Centres, Centres) {
    let centres = |seed| random_of((Dyn(M), Dyn(width)), seed).cast().requires_grad();
    let points = random_of((Dyn(N), Dyn(width)), 1).cast().requires_grad();
    (points, centres(2), centres(3))
}

/// Requires that `work` allocates less than one value for each pair.
#[track_caller]
fn streamed<T>(work: impl FnOnce() -> T) -> T {
    // A GPU's tiles are this many halvings larger than the CPU's.
    let settings = Settings::current().lowered(if device().is_cpu() { 0 } else { 8 });
    let (result, trace) = settings.apply(|| trace(work));
    assert!(trace.allocated_bytes() < N * M * 8, "{trace}");
    result
}

/// Compares the values, and the gradients by `x` and `c`.
#[track_caller]
fn compare<S: Shape>(
    (x, c): (&Points, &Centres),
    fused: impl Fn() -> Tensor<S, f64>,
    expected: Tensor<S, f64>,
) {
    let seed = random_of(expected.shape(), 9).cast();
    assert!(streamed(|| no_grad(&fused)).allclose(&expected, 1e-10, 1e-10));
    let ours = streamed(|| fused().backward_with(&seed));
    let theirs = expected.backward_with(&seed);
    assert!(ours.of(x).allclose(theirs.of(x), 1e-9, 1e-9));
    assert!(ours.of(c).allclose(theirs.of(c), 1e-9, 1e-9));
}

#[test]
fn attention_in_one_statement_with_mut_and_with_extra_results() {
    let (q, k, v) = &operands(6);
    let scores = || tensor!(s[t, u] = if u <= t { tanh(q[t, d] * k[u, d]) } else { LOWEST });
    let attended = || scores().softmax::<1>().matmul(v);
    compare(
        (q, k),
        || tensor!(y[t, e] = softmax[u](if u <= t { tanh(q[t, d] * k[u, d]) } else { LOWEST }) * v[u, e]),
        attended(),
    );

    let added = || {
        let mut total = q.sin();
        tensor! {
            s[t, u] = if u <= t { tanh(q[t, d] * k[u, d]) } else { LOWEST };
            mut total[t, e] += softmax[u](s[t, u]) * v[u, e];
        };
        total
    };
    compare((q, k), added, q.sin() + attended());

    let with_normaliser = || {
        let (y, z) = tensor! {
            s[t, u] = if u <= t { tanh(q[t, d] * k[u, d]) } else { LOWEST };
            z[t] = logsumexp[u](s[t, u]);
            y[t, e] = exp(s[t, u] - z[t]) * v[u, e];
            (y, z)
        };
        tensor!(both[t, e] = y[t, e] + z[t])
    };
    let (y, z) = (attended(), scores().logsumexp::<1>());
    compare(
        (q, k),
        with_normaliser,
        tensor!(both[t, e] = y[t, e] + z[t]),
    );
}

#[test]
fn attention_from_methods_in_a_graph() {
    let (q, k, v) = operands(6);
    let (q, k, v) = (q.detach(), k.detach(), v.detach());
    let mut graph = Graph::new();
    let (queries, keys, values) = (graph.input(), graph.input(), graph.input());
    queries.set(&q);
    keys.set(&k);
    values.set(&v);
    let attended = queries
        .matmul(&keys.t())
        .softmax::<1>()
        .matmul(&values)
        .retrieve();
    let expected = q.matmul(&k.t()).softmax::<1>().matmul(&v);
    streamed(|| graph.execute()).unwrap();
    assert!(attended.value().allclose(expected, 1e-10, 1e-10));
}

#[test]
fn nearest_neighbours_take_the_first_of_equal_distances() {
    for width in [3, 40] {
        let (x, c, _) = operands(width);
        // Each centre stands twice, far enough apart to be in two tiles.
        let c = tensor!(twice[m < { c.shape().0 }, d] = c[m % 330, d]).requires_grad();
        let distances = || tensor!(s[n, m] = sum[d](square(x[n, d] - c[m, d])));
        let (points, centres) = (x.detach(), c.detach());
        let nearest =
            streamed(|| tensor!(y[n] = argmin[m](sum[d](square(points[n, d] - centres[m, d])))));
        assert_eq!(nearest.to_vec(), distances().argmin::<1>().to_vec());
        compare(
            (&x, &c),
            || tensor!(y[n] = min[m](sum[d](square(x[n, d] - c[m, d])))),
            distances().min::<1>(),
        );
    }
}

#[test]
fn kernel_sums_and_forces() {
    let (x, c, v) = &operands(3);
    let distances = || tensor!(s[n, m] = sum[d](square(x[n, d] - c[m, d])));
    compare(
        (x, c),
        || tensor!(y[n, e] = exp(-sum[d](square(x[n, d] - c[m, d]))) * v[m, e]),
        (-distances()).exp().matmul(v),
    );
    // Both axes are reduced, one for each result.
    let both_ways = || {
        let (rows, columns) = tensor! {
            s[n, m] = sum[d](square(x[n, d] - c[m, d]));
            rows[n] = min[m](s[n, m]);
            columns[m] = mean[n](s[n, m]);
            (rows, columns)
        };
        rows.sum_all() + columns.square().sum_all()
    };
    let expected = distances().min::<1>().sum_all() + distances().mean::<0>().square().sum_all();
    compare((x, c), both_ways, expected);

    let forces = || {
        tensor! {
            apart[n, m, d] = c[m, d] - x[n, d];
            pull[n, m] = pow(sum[d](square(apart[n, m, d])) + 0.01, -1.5);
            force[n, d] = pull[n, m] * apart[n, m, d]
        }
    };
    let pull = (distances() + 0.01).pow(-1.5);
    let expected = tensor!(force[n, d] = sum[m](pull[n, m] * (c[m, d] - x[n, d])));
    compare((x, c), forces, expected);
}

#[test]
fn cross_entropy_with_the_product_that_makes_its_logits() {
    let (x, w, _) = &operands(8);
    let fused = |labels: &Tensor<(Dyn<'n'>,), i64>| {
        try_tensor! {
            logits[n, m] = x[n, d] * w[m, d];
            loss[n] = if labels[n] >= 0 { logsumexp[m](logits[n, m]) - logits[n, labels[n]] } else { 0.0 }
        }
    };
    let mut labels = Tensor::from_fn_of((Dyn(N),), |[n]| match n % 7 {
        0 => -100,
        _ => (n * 31 % M) as i64,
    });
    let logp = x.matmul(&w.t()).log_softmax::<1>();
    let expected = tensor!(loss[n] = if labels[n] >= 0 { -logp[n, labels[n]] } else { 0.0 });
    compare((x, w), || fused(&labels).unwrap(), expected);

    labels.set([5], M as i64);
    assert_eq!(fused(&labels).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn a_call_site_follows_its_sizes_and_its_fill() {
    for (keys, fill) in [(M, LOWEST), (9, LOWEST), (M, 2.0), (M, LOWEST), (1, 0.0)] {
        let q: Points = random_of((Dyn(N), Dyn(4)), 1).cast();
        let k: Centres = random_of((Dyn(keys), Dyn(4)), 2).cast();
        let scores = tensor!(s[t, u] = if u <= t { q[t, d] * k[u, d] } else { fill });
        let found =
            tensor!(y[t, e] = softmax[u](if u <= t { q[t, d] * k[u, d] } else { fill }) * k[u, e]);
        assert!(found.allclose(scores.softmax::<1>().matmul(&k), 1e-10, 1e-10));
    }
}
