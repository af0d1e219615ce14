use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[.., i, j] = v[.., i, j]);
}

fn main() {}
