//! `for t { … }` and scans, against plain loops.

use crate::support::*;
use indicial::{ErrorKind, KernelKind, gradcheck, prelude::*, trace};

fn kinds(work: impl FnOnce()) -> Vec<KernelKind> {
    trace(work)
        .1
        .kernels()
        .iter()
        .map(|kernel| kernel.kind)
        .collect()
}

#[test]
fn an_elementwise_recurrence_is_one_kernel_in_each_direction() {
    on_every_path(|| {
        for (steps, width) in [(0, 3), (3, 0), (1, 1), (50, 1), (9, 37), (40, 2500)] {
            let shape = (Dyn::<'t'>(steps), Dyn::<'c'>(width));
            let [a, x] = [1, 2].map(|seed| random_of(shape, seed).requires_grad());
            let run = || {
                tensor! {
                    for t { h[t, c] = a[t, c] * pad(h[t - 1, c], 0.0) + x[t, c]; }
                    h
                }
            };
            let h = run();
            let (gradients, backward) = trace(|| h.backward_with(&x.detach()));
            let (gate, input) = (reader(&a), reader(&x));
            let mut states = vec![vec![0.0; width]];
            let mut flows = vec![vec![0.0; width]; steps + 1];
            for t in 0..steps {
                states.push(
                    (0..width)
                        .map(|c| gate([t, c]) * states[t][c] + input([t, c]))
                        .collect(),
                );
            }
            for t in (0..steps).rev() {
                let later = |c| {
                    if t + 1 < steps {
                        gate([t + 1, c]) * flows[t + 1][c]
                    } else {
                        0.0
                    }
                };
                flows[t] = (0..width).map(|c| input([t, c]) + later(c)).collect();
            }
            assert_matches(&h, 1e-5, |[t, c]| states[t + 1][c]);
            assert_matches(&gradients.of(&x), 1e-5, |[t, c]| flows[t][c]);
            assert_matches(&gradients.of(&a), 1e-5, |[t, c]| flows[t][c] * states[t][c]);
            assert_eq!(kinds(|| _ = run()), [KernelKind::Recurrence]);
            assert!(
                backward
                    .kernels()
                    .iter()
                    .all(|kernel| kernel.kind != KernelKind::Loop)
            );
        }
    });
}

#[test]
fn loops_take_their_types_and_ranges_from_what_they_have() {
    let fibonacci: Tensor<R1<8>, i64> =
        tensor! { for n < 8 { f[n] = if n < 2 { 1 } else { f[n - 1] + f[n - 2] } } };
    assert_eq!(fibonacci.to_vec(), [1, 1, 2, 3, 5, 8, 13, 21]);
    let (rate, count) = (0.5f64, 3usize);
    let decay: Tensor<(Dyn<'_'>,), f64> =
        tensor! { for t.rev() < count { d[t] = rate * pad(d[t + 1], 8) } };
    assert_eq!(decay.to_vec(), [1.0, 2.0, 4.0]);
    let x = Tensor::from([[0u8, 1, 0], [0, 0, 2]]);
    let seen = tensor! { for t { seen[.., t] = if x[.., t] > 0 { true } else { pad(seen[.., t - 1], false) } } };
    assert_eq!(seen.to_vec(), [false, true, true, false, false, true]);
    let halves = x.cast::<bf16>();
    let total = tensor! { for t { total[b, t] = halves[b, t] + 2.0 * pad(total[b, t - 1], 1.0) } };
    assert_eq!(
        total.cast::<f32>().to_vec(),
        [2.0, 5.0, 10.0, 2.0, 4.0, 10.0]
    );
}

#[test]
fn a_network_with_a_product_in_each_step() {
    on_every_path(|| {
        let x = random::<R3<9, 3, 5>>(1);
        let (w, u, h0) = (
            random::<R2<20, 5>>(2),
            random::<R2<20, 20>>(3) * 0.3,
            random::<R2<3, 20>>(4),
        );
        let h: Tensor<R3<9, 3, 20>> = tensor! {
            for t { h[t, b, j] = tanh(x[t, b, i] * w[j, i] + pad(h[t - 1, b, k], h0[b, k]) * u[j, k]) }
        };
        let (x, w, u, h0, found) = (reader(&x), reader(&w), reader(&u), reader(&h0), reader(&h));
        assert_matches(&h, 1e-5, |[t, b, j]| {
            let last = |k| {
                if t == 0 {
                    h0([b, k])
                } else {
                    found([t - 1, b, k])
                }
            };
            (sum(5, |i| x([t, b, i]) * w([j, i])) + sum(20, |k| last(k) * u([j, k]))).tanh()
        });
    });
}

#[test]
fn viterbi_runs_forward_and_then_back() {
    let (emit, step) = (random::<R2<6, 3>>(5), random::<R2<3, 3>>(6));
    let path = tensor! {
        for t { best[t, j] = emit[t, j] + if t == 0 { 0.0 } else { max[i](best[t - 1, i] + step[i, j]) }; }
        for t.rev() {
            path[t] = argmax[i](best[t, i] + if t == 5 { 0.0 } else { step[i, path[t + 1]] });
        }
    };
    let (emit, step) = (reader(&emit), reader(&step));
    let states = |code: usize| (0..6).map(|t| code / 3usize.pow(t) % 3).collect::<Vec<_>>();
    let score = |path: &Vec<usize>| {
        sum(6, |t| emit([t, path[t]])) + sum(5, |t| step([path[t], path[t + 1]]))
    };
    let best = (0..729)
        .map(states)
        .max_by(|a, b| score(a).total_cmp(&score(b)))
        .unwrap();
    assert_eq!(
        path.to_vec(),
        Vec::from_iter(best.into_iter().map(|state| state as i64))
    );
}

