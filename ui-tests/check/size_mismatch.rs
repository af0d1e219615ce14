use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, c: &Tensor<R2<4, 5>>) {
    tensor!(y[i, j] = a[i, k] * c[k, j]);
}

fn main() {}
