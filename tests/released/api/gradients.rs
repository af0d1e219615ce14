use super::support::*;
use indicial::{gradcheck, hessian_vector_product, jacobian, prelude::*};

#[test]
fn gradients() -> indicial::Result<()> {
    let x = Tensor::from([1.0f64, 2.0]).requires_grad();
    assert!(x.is_tracked() && !x.detach().is_tracked() && !no_grad(|| x.exp()).is_tracked());
    let loss = |x: &Tensor<R1<2>, f64>| x.pow(3).sum_all();

    let mut gradients = Gradients::new();
    assert!(gradients.get(&x).is_none());
    gradients.set(&x, &Tensor::ones());
    loss(&x).backward_into(&mut gradients);
    table! {
        gradients.of(&x) => Tensor<R1<2>, f64>, [4, 13];
        loss(&x).backward().of(&x) => Tensor<R1<2>, f64>, [3, 12];
        x.square().backward_with(&Tensor::from([1.0, 10.0])).of(&x) => Tensor<R1<2>, f64>, [2, 40];
        loss(&x).backward_tracked().of(&x).sum_all().backward().of(&x) => Tensor<R1<2>, f64>, [6, 12];
        jacobian(|x| x.square(), &x) => Tensor<(Any, Any), f64>, [2, 0, 0, 4];
        hessian_vector_product(loss, &x, &Tensor::ones()) => Tensor<R1<2>, f64>, [6, 12];
    }
    gradcheck(loss, &x)
}

#[test]
fn gradients_of_some_rows() {
    let table = wide().requires_grad();
    let rows: Tensor<R2<1, 3>> = sparse::lookup(&table, &Tensor::from([1i64]));
    let mut gradients = rows.sum_all().backward();
    let gradient: RowSparse<Wide> = gradients.row_sparse(&table).unwrap();
    gradients.set_row_sparse(&table, &(gradient * 2.0));
    holds(&gradients.of(&table), &[0.0, 0.0, 0.0, 2.0, 2.0, 2.0]);
}
