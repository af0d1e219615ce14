use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = 0.0 < v[i] < 1.0);
}

fn main() {}
