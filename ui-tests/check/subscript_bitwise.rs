use indicial::prelude::*;

pub fn case(x: &Tensor<R1<4>>) {
    tensor!(y[i < 4] = x[i ^ 1]);
}

fn main() {}
