//! Computed subscripts: divisions, gathers, scatters and windows.

use crate::{Race, floats, integers, matrix};
use indicial::prelude::*;
use std::hint::black_box;

pub fn run(race: &mut Race) {
    divisions(race);
    gathers(race);
    scatters(race);
    windows(race);
}

#[rustfmt::skip]
fn divisions(race: &mut Race) {
    race.kind = "`%` and `/`";
    let n = black_box(1 << 20);
    let (s, ss) = floats!(n);
    race.run("rotation", || tensor!(y[i < n] = s[(i + 7) % {n}]), || [&ss[7..], &ss[..7]].concat());
    race.run("repeated pattern", || tensor!(y[i] = s[i] * s[i % 12]), || (0..n).map(|i| ss[i] * ss[i % 12]).collect());
    race.run("stretching", || tensor!(y[i < n] = s[i / 3]), || (0..n).map(|i| ss[i / 3]).collect());
    let n = black_box(1000);
    let (x, xs) = floats!(n, n);
    race.run(
        "periodic stencil",
        || tensor!(y[i, j] = x[(i + 1) % {n}, j] + x[(i - 1) % {n}, j] + x[i, (j + 1) % {n}] + x[i, (j - 1) % {n}] - 4.0 * x[i, j]),
        || {
            let (after, before) = (|i| if i + 1 == n { 0 } else { i + 1 }, |i| if i == 0 { n - 1 } else { i - 1 });
            matrix(n, n, |i, j| xs[after(i) * n + j] + xs[before(i) * n + j] + xs[i * n + after(j)] + xs[i * n + before(j)] - 4.0 * xs[i * n + j])
        },
    );
    let (x, xs) = floats!(16, 128, 128);
    race.run("upsampling", || tensor!(y[c, i < 256, j < 256] = x[c, i / 2, j / 2]), || matrix(16 * 256, 256, |i, j| xs[i / 2 * 128 + j / 2]));
    let (x, xs) = floats!(8192, 64);
    race.run("swapped halves", || tensor!(y[t, d] = x[t, d] - x[t, (d + 32) % 64]), || matrix(8192, 64, |t, d| xs[t * 64 + d] - xs[t * 64 + (d + 32) % 64]));
}

#[rustfmt::skip]
fn gathers(race: &mut Race) {
    race.kind = "gathers";
    let n = black_box(1 << 19);
    let ((s, ss), (ids, is)) = (floats!(n), integers!(i64, n; n));
    race.run("scalars", || tensor!(y[i] = s[ids[i]]), || is.iter().map(|&at| ss[at as usize]).collect());
    let ((table, ts), (bytes, bs)) = (floats!(256), integers!(u8, 256; n));
    race.run("table of 256", || tensor!(y[i] = table[bytes[i]]), || bs.iter().map(|&at| ts[at as usize]).collect());
    for width in [3, 16, 256] {
        let ((x, xs), (ids, is)) = (floats!(5000, width), integers!(i64, 5000; n / width));
        race.run(&format!("rows of {width}"), || tensor!(y[n, c] = x[ids[n], c]), || matrix(is.len(), width, |n, c| xs[is[n] as usize * width + c]));
    }
    let ((x, xs), (ids, is)) = (floats!(512, 1000), integers!(i32, 1000; 512, 1000));
    race.run("along rows", || tensor!(y[r, c] = x[r, ids[r, c]]), || matrix(512, 1000, |r, c| xs[r * 1000 + is[r * 1000 + c] as usize]));
    let ((p, ps), (edges, es)) = (floats!(20_000, 3), integers!(i64, 20_000; 100_000, 2));
    race.run(
        "lengths of edges",
        || tensor!(y[e] = sqrt(sum[c](square(p[edges[e, 0], c] - p[edges[e, 1], c])))),
        || es.chunks(2).map(|e| (0..3).map(|c| (ps[e[0] as usize * 3 + c] - ps[e[1] as usize * 3 + c]).powi(2)).sum::<f32>().sqrt()).collect(),
    );
}

