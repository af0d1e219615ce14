//! Formulas from images, signals, physics and statistics, which mix the other kinds.

use crate::{Race, floats, integers, matrix};
use indicial::prelude::*;

#[rustfmt::skip]
pub fn run(race: &mut Race) {
    race.kind = "applied";
    let (rgb, rgbs) = integers!(u8, 256; 512, 512, 3);
    race.run("grey from RGB", || tensor!(y[i, j] = 0.3 * rgb[i, j, 0] as f32 + 0.6 * rgb[i, j, 1] as f32 + 0.1 * rgb[i, j, 2] as f32), || {
        rgbs.chunks_exact(3).map(|it| 0.3 * f32::from(it[0]) + 0.6 * f32::from(it[1]) + 0.1 * f32::from(it[2])).collect()
    });
    let (m, ms) = floats!(514, 514);
    let at = |i: usize, j: usize| ms[i * 514 + j];
    race.run("edge strength", || tensor!(y[i < 512, j < 512] = sqrt(square(m[i + 2, j + 1] - m[0 + i, j + 1]) + square(m[i + 1, j + 2] - m[i + 1, 0 + j]))), || {
        matrix(512, 512, |i, j| ((at(i + 2, j + 1) - at(i, j + 1)).powi(2) + (at(i + 1, j + 2) - at(i + 1, j)).powi(2)).sqrt())
    });
    race.run("dilation", || tensor!(y[i < 512, j < 512] = max[p < 3, q < 3](m[i + p, j + q])), || {
        matrix(512, 512, |i, j| (0..9).fold(f32::MIN, |top, tap| top.max(at(i + tap / 3, j + tap % 3))))
    });
    race.run("symmetric part", || tensor!(y[i, j] = 0.5 * (m[i, j] + m[j, i])), || matrix(514, 514, |i, j| 0.5 * (at(i, j) + at(j, i))));
    race.run("patches", || tensor!(y[a < 32, b < 32, p < 16, q < 16] = m[16 * a + p, 16 * b + q] * 2.0), || {
        matrix(1024 * 16, 16, |row, q| at(row / 512 * 16 + row % 16, row / 16 % 32 * 16 + q) * 2.0)
    });
    race.run("cumsum of columns", || tensor!(y[i, j] = cumsum[i](m[i, j])), || {
        let mut y = ms.clone();
        (514..y.len()).for_each(|at| y[at] += y[at - 514]);
        y
    });
    race.run("sheared rows", || tensor!(y[i, j < 514] = m[i, (i + j) % 514]), || matrix(514, 514, |i, j| at(i, (i + j) % 514)));
    let (cells, alive) = integers!(i32, 2; 514, 514);
    race.run("game of life", || tensor! {
        near[i < 512, j < 512] = sum[p < 3, q < 3](cells[i + p, j + q]);
        y[i, j] = (near[i, j] == 3 || (near[i, j] == 4 && cells[i + 1, j + 1] == 1)) as i32
    }, || matrix(512, 512, |i, j| {
        let near: i32 = (0..9).map(|tap| alive[(i + tap / 3) * 514 + j + tap % 3]).sum();
        i32::from(near == 3 || (near == 4 && alive[(i + 1) * 514 + j + 1] == 1))
    }));

    let n = std::hint::black_box(1 << 18);
    let (s, ss) = floats!(n + 64);
    race.run("autocorrelation", || tensor!(y[k < 64] = sum[i < n](s[0 + i] * s[i + k])), || {
        (0..64).map(|k| ss[..n].iter().zip(&ss[k..]).map(|(a, b)| a * b).sum()).collect()
    });
    race.run("zero crossings", || tensor!(y[] = sum[i < n]((s[0 + i] * s[i + 1] < 0.0) as i32)), || {
        vec![ss[..=n].windows(2).filter(|it| it[0] * it[1] < 0.0).count() as i32]
    });
    race.run("drawdown", || tensor!(y[i] = cummax[i](s[i]) - s[i]), || {
        let mut top = f32::MIN;
        ss.iter().map(|&s| { top = top.max(s); top - s }).collect()
    });
    race.run("Huber loss", || tensor!(y[] = mean[i](if abs(s[i]) < 0.5 { 0.5 * square(s[i]) } else { 0.5 * abs(s[i]) - 0.125 })), || {
        let loss = |s: &f32| if s.abs() < 0.5 { 0.5 * s * s } else { 0.5 * s.abs() - 0.125 };
        vec![ss.chunks(512).map(|it| it.iter().map(loss).sum::<f32>()).sum::<f32>() / ss.len() as f32]
    });
    let (curve, curves) = floats!(102);
    race.run("interpolation", || tensor! {
        place[i] = s[i] * 50.0 + 50.0;
        cell[i] = place[i] as i64;
        y[i] = curve[cell[i]] + (place[i] - floor(place[i])) * (curve[cell[i] + 1] - curve[cell[i]])
    }, || ss.iter().map(|s| {
        let place = s * 50.0 + 50.0;
        let cell = place as usize;
        curves[cell] + (place - cell as f32) * (curves[cell + 1] - curves[cell])
    }).collect());

    let (labels, ls) = integers!(i64, 10; 50_000);
    race.run("one-hot rows", || tensor!(y[n, c < 10] = (labels[n] == c) as f32), || matrix(50_000, 10, |n, c| f32::from(ls[n] == c as i64)));
    let (guesses, gs) = integers!(i64, 10; 50_000);
    race.run("confusion matrix", || {
        let mut counts = Tensor::<R2<10, 10>, i32>::zeros();
        tensor!(mut counts[labels[n], guesses[n]] += 1);
        counts
    }, || {
        let mut counts = vec![0; 100];
        ls.iter().zip(&gs).for_each(|(label, guess)| counts[(label * 10 + guess) as usize] += 1);
        counts
    });
    let (x, xs) = floats!(f64; 20_000, 8);
    race.run("f64 covariance", || tensor! {
        mu[c] = mean[n](x[n, c]);
        y[a, b] = mean[n]((x[n, a] - mu[a]) * (x[n, b] - mu[b]))
    }, || {
        let (mut mu, mut y) = ([0.0; 8], vec![0.0; 64]);
        xs.chunks_exact(8).for_each(|row| (0..8).for_each(|c| mu[c] += row[c] / 2e4));
        xs.chunks_exact(8).for_each(|row| (0..64).for_each(|at| y[at] += (row[at / 8] - mu[at / 8]) * (row[at % 8] - mu[at % 8])));
        y.iter().map(|y| y / 2e4).collect()
    });
    let (form, forms) = floats!(f64; 8, 8);
    race.run("f64 quadratic forms", || tensor!(y[n] = x[n, a] * form[a, b] * x[n, b]), || {
        xs.chunks_exact(8).map(|x| forms.chunks_exact(8).zip(x).map(|(row, a)| a * row.iter().zip(x).map(|(f, b)| f * b).sum::<f64>()).sum()).collect()
    });
    let ((q, qs), (angle, angles)) = (floats!(8, 512, 32, 2), floats!(512, 32));
    race.run("rotary embedding", || tensor!(y[h, t, d, k < 2] = q[h, t, d, 0 + k] * cos(angle[t, d]) + q[h, t, d, 1 - k] * sin(angle[t, d]) * (2 * index(k) - 1) as f32), || {
        let turns: Vec<_> = angles.iter().map(|it| it.sin_cos()).collect();
        qs.chunks_exact(2).zip(turns.iter().cycle()).flat_map(|(q, (sin, cos))| [q[0] * cos - q[1] * sin, q[1] * cos + q[0] * sin]).collect()
    });
    let ((left, lefts), (right, rights)) = (floats!(40, 40), floats!(12, 12));
    race.run("Kronecker product", || tensor!(y[i, p, j, q] = left[i, j] * right[p, q]), || {
        matrix(480 * 40, 12, |row, q| lefts[row / 480 * 40 + row % 40] * rights[row / 40 % 12 * 12 + q])
    });
    let (codes, cs) = integers!(u8, 4; 300, 200);
    race.run("Hamming distances", || tensor!(y[a, b] = sum[k]((codes[a, k] != codes[b, k]) as i32)), || {
        matrix(300, 300, |a, b| cs[a * 200..][..200].iter().zip(&cs[b * 200..]).map(|(a, b)| i32::from(a != b)).sum())
    });
}
