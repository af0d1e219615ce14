//! Images, volumes and lattices.

use crate::{Race, floats, gradients::gradient, integers, matrix};
use indicial::prelude::*;
use std::hint::black_box;

#[rustfmt::skip]
pub fn run(race: &mut Race) {
    race.kind = "grids";
    let n = black_box(256);
    let ((rgb, rgbs), (taps, ts)) = (floats!(n + 2, n + 2, 3), floats!(3, 3));
    race.run("blur of colours", || tensor!(y[i < n, j < n, c] = rgb[i + p, j + q, c] * taps[p, q]), || {
        let mut y = vec![0.0; n * n * 3];
        for (i, line) in y.chunks_mut(n * 3).enumerate() {
            for tap in 0..9 { line.iter_mut().zip(&rgbs[((i + tap / 3) * (n + 2) + tap % 3) * 3..]).for_each(|(y, x)| *y += x * ts[tap]) }
        }
        y
    });
    race.run("quarter turn of colours", || tensor!(y[j, i < n, c] = rgb[{n} - i, j, c] + 1.0), || matrix((n + 2) * n, 3, |at, c| rgbs[((n - at % n) * (n + 2) + at / n) * 3 + c] + 1.0));
    let (bytes, bs) = integers!(u8, 256; 2 * n, 2 * n, 3);
    race.run("halved RGB", || tensor!(y[i < n, j < n, c] = (sum[p < 2, q < 2](bytes[2 * i + p, 2 * j + q, c] as i32) / 4) as u8), || {
        matrix(n * n, 3, |at, c| ([0, 3, 6 * n, 6 * n + 3].iter().map(|it| i32::from(bs[at / n * 12 * n + at % n * 6 + c + it])).sum::<i32>() / 4) as u8)
    });
    let ((mean, means), (scale, scales)) = (floats!(3), floats!(3));
    race.run("normalised planes", || tensor!(y[c, i, j] = (bytes[i, j, c] as f32 - mean[c]) * scale[c]), || matrix(3, 4 * n * n, |c, at| (f32::from(bs[at * 3 + c]) - means[c]) * scales[c]));
    let (x, xs) = floats!(4, 4, n, n);
    race.run("pixel shuffle", || tensor!(y[c, i < {2 * n}, j < {2 * n}] = x[c, 2 * (i % 2) + j % 2, i / 2, j / 2]), || {
        matrix(8 * n, 2 * n, |row, j| { let (c, i) = (row / (2 * n), row % (2 * n)); xs[((4 * c + 2 * (i % 2) + j % 2) * n + i / 2) * n + j / 2] })
    });
    let ((x, xs), (w, ws)) = (floats!(32, 56, 56), floats!(32, 3, 3));
    race.run("padded depthwise 3 x 3", || tensor!(y[c, i < 56, j < 56] = pad(x[c, i + p - 1, j + q - 1], 0.0) * w[c, p, q]), || {
        let mut y = vec![0.0; xs.len()];
        for (row, line) in y.chunks_mut(56).enumerate() {
            for tap in (0..9).filter(|tap| (1..57).contains(&(row % 56 + tap / 3))) {
                let from = &xs[(row + tap / 3 - 1) * 56..][usize::from(tap % 3 == 2)..56];
                line[usize::from(tap % 3 == 0)..].iter_mut().zip(from).for_each(|(y, x)| *y += x * ws[row / 56 * 9 + tap]);
            }
        }
        y
    });
    let (v, vs) = floats!(66, 66, 66);
    race.run(
        "Laplacian in space",
        || tensor!(y[i < 64, j < 64, k < 64] = v[0 + i, j + 1, k + 1] + v[i + 2, j + 1, k + 1] + v[i + 1, 0 + j, k + 1] + v[i + 1, j + 2, k + 1] + v[i + 1, j + 1, 0 + k] + v[i + 1, j + 1, k + 2] - 6.0 * v[i + 1, j + 1, k + 1]),
        || matrix(64 * 64, 64, |row, k| { let at = ((row / 64 + 1) * 66 + row % 64 + 1) * 66 + k + 1; vs[at - 4356] + vs[at + 4356] + vs[at - 66] + vs[at + 66] + vs[at - 1] + vs[at + 1] - 6.0 * vs[at] }),
    );
    let (m, ms) = floats!(2 * n, 2 * n);
    let side = 2 * n;
    race.run("summed areas", || tensor! { across[i, j] = cumsum[j](m[i, j]); y[i, j] = cumsum[i](across[i, j]) }, || {
        let mut y = ms.clone();
        y.chunks_mut(side).for_each(|row| (1..side).for_each(|j| row[j] += row[j - 1]));
        (side..y.len()).for_each(|at| y[at] += y[at - side]);
        y
    });
    race.run("disc", || tensor!(y[i, j] = if square(index(i) - 200) + square(index(j) - 250) < 20_000 { m[i, j] } else { 0.0 }), || {
        matrix(side, side, |i, j| if (i as i64 - 200).pow(2) + (j as i64 - 250).pow(2) < 20_000 { ms[i * side + j] } else { 0.0 })
    });
    race.run("centre of mass", || tensor!(y[] = sum[i, j](abs(m[i, j]) * index(j) as f32) / sum[i, j](abs(m[i, j]))), || {
        let rows = ms.chunks(side).map(|row| row.iter().zip(0..).fold([0.0; 2], |t, (m, j)| [t[0] + m.abs() * j as f32, t[1] + m.abs()]));
        let [moment, mass] = rows.fold([0.0; 2], |t, row| [t[0] + row[0], t[1] + row[1]]);
        vec![moment / mass]
    });
    let ((rows, rs), (columns, cs)) = (integers!(i32, side; n, n), integers!(i32, side; n, n));
    race.run("remapping", || tensor!(y[i, j] = m[rows[i, j], columns[i, j]]), || rs.iter().zip(&cs).map(|(&r, &c)| ms[r as usize * side + c as usize]).collect());
    race.run("sums of antidiagonals", || {
        let mut y = Tensor::<_, f32>::zeros_of((Dyn::<'d'>(2 * side),));
        tensor!(mut y[i + j] += m[i, j]);
        y
    }, || {
        let mut y = vec![0.0; 2 * side];
        ms.chunks(side).enumerate().for_each(|(i, row)| y[i..].iter_mut().zip(row).for_each(|(y, m)| *y += m));
        y
    });
    let (f, fs) = floats!(n / 2, n / 2, 9);
    race.run("streaming on a lattice", || tensor!(y[i < {n / 2}, j < {n / 2}, d] = f[(i + d / 3) % {n / 2}, (j + d % 3) % {n / 2}, d]), || {
        let (side, wrap) = (n / 2, |at: usize| if at >= n / 2 { at - n / 2 } else { at });
        let mut y = vec![0.0; fs.len()];
        for (i, line) in y.chunks_mut(side * 9).enumerate() {
            for (j, cell) in line.chunks_mut(9).enumerate() { (0..9).for_each(|d| cell[d] = fs[(wrap(i + d / 3) * side + wrap(j + d % 3)) * 9 + d]) }
        }
        y
    });
    race.run("gradient of total variation", || gradient(&m, |m| tensor!(y[i < {side - 1}, j < {side - 1}] = m[i + 1, 0 + j] + m[0 + i, j + 1] - 2.0 * m[0 + i, 0 + j])), || {
        let y = matrix(side - 1, side - 1, |i, j| ms[(i + 1) * side + j] + ms[i * side + j + 1] - 2.0 * ms[i * side + j]);
        let mut slopes = vec![0.0; ms.len()];
        for (i, row) in y.chunks(side - 1).enumerate() {
            for (offset, weight) in [(side, 1.0), (1, 1.0), (0, -2.0)] { slopes[i * side + offset..].iter_mut().zip(row).for_each(|(slope, y)| *slope += weight * y) }
        }
        slopes
    });
    let ((s, ss), (w, ws)) = (floats!(4, 20_008), floats!(4, 4, 3));
    race.run("gradient of a dilated filter", || gradient(&s, |s| tensor!(y[o, t < 10_000] = s[c, 2 * t + 4 * k] * w[o, c, k])), || {
        let (mut y, mut slopes) = (vec![0.0; 40_000], vec![0.0; ss.len()]);
        let taps = || ws.iter().enumerate().map(|(at, w)| (at / 12 * 10_000, at / 3 % 4 * 20_008 + at % 3 * 4, w));
        taps().for_each(|(to, from, w)| y[to..to + 10_000].iter_mut().zip(ss[from..].iter().step_by(2)).for_each(|(y, s)| *y += s * w));
        taps().for_each(|(to, from, w)| y[to..to + 10_000].iter().zip(slopes[from..].iter_mut().step_by(2)).for_each(|(y, slope)| *slope += y * w));
        slopes
    });
}
