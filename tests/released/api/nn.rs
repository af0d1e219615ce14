//! Layers, losses, optimizers and checkpoints.

use super::support::*;
use indicial::{nn::*, prelude::*};

type Two = Const<2>;

#[test]
fn dense_layers() {
    let rng = &mut Rng::new(0);
    // These two could be written as literals.
    let linear: Linear<Const<3>, Two> = Linear { weight: wide(), bias: Some(Tensor::ones()) };
    let embedding: Embedding<Two, Const<3>> = Embedding { weight: wide() };
    assert_eq!(parameter_count(&Linear::<_, _, f64>::new(Dyn::<'i'>(3), Const::<2>, rng)), 8);
    assert_eq!(parameter_count(&Embedding::<_, _, bf16>::new(Const::<5>, Const::<2>, rng)), 10);
    let ones = Tensor::<R1<3>>::ones();
    let dropout = Dropout::new(0.5);
    table! {
        linear.forward(&ones) => Tensor<R1<2>>, [7, 16];
        linear.without_bias().forward(&ones) => Tensor<R1<2>>, [6, 15];
        embedding.forward(&Tensor::from([1i32])) => Tensor<R2<1, 3>>, [4, 5, 6];
        embedding.forward_sparse(&Tensor::from([0i64])) => Tensor<R2<1, 3>>, [1, 2, 3];
        dropout.forward(&ones, None) => Tensor<R1<3>>, [1, 1, 1];
        (dropout.forward(&ones, Some(rng)) - 1.0).abs() => Tensor<R1<3>>, [1, 1, 1];
    }
}

#[test]
fn norms() {
    let x = Tensor::from([[1.0f32, 3.0], [3.0, 1.0]]);
    let mut layer = LayerNorm::<Two>::new(Const);
    layer.eps = 0f64;
    (layer.weight, layer.bias) = (Tensor::<R1<2>>::full(2.0), Tensor::<R1<2>>::ones());
    let mut rms = RmsNorm::<Two>::new(Const);
    rms.eps = 0f64;
    rms.weight = Tensor::<R1<2>>::full(2.0);
    let mut batch = BatchNorm::<Two>::new(Const);
    (batch.momentum, batch.eps) = (1f64, 0f64);
    (batch.weight, batch.bias) = (Tensor::<R1<2>>::full(2.0), Tensor::<R1<2>>::ones());
    table! {
        layer.forward(&x) => Tensor<R2<2, 2>>, [-1, 3, 3, -1];
        rms.forward(&x) => Tensor<R2<2, 2>>, [0.8944, 2.6833, 2.6833, 0.8944];
        batch.forward_train(&x) => Tensor<R2<2, 2>>, [-1, 3, 3, -1];
        batch.forward(&x) => Tensor<R2<2, 2>>, [-0.4142, 2.4142, 2.4142, -0.4142];
        batch.running_mean => Tensor<R1<2>>, [2, 2];
        batch.running_var => Tensor<R1<2>>, [2, 2];
        batch.num_batches_tracked => Tensor<R0, i64>, [1];
    }
}

#[test]
fn windows() {
    let rng = &mut Rng::new(0);
    let line = Tensor::from([[[1.0f32, 2.0, 3.0, 4.0]]]);
    let image = line.reshape::<R4<1, 1, 2, 2>>();
    let one = Const::<1>;
    let mut same = Conv1d::new(one, one, Window::new([3]).padding([1]), rng);
    same.weight = Tensor::<(Const<1>, Any, Any)>::ones_of(same.weight.shape());
    same.bias = Some(Tensor::<R1<1>>::ones());
    let mut spread = Conv1d::grouped(one, one, Window::new([2]).dilation([2]), 1, rng).without_bias();
    spread.weight = Tensor::ones_of(spread.weight.shape());
    let mut point = Conv2d::new(one, one, Window::new([1, 1]), rng);
    point.weight = Tensor::<(Const<1>, Any, Any, Any)>::ones_of(point.weight.shape());
    point.bias = Some(Tensor::<R1<1>>::ones());
    let mut whole = Conv2d::grouped(one, one, Window::new([2, 2]).stride([2, 2]), 1, rng).without_bias();
    whole.weight = Tensor::ones_of(whole.weight.shape());
    table! {
        same.forward(&line) => Tensor<R3<1, 1, 4>>, [4, 7, 10, 8];
        spread.forward_as(&line) => Tensor<R3<1, 1, 2>>, [4, 6];
        point.forward(&image) => Tensor<R4<1, 1, 2, 2>>, [2, 3, 4, 5];
        whole.forward_as(&image) => Tensor<R4<1, 1, 1, 1>>, [10];
        avg_pool1d(&line, Window::tiled([2])) => Tensor<R3<1, 1, 2>>, [1.5, 3.5];
        max_pool1d(&line, Window::tiled([2])) => Tensor<R3<1, 1, 2>>, [2, 4];
        avg_pool2d(&image, Window::tiled([2, 2])) => Tensor<R4<1, 1, 1, 1>>, [2.5];
        max_pool2d(&image, Window::tiled([2, 2])) => Tensor<R4<1, 1, 1, 1>>, [4];
    }
}

