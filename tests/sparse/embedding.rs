use crate::{allocations::largest, support::*};
use indicial::prelude::*;

type Table = nn::Embedding<Const<6>, Const<2>, f64>;

fn table() -> Table {
    nn::Embedding::new(Const, Const, &mut Rng::new(14))
}

#[test]
fn the_gradient_has_the_rows_that_were_looked_up() {
    let (table, ids) = (table(), Tensor::from([[4i32, 1], [4, 0]]));
    assert_eq!(
        table.forward_sparse(&ids).to_vec(),
        table.forward(&ids).to_vec()
    );
    let mut gradients = table.forward_sparse(&ids).sin().sum_all().backward();
    let dense = table.forward(&ids).sin().sum_all().backward();
    assert_eq!(
        gradients
            .row_sparse(&table.weight)
            .unwrap()
            .row_indices()
            .to_vec(),
        [0, 1, 4]
    );
    assert_close(
        &gradients.of(&table.weight),
        &dense.of(&table.weight),
        1e-15,
    );
    assert!(dense.row_sparse(&table.weight).is_none());

    table
        .forward_sparse(&Tensor::from([5i64, 1]))
        .sum_all()
        .backward_into(&mut gradients);
    assert_eq!(
        gradients
            .row_sparse(&table.weight)
            .unwrap()
            .row_indices()
            .to_vec(),
        [0, 1, 4, 5]
    );
    assert_eq!(
        gradients.of(&table.weight).get([1, 0]),
        dense.of(&table.weight).get([1, 0]) + 1.0
    );
}

#[test]
fn a_tied_or_computed_table_gets_the_whole_gradient() {
    let (table, ids) = (table(), Tensor::from([4i64, 1, 4]));
    let weight = &table.weight;
    let whole = |rows: Tensor<R2<3, 2>, f64>, is_first: bool| {
        let parts = [rows.sin().sum_all(), weight.square().sum_all()];
        (&parts[usize::from(is_first)] + &parts[usize::from(!is_first)])
            .backward()
            .of(weight)
    };
    for is_first in [false, true] {
        let expected = whole(table.forward(&ids), is_first);
        assert_close(
            &whole(table.forward_sparse(&ids), is_first),
            &expected,
            1e-15,
        );
        assert_close(
            &whole(indicial::sparse::lookup(&(weight * 1.0), &ids), is_first),
            &expected,
            1e-15,
        );
    }
    let earlier = weight.square().sum_all();
    let gradient = (table.forward_sparse(&ids).sum_all() + earlier)
        .backward()
        .of(weight);
    assert_eq!(gradient.get([4, 0]), 2.0 * weight.get([4, 0]) + 2.0);
}

/// Takes steps on the loss `sum(sin(rows))`, beside `rule`, which gets a step's number, a gradient, and the
/// weight with its two moments.
fn compare(mut optimizer: impl Optimizer, rule: impl Fn(i32, f64, &mut [f64; 3])) {
    let mut table = table();
    let mut expected: Vec<_> = table
        .weight
        .to_vec()
        .into_iter()
        .map(|weight| [weight, 0.0, 0.0])
        .collect();
    let untouched = table.weight.slice(s![5]).to_vec();
    for (step, ids) in (1..).zip([[0i64, 2, 2], [1, 2, 3], [0, 0, 4], [3, 2, 0]]) {
        let gradients = table
            .forward_sparse(&Tensor::from(ids))
            .sin()
            .sum_all()
            .backward();
        optimizer.step(&mut table, &gradients);
        for (at, state) in expected.iter_mut().enumerate() {
            let uses = ids.iter().filter(|&&id| id as usize == at / 2).count();
            if uses > 0 {
                rule(step, uses as f64 * state[0].cos(), state);
            }
        }
    }
    let expected = Tensor::from_vec(
        expected.iter().map(|state| state[0]).collect(),
        table.weight.shape(),
    );
    assert_close(&table.weight, &expected.unwrap(), 1e-12);
    assert_eq!(table.weight.slice(s![5]).to_vec(), untouched);
}

#[test]
fn optimizers_step_those_rows_only() {
    for momentum in [0.0, 0.9] {
        let mut sgd = nn::Sgd::new(0.1, momentum);
        sgd.weight_decay = 0.2;
        compare(sgd, |_, gradient, [weight, direction, _]| {
            *direction = momentum * *direction + gradient + 0.2 * *weight;
            *weight -= 0.1 * *direction;
        });
    }
    compare(
        nn::AdamW::new(0.1),
        |step, gradient, [weight, mean, square]| {
            (*mean, *square) = (
                0.9 * *mean + 0.1 * gradient,
                0.999 * *square + 0.001 * gradient * gradient,
            );
            let (mean, square) = (
                *mean / (1.0 - 0.9f64.powi(step)),
                *square / (1.0 - 0.999f64.powi(step)),
            );
            *weight = *weight * (1.0 - 0.1 * 0.01) - 0.1 * mean / (square.sqrt() + 1e-8);
        },
    );
}

#[test]
fn with_every_row_looked_up_a_step_equals_the_dense_one_in_a_half_type() {
    let ids = Tensor::from([2u8, 0, 1]);
    let train = |is_sparse: bool| {
        let mut table =
            nn::Embedding::<Const<3>, Const<4>, f16>::new(Const, Const, &mut Rng::new(15));
        let mut optimizer = nn::AdamW::new(0.05);
        for _ in 0..3 {
            let rows = if is_sparse {
                table.forward_sparse(&ids)
            } else {
                table.forward(&ids)
            };
            let mut gradients = { rows }.square().sum_all().backward();
            assert!(nn::clip_gradients(&table, &mut gradients, 0.5) > 0.5);
            assert_eq!(gradients.row_sparse(&table.weight).is_some(), is_sparse);
            optimizer.step(&mut table, &gradients);
        }
        table.weight.to_vec()
    };
    assert_eq!(train(true), train(false));
}

#[test]
fn a_step_makes_nothing_of_the_table_s_size() {
    let mut table = nn::Embedding::<Const<100_000>, Const<8>>::new(Const, Const, &mut Rng::new(16));
    let mut optimizer = nn::AdamW::new(0.1);
    let mut step = || {
        let mut gradients = table
            .forward_sparse(&Tensor::from([7i64, 99_999]))
            .square()
            .sum_all()
            .backward();
        nn::clip_gradients(&table, &mut gradients, 0.1);
        optimizer.step(&mut table, &gradients);
    };
    // The first step makes the moments.
    step();
    let ((), bytes) = largest(step);
    assert!(bytes < 400_000, "{bytes}");
}

#[test]
#[should_panic = "6"]
fn an_id_out_of_range_panics() {
    table().forward_sparse(&Tensor::from([6i64]));
}
