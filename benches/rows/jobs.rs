//! Whole jobs and other kinds of formula, beside PyTorch alone.

use crate::{
    Array, Result, Work,
    machine::Limit::{self, *},
    table::{Any, Row, attention_gradient, exported, layer_norm, on, parameters, random, work},
};
use indicial::prelude::*;
use std::hint::black_box;

type Matrix<E = f32> = Tensor<(Any, Any), E>;
type Sequences<E = f32> = Tensor<(Any, Any, Any), E>;

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    const M: usize = 1 << 20;
    let row = |name, target, limit: Limit, prepare| Row { name, target: Some(target), is_core: false, limit, prepare };
    vec![
        row("gpt_step", 1.6, Steps(3 * 1024 * 384 * (48 * 384 + 8192)), |n| gpt_step(384, 8192, [4 * n, 256])),
        row("gpt_step_small", 1.5, Steps(3 * 512 * 128 * (48 * 128 + 256)), |n| gpt_step(128, 256, [8 * n, 64])),
        row("residual_step", 1.1, Steps(3 * 4 * 8 * 784 * 128 * 1152), residual_step),
        row("attention_gradient_6", 1.3, Steps(3 * 6 * 64 * M), on!(|n| q[n, 6, 1024, 64], k[n, 6, 1024, 64], v[n, 6, 1024, 64] =>
            attention_gradient(q, k, v))),
        row("attention_window", 2.0, Steps(12 * 128 * 1024 * 256), on!(|n| q[n, 12, 1024, 64], k[n, 12, 1024, 64], v[n, 12, 1024, 64] => tensor! {
            s[b, h, t, u] = if u <= t && t < u + 256 { 30.0 * tanh(q[b, h, t, d] * k[b, h, u, d] * 0.004) } else { f32::NEG_INFINITY };
            y[b, h, t, d] = softmax[u](s[b, h, t, u]) * v[b, h, u, d]
        })),
        row("layer_norm_gradient", 1.3, Copy(2 * 4096 * 768), on!(|n| x[4096 * n, 768], gain[768], bias[768], seed[4096 * n, 768] => {
            let (x, [gain, bias]) = (x.detach().requires_grad(), [gain, bias].map(|it| it.detach().requires_grad()));
            layer_norm(&x, &gain, &bias).backward_with(seed).of(&x)
        })),
        row("depthwise_7x7", 1.2, Steps(8 * 96 * 56 * 56 * 49), on!(|n| x[8 * n, 96, 62, 62], w[96, 7, 7] =>
            tensor!(y[b, c, i < 56, j < 56] = x[b, c, i + p, j + q] * w[c, p, q]))),
        row("top_40", 1.2, Read(16 * 50304), on!(|n| x[16 * n, 50304] => x.topk::<1, 40>().0)),
        row("bodies_f64", 1.3, Overhead, bodies),
        row("stencil_f64", 1.0, Copy(8 * M), stencil),
        row("nearest_centre", 3.0, Steps(256 * M), on!(|n| x[32768 * n, 32], centres[256, 32] =>
            tensor!(y[n] = min[c](sum[d](square(x[n, d] - centres[c, d])))))),
        row("cross_entropy_fused", 1.0, Steps(4 * 2048 * 256 * 16384), on!(|n| x[2048 * n, 256], w[16384, 256] => fused_loss_gradient(x, w))),
        row("vit_bf16", 1.0, Steps(197 * 12 * 12 * 768 * 768), vit),
    ]
}

#[derive(Module)]
struct Block<E: Float> {
    first_norm: nn::LayerNorm<Any, E>,
    attention: nn::MultiheadAttention<Any, E>,
    second_norm: nn::LayerNorm<Any, E>,
    up: nn::Linear<Any, Any, E>,
    down: nn::Linear<Any, Any, E>,
}

impl<E: Float> Block<E> {
    fn new(width: usize, rng: &mut Rng) -> Self {
        let (narrow, wide) = (Dyn(width), Dyn(4 * width));
        Self {
            first_norm: nn::LayerNorm::new(narrow),
            attention: nn::MultiheadAttention::new(narrow, width / 64, rng),
            second_norm: nn::LayerNorm::new(narrow),
            up: nn::Linear::new(narrow, wide, rng),
            down: nn::Linear::new(wide, narrow, rng),
        }
    }

    fn forward(&self, x: Sequences<E>, is_causal: bool) -> Sequences<E> {
        let normed = self.first_norm.forward(&x);
        let x = x + match is_causal {
            true => self.attention.forward_causal(&normed),
            false => self.attention.forward(&normed),
        };
        let hidden = self.up.forward(&self.second_norm.forward(&x)).gelu_tanh();
        x + self.down.forward(&hidden)
    }
}

