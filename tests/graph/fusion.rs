use crate::support::*;
use indicial::{
    KernelKind::{self, *},
    prelude::*,
    trace,
};

type Rows = (Dyn<'n'>, Const<200>);

/// Runs a function of one input, and compares its kernels and its result.
#[track_caller]
fn check<T: Shape>(
    deferred: impl Fn(&GraphTensor<Rows>) -> GraphTensor<T>,
    eager: impl Fn(&Tensor<Rows>) -> Tensor<T>,
    kinds: &[KernelKind],
) {
    let mut graph = Graph::new();
    let input = graph.input();
    let (output, x) = (deferred(&input).retrieve(), random_of((Dyn(70), Const), 1));
    input.set(&x);
    graph.execute().unwrap();
    let ((), trace) = trace(|| graph.execute().unwrap());
    assert_eq!(
        trace
            .kernels()
            .iter()
            .map(|kernel| kernel.kind)
            .collect::<Vec<_>>(),
        kinds,
        "\n{graph}{trace}"
    );
    assert_matches(&output.value(), 1e-5, reader(&eager(&x)));
}

macro_rules! both {
    (|$x:ident| $value:expr, $kinds:expr) => {
        check(|$x| $value, |$x| $value, &$kinds)
    };
}

#[test]
fn a_chain_of_elementwise_methods_is_one_kernel() {
    both!(
        |x| ((x * 2.0 + 1.0).gelu_tanh() - x.abs().sqrt())
            .maximum(0.1)
            .tanh(),
        [Map]
    );
    both!(|x| (1.0 - x.t().exp()).t() * x, [Map]);
    both!(
        |x| x
            .gt(0)
            .select(x.square(), -x)
            .cast::<f16>()
            .exp()
            .cast::<f32>(),
        [Map]
    );
}

#[test]
fn softmax_and_layer_norm_from_methods_are_one_kernel_each() {
    both!(
        |x| {
            let weights = (x - x.max_keepdim::<1>()).exp();
            &weights / weights.sum_keepdim::<1>()
        },
        [Row]
    );
    let gain = random::<R1<200>>(2);
    both!(
        |x| {
            let centred = x - x.mean_keepdim::<1>();
            &centred * (centred.square().mean_keepdim::<1>() + 1e-5).rsqrt() * &gain + 0.5
        },
        [Row]
    );
}

#[test]
fn methods_and_the_macro_fuse_into_a_product() {
    let (w, bias) = (random::<R2<200, 30>>(2), random::<R1<30>>(3));
    both!(|x| (x.matmul(&w) + &bias).relu(), [Contraction]);
    both!(
        |x| tensor!(y[b, o] = x[b, i] * w[i, o]).tanh() + &bias,
        [Contraction]
    );
    both!(|x| (x.unsqueeze::<2>() * &w).sum::<1>(), [Contraction]);
}

#[test]
fn dead_and_repeated_work_is_dropped() {
    let w = random::<R2<200, 30>>(2);
    both!(
        |x| {
            let _unused = x.t().matmul(x);
            x.matmul(&w) + x.matmul(&w)
        },
        [Contraction]
    );
}

#[test]
fn constants_are_folded() {
    let (mut graph, w) = (Graph::new(), random::<R2<8, 8>>(1));
    let (x, constant) = (graph.input::<R2<8, 8>, f32>(), graph.constant(&w));
    let (y, square) = (
        (&x + constant.matmul(&constant).exp()).retrieve(),
        constant.matmul(&w).retrieve(),
    );
    x.set(&w);
    graph.execute().unwrap();
    assert!(
        trace(|| graph.execute().unwrap())
            .1
            .kernels()
            .iter()
            .all(|kernel| kernel.kind == Map)
    );
    assert_eq!(
        (y.value(), square.value()),
        (&w + w.matmul(&w).exp(), w.matmul(&w))
    );
}

#[test]
fn sorting_is_a_step_of_the_plan() {
    both!(
        |x| (x * 2.0).argsort::<1>().cast::<f32>() + 1.0,
        [Map, Sort, Map]
    );
}
