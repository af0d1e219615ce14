//! Times everyday formulas against the plain Rust loops that a user would write instead, on one thread.
//!
//! `cargo bench --bench everyday -- [words]` runs those whose kind or name contains one of the words.

mod applied;
mod batches;
#[path = "../rows/clock.rs"]
mod clock;
mod gradients;
mod grids;
mod maps;
mod reductions;
mod series;
mod signals;
mod subscripts;
mod tables;

use indicial::prelude::*;
use std::{env, hint::black_box, time::Duration};

const ROUNDS: usize = 5;
const TURN: Duration = Duration::from_millis(25);

/// A formula that takes more than this many times as long as its loop is a cliff.
const CLIFF: f64 = 3.0;

struct Race {
    words: Vec<String>,
    kind: &'static str,
    ratios: Vec<f64>,
}

impl Race {
    /// Checks that the two give the same elements, and prints their times.
    fn run<S: Shape, E: Element>(
        &mut self,
        name: &str,
        mut ours: impl FnMut() -> Tensor<S, E>,
        mut plain: impl FnMut() -> Vec<E>,
    ) {
        let is_named = |word: &String| name.contains(word) || self.kind.contains(word);
        if !self.words.is_empty() && !self.words.iter().any(is_named) {
            return;
        }
        let found = ours();
        let expected = Tensor::from_vec(plain(), found.shape()).expect("the loop's length");
        let [found, expected] = [found, expected].map(|all| all.cast::<f64>().to_vec());
        self.compare(name, &found, &expected);
        self.time(name, &mut || drop(black_box(ours())), &mut || {
            drop(black_box(plain()))
        });
    }

    fn compare(&self, name: &str, found: &[f64], expected: &[f64]) {
        let largest = expected.iter().fold(0.0, |most, it| it.abs().max(most));
        for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert!(
                (found - expected).abs() <= 2e-4 * largest,
                "{name}: element {at} is {found}, but {expected} in the loop"
            );
        }
    }

    fn time(&mut self, name: &str, ours: &mut dyn FnMut(), plain: &mut dyn FnMut()) {
        let mut times = [vec![], vec![]];
        for _ in 0..ROUNDS {
            times[0].push(clock::time(ours, TURN));
            times[1].push(clock::time(plain, TURN));
        }
        let [ours, plain] = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2] * 1e6
        });
        let (kind, ratio) = (self.kind, ours / plain);
        println!("| {kind} | {name} | {ours:.0} | {plain:.0} | {ratio:.2} |");
        self.ratios.push(ratio);
    }
}

/// A random tensor of values from -1 to 1 with `Dyn` sizes, and its elements.
macro_rules! floats {
    ($E:ty; $($size:expr),*) => {{
        let shape = ($(Dyn::<'_'>(std::hint::black_box($size)),)*);
        let tensor = Tensor::<_, $E>::uniform_of(shape, -1.0, 1.0, &mut Rng::new(fastrand::u64(..)));
        let elements = tensor.to_vec();
        (tensor, elements)
    }};
    ($($size:expr),*) => { $crate::floats!(f32; $($size),*) };
}

/// The same, of integers from 0 to a limit.
macro_rules! integers {
    ($E:ty, $limit:expr; $($size:expr),*) => {{
        let shape = ($(Dyn::<'_'>(std::hint::black_box($size)),)*);
        let tensor = Tensor::from_fn_of(shape, |_| fastrand::usize(..$limit) as $E);
        let elements = tensor.to_vec();
        (tensor, elements)
    }};
}

use {floats, integers};

/// A row-major matrix from a function of the row and the column.
fn matrix<E: Copy + Default>(
    rows: usize,
    columns: usize,
    element: impl Fn(usize, usize) -> E,
) -> Vec<E> {
    let mut all = vec![E::default(); rows * columns];
    for (row, line) in all.chunks_exact_mut(columns).enumerate() {
        for (column, cell) in line.iter_mut().enumerate() {
            *cell = element(row, column);
        }
    }
    all
}

fn main() {
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1);
    one_thread.build_global().expect("no pool has started");
    let mut race = Race {
        words: env::args()
            .skip(1)
            .filter(|it| !it.starts_with('-'))
            .collect(),
        kind: "",
        ratios: vec![],
    };
    println!("| kind | formula | indicial, µs | loop, µs | ratio |\n|---|---|--:|--:|--:|");
    subscripts::run(&mut race);
    maps::run(&mut race);
    reductions::run(&mut race);
    gradients::run(&mut race);
    applied::run(&mut race);
    batches::run(&mut race);
    series::run(&mut race);
    grids::run(&mut race);
    tables::run(&mut race);
    signals::run(&mut race);
    let Race { ratios, .. } = race;
    let mean = (ratios.iter().map(|it| it.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let cliffs = ratios.iter().filter(|&&ratio| ratio > CLIFF).count();
    println!(
        "\nGeometric mean of {} formulas: {mean:.2}. {cliffs} take over {CLIFF} times as long as their loop.",
        ratios.len()
    );
}
