//! Trains GPT-2 from scratch.

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicial::prelude::*;
use indicial_models::{
    command,
    corpus::Corpus,
    curve,
    decoder::Limits,
    hub::Source,
    lora::Ids,
    scratch::{self, Gpt, Sizes},
    stored,
};
use std::{
    fs,
    io::{self, Write},
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

/// Trains GPT-2 from scratch, in bf16 and at the sizes of GPT-2 124M unless told otherwise.
#[derive(Parser)]
#[command(name = "pretrain")]
struct Options {
    /// A text in UTF-8, or token ids: integers in a .npy file, or little-endian u16 in a .bin file
    data: PathBuf,
    /// For a text: a model on Hugging Face, or a folder, whose tokenizer.json is used
    #[arg(long, default_value = "openai-community/gpt2")]
    tokenizer: String,
    /// A folder for the model, which `generate --model` reads. If it has a checkpoint, the run goes on from that
    #[arg(long)]
    out: Option<PathBuf>,
    /// The steps of the whole schedule
    #[arg(long, default_value_t = 1000)]
    steps: u64,
    /// The step to stop after, if that is sooner
    #[arg(long)]
    until: Option<u64>,
    /// Passages in a batch
    #[arg(long, default_value = "8")]
    batch: NonZero<usize>,
    /// Tokens in a passage, which is also the model's context
    #[arg(long, default_value = "1024")]
    length: NonZero<usize>,
    /// Blocks of attention and a perceptron
    #[arg(long, default_value = "12")]
    layers: NonZero<usize>,
    /// Values for each token
    #[arg(long, default_value = "768")]
    width: NonZero<usize>,
    /// Heads of attention. They must divide the width
    #[arg(long, default_value = "12")]
    heads: NonZero<usize>,
    /// Tokens that the model knows. A multiple of 64 is fastest
    #[arg(long, default_value = "50304")]
    vocabulary: NonZero<usize>,
    /// The greatest learning rate. It falls to a tenth along a cosine
    #[arg(long, default_value_t = 6e-4)]
    rate: f64,
    /// Steps in which the rate rises [default: a tenth of all]
    #[arg(long)]
    warm_up: Option<u64>,
    /// Steps between lines of output
    #[arg(long, default_value = "10")]
    log_every: NonZero<u64>,
    /// Steps between checkpoints
    #[arg(long, default_value = "1000")]
    save_every: NonZero<u64>,
    /// Picks the first weights and the passages
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Keep weights and activations in f32
    #[arg(long)]
    f32: bool,
    /// cpu, cuda, or cuda:N
    #[arg(long, default_value = "cpu")]
    device: Device,
}

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const CHECKPOINT: &str = "checkpoint.safetensors";

fn main() -> ExitCode {
    command::exit_code(match Options::parse() {
        options if options.f32 => train::<f32>(&options),
        options => train::<bf16>(&options),
    })
}

impl Options {
    fn sizes(&self) -> Result<Sizes> {
        stored::share(("--width", self.width.get()), ("--heads", self.heads.get()))?;
        Ok(Sizes {
            vocabulary: self.vocabulary.get(),
            context: self.length.get(),
            width: self.width.get(),
            heads: self.heads.get(),
            layers: self.layers.get(),
        })
    }

    /// The data, and the file of its tokenizer if it is a text.
    fn corpus(&self) -> Result<(Corpus, Option<PathBuf>)> {
        let limits = Limits {
            vocabulary: self.vocabulary.get(),
            context: self.length.get(),
            ends: vec![],
        };
        if let Some(corpus) = Corpus::read_ids(&self.data, self.length, &limits)? {
            return Ok((corpus, None));
        }
        let path = Source::new(&self.tokenizer)?.file("tokenizer.json")?;
        let corpus = Corpus::read(
            &self.data,
            &command::tokenizer(&path)?,
            self.length,
            &limits,
        )?;
        Ok((corpus, Some(path)))
    }
}

fn flags(
    Sizes {
        vocabulary,
        context,
        width,
        heads,
        layers,
    }: Sizes,
) -> String {
    format!(
        "--layers {layers} --width {width} --heads {heads} --length {context} --vocabulary {vocabulary}"
    )
}

/// Writes what `generate` needs besides the weights.
fn describe(out: &Path, sizes: Sizes, tokenizer: Option<&Path>) -> Result<()> {
    let mut config = serde_json::to_value(sizes)?;
    config["model_type"] = "gpt2".into();
    fs::create_dir_all(out)?;
    fs::write(out.join(CONFIG), format!("{config:#}\n"))?;
    if let Some(path) = tokenizer {
        fs::write(out.join("tokenizer.json"), fs::read(path)?)?;
    }
    Ok(())
}

fn train<E: Float>(options: &Options) -> Result<()> {
    let Options {
        rate,
        steps,
        device,
        ..
    } = options;
    ensure!(
        *rate > 0.0 && rate.is_finite(),
        "--rate is {rate}, but must be above 0"
    );
    let (sizes, (corpus, tokenizer)) = (options.sizes()?, options.corpus()?);
    let mut passages = Rng::new(options.seed);
    let mut model = Gpt::<E>::new(sizes, &mut passages.split());
    nn::to(&mut model, device);
    let (mut optimizer, mut losses) = (scratch::optimizer(*rate), Vec::new());
    match &options.out {
        Some(out) if out.join(CHECKPOINT).exists() => {
            let found: Sizes = stored::json(&out.join(CONFIG))?;
            ensure!(
                found == sizes,
                "{} has a model of {}, not of {}",
                out.display(),
                flags(found),
                flags(sizes)
            );
            passages = nn::load_training(&mut model, &mut optimizer, out.join(CHECKPOINT))?;
            losses = curve::load(out, optimizer.steps())?;
            eprintln!("resuming {} at step {}", out.display(), losses.len());
        }
        Some(out) => {
            let (weights, name) = (out.join(WEIGHTS), out.display());
            ensure!(
                !weights.exists(),
                "{name} has a model but no checkpoint to go on from; name another --out"
            );
            describe(out, sizes, tokenizer.as_deref())
                .with_context(|| format!("cannot write to {name}"))?;
        }
        None => {}
    }
    eprintln!("{} parameters, on {device}", nn::parameter_count(&model));

    let schedule = nn::Schedule::cosine(*rate, rate / 10.0, *steps)
        .warm_up(options.warm_up.unwrap_or(steps / 10));
    let loss = |model: &mut Gpt<E>, [ids, next]: &[Ids; 2], _: &mut Rng| model.loss(ids, next);
    let mut step = nn::TrainingStep::new(loss).clip(1.0).schedule(schedule);
    let (end, mut no_draws) = (
        options.until.map_or(*steps, |it| it.min(*steps)),
        Rng::new(0),
    );
    // Reading a loss waits for the device, so they are read only to be shown.
    let (mut unread, mut start) = (Vec::new(), Instant::now());
    loop {
        if optimizer.steps() < end {
            let batch = corpus.draw(options.batch, &mut passages, device);
            unread.push(step.run(&mut model, &mut optimizer, &mut no_draws, &batch)?);
        }
        let done = optimizer.steps();
        let saves = done % options.save_every == 0 || done >= end;
        if !unread.is_empty() && (saves || done % options.log_every == 0) {
            let count = unread.len();
            losses.extend(unread.drain(..).map(|it| it.item()));
            let loss = losses[losses.len() - count..].iter().sum::<f32>() / count as f32;
            let pace = (count * options.batch.get() * sizes.context) as f64
                / start.elapsed().as_secs_f64();
            writeln!(
                io::stdout(),
                "step {done}: loss {loss:.4}, {pace:.0} tokens a second"
            )?;
            ensure!(loss.is_finite(), "the loss is {loss}; lower --rate");
            start = Instant::now();
        }
        if let Some(out) = options.out.as_ref().filter(|_| saves) {
            curve::save(&losses, out)?;
            nn::save_training(&model, &optimizer, &passages, out.join(CHECKPOINT))?;
            nn::save(&model, out.join(WEIGHTS))?;
            start = Instant::now();
        }
        if done >= end {
            return Ok(());
        }
    }
}
