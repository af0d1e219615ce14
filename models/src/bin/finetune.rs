//! Trains LoRA adapters for GPT-2 on a text file.

use anyhow::{Result, ensure};
use clap::Parser;
use indicial::prelude::*;
use indicial_models::{command, corpus::Corpus, curve, gpt2::Gpt2, hub::Source, lora::*};
use std::{num::NonZero, path::PathBuf, process::ExitCode};

/// Trains LoRA adapters for GPT-2 on a text file. `generate --adapter` loads them.
#[derive(Parser)]
#[command(name = "finetune")]
struct Options {
    /// The text to learn from, in UTF-8
    text: PathBuf,
    /// A GPT-2 on Hugging Face, or a folder with one
    #[arg(long, default_value = "openai-community/gpt2")]
    model: String,
    /// The folder for the results. If it has a checkpoint, the run goes on from that
    #[arg(long, default_value = "adapter")]
    out: PathBuf,
    /// The step to stop after
    #[arg(long, default_value_t = 200)]
    steps: u64,
    /// Passages in a batch
    #[arg(long, default_value = "4")]
    batch: NonZero<usize>,
    /// Batches in a step
    #[arg(long, default_value = "1")]
    accumulate: NonZero<u16>,
    /// Tokens in a passage
    #[arg(long, default_value = "128")]
    length: NonZero<usize>,
    /// The learning rate
    #[arg(long, default_value_t = 5e-4)]
    rate: f64,
    /// The adapters' rank
    #[arg(long, default_value = "8")]
    rank: NonZero<usize>,
    /// Steps between checkpoints
    #[arg(long, default_value = "20")]
    save_every: NonZero<u64>,
    /// Picks the first adapters and the passages
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Keep weights and activations in bf16
    #[arg(long)]
    bf16: bool,
    /// Save memory by running each block twice
    #[arg(long)]
    recompute: bool,
    /// cpu, cuda, or cuda:N
    #[arg(long, default_value = "cpu")]
    device: Device,
}

fn main() -> ExitCode {
    command::exit_code(match Options::parse() {
        options if options.bf16 => train::<bf16>(&options),
        options => train::<f32>(&options),
    })
}

fn train<E: Float>(options: &Options) -> Result<()> {
    let Options { out, rate, .. } = options;
    ensure!(*rate > 0.0, "--rate is {rate}, but must be above 0");
    let source = Source::new(&options.model)?;
    let model = Gpt2::<E>::read(|name| source.file(name), &options.device)?;
    let tokenizer = command::tokenizer(&source.file("tokenizer.json")?)?;
    let text = Corpus::read(&options.text, &tokenizer, options.length, &model.limits)?;

    let mut rng = Rng::new(options.seed);
    let config = LoraConfig::new(source.name()?, options.rank);
    let mut lora = Lora::new(&model, config, &mut rng);
    lora.recomputes = options.recompute;
    let mut optimizer = nn::AdamW::new(*rate);
    let mut losses = Vec::new();
    let checkpoint = out.join("checkpoint.safetensors");
    if checkpoint.exists() {
        lora.check_same_as(out)?;
        rng = nn::load_training(&mut lora, &mut optimizer, &checkpoint)?;
        losses = curve::load(out, optimizer.steps())?;
        eprintln!("resuming {} at step {}", out.display(), losses.len());
    }

    let bar = command::progress(optimizer.steps(), options.steps)?;
    loop {
        let step = optimizer.steps();
        if step % options.save_every == 0 || step >= options.steps {
            lora.save(out)?;
            curve::save(&losses, out)?;
            nn::save_training(&lora, &optimizer, &rng, &checkpoint)?;
        }
        if step >= options.steps {
            return Ok(());
        }
        let mut gradients = Gradients::new();
        let mut loss = 0.0;
        for _ in 0..options.accumulate.get() {
            let [ids, next] = text.draw(options.batch, &mut rng, &options.device);
            let share = lora.loss(&model, &ids, &next) / options.accumulate.get();
            share.backward_into(&mut gradients);
            loss += share.item();
        }
        let norm = nn::clip_gradients(&lora, &mut gradients, 1.0);
        ensure!(norm.is_finite(), "the gradient is {norm}; lower --rate");
        optimizer.rate = nn::Schedule::constant(*rate).warm_up(10).at(step);
        optimizer.step(&mut lora, &gradients);
        losses.push(loss);
        bar.suspend(|| eprintln!("step {}: loss {loss:.4}", step + 1));
        bar.inc(1);
    }
}
