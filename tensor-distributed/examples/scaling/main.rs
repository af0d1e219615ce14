//! Prints how many times as fast several ranks of one thread each train a small transformer as one rank does:
//! `cargo run --release --example scaling [ranks]`. It calls `mpirun` itself.

mod transformer;

use indicial::prelude::*;
use indicial_distributed::{Reduction, World};
use std::{
    env,
    error::Error,
    process::{Command, ExitCode, Stdio},
    time::Instant,
};
use transformer::{Dimensions, Transformer};

const DIMENSIONS: Dimensions = Dimensions {
    alphabet: 96,
    context: 128,
    width: 128,
    blocks: 4,
};
/// The whole batch, whatever the number of ranks.
const BATCH: usize = 32;
const WARM_UP_STEPS: usize = 3;
const TIMED_STEPS: usize = 15;
const ROUNDS: usize = 3;
/// The argument of the processes that train.
const WORKER: &str = "--worker";

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Rank 0 prints the seconds of a step, the seconds that it spent in `average`, and the last loss.
fn train() -> Outcome<()> {
    let world = World::init()?;
    let rng = &mut Rng::new(0);
    let examples = BATCH * (WARM_UP_STEPS + TIMED_STEPS);
    let text = DIMENSIONS.text(examples, rng);
    let mut model = Transformer::new(DIMENSIONS, rng);
    world.broadcast(&mut model)?;
    let mut optimizer = nn::AdamW::new(1e-3);

    let mut start = Instant::now();
    let mut averaging = 0.0;
    let mut loss = Tensor::zeros();
    for (step, share) in world.shuffled_batches(examples, BATCH, rng)?.enumerate() {
        if step == WARM_UP_STEPS {
            world.barrier()?;
            start = Instant::now();
            averaging = 0.0;
        }
        loss = model.loss(&text, &share.positions) * share.weight;
        let mut gradients = loss.backward();
        let before = Instant::now();
        world.average(&model, &mut gradients)?;
        averaging += before.elapsed().as_secs_f64();
        optimizer.step(&mut model, &gradients);
    }
    let loss = world.all_reduce(&loss, Reduction::Mean)?.item();
    let [step, averaging] =
        [start.elapsed().as_secs_f64(), averaging].map(|all| all / TIMED_STEPS as f64);
    if world.rank() == 0 {
        println!("{step} {averaging} {loss}");
    }
    Ok(())
}

/// The seconds of a step.
fn launch(ranks: usize) -> Outcome<f64> {
    let output = Command::new("mpirun")
        .args(["-n", &ranks.to_string()])
        .arg(env::current_exe()?)
        .arg(WORKER)
        .env("RAYON_NUM_THREADS", "1")
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("cannot run mpirun: {error}"))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<f64> = text.split_whitespace().flat_map(str::parse).collect();
    let (true, &[step, averaging, loss]) = (output.status.success(), &numbers[..]) else {
        return Err(format!("`mpirun -n {ranks}` ended with {}\n{text}", output.status).into());
    };
    println!(
        "-n {ranks}: {:.1} ms a step, {:.1} ms of it in `average`; last loss {loss:.4}",
        1e3 * step,
        1e3 * averaging
    );
    Ok(step)
}

fn compare(ranks: usize) -> Outcome<()> {
    let parameters = nn::parameter_count(&Transformer::new(DIMENSIONS, &mut Rng::new(0)));
    println!(
        "{parameters} parameters, batches of {BATCH} x {} letters",
        DIMENSIONS.context
    );
    let mut ratios = (0..ROUNDS)
        .map(|_| Ok(launch(1)? / launch(ranks)?))
        .collect::<Outcome<Vec<f64>>>()?;
    ratios.sort_by(f64::total_cmp);
    println!(
        "{ranks} ranks are {:.2} times as fast as one (the median of {ratios:.2?})",
        ratios[ROUNDS / 2]
    );
    Ok(())
}

fn main() -> ExitCode {
    let outcome = match env::args().nth(1).as_deref() {
        None => compare(2),
        Some(WORKER) => train(),
        Some(word) => match word.parse() {
            Ok(ranks @ 1..) => compare(ranks),
            _ => Err(format!("`{word}` is not a number of ranks").into()),
        },
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}
