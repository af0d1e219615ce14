use crate::{
    models::{Mlp, Model, data},
    support::panic_message,
};
use indicial::{KernelKind, nn::*, prelude::*, trace};

#[test]
fn the_derive_names_tensors_as_pytorch_does() {
    #[derive(Module)]
    struct Pair<M>(M, #[module(skip)] u8);

    #[derive(Module)]
    struct Outer<const N: usize, E: Float> {
        r#type: Option<Box<Pair<Tensor<R1<N>, E>>>>,
        absent: Option<Dropout>,
        #[module(buffer, rename = "seen")]
        count: Tensor<R0, i64>,
        #[module(rename = "")]
        lifted: [RmsNorm<Const<N>, E>; 1],
    }

    struct Names(Vec<String>);

    impl Visitor for Names {
        fn parameter<S: Shape, E: Float>(&mut self, name: &str, _: &Tensor<S, E>) {
            self.0.push(name.into());
        }

        fn buffer<S: Shape, E: Element>(&mut self, name: &str, _: &Tensor<S, E>) {
            self.0.push(format!("({name})"));
        }
    }

    let pair = Pair(Tensor::zeros(), 7);
    assert_eq!(pair.1, 7);
    let model = Outer::<3, bf16> {
        r#type: Some(pair.into()),
        absent: None,
        count: Tensor::zeros(),
        lifted: [RmsNorm::new(Const)],
    };
    let mut names = Names(vec![]);
    model.visit("", &mut names);
    assert_eq!(
        (names.0, parameter_count(&model)),
        (
            ["type.0", "(seen)", "0.weight"].map(String::from).to_vec(),
            6
        )
    );
}

#[test]
fn new_layers_have_pytorchs_spread() {
    let rng = &mut Rng::new(0);
    let has_bound = |values: Vec<f32>, bound: f32| {
        let largest = values
            .into_iter()
            .fold(0.0, |largest, value| value.abs().max(largest));
        (0.98 * bound..=bound).contains(&largest)
    };
    assert!(has_bound(
        Linear::new(Const::<100>, Const::<50>, rng).weight.to_vec(),
        0.1
    ));
    assert!(has_bound(
        Conv2d::grouped(Const::<8>, Const::<64>, Window::new([5, 5]), 2, rng)
            .weight
            .to_vec(),
        0.1
    ));
    assert!(has_bound(
        MultiheadAttention::new(Const::<24>, 2, rng)
            .in_proj_weight
            .to_vec(),
        0.25
    ));
    assert!(
        (Embedding::<_, _>::new(Const::<100>, Const::<100>, rng)
            .weight
            .std_all(0)
            .item()
            - 1.0)
            .abs()
            < 0.03
    );
}

#[test]
fn dropout_acts_only_in_training_and_keeps_the_mean() {
    let (x, dropout) = (
        Tensor::<R1<100_000>>::ones().requires_grad(),
        Dropout::new(0.25),
    );
    assert_eq!(dropout.forward(&x, None), x);
    let y = dropout.forward(&x, Some(&mut Rng::new(0)));
    assert!((y.mean_all().item() - 1.0).abs() < 0.01 && (y.eq(0) | y.eq(1.0 / 0.75)).all());
    assert_eq!(y.sum_all().backward().of(&x), y);
    let nothing = Dropout::new(1.0)
        .forward(&x, Some(&mut Rng::new(0)))
        .sum_all();
    assert_eq!(
        (nothing.item(), nothing.backward().of(&x).norm_all().item()),
        (0.0, 0.0)
    );
}

#[test]
fn attention_to_another_sequence_obeys_its_mask() {
    let rng = &mut Rng::new(0);
    let (layer, queries) = (
        MultiheadAttention::new(Const::<4>, 2, rng),
        Tensor::<R3<2, 3, 4>>::normal(0.0, 1.0, rng),
    );
    let context = Tensor::<R3<2, 5, 4>>::normal(0.0, 1.0, rng);
    let (allowed, short) = (
        tensor!(allowed[b < 2, t < 3, u < 5] = u < 2),
        context.slice(s![.., ..2]),
    );
    assert!(
        layer
            .attend(&queries, &context, &context, Some(&allowed))
            .allclose(layer.attend(&queries, &short, &short, None), 1e-5, 1e-6)
    );
    assert!(layer.forward(&queries).at::<1>(-1).allclose(
        layer.forward_causal(&queries).at::<1>(-1),
        1e-5,
        1e-6
    ));
}

#[test]
fn a_step_is_one_pass_per_parameter_in_place_and_skips_frozen_ones() {
    let (mut model, data, mut optimizer) =
        (Mlp::new(&mut Rng::new(0)), data::<Mlp>(), AdamW::new(0.01));
    freeze(&mut model.layers);
    let (frozen, address) = (
        model.layers[0].weight.to_vec(),
        model.last.weight.as_slice().map(<[_]>::as_ptr),
    );
    for _ in 0..3 {
        let loss = model.loss(&data, true);
        let gradients = loss.backward();
        let ((), step) = trace(|| optimizer.step(&mut model, &gradients));
        assert_eq!(
            (
                step.kernels().iter().map(|it| it.kind).collect::<Vec<_>>(),
                step.allocated_bytes()
            ),
            (vec![KernelKind::Map; 3], 0)
        );
    }
    assert_eq!(
        (
            model.layers[0].weight.to_vec(),
            model.last.weight.as_slice().map(<[_]>::as_ptr)
        ),
        (frozen, address)
    );
    unfreeze(&mut model);
    assert!(
        model
            .loss(&data, true)
            .backward()
            .get(&model.layers[0].weight)
            .is_some()
    );
}

#[test]
fn schedules_and_batches() {
    let schedule = Schedule::cosine(1.0, 0.2, 6).warm_up(2);
    for (step, rate) in [(0, 0.5), (1, 1.0), (2, 1.0), (4, 0.6), (6, 0.2), (99, 0.2)] {
        assert!((schedule.at(step) - rate).abs() < 1e-12);
    }
    assert_eq!(
        [0, 9].map(|step| Schedule::constant(0.5).warm_up(2).at(step)),
        [0.25, 0.5]
    );
    let batches: Vec<_> = shuffled_batches(10, 4, &mut Rng::new(0)).collect();
    let (all, in_order) = (batches.concat_as::<0, Dyn<'_'>>(), Tensor::arange(0, 10, 1));
    assert!(
        batches.iter().map(Tensor::len).eq([4, 4, 2])
            && all != in_order
            && all.sort::<0>() == in_order
    );
}

#[test]
fn wrong_geometry_is_explained() {
    let (rng, x) = (&mut Rng::new(0), Tensor::<R4<1, 2, 5, 5>>::zeros());
    let conv = Conv2d::new(Const::<2>, Const::<3>, Window::new([3, 3]), rng);
    assert!(panic_message(|| conv.forward(&x)).contains("turns [5, 5] into [3, 3]"));
    assert_eq!(
        panic_message(|| conv.forward_as::<_, Const<4>, Const<3>>(&x)),
        "an axis of 5 holds 3 windows, not 4"
    );
    assert!(
        panic_message(|| max_pool2d::<_, _, One, One, _>(&x, Window::new([6, 6])))
            .contains("spans 6 does not fit an axis of 5")
    );
    assert!(
        panic_message(|| MultiheadAttention::<_>::new(Const::<5>, 2, rng))
            .contains("2 heads do not divide")
    );
    assert!(
        panic_message(|| cross_entropy(&Tensor::<R2<1, 3>>::zeros(), &Tensor::from([3])))
            .contains("position 3")
    );
}

#[test]
fn a_layer_and_its_input_infer_each_other_s_width() {
    let layer = Linear::new(Const, Const::<2>, &mut Rng::new(0));
    assert_eq!(
        layer.forward(&Tensor::<R1<3>>::zeros()),
        *layer.bias.as_ref().unwrap()
    );
    assert_eq!(
        layer.forward(&Tensor::<(Const<5>, _)>::zeros()).sizes(),
        [5, 2]
    );
}
