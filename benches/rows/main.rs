//! Times each row beside PyTorch, after checking that both give the same result.
//!
//! `cargo bench --bench rows -- [names]` runs the rows whose names contain one of the words.

mod peer;
mod table;

use peer::Peer;
use std::{
    env,
    error::Error,
    thread,
    time::{Duration, Instant},
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The contenders take turns this many times, so that a slow spell of the machine hits both.
const ROUNDS: usize = 7;
const TURN: Duration = Duration::from_millis(150);
/// Lets the other side's threads stop spinning.
const REST: Duration = Duration::from_millis(30);

/// Our side of a row.
struct Work {
    /// What the peer needs to compute the same thing.
    inputs: Vec<(Vec<usize>, Vec<f32>)>,
    result: Vec<f32>,
    run: Box<dyn FnMut()>,
}

fn main() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut peer = Peer::start(rayon::current_num_threads())?;
    println!("{}\n\n{:<16} {:>12} {:>12} {:>6}", peer.about, "row", "ours, µs", "PyTorch, µs", "ratio");
    for (name, prepare) in table::ROWS {
        if !words.is_empty() && !words.iter().any(|word| name.contains(word)) {
            continue;
        }
        let Work { inputs, result, mut run } = prepare(&mut peer)?;
        require_equal(&result, &peer.prepare(name, &inputs)?).map_err(|fault| format!("{name}: {fault}"))?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            thread::sleep(REST);
            ours.push(time(&mut run));
            thread::sleep(REST);
            theirs.push(peer.time(TURN)?);
        }
        let (ours, theirs) = (median(ours) * 1e6, median(theirs) * 1e6);
        println!("{name:<16} {ours:>12.2} {theirs:>12.2} {:>6.2}", theirs / ours);
    }
    Ok(())
}

/// The mean seconds of a call during one turn, after one to warm up.
fn time(run: &mut dyn FnMut()) -> f64 {
    run();
    let (start, mut calls) = (Instant::now(), 0u32);
    while start.elapsed() < TURN {
        // Growing batches keep the clock out of the fast rows.
        let batch = 1 + calls / 8;
        (0..batch).for_each(|_| run());
        calls += batch;
    }
    start.elapsed().as_secs_f64() / f64::from(calls)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn require_equal(ours: &[f32], theirs: &[f32]) -> Result<()> {
    let tolerance = 1e-4 * theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
    match ours.iter().zip(theirs).position(|(a, b)| a.is_nan() || (a - b).abs() > tolerance) {
        _ if ours.len() != theirs.len() => {
            Err(format!("{} elements, but PyTorch has {}", ours.len(), theirs.len()).into())
        }
        Some(at) => Err(format!("element {at} is {}, but PyTorch has {}", ours[at], theirs[at]).into()),
        None => Ok(()),
    }
}
