//! Prints how many tokens a second a Llama reads and writes. It takes a folder or a GGUF file, and `--trace`.

use anyhow::{Context, Result};
use indicial::Device;
use indicial_models::{decoder::Decoder, llama::Llama, stored};
use std::{env, path::PathBuf, time::Instant};

/// The tokens of a prompt, and those that are fed one by one after a few of its first.
const PROMPT: usize = 256;
const STEPS: usize = 64;
const PAST: usize = 8;

fn main() -> Result<()> {
    let path = PathBuf::from(env::args().nth(1).context("name a folder or a GGUF file")?);
    // As `generate` does.
    Device::cpu().allow_tf32(true);
    let model = match path.is_dir() {
        true => Llama::from_folder(&path, &Device::cpu())?,
        false => Llama::from_gguf(&stored::map_gguf(&path)?, &Device::cpu())?,
    };
    let ids = Vec::from_iter((0..PROMPT).map(|n| (n * 7919 % model.limits().vocabulary) as u32));
    let (mut cache, mut rates) = (model.cache(PROMPT), [0.0; 2]);
    // The first round warms up.
    for _ in 0..2 {
        let tasks = [(0, &ids[..], PROMPT), (PAST, &ids[..STEPS], 1)];
        for (rate, (past, ids, piece)) in rates.iter_mut().zip(tasks) {
            cache.truncate(past);
            let start = Instant::now();
            for piece in ids.chunks(piece) {
                model.forward(piece, &mut cache)?;
            }
            *rate = ids.len() as f64 / start.elapsed().as_secs_f64();
        }
    }
    if env::args().any(|word| word == "--trace") {
        for ids in [&ids[..1], &ids] {
            let (outcome, trace) = indicial::trace(|| model.forward(ids, &mut cache));
            outcome?;
            cache.truncate(0);
            eprintln!("{trace}");
        }
    }
    println!(
        r#"{{"prefill": {:.1}, "decode": {:.1}}}"#,
        rates[0], rates[1]
    );
    Ok(())
}
