use crate::support::*;
use indicial::prelude::*;

#[test]
fn matmul_of_many_sizes() {
    let sizes = [
        (1, 1, 1),
        (1, 300, 70),
        (3, 5000, 9),
        (7, 3, 5),
        (70, 300, 1),
        (13, 17, 19),
        (125, 270, 530),
        (1030, 9, 20),
    ];
    on_every_path(|| {
        for (m, k, n) in sizes {
            let (a, b) = (
                random_of((Dyn::<'m'>(m), Dyn::<'k'>(k)), 1),
                random_of((Dyn::<'k'>(k), Dyn::<'n'>(n)), 2),
            );
            let (left, right) = (a.to_vec(), b.to_vec());
            let table: Vec<_> = (0..m * n)
                .map(|at| {
                    sum(k, |l| {
                        f64::from(left[at / n * k + l] * right[l * n + at % n])
                    })
                })
                .collect();
            let expected = |[i, j]: [usize; 2]| table[i * n + j];
            assert_matches(&tensor!(c[i, j] = a[i, k] * b[k, j]), 1e-4, expected);

            let (at, bt) = (
                tensor!(t[k, i] = a[i, k]).contiguous(),
                tensor!(t[j, k] = b[k, j]).contiguous(),
            );
            assert_matches(&tensor!(c[i, j] = at[k, i] * bt[j, k]), 1e-4, expected);
            assert_matches(&tensor!(c[j, i] = a[i, k] * bt[j, k]), 1e-4, |[j, i]| {
                expected([i, j])
            });
            assert_matches(
                &tensor!(c[i, j] = a[i, k] as f64 * b[k, j] as f64),
                1e-5,
                expected,
            );
        }
    });
}

#[test]
fn a_bias_is_added_once_and_each_product_is_its_own_sum() {
    let (a, b) = (
        Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]),
        Tensor::from([[5.0f32, 6.0], [7.0, 8.0]]),
    );
    let bias = Tensor::from([-20.0f32, 100.0]);
    assert_eq!(
        tensor!(y[i, j] = relu(a[i, k] * b[k, j] + bias[j])).to_vec(),
        [0.0, 122.0, 23.0, 150.0]
    );
    assert_eq!(
        tensor!(y[i, j] = a[i, k] * b[k, j] + b[i, k] * a[k, j]).to_vec(),
        [42.0, 56.0, 74.0, 96.0]
    );
    assert_eq!(
        tensor!(y[i] = -a[i, k] * b[i, k] / 2.0).to_vec(),
        [-8.5, -26.5]
    );
    assert_eq!(
        tensor!(y[i] = (a[i, k] * b[k, j]) * bias[j]).to_vec(),
        [1820.0, 4140.0]
    );
}

#[test]
fn a_repeat_in_one_operand_is_summed() {
    let (m, v) = (counting::<R2<3, 3>>(), Tensor::from([1.0f32, 10.0, 100.0]));
    assert_eq!(tensor!(t[] = m[i, i]).item(), 12.0);
    assert_eq!(tensor!(t[] = m[i, i] * v[i]).item(), 840.0);
    assert_eq!(tensor!(d[i] = m[i, i]).to_vec(), [0.0, 4.0, 8.0]);
    assert_eq!(
        tensor!(y[j] = m[i, i] * v[j]).to_vec(),
        [12.0, 120.0, 1200.0]
    );
}

#[test]
fn three_operands_and_batches() {
    let (a, b, c) = (
        random::<R3<3, 20, 30>>(1),
        random::<R3<3, 30, 17>>(2),
        random::<R2<17, 9>>(3),
    );
    let (x, y, z) = (reader(&a), reader(&b), reader(&c));
    let expected =
        |[n, i, l]: [usize; 3]| sum(30, |j| sum(17, |k| x([n, i, j]) * y([n, j, k]) * z([k, l])));
    on_every_path(|| {
        assert_matches(
            &tensor!(r[n, i, l] = a[n, i, j] * b[n, j, k] * c[k, l]),
            1e-4,
            expected,
        )
    });
}

