use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    tensor!(y[(i, j) < 7] = a[i, j]);
}

fn main() {}
