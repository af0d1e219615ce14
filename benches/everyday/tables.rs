//! Statistics of tables, and the small steps around a model.

use crate::{Race, floats, gradients::gradient, integers, matrix};
use indicial::prelude::*;
use std::hint::black_box;

pub fn run(race: &mut Race) {
    statistics(race);
    models(race);
}

#[rustfmt::skip]
fn statistics(race: &mut Race) {
    race.kind = "statistics";
    let n = black_box(40_000);
    let (x, xs) = floats!(f64; n, 6);
    race.run("standardised columns", || tensor! {
        mu[c] = mean[n](x[n, c]);
        y[n, c] = (x[n, c] - mu[c]) * rsqrt(mean[k](square(x[k, c] - mu[c])))
    }, || {
        let column_means = |term: &dyn Fn(f64, usize) -> f64| xs.chunks_exact(6).fold([0.0; 6], |t, row| std::array::from_fn(|c| t[c] + term(row[c], c))).map(|it| it / n as f64);
        let mu = column_means(&|x, _| x);
        let scale = column_means(&|x, c| (x - mu[c]).powi(2)).map(|it| it.sqrt().recip());
        matrix(n, 6, |n, c| (xs[n * 6 + c] - mu[c]) * scale[c])
    });
    race.run("ranges of rows", || tensor!(y[n] = max[c](x[n, c]) - min[c](x[n, c])), || {
        xs.chunks_exact(6).map(|row| row.iter().copied().fold(f64::MIN, f64::max) - row.iter().copied().fold(f64::MAX, f64::min)).collect()
    });
    race.run("running products", || tensor!(y[n, c] = cumprod[c](1.0 + x[n, c])), || {
        let mut y = xs.clone();
        y.chunks_exact_mut(6).for_each(|row| _ = row.iter_mut().fold(1.0, |total, x| { *x = total * (1.0 + *x); *x }));
        y
    });
    race.run("differences along rows", || tensor!(y[n, c < 5] = x[n, c + 1] - x[n, 0 + c]), || matrix(n, 5, |n, c| xs[n * 6 + c + 1] - xs[n * 6 + c]));
    let (groups, gs) = integers!(i32, 8; n);
    race.run("sums by group", || tensor!(y[g < 8, c] = sum[n](if groups[n] == g { x[n, c] } else { 0.0 })), || {
        matrix(8, 6, |g, c| gs.iter().zip(xs.chunks_exact(6)).map(|(&own, row)| if own == g as i32 { row[c] } else { 0.0 }).sum())
    });
    race.run("weighted normal matrix", || tensor!(y[a, b] = sum[n](groups[n] as f64 * x[n, a] * x[n, b])), || {
        let mut y = vec![0.0; 36];
        for (&weight, row) in gs.iter().zip(xs.chunks_exact(6)) { (0..36).for_each(|at| y[at] += f64::from(weight) * row[at / 6] * row[at % 6]) }
        y
    });
    let (s, ss) = floats!(4 * n + 20);
    race.run("rolling deviation", || tensor! {
        mu[t < {4 * n}] = mean[k < 20](s[t + k]);
        y[t] = sqrt(mean[k < 20](square(s[t + k] - mu[t])))
    }, || ss.windows(20).take(4 * n).map(|w| { let mu = w.iter().sum::<f32>() / 20.0; (w.iter().map(|x| (x - mu).powi(2)).sum::<f32>() / 20.0).sqrt() }).collect());
    race.run("peaks", || tensor!(y[t < {4 * n}] = (s[t + 1] > s[0 + t] && s[t + 1] > s[t + 2]) as u8), || ss.windows(3).take(4 * n).map(|w| u8::from((w[1] > w[0]) & (w[1] > w[2]))).collect());
    let (edges, es) = floats!(12);
    race.run("bins", || tensor!(y[t] = sum[e]((s[t] >= edges[e]) as i32)), || ss.iter().map(|s| es.iter().filter(|&e| s >= e).count() as i32).collect());
    race.run("mean without outliers", || tensor!(y[] = sum[t](if abs(s[t]) < 0.9 { square(s[t]) } else { 0.0 }) / sum[t]((abs(s[t]) < 0.9) as f32)), || {
        let [total, count] = ss.iter().fold([0.0f64; 2], |t, &s| if s.abs() < 0.9 { [t[0] + f64::from(s * s), t[1] + 1.0] } else { t });
        vec![(total / count) as f32]
    });
    let (k, ks) = integers!(i64, 1000; 4 * n);
    race.run("i64 offsets", || tensor!(y[t] = cumsum[t](k[t]) - k[t]), || ks.iter().scan(0, |total, k| { *total += k; Some(*total - k) }).collect());
    race.run("lengths of runs", || tensor! { for t { y[t] = if k[t] < 900 { pad(y[t - 1], 0i64) + 1 } else { 0 }; } y }, || {
        ks.iter().scan(0i64, |run, &k| { *run = if k < 900 { *run + 1 } else { 0 }; Some(*run) }).collect()
    });
    race.run("seasonal smoothing", || tensor! { for t { y[t] = s[t] + 0.5 * pad(y[t - 24], 0.0); } y }, || {
        let mut y = ss.clone();
        (24..y.len()).for_each(|t| y[t] += 0.5 * y[t - 24]);
        y
    });
}

