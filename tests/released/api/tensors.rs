//! What only `Tensor` has, `AnyTensor`, element types and layouts.

use super::support::*;
use indicial::{Error, ErrorKind, Fill, Operand, ParseDTypeError, Position, Result, Slice, Sliced, einsum, prelude::*};

#[test]
fn constructors() -> Result<()> {
    let two = (Dyn::<'n'>(2),);
    let square = (Const::<2>, Const::<2>);
    table! {
        Tensor::zeros() => Tensor<R1<2>>, [0, 0];
        Tensor::ones() => Tensor<R1<2>, bool>, [1, 1];
        Tensor::full(7) => Tensor<R1<2>, i8>, [7, 7];
        Tensor::from_fn(|[i]: [usize; 1]| i as u8) => Tensor<R1<2>, u8>, [0, 1];
        Tensor::zeros_of(two) => Tensor<(Dyn<'n'>,), f16>, [0, 0];
        Tensor::ones_of(two) => Tensor<(Dyn<'n'>,), bf16>, [1, 1];
        Tensor::full_of(two, 7) => Tensor<(Dyn<'n'>,), i32>, [7, 7];
        Tensor::full_in(square, 7, Order::Axes(&[1, 0])) => Tensor<R2<2, 2>, i64>, [7, 7, 7, 7];
        Tensor::from_fn_of(two, |[i]| i as f64) => Tensor<(Dyn<'n'>,), f64>, [0, 1];
        Tensor::from_vec(vec![1.0, 2.0], two)? => Tensor<(Dyn<'n'>,)>, [1, 2];
        Tensor::from_vec_in(vec![1.0, 2.0, 3.0, 4.0], square, Order::ColumnMajor)? => Tensor<R2<2, 2>>, [1, 3, 2, 4];
        Tensor::from_layout(vec![1.0, 2.0], Layout::new(&[2], &[-1], 1)?)? => Tensor<R1<2>>, [2, 1];
        Tensor::from_shared(std::sync::Arc::<[f32]>::from([1.0, 2.0]), two)? => Tensor<(Dyn<'n'>,)>, [1, 2];
        // SAFETY: the slice is static.
        unsafe { Tensor::borrow_slice(&[1.0, 2.0], two)? } => Tensor<(Dyn<'n'>,)>, [1, 2];
        Tensor::eye() => Tensor<R2<2, 2>>, [1, 0, 0, 1];
        Tensor::eye_of(square) => Tensor<R2<2, 2>>, [1, 0, 0, 1];
        Tensor::arange(0, 5, 2) => Tensor<(Any,), i64>, [0, 2, 4];
        Tensor::linspace(0.0, 1.0, Const::<3>) => Tensor<R1<3>>, [0, 0.5, 1];
        Tensor::from([[[1.0, 2.0]]]) => Tensor<R3<1, 1, 2>>, [1, 2];
        Tensor::from([[[[1.0, 2.0]]]]) => Tensor<R4<1, 1, 1, 2>>, [1, 2];
        Tensor::from([[[[[1.0, 2.0]]]]]) => Tensor<R5<1, 1, 1, 1, 2>>, [1, 2];
    }
    Ok(())
}

#[test]
fn random_draws() {
    let rng = &mut Rng::new(1);
    let state: u64 = rng.state();
    let first = Tensor::<R1<8>>::uniform(2.0, 3.0, rng);
    assert!(first.ge(2.0).all() && !first.ge(3.0).any());
    assert!(Tensor::uniform_of((Const,), 2.0, 3.0, &mut Rng::new(state)) == first);
    let normal = Tensor::<R1<8>>::normal(5.0, 0.1, &mut rng.clone());
    assert!(normal.allclose(5.0, 0.0, 1.0));
    assert!(Tensor::normal_of((Const,), 5.0, 0.1, rng) == normal);
    assert!(first.shuffle::<0>(rng).sort::<0>() == first.sort::<0>());
}

#[test]
fn reading_and_writing() -> Result<()> {
    let mut x = wide();
    let (shape, sizes): (Wide, [usize; 2]) = (x.shape(), x.sizes());
    assert_eq!((shape, sizes, x.len(), x.is_empty(), x.dtype()), ((Const, Const), [2, 3], 6, false, DType::F32));
    assert_eq!((x.get([1, 0]), x.sum_all().item()), (4.0, 21.0));
    assert_eq!(x.as_slice(), Some(&x.to_vec()[..]));
    assert!(x.to_order(Order::ColumnMajor).layout().is_column_major());
    assert_eq!(format!("{:.1}", x.at::<0>(0usize)).matches(".0").count(), 3);

    x.set([0, 0], 0.0);
    x.as_mut_slice()?[1] = 0.0;
    x.assign(s![.., -1], 9.0);
    x.index_add::<0, _>(&Tensor::from([1i64]), &Tensor::from([[1.0, 1.0, 1.0]]));
    x.scatter_add::<1, _>(&Tensor::from([[0i32], [1]]), &Tensor::from([[0.5], [0.5]]));
    assert_eq!(x.into_vec(), [0.5, 0.0, 9.0, 5.0, 6.5, 10.0]);
    Ok(())
}

fn joined<P: Concat<Shapes = (Wide, Wide), Element = f32>>(parts: P) -> Tensor<R2<4, 3>> {
    parts.concat::<0>()
}

fn stacked<P: Stack<Shape = R1<3>, Element = f32> + ?Sized>(parts: &P) -> Tensor<(P::Count, Const<3>)> {
    parts.stack::<0>()
}

