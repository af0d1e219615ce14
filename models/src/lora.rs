//! Low-rank adapters on every linear layer of GPT-2, in the files and under the names of Hugging Face's PEFT.

use crate::{
    decoder::Tokens,
    gpt2::{Block, Gpt2, Inner, Joined, Linear, Width},
    stored,
};
use anyhow::{Context, Result, ensure};
use indicial::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{fs, num::NonZero, path::Path};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

type Rank = Dyn<'r'>;
pub type Ids = Tensor<(Dyn<'b'>, Tokens), i64>;
type Hidden<C, E> = Tensor<(Dyn<'b'>, Tokens, C), E>;

/// The parts of `adapter_config.json` that may vary.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct LoraConfig {
    #[serde(rename = "base_model_name_or_path")]
    pub model: String,
    #[serde(rename = "r")]
    pub rank: NonZero<usize>,
    /// An adapter's output is multiplied by this over the rank.
    #[serde(rename = "lora_alpha")]
    pub alpha: f64,
}

impl LoraConfig {
    pub fn new(model: String, rank: NonZero<usize>) -> Self {
        let alpha = 2.0 * rank.get() as f64;
        Self { model, rank, alpha }
    }

    fn fixed() -> Value {
        json!({ "peft_type": "LORA", "bias": "none", "use_rslora": false, "use_dora": false, "alpha_pattern": {} })
    }

    pub fn read(folder: &Path) -> Result<Self> {
        stored::config(&folder.join(CONFIG), "models/src/lora.rs", &Self::fixed())
    }

    fn write(&self, folder: &Path) -> Result<()> {
        let mut config = Self::fixed();
        for (key, value) in json!(self).as_object().into_iter().flatten() {
            config[key] = value.clone();
        }
        config["task_type"] = json!("CAUSAL_LM");
        config["target_modules"] = json!(["c_attn", "c_proj", "c_fc"]);
        config["fan_in_fan_out"] = json!(true);
        fs::create_dir_all(folder)?;
        Ok(fs::write(folder.join(CONFIG), format!("{config:#}\n"))?)
    }
}

#[derive(Module)]
pub struct Lora<E: Float = f32> {
    #[module(rename = "base_model.model.transformer.h")]
    blocks: Vec<BlockAdapters<E>>,
    #[module(skip)]
    config: LoraConfig,
    /// Whether the backward pass runs each block again, and nothing of its work is kept.
    #[module(skip)]
    pub recomputes: bool,
}

#[derive(Clone, Module)]
struct BlockAdapters<E: Float> {
    #[module(rename = "attn.c_attn")]
    qkv: Adapter<Width, Joined, E>,
    #[module(rename = "attn.c_proj")]
    merge: Adapter<Width, Width, E>,
    #[module(rename = "mlp.c_fc")]
    up: Adapter<Width, Inner, E>,
    #[module(rename = "mlp.c_proj")]
    down: Adapter<Inner, Width, E>,
}

#[derive(Clone, Module)]
struct Adapter<I: Dim, O: Dim, E: Float> {
    #[module(rename = "lora_A")]
    narrow: nn::Linear<I, Rank, E>,
    #[module(rename = "lora_B.weight")]
    widen: Tensor<(O, Rank), E>,
    #[module(skip)]
    scale: f64,
}

impl<I: Dim, O: Dim, E: Float> Adapter<I, O, E> {
    fn new(frozen: &Linear<I, O, E>, config: &LoraConfig, rng: &mut Rng) -> Self {
        let (rank, (inputs, outputs)) = (config.rank.get(), frozen.w.shape());
        Self {
            narrow: nn::Linear::new(inputs, Dyn(rank), rng).without_bias(),
            widen: Tensor::zeros_of((outputs, Dyn(rank))).requires_grad(),
            scale: config.alpha / rank as f64,
        }
    }

    fn forward(&self, frozen: &Linear<I, O, E>, x: &Hidden<I, E>) -> Hidden<O, E> {
        let low = tensor!(low[b, t, r] = x[b, t, i] * self.narrow.weight[r, i] * self.scale);
        tensor!(y[b, t, o] = x[b, t, i] * frozen.w[i, o] + low[b, t, r] * self.widen[o, r] + frozen.b[o])
    }

    fn merge_into(&self, frozen: &mut Linear<I, O, E>) {
        tensor!(mut frozen.w[i, o] += self.narrow.weight[r, i] * self.widen[o, r] * self.scale);
    }
}

