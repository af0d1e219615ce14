//! How a sentence-transformers model turns a text into one vector.

use crate::{
    bert::{Batch, Embeddings, Hidden, Padded, Width},
    stored,
};
use anyhow::{Context, Result, bail, ensure};
use indicial::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use std::path::PathBuf;

pub struct Recipe {
    /// Their results lie side by side.
    poolings: Vec<Pooling>,
    is_normalised: bool,
    /// A longer text is cut to this many tokens.
    pub most_tokens: Option<usize>,
    pub is_lower_case: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Pooling {
    Cls,
    Max,
    Mean,
    MeanSqrtLenTokens,
    #[serde(rename = "weightedmean")]
    WeightedMean,
    #[serde(rename = "lasttoken")]
    LastToken,
}

impl Pooling {
    /// Older files have a switch for each.
    const SWITCHES: [(Self, &str); 6] = [
        (Self::Cls, "pooling_mode_cls_token"),
        (Self::Max, "pooling_mode_max_tokens"),
        (Self::Mean, "pooling_mode_mean_tokens"),
        (Self::MeanSqrtLenTokens, "pooling_mode_mean_sqrt_len_tokens"),
        (Self::WeightedMean, "pooling_mode_weightedmean_tokens"),
        (Self::LastToken, "pooling_mode_lasttoken"),
    ];

    fn all_in(config: &Value) -> Result<Vec<Self>> {
        let all = match &config["pooling_mode"] {
            Value::Null => Self::SWITCHES
                .iter()
                .filter(|it| config[it.1] == true)
                .map(|it| it.0)
                .collect(),
            several @ Value::Array(_) => Vec::deserialize(several).context("`pooling_mode`")?,
            one => vec![Self::deserialize(one).context("`pooling_mode`")?],
        };
        Ok(if all.is_empty() {
            vec![Self::Mean]
        } else {
            all
        })
    }

    fn apply(self, x: &Hidden, is_word: &Padded<bool>) -> Tensor<(Batch, Width)> {
        let weighted = |weights: Padded<f32>, power: f32| tensor!(y[b, c] = sum[t](weights[b, t] * x[b, t, c]) / pow(sum[u](weights[b, u]), power));
        match self {
            Self::Cls => x.at::<1>(0),
            Self::Max => {
                tensor!(y[b, c] = max[t](if is_word[b, t] { x[b, t, c] } else { f32::NEG_INFINITY }))
            }
            Self::Mean => weighted(is_word.cast(), 1.0),
            Self::MeanSqrtLenTokens => weighted(is_word.cast(), 0.5),
            Self::WeightedMean => weighted(
                tensor!(place[b, t] = is_word[b, t] as f32 * (index(t) + 1) as f32),
                1.0,
            ),
            Self::LastToken => tensor! {
                last[b] = sum[t](is_word[b, t] as i64) - 1;
                y[b, c] = x[b, last[b], c]
            },
        }
    }
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Module {
    r#type: String,
    path: String,
}

impl Recipe {
    /// A model with no `modules.json` gets the mean, scaled to length 1.
    pub fn load(file: impl Fn(&str) -> Result<PathBuf>, context: usize) -> Result<Self> {
        let mut recipe = Self {
            poolings: vec![Pooling::Mean],
            is_normalised: true,
            most_tokens: None,
            is_lower_case: false,
        };
        let Some(modules) = stored::optional_json::<Vec<Module>>(file("modules.json"))? else {
            return Ok(recipe);
        };
        let kinds = Vec::from_iter(
            modules
                .iter()
                .map(|it| it.r#type.rsplit('.').next().unwrap_or_default()),
        );
        recipe.is_normalised = match kinds[..] {
            ["Transformer", "Pooling"] => false,
            ["Transformer", "Pooling", "Normalize"] => true,
            _ => bail!(
                "modules.json lists {kinds:?}, but only a Transformer, a Pooling and a Normalize are supported, in that order"
            ),
        };
        let (own, pooling) = (&modules[0].path, &modules[1].path);
        ensure!(
            own.is_empty(),
            "modules.json puts the Transformer in `{own}`; only the model's own folder is supported"
        );
        let path = file(&format!("{pooling}/config.json"))?;
        recipe.poolings = Pooling::all_in(&stored::json(&path)?)
            .with_context(|| format!("cannot use {}", path.display()))?;

        let settings =
            |name: &str| stored::optional_json::<Value>(file(name)).map(Option::unwrap_or_default);
        let prompts = settings("config_sentence_transformers.json")?;
        if let Some(name) = prompts["default_prompt_name"]
            .as_str()
            .filter(|name| prompts["prompts"][name] != "")
        {
            bail!(
                "`default_prompt_name` is \"{name}\" in config_sentence_transformers.json, and prompts are not supported"
            );
        }
        let own = settings("sentence_bert_config.json")?;
        let most = match own["max_seq_length"].as_f64() {
            None => settings("tokenizer_config.json")?["model_max_length"].as_f64(),
            most => most,
        };
        recipe.most_tokens = Some(most.map_or(context, |most| context.min(most as usize)));
        recipe.is_lower_case = own["do_lower_case"] == true;
        Ok(recipe)
    }

    pub(crate) fn pool(&self, x: &Hidden, is_word: &Padded<bool>) -> Embeddings {
        let parts = Vec::from_iter(self.poolings.iter().map(|it| it.apply(x, is_word)));
        let all = parts.concat_as::<1, Dyn<'e'>>();
        if self.is_normalised { unit(&all) } else { all }
    }
}

/// Scales each row to length 1, unless it is zero.
pub fn unit<N: Dim, C: Dim>(x: &Tensor<(N, C)>) -> Tensor<(N, C)> {
    tensor!(unit[n, c] = x[n, c] / maximum(sqrt(sum[e](square(x[n, e]))), 1e-12))
}
