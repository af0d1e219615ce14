//! The time of repeated calls on a few elements, where all that counts is overhead.

use crate::{ROUNDS, clock, median, table::random};
use indicial::prelude::*;
use std::{hint::black_box, time::Duration};

const TURN: Duration = Duration::from_millis(10);

fn nanoseconds<T>(mut call: impl FnMut() -> T) -> String {
    let times = (0..ROUNDS)
        .map(|_| clock::time(&mut || drop(black_box(call())), TURN))
        .collect();
    format!("{:.0}", median(times) * 1e9)
}

fn column<E: Numeric>() -> Vec<(&'static str, String)> {
    let [a, b] = [(); 2].map(|()| (random((Dyn::<'n'>(4), Dyn::<'n'>(4))).abs() * 3.0).cast::<E>());
    let row = a.at::<0>(0);
    let mut total = &a + &b;
    let mut cache = Tensor::<_, E>::zeros_of((Dyn::<'t'>(1000), Dyn::<'n'>(4)));
    let (scale, mut t) = (black_box(2), 0usize);
    macro_rules! rows {
        ($($name:literal => $call:expr,)*) => { vec![$(($name, nanoseconds(|| $call))),*] };
    }
    rows! {
        "`c[i, j] = a[i, j] + b[i, j]`" => tensor!(c[i, j] = a[i, j] + b[i, j]),
        "`c[i, j] = a[j, i] + row[j]`" => tensor!(c[i, j] = a[j, i] + row[j]),
        "`c[i, j] = scale * a[i, j] + b[i, j]`" => tensor!(c[i, j] = scale * a[i, j] + b[i, j]),
        "`s[] = sum[i, j](a[i, j])`" => tensor!(s[] = sum[i, j](a[i, j])),
        "`m[i] = max[j](a[i, j])`" => tensor!(m[i] = max[j](a[i, j])),
        "`y[i] = a[i, j] * row[j]`" => tensor!(y[i] = a[i, j] * row[j]),
        "`c[i, j] = a[i, k] * b[k, j]`" => tensor!(c[i, j] = a[i, k] * b[k, j]),
        "`mut total[i, j] -= a[i, j]`" => tensor!(mut total[i, j] -= a[i, j]),
        "`mut cache[{t}, j] = row[j]`, with a new `t`" => {
            t = (t + 1) % 1000;
            tensor!(mut cache[{t}, j] = row[j])
        },
        "`&a + &b`" => &a + &b,
        "`&a * scale`" => &a * scale,
        "`total += &a`" => total += &a,
        "`a.sum::<1>()`" => a.sum::<1>(),
    }
}

pub fn report() {
    println!(
        "| call on 4 x 4, ns | f32 | f64 | f16 | bf16 | u8 | i32 | i64 |\n|---|{}",
        "--:|".repeat(7)
    );
    let columns = [
        column::<f32>,
        column::<f64>,
        column::<f16>,
        column::<bf16>,
        column::<u8>,
        column::<i32>,
        column::<i64>,
    ];
    let columns = columns.map(|column| column());
    for (row, (name, _)) in columns[0].iter().enumerate() {
        println!(
            "| {name} | {} |",
            columns
                .each_ref()
                .map(|column| column[row].1.as_str())
                .join(" | ")
        );
    }
}
