//! Continues a prompt with GPT-2 or Llama.

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use indicial::Device;
use indicial_models::{
    command,
    decoder::Decoder,
    gpt2::Gpt2,
    hub::Source,
    llama::Llama,
    lora::{Lora, LoraConfig},
    sampling::{Sampler, top},
    stored,
};
use serde::Serialize;
use std::{
    io::{self, Write},
    num::NonZero,
    path::PathBuf,
    process::ExitCode,
    time::Instant,
};
use tokenizers::Tokenizer;

/// Continues a prompt with GPT-2 or Llama. Without --temperature or --top-k it takes the likeliest token each time.
#[derive(Parser)]
#[command(name = "generate")]
struct Options {
    /// The text to continue
    prompt: String,
    /// A model on Hugging Face, or a folder with config.json, tokenizer.json and model.safetensors
    /// [default: distilbert/distilgpt2, or the one that --adapter was trained on]
    #[arg(long)]
    model: Option<String>,
    /// A folder that `finetune` wrote
    #[arg(long)]
    adapter: Option<PathBuf>,
    /// How many tokens to add, unless the model ends the text sooner
    #[arg(long, default_value_t = 32)]
    tokens: usize,
    /// Draw tokens at random; higher is wilder [default: 0, or 1 with --top-k]
    #[arg(long, allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Draw only from this many of the likeliest tokens
    #[arg(long)]
    top_k: Option<NonZero<usize>>,
    /// Makes the draws repeatable
    #[arg(long)]
    seed: Option<u64>,
    /// cpu, cuda, or cuda:N
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Print one JSON object and nothing else
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    prompt_ids: Vec<u32>,
    /// At the prompt's last position.
    top5_ids: Vec<u32>,
    top5_logits: Vec<f32>,
    /// The new tokens, also when they were drawn at random.
    greedy_ids: Vec<u32>,
    continuation: String,
}

fn main() -> ExitCode {
    command::exit_code(run(&Options::parse()))
}

fn run(options: &Options) -> Result<()> {
    let sampler = sampler(options)?;
    ensure!(
        !options.prompt.is_empty(),
        "the prompt is empty; give the model some text to continue"
    );
    let source = Source::new(&match (&options.model, &options.adapter) {
        (Some(model), _) => model.clone(),
        (None, Some(adapter)) => LoraConfig::read(adapter)?.model,
        (None, None) => "distilbert/distilgpt2".into(),
    })?;
    let file = |name: &str| source.file(name);
    let config: serde_json::Value =
        stored::config(&source.file("config.json")?, "", &serde_json::Value::Null)?;
    match config["model_type"].as_str() {
        Some("gpt2") | None => {
            let mut model = Gpt2::load(file, &options.device)?;
            if let Some(adapter) = &options.adapter {
                Lora::load(&model, adapter)?.merge_into(&mut model);
            }
            generate(&model, options, &source, sampler)
        }
        Some("llama") => {
            ensure!(
                options.adapter.is_none(),
                "--adapter is for GPT-2, but the model is a Llama"
            );
            let model = Llama::load(file, &options.device)?;
            generate(&model, options, &source, sampler)
        }
        Some(other) => bail!(
            "`model_type` is \"{other}\", but only \"gpt2\" and \"llama\" are compiled in; add it to models/src"
        ),
    }
}

fn generate(
    model: &impl Decoder,
    options: &Options,
    source: &Source,
    mut sampler: Sampler,
) -> Result<()> {
    let tokenizer = command::tokenizer(&source.file("tokenizer.json")?)?;
    let prompt_ids = encode(&tokenizer, options, model.limits().context)?;

    let mut cache = model.cache(prompt_ids.len() + options.tokens);
    let mut logits = model.forward(&prompt_ids, &mut cache)?.to_vec();
    let top5_ids = top(&logits, 5);
    let top5_logits = top5_ids.iter().map(|&id| logits[id as usize]).collect();

    let mut out: Box<dyn Write> = if options.json {
        Box::new(io::sink())
    } else {
        Box::new(io::stdout())
    };
    let mut show = |text: &str| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    show(&options.prompt)?;
    let (mut ids, mut stream, mut shown, start) =
        (Vec::new(), tokenizer.decode_stream(true), 0, Instant::now());
    while ids.len() < options.tokens
        && ids
            .last()
            .is_none_or(|last| !model.limits().ends.contains(last))
    {
        if let Some(&last) = ids.last() {
            logits = model.forward(&[last], &mut cache)?.to_vec();
        }
        ensure!(
            !logits.iter().any(|logit| logit.is_nan()),
            "the logits hold NaN; the weights may be damaged"
        );
        let id = sampler.next(&logits);
        ids.push(id);
        // A character can span tokens, so a token may complete no text yet.
        let text = stream
            .step(id)
            .map_err(anyhow::Error::from_boxed)?
            .unwrap_or_default();
        shown += text.len();
        show(&text)?;
    }
    let continuation = tokenizer
        .decode(&ids, true)
        .map_err(anyhow::Error::from_boxed)?;
    show(&format!(
        "{}\n",
        continuation.get(shown..).unwrap_or_default()
    ))?;

    if options.json {
        let report = Report {
            prompt_ids,
            top5_ids,
            top5_logits,
            greedy_ids: ids,
            continuation,
        };
        writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?;
    } else if ids.len() > 1 {
        eprintln!(
            "{} tokens, {:.1} a second",
            ids.len(),
            (ids.len() - 1) as f64 / start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

fn sampler(options: &Options) -> Result<Sampler> {
    let temperature =
        options
            .temperature
            .unwrap_or(if options.top_k.is_some() { 1.0 } else { 0.0 });
    ensure!(
        temperature.is_finite() && temperature >= 0.0,
        "--temperature is {temperature}, but must be 0 or more"
    );
    let rng = options
        .seed
        .map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    Ok(Sampler {
        temperature,
        top_k: options.top_k.map(NonZero::get),
        rng,
    })
}

/// The prompt's tokens, if they and the new ones fit the model's context.
fn encode(tokenizer: &Tokenizer, options: &Options, context: usize) -> Result<Vec<u32>> {
    let encoded = tokenizer.encode(&options.prompt[..], true);
    let ids = encoded
        .map_err(anyhow::Error::from_boxed)
        .context("cannot tokenize the prompt")?
        .get_ids()
        .to_vec();
    let (len, tokens) = (ids.len(), options.tokens);
    ensure!(
        len > 0,
        "the prompt has no tokens; give the model some text to continue"
    );
    ensure!(
        len <= context,
        "the prompt has {len} tokens, but the model's context is {context}"
    );
    // The last new token is never fed back, so it needs no position.
    let room = context - len + 1;
    ensure!(
        tokens <= room,
        "the prompt's {len} tokens and {tokens} new ones exceed the model's context of {context}; use --tokens {room} or fewer"
    );
    Ok(ids)
}
