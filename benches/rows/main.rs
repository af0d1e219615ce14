//! Times each row beside other libraries, after checking that all give the same result.
//!
//! `cargo bench --bench rows -- [words]` runs the rows whose names contain one of the words. With `--alone` there
//! are no peers, `--chart` also draws docs/chart.svg, and `--trace`, `--growth`, `--graph` and `--small` run those
//! reports instead.

mod alone;
mod chart;
mod clock;
mod jobs;
mod machine;
mod numerical;
mod peer;
mod small;
mod table;

use peer::Peers;
use std::{env, error::Error, thread, time::Duration};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Sizes, and elements in row-major order.
type Array = (Vec<usize>, Vec<f32>);

/// The contenders take turns this many times, so that a slow spell of the machine hits all.
const ROUNDS: usize = 9;
const TURN: Duration = Duration::from_millis(120);
/// Lets the other sides' threads stop spinning.
const REST: Duration = Duration::from_millis(40);
/// A peer that is this many times slower than another gets no more turns.
const OUT_OF_THE_RACE: f64 = 2.5;

/// Our side of a row.
struct Work {
    /// What a peer needs to compute the same thing.
    inputs: Vec<Array>,
    result: Vec<f32>,
    run: Box<dyn FnMut()>,
}

fn main() -> Result<()> {
    let (flags, words): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|word| word.starts_with('-'));
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    let rows = table::rows()
        .into_iter()
        .chain(jobs::rows())
        .chain(numerical::rows())
        .filter(|row| words.is_empty() || words.iter().any(|word| row.name.contains(word)));
    if has("--growth") {
        return alone::growth(rows);
    }
    if has("--trace") {
        return alone::traces(rows);
    }
    if has("--graph") {
        return alone::graph();
    }
    if has("--small") {
        small::report();
        return Ok(());
    }
    let mut peers = Peers::start(has("--alone"))?;
    println!(
        "{}\n\n| row | indicial, µs | fastest peer, µs | ratio | target | share of the limit | other peers, µs |",
        peers.about
    );
    println!("|---|--:|--:|--:|--:|--:|---|");
    let mut ratios = Vec::new();
    for row in rows {
        let Work {
            inputs,
            result,
            mut run,
        } = (row.prepare)(1)?;
        let mut contenders = peers
            .prepare(row.name, &inputs, &result)?
            .into_iter()
            .map(|name| (name, vec![]))
            .collect::<Vec<_>>();
        let mut ours = Vec::new();
        for round in 0..ROUNDS {
            thread::sleep(REST);
            ours.push(clock::time(&mut run, TURN));
            let least = |times: &Vec<f64>| times.iter().copied().fold(f64::INFINITY, f64::min);
            let best = contenders
                .iter()
                .map(|(_, times)| least(times))
                .fold(f64::INFINITY, f64::min);
            for (name, times) in contenders
                .iter_mut()
                .filter(|(_, times)| round < 2 || least(times) < OUT_OF_THE_RACE * best)
            {
                thread::sleep(REST);
                times.push(peers.time(name, TURN)?);
            }
        }
        let (ours, mut theirs) = (
            median(ours),
            contenders
                .into_iter()
                .map(|(name, times)| (name, median(times)))
                .collect::<Vec<_>>(),
        );
        theirs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut listed = theirs
            .iter()
            .map(|(name, time)| format!("{name} {}", micros(*time)));
        let (ratio, share) = (
            theirs.first().map_or(f64::NAN, |fastest| fastest.1 / ours),
            machine::share(row.limit, ours),
        );
        let (fastest, target) = (
            listed.next().unwrap_or_default(),
            row.target
                .map_or(String::new(), |target| format!("{target:.1}")),
        );
        println!(
            "| {} | {} | {fastest} | {ratio:.2} | {target} | {share} | {} |",
            row.name,
            micros(ours),
            listed.collect::<Vec<_>>().join(", ")
        );
        ratios.extend(
            theirs
                .first()
                .map(|(peer, _)| (row.name, peer.clone(), ratio)),
        );
    }
    if ratios.is_empty() {
        return Ok(());
    }
    let mean =
        (ratios.iter().map(|(_, _, ratio)| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!(
        "\nGeometric mean of {} rows: {mean:.2}. {}",
        ratios.len(),
        machine::limits()
    );
    if has("--chart") {
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/docs/chart.svg"),
            chart::svg(ratios),
        )?;
    }
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// With three digits or more.
fn micros(seconds: f64) -> String {
    let micros = seconds * 1e6;
    format!(
        "{micros:.0$}",
        (2.0 - micros.log10().floor()).max(0.0) as usize
    )
}
