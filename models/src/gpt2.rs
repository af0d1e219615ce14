//! GPT-2, of any size.

use crate::{
    activation::Activation,
    decoder::{Decoder, Layer, Limits, Logits, Past, Tokens},
    stored::{self, Ends},
    weights::Weights,
};
use anyhow::{Context, Result};
use indicial::prelude::*;
use std::path::PathBuf;

pub type Width = Dyn<'w'>;
pub type Heads = Dyn<'h'>;
pub type Head = Dyn<'d'>;
pub(crate) type Inner = Dyn<'i'>;
/// A token's queries, keys and values, side by side.
pub(crate) type Joined = Dyn<'j'>;

type Hidden = Tensor<(Tokens, Width)>;
type Table<E> = Tensor<(Dyn<'v'>, Width), E>;

pub struct Gpt2<E: Float = f32> {
    pub limits: Limits,
    pub(crate) tokens: Table<E>,
    pub(crate) positions: Tensor<(Dyn<'p'>, Width), E>,
    pub(crate) blocks: Vec<Block<E>>,
    pub(crate) norm: nn::LayerNorm<Width, E>,
    pub(crate) head: Table<E>,
    heads: (Heads, Head),
}

#[derive(Clone)]
pub(crate) struct Block<E: Float = f32> {
    pub heads: (Heads, Head),
    /// What the scores are multiplied by.
    pub scale: f64,
    pub activation: Activation,
    pub attention_norm: nn::LayerNorm<Width, E>,
    pub qkv: Linear<Width, Joined, E>,
    pub merge: Linear<Width, Width, E>,
    pub mlp_norm: nn::LayerNorm<Width, E>,
    pub up: Linear<Width, Inner, E>,
    pub down: Linear<Inner, Width, E>,
}

/// GPT-2 stores its weights as inputs by outputs.
#[derive(Clone)]
pub(crate) struct Linear<I: Dim, O: Dim, E: Float> {
    pub w: Tensor<(I, O), E>,
    pub b: Tensor<(O,), E>,
}

impl Block {
    fn forward(&self, x: &mut Hidden, cache: &mut Layer<Gpt2>, past: Past) {
        let ((tokens, _), (heads, head)) = (x.shape(), self.heads);
        let normed = self.attention_norm.forward(x);
        let qkv = tensor!(all[t, o] = normed[t, i] * self.qkv.w[i, o] + self.qkv.b[o]);
        let qkv = qkv.reshape_to((tokens, Const::<3>, heads, head));
        let mixed = match past {
            Past::Stored(past) => {
                tensor! {
                    mut cache.k[h, past[], d] = qkv[0, 1, h, d];
                    mut cache.v[h, past[], d] = qkv[0, 2, h, d];
                }
                tensor! {
                    s[h, t, u] = if u <= past[] { qkv[t, 0, h, d] * cache.k[h, u, d] * self.scale } else { f32::NEG_INFINITY };
                    p[h, t, u] = softmax[u](s[h, t, u]);
                    mixed[t, h, d] = p[h, t, u] * cache.v[h, u, d]
                }
            }
            Past::Known(past) => {
                let seen = past + tokens.size();
                tensor! {
                    mut cache.k[h, {past} + t, d] = qkv[t, 1, h, d];
                    mut cache.v[h, {past} + t, d] = qkv[t, 2, h, d];
                }
                tensor! {
                    s[h, t, u < seen] = if u <= t + past { qkv[t, 0, h, d] * cache.k[h, 0 + u, d] * self.scale } else { f32::NEG_INFINITY };
                    p[h, t, u] = softmax[u](s[h, t, u]);
                    mixed[t, h, d] = p[h, t, u] * cache.v[h, 0 + u, d]
                }
            }
        };
        let mixed = mixed.reshape_to(x.shape());
        tensor!(mut x[t, o] += mixed[t, i] * self.merge.w[i, o] + self.merge.b[o]);

        let normed = self.mlp_norm.forward(x);
        let wide = match self.activation {
            Activation::GeluTanh => {
                tensor!(wide[t, o] = gelu_tanh(normed[t, i] * self.up.w[i, o] + self.up.b[o]))
            }
            other => {
                other.apply(tensor!(wide[t, o] = normed[t, i] * self.up.w[i, o] + self.up.b[o]))
            }
        };
        tensor!(mut x[t, o] += wide[t, i] * self.down.w[i, o] + self.down.b[o]);
    }
}

impl Decoder for Gpt2 {
    type Heads = Heads;
    type Head = Head;
    type Width = Width;

