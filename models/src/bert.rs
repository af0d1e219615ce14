//! BERT, of any size, as a model of whole sentences.

use crate::{activation::Activation, sentences::Recipe, stored, weights::Weights};
use anyhow::{Context, Result, ensure};
use indicial::prelude::*;
use std::path::PathBuf;

pub type Width = Dyn<'w'>;
type Inner = Dyn<'i'>;
pub type Batch = Dyn<'b'>;
pub type Padded<E> = Tensor<(Batch, Dyn<'t'>), E>;
pub type Hidden = Tensor<(Batch, Dyn<'t'>, Width)>;
pub type Embeddings = Tensor<(Batch, Dyn<'e'>)>;

pub struct Bert {
    pub recipe: Recipe,
    words: Tensor<(Dyn<'v'>, Width)>,
    positions: Tensor<(Dyn<'p'>, Width)>,
    segments: Tensor<(Dyn<'s'>, Width)>,
    norm: nn::LayerNorm<Width>,
    blocks: Vec<Block>,
}

struct Block {
    heads: (Dyn<'h'>, Dyn<'d'>),
    activation: Activation,
    qkv: [nn::Linear<Width, Width>; 3],
    merge: nn::Linear<Width, Width>,
    attention_norm: nn::LayerNorm<Width>,
    up: nn::Linear<Width, Inner>,
    down: nn::Linear<Inner, Width>,
    mlp_norm: nn::LayerNorm<Width>,
}

impl Block {
    fn forward(&self, x: &Hidden, is_word: &Padded<bool>) -> Hidden {
        let ((batch, tokens, _), (heads, head)) = (x.shape(), self.heads);
        let [q, k, v] = self
            .qkv
            .each_ref()
            .map(|layer| layer.forward(x).reshape_to((batch, tokens, heads, head)));
        let scale = (head.size() as f32).powf(-0.5);
        let mixed = tensor! {
            s[b, h, t, u] = if is_word[b, u] { q[b, t, h, d] * k[b, u, h, d] * scale } else { f32::NEG_INFINITY };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            mixed[b, t, h, d] = p[b, h, t, u] * v[b, u, h, d]
        };
        let x = self
            .attention_norm
            .forward(&(self.merge.forward(&mixed.reshape_to(x.shape())) + x));
        let wide = self.activation.apply(self.up.forward(&x));
        self.mlp_norm.forward(&(self.down.forward(&wide) + x))
    }
}

impl Bert {
    /// For each sentence, its words' last hidden states, pooled as the recipe says. Padding follows the words.
    pub fn forward(&self, ids: &Padded<i64>, is_word: &Padded<bool>) -> Embeddings {
        let x = tensor!(x[b, t, c] = self.words[ids[b, t], c] + self.positions[0 + t, c] + self.segments[0, c]);
        let x = self
            .blocks
            .iter()
            .fold(self.norm.forward(&x), |x, block| block.forward(&x, is_word));
        self.recipe.pool(&x, is_word)
    }

    /// Pads sentences of tokens to one length, and embeds them.
    pub fn embed(&self, sentences: &[Vec<u32>]) -> Result<Embeddings> {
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
            "model_type": "bert", "position_embedding_type": "absolute", "is_decoder": false, "quantization_config": null,
        });
        let path = file("config.json")?;
        let config: Config = stored::config(&path, "models/src/bert.rs", &fixed)?;
        ensure!(
            config.type_vocab_size > 0,
            "config.json has a `type_vocab_size` of 0"
        );
        let head = stored::share(
            ("hidden_size", config.hidden_size),
            ("num_attention_heads", config.num_attention_heads),
        );
        let head = head.with_context(|| format!("cannot use {}", path.display()))?;
        let (width, inner, eps) = (
            Dyn(config.hidden_size),
            Dyn(config.intermediate_size),
            config.layer_norm_eps,
        );
        let recipe = Recipe::load(&file, config.max_position_embeddings)?;

        let file = stored::map(&stored::weights_path(file)?)?;
        let weights = Weights::new(&file, "bert.", device);
        let block = |own: Weights| {
            let attention = own.under("attention");
            Ok(Block {
                heads: (Dyn(config.num_attention_heads), Dyn(head)),
                activation: config.hidden_act,
                qkv: [
                    attention.linear("self.query", width, width)?,
                    attention.linear("self.key", width, width)?,
                    attention.linear("self.value", width, width)?,
                ],
                merge: attention.linear("output.dense", width, width)?,
                attention_norm: attention.layer_norm("output.LayerNorm", width, eps)?,
                up: own.linear("intermediate.dense", width, inner)?,
                down: own.linear("output.dense", inner, width)?,
                mlp_norm: own.layer_norm("output.LayerNorm", width, eps)?,
            })
        };
        let tables = weights.under("embeddings");
        Ok(Self {
            recipe,
            words: tables.tensor("word_embeddings.weight", (Dyn(config.vocab_size), width))?,
            positions: tables.tensor(
                "position_embeddings.weight",
                (Dyn(config.max_position_embeddings), width),
            )?,
            segments: tables.tensor(
                "token_type_embeddings.weight",
                (Dyn(config.type_vocab_size), width),
            )?,
            norm: tables.layer_norm("LayerNorm", width, eps)?,
            blocks: (0..config.num_hidden_layers)
                .map(|n| block(weights.under(&format!("encoder.layer.{n}"))))
                .collect::<Result<_>>()?,
        })
    }
}

#[derive(serde::Deserialize)]
#[serde(default)]
struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f64,
    hidden_act: Activation,
}

/// A file may leave out what BERT-Base has.
impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 30522,
            max_position_embeddings: 512,
            type_vocab_size: 2,
            hidden_size: 768,
            intermediate_size: 3072,
            num_attention_heads: 12,
            num_hidden_layers: 12,
            layer_norm_eps: 1e-12,
            hidden_act: Activation::Gelu,
        }
    }
}
