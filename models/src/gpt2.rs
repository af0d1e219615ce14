//! GPT-2 at its smallest width, which `openai-community/gpt2` and `distilbert/distilgpt2` share.

use anyhow::{Context, Result, ensure};
use indicial::prelude::*;
use serde::Deserialize;
use std::{fs, path::Path};

const WIDTH: usize = 768;
const HEADS: usize = 12;
const HEAD: usize = WIDTH / HEADS;
/// A long prompt goes through in pieces of at most this many tokens, which bounds its activations. Later
/// pieces are shorter, so that their attention scores take no more memory than those of the first.
const PIECE: usize = 256;

type Tokens = Dyn<'t'>;
type Hidden = Tensor<(Tokens, Const<WIDTH>)>;
pub type Logits = Tensor<(Dyn<'v'>,)>;

pub struct Gpt2 {
    pub config: Config,
    tokens: Tensor<(Dyn<'v'>, Const<WIDTH>)>,
    positions: Tensor<(Dyn<'p'>, Const<WIDTH>)>,
    blocks: Vec<Block>,
    norm: LayerNorm,
}

struct Block {
    attention_norm: LayerNorm,
    qkv: Linear<WIDTH, { 3 * WIDTH }>,
    merge: Linear<WIDTH, WIDTH>,
    mlp_norm: LayerNorm,
    up: Linear<WIDTH, { 4 * WIDTH }>,
    down: Linear<{ 4 * WIDTH }, WIDTH>,
}

struct Linear<const I: usize, const O: usize> {
    w: Tensor<R2<I, O>>,
    b: Tensor<R1<O>>,
}

struct LayerNorm {
    gain: Tensor<R1<WIDTH>>,
    bias: Tensor<R1<WIDTH>>,
    eps: f32,
}

/// The keys and values of the tokens seen so far.
pub struct Cache {
    layers: Vec<KeysAndValues>,
    len: usize,
    capacity: usize,
}

struct KeysAndValues {
    k: Tensor<(Const<HEADS>, Dyn<'c'>, Const<HEAD>)>,
    v: Tensor<(Const<HEADS>, Dyn<'c'>, Const<HEAD>)>,
}

impl Gpt2 {
    /// Feeds more tokens, and returns the logits of the one that follows them.
    pub fn forward(&self, ids: &[u32], cache: &mut Cache) -> Result<Logits> {
        let (total, capacity) = (cache.len + ids.len(), cache.capacity);
        ensure!(total <= capacity, "{total} tokens do not fit a cache for {capacity}");
        let (mut rest, mut last) = (ids, None);
        while let Some(piece) = rest.split_off(..rest.len().min((PIECE * PIECE).div_ceil(cache.len + PIECE)))
            && !piece.is_empty()
        {
            let (ids, past) = (piece.iter().map(|&id| i64::from(id)).collect(), cache.len);
            let ids = Tensor::from_vec(ids, (Dyn::<'t'>(piece.len()),))?;
            let mut x = try_tensor!(x[t, c] = self.tokens[ids[t], c] + self.positions[{past} + t, c])
                .context("a token is not in the model's vocabulary")?;
            for (block, layer) in self.blocks.iter().zip(&mut cache.layers) {
                block.forward(&mut x, layer, past);
            }
            cache.len += piece.len();
            last = Some(tensor!(last[c] = x[{piece.len() - 1}, c]));
        }
        let last = self.norm.forward(&last.context("the model needs at least one token")?);
        Ok(tensor!(logits[v] = last[c] * self.tokens[v, c]))
    }

    /// An empty cache with room for this many tokens, or for the whole context if that is shorter.
    pub fn cache(&self, tokens: usize) -> Cache {
        let capacity = tokens.min(self.config.n_positions);
        let empty = || Tensor::zeros_of((Const, Dyn(capacity), Const));
        let layers = self.blocks.iter().map(|_| KeysAndValues { k: empty(), v: empty() }).collect();
        Cache { layers, len: 0, capacity }
    }
}

