use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = softmax[i < 3](v[i]));
}

fn main() {}
