//! Our side of each row, written as a user would write it.

use crate::{Result, Work, peer::Peer};
use indicial::prelude::*;
use indicial_models::gpt2::{Config, Gpt2};
use std::hint::black_box;

/// On both sides, inputs lie in memory that the library allocated.
fn random<S: ConstShape>() -> Tensor<S> {
    let len = S::default().sizes().as_ref().iter().product();
    let unit =
        Tensor::from_vec((0..len).map(|_| fastrand::f32()).collect(), S::default()).expect("the length fits");
    tensor!(x[..] = 2.0 * unit[..] - 1.0)
}

fn exported<S: Shape>(tensor: &Tensor<S>) -> (Vec<usize>, Vec<f32>) {
    (tensor.sizes().as_ref().to_vec(), tensor.to_vec())
}

/// A row on random inputs. The result is allocated inside the timed call.
macro_rules! row {
    ($($input:ident: $Shape:ty),* => $work:expr) => {
        |_| {
            $(let $input = random::<$Shape>();)*
            let inputs = vec![$(exported(&$input)),*];
            let work = move || {
                $(let $input = black_box(&$input);)*
                $work
            };
            Ok(Work { inputs, result: work().to_vec(), run: Box::new(move || drop(black_box(work()))) })
        }
    };
}

type Prepare = fn(&mut Peer) -> Result<Work>;

#[rustfmt::skip]
pub const ROWS: &[(&str, Prepare)] = &[
    ("add_4x4", row!(a: R2<4, 4>, b: R2<4, 4> => tensor!(c[i, j] = a[i, j] + b[i, j]))),
    ("matmul_10", matmul::<10, 10, 10>),
    ("matmul_5x784x10", matmul::<5, 784, 10>),
    ("matmul_100", matmul::<100, 100, 100>),
    ("matmul_1000", matmul::<1000, 1000, 1000>),
    ("matvec", row!(x: R2<1, 768>, w: R2<50257, 768> => tensor!(y[b, o] = x[b, i] * w[o, i]))),
    ("linear_gelu", row!(x: R2<128, 768>, w: R2<768, 3072>, bias: R1<3072> =>
        tensor!(y[b, o] = gelu_tanh(x[b, i] * w[i, o] + bias[o])))),
    ("scale_gelu", row!(x: R2<4096, 1024>, a: R1<1024>, b: R1<1024> => tensor!(y[r, c] = gelu_tanh(x[r, c] * a[c] + b[c])))),
    ("softmax", row!(x: R2<4096, 1024> => tensor! {
        top[r] = max[c](x[r, c]);
        e[r, c] = exp(x[r, c] - top[r]);
        total[r] = sum[c](e[r, c]);
        y[r, c] = e[r, c] / total[r]
    })),
    ("layer_norm", row!(x: R2<4096, 1024>, gain: R1<1024>, bias: R1<1024> => tensor! {
        mu[r] = mean[c](x[r, c]);
        var[r] = mean[c](square(x[r, c] - mu[r]));
        y[r, c] = (x[r, c] - mu[r]) * rsqrt(var[r] + 1e-5) * gain[c] + bias[c]
    })),
    ("sum_axis0", row!(x: R2<4096, 4096> => tensor!(y[c] = sum[r](x[r, c])))),
    ("sum_axis1", row!(x: R2<4096, 4096> => tensor!(y[r] = sum[c](x[r, c])))),
    ("transpose", row!(x: R2<4096, 4096> => tensor!(y[c, r] = x[r, c]).contiguous())),
    ("pairwise_l1", row!(a: R2<1024, 128>, b: R2<1024, 128> => tensor!(d[i, j] = sum[k](abs(a[i, k] - b[j, k]))))),
    ("min_plus", row!(d: R2<512, 512> => tensor!(p[i, j] = min[k](d[i, k] + d[k, j])))),
    ("chain3", row!(a: R2<1024, 1024>, b: R2<1024, 1024>, v: R1<1024> => tensor!(y[i] = a[i, j] * b[j, k] * v[k]))),
    ("attention", row!(q: R4<1, 12, 1024, 64>, k: R4<1, 12, 1024, 64>, v: R4<1, 12, 1024, 64> => tensor! {
        s[b, h, t, u] = if u <= t { q[b, h, t, d] * k[b, h, u, d] * 0.125 } else { f32::NEG_INFINITY };
        p[b, h, t, u] = softmax[u](s[b, h, t, u]);
        y[b, h, t, d] = p[b, h, t, u] * v[b, h, u, d]
    })),
    ("conv3x3", row!(x: R4<8, 64, 58, 58>, w: R4<64, 64, 3, 3> => tensor!(y[b, o, i, j] = x[b, c, i + p, j + q] * w[o, c, p, q]))),
    ("adam", adam),
    ("mlp_step", mlp_step),
    ("gpt2_decode", gpt2_decode),
    ("gpt2_prefill", gpt2_prefill),
];