impl Cache {
    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Block {
    fn forward(&self, x: &mut Hidden, cache: &mut KeysAndValues, past: usize) {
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

impl LayerNorm {
    fn forward<S: Last<End = Const<WIDTH>>>(&self, x: &Tensor<S>) -> Tensor<S> {
        tensor! {
            mu[..] = mean[c](x[.., c]);
            var[..] = mean[c](square(x[.., c] - mu[..]));
            y[.., c] = (x[.., c] - mu[..]) * rsqrt(var[..] + self.eps) * self.gain[c] + self.bias[c]
        }
    }
}

/// The parts of `config.json` that may vary.
#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub n_positions: usize,
    pub eos_token_id: Option<u32>,
    n_layer: usize,
    layer_norm_epsilon: f32,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            let json: serde_json::Value = serde_json::from_str(&fs::read_to_string(path)?)?;
            let fixed = serde_json::json!({
                "model_type": "gpt2", "n_embd": WIDTH, "n_head": HEADS, "activation_function": "gelu_new",
                "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false, "tie_word_embeddings": true,
            });
            let differences = fixed.as_object().into_iter().flatten().filter_map(|(key, ours)| {
                json.get(key)
                    .filter(|theirs| *theirs != ours)
                    .map(|theirs| format!("`{key}` is {theirs}, not {ours}"))
            });
            let differences = differences.collect::<Vec<_>>().join("; ");
            ensure!(differences.is_empty(), "this is not the GPT-2 that is compiled in: {differences}");
            Ok(Self::deserialize(json)?)
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }
}

impl Gpt2 {
    /// Maps the weights. Each is checked against the type of its field.
    pub fn load(config: Config, path: &Path) -> Result<Self> {
        let file = Safetensors::open(path)?;
        let root = if file.contains("transformer.wte.weight") { "transformer." } else { "" };
        let norm = |name: &str| -> Result<_> {
            let (gain, bias) =
                (file.get(&format!("{root}{name}.weight"))?, file.get(&format!("{root}{name}.bias"))?);
            Ok(LayerNorm { gain, bias, eps: config.layer_norm_epsilon })
        };
        let block = |n| -> Result<_> {
            Ok(Block {
                attention_norm: norm(&format!("h.{n}.ln_1"))?,
                qkv: Linear::load(&file, &format!("{root}h.{n}.attn.c_attn"))?,
                merge: Linear::load(&file, &format!("{root}h.{n}.attn.c_proj"))?,
                mlp_norm: norm(&format!("h.{n}.ln_2"))?,
                up: Linear::load(&file, &format!("{root}h.{n}.mlp.c_fc"))?,
                down: Linear::load(&file, &format!("{root}h.{n}.mlp.c_proj"))?,
            })
        };
        let tokens = table(&file, &format!("{root}wte.weight"), config.vocab_size)?;
        let positions = table(&file, &format!("{root}wpe.weight"), config.n_positions)?;
        let (blocks, norm) = ((0..config.n_layer).map(block).collect::<Result<_>>()?, norm("ln_f")?);
        Ok(Self { config, tokens, positions, blocks, norm })
    }
}

impl<const I: usize, const O: usize> Linear<I, O> {
    fn load(file: &Safetensors, name: &str) -> Result<Self> {
        Ok(Self { w: file.get(&format!("{name}.weight"))?, b: file.get(&format!("{name}.bias"))? })
    }
}

fn table<Rows: Dim>(file: &Safetensors, name: &str, rows: usize) -> Result<Tensor<(Rows, Const<WIDTH>)>> {
    let table: Tensor<(Rows, _)> = file.get(name)?;
    let found = table.sizes();
    ensure!(
        found[0] == rows,
        "tensor `{name}` has shape {found:?}, but config.json asks for [{rows}, {WIDTH}]"
    );
    Ok(table)
}
