use crate::support::*;
use indicial::{__private::Settings, KernelKind::*, Trace, prelude::*, trace};

#[track_caller]
fn assert_kernels(trace: &Trace, kinds: &[indicial::KernelKind], floats: usize) {
    let found: Vec<_> = trace.kernels().iter().map(|kernel| kernel.kind).collect();
    assert_eq!(
        (&found[..], trace.allocated_bytes()),
        (kinds, 4 * floats),
        "\n{trace}"
    );
}

#[test]
fn layer_norm_is_one_kernel() {
    let (x, gain, bias) = (
        random::<R2<300, 500>>(1),
        random::<R1<500>>(2),
        random::<R1<500>>(3),
    );
    let (_, trace) = trace(|| {
        tensor! {
            mu[r] = mean[c](x[r, c]);
            var[r] = mean[c](square(x[r, c] - mu[r]));
            y[r, c] = (x[r, c] - mu[r]) * rsqrt(var[r] + 1e-5) * gain[c] + bias[c]
        }
    });
    assert_kernels(&trace, &[Row], 300 * 500);
}

#[test]
fn softmax_in_four_statements_is_one_kernel() {
    let x = random::<R3<3, 100, 500>>(1);
    let (_, trace) = trace(|| {
        tensor! {
            top[..] = max[c](x[.., c]);
            e[.., c] = exp(x[.., c] - top[..]);
            total[..] = sum[c](e[.., c]);
            y[.., c] = e[.., c] / total[..]
        }
    });
    assert_kernels(&trace, &[Row], 300 * 500);
}

#[test]
fn a_linear_layer_is_one_kernel() {
    let (x, w, bias) = (
        random::<R2<40, 64>>(1),
        random::<R2<64, 96>>(2),
        random::<R1<96>>(3),
    );
    let (_, one) = trace(|| tensor!(y[b, o] = gelu(x[b, i] * w[i, o] + bias[o])));
    assert_kernels(&one, &[Contraction], 40 * 96);
    let (_, several) = trace(|| {
        tensor! {
            product[.., o] = x[.., i] * w[i, o];
            y[.., o] = relu(product[.., o] + bias[o])
        }
    });
    assert_kernels(&several, &[Contraction], 40 * 96);
}

#[test]
fn reindexing_copies_nothing() {
    let x = random::<R2<6, 12>>(1);
    let (_, trace) = trace(|| {
        let heads = tensor!(q[h < 3, t, d] = x[t, (h, d)]);
        let back = tensor!(y[t, (h, d)] = heads[h, t, d]);
        assert_eq!(
            back.as_slice().map(<[_]>::as_ptr),
            x.as_slice().map(<[_]>::as_ptr)
        );
        tensor!(y[c, r] = x[r, c]);
        tensor!(y[i] = x[i, 11 - 2 * i]);
        tensor!(y[b < 1000, c] = x[3, c]);
        tensor!(y[i, p < 3] = x[0, i + p]);
    });
    assert_kernels(&trace, &[], 0);
}

#[test]
fn a_merge_that_strides_cannot_express_is_one_copy() {
    let x = random::<R2<6, 12>>(1);
    assert_kernels(&trace(|| tensor!(y[(c, r)] = x[r, c])).1, &[Copy], 72);
}

#[test]
fn pairwise_distances_allocate_only_their_result() {
    let (a, b) = (random::<R2<100, 64>>(1), random::<R2<120, 64>>(2));
    on_every_path(|| {
        assert_kernels(
            &trace(|| tensor!(d[i, j] = sum[k](abs(a[i, k] - b[j, k])))).1,
            &[Tile],
            100 * 120,
        );
    });
}

#[test]
fn three_operands_are_contracted_in_the_cheapest_order() {
    let (a, b, v) = (
        random::<R2<200, 200>>(1),
        random::<R2<200, 200>>(2),
        random::<R1<200>>(3),
    );
    assert_kernels(
        &trace(|| tensor!(y[i] = a[i, j] * b[j, k] * v[k])).1,
        &[Contraction],
        2 * 200,
    );
    assert_kernels(
        &trace(|| tensor!(y[k] = a[i, j] * b[j, k] * v[i])).1,
        &[Contraction],
        2 * 200,
    );
}

#[test]
fn several_updates_are_one_pass_in_place() {
    let (g, mut w, mut m) = (
        random::<R2<50, 70>>(1),
        random::<R2<50, 70>>(2),
        random::<R2<50, 70>>(3),
    );
    let mut step = || {
        let ((), trace) = trace(|| {
            tensor! {
                mut m[..] = 0.9 * m[..] + g[..];
                mut w[..] -= 0.1 * m[..];
            }
        });
        (trace, w.clone())
    };
    let (alone, _shared) = step();
    assert_kernels(&alone, &[Map], 0);
    assert_kernels(&step().0, &[Copy, Map], 50 * 70);
}

#[test]
fn a_scatter_allocates_nothing() {
    let (ids, rows, mut table) = (
        Tensor::from([2i64, 0, 2]),
        random::<R2<3, 8>>(1),
        random::<R2<4, 8>>(2),
    );
    assert_kernels(
        &trace(|| tensor!(mut table[ids[n], c] += rows[n, c])).1,
        &[Scatter],
        0,
    );
}

#[test]
fn formulas_are_compiled_unless_they_call_functions_of_f64() {
    fn is_compiled<E: Float>(x: &Tensor<R2<40, 50>, E>) -> Vec<bool> {
        let (_, trace) = trace(|| {
            tensor!(y[..] = gelu_tanh(x[..] * 2.0 + 1.0));
            tensor!(y[i, j] = min[k](x[i, k] + x[j, k]));
        });
        trace
            .kernels()
            .iter()
            .map(|kernel| kernel.compiled)
            .collect()
    }
    let x = random(1);
    let on_gpu = !device().is_cpu();
    for settings in Settings::all() {
        let expected = on_gpu || (settings.use_bodies && settings.isa.has_fma());
        assert_eq!(
            settings.apply(|| is_compiled(&x)),
            [expected; 2],
            "{settings:?}"
        );
        assert_eq!(
            settings.apply(|| is_compiled(&x.cast::<bf16>())),
            [expected; 2]
        );
        assert_eq!(
            settings.apply(|| is_compiled(&x.cast::<f64>())),
            [on_gpu, expected]
        );
    }
}

#[test]
fn a_trace_prints_as_a_table() {
    let x = random::<R1<10>>(1);
    let table = trace(|| tensor!(doubled[i] = x[i] * 2.0)).1.to_string();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!([row[0], row[2], row[3]], ["map", "40", "doubled"]);
}
