//! Streams as single kernels, on tensor cores and on the ordinary ones.

use crate::support::*;
use indicial::{Kernel, KernelKind, prelude::*};

type Heads<E> = Tensor<(Any, Any, Any, Any), E>;

/// Queries, keys and values.
fn operands<E: Float>(on: &Device, [heads, queries, keys, width]: [usize; 4]) -> [Heads<E>; 3] {
    [(queries, 1), (keys, 2), (keys, 3)].map(|(len, seed)| {
        batch(on, [1, heads, len, width], seed)
            .cast::<E>()
            .requires_grad()
    })
}

/// For each stream, whether it ran on tensor cores.
fn streams(kernels: &[Kernel]) -> Vec<bool> {
    let streams = kernels.iter().filter(|it| it.kind == KernelKind::Chain);
    streams.map(|it| it.tensor_cores.is_some()).collect()
}

fn causal<E: Float>(on: &Device, sizes: [usize; 4]) -> Vec<AnyTensor> {
    let ([q, k, v], past) = (operands::<E>(on, sizes), sizes[2] - sizes[1]);
    let scale = 3.0 / (sizes[3] as f64).sqrt();
    let y = tensor! {
        s[b, h, t, u] = if u <= t + past { q[b, h, t, d] * k[b, h, u, d] * scale } else { f32::NEG_INFINITY };
        p[b, h, t, u] = softmax[u](s[b, h, t, u]);
        y[b, t, h, d] = p[b, h, t, u] * v[b, h, u, d]
    };
    with_gradients(y, &[&q, &k, &v])
}

