use super::support::*;
use indicial::{Npz, Result, prelude::*};

const SHAPE: Wide = (Const, Const);
const DENSE: [f64; 6] = [0.0, 0.0, 0.0, 4.0, 5.0, 6.0];

fn csr() -> Csr<Wide> {
    Csr::from_parts(SHAPE, &[0, 0, 3], &[0usize, 1, 2], &Tensor::from([4.0, 5.0, 6.0])).unwrap()
}

fn coo() -> Coo<Wide> {
    Coo::from_parts(SHAPE, &[1, 1, 1], &[0i64, 1, 2], &Tensor::from([4.0, 5.0, 6.0])).unwrap()
}

fn row_sparse() -> RowSparse<Wide> {
    RowSparse::from_parts(SHAPE, &[1], &Tensor::from([[4.0, 5.0, 6.0]])).unwrap()
}

#[test]
fn what_every_format_has() -> Result<()> {
    macro_rules! formats {
        ($($Format:ident $make:ident $Transposed:ident;)*) => {$(
            let a: $Format<Wide> = $make();
            assert_eq!((a.shape(), a.sizes(), a.nnz(), a.get([1, 1]), a.device()), (SHAPE, [2, 3], 3, 5.0, Device::cpu()));
            assert_eq!($Format::<Wide>::random(SHAPE, 1.0, &mut Rng::new(0)).nnz(), 6);
            let transposed: $Transposed<R2<3, 2>> = a.transpose();
            let lower: $Format<(Any, Const<3>)> = a.slice_rows(1..);
            let ones = Tensor::<R1<3>>::ones();
            table! {
                $Format::from_dense(&a.to(&Device::cpu()).to_dense()).to_dense() => Tensor<Wide>, [0, 0, 0, 4, 5, 6];
                a.cast::<i32>().try_into_shape::<(Any, Any)>()?.to_dense() => Tensor<(Any, Any), i32>, [0, 0, 0, 4, 5, 6];
                transposed.to_dense() => Tensor<R2<3, 2>>, [0, 4, 0, 5, 0, 6];
                lower.to_dense() => Tensor<(Any, Const<3>)>, [4, 5, 6];
                a.with_values(&a.values().square()).sum::<1>() => Tensor<R1<2>>, [0, 77];
                a.matmul(&ones) => Tensor<R1<2>>, [0, 15];
                tensor!(y[i] = a[i, k] * ones[k]) => Tensor<R1<2>>, [0, 15];
                (&a + &a + &a + a.clone() + (&a + a.clone())).sum::<1>() => Tensor<R1<2>>, [0, 90];
                (&a - &a - &a - a.clone() - (&a - a.clone())).sum::<1>() => Tensor<R1<2>>, [0, -30];
                (-(&a * 2.0) * 2.0 + -&a).sum::<1>() => Tensor<R1<2>>, [0, -75];
            }
            assert!(a.requires_grad().values().is_tracked());
        )*};
    }
    formats! { Csr csr Csr; Coo coo Coo; RowSparse row_sparse Csr; }
    Ok(())
}

#[test]
fn parts_and_conversions() {
    table! {
        csr().row_pointers() => Tensor<(Any,), i64>, [0, 0, 3];
        csr().column_indices() => Tensor<(Any,), i64>, [0, 1, 2];
        csr().values() => Tensor<(Any,)>, [4, 5, 6];
        coo().row_indices() => Tensor<(Any,), i64>, [1, 1, 1];
        coo().column_indices() => Tensor<(Any,), i64>, [0, 1, 2];
        coo().values() => Tensor<(Any,)>, [4, 5, 6];
        row_sparse().row_indices() => Tensor<(Any,), i64>, [1];
        row_sparse().values() => Tensor<(Any, Const<3>)>, [4, 5, 6];
    }
    let as_csr: [Csr<Wide>; 2] = [coo().to_csr(), row_sparse().to_csr()];
    let as_coo: [Coo<Wide>; 2] = [csr().to_coo(), row_sparse().to_coo()];
    let as_rows: [RowSparse<Wide>; 2] = [csr().to_row_sparse(), coo().to_row_sparse()];
    for dense in [as_csr.map(|a| a.to_dense()), as_coo.map(|a| a.to_dense()), as_rows.map(|a| a.to_dense())].as_flattened() {
        holds(dense, &DENSE);
    }
}

#[test]
fn files() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [npz, text] = ["a.npz", "a.mtx"].map(|name| folder.path().join(name));
    macro_rules! formats {
        ($($Format:ident $make:ident;)*) => {$(
            $make().save_npz(&npz)?;
            $make().save_matrix_market(&text)?;
            let loaded: [$Format<Wide>; 3] =
                [$Format::load_npz(&npz)?, $Format::from_npz(&Npz::open(&npz)?)?, $Format::load_matrix_market(&text)?];
            loaded.iter().for_each(|a| holds(&a.to_dense(), &DENSE));
        )*};
    }
    formats! { Csr csr; Coo coo; }
    Ok(())
}

#[test]
#[cfg(feature = "serde")]
fn serde() -> serde_json::Result<()> {
    use serde_json::{from_str, to_string};
    holds(&from_str::<Csr<Wide>>(&to_string(&csr())?)?.to_dense(), &DENSE);
    holds(&from_str::<Coo<Wide>>(&to_string(&coo())?)?.to_dense(), &DENSE);
    holds(&from_str::<RowSparse<Wide>>(&to_string(&row_sparse())?)?.to_dense(), &DENSE);
    Ok(())
}
