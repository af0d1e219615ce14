//! Sound, geometry, graphs and text.

use crate::{Race, floats, gradients::gradient, integers, matrix};
use indicial::prelude::*;
use std::hint::black_box;

pub fn run(race: &mut Race) {
    sound(race);
    structures(race);
}

#[rustfmt::skip]
fn sound(race: &mut Race) {
    race.kind = "signals";
    let n = black_box(1 << 17);
    let (pcm, pcms) = integers!(i16, 30_000; n, 2);
    race.run("mono from stereo", || tensor!(y[t] = mean[c](pcm[t, c] as f32) / 32768.0), || pcms.chunks_exact(2).map(|it| (f32::from(it[0]) + f32::from(it[1])) / 65536.0).collect());
    let ((s, ss), (hann, hs), (taps, ts)) = (floats!(n + 400), floats!(400), floats!(16));
    let frames = n / 160;
    race.run("frames", || tensor!(y[f < frames, k] = s[160 * f + k] * hann[k]), || matrix(frames, 400, |f, k| ss[160 * f + k] * hs[k]));
    race.run("decimation by 4", || tensor!(y[t < {n / 4}] = s[4 * t + k] * taps[k]), || (0..n / 4).map(|t| ss[4 * t..][..16].iter().zip(&ts).map(|(s, tap)| s * tap).sum()).collect());
    race.run("resampling", || tensor!(y[t < n] = s[2 * t / 3] + (s[2 * t / 3 + 1] - s[2 * t / 3]) * (2 * index(t) % 3) as f32 / 3.0), || {
        (0..n).map(|t| { let at = 2 * t / 3; ss[at] + (ss[at + 1] - ss[at]) * (2 * t % 3) as f32 / 3.0 }).collect()
    });
    let (parts, ps) = floats!(frames, 400);
    race.run("overlap and add", || {
        let mut y = Tensor::<_, f32>::zeros_of(s.shape());
        tensor!(mut y[160 * f + k] += parts[f, k] * hann[k]);
        y
    }, || {
        let mut y = vec![0.0; ss.len()];
        ps.chunks(400).enumerate().for_each(|(f, part)| y[160 * f..].iter_mut().zip(part).zip(&hs).for_each(|((y, p), h)| *y += p * h));
        y
    });
    race.run("Haar step", || tensor!(y[h < 2, t < {n / 2}] = s[2 * t] + (1 - 2 * index(h)) as f32 * s[2 * t + 1]), || matrix(2, n / 2, |h, t| ss[2 * t] + [1.0, -1.0][h] * ss[2 * t + 1]));
    race.run("envelope", || tensor! { for t { y[t] = maximum(abs(s[t]), 0.99 * pad(y[t - 1], 0.0)); } y }, || ss.iter().scan(0.0f32, |y, s| { *y = s.abs().max(0.99 * *y); Some(*y) }).collect());
    race.run("Chebyshev sum", || tensor!(y[t < {n / 8}] = sum[k](taps[k] * cos(index(k) as f32 * acos(s[0 + t])))), || {
        ss[..n / 8].iter().map(|s| { let angle = s.acos(); ts.iter().zip(0..).map(|(tap, k)| tap * (k as f32 * angle).cos()).sum() }).collect()
    });
    race.run("loudest of each block", || tensor!(y[b < {n / 50}] = max[k < 50](abs(s[50 * b + k]))), || ss.chunks_exact(50).take(n / 50).map(|it| it.iter().fold(0.0f32, |top, s| top.max(s.abs()))).collect());
    race.run("gradient of a smoother", || gradient(&s, |s| tensor! { for t { y[t] = 0.9 * pad(y[t - 1], 0.0) + s[t]; } y }), || {
        let mut y: Vec<_> = ss.iter().scan(0.0, |y, s| { *y = 0.9 * *y + s; Some(*y) }).collect();
        y.iter_mut().rev().fold(0.0, |later, y| { *y += 0.9 * later; *y });
        y
    });
}

