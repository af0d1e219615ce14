use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _: Tensor<R2<2, 3>> = tensor!(t[j, i] = a[i, j]);
}

fn main() {}
