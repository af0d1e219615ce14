//! The shapes that rustc infers. Most of each test is that it compiles.

use crate::support::counting;
use indicial::prelude::*;

type Batch = Dyn<'b'>;

#[test]
fn broadcasting() {
    let (x, rows) = (
        counting::<R2<2, 3>>(),
        Tensor::<_>::ones_of((Dyn::<'b'>(2), Const::<3>)),
    );
    let outer: Tensor<R2<3, 4>> = counting::<R2<3, 1>>() * counting::<R2<1, 4>>();
    let lifted: Tensor<R3<5, 2, 3>> = &x + counting::<R3<5, 1, 1>>();
    let _: Tensor<(Batch, Const<3>)> =
        counting::<R2<1, 3>>() + &rows + counting::<R1<3>>() + Tensor::from(1.0f32);
    let wide = Tensor::<R2<2, 50257>>::ones();
    let centred: Tensor<R2<2, 50257>> = wide.max_keepdim::<1>() - &wide;
    assert_eq!(
        (
            outer.get([2, 3]),
            lifted.get([4, 1, 2]),
            centred.norm_all().item()
        ),
        (6.0, 9.0, 0.0)
    );
    assert_eq!(
        (2.0 * &x).sum::<0>() - (&x * 2.0).sum::<0>(),
        Tensor::zeros()
    );
    assert_eq!((0.5 * x.cast::<bf16>()).get([1, 0]), bf16::from_f32(1.5));
}

#[test]
fn generic_code_needs_one_bound_at_most() {
    fn softmax<S: Shape, E: Float>(x: &Tensor<S, E>, scale: E) -> Tensor<S, E> {
        let weights = (-(x.max_keepdim::<-1>() - x) * scale * 1.0).exp();
        &weights / weights.sum_keepdim::<-1>()
    }
    fn scaled<S: Last>(x: &Tensor<S>, gain: &Tensor<(S::End,)>) -> Tensor<S> {
        gain * x.layer_norm::<-1>(0.0) * gain + x
    }
    fn attention<S: Last2>(q: &Tensor<S>, k: &Tensor<S>, v: &Tensor<S>) -> Tensor<S> {
        q.matmul(&k.transpose::<-1, -2>()).softmax::<-1>().matmul(v)
    }
    fn linear<B: Dim, const I: usize, const O: usize>(
        x: &Tensor<(B, Const<I>)>,
        w: &Tensor<R2<I, O>>,
        b: &Tensor<R1<O>>,
    ) -> Tensor<(B, Const<O>)> {
        x.matmul(w) + b
    }
    fn features<B: Dim>(x: &Tensor<(B, Const<2>, Const<3>)>) -> Tensor<(B, Const<2>)> {
        x.flatten_from::<1>().slice(s![.., 1..3])
    }
    fn last<S: Last>(x: &Tensor<S>) -> Tensor<S::Lead> {
        x.slice(s![..., -1])
    }
    fn total<S: Shape + Axis<1>>(x: &Tensor<S>) -> Tensor<Reduced<S, 1>> {
        x.sum::<1>()
    }
    let (x, cube) = (counting::<R2<2, 2>>(), counting::<R3<2, 2, 3>>());
    assert!(softmax(&x, 1.0).allclose(x.softmax::<1>(), 1e-6, 0.0));
    assert_eq!(
        scaled(&x, &Tensor::from([2.0, 3.0])).to_vec(),
        [-4.0, 10.0, -2.0, 12.0]
    );
    assert_eq!(
        attention(&Tensor::zeros(), &x, &x).to_vec(),
        [1.0, 2.0, 1.0, 2.0]
    );
    assert_eq!(
        linear(&x, &x, &Tensor::ones()).to_vec(),
        [3.0, 4.0, 7.0, 12.0]
    );
    assert_eq!(
        (
            features(&cube).to_vec(),
            last(&x).to_vec(),
            total(&x).to_vec()
        ),
        (vec![1.0, 2.0, 7.0, 8.0], vec![1.0, 3.0], vec![1.0, 5.0])
    );
}

