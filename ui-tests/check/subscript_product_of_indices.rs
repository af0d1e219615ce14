use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i < 2, j < 2] = x[i * j]);
}

fn main() {}
