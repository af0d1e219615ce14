//! The gradient of every operation in the table, against finite differences.

use crate::table::{Any, Cube, any_rank, rank_three, values};
use indicial::prelude::*;

#[test]
fn no_operation_drops_or_bends_a_gradient() {
    const STEP: f32 = 1e-3;
    let mut rng = Rng::new(1);
    // Distinct values that stay clear of each other and of every kink and jump.
    let mut spread = |offset: f32| -> Cube {
        let grid = Tensor::linspace(-1.4375, 1.4375, Dyn::<'_'>(24)).shuffle::<0>(&mut rng) * 0.93
            + offset;
        grid.reshape_to((Dyn(2), Dyn(3), Dyn(4)))
    };
    let (x, y, dx, dy) = (spread(0.013), spread(0.047), spread(0.0), spread(0.0));
    let table = |x: &Cube, y: &Cube| [any_rank(x, y), rank_three(x, y)].concat();
    let [below, above] = [-STEP, STEP].map(|by| table(&(&x + &dx * by), &(&y + &dy * by)));
    let (x, y, mut faults) = (x.requires_grad(), y.requires_grad(), Vec::new());

    // These are not leaves, so they may be written. Each `backward` uses up its graph, so the table is made anew.
    for (row, ((name, below), (_, above))) in below.into_iter().zip(above).enumerate() {
        let result = table(&(&x * 1.0), &(&y * 1.0)).swap_remove(row).1.unwrap();
        if !matches!(result.dtype(), DType::F32 | DType::F64) {
            continue;
        }
        let flat = result
            .cast(DType::F64)
            .reshape(&[result.layout().len()])
            .unwrap()
            .try_into_tensor::<(Any,), f64>()
            .unwrap();
        let weights = Tensor::uniform_of(flat.shape(), -1.0, 1.0, &mut rng);
        let gradients = flat.backward_with(&weights);
        let found = f64::from(
            (gradients.of(&x) * &dx + gradients.of(&y) * &dy)
                .sum_all()
                .item(),
        );
        let changes = values(&above.unwrap())
            .into_iter()
            .zip(values(&below.unwrap()))
            .map(|(above, below)| (above - below) / f64::from(2.0 * STEP));
        let terms: Vec<_> = changes
            .zip(weights.to_vec())
            .map(|(change, weight)| change * weight)
            .collect();
        let (expected, scale): (f64, f64) = (
            terms.iter().sum(),
            terms.iter().map(|term| term.abs()).sum(),
        );
        let agree = (found - expected).abs() <= 5e-3 * (0.2 + scale)
            || (found.is_nan() && expected.is_nan());
        faults.extend((!agree).then(|| format!("{name}: {found}, expected {expected}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
