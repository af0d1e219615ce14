//! Times formulas on a GPU beside PyTorch, and compares their results:
//! `cargo run --release --example gpu_rows -- [--device cuda] [--shrink 1] [--alone] [--trace] [row]...`.
//!
//! `PYTHON` names a Python with `torch`. `--shrink` divides the large sizes, for a smaller device. `--alone` leaves
//! PyTorch out, and `--trace` lists our kernels.

mod peer;
mod rows;
mod setting;
mod steps;

use indicial::prelude::*;
use peer::Peers;
use rows::ROWS;
use serde_json::Value;
use setting::{Row, Setting};
use std::{env, error::Error, process::ExitCode, time::Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TURNS: usize = 5;
const TURN_SECONDS: f64 = 0.04;

/// The seconds of one call: the least mean of several turns, each of which ends when the device is idle.
fn time(device: &Device, work: &mut dyn FnMut()) -> Result<f64> {
    let mut turn = |calls: usize| -> Result<f64> {
        let start = Instant::now();
        (0..calls).for_each(|_| work());
        device.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    // A training step is recorded in its second call.
    turn(2)?;
    let calls = (TURN_SECONDS / turn(3)?).ceil() as usize;
    (0..TURNS).try_fold(f64::MAX, |least, _| Ok(least.min(turn(calls)?)))
}

/// The greatest difference between the two samples, as a share of the greatest value.
fn difference(ours: &[f32], theirs: &Value) -> Result<f32> {
    let theirs: Vec<f32> = serde_json::from_value(theirs.clone())?;
    if ours.len() != theirs.len() || ours.iter().any(|value| value.is_nan()) {
        return Ok(f32::INFINITY);
    }
    let greatest = ours
        .iter()
        .zip(&theirs)
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, f32::max);
    Ok(greatest
        / theirs
            .iter()
            .fold(f32::MIN_POSITIVE, |most, value| value.abs().max(most)))
}

fn run() -> Result<()> {
    let (mut device, mut shrink, mut names) = ("cuda".to_owned(), 1, Vec::new());
    let (mut is_alone, mut shows_kernels) = (false, false);
    let mut words = env::args().skip(1);
    while let Some(word) = words.next() {
        match word.as_str() {
            "--device" => device = words.next().ok_or("`--device` needs a name")?,
            "--alone" => is_alone = true,
            "--trace" => shows_kernels = true,
            "--shrink" => {
                let factor = words.next().and_then(|factor| factor.parse().ok());
                shrink = factor
                    .filter(|&factor| factor > 0)
                    .ok_or("`--shrink` needs a number above 0")?;
            }
            _ if ROWS.iter().any(|(name, _)| *name == word) => names.push(word),
            _ => {
                let all = ROWS
                    .iter()
                    .map(|(name, _)| *name)
                    .collect::<Vec<_>>()
                    .join(", ");
                return Err(format!("`{word}` is not a row; those are {all}").into());
            }
        }
    }
    let setting = Setting {
        device: device.parse()?,
        shrink,
    };
    let rows = ROWS
        .iter()
        .filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name));
    let names = Vec::from_iter(rows.clone().map(|it| it.0));
    let mut peers = (!is_alone)
        .then(|| Peers::start(&names, &setting))
        .transpose()?;
    let mut wrong = Vec::new();
    println!("times in µs; the ratio is PyTorch's best over ours");
    println!(
        "{:<24}{:>12}{:>12}{:>12}{:>12}{:>12}{:>8}{:>12}",
        "row", "first call", "ours", "eager", "compiled", "fused", "ratio", "difference"
    );
    for (number, (name, prepare)) in rows.enumerate() {
        let Row {
            mut work,
            first_seconds,
            sample,
            tolerance,
        } = prepare(&setting)?;
        let ours = time(&setting.device, &mut work)?;
        print!(
            "{name:<24}{:>12.0}{:>12.1}",
            first_seconds * 1e6,
            ours * 1e6
        );
        if shows_kernels {
            println!("\n{}", indicial::trace(&mut work).1);
        }
        drop(work);
        setting.device.release_cached_memory()?;
        let Some(theirs) = peers.as_mut().and_then(|it| it.time(number, name)) else {
            println!(
                "{}",
                if is_alone {
                    ""
                } else {
                    "  PyTorch did not run"
                }
            );
            continue;
        };
        let times = ["eager", "compiled", "fused"].map(|way| theirs[way].as_f64());
        for time in times {
            print!(
                "{:>12}",
                time.map_or("-".into(), |time| format!("{:.1}", time * 1e6))
            );
        }
        let best = times.into_iter().flatten().fold(f64::MAX, f64::min);
        let difference = difference(&sample, &theirs["sample"])?;
        println!("{:>8.2}{difference:>12.1e}", best / ours);
        wrong.extend((difference > tolerance).then_some(*name));
    }
    if wrong.is_empty() {
        Ok(())
    } else {
        Err(format!("results differ from PyTorch's: {}", wrong.join(", ")).into())
    }
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
