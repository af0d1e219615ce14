//! Reductions, scans, sorting, and sums that a condition shortens.

use crate::{Race, floats, integers, matrix};
use indicial::prelude::*;
use std::hint::black_box;

pub fn run(race: &mut Race) {
    plain(race);
    pairs(race);
    conditions(race);
    sorting(race);
}

#[rustfmt::skip]
fn plain(race: &mut Race) {
    race.kind = "reductions";
    let n = black_box(1 << 19);
    let ((x, xs), (m, ms), (k, ks)) = (floats!(n), floats!(512, 1000), integers!(i32, 100; n));
    let first_best = |row: &[f32]| row.iter().enumerate().fold((0, f32::MIN), |best, (at, &x)| if x > best.1 { (at as i64, x) } else { best }).0;
    race.run("argmax of rows", || m.argmax::<1>(), || ms.chunks(1000).map(first_best).collect());
    race.run("argmax of columns", || m.argmax::<0>(), || {
        let (mut best, mut at) = (vec![f32::MIN; 1000], vec![0; 1000]);
        for (r, row) in ms.chunks(1000).enumerate() {
            for c in 0..1000 { if row[c] > best[c] { (best[c], at[c]) = (row[c], r as i64) } }
        }
        at
    });
    race.run("count", || tensor!(y[] = sum[i]((x[i] > 0.5) as i64)), || vec![xs.iter().filter(|&&x| x > 0.5).count() as i64]);
    race.run("sum of i32", || k.sum_all(), || vec![ks.iter().sum()]);
    race.run("cumsum", || x.cumsum::<0>(), || xs.iter().scan(0.0f64, |total, &x| { *total += f64::from(x); Some(*total as f32) }).collect());
    race.run("moving average", || tensor! { for t { y[t] = 0.9 * pad(y[t - 1], 0.0) + 0.1 * x[t]; } y }, || xs.iter().scan(0.0, |y, x| { *y = 0.9 * *y + 0.1 * x; Some(*y) }).collect());
    let ((a, r#as), (v, vs)) = (floats!(f64; 600, 600), floats!(f64; 600));
    race.run("f64 matrix times vector", || tensor!(y[i] = a[i, j] * v[j]), || r#as.chunks(600).map(|row| row.iter().zip(&vs).map(|(a, v)| a * v).sum()).collect());
    let (a, r#as) = integers!(i32, 10; 128, 128);
    race.run("i32 matrix product", || tensor!(y[i, j] = a[i, k] * a[k, j]), || {
        let mut y = vec![0; 128 * 128];
        for (at, a) in r#as.iter().enumerate() {
            y[at / 128 * 128..].iter_mut().zip(&r#as[at % 128 * 128..][..128]).for_each(|(y, b)| *y += a * b);
        }
        y
    });
}

#[rustfmt::skip]
fn pairs(race: &mut Race) {
    race.kind = "pairs";
    let n = black_box(1000);
    let (p, ps) = floats!(n, 3);
    let squared = |i: usize, j: usize| (0..3).map(|c| (ps[i * 3 + c] - ps[j * 3 + c]).powi(2)).sum::<f32>();
    race.run("distances in space", || tensor!(y[i, j] = sqrt(sum[c](square(p[i, c] - p[j, c])))), || matrix(n, n, |i, j| squared(i, j).sqrt()));
    race.run("density", || tensor!(y[i] = sum[j](exp(-sum[c](square(p[i, c] - p[j, c]))))), || (0..n).map(|i| (0..n).map(|j| (-squared(i, j)).exp()).sum()).collect());
    race.run("nearest other point", || tensor!(y[i] = argmin[j](if i == j { f32::INFINITY } else { sum[c](square(p[i, c] - p[j, c])) })), || {
        let nearest = |i| (0..n).filter(|&j| j != i).fold((0, f32::MAX), |best, j| if squared(i, j) < best.1 { (j, squared(i, j)) } else { best });
        (0..n).map(|i| nearest(i).0 as i64).collect()
    });
    let (x, xs) = floats!(n);
    race.run("ranks", || tensor!(y[i] = sum[j]((x[j] < x[i]) as i32)), || xs.iter().map(|x| xs.iter().filter(|&other| other < x).count() as i32).collect());
    let (a, r#as) = floats!(f64; 200, 64);
    race.run("f64 distances", || tensor!(y[i, j] = sum[k](abs(a[i, k] - a[j, k]))), || matrix(200, 200, |i, j| (0..64).map(|k| (r#as[i * 64 + k] - r#as[j * 64 + k]).abs()).sum()));
}

#[rustfmt::skip]
fn conditions(race: &mut Race) {
    race.kind = "conditions";
    let n = black_box(384);
    let ((a, r#as), (b, bs)) = (floats!(n, n), floats!(n, n));
    race.run("triangular product", || tensor!(y[i, j] = sum[k](if k <= i { a[i, k] * b[k, j] } else { 0.0 })), || {
        let mut y = vec![0.0; n * n];
        for (i, line) in y.chunks_mut(n).enumerate() {
            for k in 0..=i { line.iter_mut().zip(&bs[k * n..]).for_each(|(y, b)| *y += r#as[i * n + k] * b) }
        }
        y
    });
    let n = black_box(4000);
    let (x, xs) = floats!(n);
    race.run("band", || tensor!(y[i] = sum[j](if abs(index(i) - index(j)) <= 20 { x[i] * x[j] } else { 0.0 })), || {
        (0..n).map(|i| xs[i.saturating_sub(20)..n.min(i + 21)].iter().map(|x| xs[i] * x).sum()).collect()
    });
    race.run("each pair once", || tensor!(y[i] = sum[j](if j < i { abs(x[i] - x[j]) } else { 0.0 })), || (0..n).map(|i| xs[..i].iter().map(|x| (xs[i] - x).abs()).sum()).collect());
}

#[rustfmt::skip]
fn sorting(race: &mut Race) {
    race.kind = "sorting";
    let n = black_box(200_000);
    let ((k, ks), (x, xs)) = (integers!(i32, 1 << 30; n), floats!(n));
    race.run("i32", || k.sort::<0>(), || { let mut y = ks.clone(); y.sort_unstable(); y });
    race.run("positions of f32", || x.argsort::<0>(), || { let mut y: Vec<_> = (0..n as i64).collect(); y.sort_by(|&a, &b| xs[a as usize].total_cmp(&xs[b as usize])); y });
    for width in [3, 100] {
        let (x, xs) = floats!(n / width, width);
        race.run(&format!("rows of {width}"), || x.sort::<1>(), || { let mut y = xs.clone(); y.chunks_mut(width).for_each(|row| row.sort_unstable_by(f32::total_cmp)); y });
    }
    let (x, xs) = floats!(200, 1000);
    race.run("top 5", || x.topk::<1, 5>().0, || {
        let best = |row: &[f32]| row.iter().fold([f32::MIN; 5], |mut best, &x| {
            if x > best[4] { best[4] = x; best.sort_unstable_by(|a, b| b.total_cmp(a)) }
            best
        });
        xs.chunks(1000).flat_map(best).collect()
    });
}
