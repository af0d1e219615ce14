use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, b: &Tensor<R2<3, 4>>) {
    tensor!(y[i, j] = a[i, k] * b[l, j]);
}

fn main() {}
