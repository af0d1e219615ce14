//! BERT, with the sizes of `sentence-transformers/all-MiniLM-L6-v2`, as a model of whole sentences.

use crate::stored::{self, Weights};
use anyhow::{Result, ensure};
use indicial::prelude::*;
use std::path::PathBuf;

const WIDTH: usize = 384;
const INNER: usize = 1536;
const HEADS: usize = 12;

type Batch = Dyn<'b'>;
type Padded<E> = Tensor<(Batch, Dyn<'t'>), E>;
type Hidden = Tensor<(Batch, Dyn<'t'>, Const<WIDTH>)>;
type Linear<const I: usize, const O: usize> = nn::Linear<Const<I>, Const<O>>;
type Norm = nn::LayerNorm<Const<WIDTH>>;

pub struct Bert {
    words: Tensor<(Dyn<'v'>, Const<WIDTH>)>,
    positions: Tensor<(Dyn<'p'>, Const<WIDTH>)>,
    segments: Tensor<(Dyn<'s'>, Const<WIDTH>)>,
    norm: Norm,
    blocks: Vec<Block>,
}

struct Block {
    qkv: [Linear<WIDTH, WIDTH>; 3],
    merge: Linear<WIDTH, WIDTH>,
    attention_norm: Norm,
    up: Linear<WIDTH, INNER>,
    down: Linear<INNER, WIDTH>,
    mlp_norm: Norm,
}

impl Block {
    fn forward(&self, x: &Hidden, is_word: &Padded<bool>) -> Hidden {
        let ([q, k, v], scale) = (
            self.qkv.each_ref().map(|layer| layer.forward(x)),
            (HEADS as f32 / WIDTH as f32).sqrt(),
        );
        let mixed = tensor! {
            s[b, h < HEADS, t, u] = if is_word[b, u] { q[b, t, (h, d)] * k[b, u, (h, d)] * scale } else { f32::NEG_INFINITY };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            mixed[b, t, (h, d)] = p[b, h, t, u] * v[b, u, (h, d)]
        };
        let x = self
            .attention_norm
            .forward(&(self.merge.forward(&mixed) + x));
        self.mlp_norm
            .forward(&(self.down.forward(&self.up.forward(&x).gelu()) + x))
    }
}

impl Bert {
    /// For each sentence, the mean of its words' last hidden states, scaled to length 1.
    pub fn forward(
        &self,
        ids: &Padded<i64>,
        is_word: &Padded<bool>,
    ) -> Tensor<(Batch, Const<WIDTH>)> {
        let x = tensor!(x[b, t, c] = self.words[ids[b, t], c] + self.positions[0 + t, c] + self.segments[0, c]);
        let x = self
            .blocks
            .iter()
            .fold(self.norm.forward(&x), |x, block| block.forward(&x, is_word));
        tensor! {
            total[b, c] = sum[t](if is_word[b, t] { x[b, t, c] } else { 0.0 });
            unit[b, c] = total[b, c] * rsqrt(sum[e](square(total[b, e])))
        }
    }

    /// Pads sentences of tokens to one length, and embeds them.
    pub fn embed(&self, sentences: &[Vec<u32>]) -> Result<Tensor<(Batch, Const<WIDTH>)>> {
        let (vocabulary, context) = (self.words.sizes()[0], self.context());
        for (number, ids) in sentences.iter().enumerate() {
            ensure!(
                (1..=context).contains(&ids.len()),
                "text {number} has {} tokens, but the model takes 1 to {context}",
                ids.len()
            );
            ensure!(
                ids.iter().all(|&id| (id as usize) < vocabulary),
                "text {number} has a token outside the vocabulary of {vocabulary}"
            );
        }
        let (shape, device) = (
            (
                Dyn(sentences.len()),
                Dyn(sentences.iter().map(Vec::len).max().unwrap_or(1)),
            ),
            self.words.device(),
        );
        let ids = Tensor::from_fn_of(shape, |[b, t]| {
            sentences[b].get(t).map_or(0, |&id| id.into())
        });
        Ok(self.forward(
            &ids.to(&device),
            &Tensor::from_fn_of(shape, |[b, t]| t < sentences[b].len()).to(&device),
        ))
    }

    /// The most tokens in a sentence.
    pub fn context(&self) -> usize {
        self.positions.sizes()[0]
    }

    /// Reads `config.json`, and asks for the weights only if that suits.
    pub fn load(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Self> {
        let fixed = serde_json::json!({
            "model_type": "bert", "hidden_size": WIDTH, "intermediate_size": INNER, "num_attention_heads": HEADS,
            "hidden_act": "gelu", "position_embedding_type": "absolute",
        });
        let config: Config = stored::config(&file("config.json")?, "models/src/bert.rs", &fixed)?;
        ensure!(
            config.type_vocab_size > 0,
            "config.json has a `type_vocab_size` of 0"
        );
        let (file, eps) = (
            stored::map(&file("model.safetensors")?)?,
            config.layer_norm_eps,
        );
        let weights = Weights::new(&file, "bert.", device);
        let block = |own: Weights| {
            let attention = own.under("attention");
            Ok(Block {
                qkv: [
                    attention.linear("self.query")?,
                    attention.linear("self.key")?,
                    attention.linear("self.value")?,
                ],
                merge: attention.linear("output.dense")?,
                attention_norm: attention.layer_norm("output.LayerNorm", eps)?,
                up: own.linear("intermediate.dense")?,
                down: own.linear("output.dense")?,
                mlp_norm: own.layer_norm("output.LayerNorm", eps)?,
            })
        };
        let tables = weights.under("embeddings");
        Ok(Self {
            words: tables.table("word_embeddings.weight", config.vocab_size)?,
            positions: tables
                .table("position_embeddings.weight", config.max_position_embeddings)?,
            segments: tables.table("token_type_embeddings.weight", config.type_vocab_size)?,
            norm: tables.layer_norm("LayerNorm", eps)?,
            blocks: (0..config.num_hidden_layers)
                .map(|n| block(weights.under(&format!("encoder.layer.{n}"))))
                .collect::<Result<_>>()?,
        })
    }
}

/// The parts of `config.json` that may vary.
#[derive(serde::Deserialize)]
struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f64,
}