#[rustfmt::skip]
fn models(race: &mut Race) {
    race.kind = "models";
    let n = black_box(10_000);
    let ((a, r#as), (b, bs)) = (floats!(500, 4), floats!(400, 4));
    race.run("overlaps of boxes", || tensor!(y[i, j] = prod[c < 2](relu(minimum(a[i, c + 2], b[j, c + 2]) - maximum(a[i, 0 + c], b[j, 0 + c])))), || {
        matrix(500, 400, |i, j| (0..2).map(|c| (r#as[4 * i + c + 2].min(bs[4 * j + c + 2]) - r#as[4 * i + c].max(bs[4 * j + c])).max(0.0)).product())
    });
    let ((x, xs), (angles, turns)) = (floats!(512, 8, 32, 2), floats!(512, 32, 2));
    race.run("rotary pairs", || tensor!(y[t, h, d, c] = x[t, h, d, c] * angles[t, d, 0] + (2 * index(c) - 1) as f32 * x[t, h, d, 1 - c] * angles[t, d, 1]), || {
        let mut y = xs.clone();
        for (row, line) in y.chunks_exact_mut(64).enumerate() {
            for (x, a) in line.chunks_exact_mut(2).zip(turns[row / 8 * 64..].chunks_exact(2)) { (x[0], x[1]) = (x[0] * a[0] - x[1] * a[1], x[1] * a[0] + x[0] * a[1]) }
        }
        y
    });
    let ((table, ts), (ids, is)) = (floats!(5000, 24), integers!(i64, 5000; n, 6));
    race.run("bags of embeddings", || tensor!(y[n, c] = mean[k](table[ids[n, k], c])), || {
        let mut y = vec![0.0; n * 24];
        for (line, bag) in y.chunks_mut(24).zip(is.chunks(6)) { bag.iter().for_each(|&id| line.iter_mut().zip(&ts[id as usize * 24..]).for_each(|(y, t)| *y += t / 6.0)) }
        y
    });
    race.run("scores of pairs", || tensor!(y[n] = table[ids[n, 0], c] * table[ids[n, 1], c]), || {
        is.chunks(6).map(|ids| ts[ids[0] as usize * 24..][..24].iter().zip(&ts[ids[1] as usize * 24..]).map(|(a, b)| a * b).sum()).collect()
    });
    let ((logits, ls), (labels, truth)) = (floats!(n, 10), integers!(i64, 10; n));
    race.run("accuracy", || tensor!(y[] = mean[n]((argmax[c](logits[n, c]) == labels[n]) as f32)), || {
        let best = |row: &[f32]| (1..10).fold(0, |best, c| if row[c] > row[best] { c } else { best }) as i64;
        vec![ls.chunks_exact(10).zip(&truth).filter(|(row, label)| best(row) == **label).count() as f32 / n as f32]
    });
    race.run("gradient of a small loss", || gradient(&logits, |x| tensor!(y[n] = logsumexp[c](x[n, c]) - x[n, labels[n]])), || {
        let mut slopes = ls.clone();
        for (row, &label) in slopes.chunks_exact_mut(10).zip(&truth) {
            let (top, own) = (row.iter().copied().fold(f32::MIN, f32::max), row[label as usize]);
            row.iter_mut().for_each(|x| *x = (*x - top).exp());
            let total: f32 = row.iter().sum();
            let loss = top + total.ln() - own;
            row.iter_mut().for_each(|x| *x *= loss / total);
            row[label as usize] -= loss;
        }
        slopes
    });
    let (w, ws) = floats!(2048, 8, 32);
    race.run("blocks as bytes", || tensor!(y[r, b, k] = round(w[r, b, k] * (127.0 / max[j](abs(w[r, b, j])))) as i32 / 8), || {
        ws.chunks_exact(32).flat_map(|block| {
            let scale = 127.0 / block.iter().fold(0.0f32, |top, w| top.max(w.abs()));
            block.iter().map(move |w| (w * scale).round_ties_even() as i32 / 8)
        }).collect()
    });
    let ((q, qs), (v, vs)) = (integers!(i8, 100; 512, 512), integers!(i8, 100; 512));
    race.run("i8 matrix times vector", || tensor!(y[o] = q[o, i] as i32 * v[i] as i32), || qs.chunks(512).map(|row| row.iter().zip(&vs).map(|(&q, &v)| i32::from(q) * i32::from(v)).sum()).collect());
    let ((p, ps), (centres, cs)) = (floats!(4 * n, 2), floats!(5, 2));
    race.run("nearest of 5 centres", || tensor!(y[n] = argmin[k](sum[c](square(p[n, c] - centres[k, c])))), || {
        let nearest = |p: &[f32]| cs.chunks_exact(2).map(|c| (p[0] - c[0]).powi(2) + (p[1] - c[1]).powi(2)).zip(0..).fold((f32::MAX, 0), |best, it| if it.0 < best.0 { it } else { best });
        ps.chunks_exact(2).map(|p| nearest(p).1 as i64).collect()
    });
    let ((seen, sees), (moves, ms)) = (floats!(2000, 8), floats!(8, 8));
    race.run("best paths through 8 states", || tensor! { for t { y[t, s] = seen[t, s] + max[r](pad(y[t - 1, r], 0.0) + moves[r, s]); } y }, || {
        let (mut y, mut last) = (sees.clone(), [0.0f32; 8]);
        for row in y.chunks_exact_mut(8) {
            (0..8).for_each(|s| row[s] += (0..8).fold(f32::MIN, |top, r| top.max(last[r] + ms[r * 8 + s])));
            last.copy_from_slice(row);
        }
        y
    });
}
