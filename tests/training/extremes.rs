//! Losses and layers on large, infinite and masked values.

use crate::support::*;
use indicial::{nn::*, prelude::*};

#[test]
fn cross_entropy_ignores_an_offset_of_its_logits() {
    let labels = Tensor::from([1i64, -100]);
    let gaps = [0.0, -64.0, 0.0, f32::NEG_INFINITY];
    for offset in [0.0, 1e4, 3e7, -1e9] {
        let logits = Tensor::from([gaps.map(|gap| gap + offset), [f32::NAN; 4]]).requires_grad();
        let loss = cross_entropy(&logits, &labels);
        assert_matches(&loss, 1e-6, |[]| 64.0 + 2f64.ln());
        assert_matches(&loss.backward().of(&logits), 1e-6, |[n, c]| {
            [[0.5, -1.0, 0.5, 0.0], [0.0; 4]][n][c]
        });
    }
    let halves = Tensor::<R2<2, 3000>>::full(6e4).cast::<f16>();
    assert_matches(&cross_entropy(&halves, &labels), 1e-3, |[]| 3000f64.ln());
}

#[test]
fn a_query_with_no_key_gives_zeros_and_changes_no_gradient() {
    // The second length runs block by block.
    for len in [3, 300] {
        let mut layer = MultiheadAttention::<_, f64>::new(Const::<4>, 2, &mut Rng::new(1));
        layer.out_proj.bias = Some(Tensor::ones().requires_grad());
        let x = random_of((Const::<1>, Dyn::<'_'>(len), Const::<4>), 1).cast::<f64>();
        let allowed = Tensor::from_fn_of((Const, Dyn(len), Dyn(len)), |[_, t, u]| 1 <= u && u <= t);
        let padded = layer.attend(&x, &x, &x, Some(&allowed));
        let unpadded = layer.forward_causal(&x.narrow::<1>(1, len - 1));
        assert_eq!(padded.slice(s![0, 0]).to_vec(), [0.0; 4]);
        assert!(
            padded
                .narrow::<1>(1, len - 1)
                .allclose(&unpadded, 1e-12, 1e-12)
        );

        let [ours, theirs] = [padded, unpadded].map(|y| y.sin().sum_all().backward());
        let (first, last) = (&layer.in_proj_weight, &layer.out_proj.weight);
        assert!(ours.of(first).allclose(theirs.of(first), 1e-10, 1e-10));
        assert!(ours.of(last).allclose(theirs.of(last), 1e-10, 1e-10));

        let no_keys = x.narrow::<1>(0, 0);
        assert!(layer.attend(&x, &no_keys, &no_keys, None).eq(0).all());
    }
}
