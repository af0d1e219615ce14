//! Our side of each row, written as a user would write it. All sizes are `Dyn`.

use crate::{
    Array, Result, Work,
    machine::Limit::{self, *},
    peer::model_folder,
};
use indicial::prelude::*;
use indicial_models::{bert::Bert, decoder::Decoder, gpt2::Gpt2, llama::Llama, resnet::ResNet};
use std::hint::black_box;

pub type Any = Dyn<'_'>;

pub struct Row {
    pub name: &'static str,
    /// The ratio to reach.
    pub target: Option<f64>,
    /// Whether it counts in the mean. The others show that the gains are general.
    pub is_core: bool,
    pub limit: Limit,
    /// Takes a multiple of the work.
    pub prepare: fn(usize) -> Result<Work>,
}

/// On all sides, inputs lie in memory that the library allocated.
pub fn random<S: Shape>(shape: S) -> Tensor<S> {
    Tensor::uniform_of(shape, -1.0, 1.0, &mut Rng::new(fastrand::u64(..)))
}

pub fn exported<S: Shape>(tensor: &Tensor<S>) -> Array {
    (tensor.sizes().as_ref().to_vec(), tensor.to_vec())
}

/// A module's parameters as a peer's inputs.
pub fn parameters(module: &impl nn::Module) -> Vec<Array> {
    struct Export(Vec<Array>);

    impl nn::Visitor for Export {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &Tensor<S, E>) {
            self.0.push(exported(&tensor.detach().cast()));
        }
    }

    let mut all = Export(vec![]);
    module.visit("", &mut all);
    all.0
}

/// The result is allocated inside the timed call.
pub fn work<S: Shape>(
    inputs: Vec<Array>,
    mut run: impl FnMut() -> Tensor<S> + 'static,
) -> Result<Work> {
    Ok(Work {
        inputs,
        result: run().to_vec(),
        run: Box::new(move || drop(black_box(run()))),
    })
}

/// A row on random inputs, whose sizes may use the multiple `$n`.
macro_rules! on {
    (|$n:ident| $($input:ident[$($size:expr),*]),* => $work:expr) => {
        |$n| {
            $(let $input = random(($(Dyn::<'_'>($size),)*));)*
            work(vec![$(exported(&$input)),*], move || {
                $(let $input = black_box(&$input);)*
                $work
            })
        }
    };
}

pub(crate) use on;

type Heads = Tensor<(Any, Any, Any, Any)>;

pub fn attention(q: &Heads, k: &Heads, v: &Heads) -> Heads {
    tensor! {
        s[b, h, t, u] = if u <= t { q[b, h, t, d] * k[b, h, u, d] * 0.125 } else { f32::NEG_INFINITY };
        p[b, h, t, u] = softmax[u](s[b, h, t, u]);
        y[b, h, t, d] = p[b, h, t, u] * v[b, h, u, d]
    }
}

/// The sum of the gradients by all three.
pub fn attention_gradient(q: &Heads, k: &Heads, v: &Heads) -> Heads {
    let [q, k, v] = [q, k, v].map(|x| x.detach().requires_grad());
    let gradients = attention(&q, &k, &v).backward_with(&v);
    gradients.of(&q) + gradients.of(&k) + gradients.of(&v)
}

pub fn softmax(x: &Tensor<(Any, Any)>) -> Tensor<(Any, Any)> {
    tensor! {
        top[r] = max[c](x[r, c]);
        e[r, c] = exp(x[r, c] - top[r]);
        total[r] = sum[c](e[r, c]);
        y[r, c] = e[r, c] / total[r]
    }
}

