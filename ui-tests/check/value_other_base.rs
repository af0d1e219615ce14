use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = log3(v[i]));
}

fn main() {}