#[rustfmt::skip]
fn structures(race: &mut Race) {
    race.kind = "structures";
    let n = black_box(20_000);
    let ((p, ps), (faces, fs)) = (floats!(n, 3), integers!(u32, n; 2 * n, 3));
    race.run("centres of triangles", || tensor!(y[f, c] = mean[k](p[faces[f, k], c])), || matrix(2 * n, 3, |f, c| fs[3 * f..][..3].iter().map(|&at| ps[at as usize * 3 + c]).sum::<f32>() / 3.0));
    let ((pose, poses), (weights, ws)) = (floats!(4, 3, 3), floats!(n, 4));
    race.run("skinning", || tensor!(y[n, r] = weights[n, b] * pose[b, r, c] * p[n, c]), || {
        matrix(n, 3, |n, r| (0..4).map(|b| ws[4 * n + b] * (0..3).map(|c| poses[9 * b + 3 * r + c] * ps[3 * n + c]).sum::<f32>()).sum())
    });
    race.run("projection", || tensor!(y[n, c < 2] = 500.0 * p[n, 0 + c] / (p[n, 2] + 3.0) + 320.0), || ps.chunks_exact(3).flat_map(|p| [0, 1].map(|c| 500.0 * p[c] / (p[2] + 3.0) + 320.0)).collect());
    race.run("length of a path", || tensor!(y[] = sum[i < {n - 1}](sqrt(sum[c](square(p[i + 1, c] - p[0 + i, c]))))), || {
        vec![ps.windows(6).step_by(3).map(|p| f64::from((0..3).map(|c| (p[c + 3] - p[c]).powi(2)).sum::<f32>().sqrt())).sum::<f64>() as f32]
    });
    race.run("voxel counts", || {
        let mut y = Tensor::<R3<16, 16, 16>, i32>::zeros();
        tensor! { cell[n, c] = (p[n, c] * 7.9 + 8.0) as i32; mut y[cell[n, 0], cell[n, 1], cell[n, 2]] += 1; }
        y
    }, || {
        let mut y = vec![0; 4096];
        ps.chunks_exact(3).for_each(|p| y[p.iter().fold(0, |at, x| 16 * at + (x * 7.9 + 8.0) as usize)] += 1);
        y
    });
    let ((rank, ranks), (from, froms), (to, tos)) = (floats!(n), integers!(i32, n; 8 * n), integers!(i32, n; 8 * n));
    race.run("step of PageRank", || {
        let mut y = Tensor::<_, f32>::zeros_of(rank.shape());
        tensor!(mut y[to[e]] += 0.85 * rank[from[e]]);
        y
    }, || { let mut y = vec![0.0; n]; froms.iter().zip(&tos).for_each(|(&from, &to)| y[to as usize] += 0.85 * ranks[from as usize]); y });
    let (links, ls) = integers!(i32, 2; 150, 150);
    race.run("triangles of a graph", || tensor!(y[i] = links[i, j] * links[j, k] * links[k, i]), || {
        (0..150).map(|i| (0..150).map(|j| ls[i * 150 + j] * (0..150).map(|k| ls[j * 150 + k] * ls[k * 150 + i]).sum::<i32>()).sum()).collect()
    });
    let ((text, bytes), (word, letters)) = (integers!(u8, 4; 16 * n + 8), integers!(u8, 4; 6));
    race.run("matches of a word", || tensor!(y[t < {16 * n}] = all[k](text[t + k] == word[k]) as u8), || bytes.windows(6).take(16 * n).map(|it| u8::from(it.iter().zip(&letters).all(|(a, b)| a == b))).collect());
    race.run("codes of 8 letters", || tensor!(y[t < {16 * n}] = sum[k < 8]((text[t + k] as i32) << (2 * index(k)) as i32)), || {
        bytes.windows(8).take(16 * n).map(|it| (0..8).map(|k| i32::from(it[k]) << (2 * k)).sum()).collect()
    });
    let ((tokens, ts), (lengths, ends)) = (integers!(i64, 50_000; 2000, 77), integers!(i64, 77; 2000));
    race.run("left padding", || tensor!(y[b, t < 77] = pad(tokens[b, t + lengths[b] - 77], 0)), || {
        matrix(2000, 77, |b, t| (t + ends[b] as usize).checked_sub(77).map_or(0, |at| ts[b * 77 + at]))
    });
}