pub fn layer_norm(
    x: &Tensor<(Any, Any)>,
    gain: &Tensor<(Any,)>,
    bias: &Tensor<(Any,)>,
) -> Tensor<(Any, Any)> {
    tensor! {
        mu[r] = mean[c](x[r, c]);
        var[r] = mean[c](square(x[r, c] - mu[r]));
        y[r, c] = (x[r, c] - mu[r]) * rsqrt(var[r] + 1e-5) * gain[c] + bias[c]
    }
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    const M: usize = 1 << 20;
    let core = |name, target, limit, prepare| Row { name, target: Some(target), is_core: true, limit, prepare };
    let more = |name, target, limit, prepare| Row { name, target, is_core: false, limit, prepare };
    vec![
        core("add_4x4", 0.8, Overhead, on!(|n| a[4 * n, 4], b[4 * n, 4] => tensor!(c[i, j] = a[i, j] + b[i, j]))),
        core("matmul_10", 1.0, Overhead, matmul::<10, 10, 10>),
        core("matmul_5x784x10", 1.0, Overhead, matmul::<5, 784, 10>),
        core("matmul_100", 1.0, Steps(1_000_000), matmul::<100, 100, 100>),
        core("matmul_1000", 1.0, Steps(1_000_000_000), matmul::<1000, 1000, 1000>),
        core("matvec", 1.0, Read(50257 * 768), on!(|n| x[1, 768], w[50257 * n, 768] => tensor!(y[b, o] = x[b, i] * w[o, i]))),
        core("linear_gelu", 1.2, Steps(128 * 768 * 3072), on!(|n| x[128 * n, 768], w[768, 3072], bias[3072] =>
            tensor!(y[b, o] = gelu_tanh(x[b, i] * w[i, o] + bias[o])))),
        core("scale_gelu", 3.5, Copy(4 * M), on!(|n| x[4096 * n, 1024], a[1024], b[1024] =>
            tensor!(y[r, c] = gelu_tanh(x[r, c] * a[c] + b[c])))),
        core("softmax", 1.5, Copy(4 * M), on!(|n| x[4096 * n, 1024] => softmax(x))),
        core("layer_norm", 1.2, Copy(4 * M), on!(|n| x[4096 * n, 1024], gain[1024], bias[1024] => layer_norm(x, gain, bias))),
        core("sum_axis0", 1.4, Read(16 * M), on!(|n| x[4096 * n, 4096] => tensor!(y[c] = sum[r](x[r, c])))),
        core("sum_axis1", 1.0, Read(16 * M), on!(|n| x[4096 * n, 4096] => tensor!(y[r] = sum[c](x[r, c])))),
        core("transpose", 3.0, Copy(16 * M), on!(|n| x[4096 * n, 4096] => tensor!(y[c, r] = x[r, c]).contiguous())),
        core("pairwise_l1", 2.0, Steps(128 * M), on!(|n| a[1024 * n, 128], b[1024, 128] =>
            tensor!(d[i, j] = sum[k](abs(a[i, k] - b[j, k]))))),
        core("min_plus", 4.0, Steps(128 * M), on!(|n| a[512 * n, 512], b[512, 512] => tensor!(p[i, j] = min[k](a[i, k] + b[k, j])))),
        core("chain3", 1.0, Read(2 * M), on!(|n| a[1024, 1024 * n], b[1024 * n, 1024], v[1024] => tensor!(y[i] = a[i, j] * b[j, k] * v[k]))),
        core("attention", 1.4, Steps(12 * 64 * M), on!(|n| q[n, 12, 1024, 64], k[n, 12, 1024, 64], v[n, 12, 1024, 64] => attention(q, k, v))),
        core("conv3x3", 0.9, Steps(8 * 64 * 56 * 56 * 576), on!(|n| x[8 * n, 64, 58, 58], w[64, 64, 3, 3] =>
            tensor!(y[b, o, i < 56, j < 56] = x[b, c, i + p, j + q] * w[o, c, p, q]))),
        core("adam", 1.1, Copy(14 * M), adam),
        core("mlp_step", 1.4, Steps(2 * 128 * 784 * 512), mlp_step),
        core("gpt2_decode", 1.5, Read(81_100_000), |n| decode::<Gpt2>("distilbert/distilgpt2", n)),
        core("gpt2_prefill", 1.2, Steps(256 * 42_500_000), prefill),
        more("matmul_transposed", None, Steps(997 * 1013 * 1009), on!(|n| a[1013, 997 * n], b[1009, 1013] => tensor!(c[i, j] = a[k, i] * b[j, k]))),
        more("matmul_skinny", None, Read(768 * 3072), matmul::<9, 768, 3072>),
        more("softmax_odd", None, Copy(3001 * 1237), on!(|n| x[3001 * n, 1237] => softmax(x))),
        more("swiglu_gradient", None, Copy(8 * M), on!(|n| a[4096 * n, 1024], b[4096 * n, 1024] => {
            let leaves @ [a, b] = &[a, b].map(|x| x.detach().requires_grad());
            let gradients = tensor!(y[..] = swish(a[..]) * b[..]).backward_with(&leaves[1]);
            gradients.of(a) + gradients.of(b)
        })),
        more("attention_gradient", None, Steps(3 * 12 * 64 * M), on!(|n| q[n, 12, 1024, 64], k[n, 12, 1024, 64], v[n, 12, 1024, 64] =>
            attention_gradient(q, k, v))),
        more("llama_decode", Some(2.0), Read(67_300_000), |n| decode::<Llama>("HuggingFaceTB/SmolLM2-135M-Instruct", n)),
        more("bert", None, Steps(8 * 64 * 10_900_000), bert),
        more("resnet18", Some(0.9), Steps(1_814_000_000), resnet),
        more("lstm_gradient", Some(1.0), Steps(3 * 800 * 32 * 4 * 128 * 256), lstm::<32, 128>),
        more("lstm_gradient_single", Some(1.0), Steps(3 * 800 * 4 * 64 * 128), lstm::<1, 64>),
        more("lstm_gradient_wide", Some(1.0), Steps(3 * 800 * 16 * 4 * 512 * 1024), lstm::<16, 512>),
    ]
}

fn matmul<const M: usize, const K: usize, const N: usize>(multiple: usize) -> Result<Work> {
    let prepare: fn(usize) -> _ =
        on!(|n| a[M * n, K], b[K, N] => tensor!(c[i, j] = a[i, k] * b[k, j]));
    prepare(multiple)
}

