//! Inputs that are easy to get wrong, through the methods.

use indicial::prelude::*;

#[test]
fn masked_rows_and_nan() {
    for len in [3, 64, 65, 70_000] {
        let mut x = Tensor::full_of((Dyn::<'n'>(len),), f32::NEG_INFINITY);
        assert!(x.softmax::<0>().is_nan().all());
        x.set([len - 1], 2.0);
        assert_eq!(x.logsumexp::<0>().item(), 2.0);
        x.set([1], f32::NAN);
        assert!(
            x.max_all().item().is_nan()
                && x.relu().clamp(0, 1).get([1]).is_nan()
                && !x.allclose(&x, 1.0, 1.0)
        );
        assert_eq!(
            (
                x.argmax::<0>().item(),
                x.argsort::<0>().get([len - 1]),
                x.topk::<0, 2>().1.to_vec()
            ),
            (1, 1, vec![1, len as i64 - 1])
        );
    }
    let infinite = Tensor::from([f32::INFINITY]);
    assert!(
        infinite.allclose(&infinite, 0.0, 0.0)
            && !Tensor::from([1.0f32]).allclose(&infinite, 0.1, 0.0)
    );
}

#[test]
fn overflow_and_negative_bases() {
    assert!(Tensor::from([0.0f32, 120.0]).softplus().allclose(
        Tensor::from([std::f32::consts::LN_2, 120.0]),
        1e-7,
        0.0
    ));
    let powers = Tensor::from(-3.0f32)
        .pow(Tensor::from([3.0, 2.0, 0.5]))
        .to_vec();
    assert!(powers[..2] == [-27.0, 9.0] && powers[2].is_nan());
    assert_eq!(
        Tensor::from([1e6f32, 1e6 + 8.0, 1e6 + 16.0])
            .var_all(1)
            .item(),
        64.0
    );
}

#[test]
fn narrow_and_long_sums() {
    assert_eq!(
        Tensor::<R1<6000>, f16>::ones().sum_all().item(),
        f16::from_f32(6000.0)
    );
    assert_eq!(
        Tensor::<R2<{ 1 << 25 }, 2>>::ones().mean::<0>().to_vec(),
        [1.0, 1.0]
    );
}

#[test]
fn empty_broadcast_and_transposed_operands() {
    assert_eq!(
        Tensor::<R2<2, 0>>::zeros().matmul(&Tensor::<R2<0, 3>>::zeros()),
        Tensor::zeros()
    );
    let m = Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]);
    let eye = Tensor::<R2<2, 2>>::eye();
    let batch = m
        .broadcast_to(R3::<2, 2, 2>::default())
        .matmul(&[&eye, &(&eye * 2)].stack::<0>());
    assert_eq!(batch, [m.clone(), &m * 2].stack::<0>());
    assert_eq!(
        Tensor::from([[1, 2, 3], [10, 20, 30]])
            .t()
            .sum::<-1>()
            .to_vec(),
        [11, 22, 33]
    );
    let mut aliased = Tensor::from([[1, 2], [5, 7]]);
    aliased += aliased.t();
    assert_eq!(aliased.to_vec(), [2, 7, 7, 14]);
}

#[test]
fn long_lines_sort_as_the_standard_library_does() {
    let x = Tensor::<R2<3, 40_000>, i32>::uniform(-500, 500, &mut Rng::new(1));
    for (line, order) in x
        .axis_iter::<0>()
        .zip(x.t().argsort_descending::<0>().axis_iter::<1>())
    {
        let (line, mut expected) = (line.to_vec(), (0..40_000).collect::<Vec<i64>>());
        expected.sort_by_key(|&at| -line[at as usize]);
        assert_eq!(order.to_vec(), expected);
    }
}
