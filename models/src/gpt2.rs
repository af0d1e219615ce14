//! GPT-2 at its smallest width, which `openai-community/gpt2` and `distilbert/distilgpt2` share.

use crate::{
    decoder::{Decoder, Layer, Limits, Logits, Tokens},
    stored::{self, Weights},
};
use anyhow::Result;
use indicial::prelude::*;
use std::path::PathBuf;

pub(crate) const WIDTH: usize = 768;
pub(crate) const HEADS: usize = 12;
pub(crate) const HEAD: usize = WIDTH / HEADS;

type Hidden = Tensor<(Tokens, Const<WIDTH>)>;
type Norm<E> = nn::LayerNorm<Const<WIDTH>, E>;

pub struct Gpt2<E: Float = f32> {
    pub limits: Limits,
    pub(crate) tokens: Tensor<(Dyn<'v'>, Const<WIDTH>), E>,
    pub(crate) positions: Tensor<(Dyn<'p'>, Const<WIDTH>), E>,
    pub(crate) blocks: Vec<Block<E>>,
    pub(crate) norm: Norm<E>,
}

#[derive(Clone)]
pub(crate) struct Block<E: Float = f32> {
    pub attention_norm: Norm<E>,
    pub qkv: Linear<WIDTH, { 3 * WIDTH }, E>,
    pub merge: Linear<WIDTH, WIDTH, E>,
    pub mlp_norm: Norm<E>,
    pub up: Linear<WIDTH, { 4 * WIDTH }, E>,
    pub down: Linear<{ 4 * WIDTH }, WIDTH, E>,
}

/// GPT-2 stores its weights as inputs by outputs.
#[derive(Clone)]
pub(crate) struct Linear<const I: usize, const O: usize, E: Float> {
    pub w: Tensor<R2<I, O>, E>,
    pub b: Tensor<R1<O>, E>,
}

impl Block {
    fn forward(&self, x: &mut Hidden, cache: &mut Layer<Gpt2>, past: usize) {
        let (seen, scale) = (past + x.sizes()[0], (HEAD as f32).powf(-0.5));
        let normed = self.attention_norm.forward(x);
        let qkv = tensor! {
            all[t, o] = normed[t, i] * self.qkv.w[i, o] + self.qkv.b[o];
            qkv[part < 3, h < HEADS, t, d] = all[t, (part, h, d)]
        };
        tensor! {
            mut cache.k[h, {past} + t, d] = qkv[1, h, t, d];
            mut cache.v[h, {past} + t, d] = qkv[2, h, t, d];
        }
        let mixed: Hidden = tensor! {
            s[h, t, u < seen] = if u <= t + past { qkv[0, h, t, d] * cache.k[h, 0 + u, d] * scale } else { f32::NEG_INFINITY };
            p[h, t, u] = softmax[u](s[h, t, u]);
            mixed[t, (h, d)] = p[h, t, u] * cache.v[h, 0 + u, d]
        };
        tensor!(mut x[t, o] += mixed[t, i] * self.merge.w[i, o] + self.merge.b[o]);

        let normed = self.mlp_norm.forward(x);
        tensor! {
            wide[t, o] = gelu_tanh(normed[t, i] * self.up.w[i, o] + self.up.b[o]);
            mut x[t, o] += wide[t, i] * self.down.w[i, o] + self.down.b[o];
        }
    }
}

impl Decoder for Gpt2 {
    type Heads = Const<HEADS>;
    type Head = Const<HEAD>;
    type Width = Const<WIDTH>;

    fn hidden(
        &self,
        ids: &Tensor<(Tokens,), i64>,
        cache: &mut [Layer<Self>],
        past: usize,
    ) -> Hidden {
        let mut x = tensor!(x[t, c] = self.tokens[ids[t], c] + self.positions[{past} + t, c]);
        self.blocks
            .iter()
            .zip(cache)
            .for_each(|(block, layer)| block.forward(&mut x, layer, past));
        x
    }

    fn logits(&self, last: &Tensor<R1<WIDTH>>) -> Logits {
        self.tokens.matmul(&self.norm.forward(last))
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn layers(&self) -> (usize, Device) {
        (self.blocks.len(), self.tokens.device())
    }

    fn load(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Self> {
        Self::read(file, device)
    }
}

impl<E: Float> Gpt2<E> {
    /// [`Decoder::load`] with the weights rounded to any type.
    pub fn read(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Self> {
        let fixed = serde_json::json!({
            "model_type": "gpt2", "n_embd": WIDTH, "n_head": HEADS, "activation_function": "gelu_new",
            "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false, "tie_word_embeddings": true,
        });
        let config: Config = stored::config(&file("config.json")?, "models/src/gpt2.rs", &fixed)?;
        let (file, eps) = (
            stored::map(&file("model.safetensors")?)?,
            config.layer_norm_epsilon,
        );
        let weights = Weights::new(&file, "transformer.", device);
        let block = |own: Weights| {
            Ok(Block {
                attention_norm: own.layer_norm("ln_1", eps)?,
                qkv: Linear::load(&own.under("attn.c_attn"))?,
                merge: Linear::load(&own.under("attn.c_proj"))?,
                mlp_norm: own.layer_norm("ln_2", eps)?,
                up: Linear::load(&own.under("mlp.c_fc"))?,
                down: Linear::load(&own.under("mlp.c_proj"))?,
            })
        };
        Ok(Self {
            tokens: weights
                .table::<_, _, f32>("wte.weight", config.vocab_size)?
                .cast(),
            positions: weights
                .table::<_, _, f32>("wpe.weight", config.n_positions)?
                .cast(),
            blocks: (0..config.n_layer)
                .map(|n| block(weights.under(&format!("h.{n}"))))
                .collect::<Result<_>>()?,
            norm: weights.layer_norm("ln_f", eps)?,
            limits: Limits {
                vocabulary: config.vocab_size,
                context: config.n_positions,
                ends: Vec::from_iter(config.eos_token_id),
            },
        })
    }
}

/// The parts of `config.json` that may vary.
#[derive(serde::Deserialize)]
struct Config {
    vocab_size: usize,
    n_positions: usize,
    eos_token_id: Option<u32>,
    n_layer: usize,
    layer_norm_epsilon: f64,
}

impl<const I: usize, const O: usize, E: Float> Linear<I, O, E> {
    fn load(weights: &Weights) -> Result<Self> {
        Ok(Self {
            w: weights.get_as("weight")?,
            b: weights.get_as("bias")?,
        })
    }
}
