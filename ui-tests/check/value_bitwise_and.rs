use indicial::prelude::*;

pub fn case(x: &Tensor<R1<3>>) {
    tensor!(y[i] = x[i] & x[i]);
}

fn main() {}