#[test]
fn convolution_infers_its_output() {
    let (x, w) = (random::<R4<2, 5, 12, 11>>(1), random::<R4<7, 5, 3, 2>>(2));
    let (image, kernel) = (reader(&x), reader(&w));
    let padded = |[b, c, i, j]: [usize; 4]| {
        if i < 12 && j < 11 {
            image([b, c, i, j])
        } else {
            0.0
        }
    };
    let window = |[b, o, i, j]: [usize; 4]| {
        sum(5, |c| {
            sum(3, |p| {
                sum(2, |q| {
                    padded([b, c, i.wrapping_add(p), j.wrapping_add(q)]) * kernel([o, c, p, q])
                })
            })
        })
    };
    on_every_path(|| {
        let y: Tensor<R4<2, 7, 10, 10>> =
            tensor!(y[b, o, i, j] = x[b, c, i + p, j + q] * w[o, c, p, q]);
        assert_matches(&y, 1e-5, window);
        let y: Tensor<R4<2, 7, 5, 4>> =
            tensor!(y[b, o, i, j] = x[b, c, 2 * i + p, 3 * j + q] * w[o, c, p, q]);
        assert_matches(&y, 1e-5, |[b, o, i, j]| window([b, o, 2 * i, 3 * j]));
        let y =
            tensor!(y[b, o, i < 12, j < 11] = pad(x[b, c, i + p - 1, j + q], 0.0) * w[o, c, p, q]);
        assert_matches(&y, 1e-5, |[b, o, i, j]| {
            window([b, o, i.wrapping_sub(1), j])
        });
    });
}

#[test]
fn distances_and_min_plus() {
    let (a, b, d) = (
        random::<R2<37, 300>>(1),
        random::<R2<45, 300>>(2),
        random::<R2<41, 41>>(3),
    );
    let (x, y, z) = (reader(&a), reader(&b), reader(&d));
    on_every_path(|| {
        let distances = tensor!(d[i, j] = sum[k](abs(a[i, k] - b[j, k])));
        assert_matches(&distances, 1e-5, |[i, j]| {
            sum(300, |k| (x([i, k]) - y([j, k])).abs())
        });
        let paths = tensor!(p[i, j] = min[k](d[i, k] + d[k, j]));
        assert_matches(&paths, 1e-6, |[i, j]| {
            (0..41)
                .map(|k| z([i, k]) + z([k, j]))
                .fold(f64::MAX, f64::min)
        });
    });
}

#[test]
fn causal_attention_over_a_cache() {
    struct Cache {
        k: Tensor<R3<2, 30, 8>>,
        v: Tensor<R3<2, 30, 8>>,
    }
    let mut cache = Cache {
        k: random(1),
        v: random(2),
    };
    let (q, k) = (
        random_of((Const::<2>, Dyn::<'t'>(5), Const::<8>), 3),
        random_of((Const::<2>, Dyn::<'t'>(5), Const::<8>), 4),
    );
    let (past, seen, scale) = (11usize, 16usize, 0.35f32);
    tensor!(mut cache.k[h, {past} + t, d] = k[h, t, d]);
    assert_eq!(cache.k.get([1, 13, 4]), k.get([1, 2, 4]));

    let (query, key, value) = (reader(&q), reader(&cache.k), reader(&cache.v));
    on_every_path(|| {
        let out: Tensor<(Dyn<'t'>, Const<16>)> = tensor! {
            s[h, t, u < seen] = if u <= t + past { q[h, t, d] * cache.k[h, 0 + u, d] * scale } else { f32::NEG_INFINITY };
            p[h, t, u] = softmax[u](s[h, t, u]);
            out[t, (h, d)] = p[h, t, u] * cache.v[h, 0 + u, d]
        };
        assert_matches(&out, 1e-5, |[t, c]| {
            let weight = |u| (0.35 * sum(8, |d| query([c / 8, t, d]) * key([c / 8, u, d]))).exp();
            sum(past + t + 1, |u| weight(u) * value([c / 8, u, c % 8])) / sum(past + t + 1, weight)
        });
    });
}

#[test]
fn integer_and_half_products() {
    let (a, b) = (counting::<R2<2, 8>>(), counting::<R2<8, 2>>());
    let expected = [280.0, 308.0, 728.0, 820.0];
    let (x, y) = (a.cast::<i32>(), b.cast::<i32>());
    assert_eq!(
        tensor!(c[i, j] = x[i, k] * y[k, j]).to_vec(),
        expected.map(|value| value as i32)
    );
    let (x, y) = (a.cast::<f16>(), b.cast::<f16>());
    assert_eq!(
        tensor!(c[i, j] = x[i, k] * y[k, j]).to_vec(),
        expected.map(f16::from_f32)
    );
    assert_eq!(
        tensor!(c[i, j] = a[i, k] * y[k, j] as f32).to_vec(),
        expected
    );
}
