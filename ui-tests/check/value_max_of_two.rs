use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = max(v[i], 0.0));
}

fn main() {}
