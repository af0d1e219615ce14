use crate::{allocations::largest, support::*};
use indicial::{ErrorKind, prelude::*};

#[test]
fn unsorted_entries_are_sorted_and_repeats_are_added() {
    let row = Csr::<R2<1, 3>>::from_parts(
        (Const, Const),
        &[0, 3],
        &[2, 0, 2],
        &Tensor::from([1.0, 5.0, 3.0]),
    )
    .unwrap();
    assert_eq!(row.to_dense().to_vec(), [5.0, 0.0, 4.0]);
    assert_eq!(
        (row.row_pointers().to_vec(), row.column_indices().to_vec()),
        (vec![0, 2], vec![0, 2])
    );
    assert_eq!(
        format!("{row:?}"),
        format!(
            "Csr {{ shape: [1, 3], nnz: 2, dtype: f32, device: {} }}",
            row.device()
        )
    );

    let values = Tensor::from([[1, 2], [3, 4], [5, 6]]);
    let rows =
        RowSparse::<R2<5, 2>, i32>::from_parts((Const, Const), &[4u8, 1, 4], &values).unwrap();
    assert_eq!(
        (rows.row_indices().to_vec(), rows.values().to_vec()),
        (vec![1, 4], vec![3, 4, 6, 8])
    );
}

#[test]
fn faulty_parts_are_refused_with_their_values() {
    let values = Tensor::from([1.0f32, 2.0]);
    let csr = |pointers: &[i64], columns: &[i64]| {
        Csr::<R2<2, 3>>::from_parts((Const, Const), pointers, columns, &values)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        csr(&[0, 2], &[0, 1]),
        "2 rows need 3 row pointers, but there are 2"
    );
    assert_eq!(
        csr(&[], &[0, 1]),
        "2 rows need 3 row pointers, but there are 0"
    );
    assert_eq!(
        csr(&[0, 3, 2], &[0, 1]),
        "the row pointers fall from 3 to 2 at row 1"
    );
    assert_eq!(
        csr(&[1, 1, 2], &[0, 1]),
        "the row pointers run from 1 to 2, not from 0 to 2"
    );
    assert_eq!(
        csr(&[0, 1, 2], &[0, 3]),
        "entry 1 is in column 3, outside 0..3"
    );
    assert_eq!(
        csr(&[0, 1, 2], &[0]),
        "there are 1 column indices, but values for 2"
    );
    let coo = Coo::<R2<2, 3>>::from_parts((Const, Const), &[-1, 0], &[0, 0], &values).unwrap_err();
    assert_eq!(
        (coo.kind(), &*coo.to_string()),
        (ErrorKind::OutOfRange, "entry 0 is in row -1, outside 0..2")
    );
    let vast = Coo::from_parts(
        (Dyn::<'r'>(1 << 40), Dyn::<'c'>(1 << 40)),
        &[0, 1],
        &[0, 0],
        &values,
    );
    assert_eq!(vast.unwrap_err().kind(), ErrorKind::OutOfMemory);
    let narrow = Tensor::<_, f32>::ones_of((Const::<1>, Dyn::<'c'>(2)));
    let rows = RowSparse::from_parts((Const::<4>, Dyn::<'c'>(3)), &[0], &narrow).unwrap_err();
    assert_eq!(
        rows.to_string(),
        "the matrix has 3 columns, but the rows of values have 2"
    );
}

#[test]
fn every_operation_of_every_format_agrees_with_plain_loops() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let (sizes @ [height, width], count) = ([rng.usize(..9), rng.usize(..9)], rng.usize(..30));
        let ((a, all), (b, other)) = (drawn(rng, sizes, count), drawn(rng, sizes, count / 3));
        let (end, dense) = (
            rng.usize(..=height),
            Tensor::from_vec(all.clone(), a.shape()).unwrap(),
        );
        let start = rng.usize(..=end);
        let at = |row: usize, column: usize| all[row * width + column];
        let mixed =
            |factor: f64| Vec::from_iter(all.iter().zip(&other).map(|(a, b)| a + factor * b));

        macro_rules! check {
            ($a:expr, $b:expr, $Format:ident) => {{
                let (a, b) = ($a, $b);
                assert_eq!(a.to_dense().to_vec(), all);
                assert_eq!($Format::from_dense(&dense).to_dense().to_vec(), all);
                assert!((0..all.len()).all(|n| a.get([n / width, n % width]) == all[n]));
                let transposed = Vec::from_iter((0..all.len()).map(|n| at(n % height, n / height)));
                assert_eq!(a.transpose().to_dense().to_vec(), transposed);
                assert_eq!(a.transpose().transpose().to_dense().to_vec(), all);
                assert_eq!(
                    a.slice_rows(start..end).to_dense().to_vec(),
                    all[start * width..end * width]
                );
                assert_eq!((&a + &b).to_dense().to_vec(), mixed(1.0));
                assert_eq!((&a - &b * 2.5).to_dense().to_vec(), mixed(-2.5));
                assert_eq!((&a + -&a).to_dense().to_vec(), vec![0.0; all.len()]);
                let down =
                    Vec::from_iter((0..width).map(|c| (0..height).map(|r| at(r, c)).sum::<f64>()));
                let across =
                    Vec::from_iter((0..height).map(|r| (0..width).map(|c| at(r, c)).sum::<f64>()));
                assert_eq!(
                    (a.sum::<0>().to_vec(), a.sum::<-1>().to_vec()),
                    (down, across)
                );
                assert_eq!(a.cast::<i32>().to_dense().cast::<f64>().to_vec(), all);
            }};
        }
        check!(a.clone(), b.clone(), Coo);
        check!(a.to_csr(), b.to_csr(), Csr);
        check!(a.to_row_sparse(), b.to_row_sparse(), RowSparse);
        check!(a.to_row_sparse().to_coo(), b.clone(), Coo);

        let (rows, columns, pointers) = (
            a.row_indices().to_vec(),
            a.column_indices().to_vec(),
            a.to_csr().row_pointers(),
        );
        assert!(rows.iter().zip(&columns).is_sorted_by(|a, b| a < b));
        let before = |row| rows.iter().filter(|&&other| other < row).count() as i64;
        assert_eq!(
            pointers.to_vec(),
            Vec::from_iter((0..=height as i64).map(before))
        );
        let rebuilt =
            Csr::from_parts(a.shape(), &pointers.to_vec(), &columns, &a.values()).unwrap();
        assert_eq!(rebuilt.to_dense().to_vec(), all);
        assert_eq!(
            Csr::from_dense(&dense).nnz(),
            all.iter().filter(|&&value| value != 0.0).count()
        );
    }
}

