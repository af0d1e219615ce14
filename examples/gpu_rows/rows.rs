//! Our side of each row.

use crate::{setting::*, steps::*};
use indicial::{Result, prelude::*};
use indicial_models::scratch::Sizes;

type Prepare = fn(&Setting) -> Result<Row>;

#[rustfmt::skip]
pub const ROWS: &[(&str, Prepare)] = &[
    ("copy", |on| {
        let x = on.tall(1);
        on.row(move || tensor!(y[r, c] = x[r, c] as f32))
    }),
    ("scale_gelu", |on| {
        let (x, a, b) = (on.tall(1), on.vector(1024, 2), on.vector(1024, 3));
        on.row(move || tensor!(y[r, c] = gelu_tanh(x[r, c] * a[c] + b[c])))
    }),
    ("softmax", |on| {
        let x = on.tall(1);
        on.row(move || tensor!(y[r, c] = softmax[c](x[r, c])))
    }),
    ("layer_norm", |on| {
        let (x, gain, bias) = (on.tall(1), on.vector(1024, 2), on.vector(1024, 3));
        on.row(move || tensor! {
            mu[r] = mean[c](x[r, c]);
            var[r] = mean[c](square(x[r, c] - mu[r]));
            y[r, c] = (x[r, c] - mu[r]) * rsqrt(var[r] + 1e-5) * gain[c] + bias[c]
        })
    }),
    ("adam", |on| {
        let (g, mut w, mut m, mut v) = (on.tall(1), on.tall(2), on.tall(3), on.tall(4).square());
        on.row(move || {
            tensor! {
                mut m[..] = 0.9 * m[..] + 0.1 * g[..];
                mut v[..] = 0.999 * v[..] + 0.001 * square(g[..]);
                mut w[..] -= 1e-3 * m[..] / (sqrt(v[..]) + 1e-8);
            };
            w.clone()
        })
    }),
    ("sum_axis0", |on| {
        let x = on.square::<f32>(16384, 1);
        on.row(move || tensor!(y[c] = sum[r](x[r, c])))
    }),
    ("sum_axis1", |on| {
        let x = on.square::<f32>(16384, 1);
        on.row(move || tensor!(y[r] = sum[c](x[r, c])))
    }),
    ("transpose", |on| {
        let x = on.square::<f32>(16384, 1);
        on.row(move || tensor!(y[c, r] = x[r, c]).contiguous())
    }),
    ("pairwise_l1", |on| {
        let [a, b] = [1, 2].map(|seed| on.matrix::<f32>(on.large(4096), 128, seed));
        on.row(move || tensor!(d[i, j] = sum[k](abs(a[i, k] - b[j, k]))))
    }),
    ("min_plus", |on| {
        let d = on.square::<f32>(2048, 1);
        on.row(move || tensor!(p[i, j] = min[k](d[i, k] + d[k, j])))
    }),
    ("nearest_centres", |on| {
        let (x, c) = (on.matrix::<f32>(on.large(1 << 20), 32, 1), on.matrix(256, 32, 2));
        on.row(move || tensor! {
            d[n, k] = sum[f](square(x[n, f] - c[k, f]));
            nearest[n] = argmin[k](d[n, k]);
            least[n] = min[k](d[n, k]);
            (nearest, least)
        }.1)
    }),
    ("matmul_f32", |on| matmul::<f32>(on, 5000)),
    ("matmul_bf16", |on| matmul::<bf16>(on, 8192)),
    ("linear_gelu", |on| {
        let (x, w, b) = (on.matrix::<bf16>(on.large(16384), 768, 1), on.matrix(768, 3072, 2), on.vector(3072, 3));
        on.row(move || tensor!(y[n, o] = gelu_tanh(x[n, i] * w[i, o] + b[o])))
    }),
    ("swiglu", |on| {
        let (x, [gate, up]) = (on.matrix::<bf16>(on.large(8192), 1024, 1), [2, 3].map(|seed| on.matrix(2816, 1024, seed)));
        on.row(move || tensor!(y[n, o] = swish(x[n, i] * gate[o, i]) * sum[j](x[n, j] * up[o, j])))
    }),
    ("attention", |on| attention(on, [8, 12, 2048, 64], false)),
    ("attention_gradient", |on| attention(on, [8, 12, 2048, 64], true)),
    ("attention_128", |on| attention(on, [2, 32, 4096, 128], false)),
    ("attention_128_gradient", |on| attention(on, [2, 32, 4096, 128], true)),
    ("attention_window", |on| {
        let [q, k, v]: [Volume; 3] = [1, 2, 3].map(|seed| on.input([8, 12, on.large(2048), 64], seed));
        on.row(move || tensor! {
            s[b, h, t, u] = if u <= t && t - u < 256 { 30.0 * tanh(q[b, h, t, d] * k[b, h, u, d] * 0.004) } else { f32::NEG_INFINITY };
            y[b, h, t, d] = softmax[u](s[b, h, t, u]) * v[b, h, u, d]
        })
    }),
    ("attention_one_token", |on| {
        let (q, [k, v]): (Volume, [Volume; 2]) = (on.input([8, 8, 4, 128], 1), [2, 3].map(|seed| on.input([8, 8, on.large(8192), 128], seed)));
        on.row(move || tensor!(y[b, g, r, e] = softmax[u](q[b, g, r, d] * k[b, g, u, d] * 0.25) * v[b, g, u, e]))
    }),
    ("convolution", |on| {
        let (x, w): (Volume, Volume) = (on.input([on.large(256), 64, 58, 58], 1), on.input([64, 64, 3, 3], 2));
        on.row(move || tensor!(y[n, o, i < { 56usize }, j < { 56usize }] = x[n, c, i + p, j + q] * w[o, c, p, q]))
    }),
    ("residual_step", residual_step),
    ("cross_entropy", |on| {
        let logits = on.matrix::<bf16>(on.large(8192), 50304, 1).requires_grad();
        let labels = tensor!(labels[n < { logits.shape().0 }] = index(n) * 5).to(&on.device);
        gradient(on, logits.clone(), move || nn::cross_entropy(&logits, &labels).backward())
    }),
    ("layer_norm_gradient", |on| {
        let ([x, dy], mut norm) = ([1, 2].map(|seed| on.matrix::<bf16>(on.large(32768), 768, seed)), nn::LayerNorm::<Any, bf16>::new(Dyn(768)));
        nn::to(&mut norm, &on.device);
        let x = x.requires_grad();
        gradient(on, x.clone(), move || norm.forward(&x).backward_with(&dy))
    }),
    ("dropout", |on| {
        let (x, mut rng) = (on.matrix::<bf16>(on.large(8192), 768, 1), Rng::new(0));
        // PyTorch makes other draws.
        on.row(move || nn::Dropout::new(0.1).forward(&x, Some(&mut rng))).map(|row| Row { tolerance: f32::INFINITY, ..row })
    }),
    ("sort", |on| {
        let x = on.vector::<f32>(on.large(1 << 24), 1);
        on.row(move || x.sort::<0>())
    }),
    ("cumsum", |on| {
        let x = on.vector::<f32>(on.large(1 << 26), 1);
        on.row(move || x.cumsum::<0>())
    }),
    ("top_40", |on| {
        let x = on.matrix::<f32>(on.large(256), 50304, 1);
        on.row(move || x.topk::<1, 40>().0)
    }),
    ("gpt2_step", |on| gpt_step(on, Sizes { layers: on.large(12), context: on.large(1024), ..Sizes::SMALLEST_GPT2 }, on.large(8))),
    ("small_gpt_step", |on| gpt_step(on, Sizes { vocabulary: 512, context: 128, width: 128, heads: 4, layers: 4 }, on.large(8))),
    ("add_4x4", |on| {
        let [a, b] = [1, 2].map(|seed| on.matrix::<f32>(4, 4, seed));
        on.row(move || tensor!(c[i, j] = a[i, j] + b[i, j]))
    }),
    ("mlp_step", mlp_step),
    ("gpt2_decode", |on| {
        let (model, x) = (Decoder::new(on), on.vector(WIDTH, 9));
        on.row(move || model.step(&x))
    }),
    ("gpt2_decode_graph", |on| {
        let (model, x) = (Decoder::new(on), on.vector(WIDTH, 9));
        let mut step = on.device.capture(&(), &x, |(), x| model.step(x))?;
        on.row(move || step.replay(&x).expect("the shape is the recorded one"))
    }),
];

