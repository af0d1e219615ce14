//! Llama, with the sizes of `HuggingFaceTB/SmolLM2-135M`. Weights stay `bf16`, and activations are `f32`.

use crate::{
    decoder::{Decoder, Layer, Limits, Logits, Tokens},
    stored::{self, Weights},
};
use anyhow::{Result, ensure};
use indicial::prelude::*;
use serde_json::Value;
use std::path::PathBuf;

const WIDTH: usize = 576;
const INNER: usize = 1536;
const HEADS: usize = 9;
/// The heads form this many groups, each with one key and one value.
const GROUPS: usize = 3;
const HEAD: usize = WIDTH / HEADS;
const HALF: usize = HEAD / 2;

type Hidden = Tensor<(Tokens, Const<WIDTH>)>;
type Weight<const O: usize, const I: usize> = Tensor<R2<O, I>, bf16>;
type Table = Tensor<(Dyn<'v'>, Const<WIDTH>), bf16>;

pub struct Llama {
    limits: Limits,
    tokens: Table,
    frequencies: Tensor<R1<HALF>>,
    blocks: Vec<Block>,
    norm: RmsNorm,
    head: Table,
}

struct Block {
    attention_norm: RmsNorm,
    q: Weight<WIDTH, WIDTH>,
    k: Weight<{ GROUPS * HEAD }, WIDTH>,
    v: Weight<{ GROUPS * HEAD }, WIDTH>,
    merge: Weight<WIDTH, WIDTH>,
    mlp_norm: RmsNorm,
    gate: Weight<INNER, WIDTH>,
    up: Weight<INNER, WIDTH>,
    down: Weight<WIDTH, INNER>,
}

type RmsNorm = nn::RmsNorm<Const<WIDTH>>;

/// How far each pair of a head's values turns at each token. The sines have the sign of their side of the pair.
struct Rotary {
    cos: Tensor<(Tokens, Const<HALF>)>,
    sin: Tensor<(Tokens, Const<2>, Const<HALF>)>,
}

impl Rotary {
    /// Splits a projection into heads, and turns each.
    fn turn<const H: usize>(
        &self,
        x: &Tensor<(Tokens, impl Dim)>,
    ) -> Tensor<(Const<H>, Tokens, Const<HEAD>)> {
        tensor! {
            pairs[h < H, t, side < 2, d < HALF] = x[t, (h, side, d)];
            y[h, t, (side, d)] = pairs[h, t, side, d] * self.cos[t, d] + pairs[h, t, 1 - side, d] * self.sin[t, side, d]
        }
    }
}

impl Block {
    fn forward(&self, x: &mut Hidden, rotary: &Rotary, cache: &mut Layer<Llama>, past: usize) {
        let (seen, scale) = (past + x.sizes()[0], (HEAD as f32).powf(-0.5));
        let normed = self.attention_norm.forward(x);
        let q = rotary.turn::<HEADS>(&tensor!(q[t, o] = normed[t, i] * self.q[o, i] as f32));
        let k = rotary.turn::<GROUPS>(&tensor!(k[t, o] = normed[t, i] * self.k[o, i] as f32));
        tensor! {
            mut cache.k[g, {past} + t, d] = k[g, t, d];
            mut cache.v[g, {past} + t, d] = normed[t, i] * self.v[(g, d), i] as f32;
        }
        let mixed: Hidden = tensor! {
            s[g, h, t, u < seen] = if u <= t + past { q[(g, h), t, d] * cache.k[g, 0 + u, d] * scale } else { f32::NEG_INFINITY };
            p[g, h, t, u] = softmax[u](s[g, h, t, u]);
            mixed[t, (g, h, d)] = p[g, h, t, u] * cache.v[g, 0 + u, d]
        };
        tensor!(mut x[t, o] += mixed[t, i] * self.merge[o, i] as f32);

        let normed = self.mlp_norm.forward(x);
        tensor! {
            gate[t, o] = swish(normed[t, i] * self.gate[o, i] as f32);
            wide[t, o] = gate[t, o] * normed[t, i] * self.up[o, i] as f32;
            mut x[t, o] += wide[t, i] * self.down[o, i] as f32;
        }
    }
}

impl Decoder for Llama {
    type Heads = Const<GROUPS>;
    type Head = Const<HEAD>;
    type Width = Const<WIDTH>;