#[test]
fn many_unsorted_entries_take_the_parallel_sort() {
    let (matrix, all) = drawn(&mut fastrand::Rng::with_seed(2), [400, 500], 100_000);
    assert_eq!(matrix.to_dense().to_vec(), all);
    assert_eq!(
        matrix.transpose().to_dense().transpose::<0, 1>().to_vec(),
        all
    );
}

#[test]
fn random_matrices_have_their_density_and_favour_no_position() {
    let rng = &mut Rng::new(3);
    for density in [0.0, 0.25, 0.75, 1.0] {
        let mut hits = [0.0; 20];
        for _ in 0..1000 {
            let matrix = Csr::<R2<4, 5>, f64>::random((Const, Const), density, rng);
            assert_eq!(matrix.nnz() as f64, 20.0 * density);
            assert!(
                matrix
                    .values()
                    .to_vec()
                    .iter()
                    .all(|value| (0.0..1.0).contains(value))
            );
            hits.iter_mut()
                .zip(matrix.to_dense().to_vec())
                .for_each(|(hits, value)| *hits += value.ceil());
        }
        // Five standard deviations.
        assert!(
            hits.iter()
                .all(|hits| (hits - 1000.0 * density).abs() < 69.0),
            "{hits:?}"
        );
    }
    let draw = || {
        Coo::<R2<9, 9>>::random((Const, Const), 0.3, &mut Rng::new(7))
            .to_dense()
            .to_vec()
    };
    assert_eq!(draw(), draw());
    assert_eq!(
        RowSparse::<R2<10, 3>>::random((Const, Const), 0.2, rng)
            .values()
            .sizes(),
        [2, 3]
    );
}

#[test]
fn memory_follows_the_entries_and_not_the_shape() {
    const SIZE: usize = 3_000_000_000;
    let ((), bytes) = largest(|| {
        let (shape, values) = (
            (Const::<SIZE>, Const::<SIZE>),
            Tensor::from([1.0f32, 2.0, 3.0]),
        );
        let matrix = Coo::from_parts(shape, &[SIZE - 1, 5, 5], &[7, SIZE - 2, 0], &values)
            .unwrap()
            .to_csr();
        let both = &matrix + matrix.transpose() * 10.0;
        assert_eq!(
            (both.nnz(), both.get([7, SIZE - 1]), both.get([5, SIZE - 2])),
            (6, 10.0, 2.0)
        );
        assert_eq!(
            both.slice_rows(6..).to_coo().row_indices().to_vec(),
            [1, SIZE as i64 - 8, SIZE as i64 - 7]
        );
        assert_eq!(tensor!(total[] = sum[i, j](both[i, j])).item(), 66.0);
        assert_eq!(
            Csr::<_, f32>::random(shape, 1e-16, &mut Rng::new(0)).nnz(),
            900
        );
    });
    assert!(bytes < 1 << 20, "{bytes}");
}

#[test]
fn a_long_sum_keeps_its_digits() {
    let count = 300_000;
    let row = Csr::from_dense(&Tensor::full_of((Const::<1>, Dyn::<'c'>(count)), 0.1f32));
    let exact = f64::from(0.1f32) * count as f64;
    for total in [
        row.sum::<1>().item(),
        row.matmul(&Tensor::ones_of((Dyn::<'c'>(count),))).item(),
    ] {
        assert!((f64::from(total) / exact - 1.0).abs() < 1e-5, "{total}");
    }
}

#[test]
#[should_panic = "`slice_rows`: 1..4 does not fit a matrix of 3 rows"]
fn a_slice_is_not_clipped() {
    Csr::from_dense(&Tensor::<R2<3, 3>>::eye()).slice_rows(1..4);
}
