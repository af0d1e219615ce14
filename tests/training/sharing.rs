//! One leaf in several fields, and one optimizer for several models.

use crate::support::*;
use indicial::{nn::*, prelude::*};

type Pair = [Tensor<R1<2>>; 2];

fn leaf(values: [f32; 2]) -> Tensor<R1<2>> {
    Tensor::from(values).requires_grad()
}

fn gradients_of(model: &Pair) -> Gradients {
    ((&model[0] + &model[1]) * Tensor::from([3.0, 4.0]).to(&model[0].device()))
        .sum_all()
        .backward()
}

#[test]
fn a_tied_parameter_is_counted_and_clipped_once() {
    let weights = leaf([1.0, 1.0]);
    let model = [weights.clone(), weights];
    let mut gradients = gradients_of(&model);
    assert_eq!(
        (
            parameter_count(&model),
            clip_gradients(&model, &mut gradients, 1.0)
        ),
        (2, 10.0)
    );
    assert_matches(&gradients.of(&model[1]), 1e-6, |[i]| [0.6, 0.8][i]);

    let table = Embedding::<_, _>::new(Const::<5>, Const::<4>, &mut Rng::new(0));
    let mut gradients = table
        .forward_sparse(&Tensor::from([2i64]))
        .sum_all()
        .backward();
    assert_eq!(
        clip_gradients(&[table.clone(), table.clone()], &mut gradients, 1.0),
        2.0
    );
    assert_eq!(
        gradients
            .row_sparse(&table.weight)
            .unwrap()
            .values()
            .to_vec(),
        [0.5; 4]
    );
}

/// With a GPU as the device under test, the model moves both ways.
#[test]
fn a_tied_parameter_stays_tied_on_every_device() {
    let weights = leaf([1.0, 1.0]);
    let mut model = [weights.clone(), weights];
    let mut optimizer = Sgd::new(1.0, 0.5);
    for (device, expected) in [(Device::cpu(), [-5.0, -7.0]), (device(), [-14.0, -19.0])] {
        to(&mut model, &device);
        let gradients = gradients_of(&model);
        optimizer.step(&mut model, &gradients);
        assert_eq!([model[0].to_vec(), model[1].to_vec()], [expected; 2]);
    }
}

#[test]
fn the_moments_of_one_model_are_not_given_to_another() {
    let mut models = [
        [leaf([1.0; 2]), leaf([2.0; 2])],
        [leaf([3.0; 2]), leaf([4.0; 2])],
    ];
    let gradients = models.each_ref().map(gradients_of);
    let [first, second] = &mut models;
    let mut optimizer = AdamW::new(0.1);
    optimizer.step(first, &gradients[0]);
    let message = panic_message(|| optimizer.step(second, &gradients[1]));
    assert!(
        message.starts_with("this optimizer holds the moments of another model's `0`"),
        "{message}"
    );
    assert_eq!((optimizer.steps(), second[1].to_vec()), (1, vec![4.0; 2]));

    let mut forgetful = Sgd::new(1.0, 0.0);
    forgetful.step(first, &gradients[0]);
    forgetful.step(second, &gradients[1]);
    assert_eq!(second[1].to_vec(), [1.0, 0.0]);
}

#[test]
fn moments_follow_a_model_that_moves_or_gets_new_leaves() {
    let mut optimizer = Sgd::new(1.0, 0.5);
    let mut step = |model: &mut Pair| optimizer.step(model, &gradients_of(model));
    let mut model = [leaf([0.0; 2]), leaf([0.0; 2])];
    step(&mut model);
    let mut moved = Box::new(model);
    step(&mut moved);

    let snapshot = moved.clone();
    freeze(&mut moved);
    unfreeze(&mut moved);
    step(&mut moved);

    drop(snapshot);
    let mut rebuilt = moved.map(|weights| weights.detach().requires_grad());
    step(&mut rebuilt);
    assert_eq!(rebuilt[0].get([1]), -4.0 * (1.0 + 1.5 + 1.75 + 1.875));
}