fn matmul<const M: usize, const K: usize, const N: usize>(peer: &mut Peer) -> Result<Work> {
    let prepare: Prepare = row!(a: R2<M, K>, b: R2<K, N> => tensor!(c[i, j] = a[i, k] * b[k, j]));
    prepare(peer)
}

fn adam(_: &mut Peer) -> Result<Work> {
    let [g, mut w, mut m] = [(); 3].map(|()| random::<R2<4096, 1024>>());
    let mut v = tensor!(v[..] = square(m[..]));
    let inputs = [&g, &w, &m, &v].map(exported).into();
    let mut step = move |w: &mut Tensor<_>| {
        tensor! {
            mut m[..] = 0.9 * m[..] + 0.1 * g[..];
            mut v[..] = 0.999 * v[..] + 0.001 * square(g[..]);
            mut w[..] -= 1e-3 * m[..] / (sqrt(v[..]) + 1e-8);
        }
    };
    step(&mut w);
    Ok(Work { inputs, result: w.to_vec(), run: Box::new(move || step(&mut w)) })
}

/// Forward, backward and AdamW. The result is the loss at the third step.
fn mlp_step(_: &mut Peer) -> Result<Work> {
    #[derive(Module)]
    struct Mlp(Tensor<R2<512, 784>>, Tensor<R1<512>>, Tensor<R2<10, 512>>, Tensor<R1<10>>);

    let (x, labels) = (random::<R2<128, 784>>(), tensor!(labels[b < 128] = index(b) % 10));
    let mut mlp = Mlp(random() * 0.04, random() * 0.04, random() * 0.04, random() * 0.04);
    let inputs = vec![exported(&x), exported(&mlp.0), exported(&mlp.1), exported(&mlp.2), exported(&mlp.3)];
    nn::unfreeze(&mut mlp);
    let mut optimizer = nn::AdamW::new(1e-5);
    let mut step = move || {
        let logits = tensor! {
            h[b, o] = relu(x[b, i] * mlp.0[o, i] + mlp.1[o]);
            logits[b, c] = h[b, o] * mlp.2[c, o] + mlp.3[c]
        };
        let loss = nn::cross_entropy(&logits, &labels);
        optimizer.step(&mut mlp, &loss.backward());
        loss.item()
    };
    let [.., third] = [(); 3].map(|()| step());
    Ok(Work { inputs, result: vec![third], run: Box::new(move || _ = step()) })
}

/// The model, some random tokens, and those as the peer's input.
fn gpt2(peer: &mut Peer, tokens: usize) -> Result<(Gpt2, Vec<u32>, Vec<f32>)> {
    let folder = peer.model_folder()?;
    let model = Gpt2::load(Config::load(&folder.join("config.json"))?, &folder.join("model.safetensors"))?;
    let ids: Vec<_> = (0..tokens).map(|_| fastrand::u32(..model.config.vocab_size as u32)).collect();
    let floats = ids.iter().map(|&id| id as f32).collect();
    Ok((model, ids, floats))
}

fn gpt2_decode(peer: &mut Peer) -> Result<Work> {
    const PAST: usize = 32;
    let (model, ids, floats) = gpt2(peer, PAST + 1)?;
    let mut cache = model.cache(PAST + 1);
    model.forward(&ids[..PAST], &mut cache)?;
    let mut step = move || {
        cache.truncate(PAST);
        model.forward(&ids[PAST..], &mut cache).expect("the token fits")
    };
    Ok(Work {
        inputs: vec![(vec![PAST + 1], floats)],
        result: step().to_vec(),
        run: Box::new(move || drop(step())),
    })
}

fn gpt2_prefill(peer: &mut Peer) -> Result<Work> {
    const TOKENS: usize = 256;
    let (model, ids, floats) = gpt2(peer, TOKENS)?;
    let run = move || model.forward(&ids, &mut model.cache(TOKENS)).expect("the tokens fit");
    Ok(Work {
        inputs: vec![(vec![TOKENS], floats)],
        result: run().to_vec(),
        run: Box::new(move || drop(run())),
    })
}
