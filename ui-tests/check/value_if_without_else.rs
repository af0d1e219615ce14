use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, mask: &Tensor<R1<3>, bool>) {
    tensor!(y[i] = if mask[i] { v[i] });
}

fn main() {}
