use indicial::{prelude::*, sparse::Coo};

pub type Rows = Dyn<'r'>;
pub type Columns = Dyn<'c'>;

/// A matrix from unsorted entries with repeats, and its elements as plain loops add them up.
pub fn drawn(
    rng: &mut fastrand::Rng,
    [height, width]: [usize; 2],
    count: usize,
) -> (Coo<(Rows, Columns), f64>, Vec<f64>) {
    let count = if height * width == 0 { 0 } else { count };
    let rows: Vec<_> = (0..count).map(|_| rng.usize(..height)).collect();
    let columns: Vec<_> = (0..count).map(|_| rng.usize(..width)).collect();
    let (values, mut all) = (small(rng, (Dyn::<'n'>(count),)), vec![0.0; height * width]);
    for (entry, value) in values.to_vec().into_iter().enumerate() {
        all[rows[entry] * width + columns[entry]] += value;
    }
    (
        Coo::from_parts((Dyn(height), Dyn(width)), &rows, &columns, &values).unwrap(),
        all,
    )
}

/// Small whole numbers, whose sums and products are exact in any order.
pub fn small<S: Shape>(rng: &mut fastrand::Rng, shape: S) -> Tensor<S, f64> {
    Tensor::from_fn_of(shape, |_| rng.i8(-4..=4).into())
}

pub fn multiplied(left: &[f64], right: &[f64], [height, depth, width]: [usize; 3]) -> Vec<f64> {
    let element = |at| {
        (0..depth)
            .map(|k| left[at / width * depth + k] * right[k * width + at % width])
            .sum()
    };
    (0..height * width).map(element).collect()
}

#[track_caller]
pub fn assert_close<S: Shape>(found: &Tensor<S, f64>, expected: &Tensor<S, f64>, tolerance: f64) {
    assert_eq!(found.sizes(), expected.sizes());
    let is_close = |(a, b): (f64, f64)| (a - b).abs() <= tolerance * (1.0 + b.abs());
    assert!(
        found
            .to_vec()
            .into_iter()
            .zip(expected.to_vec())
            .all(is_close),
        "{found}\nis not\n{expected}"
    );
}
