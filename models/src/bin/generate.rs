//! Continues a prompt, or chats, with GPT-2 or Llama.

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use indicial::Device;
use indicial_models::{
    chat::{Message, Template},
    command,
    decoder::Decoder,
    gpt2::Gpt2,
    hub::Source,
    llama::Llama,
    lora::{Lora, LoraConfig},
    sampling::Sampler,
    session::{Report, Session},
    stored, vocabulary,
};
use std::{
    io::{self, IsTerminal, Write},
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
};
use tokenizers::Tokenizer;

/// Continues a prompt, or chats, with GPT-2 or Llama. Unless told to draw, it takes the likeliest token each time.
#[derive(Parser)]
#[command(name = "generate")]
struct Options {
    /// The text to continue, or the first message of a chat
    #[arg(required_unless_present = "chat")]
    prompt: Option<String>,
    /// A model on Hugging Face, a folder with one, or a GGUF file, also as owner/model/file.gguf
    /// [default: distilbert/distilgpt2, HuggingFaceTB/SmolLM2-135M-Instruct for --chat, or the one that --adapter was trained on]
    #[arg(long)]
    model: Option<String>,
    /// A folder that `finetune` wrote
    #[arg(long)]
    adapter: Option<PathBuf>,
    /// Use the model's chat template, and reply to each line of the input too
    #[arg(long)]
    chat: bool,
    /// The system message of a chat
    #[arg(long, requires = "chat")]
    system: Option<String>,
    /// How many tokens to add, unless the model ends the text sooner [default: 32, or 512 for each reply]
    #[arg(long)]
    tokens: Option<usize>,
    /// Draw tokens at random; higher is wilder [default: 0, or 1 with --top-k or --top-p]
    #[arg(long, allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Draw only from this many of the likeliest tokens
    #[arg(long)]
    top_k: Option<NonZero<usize>>,
    /// Draw only from the likeliest tokens that together have this probability
    #[arg(long, allow_negative_numbers = true)]
    top_p: Option<f64>,
    /// Makes the draws repeatable
    #[arg(long)]
    seed: Option<u64>,
    /// cpu, cuda, or cuda:N
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Print one JSON object, or a line with one for each reply, and nothing else
    #[arg(long)]
    json: bool,
}

/// What turns texts into tokens.
struct Language {
    tokenizer: Tokenizer,
    template: Option<Template>,
}

fn main() -> ExitCode {
    command::exit_code(run(&Options::parse()))
}

fn run(options: &Options) -> Result<()> {
    let sampler = options.sampler()?;
    ensure!(
        options.chat || options.prompt.as_deref() != Some(""),
        "the prompt is empty; give the model some text to continue"
    );
    let model = match (&options.model, &options.adapter) {
        (Some(model), _) => model.clone(),
        (None, Some(adapter)) => LoraConfig::read(adapter)?.model,
        (None, None) if options.chat => "HuggingFaceTB/SmolLM2-135M-Instruct".into(),
        (None, None) => "distilbert/distilgpt2".into(),
    };
    let refuse_adapter = || {
        ensure!(
            options.adapter.is_none(),
            "--adapter is for GPT-2, but the model is a Llama"
        );
        Ok(())
    };
    if let Some(path) = Source::single_file(&model)? {
        let (model, language) = refuse_adapter().and_then(|()| from_gguf(&path, options))?;
        return generate(&model, language, options, sampler);
    }
    let source = Source::new(&model)?;
    let file = |name: &str| source.file(name);
    let language = || {
        anyhow::Ok(Language {
            tokenizer: command::tokenizer(&file("tokenizer.json")?)?,
            template: options.chat.then(|| Template::load(file)).transpose()?,
        })
    };
    let config: serde_json::Value = stored::json(&file("config.json")?)?;
    match config["model_type"].as_str() {
        Some("gpt2") | None => {
            let mut model = Gpt2::load(file, &options.device)?;
            if let Some(adapter) = &options.adapter {
                Lora::load(&model, adapter)?.merge_into(&mut model);
            }
            generate(&model, language()?, options, sampler)
        }
        Some("llama" | "mistral" | "qwen2") => {
            refuse_adapter()?;
            generate(
                &Llama::load(file, &options.device)?,
                language()?,
                options,
                sampler,
            )
        }
        Some(other) => bail!(
            "`model_type` is \"{other}\", but only \"gpt2\", \"llama\", \"mistral\" and \"qwen2\" are supported; add it to models/src"
        ),
    }
}