fn matmul<E: Float>(on: &Setting, side: usize) -> Result<Row> {
    let [a, b] = [1, 2].map(|seed| on.square::<E>(side, seed));
    on.row(move || tensor!(c[i, j] = a[i, k] * b[k, j]))
}

/// Causal attention, or its gradients.
fn attention(
    on: &Setting,
    [batch, heads, len, width]: [usize; 4],
    has_gradients: bool,
) -> Result<Row> {
    let [q, k, v, dy]: [Volume; 4] =
        [1, 2, 3, 4].map(|seed| on.input([batch, heads, on.large(len), width], seed));
    let scale = (width as f64).sqrt().recip();
    let attend = move |q: &Volume, k: &Volume, v: &Volume| {
        tensor! {
            s[b, h, t, u] = if u <= t { q[b, h, t, d] * k[b, h, u, d] * scale } else { f32::NEG_INFINITY };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            y[b, h, t, d] = p[b, h, t, u] * v[b, h, u, d]
        }
    };
    if !has_gradients {
        return on.row(move || attend(&q, &k, &v));
    }
    let [q, k, v] = [q, k, v].map(Tensor::requires_grad);
    gradient(on, k.clone(), move || attend(&q, &k, &v).backward_with(&dy))
}

/// A row whose result is the gradient of one leaf, as it is kept.
fn gradient<S: Shape>(
    on: &Setting,
    leaf: Tensor<S, bf16>,
    all: impl Fn() -> Gradients + 'static,
) -> Result<Row> {
    let row = on.row(move || all().get_as::<f32, _>(&leaf).expect("the leaf is used"));
    row.map(|row| Row {
        tolerance: 5e-2,
        ..row
    })
}
