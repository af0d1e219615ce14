//! Dims, shapes, and the bounds that generic code needs.

use super::support::*;
use indicial::*;
use std::any::TypeId;

macro_rules! same {
    ($($Found:ty => $Expected:ty;)*) => {$(
        assert_eq!(TypeId::of::<$Found>(), TypeId::of::<$Expected>(), stringify!($Found));
    )*};
}

type N = Dyn<'n'>;

#[test]
fn rules() {
    same! {
        R0 => ();
        R2<2, 3> => (Const<2>, Const<3>);
        DimOf<typenum::U5> => Const<5>;
        <Const<2> as DimAdd<Const<3>>>::Out => Const<5>;
        <Const<2> as DimMul<Const<3>>>::Out => Const<6>;
        <Const<6> as DimDiv<Const<3>>>::Out => Const<2>;
        <Const<32> as DimWindow<3, 2, 1>>::Out => Const<16>;
        <Wide as Shape>::Sizes => [usize; 2];
        <Wide as Axis<1>>::Dim => Const<3>;
        <Wide as Axis<1>>::Reduced => Reduced<Wide, -1>;
        <Wide as Axis<1>>::Kept => Kept<Wide, -1>;
        <Wide as Axis<1>>::With<N> => WithAxis<Wide, -1, N>;
        Reduced<Wide, 0> => R1<3>;
        Kept<Wide, 0> => (One, Const<3>);
        WithAxis<Wide, 0, N> => (N, Const<3>);
        WithLast<Wide, N> => (Const<2>, N);
        <Wide as Axes<(Ax<0>,)>>::Reduced => R1<3>;
        <Wide as Axes<AllAxes>>::Kept => (One, One);
        <(N, One) as Broadcast<R1<3>>>::Out => (N, Const<3>);
        <R2<3, 3> as Diagonal<0, 1>>::Out => R1<3>;
        <Wide as Flatten<0>>::Out => R1<6>;
        <R1<2> as Insert<0>>::Out<N> => (N, Const<2>);
        <(Wide, Wide) as Joined<0>>::Out => R2<4, 3>;
        <(Wide, Wide) as Aligned<0>>::With<N> => (N, Const<3>);
        <Wide as Last>::Lead => R1<2>;
        <Wide as Last>::End => Const<3>;
        <Wide as Last2>::Batch => ();
        <Wide as Last2>::Rows => Const<2>;
        <Wide as Last2>::Cols => Const<3>;
        <R1<2> as Lead>::Push<N> => (Const<2>, N);
        <R0 as Lead2>::Push2<N, One> => (N, One);
        <Wide as Matmul<(Const<3>, N)>>::Out => (Const<2>, N);
        <Wide as Padded<1, 1, 2>>::Out => R2<2, 6>;
        <Wide as Permute<(Ax<1>, Ax<0>)>>::Out => R2<3, 2>;
        <Wide as Reverse>::Out => R2<3, 2>;
        <Wide as Transpose<0, 1>>::Out => R2<3, 2>;
        <(N, One) as Squeeze<1>>::Out => (N,);
    }
}

implement!(Wide => ConstShape + Reshape<R1<6>> + BroadcastTo<R3<4, 2, 3>>);

#[test]
fn values() {
    let Dyn(size) = Dyn::<'n'>(4);
    assert_eq!([Dyn::<'n'>(size).0, Const::<3>.size(), One.size()], [4usize, 3, 1]);
    assert_eq!([N::SIZE, Const::<3>::SIZE], [None, Some(3usize)]);
    assert_eq!((N::from_size(4), One::from_size(4)), (Some(Dyn(4)), None));
    assert_eq!(<(N, One)>::from_sizes(&[4, 1]).map(Shape::sizes), Some([4, 1]));
    assert_eq!(Wide::RANK, 2usize);
    assert_eq!(format!("{:?}", (Ax::<0>, AllAxes)), "(Ax, AllAxes)");
}

/// The bounds that the manual promised would be enough.
#[test]
fn generic_code() {
    fn any_shape<S: Shape, E: Float>(x: &Tensor<S, E>) -> Tensor<S, E> {
        (x + x - x.max_keepdim::<-1>()).softmax::<-1>()
    }
    fn one_axis<S: Shape + Axis<0>, E: Numeric>(x: &Tensor<S, E>) -> Tensor<Reduced<S, 0>, E> {
        x.sum::<0>()
    }
    fn last<S: Last>(x: &Tensor<S>, gain: &Tensor<(S::End,)>) -> Tensor<S::Lead> {
        let scaled = x * gain;
        tensor!(y[..] = sum[c](scaled[.., c]))
    }
    fn last_two<S: Last2>(x: &Tensor<S>) -> Tensor<<S::Batch as Lead2>::Push2<S::Rows, S::Rows>> {
        x.matmul(&x.transpose::<-1, -2>())
    }
    fn two_shapes<S: Shape + Broadcast<R>, R: Shape>(a: &Tensor<S>, b: &Tensor<R>) -> Tensor<<S as Broadcast<R>>::Out> {
        a + b
    }
    fn dims<B: Dim, const K: usize, E: Integer>(x: &Tensor<(B, Const<K>), E>) -> Tensor<(B,), E> {
        tensor!(y[b] = x[b, k] * x[b, k])
    }
    let x = wide();
    table! {
        any_shape(&Tensor::from([1.0f32, 1.0])) => Tensor<R1<2>>, [0.5, 0.5];
        one_axis(&x) => Tensor<R1<3>>, [5, 7, 9];
        last(&x, &Tensor::from([1.0, 0.0, 1.0])) => Tensor<R1<2>>, [4, 10];
        last_two(&x) => Tensor<R2<2, 2>>, [14, 32, 32, 77];
        two_shapes(&x, &Tensor::from(1.0)) => Tensor<Wide>, [2, 3, 4, 5, 6, 7];
        dims(&x.cast::<i32>()) => Tensor<R1<2>, i32>, [14, 77];
    }
}
