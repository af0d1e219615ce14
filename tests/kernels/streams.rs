//! Attention in one call runs tile by tile. In separate calls it does not, and those are the reference.

use crate::support::*;
use indicial::{__private::Settings, ErrorKind, prelude::*, trace};

type Heads<E = f32> = Tensor<(Dyn<'h'>, Dyn<'t'>, Dyn<'d'>), E>;
type Keys<E = f32> = Tensor<(Dyn<'h'>, Dyn<'u'>, Dyn<'d'>), E>;
const LOWEST: f64 = f64::NEG_INFINITY;

fn operands(heads: usize, queries: usize, keys: usize) -> (Heads<f64>, Keys<f64>, Keys<f64>) {
    let keys = |seed| {
        random_of((Dyn(heads), Dyn(keys), Dyn(5)), seed)
            .cast()
            .requires_grad()
    };
    (
        random_of((Dyn(heads), Dyn(queries), Dyn(5)), 1)
            .cast()
            .requires_grad(),
        keys(2),
        keys(3),
    )
}

/// Compares values and gradients, and requires that the first never had its scores whole.
#[track_caller]
fn compare<S: Shape>(
    leaves: &(Heads<f64>, Keys<f64>, Keys<f64>),
    fused: impl Fn() -> Tensor<S, f64>,
    expected: Tensor<S, f64>,
) {
    let (weights, (q, k, v)) = (random_of(expected.shape(), 9).cast(), leaves);
    // A GPU's tiles are this many halvings larger than the CPU's.
    let settings = Settings::current().lowered(if device().is_cpu() { 0 } else { 9 });
    let ((found, ours), trace) =
        settings.apply(|| trace(|| (no_grad(&fused), fused().backward_with(&weights))));
    assert!(
        trace.allocated_bytes() < q.sizes()[0] * q.sizes()[1] * k.sizes()[1] * 8,
        "{trace}"
    );
    let theirs = expected.backward_with(&weights);
    assert_matches(&found, 1e-11, |at| expected.get(at));
    assert!(ours.of(q).allclose(theirs.of(q), 1e-10, 1e-10));
    assert!(
        [k, v]
            .iter()
            .all(|leaf| ours.of(leaf).allclose(theirs.of(leaf), 1e-10, 1e-10))
    );
}

#[test]
fn masks_of_every_kind_give_what_the_steps_give() {
    for (heads, queries, keys) in [(1, 401, 433), (5, 203, 257), (37, 61, 70)] {
        let all @ (q, k, v) = &operands(heads, queries, keys);
        let (past, kept) = (
            keys - queries,
            tensor!(kept[u < { k.shape().1 }] = index(u) % 3 != 1),
        );
        macro_rules! masked {
            ([$h:ident $t:ident $u:ident] $($condition:tt)*) => {
                for fill in [LOWEST, -3.0] {
                    let scores = tensor!(s[$h, $t, $u] = if $($condition)* { q[$h, $t, d] * k[$h, $u, d] * 0.5 } else { fill });
                    let fused = || tensor! {
                        s[$h, $t, $u] = if $($condition)* { q[$h, $t, d] * k[$h, $u, d] * 0.5 } else { fill };
                        p[h, t, u] = softmax[u](s[h, t, u]);
                        y[h, t, d] = p[h, t, u] * v[h, u, d]
                    };
                    compare(all, fused, scores.softmax::<2>().matmul(v));
                }
            };
        }
        masked!([h t u] u <= t + past);
        masked!([h t u] !(u < t));
        masked!([h t u] abs(index(t) - index(u)) < 40 && kept[u]);
        masked!([h t u] u <= t || u + 3 * h > 200);
    }
}

#[test]
fn other_spellings_are_streams_too() {
    let all @ (q, k, v) = &operands(4, 300, 300);
    let weights = || {
        tensor!(s[h, t, u] = if u <= t { q[h, t, d] * k[h, u, d] } else { LOWEST }).softmax::<2>()
    };
    let spelled_out = || {
        tensor! {
            s[h, t, u] = if u > t { LOWEST } else { q[h, t, d] * k[h, u, d] };
            top[h, t] = max[u](s[h, t, u]);
            e[h, t, u] = exp(s[h, t, u] - top[h, t]);
            y[h, t, d] = e[h, t, u] * v[h, u, d] / sum[w](e[h, t, w])
        }
    };
    compare(all, spelled_out, weights().matmul(v));

    // Statements around the stream, heads that share their keys, and a merged result.
    let width = Dyn::<'w'>(20);
    let grouped = || {
        tensor! {
            shared[g < 2, u, d] = k[2 * g, u, d] * 2.0;
            p[h, t, u] = softmax[u](q[h, t, d] * shared[{0} + g, u, d] * (index(g) == index(h) / 2) as f64) where g < 2;
            mixed[t, (h, d) < width] = p[h, t, u] * v[h, u, d];
            y[t, c] = tanh(mixed[t, c])
        }
    };
    let scores = tensor!(s[h, t, u] = q[h, t, d] * k[2 * (h / 2), u, d] * 2.0);
    compare(
        all,
        grouped,
        scores
            .softmax::<2>()
            .matmul(v)
            .transpose::<0, 1>()
            .reshape_to((q.shape().1, width))
            .tanh(),
    );
}

