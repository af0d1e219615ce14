//! Elementwise work, in every type and with short axes.

use crate::{Race, floats, integers, matrix};
use indicial::prelude::*;
use std::hint::black_box;

pub fn run(race: &mut Race) {
    constants(race);
    types(race);
    short_axes(race);
}

#[rustfmt::skip]
fn constants(race: &mut Race) {
    race.kind = "constants";
    let n = black_box(1 << 19);
    let ((x, xs), (k, ks), (l, ls)) = (floats!(n), integers!(i32, 1 << 30; n), integers!(i64, 1 << 40; n));
    race.run("square by `pow`", || tensor!(y[i] = pow(x[i], 2)), || xs.iter().map(|x| x.powi(2)).collect());
    race.run("cube by the method", || x.pow(3.0), || xs.iter().map(|x| x.powi(3)).collect());
    race.run("power of -1.5", || tensor!(y[i] = pow(x[i] + 2.0, -1.5)), || xs.iter().map(|x| 1.0 / ((x + 2.0) * (x + 2.0).sqrt())).collect());
    race.run("i32 by 3", || tensor!(y[i] = k[i] / 3), || ks.iter().map(|k| k / 3).collect());
    race.run("i64 modulo 10", || tensor!(y[i] = l[i] % 10), || ls.iter().map(|l| l % 10).collect());
    race.run("f32 modulo 0.3", || tensor!(y[i] = x[i] % 0.3), || xs.iter().map(|x| x % 0.3).collect());
    let ((m, ms), (a, r#as)) = (floats!(512, 1024), floats!(1024));
    race.run("invariant of a loop", || tensor!(y[r, c] = m[r, c] * exp(sin(a[c]))), || {
        let factors: Vec<_> = r#as.iter().map(|a| a.sin().exp()).collect();
        matrix(512, 1024, |r, c| ms[r * 1024 + c] * factors[c])
    });
    race.run("table of angles", || tensor!(y[t < 512, d < 64] = sin(index(t) as f32 * pow(100.0, index(d) as f32 / -64.0))), || {
        let rates: Vec<_> = (0..64).map(|d| 100f32.powf(d as f32 / -64.0)).collect();
        matrix(512, 64, |t, d| (t as f32 * rates[d]).sin())
    });
}

#[rustfmt::skip]
fn types(race: &mut Race) {
    race.kind = "types";
    let n = black_box(1 << 18);
    let ((x, xs), (z, zs)) = (floats!(f64; n), floats!(f64; n));
    race.run("f64 polynomial", || tensor!(y[i] = ((x[i] * 0.3 + 0.2) * x[i] - 1.5) * x[i] + z[i]), || xs.iter().zip(&zs).map(|(x, z)| ((x * 0.3 + 0.2) * x - 1.5) * x + z).collect());
    race.run("f64 functions", || tensor!(y[i] = exp(-square(x[i])) * cos(z[i]) + ln(z[i] + 2.0)), || xs.iter().zip(&zs).map(|(x, z)| (-x * x).exp() * z.cos() + (z + 2.0).ln()).collect());
    race.run("f64 tanh", || x.tanh(), || xs.iter().map(|x| x.tanh()).collect());
    let (g, gs) = floats!(f64; 514, 514);
    race.run(
        "f64 stencil",
        || tensor!(y[i < 512, j < 512] = 0.25 * (g[0 + i, 1 + j] + g[2 + i, 1 + j] + g[1 + i, 0 + j] + g[1 + i, 2 + j])),
        || matrix(512, 512, |i, j| { let at = i * 514 + j; 0.25 * (gs[at + 1] + gs[at + 1029] + gs[at + 514] + gs[at + 516]) }),
    );
    let ((a, r#as), (b, bs)) = (integers!(u8, 256; 4 * n), integers!(u8, 256; 4 * n));
    race.run("u8 blend", || tensor!(y[i] = ((a[i] as i32 * 3 + b[i] as i32) >> 2) as u8), || r#as.iter().zip(&bs).map(|(&a, &b)| ((i32::from(a) * 3 + i32::from(b)) >> 2) as u8).collect());
    race.run("u8 to f32", || tensor!(y[i] = a[i] as f32 / 255.0 - 0.5), || r#as.iter().map(|&a| f32::from(a) / 255.0 - 0.5).collect());
    let (s, ss) = floats!(2 * n);
    race.run("f32 to u8", || tensor!(y[i] = (clamp(s[i], 0.0, 1.0) * 255.0) as u8), || ss.iter().map(|s| (s.clamp(0.0, 1.0) * 255.0) as u8).collect());
    let (k, ks) = integers!(i32, 1 << 30; 2 * n);
    race.run("i32 hash", || tensor!(y[i] = ((k[i] ^ (k[i] >> 15)) * 73_244_475) & 1023), || ks.iter().map(|k| (k ^ (k >> 15)).wrapping_mul(73_244_475) & 1023).collect());
    let (m, ms) = floats!(700, 700);
    race.run("triangle", || tensor!(y[i, j] = if j <= i { m[i, j] * 2.0 } else { 0.0 }), || matrix(700, 700, |i, j| if j <= i { ms[i * 700 + j] * 2.0 } else { 0.0 }));
    race.run("checkerboard", || tensor!(y[i, j] = if (index(i) + index(j)) % 2 == 0 { m[i, j] } else { -m[i, j] }), || matrix(700, 700, |i, j| if (i + j) % 2 == 0 { ms[i * 700 + j] } else { -ms[i * 700 + j] }));
}

#[rustfmt::skip]
fn short_axes(race: &mut Race) {
    race.kind = "short axes";
    let n = black_box(1 << 17);
    let ((p, ps), (q, qs), (shift, shifts), (turn, turns)) = (floats!(n, 3), floats!(n, 3), floats!(3), floats!(3, 3));
    race.run("shifted points", || tensor!(y[n, c] = p[n, c] + shift[c]), || matrix(n, 3, |n, c| ps[n * 3 + c] + shifts[c]));
    race.run("turned points", || tensor!(y[n, r] = turn[r, c] * p[n, c]), || matrix(n, 3, |n, r| (0..3).map(|c| turns[r * 3 + c] * ps[n * 3 + c]).sum()));
    race.run("unit vectors", || tensor!(y[n, c] = p[n, c] * rsqrt(sum[k](square(p[n, k])))), || {
        ps.chunks(3).flat_map(|p| { let scale = p.iter().map(|x| x * x).sum::<f32>().sqrt().recip(); [p[0] * scale, p[1] * scale, p[2] * scale] }).collect()
    });
    race.run(
        "cross products",
        || tensor!(y[n, c < 3] = p[n, (c + 1) % 3] * q[n, (c + 2) % 3] - p[n, (c + 2) % 3] * q[n, (c + 1) % 3]),
        || matrix(n, 3, |n, c| { let (a, b) = (n * 3 + (c + 1) % 3, n * 3 + (c + 2) % 3); ps[a] * qs[b] - ps[b] * qs[a] }),
    );
    race.run("argmax of 3", || tensor!(y[n] = argmax[c](p[n, c])), || ps.chunks(3).map(|p| (1..3).fold(0, |best, c| if p[c] > p[best] { c } else { best }) as i64).collect());
    race.run("cumsum of 3", || tensor!(y[n, c] = cumsum[c](p[n, c])), || ps.chunks(3).flat_map(|p| [p[0], p[0] + p[1], p[0] + p[1] + p[2]]).collect());
    race.run("channels first", || tensor!(y[c, n] = p[n, c] * 2.0), || matrix(3, n, |c, n| ps[n * 3 + c] * 2.0));
    race.run("sums of columns", || tensor!(y[c] = sum[n](p[n, c])), || ps.chunks(3).fold([0.0; 3], |t, p| [t[0] + p[0], t[1] + p[1], t[2] + p[2]]).into());
    let ((a, r#as), (b, bs)) = (floats!(n / 8, 4, 4), floats!(n / 8, 4, 4));
    race.run("batch of 4 x 4 products", || tensor!(y[n, i, j] = a[n, i, k] * b[n, k, j]), || matrix(n / 2, 4, |row, j| (0..4).map(|k| r#as[row * 4 + k] * bs[row / 4 * 16 + k * 4 + j]).sum()));
    for width in [10, 32] {
        let ((x, xs), (gain, gs)) = (floats!(n / 8, width), floats!(width));
        race.run(&format!("softmax of {width}"), || x.softmax::<1>(), || {
            let mut y = xs.clone();
            for row in y.chunks_mut(width) {
                let top = row.iter().copied().fold(f32::MIN, f32::max);
                row.iter_mut().for_each(|x| *x = (*x - top).exp());
                let total: f32 = row.iter().sum();
                row.iter_mut().for_each(|x| *x /= total);
            }
            y
        });
        race.run(&format!("RMS norm of {width}"), || tensor!(y[n, c] = x[n, c] * rsqrt(mean[k](square(x[n, k]))) * gain[c]), || {
            let mut y = xs.clone();
            for row in y.chunks_mut(width) {
                let scale = (row.iter().map(|x| x * x).sum::<f32>() / width as f32).sqrt().recip();
                row.iter_mut().zip(&gs).for_each(|(x, gain)| *x *= scale * gain);
            }
            y
        });
    }
}
