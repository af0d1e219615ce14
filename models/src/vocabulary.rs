//! The tokenizer that a GGUF file describes.

use crate::stored::{required, setting};
use anyhow::{Context, Result, bail, ensure};
use indicial::{Gguf, GgufValue};
use tokenizers::{
    AddedToken, PreTokenizerWrapper, SplitDelimiterBehavior, Tokenizer,
    decoders::{self, byte_fallback::ByteFallback, fuse::Fuse, strip::Strip},
    models::bpe::{BPE, Merges, Vocab},
    normalizers::{self, Prepend, Replace},
    pre_tokenizers::{
        byte_level::ByteLevel,
        digits::Digits,
        sequence::Sequence,
        split::{Split, SplitPattern},
    },
    processors::template::{SpecialToken, TemplateProcessing},
};

/// Values of `tokenizer.ggml.token_type`.
const UNKNOWN: i64 = 2;
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;

/// How SentencePiece writes a space.
const SPACE: &str = "▁";

fn failure(error: tokenizers::Error) -> anyhow::Error {
    anyhow::Error::from_boxed(error).context("its tokenizer is damaged")
}

fn texts<'a>(value: GgufValue<'a>) -> Option<Vec<&'a str>> {
    value.items()?.map(GgufValue::as_str).collect()
}

/// The id and the text of a token with a role, such as `bos` or `eos`.
pub fn special<'a>(file: &'a Gguf, role: &str) -> Result<Option<(u32, &'a str)>> {
    let key = format!("tokenizer.ggml.{role}_token_id");
    let Some(id) = setting(file, &key, |id| u32::try_from(id.as_u64()?).ok())? else {
        return Ok(None);
    };
    let text = required(file, "tokenizer.ggml.tokens", GgufValue::items)?.nth(id as usize);
    let text = text
        .and_then(GgufValue::as_str)
        .with_context(|| format!("`{key}` is {id}, which is no token"))?;
    Ok(Some((id, text)))
}

pub fn tokenizer(file: &Gguf) -> Result<Tokenizer> {
    let tokens = required(file, "tokenizer.ggml.tokens", texts)?;
    let (mut tokenizer, starts_by_default) = match required(
        file,
        "tokenizer.ggml.model",
        GgufValue::as_str,
    )? {
        "gpt2" => of_bytes(file, &tokens)?,
        "llama" => (sentence_piece(file, &tokens)?, true),
        other => bail!(
            "`tokenizer.ggml.model` is \"{other}\", but only \"gpt2\" and \"llama\" are supported"
        ),
    };
    let kinds = setting(file, "tokenizer.ggml.token_type", GgufValue::items)?;
    let whole = |(text, kind): (&&str, GgufValue)| match kind.as_i64()? {
        kind @ (UNKNOWN | CONTROL | USER_DEFINED) => {
            Some(AddedToken::from(*text, kind != USER_DEFINED).normalized(false))
        }
        _ => None,
    };
    tokenizer
        .add_tokens(
            tokens
                .iter()
                .zip(kinds.into_iter().flatten())
                .filter_map(whole),
        )
        .map_err(failure)?;

    let (mut template, mut marks) = (vec!["$A"], vec![]);
    for (role, by_default, place) in [("eos", false, 1), ("bos", starts_by_default, 0)] {
        let is_added = setting(
            file,
            &format!("tokenizer.ggml.add_{role}_token"),
            GgufValue::as_bool,
        )?;
        if let Some((id, text)) = special(file, role)?.filter(|_| is_added.unwrap_or(by_default)) {
            template.insert(place, role);
            marks.push(
                SpecialToken::new(role.into(), vec![id], vec![text.into()]).map_err(failure)?,
            );
        }
    }
    let mut marking = TemplateProcessing::builder();
    marking
        .try_single(template)
        .map_err(anyhow::Error::msg)?
        .special_tokens(marks);
    tokenizer.with_post_processor(Some(marking.build()?));
    Ok(tokenizer)
}

fn numbered(tokens: &[&str]) -> Vocab {
    tokens.iter().map(|&text| text.into()).zip(0..).collect()
}

