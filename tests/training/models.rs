//! Three models, trained from PyTorch's weights on PyTorch's data.

use indicial::{nn::*, prelude::*};
use std::path::PathBuf;

pub fn fixture(name: &str) -> PathBuf {
    let root =
        std::env::var("CARGO_MANIFEST_DIR").unwrap_or_else(|_| env!("CARGO_MANIFEST_DIR").into());
    [
        &root,
        "tests/training/fixtures",
        &format!("{name}.safetensors"),
    ]
    .iter()
    .collect()
}

/// A tensor of a file, on the device under test.
pub fn read<S: Shape, E: Element>(file: &Safetensors, name: &str) -> Tensor<S, E> {
    file.get(name).unwrap().to(&crate::support::device())
}

pub trait Model: Module {
    const NAME: &str;
    fn new(rng: &mut Rng) -> Self;
    fn loss(&mut self, data: &Safetensors, is_training: bool) -> Tensor<R0>;
}

#[derive(Module)]
pub struct Mlp {
    pub layers: Vec<Linear<Const<6>, Const<6>>>,
    norm: RmsNorm<Const<6>>,
    #[module(rename = "head")]
    pub last: Linear<Const<6>, Dyn<'c'>>,
}

impl Model for Mlp {
    const NAME: &str = "mlp";

    fn new(rng: &mut Rng) -> Self {
        let layers = vec![
            Linear::new(Const, Const, rng),
            Linear::new(Const, Const, rng).without_bias(),
        ];
        Self {
            layers,
            norm: RmsNorm::new(Const),
            last: Linear::new(Const, Dyn(4), rng),
        }
    }

    fn loss(&mut self, data: &Safetensors, _: bool) -> Tensor<R0> {
        let x: Tensor<(Dyn<'b'>, Const<6>)> = read(data, "x");
        let hidden = self.layers[1]
            .forward(&self.layers[0].forward(&x).relu())
            .tanh();
        cross_entropy(
            &self.last.forward(&self.norm.forward(&hidden)),
            &read::<_, i64>(data, "y"),
        )
    }
}

#[derive(Module)]
pub struct Cnn {
    first: Conv2d<Const<2>, Const<4>>,
    norm: BatchNorm<Const<4>>,
    second: Conv2d<Const<4>, Const<6>>,
    line: Conv1d<Const<6>, Const<3>>,
    head: Linear<Const<3>, Const<1>>,
}

impl Model for Cnn {
    const NAME: &str = "cnn";

    fn new(rng: &mut Rng) -> Self {
        Self {
            first: Conv2d::new(Const, Const, Window::new([3, 3]).padding([1, 1]), rng)
                .without_bias(),
            norm: BatchNorm::new(Const),
            second: Conv2d::grouped(
                Const,
                Const,
                Window::new([2, 3])
                    .stride([1, 2])
                    .padding([1, 2])
                    .dilation([2, 1]),
                2,
                rng,
            ),
            line: Conv1d::grouped(
                Const,
                Const,
                Window::new([3]).stride([2]).padding([1]),
                3,
                rng,
            ),
            head: Linear::new(Const, Const, rng),
        }
    }

    fn loss(&mut self, data: &Safetensors, is_training: bool) -> Tensor<R0> {
        let (x, y) = (
            self.first.forward(&read::<R4<5, 2, 8, 6>, _>(data, "x")),
            read(data, "y"),
        );
        let x = if is_training {
            self.norm.forward_train(&x)
        } else {
            self.norm.forward(&x)
        };
        let x: Tensor<R4<5, 4, 4, 3>> = max_pool2d(&x.relu(), Window::tiled([2, 2]));
        let x: Tensor<R4<5, 6, 4, 3>> = self.second.forward_as(&x);
        let x: Tensor<R4<5, 6, 5, 4>> = avg_pool2d(&x.gelu(), Window::new([2, 2]).padding([1, 1]));
        let x: Tensor<R3<5, 3, 10>> = self.line.forward_as(&x.flatten_from::<2>());
        let x: Tensor<(_, _, Dyn<'l'>)> = max_pool1d(&x, Window::new([3]).stride([2]).padding([1]));
        let x: Tensor<R3<5, 3, 2>> = avg_pool1d(&x, Window::tiled([2]));
        let logits = self.head.forward(&x.mean::<2>()).squeeze::<1>();
        binary_cross_entropy_with_logits(&logits, &y) + mse(&logits, &y)
    }
}

#[derive(Module)]
struct Transformer {
    embed: Embedding<Const<7>, Const<8>>,
    attention: MultiheadAttention<Const<8>>,
    norms: [LayerNorm<Const<8>>; 2],
    up: Linear<Const<8>, Const<16>>,
    down: Linear<Const<16>, Const<8>>,
}

impl Model for Transformer {
    const NAME: &str = "transformer";

    fn new(rng: &mut Rng) -> Self {
        Self {
            embed: Embedding::new(Const, Const, rng),
            attention: MultiheadAttention::new(Const, 2, rng),
            norms: [(); 2].map(|()| LayerNorm::new(Const)),
            up: Linear::new(Const, Const, rng),
            down: Linear::new(Const, Const, rng),
        }
    }

    fn loss(&mut self, data: &Safetensors, _: bool) -> Tensor<R0> {
        let [ids, labels] = ["x", "y"].map(|name| read::<(Dyn<'b'>, Dyn<'t'>), i64>(data, name));
        let mut x = self.embed.forward(&ids);
        x += self.attention.forward_causal(&self.norms[0].forward(&x));
        x += self
            .down
            .forward(&self.up.forward(&self.norms[1].forward(&x)).gelu());
        cross_entropy(&x.matmul(&self.embed.weight.t()), &labels)
    }
}

pub fn data<M: Model>() -> Safetensors {
    Safetensors::open(fixture(&format!("{}_run", M::NAME))).unwrap()
}

/// The loss before each of twenty steps, and then that of the trained model in inference.
fn assert_follows_pytorch<M: Model>(mut optimizer: impl Optimizer, run: &str, most_norm: f64) {
    let (mut model, data) = (M::new(&mut Rng::new(0)), data::<M>());
    load(&mut model, fixture(M::NAME)).unwrap();
    let mut losses = Vec::new();
    for _ in 0..20 {
        let loss = model.loss(&data, true);
        let mut gradients = loss.backward();
        clip_gradients(&model, &mut gradients, most_norm);
        optimizer.step(&mut model, &gradients);
        losses.push(loss.detach());
    }
    losses.push(no_grad(|| model.loss(&data, false)));
    let (found, expected) = (losses.stack::<0>(), read::<(Dyn<'_'>,), f32>(&data, run));
    assert!(
        found.allclose(&expected, 0.0, 1e-4),
        "{} with {run}:\n{found}\nexpected\n{expected}",
        M::NAME
    );
}

fn assert_both_optimizers<M: Model>() {
    assert_follows_pytorch::<M>(AdamW::new(0.01), "adamw", f64::INFINITY);
    let mut sgd = Sgd::new(0.05, 0.9);
    sgd.weight_decay = 0.01;
    assert_follows_pytorch::<M>(sgd, "sgd", 0.5);
}

#[test]
fn an_mlp_trains_as_in_pytorch() {
    assert_both_optimizers::<Mlp>();
}

#[test]
fn a_cnn_trains_as_in_pytorch() {
    assert_both_optimizers::<Cnn>();
}

#[test]
fn a_transformer_block_trains_as_in_pytorch() {
    assert_both_optimizers::<Transformer>();
}