fn from_gguf(path: &Path, options: &Options) -> Result<(Llama, Language)> {
    let file = stored::map_gguf(path)?;
    // The weights have lost far more bits than this costs the activations.
    Device::cpu().allow_tf32(true);
    let read = || {
        let language = Language {
            tokenizer: vocabulary::tokenizer(&file)?,
            template: options.chat.then(|| Template::of_gguf(&file)).transpose()?,
        };
        anyhow::Ok((Llama::from_gguf(&file, &options.device)?, language))
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

fn generate(
    model: &impl Decoder,
    language: Language,
    options: &Options,
    sampler: Sampler,
) -> Result<()> {
    let mut session = Session::new(
        model,
        &language.tokenizer,
        sampler,
        options.top_p.unwrap_or(1.0),
    );
    let context = model.limits().context;
    if let Some(template) = &language.template {
        session.ends.extend(
            template
                .end()
                .and_then(|text| language.tokenizer.token_to_id(text)),
        );
        return chat(session, &language.tokenizer, template, context, options);
    }
    let (prompt, tokens) = (
        options.prompt.as_deref().unwrap_or_default(),
        options.tokens.unwrap_or(32),
    );
    let ids = encode(&language.tokenizer, prompt, true)?;
    drop(language);
    command::return_freed_memory();
    let (len, room) = (ids.len(), room(&ids, context)?);
    ensure!(
        tokens <= room,
        "the prompt's {len} tokens and {tokens} new ones exceed the model's context of {context}; use --tokens {room} or fewer"
    );
    options.show(prompt)?;
    options.finish(&session.extend(ids, tokens, true, |text| options.show(text))?)
}

/// `is_marked` adds what the tokenizer puts around every text.
fn encode(tokenizer: &Tokenizer, text: &str, is_marked: bool) -> Result<Vec<u32>> {
    let encoded = tokenizer
        .encode(text, is_marked)
        .map_err(anyhow::Error::from_boxed);
    Ok(encoded
        .context("cannot tokenize the prompt")?
        .get_ids()
        .to_vec())
}

/// How many tokens can follow a prompt. The last is never fed back, so it needs no position.
fn room(ids: &[u32], context: usize) -> Result<usize> {
    let len = ids.len();
    ensure!(
        len > 0,
        "the prompt has no tokens; give the model some text to continue"
    );
    ensure!(
        len <= context,
        "the prompt has {len} tokens, but the model's context is {context}"
    );
    Ok(context - len + 1)
}

fn chat(
    mut session: Session<impl Decoder>,
    tokenizer: &Tokenizer,
    template: &Template,
    context: usize,
    options: &Options,
) -> Result<()> {
    let message = |role, content| Message { role, content };
    let mut messages = Vec::from_iter(options.system.clone().map(|text| message("system", text)));
    let (first_turn, tokens) = (messages.len(), options.tokens.unwrap_or(512));
    let typed = std::iter::from_fn(|| {
        if io::stdin().is_terminal() {
            eprint!("> ");
        }
        io::stdin().lines().next()
    });
    for text in options.prompt.clone().map(Ok).into_iter().chain(typed) {
        let text = text.context("cannot read the input")?;
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            continue;
        }
        messages.push(message("user", text.into()));
        let ids = loop {
            // The template writes the marks itself.
            let ids = encode(tokenizer, &template.render(&messages)?, false)?;
            if ids.len() + tokens.min(context / 4) <= context || messages.len() == first_turn + 1 {
                break ids;
            }
            eprintln!(
                "warning: the model's context of {context} tokens is full, so it forgets the oldest turn"
            );
            messages.drain(first_turn..first_turn + 2);
        };
        let most = tokens.min(room(&ids, context)?);
        let report = session.extend(ids, most, false, |text| options.show(text))?;
        options.finish(&report)?;
        messages.push(message("assistant", report.continuation));
    }
    Ok(())
}

impl Options {
    fn sampler(&self) -> Result<Sampler> {
        let is_narrowed = self.top_k.is_some() || self.top_p.is_some();
        let temperature = self
            .temperature
            .unwrap_or(if is_narrowed { 1.0 } else { 0.0 });
        ensure!(
            temperature.is_finite() && temperature >= 0.0,
            "--temperature is {temperature}, but must be 0 or more"
        );
        let top_p = self.top_p.unwrap_or(1.0);
        ensure!(
            top_p > 0.0 && top_p <= 1.0,
            "--top-p is {top_p}, but must be above 0 and at most 1"
        );
        Ok(Sampler {
            temperature,
            top_k: self.top_k.map(NonZero::get),
            rng: self
                .seed
                .map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
        })
    }

    fn show(&self, text: &str) -> io::Result<()> {
        if self.json {
            return Ok(());
        }
        let mut out = io::stdout();
        out.write_all(text.as_bytes()).and_then(|()| out.flush())
    }

    fn finish(&self, report: &Report) -> Result<()> {
        self.show("\n")?;
        let count = report.greedy_ids.len();
        if self.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(report)?)?;
        } else if count > 1 {
            eprintln!(
                "{count} tokens, {:.1} a second",
                (count - 1) as f64 / report.seconds
            );
        }
        Ok(())
    }
}
