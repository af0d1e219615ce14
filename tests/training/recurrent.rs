//! Recurrent layers and scans against PyTorch, which `recurrent.py` records.

use crate::support::*;
use indicial::{nn::*, prelude::*};

type Any = Dyn<'_'>;
type Steps = Tensor<(Any, Any, Any)>;

fn recorded<S: Shape>(name: &str) -> Tensor<S> {
    crate::models::read(
        &Safetensors::open(crate::models::fixture("recurrent")).unwrap(),
        name,
    )
}

#[track_caller]
fn assert_recorded<S: Shape>(found: &Tensor<S>, name: &str) {
    let expected: Tensor<S> = recorded(name);
    assert_eq!(found.sizes(), expected.sizes(), "{name}");
    assert_matches(found, 2e-5, reader(&expected));
}

struct Load<'a>(&'a str);

impl VisitorMut for Load<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, weights: &mut Tensor<S, E>) {
        let loaded = recorded::<S>(&format!("{}.{name}", self.0));
        assert_eq!(loaded.sizes(), weights.sizes(), "{name}");
        *weights = loaded.cast().requires_grad();
    }
}

struct Compare<'a>(&'a str, &'a Gradients);

impl Visitor for Compare<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, weights: &Tensor<S, E>) {
        assert_recorded(&self.1.of(weights).cast(), &format!("{}.d{name}", self.0));
    }
}

/// `forward` takes `given` first states, and gives the output and then the last states.
fn check<M: Module>(
    case: &str,
    mut layer: M,
    given: usize,
    forward: impl Fn(&M, &Steps, &[Steps]) -> Vec<Steps>,
) {
    layer.visit_mut("", &mut Load(case));
    let leaf = |name: &str| -> Steps { recorded(&format!("{case}.{name}")).requires_grad() };
    let x = leaf("x");
    let starts: Vec<_> = (0..given).map(|n| leaf(&format!("start{n}"))).collect();
    let mut loss = Tensor::from(0.0);
    for (output, name) in forward(&layer, &x, &starts)
        .iter()
        .zip(["y", "end0", "end1"])
    {
        assert_recorded(output, &format!("{case}.{name}"));
        loss += output.sin().sum_all();
    }
    let gradients = loss.backward();
    assert_recorded(&gradients.of(&x), &format!("{case}.dx"));
    for (n, start) in starts.iter().enumerate() {
        assert_recorded(&gradients.of(start), &format!("{case}.dstart{n}"));
    }
    layer.visit("", &mut Compare(case, &gradients));
}

#[test]
fn an_lstm_matches_pytorch() {
    let rng = &mut Rng::new(0);
    let forward = |layer: &Lstm<Any, Any>, x: &Steps, starts: &[Steps]| {
        let state = starts.first().cloned().zip(starts.get(1).cloned());
        let (y, (h, c)) = layer.forward(x, state.as_ref());
        vec![y, h, c]
    };
    on_every_path(|| {
        check(
            "lstm_plain",
            Lstm::new(Dyn(3), Dyn(5), &mut Rng::new(0)),
            0,
            forward,
        )
    });
    check(
        "lstm_deep",
        Lstm::bidirectional(Dyn(3), Dyn(5), 2, rng),
        2,
        forward,
    );
}

#[test]
fn a_gru_matches_pytorch() {
    let rng = &mut Rng::new(0);
    let forward = |layer: &Gru<Any, Any>, x: &Steps, starts: &[Steps]| {
        let (y, h) = layer.forward(x, starts.first());
        vec![y, h]
    };
    check("gru_plain", Gru::new(Dyn(3), Dyn(5), rng), 0, forward);
    check(
        "gru_deep",
        Gru::bidirectional(Dyn(3), Dyn(5), 2, rng),
        1,
        forward,
    );
}

#[test]
fn a_sequence_may_come_in_parts() {
    let layer = Lstm::<_, _>::stacked(Const::<3>, Const::<4>, 2, &mut Rng::new(1));
    let x = random::<R3<6, 2, 3>>(2);
    let (whole, _) = layer.forward(&x, None);
    let (_, state) = layer.forward(&x.slice(s![..4]), None);
    let (rest, _) = layer.forward(&x.slice(s![4..]), Some(&state));
    assert_matches(&rest, 1e-6, reader(&whole.slice(s![4..])));
}

#[test]
fn wrong_sizes_are_named() {
    let layer = Gru::<Any, Any>::new(Dyn(3), Dyn(4), &mut Rng::new(1));
    let of = |sizes: [usize; 3]| -> Steps { Tensor::zeros_of(sizes.map(Dyn).into()) };
    assert_eq!(
        panic_message(|| layer.forward(&of([5, 2, 7]), None)),
        "the layer takes one step or more of width 3, but its input has shape [5, 2, 7]"
    );
    assert_eq!(
        panic_message(|| layer.forward(&of([5, 2, 3]), Some(&of([2, 2, 4])))),
        "the layer takes states of shape [1, 2, 4], but one has shape [2, 2, 4]"
    );
}

#[test]
fn scans_match_pytorch_at_zeros_and_ties() {
    let x = recorded::<R2<3, 6>>("scan.x").requires_grad();
    let cases = [
        (
            "cumprod",
            tensor!(y[i, j] = cumprod[j](x[i, j])),
            x.cumprod::<1>(),
        ),
        (
            "cummax",
            tensor!(y[i, j] = cummax[j](x[i, j])),
            x.cummax::<1>(),
        ),
        (
            "cummin",
            tensor!(y[i, j] = cummin[j](x[i, j])),
            x.t().cummin::<0>().t(),
        ),
    ];
    for (name, formula, method) in cases {
        for y in [formula, method] {
            assert_recorded(&y, &format!("{name}.y"));
            assert_recorded(
                &y.backward_with(&recorded("scan.weights")).of(&x),
                &format!("{name}.dx"),
            );
        }
    }
}
