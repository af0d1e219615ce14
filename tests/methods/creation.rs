use indicial::prelude::*;

#[test]
fn ranges_and_identities() {
    assert_eq!(Tensor::arange(5i32, -2, -3).to_vec(), [5, 2, -1]);
    assert_eq!(
        Tensor::arange(i64::MAX - 2, i64::MAX, 1).to_vec(),
        [i64::MAX - 2, i64::MAX - 1]
    );
    assert_eq!(Tensor::arange(0u8, 255, 100).to_vec(), [0, 100, 200]);
    assert_eq!(
        Tensor::arange(0.0f32, 1.0, 0.25).to_vec(),
        [0.0, 0.25, 0.5, 0.75]
    );
    assert_eq!(
        (
            Tensor::arange(0.0f32, 0.3, 0.1).len(),
            Tensor::arange(1.0f64, 1.3, 0.1).len()
        ),
        (3, 3)
    );
    assert!(
        Tensor::arange(3, 3, 1).is_empty()
            && Tensor::arange(3.0f32, 0.0, 1.0).is_empty()
            && Tensor::arange(3, 0, 2).is_empty()
    );
    assert_eq!(
        Tensor::linspace(1.0f64, -1.0, Const::<5>).to_vec(),
        [1.0, 0.5, 0.0, -0.5, -1.0]
    );
    assert_eq!(Tensor::linspace(2.0f32, 3.0, Dyn::<'n'>(1)).to_vec(), [2.0]);
    assert_eq!(Tensor::eye(), Tensor::from([[1, 0, 0], [0, 1, 0]]));
    assert_eq!(
        Tensor::<R3<2, 1, 2>, _>::from_fn(|[i, j, k]| (100 * i + 10 * j + k) as i32),
        Tensor::from([[[0, 1]], [[100, 101]]])
    );
}

#[test]
fn any_order_of_axes() {
    let columns = Tensor::from_vec_in(
        vec![1, 2, 3, 4, 5, 6],
        R2::<2, 3>::default(),
        Order::ColumnMajor,
    )
    .unwrap();
    assert_eq!(
        (columns.to_vec(), columns.layout().strides()),
        (vec![1, 3, 5, 2, 4, 6], &[1, 2][..])
    );
    let order = Order::Axes(&[1, 2, 0]);
    let full = Tensor::full_in(R3::<2, 3, 4>::default(), 7u8, order);
    assert_eq!(
        (full.layout().strides(), full.to_vec()),
        (&[1, 8, 2][..], vec![7; 24])
    );
    assert_eq!(full.contiguous().to_order(order).layout(), full.layout());
    assert!(Tensor::from_vec_in(vec![1], R2::<1, 1>::default(), Order::Axes(&[0, 0])).is_err());
    assert!(
        Tensor::<R1<3>, i32>::from_layout(vec![1, 2], Layout::new(&[3], &[1], 0).unwrap()).is_err()
    );
}

#[test]
fn random_tensors_have_their_distributions() {
    let mut rng = Rng::new(7);
    let mut again = rng.clone();
    let normal = Tensor::<R1<200_000>>::normal(3.0, 2.0, &mut rng);
    assert_eq!(normal, Tensor::normal(3.0, 2.0, &mut again));
    assert_eq!(Rng::new(rng.state()), again);
    let share = |mask: Tensor<_, bool>| mask.cast::<f64>().mean_all().item();
    assert!(
        (normal.mean_all().item() - 3.0).abs() < 0.02
            && (normal.std_all(0).item() - 2.0).abs() < 0.02
    );
    assert!(
        (share(normal.gt(5)) - 0.1587).abs() < 0.003
            && (share(normal.lt(-1)) - 0.02275).abs() < 0.001
    );

    let uniform = Tensor::<R1<200_000>>::uniform(-1.0, 3.0, &mut rng);
    assert!((uniform.ge(-1) & uniform.lt(3)).all() && (share(uniform.lt(0)) - 0.25).abs() < 0.004);
    assert!(
        Tensor::<R1<200_000>, bf16>::uniform(bf16::ZERO, bf16::ONE, &mut rng)
            .lt(1)
            .all()
    );
    let dice = Tensor::<R1<200_000>, i8>::uniform(-2, 4, &mut rng);
    assert!((-2..4).all(|face| (share(dice.eq(face)) - 1.0 / 6.0).abs() < 0.004));
}

#[test]
fn a_shuffle_moves_whole_lines_and_favours_no_order() {
    let (x, mut rng) = (Tensor::from([[0, 1, 2], [10, 11, 12]]), Rng::new(1));
    let mut counts = std::collections::HashMap::new();
    for _ in 0..3000 {
        let shuffled = x.shuffle::<1>(&mut rng);
        assert_eq!(shuffled.at::<0>(1), shuffled.at::<0>(0) + 10);
        *counts.entry(shuffled.to_vec()).or_insert(0) += 1;
    }
    assert!(
        counts.len() == 6 && counts.values().all(|count| (430..570).contains(count)),
        "{counts:?}"
    );
}

#[test]
fn a_range_has_numpy_s_length_in_every_float_type() {
    fn len<E: Float>(bounds: [f64; 3]) -> usize {
        let bounds = Tensor::from(bounds).cast::<E>();
        Tensor::arange(bounds.get([0]), bounds.get([1]), bounds.get([2])).len()
    }
    // The lengths are those of `np.arange` on the same numbers.
    for (bounds, expected) in [
        ([0.0, 0.1, 0.01], 10),
        ([0.0, 1.0, 0.1], 10),
        ([0.0, 0.9, 0.3], 3),
        ([0.7, 0.0, -0.07], 10),
        ([0.0, 1.0, 0.3], 4),
        ([0.0, 1024.0, 1.0], 1024),
        ([0.0, 4096.0, 3.0], 1366),
        ([2048.0, 2064.0, 0.5], 32),
        ([0.0, 1.0, 1.0 / 16384.0], 16384),
        ([1.0, 1.0, 1.0], 0),
    ] {
        let found = [
            len::<f64>(bounds),
            len::<f32>(bounds),
            len::<f16>(bounds),
            len::<bf16>(bounds),
        ];
        assert_eq!(found, [expected; 4], "{bounds:?}");
    }
    assert_eq!(len::<f32>([16_777_216.0, 16_777_220.0, 1.0]), 4);
    assert_eq!(len::<f64>([1e16, 1e16 + 4.0, 1.0]), 4);
}

#[test]
fn arrays_take_their_types_from_the_tensor_and_other_types_may_convert_too() {
    struct Point(f64);

    impl<S: ConstShape> From<Point> for Tensor<S, f64> {
        fn from(Point(value): Point) -> Self {
            Self::full(value)
        }
    }

    assert!(Tensor::<R2<0, 3>, u8>::from([]).is_empty());
    assert_eq!(
        Tensor::<R1<2>, i8>::from(std::array::from_fn(|_| Default::default())).to_vec(),
        [0, 0]
    );
    assert_eq!(Tensor::<R1<2>, f64>::from(Point(1.5)), [1.5, 1.5].into());
}
