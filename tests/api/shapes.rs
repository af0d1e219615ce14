use crate::support::device;
use indicial::prelude::*;

fn size<D: Dim>() -> Option<usize> {
    D::SIZE
}

#[test]
fn arithmetic_on_dims() {
    assert_eq!(
        size::<<Const<1000> as DimAdd<Const<24>>>::Out>(),
        Some(1024)
    );
    assert_eq!(
        size::<<Const<768> as DimMul<Const<16>>>::Out>(),
        Some(12_288)
    );
    assert_eq!(size::<<Const<768> as DimDiv<Const<12>>>::Out>(), Some(64));
    assert_eq!(size::<<Const<224> as DimWindow<7, 2, 3>>::Out>(), Some(112));
    assert_eq!(size::<<One as DimAdd<Const<0>>>::Out>(), Some(1));
    let _: Const<3> = DimOf::<typenum::Sum<typenum::U1, typenum::U2>>::default();
}

#[test]
fn dims_are_values() {
    let x = Tensor::from_vec(vec![0u8; 6], (Dyn::<'b'>(3), Const::<2>, One)).unwrap();
    let (batch, ..) = x.shape();
    assert_eq!(Tensor::full_of((batch, Const::<1>), 7i64).to_vec(), [7; 3]);
    assert_eq!((x.sizes(), x.len(), x.dtype()), ([3, 2, 1], 6, DType::U8));
    assert_eq!(
        <(Dyn<'b'>, Const<2>)>::from_sizes(&[5, 2]),
        Some((Dyn(5), Const))
    );
    assert_eq!(
        (
            R2::<2, 3>::from_sizes(&[2, 4]),
            R2::<2, 3>::from_sizes(&[2])
        ),
        (None, None)
    );
}

#[test]
fn the_unit_dim_meets_const_one() {
    let (unit, literal) = (Tensor::<(One,)>::ones(), Tensor::from([2.0f32]));
    let both: Tensor<R1<1>> = tensor!(y[i] = unit[i] + literal[i]);
    assert_eq!(both.item(), 3.0);
}

#[test]
fn ranks_zero_and_eight() {
    let (scalar, deep) = (
        Tensor::from(3.0f32),
        Tensor::<R8<1, 2, 1, 2, 1, 2, 1, 2>>::ones(),
    );
    assert_eq!(tensor!(y[] = scalar[] * sum[..](deep[..])).item(), 48.0);
    assert_eq!(
        tensor!(y[h, g, f, e, d, c, b, a] = deep[a, b, c, d, e, f, g, h]).sizes(),
        [2, 1, 2, 1, 2, 1, 2, 1]
    );
}

#[test]
fn from_vec_keeps_the_buffer_and_tensors_cross_threads() {
    let elements = vec![1.0f32, 2.0];
    let address = elements.as_ptr();
    let x = Tensor::from_vec(elements, (Const::<2>,)).unwrap();
    assert_eq!(
        x.as_slice().map(<[_]>::as_ptr),
        device().is_cpu().then_some(address)
    );
    let doubled =
        std::thread::scope(|scope| scope.spawn(|| tensor!(y[i] = x[i] * 2.0)).join().unwrap());
    assert_eq!(
        format!("{doubled:?}"),
        format!("Tensor([2. 4.], shape=[2], dtype=f32, device={})", device())
    );
}