#[test]
fn a_stream_has_second_derivatives() {
    let (q, k, v) = operands(2, 280, 280);
    let fused = |q: &Heads<f64>| {
        tensor! {
            p[h, t, u] = softmax[u](q[h, t, d] * k[h, u, d]);
            y[h, t, d] = p[h, t, u] * v[h, u, d]
        }
    };
    let steps = |q: &Heads<f64>| q.matmul(&k.transpose::<1, 2>()).softmax::<2>().matmul(&v);
    let curvature = |function: &dyn Fn(&Heads<f64>) -> Heads<f64>| {
        indicial::hessian_vector_product(|q| function(q).sin().sum_all(), &q, &q.cos())
    };
    assert!(curvature(&fused).allclose(curvature(&steps), 1e-9, 1e-9));
}

#[test]
fn single_and_half_precision_match_plain_loops() {
    fn attend<E: Float>(
        q: &Heads<E>,
        k: &Keys<E>,
        v: &Keys<E>,
        seen: usize,
    ) -> indicial::Result<Heads<E>> {
        try_tensor! {
            s[h, t, u < seen] = if u < t { q[h, t, d] * k[h, 0 + u, d] } else { f32::NEG_INFINITY };
            p[h, t, u] = softmax[u](s[h, t, u]);
            y[h, t, d] = p[h, t, u] * v[h, 0 + u, d]
        }
    }
    let (q, k, v) = operands(2, 270, 300);
    let weights = |h, t| {
        (0..t)
            .map(|u| sum(5, |d| q.get([h, t, d]) * k.get([h, u, d])).exp())
            .collect::<Vec<_>>()
    };
    let weights: Vec<_> = (0..2 * 270)
        .map(|row| weights(row / 270, row % 270))
        .collect();
    // The first query has no key, and is NaN.
    let expected = Tensor::from_fn_of(q.shape(), |[h, t, d]| {
        sum(t, |u| weights[270 * h + t][u] * v.get([h, u, d])) / sum(t, |u| weights[270 * h + t][u])
    });
    on_every_path(|| {
        assert_matches(
            &attend::<f32>(&q.cast(), &k.cast(), &v.cast(), 280).unwrap(),
            1e-5,
            |at| expected.get(at),
        )
    });
    assert_matches(
        &attend::<bf16>(&q.cast(), &k.cast(), &v.cast(), 280).unwrap(),
        2e-2,
        |at| expected.get(at),
    );
    // The mask hides the last key from every tile, but reading it is still a mistake.
    assert_eq!(
        attend(&q, &k, &v, 301).unwrap_err().kind(),
        ErrorKind::OutOfRange
    );
}

#[test]
fn any_subset_of_the_operands_may_be_tracked() {
    let (q, k, v) = operands(1, 370, 370);
    let keep = random_of((q.shape().1, k.shape().1), 4).cast::<f64>();
    let seed = random_of(q.shape(), 9).cast::<f64>();
    for subset in 1..16 {
        fn chosen<S: Shape>(tensor: &Tensor<S, f64>, is_tracked: bool) -> Tensor<S, f64> {
            if is_tracked {
                tensor.clone().requires_grad()
            } else {
                tensor.detach()
            }
        }
        let (q, k) = (chosen(&q, subset & 1 > 0), chosen(&k, subset & 2 > 0));
        let (v, keep) = (chosen(&v, subset & 4 > 0), chosen(&keep, subset & 8 > 0));
        let weights = || (q.matmul(&k.transpose::<1, 2>()) * &keep).softmax::<2>();
        let softmax_last = tensor! {
            s[h, t, u] = q[h, t, d] * k[h, u, d] * keep[t, u];
            y[h, t, d] = softmax[u](s[h, t, u]) * v[h, u, d]
        };
        let gated = tensor! {
            p[h, t, u] = softmax[u](q[h, t, d] * k[h, u, d] * keep[t, u]);
            y[h, t, d] = (p[h, t, u] * v[h, u, d]) * sigmoid(q[h, t, d])
        };
        let dropped = tensor! {
            s[h, t, u] = q[h, t, d] * k[h, u, d] * keep[t, u];
            p[h, t, u] = softmax[u](s[h, t, u]) * keep[t, u];
            y[h, t, d] = p[h, t, u] * v[h, u, d]
        };
        for (fused, steps) in [
            (softmax_last, weights().matmul(&v)),
            (gated, weights().matmul(&v) * q.sigmoid()),
            (dropped, (weights() * &keep).matmul(&v)),
        ] {
            let (ours, theirs) = (fused.backward_with(&seed), steps.backward_with(&seed));
            fn agree<S: Shape>(
                ours: &Gradients,
                theirs: &Gradients,
                leaf: &Tensor<S, f64>,
            ) -> bool {
                !leaf.is_tracked() || ours.of(leaf).allclose(theirs.of(leaf), 1e-10, 1e-10)
            }
            assert!(
                agree(&ours, &theirs, &q) && agree(&ours, &theirs, &keep),
                "subset {subset}"
            );
            assert!(
                agree(&ours, &theirs, &k) && agree(&ours, &theirs, &v),
                "subset {subset}"
            );
        }
    }
}

#[test]
fn a_frozen_layer_in_a_half_type_passes_gradients_to_its_queries() {
    fn gradient<E: Float>() -> Tensor<R3<1, 370, 8>> {
        let mut layer = nn::MultiheadAttention::<_, E>::new(Const::<8>, 1, &mut Rng::new(0));
        nn::freeze(&mut layer);
        let memory = random::<R3<1, 370, 8>>(1).cast::<E>();
        let queries = memory.clone().requires_grad();
        layer
            .attend(&queries, &memory, &memory, None)
            .sum_all()
            .backward()
            .of(&queries)
            .cast()
    }
    let (half, wide) = (gradient::<bf16>(), gradient::<f64>());
    assert!((half - &wide).norm_all().item() < 0.03 * wide.norm_all().item());
}
