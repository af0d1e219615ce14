use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i] = x[i] - x[i - 1]);
}

fn main() {}
