use crate::support::*;
use indicial::{__private::Settings, prelude::*, sparse::*};

/// Compares the gradient of `loss` at `point` with central differences.
#[track_caller]
fn check<S: Shape>(point: &Tensor<S, f64>, loss: impl Fn(&Tensor<S, f64>) -> Tensor<R0, f64>) {
    let moved = |at: usize, step: f64| {
        let mut all = point.to_vec();
        all[at] += step;
        loss(&Tensor::from_vec(all, point.shape()).unwrap()).item()
    };
    let slopes = (0..point.len())
        .map(|at| (moved(at, 1e-5) - moved(at, -1e-5)) / 2e-5)
        .collect();
    let leaf = point.detach().requires_grad();
    assert_close(
        &loss(&leaf).backward().of(&leaf),
        &Tensor::from_vec(slopes, point.shape()).unwrap(),
        1e-6,
    );
}

#[test]
fn both_factors_of_a_product() {
    let rng = &mut Rng::new(11);
    let a = Csr::<R2<4, 5>, f64>::random((Const, Const), 0.5, rng);
    for width in [1, 3, 37] {
        let x = Tensor::normal_of((Const::<5>, Dyn::<'n'>(width)), 0.0, 1.0, rng);
        check(&x, |x| a.matmul(x).sin().sum_all());
        check(&a.values(), |values| {
            a.with_values(values).matmul(&x).sin().sum_all()
        });
        let rows = a.to_row_sparse();
        check(&x, |x| rows.matmul(x).sin().sum_all());
        check(&rows.values(), |values| {
            rows.with_values(values).matmul(&x).sin().sum_all()
        });
    }
}

#[test]
fn through_building_and_rearranging() {
    let rng = &mut Rng::new(12);
    let other = Coo::<R2<3, 3>, f64>::random((Const, Const), 0.4, rng);
    check(&Tensor::<R1<5>, f64>::normal(0.0, 1.0, rng), |values| {
        let a = Coo::<R2<3, 3>, f64>::from_parts(
            (Const, Const),
            &[2, 0, 2, 1, 0],
            &[1, 2, 1, 0, 0],
            values,
        )
        .unwrap();
        let mixed = (&a * 3.0 + a.transpose() - &other)
            .to_row_sparse()
            .slice_rows(1..);
        mixed.to_csr().sum::<0>().sin().sum_all() + mixed.to_dense().square().sum_all()
    });
    check(&Tensor::<R2<2, 3>, f64>::normal(0.0, 1.0, rng), |dense| {
        Csr::from_dense(dense).sum::<1>().sin().sum_all()
    });
}

#[test]
fn the_gradient_of_the_values_is_exact_at_every_width_on_every_instruction_set() {
    let rng = &mut fastrand::Rng::with_seed(13);
    for settings in Settings::all().filter(|settings| settings.use_bodies) {
        for width in [0, 1, 15, 16, 70, 4200] {
            let a = drawn(rng, [4, 5], 9).0.cast::<f32>().requires_grad();
            let (x, flow) = (
                small(rng, (Dyn(5), Dyn::<'n'>(width))),
                small(rng, (Dyn(4), Dyn::<'n'>(width))),
            );
            let all = multiplied(
                &flow.to_vec(),
                &x.transpose::<0, 1>().to_vec(),
                [4, width, 5],
            );
            let positions = a
                .row_indices()
                .to_vec()
                .into_iter()
                .zip(a.column_indices().to_vec());
            let expected: Vec<_> = positions
                .map(|(row, column)| all[(row * 5 + column) as usize] as f32)
                .collect();
            let gradients = settings.apply(|| a.matmul(&x.cast()).backward_with(&flow.cast()));
            assert_eq!(gradients.of(&a.values()).to_vec(), expected);
        }
    }
}

#[test]
fn half_types_have_gradients() {
    let a =
        Csr::from_dense(&Tensor::from([[1.0f32, 0.0], [2.0, 3.0]]).cast::<bf16>()).requires_grad();
    let x = Tensor::from([4.0f32, 5.0]).cast::<bf16>().requires_grad();
    let gradients = a.matmul(&x).sum_all().backward();
    assert_eq!(gradients.of(&x).cast::<f32>().to_vec(), [3.0, 3.0]);
    assert_eq!(
        gradients.of(&a.values()).cast::<f32>().to_vec(),
        [4.0, 4.0, 5.0]
    );
}

#[test]
fn gradients_differentiate_again() {
    let rng = &mut Rng::new(17);
    let a = Csr::<R2<4, 5>, f64>::random((Const, Const), 0.5, rng);
    let (x, ids) = (
        Tensor::<R2<5, 2>, f64>::normal(0.0, 1.0, rng),
        Tensor::from([3i64, 0, 3]),
    );
    // `requires_grad` keeps a leaf as it is, and makes one of each point that the differences try.
    let penalty = |values: &Tensor<(Dyn<'_'>,), f64>, x: &Tensor<R2<5, 2>, f64>| {
        let (values, x) = (values.clone().requires_grad(), x.clone().requires_grad());
        let loss =
            a.with_values(&values).matmul(&x).sin().sum_all() + lookup(&x, &ids).sin().sum_all();
        let gradients = loss.backward_tracked();
        gradients.of(&values).square().sum_all() + gradients.of(&x).square().sum_all()
    };
    check(&x, |x| penalty(&a.values(), x));
    check(&a.values(), |values| penalty(values, &x));
    check(&x, |x| {
        let x = x.clone().requires_grad();
        lookup(&x, &ids)
            .sin()
            .sum_all()
            .backward_tracked()
            .of(&x)
            .square()
            .sum_all()
    });
}

#[test]
fn a_long_chain_of_products_drops_without_overflowing_the_stack() {
    let a = Csr::from_dense(&Tensor::<R2<2, 2>>::eye()).requires_grad();
    let last = (0..20_000).fold(Tensor::<R1<2>>::ones().requires_grad(), |x, _| a.matmul(&x));
    assert_eq!(last.to_vec(), [1.0, 1.0]);
}