#[test]
fn attention() {
    // With no queries or keys to tell them apart, each position gets the mean of the values that it sees.
    let mut layer = MultiheadAttention::<Const<1>>::new(Const, 1, &mut Rng::new(0));
    layer.in_proj_weight = Tensor::from([[0.0], [0.0], [1.0]]).try_into_shape::<(Any, Const<1>)>().unwrap();
    layer.in_proj_bias = Tensor::<(Any,)>::zeros_of((Dyn(3),));
    layer.out_proj = Linear { weight: Tensor::ones(), bias: None };
    let x = Tensor::from([[[1.0f32], [3.0]]]);
    let diagonal = Tensor::from([[[true, false], [false, true]]]);
    table! {
        layer.forward(&x) => Tensor<R3<1, 2, 1>>, [2, 2];
        layer.forward_causal(&x) => Tensor<R3<1, 2, 1>>, [1, 2];
        layer.attend(&x, &x, &x, Some(&diagonal)) => Tensor<R3<1, 2, 1>>, [1, 3];
    }
}

#[test]
fn losses() {
    let logits = Tensor::from([[1.0f32, 3.0], [0.0, 0.0]]);
    let labels = Tensor::from([0i64, 1]);
    table! {
        cross_entropy(&logits, &labels) => Tensor<R0>, [1.41];
        cross_entropy_ignoring(&logits, &labels, 1) => Tensor<R0>, [2.1269];
        binary_cross_entropy_with_logits(&logits, &Tensor::ones()) => Tensor<R0>, [0.437];
        mse(&logits, &Tensor::zeros()) => Tensor<R0>, [2.5];
    }
}

/// Implements the trait by hand.
struct Scale(Tensor<R0>);

impl Module for Scale {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        visitor.parameter(&field_name(name, "scale"), &self.0);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        visitor.parameter(&field_name(name, "scale"), &mut self.0);
    }
}

#[derive(Module)]
#[module(nn = indicial::nn)]
struct Model {
    #[module(rename = "head")]
    scale: Scale,
    #[module(buffer)]
    count: Tensor<R0, i64>,
    #[module(skip)]
    label: &'static str,
}

fn model() -> Model {
    Model { scale: Scale(Tensor::from(1.0).requires_grad()), count: Tensor::from(7), label: "skipped" }
}

#[derive(Default)]
struct Names(Vec<String>);

impl Visitor for Names {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, _: &Tensor<S, E>) {
        self.0.push(name.into());
    }

    fn buffer<S: Shape, E: Element>(&mut self, name: &str, _: &Tensor<S, E>) {
        self.0.push(format!("buffer {name}"));
    }
}

impl VisitorMut for Names {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, _: &mut Tensor<S, E>) {
        self.0.push(name.into());
    }

    fn buffer<S: Shape, E: Element>(&mut self, name: &str, _: &mut Tensor<S, E>) {
        self.0.push(format!("buffer {name}"));
    }
}

/// Leaves out the methods that had defaults.
struct Count(usize);

impl Visitor for Count {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, _: &Tensor<S, E>) {
        self.0 += 1;
    }
}

impl VisitorMut for Count {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, _: &mut Tensor<S, E>) {
        self.0 += 1;
    }
}

#[test]
fn modules() {
    let mut model = model();
    let mut names = Names::default();
    model.visit("", &mut names);
    model.visit_mut("m", &mut names);
    assert_eq!(names.0, ["head.scale", "buffer count", "m.head.scale", "buffer m.count"]);
    let mut count = Count(0);
    model.visit("", &mut count);
    model.visit_mut("", &mut count);
    assert_eq!(count.0, 2);

    freeze(&mut model);
    assert!(!model.scale.0.is_tracked());
    unfreeze(&mut model);
    to(&mut model, &Device::cpu());
    assert!(model.scale.0.is_tracked());
}

fn step(model: &mut Model, optimizer: &mut impl Optimizer) -> f64 {
    let mut gradients = (&model.scale.0 * 4.0).backward();
    close(&[clip_gradients(model, &mut gradients, 2.0)], &[4.0]);
    optimizer.step(model, &gradients);
    model.scale.0.item().into()
}

#[test]
fn optimizers() {
    let mut sgd = Sgd::new(0.1, 0.9);
    assert_eq!([sgd.rate, sgd.momentum, sgd.weight_decay], [0.1f64, 0.9, 0.0]);
    let mut adam = AdamW::new(1.0);
    (adam.rate, adam.betas, adam.eps, adam.weight_decay) = (0.1f64, (0.9f64, 0.99f64), 0f64, 0f64);
    close(&[step(&mut model(), &mut sgd), step(&mut model(), &mut adam)], &[0.8, 0.9]);
    assert_eq!(sgd.steps(), 1u64);

    close(&[Schedule::constant(2.0).at(9), Schedule::cosine(2.0, 1.0, 10).at(5)], &[2.0, 1.5]);
    let warming = Schedule::constant(2.0).warm_up(4);
    assert!(warming.at(0) < 1.0 && warming.at(4) == 2.0);
    let batches: Vec<Tensor<(Dyn<'b'>,), i64>> = shuffled_batches(5, 2, &mut Rng::new(0)).collect();
    holds(&batches.concat_as::<0, Any>().sort::<0>(), &[0.0, 1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn checkpoints() -> indicial::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [weights, training] = ["weights", "training"].map(|name| folder.path().join(name));
    let mut trained = model();
    let mut optimizer = AdamW::new(0.1);
    step(&mut trained, &mut optimizer);
    save(&trained, &weights)?;
    save_training(&trained, &optimizer, &Rng::new(3), &training)?;

    let mut loaded = model();
    load(&mut loaded, &weights)?;
    assert_eq!(loaded.scale.0.item(), trained.scale.0.item());
    let mut resumed = AdamW::new(0.1);
    assert_eq!(load_training(&mut loaded, &mut resumed, &training)?, Rng::new(3));
    assert_eq!(step(&mut loaded, &mut resumed), step(&mut trained, &mut optimizer));
    Ok(())
}