impl<E: Float> BlockAdapters<E> {
    fn forward(&self, frozen: &Block<E>, x: &Hidden<Width, E>) -> Hidden<Width, E> {
        let all = self
            .qkv
            .forward(&frozen.qkv, &frozen.attention_norm.forward(x));
        let ((batch, tokens, _), (heads, head)) = (x.shape(), frozen.heads);
        let qkv = all.reshape_to((batch, tokens, Const::<3>, heads, head));
        let [q, k, v] = [0, 1, 2].map(|part| qkv.at::<2>(part));
        let mixed = tensor! {
            s[b, h, t, u] = if u <= t { q[b, t, h, d] * k[b, u, h, d] * frozen.scale } else { f32::NEG_INFINITY };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            mixed[b, t, h, d] = p[b, h, t, u] * v[b, u, h, d]
        };
        let x = x + self
            .merge
            .forward(&frozen.merge, &mixed.reshape_to(x.shape()));
        let wide = self.up.forward(&frozen.up, &frozen.mlp_norm.forward(&x));
        x + self
            .down
            .forward(&frozen.down, &frozen.activation.apply(wide))
    }
}

impl<E: Float> Lora<E> {
    /// Adapters that change nothing yet, on the model's device.
    pub fn new(model: &Gpt2<E>, config: LoraConfig, rng: &mut Rng) -> Self {
        let adapters = |block: &Block<E>| BlockAdapters {
            qkv: Adapter::new(&block.qkv, &config, rng),
            merge: Adapter::new(&block.merge, &config, rng),
            up: Adapter::new(&block.up, &config, rng),
            down: Adapter::new(&block.down, &config, rng),
        };
        let mut blocks = model.blocks.iter().map(adapters).collect();
        nn::to(&mut blocks, &model.tokens.device());
        Self {
            blocks,
            config,
            recomputes: false,
        }
    }

    pub fn load(model: &Gpt2<E>, folder: &Path) -> Result<Self> {
        let config = LoraConfig::read(folder)?;
        let context = format!(
            "cannot use these adapters, which were trained on {}",
            config.model
        );
        let mut lora = nn::skip_init(|| Self::new(model, config, &mut Rng::new(0)));
        nn::load(&mut lora, folder.join(WEIGHTS)).context(context)?;
        Ok(lora)
    }

    /// Makes the folder, if need be.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let written = self.config.write(folder);
        written.with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(nn::save(self, folder.join(WEIGHTS))?)
    }

    /// Refuses a folder whose adapters are of another kind or for another model.
    pub fn check_same_as(&self, folder: &Path) -> Result<()> {
        let theirs = LoraConfig::read(folder)?;
        let [found, wanted] =
            [&theirs, &self.config].map(|it| format!("rank {} for {}", it.rank, it.model));
        ensure!(
            theirs == self.config,
            "{} has adapters of {found}, not of {wanted}",
            folder.display()
        );
        Ok(())
    }

    /// The mean cross-entropy of the adapted model's predictions of `next`.
    pub fn loss(&self, model: &Gpt2<E>, ids: &Ids, next: &Ids) -> Tensor<R0> {
        let mut x = tensor!(x[b, t, c] = model.tokens[ids[b, t], c] + model.positions[0 + t, c]);
        for (adapters, frozen) in self.blocks.iter().zip(&model.blocks) {
            x = if self.recomputes {
                let (adapters, frozen) = (adapters.clone(), frozen.clone());
                indicial::recompute(&x, move |x| adapters.forward(&frozen, x))
            } else {
                adapters.forward(frozen, &x)
            };
        }
        let x = model.norm.forward(&x);
        // In half precision, a logit near -100 would be a multiple of 0.5.
        let logits = tensor!(logits[b, t, v] = (x[b, t, c] * model.head[v, c]) as f32);
        nn::cross_entropy(&logits, next)
    }

    /// Adds the adapters to the model's own weights, so that they cost nothing when it runs.
    pub fn merge_into(&self, model: &mut Gpt2<E>) {
        no_grad(|| {
            for (adapters, block) in self.blocks.iter().zip(&mut model.blocks) {
                adapters.qkv.merge_into(&mut block.qkv);
                adapters.merge.merge_into(&mut block.merge);
                adapters.up.merge_into(&mut block.up);
                adapters.down.merge_into(&mut block.down);
            }
        });
    }
}