#[test]
fn literal_slices_keep_const_dims() {
    let x = counting::<R3<4, 5, 6>>();
    let a: Tensor<(Const<2>, One, Const<3>)> = x.slice(s![1..3, -1, NewAxis, ..;2]);
    let b: Tensor<R3<3, 2, 2>> = x.slice(s![1.., -3..4, 5..2;-2]);
    let c: Tensor<R3<4, 2, 5>> = x.slice(s![..., -2.., ..-1]);
    assert_eq!(
        [a.get([1, 0, 2]), b.get([0, 1, 1]), c.get([3, 0, 4])],
        [88.0, 51.0, 112.0]
    );
    let (rows, end) = (
        x.try_into_shape::<(Batch, Const<5>, Const<6>)>().unwrap(),
        2usize,
    );
    let d: Tensor<(Batch, Dyn<'_'>, Const<6>)> = rows.slice(s![..;-1, ..end]);
    let (e, f): (Tensor<(Dyn<'_'>,)>, Tensor<R1<2>>) =
        (rows.slice(s![1.., 0, 0]), rows.slice(s![..=1, 0, 0]));
    assert_eq!(
        (d.sizes(), e.to_vec(), f.to_vec()),
        ([4, 2, 6], vec![30.0, 60.0, 90.0], vec![0.0, 30.0])
    );
    let _: Tensor<R1<5>> = Tensor::<R1<50257>>::zeros().slice(s![..5]);
}

#[test]
fn const_sizes_are_computed() {
    let (a, b) = (counting::<R2<2, 3>>(), counting::<R2<2, 1>>());
    let joined: Tensor<R2<2, 7>> = (&a, &b, &a).concat::<-1>();
    assert_eq!(
        joined.at::<0>(1).to_vec(),
        [3.0, 4.0, 5.0, 1.0, 3.0, 4.0, 5.0]
    );
    let [left, _, right]: [Tensor<R2<2, 1>>; 3] = a.chunk::<1, 3>();
    assert_eq!(
        (left.squeeze::<1>().to_vec(), right.to_vec()),
        (vec![0.0, 3.0], vec![2.0, 5.0])
    );
    let stacked: Tensor<R3<2, 2, 3>> = [&a, &a].stack::<1>();
    let padded: Tensor<R2<5, 1>> = b.pad::<0, 1, 2>(9.0);
    let flat: Tensor<R1<6>> = a.t().flatten();
    let (best, at): (Tensor<R2<2, 2>>, _) = a.topk::<1, 2>();
    assert_eq!(
        (stacked.get([1, 0, 2]), padded.to_vec()),
        (5.0, vec![9.0, 0.0, 1.0, 9.0, 9.0])
    );
    assert_eq!(
        (flat.get([1]), best.get([1, 1]), at.get([1, 1])),
        (3.0, 4.0, 1)
    );
    let kept: Tensor<(One, Const<2>, One)> = stacked.sum_axes_keepdim::<(Ax<2>, Ax<0>)>();
    assert_eq!(kept.to_vec(), [15.0, 15.0]);
    assert_eq!(
        Tensor::<R3<28, 28, 512>>::zeros()
            .reshape::<R2<784, 512>>()
            .sizes(),
        [784, 512]
    );
    assert_eq!(a.reshape_infer::<(Batch, Const<2>)>().sizes(), [3, 2]);
    assert_eq!(Tensor::from(2.0f32).flatten().sizes(), [1]);
}

#[test]
fn element_types_at_run_time() {
    let names = [
        "f32", "f64", "f16", "bf16", "i8", "u8", "i32", "i64", "bool",
    ];
    let others = [
        "Float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64", "BOOL",
    ];
    for ((name, other), size) in names
        .into_iter()
        .zip(others)
        .zip([4, 8, 2, 2, 1, 1, 4, 8, 1])
    {
        let dtype: DType = other.parse().unwrap();
        assert_eq!(
            (name.parse(), dtype.name(), dtype.size()),
            (Ok(dtype), name, size)
        );
        let any = AnyTensor::from(Tensor::from([[0u8, 1]])).cast(dtype);
        assert_eq!((any.dtype(), any.sizes()), (dtype, &[1, 2][..]));
        assert_eq!(
            any.cast(DType::I32)
                .try_into_tensor::<R2<1, 2>, i32>()
                .unwrap()
                .to_vec(),
            [0, 1]
        );
    }
    assert!(
        "u128"
            .parse::<DType>()
            .unwrap_err()
            .to_string()
            .starts_with("`u128` is not an element type")
    );
    let any = AnyTensor::from(Tensor::from([1i8]));
    assert_eq!(
        any.try_into_tensor::<R1<1>, u8>().unwrap_err().to_string(),
        "expected elements of u8, found i8"
    );
}
