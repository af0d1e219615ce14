//! Batches of small vectors and matrices, and other data whose last axes are short.

use crate::{Race, floats, integers, matrix};
use indicial::prelude::*;
use std::hint::black_box;

pub fn run(race: &mut Race) {
    small_matrices(race);
    records(race);
    bytes(race);
}

#[rustfmt::skip]
fn small_matrices(race: &mut Race) {
    race.kind = "small matrices";
    let n = black_box(30_000);
    let ((a, r#as), (v, vs), (w, ws)) = (floats!(n, 3, 3), floats!(n, 3), floats!(n, 3));
    let (each, vectors) = (r#as.as_chunks::<9>().0, vs.as_chunks::<3>().0);
    race.run("matrix times vector", || tensor!(y[n, r] = a[n, r, c] * v[n, c]), || {
        each.iter().zip(vectors).flat_map(|(a, v)| [0, 3, 6].map(|at| a[at] * v[0] + a[at + 1] * v[1] + a[at + 2] * v[2])).collect()
    });
    race.run("strain", || tensor!(y[n, r, c] = 0.5 * (a[n, r, c] + a[n, c, r])), || {
        each.iter().flat_map(|a| std::array::from_fn::<_, 9, _>(|at| 0.5 * (a[at] + a[at % 3 * 3 + at / 3]))).collect()
    });
    race.run("Gram matrices", || tensor!(y[n, i, j] = a[n, k, i] * a[n, k, j]), || {
        each.iter().flat_map(|a| std::array::from_fn::<_, 9, _>(|at| (0..3).map(|k| a[3 * k + at / 3] * a[3 * k + at % 3]).sum())).collect()
    });
    race.run("outer products", || tensor!(y[n, i, j] = v[n, i] * w[n, j] + (i == j) as f32), || {
        vectors.iter().zip(ws.chunks_exact(3)).flat_map(|(v, w)| std::array::from_fn::<_, 9, _>(|at| v[at / 3] * w[at % 3] + f32::from(at % 4 == 0))).collect()
    });
    race.run("traces", || tensor!(y[n] = a[n, i, i]), || each.iter().map(|a| a[0] + a[4] + a[8]).collect());
    race.run("determinants", || tensor!(y[n] = sum[c](a[n, 0, c] * (a[n, 1, (c + 1) % 3] * a[n, 2, (c + 2) % 3] - a[n, 1, (c + 2) % 3] * a[n, 2, (c + 1) % 3]))), || {
        each.iter().map(|a| a[0] * (a[4] * a[8] - a[5] * a[7]) + a[1] * (a[5] * a[6] - a[3] * a[8]) + a[2] * (a[3] * a[7] - a[4] * a[6])).collect()
    });
    let (state, states) = floats!(1 << 15, 2, 4);
    let (gate, gates) = floats!(2, 2);
    race.run("gate on a qubit", || tensor!(y[h, r, l] = gate[r, c] * state[h, c, l]), || {
        states.chunks_exact(8).flat_map(|s| std::array::from_fn::<_, 8, _>(|at| gates[at / 4 * 2] * s[at % 4] + gates[at / 4 * 2 + 1] * s[4 + at % 4])).collect()
    });
}

#[rustfmt::skip]
fn records(race: &mut Race) {
    race.kind = "records";
    let n = black_box(40_000);
    let ((x, xs), (labels, ls)) = (floats!(n, 10), integers!(i64, 10; n));
    race.run("hinge loss", || tensor!(y[n] = sum[c](relu(x[n, c] - x[n, labels[n]] + 1.0))), || {
        xs.chunks_exact(10).zip(&ls).map(|(row, &at)| row.iter().map(|x| (x - row[at as usize] + 1.0).max(0.0)).sum()).collect()
    });
    race.run("masked sums", || tensor!(y[n] = sum[t](if t <= labels[n] { x[n, t] } else { 0.0 })), || {
        xs.chunks_exact(10).zip(&ls).map(|(row, &last)| row[..=last as usize].iter().sum()).collect()
    });
    race.run("rows in bounds", || tensor!(y[n] = all[c](abs(x[n, c]) < 0.99) as i32), || {
        xs.chunks_exact(10).map(|row| row.iter().all(|x| x.abs() < 0.99).into()).collect()
    });
    let (s, ss) = floats!(n);
    race.run("polynomial features", || tensor!(y[i, p < 6] = pow(s[i], index(p) as f32)), || matrix(n, 6, |i, p| ss[i].powi(p as i32)));
    let (p, ps) = floats!(n, 3);
    race.run("joined columns", || {
        let mut y = Tensor::<_, f32>::zeros_of((p.shape().0, Const::<4>));
        tensor! { mut y[n, 0 + c] = p[n, c]; mut y[n, 3] = s[n]; }
        y
    }, || ps.chunks_exact(3).zip(&ss).flat_map(|(p, &s)| [p[0], p[1], p[2], s]).collect());
    let ((values, vs), (columns, cs)) = (floats!(n, 7), integers!(i32, n; n, 7));
    race.run("padded sparse rows", || tensor!(y[r] = values[r, k] * s[columns[r, k]]), || {
        vs.chunks_exact(7).zip(cs.chunks_exact(7)).map(|(v, c)| v.iter().zip(c).map(|(v, &c)| v * ss[c as usize]).sum()).collect()
    });
    race.run("assembly", || {
        let mut y = Tensor::<_, f32>::zeros_of(s.shape());
        tensor!(mut y[columns[e, k]] += values[e, k]);
        y
    }, || { let mut y = vec![0.0; n]; cs.iter().zip(&vs).for_each(|(&at, v)| y[at as usize] += v); y });
    let (z, zs) = floats!(4 * n, 2);
    race.run("turned pairs", || tensor!(y[n, c] = z[n, c] * 0.8 + z[n, 1 - c] * (index(c) as f32 * 1.2 - 0.6)), || {
        zs.chunks_exact(2).flat_map(|z| [z[0] * 0.8 - z[1] * 0.6, z[1] * 0.8 + z[0] * 0.6]).collect()
    });
}

#[rustfmt::skip]
fn bytes(race: &mut Race) {
    race.kind = "bytes";
    let n = black_box(1 << 20);
    let (a, r#as) = integers!(u8, 256; n);
    race.run("threshold", || tensor!(y[i] = if a[i] > 100 { a[i] } else { 0 }), || r#as.iter().map(|&a| if a > 100 { a } else { 0 }).collect());
    race.run("mask", || tensor!(y[i] = (a[i] > 100) as u8 * 255), || r#as.iter().map(|&a| u8::from(a > 100) * 255).collect());
    race.run("nibbles", || tensor!(y[i, h < 2] = (a[i] >> (4 * index(h)) as u8) & 15), || r#as.iter().flat_map(|a| [a & 15, a >> 4]).collect());
    let (bits, all) = integers!(u8, 2; n / 8, 8);
    race.run("packed bits", || tensor!(y[i] = sum[b](bits[i, b] << index(b) as u8)), || {
        all.chunks_exact(8).map(|bits| (0..8).fold(0, |byte, b| byte | bits[b] << b)).collect()
    });
    let (rgb, rgbs) = integers!(u8, 256; n / 4, 3);
    race.run("RGB to BGR", || tensor!(y[p, c < 3] = rgb[p, 2 - c] ^ 1), || rgbs.chunks_exact(3).flat_map(|p| [p[2] ^ 1, p[1] ^ 1, p[0] ^ 1]).collect());
    let (edges, es) = integers!(u8, 2; 200, 200);
    race.run("paths of two edges", || tensor!(y[i, j] = max[k](edges[i, k] & edges[k, j])), || {
        let mut y = vec![0; 200 * 200];
        for (at, first) in es.iter().enumerate() {
            y[at / 200 * 200..].iter_mut().zip(&es[at % 200 * 200..][..200]).for_each(|(y, second)| *y = (first & second).max(*y));
        }
        y
    });
}
