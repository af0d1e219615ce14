use crate::support::*;
use indicial::{__private::Settings, prelude::*};

#[test]
fn products_agree_with_plain_loops_at_every_width_on_every_instruction_set() {
    let rng = &mut fastrand::Rng::with_seed(4);
    for settings in Settings::all().filter(|settings| settings.use_bodies) {
        for width in [0, 1, 2, 3, 7, 16, 31, 64, 127, 130] {
            // The last has rows of more than one block, and enough work for threads.
            for (sizes @ [height, depth], count) in
                [([0, 3], 0), ([3, 0], 0), ([7, 5], 9), ([12, 700], 9000)]
            {
                let ((a, all), x) = (
                    drawn(rng, sizes, count),
                    small(rng, (Dyn(depth), Dyn::<'n'>(width))),
                );
                let expected = multiplied(&all, &x.to_vec(), [height, depth, width]);
                settings.apply(|| {
                    assert_eq!(a.matmul(&x).to_vec(), expected);
                    assert_eq!(
                        a.cast::<f32>().matmul(&x.cast()).cast::<f64>().to_vec(),
                        expected
                    );
                });
            }
        }
    }
}

#[test]
fn every_format_type_and_layout_multiplies() {
    let rng = &mut fastrand::Rng::with_seed(5);
    let ((a, all), x) = (
        drawn(rng, [6, 5], 12),
        small(rng, (Dyn::<'c'>(5), Const::<3>)),
    );
    let expected = multiplied(&all, &x.to_vec(), [6, 5, 3]);
    assert_eq!(a.to_csr().matmul(&x).to_vec(), expected);
    assert_eq!(a.to_row_sparse().matmul(&x).to_vec(), expected);
    assert_eq!(a.matmul(&x.to_order(Order::ColumnMajor)).to_vec(), expected);
    assert_eq!(
        a.cast::<i64>().matmul(&x.cast()).cast::<f64>().to_vec(),
        expected
    );
    assert_eq!(
        a.cast::<f16>().matmul(&x.cast()).cast::<f64>().to_vec(),
        expected
    );
    assert_eq!(
        a.matmul(&x.slice(s![.., 1])).to_vec(),
        Vec::from_iter(expected.iter().copied().skip(1).step_by(3))
    );

    let batch = small(rng, (Const::<2>, Dyn::<'c'>(5), Const::<3>));
    let each = batch
        .to_vec()
        .chunks(15)
        .flat_map(|x| multiplied(&all, x, [6, 5, 3]))
        .collect::<Vec<_>>();
    assert_eq!(a.matmul(&batch).to_vec(), each);
}

#[test]
fn what_is_not_stored_does_not_meet_nan() {
    let a = Csr::from_dense(&Tensor::from([[2.0f32, 0.0], [0.0, 1.0]]));
    let y = a.matmul(&Tensor::from([3.0, f32::NAN])).to_vec();
    assert!(y[0] == 6.0 && y[1].is_nan());
}

#[test]
fn the_thread_count_changes_no_bit() {
    let rng = &mut Rng::new(6);
    let a = Csr::<R2<3000, 2000>>::random((Const, Const), 0.02, rng).requires_grad();
    let (x, v) = (
        Tensor::<R2<2000, 20>>::normal(0.0, 1.0, rng).requires_grad(),
        Tensor::<R1<2000>>::normal(0.0, 1.0, rng),
    );
    let with = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| {
                let y = a.matmul(&x);
                let gradients = y.backward_with(&y.detach());
                [
                    y.to_vec(),
                    a.matmul(&v).to_vec(),
                    gradients.of(&x).to_vec(),
                    gradients.of(&a.values()).to_vec(),
                ]
            })
    };
    assert!(with(1) == with(3));
}

#[test]
#[should_panic = "cannot matmul [2, 3] by [4]: 3 is not 4"]
fn run_time_sizes_are_compared() {
    let a = Csr::from_dense(&Tensor::<_, f32>::ones_of((Const::<2>, Dyn::<'c'>(3))));
    a.matmul(&Tensor::ones_of((Dyn::<'c'>(4),)));
}

#[test]
#[ignore = "needs 1 GB"]
fn a_million_squared_with_ten_million_entries() {
    const SIZE: usize = 1_000_000;
    let a = Csr::<R2<SIZE, SIZE>>::random((Const, Const), 1e-5, &mut Rng::new(7));
    let x = Tensor::<R2<SIZE, 64>>::from_fn(|[row, column]| ((row + column) % 7) as f32);
    let (y, pointers, columns, values) = (
        a.matmul(&x),
        a.row_pointers().to_vec(),
        a.column_indices().to_vec(),
        a.values().to_vec(),
    );
    assert_eq!(a.nnz(), 10_000_000);
    for (row, column) in (0..SIZE).map(|row| (row, row % 64)) {
        let term = |n: i64| {
            f64::from(values[n as usize]) * ((columns[n as usize] as usize + column) % 7) as f64
        };
        let expected: f64 = (pointers[row]..pointers[row + 1]).map(term).sum();
        assert!((f64::from(y.get([row, column])) - expected).abs() < 1e-4);
    }
}
