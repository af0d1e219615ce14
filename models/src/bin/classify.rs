//! Says what a photograph shows, with ResNet-18.

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicial::prelude::*;
use indicial_models::{command, hub::Source, resnet::ResNet};
use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

/// timm's files do not name ImageNet's classes, but this model's configuration does.
const IMAGENET_NAMES: &str = "microsoft/resnet-50";

/// Prints the five likeliest classes of a picture.
#[derive(Parser)]
#[command(name = "classify")]
struct Options {
    /// A JPEG or PNG file
    picture: PathBuf,
    /// A timm model on Hugging Face, or a folder with config.json and model.safetensors
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: String,
    /// A file with the name of one class on each line [default: the model's own, or ImageNet's]
    #[arg(long)]
    labels: Option<PathBuf>,
    /// cpu, cuda, or cuda:N
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Print one JSON object and nothing else
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    command::exit_code(run(&Options::parse()))
}

fn run(options: &Options) -> Result<()> {
    let (picture, source) = (
        Tensor::load_image(&options.picture)?,
        Source::new(&options.model)?,
    );
    let (model, config) = ResNet::load(|name| source.file(name), &options.device)?;
    let classes = config.num_classes;
    let names = match (&options.labels, config.label_names) {
        (Some(path), _) => fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?
            .lines()
            .map(String::from)
            .collect(),
        (None, Some(names)) => names,
        (None, None) => {
            let known = (classes == 1000 && matches!(source, Source::Hub(_))).then(imagenet_names);
            let known = known.and_then(|names| {
                names
                    .inspect_err(|error| eprintln!("the classes have no names: {error:#}"))
                    .ok()
            });
            known.unwrap_or_else(|| (0..classes).map(|class| format!("class {class}")).collect())
        }
    };
    ensure!(
        names.len() == classes,
        "there are {} labels for {classes} classes",
        names.len()
    );

    let pixels = config.pretrained_cfg.apply(&picture.to(&options.device))?;
    let logits = model.forward(&pixels.unsqueeze::<0>()).squeeze::<0>();
    let (best, ids) = logits.topk_as::<0, _>(Dyn::<'_'>(classes.min(5)));
    let (chances, ids) = (
        logits.softmax::<0>().index_select::<0, _>(&ids).to_vec(),
        ids.to_vec(),
    );
    let (names, mut out): (Vec<_>, _) = (
        ids.iter().map(|&id| &names[id as usize]).collect(),
        io::stdout().lock(),
    );
    if options.json {
        let report = serde_json::json!({ "top5_ids": ids, "top5_labels": names, "top5_logits": best.to_vec(), "top5_probabilities": chances });
        return Ok(writeln!(out, "{report}")?);
    }
    Ok(chances
        .iter()
        .zip(names)
        .try_for_each(|(chance, name)| writeln!(out, "{:>5.1}%  {name}", 100.0 * chance))?)
}

fn imagenet_names() -> Result<Vec<String>> {
    let config: serde_json::Value = serde_json::from_slice(&fs::read(
        Source::new(IMAGENET_NAMES)?.file("config.json")?,
    )?)?;
    let name = |class: usize| {
        config["id2label"][class.to_string()]
            .as_str()
            .map(String::from)
    };
    (0..1000)
        .map(name)
        .collect::<Option<_>>()
        .with_context(|| format!("{IMAGENET_NAMES} does not list them"))
}
