use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = pad(v[i] + 1.0, 0.0));
}

fn main() {}