#[test]
fn parts() -> Result<()> {
    let x = wide();
    let row = x.at::<0>(0);
    let rows: Vec<Tensor<R1<3>>> = x.axis_iter::<0>().rev().collect();
    assert_eq!((x.axis_iter::<1>().len(), x.chunks::<1>(2).len()), (3, 2));
    table! {
        x.try_into_shape()? => Tensor<(Any, Any)>, [1, 2, 3, 4, 5, 6];
        x.reshape_view((Const::<6>,))? => Tensor<R1<6>>, [1, 2, 3, 4, 5, 6];
        x.diagonal_as::<0, 1, Any>(1) => Tensor<(Any,)>, [2, 6];
        x.topk_as::<1, _>(Dyn::<'k'>(1)).0 => Tensor<(Const<2>, Dyn<'k'>)>, [3, 6];
        x.split::<1>(&[1, 2]).remove(1) => Tensor<(Const<2>, Any)>, [2, 3, 5, 6];
        x.chunks::<1>(2).last().unwrap() => Tensor<(Const<2>, Any)>, [3, 6];
        x.chunk_as::<1, 3, One>()[0].clone() => Tensor<(Const<2>, One)>, [1, 4];
        joined((&x, &x)) => Tensor<R2<4, 3>>, [1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6];
        (&row, &row, &row).concat_as::<0, Any>() => Tensor<(Any,)>, [1, 2, 3, 1, 2, 3, 1, 2, 3];
        (&row, &row, &row, &row).concat::<0>() => Tensor<R1<12>>, [1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3];
        stacked(&rows[..]) => Tensor<(Any, Const<3>)>, [4, 5, 6, 1, 2, 3];
        stacked(&[&row][..]) => Tensor<(Any, Const<3>)>, [1, 2, 3];
        stacked(&[row.clone()]) => Tensor<R2<1, 3>>, [1, 2, 3];
        [&row, &row].concat_as::<0, Any>() => Tensor<(Any,)>, [1, 2, 3, 1, 2, 3];
    }
    Ok(())
}

#[test]
fn generic_arguments() {
    fn sum<R: Operand<Wide, f32>>(right: R) -> Tensor<R::Out> {
        wide() + right
    }
    fn filled(value: impl Fill<Wide, f32>) -> Tensor<Wide> {
        wide().masked_fill(&wide().gt(3.0), value)
    }
    fn row(position: impl Position) -> Tensor<R1<3>> {
        wide().at::<0>(position)
    }
    fn part<P>(slice: Slice<P>) -> Tensor<<Wide as Sliced<P>>::Out> where Wide: Sliced<P> {
        wide().slice(slice)
    }
    let (start, step) = (0usize, 2);
    table! {
        sum(1.0) => Tensor<Wide>, [2, 3, 4, 5, 6, 7];
        sum(row(1u8)) => Tensor<Wide>, [5, 7, 9, 8, 10, 12];
        filled(&row(0)) => Tensor<Wide>, [1, 2, 3, 1, 2, 3];
        part(s![-1, start..3;step]) => Tensor<(Any,)>, [4, 6];
    }
}

#[test]
fn tensors_of_any_type() -> Result<()> {
    let any = AnyTensor::from_vec(vec![1i32, 2, 3, 4], &[4])?.reshape(&[2, 2])?.cast(DType::F32);
    assert_eq!((any.dtype(), any.sizes(), any.layout().strides()), (DType::F32, &[2, 2][..], &[2, 1][..]));
    let product = einsum("ij,jk->ik", &[any, AnyTensor::from(wide())])?;
    holds(&product.try_into_tensor::<Wide, f32>()?, &[9.0, 12.0, 15.0, 19.0, 26.0, 33.0]);
    let error: Error = product.try_into_tensor::<Wide, u8>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DType);
    Ok(())
}

#[test]
fn element_types() {
    use DType::*;
    const FACTS: (usize, &str, bool, bool) = (I32.size(), I32.name(), I32.is_float(), I32.is_integer());
    assert_eq!(FACTS, (4, "i32", false, true));
    assert_eq!(
        [f32::DTYPE, f64::DTYPE, f16::DTYPE, bf16::DTYPE, i8::DTYPE, u8::DTYPE, i32::DTYPE, i64::DTYPE, bool::DTYPE],
        [F32, F64, F16, BF16, I8, U8, I32, I64, Bool]
    );
    assert_eq!(BF16.to_string().parse::<DType>(), Ok(BF16));
    let error: ParseDTypeError = "text".parse::<DType>().unwrap_err();
    assert!(error.to_string().contains("text"));
}

#[test]
fn layouts() -> Result<()> {
    let layout = Layout::dense(&[2, 3], Order::RowMajor)?;
    assert_eq!((layout.sizes(), layout.strides()), (&[2usize, 3][..], &[3isize, 1][..]));
    assert_eq!([layout.offset(), layout.len(), layout.required_len()], [0usize, 6, 6]);
    assert!(layout.is_row_major() && layout.is_dense());
    assert!(!layout.is_column_major() && !layout.is_broadcast() && !layout.may_alias() && !layout.is_empty());
    assert_eq!([layout.address(&[1, 1]), layout.ravel(&[1, 1])], [Some(4usize); 2]);
    assert_eq!(layout.unravel(4), Some(vec![1usize, 1]));
    assert_eq!((layout.indices().len(), layout.indices().next_back()), (6, Some(vec![1usize, 2])));
    Ok(())
}
