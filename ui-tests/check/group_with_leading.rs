use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    tensor!(y[(.., k)] = a[.., k]);
}

fn main() {}
