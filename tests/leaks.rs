//! Memory stays flat. This counts every allocation, so it is a program of its own with one test.

mod live_bytes;

use indicial::{nn::*, prelude::*};
use live_bytes::LIVE_BYTES;
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn ten_thousand_steps_leak_nothing() {
    let rng = &mut Rng::new(0);
    let mut layers = [(); 2].map(|()| Linear::<_, _>::new(Const::<4>, Const::<4>, rng));
    let (x, labels, mut optimizer) = (
        Tensor::<R2<2, 4>>::normal(0.0, 1.0, rng),
        Tensor::from([0, 3]),
        AdamW::new(1e-3),
    );
    let mut live_after = |steps| {
        for _ in 0..steps {
            let loss = || {
                cross_entropy(
                    &layers[1].forward(&layers[0].forward(&x).softmax::<1>()),
                    &labels,
                )
            };
            drop(loss());
            let gradients = loss().backward();
            optimizer.step(&mut layers, &gradients);
        }
        LIVE_BYTES.load(Relaxed)
    };
    let (early, late) = (live_after(100), live_after(10_000));
    assert!(late - early < 1000, "{early} bytes grew to {late}");
}