    fn hidden(
        &self,
        ids: &Tensor<(Tokens,), i64>,
        cache: &mut [Layer<Self>],
        past: Past,
    ) -> Hidden {
        let mut x = match past {
            Past::Known(past) => {
                tensor!(x[t, c] = self.tokens[ids[t], c] + self.positions[{past} + t, c])
            }
            Past::Stored(past) => {
                tensor!(x[t, c] = self.tokens[ids[t], c] + self.positions[past[], c])
            }
        };
        self.blocks
            .iter()
            .zip(cache)
            .for_each(|(block, layer)| block.forward(&mut x, layer, past));
        x
    }

    fn logits(&self, last: &Tensor<(Width,)>) -> Logits {
        self.head.matmul(&self.norm.forward(last))
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn layers(&self) -> (usize, Device) {
        (self.blocks.len(), self.tokens.device())
    }

    fn heads(&self) -> (Heads, Head) {
        self.heads
    }

    fn load(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Self> {
        Self::read(file, device)
    }
}

impl<E: Float> Gpt2<E> {
    /// [`Decoder::load`] with the weights rounded to any type.
    pub fn read(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Self> {
        let fixed = serde_json::json!({ "model_type": "gpt2", "is_causal": true, "quantization_config": null });
        let path = file("config.json")?;
        let config: Config = stored::config(&path, "models/src/gpt2.rs", &fixed)?;
        let head = stored::share(("n_embd", config.n_embd), ("n_head", config.n_head));
        let heads = (
            Dyn(config.n_head),
            Dyn(head.with_context(|| format!("cannot use {}", path.display()))?),
        );
        let (width, eps) = (Dyn(config.n_embd), config.layer_norm_epsilon);
        let [joined, inner] = [3, 4].map(|times| config.n_embd.saturating_mul(times));
        let (joined, inner) = (Dyn(joined), Dyn(config.n_inner.unwrap_or(inner)));
        let ends = config.eos_token_id.unless_overridden(&file)?;

        let file = stored::map(&stored::weights_path(file)?)?;
        let [weights, top] = ["transformer.", ""].map(|root| Weights::new(&file, root, device));
        let block = |number: usize| {
            let own = weights.under(&format!("h.{number}"));
            let by_size = if config.scale_attn_weights {
                (heads.1.size() as f64).sqrt()
            } else {
                1.0
            };
            let by_depth = if config.scale_attn_by_inverse_layer_idx {
                number + 1
            } else {
                1
            };
            Ok(Block {
                heads,
                scale: (by_size * by_depth as f64).recip(),
                activation: config.activation_function,
                attention_norm: own.layer_norm("ln_1", width, eps)?,
                qkv: Linear::load(&own.under("attn.c_attn"), width, joined)?,
                merge: Linear::load(&own.under("attn.c_proj"), width, width)?,
                mlp_norm: own.layer_norm("ln_2", width, eps)?,
                up: Linear::load(&own.under("mlp.c_fc"), width, inner)?,
                down: Linear::load(&own.under("mlp.c_proj"), inner, width)?,
            })
        };
        let tokens = weights.tensor("wte.weight", (Dyn(config.vocab_size), width))?;
        Ok(Self {
            head: match config.tie_word_embeddings && !top.has("lm_head.weight") {
                true => tokens.clone(),
                false => top.tensor("lm_head.weight", tokens.shape())?,
            },
            tokens,
            positions: weights.tensor("wpe.weight", (Dyn(config.n_positions), width))?,
            blocks: (0..config.n_layer).map(block).collect::<Result<_>>()?,
            norm: weights.layer_norm("ln_f", width, eps)?,
            heads,
            limits: Limits {
                vocabulary: config.vocab_size,
                context: config.n_positions,
                ends,
            },
        })
    }
}

#[derive(serde::Deserialize)]
#[serde(default)]
struct Config {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_inner: Option<usize>,
    n_head: usize,
    n_layer: usize,
    layer_norm_epsilon: f64,
    activation_function: Activation,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    tie_word_embeddings: bool,
    eos_token_id: Ends,
}

/// A file may leave out what the smallest GPT-2 has.
impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_inner: None,
            n_head: 12,
            n_layer: 12,
            layer_norm_epsilon: 1e-5,
            activation_function: Activation::GeluTanh,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            tie_word_embeddings: true,
            eos_token_id: Ends::None,
        }
    }
}

impl<I: Dim, O: Dim, E: Float> Linear<I, O, E> {
    fn load(weights: &Weights, inputs: I, outputs: O) -> Result<Self> {
        Ok(Self {
            w: weights.tensor("weight", (inputs, outputs))?,
            b: weights.tensor("bias", (outputs,))?,
        })
    }
}
