//! A model in a GGUF file.

use super::{
    Attention, Llama,
    load::{Names, Settings},
};
use crate::{
    decoder::Limits,
    stored::{self, required, setting},
    weights::Weights,
};
use anyhow::{Result, bail, ensure};
use indicial::{Gguf, GgufValue, prelude::*};

const NAMES: Names = Names {
    tokens: "token_embd",
    blocks: "blk",
    norm: "output_norm",
    head: "output",
    block: [
        "attn_norm",
        "attn_q",
        "attn_k",
        "attn_v",
        "attn_output",
        "ffn_norm",
        "ffn_gate",
        "ffn_up",
        "ffn_down",
    ],
};

/// What each frequency is divided by, which is how these files give Llama 3's scaling.
const DIVISORS: &str = "rope_freqs.weight";

/// The architecture's keys that are heeded or mean nothing. Any other might change the maths, unless it is zero.
const KEYS: [&str; 17] = [
    "block_count",
    "context_length",
    "embedding_length",
    "feed_forward_length",
    "vocab_size",
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.value_length",
    "attention.layer_norm_rms_epsilon",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.scale_linear",
    "rope.scaling.type",
    "rope.scaling.factor",
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
];

/// Many files name only one end, and count on the reader to know these.
const END_TEXTS: [&str; 5] = [
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
];

fn count(value: GgufValue) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

impl Llama {
    /// Takes the settings and the weights from one file, where they stay.
    pub fn from_gguf(file: &Gguf, device: &Device) -> Result<Self> {
        let family = required(file, "general.architecture", GgufValue::as_str)?;
        ensure!(
            ["llama", "qwen2"].contains(&family),
            "`general.architecture` is \"{family}\", but only \"llama\" and \"qwen2\" are supported"
        );
        refuse_the_unknown(file, family)?;
        let key = |name: &str| format!("{family}.{name}");
        let size = |name: &str| required(file, &key(name), count);
        let number = |name: &str| setting(file, &key(name), GgufValue::as_f64);

        let (width, heads) = (size("embedding_length")?, size("attention.head_count")?);
        let heads = (&key("attention.head_count")[..], heads);
        let groups = setting(file, &key("attention.head_count_kv"), count)?.unwrap_or(heads.1);
        let head = setting(file, &key("attention.key_length"), count)?;
        let head = head.map_or_else(
            || stored::share((&key("embedding_length"), width), heads),
            Ok,
        )?;
        for name in ["attention.value_length", "rope.dimension_count"].map(key) {
            let len = setting(file, &name, count)?.unwrap_or(head);
            ensure!(
                len == head,
                "`{name}` is {len}, but must be the size of a head, {head}"
            );
        }
        let slowing = match setting(file, &key("rope.scaling.type"), GgufValue::as_str)? {
            Some("none") => None,
            Some("linear") | None => {
                number("rope.scaling.factor")?.or(number("rope.scale_linear")?)
            }
            Some(other) => bail!(
                "`{}` is \"{other}\", but only \"none\" and \"linear\" are supported",
                key("rope.scaling.type")
            ),
        };
        let slowing = slowing.filter(|it| *it != 0.0).unwrap_or(1.0);

        let settings = Settings {
            limits: limits(file, size("context_length")?)?,
            layers: size("block_count")?,
            width: Dyn(width),
            inner: Dyn(size("feed_forward_length")?),
            attention: Attention {
                groups: Dyn(groups),
                heads: Dyn(stored::share(
                    heads,
                    (&key("attention.head_count_kv"), groups),
                )?),
                head: Dyn(head),
                window: u32::MAX as usize,
                has_adjacent_pairs: family == "llama",
            },
            eps: required(
                file,
                &key("attention.layer_norm_rms_epsilon"),
                GgufValue::as_f64,
            )?,
            base: number("rope.freq_base")?.unwrap_or(1e4),
            is_tied: true,
        };
        let weights = Weights::of_gguf(file, device);
        let divisors = weights
            .has(DIVISORS)
            .then(|| weights.tensor::<_, f64>(DIVISORS, (Dyn::<'p'>(head / 2),)));
        let divisors = divisors.transpose()?.map(|it| it.to_vec());
        let scaled = |pair: usize, frequency: f64| {
            frequency / slowing / divisors.as_ref().map_or(1.0, |it| it[pair])
        };
        settings.model(&NAMES, [&weights; 2], |own, _| own.has("bias"), scaled)
    }
}

fn limits(file: &Gguf, context: usize) -> Result<Limits> {
    let tokens = required(file, "tokenizer.ggml.tokens", GgufValue::items)?;
    let vocabulary = tokens.len();
    let is_end = |token: GgufValue| token.as_str().is_some_and(|text| END_TEXTS.contains(&text));
    let mut ends = Vec::from_iter((0..).zip(tokens).filter(|it| is_end(it.1)).map(|it| it.0));
    for kind in ["eos", "eot", "eom"] {
        let key = format!("tokenizer.ggml.{kind}_token_id");
        ends.extend(setting(file, &key, |id| u32::try_from(id.as_u64()?).ok())?);
    }
    ends.sort_unstable();
    ends.dedup();
    Ok(Limits {
        vocabulary,
        context,
        ends,
    })
}

fn refuse_the_unknown(file: &Gguf, family: &str) -> Result<()> {
    if let Some(parts @ 2..) = setting(file, "split.count", count)? {
        bail!(
            "it is one of {parts} parts (`split.count`); join them with `llama-gguf-split --merge`"
        );
    }
    for key in file.keys() {
        let is_unknown = key
            .strip_prefix(&format!("{family}."))
            .is_some_and(|it| !KEYS.contains(&it));
        if let Some(value) = file
            .metadata(&key)
            .filter(|it| is_unknown && it.as_f64() != Some(0.0))
        {
            bail!("`{key}` is {value:?}, and that setting is not supported");
        }
    }
    for name in file.names() {
        let is_known = match Vec::from_iter(name.split('.'))[..] {
            ["blk", _, part, "weight"] => NAMES.block.contains(&part),
            ["blk", _, part, "bias"] => NAMES.block.contains(&part) && !part.ends_with("norm"),
            [part, "weight"] => {
                name == DIVISORS || [NAMES.tokens, NAMES.norm, NAMES.head].contains(&part)
            }
            _ => false,
        };
        ensure!(
            is_known,
            "tensor `{name}` belongs to a variant that is not supported"
        );
    }
    Ok(())
}
