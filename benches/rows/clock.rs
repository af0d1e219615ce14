//! Times one turn.

use std::time::{Duration, Instant};

/// The mean seconds of a call during one turn, after one to warm up.
pub fn time(run: &mut dyn FnMut(), turn: Duration) -> f64 {
    run();
    let (start, mut calls) = (Instant::now(), 0u32);
    while start.elapsed() < turn {
        // Growing batches keep the clock out of the fast rows.
        let batch = 1 + calls / 8;
        (0..batch).for_each(|_| run());
        calls += batch;
    }
    start.elapsed().as_secs_f64() / f64::from(calls)
}
