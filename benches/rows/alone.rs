//! The reports that need no peer: kernels, growth with size, and graphs beside the macro.

use crate::{
    ROUNDS, Result, TURN, clock, median, micros,
    peer::require_equal,
    table::{self, Any, Row, random},
};
use indicial::prelude::*;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed},
    time::Instant,
};

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

struct Counting;

fn count(bytes: isize) {
    if IS_COUNTING.load(Relaxed) {
        PEAK.fetch_max(HELD.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most megabytes that a call has allocated at once, those that the pool holds included.
fn peak(run: &mut dyn FnMut()) -> f64 {
    indicial::release_cached_memory();
    [&HELD, &PEAK]
        .iter()
        .for_each(|counter| counter.store(0, Relaxed));
    IS_COUNTING.store(true, Relaxed);
    run();
    IS_COUNTING.store(false, Relaxed);
    PEAK.load(Relaxed) as f64 / 1e6
}

/// The median times of calls that take turns.
fn race<const N: usize>(mut runs: [&mut dyn FnMut(); N]) -> [f64; N] {
    let rounds: Vec<_> = (0..ROUNDS / 2 + 1)
        .map(|_| runs.each_mut().map(|run| clock::time(*run, TURN)))
        .collect();
    std::array::from_fn(|n| median(rounds.iter().map(|round| round[n]).collect()))
}

pub fn traces(rows: impl Iterator<Item = Row>) -> Result<()> {
    for row in rows {
        let mut run = (row.prepare)(1)?.run;
        clock::time(&mut run, TURN);
        println!("{}\n{}", row.name, indicial::trace(run).1);
    }
    Ok(())
}

pub fn growth(rows: impl Iterator<Item = Row>) -> Result<()> {
    println!("| row | time at 10 times the work | peak MB | and at 10 times |\n|---|--:|--:|--:|");
    for row in rows.filter(|row| row.is_core) {
        let (mut small, mut large) = ((row.prepare)(1)?.run, (row.prepare)(10)?.run);
        let [once, tenfold] = race([&mut small, &mut large]);
        println!(
            "| {} | {:.1} | {:.2} | {:.2} |",
            row.name,
            tenfold / once,
            peak(&mut small),
            peak(&mut large)
        );
    }
    streams();
    Ok(())
}

/// The memory of formulas over all pairs, less that of their results and gradients.
fn streams() {
    const POINTS: usize = 16_384;
    println!("\n| at {POINTS} tokens or points | MB | with the gradients, MB |\n|---|--:|--:|");
    macro_rules! measure {
        ($name:literal, $($operand:ident: $shape:expr),* => $formula:expr) => {
            $(let $operand = random($shape).requires_grad();)*
            let megabytes = |elements: usize| (4 * elements) as f64 / 1e6;
            let seed = no_grad(|| $formula);
            let forward = peak(&mut || drop(no_grad(|| $formula))) - megabytes(seed.len());
            let both = peak(&mut || drop($formula.backward_with(&seed)))
                - megabytes(seed.len() $(+ $operand.len())*);
            println!("| {} | {forward:.0} | {both:.0} |", $name);
        };
    }
    let heads = (Dyn(1), Dyn(12), Dyn(POINTS), Dyn(64));
    let points = |width| -> (Any, Any) { (Dyn(POINTS), Dyn(width)) };
    let labels = Tensor::from_fn_of((points(0).0,), |[n]| n as i64);
    measure!("attention, 12 heads", q: heads, k: heads, v: heads => table::attention(&q, &k, &v));
    measure!("nearest neighbours", x: points(32), c: points(32) =>
        tensor!(y[n] = min[m](sum[d](square(x[n, d] - c[m, d])))));
    measure!("kernel sums", x: points(3), v: points(8) =>
        tensor!(y[n, e] = exp(-sum[d](square(x[n, d] - x[m, d]))) * v[m, e]));
    measure!("forces", x: points(3) => tensor! {
        apart[n, m, d] = x[m, d] - x[n, d];
        pull[n, m] = pow(sum[d](square(apart[n, m, d])) + 0.01, -1.5);
        force[n, d] = pull[n, m] * apart[n, m, d]
    });
    measure!("cross-entropy with its logits", x: points(64), w: points(64) => tensor! {
        logits[n, m] = x[n, d] * w[m, d];
        loss[n] = logsumexp[m](logits[n, m]) - logits[n, labels[n]]
    });
}

pub fn graph() -> Result<()> {
    type Matrix = (Any, Any);
    let (x, gain, bias) = (
        random((Dyn(4096), Dyn(1024))),
        random((Dyn(1024),)),
        random((Dyn(1024),)),
    );
    println!("| work | `tensor!`, µs | graph, µs | eager methods, µs |\n|---|--:|--:|--:|");
    macro_rules! compare {
        ($name:literal, $notation:expr, |$x:ident| $methods:expr) => {
            let mut graph = Graph::new();
            let input = graph.input::<Matrix, f32>();
            let (deferred, eager) = (
                |$x: &GraphTensor<Matrix>| $methods,
                |$x: &Tensor<Matrix>| $methods,
            );
            let output = deferred(&input).retrieve();
            input.set(&x);
            graph.execute()?;
            require_equal(&output.value().to_vec(), &$notation.to_vec())?;
            let times = race([
                &mut || drop($notation),
                &mut || graph.execute().expect("it ran before"),
                &mut || drop(eager(&x)),
            ]);
            println!("| {} | {} |", $name, times.map(micros).join(" | "));
        };
    }
    compare!(
        "scale_gelu",
        tensor!(y[r, c] = gelu_tanh(x[r, c] * gain[c] + bias[c])),
        |x| (x * &gain + &bias).gelu_tanh()
    );
    compare!("softmax", table::softmax(&x), |x| {
        let weights = (x - x.max_keepdim::<1>()).exp();
        &weights / weights.sum_keepdim::<1>()
    });
    compare!("layer_norm", table::layer_norm(&x, &gain, &bias), |x| {
        let centred = x - x.mean_keepdim::<1>();
        &centred * (centred.square().mean_keepdim::<1>() + 1e-5).rsqrt() * &gain + &bias
    });

    let letters: Vec<_> = ('a'..='z').chain('A'..='E').collect();
    let (terms, matrix): (Vec<String>, _) = (
        letters.windows(2).map(String::from_iter).collect(),
        AnyTensor::from(random(R2::<8, 8>::default())),
    );
    let start = Instant::now();
    indicial::einsum(&terms.join(","), &[&matrix; 30])?;
    println!(
        "\nThe first call of an `einsum` with 30 operands takes {:.1?}.",
        start.elapsed()
    );
    Ok(())
}
