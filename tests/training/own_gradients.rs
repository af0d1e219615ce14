//! `with_gradient`, `recompute`, and changing gradients after the backward pass.

use crate::support::*;
use indicial::{gradcheck, nn::*, prelude::*, recompute};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Vector = Tensor<R1<2>, f64>;

fn leaf(values: [f64; 2]) -> Vector {
    Tensor::from(values).requires_grad()
}

#[test]
fn a_gradient_of_ones_own_replaces_the_derived_one() {
    let x = leaf([0.4, 1.7]);
    let y = (&x * 100.0).with_gradient(&x, |dy| -dy);
    assert_eq!(y.to_vec(), [40.0, 170.0]);
    assert_eq!((y * 3.0).sum_all().backward().of(&x).to_vec(), [-3.0; 2]);
    assert!(!no_grad(|| x.with_gradient(&x, |dy| dy.clone())).is_tracked());
}

/// `scale * x²`, with its gradient written out.
fn scaled_square(x: &Vector, scale: &Tensor<R0, f64>) -> Vector {
    let (kept, factor) = (x.clone(), scale.clone());
    no_grad(|| x.square() * scale).with_gradient((x, scale), move |dy| {
        (dy * &kept * &factor * 2.0, (dy * kept.square()).sum_all())
    })
}

#[test]
fn it_takes_several_inputs_and_can_be_differentiated_again() {
    let x = leaf([0.5, -2.0]);
    let function = |x: &Vector| scaled_square(&x.sin(), &x.sum_all());
    gradcheck(function, &x).unwrap();
    let slope = scaled_square(&x, &Tensor::from(3.0))
        .sum_all()
        .backward_tracked();
    assert_eq!(slope.of(&x).sum_all().backward().of(&x).to_vec(), [6.0; 2]);
}

#[test]
fn a_gradient_of_the_wrong_shape_is_refused() {
    let x = Tensor::<(Dyn<'n'>,)>::ones_of((Dyn(3),)).requires_grad();
    let y = x.with_gradient(&x, |_| Tensor::ones_of((Dyn(2),)));
    let message = panic_message(|| y.sum_all().backward());
    assert!(
        message.contains("returned shape [2], but input 0 has shape [3]"),
        "{message}"
    );
}

#[test]
fn recomputed_blocks_give_the_same_gradients() {
    type Layer = Linear<Const<4>, Const<4>>;
    fn block(layer: &Layer, x: &Tensor<R2<3, 4>>, mut rng: Rng) -> Tensor<R2<3, 4>> {
        x + Dropout::new(0.3).forward(&layer.forward(x).tanh(), Some(&mut rng))
    }
    let layer = Layer::new(Const, Const, &mut Rng::new(0));
    // The input is not tracked, and every block has the same weights.
    let gradient = |recomputes: bool| {
        let (mut x, mut rng) = (random(1), Rng::new(2));
        for _ in 0..3 {
            let (layer, rng) = (layer.clone(), rng.split());
            x = match recomputes {
                true => recompute(&x, move |x| block(&layer, x, rng.clone())),
                false => block(&layer, &x, rng),
            };
        }
        x.square().sum_all().backward().of(&layer.weight)
    };
    assert_matches(&gradient(true), 1e-5, reader(&gradient(false)));
}

/// It nests, captures a tensor that is no leaf, and has a result that is its input and one that is not used.
fn tangled(x: &Vector) -> Vector {
    let captured = x.exp();
    let (a, b, _) = recompute((x, &x.sin()), move |(p, q)| {
        let captured = captured.clone();
        let inner = recompute(q, move |q| q * &captured);
        (inner * p, p.clone(), q.cos())
    });
    a * b
}

#[test]
fn recomputation_agrees_with_finite_differences_to_the_second_order() {
    let x = leaf([0.5, -1.2]);
    gradcheck(tangled, &x).unwrap();
    let second = |f: fn(&Vector) -> Vector| {
        let slope = f(&x).sum_all().backward_tracked().of(&x);
        slope.sum_all().backward().of(&x).to_vec()
    };
    let expected = second(|x| x.sin() * x.exp() * x.square());
    for (found, expected) in second(tangled).into_iter().zip(expected) {
        assert!((found - expected).abs() < 1e-12, "{found}, not {expected}");
    }
}

#[test]
fn a_closure_that_changes_its_mind_is_refused() {
    let (x, runs) = (leaf([1.0, 2.0]), AtomicUsize::new(1));
    let y = recompute(&x, move |x| {
        x.narrow_as::<0, Dyn<'n'>>(0, Dyn(runs.fetch_add(1, Relaxed)))
    });
    let message = panic_message(|| y.sum_all().backward());
    assert!(
        message.contains("gave shape [2], but earlier result 0 has shape [1]"),
        "{message}"
    );

    let (weights, runs) = ([leaf([1.0; 2]), leaf([2.0; 2])], AtomicUsize::new(0));
    let y = recompute(&x, move |x| x * &weights[runs.fetch_add(1, Relaxed)]);
    let message = panic_message(|| y.sum_all().backward());
    assert!(
        message.contains("a tracked tensor that it had not used before"),
        "{message}"
    );
}

#[test]
fn a_long_chain_of_recomputations_is_dropped_without_recursion() {
    let mut x = leaf([1.0, 2.0]);
    for _ in 0..50_000 {
        x = recompute(&x, |x| x.flip::<0>());
    }
    assert_eq!(x.to_vec(), [1.0, 2.0]);
}

#[test]
fn gradients_accumulate_and_can_be_edited() {
    let (mut model, mut gradients) = ([leaf([1.0, 2.0]), leaf([3.0, 4.0])], Gradients::new());
    for weights in [[1.0, 0.0], [1.0, 4.0]] {
        (&model[0] * &model[1]).backward_with_into(&Tensor::from(weights), &mut gradients);
    }
    gradients.scale(0.5);
    assert_eq!(gradients.of(&model[0]).to_vec(), [3.0, 8.0]);
    assert_eq!(gradients.remove(&model[1]).unwrap().to_vec(), [1.0, 4.0]);
    assert!(gradients.remove(&model[1]).is_none() && gradients.is_finite());

    gradients.set(&model[0], &Tensor::from([1.0, -1.0]));
    let mut sgd = Sgd::new(1.0, 0.0);
    sgd.weight_decay = 1.0;
    sgd.step(&mut model, &gradients);
    assert_eq!(
        [model[0].to_vec(), model[1].to_vec()],
        [[-1.0, 1.0], [3.0, 4.0]]
    );

    for (value, is_finite) in [(f64::MAX, true), (f64::INFINITY, false), (f64::NAN, false)] {
        gradients.set(&model[0], &Tensor::from([0.0, value]));
        assert_eq!(gradients.is_finite(), is_finite, "{value}");
    }
}