gpu_tests! {
    fn attention_is_one_kernel_forward_and_two_backward(gpu) {
        for sizes in [[2, 131, 270, 64], [1, 70, 75, 21]] {
            assert_eq!(streams(&agree_all(gpu, 2e-2, |on| causal::<bf16>(on, sizes))), [true; 3]);
        }
        assert_eq!(streams(&agree_all(gpu, 3e-3, |on| causal::<f16>(on, [1, 140, 140, 80]))), [true; 3]);
    }

    fn heads_may_be_256_wide(gpu) {
        assert_eq!(streams(&agree_all(gpu, 2e-2, |on| causal::<bf16>(on, [1, 261, 270, 256]))).len(), 3);
    }

    fn full_precision_attention_runs_on_the_ordinary_cores(gpu) {
        assert_eq!(streams(&agree_all(gpu, 1e-5, |on| causal::<f32>(on, [2, 90, 133, 42]))), [false; 3]);
        assert_eq!(streams(&agree_all(gpu, 1e-13, |on| causal::<f64>(on, [1, 135, 140, 130]))), [false; 3]);
    }

    fn scores_take_any_map_and_mask_with_grouped_heads(gpu) {
        let kernels = agree_all(gpu, 2e-2, |on| {
            let ([q, ..], [_, k, v]) = (operands::<bf16>(on, [4, 200, 0, 32]), operands::<bf16>(on, [2, 0, 200, 32]));
            let (bias, slopes) = (matrix(on, [200, 200], 4).cast::<bf16>(), vector(on, 4, 5).cast::<bf16>());
            let y = tensor! {
                raw[b, h, t, u] = 2.0 * tanh(q[b, h, t, d] * k[b, h / 2, u, d]) + bias[t, u] * slopes[h];
                s[b, h, t, u] = if u <= t && (t - u < 20 || u == 0) { raw[b, h, t, u] } else { f32::NEG_INFINITY };
                y[b, h, t, d] = softmax[u](s[b, h, t, u]) * v[b, h / 2, u, d]
            };
            with_gradients(y, &[&q, &k, &v])
        });
        assert_eq!(streams(&kernels), [true; 3]);
    }

    fn a_few_queries_split_their_keys_and_take_lengths_from_a_tensor(gpu) {
        let kernels = agree_all(gpu, 2e-2, |on| {
            let (q, k, v) = (batch(on, [2, 1, 4, 32], 1), batch(on, [2, 1, 900, 32], 2), batch(on, [2, 1, 900, 24], 3));
            let [q, k, v] = [q, k, v].map(|it| it.cast::<bf16>());
            let lens = Tensor::<(Any,), i64>::from_vec(vec![900, 333], (Dyn(2),)).unwrap().to(on);
            let y = tensor! {
                s[b, g, r, u] = if u < lens[b] { q[b, g, r, d] * k[b, g, u, d] } else { f32::NEG_INFINITY };
                y[b, g, r, e] = softmax[u](s[b, g, r, u]) * v[b, g, u, e]
            };
            vec![y.into()]
        });
        assert_eq!(streams(&kernels), [true]);
    }

    fn a_row_that_is_all_masked_is_nan_and_a_finite_fill_is_no_mask(gpu) {
        for fill in [f32::NEG_INFINITY, -1e30, -1.0] {
            agree_all(gpu, 1e-5, |on| {
                let [q, k, v] = operands::<f32>(on, [1, 150, 150, 3]).map(|it| it.detach());
                vec![tensor! {
                    s[b, h, t, u] = if u + 70 < t { q[b, h, t, d] * k[b, h, u, d] } else { fill };
                    y[b, h, t, d] = softmax[u](s[b, h, t, u]) * v[b, h, u, d]
                }.into()]
            });
        }
    }

    fn distances_are_never_stored(gpu) {
        for [points, centres] in [[4200, 260], [60, 18000]] {
            let kernels = agree_all(gpu, 1e-6, |on| {
                let (x, c) = (matrix(on, [points, 5], 1), matrix(on, [centres, 5], 2));
                let (nearest, distance) = tensor! {
                    d[n, k] = sum[f](square(x[n, f] - c[k, f]));
                    nearest[n] = argmin[k](d[n, k]);
                    distance[n] = sqrt(min[k](d[n, k]));
                    (nearest, distance)
                };
                vec![nearest.into(), distance.into()]
            });
            assert_eq!(streams(&kernels), [false]);
        }
    }

    fn forces_between_bodies_have_gradients(gpu) {
        let kernels = agree_all(gpu, 1e-4, |on| {
            let (x, mass) = (matrix(on, [1030, 3], 1).requires_grad(), vector(on, 1030, 2));
            let force = tensor! {
                apart[i, j, c] = x[j, c] - x[i, c];
                pull[i, j] = mass[j] * pow(sum[c](square(apart[i, j, c])) + 0.1, -1.5);
                force[i, c] = pull[i, j] * apart[i, j, c]
            };
            with_gradients(force, &[&x])
        });
        assert_eq!(streams(&kernels), [false; 3]);
    }

    fn many_weights_and_inputs_fit_or_run_in_tiles(gpu) {
        let kernels = agree_all(gpu, 1e-12, |on| {
            let [x, a, b, c] = [1, 2, 3, 4].map(|seed| matrix(on, [1030, 5], seed).cast::<f64>());
            vec![tensor! {
                s[i, j] = x[i, d] * x[j, d];
                y[i, e] = sum[j](abs(sin(s[i, j]) * a[j, e] + cos(s[i, j]) * b[j, e] + tanh(s[i, j]) * c[j, e]))
            }.into()]
        });
        assert_eq!(streams(&kernels), [false]);
        agree_all(gpu, 1e-12, |on| {
            let [a, b, c, d, e] = [1, 2, 3, 4, 5].map(|seed| matrix(on, [1030, 2], seed).cast::<f64>());
            vec![tensor! {
                s[i, j] = sum[f](abs(a[i, f] * a[j, f] + b[i, f] * b[j, f] + c[i, f] * c[j, f] + d[i, f] * d[j, f] + e[i, f] * e[j, f]));
                y[i] = min[j](s[i, j])
            }.into()]
        });
    }

    fn a_reduction_that_needs_another_takes_a_second_walk(gpu) {
        let kernels = agree_all(gpu, 1e-5, |on| {
            let (x, y) = (matrix(on, [1100, 6], 1), matrix(on, [1000, 6], 2));
            vec![tensor! {
                s[i, j] = x[i, d] * y[j, d];
                middle[i] = mean[j](s[i, j]);
                spread[i] = mean[j](abs(s[i, j] - middle[i]))
            }.into()]
        });
        assert_eq!(streams(&kernels), [false; 2]);
    }
}
