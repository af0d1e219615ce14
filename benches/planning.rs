//! Times the first run of long graphs, which is nearly all planning.
//!
//! `cargo bench --bench planning` prints milliseconds. Four times the steps should take about four times as long.

#[allow(dead_code)]
#[path = "../tests/graph/long_programs.rs"]
mod long_programs;

use indicial::prelude::*;
use long_programs::{LongProgram, PROGRAMS};
use std::time::{Duration, Instant};

const STEPS: [usize; 3] = [500, 2000, 8000];
const TURNS: usize = 3;

fn first_run(program: &LongProgram, steps: usize) -> Duration {
    let mut graph = Graph::new();
    let input = graph.input();
    let _output = (program.deferred)(&input, steps).retrieve();
    input.set(&Tensor::ones());
    let start = Instant::now();
    graph.execute().expect("the input is set");
    start.elapsed()
}

fn main() {
    println!(
        "{:20}{}",
        "steps",
        STEPS.map(|steps| format!("{steps:8}")).concat()
    );
    for program in PROGRAMS {
        let best = |steps| {
            (0..TURNS)
                .map(|_| first_run(program, steps))
                .min()
                .unwrap_or_default()
        };
        println!(
            "{:20}{}",
            program.name,
            STEPS
                .map(|steps| format!("{:8}", best(steps).as_millis()))
                .concat()
        );
    }
}
