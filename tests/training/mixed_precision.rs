//! Master copies and loss scaling.

use crate::support::*;
use indicial::{nn::*, prelude::*};
use tempfile::TempDir;

fn one<E: Float>() -> Tensor<R1<1>, E> {
    Tensor::ones().requires_grad()
}

fn descend<E: Float>(
    w: &mut Tensor<R1<1>, E>,
    optimizer: &mut impl Optimizer,
    steps: usize,
) -> f32 {
    for _ in 0..steps {
        let gradients = w.sum_all().backward();
        optimizer.step(w, &gradients);
    }
    w.cast::<f32>().get([0])
}

#[test]
fn steps_too_small_for_the_weights_add_up() {
    let exact = descend(&mut one::<f32>(), &mut AdamW::new(1e-3), 200);
    assert!((exact - 0.798).abs() < 1e-3, "{exact}");
    let rounded = descend(&mut one::<bf16>(), &mut AdamW::new(1e-3), 200);
    assert_eq!(rounded, bf16::from_f32(exact).to_f32());
    let rounded = descend(&mut one::<f16>(), &mut Sgd::new(1e-4, 0.0), 200);
    assert_eq!(rounded, f16::from_f32(0.98).to_f32());
}

#[test]
fn they_add_up_in_the_rows_of_a_sparse_gradient() {
    let mut table = Embedding {
        weight: Tensor::<R2<3, 1>, bf16>::ones().requires_grad(),
    };
    let mut sgd = Sgd::new(1.0 / 1024.0, 0.0);
    for _ in 0..64 {
        let gradients = table
            .forward_sparse(&Tensor::from([1i64]))
            .sum_all()
            .backward();
        sgd.step(&mut table, &gradients);
    }
    assert_eq!(table.weight.cast::<f32>().to_vec(), [1.0, 0.9375, 1.0]);
}

#[test]
fn a_write_between_steps_replaces_the_master_copy() {
    let (mut w, mut sgd) = (one::<bf16>(), Sgd::new(0.25, 0.0));
    descend(&mut w, &mut sgd, 1);
    no_grad(|| w *= 4.0);
    assert_eq!(descend(&mut w, &mut sgd, 1), 2.75);
}

#[test]
fn master_copies_are_saved_in_format_two() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("checkpoint");
    let (mut w, mut sgd) = (one::<bf16>(), Sgd::new(1.0 / 1024.0, 0.0));
    assert_eq!(descend(&mut w, &mut sgd, 2), 1.0);
    save_training(&w, &sgd, &Rng::new(0), &path).unwrap();
    let file = Safetensors::open(&path).unwrap();
    assert_eq!(file.metadata("indicial.version"), Some("2"));

    // Two steps alone would not move it, but four do.
    let (mut w, mut resumed) = (one::<bf16>(), Sgd::new(sgd.rate, 0.0));
    load_training(&mut w, &mut resumed, &path).unwrap();
    assert_eq!(descend(&mut w, &mut resumed, 2), 1.0 - 4.0 / 1024.0);

    let mut wide = one::<f32>();
    load_training(&mut wide, &mut resumed, &path).unwrap();
    assert_eq!(wide.get([0]), 1.0 - 2.0 / 1024.0);
}

#[test]
fn the_scale_keeps_small_gradients_and_backs_off_from_overflow() {
    let w = one::<f16>();
    // The gradient passes through an `f16` tensor on its way to `w`.
    let gradients = |scaler: &LossScaler, slope: f32| {
        let through = w.detach().with_gradient(&w, |dy| dy.clone());
        scaler
            .scale(&(through.cast::<f32>() * slope).sum_all())
            .backward()
    };
    let tiny = 2f32.powi(-30);
    let slope_in = |gradients: &Gradients| gradients.get_as::<f32, _>(&w).unwrap().get([0]);
    assert_eq!(slope_in(&gradients(&LossScaler::new(1.0), tiny)), 0.0);

    let mut scaler = LossScaler::new(65536.0);
    scaler.growth_interval = 2;
    for (slope, is_finite, next) in [
        (tiny, true, 65536.0),
        (1.0, false, 32768.0),
        (1.0, true, 32768.0),
        (tiny, true, 65536.0),
    ] {
        let mut gradients = gradients(&scaler, slope);
        assert_eq!(
            (scaler.unscale(&mut gradients), scaler.factor()),
            (is_finite, next)
        );
        assert!(!is_finite || slope_in(&gradients) == slope);
    }
    assert!(panic_message(|| LossScaler::new(0.0)).ends_with("not 0"));
}

#[test]
fn a_gradient_beyond_f16_is_clipped_and_not_rounded_to_infinity() {
    let w = one::<f16>();
    let mut gradients = (w.cast::<f32>() * 1048576.0).sum_all().backward();
    assert_eq!(clip_gradients(&w, &mut gradients, 2.0), 1048576.0);
    assert_eq!(gradients.of(&w).cast::<f32>().to_vec(), [2.0]);
}