    fn hidden(
        &self,
        ids: &Tensor<(Tokens,), i64>,
        cache: &mut [Layer<Self>],
        past: usize,
    ) -> Hidden {
        let (tokens,) = ids.shape();
        let (cos, sin) = tensor! {
            angle[t < tokens, d] = (index(t) + past) as f32 * self.frequencies[d];
            cos[t, d] = cos(angle[t, d]);
            sin[t, side < 2, d] = if side == 0 { -sin(angle[t, d]) } else { sin(angle[t, d]) };
            (cos, sin)
        };
        let (mut x, rotary) = (
            tensor!(x[t, c] = self.tokens[ids[t], c] as f32),
            Rotary { cos, sin },
        );
        self.blocks
            .iter()
            .zip(cache)
            .for_each(|(block, layer)| block.forward(&mut x, &rotary, layer, past));
        x
    }

    fn logits(&self, last: &Tensor<R1<WIDTH>>) -> Logits {
        let normed = self.norm.forward(last);
        tensor!(logits[v] = normed[c] * self.head[v, c] as f32)
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn layers(&self) -> (usize, Device) {
        (self.blocks.len(), self.tokens.device())
    }

    fn load(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Self> {
        let fixed = serde_json::json!({
            "model_type": "llama", "hidden_size": WIDTH, "intermediate_size": INNER, "num_attention_heads": HEADS,
            "num_key_value_heads": GROUPS, "head_dim": HEAD, "hidden_act": "silu", "attention_bias": false,
            "mlp_bias": false, "rope_scaling": null, "rope_interleaved": false,
        });
        let config: Config = stored::config(&file("config.json")?, "models/src/llama.rs", &fixed)?;
        let kind = config.rope_parameters["rope_type"]
            .as_str()
            .unwrap_or("default");
        ensure!(
            kind == "default",
            "`rope_type` is \"{kind}\"; to run it, add that variant to models/src/llama.rs"
        );
        let base = config
            .rope_theta
            .or(config.rope_parameters["rope_theta"].as_f64())
            .unwrap_or(1e4);

        let file = stored::map(&file("model.safetensors")?)?;
        let weights = Weights::new(&file, "model.", device);
        let norm = |own: Weights| {
            let mut norm = RmsNorm::new(Const);
            (norm.weight, norm.eps) = (own.get::<_, bf16>("weight")?.cast(), config.rms_norm_eps);
            anyhow::Ok(norm)
        };
        let block = |own: Weights| {
            Ok(Block {
                attention_norm: norm(own.under("input_layernorm"))?,
                q: own.get("self_attn.q_proj.weight")?,
                k: own.get("self_attn.k_proj.weight")?,
                v: own.get("self_attn.v_proj.weight")?,
                merge: own.get("self_attn.o_proj.weight")?,
                mlp_norm: norm(own.under("post_attention_layernorm"))?,
                gate: own.get("mlp.gate_proj.weight")?,
                up: own.get("mlp.up_proj.weight")?,
                down: own.get("mlp.down_proj.weight")?,
            })
        };
        let tokens: Table = weights.table("embed_tokens.weight", config.vocab_size)?;
        let own_head =
            || Weights::new(&file, "", device).table("lm_head.weight", config.vocab_size);
        let ends = config
            .eos_token_id
            .as_array()
            .map_or(std::slice::from_ref(&config.eos_token_id), Vec::as_slice);
        Ok(Self {
            head: if config.tie_word_embeddings {
                tokens.clone()
            } else {
                own_head()?
            },
            tokens,
            frequencies: tensor!(step[d < HALF] = index(d) as f32 / { HALF })
                .inv_pow(base)
                .to(device),
            blocks: (0..config.num_hidden_layers)
                .map(|n| block(weights.under(&format!("layers.{n}"))))
                .collect::<Result<_>>()?,
            norm: norm(weights.under("norm"))?,
            limits: Limits {
                vocabulary: config.vocab_size,
                context: config.max_position_embeddings,
                ends: ends
                    .iter()
                    .filter_map(|id| id.as_u64()?.try_into().ok())
                    .collect(),
            },
        })
    }
}

/// The parts of `config.json` that may vary.
#[derive(serde::Deserialize)]
struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    num_hidden_layers: usize,
    rms_norm_eps: f64,
    /// One token, or a list.
    #[serde(default)]
    eos_token_id: Value,
    #[serde(default)]
    tie_word_embeddings: bool,
    /// Newer files have this in `rope_parameters`.
    rope_theta: Option<f64>,
    #[serde(default)]
    rope_parameters: Value,
}