#[rustfmt::skip]
fn scatters(race: &mut Race) {
    race.kind = "scatters";
    let n = black_box(1 << 19);
    let ((s, ss), (ids, is)) = (floats!(n), integers!(i64, 50_000; n));
    race.run(
        "scalars",
        || { let mut y = Tensor::<R1<50_000>>::zeros(); tensor!(mut y[ids[i]] += s[i]); y },
        || { let mut y = vec![0.0; 50_000]; is.iter().zip(&ss).for_each(|(&at, value)| y[at as usize] += value); y },
    );
    let (bytes, bs) = integers!(u8, 256; n);
    race.run(
        "histogram",
        || { let mut y = Tensor::<R1<256>, i32>::zeros(); tensor!(mut y[bytes[i]] += 1); y },
        || { let mut y = vec![0; 256]; bs.iter().for_each(|&at| y[at as usize] += 1); y },
    );
    for width in [3, 32] {
        let ((x, xs), (ids, is)) = (floats!(n / width, width), integers!(i64, 1000; n / width));
        race.run(
            &format!("rows of {width}"),
            || { let mut y = Tensor::<_, f32>::zeros_of((Const::<1000>, x.shape().1)); tensor!(mut y[ids[n], c] += x[n, c]); y },
            || {
                let mut y = vec![0.0; 1000 * width];
                for (&at, row) in is.iter().zip(xs.chunks(width)) {
                    y[at as usize * width..].iter_mut().zip(row).for_each(|(total, value)| *total += value);
                }
                y
            },
        );
    }
}

#[rustfmt::skip]
fn windows(race: &mut Race) {
    race.kind = "windows";
    let n = black_box(1 << 18);
    let ((s, ss), (taps, ts)) = (floats!(n + 30), floats!(31));
    race.run("filter of 31", || tensor!(y[i < n] = s[i + k] * taps[k]), || {
        let mut y = vec![0.0; n];
        for (k, tap) in ts.iter().enumerate() { y.iter_mut().zip(&ss[k..]).for_each(|(y, s)| *y += s * tap) }
        y
    });
    let ((x, xs), (w, ws)) = (floats!(32, 58, 58), floats!(32, 3, 3));
    race.run("depthwise 3 x 3", || tensor!(y[c, i < 56, j < 56] = x[c, i + p, j + q] * w[c, p, q]), || {
        let mut y = vec![0.0; 32 * 56 * 56];
        for (row, line) in y.chunks_mut(56).enumerate() {
            let (c, i) = (row / 56, row % 56);
            for tap in 0..9 {
                line.iter_mut().zip(&xs[(c * 58 + i + tap / 3) * 58 + tap % 3..]).for_each(|(y, x)| *y += x * ws[c * 9 + tap]);
            }
        }
        y
    });
    let (x, xs) = floats!(64, 56, 56);
    race.run("max pooling", || tensor!(y[c, i < 28, j < 28] = max[p < 2, q < 2](x[c, 2 * i + p, 2 * j + q])), || {
        matrix(64 * 28, 28, |i, j| { let at = 112 * i + 2 * j; xs[at].max(xs[at + 1]).max(xs[at + 56].max(xs[at + 57])) })
    });
    let (x, xs) = floats!(512, 512);
    race.run("padded blur", || tensor!(y[i < 512, j < 512] = mean[p < 3, q < 3](pad(x[i + p - 1, j + q - 1], 0.0))), || {
        let at = |i: usize, j: usize| if i < 512 && j < 512 { xs[i * 512 + j] } else { 0.0 };
        matrix(512, 512, |i, j| (0..9).map(|tap| at((i + tap / 3).wrapping_sub(1), (j + tap % 3).wrapping_sub(1))).sum::<f32>() / 9.0)
    });
    race.run("mirror", || tensor!(y[i, j] = x[i, j] + x[i, 511 - j]), || matrix(512, 512, |i, j| xs[i * 512 + j] + xs[i * 512 + 511 - j]));
}
