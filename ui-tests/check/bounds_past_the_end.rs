use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i < 10] = x[i + 1] - x[i + 2]);
}

fn main() {}
