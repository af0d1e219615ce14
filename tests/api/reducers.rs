use crate::support::*;
use indicial::prelude::*;

#[test]
fn every_reducer() {
    let x = Tensor::from([[3.0f32, -1.0, 3.0], [0.5, 4.0, -2.0]]);
    assert_eq!(tensor!(y[r] = sum[c](x[r, c])).to_vec(), [5.0, 2.5]);
    assert_eq!(tensor!(y[c] = mean[r](x[r, c])).to_vec(), [1.75, 1.5, 0.5]);
    assert_eq!(tensor!(y[r] = prod[c](x[r, c])).to_vec(), [-9.0, -4.0]);
    assert_eq!(tensor!(y[] = max[r, c](x[r, c])).item(), 4.0);
    assert_eq!(tensor!(y[] = min[..](x[..])).item(), -2.0);
    assert_eq!(tensor!(y[r] = argmax[c](x[r, c])).to_vec(), [0i64, 1]);
    assert_eq!(tensor!(y[] = argmin[r, c](x[r, c])).item(), 5);
    assert_eq!(
        tensor!(y[c] = any[r](x[r, c] < 0)).to_vec(),
        [false, true, true]
    );
    assert_eq!(
        tensor!(y[r] = all[c](x[r, c] > -1.5)).to_vec(),
        [true, false]
    );
    let at = reader(&x);
    assert_matches(&tensor!(y[r] = logsumexp[c](x[r, c])), 1e-6, |[r]| {
        sum(3, |c| at([r, c]).exp()).ln()
    });
}

#[test]
fn reducers_declare_ranges_and_nest() {
    let x = counting::<R2<4, 6>>();
    let pooled: Tensor<R2<2, 3>> = tensor!(m[i, j] = max[p < 2, q < 2](x[2 * i + p, 2 * j + q]));
    assert_eq!(pooled.to_vec(), [7.0, 9.0, 11.0, 19.0, 21.0, 23.0]);
    assert_eq!(
        tensor!(y[] = max[r](sum[c](x[r, c])) - sum[r](min[c](x[r, c]))).item(),
        87.0
    );
    assert_eq!(tensor!(y[] = sum[k < 5](index(k))).item(), 10);
    assert_eq!(
        tensor!(y[r] = sum[k](x[r, 1 + k]) where k < 2).to_vec(),
        [3.0, 15.0, 27.0, 39.0]
    );
}

#[test]
fn softmax_and_running_sums_along_either_axis() {
    on_every_path(|| {
        for (rows, columns) in [(3, 5), (70, 130), (2, 3000), (1100, 17)] {
            let x = random_of((Dyn::<'r'>(rows), Dyn::<'c'>(columns)), 1);
            let at = reader(&x);
            let across: Vec<_> = (0..rows)
                .map(|r| sum(columns, |c| at([r, c]).exp()))
                .collect();
            let down: Vec<_> = (0..columns)
                .map(|c| sum(rows, |r| at([r, c]).exp()))
                .collect();
            assert_matches(&tensor!(y[r, c] = softmax[c](x[r, c])), 1e-7, |[r, c]| {
                at([r, c]).exp() / across[r]
            });
            assert_matches(
                &tensor!(y[r, c] = log_softmax[r](x[r, c])),
                1e-6,
                |[r, c]| at([r, c]) - down[c].ln(),
            );

            let (right, below) = (
                tensor!(y[r, c] = cumsum[c](x[r, c])),
                tensor!(y[r, c] = cumsum[r](x[r, c])),
            );
            let before = |sums: &Tensor<_>, [r, c]: [usize; 2]| {
                if r < rows && c < columns {
                    reader(sums)([r, c])
                } else {
                    0.0
                }
            };
            assert_matches(&right, 1e-6, |[r, c]| {
                before(&right, [r, c.wrapping_sub(1)]) + at([r, c])
            });
            assert_matches(&below, 1e-6, |[r, c]| {
                before(&below, [r.wrapping_sub(1), c]) + at([r, c])
            });
        }
    });
}

#[test]
fn a_block_returns_a_tuple() {
    let (x, gain, bias) = (
        random::<R2<50, 700>>(1),
        random::<R1<700>>(2),
        random::<R1<700>>(3),
    );
    let at = reader(&x);
    let means: Vec<_> = (0..50).map(|r| sum(700, |c| at([r, c])) / 700.0).collect();
    let variances: Vec<_> = (0..50)
        .map(|r| sum(700, |c| (at([r, c]) - means[r]).powi(2)) / 700.0)
        .collect();
    on_every_path(|| {
        let (y, mu) = tensor! {
            mu[r] = mean[c](x[r, c]);
            var[r] = mean[c](square(x[r, c] - mu[r]));
            y[r, c] = (x[r, c] - mu[r]) * rsqrt(var[r] + 1e-5) * gain[c] + bias[c];
            (y, mu)
        };
        assert_matches(&mu, 1e-6, |[r]| means[r]);
        assert_matches(&y, 1e-5, |[r, c]| {
            (at([r, c]) - means[r]) / (variances[r] + 1e-5).sqrt() * reader(&gain)([c])
                + reader(&bias)([c])
        });
    });
}

#[test]
fn a_definition_may_replace_an_earlier_one() {
    let x = Tensor::from([1.0f32, 2.0]);
    let x = tensor! {
        x[i] = x[i] * 10.0;
        x[i] = x[i] + sum[j](x[j])
    };
    assert_eq!(x.to_vec(), [40.0, 50.0]);
}