/// Pairs of bytes are merged within words, as in GPT-2. Also says whether a text starts with a mark unless the file says no.
fn of_bytes(file: &Gguf, tokens: &[&str]) -> Result<(Tokenizer, bool)> {
    // Llama 3 and Qwen2 differ only in how many digits make a word.
    let words = |digits: u8| {
        let pattern = format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        );
        let split = Split::new(
            SplitPattern::Regex(pattern),
            SplitDelimiterBehavior::Isolated,
            false,
        );
        split
            .map(|split| vec![split.into(), ByteLevel::new(false, false, false).into()])
            .map_err(failure)
    };
    let as_gpt2 = ByteLevel::new(false, false, true);
    let name = setting(file, "tokenizer.ggml.pre", GgufValue::as_str)?.unwrap_or("default");
    let is_llama3 = ["llama3", "llama-v3", "llama-bpe"].contains(&name);
    let splits: Vec<PreTokenizerWrapper> = match name {
        "gpt-2" | "default" => vec![as_gpt2.into()],
        "smollm" => vec![Digits::new(true).into(), as_gpt2.into()],
        "qwen2" | "deepseek-r1-qwen" => words(1)?,
        _ if is_llama3 => words(3)?,
        _ => bail!(
            "`tokenizer.ggml.pre` is \"{name}\", but only those of GPT-2, SmolLM, Llama 3 and Qwen2 are supported"
        ),
    };
    let pair = |merge: GgufValue| {
        merge
            .as_str()?
            .split_once(' ')
            .map(|(a, b)| (a.into(), b.into()))
    };
    let merges: Merges = required(file, "tokenizer.ggml.merges", |all| {
        all.items()?.map(pair).collect()
    })?;
    let model = BPE::builder()
        .vocab_and_merges(numbered(tokens), merges)
        .ignore_merges(is_llama3);
    let mut tokenizer = Tokenizer::new(model.build().map_err(failure)?);
    tokenizer
        .with_pre_tokenizer(Some(Sequence::new(splits)))
        .with_decoder(Some(as_gpt2));
    Ok((tokenizer, is_llama3))
}

/// Any two pieces that spell a token are merged, those with the best score first, as in Llama 2 and Mistral.
fn sentence_piece(file: &Gguf, tokens: &[&str]) -> Result<Tokenizer> {
    let scores: Vec<f64> = required(file, "tokenizer.ggml.scores", |all| {
        all.items()?.map(GgufValue::as_f64).collect()
    })?;
    ensure!(
        scores.len() == tokens.len(),
        "it has {} scores for {} tokens",
        scores.len(),
        tokens.len()
    );
    let vocabulary = numbered(tokens);
    let mut ranked = Vec::from_iter(tokens.iter().zip(scores));
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let halves = ranked
        .iter()
        .flat_map(|(text, _)| text.char_indices().skip(1).map(|(at, _)| text.split_at(at)));
    let merges = halves.filter(|(a, b)| vocabulary.contains_key(*a) && vocabulary.contains_key(*b));
    let merges = merges.map(|(a, b)| (a.into(), b.into())).collect();
    let mut model = BPE::builder()
        .vocab_and_merges(vocabulary, merges)
        .byte_fallback(true);
    if let Some((_, text)) = special(file, "unknown")? {
        model = model.unk_token(text.into());
    }

    let mut tokenizer = Tokenizer::new(model.build().map_err(failure)?);
    let mut before = vec![Replace::new(" ", SPACE).map_err(failure)?.into()];
    let mut after = vec![
        Replace::new(SPACE, " ").map_err(failure)?.into(),
        ByteFallback::new().into(),
        Fuse::new().into(),
    ];
    if setting(file, "tokenizer.ggml.add_space_prefix", GgufValue::as_bool)?.unwrap_or(true) {
        before.push(Prepend::new(SPACE.into()).into());
        after.push(Strip::new(' ', 1, 0).into());
    }
    tokenizer
        .with_normalizer(Some(normalizers::Sequence::new(before)))
        .map_err(failure)?;
    tokenizer.with_decoder(Some(decoders::sequence::Sequence::new(after)));
    Ok(tokenizer)
}
