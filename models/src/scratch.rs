//! GPT-2 as a module that is trained from scratch. Its tensors have the names and layouts of a published one.

use crate::{
    gpt2::{Head, Heads, Width},
    lora::Ids,
};
use indicial::prelude::*;

type Hidden<E> = Tensor<(Dyn<'b'>, Dyn<'t'>, Width), E>;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Sizes {
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    #[serde(rename = "n_positions")]
    pub context: usize,
    #[serde(rename = "n_embd")]
    pub width: usize,
    #[serde(rename = "n_head")]
    pub heads: usize,
    #[serde(rename = "n_layer")]
    pub layers: usize,
}

impl Sizes {
    /// GPT-2 124M. Its 50,257 tokens are rounded up to a multiple of 64, which suits tensor cores.
    pub const SMALLEST_GPT2: Self = Self {
        vocabulary: 50304,
        context: 1024,
        width: 768,
        heads: 12,
        layers: 12,
    };
}

#[derive(Module)]
pub struct Gpt<E: Float> {
    /// Also turns the last state into logits.
    #[module(rename = "wte.weight")]
    tokens: Tensor<(Dyn<'v'>, Width), E>,
    #[module(rename = "wpe.weight")]
    positions: Tensor<(Dyn<'p'>, Width), E>,
    #[module(rename = "h")]
    blocks: Vec<Block<E>>,
    #[module(rename = "ln_f")]
    norm: nn::LayerNorm<Width, E>,
    #[module(skip)]
    heads: (Heads, Head),
}

#[derive(Module)]
struct Block<E: Float> {
    #[module(rename = "ln_1")]
    attention_norm: nn::LayerNorm<Width, E>,
    #[module(rename = "attn.c_attn")]
    qkv: Linear<Width, Dyn<'j'>, E>,
    #[module(rename = "attn.c_proj")]
    merge: Linear<Width, Width, E>,
    #[module(rename = "ln_2")]
    mlp_norm: nn::LayerNorm<Width, E>,
    #[module(rename = "mlp.c_fc")]
    up: Linear<Width, Dyn<'i'>, E>,
    #[module(rename = "mlp.c_proj")]
    down: Linear<Dyn<'i'>, Width, E>,
}

#[derive(Module)]
struct Linear<I: Dim, O: Dim, E: Float> {
    weight: Tensor<(I, O), E>,
    bias: Tensor<(O,), E>,
}

const SPREAD: f64 = 0.02;

fn drawn<S: Shape, E: Float>(shape: S, spread: f64, rng: &mut Rng) -> Tensor<S, E> {
    Tensor::normal_of(shape, 0.0, spread, rng).requires_grad()
}

impl<I: Dim, O: Dim, E: Float> Linear<I, O, E> {
    fn new(inputs: I, outputs: O, spread: f64, rng: &mut Rng) -> Self {
        Self {
            weight: drawn((inputs, outputs), spread, rng),
            bias: Tensor::zeros_of((outputs,)).requires_grad(),
        }
    }
}

impl<E: Float> Gpt<E> {
    /// With GPT-2's initialisation. The heads must divide the width.
    pub fn new(sizes: Sizes, rng: &mut Rng) -> Self {
        let width = Dyn(sizes.width);
        let (joined, inner) = (Dyn(3 * sizes.width), Dyn(4 * sizes.width));
        // Each layer adds to the state twice.
        let added = SPREAD / (2.0 * sizes.layers as f64).sqrt();
        let block = |rng: &mut Rng| Block {
            attention_norm: nn::LayerNorm::new(width),
            qkv: Linear::new(width, joined, SPREAD, rng),
            merge: Linear::new(width, width, added, rng),
            mlp_norm: nn::LayerNorm::new(width),
            up: Linear::new(width, inner, SPREAD, rng),
            down: Linear::new(inner, width, added, rng),
        };
        Self {
            tokens: drawn((Dyn(sizes.vocabulary), width), SPREAD, rng),
            positions: drawn((Dyn(sizes.context), width), SPREAD, rng),
            blocks: (0..sizes.layers).map(|_| block(rng)).collect(),
            norm: nn::LayerNorm::new(width),
            heads: (Dyn(sizes.heads), Dyn(sizes.width / sizes.heads)),
        }
    }

    /// The mean cross-entropy of its predictions of `next`.
    pub fn loss(&self, ids: &Ids, next: &Ids) -> Tensor<R0> {
        let mut x = tensor!(x[b, t, c] = self.tokens[ids[b, t], c] + self.positions[0 + t, c]);
        for block in &self.blocks {
            x = block.forward(&x, self.heads);
        }
        let x = self.norm.forward(&x);
        let logits = tensor!(logits[b, t, v] = x[b, t, c] * self.tokens[v, c]);
        // `nn::cross_entropy` would round the loss to `E`.
        tensor! {
            top[b, t] = detach(max[v](logits[b, t, v]));
            each[b, t] = ln(sum[v](exp(logits[b, t, v] - top[b, t]))) - (logits[b, t, next[b, t]] - top[b, t]);
            loss[] = mean[b, t](each[b, t] as f32)
        }
    }
}

impl<E: Float> Block<E> {
    fn forward(&self, x: &Hidden<E>, (heads, head): (Heads, Head)) -> Hidden<E> {
        let (batch, tokens, width) = x.shape();
        let normed = self.attention_norm.forward(x);
        let qkv =
            tensor!(qkv[b, t, o] = normed[b, t, i] * self.qkv.weight[i, o] + self.qkv.bias[o]);
        let qkv = qkv.reshape_to((batch, tokens, Const::<3>, heads, head));
        let scale = (head.size() as f64).sqrt().recip();
        let mixed = tensor! {
            s[b, h, t, u] = if u <= t { qkv[b, t, 0, h, d] * qkv[b, u, 1, h, d] * scale } else { f32::NEG_INFINITY };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            mixed[b, t, (h, d) < width] = p[b, h, t, u] * qkv[b, u, 2, h, d]
        };
        let x = tensor!(y[b, t, o] = x[b, t, o] + mixed[b, t, i] * self.merge.weight[i, o] + self.merge.bias[o]);

        let normed = self.mlp_norm.forward(&x);
        let wide = tensor!(wide[b, t, o] = gelu_tanh(normed[b, t, i] * self.up.weight[i, o] + self.up.bias[o]));
        tensor!(y[b, t, o] = x[b, t, o] + wide[b, t, i] * self.down.weight[i, o] + self.down.bias[o])
    }
}

/// AdamW as GPT-3 was trained with: matrices decay, and biases and norms do not.
pub fn optimizer(rate: f64) -> nn::AdamW {
    let mut optimizer = nn::AdamW::new(rate);
    (optimizer.betas, optimizer.weight_decay) = ((0.9, 0.95), 0.1);
    optimizer.groups =
        vec![nn::ParameterGroup::matching(|_, sizes| sizes.len() < 2).weight_decay(0.0)];
    optimizer
}
