//! Sums down the columns that share the blocks of a row kernel.

use crate::support::*;
use indicial::prelude::*;

#[test]
fn the_gradients_of_a_gain_and_a_bias_are_summed_over_all_blocks() {
    for [batch, rows, width] in [[1, 701, 400], [7, 333, 130]] {
        let any = Dyn::<'_'>;
        let [x, dy] = [1, 2].map(|seed| random_of((any(batch), any(rows), any(width)), seed));
        let (xs, dys, x) = (x.to_vec(), dy.to_vec(), x.requires_grad());
        let [gain, bias] = [3, 4].map(|seed| random_of((any(width),), seed).requires_grad());
        let mut expected = vec![[0.0; 2]; width];
        for (x, dy) in xs.chunks(width).zip(dys.chunks(width)) {
            let size = sum(width, |c| f64::from(x[c]).powi(2)).sqrt();
            for (c, [gain, bias]) in expected.iter_mut().enumerate() {
                *gain += f64::from(dy[c]) * f64::from(x[c]) / size;
                *bias += f64::from(dy[c]);
            }
        }
        on_every_path(|| {
            let y = tensor!(y[b, r, c] = x[b, r, c] * rsqrt(sum[k](square(x[b, r, k]))) * gain[c] + bias[c]);
            let gradients = y.backward_with(&dy);
            assert_matches(&gradients.of(&gain), 1e-4, |[c]| expected[c][0]);
            assert_matches(&gradients.of(&bias), 1e-4, |[c]| expected[c][1]);
        });
    }
}
