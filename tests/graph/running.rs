use crate::support::*;
use indicial::{ErrorKind, prelude::*};

type Batch = Dyn<'b'>;

#[test]
fn an_mlp_built_once_runs_at_three_batch_sizes() {
    let (w1, b1, w2) = (
        random::<R2<20, 33>>(1),
        random::<R1<33>>(2),
        random::<R2<33, 5>>(3),
    );
    let mut graph = Graph::new();
    let x = graph.input::<(Batch, Const<20>), f32>();
    let hidden = (x.matmul(&w1) + &b1).relu();
    let (y, best) = tensor! {
        y[b, c] = hidden[b, o] * w2[o, c];
        best[b] = argmax[c](y[b, c]);
        (y, best)
    };
    let (y, best) = (y.retrieve(), best.retrieve());
    for batch in [1, 300, 0, 7, 300] {
        let data = random_of((Dyn(batch), Const), batch as u64);
        x.set(&data);
        graph.execute().unwrap();
        let (data, w1, b1, w2) = (reader(&data), reader(&w1), reader(&b1), reader(&w2));
        let hidden = |b, o| (sum(20, |i| data([b, i]) * w1([i, o])) + b1([o])).max(0.0);
        assert_eq!(y.value().sizes(), [batch, 5]);
        assert_matches(&y.value(), 1e-5, |[b, c]| {
            sum(33, |o| hidden(b, o) * w2([o, c]))
        });
        assert_eq!(best.value(), y.value().argmax::<1>());
    }
}

#[test]
fn layers_join_a_graph_through_apply() {
    let attention = nn::MultiheadAttention::<Const<8>>::new(Const, 2, &mut Rng::new(1));
    let model = move |x: &Tensor<(Batch, Dyn<'t'>, Const<8>)>| {
        attention.forward_causal(x).layer_norm::<2>(1e-5)
    };
    let mut graph = Graph::new();
    let x = graph.input();
    let y = x
        .apply(model.clone())
        .apply_with(&x, |y, x| [y, x].stack::<0>())
        .retrieve();
    for len in [3, 10] {
        let data = random_of((Dyn(2), Dyn(len), Const), 1);
        x.set(&data);
        graph.execute().unwrap();
        assert_matches(&y.value(), 1e-5, reader(&[model(&data), data].stack::<0>()));
        assert!(!y.value().is_tracked());
    }
}

#[test]
fn sizes_may_depend_on_the_data() {
    let mut graph = Graph::new();
    let x = graph.input::<R1<5>, i32>();
    let y = ((&x * 2).masked_select(&x.gt(0)).sort::<0>() + x.sum_all()).retrieve();
    for (data, expected) in [
        ([3, -1, 2, 0, 1], vec![7, 9, 11]),
        ([0, 0, 0, 4, 0], vec![12]),
    ] {
        x.set(&Tensor::from(data));
        graph.execute().unwrap();
        assert_eq!(y.value().to_vec(), expected);
    }
}

#[test]
fn a_result_that_is_held_survives_the_next_run() {
    let mut graph = Graph::new();
    let x = graph.input::<R1<2>, i32>();
    let y = (&x + 1).retrieve();
    let mut run = |data| {
        x.set(&Tensor::from(data));
        graph.execute().unwrap();
        y.value()
    };
    assert_eq!(
        [run([1, 2]), run([5, 6])].map(|y| y.to_vec()),
        [[2, 3], [6, 7]]
    );
}

#[test]
fn mistakes_are_named() {
    let mut graph = Graph::new();
    let (x, ids) = (
        graph.input::<(Batch,), f32>().named("x"),
        graph.input::<(Batch,), i64>(),
    );
    let (y, _unused) = (
        x.index_select::<0, _>(&ids).retrieve(),
        graph.input::<R0, u8>(),
    );
    let mut fault = || {
        graph
            .execute()
            .map_err(|error| (error.kind(), error.to_string()))
            .err()
    };
    let set_ids =
        |values: &[i64]| ids.set(&Tensor::from_vec(values.into(), (Dyn(values.len()),)).unwrap());

    x.set(&Tensor::from([1.0, 2.0]).try_into_shape().unwrap());
    assert_eq!(
        fault(),
        Some((
            ErrorKind::Graph,
            "the input `input1: i64[b]` is not set".into()
        ))
    );
    set_ids(&[0, 0, 0]);
    assert_eq!(
        fault(),
        Some((
            ErrorKind::Shape,
            "`Dyn<'b'>` is 2 in `x` but 3 in `input1`".into()
        ))
    );
    set_ids(&[0, 2]);
    assert_eq!(fault().unwrap().0, ErrorKind::OutOfRange);
    assert!(panic_message(|| y.value()).contains("has no value yet"));
    set_ids(&[1, 0]);
    assert_eq!((fault(), y.value().to_vec()), (None, vec![2.0, 1.0]));

    let _short = x.narrow_as::<0, Batch>(0, Dyn(1)).named("short").retrieve();
    assert_eq!(
        fault().unwrap().1,
        "`Dyn<'b'>` is 2 in `x` but 1 in `short`"
    );
    assert!(panic_message(|| (&x + 1).value()).contains("call `retrieve`"));
    assert!(panic_message(|| y.set(&x.value())).contains("only an input"));
    assert!(panic_message(|| &x + Graph::new().input::<R0, f32>()).contains("different graphs"));
    let mut place = x.value();
    assert!(
        try_tensor!(mut place[i] += x[i])
            .unwrap_err()
            .to_string()
            .contains("cannot write to `place`")
    );
}

#[test]
fn a_function_cannot_read_values_that_do_not_exist_yet() {
    let mut graph = Graph::new();
    let x = graph.input::<R1<2>, f32>();
    let _y = x.apply(|x| x * x.get([0])).retrieve();
    x.set(&Tensor::ones());
    assert!(panic_message(|| graph.execute()).contains("has no values until"));
}

#[test]
fn it_prints_as_text_and_as_graphviz() {
    let graph = Graph::new();
    let x = graph.input::<(Batch, Const<2>), f32>().named("x");
    let (_dead, _y) = (
        x.exp(),
        (&x * 2.0 + Tensor::from([1.0, 2.0]))
            .named("a \"y\"")
            .retrieve(),
    );
    let text = "x: f32[b, 2]\nt1: f32[b, 2] = *(_, 2) of x\nconstant0: f32[2]\na \"y\": f32[b, 2] = + of t1, constant0 (retrieved)\n";
    assert_eq!(graph.to_string(), text);
    let dot = graph.to_dot();
    assert!(
        dot.starts_with("digraph {\n  n0 [label=\"x: f32[b, 2]\", shape=ellipse, peripheries=1];"),
        "{dot}"
    );
    assert!(
        dot.ends_with(
            "\\\"y\\\": f32[b, 2]\", shape=box, peripheries=2];\n  n2 -> n4;\n  n3 -> n4;\n}\n"
        ),
        "{dot}"
    );
}