fn adam(multiple: usize) -> Result<Work> {
    let [g, mut w, mut m] =
        [(); 3].map(|()| random((Dyn::<'_'>(4096 * multiple), Dyn::<'_'>(1024))));
    let mut v = m.square();
    work([&g, &w, &m, &v].map(exported).into(), move || {
        tensor! {
            mut m[..] = 0.9 * m[..] + 0.1 * g[..];
            mut v[..] = 0.999 * v[..] + 0.001 * square(g[..]);
            mut w[..] -= 1e-3 * m[..] / (sqrt(v[..]) + 1e-8);
        }
        w.clone()
    })
}

/// 800 steps, forward and backward, for the input and all weights. The result is the gradient of the input.
fn lstm<const BATCH: usize, const WIDTH: usize>(multiple: usize) -> Result<Work> {
    let width: Any = Dyn(WIDTH);
    let layer = nn::Lstm::new(width, width, &mut Rng::new(0));
    let x = random((Dyn::<'t'>(800 * multiple), Dyn::<'b'>(BATCH), width));
    work(
        [vec![exported(&x)], parameters(&layer)].concat(),
        move || {
            let leaf = x.detach().requires_grad();
            layer.forward(&leaf, None).0.backward_with(&x).of(&leaf)
        },
    )
}

/// Forward, backward and AdamW. The result is the loss at the third step.
fn mlp_step(multiple: usize) -> Result<Work> {
    #[derive(Module)]
    struct Mlp(
        Tensor<R2<512, 784>>,
        Tensor<R1<512>>,
        Tensor<R2<10, 512>>,
        Tensor<R1<10>>,
    );
    fn small<S: ConstShape>() -> Tensor<S> {
        random(S::default()) * 0.04
    }

    let batch = Dyn::<'b'>(128 * multiple);
    let (x, labels) = (
        random((batch, Const::<784>)),
        tensor!(labels[b < batch] = index(b) % 10),
    );
    let mut mlp = Mlp(small(), small(), small(), small());
    let inputs = vec![
        exported(&x),
        exported(&mlp.0),
        exported(&mlp.1),
        exported(&mlp.2),
        exported(&mlp.3),
    ];
    nn::unfreeze(&mut mlp);
    let mut optimizer = nn::AdamW::new(1e-5);
    let mut step = move || {
        let logits = tensor! {
            h[b, o] = relu(x[b, i] * mlp.0[o, i] + mlp.1[o]);
            logits[b, c] = h[b, o] * mlp.2[c, o] + mlp.3[c]
        };
        let loss = nn::cross_entropy(&logits, &labels);
        optimizer.step(&mut mlp, &loss.backward());
        loss
    };
    (0..2).for_each(|_| drop(step()));
    work(inputs, step)
}

/// Random tokens, and those as a peer's input.
fn tokens(sizes: &[usize]) -> (Vec<u32>, Vec<Array>) {
    let ids: Vec<_> = (0..sizes.iter().product())
        .map(|_| fastrand::u32(..30_000))
        .collect();
    (
        ids.clone(),
        vec![(sizes.into(), ids.into_iter().map(|id| id as f32).collect())],
    )
}

/// One token after 32 others. More work is more tokens.
fn decode<M: Decoder + 'static>(name: &str, count: usize) -> Result<Work> {
    const PAST: usize = 32;
    let (model, (ids, inputs)) = (
        M::from_folder(&model_folder(name)?, &Device::cpu())?,
        tokens(&[PAST + count]),
    );
    let mut cache = model.cache(ids.len());
    model.forward(&ids[..PAST], &mut cache)?;
    work(inputs, move || {
        cache.truncate(PAST);
        ids[PAST..]
            .iter()
            .fold(None, |_, &id| model.forward(&[id], &mut cache).ok())
            .expect("the tokens fit")
    })
}

/// More work is more prompts, since the model's context is too short for one of ten times the length.
fn prefill(prompts: usize) -> Result<Work> {
    let (model, (ids, inputs)) = (
        Gpt2::from_folder(&model_folder("distilbert/distilgpt2")?, &Device::cpu())?,
        tokens(&[256 * prompts]),
    );
    work(inputs, move || {
        ids.chunks(256)
            .fold(None, |_, ids| {
                model.forward(ids, &mut model.cache(256)).ok()
            })
            .expect("the tokens fit")
    })
}

fn bert(multiple: usize) -> Result<Work> {
    let (folder, (ids, inputs)) = (
        model_folder("sentence-transformers/all-MiniLM-L6-v2")?,
        tokens(&[8 * multiple, 64]),
    );
    let (model, sentences) = (
        Bert::load(|name| Ok(folder.join(name)), &Device::cpu())?,
        ids.chunks(64).map(Vec::from).collect::<Vec<_>>(),
    );
    work(inputs, move || {
        model.embed(&sentences).expect("the sentences fit")
    })
}

fn resnet(batch: usize) -> Result<Work> {
    let (folder, images) = (
        model_folder("timm/resnet18.a1_in1k")?,
        random((Dyn::<'b'>(batch), Const::<3>, Const::<224>, Const::<224>)),
    );
    let (model, _) = ResNet::load(|name| Ok(folder.join(name)), &Device::cpu())?;
    work(vec![exported(&images)], move || model.forward(&images))
}
