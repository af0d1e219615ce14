//! Our side of each row. `peer.py` makes the same inputs by the same formula.

use indicial::{Result, prelude::*};
use std::time::Instant;

type Any = Dyn<'_'>;
type Vector<E = f32> = Tensor<(Any,), E>;
type Matrix<E = f32> = Tensor<(Any, Any), E>;

pub struct Setting {
    pub device: Device,
    pub shrink: usize,
}

pub struct Row {
    pub work: Box<dyn FnMut()>,
    /// What the first call took, with its kernels compiled or read from the disk.
    pub first_seconds: f64,
    /// Evenly spaced elements of the first call's result.
    pub sample: Vec<f32>,
    pub tolerance: f32,
}

impl Setting {
    fn large(&self, size: usize) -> usize {
        size.div_ceil(self.shrink)
    }

    /// Scattered values in `-1..1`.
    fn input<S: Shape, E: Float>(&self, sizes: S::Sizes, seed: i64) -> Tensor<S, E> {
        let (len, seed) = (
            sizes.as_ref().iter().product::<usize>(),
            Tensor::from(seed).to(&self.device),
        );
        let flat = tensor!(x[n < len] = (square((index(n) * 40503 + seed[] * 7919) % 1000003) % 65521) as f32 / 32760.0 - 1.0);
        flat.cast()
            .reshape_to(S::from_sizes(sizes.as_ref()).expect("the dims are `Dyn`"))
    }

    fn vector<E: Float>(&self, len: usize, seed: i64) -> Vector<E> {
        self.input([len], seed)
    }

    fn matrix<E: Float>(&self, rows: usize, columns: usize, seed: i64) -> Matrix<E> {
        self.input([rows, columns], seed)
    }

    /// The operand of the rows that are bound by bandwidth.
    fn tall(&self, seed: i64) -> Matrix {
        self.matrix(self.large(65536), 1024, seed)
    }

    fn square<E: Float>(&self, side: usize, seed: i64) -> Matrix<E> {
        self.matrix(self.large(side), self.large(side), seed)
    }

    fn row<S: Shape, E: Float>(
        &self,
        mut work: impl FnMut() -> Tensor<S, E> + 'static,
    ) -> Result<Row> {
        self.device.synchronize()?;
        let (start, result) = (Instant::now(), work());
        self.device.synchronize()?;
        let (first_seconds, len) = (start.elapsed().as_secs_f64(), result.len());
        let (flat, count) = (
            result.detach().reshape_to((Dyn::<'_'>(len),)),
            len.min(1000),
        );
        let sample = tensor!(sample[n < count] = flat[{ len / count } * n] as f32).to_vec();
        let tolerance = if E::DTYPE == DType::F32 { 1e-3 } else { 5e-2 };
        Ok(Row {
            work: Box::new(move || drop(work())),
            first_seconds,
            sample,
            tolerance,
        })
    }
}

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
    ("matmul_f32", |on| matmul::<f32>(on, 5000)),
    ("matmul_bf16", |on| matmul::<bf16>(on, 8192)),
    ("linear_gelu", |on| {
        let (x, w, b) = (on.matrix::<bf16>(on.large(16384), 768, 1), on.matrix(768, 3072, 2), on.vector(3072, 3));
        on.row(move || tensor!(y[n, o] = gelu_tanh(x[n, i] * w[i, o] + b[o])))
    }),
    ("attention", |on| {
        let [q, k, v] = [1, 2, 3].map(|seed| on.input::<(Any, Any, Any, Any), bf16>([8, 12, on.large(2048), 64], seed));
        on.row(move || tensor! {
            s[b, h, t, u] = if u <= t { q[b, h, t, d] * k[b, h, u, d] * 0.125 } else { f32::NEG_INFINITY };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            y[b, h, t, d] = p[b, h, t, u] * v[b, h, u, d]
        })
    }),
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

/// Forward, backward and AdamW.
fn mlp_step(on: &Setting) -> Result<Row> {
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

const WIDTH: usize = 768;
const HEADS: usize = 12;
const PAST: usize = 32;

/// The work of one token of a six-layer GPT-2, on made-up weights and a fixed cache of keys and values.
struct Decoder {
    layers: Vec<[Matrix; 6]>,
    vocabulary: Matrix,
}

impl Decoder {
    fn new(on: &Setting) -> Self {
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

    fn step(&self, x: &Vector) -> Vector {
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