/// Forward, backward and AdamW for four layers. The result is the loss at the third step.
fn gpt_step(width: usize, words: usize, [batch, len]: [usize; 2]) -> Result<Work> {
    #[derive(Module)]
    struct Gpt {
        words: Matrix,
        places: Matrix,
        blocks: Vec<Block<f32>>,
        norm: nn::LayerNorm<Any>,
    }

    let rng = &mut Rng::new(0);
    let mut gpt = Gpt {
        words: random((Dyn(words), Dyn(width))) * 0.04,
        places: random((Dyn(len), Dyn(width))) * 0.04,
        blocks: (0..4).map(|_| Block::new(width, rng)).collect(),
        norm: nn::LayerNorm::new(Dyn(width)),
    };
    let tokens =
        || Matrix::<i64>::from_fn_of((Dyn(batch), Dyn(len)), |_| fastrand::i64(0..words as i64));
    let (ids, labels) = (tokens(), tokens());
    let inputs = [
        vec![exported(&ids.cast()), exported(&labels.cast())],
        parameters(&gpt),
    ]
    .concat();
    nn::unfreeze(&mut gpt);
    let mut optimizer = nn::AdamW::new(1e-5);
    let mut step = move || {
        let x = tensor!(x[b, t, c] = gpt.words[ids[b, t], c] + gpt.places[t, c]);
        let x = gpt
            .norm
            .forward(&gpt.blocks.iter().fold(x, |x, block| block.forward(x, true)));
        let loss = nn::cross_entropy(
            &tensor!(logits[b, t, w] = x[b, t, c] * gpt.words[w, c]),
            &labels,
        );
        optimizer.step(&mut gpt, &loss.backward());
        loss
    };
    (0..2).for_each(|_| drop(step()));
    work(inputs, step)
}

/// The twelve blocks of ViT-B/16 on one image. The result is the mean square of their output.
fn vit(images: usize) -> Result<Work> {
    let rng = &mut Rng::new(0);
    let blocks: Vec<Block<bf16>> = (0..12).map(|_| Block::new(768, rng)).collect();
    let x: Sequences<bf16> = random((Dyn(images), Dyn(197), Dyn(768))).cast();
    work(
        [vec![exported(&x.cast())], parameters(&blocks)].concat(),
        move || {
            let y = no_grad(|| {
                blocks
                    .iter()
                    .fold(x.clone(), |x, block| block.forward(x, false))
            });
            // Rounding to `bf16` leaves few digits to compare.
            tensor!(y[] = 100.0 + mean[..](square(y[..] as f32)))
        },
    )
}

/// Forward, backward and SGD for two blocks. The result is the loss at the third step.
fn residual_step(multiple: usize) -> Result<Work> {
    #[derive(Module)]
    struct Layer(nn::Conv2d<Any, Any>, nn::BatchNorm<Any>);

    let (channels, rng) = (Dyn(128), &mut Rng::new(0));
    let window = nn::Window::new([3, 3]).padding([1, 1]);
    let mut layer = || {
        Layer(
            nn::Conv2d::new(channels, channels, window, rng).without_bias(),
            nn::BatchNorm::new(channels),
        )
    };
    let mut layers: Vec<_> = (0..4).map(|_| layer()).collect();
    let x = random((
        Dyn::<'b'>(8 * multiple),
        channels,
        Dyn::<'h'>(28),
        Dyn::<'w'>(28),
    ));
    let weights = layers.iter().map(|it| exported(&it.0.weight.detach()));
    let inputs = [exported(&x)].into_iter().chain(weights).collect();
    let mut optimizer = nn::Sgd::new(1e-3, 0.0);
    let mut step = move || {
        let y = layers.chunks_mut(2).fold(x.clone(), |x, block| {
            let mut normed = |n: usize, x: &_| {
                let Layer(conv, norm) = &mut block[n];
                norm.forward_train(&conv.forward(x))
            };
            let hidden = normed(0, &x).relu();
            (normed(1, &hidden) + x).relu()
        });
        let loss = tensor!(loss[] = mean[..](square(y[..])));
        optimizer.step(&mut layers, &loss.backward());
        loss
    };
    (0..2).for_each(|_| drop(step()));
    work(inputs, step)
}

/// The loss of a classifier whose logits are never stored, and both its gradients. The result is the one by `x`.
fn fused_loss_gradient(x: &Matrix, w: &Matrix) -> Matrix {
    let [x, w] = [x, w].map(|it| it.detach().requires_grad());
    let labels = tensor!(labels[n < { x.shape().0 }] = index(n) * 7 % 16384);
    let loss = tensor! {
        logits[n, c] = x[n, d] * w[c, d];
        each[n] = logsumexp[c](logits[n, c]) - logits[n, labels[n]];
        loss[] = mean[n](each[n])
    };
    loss.backward().of(&x)
}

fn in_double<S: Shape>(
    inputs: Vec<Array>,
    run: impl Fn() -> Tensor<S, f64> + 'static,
) -> Result<Work> {
    Ok(Work {
        inputs,
        result: run().cast::<f32>().to_vec(),
        run: Box::new(move || drop(black_box(run()))),
    })
}

fn bodies(multiple: usize) -> Result<Work> {
    let count = Dyn::<'n'>(1024 * multiple);
    let (x, mass) = (random((count, Dyn::<'k'>(3))), random((count,)).abs());
    let inputs = vec![exported(&x), exported(&mass)];
    let (x, mass) = (x.cast::<f64>(), mass.cast::<f64>());
    in_double(inputs, move || {
        tensor! {
            squared[i, j] = sum[k](square(x[j, k] - x[i, k])) + 1e-3;
            force[i, k] = sum[j](mass[j] * (x[j, k] - x[i, k]) * pow(squared[i, j], -1.5))
        }
    })
}

fn stencil(multiple: usize) -> Result<Work> {
    let (rows, x) = (
        2046 * multiple,
        random((Dyn::<'_'>(2046 * multiple + 2), Dyn::<'_'>(2048))),
    );
    let (inputs, x) = (vec![exported(&x)], x.cast::<f64>());
    in_double(
        inputs,
        move || tensor!(y[i < rows, j < 2046] = x[0 + i, 1 + j] + x[2 + i, 1 + j] + x[1 + i, 0 + j] + x[1 + i, 2 + j] - 4.0 * x[1 + i, 1 + j]),
    )
}
