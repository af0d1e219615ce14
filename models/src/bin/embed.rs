//! Turns texts into vectors with BERT.

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicial::prelude::*;
use indicial_models::{bert::Bert, command, hub::Source, sentences};
use std::{
    io::{self, Write},
    process::ExitCode,
};
use tokenizers::{PostProcessor, TruncationParams};

/// This many texts go through the model at a time.
const BATCH: usize = 32;

/// Embeds texts, and prints the cosine similarity of each pair.
#[derive(Parser)]
#[command(name = "embed")]
struct Options {
    /// The texts
    #[arg(required = true)]
    texts: Vec<String>,
    /// A model on Hugging Face, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: String,
    /// cpu, cuda, or cuda:N
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Print the embeddings as one JSON object, and nothing else
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    command::exit_code(run(&Options::parse()))
}

fn run(options: &Options) -> Result<()> {
    let source = Source::new(&options.model)?;
    let model = Bert::load(|name| source.file(name), &options.device)?;
    let mut tokenizer = command::tokenizer(&source.file("tokenizer.json")?)?;
    if let Some(max_length) = model.recipe.most_tokens {
        let marks = tokenizer
            .get_post_processor()
            .map_or(0, |it| it.added_tokens(false));
        ensure!(
            max_length > marks,
            "`max_seq_length` is {max_length}, which leaves no room for a text"
        );
        let cut = TruncationParams {
            max_length,
            ..Default::default()
        };
        tokenizer
            .with_truncation(Some(cut))
            .map_err(anyhow::Error::from_boxed)?;
    }
    let encode = |(number, text): (usize, &String)| {
        let text = if model.recipe.is_lower_case {
            text.to_lowercase()
        } else {
            text.clone()
        };
        let encoded = tokenizer
            .encode(text, true)
            .map_err(anyhow::Error::from_boxed);
        let encoded = encoded.with_context(|| format!("cannot tokenize text {number}"))?;
        let ids = encoded.get_ids().to_vec();
        if !encoded.get_overflowing().is_empty() {
            eprintln!(
                "warning: text {number} is cut to the model's maximum of {} tokens",
                ids.len()
            );
        }
        let (len, context) = (ids.len(), model.context());
        ensure!(
            (1..=context).contains(&len),
            "text {number} has {len} tokens, but the model takes 1 to {context}"
        );
        Ok(ids)
    };
    let ids = options
        .texts
        .iter()
        .enumerate()
        .map(encode)
        .collect::<Result<Vec<_>>>()?;
    let batches = ids
        .chunks(BATCH)
        .map(|batch| model.embed(batch))
        .collect::<Result<Vec<_>>>()?;
    let embeddings = batches.concat_as::<0, Dyn<'n'>>();

    let mut out = io::stdout().lock();
    if options.json {
        let rows: Vec<_> = embeddings
            .axis_iter::<0>()
            .map(|row| row.to_vec())
            .collect();
        return Ok(writeln!(
            out,
            r#"{{"ids":{},"embeddings":{}}}"#,
            serde_json::to_string(&ids)?,
            serde_json::to_string(&rows)?
        )?);
    }
    let units = sentences::unit(&embeddings);
    let similarities = tensor!(cosine[i, j] = units[i, c] * units[j, c]);
    for (row, text) in similarities.axis_iter::<0>().zip(&options.texts) {
        row.to_vec()
            .iter()
            .try_for_each(|cosine| write!(out, "{cosine:>6.3} "))?;
        writeln!(out, " {text}")?;
    }
    Ok(())
}
