//! What can be a module, copies of one, and its summary.

use crate::support::*;
use indicial::{nn::*, prelude::*};

type Dense = Linear<Const<2>, Const<1>>;

#[derive(Clone, Module)]
enum Layer<M> {
    Identity,
    Dense(Dense),
    Pair(M, #[module(skip)] f32),
    Gated {
        #[module(rename = "w")]
        gate: Tensor<R0>,
        #[module(buffer)]
        calls: Tensor<R0, i64>,
        inner: Box<Layer<M>>,
    },
}

fn dense() -> Dense {
    Linear::new(Const, Const, &mut Rng::new(0))
}

#[test]
fn the_summary_names_the_tensors_of_enums_and_tuples() {
    let shared = dense();
    let untracked = Tensor::<R1<3>, bf16>::ones();
    let gated = Layer::Gated {
        gate: Tensor::from(1.0).requires_grad() * 0.02,
        calls: Tensor::from(0),
        inner: Box::new(Layer::Dense(shared.clone().without_bias())),
    };
    let mut layers = vec![
        Layer::Identity,
        Layer::Dense(shared),
        Layer::Pair(untracked, 0.5),
        gated,
    ];
    assert!(matches!(layers[2], Layer::Pair(_, 0.5)));
    let on = device();
    let expected = format!(
        "\
0.1.weight        [1, 2]  f32   {on}  trains
0.1.bias          [1]     f32   {on}  trains
0.2.0             [3]     bf16  {on}  frozen
0.3.w             []      f32   {on}  never trains: computed from a leaf
0.3.calls         []      i64   {on}  buffer
0.3.inner.weight  [1, 2]  f32   {on}  tied to 0.1.weight
3 of 7 parameters train"
    );
    assert_eq!(summary(&(&mut layers,)), expected);
    freeze(&mut layers);
    assert!(summary(&layers).ends_with("\n0 of 9 parameters train"));
}

#[test]
fn a_deep_copy_trains_on_its_own_and_keeps_its_own_ties() {
    let layer = dense();
    let before = layer.weight.to_vec();
    let mut original = (layer.clone(), layer, Tensor::from(1.0f32));
    let mut copy = deep_copy(&original);
    assert_eq!(parameter_count(&(&mut original, &mut copy)), 2 * 4);
    assert!(!copy.2.is_tracked());

    let gradients = copy.0.weight.sum_all().backward();
    Sgd::new(1.0, 0.0).step(&mut (&mut original, &mut copy), &gradients);
    assert_eq!(original.0.weight.to_vec(), before);
    assert_eq!(copy.1.weight.to_vec(), [before[0] - 1.0, before[1] - 1.0]);
}
