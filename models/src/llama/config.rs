//! A model in the files of transformers.

use super::{
    Attention, Llama,
    load::{Names, Settings},
};
use crate::{
    decoder::Limits,
    stored::{self, Ends},
    weights::Weights,
};
use anyhow::{Context, Result, bail, ensure};
use indicial::prelude::*;
use serde::Deserialize;
use serde_json::json;
use std::{f64::consts::TAU, path::PathBuf};

const NAMES: Names = Names {
    tokens: "embed_tokens",
    blocks: "layers",
    norm: "norm",
    head: "lm_head",
    block: [
        "input_layernorm",
        "self_attn.q_proj",
        "self_attn.k_proj",
        "self_attn.v_proj",
        "self_attn.o_proj",
        "post_attention_layernorm",
        "mlp.gate_proj",
        "mlp.up_proj",
        "mlp.down_proj",
    ],
};

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Family {
    #[default]
    Llama,
    Mistral,
    Qwen2,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    model_type: Family,
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    rms_norm_eps: Option<f64>,
    #[serde(default)]
    eos_token_id: Ends,
    #[serde(default)]
    tie_word_embeddings: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    /// Only Mistral heeds it. `null` turns it off.
    #[serde(default = "mistrals_window")]
    sliding_window: Option<usize>,
    /// Older files have these two, and newer ones the third.
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

fn mistrals_window() -> Option<usize> {
    Some(4096)
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    partial_rotary_factor: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Rope {
    /// What becomes of each frequency.
    fn scaling(&self) -> Result<Box<dyn Fn(f64) -> f64>> {
        let kind = self
            .rope_type
            .as_deref()
            .or(self.r#type.as_deref())
            .unwrap_or("default");
        let positive = |value: Option<f64>, name: &str| {
            value.filter(|it| *it > 0.0).with_context(|| {
                format!("rotary scaling of type \"{kind}\" needs a positive `{name}`")
            })
        };
        let part = self.partial_rotary_factor.unwrap_or(1.0);
        ensure!(
            part == 1.0,
            "`partial_rotary_factor` is {part}, but only whole heads can be turned"
        );
        Ok(match kind {
            "default" => Box::new(|frequency| frequency),
            "linear" => {
                let factor = positive(self.factor, "factor")?;
                Box::new(move |frequency| frequency / factor)
            }
            // Pairs that turned often within the first context stay, those that turned little slow down, and the rest blend.
            "llama3" => {
                let factor = positive(self.factor, "factor")?;
                let few = positive(self.low_freq_factor, "low_freq_factor")?;
                let many = positive(self.high_freq_factor, "high_freq_factor")?;
                let context = positive(
                    self.original_max_position_embeddings,
                    "original_max_position_embeddings",
                )?;
                Box::new(move |frequency| {
                    let kept = ((context * frequency / TAU - few) / (many - few)).clamp(0.0, 1.0);
                    frequency * (kept + (1.0 - kept) / factor)
                })
            }
            _ => bail!(
                "`rope_type` is \"{kind}\", but only \"default\", \"linear\" and \"llama3\" are supported"
            ),
        })
    }
}

impl Config {
    fn attention(&self) -> Result<Attention> {
        let heads = ("num_attention_heads", self.num_attention_heads);
        let groups = self.num_key_value_heads.unwrap_or(heads.1);
        let window = self
            .sliding_window
            .filter(|_| self.model_type == Family::Mistral);
        Ok(Attention {
            groups: Dyn(groups),
            heads: Dyn(stored::share(heads, ("num_key_value_heads", groups))?),
            head: Dyn(self.head_dim.map_or_else(
                || stored::share(("hidden_size", self.hidden_size), heads),
                Ok,
            )?),
            window: window.unwrap_or(usize::MAX).min(u32::MAX as usize),
            has_adjacent_pairs: false,
        })
    }

    fn has_bias(&self, projection: &str) -> bool {
        match self.model_type {
            Family::Llama if projection.starts_with("mlp") => self.mlp_bias,
            Family::Llama => self.attention_bias,
            Family::Mistral => false,
            Family::Qwen2 => NAMES.block[1..4].contains(&projection),
        }
    }
}

pub fn load(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Llama> {
    let fixed = json!({
        "hidden_act": "silu", "rope_interleaved": false, "partial_rotary_factor": 1, "use_sliding_window": false,
        "is_causal": true, "quantization_config": null,
    });
    let path = file("config.json")?;
    let mut config: Config = stored::config(&path, "models/src/llama", &fixed)?;
    let in_config = || format!("cannot use {}", path.display());
    let newer_base = config.rope_parameters.as_ref().and_then(|it| it.rope_theta);
    let rope = config
        .rope_scaling
        .take()
        .or(config.rope_parameters.take())
        .unwrap_or_default();
    let scaled = rope.scaling().with_context(in_config)?;
    let settings = Settings {
        attention: config.attention().with_context(in_config)?,
        layers: config.num_hidden_layers,
        width: Dyn(config.hidden_size),
        inner: Dyn(config.intermediate_size),
        eps: config.rms_norm_eps.unwrap_or(1e-6),
        base: rope
            .rope_theta
            .or(newer_base)
            .or(config.rope_theta)
            .unwrap_or(1e4),
        is_tied: config.tie_word_embeddings,
        limits: Limits {
            vocabulary: config.vocab_size,
            context: config.max_position_embeddings.unwrap_or(2048),
            ends: std::mem::take(&mut config.eos_token_id).unless_overridden(&file)?,
        },
    };
    let file = stored::map(&stored::weights_path(file)?)?;
    let weights = ["model.", ""].map(|root| Weights::new(&file, root, device));
    settings.model(
        &NAMES,
        weights.each_ref(),
        |_, name| config.has_bias(name),
        |_, frequency| scaled(frequency),
    )
}
