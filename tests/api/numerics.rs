//! Inputs that are easy to get wrong, at sizes that reach the vector and threaded paths.

use crate::support::*;
use indicial::prelude::*;

fn line(values: Vec<f32>) -> Tensor<(Dyn<'n'>,)> {
    let shape = (Dyn(values.len()),);
    Tensor::from_vec(values, shape).unwrap()
}

#[test]
fn a_fully_masked_softmax_is_nan() {
    on_every_path(|| {
        for len in [3, 64, 65, 200_000] {
            let x = line(vec![f32::NEG_INFINITY; len]);
            assert!(
                tensor!(y[i] = softmax[i](x[i]))
                    .to_vec()
                    .iter()
                    .all(|y| y.is_nan())
            );
            assert_eq!(tensor!(y[] = logsumexp[i](x[i])).item(), f32::NEG_INFINITY);
        }
    });
}

#[test]
fn a_masked_prefix_does_not_poison_logsumexp() {
    let x = line([vec![f32::NEG_INFINITY; 69_999], vec![2.0]].concat());
    on_every_path(|| assert_eq!(tensor!(y[] = logsumexp[i](x[i])).item(), 2.0));
}

#[test]
fn nan_propagates_and_wins_argmax() {
    on_every_path(|| {
        for before in [0, 37, 300_000] {
            let x = line(
                [
                    vec![9.0; before],
                    vec![2.0, f32::NAN, 7.0, f32::NAN],
                    vec![9.0; before],
                ]
                .concat(),
            );
            assert!(
                tensor!(y[] = max[i](x[i])).item().is_nan()
                    && tensor!(y[] = min[i](x[i])).item().is_nan()
            );
            assert_eq!(tensor!(y[] = argmax[i](x[i])).item(), before as i64 + 1);
            let kept = tensor!(y[i] = clamp(relu(maximum(0.0, minimum(x[i], 8.0))), 0.0, 1.0));
            assert_eq!(tensor!(count[] = sum[i](is_nan(kept[i]) as i32)).item(), 2);
        }
        let mut d = random::<R2<40, 40>>(1);
        tensor!(mut d[3, 5] = f32::NAN);
        let paths = tensor!(p[i, j] = min[k](d[i, k] + d[k, j]));
        assert_matches(&tensor!(y[i, j] = is_nan(paths[i, j])), 0.0, |[i, j]| {
            f64::from(i == 3 || j == 5)
        });
    });
}

#[test]
fn large_arguments_and_negative_bases() {
    let (x, exponents) = (
        Tensor::from([0.0f32, 120.0]),
        Tensor::from([3.0f32, 2.0, 0.5]),
    );
    on_every_path(|| {
        assert_matches(&tensor!(y[i] = softplus(x[i])), 1e-7, |[i]| {
            [std::f64::consts::LN_2, 120.0][i]
        });
        assert_matches(&tensor!(y[i] = pow(-3, exponents[i])), 0.0, |[i]| {
            [-27.0, 9.0, f64::NAN][i]
        });
    });
}

#[test]
fn long_and_narrow_sums_stay_exact() {
    let halves = Tensor::<R1<6000>, f16>::ones();
    assert_eq!(
        tensor!(y[] = sum[i](halves[i])).item(),
        f16::from_f32(6000.0)
    );
    assert_eq!(
        tensor!(y[i] = cumsum[i](halves[i])).get([5999]),
        f16::from_f32(6000.0)
    );
    let ones = Tensor::<R2<{ 1 << 25 }, 2>>::ones();
    assert_eq!(tensor!(y[c] = mean[r](ones[r, c])).to_vec(), [1.0, 1.0]);
    assert_eq!(
        tensor!(y[a, b] = ones[r, a] * ones[r, b]).to_vec(),
        [(1 << 25) as f32; 4]
    );
}

#[test]
fn empty_tensors() {
    let (a, b) = (Tensor::<R2<2, 0>>::zeros(), Tensor::<R2<0, 3>>::zeros());
    assert_eq!(
        tensor!(c[i, j] = a[i, k] * b[k, j] + 1.0).to_vec(),
        [1.0; 6]
    );
    assert_eq!(
        tensor!(y[i] = sum[k](a[i, k]) + prod[k](a[i, k])).to_vec(),
        [1.0; 2]
    );
    assert_eq!(tensor!(y[k] = max[j](b[k, j])).sizes(), [0]);
    assert!(tensor!(y[i, k] = softmax[k](a[i, k])).is_empty());
}

#[test]
fn broadcast_and_transposed_views_as_operands() {
    let m = Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]);
    let (batch, scales) = (
        tensor!(y[b < 2, i, j] = m[i, j]),
        Tensor::from([[[1.0f32, 0.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, 2.0]]]),
    );
    assert_eq!(
        tensor!(y[b, i, j] = batch[b, i, k] * scales[b, k, j]).to_vec(),
        [1.0, 2.0, 3.0, 4.0, 2.0, 4.0, 6.0, 8.0]
    );
    let x = Tensor::from([[1.0f32, 2.0, 3.0], [10.0, 20.0, 30.0]]);
    let turned = tensor!(t[j, i] = x[i, j]);
    assert_eq!(
        tensor!(y[j] = sum[i](turned[j, i])).to_vec(),
        [11.0, 22.0, 33.0]
    );
}

#[test]
fn a_batch_of_many_small_products() {
    let (a, b) = (random::<R3<70_000, 2, 4>>(1), random::<R3<70_000, 4, 2>>(2));
    let (x, y) = (reader(&a), reader(&b));
    assert_matches(
        &tensor!(c[n, i, j] = a[n, i, k] * b[n, k, j]),
        1e-6,
        |[n, i, j]| sum(4, |k| x([n, i, k]) * y([n, k, j])),
    );
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    let (x, w, ids) = (
        random::<R2<700, 900>>(1),
        random::<R2<900, 333>>(2),
        tensor!(ids[n < 700] = index(n) % 3),
    );
    let run = || {
        let mut bins = Tensor::<R2<3, 900>>::zeros();
        tensor!(mut bins[ids[n], c] += x[n, c]);
        let all = [
            tensor!(y[] = sum[r, c](x[r, c])).to_vec(),
            tensor!(y[c] = sum[r](exp(x[r, c]))).to_vec(),
            tensor!(y[r, c] = softmax[r](x[r, c])).to_vec(),
            tensor!(y[r, o] = tanh(x[r, c] * w[c, o])).to_vec(),
            tensor!(y[r] = x[r, c] * w[c, 0]).to_vec(),
            tensor!(y[c] = x[r, c] * x[r, 0]).to_vec(),
            tensor!(y[r, o] = sum[c](abs(x[r, c] - w[c, o]))).to_vec(),
            bins.to_vec(),
        ];
        all.map(|values| values.into_iter().map(f32::to_bits).collect::<Vec<_>>())
    };
    let with = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(run)
    };
    let alone = with(1);
    assert!([2, 3, 7].into_iter().all(|threads| with(threads) == alone));
}

#[test]
#[ignore = "needs 5 GB of memory"]
fn more_than_four_billion_elements() {
    const LEN: usize = (1 << 32) + 3;
    let mut x = Tensor::<R1<LEN>, u8>::zeros();
    tensor!(mut x[i] += 1);
    assert!(tensor!(y[] = all[i](x[i] == 1)).item());
    assert_eq!(tensor!(y[] = sum[i](x[i] as i64)).item(), LEN as i64);
}
