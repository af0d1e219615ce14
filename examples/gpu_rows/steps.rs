//! The rows that are whole steps of training or of decoding.

use crate::setting::*;
use indicial::{Result, prelude::*};
use indicial_models::{
    lora::Ids,
    scratch::{self, Gpt, Sizes},
};

/// Gives each weight of several axes scattered values of this size, with its number as their seed.
fn fill(on: &Setting, model: &mut impl Module, scale: f64) {
    struct Filler<'a>(&'a Setting, f64, i64);

    impl nn::VisitorMut for Filler<'_> {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
            if S::RANK > 1 {
                self.2 += 1;
                let values = self.0.input::<S, f32>(tensor.sizes(), self.2) * self.1;
                *tensor = values.cast().requires_grad();
            }
        }
    }

    model.visit_mut("", &mut Filler(on, scale, 0));
    nn::to(model, &on.device);
}

/// With clipping and AdamW. The row's first call is the unrecorded step.
pub fn gpt_step(on: &Setting, sizes: Sizes, passages: usize) -> Result<Row> {
    let mut model = nn::skip_init(|| Gpt::<bf16>::new(sizes, &mut Rng::new(0)));
    fill(on, &mut model, 0.03);
    let (passages, length) = (Dyn(passages), Dyn(sizes.context));
    let ids = |shift: usize| -> Ids {
        tensor!(ids[b < passages, t < length] = square(index(b) * 31 + index(t) + shift) % sizes.vocabulary)
    };
    let batch = [0, 1].map(|shift| ids(shift).to(&on.device));
    let (mut optimizer, mut rng) = (scratch::optimizer(1e-5), Rng::new(0));
    let mut step = nn::TrainingStep::new(|model: &mut Gpt<bf16>, [ids, next]: &[Ids; 2], _| {
        model.loss(ids, next)
    })
    .clip(1.0);
    let row = on.row(move || {
        step.run(&mut model, &mut optimizer, &mut rng, &batch)
            .expect("the device works")
    });
    row.map(|row| Row {
        tolerance: 1e-2,
        ..row
    })
}

/// Four blocks of two convolutions, each with a batch norm, and SGD with momentum.
pub fn residual_step(on: &Setting) -> Result<Row> {
    type Half = (nn::Conv2d<Any, Any, bf16>, nn::BatchNorm<Any, bf16>);

    let (channels, window) = (Dyn(128), nn::Window::new([3, 3]).padding([1, 1]));
    let half = |_| -> Half {
        let layer = nn::Conv2d::new(channels, channels, window, &mut Rng::new(0));
        (layer.without_bias(), nn::BatchNorm::new(channels))
    };
    let mut blocks: [[Half; 2]; 4] = [(); 4].map(|()| [(); 2].map(half));
    fill(on, &mut blocks, 0.05);
    let x: Volume = on.input([on.large(128), 128, 28, 28], 9);
    let mut step = nn::TrainingStep::new(|blocks: &mut [[Half; 2]; 4], x: &Volume, _| {
        let y = blocks.iter_mut().fold(x.clone(), |x, [first, second]| {
            let hidden = first.1.forward_train(&first.0.forward(&x)).relu();
            let added = second.1.forward_train(&second.0.forward(&hidden));
            tensor!(y[..] = relu(x[..] + added[..]))
        });
        tensor!(loss[] = mean[..](square(y[..])))
    });
    let (mut optimizer, mut rng) = (nn::Sgd::new(1e-4, 0.9), Rng::new(0));
    on.row(move || {
        step.run(&mut blocks, &mut optimizer, &mut rng, &x)
            .expect("the device works")
    })
}

/// Forward, backward and AdamW.
pub fn mlp_step(on: &Setting) -> Result<Row> {
    #[derive(Module)]
    struct Mlp(Matrix, Vector, Matrix, Vector);

    let (x, labels) = (
        on.matrix(128, 784, 1),
        tensor!(labels[b < { 128usize }] = index(b) % 10).to(&on.device),
    );
    let (first, last) = (on.matrix(512, 784, 2) * 0.04, on.matrix(10, 512, 4) * 0.04);
    let (mut mlp, mut optimizer) = (
        Mlp(first, on.vector(512, 3), last, on.vector(10, 5)),
        nn::AdamW::new(1e-5),
    );
    nn::unfreeze(&mut mlp);
    on.row(move || {
        let logits = tensor! {
            h[b, o] = relu(x[b, i] * mlp.0[o, i] + mlp.1[o]);
            logits[b, c] = h[b, o] * mlp.2[c, o] + mlp.3[c]
        };
        let loss = nn::cross_entropy(&logits, &labels);
        optimizer.step(&mut mlp, &loss.backward());
        loss
    })
}

pub const WIDTH: usize = 768;
const HEADS: usize = 12;
const PAST: usize = 32;

/// The work of one token of a six-layer GPT-2, on made-up weights and a fixed cache of keys and values.
pub struct Decoder {
    layers: Vec<[Matrix; 6]>,
    vocabulary: Matrix,
}

impl Decoder {
    pub fn new(on: &Setting) -> Self {
        let sizes = [
            (3 * WIDTH, WIDTH),
            (PAST, WIDTH),
            (PAST, WIDTH),
            (WIDTH, WIDTH),
            (4 * WIDTH, WIDTH),
            (WIDTH, 4 * WIDTH),
        ];
        let layer = |seed| sizes.map(|(rows, columns)| on.matrix(rows, columns, seed) * 0.04);
        Self {
            layers: (0..6usize.div_ceil(on.shrink) as i64).map(layer).collect(),
            vocabulary: on.matrix(on.large(50257), WIDTH, 7),
        }
    }

    pub fn step(&self, x: &Vector) -> Vector {
        let mut x = x.clone();
        for [to_heads, keys, values, from_heads, up, down] in &self.layers {
            let normed = x.layer_norm::<0>(1e-5);
            let mixed = tensor! {
                q[o] = normed[i] * to_heads[o, i];
                p[h < HEADS, u] = softmax[u](0.125 * q[64 * h + d] * keys[u, 64 * h + d]) where d < 64;
                mixed[(h, d) < { WIDTH }] = p[h, u] * values[u, 64 * h + d] where d < 64
            };
            x = tensor!(y[o] = x[o] + mixed[i] * from_heads[o, i]);
            let normed = x.layer_norm::<0>(1e-5);
            x = tensor! {
                hidden[o] = gelu_tanh(normed[i] * up[o, i]);
                y[o] = x[o] + hidden[i] * down[o, i]
            };
        }
        let normed = x.layer_norm::<0>(1e-5);
        tensor!(logits[v] = normed[i] * self.vocabulary[v, i])
    }
}