#[test]
fn gradients_reach_weights_starts_and_inputs() {
    let emit = random::<R2<5, 3>>(7).cast::<f64>();
    let step = random::<R2<3, 3>>(8).cast::<f64>();
    let start = random::<R1<3>>(9).cast::<f64>();
    let forward =
        |emit: &Tensor<R2<5, 3>, f64>, step: &Tensor<R2<3, 3>, f64>, start: &Tensor<R1<3>, f64>| {
            tensor! {
                for t {
                    sums[t, j] = logsumexp[i](pad(alpha[t - 1, i], start[i]) + step[i, j]);
                    alpha[t, j] = log_softmax[j](sums[t, j] + emit[t, j]);
                }
                total[] = sum[t, j](alpha[t, j] * sums[t, j])
            }
        };
    gradcheck(|emit| forward(emit, &step, &start), &emit).unwrap();
    gradcheck(|step| forward(&emit, step, &start), &step).unwrap();
    gradcheck(|start| forward(&emit, &step, start), &start).unwrap();
}

#[test]
fn a_step_may_multiply_by_a_sparse_matrix() {
    let dense = Tensor::from([[0.0f64, 0.5, 0.0], [1.0, 0.0, -0.5], [0.0, 0.25, 0.0]]);
    let x = random::<R2<4, 3>>(10).cast::<f64>();
    let (rows, entries) = (Csr::from_dense(&dense), Csr::from_dense(&dense).to_coo());
    macro_rules! with {
        ($a:ident) => {
            |x: &Tensor<R2<4, 3>, f64>| tensor! { for t { h[t, i] = tanh($a[i, j] * pad(h[t - 1, j], 1.0) + x[t, i]) } }
        };
    }
    let expected = with!(dense)(&x);
    assert!(with!(rows)(&x).allclose(&expected, 1e-12, 1e-12));
    assert!(with!(entries)(&x).allclose(&expected, 1e-12, 1e-12));
    gradcheck(with!(rows), &x).unwrap();
    gradcheck(with!(entries), &x).unwrap();
}

#[test]
fn a_failed_step_is_an_error_and_writes_nothing() {
    let next = Tensor::from([1i64, 2, 7]);
    let mut count = Tensor::from([0i64]);
    let outcome = try_tensor! {
        for t < 5 { node[t] = if t == 0 { 0 } else { next[node[t - 1]] }; }
        mut count[i] += 1;
        node
    };
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(count.to_vec(), [0]);

    let [a, x] = [3, 4].map(|steps| Tensor::<_, f32>::ones_of((Dyn::<'t'>(steps),)));
    let outcome = try_tensor! { for t { g[t] = a[t] * pad(h[t - 1], 0.0); h[t] = g[t] + x[t] } };
    assert_eq!(
        outcome.unwrap_err().to_string(),
        "index `t` is 3 in `a` but 4 in `x`"
    );
}

#[test]
fn a_loop_may_be_part_of_a_graph() {
    let mut graph = Graph::new();
    let x = graph.input::<R2<3, 2>, f32>();
    let doubled = &x * 2.0;
    let h =
        tensor! { for t { h[t, c] = doubled[t, c] + sum[k](pad(h[t - 1, k], 0.0)) where k < 2 } };
    let y = (h.cummax::<1>() + 1.0).retrieve();
    x.set(&Tensor::from([[1.0, 0.0], [0.0, 1.0], [2.0, 2.0]]));
    graph.execute().unwrap();
    assert_eq!(y.value().to_vec(), [3.0, 3.0, 3.0, 5.0, 11.0, 11.0]);
}

#[test]
fn scans_of_any_length_and_type() {
    on_every_path(|| {
        for (rows, len) in [(1, 0), (3, 5), (2, 70_000), (1500, 3)] {
            let x = random_of((Dyn::<'r'>(rows), Dyn::<'n'>(len)), 11) * 0.01 - 1.0;
            let running = |step: fn(f64, f64) -> f64| {
                let x = reader(&x);
                let mut all = Vec::<f64>::new();
                for (row, at) in (0..rows).flat_map(|row| (0..len).map(move |at| (row, at))) {
                    all.push(if at == 0 {
                        x([row, 0])
                    } else {
                        step(all[all.len() - 1], x([row, at]))
                    });
                }
                move |[row, at]: [usize; 2]| all[row * len + at]
            };
            assert_matches(&x.cumprod::<1>(), 1e-5, running(|a, b| a * b));
            assert_matches(&x.cummax::<1>(), 0.0, running(f64::max));
            assert_matches(
                &x.t().contiguous().cummin::<0>().t(),
                0.0,
                running(f64::min),
            );
        }
    });
    let x = Tensor::from([-5i8, -7, 100, -1]);
    assert_eq!(x.cummax::<0>().to_vec(), [-5, -5, 100, 100]);
    assert_eq!(x.cummin::<0>().to_vec(), [-5, -7, -7, -7]);
    assert_eq!(x.cumprod::<0>().to_vec(), [-5, 35, -84, 84]);
    let x = Tensor::from([1.0, f32::NAN, 3.0]);
    assert_eq!(x.cummax::<0>().is_nan().to_vec(), [false, true, true]);
}
